//! Element-wise work on fields: broadcasting by name, and numpy's rules for plain numbers.

use std::sync::Arc;

use super::joint::{joint_grid, shared_name};
use super::units::{Outcome, Side, either, of_binary, of_unary};
use crate::array::time::{DatePart, parse_duration};
use crate::array::{DType, Scalar, Values};
use crate::base::{Result, error};
use crate::field::model::select::sorted_order;
use crate::field::model::units::{Known, Scaling, Unit, conversion};
use crate::field::model::{FORMER_GRID, Field, Variable, no_attrs};
use crate::kernel::{Binary, Op, Special, Unary};
use crate::plan::Plan;

/// A field, or a plain value. A plain number takes the precision of the field beside it.
#[derive(Clone, Debug)]
pub enum Operand {
    Field(Field),
    Plain(Scalar),
}

impl From<&Field> for Operand {
    fn from(field: &Field) -> Self {
        Self::Field(field.clone())
    }
}

impl From<Field> for Operand {
    fn from(field: Field) -> Self {
        Self::Field(field)
    }
}

impl From<Scalar> for Operand {
    fn from(scalar: Scalar) -> Self {
        Self::Plain(scalar)
    }
}

impl From<f64> for Operand {
    fn from(number: f64) -> Self {
        Self::Plain(Scalar::Float(number))
    }
}

impl Operand {
    pub fn field(&self) -> Option<&Field> {
        if let Self::Field(field) = self { Some(field) } else { None }
    }

    pub fn into_field(self) -> Field {
        match self {
            Self::Field(field) => field,
            Self::Plain(scalar) => scalar.into(),
        }
    }

    fn dtype(&self) -> DType {
        match self {
            Self::Field(field) => field.dtype(),
            Self::Plain(scalar) => scalar.dtype(),
        }
    }

    fn side(&self) -> Side {
        match self {
            Self::Field(field) if field.dtype() == DType::Bool => Side::Flags,
            // Practical salinity has the same numbers in `1` as in `1e-3`.
            Self::Field(field)
                if field.variable.text_attr("units") == Some("1") && field.variable.is_titled("salinity") =>
            {
                Side::Field(Known::stated("1e-3"))
            }
            Self::Field(field) => Side::Field(field.variable.known()),
            Self::Plain(scalar) => scalar.as_f64().map_or(Side::Flags, Side::Number),
        }
    }

    /// An amount for each month matches one for each day by the length of its own month.
    fn by_months_like(self, other: &Self) -> Result<Self> {
        let months = |it: &Self| Some(it.field()?.variable.known()).filter(|it| !it.is_former)?.unit();
        let Some((ours, theirs)) = months(&self).zip(months(other)) else { return Ok(self) };
        if ours.power_of_months() == theirs.power_of_months() || ours.to(&theirs).is_none() {
            return Ok(self);
        }
        let field = self.into_field();
        let lengths = field.month_lengths(ours.power_of_months() - theirs.power_of_months())?;
        let scaled = lengths.map(|it| apply_led(Op::Binary(Binary::Multiply), &[(&field).into(), it.into()], &[0, 1]));
        Ok(field.lend_meaning(scaled.transpose()?.unwrap_or_else(|| field.clone())).into())
    }

    fn converted(self, (scale, offset): Scaling) -> Result<Self> {
        let mut converted = self;
        for (op, number, neutral) in [(Binary::Multiply, scale, 1.0), (Binary::Add, offset, 0.0)] {
            if number != neutral {
                converted = apply_led(Op::Binary(op), &[converted, number.into()], &[0, 1])?.into();
            }
        }
        Ok(converted)
    }
}

