//! The mean of a variable round the centres of events, on a grid of kilometres north and east of the centre.

use super::record::Record;
use super::survey::Survey;
use crate::base::{Result, bail, error};
use crate::events::config::Window;
use crate::events::output::Report;
use crate::field::Scalar;
use crate::field::geo::{EARTH_RADIUS_KM, Places, Point, unwrapped};
use crate::field::objects::{Maps, each_step};

pub struct Composite {
    /// Of each row and of each column, in km from the centre.
    pub offsets: Vec<f64>,
    /// Row by row from the south.
    pub means: Vec<f64>,
    pub counts: Vec<i64>,
}

/// The labels of an axis in rising order, each with its position.
struct Axis(Vec<(f64, usize)>);

impl Axis {
    fn of(labels: &[f64]) -> Self {
        let mut sorted: Vec<(f64, usize)> = labels.iter().copied().zip(0..).collect();
        sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
        Self(sorted)
    }

    /// The two positions round `label`, each with its weight. `None` beyond the axis.
    fn around(&self, label: f64) -> Option<[(usize, f64); 2]> {
        const ROUNDING: f64 = 1e-9;
        let above = self.0.partition_point(|(own, _)| *own < label).min(self.0.len() - 1).max(1);
        let [(low, first), (high, second)] = [self.0[above - 1], *self.0.get(above)?];
        let share = (label - low) / (high - low);
        let weight = |share: f64| if share < ROUNDING { 0.0 } else { share };
        (-ROUNDING..=1.0 + ROUNDING).contains(&share).then_some([(first, weight(1.0 - share)), (second, weight(share))])
    }
}

/// Interpolates between the four cells round a place.
struct Sampler {
    rows: Axis,
    columns: Axis,
    width: usize,
}

impl Sampler {
    fn on(record: &Record) -> Result<Self> {
        let places = Places::of(&record.frame.axes, &record.frame.space)?;
        let Some(places) = places.filter(|places| places.is_rectilinear && record.field.data().cells() > 0) else {
            let error = error!("a composite needs a grid of latitudes and longitudes");
            return Err(error.help("regrid() the variable first"));
        };
        let mut columns = Axis::of(&unwrapped(&places.longitudes));
        if places.wraps() {
            let (west, position) = columns.0[0];
            columns.0.push((west + 360.0, position));
        }
        Ok(Self { rows: Axis::of(&places.latitudes), columns, width: places.columns })
    }

    fn value(&self, map: &[f64], [latitude, longitude]: [f64; 2]) -> f64 {
        let west = self.columns.0[0].0;
        let columns = self.columns.around(west + (longitude - west).rem_euclid(360.0));
        let Some((rows, columns)) = self.rows.around(latitude).zip(columns) else { return f64::NAN };
        let corners =
            rows.into_iter().flat_map(|(row, a)| columns.map(|(column, b)| (row * self.width + column, a * b)));
        corners.filter(|(_, weight)| *weight > 0.0).map(|(cell, weight)| map[cell] * weight).sum()
    }
}

/// Each point of the window, by its parts along up, north and east at the centre. Distances from the centre are true.
fn directions(offsets: &[f64]) -> Vec<[f64; 3]> {
    let direction = |north: f64, east: f64| {
        let km = north.hypot(east);
        let (sine, cosine) = (km / EARTH_RADIUS_KM).sin_cos();
        if km == 0.0 { [1.0, 0.0, 0.0] } else { [cosine, sine * north / km, sine * east / km] }
    };
    offsets.iter().flat_map(|north| offsets.iter().map(move |east| direction(*north, *east))).collect()
}

/// The steps of the record that count, and the centres at each.
fn centres(window: &Window, record: &Record, survey: &Survey, report: &Report) -> Result<Vec<(usize, Vec<[f64; 2]>)>> {
    let mut steps = Vec::new();
    for (time, sightings) in survey.steps.values() {
        let mut centres = Vec::new();
        for sighting in sightings {
            let counts = match window.at.map(|column| report.value(sighting.event, column)).transpose()? {
                None => true,
                Some(Some(Scalar::Time(chosen))) => chosen == *time,
                Some(Some(other)) if !other.is_missing() => bail!("`at` must name a time, and found {other}"),
                Some(_) => false,
            };
            centres.extend(counts.then_some(sighting.centre));
        }
        if !centres.is_empty() {
            steps.push((record.step_at(*time)?, centres));
        }
    }
    Ok(steps)
}

pub fn composite(window: &Window, record: &Record, survey: &Survey, report: &Report) -> Result<Composite> {
    let sampler = Sampler::on(record)?;
    let out = window.points_out as i64;
    let offsets: Vec<f64> = (-out..=out).map(|nth| nth as f64 * window.spacing_km).collect();
    let directions = directions(&offsets);
    let (steps, centres): (Vec<usize>, Vec<_>) = centres(window, record, survey, report)?.into_iter().unzip();
    let sample = |maps: Maps| {
        let map = maps.of(0);
        let mut sums = vec![(0.0, 0); directions.len()];
        for axes in centres[maps.step].iter().map(|centre| Point::frame_at(*centre)) {
            for ((sum, count), parts) in sums.iter_mut().zip(&directions) {
                let mut place = Point::default();
                axes.iter().zip(parts).for_each(|(axis, part)| place.add(*axis, *part));
                let value = sampler.value(&map, place.degrees());
                if !value.is_nan() {
                    *sum += value;
                    *count += 1;
                }
            }
        }
        Ok(sums)
    };
    let mut totals = vec![0.0; directions.len()];
    let mut counts = vec![0; directions.len()];
    each_step(&[record.at_steps(&steps)?], None, sample, |sums: Vec<(f64, i64)>| {
        for (nth, (sum, count)) in sums.into_iter().enumerate() {
            totals[nth] += sum;
            counts[nth] += count;
        }
        Ok(())
    })?;
    let means = totals.iter().zip(&counts).map(|(total, count)| total / *count as f64).collect();
    Ok(Composite { offsets, means, counts })
}
