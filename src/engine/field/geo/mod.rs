//! Grids on the sphere: cell edges and areas, regridding, and statistics over polygons.

mod areas;
mod axis;
mod census;
mod coverage;
mod curved;
mod grid;
mod places;
mod point;
mod projection;
mod regrid;
mod rings;
mod rotation;
mod written;
mod zonal;

pub use areas::{AreaMeans, cell_areas, with_areas_if_thinned};
pub use coverage::Zone;
pub use grid::Grid;
pub use places::Places;
pub use point::{EARTH_RADIUS_KM, Point, displacement};
pub use projection::Projection;
pub use regrid::{Regridder, Regridding};
pub use rings::Polygon;
pub use rotation::Rotation;
pub use zonal::{Zonal, Zoning};

pub use super::model::axis::{turned, unwrapped};
