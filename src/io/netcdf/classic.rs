//! Where the classic formats keep a variable: big-endian, in one piece or one per record.

use netcdf_reader::classic::data::compute_record_stride;
use netcdf_reader::classic::header::parse_header;
use netcdf_reader::{NcFormat, NcGroup, NcVariable};

use super::contiguous::Contiguous;
use super::{Cells, File, damaged};
use crate::base::Result;
use crate::raw::Stored;

/// The parser reads this much at first, and gives up if an attribute goes on past it.
const FIRST_READ: u64 = 64 << 10;
const LONGEST_HEADER: u64 = 256 << 20;

/// The root of a classic file whose header is longer than that. `None` for any other file.
pub fn with_long_header(file: &File) -> Result<Option<NcGroup>> {
    let mut length = FIRST_READ;
    while length < file.size().min(LONGEST_HEADER) {
        length = file.size().min(4 * length);
        let start = file.read_range(0..length)?;
        // A file that is still being written has all ones for its number of records.
        let format = match start[..8] {
            [_, _, _, _, 255, 255, 255, 255] => break,
            [b'C', b'D', b'F', 1, ..] => NcFormat::Classic,
            [b'C', b'D', b'F', 2, ..] => NcFormat::Offset64,
            [b'C', b'D', b'F', 5, ..] => NcFormat::Cdf5,
            _ => break,
        };
        if let Ok(header) = parse_header(&start, format) {
            let (dimensions, variables, attributes) = (header.dimensions, header.variables, header.global_attributes);
            return Ok(Some(NcGroup { name: "/".to_owned(), dimensions, variables, attributes, groups: Vec::new() }));
        }
    }
    Ok(None)
}

pub fn cells(file: &File, variable: &NcVariable, all: &[NcVariable], stored: Stored, shape: &[usize]) -> Result<Cells> {
    let record_stride = match all.iter().filter(|each| each.is_record_var).count() {
        _ if !variable.is_record_var => None,
        // The records of a lone variable have no padding between them.
        1 => None,
        _ => Some(compute_record_stride(all).map_err(damaged)?),
    };
    Contiguous::cells(file, variable.data_offset, shape, stored, record_stride, true)
}
