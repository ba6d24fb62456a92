//! What each cell of a mask weighs, where only its axes show that.

use crate::field::geo::{EARTH_RADIUS_KM, Places, turned};

/// What each of the mask's cells weighs.
pub struct Weights {
    pub cells: Vec<f64>,
    /// Whether those are square kilometres, or only in proportion to them.
    pub are_areas: bool,
}

/// The step of an axis from which labels may have been dropped, if most gaps are that step and the rest multiples.
pub fn even_step(labels: &[f64]) -> Option<f64> {
    let gaps = || labels.windows(2).map(|pair| turned(pair[1] - pair[0]).abs());
    let step = gaps().reduce(f64::min).filter(|step| *step > 0.0)?;
    let is_usual = 2 * gaps().filter(|gap| *gap < 1.5 * step).count() > gaps().count();
    (is_usual && gaps().all(|gap| (gap / step - (gap / step).round()).abs() < 0.05)).then_some(step)
}

pub fn weights_of(places: Option<&Places>, cells: usize) -> Weights {
    let Some(places) = places else { return Weights { cells: vec![1.0; cells], are_areas: false } };
    let steps = even_step(&places.latitudes).zip(even_step(&places.longitudes)).filter(|_| places.is_rectilinear);
    let (height, width) = steps.unwrap_or((1e-3, 1.0));
    let area = |cell: usize| {
        let [south, north] =
            [-0.5, 0.5].map(|by| (places.at(cell)[0] + by * height).clamp(-90.0, 90.0).to_radians().sin());
        (north - south) * width.to_radians() * EARTH_RADIUS_KM.powi(2)
    };
    Weights {
        cells: if places.is_rectilinear { (0..cells).map(area).collect() } else { vec![1.0; cells] },
        are_areas: steps.is_some(),
    }
}
