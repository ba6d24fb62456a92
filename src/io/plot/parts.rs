//! Which dimension plays which part in a picture.

use super::Style;
use super::dimension::text_labels;
use crate::base::{Result, bail, error, listing, unknown};
use crate::field::axis::{Role, find_places};
use crate::field::{Field, Labelled, Name};

const MOST_PANELS: usize = 36;
/// As many as have colours that can be told apart.
const MOST_NAMED_LINES: usize = 20;
const MOST_LINES: usize = 100;
/// So few along time or height are series, whatever their dimension is called.
const FEW: usize = 10;
const SERIES: [&str; 14] = [
    "member",
    "number",
    "realization",
    "ensemble",
    "run",
    "model",
    "scenario",
    "station",
    "site",
    "location",
    "region",
    "zone",
    "quantile",
    "percentile",
];

pub struct Parts {
    /// The dimension of the rows of panels, then that of the columns, as far as there are any.
    pub facets: Vec<Name>,
    pub drawn: Drawn,
}

pub enum Drawn {
    /// An upright line is a profile: its dimension runs up the page.
    Lines {
        along: Name,
        hue: Option<Name>,
        upright: bool,
    },
    Cells {
        x: Name,
        y: Name,
    },
}

fn named(style: &Style) -> impl Iterator<Item = &Name> {
    [&style.row, &style.col, &style.hue, &style.x, &style.y].into_iter().flatten()
}

/// Without the dimensions of one cell that no option names.
pub fn squeezed(fields: &[Field], style: &Style) -> Result<Vec<Field>> {
    let squeeze = |field: &Field| {
        if !field.dtype().is_numeric() {
            bail!("a plot needs numbers, and this has {} values", field.dtype());
        }
        let sizes = field.sizes();
        if let Some((dim, _)) = sizes.iter().find(|(_, len)| **len == 0) {
            bail!("there is nothing to plot: `{dim}` is empty");
        }
        let mut single = sizes.iter().filter(|(dim, len)| **len == 1 && !named(style).any(|name| name == *dim));
        single.try_fold(field.clone(), |field, (dim, _)| field.at(dim, 0))
    };
    fields.iter().map(squeeze).collect()
}

impl Parts {
    pub fn of(fields: &[Field], style: &Style) -> Result<Self> {
        let Some(field) = fields.first() else { bail!("there is nothing to plot: the dataset has no numbers") };
        check_names(field, style)?;
        let facets: Vec<Name> = [&style.row, &style.col].into_iter().flatten().cloned().collect();
        check_panels(field, &facets, style)?;
        let free: Vec<Name> = field.dims().iter().filter(|dim| !facets.contains(dim)).cloned().collect();
        if fields.len() > 1 && (free.len() > 1 || fields.iter().any(|other| other.sizes() != field.sizes())) {
            let error = error!("a dataset is drawn as lines, so its variables must all lie along one dimension");
            return Err(error.help(format_args!("pick one of: {}", listing(fields.iter().filter_map(Field::name)))));
        }
        let lines = |along: &Name, hue: Option<&Name>| {
            check_lines(hue.map_or(Ok(fields.len()), |hue| field.size_of(hue))?, style)?;
            let is_level = role(field, along) == Some(Role::Level);
            let upright = style.y.as_ref() == Some(along) || is_level && style.x.as_ref() != Some(along);
            Result::<Drawn>::Ok(Drawn::Lines { along: along.clone(), hue: hue.cloned(), upright })
        };
        let drawn = match (&*free, &style.hue) {
            ([along], None) => lines(along, None)?,
            ([_], Some(hue)) => bail!("`hue` takes `{hue}`, which leaves no dimension for the lines to run along"),
            ([a, b], Some(hue)) => lines(if a == hue { b } else { a }, Some(hue))?,
            ([a, b], None) => {
                match [(a, b), (b, a)].into_iter().find(|(hue, along)| is_series(field, hue, along, style)) {
                    Some((hue, along)) => lines(along, Some(hue))?,
                    None => cells(field, a, b, style),
                }
            }
            ([], _) => {
                let error = error!("a plot needs cells along one or two dimensions, and this has a single value");
                return Err(if facets.is_empty() {
                    error
                } else {
                    error.help("that is for each panel: leave out `col`")
                });
            }
            _ => {
                let error = error!("a plot needs cells along one or two dimensions, and this has ({})", listing(&free));
                let is_spare = |dim: &&Name| matches!(role(field, dim), None | Some(Role::Time | Role::Level));
                let spare = free.iter().find(is_spare).unwrap_or(&free[0]);
                let facet = if style.col.is_some() { "row" } else { "col" };
                return Err(error.help(format_args!(
                    "draw panels with #{{{facet}: \"{spare}\"}}, or select or reduce first, as in \
                     isel(#{{{spare}: 0}}) or mean(\"{spare}\")"
                )));
            }
        };
        Ok(Self { facets, drawn })
    }
}

