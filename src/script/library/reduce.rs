//! Reductions: over dimensions, or within groups, windows and blocks.

use rhai::Dynamic;

use crate::base::{Result, bail, error};
use crate::convert::{FromScript, peek};
use crate::data::{Data, Grouped, Split};
use crate::field::{Field, Labelled, Name, Values, combine};
use crate::function::{Call, Options, Topic, define, give};
use crate::kernel::Binary;
use crate::operators::binary;
use crate::plan::Reduction;

pub const TOPIC: Topic = Topic {
    title: "Reduce",
    functions: &[
        define(
            "sum(data, dims?)",
            "The total, in float64. Like every reduction it skips missing cells, gives a number without `dims` and a \
             field with them, and takes `#{dim, skipna}` in their place. A sum of nothing is missing.",
            r#"sample().rain.sum("time").max() => 12.0"#,
            |call| plain(call, Reduction::Sum),
        )
        .aka("nansum timsum fldsum vertsum total"),
        define(
            "mean(data, dims?)",
            "The plain mean. Over a map, see `area_mean`.",
            "[1, 2, NAN].mean() => 1.5",
            |call| plain(call, Reduction::Mean),
        )
        .aka("nanmean timmean zonmean mermean vertmean ensmean average"),
        define(
            "min(data, dims?)",
            "The least. With a number or field for `dims`, it is `minimum`.",
            "sample().t2m.min() => 270.0",
            |call| extreme(call, Reduction::Min, Binary::Minimum),
        )
        .aka("nanmin timmin fldmin"),
        define(
            "max(data, dims?)",
            "The greatest. With a number or field for `dims`, it is `maximum`.",
            "sample().t2m.max() => 309.0",
            |call| extreme(call, Reduction::Max, Binary::Maximum),
        )
        .aka("nanmax timmax fldmax"),
        define(
            "std | variance(data, dims?, options?)",
            "The standard deviation or variance of the population; `#{ddof: 1}` gives that of a sample.",
            "[1, 3].std() => 1.0",
            |call| {
                let options = call.last_options(1, &["dim", "skipna", "ddof"])?;
                let ddof = options.get("ddof")?.unwrap_or(0.0);
                reduce(
                    call,
                    1,
                    &options,
                    if call.name == "std" { Reduction::Std { ddof } } else { Reduction::Variance { ddof } },
                )
            },
        )
        .aka("var timstd timvar nanstd"),
        define("median(data, dims?)", "The middle value.", "[1, 2, 9].median() => 2.0", |call| {
            plain(call, Reduction::Quantile(0.5))
        }),
        define(
            "quantile(data, q, dims?)",
            "The quantile, from 0 to 1, interpolated linearly. An array of them adds the dimension `quantile`.",
            "[0, 10].quantile(0.9) => 9.0",
            quantile,
        )
        .aka("percentile timpctl ymonpctl"),
        define("count(data, dims?)", "The cells that are not missing.", "[1, NAN].count() => 1", |call| {
            plain(call, Reduction::Count)
        }),
        define("prod(data, dims?)", "The product.", "[2, 3].prod() => 6.0", |call| plain(call, Reduction::Product)),
        define(
            "any | all(data, dims?)",
            "Whether any cell is true, or all are.",
            "(sample().rain > 4).any() => true",
            |call| plain(call, if call.name == "any" { Reduction::Any } else { Reduction::All }),
        ),
        define(
            "first | last(data, dims?)",
            "The first or last value that is not missing.",
            "[NAN, 2, 3].first() => 2.0",
            |call| plain(call, if call.name == "first" { Reduction::First } else { Reduction::Last }),
        ),
        define(
            "idxmin | idxmax(data, dim?)",
            "The label at which the least or greatest value first occurs.",
            "sample().rain.isel(#{lat: 0, lon: 0}).idxmax() => 2020-01-02T18:00:00",
            |call| {
                let (data, extreme) =
                    (call.get::<Data>(0)?, if call.name == "idxmin" { Reduction::Min } else { Reduction::Max });
                match (call.optional::<Name>(1)?, &data) {
                    (Some(dim), _) => give(data.along(&[dim], |field, dims| field.label_of(extreme, &dims[0]))?),
                    (None, Data::Field(field)) if field.dims().len() == 1 => {
                        give(field.label_of(extreme, &field.dims()[0])?.item()?)
                    }
                    _ => Err(error!("{}() needs a dimension here", call.name).help("name one, as in idxmax(\"time\")")),
                }
            },
        )
        .aka("argmin argmax timmaxidx timminidx"),
    ],
};

fn plain(call: &Call, reduction: Reduction) -> Result<Dynamic> {
    let known = ["dim", "skipna", "min_count"];
    let options = if call.args.last().is_some_and(Dynamic::is_map) {
        call.last_options(1, &known)?
    } else {
        call.options(9, &[])?
    };
    reduce(call, 1, &options, reduction)
}

fn extreme(call: &Call, reduction: Reduction, pairwise: Binary) -> Result<Dynamic> {
    match call.args {
        [a, b] if b.is_int() || b.is_float() || b.is::<Field>() => binary(pairwise, a, b),
        [a, b] if a.is::<crate::array::time::Time>() => {
            Ok(if bool::from_script(&binary(Binary::Less, a, b)?)? == (reduction == Reduction::Min) { a } else { b }
                .clone())
        }
        _ => plain(call, reduction),
    }
}

