//! From values to colours. The defaults are xarray's.

use super::colours::{Colour, ColourMap};
use super::ticks::round_step;
use super::{Center, Levels, Style};
use crate::base::{Result, bail};

/// The colours of a smooth scale. The count is odd so that one is the middle, and leaves two bytes for other uses.
const SHADES: usize = 253;
const MOST_LEVELS: usize = 100;
/// Rounding and packing take rain this share of its range below zero, which is no second sign.
const NOISE: f64 = 1e-4;

pub struct Scale {
    pub low: f64,
    pub high: f64,
    /// The edges of the bands, with both ends. A smooth scale has none.
    pub levels: Vec<f64>,
    /// From low to high. With levels, the first and the last are for what lies beyond them.
    pub palette: Vec<Colour>,
    /// Whether there are values below and above it.
    pub exceeded: [bool; 2],
    /// The value that has the middle colour.
    middle: f64,
}

/// The least and the greatest finite value.
pub fn extremes(values: impl Iterator<Item = f64>) -> Option<[f64; 2]> {
    values.filter(|value| value.is_finite()).map(|it| [it, it]).reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])])
}

/// The ends that were `given`, and else those that were `found`, with some room between them.
pub fn ends(given: [Option<f64>; 2], found: Option<[f64; 2]>) -> Result<[f64; 2]> {
    let [Some(low), Some(high)] = [0, 1].map(|end| given[end].or(found.map(|found| found[end]))) else {
        bail!("there is nothing to plot: every cell is missing or infinite");
    };
    let size = low.abs().max(high.abs());
    if low > high || !(low * 4.0).is_finite() || !(high * 4.0).is_finite() {
        bail!("a plot cannot run from {low:?} to {high:?}");
    }
    let room = if size < 1e-290 { 0.05 } else { size * 0.05 };
    Ok(if high - low <= room * 1e-11 { [low - room, high + room] } else { [low, high] })
}

/// The 2nd and 98th percentiles.
fn robust_extremes(cells: &[f64]) -> Option<[f64; 2]> {
    let mut finite = Vec::from_iter(cells.iter().copied().filter(|cell| cell.is_finite()));
    let last = finite.len().checked_sub(1)?;
    Some([0.02, 0.98].map(|share| {
        let place = share * last as f64;
        let (_, below, rest) = finite.select_nth_unstable_by(place as usize, f64::total_cmp);
        let above = rest.iter().copied().reduce(f64::min).unwrap_or(*below);
        *below + (above - *below) * place.fract()
    }))
}

/// The ends of the scale, and its centre if it diverges.
fn reach(found: Option<[f64; 2]>, style: &Style) -> Result<([f64; 2], Option<f64>)> {
    let listed = if let Some(Levels::At(levels)) = &style.levels { extremes(levels.iter().copied()) } else { None };
    let given = listed.map_or([style.vmin, style.vmax], |listed| listed.map(Some));
    let [low, high] = ends(given, found)?;
    let is_fixed = given.iter().all(Option::is_some);
    // Not `low` and `high`, which have room about a constant zero.
    let [least, greatest] = [0, 1].map(|end| given[end].or(found.map(|found| found[end])).unwrap_or_default());
    let has_both_signs = (-least).min(greatest) > NOISE * (greatest - least);
    let centre = match style.center {
        Center::At(centre) if !centre.is_finite() => bail!("`center` cannot be {centre}"),
        Center::At(centre) => centre,
        Center::ZeroIfBothSigns if has_both_signs && (listed.is_some() || !is_fixed) => 0.0,
        _ => return Ok(([low, high], None)),
    };
    if is_fixed {
        return Ok(([low, high], Some(centre)));
    }
    let distance = |end: f64| (end - centre).abs();
    let radius = given[0].or(given[1]).map_or(distance(low).max(distance(high)), distance);
    Ok((ends([Some(centre - radius), Some(centre + radius)], None)?, Some(centre)))
}

fn levels([low, high]: [f64; 2], style: &Style) -> Result<Vec<f64>> {
    let count = match &style.levels {
        None => return Ok(Vec::new()),
        Some(Levels::At(levels)) => levels.len(),
        Some(Levels::About(count)) => *count,
    };
    if !(2..=MOST_LEVELS).contains(&count) {
        bail!("`levels` must make from 2 to {MOST_LEVELS} edges, not {count}");
    }
    let even = (high - low) / (count - 1) as f64;
    Ok(match &style.levels {
        Some(Levels::At(levels)) if levels.is_sorted_by(|a, b| a < b) && levels.iter().all(|it| it.is_finite()) => {
            levels.clone()
        }
        Some(Levels::At(_)) => bail!("`levels` must be finite, and rise from each to the next"),
        _ if style.vmin.is_some() && style.vmax.is_some() => {
            (0..count).map(|nth| if nth + 1 == count { high } else { low + even * nth as f64 }).collect()
        }
        _ => {
            // Round steps are far apart, so one a little too small comes nearer to the count than the next.
            let step = round_step(even * 0.7);
            let first = (low / step + 1e-9).floor();
            let bands = ((high / step - 1e-9).ceil() - first).max(1.0);
            (0..=bands as usize).map(|nth| (first + nth as f64) * step).collect()
        }
    })
}

