//! The units of a result, from those of its operands. `docs/meaning.md` has the rules.

use std::sync::LazyLock;

use crate::base::{Result, error};
use crate::field::model::units::{Known, Scaling, Unit, are_same};
use crate::kernel::{Binary, Unary};

const UNCHANGED: Scaling = (1.0, 0.0);

/// Families of units between which people convert by hand. Any other number may be a gain or a coefficient.
const COMMON: [&[&str]; 12] = [
    &["K", "degC", "degF"],
    &["Pa", "hPa", "kPa"],
    &["m", "mm", "km"],
    &["m2", "km2"],
    &["1", "%"],
    &["1", "g kg-1"],
    &["m s-1", "km h-1"],
    &["m s-1", "m d-1", "mm s-1", "mm h-1", "mm d-1"],
    &["kg m-2 s-1", "kg m-2 h-1", "kg m-2 d-1"],
    &["J m-2", "kJ m-2", "MJ m-2"],
    &["s", "min", "h", "d"],
    &["K s-1", "K d-1"],
];

static FAMILIES: LazyLock<[Vec<Unit>; COMMON.len()]> =
    LazyLock::new(|| COMMON.map(|family| family.iter().filter_map(|text| Unit::parse(text)).collect()));

/// One operand, as far as units go.
pub enum Side {
    Field(Known),
    /// A field of true and false, which picks or counts and so converts nothing.
    Flags,
    Number(f64),
}

/// What to do to each operand first, and what the result is.
pub struct Outcome {
    pub conversions: [Scaling; 2],
    pub known: Known,
}

impl From<Known> for Outcome {
    fn from(known: Known) -> Self {
        Self { conversions: [UNCHANGED; 2], known }
    }
}

fn is_near((a, b): Scaling, (c, d): Scaling) -> bool {
    (a - c).abs() <= 1e-9 * c.abs() && (b - d).abs() <= 1e-9 * d.abs().max(1.0)
}

/// The units that `scaling` takes values to, if it is exactly a common conversion.
fn converted_to(known: &Known, scaling: Scaling) -> Option<String> {
    let unit = known.unit()?;
    let families = FAMILIES.iter().filter(|family| family.iter().any(|member| member.is(&unit)));
    let fits = |to: &&Unit| {
        let is_exact = |(scale, offset)| is_near(scaling, (scale, if known.is_difference { 0.0 } else { offset }));
        unit.to(to).is_some_and(is_exact)
    };
    let bare = unit.without_factor();
    let units = families.flatten().chain([&bare]).find(fits)?.to_string();
    // The two are one unit, but a ratio of areas or of rain is not in grams.
    let is_of_masses = known.units.as_ref()?.contains('g');
    Some(if units == "g kg-1" && !is_of_masses { "1e-3".to_owned() } else { units })
}

/// After values are multiplied by `scale`, and `offset` is added.
pub fn scaled(known: Known, scale: f64, offset: f64) -> Known {
    let is_difference = known.is_difference && offset == 0.0;
    let Some(scaling) = known.scaling.map(|(before, added)| (before * scale, added * scale + offset)) else {
        return Known { is_difference, ..known };
    };
    // A change of sign, as of a flux that is counted upward, changes no unit.
    let is_signed = scaling.1 == 0.0 && (is_difference || !known.unit().is_some_and(|unit| unit.is_temperature()));
    let size = if is_signed { (scaling.0.abs(), 0.0) } else { scaling };
    let units = if is_near(size, UNCHANGED) { known.units.clone() } else { converted_to(&known, size) };
    match units {
        Some(units) => Known { is_difference, ..Known::stated(units) },
        None => Known { is_difference, scaling: Some(scaling), ..known.into_former() },
    }
}

/// `a` times `b` to the `power`.
pub fn product(a: &Known, b: &Known, power: i32) -> Known {
    let Some(remembered) = a.units.clone().or(b.units.clone()) else { return Known::default() };
    let unit = |known: &Known| if known.units.is_some() { known.unit() } else { Some(Unit::number(1.0)) };
    let Some(made) = unit(a).zip(unit(b)).and_then(|(a, b)| a.times(&b, power)) else {
        return Known::stated(remembered).into_former();
    };
    // What is made of a rate of warming is a change, too.
    let is_change = |it: &Known| it.is_difference || it.unit().is_some_and(|it| it.has_temperature() && it.is_rate());
    let known = Known { is_difference: is_change(a) || is_change(b), ..Known::stated(made) };
    if [a, b].iter().all(|it| it.units.is_some() && !it.is_former) { known } else { known.into_former() }
}

