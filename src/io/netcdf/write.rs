//! Writing a dataset as CF NetCDF-4, block by block.

use std::borrow::Cow;
use std::io::Write;
use std::ops::Range;
use std::path::Path;

use netcdf::{FileMut, VariableMut};

use super::attrs::for_library;
use super::contiguous::stretch;
use crate::array::index::{Index, cells, size_of_window, unravel};
use crate::base::files::Draft;
use crate::base::{Error, Result, Within, bail, error};
use crate::cf::{self, Coding, Encoded, Encodings, as_f64};
use crate::exec::{self, Blocks, Output};
use crate::field::crs::is_mapping;
use crate::field::{Attr, DType, Dataset, Grain, Labelled, Name, Tiling, Values, Variable, Variables};
use crate::raw::{RawAttr, RawAttrs, Stored, with_stored};
use crate::{Reach, Uri};

/// Attributes that the library keeps for itself.
const RESERVED: [&str; 9] = [
    "_FillValue",
    "_NCProperties",
    "_IsNetcdf4",
    "_Netcdf4Dimid",
    "_Netcdf4Coordinates",
    "CLASS",
    "NAME",
    "DIMENSION_LIST",
    "REFERENCE_LIST",
];
const CHUNK_CELLS: usize = 1 << 18;
/// The library reads and writes 64 KB for each shorter run of an array that has no chunks.
const LEAST_RUN_CELLS: usize = 1 << 15;
/// The disk is given this many cells at a time, while the next are computed.
const SAVED_CELLS: usize = 1 << 21;
/// HDF5's limit.
const LARGEST_CHUNK_BYTES: usize = u32::MAX as usize;

#[derive(Default)]
pub struct Settings {
    /// A deflate level from 1 to 9, or 0 for none.
    pub compression: i64,
    pub encodings: Encodings,
    pub unlimited_dims: Vec<Name>,
}

/// How a variable is cut and compressed.
struct Chunking {
    shape: Vec<usize>,
    level: i32,
    shuffles: bool,
}

impl Settings {
    fn chunking(&self, name: &str, variable: &Variable) -> Result<Option<Chunking>> {
        let (level, shuffles) = self.encodings.compression(name, self.compression)?;
        let grows = |dim: &Name| self.unlimited_dims.contains(dim);
        let is_chunked = level > 0 && cells(variable.shape()) > 1 || variable.dims.iter().any(grows);
        let usual = || is_chunked.then(|| stretch(variable.shape(), CHUNK_CELLS));
        let shape = self.encodings.chunks(name, variable)?.or_else(usual);
        let Some(shape) = shape.filter(|shape| !shape.is_empty() && variable.dtype() != DType::Text) else {
            return Ok(None);
        };
        let fitted =
            |((dim, len), chunk): ((Name, usize), usize)| if grows(&dim) { chunk } else { chunk.min(len) }.max(1);
        let shape: Vec<usize> = variable.sizes().zip(shape).map(fitted).collect();
        if cells(&shape).saturating_mul(size_of::<f64>()) > LARGEST_CHUNK_BYTES {
            bail!("a chunk of {shape:?} is over the limit of 4 GiB");
        }
        Ok(Some(Chunking { shape, level, shuffles }))
    }
}

pub fn write(dataset: &Dataset, uri: &Uri, reach: &Reach, settings: &Settings) -> Result<()> {
    settings.encodings.compression("", settings.compression)?;
    settings.unlimited_dims.iter().try_for_each(|dim| dataset.size_of(dim).map(drop))?;
    cf::check_decoded(dataset)?;
    reach.write_file(uri, |draft| write_at(dataset, draft, settings))
}

/// The library says only that a write has failed. If the disk is full, one more write says so.
fn with_cause(path: &Path, failure: Error) -> Error {
    let grow = || std::fs::File::options().append(true).open(path)?.write_all(&vec![0; 1 << 20]);
    grow().err().filter(|cause| cause.kind() != std::io::ErrorKind::NotFound).map_or(failure, Error::from)
}

