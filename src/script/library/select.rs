//! Selecting by label and by position.

use std::ops::{Range, RangeInclusive};

use rhai::{Dynamic, Map};

use crate::Data;
use crate::array::index::Index;
use crate::base::{Result, Within, bail, budget};
use crate::convert::{FromScript, IntoScript, expected, peek};
use crate::data::Slice;
use crate::field::axis::Role;
use crate::field::combine;
use crate::field::crs::check_same_system;
use crate::field::select::{Labels, Method};
use crate::field::{DType, Field, Labelled, Name, Scalar, Values, Variable, align};
use crate::function::{Call, Topic, choose, define, give};
use crate::kernel::Unary;
use crate::options::Literal::Text;
use crate::options::option;
use crate::plan::Reduction;

const METHODS: [(&str, Method); 2] = [("exact", Method::Exact), ("nearest", Method::Nearest)];

pub const TOPIC: Topic = Topic {
    title: "Select",
    functions: &[
        define(
            "sel(data, labels, method?)",
            "Selects by label: one, an array, a `slice` or a boolean field for each dimension. A partial date is its \
             whole period. Fields on a new dimension pick points along it.",
            r#"sample().t2m.sel(#{time: "2020-01-02", lat: 60, lon: 0}).values() => [274.0, 275.0, 276.0, 277.0]"#,
            sel,
        )
        .options(
            2..=2,
            &[option("method", "how labels must match").one_of(&METHODS).or(Text("exact")).also_argument(2)],
        )
        .aka("loc sellonlatbox seldate selyear sellevel subset"),
        define(
            "isel(data, positions)",
            "Selects by position: one, an array, a range or a `slice` for each dimension. Negative ones count from \
             the end, and a range leaves out its end.",
            "sample().t2m.isel(#{time: 0..3, lat: -1, lon: 0}).values() => [270.0, 271.0, 272.0]",
            |call| give(with_points(call.get(0)?, call.get(1)?, by_position)?),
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

fn sel(call: &Call) -> Result<Dynamic> {
    let method = call.options()?.chosen("method", &METHODS)?;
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
            labels if labels.shape().is_empty() => data.sel(dim, &Labels::One(labels.get(0)), method),
            labels if labels.dtype() == DType::Bool => by_flags(data, dim, wanted),
            labels if labels.shape().len() == 1 => data.sel(dim, &Labels::Many(labels), method),
            labels => bail!("labels along `{dim}` must be a list, not of shape {:?}", labels.shape()),
        }
    };
    give(with_points(call.get(0)?, call.get(1)?, one)?)
}

/// Selects along each dimension of `wanted` in turn. Fields that lie on a new dimension, such as
/// stations, pick one point for each of its positions.
pub(super) fn with_points(
    data: Data,
    wanted: Map,
    select: impl Fn(&Data, &str, &Dynamic) -> Result<Data>,
) -> Result<Data> {
    let new_dim = |dim: &str, value: &Dynamic| {
        let field = peek::<Field>(value).filter(|field| field.dims().len() == 1 && field.dtype() != DType::Bool)?;
        let own = &field.dims()[0];
        let is_axis = **own == *dim || own.starts_with("dim_") || field.name() == Some(own);
        (!is_axis).then_some(field)
    };
    let mut data = data;
    let mut points = Vec::new();
    for (dim, value) in &wanted {
        match new_dim(dim, value) {
            Some(field) => points.push((dim, field.values()?, field)),
            None => data = select(&data, dim, value)?,
        }
    }
    let Some((_, _, leader)) = points.first() else { return Ok(data) };
    let along = &leader.dims()[0];
    let count = leader.shape()[0];
    if points.iter().any(|(_, _, field)| field.dims() != leader.dims() || field.shape() != [count]) {
        bail!("fields that pick points must lie on one and the same dimension");
    }
    let point = |nth: usize| {
        let pick = |data: Data, (dim, values, _): &(_, Values, Field)| {
            select(&data, AsRef::<str>::as_ref(dim), &values.get(nth).into_script())
        };
        budget::checkpoint()?;
        Ok((format!("point {nth}"), points.iter().try_fold(data.clone(), pick)?.into_dataset()?))
    };
    let joined = combine::concat(&(0..count).map(point).collect::<Result<Vec<_>>>()?, along)?;
    let mut joined =
        leader.labels(along).map_or(Ok(joined.clone()), |labels| joined.assign_coord(along, labels.clone()))?;
    for (dim, _, places) in points.iter().filter(|(_, _, places)| places.dtype().is_float()) {
        if let Some(cells) = joined.coords.get(dim.as_str()).filter(|cells| cells.has_dim(along)) {
            joined = joined.assign_coord(dim, cells.clone().picked_for(&places.variable))?;
        }
    }
    // The points take the place of the first dimension that they were picked along.
    let picked = |dim: &Name| points.iter().any(|(other, ..)| other.as_str() == &**dim);
    let before: Vec<Name> = data.sizes().into_keys().take_while(|dim| !picked(dim)).collect();
    match data {
        Data::Field(field) => {
            Data::Field(Field { name: field.name.clone(), ..joined.field(field.name().unwrap_or("data"))? })
        }
        Data::Dataset(_) => Data::Dataset(joined),
    }
    .transpose(&before)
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
