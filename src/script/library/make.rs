//! Making fields and datasets.

use std::sync::Arc;

use rhai::{Dynamic, Map};

use crate::Data;
use crate::array::time::{Calendar, Frequency, HOUR, Time};
use crate::base::{Error, Result, Within, bail, budget, error};
use crate::convert::{FromScript, peek, unnamed};
use crate::field::axis::{Role, is_in_degrees, turned};
use crate::field::combine::{self, Part};
use crate::field::{Attr, Attrs, DType, Dataset, Field, Labelled, Name, Scalar, Values, Variable, align, compute};
use crate::function::{Call, Topic, define, give};
use crate::options::Literal::Text;
use crate::options::option;

pub const TOPIC: Topic = Topic {
    title: "Make",
    functions: &[
        define(
            "field(values, options?)",
            "A field from a number or nested arrays, in which `()` is missing. Text along a time dimension is read as dates.",
            r#"field([[1, 2], [3, 4]], #{dims: ["y", "x"], coords: #{x: [10, 20]}}).sel(#{x: 20}).values() => [2, 4]"#,
            field,
        ).options(1..=1, &[option("dims", "the names of the dimensions"), option("coords", "a map of coordinates"), option("name", "the field's name"), option("attrs", "a map of attributes")])
        .aka("DataArray array"),
        define(
            "dataset(fields, options?)",
            "A dataset from a map of fields, whose grids must match.",
            "dataset(#{a: field([1, 2]), b: field([3, 4])}).variables => [\"a\", \"b\"]",
            dataset,).options(1..=1, &[option("coords", "a map of coordinates"), option("attrs", "a map of attributes")]),
        define(
            "concat(list, dim)",
            "Joins fields or datasets in the order given, along a dimension that they have or a new one. All else \
             must agree.",
            r#"concat([sample().t2m, sample().t2m + 1], "member").shape => [2, 8, 3, 4]"#,
            concat,).aka("cat concatenate stack"),
        define(
            "merge(list, other?)",
            "One dataset from datasets and named fields. A variable that occurs twice must be equal.",
            r#"merge([sample().rain, sample().t2m]).variables => ["rain", "t2m"]"#,
            |call| {
                let mut items = call.get::<Vec<Data>>(0)?;
items.extend(call.optional::<Vec<Data>>(1)?.unwrap_or_default());
give(combine::merge(&parts(items)?)?)
            },
        ),
        define(
            "date_range(start, end, freq?, options?)",
            "Times from `start` to `end` inclusive, or `end` of them if it is a number.",
            r#"date_range("2020-01-31", 2, "ME").values() => [2020-01-31T00:00:00, 2020-02-29T00:00:00]"#,
            date_range,
        ).options(1..=3, &[option("freq", "a pandas frequency").or(Text("1D")).also_argument(2), option("periods", "the number of times, in place of `end`"), option("end", "the last time"), option("calendar", "a CF calendar, by default that of `start`")])
        .aka("cftime_range settaxis"),
        define(
            "arange(start, stop?, step?)",
            "Evenly spaced numbers that end before `stop`. With one argument they start at 0.",
            "arange(0, 1, 0.25).values() => [0.0, 0.25, 0.5, 0.75]",
            arange,
        )
        .aka("seq"),
        define(
            "linspace(start, stop, count)",
            "`count` evenly spaced numbers, with both ends.",
            "linspace(0, 1, 3).values() => [0.0, 0.5, 1.0]",
            |call| {
                let start: f64 = call.get(0)?;
let stop: f64 = call.get(1)?;
let count: usize = call.get(2)?;
                budget::reserve(count.saturating_mul(8))?;
                let step = (stop - start) / count.saturating_sub(1).max(1) as f64;
                let at = |nth: usize| if nth > 0 && nth + 1 == count { stop } else { start + nth as f64 * step };
                give(unnamed(Values::vector((0..count).map(at).collect()))?)
            },
        ),
        define(
            "full_like(field, value)",
            "One value on the grid of a field.",
            "full_like(field([5, 6]), 1).values() => [1, 1]",
            |call| {
                let grid = call.get::<Field>(0)?;
                give(Field { variable: Field::from(call.get::<Scalar>(1)?).variable.broadcast(&grid.sizes())?, ..grid })
            },
        )
        .aka("zeros_like ones_like const"),
        define(
            "sample()",
            "A small dataset to try things on: `t2m` and `rain`, every 6 hours for two days, on 3 by 4 cells.",
            "sample().sizes => #{lat: 3, lon: 4, time: 8}",
            |_| give(sample()?),
        )
        .aka("tutorial example"),
    ],
};

fn parts(items: Vec<Data>) -> Result<Vec<Part>> {
    items.into_iter().enumerate().map(|(nth, item)| Ok((format!("item {nth}"), item.into_dataset()?))).collect()
}