/// Where each colour lies in the colour map, with those for below and above the levels.
fn band_shares(levels: &[f64], centre: Option<f64>, exceeded: [bool; 2]) -> impl Iterator<Item = f64> {
    let first = f64::from(!exceeded[0]);
    let last = (levels.len() - usize::from(!exceeded[1])) as f64;
    let middle = centre.map_or((first + last) / 2.0, |centre| {
        let count = |test: &dyn Fn(f64) -> bool| levels.iter().filter(|level| test(**level)).count() as f64;
        let slack = (levels[1] - levels[0]) * 1e-6;
        (count(&|level| level < centre - slack) + count(&|level| level <= centre + slack)) / 2.0
    });
    let radius = (middle - first).max(last - middle).max(0.5);
    (0..=levels.len()).map(move |nth| 0.5 + (nth as f64 - middle) / radius / 2.0)
}

impl Scale {
    pub fn of(cells: &[f64], style: &Style) -> Result<Self> {
        let found = if style.robust { robust_extremes(cells) } else { extremes(cells.iter().copied()) };
        let (range, centre) = reach(found, style)?;
        let levels = levels(range, style)?;
        let [low, high] = extremes(levels.iter().copied()).unwrap_or(range);
        let slack = (high - low) * 1e-9;
        let exceeded = [cells.iter().any(|cell| *cell < low - slack), cells.iter().any(|cell| *cell > high + slack)];
        let usual = if centre.is_some() { "RdBu_r" } else { "viridis" };
        let map = ColourMap::named(style.cmap.as_deref().unwrap_or(usual))?;
        let palette = match levels.is_empty() {
            true => (0..SHADES).map(|nth| map.at(nth as f64 / (SHADES - 1) as f64)).collect(),
            false => band_shares(&levels, centre, exceeded).map(|share| map.at(share)).collect(),
        };
        let middle = centre.filter(|centre| low < *centre && *centre < high).unwrap_or(low.midpoint(high));
        Ok(Self { low, high, levels, palette, exceeded, middle })
    }

    /// The place of a value's colour in the palette.
    pub fn shade(&self, value: f64) -> u8 {
        if self.levels.is_empty() {
            let side = if value < self.middle { self.middle - self.low } else { self.high - self.middle };
            let share = (0.5 + (value - self.middle) / side / 2.0).clamp(0.0, 1.0);
            return (share * (SHADES - 1) as f64).round() as u8;
        }
        // The top band holds its upper edge too.
        let inner = &self.levels[..self.levels.len() - usize::from(value <= self.high)];
        inner.partition_point(|level| *level <= value) as u8
    }

    /// The shade that lies `share` of the way up a colour bar, on which all bands are alike in length.
    pub fn shade_along(&self, share: f64) -> u8 {
        match self.levels.len().checked_sub(1) {
            None => self.shade(self.low + (self.high - self.low) * share),
            Some(bands) => 1 + ((share * bands as f64) as usize).min(bands - 1) as u8,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Center, Levels, Scale, Style};

    fn range(cells: &[f64], style: Style) -> [f64; 2] {
        Scale::of(cells, &style).map(|scale| [scale.low, scale.high]).unwrap()
    }

    #[test]
    fn both_signs_centre_a_scale_unless_it_is_told_otherwise() {
        let cells = [-1.0, 4.0, f64::NAN, f64::INFINITY];
        assert_eq!(range(&cells, Style::default()), [-4.0, 4.0]);
        assert_eq!(range(&cells, Style { vmax: Some(2.0), ..Style::default() }), [-2.0, 2.0]);
        assert_eq!(range(&cells, Style { vmin: Some(0.0), ..Style::default() }), [0.0, 4.0]);
        assert_eq!(range(&cells, Style { center: Center::Never, ..Style::default() }), [-1.0, 4.0]);
        assert_eq!(range(&cells, Style { center: Center::At(3.0), ..Style::default() }), [-1.0, 7.0]);
        assert_eq!(range(&[-1e-9, 4.0], Style::default()), [-1e-9, 4.0]);
        assert_eq!(range(&[0.0, 0.0], Style::default()), [-0.05, 0.05]);
    }

    #[test]
    fn a_band_holds_its_lower_edge() {
        let style = Style { levels: Some(Levels::At(vec![0.0, 1.0, 10.0])), ..Style::default() };
        let scale = Scale::of(&[5.0], &style).unwrap();
        assert_eq!([-1.0, 0.0, 1.0, 10.0, 11.0].map(|value| scale.shade(value)), [0, 1, 2, 2, 3]);
    }
}
