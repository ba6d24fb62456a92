//! What the steps of an event come to.

use rhai::Dynamic;

use super::config::Capability;
use super::mask::Mask;
use super::spec::Spec;
use crate::base::{Result, bail};
use crate::field::{Dataset, Labelled, Scalar, Values, Variable};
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

    fn value(&self) -> f64 {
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
}

pub const REDUCERS: [(&str, Reducer); 6] = [
    ("max", Reducer::Max),
    ("min", Reducer::Min),
    ("sum", Reducer::Sum),
    ("weighted_mean", Reducer::WeightedMean),
    ("mean_of_ratios", Reducer::MeanOfRatios),
    ("first_landfall", Reducer::First),
];

impl Reducer {
    fn apply(self, measures: impl Iterator<Item = Measure> + Clone) -> f64 {
        let values = measures.clone().map(|measure| measure.value()).filter(|value| !value.is_nan());
        let result = match self {
            Self::Max => values.reduce(f64::max),
            Self::Min => values.reduce(f64::min),
            Self::Sum => values.reduce(|total, value| total + value),
            Self::MeanOfRatios => Some(values.clone().sum::<f64>() / values.count() as f64),
            Self::First => measures.map(|measure| measure.value()).next(),
            Self::WeightedMean => {
                let counted = measures.filter(|measure| !measure.sum.is_nan() && !measure.weight.is_nan());
                let (sum, weight) =
                    counted.fold((0.0, 0.0), |(sum, weight), measure| (sum + measure.sum, weight + measure.weight));
                (weight > 0.0).then(|| sum / weight)
            }
        };
        result.unwrap_or(f64::NAN)
    }
}

/// The attribute, from the steps that its trigger let through. With none, it is missing.
pub fn reduce(spec: &Spec, steps: &[(usize, Measure)], mask: &Mask) -> Result<Scalar> {
    let hook = match &spec.reducer {
        _ if steps.is_empty() => return Ok(Scalar::MISSING),
        Capability::BuiltIn(reducer) => {
            return Ok(Scalar::Float(reducer.apply(steps.iter().map(|(_, measure)| *measure))));
        }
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
