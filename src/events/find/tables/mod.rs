//! Events as the tracks that a table lists: IBTrACS' CSV, either output of TempestExtremes' StitchNodes, or any CSV.

mod delimited;
mod fixes;
mod placing;
mod stitch_nodes;

pub use placing::tabled_events;
