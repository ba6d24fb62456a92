//! A group of raw arrays as a dataset: which are coordinates, and how each is decoded.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::Coding;
use super::coding::{STORAGE_ATTRS, UNBOUNDED, as_f64, text, time_units};
use super::decode::Decoder;
use crate::array::index::{cells, whole};
use crate::base::{Error, ErrorKind, Result, Within, bail, budget, log};
use crate::chunks::ChunkedArray;
use crate::field::companions::{is_scalar_level, name_rotated_axes};
use crate::field::crs::note_mentioned_system;
use crate::field::{Attr, Attrs, DType, Dataset, Name, Plan, Values, Variable, Variables};
use crate::plan::{Decoding, Layout};
use crate::raw::{RawAttrs, RawGroup, RawVariable, Stored};
use crate::{Reach, Uri};

/// Arrays up to this size are looked at when a file opens, if their type depends on what they hold.
const GLANCE_CELLS: usize = 1 << 16;
/// An hourly axis of a thousand years, in a chunk for each step, has fewer.
const MOST_COORDINATE_CHUNKS: usize = 10_000_000;

/// The key, in an encoding, of numbers that were neither masked nor unpacked.
pub(super) const IS_RAW: &str = "raw";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Data,
    /// A coordinate, or the bounds of one, that does not label a dimension.
    Auxiliary,
    Labels,
}

/// Applies the CF conventions to the arrays of the file at `uri`.
pub fn decode(mut group: RawGroup, uri: &Uri, reach: &Reach) -> Result<Dataset> {
    let bounds = inherit_time_units(&mut group.variables);
    let all_attrs = group.variables.iter().map(|raw| &raw.attrs).chain([&group.attrs]);
    let listed: HashSet<&str> =
        all_attrs.filter_map(|attrs| text(attrs, "coordinates")).flat_map(str::split_whitespace).collect();
    let string_dims = string_dims(&group.variables);
    let file = Arc::<str>::from(uri.to_string());
    let absolute = Arc::<str>::from(uri.absolute()?.to_string());
    let mut variables = Variables::new();
    let mut coords = Variables::new();
    for raw in &group.variables {
        let joins_chars = raw.dims.last().is_some_and(|dim| string_dims.contains(dim));
        let dims = &raw.dims[..raw.dims.len() - usize::from(joins_chars)];
        let is_coord = listed.contains(&*raw.name) || dims.contains(&raw.name);
        let part = match dims {
            [only] if *only == raw.name => Part::Labels,
            _ if is_coord || bounds.contains(&raw.name) => Part::Auxiliary,
            _ => Part::Data,
        };
        let decoded = ChunkedArray::new(raw, reach.chunks_decoded.clone()).and_then(|array| {
            let decoder = Decoder {
                array: array.into(),
                coding: coding_of(raw, part, group.decoding)?,
                joins_chars,
                exact_times: false,
                file: file.clone(),
                name: raw.name.clone(),
                address: group.address_of(&absolute, &raw.name),
                origin: group.origin.clone(),
                shows_any: Arc::default(),
            };
            variable(raw, dims, decoder, is_coord && dims.len() <= 1)
        });
        let decoded = decoded.within(|| format!("variable `{}`", raw.name)).within(|| uri)?;
        (if is_coord { &mut coords } else { &mut variables }).insert(raw.name.clone(), decoded);
    }
    keep_levels_apart(&mut variables, &coords);
    mark_instants(&variables, &mut coords);
    let mut coords = Arc::new(coords);
    name_rotated_axes(&variables, &mut coords);
    let attrs = group.attrs.iter().filter(|(name, _)| *name != "coordinates");
    let attrs: Attrs = attrs.map(|(name, attr)| (name.clone(), attr.value.clone())).collect();
    let mut coords = Arc::unwrap_or_clone(coords);
    note_mentioned_system(&attrs, &variables, &mut coords);
    Dataset::new(variables, coords, attrs).within(|| uri)
}

/// A scalar height belongs only to the variables that list it.
fn keep_levels_apart(variables: &mut Variables, coords: &Variables) {
    for name in coords.iter().filter(|(name, coord)| is_scalar_level(name, coord)).map(|(name, _)| name) {
        let lists_it = |variable: &Variable| {
            let listed = variable.encoding.get("coordinates").and_then(Attr::as_text);
            listed.is_some_and(|listed| listed.split_whitespace().any(|word| word == &**name))
        };
        if variables.values().any(lists_it) {
            variables.values_mut().filter(|it| !lists_it(it)).for_each(|variable| variable.disown(name));
        }
    }
}

