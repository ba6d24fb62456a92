//! Reductions: over dimensions, or within groups, windows and blocks.

use rhai::Dynamic;

use crate::array::time::Time;
use crate::base::{Result, bail, error};
use crate::convert::{FromScript, peek};
use crate::data::{Data, Grouped, Split};
use crate::field::geo::with_areas_if_thinned;
use crate::field::{DType, Field, Labelled, Name, Scalar, Values, combine};
use crate::function::{Call, Topic, define, give};
use crate::kernel::{Binary, Estimator, Share, Unary};
use crate::operators::binary;
use crate::options::Literal::{Flag, Text, Whole};
use crate::options::{Keyword, Options, option};
use crate::plan::Reduction;

const DIM: Keyword = option("dim", "the same as `dims`").also_argument(1);
const SKIPNA: Keyword = option("skipna", "whether missing cells are skipped").or(Flag(true));
const PLAIN_OPTIONS: &[Keyword] = &[DIM, SKIPNA, option("min_count", "the fewest values that give a result")];

pub const TOPIC: Topic = Topic {
    title: "Reduce",
    functions: &[
        define(
            "sum(data, dims?)",
            "The total, in float64. Like every reduction it skips missing cells, gives a number without `dims` and a \
             field with them. A sum of nothing is missing.",
            r#"sample().rain.sum("time").max() => 12.0"#,
            |call| plain(call, Reduction::Sum),
        )
        .options(1..=1, PLAIN_OPTIONS)
        .aka("nansum timsum fldsum vertsum total"),
        define(
            "mean(data, dims?)",
            "The plain mean. Over a map, see `area_mean`.",
            "[1, 2, NAN].mean() => 1.5",
            |call| plain(call, Reduction::Mean),
        )
        .options(1..=1, PLAIN_OPTIONS)
        .aka("nanmean timmean ensmean average"),
        define(
            "min(data, dims?)",
            "The least. With a number or field for `dims`, it is `minimum`.",
            "sample().t2m.min() => 270.0",
            |call| extreme(call, Reduction::Min, Binary::Minimum),
        )
        .options(1..=1, PLAIN_OPTIONS)
        .aka("nanmin timmin fldmin"),
        define(
            "max(data, dims?)",
            "The greatest. With a number or field for `dims`, it is `maximum`.",
            "sample().t2m.max() => 309.0",
            |call| extreme(call, Reduction::Max, Binary::Maximum),
        )
        .options(1..=1, PLAIN_OPTIONS)
        .aka("nanmax timmax fldmax"),
        define(
            "std | variance(data, dims?, options?)",
            "The standard deviation or variance.",
            "[1, 3].std() => 1.0",
            spread,
        )
        .options(1..=2, &[DIM, SKIPNA, option("ddof", "0 for a population, and 1 for a sample").or(Whole(0))])
        .aka("var timstd timvar nanstd"),
        define("median(data, dims?)", "The middle value.", "[1, 2, 9].median() => 2.0", |call| {
            plain(call, Reduction::MEDIAN)
        })
        .options(1..=1, PLAIN_OPTIONS),
        define(
            "quantile(data, q, dims?, options?)",
            "The quantile, from 0 to 1. An array of them adds the dimension `quantile`.",
            "[0, 10].quantile(0.9) => 9.0",
            quantile,
        )
        .options(2..=3, &[DIM.also_argument(2), SKIPNA, option("method", "numpy's estimator").one_of(&Estimator::NAMES).or(Text("linear"))])
        .aka("percentile timpctl ymonpctl"),
        define("count(data, dims?)", "The cells that are not missing.", "[1, NAN].count() => 1", |call| {
            plain(call, Reduction::Count)
        })
        .options(1..=1, PLAIN_OPTIONS),
        define("prod(data, dims?)", "The product.", "[2, 3].prod() => 6.0", |call| plain(call, Reduction::Product))
            .options(1..=1, PLAIN_OPTIONS),
        define(
            "any | all(data, dims?)",
            "Whether any cell is true, or all are.",
            "(sample().rain > 4).any() => true",
            |call| plain(call, if call.name == "any" { Reduction::Any } else { Reduction::All }),
        )
        .options(1..=1, PLAIN_OPTIONS),
        define(
            "first | last(data, dims?)",
            "The first or last value that is not missing.",
            "[NAN, 2, 3].first() => 2.0",
            |call| plain(call, if call.name == "first" { Reduction::First } else { Reduction::Last }),
        )
        .options(1..=1, PLAIN_OPTIONS),
        define(
            "idxmin | idxmax(data, dim?)",
            "The label at which the least or greatest value first occurs. It also follows `resample` and `groupby`.",
            "sample().rain.isel(#{lat: 0, lon: 0}).idxmax() => 2020-01-02T18:00:00",
            label_of_extreme,
        )
        .options(1..=1, &[option("dim", "the same as the argument").also_argument(1)])
        .aka("timmaxidx timminidx"),
        define(
            "argmin | argmax(data, dim?)",
            "The position of the same. Of floats it is a float, since it is missing where all values are. Without `dim` it \
             counts all cells, row by row.",
            "[1, 9, 4].argmax() => 1",
            label_of_extreme,
        )
        .options(1..=1, &[option("dim", "the same as the argument").also_argument(1)])
        .aka("nanargmin nanargmax"),
    ],
};

