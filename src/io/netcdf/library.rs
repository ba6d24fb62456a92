//! Reading through the NetCDF library, for files and layouts that the parser does not know.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use netcdf::types::{FloatType, IntType, NcVariableType};

use super::contiguous::stretch;
use super::{Cells, File, attrs, default_fill, warn_of_type};
use crate::array::index::{Index, cells as count, unravel};
use crate::array::values::for_each_run;
use crate::base::{Error, Result, error};
use crate::raw::{Chunk, ChunkSource, RawGroup, RawVariable, Stored};

/// Each read opens the file, so it should take a good deal.
const CHUNK_CELLS: usize = 1 << 20;

/// HDF5 prints pages about each failure, on every thread but the one that first used the NetCDF library.
/// At exit it would also try again to close a file that a full disk has kept it from closing.
/// And it would hold many chunks of each variable, to compress them all at the end, where nothing can stop it.
#[allow(unsafe_code, reason = "no crate in use exposes this call")]
pub fn prepare_library() -> Result<()> {
    use std::ffi::{c_int, c_void};
    unsafe extern "C" {
        fn H5Eset_auto2(stack: i64, handler: *const c_void, data: *mut c_void) -> c_int;
        fn H5dont_atexit() -> c_int;
    }
    if WAS_BUSY_AT_FORK.load(Ordering::Relaxed) {
        let error = error!("this process was forked while another thread was in the NetCDF library");
        return Err(error.help("start processes by spawning, or before such work"));
    }
    let _turn = netcdf_sys::libnetcdf_lock.lock();
    // SAFETY: it sets a flag, which counts only before HDF5's first use. The lock is held.
    unsafe { H5dont_atexit() };
    // SAFETY: this is how HDF5's manual turns printing off: the default stack, 0, and no handler. The lock is held.
    unsafe { H5Eset_auto2(0, std::ptr::null(), std::ptr::null_mut()) };
    // SAFETY: it stores three numbers, for files that are opened later. The lock is held.
    unsafe { netcdf_sys::nc_set_chunk_cache(1, 1, 0.75) };
    Ok(())
}

static WAS_BUSY_AT_FORK: AtomicBool = AtomicBool::new(false);

/// Call this in a forked child, where no thread is left to release the library's lock.
pub fn after_fork() {
    WAS_BUSY_AT_FORK.store(netcdf_sys::libnetcdf_lock.is_locked(), Ordering::Relaxed);
}

fn with_file<T>(file: &File, work: impl Fn(&netcdf::File) -> Result<T>) -> Result<T> {
    let mut result = None;
    file.with_path(&mut |path| {
        prepare_library()?;
        // The library is not safe against two threads that have one file open.
        let _turn = netcdf_sys::libnetcdf_lock.lock();
        result = Some(work(&netcdf::open(path).map_err(Error::new)?)?);
        Ok(())
    })?;
    result.ok_or_else(|| error!("the file was not read"))
}

fn stored_type(vartype: &NcVariableType) -> Option<Stored> {
    Some(match vartype {
        NcVariableType::Int(IntType::I8) => Stored::I8,
        NcVariableType::Int(IntType::U8) => Stored::U8,
        NcVariableType::Int(IntType::I16) => Stored::I16,
        NcVariableType::Int(IntType::U16) => Stored::U16,
        NcVariableType::Int(IntType::I32) => Stored::I32,
        NcVariableType::Int(IntType::U32) => Stored::U32,
        NcVariableType::Int(IntType::I64) => Stored::I64,
        NcVariableType::Int(IntType::U64) => Stored::U64,
        NcVariableType::Float(FloatType::F32) => Stored::F32,
        NcVariableType::Float(FloatType::F64) => Stored::F64,
        NcVariableType::Char => Stored::Char,
        NcVariableType::String => Stored::Text,
        _ => return None,
    })
}

