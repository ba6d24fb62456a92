//! Element-wise work on fields: broadcasting by name, and numpy's rules for plain numbers.

use std::sync::Arc;

use crate::array::time::{DatePart, parse_duration};
use crate::array::{DType, Scalar, Values};
use crate::base::{Result, error};
use crate::field::model::select::sorted_order;
use crate::field::model::{Field, Labelled, Name, Sizes, Variable, Variables, align, no_attrs, units};
use crate::kernel::{Binary, Op, Unary};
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

/// A grid's dimensions and coordinates, and each field in its order.
type OnOneGrid = (Arc<[Name]>, Arc<Variables>, Vec<Plan>);

fn joint_grid(fields: &[&Field]) -> Result<OnOneGrid> {
    let Some(first) = fields.first() else { return Ok(Default::default()) };
    let same = |field: &&Field| {
        Arc::ptr_eq(&field.coords, &first.coords) && field.dims() == first.dims() && field.shape() == first.shape()
    };
    if fields.iter().all(same) {
        return Ok((
            first.variable.dims.clone(),
            first.coords.clone(),
            fields.iter().map(|field| field.data().clone()).collect(),
        ));
    }
    let mut grid = Grid { sizes: first.sizes(), coords: first.coords.clone() };
    let mut aligned = vec![first.variable.clone()];
    for field in &fields[1..] {
        let field = align::onto(&grid, *field)?;
        grid.add(&field)?;
        aligned.push(field.variable);
    }
    let dims: Arc<[Name]> = grid.sizes.into_keys().collect();
    let plans = aligned.iter().map(|variable| Ok(variable.arranged(dims.clone())?.data)).collect::<Result<_>>()?;
    Ok((dims, grid.coords, plans))
}

/// The name that all of `fields` have, if there is one.
fn shared_name(fields: &[&Field]) -> Option<Name> {
    fields.first()?.name.clone().filter(|name| fields.iter().all(|field| field.name() == Some(name)))
}

/// Each of `fields` on the dimensions of all, with length 1 on those that it lacks. Their coordinates are those of all.
pub fn on_one_grid<const N: usize>(fields: [&Field; N]) -> Result<[Field; N]> {
    let (dims, coords, plans) = joint_grid(&fields)?;
    Ok(std::array::from_fn(|nth| Field {
        name: shared_name(&fields),
        variable: Variable { dims: dims.clone(), data: plans[nth].clone(), attrs: no_attrs(), encoding: no_attrs() },
        coords: coords.clone(),
    }))
}

/// The dimensions and coordinates that several fields add up to.
#[derive(Clone)]
struct Grid {
    sizes: Sizes,
    coords: Arc<Variables>,
}

impl Grid {
    /// As in xarray, a scalar coordinate gives way to an axis, and goes if two fields disagree on it.
    fn add(&mut self, field: &Field) -> Result<()> {
        self.sizes.extend(field.variable.sizes());
        for (name, theirs) in field.coords.iter() {
            match self.coords.get(name) {
                Some(ours) if !ours.dims.is_empty() => {}
                Some(ours) if theirs.dims.is_empty() && ours.same_values(theirs)? => {}
                Some(_) if theirs.dims.is_empty() => drop(Arc::make_mut(&mut self.coords).shift_remove(name)),
                _ => drop(Arc::make_mut(&mut self.coords).insert(name.clone(), theirs.clone())),
            }
        }
        let shadowed = |name: &Name, coord: &Variable| coord.dims.is_empty() && self.sizes.contains_key(name);
        if self.coords.iter().any(|(name, coord)| shadowed(name, coord)) {
            Arc::make_mut(&mut self.coords).retain(|name, coord| !shadowed(name, coord));
        }
        Ok(())
    }
}

impl Labelled for Grid {
    fn coords(&self) -> &Arc<Variables> {
        &self.coords
    }

    fn sizes(&self) -> Sizes {
        self.sizes.clone()
    }

    fn data_plans(&self) -> Vec<Plan> {
        Vec::new()
    }

    fn rebuild(&self, coords: Variables, _: impl FnMut(&Variable) -> Result<Variable>) -> Result<Self> {
        Ok(Self { sizes: self.sizes.clone(), coords: Arc::new(coords) })
    }
}

