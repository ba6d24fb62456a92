//! Units of work on Slurm and Lambda. A kind of unit is a [`Work`], and `stages/` has the executor's own.

mod driver;
mod function;
mod lambda;
mod mailbox;
mod pacing;
mod settings;
mod site;
mod slurm;
pub mod stages;
mod worker;

pub use driver::{Left, Work};
pub use function::serve;
pub use mailbox::{Mailbox, new_name};
pub use site::{Backend, Site};
pub use slurm::set_program;
pub use stages::Spread;
pub use worker::{Delivery, LARGEST_UNIT, answer, put, signed};
