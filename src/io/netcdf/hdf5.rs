//! Where NetCDF-4 keeps a variable: an HDF5 dataset, contiguous or in filtered chunks.

use std::cell::RefCell;
use std::sync::Arc;

use hdf5_reader::group::Group;
use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::filter_pipeline::FilterDescription;
use hdf5_reader::messages::layout::DataLayout;
use hdf5_reader::storage::DynStorage;
use hdf5_reader::{ByteOrder, Dataset, Datatype, Hdf5File};
use netcdf_reader::nc4::types::hdf5_to_nc_type;
use netcdf_reader::{NcGroup, NcVariable};

use super::bits::{self, Unusual};
use super::contiguous::Contiguous;
use super::index::ChunkIndex;
use super::{Cells, File, damaged, filters, library, metadata_storage, warn_of_type};
use crate::array::index::cells as count;
use crate::base::{Result, bail, budget, pool};
use crate::raw::{Chunk, ChunkSource, RawAttrs, Stored, check_chunk};
use crate::storage::check_within;

pub fn open(file: &File, storage: DynStorage) -> Result<Hdf5File> {
    let hdf5 = Hdf5File::from_storage(storage).map_err(damaged)?;
    check_within(file.size(), 0, hdf5.superblock().eof_address)?;
    Ok(hdf5)
}

/// Whether numbers of this type are big-endian. `None` if they are not plain numbers or characters.
fn is_big_endian(datatype: &Datatype) -> Option<bool> {
    match datatype {
        Datatype::FixedPoint { byte_order, .. } | Datatype::FloatingPoint { byte_order, .. } => {
            Some(*byte_order == ByteOrder::BigEndian)
        }
        Datatype::Enum { base, .. } => is_big_endian(base),
        Datatype::String { size: hdf5_reader::StringSize::Fixed(1), .. } => Some(false),
        _ => None,
    }
}

/// In a plain HDF5 file the parser passes over a type such as float16, and says nothing.
pub fn warn_of_left_out(as_stored: &Group, parsed: &NcGroup) -> Result<()> {
    let known: std::collections::HashSet<&str> = parsed.variables.iter().map(|variable| &*variable.name).collect();
    for name in as_stored.member_names().map_err(damaged)?.1.iter().filter(|name| !known.contains(name.as_str())) {
        if as_stored.dataset(name).is_ok_and(|dataset| hdf5_to_nc_type(dataset.dtype()).is_err()) {
            warn_of_type(name);
        }
    }
    Ok(())
}

/// The cells of a variable, whose `attrs` are also put right.
pub fn variable(
    file: &File,
    hdf5: &Hdf5File,
    group: &str,
    variable: &NcVariable,
    stored: Stored,
    shape: &[usize],
    attrs: &mut RawAttrs,
) -> Result<Cells> {
    let path = format!("{group}/{}", variable.name);
    let name = variable.name.trim_start_matches("_nc4_non_coord_");
    let dataset = hdf5.dataset(&path).map_err(damaged)?;
    bits::mend_attrs(attrs, &dataset.raw_attributes().map_err(damaged)?)?;
    let unusual = Unusual::of(&dataset.raw_datatype().map_err(damaged)?)?;
    match (cells(file, hdf5, &dataset, path, stored, shape)?, unusual) {
        (Some(cells), None) => Ok(cells),
        (Some(cells), Some(unusual)) => Ok(unusual.converting(cells)),
        // The library converts numbers itself.
        (None, _) => {
            let chunks = dataset.chunks().map(|chunks| chunks.iter().map(|&len| len as usize).collect());
            Ok(library::cells(file, group, name, stored, shape, chunks))
        }
    }
}

