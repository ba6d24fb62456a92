//! A user's function, run for many cells at once. Each cell is a lane, and each operation is one loop over all lanes.
//!
//! A value is the same in every lane, or a column with an entry for each. Where lanes take different branches, each
//! branch runs under a mask. Kinds are found as the function runs, as in the interpreter, and that costs little because
//! it is done once for all lanes. `infer.rs` finds beforehand only what the result will be.

mod argument;
mod arithmetic;
mod arrays;
mod batch;
mod column;
mod exponential;
pub mod faults;
mod infer;
mod machine;
mod mask;
mod meter;
mod native;
mod path;
mod plain;
pub mod program;
mod reach;
mod recurrence;
mod results;
mod series;
mod stretch;
mod types;
mod value;

pub use argument::Argument;
pub use arrays::extracted;
pub use batch::{Interpret, Kernel, Work};
pub use mask::MOST_LANES;
pub use recurrence::Recurrence;
pub use results::{Outline, Part, wrong_length};
pub use stretch::{Share, Stretch};
pub use types::Signature;
