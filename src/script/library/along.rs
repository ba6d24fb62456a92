//! Work along one axis.

use std::cmp::Reverse;
use std::slice;

use rhai::{Dynamic, Map};

use super::select::{labels_along, with_points};
use crate::array::time::parse_duration;
use crate::base::{Result, Within, bail};
use crate::convert::{FromScript, peek};
use crate::data::{Data, Grouped, Split};
use crate::field::axis::Role;
use crate::field::select::Method;
use crate::field::{Field, Labelled, Name, align};
use crate::function::{Call, Topic, define, give};
use crate::options::Literal::Text;
use crate::options::{Keyword, option};

const METHODS: [(&str, Method); 2] = [("linear", Method::Exact), ("nearest", Method::Nearest)];
const TIME_OPTIONS: &[Keyword] = &[option("datetime_unit", "the same as `unit`").or(Text("s")).also_argument(2)];

pub const TOPIC: Topic = Topic {
    title: "Along an axis",
    functions: &[
        define(
            "shift(data, by)",
            "Moves values along dimensions. The coordinates stay, and what comes in is missing.",
            "field([1, 2, 3]).shift(#{dim_0: 1}).values() => [NaN, 1.0, 2.0]",
            shift,
        )
        .aka("lag"),
        define(
            "diff(data, dim?, order?)",
            "Each value less the one before, labelled by the later. Here and below, the default dimension is time, or \
             the only one.",
            "field([1, 4, 9]).diff().values() => [3, 5]",
            |call| {
                let order = call.optional::<usize>(2)?.unwrap_or(1);
                along(call, |field, dim| (0..order).try_fold(field.clone(), |field, _| field.diff(dim)))
            },
        )
        .aka("deltat"),
        define(
            "cumsum(data, dim?)",
            "The running total. Missing cells add nothing.",
            "field([1.0, NAN, 3.0]).cumsum().values() => [1.0, 1.0, 4.0]",
            |call| along(call, |field, dim| field.cumsum(dim)),
        )
        .aka("timcumsum"),
        define(
            "differentiate(data, dim?, unit?)",
            "The derivative by the coordinate, as numpy's `gradient` takes it. Along time it is per `unit`, such as \
             \"h\".",
            r#"sample().t2m.differentiate("time", "D").max() => 4.0"#,
            |call| time_unit(call).and_then(|unit| along(call, |field, dim| field.differentiate(dim, unit))),
        )
        .options(2..=2, TIME_OPTIONS)
        .aka("gradient derivative"),
        define(
            "integrate(data, dim?, unit?)",
            "The integral by the trapezoid rule, with time counted in `unit`. One missing value makes it missing.",
            r#"sample().rain.integrate("time", "h").max() => 57.0"#,
            |call| time_unit(call).and_then(|unit| along(call, |field, dim| field.integrate(dim, unit))),
        )
        .options(2..=2, TIME_OPTIONS)
        .aka("trapz trapezoid vertint"),
        define(
            "interp(data, labels, method?)",
            "Interpolates to new labels, or to places that are given as fields, whose grid the result takes. Outside the \
             axis it is missing.",
            "sample().t2m.interp(#{lat: [15, 45]}).isel(#{time: 0, lon: 0}).values() => [295.0, 280.0]",
            interp,
        )
        .options(
            2..=2,
            &[option("method", "how values are found").one_of(&METHODS).or(Text("linear")).also_argument(2)],
        )
        .aka("intlevel inttime interpolate"),
        define(
            "trend(data, dim?)",
            "The least-squares slope: per year along time, and otherwise per unit of the coordinate.",
            "field([1, 3, 5]).trend().item() => 2.0",
            |call| along(call, |field, dim| field.trend(dim)),
        )
        .aka("polyfit regres slope linregress"),
        define(
            "correlation | corr(a, b, dims?)",
            "Pearson's correlation where both have a value: a number without `dims`, and a field with them.",
            "correlation(field([1, 2, 3]), field([6, 4, 2])) => -1.0",
            correlation,
        )
        .aka("timcor"),
        define(
            "run_lengths(flags, dim?)",
            "At each true cell, the length of the unbroken run that it is in, and elsewhere 0. After `resample` or \
             `groupby`, a run ends with its group.",
            "field([true, true, false, true]).run_lengths().max() => 2",
            run_lengths,
        )
        .aka("consecsum consects spell rle"),
    ],
};

