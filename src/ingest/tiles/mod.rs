//! Steps that come in pieces: tiles, segments or swaths, in any order and on any night.
//!
//! The record says which input has filled which region of a step. A step that gets a piece is put together again, from
//! the run's pieces and what the store has of the others, and goes to the appender as a whole step.

mod assembly;
mod canvas;
mod declared;
mod ledger;
mod makeup;
mod mosaic;
mod painter;
mod region;
mod rolling;

pub use assembly::{Assembled, Assembly};
pub use declared::Declared;
pub use ledger::Ledger;
pub use makeup::Rules;
pub use mosaic::Overlap;
pub use region::share_filled;