/// The sides of work on like things. A rate counts as the amount beside it where the two have the same numbers.
fn like_sides(a: &Operand, b: &Operand) -> Result<[Side; 2]> {
    let mut sides = [a.side(), b.side()];
    let [Side::Field(first), Side::Field(second)] = &mut sides else { return Ok(sides) };
    let (rate, amount) =
        if first.unit().is_some_and(|unit| unit.is_rate()) { (first, second) } else { (second, first) };
    let Some((from, to)) = rate.unit().zip(amount.unit()).filter(|(from, to)| from.is_rate() && !to.is_rate()) else {
        return Ok(sides);
    };
    for field in [a, b].into_iter().filter_map(Operand::field) {
        if field.has_steps_that_equate(&from, &to)? {
            rate.units.clone_from(&amount.units);
            break;
        }
    }
    Ok(sides)
}

/// A plain value in the type that suits a field of type `beside`.
fn suited(scalar: &Scalar, beside: Option<DType>, rank: usize) -> Result<Plan> {
    let shape = vec![1; rank];
    let fits = |number: f64| (number as f32).is_normal() || !number.is_normal();
    let values = match (beside, scalar.as_f64()) {
        (Some(DType::F32), Some(number)) if fits(number) => Values::new(&shape, vec![number as f32]),
        (Some(dtype @ (DType::Time(_) | DType::Text)), _) if scalar.is_missing() => Values::blank(dtype, &shape)?,
        (Some(DType::Time(calendar)), None) => Values::from(Scalar::Time(scalar.as_time(calendar)?)).reshaped(&shape),
        _ => Values::from(scalar.clone()).reshaped(&shape),
    };
    Ok(values.into())
}

/// `op` on `operands`, broadcast by name in the order of `lead`. The result has lost their meaning.
fn apply_led(op: Op, operands: &[Operand], lead: &[usize]) -> Result<Field> {
    let fields: Vec<&Field> = lead.iter().filter_map(|&nth| operands[nth].field()).collect();
    let (dims, coords, plans) = joint_grid(&fields)?;
    let values = if op == Op::Where { &operands[1..] } else { operands };
    let beside = values.iter().find_map(Operand::field).map(Field::dtype).filter(|_| !matches!(op, Op::Special(_)));
    let mut placed: Vec<Option<Plan>> = vec![None; operands.len()];
    for (&nth, plan) in lead.iter().filter(|&&nth| operands[nth].field().is_some()).zip(plans) {
        placed[nth] = Some(plan);
    }
    let plan = |(placed, operand): (Option<Plan>, &Operand)| match (placed, operand) {
        (_, Operand::Plain(scalar)) => suited(scalar, beside, dims.len()),
        (placed, Operand::Field(field)) => Ok(placed.unwrap_or_else(|| field.data().clone())),
    };
    let plans: Vec<Plan> = placed.into_iter().zip(operands).map(plan).collect::<Result<_>>()?;
    let data = Plan::elementwise(op, &plans.iter().collect::<Vec<_>>())?;
    let name = shared_name(&fields);
    let result = Field { name, variable: Variable::bare(dims, data), coords };
    Ok(if matches!(op, Op::Special(_)) { result } else { result.along_as(values.iter().filter_map(Operand::field)) })
}

/// Arithmetic changes what a field means, so the result has no attributes but those of its units.
pub fn binary(op: Binary, a: impl Into<Operand>, b: impl Into<Operand>) -> Result<Field> {
    let a = a.into();
    let b = b.into();
    if let (Binary::Add | Binary::Subtract, DType::Time(_), Operand::Plain(Scalar::Text(text))) = (op, a.dtype(), &b)
        && let Ok(micros) = parse_duration(text)
    {
        return a.into_field().unary(Unary::Later(if op == Binary::Add { micros } else { -micros }));
    }
    let b = if op == Binary::Multiply { b } else { b.by_months_like(&a)? };
    let is_product = matches!(op, Binary::Multiply | Binary::Divide);
    let [ours, theirs] = if is_product { [a.side(), b.side()] } else { like_sides(&a, &b)? };
    let Outcome { conversions: [first, second], known } = of_binary(op, ours, theirs)?;
    Ok(apply_led(Op::Binary(op), &[a.converted(first)?, b.converted(second)?], &[0, 1])?.knowing(known))
}

