//! What the steps of an event come to.

use rhai::Dynamic;

use crate::array::time::SECOND;
use crate::base::{Result, bail};
use crate::events::config::{Capability, Reducer, Spec};
use crate::events::input::Mask;
use crate::field::{Dataset, Labelled, Scalar, Values, Variable};
use crate::plan::quantile_of;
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

fn apply(reducer: Reducer, steps: &[(usize, Measure)], q: f64, mask: &Mask) -> Result<Scalar> {
    let measures = steps.iter().map(|(_, measure)| *measure);
    let timed =
        steps.iter().map(|(step, measure)| (mask.times[*step], measure.value())).filter(|(_, value)| !value.is_nan());
    let values = measures.clone().map(|measure| measure.value()).filter(|value| !value.is_nan());
    let result = match reducer {
        Reducer::Max => values.reduce(f64::max),
        Reducer::Min => values.reduce(f64::min),
        Reducer::Sum => values.reduce(|total, value| total + value),
        Reducer::MeanOfRatios => Some(values.clone().sum::<f64>() / values.count() as f64),
        Reducer::First => measures.map(|measure| measure.value()).next(),
        Reducer::Quantile => quantile(values.collect(), q),
        Reducer::TimeOfMax | Reducer::TimeOfMin => {
            let sign = if matches!(reducer, Reducer::TimeOfMax) { -1.0 } else { 1.0 };
            // Adding 0 makes the two zeros one.
            let peak = timed
                .min_by(|a, b| (sign * a.1 + 0.0).total_cmp(&(sign * b.1 + 0.0)).then(a.0.micros().cmp(&b.0.micros())));
            return Ok(peak.map_or(Scalar::MISSING, |(time, _)| Scalar::Time(time)));
        }
        Reducer::Integral => {
            let amount = |(time, value): (_, f64)| {
                Ok(mask
                    .span_of(time)?
                    .map_or(f64::NAN, |span| value * ((span.end - span.start) as f64 / SECOND as f64)))
            };
            timed.map(amount).collect::<Result<Vec<f64>>>()?.into_iter().reduce(|total, amount| total + amount)
        }
        Reducer::WeightedMean => {
            let counted = measures.filter(|measure| !measure.sum.is_nan() && !measure.weight.is_nan());
            let (sum, weight) =
                counted.fold((0.0, 0.0), |(sum, weight), measure| (sum + measure.sum, weight + measure.weight));
            (weight > 0.0).then(|| sum / weight)
        }
    };
    Ok(Scalar::Float(result.unwrap_or(f64::NAN)))
}

pub fn quantile(mut values: Vec<f64>, q: f64) -> Option<f64> {
    (!values.is_empty()).then(|| quantile_of(&mut values, q))
}

/// The attribute, from the steps that its trigger let through. With none, it is missing.
pub fn reduce(spec: &Spec, steps: &[(usize, Measure)], mask: &Mask) -> Result<Scalar> {
    let hook = match &spec.reducer {
        _ if steps.is_empty() => return Ok(Scalar::MISSING),
        Capability::BuiltIn(reducer) => return apply(*reducer, steps, spec.q[1], mask),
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
