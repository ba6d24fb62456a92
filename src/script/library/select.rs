//! Selecting by label and by position.

use std::ops::{Range, RangeInclusive};

use rhai::{Dynamic, Map};

use super::places::Places;
use super::points::{at_labels, at_positions, take_points};
use crate::Data;
use crate::array::index::Index;
use crate::base::{Result, Within, bail};
use crate::convert::{FromScript, expected, peek};
use crate::data::Slice;
use crate::field::axis::Role;
use crate::field::crs::check_same_system;
use crate::field::matching::{Choice, Matching};
use crate::field::select::{Labels, Method};
use crate::field::{DType, Field, Labelled, Name, Scalar, Values, Variable, align};
use crate::function::{Call, Topic, choose, define, give};
use crate::kernel::Unary;
use crate::options::Literal::Text;
use crate::options::{Keyword, Options, option};
use crate::plan::Reduction;

const METHODS: [(&str, Choice); 6] = [
    ("exact", Choice::Exact),
    ("nearest", Choice::Nearest),
    ("ffill", Choice::Before),
    ("pad", Choice::Before),
    ("bfill", Choice::After),
    ("backfill", Choice::After),
];
pub(super) const METHOD: Keyword = option("method", "how labels must match").one_of(&METHODS).or(Text("exact"));
pub(super) const TOLERANCE: Keyword = option("tolerance", "how far off a match may lie, such as 0.5 or \"3h\"");

pub const TOPIC: Topic = Topic {
    title: "Select",
    functions: &[
        define(
            "sel(data, labels, method?)",
            "Selects by label: one, an array, a `slice` or a boolean field for each dimension. A partial date is its \
             whole period. Fields of labels pick points: stations on a dimension of their own, or a step for each cell, as `idxmax` gives. \
             On any grid, `lat` and `lon` find the nearest cells or cut a box.",
            r#"sample().t2m.sel(#{time: "2020-01-02", lat: 60, lon: 0}).values() => [274.0, 275.0, 276.0, 277.0]"#,
            sel,
        )
        .options(
            2..=2,
            &[METHOD.also_argument(2), TOLERANCE],
        )
        .aka("loc sellonlatbox seldate selyear sellevel subset"),
        define(
            "isel(data, positions)",
            "Selects by position: one, an array, a range, a `slice` or a field for each dimension. Negative ones count from \
             the end, and a range leaves out its end.",
            "sample().t2m.isel(#{time: 0..3, lat: -1, lon: 0}).values() => [270.0, 271.0, 272.0]",
            |call| {
                let mut wanted = call.get::<Map>(1)?;
                let points = take_points(&mut wanted);
                let data = wanted.iter().try_fold(call.get(0)?, |data, (dim, at)| by_position(&data, dim, at))?;
                give(at_positions(data, &points)?)
            },
        )
        .aka("seltimestep selindexbox head tail"),
        define(
            "slice(from, to, step?)",
            "A stretch for `sel`: with both ends, whichever way the axis runs, and eastward round the globe in \
             longitude. `()` leaves an end open. In `isel` it is Python's slice.",
            "sample().lon.sel(#{lon: slice(-90, 0)}).values() => [270.0, 0.0]",
            |call| give(Slice { from: call.optional(0)?, to: call.optional(1)?, step: call.optional(2)? }),
        ),
        define(
            "dropna(field, dim, how?)",
            "Leaves out the positions along `dim` at which \"any\" cell is missing, or \"all\".",
            r#"field([1, (), 3]).dropna("dim_0").values() => [1.0, 3.0]"#,
            |call| {
                let field = call.get::<Field>(0)?;
                let dim = call.get::<Name>(1)?;
                let how = call.optional::<String>(2)?.unwrap_or("any".to_owned());
                let keep = choose("rule", &how, &[("any", Reduction::All), ("all", Reduction::Any)])?;
                give(field.take(&dim, &holding(&field.unary(Unary::NotNull)?, keep, &dim)?)?)
            },
        ),
    ],
};

/// The positions along `dim` at which `Any` or `All` of `flags` are true.
pub(super) fn holding(flags: &Field, rule: Reduction, dim: &str) -> Result<Index> {
    flags.axis_of(dim)?;
    let others: Vec<Name> = flags.dims().iter().filter(|other| ***other != *dim).cloned().collect();
    Ok(true_positions(&flags.reduce(rule, &others)?.values()?))
}

fn true_positions(flags: &Values) -> Index {
    flags.cells::<bool>().iter().zip(0..).filter(|(flag, _)| **flag).map(|(_, at)| at).collect()
}

fn by_flags(data: &Data, dim: &str, flags: &Dynamic) -> Result<Data> {
    let flags = align::onto(data, &Field::from_script(flags)?)?.values()?;
    if flags.shape() != [data.size_of(dim)?] {
        bail!("booleans of shape {:?} cannot select among {} positions", flags.shape(), data.size_of(dim)?);
    }
    data.take(dim, &true_positions(&flags))
}

/// Labels that come as a field in other units than those of the axis are converted.
pub(super) fn labels_along(data: &Data, dim: &str, wanted: &Dynamic) -> Result<Values> {
    let is_projected = |name: &str, axis: &Variable| matches!(Role::of(name, Some(axis)), Some(Role::X | Role::Y));
    if let (Some(field), Some(axis)) = (peek::<Field>(wanted), data.labels(dim))
        && is_projected(dim, axis)
        && is_projected(field.name().unwrap_or_default(), &field.variable)
    {
        check_same_system(&*data.grid_coords()?, &field.coords)?;
    }
    let is_level = |axis: &&Variable| Role::of(dim, Some(axis)) == Some(Role::Level);
    let values = match (peek::<Field>(wanted), data.labels(dim).filter(is_level)) {
        (Some(field), Some(axis)) => field.in_units_of(&axis.clone().into()).and_then(|it| it.values()),
        _ => Values::from_script(wanted),
    };
    values.within(|| format!("along `{dim}`"))
}

