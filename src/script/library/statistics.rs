//! Fits, products, histograms and decompositions.

use rhai::Dynamic;

use super::along::{DIM, along, dim_of};
use super::group::edges;
use crate::Data;
use crate::base::{Result, bail};
use crate::field::{Dataset, Field, Labelled, Name, align};
use crate::function::{Call, Topic, define, give};
use crate::options::Literal::{Flag, Whole};
use crate::options::{Keyword, option};

const DIMS: Keyword = option("dim", "the same as `dims`").also_argument(2);
const COEFFICIENTS: &str = "polyfit_coefficients";

pub const TOPIC: Topic = Topic {
    title: "Statistics",
    functions: &[
        define(
            "trend(data, dim?)",
            "The least-squares slope: per year along time, and otherwise per unit of the coordinate. `stats::linregress` \
             also gives its p-value.",
            "field([1, 3, 5]).trend().item() => 2.0",
            |call| along(call, |field, dim| field.trend(dim)),
        )
        .options(1..=1, &[DIM])
        .aka("regres slope"),
        define(
            "polyfit(data, dim, degree, options?)",
            "A dataset of `polyfit_coefficients`, along `degree`, of each series' least-squares polynomial. Missing \
             values are skipped. As in xarray, time counts in nanoseconds since 1970.",
            r#"round(field([1, 2, 5]).polyfit("dim_0", 2).polyfit_coefficients.sel(#{degree: 2}).item(), 9) => 1.0"#,
            polyfit,
        )
        .options(3..=3, &[option("full", "whether to add `polyfit_residuals`, the sum of squares").or(Flag(false))])
        .aka("lstsq"),
        define(
            "polyval(coord, coefficients)",
            "The polynomials of `polyfit`, at each value of `coord`.",
            r#"round(polyval(field(3), field([1, 2, 5]).polyfit("dim_0", 2).polyfit_coefficients).item(), 9) => 10.0"#,
            |call| {
                let places = call.get::<Field>(0)?;
                let is_fit = |field: &Field| field.variable.has_dim("degree");
                match call.get::<Data>(1)? {
                    Data::Field(coefficients) => give(coefficients.polyval(&places)?),
                    Data::Dataset(all) => give(all.map_fields(|it| is_fit(it).then(|| it.polyval(&places)).transpose())?),
                }
            },
        ),
        define(
            "detrend(data, dim?, degree?)",
            "Each series less its least-squares line, or polynomial of `degree`.",
            "round(field([1, 3, 2]).detrend().max(), 9) => 1.0",
            |call| {
                let degree = call.optional(2)?.unwrap_or(1);
                along(call, |field, dim| field.detrend(dim, degree))
            },
        )
        .options(1..=1, &[DIM])
        .aka("subtrend"),
        define(
            "correlation | corr(a, b, dims?)",
            "Pearson's correlation where both have a value: a number without `dims`, and a field with them. \
             `stats::pearsonr` also gives its p-value.",
            "correlation(field([1, 2, 3]), field([6, 4, 2])) => -1.0",
            |call| of_pairs(call, call.options()?.get("dim")?, Field::correlation),
        )
        .options(2..=2, &[DIMS])
        .aka("timcor"),
        define(
            "cov(a, b, dims?, options?)",
            "The covariance, in the same way.",
            "cov(field([1, 2, 3]), field([6, 4, 2])) => -2.0",
            |call| {
                let options = call.options()?;
                let ddof = options.value("ddof")?;
                of_pairs(call, options.get("dim")?, |a, b, dims| a.covariance(b, dims, ddof))
            },
        )
        .options(
            2..=3,
            &[
                DIMS,
                option("ddof", "0 for a population, and 1 for a sample").or(Whole(1)),
            ],
        )
        .aka("covariance timcovar"),
        define(
            "dot(a, b, dims?)",
            "The sum of the products over `dims`, by default those that both have. One missing value makes it missing.",
            "dot(field([1, 2]), field([3, 4])).item() => 11",
            |call| {
                let [a, b] = [call.get::<Field>(0)?, call.get(1)?];
                let theirs = align::onto(&a, &b)?.sizes();
                let shared = || a.dims().iter().filter(|dim| theirs.contains_key(*dim)).cloned().collect();
                give(a.dot(&b, &call.options()?.get::<Vec<Name>>("dim")?.unwrap_or_else(shared))?)
            },
        )
        .options(2..=2, &[DIMS])
        .aka("matmul einsum tensordot"),
        define(
            "histogram(field, bins, dims?, options?)",
            "The counts over `dims`, by default all, along a new last dimension `<name>_bin`. `bins` is their edges or \
             their number. As in numpy, a bin holds its lower edge, and the last both. Labels are the bins' middles.",
            "field([1, 2, 2, 9]).histogram([0, 2, 9]).values() => [1, 3]",
            histogram,
        )
        .options(
            2..=3,
            &[
                DIMS,
                option("range", "the two ends of a number of bins, by default the least and greatest value"),
                option("weights", "a field of what each cell counts for"),
                option("density", "whether to give shares per unit, whose integral is 1").or(Flag(false)),
            ],
        )
        .aka("histcount histfreq xhistogram"),
        define(
            "svd(matrix, modes?)",
            "A dataset of numpy's `u`, `s` and `vh` along `mode`, for a field on two dimensions: all modes, or the first \
             few. It reads the field at once, as a stream. The vectors of the other side stay lazy, and are 0 for a mode \
             whose value is 0. For maps, see `stats::eof`.",
            "round(svd(field([[3, 0], [0, 4]])).s, 9).values() => [4.0, 3.0]",
            |call| give(dataset_of(["u", "s", "vh"], call.get::<Field>(0)?.svd(call.optional(1)?)?)?),
        )
        .aka("pca svds"),
        define(
            "rfft(field, dim?)",
            "A dataset of the `real` and `imag` parts of each series' Fourier transform, along `frequency`: in cycles per \
             day along time, and otherwise per unit of the coordinate. One missing value makes it missing. See also `signal`.",
            "rfft(field([1, 0, 1, 0])).real.values() => [2.0, 0.0, 2.0]",
            |call| {
                let dim = dim_of(&call.get(0)?, call.options()?.get("dim")?)?;
                give(dataset_of(["real", "imag"], call.get::<Field>(0)?.rfft(&dim)?)?)
            },
        )
        .options(1..=1, &[DIM])
        .aka("fft fourier"),
    ],
};

