//! What a field means after a reduction: its units, and its `cell_methods`.

use std::sync::Arc;

use super::units::{power, scaled};
use crate::array::DType;
use crate::array::time::{Calendar, DAY, DatePart, NOT_A_TIME, SECOND, usual_step};
use crate::base::Result;
use crate::field::model::axis::{Role, has_places};
use crate::field::model::units::{Known, Unit};
use crate::field::model::{Field, Labelled, Name, Variable};
use crate::kernel::Reduction;

const METHODS: &str = "cell_methods";

/// CF's name for it.
fn method(reduction: Reduction) -> Option<&'static str> {
    use Reduction::*;
    Some(match reduction {
        Sum | WeightedSum => "sum",
        Mean | WeightedMean => "mean",
        Min => "minimum",
        Max => "maximum",
        Std { .. } | WeightedStd => "standard_deviation",
        Variance { .. } | WeightedVariance => "variance",
        _ if reduction == Reduction::MEDIAN => "median",
        _ => return None,
    })
}

/// From each stamp to the next before any were left out, except across holes. None if they do not show the step.
fn distances(times: &Variable) -> Result<Vec<i64>> {
    let mut stamps = times.uncut().data.load()?.cells::<i64>().to_vec();
    stamps.retain(|stamp| *stamp != NOT_A_TIME);
    stamps.sort_unstable();
    let Some(usual) = usual_step(stamps.iter().copied()) else { return Ok(Vec::new()) };
    let is_hole = |gap: i64| gap >= usual.saturating_add(usual / 2);
    let mut gaps: Vec<i64> = stamps.windows(2).map(|pair| pair[1].saturating_sub(pair[0])).collect();
    // Three like holes in a row are a longer step.
    let changes_step = gaps.chunk_by(|a, b| a == b).any(|alike| alike.len() >= 3 && is_hole(alike[0]));
    gaps.retain(|gap| !is_hole(*gap));
    let is_mostly_holes = 2 * gaps.len() < stamps.len();
    Ok(if changes_step || is_mostly_holes { Vec::new() } else { gaps })
}

/// Whether the last step is as long as the `distance` between the others. A few months or years may be alike by chance.
fn holds_for_last(distance: i64, times: DType) -> bool {
    match times {
        DType::Time(Calendar::Day360) => true,
        DType::Time(Calendar::NoLeap) if distance % (365 * DAY) == 0 => true,
        _ => distance < 28 * DAY,
    }
}

impl Field {
    /// How long each step along `dim` is, if all are alike: by its bounds, or else by its stamps.
    fn step_length(&self, dim: &str) -> Result<Option<Unit>> {
        let Some(times) = self.times_along(dim) else { return Ok(Unit::parse("d").filter(|_| dim == "dayofyear")) };
        if times.hides_step_lengths()? {
            return Ok(None);
        }
        let mut lengths = times.period_lengths()?.unwrap_or_default();
        lengths.retain(|length| *length > 0);
        let is_bounded = !lengths.is_empty();
        if !is_bounded {
            lengths = distances(times)?;
        }
        let Some(&first) = lengths.first() else { return Ok(None) };
        let all_within = |least: i64, most: i64| lengths.iter().all(|length| (least..=most).contains(length));
        let is_per = |units: &str| self.variable.text_attr("units").is_some_and(|own| own.contains(units));
        Ok(match first {
            _ if is_per("mon") && all_within(28 * DAY, 31 * DAY) => Unit::parse("month"),
            _ if (is_per("yr") || is_per("year")) && all_within(360 * DAY, 366 * DAY) => Unit::parse("year"),
            _ if all_within(first, first) && (is_bounded || holds_for_last(first, times.dtype())) => {
                Unit::of_seconds(first as f64 / SECOND as f64)
            }
            _ => None,
        })
    }

