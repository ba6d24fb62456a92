//! A runtime for gridded climate data whose pipelines are Rhai scripts.
//!
//! A [`Runtime`] runs scripts, and a [`Pipeline`] runs an event config. Both take and give fields and datasets.
//!
//! # Fields and datasets
//!
//! A [`Field`] is an array with named dimensions and coordinates, in which NaN is missing. A [`Dataset`] holds fields
//! that share a grid. What a script computes is lazy: [`Field::to_array`] does the work.
//!
//! ```
//! use rhain::ndarray::arr1;
//! use rhain::{Dataset, Field, Grants, Runtime};
//!
//! let times = ["2020-01-01T00", "2020-01-01T12", "2020-01-02T00", "2020-01-02T12"];
//! let rain = Field::from_array(&["time"], arr1(&[1.0, 2.0, f64::NAN, 4.0]).into_dyn())?;
//! let rain = rain.with_times("time", &times, "standard")?;
//!
//! let mut runtime = Runtime::new(Grants::default(), None)?;
//! runtime.set("ds", Dataset::default().with_field("rain", &rain)?);
//! let daily: Dataset = runtime.eval(r#"ds.resample("1D").sum()"#)?;
//!
//! assert_eq!(daily.field("rain")?.to_array()?, arr1(&[3.0, 4.0]).into_dyn());
//! # Ok::<(), rhain::Error>(())
//! ```
//!
//! # Grants and errors
//!
//! A script reaches only the files, hosts and environment variables that its [`Grants`] name. An [`Error`] has a
//! [kind](ErrorKind) for a program to act on, and [renders](Error::render) with the script's line for a person.
//!
//! ```
//! use rhain::{ErrorKind, Grants, Runtime};
//!
//! let grants = Grants::default().allow_env("REGION");
//! let mut runtime = Runtime::new(grants, None)?;
//!
//! let region: String = runtime.eval(r#"env("REGION") ?? "global""#)?;
//! assert!(!region.is_empty());
//!
//! let refusal = runtime.eval::<String>(r#"read_text("notes.txt")"#).unwrap_err();
//! assert_eq!(refusal.kind(), ErrorKind::Denied);
//!
//! let mistake = runtime.eval::<()>(r#"sample().resample("1D", #{closd: "left"})"#).unwrap_err();
//! assert!(mistake.render(false).contains("did you mean `closed`?"));
//! # Ok::<(), rhain::Error>(())
//! ```
//!
//! # Threads, memory and cancellation
//!
//! Work that is done inside a [`Context`] uses its threads and its memory limit, and stops when it is interrupted.
//!
//! ```
//! use rhain::{Context, ErrorKind, Grants, Runtime};
//!
//! let context = Context::new(Some(2), Some(256 << 20));
//! let warmest = || Runtime::new(Grants::default(), None)?.eval::<f64>("sample().t2m.max()");
//! assert_eq!(context.enter(warmest)?, 309.0);
//!
//! context.interrupt(true);
//! assert_eq!(context.enter(warmest).unwrap_err().kind(), ErrorKind::Stopped);
//! # Ok::<(), rhain::Error>(())
//! ```
//!
//! # Events
//!
//! An [`Event`] is a mask over time and space, with the data under it. A [`Pipeline`] measures each event, and its
//! [`Report`] has a row for each. An event that fails costs only its own row.
//!
//! ```
//! use rhain::ndarray::{arr1, arr3};
//! use rhain::{Dataset, Event, Field, Pipeline};
//!
//! # let folder = tempfile::tempdir()?;
//! # let config = folder.path().join("pipeline.yaml");
//! std::fs::write(&config, "
//! data_source: {collections: [weather]}
//! aggregation:
//!   variables:
//!     peak: {variable: wind, collection: weather, spatial_func: max, temporal_reducer: max, mask: full}
//! ")?;
//!
//! // One time step of one row of three cells.
//! fn step(cells: [f64; 3]) -> rhain::Result<Field> {
//!     let field = Field::from_array(&["time", "lat", "lon"], arr3(&[[cells]]).into_dyn())?;
//!     field.with_times("time", &["2020-02-09T12"], "standard")
//! }
//! let weather = Dataset::default().with_field("wind", &step([20.0, 35.0, 50.0])?)?;
//! let mask = step([1.0, 1.0, 0.0])?;
//! let storm = Event::new("ciara", &mask)?.with_collection("weather", &weather);
//! let without_data = Event::new("dennis", &mask)?;
//!
//! let report = Pipeline::load(&config)?.run(&[storm, without_data])?;
//!
//! assert_eq!(report.to_dataset()?.field("peak")?.to_array()?, arr1(&[35.0]).into_dyn());
//! assert!(report.failures()[0].to_string().starts_with("event `dennis`"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cli;
mod datasets;
mod embed;
mod events;
mod fleet;
#[cfg(test)]
mod fuzz;
mod ingest;
mod server;
mod topics;

pub use array::time::Time;
pub use base::context::Context;
pub use base::grants::Grants;
pub use base::memory::MeteredAllocator;
pub use base::{Error, ErrorKind, Result};
pub use cli::command_line;
#[doc(hidden)]
pub use cli::hosted;
pub use embed::Runtime;
pub use events::{Event, Pipeline, Report};
pub use field::{Dataset, Field, Scalar};
use rhain_engine::{array, base, exec, field, kernel, plan};
use rhain_io as io;
use rhain_script as script;
pub use {ndarray, rhai};
