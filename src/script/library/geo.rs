//! Grids on the sphere.

use std::cell::RefCell;
use std::sync::Arc;

use rhai::{Dynamic, Map};

use super::make::with_coords;
use crate::base::{Result, Within, bail, error, listing};
use crate::convert::{FromScript, map_of, nested};
use crate::field::axis::Role;
use crate::field::crs::{Crs, is_of_system};
use crate::field::geo::{self, AreaMeans, Framing, Grid, Regridder, Regridding, Zonal, Zoning};
use crate::field::{Dataset, Field, Labelled, Name, Scalar, Values, combine};
use crate::function::{Call, Topic, define, give};
use crate::io::zones::{self, Naming, Reading};
use crate::options::Literal::{Flag, Text};
use crate::options::option;
use crate::plan::Reduction;
use crate::{Data, Host};

const METHODS: [(&str, Regridding); 5] = Regridding::NAMES;
const STATISTICS: [(&str, Zonal); 7] = [
    ("mean", Zonal::Mean),
    ("sum", Zonal::Sum),
    ("min", Zonal::Min),
    ("max", Zonal::Max),
    ("std", Zonal::Std),
    ("count", Zonal::Count),
    ("coverage", Zonal::Coverage),
];

pub const TOPIC: Topic = Topic {
    title: "On the sphere",
    functions: &[
        define(
            "cell_areas(grid)",
            "Square metres per cell, from the file's `cell_measures`, bounds or corners, or else from where its cells lie.",
            "round(sample().cell_areas().sum() / 1e12) => 312.0",
            |call| give(geo::cell_areas(&call.get::<Data>(0)?)?),
        )
        .aka("gridarea gridweights"),
        define(
            "area_mean(data, dims?)",
            "The mean over the map, or only along `dims`, weighted by cell area.",
            "sample().rain.area_mean().round(9).values() => [0.0, 2.0, 4.0, 0.0, 0.0, 0.0, 1.0, 5.0]",
            area_mean,
        )
        .aka("fldmean fldavg mermean meravg zonmean global_mean"),
        define(
            "regrid(data, target, method?)",
            "Moves data to the grid of `target`: a field or a dataset on any grid, or `#{lat, lon}`. The method \"conservative\" \
             gives the mean by area, and \"sum\" shares out amounts such as people.",
            r#"sample().t2m.regrid(#{lat: [15, 45], lon: [45, 135]}).isel(#{time: 0, lat: 0}).values() => [295.5, 296.5]"#,
            regrid,
        ).options(2..=2, &[option("method", "how values are found").one_of(&METHODS).or(Text("bilinear")).also_argument(2)])
        .aka("remapbil remapnn remapcon gridboxmean xesmf interp_like"),
        define(
            "reproject(data, crs, options?)",
            "Moves data to a new grid in another system, with the axes `y` and `x`. `crs` is an EPSG code, well-known text or \
             PROJ's parameters.",
            r#"sample().t2m.sel(#{lat: slice(30, 60), lon: slice(0, 90)}).reproject(3857, #{resolution: 1e6}).sizes.x => 22"#,
            reproject,
        ).options(2..=2, &[
option("method", "as in `regrid`").one_of(&METHODS).or(Text("nearest")).also_argument(2),
option("resolution", "the size of a cell in the units of `crs`, or [along x, along y]. By default about that of the old cells"),
option("bounds", "[west, south, east, north] in the units of `crs`. By default all of the old grid"),])
        .aka("warp gdalwarp to_crs reproject_match"),
        define(
            "write_crs(data, crs)",
            "Says which system the axes are in, in place of what the file said. No value moves.",
            r#"sample().write_crs(4326).spatial_ref.attrs.epsg_code => "EPSG:4326""#,
            write_crs,
        )
        .aka("set_crs assign_crs grid_mapping epsg"),
        define(
            "true_places(grid)",
            "A map of two fields, the `lat` and the `lon` of the cells, on any grid.",
            "sample().true_places().lat.values() => [0.0, 30.0, 60.0]",
            true_places,
        )
        .aka("lonlat latitudes longitudes"),
        define(
            "grid_angle(field)",
            "At each cell, the degrees clockwise from true north to the grid's own. `()` if nothing shows that.",
            "sample().t2m.grid_angle().item() => 0.0",
            |call| geo::grid_angles(&call.get(0)?)?.map_or(give(()), give),
        )
        .aka("meridian_convergence cosalpha sinalpha"),
        define(
            "zonal(data, polygons, statistic?, options?)",
            "A statistic for each feature, along the new dimension `zone`, with each cell counted by the share \
             that is covered, and a Point by its cell. `polygons` is parsed GeoJSON, or the path of that, a shapefile (also \
             zipped) or a GeoPackage. A mean is by \
             area.",
            r#"let box = #{type: "Polygon", coordinates: [[[0, 0], [9, 0], [9, 9], [0, 0]]]}; sample().t2m.zonal(box, "max").max() => 307.0"#,
            zonal,
        ).options(2..=3, &[
option("statistic", "one, or an array of them for a dataset").one_of(&STATISTICS).or(Text("mean")).also_argument(2),
option("weights", "a field such as people per cell, which may be on a grid of its own"),
option("id", "the property that names a zone"),
option("layer", "the table of a GeoPackage, or the shapefile of a zip, where there are several"),
option("crs", "the system of the polygons, in place of what their file says"),
option("needs_ids", "whether to refuse a feature that has only a name or a position").or(Flag(false)),])
        .aka("exactextract zonal_stats regionmask maskregion aggregate_spatial"),
        define(
            "within(grid, polygons)",
            "True for each cell whose centre lies in one of the polygons, or that holds one of the points. `polygons` is \
             as for `zonal`.",
            r#"let box = #{type: "Polygon", coordinates: [[[-9, -9], [9, -9], [9, 9], [-9, 9]]]}; sample().within(box).sum() => 1"#,
            within,
        )
        .aka("geometry_mask rasterize mask_polygon clip"),
    ],
};

