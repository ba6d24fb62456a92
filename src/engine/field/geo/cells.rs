//! The cells of any grid, for work that does not follow its axes: where each lies, and which lie near a place.

use std::ops::Range;

use super::axis::Axis;
use super::boxes::Boxes;
use super::grid::{Grid, Kind};
use super::lattice::Lattice;
use super::mesh::Mesh;
use super::outline::{Bounds, Outline};
use super::projection::Projection;
use crate::array::index::Index;
use crate::base::{Result, pool};

/// The fewest and the most cells along the side of a patch.
const PATCH_SIDES: (usize, usize) = (8, 64);
/// In degrees: the rim of a patch that is wider may go either way round the globe.
const WIDEST_BY_RIM: f64 = 20.0;
const PATCHES_AT_ONCE: usize = 256;

#[expect(clippy::large_enum_variant, reason = "there is one for each grid")]
pub enum Cells {
    Lattice(Lattice),
    Mesh(Mesh),
}

/// Some rows and columns. A grid on one dimension is one row.
pub type Window = [Index; 2];

/// All cells, in small groups that lie close together.
pub struct Patches {
    pub windows: Vec<Window>,
    pub bounds: Vec<Bounds>,
    index: Boxes,
}

impl Patches {
    /// In their order.
    pub fn meeting(&self, bounds: Bounds) -> Index {
        let mut found = Vec::new();
        self.index.visit(bounds, |nth, _| found.push(nth));
        Index::distinct(found.into_iter())
    }
}

fn pieces(len: usize, side: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    (0..len).step_by(side).map(move |start| start..len.min(start + side))
}

impl Cells {
    /// `projection` is the grid's own, shifted or not.
    pub fn of(grid: &Grid, projection: Projection) -> Result<Self> {
        match grid.kind {
            Kind::Curved => Mesh::of(grid).map(Self::Mesh),
            _ => Lattice::of(grid, projection).map(Self::Lattice),
        }
    }

    /// An axis that was thinned evenly stands for the whole stretch.
    pub fn filled(self) -> Self {
        match self {
            Self::Lattice(mut lattice) => {
                lattice.axes = lattice.axes.map(Axis::filled);
                Self::Lattice(lattice)
            }
            Self::Mesh(mesh) => Self::Mesh(mesh.filled()),
        }
    }

    pub fn check_sized(&self) -> Result<()> {
        match self {
            Self::Lattice(lattice) => lattice.check_sized(),
            Self::Mesh(mesh) => mesh.check_sized(),
        }
    }

    pub fn shape(&self) -> [usize; 2] {
        match self {
            Self::Lattice(lattice) => lattice.shape(),
            Self::Mesh(mesh) => mesh.centres.shape(),
        }
    }

    /// Latitude and longitude, or NaN.
    pub fn centre(&self, [row, column]: [usize; 2]) -> [f64; 2] {
        match self {
            Self::Lattice(lattice) => lattice.centre([row, column]),
            Self::Mesh(mesh) => mesh.centres.places[row * mesh.centres.columns + column],
        }
    }

    /// Visits those that have one, row by row. Twins are cells that repeat another, as in a halo.
    pub fn outlines(&self, window: &Window, with_twins: bool, visit: impl FnMut([usize; 2], &Outline)) {
        match self {
            Self::Lattice(lattice) => lattice.outlines(window.each_ref(), visit),
            Self::Mesh(mesh) => mesh.outlines(window.each_ref(), with_twins, visit),
        }
    }

    /// The median of a few, in the measure of outlines.
    pub fn usual_area(&self) -> Option<f64> {
        let [rows, columns] =
            self.shape().map(|len| Index::distinct((0..7.min(len)).map(|nth| (2 * nth + 1) * len / 14)));
        let mut areas = Vec::new();
        self.outlines(&[rows, columns], true, |_, outline| areas.push(outline.area));
        areas.sort_by(f64::total_cmp);
        areas.get(areas.len() / 2).copied()
    }

    fn windows(&self) -> Vec<Window> {
        let [rows, columns] = self.shape();
        let side = ((rows * columns).isqrt() / 256).clamp(PATCH_SIDES.0, PATCH_SIDES.1);
        let Self::Mesh(Mesh { centres, .. }) = self else { return Self::blocks([rows, columns], side) };
        if centres.is_map {
            return Self::blocks([rows, columns], side);
        }
        let by =
            |axis: usize| move |a: &usize, b: &usize| centres.places[*a][axis].total_cmp(&centres.places[*b][axis]);
        let mut order: Vec<usize> = (0..rows * columns).collect();
        order.sort_by(by(0));
        let band = (columns.isqrt() / side).max(1) * side * side;
        order.chunks_mut(band).for_each(|band| band.sort_by(by(1)));
        order.chunks(side * side).map(|cells| [Index::one(0), Index::distinct(cells.iter().copied())]).collect()
    }

    fn blocks([rows, columns]: [usize; 2], side: usize) -> Vec<Window> {
        pieces(rows, side)
            .flat_map(|row| pieces(columns, side).map(move |it| [row.clone(), it].map(Index::Span)))
            .collect()
    }

    pub fn patches(&self) -> Result<Patches> {
        let windows = self.windows();
        let side = self.usual_area().map_or(f64::INFINITY, |area| area.to_degrees().sqrt());
        let bounds_of = |window: &Window| {
            let by_rim = match self {
                Self::Lattice(lattice)
                    if lattice.projection.is_plain() || side * (window[1].len() as f64) < WIDEST_BY_RIM =>
                {
                    lattice.bounds_of(window.each_ref().map(Index::bounds))
                }
                _ => None,
            };
            by_rim.unwrap_or_else(|| {
                let mut bounds = Bounds::default();
                self.outlines(window, false, |_, outline| bounds = bounds.with(outline.bounds));
                bounds
            })
        };
        let groups: Vec<&[Window]> = windows.chunks(PATCHES_AT_ONCE).collect();
        let bounds = pool::map(&groups, |group| Ok(group.iter().map(bounds_of).collect::<Vec<_>>()))?.concat();
        Ok(Patches { index: Boxes::new(bounds.iter().copied()), windows, bounds })
    }
}