    /// Whether the numbers of `rate` are also those of its `amount` in each of this field's steps, as mm/day are in
    /// daily steps.
    pub(super) fn has_steps_that_equate(&self, rate: &Unit, amount: &Unit) -> Result<bool> {
        let Some(time) = self.dims().iter().find(|dim| self.runs_through_time(dim)) else { return Ok(false) };
        let in_one_step = self.step_length(time)?.and_then(|step| rate.over(&step));
        Ok(in_one_step.and_then(|unit| unit.to(amount)) == Some((1.0, 0.0)))
    }

    /// `result`, which is this field reduced over `dims` and still has its attributes, with those that hold.
    pub(in crate::field) fn after(&self, reduction: Reduction, dims: &[Name], mut result: Field) -> Result<Field> {
        use Reduction::*;
        let is_variance = matches!(reduction, Variance { .. } | WeightedVariance);
        if self.variable.attrs.is_empty() || matches!(reduction, First | Last) {
            return Ok(result);
        }
        if !reduction.keeps_units() && !is_variance {
            return Ok(result.without_meaning());
        }
        let before = self.variable.known();
        let mut known = Known { scaling: None, ..before.clone() };
        let rate = known.unit().filter(|unit| reduction == Sum && unit.is_rate());
        let rate = rate.and_then(|rate| Some((rate, dims.iter().find(|dim| self.runs_through_time(dim))?)));
        let attrs = Arc::make_mut(&mut result.variable.attrs);
        attrs.shift_remove("actual_range");
        if !matches!(reduction, Min | Max) {
            attrs.retain(|name, _| !name.starts_with("flag_"));
        }
        if dims.iter().any(|dim| &**dim == "area" || has_places(&self.coords, dim)) {
            attrs.shift_remove("cell_measures");
        }
        if is_variance || rate.is_some() {
            attrs.retain(|name, _| name != "standard_name" && name != "long_name");
        }
        match self.methods_after(reduction, dims) {
            Some(methods) => attrs.insert(METHODS.to_owned(), methods.as_str().into()),
            None => attrs.shift_remove(METHODS),
        };
        if let Some((rate, time)) = rate {
            known = match self.step_length(time)?.and_then(|step| rate.over(&step)) {
                // The values may have been multiplied by the length of a step already.
                Some(amount) if before.is_former => {
                    scaled(Known { units: Some(amount.to_string()), ..before.into_difference() }, 1.0, 0.0)
                }
                Some(amount) => Known::stated(amount).into_difference(),
                None => known.into_former(),
            };
        }
        Ok(result.knowing(match reduction {
            _ if is_variance => power(known, 2.0).into_difference(),
            Std { .. } | WeightedStd => known.into_difference(),
            _ => known,
        }))
    }

    /// Also the months of a climatology, and the lead times of a forecast.
    fn runs_through_time(&self, dim: &str) -> bool {
        let counts_time = || self.labels(dim)?.known().unit()?.to(&Unit::parse("s")?);
        let is_named = self.role_of(dim) == Some(Role::Time) || DatePart::NAMES.iter().any(|(name, _)| *name == dim);
        is_named || self.times_along(dim).is_some() || counts_time().is_some()
    }

    fn role_of(&self, dim: &str) -> Option<Role> {
        Role::of(dim, self.coords.get(dim))
    }

    /// `None` if CF has no word for the method, since the earlier ones would then pass for the last.
    fn methods_after(&self, reduction: Reduction, dims: &[Name]) -> Option<String> {
        let name = |dim: &Name| match self.role_of(dim) {
            Some(role @ (Role::Time | Role::Latitude | Role::Longitude)) => format!("{role}:"),
            _ => format!("{}:", self.labels(dim).and_then(|it| it.text_attr("standard_name")).unwrap_or(dim)),
        };
        let names: Vec<String> = dims.iter().map(name).collect();
        let last = format!("{} {}", names.join(" "), method(reduction)?);
        Some(match self.variable.text_attr(METHODS).map(str::trim).unwrap_or_default() {
            before if dims.is_empty() || before.ends_with(&last) => before.to_owned(),
            before => format!("{before} {last}").trim_start().to_owned(),
        })
    }
}
