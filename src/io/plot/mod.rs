//! Pictures of a field: a series or a map, in the terminal or as a PNG file.

mod picture;
mod terminal;

use plotters::prelude::{RGBColor, ViridisRGB};

use crate::array::index::Index;
use crate::array::time::{Calendar, DAY, Time};
use crate::base::{Result, bail, error, listing};
use crate::field::axis::Role;
use crate::field::select::sorted_order;
use crate::field::{DType, Field, Labelled, Name};

/// More cells along a side of a map than a picture has pixels are not read.
const MOST_CELLS_A_SIDE: usize = 2000;

pub struct Style {
    pub title: Option<String>,
    pub low: Option<f64>,
    pub high: Option<f64>,
}

pub struct Figure {
    title: String,
    /// The quantity and its units.
    quantity: String,
    x: Axis,
    /// A series has none.
    y: Option<Axis>,
    /// Row by row, with both axes ascending.
    cells: Vec<f64>,
    low: f64,
    high: f64,
}

struct Axis {
    title: String,
    /// Ascending. Times are in days.
    places: Vec<f64>,
    calendar: Option<Calendar>,
}

fn titled(name: &str, units: Option<&str>) -> String {
    units.map_or(name.to_owned(), |units| format!("{name} [{units}]")).replace(char::is_control, " ")
}

/// About four significant digits of `range`.
fn number(value: f64, range: f64) -> String {
    match value.abs().max(range) {
        size if value != 0.0 && !(1e-3..1e7).contains(&size) => format!("{value:.2e}"),
        _ => {
            let text = format!("{value:.*}", (2.0 - range.log10().floor()).clamp(0.0, 9.0) as usize);
            if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').to_owned() } else { text }
        }
    }
}

impl Axis {
    fn of(field: &Field, dim: &str) -> Result<Self> {
        let labels = field.labels(dim).filter(|labels| labels.dtype() != DType::Text);
        let title = titled(dim, labels.and_then(|labels| labels.text_attr("units")));
        let (places, calendar) = match labels.map(|labels| labels.data.load()).transpose()? {
            Some(values) => match values.dtype() {
                DType::Time(calendar) => {
                    (values.cells::<i64>().iter().map(|&micros| micros as f64 / DAY as f64).collect(), Some(calendar))
                }
                _ => (values.to_f64()?, None),
            },
            None => ((0..field.size_of(dim)?).map(|at| at as f64).collect(), None),
        };
        if places.iter().any(|place| !place.is_finite()) {
            bail!("`{dim}` has missing labels");
        }
        Ok(Self { title, places, calendar })
    }

    /// From the outer edge of the first cell to that of the last.
    fn extent(&self) -> std::ops::Range<f64> {
        let places = &self.places;
        let last = self.places.len() - 1;
        let half = |gap: f64| if gap > 0.0 { gap / 2.0 } else { 0.5 };
        places[0] - half(places[last.min(1)] - places[0])
            ..places[last] + half(places[last] - places[last.saturating_sub(1)])
    }

    /// The cell under pixel `nth` of `count`.
    fn cell_at(&self, nth: usize, count: usize) -> usize {
        let extent = self.extent();
        let place = extent.start + (extent.end - extent.start) * (nth as f64 + 0.5) / count as f64;
        let above = self.places.partition_point(|&label| label < place).min(self.places.len() - 1);
        above - usize::from(above > 0 && place - self.places[above - 1] < self.places[above] - place)
    }

    fn label(&self, place: f64) -> String {
        let range = self.extent().end - self.extent().start;
        let Some(calendar) = self.calendar else { return number(place, range) };
        let text = Time::new((place * 1440.0).round() as i64 * (DAY / 1440), calendar).to_string();
        let (date, clock) = text.split_once('T').unwrap_or((&text, ""));
        if range > 8.0 { date.to_owned() } else { format!("{date} {}", clock.get(..5).unwrap_or_default()) }
    }
}

impl Figure {
    pub fn of(field: &Field, style: Style) -> Result<Self> {
        let mut field = field
            .sizes()
            .iter()
            .filter(|(_, len)| **len == 1)
            .try_fold(field.clone(), |field, (dim, _)| field.at(dim, 0))?;
        let mut dims: Vec<Name> = field.dims().to_vec();
        if !(1..=2).contains(&dims.len()) || field.data().cells() == 0 {
            let error = error!("a plot needs cells along one or two dimensions, and this has ({})", listing(&dims));
            return Err(error.help("select or reduce first, as in isel(#{time: 0}) or mean(\"time\")"));
        }
        if [Role::Longitude, Role::Time].into_iter().find_map(|role| field.find_dim(role)).as_ref() == Some(&dims[0]) {
            dims.reverse();
        }
        for dim in &dims {
            let len = field.size_of(dim)?;
            let order = match field.labels(dim).filter(|labels| labels.dtype() != DType::Text) {
                Some(labels) => sorted_order(&labels.data.load()?),
                None => (0..len).collect(),
            };
            let stride = if dims.len() == 2 { len.div_ceil(MOST_CELLS_A_SIDE) } else { 1 };
            field = field.take(dim, &order.into_iter().step_by(stride).collect::<Index>())?;
        }
        let cells = field.transpose(&dims)?.values()?.to_f64()?;
        let finite = || cells.iter().copied().filter(|cell| cell.is_finite());
        let (Some(low), Some(high)) =
            (style.low.or(finite().reduce(f64::min)), style.high.or(finite().reduce(f64::max)))
        else {
            bail!("there is nothing to plot: every cell is missing");
        };
        if low > high || !(high - low).is_finite() {
            bail!("a plot cannot run from {low} to {high}");
        }
        let margin = if low == high { low.abs().max(1.0) * 0.05 } else { 0.0 };
        let name = field.variable.text_attr("long_name").or(field.name()).unwrap_or("values");
        let fixed = field.coords().iter().filter(|(_, coord)| coord.dims.is_empty());
        let fixed = fixed
            .map(|(name, coord)| Ok(format!(", {name} = {}", coord.data.load()?.get(0))))
            .collect::<Result<String>>()?;
        Ok(Self {
            title: titled(&style.title.unwrap_or(format!("{name}{fixed}")), None),
            quantity: titled(field.name().unwrap_or(name), field.variable.text_attr("units")),
            x: Axis::of(&field, &dims[dims.len() - 1])?,
            y: (dims.len() == 2).then(|| Axis::of(&field, &dims[0])).transpose()?,
            cells,
            low: low - margin,
            high: high + margin,
        })
    }

    /// Where `value` lies from low to high, from 0 to 1.
    fn share(&self, value: f64) -> Option<f64> {
        (!value.is_nan()).then(|| ((value - self.low) / (self.high - self.low)).clamp(0.0, 1.0))
    }

    fn value_label(&self, value: f64) -> String {
        number(value, self.high - self.low)
    }

    /// The shares of a map of `width` by `height` pixels, from the top row down.
    fn pixels(&self, y: &Axis, width: usize, height: usize) -> Vec<Vec<Option<f64>>> {
        let columns: Vec<usize> = (0..width).map(|nth| self.x.cell_at(nth, width)).collect();
        let row = |nth| {
            columns
                .iter()
                .map(|column| self.share(self.cells[y.cell_at(nth, height) * self.x.places.len() + column]))
                .collect()
        };
        (0..height).rev().map(row).collect()
    }
}

fn colour(share: Option<f64>) -> RGBColor {
    share.map_or(RGBColor(220, 220, 220), ViridisRGB::get_color)
}