pub fn power(known: Known, exponent: f64) -> Known {
    let raised = |degree: i32| {
        let numerator = exponent * f64::from(degree);
        let is_whole = numerator.abs() < 100.0 && (numerator - numerator.round()).abs() < 1e-12;
        Unit::number(1.0).times(&known.unit().filter(|_| is_whole)?, numerator.round() as i32)?.root(degree)
    };
    match (1..=4).find_map(raised) {
        Some(unit) if known.is_former => Known { units: Some(unit.to_string()), ..known.into_former() },
        Some(unit) => Known { is_difference: known.is_difference, ..Known::stated(unit) },
        None => {
            Known { units: known.units.as_ref().map(|units| format!("({units})^{exponent}")), ..known }.into_former()
        }
    }
}

/// A ratio of two amounts of one kind is a plain number. A mass per area over metres is a density, though.
fn quotient(a: &Known, b: &Known) -> Result<Outcome> {
    let is_measure = |known: &Known| known.unit().is_some_and(|unit| !unit.is_number() && !unit.is_temperature());
    let is_density = |mass: &Known, depth: &Known| {
        let is = |known: &Known, units: &str| known.units.as_ref().is_some_and(|own| are_same(own, units));
        is(mass, "kg m-2") && is(depth, "m")
    };
    let is_ratio = is_measure(a) && is_measure(b) && !is_density(a, b) && !is_density(b, a);
    Ok(match if is_ratio { matched(a, b)? } else { None } {
        Some(Outcome { conversions, known }) => {
            Outcome { conversions, known: Known { is_former: known.is_former, scaling: None, ..Known::stated("1") } }
        }
        None => product(a, b, -1).into(),
    })
}

/// How to bring two fields to the same units, which are then those of the result. `None` if they measure different things.
fn matched(a: &Known, b: &Known) -> Result<Option<Outcome>> {
    let (Some(ours), Some(theirs)) = (&a.units, &b.units) else { return Ok(None) };
    let convert = |from: &Known, to: &Known| from.unit()?.to(&to.unit()?);
    let Some(conversion) = (if ours == theirs { Some(UNCHANGED) } else { convert(b, a) }) else { return Ok(None) };
    let has_difference = a.is_difference || b.is_difference;
    let conversion = if has_difference { (conversion.0, 0.0) } else { conversion };
    if let Some(doubt) = a.doubt().or(b.doubt()).filter(|_| conversion != UNCHANGED) {
        return Err(doubt.within(format_args!("cannot match the units `{ours}` and `{theirs}`")));
    }
    // A change that is added to a temperature takes the temperature's scale.
    let (leader, conversions) = match a.is_difference && !b.is_difference {
        true => (b, [(1.0 / conversion.0, 0.0), UNCHANGED]),
        false => (a, [UNCHANGED, conversion]),
    };
    let known = Known {
        units: leader.units.clone(),
        is_former: a.is_former || b.is_former,
        is_difference: a.is_difference && b.is_difference,
        scaling: None,
    };
    Ok(Some(Outcome { conversions, known }))
}

/// The same, for work that makes sense only on like things. `None` if nothing is known against using the numbers as
/// they are.
fn matched_if_known(a: &Known, b: &Known) -> Result<Option<Outcome>> {
    let outcome = matched(a, b)?;
    let stated = |known: &Known| known.unit().filter(|_| !known.is_former);
    let Some((ours, theirs)) = stated(a).zip(stated(b)).filter(|_| outcome.is_none()) else { return Ok(outcome) };
    // Empirical formulas add a share, such as humidity, to anything.
    if ours.is_number() != theirs.is_number() {
        return Ok(None);
    }
    let [first, second] = [a, b].map(|known| known.units.as_deref().unwrap_or_default());
    let mut error = error!("cannot match the units `{first}` and `{second}`: they measure different things");
    if ours.is_rate() != theirs.is_rate() {
        error = error.help("to turn a rate into an amount, sum it over time, as with resample(\"1D\").sum()");
    }
    Err(error.help("if the numbers are meant as they are, remove the units of one, with assign_attrs(#{units: ()})"))
}

/// Of a result whose cells are those of one operand or the other.
pub fn either(a: Side, b: Side) -> Result<Outcome> {
    Ok(match (a, b) {
        (Side::Field(a), Side::Field(b)) if a.units.is_some() && b.units.is_some() => {
            matched_if_known(&a, &b)?.unwrap_or_else(|| a.into_former().into())
        }
        (Side::Field(a), Side::Field(b)) => if a.units.is_some() { a } else { b }.into_former().into(),
        (Side::Field(only), _) | (_, Side::Field(only)) => Known { scaling: None, ..only }.into(),
        _ => Known::default().into(),
    })
}

