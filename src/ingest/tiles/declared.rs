//! The grid that a user or a plugin declares for pieces.

use serde_json::Value;

use crate::array::time::{Calendar, Frequency, Time};
use crate::base::{Result, Within, bail, budget, error, unknown};
use crate::field::{DType, Dataset, Labelled, Scalar, Values};
use crate::io::{self, OpenOptions, Reach, Uri};

const KEYS: [&str; 4] = ["start", "stop", "step", "count"];
const MOST_LABELS: usize = 50_000_000;

pub enum Declared {
    /// By dimension, a list of labels, or their `start`, `step`, and `stop` or `count`.
    Axes(serde_json::Map<String, Value>),
    Like(Dataset),
}

fn scalar_of(label: &Value, like: DType) -> Result<Scalar> {
    match (label, like) {
        (Value::String(text), DType::Time(calendar)) => Time::parse(text, calendar).map(Scalar::Time),
        (Value::String(text), DType::Text) => Ok(Scalar::Text(text.as_str().into())),
        (Value::Number(number), _) if like.is_numeric() => Ok(number
            .as_i64()
            .filter(|_| like == DType::Int)
            .map_or(Scalar::Float(number.as_f64().unwrap_or(f64::NAN)), Scalar::Int)),
        _ => bail!("the inputs have {like} labels here, and {label} is not one"),
    }
}

fn even_times(start: Time, stop: Option<&str>, count: usize, step: &Value, calendar: Calendar) -> Result<Vec<Scalar>> {
    let step: Frequency =
        step.as_str().ok_or_else(|| error!("the `step` of times is a length such as \"1h\""))?.parse()?;
    let end = stop.map_or(Ok(i64::MAX), |stop| Time::parse_period(stop, calendar).map(|period| period.end))?;
    let times = (0..count as i64).map(|nth| budget::reserve(0).and_then(|()| step.after(start, nth)));
    times
        .take_while(|time| !time.as_ref().is_ok_and(|time| time.micros() >= end))
        .map(|time| time.map(Scalar::Time))
        .collect()
}

fn even_labels(range: &serde_json::Map<String, Value>, like: DType) -> Result<Vec<Scalar>> {
    range.keys().find(|key| !KEYS.contains(&key.as_str())).map_or(Ok(()), |key| Err(unknown("key", key, KEYS)))?;
    let ([Some(start), stop, Some(step), count], true) = (KEYS.map(|key| range.get(key)), range.len() == 3) else {
        bail!("a range of labels has a `start`, a `step`, and either its last label as `stop` or a `count`");
    };
    let count = count.map(|count| count.as_u64().ok_or_else(|| error!("`count` is a whole number"))).transpose()?;
    let most = count.map_or(MOST_LABELS + 1, |count| (count as usize).min(MOST_LABELS + 1));
    let first = scalar_of(start, like)?;
    let labels = match (&first, first.as_f64().zip(step.as_f64().filter(|step| *step != 0.0))) {
        (Scalar::Time(start), _) => {
            let stop = stop.map(|stop| stop.as_str().ok_or_else(|| error!("`stop` is a date"))).transpose()?;
            even_times(*start, stop, most, step, start.calendar())?
        }
        (_, Some((start, step))) => {
            let steps = stop.map(|stop| (stop.as_f64().unwrap_or(f64::NAN) - start) / step);
            if steps.is_some_and(|steps| !(steps > -0.5 && (steps - steps.round()).abs() < 1e-3)) {
                bail!("steps of {step} from {start} do not lead to the `stop`, which is the last label");
            }
            let count = steps.map_or(most, |steps| (steps.round() as usize).saturating_add(1).min(most));
            budget::reserve(count * size_of::<Scalar>())?;
            let is_whole = matches!(first, Scalar::Int(_)) && step.fract() == 0.0;
            // Twelve digits are more than any grid has, and leave 0.3 as it is typed.
            let rounded =
                |number: f64| format!("{:.11e}", (number / step * 1e9).round() / 1e9 * step).parse().unwrap_or(number);
            let label =
                |number: f64| if is_whole { Scalar::Int(number as i64) } else { Scalar::Float(rounded(number)) };
            (0..count).map(|nth| label(start + nth as f64 * step)).collect()
        }
        _ => bail!("the `step` is a number, and not 0"),
    };
    if labels.len() > MOST_LABELS {
        bail!("an axis may have {MOST_LABELS} labels");
    }
    Ok(labels)
}

impl Declared {
    /// From the option `grid`: a map, or a file whose own steps along `dim` mean nothing.
    pub fn of_option(given: &Value, dim: &str, reach: &Reach) -> Result<Option<Self>> {
        let declared = || match given {
            Value::Null => Ok(None),
            Value::Object(axes) => Ok(Some(Self::Axes(axes.clone()))),
            Value::String(text) if text.trim_start().starts_with('{') => {
                Self::of_option(&crate::base::json::parse(text)?, dim, reach)
            }
            Value::String(text) => {
                let file =
                    io::open(&Uri::parse(text)?, &OpenOptions { reach: reach.clone(), ..OpenOptions::default() })?;
                Ok(Some(Self::Like(file.without(&[dim.into()])?)))
            }
            _ => bail!(r#"expected a file, or a map such as {{"lat": {{"start": -90, "stop": 90, "step": 0.25}}}}"#),
        };
        declared().within(|| "option `grid`")
    }

    /// Fails if it names a dimension that `piece` has no labels for.
    pub(super) fn check_against(&self, piece: &Dataset) -> Result<()> {
        let Self::Axes(axes) = self else { return Ok(()) };
        let labelled = piece.sizes().into_keys().filter(|dim| piece.labels(dim).is_some());
        let absent = axes.keys().find(|dim| piece.labels(dim).is_none());
        absent.map_or(Ok(()), |dim| Err(unknown("labelled dimension", dim, labelled).within("the declared grid")))
    }

    /// Its labels along `dim`, where the pieces have some of the type `like`.
    pub(super) fn labels(&self, dim: &str, like: DType) -> Result<Option<Values>> {
        let labels = || match self {
            Self::Like(dataset) => dataset.labels(dim).map(|labels| labels.data.load()).transpose(),
            Self::Axes(axes) => {
                let scalars = match axes.get(dim) {
                    None => return Ok(None),
                    Some(Value::Array(labels)) => {
                        labels.iter().map(|label| scalar_of(label, like)).collect::<Result<_>>()?
                    }
                    Some(Value::Object(range)) => even_labels(range, like)?,
                    Some(_) => bail!("expected a list of labels, or a map of `start`, `stop` and `step`"),
                };
                Values::from_scalars(&[scalars.len()], &scalars).map(Some)
            }
        };
        labels().within(|| format!("`{dim}` of the declared grid"))
    }

    pub fn has_labels_for(&self, dim: &str) -> bool {
        match self {
            Self::Axes(axes) => axes.contains_key(dim),
            Self::Like(dataset) => dataset.labels(dim).is_some(),
        }
    }

    pub(super) fn dataset(&self) -> Option<&Dataset> {
        if let Self::Like(dataset) = self { Some(dataset) } else { None }
    }
}
