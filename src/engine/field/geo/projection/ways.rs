//! The transformations of the crate `proj-core`, in both directions.

use std::sync::Arc;

use proj_core::{CrsDef, Transform};

/// A transformation, and the way back.
pub type Ways = Arc<[Transform; 2]>;

pub fn ways(from: &CrsDef, to: &CrsDef, options: proj_core::SelectionOptions) -> proj_core::Result<Ways> {
    both_ways(Transform::from_crs_defs_with_selection_options(from, to, options)?)
}

pub fn both_ways(there: Transform) -> proj_core::Result<Ways> {
    let back = there.inverse()?;
    Ok(Arc::new([there, back]))
}

pub fn converted(transform: &Transform, [x, y]: [f64; 2]) -> [f64; 2] {
    transform.convert((x, y)).map_or([f64::NAN; 2], <[f64; 2]>::from)
}
