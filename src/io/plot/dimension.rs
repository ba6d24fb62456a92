//! A dimension's positions in the order in which they are drawn, and where each lies on an axis.

use std::collections::HashSet;

use super::axis::{Axis, Kind};
use super::dates;
use super::words::{self, FINE_DEGREES};
use crate::array::index::Index;
use crate::array::time::{DAY, NOT_A_TIME};
use crate::base::{Result, bail, budget};
use crate::field::axis::{Role, in_a_row};
use crate::field::crs::Crs;
use crate::field::{DType, Field, Labelled, Name, Values, Variable};

const PRESSURE_UNITS: [&str; 7] = ["Pa", "hPa", "kPa", "mb", "mbar", "millibar", "millibars"];
const DOWNWARD_NAMES: [&str; 6] = ["plev", "pressure", "pressure_level", "isobaricInhPa", "model_level", "depth"];

pub struct Dimension {
    pub name: Name,
    pub order: Index,
    pub role: Option<Role>,
    pub units: Option<String>,
    /// Ascending, except for panels. Without labels a position is its own place.
    places: Option<Vec<f64>>,
    kind: Kind,
    downward: bool,
}

/// Its labels if they are text. One without labels may have its names in another coordinate.
pub fn text_labels<'a>(field: &'a Field, dim: &Name) -> Option<&'a Variable> {
    let are_names = |coord: &&Variable| coord.dtype() == DType::Text && *coord.dims == [dim.clone()];
    let are_distinct = |coord: &&Variable| {
        coord.data.load().is_ok_and(|names| names.cells::<Name>().iter().collect::<HashSet<_>>().len() == names.len())
    };
    match field.labels(dim).or_else(|| field.times_along(dim)) {
        Some(labels) => Some(labels).filter(are_names),
        None => field.coords().values().filter(are_names).find(are_distinct),
    }
}

impl Dimension {
    pub fn of(field: &Field, name: &Name) -> Result<Self> {
        let len = field.size_of(name)?;
        let labels = text_labels(field, name).or_else(|| field.labels(name)).or_else(|| field.times_along(name));
        let attr = |name| labels.and_then(|labels| labels.text_attr(name));
        let is_geographic = Crs::of(field.coords()).is_some_and(|crs| crs.is_geographic());
        let role = match Role::of(name, labels) {
            Some(Role::X) if is_geographic => Some(Role::Longitude),
            Some(Role::Y) if is_geographic => Some(Role::Latitude),
            role => role,
        };
        let downward = attr("units").is_some_and(|units| PRESSURE_UNITS.contains(&units))
            || attr("positive").map_or(DOWNWARD_NAMES.contains(&&**name), |way| way.eq_ignore_ascii_case("down"));
        let units = attr("units").map(str::to_owned);
        let bare =
            Self { name: name.clone(), order: Index::all(len), role, units, places: None, kind: Kind::Whole, downward };
        let Some(labels) = labels else { return Ok(bare) };
        budget::reserve(len.saturating_mul(32))?;
        let labels = labels.data.load()?;
        if labels.dtype() == DType::Text { Ok(bare.with_names(&labels)) } else { bare.with_places(&labels) }
    }

    fn with_names(self, labels: &Values) -> Self {
        let names = Vec::from_iter(labels.scalars().map(|label| words::printable(label.to_string().trim())));
        let mut order = Vec::from_iter(0..names.len());
        if names.iter().all(|name| middle_month(name).is_some()) {
            order.sort_by_key(|&at| middle_month(&names[at]));
        }
        let kind = Kind::Names(order.iter().map(|&at| names[at].clone()).collect());
        Self { order: order.into_iter().collect(), kind, downward: true, ..self }
    }

    fn with_places(self, labels: &Values) -> Result<Self> {
        let days = |&micros: &i64| if micros == NOT_A_TIME { f64::NAN } else { micros as f64 / DAY as f64 };
        let mut places = match labels.dtype() {
            DType::Time(_) => labels.cells::<i64>().iter().map(days).collect(),
            _ => labels.to_f64()?,
        };
        if places.iter().any(|place| !place.is_finite()) {
            bail!("`{}` has missing labels", self.name);
        }
        let all = |test: fn(f64) -> bool| places.iter().copied().all(test);
        let are_whole = all(|place| place.fract() == 0.0);
        let kind = match (labels.dtype(), self.role) {
            (DType::Time(calendar), _) => Kind::Time(calendar),
            (_, Some(Role::Latitude)) if all(|place| place.abs() <= 90.01) => Kind::Latitude,
            (_, Some(Role::Longitude)) if all(|place| place.abs() <= 720.0) => Kind::Longitude,
            _ if &*self.name == "month" && are_whole && all(|place| (1.0..=12.0).contains(&place)) => Kind::Month,
            _ if are_whole => Kind::Whole,
            _ => Kind::Number,
        };
        if kind == Kind::Longitude {
            places = in_one_piece(&places);
        }
        let mut order = Vec::from_iter(0..places.len());
        order.sort_by(|&a, &b| places[a].total_cmp(&places[b]));
        let places = Some(order.iter().map(|&at| places[at]).collect());
        Ok(Self { order: order.into_iter().collect(), places, kind, ..self })
    }

    /// For panels, which keep the order that was asked for, such as December before January.
    pub fn unsorted(self) -> Self {
        let Some(sorted) = &self.places else { return self };
        let mut places = sorted.clone();
        sorted.iter().enumerate().for_each(|(nth, place)| places[self.order.get(nth)] = *place);
        Self { order: Index::all(places.len()), places: Some(places), ..self }
    }

    pub fn len(&self) -> usize {
        self.order.len()
    }

    pub fn place(&self, nth: usize) -> f64 {
        self.places.as_ref().map_or(nth as f64, |places| places[nth])
    }

