//! Groups, windows, blocks and weights, each of which a reduction follows.

use rhai::{Dynamic, Map};

use crate::array::time::parse_duration;
use crate::base::{Result, Within, bail};
use crate::convert::FromScript;
use crate::data::{Data, Grouped, Split};
use crate::field::axis::Role;
use crate::field::classes::{Classes, Edges};
use crate::field::group::{Grouping, key_named};
use crate::field::resample::{Resample, Side};
use crate::field::reshape::sizes_along;
use crate::field::windows::{Boundary, Coarsen, Rolling};
use crate::field::{Field, Labelled, Name, Values, align};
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
            "Bins along time, at a pandas frequency such as \"3h\", \"1D\", \"B\", \"W-MON\", \"SMS\", \"MS\" or \"QS-DEC\". \
             Labels that lie within their bins have those as bounds.",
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
            "Groups by a coordinate, a date part such as \"time.month\", or a field of labels. An array of keys gives a dimension for each. Groups also take \
             arithmetic and comparisons with a value for each group, as in `groups - groups.mean()`.",
            r#"let by = sample().t2m.groupby("time.hour"); (by - by.mean()).max() => 2.0"#,
            groupby,
        )
        .aka("ymonmean ydaymean yseasmean ymonsub climatology"),
        define(
            "groupby_bins(data, key, bins, options?)",
            "Groups by the bin in which a key lies, along `<key>_bins`. `bins` is their edges or their number. Labels are \
             the bins' middles.",
            r#"sample().lat.groupby_bins("lat", [-1, 30, 90]).mean().values() => [15.0, 60.0]"#,
            groupby_bins,
        )
        .options(
            3..=3,
            &[
                option("right", "whether a bin holds its upper edge, and not its lower").or(Flag(true)),
                option("include_lowest", "whether the first bin holds its lower edge too").or(Flag(false)),
                option("labels", "a label for each bin"),
            ],
        )
        .aka("cut digitize"),
        define(
            "groupby_cells(points, grid, options?)",
            "Groups points or a swath by the cells of `grid`, which is as in `regrid`, so that any reduction gives a map. \
             `points` is a field, a dataset or rows. A cell holds its lower edges, and the last one its upper too. One without a point is missing, and counts 0.",
            "[#{lat: 1, lon: 2, t: 5}, #{lat: 2, lon: 1, t: 7}].groupby_cells(#{lat: [0, 10], lon: [0, 10]}).mean().t.max() => 6.0",
            super::binning::groupby_cells,
        )
        .options(
            2..=2,
            &[
                option("lat", "the name of the points' latitude, where that is not plain"),
                option("lon", "the same for their longitude"),
            ],
        )
        .aka("binning binned_statistic_2d histogram2d bucket gridding swath"),
        define(
            "rolling(data, window, options?)",
            "Windows along one dimension or several, labelled by their end.",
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

/// A field, or the name of a variable, a coordinate or a part of one.
fn key_of(data: &Data, key: &Dynamic) -> Result<Field> {
    match (String::from_script(key), data) {
        (Ok(name), Data::Dataset(dataset)) if dataset.variables.contains_key(name.as_str()) => dataset.field(&name),
        (Ok(name), _) => key_named(data, &name),
        _ => align::onto(data, &Field::from_script(key)?),
    }
}

/// Keys on several dimensions, such as a map of regions, group the cells of all of them.
fn groupby(call: &Call) -> Result<Dynamic> {
    let mut data = call.get::<Data>(0)?;
    let given = call.get::<Vec<Dynamic>>(1)?;
    let is_key = |key: &Dynamic| key.is::<Field>() || key.is_string() && key_of(&data, key).is_ok();
    // An array that holds no key is a label for each position.
    let given = if given.iter().any(is_key) { given } else { vec![call.args[1].clone()] };
    let mut keys: Vec<Field> = given.iter().map(|key| key_of(&data, key)).collect::<Result<_>>()?;
    let is_used = |dim: &Name| keys.iter().any(|key| key.variable.has_dim(dim));
    let dims: Vec<Name> = data.sizes().into_keys().filter(is_used).collect();
    if dims.len() > 1 {
        let cell = Name::from(dims.join("_"));
        let sizes = sizes_along(&data, &dims)?;
        let in_row =
            |key: &Field| Ok(Field { name: key.name.clone(), ..key.variable.stacked(&sizes, &cell, None)?.into() });
        keys = keys.iter().map(in_row).collect::<Result<_>>()?;
        data = data.along(&dims, |field, _| field.stacked(&dims, &cell))?;
    }
    let grouping = Grouping::by_fields(&data, &keys)?;
    grouped(data, Split::Groups(grouping))
}

/// The argument `nth`: the edges of bins, or their number over `range` or else over the values of `field`.
pub(super) fn edges(call: &Call, nth: usize, range: Option<[f64; 2]>, field: &Field) -> Result<Edges> {
    match call.args[nth].is_int() {
        true => Edges::even(call.get(nth)?, range, field),
        false => Edges::new(call.get::<Values>(nth)?.to_f64()?),
    }
}

fn groupby_bins(call: &Call) -> Result<Dynamic> {
    let data = call.get::<Data>(0)?;
    let options = call.options()?;
    let key = key_of(&data, &call.args[1])?;
    let is_right_closed = options.value("right")?;
    let holds_ends = call.args[2].is_int() || is_right_closed && options.value("include_lowest")?;
    let edges = edges(call, 2, None, &key)?;
    let classes = Classes::new(&data, &key, &edges, [is_right_closed, holds_ends], options.get("labels")?)?;
    grouped(data, classes.as_grouping()?.map_or(Split::Classes(classes), Split::Groups))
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
    let widths = widths(call, &data)?;
    if widths.is_empty() {
        bail!("a window lies along some dimensions, as in #{{time: 5}}");
    }
    let all = widths.iter().fold(1, |cells: usize, (_, width)| cells.saturating_mul(*width));
    let min_periods = options.get("min_periods")?.unwrap_or(all);
    grouped(data, Split::Rolling(Rolling { widths, center: options.value("center")?, min_periods }))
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
    let grouping = resample.bins(&data)?.bounded()?;
    grouped(data, Split::Groups(grouping))
}
