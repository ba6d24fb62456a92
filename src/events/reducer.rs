//! What the steps of an event come to.

use rhai::Dynamic;

use super::config::Capability;
use super::mask::Mask;
use super::spec::Spec;
use crate::array::time::SECOND;
use crate::base::{Result, bail};
use crate::field::{Dataset, Labelled, Scalar, Values, Variable};
use crate::kernel::quantile::quantile_of;
use crate::script::Host;
use crate::script::convert::{FromScript, IntoScript};

/// One step's result: a weighted sum and its weight. A plain number weighs 1, so that any reducer takes either.
#[derive(Clone, Copy)]
pub struct Measure {
    pub sum: f64,
    pub weight: f64,
}

impl Measure {
    pub fn number(value: f64) -> Self {
        Self { sum: value, weight: 1.0 }
    }

    pub fn value(&self) -> f64 {
        if self.weight == 0.0 { f64::NAN } else { self.sum / self.weight }
    }
}

impl FromScript for Measure {
    fn from_script(value: &Dynamic) -> Result<Self> {
        match Vec::<f64>::from_script(value)?[..] {
            [sum, weight] => Ok(Self { sum, weight }),
            [number] if !value.is_array() => Ok(Self::number(number)),
            _ => bail!("expected a number, or [weighted sum, weight]"),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Reducer {
    Max,
    Min,
    Sum,
    WeightedMean,
    MeanOfRatios,
    First,
    Quantile,
    TimeOfMax,
    TimeOfMin,
    /// Over seconds.
    Integral,
}

pub const REDUCERS: [(&str, Reducer); 12] = [
    ("max", Reducer::Max),
    ("min", Reducer::Min),
    ("sum", Reducer::Sum),
    ("weighted_mean", Reducer::WeightedMean),
    ("mean_of_ratios", Reducer::MeanOfRatios),
    ("first_landfall", Reducer::First),
    ("mean", Reducer::MeanOfRatios),
    ("quantile", Reducer::Quantile),
    ("time_of_peak", Reducer::TimeOfMax),
    ("time_of_max", Reducer::TimeOfMax),
    ("time_of_min", Reducer::TimeOfMin),
    ("integral", Reducer::Integral),
];

impl Reducer {
    fn apply(self, steps: &[(usize, Measure)], q: f64, mask: &Mask) -> Result<Scalar> {
        let measures = steps.iter().map(|(_, measure)| *measure);
        let timed = steps
            .iter()
            .map(|(step, measure)| (mask.times[*step], measure.value()))
            .filter(|(_, value)| !value.is_nan());
        let values = measures.clone().map(|measure| measure.value()).filter(|value| !value.is_nan());
        let result = match self {
            Self::Max => values.reduce(f64::max),
            Self::Min => values.reduce(f64::min),
            Self::Sum => values.reduce(|total, value| total + value),
            Self::MeanOfRatios => Some(values.clone().sum::<f64>() / values.count() as f64),
            Self::First => measures.map(|measure| measure.value()).next(),
            Self::Quantile => quantile(values.collect(), q),
            Self::TimeOfMax | Self::TimeOfMin => {
                let sign = if matches!(self, Self::TimeOfMax) { -1.0 } else { 1.0 };
                // Adding 0 makes the two zeros one.
                let peak = timed.min_by(|a, b| {
                    (sign * a.1 + 0.0).total_cmp(&(sign * b.1 + 0.0)).then(a.0.micros().cmp(&b.0.micros()))
                });
                return Ok(peak.map_or(Scalar::MISSING, |(time, _)| Scalar::Time(time)));
            }
            Self::Integral => {
                let amount = |(time, value): (_, f64)| {
                    Ok(mask
                        .span_of(time)?
                        .map_or(f64::NAN, |span| value * ((span.end - span.start) as f64 / SECOND as f64)))
                };
                timed.map(amount).collect::<Result<Vec<f64>>>()?.into_iter().reduce(|total, amount| total + amount)
            }
            Self::WeightedMean => {
                let counted = measures.filter(|measure| !measure.sum.is_nan() && !measure.weight.is_nan());
                let (sum, weight) =
                    counted.fold((0.0, 0.0), |(sum, weight), measure| (sum + measure.sum, weight + measure.weight));
                (weight > 0.0).then(|| sum / weight)
            }
        };
        Ok(Scalar::Float(result.unwrap_or(f64::NAN)))
    }
}

pub fn quantile(mut values: Vec<f64>, q: f64) -> Option<f64> {
    (!values.is_empty()).then(|| quantile_of(&mut values, q))
}

/// The attribute, from the steps that its trigger let through. With none, it is missing.
pub fn reduce(spec: &Spec, steps: &[(usize, Measure)], mask: &Mask) -> Result<Scalar> {
    let hook = match &spec.reducer {
        _ if steps.is_empty() => return Ok(Scalar::MISSING),
        Capability::BuiltIn(reducer) => return reducer.apply(steps, spec.q[1], mask),
        Capability::Script(hook) => hook,
    };
    let times =
        mask.field.coord(&mask.time)?.variable.take(&mask.time, &steps.iter().map(|(step, _)| *step).collect())?;
    let series = |part: fn(&Measure) -> f64| {
        Variable::along(&mask.time, Values::vector(steps.iter().map(|(_, measure)| part(measure)).collect()))
    };
    let variables = [("value".into(), series(Measure::value)?), ("weight".into(), series(|measure| measure.weight)?)];
    let steps = Dataset::new(variables.into(), [(mask.time.clone(), times)].into(), std::sync::Arc::default())?;
    hook.call(Host::nothing(), vec![steps.into_script(), spec.entry_for(hook, 2)], |result| {
        Ok(match if result.is_unit() { Scalar::MISSING } else { Scalar::from_script(result)? } {
            Scalar::Int(whole) => Scalar::Float(whole as f64),
            other => other,
        })
    })
}
