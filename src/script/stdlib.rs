//! The Rhai modules that are compiled into the binary.

use std::sync::Arc;

use crate::base::Source;

const PREFIX: &str = "<stdlib>/";

macro_rules! modules {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../stdlib/", $name, ".rhai")))),*] };
}

const MODULES: &[(&str, &str)] = modules!(
    "thermo",
    "wind",
    "anomalies",
    "indices",
    "percentiles",
    "heatwaves",
    "drought",
    "fire",
    "bias",
    "stats",
    "extremes",
    "signal",
    "ensembles",
    "weather",
    "events",
    "quantity",
    "netcdf",
    "grib",
    "transforms",
    "availability",
    "processes",
    "bins",
    "exports",
    "districts",
    "openeo",
    "callbacks",
    "normals",
    "sources/extent",
    "sources/chirps3",
    "sources/era5_land",
    "sources/worldpop"
);

pub fn names() -> impl Iterator<Item = &'static str> {
    MODULES.iter().map(|(name, _)| *name)
}

pub fn source(name: &str) -> Option<Arc<Source>> {
    MODULES.iter().find(|(known, _)| *known == name).map(|(_, text)| Source::new(format!("{PREFIX}{name}.rhai"), *text))
}

/// Whether `name` is that of a source from here.
pub fn is_name(name: &str) -> bool {
    name.starts_with(PREFIX)
}

pub fn holds(source: &Source) -> bool {
    is_name(source.name())
}

#[cfg(test)]
mod tests {
    /// The reference is made from the modules that parse, so one that does not would leave it in silence.
    #[test]
    fn every_module_parses_with_its_doc_comments() {
        for (name, text) in super::MODULES {
            assert_eq!(rhai::Engine::new_raw().set_max_expr_depths(0, 0).compile(text).err(), None, "{name}");
        }
    }
}
