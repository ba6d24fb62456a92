//! From a place to a dataset.

use std::collections::HashMap;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::base::{Error, ErrorKind, Result, Span, Within, bail, error, log, pool};
use crate::container::Container;
use crate::field::{Dataset, Name, combine};
use crate::plan::{Address, Decoding, Plan};
use crate::raw::{RawGroup, RawVariable};
use crate::repository::Revision;
use crate::tickets::{Kind, Origin};
use crate::{Reach, Uri, cf, expand, geotiff, grib, netcdf};

/// What decides the values of a variable, besides its place and name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Choices {
    pub filter: grib::Filter,
    /// Whether GRIB fields lie along the ends of their steps, in place of `time` and `step`.
    pub by_valid_time: bool,
    pub revision: Option<Revision>,
}

#[derive(Clone, Debug, Default)]
pub struct OpenOptions {
    /// A path such as `Grid` or `a/b`. The default is the root.
    pub group: Option<String>,
    /// Whether NetCDF goes through the NetCDF library alone, which is slower.
    pub library: bool,
    pub decoding: Decoding,
    /// Variables and coordinates to leave out, if they are there.
    pub dropped: Vec<String>,
    pub choices: Choices,
    pub reach: Reach,
}

impl OpenOptions {
    fn container(&self, uri: &Uri) -> Result<Container> {
        Container::open(uri, &self.reach, self.choices.revision.as_ref()).within(|| uri)
    }

    fn raw_group(&self, container: &Container, uri: &Uri, group: &str) -> Result<RawGroup> {
        let Self { reach, choices, .. } = self;
        let trusted = reach.grants.is_unlimited();
        match container {
            Container::Grib(files) if group.is_empty() => {
                return grib::open(files, &choices.filter, choices.by_valid_time, reach);
            }
            _ if !choices.filter.is_empty() => Err(error!("`filter_by_keys` is for GRIB, which this is not")),
            // The parser goes first even here, since it refuses links into other files.
            Container::Netcdf(file) if self.library => {
                netcdf::open(file, group, trusted).and_then(|_| netcdf::open_with_library(file, group))
            }
            Container::Netcdf(file) => netcdf::open(file, group, trusted),
            Container::Geotiff(file) if group.is_empty() => {
                geotiff::open(file, Some(&geotiff::Sidecars { uri, reach }))
            }
            Container::Geotiff(_) | Container::Grib(_) => Err(error!("a file of this format has no groups")),
            Container::Zarr(hierarchy, _) => hierarchy.open(group),
        }
        .within(|| uri)
    }

    /// Gives dimensions without labels those that the nearest group above has for them, as xarray's trees do.
    fn inherit(&self, variables: &mut Vec<RawVariable>, container: &Container, uri: &Uri, group: &str) -> Result<()> {
        let sizes = variables.iter().flat_map(|raw| raw.dims.iter().cloned().zip(raw.shape.iter().copied()));
        let mut bare: HashMap<Name, usize> = sizes.collect();
        variables.iter().for_each(|raw| _ = bare.remove(&raw.name));
        let mut path = group;
        while !path.is_empty() && !bare.is_empty() {
            path = path.rsplit_once('/').map_or("", |(above, _)| above);
            let above = match self.raw_group(container, uri, path) {
                Err(cause) if cause.kind() == ErrorKind::Stopped => return Err(cause),
                // A group can be used though another cannot.
                above => above.unwrap_or_default(),
            };
            let labels = above.variables.into_iter().filter(|raw| raw.dims == [raw.name.clone()]);
            variables.extend(labels.filter(|raw| bare.remove(&raw.name) == Some(raw.shape[0])));
        }
        Ok(())
    }
}

/// All that leads to the same values again. Only a GRIB container has more than one file.
fn origin_of(container: &Container, uri: &Uri, options: &OpenOptions) -> Result<Origin> {
    let mut options = options.clone();
    options.choices.by_valid_time &= matches!(container, Container::Grib(_));
    let (mut uris, mut kind) = (vec![uri.absolute()?], Kind::File);
    match container {
        Container::Zarr(hierarchy, snapshot) => {
            options.choices.revision.clone_from(snapshot);
            let plain = if hierarchy.store.is_indirect() { Kind::References } else { Kind::Store };
            kind = if snapshot.is_some() { Kind::Repository } else { plain };
        }
        Container::Grib(files) => uris = files.iter().map(|file| file.uri.absolute()).collect::<Result<_>>()?,
        _ => {}
    }
    Ok(Origin::new(uris, kind, options))
}

/// For an address: the choices, and the GRIB files besides the first.
fn choices_text(Origin { uris, options, .. }: &Origin) -> Result<String> {
    let others = Vec::from_iter(uris[1..].iter().map(Uri::to_string));
    let is_plain = options.choices == Choices::default() && others.is_empty();
    if is_plain { Ok(String::new()) } else { serde_json::to_string(&(&options.choices, others)).map_err(Error::new) }
}

