//! Other shapes and labels for the same values.

use rhai::{Dynamic, Map};

use super::select::{METHOD, TOLERANCE, labels_along, matching};
use crate::Data;
use crate::base::{Result, Within, bail, error};
use crate::convert::{FromScript, peek};
use crate::data::{Grouped, Split};
use crate::field::relabel::{self, Alignment, Padding};
use crate::field::{Labelled, Name, Scalar, reshape};
use crate::function::{Call, Topic, define, give};
use crate::options::Literal::{Flag, Text, Whole};
use crate::options::{Keyword, Options, option};

const FILL: Keyword = option("fill_value", "what stands where there is no value, in place of missing");
const ALIGNMENTS: [(&str, Alignment); 2] = [("date", Alignment::Date), ("year", Alignment::Year)];
const PADDINGS: [(&str, Padding); 5] = [
    ("constant", Padding::Constant),
    ("edge", Padding::Edge),
    ("reflect", Padding::Reflect),
    ("symmetric", Padding::Symmetric),
    ("wrap", Padding::Wrap),
];

pub const TOPIC: Topic = Topic {
    title: "Reshape",
    functions: &[
        define(
            "stack(data, dims)",
            "Lays several dimensions in a row, as a new last one. Their labels become coordinates along it.",
            r#"sample().t2m.stack(#{cell: ["lat", "lon"]}).shape => [8, 12]"#,
            |call| {
                let mut data = call.get::<Data>(0)?.on_its_grid()?;
                for (name, dims) in &call.get::<Map>(1)? {
                    data = reshape::stack(&data, &name.as_str().into(), &Vec::from_script(dims).within(|| name)?)?;
                }
                give(data)
            },
        )
        .aka("reshape flatten ravel"),
        define(
            "unstack(data, dims?, options?)",
            "The way back from `stack`. Cells that were dropped in between are missing.",
            r#"sample().t2m.stack(#{cell: ["lat", "lon"]}).unstack().shape => [8, 3, 4]"#,
            unstack,
        )
        .options(1..=2, &[FILL]),
        define(
            "construct(windows, names, options?)",
            "After `rolling`, each window along a new last dimension. With several, `names` is a map from old to new.",
            r#"field([1, 2]).rolling(#{dim_0: 2}).construct("window").values() => [[NaN, 1.0], [1.0, 2.0]]"#,
            construct,
        )
        .options(2..=2, &[option("stride", "the step from one window to the next").or(Whole(1)), FILL])
        .aka("sliding_window_view"),
        define(
            "roll(data, by, options?)",
            "Moves values round dimensions: what leaves one end comes in at the other.",
            "field([1, 2, 3]).roll(#{dim_0: 1}).values() => [3, 1, 2]",
            |call| {
                let with_coords = call.options()?.value("roll_coords")?;
                along_each(call, |data, dim, by| relabel::roll(data, dim, i64::from_script(by)?, with_coords))
            },
        )
        .options(2..=2, &[option("roll_coords", "whether the coordinates move too").or(Flag(false))])
        .or_among(1)
        .aka("shiftx"),
        define(
            "pad(data, widths, options?)",
            "Adds positions at the ends of dimensions: a number for both, or `[before, after]`. As in xarray, their \
             labels are missing or repeated.",
            r#"field([1, 2]).pad(#{dim_0: [1, 0]}, #{mode: "edge"}).values() => [1, 1, 2]"#,
            pad,
        )
        .options(
            2..=2,
            &[
                option("mode", "what the new positions hold").one_of(&PADDINGS).or(Text("constant")),
                option("constant_values", "that constant, or one for each end, in place of missing"),
            ],
        )
        .or_among(1)
        .aka("sethalo"),
        define(
            "reindex(data, labels, options?)",
            "Takes these labels along dimensions. Where the data has none that matches, it is missing.",
            "sample().lat.reindex(#{lat: [0, 15]}).values() => [0.0, NaN]",
            reindex,
        )
        .options(2..=2, &[METHOD, TOLERANCE, FILL])
        .or_among(1)
        .aka("reindex_like asfreq align"),
        define(
            "convert_calendar(data, calendar, options?)",
            "The same dates in another calendar. Steps on a date that it lacks, such as 29 February, are dropped.",
            r#"field([1, 2], #{dims: ["time"], coords: #{time: ["2020-02-28", "2020-02-29"]}}).convert_calendar("noleap").shape => [1]"#,
            |call| {
                let options = call.options()?;
                let data = call.get::<Data>(0)?.on_its_grid()?;
                let alignment = options.choice("align_on", &ALIGNMENTS)?;
                let fill = options.get::<Scalar>("missing")?;
                give(relabel::convert_calendar(&data, call.get::<String>(1)?.parse()?, alignment, fill.as_ref())?)
            },
        )
        .options(
            2..=2,
            &[
                option("align_on", "for 360_day: whether a step keeps its date, or its share of the year").one_of(&ALIGNMENTS),
                option("missing", "the value, such as NAN, for dates that the new calendar adds, which are otherwise left out"),
            ],
        )
        .aka("setcalendar del29feb"),
    ],
};

