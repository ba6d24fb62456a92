//! What the centres of a grid on two dimensions show of its cells: their sizes, corners, directions and twins.

use super::outline::{Spot, spot};
use super::point::Point;
use crate::array::Values;
use crate::array::index::Index;
use crate::base::Result;
use crate::field::model::auxiliary::placeless;
use crate::field::model::{Cut, Name, Variable};

/// In degrees, on `dims`, and then on any further dimension that it has. Some models count radians.
pub fn degrees(variable: &Variable, dims: &[Name], units_of: &Variable) -> Result<Vec<f64>> {
    let further = variable.dims.iter().filter(|dim| !dims.contains(dim));
    let numbers = variable.arranged(dims.iter().chain(further).cloned().collect::<Vec<_>>())?.data.load()?.to_f64()?;
    let is_radians = units_of.text_attr("units").is_some_and(|units| units.starts_with("rad"));
    Ok(if is_radians { numbers.into_iter().map(f64::to_degrees).collect() } else { numbers })
}

/// The centres of a grid's cells, row by row. A grid on one dimension is one row.
pub struct Centres {
    /// Latitudes and longitudes. Those of a cell without a place are NaN.
    pub places: Vec<[f64; 2]>,
    pub columns: usize,
    pub is_map: bool,
}

/// What `find` gives for the centres as they were before anything was selected, for the cells that are left.
/// It gives `N` numbers for each cell.
pub fn before_cut<const N: usize>(
    places: [&Variable; 2],
    find: impl Fn(&Centres) -> Option<Vec<[f64; N]>>,
) -> Result<Option<Vec<[f64; N]>>> {
    let applies = |cut: &&Cut| cut.picks.len() <= 2 && places[0].dims.iter().all(|dim| cut.whole.has_dim(dim));
    let cuts = places.map(|coord| coord.cut.as_deref().filter(applies));
    let Some((north, east)) = cuts[0].zip(cuts[1]).filter(|(north, east)| north.picks.len() == east.picks.len()) else {
        return Ok(find(&Centres::of(places)?));
    };
    let Some(all) = find(&Centres::of([&north.whole, &east.whole])?) else { return Ok(None) };
    let all = Values::new(&[north.whole.shape(), &[N]].concat(), all.into_flattened());
    let with_last = |dims: &[Name]| [dims, &[" each".into()]].concat();
    let picked = Variable::new(with_last(&north.whole.dims), all.take(&[&north.picks[..], &[Index::all(N)]].concat()))?;
    let numbers = picked.arranged(with_last(&places[0].dims))?.data.load()?;
    Ok(Some(numbers.cells::<f64>().as_chunks().0.to_vec()))
}

impl Centres {
    pub fn of([north, east]: [&Variable; 2]) -> Result<Self> {
        let columns = north.shape().last().map_or(1, |len| *len.max(&1));
        let is_map = north.dims.len() == 2;
        let [north, east] = [degrees(north, &north.dims, north)?, degrees(east, &north.dims, east)?];
        let is_placeless = placeless(&north, &east, columns);
        let place = |cell: usize| if is_placeless[cell] { [f64::NAN; 2] } else { [north[cell], east[cell]] };
        Ok(Self { places: (0..north.len()).map(place).collect(), columns, is_map })
    }

    pub fn shape(&self) -> [usize; 2] {
        [self.places.len() / self.columns, self.columns]
    }

    pub fn has_place(&self, cell: usize) -> bool {
        !self.places[cell][0].is_nan()
    }

    pub fn point(&self, cell: usize) -> Point {
        self.places[cell].into()
    }

    /// For each cell, the one that counts for it. Of cells at one place, as in a halo or along a fold, that is the one
    /// farthest from the border.
    pub fn stand_ins(&self) -> Vec<u32> {
        let [rows, columns] = self.shape();
        let mut stand_ins: Vec<u32> = (0..self.places.len() as u32).collect();
        let inward = |at: usize, len: usize| at.min(len - 1 - at);
        let depth = |cell: usize| (inward(cell % columns, columns), inward(cell / columns, rows));
        // Only float32's digits are sure to survive a turn of 360 degrees.
        let key = |[north, east]: [f64; 2]| {
            u64::from((north as f32).to_bits()) << 32 | u64::from((east.rem_euclid(360.0) as f32).to_bits())
        };
        let placed = (0..self.places.len()).filter(|&cell| self.is_map && self.has_place(cell));
        let mut keyed: Vec<(u64, u32)> = placed.map(|cell| (key(self.places[cell]), cell as u32)).collect();
        keyed.sort_unstable_by_key(|(key, _)| *key);
        for twins in keyed.chunk_by(|a, b| a.0 == b.0).filter(|twins| twins.len() > 1) {
            let cells = twins.iter().map(|(_, cell)| *cell);
            let deepest = cells.clone().max_by_key(|&cell| (depth(cell as usize), std::cmp::Reverse(cell)));
            cells.for_each(|cell| stand_ins[cell as usize] = deepest.unwrap_or(cell));
        }
        stand_ins
    }

