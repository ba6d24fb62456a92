//! Rolling windows, and blocks of neighbouring cells.

use std::sync::Arc;

use crate::array::DType;
use crate::array::index::Index;
use crate::base::{Result, bail, error};
use crate::field::model::{Field, Name, Variable, Variables};
use crate::kernel::Reduction;
use crate::kernel::sweep::{Moving, Sweep};
use crate::plan::Groups;

#[derive(Clone, Debug)]
pub struct Rolling {
    pub dim: Name,
    pub width: usize,
    /// Whether a window is labelled by its middle and not by its end.
    pub center: bool,
    /// The values below which a window's result is missing.
    pub min_periods: usize,
}

impl Rolling {
    pub fn reduce(&self, field: &Field, reduction: Reduction) -> Result<Field> {
        if !(1..=self.width).contains(&self.min_periods) {
            bail!("a window needs a width of 1 or more, and min_periods from 1 to that width");
        }
        match reduction {
            Reduction::Quantile(share) if !(0.0..=1.0).contains(&share) => {
                bail!("a quantile lies between 0 and 1, not at {share}")
            }
            Reduction::First | Reduction::Last => {
                return Err(error!("a rolling window has no first or last").help("use shift()"));
            }
            _ => {}
        }
        let ahead = if self.center { (self.width - 1) / 2 } else { 0 };
        let rolling = Moving { reduction, behind: self.width - 1 - ahead, ahead, least: self.min_periods };
        let rolled = field.data().sweep(field.axis_of(&self.dim)?, Sweep::Rolling(rolling), field.dtype().float())?;
        Ok(field.with_data(rolled).meaning(reduction))
    }
}

/// What becomes of the cells that do not fill a last block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Boundary {
    Exact,
    Trim,
    Pad,
}

#[derive(Clone, Debug)]
pub struct Coarsen {
    pub widths: Vec<(Name, usize)>,
    pub boundary: Boundary,
}

impl Coarsen {
    fn groups(&self, variable: &Variable) -> Result<Groups> {
        let mut groups = Groups::none(variable.dims.len());
        for (dim, width) in &self.widths {
            let Some(axis) = variable.axis_of(dim) else { continue };
            let len = variable.shape()[axis];
            let count = match self.boundary {
                _ if *width == 0 => bail!("a block needs a width of 1 or more"),
                Boundary::Exact if !len.is_multiple_of(*width) => {
                    let help = "pass #{boundary: \"trim\"} to drop the rest, or \"pad\" to keep a short block";
                    return Err(error!("{len} positions along `{dim}` do not divide into blocks of {width}").help(help));
                }
                Boundary::Pad => len.div_ceil(*width),
                _ => len / width,
            };
            groups = groups
                .along(axis, (0..count).map(|nth| Index::Span(nth * width..len.min((nth + 1) * width))).collect());
        }
        Ok(groups)
    }

    /// Coordinates become the mean of each block.
    pub fn reduce(&self, field: &Field, reduction: Reduction) -> Result<Field> {
        let mut coords = Variables::new();
        for (name, coord) in field.coords.iter() {
            if !self.widths.iter().any(|(dim, _)| coord.has_dim(dim)) {
                coords.insert(name.clone(), coord.clone());
            } else if coord.dtype() != DType::Text {
                coords.insert(name.clone(), coord.with_data(coord.data.reduce(Reduction::Mean, self.groups(coord)?)?));
            }
        }
        let variable = field.reduced_variable(reduction, self.groups(&field.variable)?)?;
        Ok(Field::new(field.name.clone(), variable, &Arc::new(coords)))
    }
}
