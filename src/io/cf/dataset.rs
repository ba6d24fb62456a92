//! A group of raw arrays as a dataset: which are coordinates, and how each is decoded.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::Coding;
use super::coding::{STORAGE_ATTRS, UNBOUNDED, as_f64, text, time_units};
use super::decode::Decoder;
use crate::array::index::{cells, whole};
use crate::base::{Error, ErrorKind, Result, Within, bail, budget, log};
use crate::chunks::ChunkedArray;
use crate::field::{Attr, Attrs, DType, Dataset, Name, Plan, Values, Variable, Variables};
use crate::plan::{Address, Layout};
use crate::raw::{RawAttrs, RawGroup, RawVariable, Stored};
use crate::{Reach, Uri};

/// Arrays up to this size are looked at when a file opens, if their type depends on what they hold.
const GLANCE_CELLS: usize = 1 << 16;
/// An hourly axis of a thousand years, in a chunk for each step, has fewer.
const MOST_COORDINATE_CHUNKS: usize = 10_000_000;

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
            let name = raw.name.clone();
            let address = Address {
                uri: file.clone(),
                group: group.path.clone(),
                variable: name.clone(),
                fingerprint: group.fingerprint.clone(),
            };
            let coding = coding_of(raw, part)?;
            let array = Arc::new(array);
            let decoder = Decoder { array, coding, joins_chars, exact_times: false, file: file.clone(), name, address };
            variable(raw, dims, decoder, is_coord && dims.len() <= 1)
        });
        let decoded = decoded.within(|| format!("variable `{}`", raw.name)).within(|| uri)?;
        (if is_coord { &mut coords } else { &mut variables }).insert(raw.name.clone(), decoded);
    }
    let attrs = group.attrs.iter().filter(|(name, _)| *name != "coordinates");
    Dataset::new(variables, coords, attrs.map(|(name, attr)| (name.clone(), attr.value.clone())).collect::<Attrs>())
        .within(|| uri)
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

fn coding_of(raw: &RawVariable, part: Part) -> Result<Coding> {
    let mut coding = Coding::declared(raw.stored, &raw.attrs)?;
    if part != Part::Data {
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
    mask_unwritten(raw, &mut decoder)?;
    let shape = &raw.shape[..dims.len()];
    if eager && shape.iter().zip(&raw.chunk_shape).any(|(len, chunk)| len / chunk > MOST_COORDINATE_CHUNKS) {
        bail!("a coordinate is read when its file opens, and may have at most {MOST_COORDINATE_CHUNKS} chunks");
    }
    let loaded = eager.then(|| load(&mut decoder, shape)).transpose()?;
    let (attrs, encoding) = split_attrs(raw, &decoder);
    let layout = Layout::chunked(shape, decoder.coding.dtype(), &raw.chunk_shape[..dims.len()]);
    let data = loaded.map_or_else(|| Plan::source(layout, Arc::new(decoder)), Plan::from);
    Ok(Variable { attrs: attrs.into(), encoding: encoding.into(), ..Variable::new(distinct(dims), data)? })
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

/// What a writer stores: all coordinates and variables, and the group's attributes. Attributes name
/// the auxiliary coordinates, and no longer name bounds that are gone.
pub fn with_coordinates(dataset: &Dataset) -> (Variables, Attrs) {
    let auxiliary: Vec<_> = dataset.coords.iter().filter(|(name, coord)| *coord.dims != [(*name).clone()]).collect();
    let lies_on = |coord: &Variable, variable: &Variable| coord.dims.iter().all(|dim| variable.has_dim(dim));
    let name_those = |attrs: &mut Attrs, wanted: &dyn Fn(&Variable) -> bool| {
        let names: Vec<&str> = auxiliary.iter().filter(|(_, coord)| wanted(coord)).map(|(name, _)| &***name).collect();
        attrs.shift_remove("coordinates");
        if !names.is_empty() {
            attrs.insert("coordinates".to_owned(), Attr::Text(names.join(" ")));
        }
    };
    let mut all: Variables =
        dataset.coords.iter().chain(&*dataset.variables).map(|(name, each)| (name.clone(), each.clone())).collect();
    let bounds: HashSet<String> = all.values().filter_map(|each| each.text_attr("bounds").map(str::to_owned)).collect();
    for (name, variable) in &mut all {
        let mut attrs = (*variable.attrs).clone();
        let exists = |name: &str| dataset.coords.contains_key(name) || dataset.variables.contains_key(name);
        attrs.retain(|key, value| key != "bounds" || value.as_text().is_some_and(exists));
        let is_data = dataset.variables.contains_key(name) && !bounds.contains(&**name);
        name_those(&mut attrs, &|coord| is_data && lies_on(coord, variable));
        variable.attrs = attrs.into();
    }
    let mut attrs = (*dataset.attrs).clone();
    let is_data = |name: &Name| !bounds.contains(&**name);
    name_those(&mut attrs, &|coord| {
        !dataset.variables.iter().any(|(name, variable)| is_data(name) && lies_on(coord, variable))
    });
    (all, attrs)
}
