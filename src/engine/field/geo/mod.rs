//! Grids on the sphere: cell edges and areas, regridding, and statistics over polygons.

mod areas;
mod axis;
mod binning;
mod boxes;
mod by_axis;
mod cells;
mod census;
mod centres;
mod compass;
mod coverage;
mod grid;
mod lattice;
mod laying;
mod locate;
mod memory;
mod mesh;
mod neighbours;
mod outline;
mod overlap;
mod places;
mod point;
mod projection;
mod regrid;
mod remapping;
mod reproject;
mod rings;
mod rows;
mod seams;
#[cfg(test)]
mod tests;
mod within;
mod written;
mod zonal;

pub use areas::{AreaMeans, cell_areas, with_areas_if_thinned};
pub use by_axis::Regridding;
pub use compass::grid_angles;
pub use coverage::Zone;
pub use grid::{Grid, Kind};
pub use laying::Zones;
pub use places::Places;
pub use point::{EARTH_RADIUS_KM, Point, displacement};
pub use projection::{Projection, Rotation};
pub use regrid::Regridder;
pub use reproject::{Framing, with_system};
pub use rings::Polygon;
pub use rows::{MOST_GAUSSIAN, gaussian_rows};
pub use seams::seams;
pub use within::{centres_within, in_plane_of};
pub use zonal::{Zonal, Zoning};

pub use super::model::axis::{turned, unwrapped};
pub use super::model::edges::Span;
