//! The stages of a plan as units. A unit is a range of a stage's blocks.
//!
//! A stage has a folder, named by all that decides its results. Its order lies there while it runs. Workers leave
//! pieces there, which the submitter takes in the order of their blocks, and tiles for later stages.

mod collection;
mod order;
mod pieces;
mod shelter;
mod spread;
mod worker;

pub use order::MODE;
pub use spread::Spread;
pub use worker::work;
