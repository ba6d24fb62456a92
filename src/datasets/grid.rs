//! What a source gave, as a managed dataset holds it: on `time`, `y` and `x`, with one step for each period.

use std::sync::Arc;

use rhai::{Dynamic, Map};

use super::instance::{GEOGRAPHIC, crs_named};
use super::period::Period;
use crate::array::index::Index;
use crate::array::time::{Calendar, Time};
use crate::base::{Result, bail, error, listing};
use crate::field::axis::{Role, is_circular};
use crate::field::companions::is_measure;
use crate::field::compute::binary;
use crate::field::crs::{Crs, MAPPING};
use crate::field::geo::{Grid, Kind, turned};
use crate::field::{Attr, Attrs, DType, Dataset, Field, Labelled, Name, Scalar, Values, Variable, combine};
use crate::kernel::Binary;
use crate::script::convert::FromScript;
use crate::script::function::Options;

const WGS84: &str = r#"GEOGCS["WGS 84",DATUM["WGS_1984",SPHEROID["WGS 84",6378137,298.257223563]],PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433],AUTHORITY["EPSG","4326"]]"#;

/// What a plugin's `probe` says of its source. Every part is optional.
#[derive(Default)]
pub struct Probed {
    shape: Option<Vec<usize>>,
    pub crs: Option<String>,
    is_single: bool,
    nodata: Option<f64>,
    /// The source's names for time, y and x.
    dims: [Option<String>; 3],
    pub attrs: Attrs,
}

impl FromScript for Probed {
    fn from_script(value: &Dynamic) -> Result<Self> {
        let given = Options::new(
            Map::from_script(value)?,
            &["shape", "crs", "dtype", "nodata", "time_dim", "x_dim", "y_dim", "attrs", "extra_dims"],
        )?;
        Ok(Self {
            shape: given.get("shape")?,
            crs: given.get::<Scalar>("crs")?.map(|crs| crs_named(&crs.to_string())),
            is_single: given.get::<String>("dtype")?.is_some_and(|dtype| dtype == "float32"),
            nodata: given.get("nodata")?,
            dims: [given.get("time_dim")?, given.get("y_dim")?, given.get("x_dim")?],
            attrs: given.get("attrs")?.unwrap_or_default(),
        })
    }
}

/// The source's data with our names for its axes, and its marker of missing cells as NaN.
pub fn adopted(mut dataset: Dataset, probed: &Probed) -> Result<Dataset> {
    let cells = Grid::find(&dataset)?.filter(|grid| grid.kind == Kind::Curved).map(|grid| grid.dims());
    let roles = [("time", Role::Time), ("y", Role::Latitude), ("x", Role::Longitude)];
    for ((ours, role), given) in roles.into_iter().zip(&probed.dims).take(if cells.is_some() { 1 } else { 3 }) {
        let usual = if role == Role::Time {
            combine::time_name(&dataset).or(Some("t".into()))
        } else {
            dataset.find_dim(role).or_else(|| dataset.find_dim(if ours == "y" { Role::Y } else { Role::X }))
        };
        let is_there = |name: &Name| dataset.coords.contains_key(name) || dataset.sizes().contains_key(name);
        if let Some(theirs) = given
            .as_deref()
            .map(Name::from)
            .into_iter()
            .chain([ours.into()])
            .chain(usual)
            .find(is_there)
            .filter(|name| **name != *ours)
        {
            dataset = dataset.rename_axis(&theirs, ours)?;
        }
    }
    if cells.is_none() && dataset.labels("y").zip(dataset.labels("x")).is_none() {
        return Err(error!("it needs coordinates along y and x, and lies on ({})", listing(dataset.sizes().keys()))
            .help("name them lat and lon, or y and x"));
    }
    let dims = cells.unwrap_or_else(|| vec!["y".into(), "x".into()]);
    let shape = dims.iter().map(|dim| dataset.size_of(dim)).collect::<Result<Vec<usize>>>()?;
    if shape.contains(&0) {
        bail!("it has no cell inside the instance's extent");
    }
    if let Some(expected) = probed.shape.as_ref().filter(|expected| **expected != shape) {
        bail!("it has the shape {shape:?}, and probe() gave {expected:?}");
    }
    dataset.quantities()?.map_fields(|field| {
        if !dims.iter().all(|dim| field.variable.has_dim(dim)) || !field.dtype().is_numeric() {
            return Ok(None);
        }
        let mut values = field.cast(if probed.is_single {
            DType::F32
        } else if field.dtype().is_float() {
            field.dtype()
        } else {
            DType::F64
        })?;
        if let Some(nodata) = probed.nodata {
            values = values.keep_where(binary(Binary::NotEqual, &values, nodata)?, f64::NAN)?;
        }
        Ok(Some(field.with_data(values.data().clone())))
    })
}

