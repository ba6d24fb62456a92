//! What the steps of an event come to.

use rhai::Dynamic;

use crate::array::time::SECOND;
use crate::base::{Result, bail};
use crate::events::config::{Capability, Reducer, Spec};
use crate::events::input::Mask;
use crate::field::{Dataset, Labelled, Scalar, Values, Variable};
use crate::kernel::Reduction;
use crate::kernel::fold::{Fold, WeightedTotal};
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
    let values = steps.iter().map(|(_, measure)| measure.value());
    Ok(Scalar::Float(match reducer {
        Reducer::Max => Reduction::Max.of(values),
        Reducer::Min => Reduction::Min.of(values),
        Reducer::Sum => Reduction::Sum.of(values),
        Reducer::MeanOfRatios => Reduction::Mean.of(values),
        Reducer::Quantile => Reduction::quantile(q).of(values),
        // The value at landfall, even if it is missing.
        Reducer::First => steps[0].1.value(),
        Reducer::TimeOfMax => return Ok(time_of(Reduction::PlaceOfMax, steps, mask)),
        Reducer::TimeOfMin => return Ok(time_of(Reduction::PlaceOfMin, steps, mask)),
        Reducer::Integral => integral(steps, mask)?,
        Reducer::WeightedMean => pooled_mean(steps),
    }))
}

/// The earliest time at which the `extreme` occurs.
fn time_of(extreme: Reduction, steps: &[(usize, Measure)], mask: &Mask) -> Scalar {
    let mut timed: Vec<_> = steps.iter().map(|(step, measure)| (mask.times[*step], measure.value())).collect();
    timed.sort_by_key(|(time, _)| time.micros());
    let place = extreme.of_pairs(timed.iter().enumerate().map(|(nth, (_, value))| (*value, nth as f64)));
    if place.is_nan() { Scalar::MISSING } else { Scalar::Time(timed[place as usize].0) }
}

/// Over seconds. It is missing if the length of a step is not known.
fn integral(steps: &[(usize, Measure)], mask: &Mask) -> Result<f64> {
    let mut terms = Vec::new();
    for (step, measure) in steps.iter().filter(|(_, measure)| !measure.value().is_nan()) {
        let Some(span) = mask.span_of(mask.times[*step])? else { return Ok(f64::NAN) };
        terms.push((measure.value(), (span.end - span.start) as f64 / SECOND as f64));
    }
    Ok(Reduction::WeightedSum.of_pairs(terms.into_iter()))
}

/// Each step's sum and weight are the state of a weighted mean, so they are merged as such.
fn pooled_mean(steps: &[(usize, Measure)]) -> f64 {
    let counted = steps.iter().map(|(_, measure)| measure).filter(|it| !it.sum.is_nan() && !it.weight.is_nan());
    let state = counted.map(|it| [it.sum, it.weight, 1.0]).fold(WeightedTotal::EMPTY, WeightedTotal::merge);
    let has_weight = WeightedTotal::finish(state, Reduction::Weight) > 0.0;
    if has_weight { WeightedTotal::finish(state, Reduction::WeightedMean) } else { f64::NAN }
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
