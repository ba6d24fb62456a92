//! Whether the steps of one series hold one quantity, by the attributes that CF gives a fixed meaning.

use std::sync::Arc;

use super::variable::Variable;
use crate::base::{Error, Result, error};

/// Standard names that CF has renamed, each with its present one.
const ALIASES: [(&str, &str); 8] = [
    ("air_pressure_at_sea_level", "air_pressure_at_mean_sea_level"),
    ("surface_downwelling_shortwave_flux", "surface_downwelling_shortwave_flux_in_air"),
    ("surface_downwelling_longwave_flux", "surface_downwelling_longwave_flux_in_air"),
    ("sea_surface_height_above_sea_level", "sea_surface_height_above_mean_sea_level"),
    ("atmosphere_water_vapor_content", "atmosphere_mass_content_of_water_vapor"),
    ("water_evaporation_flux", "water_evapotranspiration_flux"),
    ("grid_eastward_wind", "x_wind"),
    ("grid_northward_wind", "y_wind"),
];

/// CF's methods, and how files also spell them.
const METHODS: [&[&str]; 9] = [
    &["point"],
    &["mean", "average", "avg"],
    &["sum", "accumulation", "total"],
    &["maximum", "max"],
    &["minimum", "min"],
    &["median"],
    &["range"],
    &["standard_deviation"],
    &["variance"],
];

/// What the earlier steps of a series say of how they were made.
#[derive(Clone, Copy, PartialEq)]
pub enum Methods {
    Complete,
    /// They may have been resampled by a release that did not add to `cell_methods`.
    MayLackLast,
}

fn differs(attr: &str, ours: &Variable, theirs: &Variable) -> Error {
    let [ours, theirs] = [ours, theirs].map(|variable| variable.text_attr(attr).unwrap_or_default());
    error!("its {attr} is `{theirs}` against `{ours}`, so it is another quantity").help(format_args!(
        "keep the two apart; or if they are the same, open it by itself or in read_dataset, and use \
         assign_attrs(#{{{attr}: \"{ours}\"}})"
    ))
}

impl Variable {
    /// `None` also for the placeholders that converters write.
    fn standard_name(&self) -> Option<String> {
        let words = self.text_attr("standard_name")?.split_whitespace();
        let name = words.collect::<Vec<_>>().join("_").to_lowercase();
        let present = ALIASES.iter().find(|(old, _)| *old == name).map_or(name.as_str(), |(_, present)| present);
        (!["", "unknown", "none", "missing"].contains(&present)).then(|| present.to_owned())
    }

    /// What was done along time, in order. A mean of means is a mean.
    fn methods_in_time(&self) -> Vec<&'static str> {
        let text = self.text_attr("cell_methods").unwrap_or_default().to_lowercase().replace(':', ": ");
        let outside_brackets = text.split('(').map(|piece| piece.rsplit(')').next().unwrap_or_default());
        let mut methods = Vec::new();
        let mut is_of_time = false;
        for word in outside_brackets.flat_map(str::split_whitespace) {
            if word.ends_with(':') {
                is_of_time |= word.contains("time");
            } else if std::mem::take(&mut is_of_time) {
                methods
                    .extend(METHODS.iter().find(|spellings| spellings.contains(&word)).map(|spellings| spellings[0]));
            }
        }
        methods.dedup();
        methods
    }

    /// Whether both say just the same of their quantity.
    pub fn is_described_like(&self, other: &Self) -> bool {
        let kind = |it: &Self| (it.known().units.is_some(), it.known().is_change_of_temperature());
        self.standard_name() == other.standard_name()
            && self.text_attr("positive") == other.text_attr("positive")
            && self.methods_in_time() == other.methods_in_time()
            && kind(self) == kind(other)
    }

    /// Fails if `later` cannot continue this variable in time. What only one of the two states is no difference.
    pub fn check_same_quantity(&self, later: &Self, methods: Methods) -> Result<()> {
        if Arc::ptr_eq(&self.attrs, &later.attrs) {
            return Ok(());
        }
        self.check_like_temperatures(later)?;
        if self.standard_name().zip(later.standard_name()).is_some_and(|(ours, theirs)| ours != theirs) {
            return Err(differs("standard_name", self, later));
        }
        let direction = |it: &Self| it.text_attr("positive").filter(|text| !text.is_empty()).map(str::to_lowercase);
        if direction(self).zip(direction(later)).is_some_and(|(ours, theirs)| ours != theirs) {
            return Err(differs("positive", self, later));
        }
        let [ours, theirs] = [self, later].map(Self::methods_in_time);
        let may_lack = methods == Methods::MayLackLast && theirs.starts_with(&ours);
        if !ours.is_empty() && !theirs.is_empty() && ours != theirs && !may_lack {
            return Err(differs("cell_methods", self, later));
        }
        Ok(())
    }

    fn check_like_temperatures(&self, later: &Self) -> Result<()> {
        let [first, later] = [self, later].map(Self::known);
        if first.units.is_none() || later.units.is_none() {
            return Ok(());
        }
        let mark = "the attribute units_metadata: \"temperature: difference\"";
        match (first.is_change_of_temperature(), later.is_change_of_temperature()) {
            (true, false) => Err(error!("it is a temperature, against a difference of temperatures")
                .help(format_args!("if it is one too, give it {mark}"))),
            (false, true) => {
                Err(error!("it is a difference of temperatures, against values that are not marked as one")
                    .help(format_args!("keep the two apart; or if those are differences too, give them {mark}")))
            }
            _ => Ok(()),
        }
    }
}