/// Does `work` along the second argument, or else along the only dimension, or else along time.
fn along(call: &Call, work: impl Fn(&Field, &Name) -> Result<Field>) -> Result<Dynamic> {
    let data = call.get::<Data>(0)?;
    let only = || Some(data.sizes()).filter(|sizes| sizes.len() == 1).and_then(|sizes| sizes.into_keys().next());
    let dim = call.optional::<Name>(1)?.or_else(only).map_or_else(|| data.dim_for(Role::Time), Ok)?;
    give(data.along(&[dim], |field, dims| work(field, &dims[0]))?)
}

fn shift(call: &Call) -> Result<Dynamic> {
    let steps = call.get::<Map>(1)?;
    let mut data = call.get::<Data>(0)?;
    for (dim, by) in &steps {
        let by = i64::from_script(by).within(|| dim)?;
        data = data.along(&[dim.as_str().into()], |field, _| field.shift(dim, by))?;
    }
    give(data)
}

fn run_lengths(call: &Call) -> Result<Dynamic> {
    let Some(Grouped { data, by }) = peek(&call.args[0]) else {
        return along(call, |field, dim| field.run_lengths(dim, &[]));
    };
    let Split::Groups(grouping) = &*by else { bail!("runs can be split only by groupby() or resample()") };
    let data =
        data.along(slice::from_ref(&grouping.dim), |field, _| field.run_lengths(&grouping.dim, &grouping.members))?;
    // The groups stay, for the reduction that follows.
    give(Grouped { data, by })
}

fn correlation(call: &Call) -> Result<Dynamic> {
    let a = call.get::<Field>(0)?;
    let b = call.get::<Field>(1)?;
    if let Some(dims) = call.optional::<Vec<Name>>(2)? {
        return give(a.correlation(&b, &dims)?);
    }
    let mut sizes = a.sizes();
    sizes.extend(align::onto(&a, &b)?.sizes());
    let dims: Vec<Name> = sizes.into_keys().collect();
    give(a.correlation(&b, &dims)?.item()?)
}

/// In microseconds.
fn time_unit(call: &Call) -> Result<f64> {
    let unit: String = call.options()?.value("datetime_unit")?;
    let counted = if unit.starts_with(|c: char| c.is_ascii_digit()) { unit } else { format!("1{unit}") };
    parse_duration(&counted).map(|micros| micros as f64)
}

fn interp(call: &Call) -> Result<Dynamic> {
    let method = call.options()?.chosen("method", &METHODS)?;
    let one = |data: &Data, dim: &str, wanted: &Dynamic| {
        let wanted = labels_along(data, dim, wanted)?;
        let labels = wanted.clone().reshaped(&[wanted.len()]);
        let result = data.along(&[dim.into()], |field, dims| field.interpolate(&dims[0], &labels, method))?;
        if wanted.shape().is_empty() { result.at(dim, 0) } else { Ok(result) }
    };
    let mut labels = call.get::<Map>(1)?;
    let fields = labels.iter().filter_map(|(dim, value)| Some((Name::from(dim.as_str()), peek::<Field>(value)?)));
    let mut places: Vec<(Name, Field)> = fields.collect();
    places.sort_by_key(|(_, field)| Reverse(field.dims().len()));
    let map = places.first().map(|(_, field)| field.dims().to_vec()).filter(|dims| dims.len() > 1).unwrap_or_default();
    places.retain(|(_, field)| field.dims().iter().any(|dim| map.contains(dim)));
    labels.retain(|dim, _| !places.iter().any(|(own, _)| **own == **dim));
    let data = with_points(call.get(0)?, labels, one)?;
    let dims: Vec<Name> = places.iter().map(|(dim, _)| dim.clone()).collect();
    give(if places.is_empty() { data } else { data.along(&dims, |field, _| field.interpolate_to(&places, method))? })
}