/// A dataset that has only these axes.
pub(super) fn grid_of(mut axes: Map) -> Result<Data> {
    // Only an array makes a new dimension, so labels that came as a field become one.
    for labels in axes.values_mut() {
        *labels = nested(&Values::from_script(labels)?)?;
    }
    with_coords(Data::Dataset(Dataset::default()), &axes)
}

fn regrid(call: &Call) -> Result<Dynamic> {
    let method = call.options()?.chosen("method", &METHODS)?;
    let target = match call.get::<Map>(1) {
        Ok(axes) => grid_of(axes)?,
        Err(_) => call.get(1)?,
    };
    give(regridded(&call.get(0)?, &target, method)?)
}

fn regridded(data: &Data, target: &Data, method: Regridding) -> Result<Data> {
    let from = |source: &Grid| Regridder::new(source, Grid::of(target).within(|| "the target")?, method);
    let source = Grid::of(data)?;
    let regridder = from(&source)?;
    // A staggered variable has a grid of its own.
    let each =
        |field: &Field, own: &[Name]| match (own.len() < source.dims().len()).then(|| Grid::find(field)).transpose()? {
            Some(Some(own)) => from(&own)?.apply(field),
            _ => regridder.apply(field),
        };
    let mut result = data.along(&source.dims(), each)?;
    if let Data::Dataset(dataset) = &mut result {
        Arc::make_mut(&mut dataset.attrs).retain(|name, _| !is_of_system(name));
    }
    Ok(result)
}

fn crs_at(call: &Call, nth: usize) -> Result<Crs> {
    Crs::required(&call.get::<Scalar>(nth)?.to_string())
}

fn reproject(call: &Call) -> Result<Dynamic> {
    let options = call.options()?;
    let resolution = match options.get::<Vec<f64>>("resolution")?.as_deref() {
        None => None,
        Some(&[both]) => Some([both; 2]),
        Some(&[x, y]) => Some([x, y.abs()]),
        Some(_) => bail!("`resolution` is one number, or one for x and one for y"),
    };
    let Ok(bounds) = options.get::<Vec<f64>>("bounds")?.map(<[f64; 4]>::try_from).transpose() else {
        bail!("`bounds` are [west, south, east, north]");
    };
    let data = call.get::<Data>(0)?;
    let target = Framing { resolution, bounds, within: None }.grid_for(&Grid::of(&data)?, &crs_at(call, 1)?)?;
    give(regridded(&data, &Data::Dataset(target), options.chosen("method", &METHODS)?)?)
}

