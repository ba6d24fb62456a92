//! The attributes by which the arrays of a file name one another, and say what its axes are.

use std::sync::Arc;

use super::dataset::IS_RAW;
use crate::base::{Result, error, log};
use crate::field::axis::Role;
use crate::field::companions::REFERENCES;
use crate::field::crs::is_mapping;
use crate::field::units::FORMER_UNITS;
use crate::field::{Attr, Attrs, DType, Dataset, Labelled, Name, Variable, Variables};

pub const CONVENTIONS: &str = "CF-1.11";

/// Stored numbers that were read as they are would pass for values in a new file.
pub fn check_decoded(dataset: &Dataset) -> Result<()> {
    for (name, variable) in dataset.variables.iter().filter(|(_, variable)| variable.encoding.contains_key(IS_RAW)) {
        if let Some(key) = ["scale_factor", "add_offset", "_FillValue", "missing_value"]
            .iter()
            .find(|key| variable.attrs.contains_key(**key))
        {
            let help =
                format!("open it without mask_and_scale: false, or remove that with assign_attrs(#{{{key}: ()}})");
            return Err(error!("`{name}` holds stored numbers, and its {key} would be lost").help(help));
        }
    }
    Ok(())
}

/// Warns of a system that rhain can tell from others, and cannot put in words that other programs read.
fn warn_of_lost_system(dataset: &Dataset) {
    let is_lost = |it: &&Variable| ["crs_wkt", "grid_mapping_name"].iter().all(|name| !it.attrs.contains_key(*name));
    if dataset.coords.values().filter(is_lost).any(|mapping| mapping.attrs.contains_key("geotiff_keys")) {
        let warning =
            error!("rhain does not know this GeoTIFF's projection, so other programs will find none in the output");
        log::warn(warning.help("give it afterwards, as with gdal_translate -a_srs"));
    }
}

/// What a writer stores: all coordinates and variables, and the group's attributes. Attributes name the auxiliary
/// coordinates, and no longer name variables that are gone.
pub fn with_coordinates(dataset: &Dataset) -> (Variables, Attrs) {
    warn_of_lost_system(dataset);
    let mut auxiliary: Vec<_> =
        dataset.coords.iter().filter(|(name, coord)| *coord.dims != [(*name).clone()]).collect();
    // CDO reads only the first few.
    auxiliary.sort_by_key(|(name, coord)| !crate::field::axis::is_horizontal(name, coord));
    let belongs = |(name, coord): (&Name, &Variable), variable: &Variable| match coord.dims.is_empty() {
        true if is_mapping(coord) => variable.mapping_name() == Some(name),
        true => !variable.is_foreign(name),
        false => coord.dims.iter().all(|dim| variable.has_dim(dim)),
    };
    let name_those = |attrs: &mut Attrs, wanted: &dyn Fn((&Name, &Variable)) -> bool| {
        let names: Vec<&str> = auxiliary.iter().filter(|coord| wanted(**coord)).map(|(name, _)| &***name).collect();
        attrs.shift_remove("coordinates");
        if !names.is_empty() {
            attrs.insert("coordinates".to_owned(), Attr::Text(names.join(" ")));
        }
    };
    let mut all: Variables =
        dataset.coords.iter().chain(&*dataset.variables).map(|(name, each)| (name.clone(), each.clone())).collect();
    let bounds: Vec<String> = all.values().filter_map(|each| each.bounds_name().map(str::to_owned)).collect();
    let is_data = |name: &Name, variable: &Variable| {
        dataset.variables.contains_key(name) && !bounds.iter().any(|it| **it == **name) && !is_mapping(variable)
    };
    let external = dataset.attrs.get("external_variables").map(Attr::to_string).unwrap_or_default();
    let exists = |word: &str| {
        word.ends_with(':') || dataset.member(word).is_some() || external.split_whitespace().any(|it| it == word)
    };
    for (name, variable) in &mut all {
        let mut attrs = (*variable.attrs).clone();
        attrs.retain(|key, value| {
            !REFERENCES.contains(&key.as_str()) || value.to_string().split_whitespace().all(exists)
        });
        if attrs.contains_key("units") {
            attrs.shift_remove(FORMER_UNITS);
        }
        name_those(&mut attrs, &|coord| is_data(name, variable) && belongs(coord, variable));
        variable.attrs = attrs.into();
    }
    let mut attrs = (*dataset.attrs).clone();
    name_those(&mut attrs, &|coord| {
        !dataset.variables.iter().any(|(name, variable)| is_data(name, variable) && belongs(coord, variable))
    });
    (all, attrs)
}

/// Gives axes that rhain knows by their names alone what other programs know them by.
pub fn describe_axes(variables: &mut Variables) {
    for (name, axis) in variables.iter_mut().filter(|(name, axis)| *axis.dims == [(*name).clone()]) {
        let is_within = |most: f64| {
            let labels = axis.data.loaded().and_then(|labels| labels.to_f64().ok());
            labels.is_some_and(|labels| labels.iter().all(|label| label.abs() <= most))
        };
        let described: &[(&str, &str)] = match Role::of(name, Some(axis)) {
            Some(Role::Time) if matches!(axis.dtype(), DType::Time(_)) && Role::Time.has_usual_name(name) => {
                &[("standard_name", "time")]
            }
            Some(Role::Latitude) if is_within(90.001) => &[("standard_name", "latitude"), ("units", "degrees_north")],
            Some(Role::Longitude) if is_within(720.0) => &[("standard_name", "longitude"), ("units", "degrees_east")],
            _ => &[],
        };
        for (key, text) in described {
            Arc::make_mut(&mut axis.attrs).entry((*key).to_owned()).or_insert((*text).into());
        }
    }
}
