//! Repeating a field along more dimensions, laying several dimensions in a row, and the way back.

use std::sync::Arc;

use crate::array::index::{Index, cells, strides};
use crate::array::{Scalar, Values};
use crate::base::{Result, bail, budget, error};
use crate::field::model::select::equal_positions;
use crate::field::model::{Attr, Cut, Field, Labelled, Name, Sizes, Variable, Variables, align};

/// The key, in the encoding of a coordinate that was a dimension before `stack`, of its place among those.
pub const LEVEL: &str = "stacked_level";

#[doc(hidden)]
impl Field {
    /// The field repeated along the dimensions of `grid`, in their order.
    pub fn broadcast_like(&self, grid: &impl Labelled) -> Result<Self> {
        let field = align::onto(grid, self)?;
        let sizes = grid.sizes().into_iter().chain(field.sizes());
        let coords = field.coords.iter().chain(grid.coords().iter());
        let coords = coords.map(|(name, coord)| (name.clone(), coord.clone())).collect::<Variables>();
        Ok(Self::new(field.name, field.variable.broadcast(&sizes.collect())?, &coords.into()))
    }

    /// The cells of `dims` in a row, along the dimension `name`, which has no coordinates.
    pub fn stacked(&self, dims: &[Name], name: &Name) -> Result<Self> {
        let variable = self.variable.stacked(&sizes_along(self, dims)?, name, None)?;
        let mut coords = (*self.coords).clone();
        coords.retain(|_, coord| !dims.iter().any(|dim| coord.has_dim(dim)));
        Ok(Self::new(self.name.clone(), variable, &coords.into()))
    }
}

pub fn sizes_along(grid: &impl Labelled, dims: &[Name]) -> Result<Sizes> {
    dims.iter().map(|dim| Ok((dim.clone(), grid.size_of(dim)?))).collect()
}

impl Variable {
    /// The cells of the dimensions `sizes`, or only the `points` among them, in a row along `name`. That takes the place
    /// of the first of them. A variable with only some of them is repeated along the others.
    pub fn stacked(&self, sizes: &Sizes, name: &Name, points: Option<Arc<[usize]>>) -> Result<Self> {
        let Some(axis) = self.dims.iter().position(|dim| sizes.contains_key(dim)) else { return Ok(self.clone()) };
        let lens: Vec<usize> = sizes.values().copied().collect();
        let (own, points) = match points {
            None if sizes.keys().all(|dim| self.has_dim(dim)) => (sizes.clone(), None),
            points => {
                let axes = || sizes.iter().zip(strides(&lens)).filter(|((dim, _), _)| self.has_dim(dim));
                let axes: Vec<((&Name, &usize), usize)> = axes().collect();
                let own =
                    |at: usize| axes.iter().fold(0, |outer, ((_, len), stride)| outer * *len + at / stride % *len);
                let all = points.map_or(Index::all(cells(&lens)), Index::List);
                budget::reserve(all.len().saturating_mul(size_of::<usize>()))?;
                (
                    axes.iter().map(|((dim, len), _)| ((*dim).clone(), **len)).collect(),
                    Some(all.iter().map(own).collect()),
                )
            }
        };
        let others: Vec<Name> = self.dims.iter().filter(|dim| !sizes.contains_key(*dim)).cloned().collect();
        let with = |middle: Vec<Name>| [&others[..axis], &middle, &others[axis..]].concat();
        let side_by_side = self.with_data(self.data.clone()).arranged(with(own.keys().cloned().collect()))?;
        let in_row = Self::new(with(vec![name.clone()]), side_by_side.data.stack(axis, own.len(), points)?)?;
        Ok(Self { attrs: self.attrs.clone(), encoding: self.encoding.clone(), ..in_row })
    }

    /// The way back: `dim` becomes the dimensions `sizes`, row by row.
    pub fn unstacked(&self, dim: &str, sizes: &Sizes) -> Result<Self> {
        let Some(axis) = self.axis_of(dim) else { return Ok(self.clone()) };
        let lens: Vec<usize> = sizes.values().copied().collect();
        let mut data = self.data.clone();
        for (nth, width) in strides(&lens).into_iter().enumerate().take(lens.len().saturating_sub(1)) {
            data = data.rows(axis + nth, [lens[nth], width], width)?;
        }
        let dims = [&self.dims[..axis], &sizes.keys().cloned().collect::<Vec<_>>(), &self.dims[axis + 1..]].concat();
        Ok(Self::new(dims, data)?.with_attrs(self.attrs.clone()))
    }

    fn with_last(&self, dims: &[&Name]) -> Result<Self> {
        let mut order = self.dims.to_vec();
        order.sort_by_key(|dim| dims.iter().position(|last| *last == dim));
        self.arranged(order)
    }
}