/// A grid mapping is a variable, as in CF, unless its own file listed it as a coordinate.
fn spelt_out(dataset: &Dataset) -> Result<Dataset> {
    let dataset = dataset.with_grid_spelt_out()?;
    let (mappings, coords): (Variables, Variables) = (*dataset.coords)
        .clone()
        .into_iter()
        .partition(|(_, it)| is_mapping(it) && !it.encoding.contains_key("source"));
    Dataset::new((*dataset.variables).clone().into_iter().chain(mappings).collect(), coords, dataset.attrs)
}

/// CDO takes a NaN among cell areas for a number, even where that is their marker.
fn usual_coding(name: &str, variables: &Variables) -> Result<Coding> {
    let mut coding = Coding::for_new_file(name, variables)?;
    let is_area = variables[name].dtype().is_float() && variables.values().any(|it| it.measure_name() == Some(name));
    let marker = if coding.stored == Stored::F32 { f64::from(1e20_f32) } else { 1e20 };
    if is_area {
        coding.missing = vec![crate::field::Attr::Float(marker)];
    }
    Ok(coding)
}

fn write_at(dataset: &Dataset, draft: &Draft, settings: &Settings) -> Result<()> {
    let path = &draft.path;
    // A copy of a file claims no more than that did.
    let is_copy = dataset.variables.values().all(|it| it.encoding.contains_key("source")) && !dataset.attrs.is_empty();
    let dataset = &spelt_out(dataset)?;
    let (mut variables, mut attrs) = cf::with_coordinates(dataset);
    if !is_copy {
        cf::describe_axes(&mut variables);
        attrs.entry("Conventions".to_owned()).or_insert(cf::CONVENTIONS.into());
    }
    settings.encodings.check_names(&variables)?;
    super::library::prepare_library()?;
    let mut file = netcdf::create(path).map_err(|cause| with_cause(path, Error::new(cause)))?;
    for (dim, len) in dataset.sizes() {
        let added = if settings.unlimited_dims.contains(&dim) {
            file.add_unlimited_dimension(&dim)
        } else {
            file.add_dimension(&dim, len)
        };
        added.map_err(Error::new).within(|| format!("dimension `{dim}`"))?;
    }
    for (name, value) in attrs.iter().filter(|(name, _)| !RESERVED.contains(&name.as_str())) {
        file.add_attribute(name, for_library(&value.clone().into()))
            .map_err(Error::new)
            .within(|| format!("attribute `{name}`"))?;
    }
    let mut codings = Vec::new();
    for (name, variable) in &variables {
        let mut add = || {
            let mut coding = settings.encodings.coding(name, &variables, usual_coding(name, &variables)?)?;
            coding.stored = if coding.stored == Stored::Bool { Stored::I8 } else { coding.stored };
            define(&mut file, name, variable, &coding, settings.chunking(name, variable)?)?;
            Ok::<_, Error>(coding)
        };
        codings.push(add().within(|| format!("variable `{name}`"))?);
    }
    let names: Vec<&Name> = variables.keys().collect();
    let encode = |nth: usize, _: &[Index], given: Vec<Values>| codings[nth].encode(&given[0]);
    let mut unsaved_cells = 0;
    let store = |nth: usize, block: &[Index], encoded: Encoded| {
        unsaved_cells += size_of_window(block);
        if unsaved_cells >= SAVED_CELLS {
            draft.start_saving();
            unsaved_cells = 0;
        }
        let name = names[nth];
        let mut target = file.variable_mut(name).ok_or_else(|| error!("the library lost the variable `{name}`"))?;
        let stored = put(&mut target, codings[nth].stored, block, encoded).within(|| format!("variable `{name}`"));
        stored.map_err(|failure| with_cause(path, failure))
    };
    exec::run(outputs_of(&variables, settings)?, encode, store)?;
    file.close().map_err(|cause| with_cause(path, Error::new(cause)))
}

