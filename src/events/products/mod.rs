//! Fields that are made from all events together: coverage, shares of a total, and composites.

mod composite;
mod record;
mod share;
mod survey;
mod write;

pub use write::write_products;
