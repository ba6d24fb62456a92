//! A statistic of groups of cells, by a state that can be merged.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::blockwise::{Blockwise, Need};
use super::folding::{Folding, Rule};
use super::groups::Groups;
use crate::array::index::{Index, cells, operand_window};
use crate::array::{BLOCK_CELLS, DType, Grain, Tiling, Values};
use crate::base::Result;
use crate::kernel::Reduction;
use crate::plan::layout::Layout;

/// About the cells in a part. The last bits of a sum follow its parts, so this is fixed.
const PART_CELLS: usize = 4 * BLOCK_CELLS;
/// A state is worth allocating and merging once it has taken this many cells.
const LEAST_STEPS: usize = 16;
/// An input of this many cells is likely to be spread over machines, and the states of all its parts then travel.
const HUGE_CELLS: usize = 1 << 32;
/// Such an input has longer parts, as long as that leaves this many along its first grouped axis.
const PARTS_OF_HUGE: usize = 256;

/// Its first input is of floats, and a second is of float64.
#[derive(Clone, Serialize, Deserialize)]
pub struct Reduce {
    rule: Rule,
    /// Whether each group lies in one chunk, so that the step is like any other to the executor.
    pub is_local: bool,
    /// For each input: the first one's shape, or length 1 on the axes where it is repeated.
    shapes: Vec<Vec<usize>>,
}

impl Reduce {
    pub fn new(reduction: Reduction, groups: Groups, dtype: DType, inputs: &[&Layout]) -> Self {
        let input = joint(inputs);
        Self {
            is_local: groups.lie_within(&input.grain),
            shapes: inputs.iter().map(|input| input.shape.clone()).collect(),
            rule: Rule { reduction, parts: parts_of(&input, &groups), groups, dtype },
        }
    }

    pub fn groups(&self) -> &Groups {
        &self.rule.groups
    }

    /// The bytes of one cell's state.
    pub fn state_bytes(&self) -> usize {
        self.rule.state_bytes()
    }

    /// The work of computing the window `out`.
    pub fn folding(&self, out: &[Index]) -> Folding {
        Folding::new(self.rule.clone(), out)
    }
}

fn joint<'a>(inputs: &[&'a Layout]) -> Cow<'a, Layout> {
    if let [only] = inputs { Cow::Borrowed(only) } else { Cow::Owned(Layout::joint(inputs, DType::F64)) }
}

/// Lengths are powers of two where the chunks allow, so that the parts of several reductions line up.
fn parts_of(input: &Layout, groups: &Groups) -> Vec<Grain> {
    let shape = &input.shape;
    let grown = Tiling::grown(shape, input.grain.clone(), (PART_CELLS as f64 / input.weight) as usize);
    let of_axis = |(axis, grain): (usize, &Grain)| if groups.is_grouped(axis) { grain.clone() } else { Grain::FREE };
    let mut parts: Vec<Grain> = grown.grains().iter().enumerate().map(of_axis).collect();
    let Some(first) = groups.grouped_axes().next() else { return parts };
    let length = parts[first].longest(shape[first]);
    if length < shape[first] && cells(shape) > 0 {
        let least = if groups.is_grouped(shape.len() - 1) { 1 } else { least_steps(shape, groups, first) };
        parts[first] = input.grain[first].coarsened(shape[first], least.max(1 << length.ilog2()));
    }
    parts
}

/// A part that is no longer than the usual run of a group's members has states for few groups.
fn least_steps(shape: &[usize], groups: &Groups, axis: usize) -> usize {
    if cells(shape) < HUGE_CELLS {
        return LEAST_STEPS;
    }
    let members: usize = groups.along_axis(axis).iter().map(Index::len).sum();
    let runs: usize = groups.along_axis(axis).iter().map(|group| group.runs().len()).sum();
    1 << (members / runs.max(1)).min(shape[axis] / PARTS_OF_HUGE).max(LEAST_STEPS).ilog2()
}

impl Blockwise for Reduce {
    fn label(&self) -> String {
        let place = if self.groups().as_zones().is_some() { "zonal " } else { "" };
        format!("{place}{}", self.rule.reduction.name())
    }

    fn layout(&self, inputs: &[&Layout]) -> Layout {
        let layout = self.groups().layout(&joint(inputs), self.rule.dtype);
        // Each cell has a part's state and a total, which count as a block's other copies do, at 16 bytes a cell.
        let states = self.state_bytes() as f64 / 8.0;
        match self.is_local {
            true => Layout { weight: layout.weight.max(states), ..layout },
            // Members that lie in several chunks stream past, and are not held.
            false => Layout { weight: states, decoded: 1.0, block_cells: 4 * BLOCK_CELLS, ..layout },
        }
    }

    fn needs(&self, out: &[Index]) -> Vec<Need> {
        let (members, _) = self.groups().members(out);
        let need = |(input, shape): (usize, &Vec<usize>)| match input {
            0 => Need { input, window: members.clone() },
            _ => Need { input, window: operand_window(shape, &members) },
        };
        self.shapes.iter().enumerate().map(need).collect()
    }

    fn compute(&self, out: &[Index], given: Vec<Values>) -> Result<Values> {
        self.folding(out).all_at_once(&given)
    }

    fn follows(&self, axis: usize, positions: &Index) -> Option<(usize, Index)> {
        Some((axis, self.groups().starts(axis, positions)?))
    }
}
