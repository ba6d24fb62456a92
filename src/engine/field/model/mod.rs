//! What a field and a dataset are, how labels are found on their axes, and when two grids match.

pub mod align;
mod attrs;
pub mod axis;
mod dataset;
mod field;
mod labelled;
mod lookup;
pub mod select;
mod summary;
pub mod units;
mod variable;

pub use attrs::{Attr, Attrs};
pub use dataset::Dataset;
pub use field::Field;
pub use labelled::Labelled;
pub use variable::{Name, Sizes, Variable, Variables, no_attrs};
