//! Runs of the event pipeline that can be resumed, here or on Slurm and Lambda. Scripts travel as data.

mod driver;
mod function;
mod lambda;
mod pacing;
mod results;
mod resume;
mod run;
mod settings;
mod slurm;
mod unit;
mod worker;

pub use function::serve;
pub use run::{Backend, Run};
pub use settings::check;
pub use worker::{LARGEST_UNIT, answer};
