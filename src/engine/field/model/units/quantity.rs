//! What a variable knows of its units, as its attributes hold that.

use std::sync::Arc;

use super::unit::{Unit, are_same};
use crate::base::{Error, Result, bail, error};
use crate::field::model::attrs::{Attr, Attrs};
use crate::field::model::variable::Variable;

const UNITS: &str = "units";
/// The units that values had before a bare number changed them.
pub const FORMER_UNITS: &str = "former_units";
/// CF's mark of a temperature that is a difference, such as an anomaly, and so converts with no offset.
const DIFFERENCE: (&str, &str) = ("units_metadata", "temperature: difference");
/// The key of a [`Scaling`] in the encoding.
const SCALING: &str = "scaling";

/// What bare numbers have done to values since they were in their units: times the first, plus the second.
pub type Scaling = (f64, f64);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Known {
    /// `None` if there never were any.
    pub units: Option<String>,
    /// Whether a bare number may have converted the values from those.
    pub is_former: bool,
    pub is_difference: bool,
    /// Kept from one step of arithmetic to the next, so that `(a + b) / 2` and `x * 60 * 60` can be told.
    pub scaling: Option<Scaling>,
}

impl Known {
    pub fn stated(units: impl ToString) -> Self {
        Self { units: Some(units.to_string()), scaling: Some((1.0, 0.0)), ..Self::default() }
    }

    pub fn into_former(self) -> Self {
        Self { is_former: self.units.is_some(), scaling: None, ..self }
    }

    pub fn into_difference(self) -> Self {
        Self { is_difference: true, ..self }
    }

    pub fn unit(&self) -> Option<Unit> {
        Unit::parse(self.units.as_ref()?)
    }

    /// Whether the values would convert with an offset if they were not a difference.
    pub fn is_change_of_temperature(&self) -> bool {
        self.is_difference && self.unit().is_some_and(|unit| unit.is_temperature())
    }

    /// The refusal of work that needs the units, if they are only remembered.
    pub fn doubt(&self) -> Option<Error> {
        let units = self.units.as_ref().filter(|_| self.is_former)?;
        let error =
            error!("the field's units are not known: it was in `{units}` before arithmetic that may have changed that");
        let error = error.help("say what they are now, with assign_attrs(#{units: \"...\"})");
        Some(match self.unit().is_some_and(|unit| unit.is_temperature()) && !self.is_difference {
            true => error.help(format_args!("for an anomaly, also give {}: \"{}\"", DIFFERENCE.0, DIFFERENCE.1)),
            false => error,
        })
    }
}

impl Variable {
    pub fn known(&self) -> Known {
        let stated = self.attrs.get(UNITS);
        let Some(units) = stated.or(self.attrs.get(FORMER_UNITS)).map(Attr::to_string) else { return Known::default() };
        let is_former = stated.is_none();
        let is_temperature = || Unit::parse(&units).is_some_and(|unit| unit.has_temperature());
        let mark = self.text_attr(DIFFERENCE.0);
        let is_difference =
            mark.map_or_else(|| is_temperature() && self.is_called_a_difference(), |it| it == DIFFERENCE.1);
        // A scaling no longer counts once the user has said what the units are.
        let scaling = match self.encoding.get(SCALING) {
            Some(Attr::List(noted)) => match &noted[..] {
                [Attr::Text(of), Attr::Bool(was_former), Attr::Float(scale), Attr::Float(offset)] => {
                    (*of == units && *was_former == is_former).then_some((*scale, *offset))
                }
                _ => None,
            },
            _ => None,
        };
        Known { units: Some(units), is_former, is_difference, scaling: scaling.or((!is_former).then_some((1.0, 0.0))) }
    }

