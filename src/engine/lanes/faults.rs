//! Failures that the interpreter and compiled functions put in the same words.

use crate::base::{Error, error, listing};

pub const DEEPEST_CALLS: usize = 100;

pub fn too_deep() -> Error {
    error!("functions call each other more than {DEEPEST_CALLS} levels deep")
        .help("check that the recursion ends, or use a loop")
}

/// The types are by Rhai's names.
pub fn mismatch(wanted: &str, found: &str) -> Error {
    match (wanted, found) {
        ("i64", "f64") => error!("expected a whole number, found a float").help(
            "`/` always gives a float, and so does a variable that can be missing: use floor_divide() or to_int()",
        ),
        ("bool", "f64" | "i64") => {
            error!("a condition must be true or false, not a number").help("compare it, as in `x != 0`")
        }
        _ => error!("expected {wanted}, found {found}"),
    }
}

pub fn no_key(key: &str) -> Error {
    error!("the map has no key `{key}`").help(format_args!(
        "if it is optional, test for it with `\"{key}\" in map`, or use map.get(\"{key}\") ?? default"
    ))
}

/// That error, with the `keys` that there are.
pub fn with_keys(error: Error, keys: impl IntoIterator<Item = impl AsRef<str>>) -> Error {
    let keys: Vec<_> = keys.into_iter().collect();
    if keys.is_empty() {
        error.help("the map is empty")
    } else {
        error.help(format_args!("its keys are: {}", listing(&keys)))
    }
}

pub fn out_of_bounds(index: i64, len: usize) -> Error {
    error!("the index {index} is out of bounds for an array of length {len}")
}

pub fn unsortable() -> Error {
    error!("elements of different types cannot be sorted").help("write NAN for a missing number, not ()")
}

pub fn chained_comparison() -> Error {
    error!("comparisons do not chain").help("write (a < x) & (x < b)")
}
