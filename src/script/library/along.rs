//! Work along one axis.

use std::cmp::Reverse;
use std::slice;

use rhai::{Dynamic, Map};

use super::by_group::each_group;
use super::points::take_points;
use super::select::labels_along;
use crate::array::time::parse_duration;
use crate::base::{Result, Within, bail, error, listing};
use crate::convert::{FromScript, peek};
use crate::data::{Data, Grouped, Split};
use crate::field::axis::Role;
use crate::field::matching::as_labels_of;
use crate::field::select::Method;
use crate::field::series::Bridging;
use crate::field::{Field, Labelled, Name, Variable};
use crate::function::{Call, Topic, define, give};
use crate::options::Literal::{Flag, Text};
use crate::options::{Keyword, option};

const METHODS: [(&str, Method); 2] = [("linear", Method::Exact), ("nearest", Method::Nearest)];
pub(super) const DIM: Keyword = option("dim", "the same as the argument").also_argument(1);
const METHOD: Keyword = option("method", "how values are found").one_of(&METHODS).or(Text("linear"));
const LIMIT: Keyword = option("limit", "the most steps in a row to fill");
const TIME_OPTIONS: &[Keyword] = &[DIM, option("datetime_unit", "the same as `unit`").or(Text("s")).also_argument(2)];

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
             the only one. After `resample` or `groupby`, these work within each group.",
            "field([1, 4, 9]).diff().values() => [3, 5]",
            |call| {
                let order = call.optional::<usize>(2)?.unwrap_or(1);
                along(call, |field, dim| (0..order).try_fold(field.clone(), |field, _| field.diff(dim)))
            },
        )
        .options(1..=1, &[DIM])
        .aka("deltat"),
        define(
            "cumsum(data, dim?)",
            "The running total. Missing cells add nothing.",
            "field([1.0, NAN, 3.0]).cumsum().values() => [1.0, 1.0, 4.0]",
            |call| along(call, |field, dim| field.cumsum(dim)),
        )
        .options(1..=1, &[DIM])
        .aka("timcumsum"),
        define(
            "differentiate(data, dim?, unit?)",
            "The derivative by the coordinate, as numpy's `gradient` takes it. Along time it is per `unit`, such as \
             \"h\".",
            r#"sample().t2m.differentiate("time", "D").max() => 4.0"#,
            |call| time_unit(call).and_then(|unit| along(call, |field, dim| field.differentiate(dim, unit))),
        )
        .options(1..=2, TIME_OPTIONS)
        .aka("gradient derivative"),
        define(
            "integrate(data, dim?, unit?)",
            "The integral by the trapezoid rule, with time counted in `unit`. One missing value makes it missing.",
            r#"sample().rain.integrate("time", "h").max() => 57.0"#,
            |call| time_unit(call).and_then(|unit| along(call, |field, dim| field.integrate(dim, unit))),
        )
        .options(1..=2, TIME_OPTIONS)
        .aka("trapz trapezoid vertint"),
        define(
            "interp(data, labels, method?)",
            "Interpolates to new labels, or to places that are given as fields, whose grid the result takes. Outside the \
             axis it is missing. A coordinate may also differ from column to column, as pressure does on model levels.",
            "sample().t2m.interp(#{lat: [15, 45]}).isel(#{time: 0, lon: 0}).values() => [295.0, 280.0]",
            interp,
        )
        .options(
            2..=2,
            &[METHOD.also_argument(2), option("dim", "the dimension along which such a coordinate is followed, by default the levels")],
        )
        .aka("intlevel ml2pl inttime interpolate"),
        define(
            "ffill | bfill(data, dim?, limit?)",
            "Fills each gap with the value before it, or after it, for at most `limit` steps.",
            "field([1, (), ()]).ffill().values() => [1.0, 1.0, 1.0]",
            |call| {
                let limit = call.options()?.get("limit")?;
                along(call, |field, dim| field.fill_along(dim, call.name == "ffill", limit))
            },
        )
        .options(1..=2, &[DIM, LIMIT.also_argument(2)]),
        define(
            "interpolate_na(data, dim?, options?)",
            "Fills gaps from both sides. Those at the ends stay.",
            "field([1, (), 3]).interpolate_na().values() => [1.0, 2.0, 3.0]",
            interpolate_na,
        )
        .options(
            1..=2,
            &[
                DIM,
                METHOD,
                LIMIT,
                option("max_gap", "the widest gap to fill, from the label before it to the one after, such as \"3D\""),
                option("use_coordinate", "false takes all steps to be equally long").or(Flag(true)),
            ],
        )
        .aka("timfillmiss"),
        define(
            "rank(data, dim?, options?)",
            "The rank from 1. Equal values share the mean of theirs, and missing ones have none.",
            "field([5, 1, 5]).rank().values() => [2.5, 1.0, 2.5]",
            |call| {
                let as_share = call.options()?.value("pct")?;
                along(call, |field, dim| field.rank(dim, as_share))
            },
        )
        .options(1..=2, &[DIM, option("pct", "whether to divide by the number of values").or(Flag(false))])
        .aka("rankdata"),
        define(
            "run_lengths(flags, dim?)",
            "At each true cell, the length of the unbroken run that it is in, and elsewhere 0. After `resample` or \
             `groupby`, a run ends with its group.",
            "field([true, true, false, true]).run_lengths().max() => 2",
            run_lengths,
        )
        .options(1..=1, &[DIM])
        .aka("consecsum consects spell rle"),
    ],
};

