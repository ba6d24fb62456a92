//! What a field and a dataset are, what they know of their units and cells, and when two grids match.

pub mod align;
mod attrs;
pub mod auxiliary;
pub mod axis;
pub mod companions;
pub mod crs;
mod dataset;
pub mod edges;
mod field;
mod gaps;
pub mod identity;
mod labelled;
mod lookup;
pub mod matching;
pub mod own_systems;
mod periods;
pub mod projections;
pub mod select;
mod summary;
pub mod units;
mod variable;

pub use attrs::{Attr, Attrs};
pub use dataset::{Dataset, Gathering};
pub use field::Field;
pub use labelled::Labelled;
pub use summary::is_small;
pub use variable::{Cut, Name, Sizes, Variable, Variables, no_attrs};

/// The attribute of a wind whose components follow a grid that it has left.
pub const FORMER_GRID: &str = "components_along";