/// `None` if only the library can read them.
fn cells(
    file: &File,
    hdf5: &Hdf5File,
    dataset: &Dataset,
    path: String,
    stored: Stored,
    shape: &[usize],
) -> Result<Option<Cells>> {
    let mut layout = None;
    let mut pipeline = Vec::new();
    for message in &hdf5.get_or_parse_header(dataset.address()).map_err(damaged)?.messages {
        match message {
            HdfMessage::DataLayout(message) => layout = Some(message.layout.clone()),
            HdfMessage::FilterPipeline(message) => pipeline = message.filters.clone(),
            HdfMessage::ExternalFiles(_) => bail!("its values are kept in other files, which rhain does not follow"),
            _ => {}
        }
    }
    let whole: Vec<usize> = shape.iter().map(|&len| len.max(1)).collect();
    // A variable may be shorter than an unlimited dimension that another has grown.
    let is_full = dataset.shape().iter().map(|&len| len as usize).eq(shape.iter().copied());
    if stored == Stored::Text && is_full {
        let source = Arc::new(Strings { file: file.clone(), path, shape: whole.clone() });
        return Ok(Some(Cells { stored, chunk_shape: whole, big_endian: false, source }));
    }
    let superblock = hdf5.superblock();
    let known = is_full && superblock.base_address == 0 && pipeline.iter().all(filters::is_known);
    let (Some(layout), Some(big_endian), true) = (layout, is_big_endian(dataset.dtype()), known) else {
        return Ok(None);
    };
    let fill = dataset.fill_value().and_then(|fill| fill.value.clone()).filter(|fill| fill.len() == stored.size());
    let fill = fill.unwrap_or_else(|| vec![0; stored.size()]);
    let defined =
        |address: u64| (address != u64::MAX >> (64 - 8 * superblock.offset_size.clamp(1, 8))).then_some(address);
    let constant =
        |chunk_shape, chunk| Ok(Cells { stored, chunk_shape, big_endian, source: Arc::new(Constant(chunk)) });
    let cells = match layout {
        DataLayout::Compact { data } => constant(whole, Chunk::Plain(data)),
        DataLayout::Contiguous { address, .. } => match defined(address) {
            Some(address) => Contiguous::cells(file, address, shape, stored, None, big_endian),
            None => constant(super::contiguous::stretch(shape, 1 << 14), Chunk::Filled(fill)),
        },
        DataLayout::Chunked { address, chunk_indexing, .. } => {
            let chunks = dataset.chunks().filter(|chunks| !chunks.is_empty() && !chunks.contains(&0));
            let chunks = chunks.ok_or_else(|| damaged("its chunks have no shape"))?;
            let chunk_shape: Vec<usize> = chunks.iter().map(|&len| len as usize).collect();
            let index = ChunkIndex {
                file: file.clone(),
                address: defined(address),
                kind: chunk_indexing,
                widths: (superblock.offset_size, superblock.length_size),
                shape: dataset.shape().to_vec(),
                max_shape: dataset.max_dims().map(<[u64]>::to_vec),
                chunk_shape: chunks,
                cell_bytes: stored.size(),
                slabs: Default::default(),
                reading: Default::default(),
            };
            let chunk_bytes = count(&chunk_shape).saturating_mul(stored.size());
            let source = Arc::new(Chunked { index, pipeline, fill, chunk_bytes });
            Ok(Cells { stored, chunk_shape, big_endian, source })
        }
    };
    cells.map(Some)
}

struct Constant(Chunk);

impl ChunkSource for Constant {
    fn read(&self, _: &[usize]) -> Result<Chunk> {
        Ok(self.0.clone())
    }
}

/// Strings live in a heap of their own, and are read all at once.
struct Strings {
    file: File,
    path: String,
    shape: Vec<usize>,
}

impl ChunkSource for Strings {
    fn read(&self, _: &[usize]) -> Result<Chunk> {
        let read = || {
            let dataset = open(&self.file, metadata_storage(&self.file))?.dataset(&self.path).map_err(damaged)?;
            check_chunk(&self.shape, dataset.raw_element_size().map_err(damaged)?)?;
            dataset.read_strings().map_err(damaged)
        };
        Ok(Chunk::Texts(pool::guarded(read)?.into_iter().map(Arc::from).collect()))
    }
}

struct Chunked {
    index: ChunkIndex,
    pipeline: Vec<FilterDescription>,
    fill: Vec<u8>,
    chunk_bytes: usize,
}

thread_local! {
    /// Stored bytes are needed only until they are decoded, so each thread reuses one buffer.
    static STORED: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

impl ChunkSource for Chunked {
    fn read(&self, position: &[usize]) -> Result<Chunk> {
        let Some(place) = self.index.find(position)? else { return Ok(Chunk::Filled(self.fill.clone())) };
        let file = &self.index.file;
        let length = place.range.end - place.range.start;
        check_within(file.size(), place.range.start, length)?;
        budget::reserve(length as usize)?;
        STORED.with_borrow_mut(|buffer| {
            if buffer.len() < length as usize {
                buffer.resize(length as usize, 0);
            }
            let stored = &mut buffer[..length as usize];
            file.read_at(place.range.start, stored)?;
            filters::decode(stored, &self.pipeline, place.skipped, self.index.cell_bytes, self.chunk_bytes)
        })
    }

    fn is_remote(&self) -> bool {
        self.index.file.is_remote()
    }

    fn has_located(&self, position: &[usize]) -> bool {
        self.index.has_read(position)
    }

    fn stored_bytes(&self, position: &[usize]) -> Result<Option<u64>> {
        Ok(Some(self.index.find(position)?.map_or(0, |place| place.range.end - place.range.start)))
    }

    fn prefetch(&self, positions: &[Vec<usize>]) {
        // A failure here comes again, and is reported, when the chunk is read.
        let places = positions.iter().map_while(|position| self.index.find(position).ok()).flatten();
        self.index.file.prefetch(places.map(|place| place.range).collect());
    }
}
