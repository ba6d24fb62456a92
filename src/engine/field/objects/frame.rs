//! The axes that objects lie on.

use std::sync::Arc;

use crate::array::{DType, Values};
use crate::base::{Result, bail, error, listing};
use crate::field::geo::Grid;
use crate::field::model::axis::Role;
use crate::field::model::crs::is_mapping;
use crate::field::model::{Dataset, Field, Labelled, Name, Variables};

#[derive(Clone, Debug)]
pub struct Frame {
    pub time: Name,
    pub space: [Name; 2],
    pub shape: [usize; 2],
    /// Only coordinates.
    pub axes: Dataset,
}

pub const ONE_ROW: &str = "row";

/// A field on a reduced or unstructured grid, as a map whose one `row` holds all cells. Any other stays as it is.
pub fn in_one_row(field: &Field) -> Result<Field> {
    let spatial: Vec<Name> =
        field.dims().iter().filter(|dim| field.find_dim(Role::Time).as_ref() != Some(*dim)).cloned().collect();
    match spatial.len() == 1 && Grid::find(field)?.is_some_and(|grid| grid.dims() == spatial) {
        true => field.expand_dims(ONE_ROW, None),
        false => Ok(field.clone()),
    }
}

impl Frame {
    /// Also gives `field` on time, rows and columns. A lone map is one step.
    pub fn of(field: &Field) -> Result<(Self, Field)> {
        let field = &in_one_row(field)?;
        let field = match field.dims().len() {
            2 if field.find_dim(Role::Time).is_none() => field.expand_dims("time", None)?,
            3 => field.clone(),
            _ => {
                let error = error!("expected time and two spatial dimensions, found ({})", listing(field.dims()));
                return Err(error.help("select one level or member first"));
            }
        };
        let time = field.find_dim(Role::Time).unwrap_or(field.dims()[0].clone());
        let others: Vec<&Name> = field.dims().iter().filter(|dim| **dim != time).collect();
        let is_turned = field.find_dim(Role::Longitude).as_ref() == Some(others[0]);
        let space = [usize::from(is_turned), usize::from(!is_turned)].map(|nth| others[nth].clone());
        let field = field.transpose(&[time.clone(), space[0].clone(), space[1].clone()])?;
        let shape = [field.shape()[1], field.shape()[2]];
        if shape[0].saturating_mul(shape[1]) > i32::MAX as usize {
            bail!("a map of {} by {} cells is too large to find objects in", shape[0], shape[1]);
        }
        let mut coords = (**field.coords()).clone();
        coords.retain(|name, coord| {
            *name == time || is_mapping(coord) || !coord.dims.is_empty() && !coord.has_dim(&time)
        });
        let axes = Dataset::new(Variables::new(), coords, Arc::default())?;
        Ok((Self { time, space, shape, axes }, field))
    }

    pub fn times(&self) -> Result<Option<Values>> {
        let labels = self.axes.labels(&self.time).filter(|labels| matches!(labels.dtype(), DType::Time(_)));
        labels.map(|labels| labels.data.load()).transpose()
    }
}