/// Times have no periods, whatever their bounds, if all variables are of instants.
pub fn mark_instants(variables: &Variables, coords: &mut Variables) {
    let mut methods = variables.values().filter_map(|variable| variable.text_attr("cell_methods")).peekable();
    if methods.peek().is_some() && methods.all(|methods| methods.contains("time: point")) {
        coords.values_mut().filter(|coord| matches!(coord.dtype(), DType::Time(_))).for_each(Variable::mark_instants);
    }
}

/// Gives bounds the time units of their coordinate, and tells which arrays are bounds.
fn inherit_time_units(variables: &mut [RawVariable]) -> HashSet<Name> {
    let mut inherited = HashMap::<Name, RawAttrs>::new();
    for raw in &*variables {
        let Some(bounds) = text(&raw.attrs, "bounds").or(text(&raw.attrs, "climatology")) else { continue };
        let is_time = matches!(time_units(&raw.attrs), Ok(Some(_)));
        let passed = raw.attrs.iter().filter(|(name, _)| is_time && ["units", "calendar"].contains(&name.as_str()));
        inherited.insert(bounds.into(), passed.map(|(name, attr)| (name.clone(), attr.clone())).collect());
    }
    for raw in variables {
        for (name, attr) in inherited.get(&raw.name).into_iter().flatten() {
            raw.attrs.entry(name.clone()).or_insert_with(|| attr.clone());
        }
    }
    inherited.into_keys().collect()
}

/// The dimensions that run along strings: those that only arrays of chars have, and have last.
fn string_dims(variables: &[RawVariable]) -> HashSet<&Name> {
    let of_chars = variables.iter().filter(|raw| raw.stored == Stored::Char);
    let mut dims: HashSet<&Name> = of_chars.filter_map(|raw| raw.dims.last()).collect();
    for raw in variables {
        for dim in raw.dims.iter().rev().skip(usize::from(raw.stored == Stored::Char)) {
            dims.remove(dim);
        }
    }
    dims
}

fn coding_of(raw: &RawVariable, part: Part, decoding: Decoding) -> Result<Coding> {
    let mut coding = Coding::declared(raw.stored, &raw.attrs)?;
    if part == Part::Data && decoding == Decoding::Raw && coding.time.is_none() {
        coding.missing.clear();
        coding.packing = None;
    }
    if part != Part::Data || decoding != Decoding::All {
        (coding.valid_stored, coding.valid_unpacked) = (UNBOUNDED, UNBOUNDED);
    }
    if part == Part::Labels {
        // No label is masked, but a marker must not pass for a date. Zero is a default, not a marker.
        let is_time = coding.time.is_some();
        coding.missing.retain(|marker| is_time && as_f64(marker) != 0.0);
    }
    Ok(coding)
}

/// Has the format's own fill mask unwritten cells. Integers would have to become floats for that,
/// so small arrays of them are looked at first, and large ones of 64 bits are left exact.
fn mask_unwritten(raw: &RawVariable, decoder: &mut Decoder) -> Result<()> {
    let Some(fill) = raw.default_fill.as_ref().filter(|_| !raw.attrs.contains_key("_FillValue")) else { return Ok(()) };
    let mut masking = decoder.clone();
    masking.coding.add_missing(fill, raw.stored);
    let needed = match decoder.coding.dtype() {
        DType::Int if cells(&raw.shape) <= GLANCE_CELLS => {
            masking.decode(&whole(&raw.shape))?.to_f64()?.iter().any(|cell| cell.is_nan())
        }
        DType::Int => raw.stored.size() < 8,
        _ => true,
    };
    if needed {
        *decoder = masking;
    }
    Ok(())
}