fn dataset_of<const N: usize>(names: [&str; N], fields: [Field; N]) -> Result<Dataset> {
    names.iter().zip(&fields).try_fold(Dataset::default(), |all, (name, field)| all.with_field(name, field))
}

fn of_pairs(
    call: &Call,
    dims: Option<Vec<Name>>,
    statistic: impl Fn(&Field, &Field, &[Name]) -> Result<Field>,
) -> Result<Dynamic> {
    let [a, b] = [call.get::<Field>(0)?, call.get(1)?];
    if let Some(dims) = dims {
        return give(statistic(&a, &b, &dims)?);
    }
    let mut sizes = a.sizes();
    sizes.extend(align::onto(&a, &b)?.sizes());
    give(statistic(&a, &b, &sizes.into_keys().collect::<Vec<_>>())?.item()?)
}

/// As in xarray, a dataset's results have their variable's name in front.
fn polyfit(call: &Call) -> Result<Dynamic> {
    let (dim, degree) = (call.get::<Name>(1)?, call.get(2)?);
    let count = if call.options()?.value("full")? { 2 } else { 1 };
    let add = |all: Dataset, prefix: &str, field: &Field| {
        let parts = [COEFFICIENTS, "polyfit_residuals"].into_iter().zip(field.polyfit(&dim, degree)?);
        parts.take(count).try_fold(all, |all, (name, part)| all.with_field(&format!("{prefix}{name}"), &part))
    };
    match call.get::<Data>(0)?.on_its_grid()? {
        Data::Field(field) => give(add(Dataset::default(), "", &field)?),
        Data::Dataset(dataset) => {
            let along = dataset.coord(&dim)?;
            let is_series =
                |it: &Field| it.dtype().is_numeric() && along.dims().iter().all(|dim| it.variable.has_dim(dim));
            let mut series = dataset.whole_fields()?.into_iter().filter(|(_, field)| is_series(field));
            give(series.try_fold(Dataset::default(), |all, (name, field)| add(all, &format!("{name}_"), &field))?)
        }
    }
}

fn histogram(call: &Call) -> Result<Dynamic> {
    let field = call.get::<Field>(0)?;
    let options = call.options()?;
    let range = match options.get::<Vec<f64>>("range")?.as_deref() {
        None => None,
        Some(&[low, high]) => Some([low, high]),
        Some(_) => bail!("`range` is [low, high]"),
    };
    let dims = options.get::<Vec<Name>>("dim")?.unwrap_or_else(|| field.dims().to_vec());
    let weights = options.get::<Field>("weights")?;
    give(field.histogram(&edges(call, 1, range, &field)?, &dims, weights.as_ref(), options.value("density")?)?)
}
