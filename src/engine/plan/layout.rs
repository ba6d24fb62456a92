//! Steps that move cells without changing them: select, transpose, broadcast and concatenate.

use super::{Layout, Node, Plan};
use crate::array::index::{Index, narrow, shape_of};
use crate::array::{DType, Grain, Tiling, Values};
use crate::base::Result;

struct Select {
    input: Plan,
    window: Vec<Index>,
}

impl Node for Select {
    fn read(&self, window: &[Index]) -> Result<Values> {
        self.input.read(&narrow(&self.window, window))
    }

    fn inputs(&self, window: &[Index]) -> Vec<(Plan, Vec<Index>)> {
        vec![(self.input.clone(), narrow(&self.window, window))]
    }

    fn label(&self) -> String {
        "select".to_owned()
    }
}

struct Arrange {
    input: Plan,
    axes: Vec<Option<usize>>,
}

impl Arrange {
    fn input_window(&self, window: &[Index]) -> Vec<Index> {
        let mut inner = vec![Index::one(0); self.input.shape().len()];
        for (axis, index) in self.axes.iter().zip(window) {
            if let Some(axis) = *axis {
                inner[axis] = index.clone();
            }
        }
        inner
    }

    /// Puts the input's cells in the new order, with length 1 on the new axes.
    fn turn(&self, values: Values) -> Values {
        let shape: Vec<usize> = self.axes.iter().map(|axis| axis.map_or(1, |axis| values.shape()[axis])).collect();
        let dropped = (0..values.shape().len()).filter(|axis| !self.axes.contains(&Some(*axis)));
        let order: Vec<usize> = dropped.chain(self.axes.iter().flatten().copied()).collect();
        values.transposed(&order).reshaped(&shape)
    }
}

impl Node for Arrange {
    fn read(&self, window: &[Index]) -> Result<Values> {
        Ok(self.turn(self.input.read(&self.input_window(window))?).broadcast(&shape_of(window)))
    }

    fn inputs(&self, window: &[Index]) -> Vec<(Plan, Vec<Index>)> {
        vec![(self.input.clone(), self.input_window(window))]
    }

    fn label(&self) -> String {
        "arrange".to_owned()
    }
}

struct Concat {
    parts: Vec<Plan>,
    /// One block for each part.
    tiling: Tiling,
    dtype: DType,
}

impl Node for Concat {
    fn read(&self, window: &[Index]) -> Result<Values> {
        self.tiling.assemble(self.dtype, window, |nth, inside| self.parts[nth].read(inside))
    }

    fn inputs(&self, window: &[Index]) -> Vec<(Plan, Vec<Index>)> {
        self.tiling.overlaps(window).map(|overlap| (self.parts[overlap.block].clone(), overlap.inside)).collect()
    }

    fn label(&self) -> String {
        "concat".to_owned()
    }
}

impl Plan {
    /// The cells of `window`, which must be within bounds.
    pub fn select(&self, window: &[Index]) -> Result<Plan> {
        if window.iter().zip(self.shape()).all(|(index, &len)| index.is_all(len)) {
            return Ok(self.clone());
        }
        if let Some(earlier) = self.node::<Select>() {
            return earlier.input.select(&narrow(&earlier.window, window));
        }
        let layout = Layout { shape: shape_of(window), grain: self.grain_of(window), ..*self.layout() };
        Plan::derive(layout, &[self], Select { input: self.clone(), window: window.to_vec() })
    }

    /// A selection along one axis.
    pub fn select_along(&self, axis: usize, index: Index) -> Result<Plan> {
        let mut window = crate::array::index::whole(self.shape());
        window[axis] = index;
        self.select(&window)
    }

    /// Axis `n` of the result is axis `axes[n]` of this plan, or a new one of length 1.
    /// Axes left out must have length 1.
    pub fn arrange(&self, axes: &[Option<usize>]) -> Result<Plan> {
        let shape: Vec<usize> = axes.iter().map(|axis| axis.map_or(1, |axis| self.shape()[axis])).collect();
        self.spread(axes, shape)
    }

    /// Axes of length 1 repeated to fill `shape`.
    pub fn broadcast(&self, shape: &[usize]) -> Result<Plan> {
        let axes: Vec<_> = (0..shape.len()).map(|axis| (self.shape()[axis] == shape[axis]).then_some(axis)).collect();
        if self.shape() == shape { Ok(self.clone()) } else { self.memoized().spread(&axes, shape.to_vec()) }
    }

    fn spread(&self, axes: &[Option<usize>], shape: Vec<usize>) -> Result<Plan> {
        if axes.iter().copied().eq((0..self.shape().len()).map(Some)) {
            return Ok(self.clone());
        }
        let grain = axes.iter().map(|axis| axis.map_or(Grain::FREE, |axis| self.layout().grain[axis].clone()));
        let layout = Layout { shape, grain: grain.collect(), ..*self.layout() };
        Plan::derive(layout, &[self], Arrange { input: self.clone(), axes: axes.to_vec() })
    }

    /// An array of missing values that takes no memory.
    pub fn missing(dtype: DType, shape: &[usize]) -> Result<Plan> {
        Plan::from(Values::blank(dtype.nullable(), &vec![1; shape.len()])?).broadcast(shape)
    }

    /// One or more `parts`, equal in shape on every other axis, joined along `axis`.
    pub fn concat(parts: &[Plan], axis: usize) -> Result<Plan> {
        let dtype = parts.iter().map(Plan::dtype).try_fold(parts[0].dtype(), DType::common)?;
        let filled = parts.iter().filter(|part| part.shape()[axis] > 0);
        let filled: Vec<Plan> = filled.map(|part| part.cast(dtype)).collect::<Result<_>>()?;
        let leader = match &filled[..] {
            [] => return parts[0].cast(dtype),
            [only] => return Ok(only.clone()),
            [first, ..] => filled.iter().find(|part| part.loaded().is_none()).unwrap_or(first),
        };
        let mut layout = leader.layout().clone();
        let (mut starts, mut cuts, mut len) = (Vec::new(), Vec::new(), 0);
        let free = filled.iter().all(|part| part.layout().grain[axis] == Grain::FREE);
        for part in &filled {
            starts.push(len);
            if !free {
                cuts.extend(part.layout().grain[axis].pieces(part.shape()[axis]).map(|piece| len + piece.start));
            }
            len += part.shape()[axis];
            layout.weight = layout.weight.max(part.layout().weight);
        }
        layout.shape[axis] = len;
        layout.grain[axis] = if free { Grain::FREE } else { Grain::Cuts(cuts.into()) };
        let mut seams: Vec<Grain> = layout.shape.iter().map(|&len| Grain::Every(len.max(1))).collect();
        seams[axis] = Grain::Cuts(starts.into());
        let node = Concat { parts: filled.clone(), tiling: Tiling::new(&layout.shape, seams), dtype };
        Plan::derive(layout, &filled.iter().collect::<Vec<_>>(), node)
    }
}
