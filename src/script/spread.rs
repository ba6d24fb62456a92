//! How far from a cell the values lie that code makes its result from.

use super::essence::Essence;
use super::library;
use crate::field::axis::Role;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spread {
    /// Its own place and time, on any level.
    #[default]
    Cell,
    /// Anywhere, at its own time.
    Grid,
    /// Anywhere, at any time.
    Record,
}

impl Spread {
    /// Of work along `dims`. With none it is along all, and one of an unknown name may be time.
    pub(super) fn along<'a>(dims: impl IntoIterator<Item = &'a str>) -> Self {
        let of = |dim: &str| match Role::of(dim, None) {
            Some(Role::Level) => Self::Cell,
            Some(Role::Latitude | Role::Longitude | Role::Y | Role::X) => Self::Grid,
            _ => Self::Record,
        };
        dims.into_iter().map(of).max().unwrap_or(Self::Record)
    }
}

impl Essence {
    /// No less than its true spread, by the functions that it calls and the dimensions that it gives them.
    pub fn spread(&self) -> Spread {
        let tokens: Vec<&str> = self.tokens().collect();
        let of_call = |at: usize| match tokens[at] {
            _ if tokens.get(at + 1) != Some(&"(") => Spread::Cell,
            name if library::works_on_maps(name) => Spread::Grid,
            name if library::works_along(name) => Spread::along(dims_named(&tokens[at + 2..])),
            _ => Spread::Cell,
        };
        (0..tokens.len()).map(of_call).max().unwrap_or_default()
    }
}

/// The texts and keys among the arguments that `tokens` start with. If any is computed, nothing is known.
fn dims_named<'a>(tokens: &[&'a str]) -> Vec<&'a str> {
    let arguments = &tokens[..tokens.iter().position(|token| *token == ")").unwrap_or(0)];
    let mut dims = Vec::new();
    for (at, token) in arguments.iter().enumerate() {
        if token.starts_with('"') || arguments.get(at + 1) == Some(&":") {
            dims.push(token.trim_matches('"'));
        } else if token.starts_with(|first: char| first.is_alphabetic() || "_(".contains(first)) {
            return Vec::new();
        }
    }
    dims
}
