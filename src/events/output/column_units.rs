//! The units of a table's columns: what its rows agree on, or what the config states.

use crate::base::{error, log};
use crate::events::config::Column;
use crate::events::measure::Units;
use crate::field::units::{Unit, are_same};

/// For each column, the different units that its rows have had.
pub struct SeenUnits(Vec<Vec<Units>>);

impl SeenUnits {
    pub fn new(columns: usize) -> Self {
        Self(vec![Vec::new(); columns])
    }

    pub fn add(&mut self, row: &[Units]) {
        for (seen, units) in self.0.iter_mut().zip(row) {
            if *units != Units::default() && !seen.contains(units) {
                seen.push(units.clone());
            }
        }
    }

    pub fn settled(self, columns: &[Column]) -> Vec<Units> {
        columns.iter().zip(self.0).map(|(column, seen)| settled(column, seen)).collect()
    }
}

fn settled(column: &Column, mut seen: Vec<Units>) -> Units {
    // Rows come in any order, and the result must not depend on that.
    seen.sort_by(|a, b| a.of_steps.cmp(&b.of_steps));
    let spellings: Vec<&String> = seen.iter().filter_map(|units| units.of_steps.as_ref()).collect();
    if let Some(other) = spellings.iter().find(|other| !are_same(spellings[0], other)) {
        let warning =
            error!("`{}` is made from `{}` in some events, and from `{other}` in others", column.name, spellings[0]);
        log::warn(warning.help("convert the variable in `derived`; the column is given no units"));
        return Units::default();
    }
    let derived = seen.into_iter().next().unwrap_or_default();
    let Some(stated) = &column.units else { return derived };
    let are_known = |found: &&String| Unit::parse(found).is_some() && Unit::parse(stated).is_some();
    if let Some(found) = derived.of_value.as_ref().filter(are_known).filter(|found| !are_same(found, stated)) {
        let warning = error!("`{}` is labelled `{stated}`, and its inputs give `{found}`", column.name);
        log::warn(warning.help("`units` converts nothing: correct it, or convert the variable in `derived`"));
    }
    let steps_are_alike = derived.of_value.is_some() && derived.of_value == derived.of_steps;
    Units {
        of_value: Some(stated.clone()),
        of_steps: if steps_are_alike { Some(stated.clone()) } else { derived.of_steps },
    }
}