fn sum(a: Known, b: Known, sign: f64) -> Result<Outcome> {
    let Some(mut outcome) = matched_if_known(&a, &b)? else {
        return Ok(Known { is_difference: false, ..if a.units.is_some() { a } else { b }.into_former() }.into());
    };
    if sign > 0.0 && outcome.conversions[1].1 != 0.0 {
        let [ours, theirs] = [&a, &b].map(|it| it.units.clone().unwrap_or_default());
        return Err(error!("cannot add a temperature in `{theirs}` to one in `{ours}`, since either may be a change")
            .help("give a change the attribute units_metadata: \"temperature: difference\"")
            .help("if both are readings, bring them to one scale with convert_units()"));
    }
    let known = &mut outcome.known;
    let weight = match (a.scaling, b.scaling) {
        _ if a.is_difference != b.is_difference => {
            if a.is_difference { &b } else { &a }.scaling.filter(|it| it.1 == 0.0).map(|it| it.0)
        }
        (Some((ours, 0.0)), Some((theirs, 0.0))) => Some(ours + sign * theirs),
        _ => None,
    };
    // In `a + b - c` one temperature is left over, and in `a - b` none.
    let cancels = sign < 0.0 && a.is_difference == b.is_difference && weight.is_none_or(|weight| weight.abs() < 1e-9);
    known.is_difference |= cancels;
    known.scaling = weight.filter(|_| !cancels).map(|weight| (weight, 0.0));
    // Weights that add up to 1 make a mean.
    known.is_former &= a.is_difference != b.is_difference || !known.scaling.is_some_and(|it| is_near(it, UNCHANGED));
    Ok(outcome)
}

pub fn of_binary(op: Binary, a: Side, b: Side) -> Result<Outcome> {
    use Binary::*;
    use Side::{Field, Flags, Number};
    let known = match (op, a, b) {
        (Add, Field(a), Field(b)) => return sum(a, b, 1.0),
        (Subtract, Field(a), Field(b)) => return sum(a, b, -1.0),
        (Maximum | Minimum | Fmax | Fmin | Hypot | Modulo | Fmod, a, b) => return either(a, b),
        (_, Field(a), Field(b)) if op.compares() || matches!(op, Atan2 | FloorDivide) => {
            let outcome = if op == FloorDivide { matched(&a, &b)? } else { matched_if_known(&a, &b)? };
            let conversions = outcome.map_or([UNCHANGED; 2], |outcome| outcome.conversions);
            return Ok(Outcome { conversions, known: Known::default() });
        }
        (Multiply, Field(a), Field(b)) => product(&a, &b, 1),
        (Divide, Field(a), Field(b)) => return quotient(&a, &b),
        (Add, Field(it), Number(number)) | (Add, Number(number), Field(it)) => scaled(it, 1.0, number),
        (Subtract, Field(it), Number(number)) => scaled(it, 1.0, -number),
        (Subtract, Number(number), Field(it)) => scaled(it, -1.0, number),
        (Multiply, Field(it), Number(number)) | (Multiply, Number(number), Field(it)) => scaled(it, number, 0.0),
        (Divide, Field(it), Number(number)) => scaled(it, 1.0 / number, 0.0),
        (Divide, Number(1.0), Field(it)) => power(it, -1.0),
        (Divide, _, Field(it)) => power(it, -1.0).into_former(),
        (Power, Field(it), Number(exponent)) => power(it, exponent),
        (Multiply | Divide, Field(it), Flags) | (Multiply, Flags, Field(it)) | (Copysign, Field(it), _) => it,
        (Add | Subtract | Power | FloorDivide, Field(it), _) | (Add | Subtract | Power, _, Field(it)) => {
            it.into_former()
        }
        _ => Known::default(),
    };
    Ok(known.into())
}

/// For an `op` that changes what a field is.
pub fn of_unary(op: Unary, known: Known) -> Known {
    let is_in = |units: &str| known.unit().zip(Unit::parse(units)).is_some_and(|(ours, other)| ours.is(&other));
    match op {
        Unary::Square => power(known, 2.0),
        Unary::Sqrt => power(known, 0.5),
        Unary::Cbrt => power(known, 1.0 / 3.0),
        Unary::Degrees if !known.is_former && is_in("rad") => Known::stated("degree"),
        Unary::Radians if !known.is_former && is_in("degree") => Known::stated("rad"),
        // One of these may undo another, as after a correction of rain in its logarithm.
        Unary::Log | Unary::Log2 | Unary::Log10 | Unary::Log1p | Unary::Exp | Unary::Exp2 | Unary::Expm1
            if !known.unit().is_some_and(|unit| unit.is_number()) =>
        {
            known.into_former()
        }
        _ => Known::default(),
    }
}