fn role(field: &Field, dim: &str) -> Option<Role> {
    Role::of(dim, field.labels(dim).or_else(|| field.times_along(dim)))
}

fn check_names(field: &Field, style: &Style) -> Result<()> {
    for (nth, name) in named(style).enumerate() {
        if named(style).take(nth).any(|earlier| earlier == name) {
            bail!("`{name}` can be only one of `x`, `y`, `hue`, `col` and `row`");
        }
        if field.variable.has_dim(name) {
            continue;
        }
        return Err(
            match field.find_dim(Role::Time).filter(|_| ["month", "season", "year", "hour"].contains(&&**name)) {
                Some(time) => error!("there is no dimension `{name}`")
                    .help(format_args!("make it first, as in groupby(\"{time}.{name}\").mean()")),
                None => unknown("dimension", name, field.dims()),
            },
        );
    }
    Ok(())
}

fn check_panels(field: &Field, facets: &[Name], style: &Style) -> Result<()> {
    let count =
        facets.iter().try_fold(1, |count: usize, dim| field.size_of(dim).map(|len| count.saturating_mul(len)))?;
    if count > MOST_PANELS {
        let error = error!("({}) would make {count} panels, and a picture holds {MOST_PANELS}", listing(facets));
        return Err(error.help("select some with isel(), or group them, as in groupby(\"time.month\").mean()"));
    }
    match style.col_wrap {
        Some(0) => bail!("`col_wrap` must be 1 or more"),
        Some(_) if style.col.is_none() || style.row.is_some() => bail!("`col_wrap` goes with `col`, and without `row`"),
        _ => Ok(()),
    }
}

fn check_lines(count: usize, style: &Style) -> Result<()> {
    if count > MOST_LINES {
        let error = error!("that would be {count} lines, and a picture holds {MOST_LINES}");
        return Err(error.help("select some with isel(), or draw their quantiles"));
    }
    if count > MOST_NAMED_LINES && style.add_legend != Some(false) {
        let error = error!("that would be {count} lines, and a legend tells {MOST_NAMED_LINES} apart");
        return Err(error.help("select some with isel(), or draw them unnamed with #{add_legend: false}"));
    }
    Ok(())
}

/// Whether `hue` counts separate things, of which each has a line along `along`.
fn is_series(field: &Field, hue: &Name, along: &Name, style: &Style) -> bool {
    let [count, len] = [hue, along].map(|dim| field.size_of(dim).unwrap_or(0));
    let is_mapped = find_places(field.coords()).is_some_and(|[(_, latitude), _]| latitude.dims.len() > 1);
    if role(field, hue).is_some() || count > MOST_NAMED_LINES || is_mapped || named(style).any(|name| name == hue) {
        return false;
    }
    let counts_things = |dim: &Name| {
        let name = dim.to_lowercase();
        SERIES.contains(&name.trim_end_matches("_id").trim_end_matches('s')) || text_labels(field, dim).is_some()
    };
    match (counts_things(hue), counts_things(along)) {
        (true, true) => &**along == "season" || &**hue != "season" && count <= len,
        (true, false) => true,
        (false, _) => count <= FEW && matches!(role(field, along), Some(Role::Time | Role::Level)),
    }
}

fn cells(field: &Field, first: &Name, second: &Name, style: &Style) -> Drawn {
    let lies_across = |dim: &Name| match role(field, dim) {
        _ if style.x.as_ref() == Some(dim) => 9,
        _ if style.y.as_ref() == Some(dim) => -9,
        Some(Role::Longitude | Role::X) => 2,
        Some(Role::Time) => 1,
        None => 0,
        Some(Role::Latitude | Role::Y) => -1,
        Some(Role::Level) => -2,
    };
    let (x, y) = if lies_across(first) > lies_across(second) { (first, second) } else { (second, first) };
    Drawn::Cells { x: x.clone(), y: y.clone() }
}