fn fill_of(options: &Options) -> Result<Scalar> {
    Ok(options.get("fill_value")?.unwrap_or(Scalar::MISSING))
}

/// `change` for each dimension in the second argument, with what stands there for it.
fn along_each(call: &Call, change: impl Fn(&Data, &Name, &Dynamic) -> Result<Data>) -> Result<Dynamic> {
    let mut data = call.get::<Data>(0)?.on_its_grid()?;
    for (dim, given) in &call.without_options(1)? {
        data.size_of(dim)?;
        data = change(&data, &dim.as_str().into(), given).within(|| format!("along `{dim}`"))?;
    }
    give(data)
}

fn unstack(call: &Call) -> Result<Dynamic> {
    let data = call.get::<Data>(0)?;
    let fill = fill_of(&call.options()?)?;
    let dims = call.unless_options::<Vec<Name>>(1)?.unwrap_or_else(|| reshape::stacked_dims(&data));
    if dims.is_empty() {
        bail!("no dimension was made by stack(), and still has the coordinates that it had then");
    }
    give(dims.iter().try_fold(data, |data, dim| reshape::unstack(&data, dim, &fill))?)
}

fn construct(call: &Call) -> Result<Dynamic> {
    let grouped = peek::<Grouped>(&call.args[0]);
    let Some((data, Split::Rolling(rolling))) = grouped.as_ref().map(|it| (&it.data, &*it.by)) else {
        bail!("construct() follows rolling()");
    };
    let options = call.options()?;
    let dims = rolling.dims();
    let name_in = |names: &Map, dim: &Name| {
        Name::from_script(names.get(&**dim).ok_or_else(|| error!("the windows along `{dim}` need a name"))?)
    };
    let names: Vec<Name> = match call.get::<Map>(1) {
        Ok(names) => dims.iter().map(|dim| name_in(&names, dim)).collect::<Result<_>>()?,
        Err(_) => vec![call.get(1)?],
    };
    let (stride, fill) = (options.value("stride")?, fill_of(&options)?);
    give(data.along(&dims, |field, _| rolling.construct(field, &names, stride, &fill))?)
}

/// One value for both ends, or one for each.
fn both_ends<T: Clone>(given: Vec<T>) -> Result<[T; 2]> {
    match &given[..] {
        [both] => Ok([both.clone(), both.clone()]),
        [before, after] => Ok([before.clone(), after.clone()]),
        _ => bail!("expected one value for both ends, or [before, after]"),
    }
}

fn pad(call: &Call) -> Result<Dynamic> {
    let options = call.options()?;
    let mode = options.chosen("mode", &PADDINGS)?;
    let fills = both_ends(options.get("constant_values")?.unwrap_or(vec![Scalar::MISSING]))?;
    along_each(call, |data, dim, widths| relabel::pad(data, dim, both_ends(Vec::from_script(widths)?)?, mode, &fills))
}

fn reindex(call: &Call) -> Result<Dynamic> {
    let options = call.options()?;
    let (matching, fill) = (matching(&options)?, fill_of(&options)?);
    along_each(call, |data, dim, wanted| match labels_along(data, dim, wanted)? {
        labels if labels.shape().len() > 1 => bail!("labels must be a list, not of shape {:?}", labels.shape()),
        labels => relabel::reindex(data, dim, &labels.clone().reshaped(&[labels.len()]), &matching, &fill),
    })
}
