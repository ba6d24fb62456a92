//! A source's values in the units that its template states.

use std::sync::Arc;

use super::period::Period;
use crate::array::time::{SECOND, Time};
use crate::base::{Result, error};
use crate::field::compute::binary;
use crate::field::units::{Unit, conversion, is_physical};
use crate::field::{DType, Field, Values, Variable};
use crate::kernel::Binary;

const BETWEEN_TERMS: [char; 2] = [' ', '/'];

/// In monthly data `mm/month` is the amount in mm, however long the month is.
fn without_own_period(units: &str, period: Period) -> &str {
    let names: &[&str] = match period {
        Period::Hourly | Period::Daily => &[],
        Period::Dekadal => &["dekad"],
        Period::Weekly => &["week"],
        Period::Monthly => &["month"],
        Period::Quarterly => &["quarter"],
        Period::Yearly => &["year", "yr"],
    };
    let endings = names.iter().flat_map(|name| [format!("/{name}"), format!(" per {name}"), format!(" {name}-1")]);
    endings.filter_map(|ending| units.strip_suffix(&ending)).next().map_or(units, str::trim_end)
}

/// Units such as `people/km2` with 1 for the things that they count. `None` if they begin with a measure.
fn as_count(units: &str) -> Option<String> {
    let (things, rest) = units.split_at(units.find(BETWEEN_TERMS).unwrap_or(units.len()));
    let has_measure = rest.split(BETWEEN_TERMS).any(is_physical);
    (!is_physical(things)).then(|| format!("1{}", if has_measure { rest } else { "" }))
}

/// `field` has a step for each of `starts`. A rate and an amount differ by the length of the period. `None` if no value
/// and no meaning changes.
pub fn converted(field: &Field, to: &str, period: Period, starts: &[Time]) -> Result<Option<Field>> {
    let known = field.variable.known();
    let Some(given) = known.units.as_deref().filter(|from| *from != to && !from.trim().is_empty()) else {
        return Ok(None);
    };
    let Some(doubt) = known.doubt() else { return from_units(field, given, to, period, starts) };
    // The template says what they are now, unless those that they had would convert to other numbers.
    let ones = Variable::along(&"time".into(), Values::vector(vec![1.0; starts.len()]))?;
    match from_units(&ones.into(), given, to, period, starts) {
        Ok(Some(other)) if other.values()?.to_f64()?.iter().any(|factor| (factor - 1.0).abs() > 1e-9) => {
            Err(doubt.within(format_args!("the template's units are `{to}`")))
        }
        _ => Ok(None),
    }
}

fn from_units(field: &Field, given: &str, to: &str, period: Period, starts: &[Time]) -> Result<Option<Field>> {
    let dtype = if field.dtype().is_float() { field.dtype() } else { DType::F64 };
    let scaled = |from: &str, to: &str| match conversion(from, to)? {
        (1.0, 0.0) => Ok(None),
        _ => field.convert_units(to, Some(from))?.cast(dtype).map(Some),
    };
    let by_length = |factor: &dyn Fn(f64) -> f64, method: &str| {
        let of_step = |start: &Time| Ok(factor(((period.next(*start)?.micros() - start.micros()) / SECOND) as f64));
        let factors = Values::vector(starts.iter().map(of_step).collect::<Result<_>>()?);
        let product = binary(Binary::Multiply, field, Field::from(Variable::along(&"time".into(), factors)?))?;
        let mut result = field.lend_meaning(product).cast(dtype)?;
        let attrs = Arc::make_mut(&mut result.variable.attrs);
        attrs.shift_remove("standard_name");
        attrs.insert("cell_methods".to_owned(), method.into());
        Ok(Some(result))
    };
    let refusal = || {
        error!("the source gives the units `{given}`, which cannot be converted to the template's `{to}`")
            .help("correct the template's `units`, or if the source's are wrong, set them with assign_attrs()")
    };
    let [from, wanted] = [given, to].map(|units| without_own_period(units, period));
    let counts = as_count(from).zip(as_count(wanted)).filter(|(from, to)| conversion(from, to).is_ok());
    let counts_months = |units: &str| Unit::parse(units).is_some_and(|unit| unit.power_of_months() != 0);
    if counts_months(from) != counts_months(wanted) {
        return Err(refusal());
    }
    match (["", " s", " s-1"].map(|time| conversion(&format!("{from}{time}"), wanted)), counts) {
        ([Ok(_), ..], _) => scaled(from, wanted),
        ([_, Ok((scale, 0.0)), _], _) => by_length(&|seconds| scale * seconds, "time: sum"),
        ([.., Ok((scale, 0.0))], _) => by_length(&|seconds| scale / seconds, "time: mean"),
        (_, Some((from, to))) => scaled(&from, &to),
        _ => Err(refusal()),
    }
}