/// xarray's `stack`. The new dimension comes last, and the labels of the old ones lie along it.
pub fn stack<T: Labelled>(data: &T, name: &Name, dims: &[Name]) -> Result<T> {
    let sizes = sizes_along(data, dims)?;
    if sizes.len() < dims.len().max(1) {
        bail!("`{name}` needs dimensions to stack, each named once");
    }
    if data.sizes().contains_key(name) || data.member(name).is_some() {
        bail!("`{name}` exists already");
    }
    let in_row = |variable: &Variable| variable.stacked(&sizes, name, None)?.with_last(&[name]);
    let mut coords = Variables::new();
    let lens: Vec<usize> = sizes.values().copied().collect();
    budget::reserve(cells(&lens).saturating_mul(2 * size_of::<usize>() * lens.len()))?;
    for (nth, (dim, stride)) in dims.iter().zip(strides(&lens)).enumerate() {
        let whole = data.coord(dim)?.variable.renamed_dims(|own| if own == dim { name } else { own }.clone())?;
        let picks: Index = (0..cells(&lens)).map(|at| at / stride % lens[nth]).collect();
        let mut level = whole.with_data(whole.data.select_along(0, picks.clone())?);
        Arc::make_mut(&mut level.attrs).retain(|key, _| key != "bounds" && key != "axis");
        Arc::make_mut(&mut level.encoding).insert(LEVEL.to_owned(), Attr::Int(nth as i64));
        coords.insert(dim.clone(), Variable { cut: Some(Arc::new(Cut { whole, picks: vec![picks] })), ..level });
    }
    for (own, coord) in data.coords().iter().filter(|(own, _)| !dims.contains(own)) {
        coords.insert(own.clone(), in_row(coord)?);
    }
    data.rebuild(coords, in_row)
}

/// The coordinates that `stack` made for `dim`, in their order.
fn levels<'a>(data: &'a impl Labelled, dim: &Name) -> Vec<(&'a Name, &'a Variable)> {
    let level = |(name, coord): (&'a Name, &'a Variable)| match coord.encoding.get(LEVEL) {
        Some(Attr::Int(nth)) if *coord.dims == [dim.clone()] => Some((*nth, name, coord)),
        _ => None,
    };
    let mut found: Vec<_> = data.coords().iter().filter_map(level).collect();
    found.sort_by_key(|(nth, ..)| *nth);
    found.into_iter().map(|(_, name, coord)| (name, coord)).collect()
}

/// The axis that `level` repeats, and where on it each label lies. One that xarray has stacked ascends.
fn axis_behind(level: &Variable) -> Result<Cut> {
    if let Some(cut) = &level.cut {
        return Ok((**cut).clone());
    }
    let labels = level.data.load()?;
    let mut places = vec![0; labels.len()];
    let mut firsts = Vec::new();
    for same in equal_positions(&labels) {
        same.iter().for_each(|&at| places[at] = firsts.len());
        firsts.push(same[0]);
    }
    let mut whole = level.with_data(level.data.select_along(0, firsts.into_iter().collect())?);
    Arc::make_mut(&mut whole.encoding).shift_remove(LEVEL);
    Ok(Cut { whole, picks: vec![places.into_iter().collect()] })
}

pub fn stacked_dims(data: &impl Labelled) -> Vec<Name> {
    data.sizes().into_keys().filter(|dim| !levels(data, dim).is_empty()).collect()
}

/// xarray's `unstack`. Cells that have been dropped since `stack` are `fill`.
pub fn unstack<T: Labelled>(data: &T, dim: &Name, fill: &Scalar) -> Result<T> {
    let count = data.size_of(dim)?;
    let levels = levels(data, dim);
    if levels.is_empty() {
        return Err(error!("`{dim}` was not made by stack(), or has lost the coordinates that it had then"));
    }
    let mut coords = Variables::new();
    let mut sizes = Sizes::new();
    let mut places = vec![0usize; count];
    for (name, level) in &levels {
        let Cut { whole, picks } = axis_behind(level)?;
        let used = Index::distinct(picks[0].iter());
        for (place, at) in places.iter_mut().zip(picks[0].iter()) {
            *place = place.saturating_mul(used.len()).saturating_add(used.count_below(at));
        }
        let labels = whole.renamed_dims(|own| if *own == whole.dims[0] { name } else { own }.clone())?;
        coords.insert((*name).clone(), labels.take_labels(name, &used)?);
        sizes.insert((*name).clone(), used.len());
    }
    let total = cells(&sizes.values().copied().collect::<Vec<_>>());
    budget::reserve(total.saturating_mul(size_of::<Option<usize>>()))?;
    let mut sources = vec![None; total];
    if places.into_iter().enumerate().any(|(from, to)| sources[to].replace(from).is_some()) {
        bail!("a cell occurs twice along `{dim}`");
    }
    let on_grid = |variable: &Variable, fill: &Scalar| {
        variable.gathered(dim, &sources, fill)?.unstacked(dim, &sizes)?.with_last(&sizes.keys().collect::<Vec<_>>())
    };
    for (name, coord) in data.coords().iter().filter(|(name, _)| !sizes.contains_key(*name)) {
        coords.insert(name.clone(), if coord.has_dim(dim) { on_grid(coord, &Scalar::MISSING)? } else { coord.clone() });
    }
    data.rebuild(coords, |variable| if variable.has_dim(dim) { on_grid(variable, fill) } else { Ok(variable.clone()) })
}

/// The numbers from 0 up to `len`, along `dim`.
pub fn counting(dim: &Name, len: usize) -> Result<Variable> {
    budget::reserve(len.saturating_mul(size_of::<f64>()))?;
    Variable::along(dim, Values::vector((0..len).map(|at| at as f64).collect()))
}
