//! The times of a dataset.

use crate::array::time::Calendar;
use crate::base::{Result, error};
use crate::field::{DType, Dataset, Labelled};

pub fn times_of(dataset: &Dataset, dim: &str) -> Result<(Vec<i64>, Calendar)> {
    let values = dataset.coord(dim)?.values()?;
    match values.dtype() {
        DType::Time(calendar) => Ok((values.cells::<i64>().to_vec(), calendar)),
        other => {
            Err(error!("`{dim}` holds {other} values, not times")
                .help("it needs units such as \"hours since 2020-01-01\""))
        }
    }
}
