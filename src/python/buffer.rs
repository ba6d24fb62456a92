//! numpy's memory, read and written without the GIL.

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rhain_engine::array::index::{Index, cells, shape_of, size_of_window};
use rhain_engine::array::values::for_each_run;
use rhain_engine::array::{DType, Values};
use rhain_engine::base::{Result, error};
use rhain_io::raw::{Stored, with_stored};

/// An array in C order. Python neither frees nor moves its memory while this lives.
pub struct Buffer {
    bytes: PyBuffer<u8>,
    stored: Stored,
    pub shape: Vec<usize>,
}

#[allow(unsafe_code, reason = "the memory is Python's")]
impl Buffer {
    /// `bytes` is a flat view of cells whose type numpy calls `stored`.
    pub fn new(bytes: PyBuffer<u8>, stored: &str, shape: Vec<usize>) -> PyResult<Self> {
        let stored = stored.parse().ok().filter(|stored| !matches!(stored, Stored::Char | Stored::Text));
        let fits = |stored: &Stored| {
            let is_aligned = bytes.len_bytes() == 0 || bytes.buf_ptr().addr().is_multiple_of(stored.size());
            bytes.is_c_contiguous() && is_aligned && cells(&shape).checked_mul(stored.size()) == Some(bytes.len_bytes())
        };
        let stored = stored.filter(fits).ok_or_else(|| PyValueError::new_err("the buffer does not hold such cells"))?;
        Ok(Self { bytes, stored, shape })
    }

    pub fn bytes(&self) -> &[u8] {
        if self.bytes.len_bytes() == 0 {
            return &[];
        }
        // SAFETY: the buffer is contiguous and this long. As with numpy's own loops, the caller must not write to it from
        // another thread meanwhile; every pattern of bits is a valid byte, and no place is computed from one.
        unsafe { std::slice::from_raw_parts(self.bytes.buf_ptr().cast(), self.bytes.len_bytes()) }
    }

    pub fn cell_bytes(&self) -> usize {
        self.stored.size()
    }

    pub fn dtype(&self) -> DType {
        match self.stored {
            Stored::Bool => DType::Bool,
            Stored::F32 => DType::F32,
            Stored::F64 => DType::F64,
            _ => DType::Int,
        }
    }

    #[allow(clippy::unnecessary_cast, reason = "the cast is made for every stored type, one of which it already is")]
    pub fn read(&self, window: &[Index]) -> Result<Values> {
        let shape = shape_of(window);
        Ok(match self.stored {
            Stored::Bool => Values::new(&shape, self.gathered(window, |byte: u8| byte != 0)),
            Stored::F32 => Values::new(&shape, self.gathered(window, |cell: f32| cell)),
            Stored::F64 => Values::new(&shape, self.gathered(window, |cell: f64| cell)),
            stored => {
                let numbers = with_stored!(stored, T => self.gathered(window, |cell: T| cell as i64));
                if let Some(wrapped) = numbers.iter().find(|number| stored == Stored::U64 && **number < 0) {
                    return Err(error!("{} is too large for an int64", *wrapped as u64));
                }
                Values::new(&shape, numbers)
            }
        })
    }

    fn gathered<T: bytemuck::Pod, U>(&self, window: &[Index], convert: impl Fn(T) -> U) -> Vec<U> {
        let mut gathered = Vec::with_capacity(size_of_window(window));
        if size_of_window(window) > 0 {
            let all: &[T] = bytemuck::cast_slice(self.bytes());
            for_each_run(&self.shape, window, |run| gathered.extend(all[run].iter().copied().map(&convert)));
        }
        gathered
    }

    /// Fills `block`. The array must be new, and threads that call this at once must have different blocks.
    pub fn write(&self, block: &[Index], values: &Values) {
        let mut rest: &[u8] = match values {
            Values::Bool(_) => bytemuck::cast_slice(values.cells::<bool>()),
            Values::F32(_) => bytemuck::cast_slice(values.cells::<f32>()),
            Values::F64(_) => bytemuck::cast_slice(values.cells::<f64>()),
            _ => bytemuck::cast_slice(values.cells::<i64>()),
        };
        let size = self.cell_bytes();
        assert!(!self.bytes.readonly() && values.dtype().size() == size, "the array is not one for these values");
        for_each_run(&self.shape, block, |run| {
            assert!(run.end * size <= self.bytes.len_bytes());
            let part = rest.split_off(..run.len() * size).expect("the values fill their block");
            // SAFETY: the range is within a writable buffer, and nothing else reads or writes it.
            unsafe { self.bytes.buf_ptr().cast::<u8>().add(run.start * size).copy_from(part.as_ptr(), part.len()) };
        });
    }
}