fn quantile(call: &Call) -> Result<Dynamic> {
    let options =
        call.options(if call.args.get(2).is_some_and(Dynamic::is_map) { 2 } else { 9 }, &["dim", "skipna"])?;
    if !call.args[1].is_array() {
        return reduce(call, 2, &options, Reduction::Quantile(call.get(1)?));
    }
    let shares = call.get::<Vec<f64>>(1)?;
    let one = |&share: &f64| {
        let result = Data::from_script(&reduce(call, 2, &options, Reduction::Quantile(share))?)?;
        Ok(("a quantile".to_owned(), result.expand_dims("quantile", Some(Values::vector(vec![share])))?))
    };
    let parts: Vec<(String, Data)> = shares.iter().map(one).collect::<Result<_>>()?;
    let fields: Option<Vec<Field>> =
        parts.iter().map(|(_, part)| if let Data::Field(field) = part { Some(field.clone()) } else { None }).collect();
    match fields {
        Some(fields) => give(combine::concat_fields(&fields, "quantile")?),
        None => give(combine::concat(
            &parts.into_iter().map(|(name, part)| Ok((name, part.into_dataset()?))).collect::<Result<Vec<_>>>()?,
            "quantile",
        )?),
    }
}

/// The dimensions are the argument at `nth`, or the option `dim`.
fn reduce(call: &Call, nth: usize, options: &Options, reduction: Reduction) -> Result<Dynamic> {
    let dims = call.unless_options::<Vec<Name>>(nth)?.or(options.get("dim")?);
    let (data, by) = match peek::<Grouped>(&call.args[0]) {
        Some(grouped) => (grouped.data, Some(grouped.by)),
        None => (call.get(0)?, None),
    };
    let (skips, least) = (options.get("skipna")?.unwrap_or(true), options.get::<usize>("min_count")?);
    let split: Vec<Name> = match by.as_deref() {
        None | Some(Split::Weighted(_)) => dims.clone().unwrap_or_else(|| data.sizes().into_keys().collect()),
        Some(Split::Groups(grouping)) => vec![grouping.dim.clone()],
        Some(Split::Rolling(rolling)) => vec![rolling.dim.clone()],
        Some(Split::Coarsen(coarsen)) => coarsen.widths.iter().map(|(dim, _)| dim.clone()).collect(),
    };
    if dims.as_ref().is_some_and(|dims| *dims != split) {
        bail!("groups are reduced along `{}`: reduce other dimensions in a step of their own", split.join("`, `"));
    }
    let run = |field: &Field, dims: &[Name], reduction| match by.as_deref() {
        None => field.reduce(reduction, dims),
        Some(Split::Groups(grouping)) => grouping.reduce(field, reduction),
        Some(Split::Rolling(rolling)) => rolling.reduce(field, reduction),
        Some(Split::Coarsen(coarsen)) => coarsen.reduce(field, reduction),
        Some(Split::Weighted(weights)) => field.weighted(weights, reduction, dims),
    };
    let one = |field: &Field, dims: &[Name]| {
        use crate::field::compute::binary;
        let total = |flags: Field| run(&flags, dims, Reduction::Sum)?.fill_missing(0.0);
        let mut result = run(field, dims, reduction)?;
        if least == Some(0) {
            result = result.fill_missing(if reduction == Reduction::Product { 1.0 } else { 0.0 })?;
        }
        if !skips {
            let gaps = total(field.unary(crate::kernel::Unary::IsNull)?)?;
            result = result.keep_where(binary(Binary::Equal, gaps, 0.0)?, f64::NAN)?;
        }
        match least {
            None | Some(0) => Ok(result),
            Some(least) => result.keep_where(
                binary(Binary::GreaterOrEqual, run(field, dims, Reduction::Count)?, least as f64)?,
                f64::NAN,
            ),
        }
    };
    let is_number = dims.is_none() && matches!(by.as_deref(), None | Some(Split::Weighted(_)));
    match &data {
        Data::Field(field) if is_number && by.is_none() && skips && least.is_none() => {
            give(field.reduce_all(reduction)?)
        }
        Data::Field(field) if is_number => give(one(field, &split)?.item()?),
        Data::Dataset(dataset)
            if by.is_none()
                && matches!(reduction, Reduction::Count | Reduction::Std { .. } | Reduction::Variance { .. }) =>
        {
            // A variable without these dimensions is one sample. Its own values would be a wrong count or spread.
            let lacks_them =
                |field: &Field| !split.iter().any(|dim| field.variable.has_dim(dim)) && !dataset.is_auxiliary(field);
            let of_one = |field: &Field| one(&field.expand_dims("sample ", None)?, &["sample ".into()]);
            let alone = Data::Dataset(dataset.clone())
                .each(|field| if lacks_them(field) { of_one(field) } else { Ok(field.clone()) })?;
            give(alone.along(&split, one)?)
        }
        _ => give(data.along(&split, one)?),
    }
}