/// The dimension that is `named`, or else the only one, or else time.
pub(super) fn dim_of(data: &Data, named: Option<Name>) -> Result<Name> {
    let only = || Some(data.sizes()).filter(|sizes| sizes.len() == 1).and_then(|sizes| sizes.into_keys().next());
    named.or_else(only).map_or_else(|| data.dim_for(Role::Time), Ok)
}

/// Does `work` along the second argument, and for groups within each.
pub(super) fn along(call: &Call, work: impl Fn(&Field, &Name) -> Result<Field>) -> Result<Dynamic> {
    let named = call.options()?.get::<Name>("dim")?;
    let on = |data: &Data, dim: &Name| data.along(slice::from_ref(dim), |field, _| work(field, dim));
    let Some(Grouped { data, by }) = peek(&call.args[0]) else {
        let data = call.get::<Data>(0)?;
        return give(on(&data, &dim_of(&data, named)?)?);
    };
    let Split::Groups(grouping) = &*by else { bail!("{}() follows only resample() or groupby()", call.name) };
    let dim = named.unwrap_or_else(|| grouping.dim.clone());
    give(each_group(&data, grouping, |group| on(&group, &dim))?)
}

fn interpolate_na(call: &Call) -> Result<Dynamic> {
    let options = call.options()?;
    let how = Bridging {
        is_nearest: options.chosen("method", &METHODS)? == Method::Nearest,
        uses_coordinate: options.value("use_coordinate")?,
        limit: options.get("limit")?,
        max_gap: options.get("max_gap")?,
    };
    along(call, |field, dim| field.interpolate_na(dim, &how))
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

/// In microseconds.
fn time_unit(call: &Call) -> Result<f64> {
    let unit: String = call.options()?.value("datetime_unit")?;
    let counted = if unit.starts_with(|c: char| c.is_ascii_digit()) { unit } else { format!("1{unit}") };
    parse_duration(&counted).map(|micros| micros as f64)
}

fn interp(call: &Call) -> Result<Dynamic> {
    let options = call.options()?;
    let method = options.chosen("method", &METHODS)?;
    let mut data = call.get::<Data>(0)?;
    let mut labels = call.get::<Map>(1)?;
    for (name, wanted) in labels.clone().iter().filter(|(name, _)| is_off_axis(&call.args[0], name)) {
        data = along_coordinate(&data, name, wanted, options.get("dim")?, method)?;
        labels.remove(name);
    }
    let mut places = take_points(&mut labels);
    // Beside a map of places, one of its own axes lists places too.
    if let Some(map) = places.iter().map(|(_, it)| it.dims().to_vec()).find(|dims| dims.len() > 1) {
        let on_map = |value: &Dynamic| peek::<Field>(value).filter(|it| it.dims().iter().any(|dim| map.contains(dim)));
        places.extend(labels.iter().filter_map(|(dim, value)| Some((dim.as_str().into(), on_map(value)?))));
        labels.retain(|_, value| on_map(value).is_none());
    }
    for (dim, wanted) in &labels {
        let wanted = labels_along(&data, dim, wanted)?;
        let list = wanted.clone().reshaped(&[wanted.len()]);
        data = data.along(&[dim.as_str().into()], |field, dims| field.interpolate(&dims[0], &list, method))?;
        data = if wanted.shape().is_empty() { data.at(dim, 0)? } else { data };
    }
    places.sort_by_key(|(_, field)| Reverse(field.dims().len()));
    for (dim, field) in &mut places {
        *field = field.with_data(labels_along(&data, dim, &Dynamic::from(field.clone()))?.into());
    }
    let Some(((dim, first), others)) = places.split_first() else { return give(data) };
    let is_own = |own: &Name| own != dim && data.sizes().contains_key(own);
    if others.is_empty() && first.dims().iter().any(is_own) {
        let is_nearest = method == Method::Nearest;
        return give(
            data.along(slice::from_ref(dim), |field, _| field.interpolate_along(dim, dim, first, is_nearest))?,
        );
    }
    let dims: Vec<Name> = places.iter().map(|(dim, _)| dim.clone()).collect();
    give(data.along(&dims, |field, own| {
        let own: Vec<(Name, Field)> = places.iter().filter(|(dim, _)| own.contains(dim)).cloned().collect();
        field.interpolate_to(&own, method)
    })?)
}

/// Whether `name` is a coordinate of `data` that labels no dimension.
fn is_off_axis(data: &Dynamic, name: &str) -> bool {
    Data::from_script(data).is_ok_and(|data| data.coords().contains_key(name) && data.labels(name).is_none())
}

fn along_coordinate(data: &Data, name: &str, wanted: &Dynamic, dim: Option<Name>, method: Method) -> Result<Data> {
    let places = data.coord(name)?;
    let is_place = matches!(Role::of(name, Some(&places.variable)), Some(Role::Latitude | Role::Longitude));
    let dim = match (dim, places.dims()) {
        (Some(dim), _) => dim,
        (None, [only]) if !is_place => only.clone(),
        (None, dims) => places.find_dim(Role::Level).filter(|_| !is_place).ok_or_else(|| {
            error!("`{name}` lies on ({}), and has no axis of its own to interpolate along", listing(dims))
                .help("to follow it along one of those, say which, as in #{dim: \"lev\"}")
        })?,
    };
    let wanted = match peek::<Field>(wanted) {
        Some(field) if field.dims().iter().all(|own| !own.starts_with("dim_")) => field,
        _ => {
            let labels = as_labels_of(places.dtype(), &labels_along(data, name, wanted)?)?;
            Variable::new(vec![Name::from(name); labels.shape().len().min(1)], labels)?.into()
        }
    };
    data.along(slice::from_ref(&dim), |field, _| {
        field.interpolate_along(name, &dim, &wanted, method == Method::Nearest)
    })
}