pub(super) fn matching(options: &Options) -> Result<Matching> {
    Ok(Matching { choice: options.chosen("method", &METHODS)?, tolerance: options.get("tolerance")? })
}

/// For the ways to match that know no periods and no slices.
fn matched(data: &Data, name: &str, wanted: &Values, matching: &Matching) -> Result<Data> {
    let (dim, labels) = data.selector(name)?;
    let found = matching.required(name, &labels, wanted).within(|| format!("along `{name}`"))?;
    let Some(found) = found.into_iter().collect::<Option<Index>>() else { bail!("a label along `{name}` is missing") };
    if wanted.shape().is_empty() { data.at(&dim, found.get(0)) } else { data.take(&dim, &found) }
}

fn sel(call: &Call) -> Result<Dynamic> {
    let matching = matching(&call.options()?)?;
    let method = if matching.choice == Choice::Nearest { Method::Nearest } else { Method::Exact };
    let is_plain = matching.tolerance.is_none() && matches!(matching.choice, Choice::Exact | Choice::Nearest);
    let one = |data: &Data, dim: &str, wanted: &Dynamic| {
        if let Some(Slice { from, to, step }) = peek(wanted) {
            let data = data.sel(dim, &Labels::Slice(from, to), method)?;
            return by_position(&data, dim, &Dynamic::from(Slice { from: None, to: None, step }))
                .or_else(|cause| step.map_or(Ok(data), |_| Err(cause)));
        }
        if wanted.is::<Range<i64>>() || wanted.is::<RangeInclusive<i64>>() {
            return Err(expected("labels", wanted)
                .help("a stretch of labels is slice(a, b); a range of positions goes to isel()"));
        }
        match labels_along(data, dim, wanted)? {
            labels if !is_plain && labels.shape().len() < 2 && labels.dtype() != DType::Bool => {
                matched(data, dim, &labels, &matching)
            }
            labels if labels.shape().is_empty() => data.sel(dim, &Labels::One(labels.get(0)), method),
            labels if labels.dtype() == DType::Bool => by_flags(data, dim, wanted),
            labels if labels.shape().len() == 1 => data.sel(dim, &Labels::Many(labels), method),
            labels => bail!("labels along `{dim}` must be a list, not of shape {:?}", labels.shape()),
        }
    };
    let mut wanted = call.get::<Map>(1)?;
    let data = call.get(0)?;
    let places = Places::taken_from(&mut wanted, &data, &matching)?;
    let points = take_points(&mut wanted);
    let mut data = wanted.iter().try_fold(data, |data, (dim, labels)| one(&data, dim, labels))?;
    if let Some(places) = places {
        data = places.select(data, &matching)?;
    }
    give(at_labels(data, &points, &matching)?)
}

pub(super) fn by_position(data: &Data, dim: &str, wanted: &Dynamic) -> Result<Data> {
    let len = data.size_of(dim)? as i64;
    let within = |at: i64| match if at < 0 { at.saturating_add(len) } else { at } {
        found if (0..len).contains(&found) => Ok(found as usize),
        _ => bail!("position {at} is outside `{dim}`, which has {len}"),
    };
    let whole = |end: Option<Scalar>| match end {
        Some(Scalar::Int(at)) => Ok(Some(at)),
        Some(other) => bail!("expected a position along `{dim}`, found {other}"),
        None => Ok(None),
    };
    let stretch = match (peek::<Range<i64>>(wanted), peek::<RangeInclusive<i64>>(wanted), peek::<Slice>(wanted)) {
        (Some(range), ..) => Some((Some(range.start), Some(range.end), 1)),
        (_, Some(range), _) => {
            Some((Some(*range.start()), Some(range.end().saturating_add(1)).filter(|end| *end != 0), 1))
        }
        (.., Some(slice)) => Some((whole(slice.from)?, whole(slice.to)?, slice.step.unwrap_or(1))),
        _ => None,
    };
    match stretch {
        Some((_, _, 0)) => bail!("a step cannot be 0"),
        Some((from, to, step)) => {
            let (low, high) = if step > 0 { (0, len) } else { (-1, len - 1) };
            let end = |at: Option<i64>, open| {
                at.map_or(open, |at| if at < 0 { at.saturating_add(len) } else { at }.clamp(low, high))
            };
            let stride = step.unsigned_abs() as usize;
            data.take(
                dim,
                &match step {
                    1 => Index::Span(end(from, low) as usize..end(to, high).max(end(from, low)) as usize),
                    2.. => (end(from, low)..end(to, high)).step_by(stride).map(|at| at as usize).collect(),
                    _ => (end(to, low) + 1..=end(from, high)).rev().step_by(stride).map(|at| at as usize).collect(),
                },
            )
        }
        None => match Values::from_script(wanted).within(|| format!("along `{dim}`"))? {
            positions if positions.dtype() == DType::Bool => by_flags(data, dim, wanted),
            positions if positions.shape().is_empty() => {
                data.at(dim, within(i64::from_script(wanted).within(|| format!("along `{dim}`"))?)?)
            }
            positions if positions.shape().len() > 1 => bail!("positions along `{dim}` must be a list"),
            positions => data.take(
                dim,
                &positions.scalars().map(|at| within(whole(Some(at))?.unwrap_or(0))).collect::<Result<_>>()?,
            ),
        },
    }
}