/// Each step labelled by the start of its period. `only` is the one period that the data must be of, if there is one.
pub fn by_period(mut dataset: Dataset, period: Period, only: Option<Time>) -> Result<(Dataset, Vec<Time>)> {
    let start = |label: Scalar| period.start_of(label.as_time(Calendar::Standard)?);
    let starts: Vec<Time> = match (dataset.coords.get("time"), only) {
        (Some(times), _) => {
            dataset.bounded(times)?.by_period()?.data.load()?.scalars().map(start).collect::<Result<_>>()?
        }
        (None, Some(only)) => vec![only],
        (None, None) => bail!("it has no time coordinate"),
    };
    if let Some(only) = only.filter(|only| starts != [*only]) {
        let error = error!(
            "expected one step, in {}, and it has {} in ({})",
            period.id(only),
            starts.len(),
            listing(starts.iter().map(|start| period.id(*start)))
        );
        return Err(error.help("select or reduce to the period that is asked for"));
    }
    if let Some(pair) = starts.windows(2).find(|pair| pair[0] == pair[1]) {
        return Err(error!("it has several steps in the {period} period {}", period.id(pair[0]))
            .help("reduce them in a transform, or change `period_type`"));
    }
    if !dataset.sizes().contains_key("time") {
        dataset = dataset.expand_dims("time", None)?;
    }
    let labels =
        Values::times(&[starts.len()], starts.iter().map(|start| start.micros()).collect(), Calendar::Standard);
    Ok((dataset.assign_coord("time", Variable::along(&"time".into(), labels)?)?, starts))
}

/// `dataset` on the cells of `stored`, if it has all of those, and at most one more on each side.
pub fn trimmed_to(dataset: &Dataset, stored: &Dataset) -> Result<Option<Dataset>> {
    let mut trimmed = dataset.clone();
    for dim in ["y", "x"] {
        let wanted = stored.coord(dim)?;
        let labels = dataset.coord(dim)?.values()?.to_f64()?;
        let is_circular = is_circular(dim, &wanted.variable);
        let is_same = |a: f64, b: f64| if is_circular { turned(a - b) } else { a - b }.abs() < 1e-4;
        let cells = wanted.values()?.to_f64()?;
        let fits = |skipped: &usize| {
            (cells.len()..=cells.len() + 1).contains(&labels.len().saturating_sub(*skipped))
                && cells.iter().zip(&labels[*skipped..]).all(|(a, b)| is_same(*a, *b))
        };
        let Some(skipped) = [0, 1].into_iter().find(fits) else { return Ok(None) };
        trimmed =
            trimmed.take(dim, &Index::Span(skipped..skipped + cells.len()))?.assign_coord(dim, wanted.variable)?;
    }
    let of_grid = stored.attrs.iter().filter(|(name, _)| name.starts_with("spatial:"));
    Arc::make_mut(&mut trimmed.attrs).extend(of_grid.map(|(name, value)| (name.clone(), value.clone())));
    Ok(Some(trimmed))
}

