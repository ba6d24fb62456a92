//! Connected objects in a boolean field: found in each step, filtered, and linked through time.
//!
//! One pass reads the steps in order. What it has found goes to scratch files, so memory does not grow with the record.

mod column;
mod connectivity;
mod find;
mod frame;
mod labelling;
mod link;
mod marks;
mod rules;
mod runs;
mod shape;
#[cfg(test)]
mod tests;
mod tracks;
mod walk;
mod widen;

pub use connectivity::Connectivity;
pub use find::{Filter, adopt, label};
pub use frame::{Frame, ONE_ROW, in_one_row};
pub use labelling::{Labelling, Piece};
pub use rules::{Length, Rules};
pub use runs::{Run, cells_of};
pub use shape::Shape;
pub use walk::{Maps, each_step, positions};
pub use widen::widened;
