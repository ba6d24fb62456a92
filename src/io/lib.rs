//! Files and stores. Storage supplies byte ranges, a format supplies metadata and chunks, and one
//! decoder turns those into fields.

pub mod appender;
pub mod cf;
pub mod chunks;
mod computed;
mod container;
pub mod geotiff;
pub mod grib;
pub mod indirect;
pub mod netcdf;
mod opening;
pub mod outputs;
pub mod plot;
pub mod raw;
pub mod repository;
pub mod storage;
pub mod table;
#[cfg(test)]
mod tests;
pub mod tickets;
mod uri;
pub mod zarr;
pub mod zones;

pub use container::hierarchy_at;
pub use opening::{Choices, OpenOptions, groups, open, open_all, reopen};
use rhain_engine::{array, base, exec, field, kernel, plan};
pub use storage::{Reach, expand};
pub use uri::{Cloud, Uri};
