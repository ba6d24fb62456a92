//! An array that rhain reads where it lies. A lazy result outlives its call, and by then the array may have been changed.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use pyo3::prelude::*;
use rhain_engine::array::Values;
use rhain_engine::array::index::{Index, strides};
use rhain_engine::base::{Result, error, pool};
use rhain_engine::plan::CellSource;

use crate::buffer::Buffer;
use crate::call;

const PAGE_BYTES: usize = 1 << 20;

pub struct Borrowed {
    buffer: Buffer,
    /// The array itself, for pickling.
    pub origin: Py<PyAny>,
    name: String,
    pages: OnceLock<Vec<Page>>,
    has_changed: AtomicBool,
}

struct Page {
    checksum: u32,
    /// The number of the last call that has compared it.
    compared_in: AtomicU64,
}

impl Borrowed {
    pub fn new(buffer: Buffer, origin: Py<PyAny>, name: String) -> Self {
        Self { buffer, origin, name, pages: OnceLock::new(), has_changed: AtomicBool::new(false) }
    }

    fn checksum(&self, page: usize) -> u32 {
        self.buffer.bytes().chunks(PAGE_BYTES).nth(page).map_or(0, crc32c::crc32c)
    }

    /// From here on, each call checks that what it reads is as it is now.
    pub fn seal(&self) -> Result<()> {
        if self.pages.get().is_none() {
            let all = Vec::from_iter(0..self.buffer.bytes().len().div_ceil(PAGE_BYTES));
            let pages = pool::map(&all, |&nth| Ok(Page { checksum: self.checksum(nth), compared_in: 0.into() }))?;
            self.pages.get_or_init(|| pages);
        }
        Ok(())
    }

    pub fn check_all(&self) -> Result<()> {
        self.check(0..self.buffer.bytes().len())
    }

    fn check(&self, bytes: Range<usize>) -> Result<()> {
        let Some(pages) = self.pages.get() else { return Ok(()) };
        let call = call::latest();
        let first = bytes.start / PAGE_BYTES;
        for (nth, Page { checksum, compared_in }) in (first..).zip(&pages[first..bytes.end.div_ceil(PAGE_BYTES)]) {
            let is_due = compared_in.load(Ordering::Relaxed) < call && compared_in.swap(call, Ordering::Relaxed) < call;
            if is_due && self.checksum(nth) != *checksum {
                self.has_changed.store(true, Ordering::Relaxed);
            }
        }
        if self.has_changed.load(Ordering::Relaxed) {
            let error = error!("`{}` has been changed in place since this result was made from it", self.name);
            return Err(error.help("load the result before you change its input, or give rhain a copy"));
        }
        Ok(())
    }
}

impl CellSource for Borrowed {
    fn read(&self, window: &[Index]) -> Result<Values> {
        let strides = strides(&self.buffer.shape);
        let offset = |end: fn(&Index) -> Option<usize>| -> usize {
            window.iter().zip(&strides).map(|(index, stride)| end(index).unwrap_or(0) * stride).sum()
        };
        let first = offset(|index| index.runs().iter().map(|run| run.start).min());
        let last = offset(|index| index.runs().iter().map(|run| run.end - 1).max());
        self.check(first * self.buffer.cell_bytes()..(last + 1) * self.buffer.cell_bytes())?;
        self.buffer.read(window).map_err(|cause| cause.within(format_args!("`{}`", self.name)))
    }

    fn label(&self) -> String {
        self.name.clone()
    }
}
