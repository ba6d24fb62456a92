//! How values print.

use std::fmt::Write;

use rhai::{Array, Dynamic, Map};

use super::convert::{check_depth, peek, scalar_of};
use super::data::{Grouped, Slice, Split};
use crate::base::{Error, Result, listing};
use crate::field::{Dataset, Field, Labelled, Scalar, is_small};

/// The value as `print` gives it: like code, except that text has no quotes.
pub fn text(value: &Dynamic) -> Result<String> {
    if value.is_string() { Ok(value.to_string()) } else { code(value) }
}

/// The same for a result that a user has asked to see. If it is small, its values are computed and shown.
pub fn result(value: &Dynamic) -> Result<String> {
    match (peek::<Field>(value), peek::<Dataset>(value)) {
        (Some(field), _) if is_small(&field.variable) => Ok(field.loaded()?.to_string()),
        (_, Some(dataset)) if dataset.variables.values().all(is_small) => Ok(dataset.loaded()?.to_string()),
        _ => text(value),
    }
}

pub fn code(value: &Dynamic) -> Result<String> {
    let mut out = String::new();
    append(&mut out, value, 0).map(|()| out)
}

fn append(out: &mut String, value: &Dynamic, depth: usize) -> Result<()> {
    check_depth(depth)?;
    if let Some(items) = value.read_lock::<Array>() {
        out.push('[');
        for (nth, item) in items.iter().enumerate() {
            out.push_str(if nth > 0 { ", " } else { "" });
            append(out, item, depth + 1)?;
        }
        out.push(']');
    } else if let Some(entries) = value.read_lock::<Map>() {
        out.push_str("#{");
        for (nth, (key, item)) in entries.iter().enumerate() {
            out.push_str(if nth > 0 { ", " } else { "" });
            if rhai::is_valid_identifier(key) { write!(out, "{key}: ") } else { write!(out, "{key:?}: ") }
                .map_err(Error::new)?;
            append(out, item, depth + 1)?;
        }
        out.push('}');
    } else {
        out.push_str(&single(value));
    }
    Ok(())
}

fn single(value: &Dynamic) -> String {
    let cell = |scalar: Scalar| if let Scalar::Text(text) = scalar { format!("{text:?}") } else { scalar.to_string() };
    let end = |end: Option<Scalar>| end.map_or("()".to_owned(), cell);
    (scalar_of(value).map(cell))
        .or_else(|| peek::<Field>(value).map(|field| field.to_string()))
        .or_else(|| peek::<Dataset>(value).map(|dataset| dataset.to_string()))
        .or_else(|| peek::<Error>(value).map(|error| error.to_string()))
        .or_else(|| peek::<Slice>(value).map(|slice| format!("slice({}, {})", end(slice.from), end(slice.to))))
        .or_else(|| peek::<Grouped>(value).map(|grouped| format!("{}, to be reduced as by mean()", split(&grouped.by))))
        .unwrap_or_else(|| format!("{value:?}"))
}

fn split(by: &Split) -> String {
    match by {
        Split::Groups(grouping) => format!("{} groups along {}", grouping.members.len(), grouping.dim),
        Split::Classes(classes) => format!("bins on ({})", listing(classes.dims())),
        Split::Rolling(rolling) => {
            format!("windows of {}", listing(rolling.widths.iter().map(|(dim, width)| format!("{width} along {dim}"))))
        }
        Split::Coarsen(coarsen) => format!("blocks along {}", listing(coarsen.widths.iter().map(|(dim, _)| dim))),
        Split::Weighted(weights) => format!("values with weights on ({})", listing(weights.dims())),
    }
}