/// `op` on `operands`, broadcast by name in the order of `lead`. The result has no attributes.
fn apply_led(op: Op, operands: &[Operand], lead: &[usize]) -> Result<Field> {
    let fields: Vec<&Field> = lead.iter().filter_map(|&nth| operands[nth].field()).collect();
    let (dims, coords, plans) = joint_grid(&fields)?;
    let values = if op == Op::Where { &operands[1..] } else { operands };
    let beside = values.iter().find_map(Operand::field).map(Field::dtype);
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
    Ok(Field { name, variable: Variable { dims, data, attrs: no_attrs(), encoding: no_attrs() }, coords })
}

/// Arithmetic changes what a field means, so the result has no attributes, except that a sum or
/// difference of fields in the same units keeps those units.
pub fn binary(op: Binary, a: impl Into<Operand>, b: impl Into<Operand>) -> Result<Field> {
    let a = a.into();
    let b = b.into();
    if let (Binary::Add | Binary::Subtract, DType::Time(_), Operand::Plain(Scalar::Text(text))) = (op, a.dtype(), &b)
        && let Ok(micros) = parse_duration(text)
    {
        return a.into_field().unary(Unary::Later(if op == Binary::Add { micros } else { -micros }));
    }
    let units = |operand: &Operand| operand.field().and_then(|field| field.variable.attrs.get("units").cloned());
    let keeps_units = matches!(op, Binary::Add | Binary::Subtract | Binary::Hypot | Binary::Maximum | Binary::Minimum);
    let shared = keeps_units.then(|| units(&a).filter(|ours| units(&b).as_ref() == Some(ours))).flatten();
    let differences = [&a, &b].map(|operand| operand.field().is_some_and(Field::is_difference));
    let mut result = apply_led(Op::Binary(op), &[a, b], &[0, 1])?;
    if let Some(units) = shared {
        result.variable.attrs = Arc::new([("units".to_owned(), units)].into());
        if differences == [true; 2] || op == Binary::Subtract && differences == [false; 2] {
            result = result.into_difference();
        }
    }
    Ok(result)
}

/// numpy's `where`.
pub fn choose(condition: impl Into<Operand>, yes: impl Into<Operand>, no: impl Into<Operand>) -> Result<Field> {
    apply_led(Op::Where, &[condition.into(), yes.into(), no.into()], &[0, 1, 2])
}

#[doc(hidden)]
impl Field {
    pub fn unary(&self, op: Unary) -> Result<Field> {
        let mut result = self.with_data(Plan::elementwise(Op::Unary(op), &[self.data()])?);
        if !op.keeps_units() {
            result.variable.attrs = no_attrs();
        }
        Ok(result)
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
        let other = other.into();
        if let (Some(ours), Some(theirs)) =
            (self.variable.text_attr("units"), other.field().and_then(|it| it.variable.text_attr("units")))
            && units::conversion(theirs, ours).is_ok_and(|conversion| conversion != (1.0, 0.0))
        {
            return Err(
                error!("values in `{theirs}` cannot fill a field in `{ours}`").help("use convert_units() first")
            );
        }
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
        Ok(self.lend_meaning(limits.try_fold(self.clone(), |field, (op, limit)| binary(op, field, limit))?))
    }

    /// The field in the units `to`. `from` stands in for its `units` attribute.
    pub fn convert_units(&self, to: &str, from: Option<&str>) -> Result<Field> {
        let help = "say what they are, as in convert_units(\"degC\", \"K\"); arithmetic drops a field's units";
        let from =
            from.or(self.variable.text_attr("units")).ok_or_else(|| error!("the field has no units").help(help))?;
        let (scale, offset) = if from == to { (1.0, 0.0) } else { units::conversion(from, to)? };
        let offset = if self.is_difference() { 0.0 } else { offset };
        let mut converted = self.clone();
        if (scale, offset) != (1.0, 0.0) {
            converted = self.lend_meaning(binary(Binary::Add, binary(Binary::Multiply, self, scale)?, offset)?);
        }
        let attrs = Arc::make_mut(&mut converted.variable.attrs);
        attrs.shift_remove("actual_range");
        attrs.insert("units".to_owned(), to.into());
        Ok(converted)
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

    pub fn without_meaning(mut self) -> Field {
        self.variable.attrs = no_attrs();
        self
    }

    /// A part of each time: integers, or floats if one may be missing. Seasons are names.
    pub fn date_part(&self, part: DatePart) -> Result<Field> {
        let numbers = self.unary(Unary::Part(part))?;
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