fn plain(call: &Call, reduction: Reduction) -> Result<Dynamic> {
    let options = call.options()?;
    reduce(call, &options, reduction, options.get("min_count")?)
}

fn spread(call: &Call) -> Result<Dynamic> {
    let options = call.options()?;
    let ddof = options.value("ddof")?;
    let reduction = if call.name == "std" { Reduction::Std { ddof } } else { Reduction::Variance { ddof } };
    reduce(call, &options, reduction, None)
}

fn label_of_extreme(call: &Call) -> Result<Dynamic> {
    let (data, by) = match peek::<Grouped>(&call.args[0]) {
        Some(grouped) => (grouped.data, Some(grouped.by)),
        None => (call.get(0)?, None),
    };
    let grouping = match by.as_deref() {
        None => None,
        Some(Split::Groups(grouping)) => Some(grouping),
        Some(_) => bail!("{}() follows only resample() or groupby()", call.name),
    };
    let extreme = if call.name.ends_with("min") { Reduction::Min } else { Reduction::Max };
    let wants_label = call.name.starts_with("idx");
    let find = |field: &Field, dim: &Name| {
        if wants_label {
            return field.label_of(extreme, dim, grouping);
        }
        let places = field.position_of(extreme, dim, grouping)?;
        let may_be_missing = field.dtype() == field.dtype().nullable() || grouping.is_some();
        if may_be_missing { Ok(places) } else { places.cast(DType::Int) }
    };
    let named = call.options()?.get::<Name>("dim")?.map(|dim| vec![dim]);
    match &data {
        _ if named.is_some() || grouping.is_some() => {
            give(data.along(&Split::dims(by.as_deref(), named, &data)?, |field, dims| find(field, &dims[0]))?)
        }
        Data::Field(field) if wants_label && field.dims().len() == 1 => give(find(field, &field.dims()[0])?.item()?),
        Data::Field(field) if !wants_label && !field.dims().is_empty() => {
            let cell = Name::from(" cell");
            match find(&field.stacked(field.dims(), &cell)?, &cell)?.item()? {
                Scalar::Float(place) if !place.is_nan() => give(place as i64),
                place => give(place),
            }
        }
        _ => Err(error!("{}() needs a dimension here", call.name)
            .help(format_args!("name one, as in {}(\"time\")", call.name))),
    }
}

