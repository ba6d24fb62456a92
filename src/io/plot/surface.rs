//! Coloured cells: maps, sections and other fields on two dimensions.

use super::Style;
use super::axis::{self, Axis};
use super::coast::Locator;
use super::curved::Mesh;
use super::dimension::Dimension;
use super::scale::Scale;
use crate::base::Result;
use crate::field::axis::Role;
use crate::field::geo::{Grid, Kind};
use crate::field::{Field, Labelled, Name};

/// More cells along a side than a picture has pixels are not read.
const MOST_CELLS_A_SIDE: usize = 2000;

/// In metres. On a narrower projected map the shores would be too coarse.
const NARROWEST_WITH_COASTS: f64 = 2e5;

/// The shades that no scale has.
pub const MISSING: u8 = 255;
pub const OFF_THE_GRID: u8 = 254;

pub struct Surface {
    pub scale: Scale,
    /// Width over height, where both sides are distances.
    pub aspect: Option<f64>,
    pub coastlines: bool,
    /// For a map in the plane of a projection.
    pub locator: Option<Box<Locator>>,
    pub x: Dimension,
    pub y: Dimension,
    /// For a grid that is drawn where its cells truly lie, not along its own axes.
    pub mesh: Option<Mesh>,
    /// Panel by panel, and row by row.
    shades: Vec<u8>,
}

/// For each pixel of a panel from its top left, the cell that it shows.
pub type Coverage = Vec<Option<u32>>;

impl Surface {
    pub fn read(field: &Field, facets: &[Name], [x, y]: [&Name; 2], style: &Style) -> Result<(Self, [Axis; 2])> {
        let field = field.transpose(&[facets, &[y.clone(), x.clone()]].concat())?;
        let panels: usize = field.shape()[..facets.len()].iter().product();
        let most = (MOST_CELLS_A_SIDE as f64 / (panels as f64).sqrt()) as usize;
        let [x, y] = [Dimension::of(&field, x)?.thinned(most), Dimension::of(&field, y)?.thinned(most)];
        let field = field.take(&x.name, &x.order)?.take(&y.name, &y.order)?;
        let cells = field.values()?.to_f64()?;
        let scale = Scale::of(&cells, style)?;
        let shades = cells.into_iter().map(|cell| if cell.is_nan() { MISSING } else { scale.shade(cell) }).collect();

        let keeps_own_axes = style.x.is_some() || style.y.is_some();
        let mesh = if keeps_own_axes { None } else { Mesh::of(&field, [&y.name, &x.name])? };
        let axes = mesh.as_ref().map_or_else(|| [x.axis(), y.axis()], Mesh::axes);
        let is_map = axis::are_a_map(&axes[0], &axes[1]);
        let ratio = axes[0].span() / axes[1].span();
        let aspect = match (x.role, y.role) {
            // Shapes are true at the middle latitude.
            _ if is_map => Some(ratio * axes[1].low.midpoint(axes[1].high).to_radians().cos()),
            (Some(Role::X), Some(Role::Y)) if x.units == y.units => Some(ratio),
            _ => None,
        };
        let aspect = aspect.filter(|aspect| aspect.is_normal());
        let is_drawn = |grid: &Grid| {
            mesh.is_none() && grid.kind == Kind::Projected && grid.dims() == [y.name.clone(), x.name.clone()]
        };
        let is_wide =
            |grid: &Grid| grid.projection().is_ok_and(|it| axes[0].span() > it.steps_in(NARROWEST_WITH_COASTS));
        let grid =
            Grid::find(&field)?.filter(|grid| is_drawn(grid) && style.coastlines.unwrap_or_else(|| is_wide(grid)));
        let locator = grid.map(|grid| grid.locator()).transpose()?.map(|it| Box::new(it) as Box<Locator>);
        let coastlines = (is_map || locator.is_some()) && style.coastlines != Some(false);
        Ok((Self { scale, aspect, coastlines, locator, x, y, mesh, shades }, axes))
    }

    pub fn has_missing(&self) -> bool {
        self.shades.contains(&MISSING)
    }

    pub fn coverage(&self, x: &Axis, y: &Axis, [width, height]: [usize; 2]) -> Coverage {
        if let Some(mesh) = &self.mesh {
            return mesh.coverage(x, y, [width, height]);
        }
        let columns = self.x.under_pixels(x, width);
        let mut rows = self.y.under_pixels(y, height);
        if !y.downward {
            rows.reverse();
        }
        let cell = |row: Option<usize>, column: Option<usize>| Some((row? * self.x.len() + column?) as u32);
        rows.iter().flat_map(|row| columns.iter().map(move |column| cell(*row, *column))).collect()
    }

    /// The shade of each pixel of a panel.
    pub fn pixels(&self, panel: usize, coverage: &Coverage) -> Vec<u8> {
        let shades = &self.shades[panel * self.x.len() * self.y.len()..];
        coverage.iter().map(|cell| cell.map_or(OFF_THE_GRID, |cell| shades[cell as usize])).collect()
    }
}
