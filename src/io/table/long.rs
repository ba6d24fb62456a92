//! A dataset as a long table, as xarray's `to_dataframe` makes it: one row for each cell.

use super::{Table, TableFormat};
use crate::array::index::{cells, shape_of};
use crate::base::{Result, pool};
use crate::field::{BLOCK_CELLS, Dataset, Grain, Labelled, Plan, Sizes, Tiling};
use crate::{Reach, Uri};

/// The columns are the dimensions, the other coordinates, and the variables.
pub fn write_dataset(dataset: &Dataset, uri: &Uri, reach: &Reach, format: TableFormat) -> Result<()> {
    let wanted: Vec<_> =
        dataset.fields().filter(|(_, field)| !dataset.is_auxiliary(field)).map(|(name, _)| name).collect();
    let dataset = if wanted.is_empty() { dataset.clone() } else { dataset.subset(&wanted)? };
    let sizes: Sizes = dataset.sizes();
    let shape: Vec<usize> = sizes.values().copied().collect();
    let others = dataset.coords.keys().filter(|name| !sizes.contains_key(*name)).chain(dataset.variables.keys());
    let names: Vec<String> = sizes.keys().chain(others).map(|name| name.to_string()).collect();
    let tiling = Tiling::grown(&shape, vec![Grain::FREE; shape.len()], BLOCK_CELLS);
    let blocks = if cells(&shape) == 0 { 0 } else { tiling.count() };
    let column = |name: &String| {
        let plan = dataset.field(name)?.variable.broadcast(&sizes)?.data;
        let plan = if blocks > 1 { plan.readable_in(&shape_of(&tiling.block(0))) } else { plan };
        plan.prepare(&crate::array::index::whole(&shape)).map(|()| plan)
    };
    let plans: Vec<Plan> = names.iter().map(column).collect::<Result<_>>()?;
    let schema: Vec<_> = names.iter().cloned().zip(plans.iter().map(Plan::dtype)).collect();
    let batch = |nth| {
        let block = tiling.block(nth);
        let columns = names.iter().zip(&plans).map(|(name, plan)| Ok((name.clone(), plan.fetch(&block)?)));
        Ok(Table { columns: columns.collect::<Result<_>>()? })
    };
    super::write(uri, reach, format, &schema, |append| pool::ordered(blocks, 2, batch, |_, rows| append(&rows)))
}