    /// Files seldom have CF's mark, and say so in words.
    fn is_called_a_difference(&self) -> bool {
        let words = ["anomal", "standard_error", "standard error", "standard deviation", "uncertainty"];
        let is_sum = [" plus ", "+", "corrected"].iter().any(|word| self.is_titled(word));
        let methods = self.text_attr("cell_methods").unwrap_or_default();
        words.iter().any(|word| self.is_titled(word)) && !is_sum
            || [": standard_deviation", ": range"].iter().any(|it| methods.contains(it))
    }

    /// Whether its standard name or its long name has `word`, in any letter case.
    pub fn is_titled(&self, word: &str) -> bool {
        let mut titles = ["standard_name", "long_name"].into_iter().filter_map(|key| self.text_attr(key));
        titles.any(|title| title.to_lowercase().contains(word))
    }

    /// The variable with `known` in place of what it knew of its units.
    pub fn knowing(mut self, known: Known) -> Self {
        let mut attrs: Attrs = (*self.attrs).clone();
        let key = if known.is_former { FORMER_UNITS } else { UNITS };
        let is_replaced = |name: &str| [UNITS, FORMER_UNITS, DIFFERENCE.0].contains(&name);
        attrs.retain(|name, _| name == key && known.units.is_some() || !is_replaced(name));
        if known.is_difference && known.unit().is_some_and(|unit| unit.has_temperature()) {
            attrs.insert(DIFFERENCE.0.to_owned(), DIFFERENCE.1.into());
        }
        if let Some(units) = known.units {
            if let Some((scale, offset)) = known.scaling.filter(|scaling| *scaling != (1.0, 0.0)) {
                let noted =
                    [units.as_str().into(), Attr::Bool(known.is_former), Attr::Float(scale), Attr::Float(offset)];
                Arc::make_mut(&mut self.encoding).insert(SCALING.to_owned(), Attr::List(noted.into()));
            }
            attrs.insert(key.to_owned(), Attr::Text(units));
        }
        self.with_attrs(attrs)
    }

    /// Fails if the numbers of `other` mean something else than these, so that the two cannot be joined as they are.
    /// Nothing is known against a variable that never had units.
    pub fn check_same_meaning(&self, other: &Self) -> Result<()> {
        if Arc::ptr_eq(&self.attrs, &other.attrs) {
            return Ok(());
        }
        if let (Some(ours), Some(theirs)) = (self.known().units, other.known().units)
            && !are_same(&ours, &theirs)
        {
            let error = error!("its units are `{theirs}` against `{ours}`");
            return Err(error.help("convert it with convert_units(), in the script that reads it; or if a store's units are wrong, write it anew"));
        }
        match (self.legend(), other.legend()) {
            (Some(ours), Some(theirs)) if !agree(&ours, &theirs) => {
                let spelt =
                    |legend: Legend| legend.iter().map(|(flag, word)| format!("{flag}={word}")).collect::<Vec<_>>();
                bail!("its flag_meanings are ({}) against ({})", spelt(theirs).join(" "), spelt(ours).join(" "))
            }
            _ => Ok(()),
        }
    }

    fn legend(&self) -> Option<Legend> {
        let words = |attr: &Attr| {
            let text = attr.to_string();
            let words = text.split([' ', ',', '[', ']', '"']).filter(|word| !word.is_empty());
            words.map(|word| word.trim_end_matches(".0").to_lowercase()).collect::<Vec<_>>()
        };
        let meanings = words(self.attrs.get("flag_meanings")?);
        let flags = self.attrs.get("flag_values").or(self.attrs.get("flag_masks")).map(words);
        let flags = flags.unwrap_or_else(|| (0..meanings.len()).map(|nth| nth.to_string()).collect());
        Some(flags.into_iter().zip(meanings).collect())
    }
}

/// Each flag, and what it means.
type Legend = Vec<(String, String)>;

/// The first legend is the one that is kept, so it must explain all flags of the other.
fn agree(kept: &Legend, other: &Legend) -> bool {
    other.iter().all(|entry| kept.contains(entry))
}
