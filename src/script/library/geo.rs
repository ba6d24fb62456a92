//! Grids on the sphere.

use std::cell::RefCell;

use rhai::{Dynamic, Map};

use super::make::with_coords;
use super::text::LARGEST_TEXT;
use crate::base::{Result, Within, json};
use crate::convert::{FromScript, nested};
use crate::field::axis::Role;
use crate::field::geo::{self, AreaMeans, Grid, Regridder, Regridding, Zonal, Zoning};
use crate::field::{Dataset, Field, Labelled, Name, Values, combine};
use crate::function::{Call, Topic, define, give};
use crate::io::geojson::{self, Naming};
use crate::options::Literal::{Flag, Text};
use crate::options::option;
use crate::plan::Reduction;
use crate::{Data, Host};

const METHODS: [(&str, Regridding); 5] = [
    ("bilinear", Regridding::Bilinear),
    ("linear", Regridding::Bilinear),
    ("nearest", Regridding::Nearest),
    ("conservative", Regridding::Conservative),
    ("sum", Regridding::Sum),
];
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
            "Square metres per cell, from the file's `cell_measures`, bounds or corners, or else from its latitudes and longitudes.",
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
            "Moves data to the grid of `target`: a field, a dataset or `#{lat, lon}`. The method \"conservative\" \
             gives the mean by area, and \"sum\" shares out amounts such as people.",
            r#"sample().t2m.regrid(#{lat: [15, 45], lon: [45, 135]}).isel(#{time: 0, lat: 0}).values() => [295.5, 296.5]"#,
            regrid,
        ).options(2..=2, &[option("method", "how values are found").one_of(&METHODS).or(Text("bilinear")).also_argument(2)])
        .aka("remapbil remapnn remapcon gridboxmean xesmf interp_like"),
        define(
            "zonal(data, polygons, statistic?, options?)",
            "A statistic for each GeoJSON feature, along the new dimension `zone`, with each cell counted by the share \
             that is covered, and a Point by its cell. `polygons` is a path or a parsed map. A mean is by \
             area.",
            r#"let box = #{type: "Polygon", coordinates: [[[0, 0], [9, 0], [9, 9], [0, 0]]]}; sample().t2m.zonal(box, "max").max() => 307.0"#,
            zonal,
        ).options(2..=3, &[
option("statistic", "one, or an array of them for a dataset").one_of(&STATISTICS).or(Text("mean")).also_argument(2),
option("weights", "a field such as people per cell, which may be on a grid of its own"),
option("id", "the property that names a zone"),
option("needs_ids", "whether to refuse a feature that has only a name or a position").or(Flag(false)),])
        .aka("exactextract zonal_stats regionmask maskregion aggregate_spatial"),
    ],
};

/// A dataset that has only these axes.
fn grid_of(mut axes: Map) -> Result<Data> {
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
    let data = call.get::<Data>(0)?;
    let source = Grid::of(&data)?;
    let regridder = Regridder::new(&source, Grid::of(&target).within(|| "the target")?, method)?;
    give(data.along(&source.dims(), |field, _| regridder.apply(field))?)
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
    {
        true => means.borrow_mut().of(field, dims.as_deref()),
        // Such as a row of values in a dataset of maps.
        false => field.weighted(&geo::cell_areas(&data)?, Reduction::Mean, &whole),
    };
    give(data.along(dims.as_deref().unwrap_or(&whole), mean)?)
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
    let zones = match call.args[1].is_string() {
        true => {
            let uri = call.uri(1)?;
            let document = json::parse(&Host::current().reach.read_text(&uri, LARGEST_TEXT)?);
            document.and_then(|document| geojson::zones(&document, naming)).within(|| uri)?
        }
        false => geojson::zones(&call.get(1)?, naming)?,
    };
    let zoning = Zoning::new(Grid::of(&data)?, &zones, options.get("weights")?)?;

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
