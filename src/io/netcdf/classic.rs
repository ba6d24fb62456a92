//! Where the classic formats keep a variable: big-endian, in one piece or one per record.

use netcdf_reader::NcVariable;
use netcdf_reader::classic::data::compute_record_stride;

use super::contiguous::Contiguous;
use super::{Cells, File, damaged};
use crate::base::Result;
use crate::raw::Stored;

pub fn cells(file: &File, variable: &NcVariable, all: &[NcVariable], stored: Stored, shape: &[usize]) -> Result<Cells> {
    let record_stride = match all.iter().filter(|each| each.is_record_var).count() {
        _ if !variable.is_record_var => None,
        // The records of a lone variable have no padding between them.
        1 => None,
        _ => Some(compute_record_stride(all).map_err(damaged)?),
    };
    Contiguous::cells(file, variable.data_offset, shape, stored, record_stride, true)
}
