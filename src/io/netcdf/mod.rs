//! NetCDF, classic and 4.
//!
//! Metadata and chunk addresses are parsed from any byte source, and chunks are decoded here, on
//! many threads. The NetCDF library, which holds one lock for the whole process, reads only what
//! this path does not know.

mod array_sums;
mod attrs;
mod bits;
mod classic;
mod contiguous;
pub mod filters;
mod groups;
mod hdf5;
mod index;
mod library;
mod old_tree;
mod write;

use std::any::Any;
use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use hdf5_reader::error::Error as Hdf5Error;
use netcdf_reader::{NcFile, NcFormat, NcGroup, NcType, NcVariable, RangeRequestStorage};

pub use library::after_fork;
pub use write::{Settings, outputs, write};

use super::raw::{ChunkSource, RawGroup, RawVariable, Stored};
use super::storage::ByteSource;
use crate::base::{Error, Result, error, log, pool, unknown};
use crate::field::Attr;

type File = Arc<dyn ByteSource>;

/// Where a variable's cells are.
struct Cells {
    stored: Stored,
    chunk_shape: Vec<usize>,
    big_endian: bool,
    source: Arc<dyn ChunkSource>,
}

/// The arrays of one group. The library follows links into other files, so it opens a file that
/// the parser here cannot only if the caller is `trusted`.
pub fn open(file: &File, group: &str, trusted: bool) -> Result<RawGroup> {
    match parse(file, |parsed| read_group(file, parsed, group)) {
        Ok(outcome) => outcome,
        Err(cause) if trusted && is_beyond_the_parser(&cause) => {
            pool::guarded(|| library::open(file, group)).map_err(|_| cause)
        }
        Err(cause) => Err(cause),
    }
}

/// The library gets no file that is damaged: it reads what is cut off a classic one as zeros, and can hang on others.
fn is_beyond_the_parser(cause: &impl Display) -> bool {
    // The parser has one variant for this and for damage, so only its text tells. `no_scales.h5` pins that.
    cause.to_string().contains("empty DIMENSION_LIST")
}

/// The arrays of one group, all read by the library.
pub fn open_with_library(file: &File, group: &str) -> Result<RawGroup> {
    library::open(file, group)
}

/// The paths of all groups below the root.
pub fn groups(file: &File) -> Result<Vec<String>> {
    parse(file, |parsed| Ok(paths_below(parsed.root, "")))?
}

struct Parsed<'a> {
    root: &'a NcGroup,
    /// Absent for the classic formats.
    hdf5: Option<hdf5_reader::Hdf5File>,
}

/// The outer error is the parser's own.
fn parse<T>(file: &File, work: impl FnOnce(&Parsed) -> Result<T>) -> Result<Result<T>> {
    pool::guarded(|| {
        let storage = metadata_storage(file);
        let opened = match NcFile::from_storage(storage.clone()) {
            Ok(opened) => opened,
            Err(netcdf_reader::Error::InvalidMagic) => {
                return Err(error!("this is not a NetCDF, GRIB or GeoTIFF file, or a Zarr store"));
            }
            Err(cause) => {
                let root = classic::with_long_header(file)?.ok_or_else(|| damaged(cause))?;
                return Ok(work(&Parsed { root: &root, hdf5: None }));
            }
        };
        let hdf5 = match opened.format() {
            NcFormat::Nc4 | NcFormat::Nc4Classic => Some(hdf5::open(file, storage)?),
            _ => None,
        };
        if let Some(hdf5) = &hdf5
            && let Some(objection) = hdf5.root_group().and_then(|root| groups::objection(&root)).map_err(damaged)?
        {
            return Ok(Err(objection));
        }
        Ok(work(&Parsed { root: opened.root_group().map_err(damaged)?, hdf5 }))
    })
}

const BLOCK_BYTES: usize = 16 << 10;

/// What the parser reads of the file for `range`.
fn metadata_blocks(file: &File, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let (block, size) = (BLOCK_BYTES as u64, file.size());
    (range.start / block..range.end.min(size).div_ceil(block)).map(move |nth| nth * block..size.min((nth + 1) * block))
}

/// The file as the parser reads it: in blocks, which are kept while the result lives.
fn metadata_storage(file: &File) -> netcdf_reader::DynStorage {
    let source = file.clone();
    let ranges = RangeRequestStorage::new(file.size(), move |offset, len| {
        let mut bytes = vec![0; len];
        source.read_at(offset, &mut bytes).map_err(|cause| Hdf5Error::Other(cause.to_string()))?;
        Ok(bytes)
    });
    Arc::new(netcdf_reader::BlockCacheStorage::new(Arc::new(ranges), BLOCK_BYTES, 256))
}

