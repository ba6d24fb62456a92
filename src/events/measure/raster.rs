//! A coarse picture of some cells, by latitude and longitude.

use serde::{Deserialize, Serialize};

use super::prepared::Prepared;
use super::track::Fix;
use crate::base::Result;
use crate::field::geo::{Places, turned};

const FOOTPRINT_PIXELS: f64 = 48.0;
const LAND_PIXELS: f64 = 600.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Raster {
    /// The outer corner of the first pixel, and the size of one, as latitude and longitude.
    corner: [f64; 2],
    pixel: [f64; 2],
    columns: usize,
    /// Row by row from the south: how much of the time each is covered, from 0 to 9.
    levels: String,
}

/// The usual difference in latitude and in longitude between neighbours.
fn spacing(places: &Places) -> [f64; 2] {
    let usual = |labels: &[f64], apart: usize| {
        let mut gaps: Vec<f64> = labels
            .iter()
            .zip(labels.iter().skip(apart))
            .map(|(a, b)| turned(a - b).abs())
            .filter(|gap| gap.is_finite())
            .collect();
        gaps.sort_by(f64::total_cmp);
        gaps.get(gaps.len().saturating_sub(1) / 2).copied().unwrap_or(0.0)
    };
    let along = |labels: &[f64]| {
        if places.is_rectilinear { usual(labels, 1) } else { 1.2 * (usual(labels, 1) + usual(labels, places.columns)) }
    };
    if places.is_list {
        let span = |labels: &[f64]| {
            labels.iter().copied().fold(f64::NAN, f64::max) - labels.iter().copied().fold(f64::NAN, f64::min)
        };
        let share = span(&places.latitudes) * span(&places.longitudes) / places.columns as f64;
        return [1.5 * share.sqrt().max(1e-6); 2];
    }
    let both = [along(&places.latitudes), along(&places.longitudes)];
    both.map(|own| [own, both[0], both[1]].into_iter().find(|step| *step > 0.0).unwrap_or(1.0))
}

impl Raster {
    /// `shares` has a value from 0 to 1 for each cell. Longitudes are taken within half a turn of `middle`.
    fn of(places: &Places, shares: &[f64], middle: f64, most: f64) -> Option<Self> {
        let place = |cell: usize| [places.at(cell)[0], middle + turned(places.at(cell)[1] - middle)];
        let covered =
            || (0..shares.len()).filter(|&cell| shares[cell] > 0.0 && place(cell).iter().all(|it| it.is_finite()));
        covered().next()?;
        let spacing = spacing(places);
        let [mut corner, mut pixel] = [[0.0; 2]; 2];
        let mut counts = [0; 2];
        for axis in 0..2 {
            let [low, high] =
                [f64::min, f64::max].map(|pick| covered().map(|cell| place(cell)[axis]).fold(f64::NAN, pick));
            corner[axis] = low - spacing[axis] / 2.0;
            pixel[axis] = spacing[axis] * ((high - corner[axis]) / spacing[axis] / most).ceil();
            counts[axis] = ((high - corner[axis]) / pixel[axis]) as usize + 1;
        }
        let mut levels = vec![b'0'; counts[0] * counts[1]];
        for cell in covered() {
            let [row, column] = [0, 1].map(|axis| ((place(cell)[axis] - corner[axis]) / pixel[axis]) as usize);
            let level = &mut levels[row * counts[1] + column];
            *level = (b'0' + (9.0 * shares[cell].min(1.0)).ceil() as u8).max(*level);
        }
        Some(Self { corner, pixel, columns: counts[1], levels: levels.into_iter().map(char::from).collect() })
    }

    pub fn of_footprint(event: &Prepared, track: &[Fix]) -> Result<Option<Self>> {
        let (Some(places), Some(midway)) = (event.places()?, track.get(track.len() / 2)) else { return Ok(None) };
        let mut shares = vec![0.0; event.mask.cells()];
        for fix in track {
            event.mask.footprint(fix.step)?.cells.iter().for_each(|&cell| shares[cell] += 1.0);
        }
        let most = shares.iter().copied().fold(1.0, f64::max);
        shares.iter_mut().for_each(|share| *share /= most);
        Ok(Self::of(places, &shares, midway.centre.degrees()[1], FOOTPRINT_PIXELS))
    }

    pub fn of_land(places: &Places, cells: &[f64]) -> Option<Self> {
        Self::of(places, &cells.iter().map(|cell| f64::from(cell.abs() > 0.0)).collect::<Vec<_>>(), 0.0, LAND_PIXELS)
    }
}
