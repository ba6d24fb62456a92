//! Groups, windows, blocks and weights, each of which a reduction follows.

use rhai::{Dynamic, Map};

use crate::array::time::parse_duration;
use crate::base::{Result, Within, bail};
use crate::convert::FromScript;
use crate::data::{Data, Grouped, Split};
use crate::field::group::Grouping;
use crate::field::resample::{Resample, Side};
use crate::field::windows::{Boundary, Coarsen, Rolling};
use crate::field::{Field, Labelled, Name};
use crate::function::{Call, Topic, choose, define, give};

pub const TOPIC: Topic = Topic {
    title: "Group",
    functions: &[
        define(
            "resample(data, freq, options?)",
            "Bins along time, at a pandas frequency such as \"3h\", \"1D\", \"W-MON\", \"MS\" or \"QS-DEC\". Options: \
             `closed` and `label`, \"left\" or \"right\"; `offset`, such as \"6h\"; `min_coverage`, the share of a \
             bin's steps that must have a value.",
            r#"sample().rain.isel(#{lat: 0, lon: 0}).resample("1D").sum().values() => [6.0, 6.0]"#,
            resample,
        )
        .aka("daymean daysum daymax daymin monmean monsum monmax yearmean yearsum yearmax seasmean hourmean"),
        define(
            "groupby(data, key)",
            "Groups by a coordinate, a date part such as \"time.month\", or a field of labels. Groups also take \
             arithmetic and comparisons with a value for each group, as in `groups - groups.mean()`.",
            r#"let by = sample().t2m.groupby("time.hour"); (by - by.mean()).max() => 2.0"#,
            |call| {
                let data = call.get::<Data>(0)?;
                let grouping = match (call.get::<String>(1), &data) {
                    (Ok(name), Data::Dataset(dataset)) if dataset.variables.contains_key(name.as_str()) => {
                        Grouping::by_field(&data, &dataset.field(&name)?)
                    }
                    (Ok(name), _) if call.args[1].is_string() => Grouping::by_name(&data, &name),
                    _ => return by_labels(data, call.get(1)?),
                };
                grouped(data, Split::Groups(grouping?))
            },
        )
        .aka("ymonmean ydaymean yseasmean ymonsub climatology"),
        define(
            "rolling(data, window, options?)",
            "Windows along one dimension, labelled by their end. Options: `center`; `min_periods`, the values that a \
             window needs, which is all by default.",
            "field([1, 2, 3]).rolling(#{dim_0: 2}).sum().values() => [NaN, 3.0, 5.0]",
            |call| {
                let (options, widths) = with_options(call, &["center", "min_periods"])?;
                let [(dim, width)] = &widths[..] else {
                    bail!("a window lies along one dimension, as in #{{time: 5}}")
                };
                let (center, min_periods) =
                    (options.get("center")?.unwrap_or(false), options.get("min_periods")?.unwrap_or(*width));
                grouped(call.get(0)?, Split::Rolling(Rolling { dim: dim.clone(), width: *width, center, min_periods }))
            },
        )
        .aka("runmean runsum runmax moving"),
        define(
            "coarsen(data, widths, options?)",
            "Blocks of neighbouring cells. Option: `boundary`, \"exact\", \"trim\" or \"pad\", for cells that do not \
             fill a block.",
            "field([1, 2, 3, 4]).coarsen(#{dim_0: 2}).mean().values() => [1.5, 3.5]",
            |call| {
                let (options, widths) = with_options(call, &["boundary"])?;
                let boundary = options.choice(
                    "boundary",
                    &[("exact", Boundary::Exact), ("trim", Boundary::Trim), ("pad", Boundary::Pad)],
                )?;
                grouped(call.get(0)?, Split::Coarsen(Coarsen { widths, boundary: boundary.unwrap_or(Boundary::Exact) }))
            },
        )
        .aka("gridboxmean timselmean"),
        define(
            "weighted(data, weights)",
            "Weights for `sum`, `mean`, `std` or `variance`. A missing cell takes its weight with it.",
            "field([1, 5]).weighted(field([3, 1])).mean() => 2.0",
            |call| grouped(call.get(0)?, Split::Weighted(call.get(1)?)),
        ),
    ],
};

fn grouped(data: Data, by: Split) -> Result<Dynamic> {
    give(Grouped { data, by: by.into() })
}

/// Labels on several dimensions, such as a map of regions, group the cells of all of them.
fn by_labels(data: Data, labels: Field) -> Result<Dynamic> {
    if labels.dims().len() < 2 {
        let grouping = Grouping::by_field(&data, &labels)?;
        return grouped(data, Split::Groups(grouping));
    }
    let labels = crate::field::align::onto(&data, &labels)?;
    let cell = Name::from(labels.dims().join("_"));
    let data = data.along(labels.dims(), |field, _| field.stacked(labels.dims(), &cell))?;
    let grouping = Grouping::by_field(&data, &labels.stacked(labels.dims(), &cell)?)?;
    grouped(data, Split::Groups(grouping))
}

/// Widths by dimension. Options may stand among them, as keyword arguments do in xarray.
fn with_options(call: &Call, known: &[&str]) -> Result<(crate::function::Options, Vec<(Name, usize)>)> {
    let (data, mut options) = (call.get::<Data>(0)?, call.optional::<Map>(2)?.unwrap_or_default());
    let (among, widths): (Map, Map) =
        call.get::<Map>(1)?.into_iter().partition(|(key, _)| known.contains(&key.as_str()));
    options.extend(among);
    let width = |dim: &str, width| {
        data.size_of(dim).and_then(|_| usize::from_script(width).within(|| dim)).map(|width| (dim.into(), width))
    };
    Ok((
        crate::function::Options::new(options, known)?,
        widths.iter().map(|(dim, value)| width(dim, value)).collect::<Result<_>>()?,
    ))
}

fn resample(call: &Call) -> Result<Dynamic> {
    let (data, options) = (call.get::<Data>(0)?, call.options(2, &["closed", "label", "offset", "min_coverage"])?);
    let frequency = match call.get::<Map>(1) {
        Ok(map) if map.len() == 1 && map.contains_key(&*data.dim_for(crate::field::axis::Role::Time)?) => {
            map.values().map(String::from_script).collect::<Result<String>>()?
        }
        _ => call.get::<String>(1)?,
    };
    let usual = Resample::new(frequency.parse()?);
    let side = |key| {
        options
            .get::<String>(key)?
            .map(|word| choose("side", &word, &[("left", Side::Left), ("right", Side::Right)]))
            .transpose()
    };
    let resample = Resample {
        closed: side("closed")?.unwrap_or(usual.closed),
        label: side("label")?.unwrap_or(usual.label),
        offset: options.get::<String>("offset")?.map_or(Ok(0), |text| parse_duration(&text))?,
        min_coverage: options.get("min_coverage")?.unwrap_or(0.0),
        ..usual
    };
    let grouping = resample.bins(&data)?.grouping;
    grouped(data, Split::Groups(grouping))
}
