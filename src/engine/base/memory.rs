//! The allocator that meters each thread, and sizes as people write them.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::fmt;
use std::str::FromStr;

use mimalloc::MiMalloc;
use parking_lot::Mutex;

use super::{Error, Result, error, unix};

/// mimalloc keeps freed memory for a second, which would double what a streaming run holds. Even a moment is too long
/// where each thread may have only a few blocks.
#[allow(unsafe_code, reason = "mimalloc's options have no safe wrapper")]
pub fn return_freed_memory_soon(bytes_per_thread: usize) {
    let milliseconds: std::ffi::c_long = if bytes_per_thread < 64 << 20 { 0 } else { 100 };
    // SAFETY: it stores one number, which mimalloc allows while no other thread runs: at the start of the program.
    unsafe { libmimalloc_sys::mi_option_set(libmimalloc_sys::mi_option_purge_delay, milliseconds) };
}

/// Gives back what mimalloc keeps for this thread alone. Call it before a long wait, where there are many such threads.
#[allow(unsafe_code, reason = "mimalloc's functions have no safe wrapper")]
pub fn return_unused() {
    // SAFETY: it touches only memory that has been freed, and any thread may call it at any time.
    unsafe { libmimalloc_sys::mi_collect(true) };
}

/// `count` copies of `value`. Many are put in huge pages, which takes a quarter of the time. Elsewhere those stay off,
/// since they would add 20 MB to every run.
pub fn filled<T: Clone>(value: T, count: usize) -> Vec<T> {
    static SWITCH: Mutex<()> = Mutex::new(());
    let mut cells: Vec<T> = Vec::with_capacity(count);
    let Some(_switch) = (count * size_of::<T>() >= 34 << 20).then(|| SWITCH.try_lock()).flatten() else {
        cells.resize(count, value);
        return cells;
    };
    let were_allowed = unix::allow_huge_pages(true);
    unix::want_huge_pages(&mut cells, true);
    cells.resize(count, value);
    unix::want_huge_pages(&mut cells, false);
    unix::allow_huge_pages(were_allowed);
    cells
}

thread_local! {
    static HELD: Cell<isize> = const { Cell::new(0) };
    /// The highest that `HELD` has been since the innermost [`Handover`] began.
    static PEAK: Cell<isize> = const { Cell::new(0) };
}

/// Bytes that this thread has allocated, less those that it has freed.
#[inline]
pub fn held() -> isize {
    HELD.get()
}

#[inline]
fn count(bytes: isize) {
    let held = HELD.get().wrapping_add(bytes);
    HELD.set(held);
    if bytes > 0 && held > PEAK.get() {
        PEAK.set(held);
    }
}

/// Does `work`, and keeps what it allocates or frees off this thread's count: for bounded memory that threads share.
pub fn uncounted<T>(work: impl FnOnce() -> T) -> T {
    let before = held();
    let result = work();
    HELD.set(before);
    result
}

/// Memory that passes from one thread to another, such as a worker's result.
pub(super) struct Handover {
    left: isize,
    /// The most that the work held at once.
    pub peak: usize,
}

impl Handover {
    /// Does `work`, and takes what it leaves allocated off this thread's count.
    pub fn of<T>(work: impl FnOnce() -> T) -> (T, Self) {
        let before = held();
        PEAK.set(before);
        let result = work();
        let left = held().wrapping_sub(before);
        let peak = PEAK.get().wrapping_sub(before).max(0) as usize;
        count(left.wrapping_neg());
        (result, Self { left, peak })
    }

    pub fn left(&self) -> usize {
        self.left.max(0) as usize
    }

    /// Adds it to this thread's count.
    pub fn accept(self) {
        count(self.left);
    }
}

/// mimalloc, with a count per thread.
///
/// Install it as the `#[global_allocator]` to have memory budgets count a script's strings, arrays
/// and maps in total. Without it, they bound only each loaded field.
#[derive(Debug)]
pub struct MeteredAllocator;

// SAFETY: every call goes to `MiMalloc` unchanged. The counters are plain thread-local numbers with
// no destructor, so using them neither allocates nor fails while a thread ends.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for MeteredAllocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        unsafe { MiMalloc.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        unsafe { MiMalloc.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        unsafe { MiMalloc.dealloc(pointer, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size as isize - layout.size() as isize);
        unsafe { MiMalloc.realloc(pointer, layout, size) }
    }
}

/// A size as people write it, such as `256MB`. Units are powers of 1024.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bytes(pub usize);

const UNITS: [&str; 6] = ["B", "KB", "MB", "GB", "TB", "PB"];

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = (self.0.max(1).ilog2() as usize / 10).min(UNITS.len() - 1);
        let size = self.0 as f64 / 1024f64.powi(power as i32);
        write!(f, "{} {}", (size * 10.0).round() / 10.0, UNITS[power])
    }
}

impl FromStr for Bytes {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let upper = text.trim().to_uppercase();
        let (number, unit) = upper.split_at(upper.find(char::is_alphabetic).unwrap_or(upper.len()));
        let prefix = unit.trim_end_matches('B').trim_end_matches('I');
        let power = UNITS.iter().position(|known| known.trim_end_matches('B') == prefix);
        match (number.trim().parse::<f64>(), power) {
            (Ok(number), Some(power)) if number > 0.0 => Ok(Self((number * 1024f64.powi(power as i32)) as usize)),
            _ => Err(error!("`{text}` is not a size such as 256MB or 2GB")),
        }
    }
}
