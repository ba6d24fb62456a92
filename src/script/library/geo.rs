//! Grids on the sphere.

use rhai::{Dynamic, Map};

use super::text::LARGEST_TEXT;
use crate::base::{Result, Within, json};
use crate::field::axis::Role;
use crate::field::geo::{self, Regridding, Statistic, Zoning};
use crate::field::{Dataset, Labelled, combine};
use crate::function::{Call, Topic, choose, define, give};
use crate::io::geojson::{self, Naming};
use crate::plan::Reduction;
use crate::{Data, Host};

pub const TOPIC: Topic = Topic {
    title: "On the sphere",
    functions: &[
        define(
            "cell_areas(grid)",
            "Square metres per cell, from the grid's bounds, its axes or its 2-D latitudes and longitudes.",
            "round(sample().cell_areas().sum() / 1e12) => 312.0",
            |call| give(geo::cell_areas(&call.get::<Data>(0)?)?),
        )
        .aka("gridarea"),
        define(
            "area_mean(data)",
            "The mean over the map, weighted by cell area.",
            "sample().rain.area_mean().round(9).values() => [0.0, 2.0, 4.0, 0.0, 0.0, 0.0, 1.0, 5.0]",
            |call| {
                let data = call.get::<Data>(0)?;
                let areas = geo::cell_areas(&data)?;
                give(data.along(areas.dims(), |field, dims| field.weighted(&areas, Reduction::Mean, dims))?)
            },
        )
        .aka("fldmean global_mean"),
        define(
            "regrid(data, target, method?)",
            "Moves data to the grid of `target`: a field, a dataset or `#{lat, lon}`. The method is \"bilinear\" by \
             default, \"nearest\", \"conservative\" for the mean by area, or \"sum\" to share out amounts such as people.",
            r#"sample().t2m.regrid(#{lat: [15, 45], lon: [45, 135]}).isel(#{time: 0, lat: 0}).values() => [295.5, 296.5]"#,
            regrid,
        )
        .aka("remapbil remapnn remapcon xesmf interp_like"),
        define(
            "zonal(data, polygons, statistic?, options?)",
            "A statistic for each GeoJSON feature, along the new dimension `zone`, with each cell counted by the share \
             that is covered, and a Point by its cell. `polygons` is a path or a parsed map. The statistic is \"mean\" (by area), \"sum\", \"min\", \
             \"max\", \"std\", \"count\" or \"coverage\"; an array of them gives a dataset. Options: `weights`, such as \
             a map of people per cell, which may be on a grid of its own; `id`, the property that names a zone; \
             `needs_ids`, which refuses a feature that has only a name or a position.",
            r#"let box = #{type: "Polygon", coordinates: [[[0, 0], [9, 0], [9, 9], [0, 0]]]}; sample().t2m.zonal(box, "max").max() => 307.0"#,
            zonal,
        )
        .aka("exactextract zonal_stats regionmask maskregion aggregate_spatial"),
    ],
};

fn regrid(call: &Call) -> Result<Dynamic> {
    use Regridding::*;
    let word = call.word_or_options(2, "method", &[])?.0.unwrap_or("bilinear".to_owned());
    let method = choose(
        "method",
        &word,
        &[
            ("bilinear", Bilinear),
            ("linear", Bilinear),
            ("nearest", Nearest),
            ("conservative", Conservative),
            ("sum", Sum),
        ],
    )?;
    let target = match call.get::<Map>(1) {
        Ok(axes) => {
            let lists = axes.iter().map(|(dim, labels)| {
                Ok((dim.clone(), crate::convert::nested(&crate::convert::FromScript::from_script(labels)?)?))
            });
            super::make::with_coords(Data::Dataset(Dataset::default()), &lists.collect::<Result<_>>()?)?
        }
        Err(_) => call.get(1)?,
    };
    let data = call.get::<Data>(0)?;
    give(data.along(&[data.dim_for(Role::Latitude)?, data.dim_for(Role::Longitude)?], |field, _| {
        field.regrid(&data, &target, method)
    })?)
}

fn zonal(call: &Call) -> Result<Dynamic> {
    use Statistic::*;
    let (data, options) = (call.get::<Data>(0)?, call.last_options(2, &["weights", "id", "needs_ids", "statistic"])?);
    let key = options.get::<String>("id")?;
    let naming = match &key {
        Some(key) => Naming::Property(key),
        None if options.get("needs_ids")? == Some(true) => Naming::Id,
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
    let dims = [data.dim_for(Role::Latitude)?, data.dim_for(Role::Longitude)?];
    let zoning = Zoning::new(&data, &zones, options.get("weights")?)?;
    let choices = [
        ("mean", Mean),
        ("sum", Sum),
        ("min", Min),
        ("max", Max),
        ("std", Std),
        ("count", Count),
        ("coverage", Coverage),
    ];
    let one = |word: &str| {
        let statistic = choose("statistic", word, &choices)?;
        data.along(&dims, |field, _| zoning.of(field, statistic))
    };
    let wanted = call.unless_options::<Dynamic>(2)?.or(options.get("statistic")?).unwrap_or("mean".into());
    let words: Vec<String> = crate::convert::FromScript::from_script(&wanted)?;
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
