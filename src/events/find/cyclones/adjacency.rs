//! Which cells of a grid are next to each other on the sphere, and where the grid ends.

use crate::base::Result;
use crate::field::geo::{Places, seams, turned};
use crate::field::objects::Frame;

pub struct Adjacency {
    pub places: Places,
    rows: usize,
    wraps: bool,
    diagonal: bool,
    /// Cells that touch though their rows and columns do not: each pair in both orders, sorted.
    links: Vec<[u32; 2]>,
    is_linked: Vec<bool>,
}

/// On a global grid, each cell of a row that lies round a pole touches the one across the pole.
fn links_over_poles(places: &Places) -> Vec<[u32; 2]> {
    let Places { latitudes, longitudes, columns, .. } = places;
    if !places.is_rectilinear || !places.wraps() || latitudes.len() < 2 {
        return Vec::new();
    }
    let opposite = |column: usize| {
        let miss = |other: &usize| turned(longitudes[*other] - longitudes[column] - 180.0).abs();
        (0..*columns).min_by(|a, b| miss(a).total_cmp(&miss(b))).unwrap_or(column)
    };
    let last = latitudes.len() - 1;
    let is_polar =
        |[row, inner]: &[usize; 2]| 90.0 - latitudes[*row].abs() <= 1.001 * (latitudes[*row] - latitudes[*inner]).abs();
    let links = |[row, _]: [usize; 2]| {
        (0..*columns).map(move |column| [column, opposite(column)].map(|it| (row * columns + it) as u32))
    };
    [[0, 1], [last, last - 1]].into_iter().filter(is_polar).flat_map(links).collect()
}

impl Adjacency {
    pub fn new(frame: &Frame, places: Places, diagonal: bool) -> Result<Self> {
        let pairs = [seams(&frame.axes, &frame.space, diagonal)?, links_over_poles(&places)].concat();
        let mut links: Vec<[u32; 2]> = pairs.into_iter().flat_map(|[a, b]| [[a, b], [b, a]]).collect();
        links.sort_unstable();
        links.dedup();
        let mut is_linked = vec![false; frame.shape[0] * frame.shape[1]];
        links.iter().for_each(|[cell, _]| is_linked[*cell as usize] = true);
        Ok(Self { rows: frame.shape[0], wraps: places.wraps(), places, diagonal, links, is_linked })
    }

    /// Whether the grid has nothing on one side of `cell`. A list of cells does not show that.
    pub fn is_edge(&self, cell: usize) -> bool {
        let columns = self.places.columns;
        let is_outer = |at: usize, len: usize| at == 0 || at + 1 == len;
        let is_on_border = is_outer(cell / columns, self.rows) || !self.wraps && is_outer(cell % columns, columns);
        is_on_border && !self.is_linked[cell] && !self.places.is_list
    }

    /// Puts the cells next to `cell` in `found`, in the place of what it held.
    pub fn neighbours(&self, cell: usize, found: &mut Vec<usize>) {
        found.clear();
        if self.is_linked[cell] {
            let first = self.links.partition_point(|link| (link[0] as usize) < cell);
            let own = self.links[first..].iter().take_while(|link| link[0] as usize == cell);
            found.extend(own.map(|link| link[1] as usize));
        }
        if self.places.is_list {
            return;
        }
        let columns = self.places.columns;
        let row = cell / columns;
        let column = cell % columns;
        let west = column.checked_sub(1).or(self.wraps.then_some(columns - 1));
        let east = Some(column + 1).filter(|east| *east < columns).or(self.wraps.then_some(0));
        for other_row in row.saturating_sub(1)..self.rows.min(row + 2) {
            if other_row != row {
                found.push(other_row * columns + column);
            }
            if other_row == row || self.diagonal {
                found.extend([west, east].into_iter().flatten().map(|beside| other_row * columns + beside));
            }
        }
    }
}
