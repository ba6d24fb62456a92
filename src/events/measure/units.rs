//! The units of an attribute, from those of its variable and from what is done to it.

use serde::{Deserialize, Serialize};

use super::prepared::Prepared;
use crate::events::config::{AREAS, Capability, Reducer, Spatial, Spec};
use crate::field::units::Unit;
use crate::field::{Field, Variable};

/// Each is `None` where it is not known, as after a script function.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Units {
    pub of_value: Option<String>,
    pub of_steps: Option<String>,
}

/// Not those that arithmetic may have changed.
pub fn stated_units(variable: &Variable) -> Option<String> {
    let known = variable.known();
    known.units.filter(|units| !known.is_former && !units.trim().is_empty())
}

fn times(units: &str, other: &str, power: i32) -> Option<String> {
    Some(Unit::parse(units)?.times(&Unit::parse(other)?, power)?.to_string())
}

fn of_steps(event: &Prepared, spec: &Spec, field: &Field) -> Option<String> {
    let units = stated_units(&field.variable).filter(|_| !spec.shows_field())?;
    match spec.spatial {
        Capability::BuiltIn(Spatial::WeightedSum) => {
            let areas = event.statics.map(AREAS).ok()?.field.variable.known();
            times(&units, areas.units.as_deref().unwrap_or("m2"), 1).filter(|_| !areas.is_former)
        }
        Capability::BuiltIn(Spatial::MaxGradient) => times(&units, "km", -1),
        _ => Some(units),
    }
}

impl Units {
    pub fn alike(units: Option<&str>) -> Self {
        Self { of_value: units.map(str::to_owned), of_steps: units.map(str::to_owned) }
    }

    /// `field` is what `spec` reads.
    pub fn of(event: &Prepared, spec: &Spec, field: &Field) -> Self {
        let of_steps = of_steps(event, spec, field);
        let of_value = match spec.reducer {
            Capability::Script(_) | Capability::BuiltIn(Reducer::TimeOfMax | Reducer::TimeOfMin) => None,
            Capability::BuiltIn(Reducer::Integral) => of_steps.as_deref().and_then(|units| times(units, "s", 1)),
            Capability::BuiltIn(_) => of_steps.clone(),
        };
        Self { of_value, of_steps }
    }
}
