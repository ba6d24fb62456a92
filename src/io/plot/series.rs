//! Lines, read piece by piece and thinned to what pixels can show.

use super::axis::{Axis, Kind};
use super::colours::{self, Colour, ColourMap};
use super::dimension::Dimension;
use super::geometry::Point;
use super::{Style, scale, words};
use crate::base::Result;
use crate::field::{Field, Labelled, Name, Plan};

const CELLS_AT_ONCE: usize = 1 << 22;
/// About the pixels across a picture.
const STRIPS: usize = 1600;
/// For all lines together, so that many lines do not make a huge file.
const MOST_STRIPS: usize = 32_000;

pub struct Series {
    /// For each panel, its lines. A point is a place and a value, and a value that is not finite is a gap.
    pub panels: Vec<Vec<Vec<Point>>>,
    pub colours: Vec<Colour>,
    pub legend: Option<Legend>,
    pub upright: bool,
    /// The first place and the last.
    pub ends: [f64; 2],
}

pub struct Legend {
    pub title: String,
    pub names: Vec<String>,
}

pub struct Axes {
    pub along: Axis,
    pub values: Axis,
}

/// Keeps the first, least, greatest and last point of each strip, which draw as all of its points would.
#[derive(Clone, Default)]
struct Thinner {
    kept: Vec<Point>,
    strip: Option<(usize, [Point; 4])>,
}

impl Thinner {
    fn add(&mut self, strip: usize, [place, value]: Point) {
        let point = [place, if value.is_finite() { value } else { f64::NAN }];
        match &mut self.strip {
            Some((open, [_, least, greatest, last])) if *open == strip => {
                if point[1] < least[1] || least[1].is_nan() {
                    *least = point;
                }
                if point[1] > greatest[1] || greatest[1].is_nan() {
                    *greatest = point;
                }
                *last = point;
            }
            _ => {
                self.close();
                self.strip = Some((strip, [point; 4]));
            }
        }
    }

    fn close(&mut self) {
        let Some((_, mut points)) = self.strip.take() else { return };
        points.sort_by(|a, b| a[0].total_cmp(&b[0]));
        for point in points {
            if self.kept.last().is_none_or(|last| *last != point && !(last[1].is_nan() && point[1].is_nan())) {
                self.kept.push(point);
            }
        }
    }

    fn finish(mut self) -> Vec<Point> {
        self.close();
        self.kept
    }
}

/// The lines of each field in turn. `along` is the last dimension of each.
fn thinned(fields: &[Field], along: &Dimension) -> Result<Vec<Vec<Point>>> {
    let count = fields.len() * fields[0].data().cells() / along.len();
    let strips = (MOST_STRIPS / count).clamp(100, STRIPS) as f64;
    let axis = along.axis();
    let longest_step = along.regular_step().map_or(f64::INFINITY, |step| 1.8 * step);
    let mut lines = vec![Thinner::default(); count];
    let piece = (CELLS_AT_ONCE / count).max(1);
    for start in (0..along.len()).step_by(piece) {
        let positions = start..along.len().min(start + piece);
        let index = positions.clone().map(|nth| along.order.get(nth)).collect();
        let pieces = fields.iter().map(|field| field.variable.take(&along.name, &index)).collect::<Result<Vec<_>>>()?;
        let loaded = Plan::load_all(&Vec::from_iter(pieces.iter().map(|piece| &piece.data)))?;
        let loaded = loaded.iter().map(|values| values.to_f64()).collect::<Result<Vec<_>>>()?;
        for (line, values) in lines.iter_mut().zip(loaded.iter().flat_map(|cells| cells.chunks(positions.len()))) {
            let mut add = |place: f64, value: f64| line.add((axis.across(place) * strips) as usize, [place, value]);
            for (nth, value) in positions.clone().zip(values) {
                let [before, place] = [nth.saturating_sub(1), nth].map(|nth| along.place(nth));
                if place - before > longest_step {
                    add(before.midpoint(place), f64::NAN);
                }
                add(place, *value);
            }
        }
    }
    Ok(lines.into_iter().map(Thinner::finish).collect())
}