pub fn open(file: &File, path: &str) -> Result<RawGroup> {
    let describe = |variable: netcdf::Variable| {
        let name = variable.name();
        let stored = stored_type(&variable.vartype()).or_else(|| {
            warn_of_type(&name);
            None
        })?;
        let shape: Vec<usize> = variable.dimensions().iter().map(netcdf::Dimension::len).collect();
        let Cells { stored, chunk_shape, big_endian, source } =
            cells(file, path, &name, stored, &shape, variable.chunking().ok().flatten());
        Some(RawVariable {
            name: name.into(),
            dims: variable.dimensions().iter().map(|dim| dim.name().into()).collect(),
            attrs: attrs::from_library(variable.attributes()),
            default_fill: default_fill(stored),
            shape,
            chunk_shape,
            stored,
            big_endian,
            source,
        })
    };
    with_file(file, |opened| {
        if path.is_empty() {
            let variables = opened.variables().filter_map(describe).collect();
            return Ok(RawGroup { variables, attrs: attrs::from_library(opened.attributes()), ..RawGroup::default() });
        }
        let group = opened.group(path).map_err(Error::new)?.ok_or_else(|| error!("there is no group `{path}`"))?;
        Ok(RawGroup {
            variables: group.variables().filter_map(describe).collect(),
            attrs: attrs::from_library(group.attributes()),
            ..RawGroup::default()
        })
    })
}

pub fn cells(
    file: &File,
    group: &str,
    name: &str,
    stored: Stored,
    shape: &[usize],
    chunks: Option<Vec<usize>>,
) -> Cells {
    let chunks = chunks.filter(|chunks| chunks.len() == shape.len() && !chunks.contains(&0));
    let chunks = chunks.unwrap_or_else(|| vec![1; shape.len()]);
    let grid: Vec<usize> = shape.iter().zip(&chunks).map(|(len, chunk)| len.div_ceil(*chunk)).collect();
    let together = stretch(&grid, CHUNK_CELLS / count(&chunks));
    let chunk_shape: Vec<usize> = together.iter().zip(&chunks).map(|(count, len)| count * len).collect();
    let path = if group.is_empty() { name.to_owned() } else { format!("{group}/{name}") };
    let source = Library { file: file.clone(), path, stored, shape: shape.to_vec(), chunk_shape: chunk_shape.clone() };
    Cells { stored, chunk_shape, big_endian: cfg!(target_endian = "big"), source: Arc::new(source) }
}

struct Library {
    file: File,
    path: String,
    stored: Stored,
    shape: Vec<usize>,
    chunk_shape: Vec<usize>,
}

impl Library {
    /// A full chunk, of which the corner of shape `part` holds `found`, in cells of `width` items.
    fn padded<T: Clone + Default>(&self, mut found: &[T], part: &[usize], width: usize) -> Vec<T> {
        let mut chunk = vec![T::default(); count(&self.chunk_shape) * width];
        for_each_run(&self.chunk_shape, &part.iter().map(|&len| Index::all(len)).collect::<Vec<_>>(), |run| {
            let (next, rest) = found.split_at(run.len() * width);
            chunk[run.start * width..run.end * width].clone_from_slice(next);
            found = rest;
        });
        chunk
    }
}

impl ChunkSource for Library {
    fn read(&self, position: &[usize]) -> Result<Chunk> {
        let span = |axis: usize| {
            position[axis] * self.chunk_shape[axis]..self.shape[axis].min((position[axis] + 1) * self.chunk_shape[axis])
        };
        let spans: Vec<Range<usize>> = (0..position.len()).map(span).collect();
        let part: Vec<usize> = spans.iter().map(Range::len).collect();
        with_file(&self.file, |opened| {
            let variable = opened.variable(&self.path).ok_or_else(|| error!("the NetCDF library does not find it"))?;
            if self.stored != Stored::Text {
                let bytes = variable.get_raw_values(&spans[..]).map_err(Error::new)?;
                if bytes.len() != count(&part) * self.stored.size() {
                    return Err(error!("the NetCDF library reads it as another type than {}", self.stored));
                }
                return Ok(Chunk::Plain(self.padded(&bytes, &part, self.stored.size())));
            }
            let string = |nth| {
                let at: Vec<usize> = unravel(nth, &part).iter().zip(&spans).map(|(at, span)| span.start + at).collect();
                Ok(Arc::from(variable.get_string(&at[..]).map_err(Error::new)?))
            };
            Ok(Chunk::Texts(self.padded(&(0..count(&part)).map(string).collect::<Result<Vec<_>>>()?, &part, 1)))
        })
    }
}