/// The outer edges of the cells: west, south, east and north.
pub fn bounds(dataset: &Dataset) -> Result<[f64; 4]> {
    let edges = |dim: &str| {
        let labels = dataset.coord(dim)?.values()?.to_f64()?;
        let (least, most) =
            labels.iter().fold((f64::NAN, f64::NAN), |(least, most), &label| (least.min(label), most.max(label)));
        let half = (most - least) / (2 * labels.len().saturating_sub(1).max(1)) as f64;
        Ok::<_, crate::base::Error>([least - half, most + half].map(|edge| (edge * 1e9).round() / 1e9))
    };
    let [west, east] = edges("x")?;
    let [south, north] = edges("y")?;
    Ok([west, south, east, north])
}

/// The dataset in the store's form: time first, y and x last, with its system and `attrs`. Bounds and
/// cell areas stay, and other coordinates go.
pub fn finished(dataset: &Dataset, crs: &str, mut attrs: Attrs) -> Result<Dataset> {
    let texts = |pairs: &[(&str, &str)]| {
        pairs.iter().map(|(name, text)| ((*name).to_owned(), Attr::from(*text))).collect::<Attrs>()
    };
    let axis = |dim: &str, standard_name: &str, units: &str| {
        let geographic = texts(&[("standard_name", standard_name), ("units", units)]);
        let attrs = if crs == GEOGRAPHIC {
            geographic
        } else {
            texts(&[("standard_name", &format!("projection_{dim}_coordinate"))])
        };
        let given = dataset.coord(dim)?;
        let mut axis = given.cast(DType::F64)?.variable.with_attrs(attrs);
        if let Some((_, bounds)) = given.variable.bounds.as_deref() {
            axis = axis.bounded_by(&format!("{dim}_bnds"), bounds)?;
            Arc::make_mut(&mut axis.attrs).insert("bounds".to_owned(), Attr::Text(format!("{dim}_bnds")));
        }
        Ok::<_, crate::base::Error>((Name::from(dim), axis))
    };
    let mut system = texts(&[("epsg_code", crs)]);
    system.extend(if crs == GEOGRAPHIC {
        texts(&[("grid_mapping_name", "latitude_longitude"), ("crs_wkt", WGS84)])
    } else {
        Crs::defined_by(crs).map(|crs| crs.0).unwrap_or_default()
    });
    let mut coords = (*dataset.coords).clone();
    coords.retain(|name, coord| *coord.dims == [name.clone()] || is_measure(coord));
    coords.extend([
        axis("y", "latitude", "degrees_north")?,
        axis("x", "longitude", "degrees_east")?,
        (MAPPING.into(), Field::from(Scalar::Int(0)).variable.with_attrs(system)),
    ]);
    let arranged = |(name, variable): (&Name, &Variable)| {
        let mut dims = variable.dims.to_vec();
        dims.sort_by_key(|dim| ["time", "", "y", "x"].iter().position(|own| **own == **dim).unwrap_or(1));
        let described: Attrs =
            (*variable.attrs).clone().into_iter().chain(texts(&[("grid_mapping", MAPPING)])).collect();
        Ok((name.clone(), variable.arranged(dims)?.with_attrs(described)))
    };
    let list = |items: Vec<Attr>| Attr::List(items);
    attrs.extend(texts(&[("proj:code", crs)]));
    attrs.insert("spatial:bbox".to_owned(), list(bounds(dataset)?.map(Attr::Float).into()));
    attrs.insert("spatial:dimensions".to_owned(), list(vec!["y".into(), "x".into()]));
    attrs.insert(
        "spatial:shape".to_owned(),
        list(vec![Attr::Int(dataset.size_of("y")? as i64), Attr::Int(dataset.size_of("x")? as i64)]),
    );
    Dataset::new(
        dataset.variables.iter().filter(|(name, _)| &***name != MAPPING).map(arranged).collect::<Result<_>>()?,
        coords,
        Arc::new(attrs),
    )
}