/// The group that `options` name, with what the addresses of its variables need.
fn stored_group(container: &Container, uri: &Uri, options: &OpenOptions) -> Result<RawGroup> {
    let group = options.group.as_deref().unwrap_or_default().trim_matches('/');
    let origin = origin_of(container, uri, options)?;
    Ok(RawGroup {
        path: group.into(),
        fingerprint: container.fingerprint(),
        choices: choices_text(&origin)?.into(),
        decoding: options.decoding,
        origin: Some(origin.into()),
        ..options.raw_group(container, uri, group)?
    })
}

/// The same, of one container. It reads no coordinate.
pub(crate) fn open_raw(uri: &Uri, others: &[Uri], options: &OpenOptions) -> Result<RawGroup> {
    stored_group(&joined(options.container(uri)?, others, options)?, uri, options)
}

/// Each variable is one array of the container.
fn as_stored(container: &Container, uri: &Uri, options: &OpenOptions) -> Result<Dataset> {
    let mut raw = stored_group(container, uri, options)?;
    options.inherit(&mut raw.variables, container, uri, &raw.path)?;
    if raw.variables.is_empty()
        && options.group.is_none()
        && let Some(first) = container.groups().unwrap_or_default().first()
    {
        let help = format!("name one, such as `{first}`, with the option `group`");
        log::warn(error!("{uri} has its variables in groups").help(help));
    }
    raw.variables.retain(|variable| !options.dropped.iter().any(|name| **name == *variable.name));
    cf::decode(raw, uri, &options.reach)
}

fn dataset_of(container: &Container, uri: &Uri, options: &OpenOptions) -> Result<Dataset> {
    let dataset = as_stored(container, uri, options)?;
    let has_masks = matches!(container, Container::Geotiff(_)) && options.decoding != Decoding::Raw;
    if has_masks { geotiff::masked(dataset).within(|| uri) } else { Ok(dataset) }
}

/// Opens one file or store. Only metadata and one-dimensional coordinates are read.
pub fn open(uri: &Uri, options: &OpenOptions) -> Result<Dataset> {
    dataset_of(&options.container(uri)?, uri, options)
}

fn each_of<T: Send>(uris: &[Uri], work: impl Fn(&Uri) -> Result<T> + Sync) -> Result<Vec<T>> {
    let origin = Span::running();
    let one = |uri: &Uri| Span::run(origin.clone(), || work(uri));
    if uris.iter().all(|uri| uri.as_path().is_some()) { pool::map(uris, one) } else { pool::map_waiting(uris, one) }
}

/// `first`, with the GRIB files at `others` if it is one.
fn joined(first: Container, others: &[Uri], options: &OpenOptions) -> Result<Container> {
    let Container::Grib(mut files) = first else { return Ok(first) };
    for (uri, other) in others.iter().zip(each_of(others, |uri| options.container(uri))?) {
        let Container::Grib(more) = other else {
            return Err(error!("{uri} is not GRIB, as {} is", files[0].uri).help("open them apart, or narrow the glob"));
        };
        files.extend(more);
    }
    Ok(Container::Grib(files))
}

/// The source that a plan from another process names. One that has changed since is refused.
pub fn reopen(address: &Address, reach: &Reach) -> Result<Plan> {
    let (choices, others): (Choices, Vec<String>) = match &*address.choices {
        "" => Default::default(),
        text => serde_json::from_str(text).map_err(Error::new)?,
    };
    let group = Some(address.group.to_string());
    let options =
        OpenOptions { group, decoding: address.decoding, choices, reach: reach.clone(), ..OpenOptions::default() };
    let uri = Uri::parse(&address.uri)?;
    let others = others.iter().map(|text| Uri::parse(text)).collect::<Result<Vec<_>>>()?;
    let container = joined(options.container(&uri)?, &others, &options)?;
    let plan = as_stored(&container, &uri, &options)?.field(&address.variable)?.data().clone();
    if plan.as_source().and_then(|source| source.address()).as_ref() != Some(address) {
        return Err(error!("the file has changed since the work was planned").within(&address.uri));
    }
    Ok(plan)
}

/// Opens files, stores and globs as one dataset, joined along time and merged by variable.
pub fn open_all(patterns: &[Uri], options: &OpenOptions) -> Result<Dataset> {
    let matches = |pattern: &Uri| {
        let mut found = expand(pattern, &options.reach)?;
        found.retain(|uri| uri == pattern || !grib::is_index(uri));
        Ok(found)
    };
    let uris = patterns.iter().map(matches).collect::<Result<Vec<_>>>()?.concat();
    let [first, others @ ..] = &uris[..] else { bail!("there is nothing to open") };
    let container = joined(options.container(first)?, others, options)?;
    if let Container::Grib(_) = container {
        return dataset_of(&container, first, options);
    }
    let opened = Mutex::new(Some(container));
    combine::archive(each_of(&uris, |uri| {
        let container = (uri == first).then(|| opened.lock().take()).flatten();
        Ok((uri.to_string(), dataset_of(&container.map_or_else(|| options.container(uri), Ok)?, uri, options)?))
    })?)
}

/// The paths of all groups below the root of a file or store.
pub fn groups(uri: &Uri, reach: &Reach) -> Result<Vec<String>> {
    Container::open(uri, reach, None).and_then(|container| container.groups()).within(|| uri)
}