fn legend(fields: &[Field], hue: Option<&Dimension>) -> Legend {
    if let Some(hue) = hue {
        return Legend {
            title: words::printable(&hue.name),
            names: (0..hue.len()).map(|nth| hue.label(nth)).collect(),
        };
    }
    let name = |field: &Field| {
        words::with_units(field.name().unwrap_or("values"), words::units(field).filter(|_| !words::share_units(fields)))
    };
    Legend { title: String::new(), names: fields.iter().map(name).collect() }
}

impl Series {
    pub fn read(
        fields: &[Field],
        facets: &[Name],
        along: &Name,
        hue: Option<&Name>,
        upright: bool,
        style: &Style,
    ) -> Result<(Self, Axes)> {
        let map = style.cmap.as_deref().map(ColourMap::named).transpose()?;
        let dims = Vec::from_iter(facets.iter().chain(hue).chain([along]).cloned());
        let along = Dimension::of(&fields[0], along)?;
        let hue = hue.map(|hue| Dimension::of(&fields[0], hue)).transpose()?;
        let arranged = |field: &Field| match &hue {
            Some(hue) => field.take(&hue.name, &hue.order)?.transpose(&dims),
            None => field.transpose(&dims),
        };
        let lines = thinned(&fields.iter().map(arranged).collect::<Result<Vec<_>>>()?, &along)?;

        let found = scale::extremes(lines.iter().flatten().map(|point| point[1]));
        let [low, high] = scale::ends([style.vmin, style.vmax], found)?;
        let room = [style.vmin, style.vmax].map(|given| if given.is_some() { 0.0 } else { (high - low) * 0.04 });
        let values = Axis::new(Kind::Number, [low - room[0], high + room[1]]);
        let mut axis = along.axis();
        let [first, last] = [0, along.len() - 1].map(|nth| along.place(nth));
        if first < last && !matches!(axis.kind, Kind::Names(_) | Kind::Month) {
            let room = (last - first) * 0.02;
            (axis.low, axis.high) = (first - room, last + room);
        }

        let legend = legend(fields, hue.as_ref());
        let count = legend.names.len();
        let mut panels = vec![Vec::new(); lines.len() / count];
        for (nth, line) in lines.into_iter().enumerate() {
            let panel = if hue.is_some() { nth / count } else { nth % panels.len() };
            panels[panel].push(line);
        }
        let colour = |nth| map.map_or(colours::of_line(nth), |map| map.at((nth as f64 + 0.5) / count as f64));
        let legend = style.add_legend.unwrap_or(count > 1 || hue.is_some()).then_some(legend);
        Ok((
            Self { panels, colours: (0..count).map(colour).collect(), legend, upright, ends: [first, last] },
            Axes { along: axis, values },
        ))
    }

    /// The unbroken stretches of a line, as shares of a panel's width and height from its top left.
    pub fn stretches(&self, line: &[Point], x: &Axis, y: &Axis) -> Vec<Vec<Point>> {
        let point = |&[place, value]: &Point| match self.upright {
            true => [x.across(value), y.down(place)],
            false => [x.across(place), y.down(value)],
        };
        let stretches = line.split(|point| point[1].is_nan()).filter(|stretch| !stretch.is_empty());
        stretches.map(|stretch| stretch.iter().map(point).collect()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::Thinner;

    #[test]
    fn thinning_keeps_peaks_and_gaps() {
        let mut thinner = Thinner::default();
        for nth in 0..3000 {
            let value = match nth {
                500 => 9.0,
                1000..2000 => f64::NAN,
                _ => 1.0,
            };
            thinner.add(nth / 1000, [nth as f64, value]);
        }
        let values = Vec::from_iter(thinner.finish().iter().map(|point| point[1].to_string()));
        assert_eq!(values, ["1", "9", "1", "NaN", "1", "1"]);
    }
}
