//! Grids on the sphere: cell edges and areas, regridding, and statistics over polygons.

mod areas;
mod axis;
mod census;
mod coverage;
mod places;
mod regrid;
mod zonal;

pub use areas::{cell_areas, displacement};
pub use coverage::{Polygon, Zone};
pub use places::{EARTH_RADIUS_KM, Places, Point, turned};
pub use regrid::Regridding;
pub use zonal::{Zonal, Zoning};

pub use super::model::axis::unwrapped;
