//! A dataset as a long table, as xarray's `to_dataframe` makes it: one row for each cell.

use super::{Table, TableFormat};
use crate::array::index::{Index, whole};
use crate::base::Result;
use crate::exec::{self, Blocks, Output};
use crate::field::companions::is_measure;
use crate::field::crs::is_mapping;
use crate::field::{BLOCK_CELLS, Dataset, Grain, Labelled, Plan, Tiling, Values};
use crate::{Reach, Uri};

/// The names of the columns, and their cells. They are the dimensions, the other coordinates, and the variables.
pub fn columns(dataset: &Dataset) -> Result<(Vec<String>, Vec<Output>)> {
    let wanted: Vec<_> = dataset.quantity_names();
    let dataset = if wanted.is_empty() { dataset.clone() } else { dataset.subset(&wanted)? };
    let sizes = dataset.sizes();
    let shape: Vec<usize> = sizes.values().copied().collect();
    let labels =
        dataset.coords.iter().filter(|(name, it)| !sizes.contains_key(*name) && !is_mapping(it) && !is_measure(it));
    let others = labels.map(|(name, _)| name).chain(dataset.variables.keys());
    let names: Vec<String> = sizes.keys().chain(others).map(|name| name.to_string()).collect();
    let column = |name: &String| Ok(dataset.field(name)?.variable.broadcast(&sizes)?.data);
    let plans: Vec<Plan> = names.iter().map(column).collect::<Result<_>>()?;
    let blocks = Blocks::InOrder(Tiling::grown(&shape, vec![Grain::FREE; shape.len()], BLOCK_CELLS));
    let output = (!plans.is_empty()).then(|| Output::new(plans, whole(&shape), blocks));
    Ok((names, Vec::from_iter(output)))
}

pub fn write_dataset(dataset: &Dataset, uri: &Uri, reach: &Reach, format: TableFormat) -> Result<()> {
    let (names, outputs) = columns(dataset)?;
    let dtypes = outputs.iter().flat_map(|output| &output.plans).map(Plan::dtype);
    let schema: Vec<_> = names.iter().cloned().zip(dtypes).collect();
    let batch = |_, _: &[Index], given: Vec<Values>| Ok(Table { columns: names.iter().cloned().zip(given).collect() });
    super::write(uri, reach, format, &schema, |append| exec::run(outputs, batch, |_, _, rows| append(&rows)))
}
