//! An array that Python reads for rhain, window by window: one of dask's, or a variable in a file that xarray has opened.

use std::sync::atomic::{AtomicUsize, Ordering};

use pyo3::prelude::*;
use rhain_engine::array::index::{Index, shape_of};
use rhain_engine::array::{DType, Tiling, Values};
use rhain_engine::base::{Result, bail, budget};
use rhain_engine::plan::CellSource;
use rhain_io::chunks::{ChunkCache, new_array_id};

use crate::call;
use crate::cells::{Cells, Positions};

static READS_UNDER_WAY: AtomicUsize = AtomicUsize::new(0);

/// Whether workers are waiting for Python, which may in turn be waiting for a result of rhain's.
pub fn is_awaited() -> bool {
    READS_UNDER_WAY.load(Ordering::SeqCst) > 0
}

pub struct Lazy {
    /// Takes a window, and gives its `Cells`.
    pub origin: Py<PyAny>,
    name: String,
    dtype: DType,
    /// Those of a dask array, of which a part costs as much as the whole.
    chunks: Option<Tiling>,
    id: usize,
}

impl Lazy {
    pub fn new(origin: Py<PyAny>, name: String, dtype: DType, chunks: Option<Tiling>) -> Self {
        Self { origin, name, dtype, chunks, id: new_array_id() }
    }

    fn ask(&self, window: &[Index]) -> Result<Values> {
        budget::checkpoint()?;
        let positions = Vec::from_iter(window.iter().map(Positions::from));
        READS_UNDER_WAY.fetch_add(1, Ordering::SeqCst);
        let given = Python::attach(|py| {
            let read = || Ok(self.origin.bind(py).call1((positions,))?.cast::<Cells>()?.get().plan().clone());
            read().map_err(|cause| call::caused_by(cause).within(format_args!("reading `{}`", self.name)))
        });
        READS_UNDER_WAY.fetch_sub(1, Ordering::SeqCst);
        let values = given?.load()?;
        if values.dtype() != self.dtype || values.shape() != shape_of(window) {
            bail!("`{}` gave {} values of shape {:?}, against its own word", self.name, values.dtype(), values.shape());
        }
        Ok(values)
    }
}

impl CellSource for Lazy {
    fn read(&self, window: &[Index]) -> Result<Values> {
        let Some(chunks) = &self.chunks else { return self.ask(window) };
        let cache = ChunkCache::<Values>::current();
        chunks.assemble(self.dtype, window, |nth, inside| {
            Ok(cache.get_or_decode((self.id, nth), || self.ask(&chunks.block(nth)))?.take(inside))
        })
    }

    fn label(&self) -> String {
        self.name.clone()
    }
}
