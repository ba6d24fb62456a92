//! A source's values in the units that its template states.

use super::period::Period;
use crate::base::{Result, error};
use crate::field::compute::binary;
use crate::field::kernel::Binary;
use crate::field::time::{SECOND, Time};
use crate::field::units::{conversion, is_physical};
use crate::field::{Field, Values, Variable};

/// `field` has a step for each of `starts`. A rate and an amount differ by the length of the period.
pub fn converted(field: &Field, to: &str, period: Period, starts: &[Time]) -> Result<Field> {
    let Some(from) = field.variable.text_attr("units").filter(|from| *from != to && !from.trim().is_empty()) else {
        return Ok(field.clone());
    };
    if conversion(from, to).is_ok() {
        return field.convert_units(to, None)?.cast(field.dtype());
    }
    let by_length = |factor: &dyn Fn(f64) -> f64| {
        let of_step = |start: &Time| Ok(factor(((period.next(*start)?.micros() - start.micros()) / SECOND) as f64));
        let factors = Values::vector(starts.iter().map(of_step).collect::<Result<_>>()?);
        let scaled = binary(Binary::Multiply, field, Field::from(Variable::along(&"time".into(), factors)?))?;
        field.lend_meaning(scaled).cast(field.dtype())
    };
    match [" s", " s-1"].map(|time| conversion(&format!("{from}{time}"), to)) {
        [Ok((scale, 0.0)), _] => by_length(&|seconds| scale * seconds),
        [_, Ok((scale, 0.0))] => by_length(&|seconds| scale / seconds),
        // Such as `count` and `people`.
        _ if !is_physical(from) && !is_physical(to) => Ok(field.clone()),
        _ => Err(error!("the source gives the units `{from}`, which cannot be converted to the template's `{to}`")
            .help("correct the template's `units`, or if the source's are wrong, set them with assign_attrs()")),
    }
}
