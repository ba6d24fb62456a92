//! A config, checked: every name resolved and every script compiled. Nothing here opens a file of data.

mod attributes;
mod built_ins;
mod capability;
mod checked;
mod collection;
mod compat;
mod dated_name;
mod defaults;
mod derived;
mod description;
mod detector;
mod extension;
mod finder;
mod location;
mod recipe;
mod resampling;
mod spec;
mod steps;

pub use attributes::{Column, Group, LEADING_COLUMNS};
pub use built_ins::{Reducer, Spatial};
pub use capability::Capability;
pub use checked::Config;
pub use collection::Collection;
pub use compat::{Compat, Policy};
pub use dated_name::DatedName;
pub use defaults::AREAS;
pub use derived::Derived;
pub use description::{Description, Fact, MERGED_INTO, SPLIT_FROM};
pub use detector::{Condition, Detector};
pub use extension::Extension;
pub use finder::Finder;
pub use location::Location;
pub use recipe::{means_the_same_as_in_format_1, reading_recipe, row_recipe};
pub use resampling::Resampling;
pub use spec::{Region, Spec};
pub use steps::{months_in, skipped_times, unknown_step};
