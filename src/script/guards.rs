//! Rhai's own functions that could hang, or allocate far more than they were given, before any
//! budget is checked. These take their place, and mean the same.

use std::time::Duration;

use rhai::{Array, Dynamic, FuncRegistration, ImmutableString, Module};

use super::errors::{Outcome, raise};
use crate::base::budget;

/// What one short string in an array takes.
const PIECE_BYTES: usize = 64;

fn reserve(bytes: usize) -> Outcome<()> {
    budget::reserve(bytes).map_err(raise)
}

fn replace(text: &mut ImmutableString, old: &str, new: &str) -> Outcome<()> {
    reserve(text.matches(old).count().saturating_mul(new.len()))?;
    *text = text.replace(old, new).into();
    Ok(())
}

fn pad(text: &mut ImmutableString, len: i64, padding: &str) -> Outcome<()> {
    let lacking = usize::try_from(len).unwrap_or(0).saturating_sub(text.chars().count());
    reserve(lacking.saturating_mul(padding.len().min(4)))?;
    text.make_mut().extend(padding.chars().cycle().take(lacking));
    Ok(())
}

fn pad_array(items: &mut Array, len: i64, item: Dynamic) -> Outcome<()> {
    let len = usize::try_from(len).unwrap_or(0);
    reserve(len.saturating_sub(items.len()).saturating_mul(size_of::<Dynamic>()))?;
    while items.len() < len {
        reserve(0)?;
        items.push(item.clone());
    }
    Ok(())
}

fn pieces<T: Into<Dynamic>>(pieces: impl Iterator<Item = T> + Clone) -> Outcome<Array> {
    reserve(pieces.clone().count().saturating_mul(PIECE_BYTES))?;
    Ok(pieces.map(T::into).collect())
}

fn sleep(seconds: f64) -> Outcome<()> {
    budget::sleep(Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX)).map_err(raise)
}

pub fn register(module: &mut Module) {
    type Text = ImmutableString;
    let reading = FuncRegistration::new;
    let changing = |name| FuncRegistration::new(name).with_purity(false);
    let most = |count: i64| usize::try_from(count).unwrap_or(0).max(1);
    changing("replace").set_into_module(module, replace);
    changing("replace")
        .set_into_module(module, |text: &mut Text, old: char, new: &str| replace(text, &old.to_string(), new));
    changing("pad").set_into_module(module, pad);
    changing("pad").set_into_module(module, |text: &mut Text, len: i64, with: char| pad(text, len, &with.to_string()));
    changing("pad").set_into_module(module, pad_array);
    reading("to_chars").set_into_module(module, |text: &str| pieces(text.chars()));
    reading("split").set_into_module(module, |text: &str| pieces(text.split_whitespace()));
    reading("split").set_into_module(module, |text: &str, at: &str| pieces(text.split(at)));
    reading("split").set_into_module(module, |text: &str, at: char| pieces(text.split(at)));
    reading("split")
        .set_into_module(module, move |text: &str, at: &str, count: i64| pieces(text.splitn(most(count), at)));
    reading("split")
        .set_into_module(module, move |text: &str, at: char, count: i64| pieces(text.splitn(most(count), at)));
    reading("split_rev").set_into_module(module, |text: &str, at: char| pieces(text.rsplit(at)));
    reading("split_rev")
        .set_into_module(module, move |text: &str, at: char, count: i64| pieces(text.rsplitn(most(count), at)));
    reading("split_rev").set_into_module(module, |text: &str, at: &str| pieces(text.rsplit(at)));
    reading("split_rev")
        .set_into_module(module, move |text: &str, at: &str, count: i64| pieces(text.rsplitn(most(count), at)));
    reading("sleep").set_into_module(module, sleep);
    reading("sleep").set_into_module(module, |seconds: i64| sleep(seconds as f64));
}