pub fn special(function: Special, operands: &[Operand]) -> Result<Field> {
    apply_led(Op::Special(function), operands, &(0..operands.len()).collect::<Vec<_>>())
}

/// numpy's `where`.
pub fn choose(condition: impl Into<Operand>, yes: impl Into<Operand>, no: impl Into<Operand>) -> Result<Field> {
    let yes = yes.into();
    let no = no.into().by_months_like(&yes)?;
    let [ours, theirs] = like_sides(&yes, &no)?;
    let Outcome { conversions: [first, second], known } = either(ours, theirs)?;
    Ok(apply_led(Op::Where, &[condition.into(), yes.converted(first)?, no.converted(second)?], &[0, 1, 2])?
        .knowing(known))
}

#[doc(hidden)]
impl Field {
    pub fn unary(&self, op: Unary) -> Result<Field> {
        let mut result = self.with_data(Plan::elementwise(Op::Unary(op), &[self.data()])?);
        if let Unary::Later(micros) = op {
            result.variable.bounds = self.variable.bounds_when_later(micros)?;
        }
        Ok(if op.keeps_units() {
            result
        } else {
            let keeps_direction = !matches!(op, Unary::Abs | Unary::Sqrt);
            let result = result.without_meaning().along_as(keeps_direction.then_some(self).into_iter());
            result.knowing(of_unary(op, self.variable.known()))
        })
    }

    pub fn knowing(self, known: Known) -> Field {
        if known.units.is_none() && self.variable.attrs.is_empty() {
            return self;
        }
        Field { variable: self.variable.knowing(known), ..self }
    }

    /// Marks a temperature as a difference. Other quantities need no mark.
    pub fn into_difference(self) -> Field {
        let known = self.variable.known().into_difference();
        self.knowing(known)
    }

    /// This field in the units of `other`, if it is in others that convert.
    pub fn in_units_of(&self, other: &Field) -> Result<Field> {
        Ok(other.like_this(self.into())?.into_field())
    }

    /// `other` in the units of this field, if it is in others that convert.
    fn like_this(&self, other: Operand) -> Result<Operand> {
        let other = other.by_months_like(&self.into())?;
        let [ours, theirs] = like_sides(&self.into(), &other)?;
        let Outcome { conversions, .. } = either(ours, theirs)?;
        let converted =
            other.converted(if conversions[0].0 == 1.0 { conversions[1] } else { (1.0 / conversions[0].0, 0.0) })?;
        Ok(converted.field().map(|field| field.clone().without_meaning().into()).unwrap_or(converted))
    }

    pub fn cast(&self, dtype: DType) -> Result<Field> {
        Ok(self.with_data(self.data().cast(dtype)?))
    }

    /// `result`, which holds the same quantity as this field, with this field's name and attributes.
    pub fn lend_meaning(&self, mut result: Field) -> Field {
        result.name.clone_from(&self.name);
        result.variable.attrs = self.variable.attrs.clone();
        result
    }

    /// xarray's `where`: this field where `condition` holds, and `other` elsewhere.
    pub fn keep_where(&self, condition: impl Into<Operand>, other: impl Into<Operand>) -> Result<Field> {
        let other = self.like_this(other.into())?;
        Ok(self.lend_meaning(apply_led(Op::Where, &[condition.into(), self.into(), other], &[1, 0, 2])?))
    }

    pub fn fill_missing(&self, other: impl Into<Operand>) -> Result<Field> {
        if self.dtype() != self.dtype().nullable() {
            return Ok(self.clone());
        }
        self.keep_where(self.unary(Unary::NotNull)?, other)
    }

    pub fn clip(&self, low: Option<Operand>, high: Option<Operand>) -> Result<Field> {
        let mut limits =
            [(Binary::Maximum, low), (Binary::Minimum, high)].into_iter().filter_map(|(op, limit)| Some((op, limit?)));
        Ok(self.lend_meaning(
            limits.try_fold(self.clone(), |field, (op, limit)| binary(op, field, self.like_this(limit)?))?,
        ))
    }

