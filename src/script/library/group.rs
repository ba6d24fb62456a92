//! Groups, windows, blocks and weights, each of which a reduction follows.

use rhai::{Dynamic, Map};

use crate::array::time::parse_duration;
use crate::base::{Result, Within, bail};
use crate::convert::FromScript;
use crate::data::{Data, Grouped, Split};
use crate::field::axis::Role;
use crate::field::group::Grouping;
use crate::field::resample::{Resample, Side};
use crate::field::windows::{Boundary, Coarsen, Rolling};
use crate::field::{Field, Labelled, Name, align};
use crate::function::{Call, Topic, define, give};
use crate::options::Literal::{Flag, Text, Whole};
use crate::options::option;

const SIDES: [(&str, Side); 2] = [("left", Side::Left), ("right", Side::Right)];
const BOUNDARIES: [(&str, Boundary); 3] =
    [("exact", Boundary::Exact), ("trim", Boundary::Trim), ("pad", Boundary::Pad)];

pub const TOPIC: Topic = Topic {
    title: "Group",
    functions: &[
        define(
            "resample(data, freq, options?)",
            "Bins along time, at a pandas frequency such as \"3h\", \"1D\", \"W-MON\", \"MS\" or \"QS-DEC\".",
            r#"sample().rain.isel(#{lat: 0, lon: 0}).resample("1D").sum().values() => [6.0, 6.0]"#,
            resample,
        )
        .options(
            2..=2,
            &[
                option("closed", "the edge that belongs to a bin, by default as in pandas").one_of(&SIDES),
                option("label", "the edge that names a bin, by default as in pandas").one_of(&SIDES),
                option("offset", "a shift of the edges, such as \"6h\""),
                option("min_coverage", "the share of a bin's steps that must have a value").or(Whole(0)),
            ],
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
            "Windows along one dimension, labelled by their end.",
            "field([1, 2, 3]).rolling(#{dim_0: 2}).sum().values() => [NaN, 3.0, 5.0]",
            rolling,
        )
        .options(
            2..=2,
            &[
                option("center", "whether a window is labelled by its middle").or(Flag(false)),
                option("min_periods", "the values that a window needs, by default all"),
            ],
        )
        .or_among(1)
        .aka("runmean runsum runmax moving"),
        define(
            "coarsen(data, widths, options?)",
            "Blocks of neighbouring cells.",
            "field([1, 2, 3, 4]).coarsen(#{dim_0: 2}).mean().values() => [1.5, 3.5]",
            coarsen,
        )
        .options(
            2..=2,
            &[option("boundary", "the rule for cells that do not fill a block").one_of(&BOUNDARIES).or(Text("exact"))],
        )
        .or_among(1)
        .aka("timselmean"),
        define(
            "weighted(data, weights)",
            "Weights for `sum`, `mean`, `std` or `variance`. A missing cell takes its weight with it. CDO weights a map by \
             `cell_areas`, levels by their thickness, and months by their days.",
            "field([1, 5]).weighted(field([3, 1])).mean() => 2.0",
            |call| grouped(call.get(0)?, Split::Weighted(call.get(1)?)),
        )
        .aka("fldstd fldstd1 fldvar fldvar1 fldint fldrms zonstd zonvar merstd mervar vertmean vertavg vertstd vertvar yearmonmean"),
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
    let labels = align::onto(&data, &labels)?;
    let cell = Name::from(labels.dims().join("_"));
    let data = data.along(labels.dims(), |field, _| field.stacked(labels.dims(), &cell))?;
    let grouping = Grouping::by_field(&data, &labels.stacked(labels.dims(), &cell)?)?;
    grouped(data, Split::Groups(grouping))
}

/// The second argument: a width for each of some dimensions of `data`.
fn widths(call: &Call, data: &Data) -> Result<Vec<(Name, usize)>> {
    let mut widths = Vec::new();
    for (dim, width) in call.without_options(1)? {
        data.size_of(&dim)?;
        widths.push((dim.as_str().into(), usize::from_script(&width).within(|| &dim)?));
    }
    Ok(widths)
}

fn rolling(call: &Call) -> Result<Dynamic> {
    let data = call.get::<Data>(0)?;
    let options = call.options()?;
    let [(dim, width)] = &widths(call, &data)?[..] else {
        bail!("a window lies along one dimension, as in #{{time: 5}}")
    };
    let center = options.value("center")?;
    let min_periods = options.get("min_periods")?.unwrap_or(*width);
    grouped(data, Split::Rolling(Rolling { dim: dim.clone(), width: *width, center, min_periods }))
}

fn coarsen(call: &Call) -> Result<Dynamic> {
    let data = call.get::<Data>(0)?;
    let boundary = call.options()?.chosen("boundary", &BOUNDARIES)?;
    let widths = widths(call, &data)?;
    grouped(data, Split::Coarsen(Coarsen { widths, boundary }))
}

fn resample(call: &Call) -> Result<Dynamic> {
    let data = call.get::<Data>(0)?;
    let options = call.options()?;
    // xarray's `resample(time="1D")` works too.
    let frequency = match call.get::<Map>(1) {
        Ok(map) if map.len() == 1 && map.contains_key(&*data.dim_for(Role::Time)?) => {
            map.values().map(String::from_script).collect::<Result<String>>()?
        }
        _ => call.get::<String>(1)?,
    };
    let usual = Resample::new(frequency.parse()?);

    let resample = Resample {
        closed: options.choice("closed", &SIDES)?.unwrap_or(usual.closed),
        label: options.choice("label", &SIDES)?.unwrap_or(usual.label),
        offset: options.get::<String>("offset")?.map_or(Ok(0), |text| parse_duration(&text))?,
        min_coverage: options.value("min_coverage")?,
        ..usual
    };
    let grouping = resample.bins(&data)?.grouping;
    grouped(data, Split::Groups(grouping))
}