fn extreme(call: &Call, reduction: Reduction, pairwise: Binary) -> Result<Dynamic> {
    match call.args {
        [a, b] if b.is_int() || b.is_float() || b.is_bool() || b.is::<Field>() => binary(pairwise, a, b),
        [a, b] if a.is_int() && b.is_unit() => Ok(a.clone()),
        [a, b] if a.is::<Time>() => {
            let is_earlier = bool::from_script(&binary(Binary::Less, a, b)?)?;
            let wants_earlier = reduction == Reduction::Min;
            Ok(if is_earlier == wants_earlier { a.clone() } else { b.clone() })
        }
        _ => plain(call, reduction),
    }
}

fn quantile(call: &Call) -> Result<Dynamic> {
    let options = call.options()?;
    let estimator = options.chosen("method", &Estimator::NAMES)?;
    let at = |share| Reduction::Quantile(Share { share, estimator });
    if !call.args[1].is_array() {
        return reduce(call, &options, at(call.get(1)?), None);
    }
    let shares = call.get::<Vec<f64>>(1)?;
    // Each stays lazy, so that all come from one reading.
    let one = |&share: &f64| {
        let result = reduced(call, &options, at(share), None)?.0;
        Ok(("a quantile".to_owned(), result.expand_dims("quantile", Some(Values::vector(vec![share])))?))
    };
    let parts: Vec<(String, Data)> = shares.iter().map(one).collect::<Result<_>>()?;
    let fields: Option<Vec<Field>> =
        parts.iter().map(|(_, part)| if let Data::Field(field) = part { Some(field.clone()) } else { None }).collect();
    match fields {
        Some(fields) if fields.iter().all(|field| field.dims().len() == 1) => {
            give(combine::concat_fields(&fields, "quantile")?.loaded()?)
        }
        Some(fields) => give(combine::concat_fields(&fields, "quantile")?),
        None => give(combine::concat(
            &parts.into_iter().map(|(name, part)| Ok((name, part.into_dataset()?))).collect::<Result<Vec<_>>>()?,
            "quantile",
        )?),
    }
}

fn reduce(call: &Call, options: &Options, reduction: Reduction, least: Option<usize>) -> Result<Dynamic> {
    let is_plain = least.is_none() && options.value("skipna")? && options.get::<Dynamic>("dim")?.is_none();
    if let Some(field) = peek::<Field>(&call.args[0]).filter(|_| is_plain) {
        return give(field.statistic(reduction)?);
    }
    if is_plain && call.args[0].is_array() {
        let values = call.get::<Values>(0)?;
        if values.dtype().is_numeric() {
            return give(reduction.of_numbers(&mut values.to_f64()?, values.dtype())?);
        }
    }
    match reduced(call, options, reduction, least)? {
        (Data::Field(field), true) => give(field.item()?),
        (data, _) => give(data),
    }
}

/// The lazy result, and whether a field's is wanted as a number. One from fewer than `least` values is missing.
fn reduced(call: &Call, options: &Options, reduction: Reduction, least: Option<usize>) -> Result<(Data, bool)> {
    let dims = options.get::<Vec<Name>>("dim")?;
    let (data, by) = match peek::<Grouped>(&call.args[0]) {
        Some(grouped) => (grouped.data, Some(grouped.by)),
        None => (call.get(0)?, None),
    };
    let skips: bool = options.value("skipna")?;
    let split = Split::dims(by.as_deref(), dims.clone(), &data)?;
    let run = |field: &Field, dims: &[Name], reduction| match by.as_deref() {
        None => field.reduce(reduction, dims),
        Some(Split::Groups(grouping)) => grouping.reduce(field, reduction),
        Some(Split::Classes(classes)) => classes.reduce(field, reduction),
        Some(Split::Rolling(rolling)) => rolling.reduce(field, reduction),
        Some(Split::Coarsen(coarsen)) => coarsen.reduce(&with_areas_if_thinned(field, dims), reduction),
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
            let gaps = total(field.unary(Unary::IsNull)?)?;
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
    let result = match &data {
        Data::Field(field) if is_number => Data::Field(one(field, &split)?),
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
            alone.along(&split, one)?
        }
        _ => data.along(&split, one)?,
    };
    Ok((result, is_number))
}