fn field(call: &Call) -> Result<Dynamic> {
    let options = call.options()?;
    let mut field = call.get::<Field>(0)?;
    let coords = options.get::<Map>("coords")?.unwrap_or_default();
    let only_coord = || {
        (field.dims().len() == 1 && coords.len() == 1).then(|| coords.keys().map(|dim| dim.as_str().into()).collect())
    };
    if let Some(dims) = options.get::<Vec<Name>>("dims")?.or_else(only_coord) {
        field = Variable::new(dims, field.data().clone())?.with_attrs(field.variable.attrs.clone()).into();
    }
    field.name = options.get("name")?.or(field.name);
    let attrs = options.get("attrs")?.unwrap_or_else(|| (*field.variable.attrs).clone());
    give(with_coords(Data::Field(field), &coords)?.with_attrs(attrs))
}

fn dataset(call: &Call) -> Result<Dynamic> {
    let options = call.options()?;
    let data = Data::Dataset(with_fields(Dataset::default(), &call.get(0)?)?);
    let data = with_coords(data, &options.get("coords")?.unwrap_or_default())?;
    give(data.with_attrs(options.get("attrs")?.unwrap_or_default()))
}

fn concat(call: &Call) -> Result<Dynamic> {
    let items = call.get::<Vec<Data>>(0)?;
    let dim = call.get::<String>(1)?;
    if items.iter().all(|item| matches!(item, Data::Field(_))) {
        return give(combine::concat_fields(&call.get::<Vec<Field>>(0)?, &dim)?);
    }
    give(combine::concat(&parts(items)?, &dim)?)
}

/// Dates written as text become times, where they label a time axis.
pub(super) fn as_labels(name: &str, values: Values) -> Result<Values> {
    if values.dtype() != DType::Text || !Role::Time.has_usual_name(name) {
        return Ok(values);
    }
    let times = values.scalars().map(|text| text.as_time(Calendar::Standard).map(Scalar::Time));
    Values::from_scalars(values.shape(), &times.collect::<Result<Vec<_>>>()?)
}

/// Latitudes and longitudes that were only rounded, or changed their convention, keep their cells and attributes.
fn relabelled(data: &Data, dim: &str, new: Variable) -> Result<Variable> {
    let is_alike = |old: &&Variable| is_in_degrees(dim, old) && old.shape() == new.shape() && new.dtype().is_numeric();
    let Some(old) = data.labels(dim).filter(|_| new.bounds.is_none()).filter(is_alike) else { return Ok(new) };
    let [before, after] = [old.data.load()?.to_f64()?, new.data.load()?.to_f64()?];
    let step = before.windows(2).map(|pair| turned(pair[1] - pair[0]).abs()).fold(1.0, f64::min);
    if !before.iter().zip(after).all(|(before, after)| turned(after - before).abs() <= 0.1 * step) {
        return Ok(new);
    }
    let mut attrs = (*old.attrs).clone();
    if new.text_attr("units").is_some() {
        attrs.extend((*new.attrs).clone());
    }
    Ok(old.relabelled(new.data).with_attrs(attrs))
}

pub(super) fn with_coords(data: Data, coords: &Map) -> Result<Data> {
    let coord = |data: &Data, name: &str, value: &Dynamic| {
        let sizes = data.sizes();
        let is_dim = sizes.contains_key(name) || value.is_array() && matches!(data, Data::Dataset(_));
        match peek::<Field>(value) {
            // New labels take the place of the old, so the two need not match.
            Some(field) if is_dim && field.dims().len() == 1 => {
                let new_name = |dim: &Name| if field.variable.has_dim(dim) { name.into() } else { dim.clone() };
                relabelled(data, name, field.variable.loaded()?.renamed_dims(new_name)?)
            }
            Some(field) => Ok(align::onto(data, &field)?.variable),
            None => match as_labels(name, Values::from_script(value)?)? {
                values if values.shape().is_empty() && !is_dim => Variable::new([], values),
                values if is_dim => {
                    let attrs = data.labels(name).map(|old| old.attrs.clone()).unwrap_or_default();
                    relabelled(data, name, Variable::along(&name.into(), values)?.with_attrs(attrs))
                }
                _ => Err(error!("there is no dimension of that name")
                    .help("name the dimensions, as in field(values, #{dims: [\"time\"]})")),
            },
        }
    };
    let assign = |data: &Data, name: &str, value| {
        let data = match data {
            Data::Dataset(dataset) if dataset.variables.contains_key(name) => {
                Data::Dataset(dataset.without(&[name.into()])?)
            }
            _ => data.clone(),
        };
        let coord = coord(&data, name, value)?;
        let mut assigned = data.assign_coord(name, coord.clone())?;
        // New bounds take the place of those that a dataset lists.
        if let (Data::Dataset(dataset), Some((name, bounds))) = (&mut assigned, coord.bounds.as_deref())
            && dataset.variables.get(name).is_some_and(|held| held.dims == bounds.dims)
        {
            Arc::make_mut(&mut dataset.variables)[name] = bounds.clone();
        }
        Ok::<_, Error>(assigned)
    };
    coords
        .iter()
        .try_fold(data, |data, (name, value)| assign(&data, name, value).within(|| format!("coordinate `{name}`")))
}