/// Reads a whole variable. Times that cannot be decoded stay numbers.
fn load(decoder: &mut Decoder, shape: &[usize]) -> Result<Values> {
    budget::reserve(cells(shape).saturating_mul(decoder.coding.dtype().size()))?;
    let window = whole(shape);
    match decoder.decode(&window) {
        Ok(times @ Values::Time(..)) if times.cells::<i64>().windows(2).any(|pair| pair[0] == pair[1]) => {
            // Steps that are less than a second apart are not noise.
            decoder.exact_times = shape.len() == 1;
            decoder.decode(&window)
        }
        Err(cause) if decoder.coding.time.is_some() && cause.kind() == ErrorKind::Failed => {
            decoder.coding.time = None;
            let numbers = decoder.decode(&window)?;
            warn_of_times(cause, decoder);
            Ok(numbers)
        }
        outcome => outcome,
    }
}

fn warn_of_times(cause: Error, decoder: &Decoder) {
    log::warn(cause.within(format_args!("the times in `{}` are left as numbers", decoder.name)).within(&decoder.file));
}

fn variable(raw: &RawVariable, dims: &[Name], mut decoder: Decoder, eager: bool) -> Result<Variable> {
    if let Err(cause) = time_units(&raw.attrs) {
        warn_of_times(cause, &decoder);
    }
    let is_raw = decoder.address.decoding == Decoding::Raw && !eager && decoder.coding.time.is_none();
    if !is_raw {
        mask_unwritten(raw, &mut decoder)?;
    }
    let shape = &raw.shape[..dims.len()];
    if eager && shape.iter().zip(&raw.chunk_shape).any(|(len, chunk)| len / chunk > MOST_COORDINATE_CHUNKS) {
        bail!("a coordinate is read when its file opens, and may have at most {MOST_COORDINATE_CHUNKS} chunks");
    }
    let loaded = eager.then(|| load(&mut decoder, shape)).transpose()?;
    let (attrs, encoding) = split_attrs(raw, &decoder);
    let layout = Layout::chunked(shape, decoder.coding.dtype(), &raw.chunk_shape[..dims.len()]);
    let data = loaded.map_or_else(|| Plan::source(layout, Arc::new(decoder)), Plan::from);
    let variable = Variable { attrs: attrs.into(), encoding: encoding.into(), ..Variable::new(distinct(dims), data)? };
    Ok(if is_raw { with_storage_attrs(variable) } else { variable })
}

/// Stored numbers show how they are to be read, and packed ones are not in their units.
fn with_storage_attrs(mut variable: Variable) -> Variable {
    let (storage, rest): (Attrs, Attrs) =
        (*variable.encoding).clone().into_iter().partition(|it| STORAGE_ATTRS.contains(&&*it.0));
    let is_packed = storage.contains_key("scale_factor") || storage.contains_key("add_offset");
    variable.encoding = Arc::new(rest.into_iter().chain([(IS_RAW.to_owned(), Attr::Bool(true))]).collect());
    Arc::make_mut(&mut variable.attrs).extend(storage);
    let known = variable.known();
    if is_packed { variable.knowing(known.into_former()) } else { variable }
}

/// A square matrix may have one dimension twice. The repeat gets a name of its own, as `n_2`.
fn distinct(dims: &[Name]) -> Vec<Name> {
    let rename = |(axis, dim): (usize, &Name)| match dims[..axis].iter().filter(|earlier| *earlier == dim).count() {
        0 => dim.clone(),
        repeats => format!("{dim}_{}", repeats + 1).into(),
    };
    dims.iter().enumerate().map(rename).collect()
}

/// The attributes that describe the values, and those that describe how they were stored.
fn split_attrs(raw: &RawVariable, decoder: &Decoder) -> (Attrs, Attrs) {
    let is_spent = |name: &str| match name {
        "units" | "calendar" => decoder.coding.time.is_some(),
        "dtype" => decoder.coding.boolean,
        _ => name == "coordinates" || STORAGE_ATTRS.contains(&name),
    };
    let values = raw.attrs.iter().map(|(name, attr)| (name.clone(), attr.value.clone()));
    let (mut encoding, attrs): (Attrs, Attrs) = values.partition(|(name, _)| is_spent(name));
    encoding.insert("dtype".to_owned(), Attr::Text(raw.stored.to_string()));
    encoding
        .insert("chunks".to_owned(), Attr::List(raw.chunk_shape.iter().map(|&len| Attr::Int(len as i64)).collect()));
    encoding.insert("source".to_owned(), (*decoder.file).into());
    (attrs, encoding)
}