    /// The field in the units `to`. `from` stands in for its `units` attribute.
    pub fn convert_units(&self, to: &str, from: Option<&str>) -> Result<Field> {
        let known = self.variable.known();
        if let Some(doubt) = known.doubt().filter(|_| from.is_none()) {
            return Err(doubt);
        }
        let help = "say what they are, as in convert_units(\"degC\", \"K\")";
        let from = from.or(known.units.as_deref()).ok_or_else(|| error!("the field has no units").help(help))?;
        let (scale, offset) = if from == to { (1.0, 0.0) } else { conversion(from, to)? };
        let mut converted = Operand::from(self).converted((scale, if known.is_difference { 0.0 } else { offset }))?;
        let months = |units: &str| Unit::parse(units).map_or(0, |unit| unit.power_of_months());
        if let Some(lengths) = self.month_lengths(months(from) - months(to))? {
            converted = apply_led(Op::Binary(Binary::Multiply), &[converted, lengths.into()], &[0, 1])?.into();
        }
        let mut converted = self.lend_meaning(converted.into_field());
        Arc::make_mut(&mut converted.variable.attrs).shift_remove("actual_range");
        Ok(converted.knowing(Known { is_difference: known.is_difference, ..Known::stated(to) }))
    }

    /// Whether each cell equals one of `wanted`, as `==` would find.
    pub fn is_in(&self, wanted: &Values) -> Result<Field> {
        let mut dtype = self.dtype();
        let mut scalars = Vec::new();
        for value in wanted.scalars().filter(|value| !value.is_missing()) {
            let suited = suited(&value, Some(self.dtype()), 0)?;
            dtype = dtype.common(suited.dtype())?;
            scalars.push(suited.load()?.get(0));
        }
        let table = match scalars.len() {
            0 => Values::blank(dtype, &[0])?,
            count => Unary::Cast(dtype).apply(&Values::from_scalars(&[count], &scalars)?)?,
        };
        let sorted = table.take(&[sorted_order(&table).into_iter().collect()]);
        Ok(self.with_data(self.data().cast(dtype)?.is_in(sorted)?).without_meaning())
    }

    /// What is computed from a wind that follows a former grid follows that grid too.
    pub(in crate::field) fn along_as<'a>(mut self, mut operands: impl Iterator<Item = &'a Field>) -> Field {
        let former = operands.find_map(|operand| operand.variable.attrs.get(FORMER_GRID));
        if let Some(former) = former.filter(|_| self.dtype() != DType::Bool) {
            Arc::make_mut(&mut self.variable.attrs).insert(FORMER_GRID.to_owned(), former.clone());
        }
        self
    }

    pub fn without_meaning(mut self) -> Field {
        self.variable.attrs = no_attrs();
        self
    }

    /// A part of each time: integers, or floats if one may be missing. Seasons are names.
    pub fn date_part(&self, part: DatePart) -> Result<Field> {
        let is_of_clock = matches!(part, DatePart::Hour | DatePart::Minute | DatePart::Second);
        let times = if is_of_clock { self.variable.clone() } else { self.variable.by_period()? };
        let numbers = self.with_data(times.data).unary(Unary::Part(part))?;
        if part == DatePart::Season {
            let name =
                |&season: &f64| Arc::<str>::from(if season.is_nan() { "" } else { DatePart::SEASONS[season as usize] });
            return Ok(numbers
                .with_data(Values::new(self.shape(), numbers.values()?.cells().iter().map(name).collect()).into()));
        }
        let complete =
            numbers.data().loaded().is_some_and(|values| !values.cells::<f64>().iter().any(|number| number.is_nan()));
        if complete { numbers.cast(DType::Int) } else { Ok(numbers) }
    }
}