pub(super) fn with_fields(dataset: Dataset, fields: &Map) -> Result<Dataset> {
    let add = |dataset: Dataset, name: &str, value| {
        dataset.with_field(name, &Field::from_script(value).within(|| format!("variable `{name}`"))?)
    };
    fields.iter().try_fold(dataset, |dataset, (name, value)| add(dataset, name, value))
}

fn date_range(call: &Call) -> Result<Dynamic> {
    let options = call.options()?;
    let start: Scalar = call.get(0)?;
    let own = if let Scalar::Time(time) = start { time.calendar() } else { Calendar::Standard };
    let calendar = options.get::<String>("calendar")?.map_or(Ok(own), |name| name.parse())?;
    let frequency: Frequency = options.value::<String>("freq")?.parse()?;
    let (count, end) = match call.unless_options::<Scalar>(1)?.or(options.get("periods")?).or(options.get("end")?) {
        Some(Scalar::Int(count)) => (count.max(0) as usize, i64::MAX),
        Some(end) => (usize::MAX, end.as_time(calendar)?.micros()),
        None => bail!("date_range() needs an end or a number of periods"),
    };
    let start = start.as_time(calendar)?;
    // A frequency of months or weeks starts at its first anchor on or after `start`.
    let mut first = match frequency {
        Frequency::Fixed(_) => start,
        _ => frequency.single().floor(start)?.plus(start.since_midnight())?,
    };
    if first.micros() < start.micros() {
        first = frequency.single().after(first, 1)?;
    }
    let mut times = Vec::new();
    while times.len() < count {
        let time = frequency.after(first, times.len() as i64)?.micros();
        if time > end {
            break;
        }
        budget::checkpoint().and_then(|()| budget::reserve(times.len() * 8))?;
        times.push(time);
    }
    let axis = Variable::along(&"time".into(), Values::times(&[times.len()], times, calendar))?;
    give(Field::from(axis.clone()).assign_coord("time", axis)?.named("time"))
}

fn arange(call: &Call) -> Result<Dynamic> {
    let first: f64 = call.get(0)?;
    let (start, stop) = match call.optional(1)? {
        Some(stop) => (first, stop),
        None => (0.0, first),
    };
    let step: f64 = call.optional(2)?.unwrap_or(1.0);
    let count = ((stop - start) / step).ceil();
    if !count.is_finite() {
        bail!("there is no end to the steps of {step} from {start} to {stop}");
    }
    budget::reserve((count as usize).saturating_mul(16))?;
    let numbers = unnamed(Values::vector((0..count as usize).map(|nth| start + nth as f64 * step).collect()))?;
    give(if call.args.iter().all(Dynamic::is_int) { numbers.cast(DType::Int)? } else { numbers })
}

fn sample() -> Result<Dataset> {
    use crate::kernel::Binary::Add;
    let attrs = |pairs: &[(&str, &str)]| {
        pairs.iter().map(|(key, text)| (key.to_string(), Attr::from(*text))).collect::<Attrs>()
    };
    let part = |dim: &str, labels: Values, units: &[(&str, &str)], values: &[f64]| {
        let labels = Variable::along(&dim.into(), labels)?.with_attrs(attrs(units));
        Field::from(Variable::along(&dim.into(), Values::vector(values.to_vec()))?).assign_coord(dim, labels)
    };
    let start = Time::parse("2020-01-01", Calendar::Standard)?.micros();
    let times = Values::times(&[8], (0..8).map(|nth| start + nth * 6 * HOUR).collect(), Calendar::Standard);
    let variable = |by_time: [f64; 8], by_lat: [f64; 3], by_lon: [f64; 4], meaning: &[(&str, &str)]| {
        let lat = part("lat", Values::vector(vec![0.0, 30.0, 60.0]), &[("units", "degrees_north")], &by_lat)?;
        let lon = part("lon", Values::vector(vec![0.0, 90.0, 180.0, 270.0]), &[("units", "degrees_east")], &by_lon)?;
        let sum = compute::binary(Add, compute::binary(Add, part("time", times.clone(), &[], &by_time)?, lat)?, lon)?;
        Ok::<_, Error>(Field { variable: sum.variable.with_attrs(attrs(meaning)), ..sum })
    };
    let rising = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0];
    let t2m = variable(
        rising,
        [300.0, 290.0, 270.0],
        [0.0, 1.0, 2.0, 1.0],
        &[("long_name", "2 m temperature"), ("units", "K")],
    )?;
    let rain = variable(
        [0.0, 2.0, 4.0, 0.0, 0.0, 0.0, 1.0, 5.0],
        [0.0; 3],
        [0.0; 4],
        &[("long_name", "rain"), ("units", "mm")],
    )?;
    Dataset::default().with_field("t2m", &t2m)?.with_field("rain", &rain)
}
