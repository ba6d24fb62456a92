//! Events and what they read: masks, granules and statics, opened and put on one grid.

mod archive;
pub mod assemble;
mod audit;
mod bins;
mod cell;
mod event;
mod footprint;
mod join;
mod list;
pub mod manifest;
mod mask;
mod need;
mod record;
mod shared;
pub mod sketch;
mod sources;
mod stamps;
mod statics;
mod times;
mod trace;
mod weights;

pub use archive::{Archive, Uris};
pub use assemble::{Assembly, OnMask};
pub use audit::{Auditor, stamp_of_event};
pub use cell::{Cell, Number};
pub use event::{Event, Input};
pub use footprint::{Footprint, Tiles, Window};
pub use list::{Events, Setting};
pub use manifest::LARGEST_MANIFEST;
pub use mask::Mask;
pub use record::Records;
pub use sources::Sources;
pub use stamps::Stamps;
pub use statics::{Statics, field_if_single, squeezed};
pub use trace::{Catalogue, Outline, Trace};
pub use weights::{Weights, even_step, weights_of};
