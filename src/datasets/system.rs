//! Which coordinate system a source is in, and taking it to the instance's.

use super::instance::crs_named;
use super::template::Template;
use crate::base::{Result, Within, error};
use crate::field::axis::{is_projected, is_rotated};
use crate::field::crs::Crs;
use crate::field::geo::{Framing, Grid, Kind, Regridder, Regridding, with_system};
use crate::field::{Dataset, Field, Labelled};

/// The one that its grid mapping or its attributes give.
fn own_crs(dataset: &Dataset) -> Result<Option<Crs>> {
    let attrs = ["crs", "proj:code"].iter().filter_map(|name| dataset.attrs.get(*name));
    let code = attrs.map(|crs| crs_named(&crs.to_string())).find(|crs| crs.starts_with("EPSG:"));
    Crs::of(&*dataset.grid_coords()?).map(Ok).or_else(|| code.map(|code| Crs::required(&code))).transpose()
}

/// `dataset`, which is on `y` and `x` or has a place for each cell, with its system. That is its own, or else the first
/// that is `stated` for it, or else the `usual` one.
pub fn declared(dataset: Dataset, stated: &[&str], usual: &str) -> Result<Dataset> {
    if Grid::find(&dataset)?.is_some_and(|grid| matches!(grid.kind, Kind::Curved | Kind::Rotated(_))) {
        return Ok(dataset);
    }
    let stated = stated.iter().map(|text| Crs::required(text)).collect::<Result<Vec<Crs>>>()?;
    let own = own_crs(&dataset)?;
    let crs = own.iter().chain(&stated).next().cloned().map_or_else(|| Crs::required(usual), Ok)?;
    if let Some(other) = stated.iter().find(|other| !other.is_same(&crs)) {
        let error = error!("the source is said to be in {}, and also in {}", crs.label(), other.label());
        return Err(error.help("the data's own CRS, the `crs` of probe() and the template's `source_crs` must agree"));
    }
    let rows = dataset.coord("y")?.variable;
    let is_in_degrees = !is_projected("y", &rows)
        && !is_rotated("y", &rows)
        && rows.data.load()?.to_f64()?.iter().all(|y| y.abs() <= 90.001);
    let is_bare = rows.text_attr("units").is_none();
    let says_degrees =
        is_in_degrees && is_bare || Grid::find(&dataset)?.is_some_and(|grid| grid.kind == Kind::Rectilinear);
    if crs.is_geographic() && !is_in_degrees || !crs.is_geographic() && says_degrees {
        let found =
            if says_degrees && is_in_degrees { "latitudes and longitudes" } else { "those of a projected system" };
        let error = error!("the source is taken to be in {}, and its axes are {found}", crs.label());
        return Err(error.help("state its system as the template's `source_crs`, or with write_crs()"));
    }
    with_system(&dataset, &crs)
}

pub fn is_in(dataset: &Dataset, crs: &str) -> Result<bool> {
    // A transform may have dropped what was declared.
    let Some(grid) = Grid::find(dataset)? else { return Ok(true) };
    grid.is_in(&Crs::required(crs).within(|| "the instance's `crs`")?)
}

/// For data that is stored as it is.
pub fn required(dataset: Dataset, crs: &str) -> Result<Dataset> {
    let dataset = declared(dataset, &[], crs)?;
    if is_in(&dataset, crs)? {
        return Ok(dataset);
    }
    let own = Crs::of(&*dataset.grid_coords()?).map_or("another system".to_owned(), |own| own.label());
    Err(error!("the data is in {own}, and the instance in {crs}").help(format_args!("use reproject(\"{crs}\") first")))
}

/// Picking or averaging cells would change the total of a count.
fn is_count(field: &Field) -> bool {
    let text = |name| field.variable.text_attr(name).unwrap_or_default().to_lowercase();
    ["people", "persons", "person", "count", "inhabitants"].contains(&text("units").as_str())
        || text("cell_methods").contains("area: sum")
}

/// On a grid in `crs` that covers `bbox`, with cells of the size that `stored` has, or else about the source's own.
pub fn reprojected(
    dataset: &Dataset,
    template: &Template,
    crs: &str,
    bbox: [f64; 4],
    stored: Option<&Dataset>,
) -> Result<Dataset> {
    let step = |stored: &Dataset, dim: &str| {
        let labels = stored.coord(dim).ok()?.values().ok()?.to_f64().ok()?;
        format!("{:.7e}", (labels.get(1)? - labels[0]).abs()).parse().ok()
    };
    let stored = stored.filter(|stored| is_in(stored, crs).unwrap_or(false));
    let resolution = stored.and_then(|stored| Some([step(stored, "x")?, step(stored, "y")?]));
    let source = Grid::of(dataset)?;
    let target = Framing { resolution, bounds: None, within: Some(bbox) }.grid_for(&source, &Crs::required(crs)?)?;
    dataset.map_fields(|field| {
        let usual = if is_count(field) { Regridding::Sum } else { Regridding::Nearest };
        let is_map = source.dims().iter().all(|dim| field.variable.has_dim(dim)) && !dataset.is_auxiliary(field);
        is_map
            .then(|| Regridder::new(&source, Grid::of(&target)?, template.reprojection.unwrap_or(usual))?.apply(field))
            .transpose()
    })
}
