//! What a config finds by itself: its events, their granules and their statics. Events can be saved, and read again.

mod areas;
mod complete;
mod cyclones;
mod detect;
mod discs;
mod granules;
mod keys;
mod labels;
mod listed;
mod note;
mod origin;
mod rim;
mod save;
mod scene;
mod search;
mod tables;
mod truncation;

pub use complete::complete;
pub use note::SAVED_MANIFEST;
pub use origin::{Origin, origin_of_events};
pub use save::save_events;
pub use search::find_events;