/// Whether `cause` is the parser's error for a virtual dataset.
fn is_virtual(cause: &dyn Any) -> bool {
    const VIRTUAL_LAYOUT: u8 = 3;
    if let Some(netcdf_reader::Error::Hdf5(inner)) = cause.downcast_ref() {
        return is_virtual(inner);
    }
    match cause.downcast_ref() {
        Some(Hdf5Error::Context { source, .. }) => is_virtual(&**source),
        Some(Hdf5Error::UnsupportedLayoutClass(class)) => *class == VIRTUAL_LAYOUT,
        _ => false,
    }
}

fn damaged(cause: impl Display + Any) -> Error {
    if is_beyond_the_parser(&cause) {
        let error = error!("only the NetCDF library could read this file, and that cannot be sandboxed: {cause}");
        return error.help("convert it first, as with rhain eval 'open(\"old.h5\").to_netcdf(\"new.nc\")'");
    }
    if is_virtual(&cause) {
        let error = error!("it has a virtual dataset, which rhain does not follow: {cause}");
        return error.help("open the files that hold the values");
    }
    error!("the file cannot be read, and may be cut short or damaged: {cause}")
}

fn paths_below(group: &NcGroup, path: &str) -> Vec<String> {
    let each = |child: &NcGroup| {
        let path = format!("{path}{}", child.name);
        let below = paths_below(child, &format!("{path}/"));
        std::iter::once(path).chain(below)
    };
    group.groups.iter().flat_map(each).collect()
}

fn read_group(file: &File, parsed: &Parsed, path: &str) -> Result<RawGroup> {
    let group = match path {
        "" => parsed.root,
        _ => parsed.root.group(path).ok_or_else(|| unknown("group", path, paths_below(parsed.root, "")))?,
    };
    let mut variables = Vec::new();
    for variable in &group.variables {
        // The library gives this prefix to a variable that has a dimension's name but does not label it.
        let name = variable.name.trim_start_matches("_nc4_non_coord_");
        let Some(stored) = stored_type(&variable.dtype) else {
            warn_of_type(name);
            continue;
        };
        let shape: Vec<usize> = variable.shape().iter().map(|&len| len as usize).collect();
        let mut attrs = attrs::parsed(&variable.attributes);
        let cells = match &parsed.hdf5 {
            None => classic::cells(file, variable, &group.variables, stored, &shape),
            Some(hdf5) => hdf5::variable(file, hdf5, path, variable, stored, &shape, &mut attrs),
        };
        let Cells { stored, chunk_shape, big_endian, source } =
            cells.map_err(|cause| cause.within(format_args!("variable `{name}`")))?;
        variables.push(RawVariable {
            name: name.into(),
            dims: dims_of(variable),
            attrs,
            default_fill: default_fill(stored),
            shape,
            chunk_shape,
            stored,
            big_endian,
            source,
        });
    }
    let mut attrs = attrs::parsed(&group.attributes);
    if let Some(hdf5) = &parsed.hdf5 {
        let as_stored = hdf5.group(path).map_err(damaged)?;
        bits::mend_attrs(&mut attrs, &as_stored.raw_attributes().map_err(damaged)?)?;
        hdf5::warn_of_left_out(&as_stored, group)?;
    }
    Ok(RawGroup { variables, attrs, ..RawGroup::default() })
}

fn dims_of(variable: &NcVariable) -> Vec<crate::field::Name> {
    variable.dimensions.iter().map(|dim| dim.name.as_str().into()).collect()
}

fn warn_of_type(name: &str) {
    log::warn(error!("the variable `{name}` is left out: its type is not text or one of NetCDF's numbers"));
}

fn stored_type(dtype: &NcType) -> Option<Stored> {
    Some(match dtype {
        NcType::Byte => Stored::I8,
        NcType::UByte => Stored::U8,
        NcType::Short => Stored::I16,
        NcType::UShort => Stored::U16,
        NcType::Int => Stored::I32,
        NcType::UInt => Stored::U32,
        NcType::Int64 => Stored::I64,
        NcType::UInt64 => Stored::U64,
        NcType::Float => Stored::F32,
        NcType::Double => Stored::F64,
        NcType::Char => Stored::Char,
        NcType::String => Stored::Text,
        NcType::Enum { base, .. } => return stored_type(base),
        _ => return None,
    })
}

/// What NetCDF leaves in cells that were never written. Its guide says not to mask bytes by it.
fn default_fill(stored: Stored) -> Option<Attr> {
    Some(match stored {
        Stored::I16 => Attr::Int(-32767),
        Stored::U16 => Attr::Int(65535),
        Stored::I32 => Attr::Int(-2147483647),
        Stored::U32 => Attr::Int(4294967295),
        Stored::I64 => Attr::Int(-9223372036854775806),
        Stored::U64 => Attr::Float(18446744073709551614.0),
        Stored::F32 | Stored::F64 => Attr::Float(9.969209968386869e36),
        _ => return None,
    })
}