    /// Whether the last column is next to the first, or repeats it.
    pub fn wraps(&self) -> bool {
        let [rows, columns] = self.shape();
        let first = rows / 2 * columns;
        let apart = |other: usize| self.point(first).angle_to(self.point(first + other));
        self.is_map && rows > 0 && columns > 2 && apart(columns - 1) < 1.5 * apart(1)
    }

    fn points(&self) -> Vec<Point> {
        self.places.iter().map(|place| Point::from(*place)).collect()
    }

    /// From a cell to the next row, and to the next column. NaN where it has no neighbour that way.
    fn steps(&self, point: impl Fn(usize) -> Point, cell: usize) -> [Point; 2] {
        let step = |beside: [Option<usize>; 2]| {
            let [from, to] = beside.map(|other| other.filter(|&it| self.has_place(it)).unwrap_or(cell));
            let count = f64::from(u8::from(from != cell) + u8::from(to != cell));
            let [from, to] = [from, to].map(&point);
            Point([0, 1, 2].map(|axis| (to.0[axis] - from.0[axis]) / count))
        };
        let column = cell % self.columns;
        [
            step([cell.checked_sub(self.columns), Some(cell + self.columns).filter(|it| *it < self.places.len())]),
            step([(column > 0).then(|| cell - 1), (column + 1 < self.columns).then_some(cell + 1)]),
        ]
    }

    /// On the unit sphere, of the figure that its steps span.
    pub fn spacing_area(&self, cell: usize) -> f64 {
        let [down, across] = self.steps(|other| self.point(other), cell);
        down.cross(across).length()
    }

    fn for_maps<T>(&self, each: impl Fn(&[Point], usize) -> T) -> Option<Vec<T>> {
        let points = self.is_map.then(|| self.points())?;
        Some((0..points.len()).map(|cell| each(&points, cell)).collect())
    }

    /// On the unit sphere, from the distances to its neighbours. NaN for a cell that has none along a row or a column.
    pub fn areas(&self) -> Option<Vec<[f64; 1]>> {
        self.for_maps(|points, cell| {
            let [down, across] = self.steps(|other| points[other], cell);
            match [down, across].map(|step| step.dot(step)) {
                _ if !self.has_place(cell) => [0.0],
                [square, other] | [other, square] if other.is_nan() && !self.shape().contains(&1) => [square],
                _ => [down.cross(across).length()],
            }
        })
    }

    /// Degrees clockwise from east, of the way along its row.
    pub fn angles(&self) -> Option<Vec<[f64; 1]>> {
        self.for_maps(|points, cell| {
            let mut way = self.steps(|other| points[other], cell)[1];
            // The step at the end of a row is that of half a cell further in.
            let inward = [(0, cell + 1), (self.columns - 1, cell.wrapping_sub(1))];
            if let Some((_, next)) = inward.iter().find(|(end, _)| cell % self.columns == *end && self.columns > 2) {
                way.add(self.steps(|other| points[other], *next)[1], if self.has_place(*next) { -0.5 } else { 0.0 });
            }
            [way.bearing_at(self.places[cell]) - 90.0]
        })
    }

    /// Four spots for each cell, in turn round it. A corner lies amid four centres, or else half a step beyond the rest.
    pub fn corners(&self) -> Option<Vec<[f64; 8]>> {
        let [rows, columns] = self.shape();
        let points = (rows > 1 && columns > 1).then(|| self.points())?;
        let wraps = self.wraps()
            && self.stand_ins().iter().step_by(columns).zip((0..).step_by(columns)).any(|(a, b)| *a == b)
            && points[rows / 2 * columns].angle_to(points[rows / 2 * columns + columns - 1]) > 1e-6;
        let corner = |nth: usize| -> Spot {
            let [row, column] = [nth / (columns + 1), nth % (columns + 1)];
            let beside = |[down, across]: [usize; 2]| {
                let other =
                    if wraps { (column + across + columns - 1) % columns } else { (column + across).wrapping_sub(1) };
                let cell =
                    ((1..=rows).contains(&(row + down)) && other < columns).then(|| (row + down - 1) * columns + other);
                cell.filter(|cell| self.has_place(*cell)).map(|cell| (cell, [down, across].map(|it| 0.5 - it as f64)))
            };
            let around = [[0, 0], [0, 1], [1, 0], [1, 1]].map(beside);
            let mut sum = Point::default();
            for (cell, toward) in around.into_iter().flatten() {
                sum.add(points[cell], 1.0);
                if around.contains(&None) {
                    let steps = self.steps(|other| points[other], cell).into_iter().zip(toward);
                    steps.filter(|(step, _)| !step.0[0].is_nan()).for_each(|(step, share)| sum.add(step, share));
                }
            }
            spot(sum.degrees())
        };
        let all: Vec<Spot> = (0..(rows + 1) * (columns + 1)).map(corner).collect();
        let of_cell = |cell: usize| {
            let first = cell + cell / columns;
            bytemuck::cast([first, first + 1, first + columns + 2, first + columns + 1].map(|nth| all[nth]))
        };
        Some((0..points.len()).map(of_cell).collect())
    }
}
