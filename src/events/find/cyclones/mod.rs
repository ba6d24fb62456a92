//! Events as tracks of points. Workers find each step's points, and one thread joins them in order.

mod adjacency;
mod lows;
mod points;
mod stitch;
mod track;

pub use track::track_cyclones;
