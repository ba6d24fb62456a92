//! One file with two ways in: `main` for the `rhain` command, and the module `rhain._native` for Python.
//!
//! It knows buffers and plain values. All that concerns numpy and xarray is in `python/rhain`.

mod borrowed;
mod buffer;
mod call;
mod cells;
mod crossing;
mod lazy;
mod notebook;
mod runtime;

use std::process::ExitCode;

use pyo3::prelude::*;
use rhain_engine::base::{forks, memory, unix};

#[global_allocator]
static ALLOCATOR: rhain::MeteredAllocator = rhain::MeteredAllocator;

#[allow(unsafe_code, reason = "the C runtime finds it by name, and a library has no other `main`")]
#[unsafe(no_mangle)]
extern "C" fn main() -> std::ffi::c_int {
    unix::occupy_standard_streams();
    let code = rhain::command_line();
    std::process::exit((0..=u8::MAX).find(|number| ExitCode::from(*number) == code).map_or(1, i32::from))
}

#[pyfunction]
fn after_fork() {
    forks::begin_child();
    rhain_io::netcdf::after_fork();
}

/// Slurm's tasks run this file, and not Python.
#[pyfunction]
fn set_program(path: std::path::PathBuf) {
    rhain::hosted::set_program(path);
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    // The allocator has switched them off for the whole process, which would slow numpy.
    unix::allow_huge_pages(true);
    memory::return_freed_memory_soon(usize::MAX);
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add("GIVEN_TYPE", rhain_engine::field::combine::GIVEN_TYPE)?;
    module.add("STACKED_LEVEL", rhain_engine::field::reshape::LEVEL)?;
    module.add("Error", module.py().get_type::<call::Error>())?;
    module.add_class::<cells::Cells>()?;
    module.add_class::<crossing::Value>()?;
    module.add_class::<notebook::Notebook>()?;
    module.add_class::<runtime::Runtime>()?;
    module.add_function(wrap_pyfunction!(set_program, module)?)?;
    module.add_function(wrap_pyfunction!(after_fork, module)?)
}
