//! Arrays that no file holds, such as the labels of an image's axes.

use std::sync::Arc;

use crate::base::Result;
use crate::raw::{Chunk, ChunkSource, RawAttrs, RawVariable, Stored};

const CHUNK_CELLS: usize = 1 << 16;

struct Computed<F> {
    cell: F,
    is_whole: bool,
    /// The cells of a chunk, and of the array.
    counts: [usize; 2],
}

impl<F: Fn(usize) -> f64 + Send + Sync> ChunkSource for Computed<F> {
    fn read(&self, position: &[usize]) -> Result<Chunk> {
        let [count, all] = self.counts;
        let first = position.first().map_or(0, |nth| nth * count);
        let numbers = (first..first + count).map(|at| if at < all { (self.cell)(at) } else { 0.0 });
        let bytes = |number: f64| if self.is_whole { (number as i64).to_ne_bytes() } else { number.to_ne_bytes() };
        Ok(Chunk::Plain(numbers.flat_map(bytes).collect()))
    }
}

impl RawVariable {
    /// `cell` gives each number by its place in C order. They are `stored` as float64 or int64.
    pub fn computed(
        name: &str,
        axes: &[(String, usize)],
        stored: Stored,
        attrs: RawAttrs,
        cell: impl Fn(usize) -> f64 + Send + Sync + 'static,
    ) -> Self {
        let row: usize = axes.iter().skip(1).map(|(_, len)| len).product();
        let mut chunked: Vec<_> = axes.iter().map(|(dim, len)| (dim.as_str(), *len, *len)).collect();
        chunked.iter_mut().take(1).for_each(|(_, len, chunk)| *chunk = (CHUNK_CELLS / row).clamp(1, *len));
        let counts = chunked.first().map_or([1, 1], |(_, len, chunk)| [chunk * row, len * row]);
        Self::new(name, &chunked, stored, attrs, Arc::new(Computed { cell, is_whole: stored == Stored::I64, counts }))
    }

    pub fn listed(name: &str, axes: &[(String, usize)], attrs: RawAttrs, numbers: Vec<f64>) -> Self {
        Self::computed(name, axes, Stored::F64, attrs, move |at| numbers[at])
    }
}