/// What writing `dataset` asks of the executor.
pub fn outputs(dataset: &Dataset, settings: &Settings) -> Result<Vec<Output>> {
    outputs_of(&cf::with_coordinates(dataset).0, settings)
}

fn outputs_of(variables: &Variables, settings: &Settings) -> Result<Vec<Output>> {
    let output = |(name, variable): (&Name, &Variable)| {
        let tiling = |block: Vec<usize>| Tiling::new(variable.shape(), block.into_iter().map(Grain::Every).collect());
        let blocks = match settings.chunking(name, variable)? {
            Some(Chunking { shape, .. }) if cells(&shape) < LEAST_RUN_CELLS => Blocks::MadeOf(tiling(shape)),
            Some(Chunking { shape, .. }) => Blocks::Each(tiling(shape)),
            None => Blocks::MadeOf(tiling(stretch(variable.shape(), LEAST_RUN_CELLS))),
        };
        Ok(Output::of(&variable.data, blocks).named(format!("variable `{name}`")))
    };
    variables.iter().map(output).collect()
}

fn define(
    file: &mut FileMut,
    name: &str,
    variable: &Variable,
    coding: &Coding,
    chunking: Option<Chunking>,
) -> Result<()> {
    if name.contains('/') {
        return Err(error!("a name in NetCDF cannot hold `/`").help("give it another with rename()"));
    }
    let dims: Vec<&str> = variable.dims.iter().map(|dim| &**dim).collect();
    let mut target = match coding.stored {
        Stored::Text => file.add_string_variable(name, &dims).map_err(Error::new)?,
        stored => with_stored!(stored, T => {
            let mut target = file.add_variable::<T>(name, &dims).map_err(Error::new)?;
            // SAFETY: every cell is written before the file is closed, so none is read unfilled.
            #[allow(unsafe_code)]
            unsafe { target.set_nofill().map_err(Error::new)? };
            if let Some(fill) = coding.missing.first() {
                target.put_attribute("_FillValue", if let Attr::Int(whole) = fill { *whole as T } else { as_f64(fill) as T }).map_err(Error::new)?;
            }
            target
        }),
    };
    if let Some(Chunking { shape, level, shuffles }) = chunking {
        target.set_chunking(&shape).map_err(Error::new)?;
        if level > 0 {
            target.set_compression(level, shuffles).map_err(Error::new)?;
        }
    }
    let attrs: RawAttrs = coding.attrs_with(&variable.attrs);
    let put = |(name, attr): (&String, &RawAttr)| {
        target
            .put_attribute(name, for_library(attr))
            .map(drop)
            .map_err(Error::new)
            .within(|| format!("attribute `{name}`"))
    };
    attrs.iter().filter(|(name, _)| !RESERVED.contains(&name.as_str())).try_for_each(put)
}

fn put(target: &mut VariableMut, stored: Stored, block: &[Index], encoded: Encoded) -> Result<()> {
    let spans: Vec<Range<usize>> = block.iter().map(Index::bounds).collect();
    match encoded {
        Encoded::Bytes(bytes) => with_stored!(stored, T => {
            let aligned = bytemuck::try_cast_slice(&bytes).map_or_else(|_| Cow::Owned(bytemuck::pod_collect_to_vec(&bytes)), Cow::Borrowed);
            target.put_values::<T, _>(&aligned, &spans[..]).map_err(Error::new)
        }),
        Encoded::Texts(texts) => {
            let shape: Vec<usize> = spans.iter().map(Range::len).collect();
            for (nth, text) in texts.iter().enumerate() {
                let at: Vec<usize> =
                    unravel(nth, &shape).iter().zip(&spans).map(|(at, span)| span.start + at).collect();
                target.put_string(&text.replace('\0', ""), &at[..]).map_err(Error::new)?;
            }
            Ok(())
        }
    }
}