    /// Evenly spaced positions, no more than `most`.
    pub fn thinned(self, most: usize) -> Self {
        let kept = (0..self.len()).step_by(self.len().div_ceil(most));
        let places = Some(kept.clone().map(|nth| self.place(nth)).collect());
        Self { order: kept.map(|nth| self.order.get(nth)).collect(), places, ..self }
    }

    /// From the outer edge of the first cell to that of the last.
    pub fn axis(&self) -> Axis {
        let last = self.len() - 1;
        let half = |from: usize, to: usize| Some((self.place(to) - self.place(from)) / 2.0).filter(|half| *half > 0.0);
        let low = self.place(0) - half(0, last.min(1)).unwrap_or(0.5);
        let high = self.place(last) + half(last.saturating_sub(1), last).unwrap_or(0.5);
        let range = match self.kind {
            Kind::Latitude => [low.max(-90.0), high.min(90.0)],
            _ => [low, high],
        };
        let title = words::with_units(&self.name, self.units.as_deref());
        Axis {
            title,
            downward: self.downward,
            step: self.regular_step().unwrap_or(0.0),
            ..Axis::new(self.kind.clone(), range)
        }
    }

    /// The step of times that mostly keep to one. Where they are much further apart, the record has a gap.
    pub fn regular_step(&self) -> Option<f64> {
        let places = self.places.as_ref().filter(|_| matches!(self.kind, Kind::Time(_)))?;
        let steps = || places.windows(2).map(|pair| pair[1] - pair[0]);
        let least = steps().filter(|step| *step > 0.0).reduce(f64::min)?;
        // Months differ by a ninth.
        (2 * steps().filter(|step| *step <= 1.15 * least).count() > places.len()).then_some(least)
    }

    /// For each of `count` pixels along `axis` from its low end, the position that it shows.
    pub fn under_pixels(&self, axis: &Axis, count: usize) -> Vec<Option<usize>> {
        let places = self.places.as_deref().unwrap_or_default();
        let reach = self.regular_step().map_or(f64::INFINITY, |step| 0.6 * step);
        let nearest = |place: f64| {
            let above = places.partition_point(|&label| label < place).min(places.len().checked_sub(1)?);
            let nth = above - usize::from(above > 0 && place - places[above - 1] < places[above] - place);
            ((places[nth] - place).abs() <= reach).then_some(nth)
        };
        (0..count).map(|pixel| nearest(axis.under(pixel, count))).collect()
    }

    /// What one of few positions is called in a legend.
    pub fn label(&self, nth: usize) -> String {
        let place = self.place(nth);
        match &self.kind {
            Kind::Names(names) => names[nth].clone(),
            Kind::Month => words::month(place as i64).unwrap_or_default().to_owned(),
            Kind::Time(calendar) => {
                let needs_clock = (0..self.len()).any(|nth| self.place(nth).fract() != 0.0)
                    && (1..self.len()).any(|nth| (self.place(nth) - self.place(nth - 1)).abs() < 1.0);
                dates::stamp(place, *calendar, needs_clock)
            }
            Kind::Latitude => words::latitude(place, FINE_DEGREES),
            Kind::Longitude => words::longitude(place, FINE_DEGREES),
            _ => words::measure(place, self.units.as_deref()),
        }
    }

    /// What it is called where nothing else names the dimension.
    pub fn caption(&self, nth: usize) -> String {
        match self.kind {
            Kind::Number | Kind::Whole if &*self.name != "year" => {
                format!("{} = {}", words::printable(&self.name), self.label(nth))
            }
            _ => self.label(nth),
        }
    }
}

/// Of a season such as `DJF` or `JJAS`, from 0.
fn middle_month(season: &str) -> Option<usize> {
    let start = "JFMAMJJASONDJFMAMJJASON".find(season).filter(|_| season.len() > 1)?;
    Some((start + season.len() / 2) % 12)
}

/// Longitudes that do not jump at the date line or at Greenwich, in whatever order they are stored.
fn in_one_piece(longitudes: &[f64]) -> Vec<f64> {
    let longitudes = in_a_row(longitudes);
    let mut sorted = longitudes.clone();
    sorted.sort_by(f64::total_cmp);
    let mut gaps = Vec::from_iter(sorted.windows(2).map(|pair| (pair[1] - pair[0], pair[0])));
    gaps.sort_by(|a, b| b.0.total_cmp(&a.0));
    let [(widest, edge), (next, _), ..] = gaps[..] else { return longitudes };
    let round_the_back = sorted[0] + 360.0 - sorted[sorted.len() - 1];
    let is_split = widest > 2.0 * next && (0.0..widest).contains(&round_the_back);
    longitudes.iter().map(|&east| if is_split && east <= edge { east + 360.0 } else { east }).collect()
}

#[cfg(test)]
mod tests {
    use super::{in_one_piece, middle_month};

    #[test]
    fn a_region_is_whole_across_either_seam() {
        assert_eq!(in_one_piece(&[170.0, 175.0, -180.0, -175.0]), [170.0, 175.0, 180.0, 185.0]);
        assert_eq!(in_one_piece(&[0.0, 5.0, 350.0, 355.0]), [360.0, 365.0, 350.0, 355.0]);
        assert_eq!(in_one_piece(&[0.0, 90.0, 180.0, 270.0, 360.0]), [0.0, 90.0, 180.0, 270.0, 360.0]);
    }

    #[test]
    fn seasons_follow_the_calendar() {
        assert!(["DJF", "MAM", "JJAS", "ON"].map(|season| middle_month(season).unwrap()).is_sorted());
        assert_eq!(["Oslo", "A", ""].map(middle_month), [None; 3]);
    }
}
