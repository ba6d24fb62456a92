//! Repeating a field along more dimensions, and laying several dimensions in a row.

use std::sync::Arc;

use crate::array::index::Index;
use crate::base::{Result, bail};
use crate::field::model::{Field, Labelled, Name, Variable, Variables, align};
use crate::plan::Plan;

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

    /// The cells of `dims` in a row, along the dimension `name`, which takes the place of the first of them.
    pub fn stacked(&self, dims: &[Name], name: &Name) -> Result<Self> {
        let Some((outer, inner)) = dims.split_first().filter(|(_, inner)| !inner.is_empty()) else {
            let bare = Field { coords: Arc::default(), ..self.clone() };
            return dims.iter().try_fold(bare, |field, dim| field.rename_axis(dim, name));
        };
        let row = |at| Ok(self.at(outer, at)?.stacked(inner, name)?.variable);
        let rows: Vec<Variable> = (0..self.size_of(outer)?).map(row).collect::<Result<_>>()?;
        let Some(first) = rows.first() else { bail!("`{outer}` is empty") };
        let plans = rows.iter().map(|row| row.data.clone());
        let data = Plan::concat(&plans.collect::<Vec<_>>(), first.axis_of(name).unwrap_or(0))?;
        let mut coords = (*self.coords).clone();
        coords.retain(|_, coord| !dims.iter().any(|dim| coord.has_dim(dim)));
        Ok(Self::new(self.name.clone(), first.with_data(data), &coords.into()))
    }
}

/// The way back: `dim` becomes the dimensions `sizes`, row by row.
pub(super) fn unstacked(variable: &Variable, dim: &Name, sizes: &[(Name, usize)]) -> Result<Variable> {
    let [(outer, rows), inner @ ..] = sizes else { bail!("there is no dimension to lay `{dim}` on") };
    if inner.is_empty() {
        return variable.renamed_dims(|own| if own == dim { outer.clone() } else { own.clone() });
    }
    let axis = variable.axis_of(dim).unwrap_or(0);
    let len: usize = inner.iter().map(|(_, len)| len).product();
    let row = |nth: usize| {
        let row = unstacked(&variable.take(dim, &Index::Span(nth * len..(nth + 1) * len))?, dim, inner)?;
        row.arranged([&row.dims[..axis], std::slice::from_ref(outer), &row.dims[axis..]].concat())
    };
    let rows: Vec<Variable> = (0..*rows).map(row).collect::<Result<_>>()?;
    let Some(first) = rows.first() else { bail!("`{outer}` is empty") };
    Ok(first.with_data(Plan::concat(&rows.iter().map(|row| row.data.clone()).collect::<Vec<_>>(), axis)?))
}
