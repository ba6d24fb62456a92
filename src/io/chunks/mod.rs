//! Windows of a chunked array, as stored: which chunks they touch, and which cells of each.

mod cache;
pub mod compression;
mod copy;
mod cover;
pub mod spare;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytemuck::Pod;

pub use copy::unshuffle;

use super::raw::{Chunk, ChunkSource, RawVariable, Stamp, Stored, check_chunk, check_rank};
use crate::array::index::{Index, cells, narrow, shape_of, size_of_window};
use crate::array::{BLOCK_CELLS, Grain, Tiling};
use crate::base::{Result, Within, bail, budget};
use crate::plan::StoredChunk;
pub use cache::{ChunkCache, new_array_id};
use cover::{Cover, Run};

/// An array whose chunks are decoded on demand, through the shared cache.
pub struct ChunkedArray {
    /// Tells this array's chunks from all others in the cache.
    id: usize,
    shape: Vec<usize>,
    chunk_shape: Vec<usize>,
    stored: Stored,
    swapped: bool,
    source: Arc<dyn ChunkSource>,
    decoded: Arc<AtomicUsize>,
    /// That of the context in which it was opened.
    cache: Arc<ChunkCache>,
}

impl ChunkedArray {
    /// `decoded` counts the chunks that are read from the source.
    pub fn new(raw: &RawVariable, decoded: Arc<AtomicUsize>) -> Result<Self> {
        check_rank(&raw.shape)?;
        if raw.chunk_shape.len() != raw.shape.len() || raw.chunk_shape.contains(&0) {
            bail!("an array of shape {:?} cannot have chunks of shape {:?}", raw.shape, raw.chunk_shape);
        }
        let lengths: Vec<usize> = raw.shape.iter().map(|&len| len.max(1)).collect();
        if cells(&lengths).max(cells(&raw.chunk_shape)) > isize::MAX as usize / size_of::<Arc<str>>() {
            bail!("the shape {:?}, in chunks of {:?}, is too large to be real", raw.shape, raw.chunk_shape);
        }
        Ok(Self {
            id: new_array_id(),
            shape: raw.shape.clone(),
            chunk_shape: raw.chunk_shape.clone(),
            stored: raw.stored,
            swapped: raw.big_endian != cfg!(target_endian = "big"),
            source: raw.source.clone(),
            decoded,
            cache: ChunkCache::current(),
        })
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Blocks of whole chunks.
    pub fn tiling(&self) -> Tiling {
        Tiling::grown(&self.shape, self.chunk_shape.iter().map(|&len| Grain::Every(len)).collect(), BLOCK_CELLS)
    }

    pub fn is_remote(&self) -> bool {
        self.source.is_remote()
    }

    pub fn stamp(&self) -> Option<Stamp> {
        self.source.stamp()
    }

    pub fn occupied(&self, axis: usize) -> Option<Vec<bool>> {
        self.source.occupied(axis)
    }

    /// The cells of `window`, in this machine's byte order. `T` has the size of the stored type.
    pub fn numbers<T: Pod>(&self, window: &[Index]) -> Result<Vec<T>> {
        self.numbers_then(window, |_| {})
    }

    /// The same, passed through `finish`. That gets a slab at a time, while it is still in the processor's cache.
    pub fn numbers_then<T: Pod>(&self, window: &[Index], finish: impl Fn(&mut [T])) -> Result<Vec<T>> {
        let mut numbers = Vec::with_capacity(size_of_window(window));
        self.request_absent(window);
        let slabs = self.slabs(window);
        for slab in slabs.iter().map(Vec::as_slice).chain(slabs.is_empty().then_some(window)) {
            let start = numbers.len();
            numbers.resize(start + size_of_window(slab), T::zeroed());
            let bytes = bytemuck::cast_slice_mut(&mut numbers[start..]);
            self.each_chunk(slab, &mut |chunk, runs| copy::copy(chunk, size_of::<T>(), runs, bytes))?;
            if self.swapped {
                copy::swap_bytes(bytes, size_of::<T>());
            }
            finish(&mut numbers[start..]);
        }
        Ok(numbers)
    }

    /// `window`, cut where chunks end, into stretches that follow each other in C order. A small one is not cut.
    fn slabs(&self, window: &[Index]) -> Vec<Vec<Index>> {
        if size_of_window(window) <= BLOCK_CELLS || !window.iter().all(Index::is_sorted) {
            return Vec::new();
        }
        let shape = shape_of(window);
        let mut grains: Vec<Grain> = shape.iter().map(|&len| Grain::Every(len)).collect();
        for axis in 0..shape.len() {
            let chunks = Grain::Every(self.chunk_shape[axis]).select(&window[axis]);
            grains[axis] = chunks.coarsened(shape[axis], BLOCK_CELLS / cells(&shape[axis + 1..]));
            if grains[axis].longest(shape[axis]) > 1 {
                break;
            }
        }
        Tiling::new(&shape, grains).blocks().map(|block| narrow(window, &block)).collect()
    }

    /// The cells of `window` in an array of strings.
    pub fn texts(&self, window: &[Index]) -> Result<Vec<Arc<str>>> {
        let mut texts = vec![Arc::<str>::from(""); cells(&shape_of(window))];
        self.request_absent(window);
        self.each_chunk(window, &mut |chunk, runs| {
            if let Chunk::Texts(from) = chunk {
                runs.iter().for_each(|run| texts[run.to..][..run.len].clone_from_slice(&from[run.from..][..run.len]));
            }
        })?;
        Ok(texts)
    }

    /// The chunks under `window`, of this array as `variable` in `file`.
    pub fn chunks(&self, window: &[Index], file: &Arc<str>, variable: &Arc<str>) -> Result<Vec<StoredChunk>> {
        let cover = Cover::new(&self.shape, &self.chunk_shape, window);
        let decoded_bytes = (cells(&self.chunk_shape) * self.stored.size()) as u64;
        let described = cover.chunks().map(|touched| {
            let number = touched.number;
            let stored_bytes = self.source.stored_bytes(&touched.position)?;
            Ok(StoredChunk { file: file.clone(), variable: variable.clone(), number, stored_bytes, decoded_bytes })
        });
        described.collect()
    }

    pub fn has_located(&self, window: &[Index]) -> bool {
        Cover::new(&self.shape, &self.chunk_shape, window).chunks().all(|it| self.source.has_located(&it.position))
    }

    /// Starts to fetch the chunks under `windows` that are not at hand.
    pub fn prefetch(&self, windows: &[Vec<Index>]) {
        // A chunk that is decoded now may have left the cache by the time that it is read.
        self.request(windows, |_| true);
    }

    fn request(&self, windows: &[Vec<Index>], is_needed: impl Fn(usize) -> bool) {
        let mut wanted = std::collections::BTreeMap::new();
        for window in windows {
            let cover = Cover::new(&self.shape, &self.chunk_shape, window);
            let absent = cover.chunks().filter(|touched| is_needed(touched.number));
            wanted.extend(absent.map(|touched| (touched.number, touched.position)));
        }
        self.source.prefetch(&wanted.into_values().collect::<Vec<_>>());
    }

    /// Has the remote chunks of one read fetched together.
    fn request_absent(&self, window: &[Index]) {
        if self.is_remote() && Cover::new(&self.shape, &self.chunk_shape, window).chunks().nth(1).is_some() {
            self.request(&[window.to_vec()], |number| !self.cache.holds((self.id, number)));
        }
    }

    fn each_chunk(&self, window: &[Index], take: &mut dyn FnMut(&Chunk, &[Run])) -> Result<()> {
        let cover = Cover::new(&self.shape, &self.chunk_shape, window);
        let mut runs = Vec::new();
        for touched in cover.chunks() {
            let key = (self.id, touched.number);
            let decode = || self.decode(&touched.position);
            cover.runs(&touched, &mut runs);
            // A reader that takes all of a chunk seldom comes back, so it should not push others out.
            match touched.is_whole && !self.cache.holds(key) {
                true => {
                    let chunk = decode()?;
                    take(&chunk, &runs);
                    spare::recycle(chunk);
                }
                false => take(&*self.cache.get_or_decode(key, decode)?, &runs),
            }
        }
        Ok(())
    }

    fn decode(&self, position: &[usize]) -> Result<Chunk> {
        let count = cells(&self.chunk_shape);
        let size = self.stored.size();
        check_chunk(&self.chunk_shape, size)?;
        budget::checkpoint()?;
        let checked = self.source.read(position).and_then(|chunk| {
            let (found, expected) = match &chunk {
                Chunk::Plain(bytes) | Chunk::Shuffled(bytes) => (bytes.len(), count * size),
                Chunk::Filled(cell) => (cell.len(), size),
                Chunk::Texts(texts) => (texts.len() * size, count * size),
            };
            if found != expected {
                bail!("the chunk is damaged: it holds {found} bytes, not {expected}");
            }
            Ok(chunk)
        });
        self.decoded.fetch_add(1, Ordering::Relaxed);
        checked.within(|| format!("chunk {position:?}"))
    }
}