fn write_crs(call: &Call) -> Result<Dynamic> {
    give(geo::with_system(&call.get::<Data>(0)?.on_its_grid()?, &crs_at(call, 1)?)?)
}

fn true_places(call: &Call) -> Result<Dynamic> {
    let grid = Grid::of(&call.get::<Data>(0)?)?;
    let [north, east] = grid.true_places()?.map(|place| Field::new(None, place, &grid.coords));
    Ok(map_of([("lat", north.named("latitude")), ("lon", east.named("longitude"))]).into())
}

fn area_mean(call: &Call) -> Result<Dynamic> {
    let data = call.get::<Data>(0)?;
    let dims = call.optional::<Vec<Name>>(1)?;
    let whole = match (Grid::find(&data)?, data.find_dim(Role::Latitude)) {
        (None, Some(latitude)) => vec![latitude],
        (grid, _) => grid.map_or_else(|| Grid::of(&data), Ok)?.dims(),
    };
    let means = RefCell::new(AreaMeans::default());
    let mean = |field: &Field, own: &[Name]| match field.find_dim(Role::Latitude).is_some()
        || own.len() == whole.len()
        || dims.is_some()
        || Grid::find(field)?.is_some()
    {
        true => means.borrow_mut().of(field, dims.as_deref()),
        // Such as a row of values in a dataset of maps.
        false => field.weighted(&geo::cell_areas(&data)?, Reduction::Mean, &whole),
    };
    give(data.along(dims.as_deref().unwrap_or(&whole), mean)?)
}

/// Refuses a dataset in which a staggered variable shares some of the grid's dimensions, and has places of its own.
pub(super) fn only_grid(data: &Data) -> Result<Grid> {
    let grid = Grid::of(data)?;
    let Data::Dataset(dataset) = data else { return Ok(grid) };
    let dims = grid.dims();
    for (name, field) in dataset.fields() {
        let shared = dims.iter().filter(|dim| field.variable.has_dim(dim)).count();
        if (1..dims.len()).contains(&shared) && Grid::find(&field)?.is_some() {
            return Err(error!("`{name}` lies on a grid of its own, beside ({})", listing(&dims))
                .help("take each variable from the dataset first, or regrid() the dataset"));
        }
    }
    Ok(grid)
}

/// The second argument.
fn zones_of(call: &Call, reading: Reading) -> Result<geo::Zones> {
    match call.args[1].is_string() {
        true => zones::read(&call.uri(1)?, &Host::current().reach, reading),
        false => zones::of_document(&call.get(1)?, reading),
    }
}

fn within(call: &Call) -> Result<Dynamic> {
    let zones = zones_of(call, Reading { naming: Naming::Position, ..Reading::default() })?;
    give(geo::centres_within(&only_grid(&call.get(0)?)?, &zones)?)
}

fn zonal(call: &Call) -> Result<Dynamic> {
    let data = call.get::<Data>(0)?;
    let options = call.options()?;
    let key = options.get::<String>("id")?;
    let naming = match &key {
        Some(key) => Naming::Property(key),
        None if options.value("needs_ids")? => Naming::Id,
        None => Naming::Anyhow,
    };
    let (layer, crs) = (options.get::<String>("layer")?, options.get::<Scalar>("crs")?.map(|crs| crs.to_string()));
    let reading = Reading { naming, layer: layer.as_deref(), crs: crs.as_deref() };
    let zones = zones_of(call, reading)?;
    let zoning = Zoning::new(only_grid(&data)?, &zones, options.get("weights")?)?;

    let one = |word: &str| {
        let statistic = options.meaning("statistic", word, &STATISTICS)?;
        data.along(zoning.dims(), |field, _| zoning.of(field, statistic))
    };
    let wanted: Dynamic = options.value("statistic")?;
    let words = Vec::<String>::from_script(&wanted)?;
    if !wanted.is_array() {
        return give(one(&words[0])?);
    }
    let part = |word: &String| match one(word)? {
        Data::Field(field) => Ok((word.clone(), field.to_dataset(word)?)),
        Data::Dataset(each) => {
            let renamed = each
                .fields()
                .try_fold(Dataset::default(), |all, (name, field)| all.with_field(&format!("{name}_{word}"), &field));
            Ok((word.clone(), renamed?))
        }
    };
    give(combine::merge(&words.iter().map(part).collect::<Result<Vec<_>>>()?)?)
}
