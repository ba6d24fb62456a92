//! Files and stores. Storage supplies byte ranges, a format supplies metadata and chunks, and one
//! decoder turns those into fields.

pub mod appender;
pub mod cf;
pub mod chunks;
pub mod geojson;
pub mod geotiff;
pub mod netcdf;
pub mod outputs;
pub mod plot;
pub mod raw;
pub mod storage;
pub mod table;
#[cfg(test)]
mod tests;
mod uri;
pub mod zarr;

use std::sync::Arc;

use rhain_engine::{array, base, exec, field, kernel, plan};
pub use storage::{Reach, expand};
pub use uri::Uri;

use crate::base::grants::Access;
use crate::base::{Result, Within, error, log, pool};
use crate::field::{Dataset, combine};
use crate::plan::{Address, Decoding, Plan};
use raw::RawGroup;
use storage::ByteSource;

#[derive(Clone, Debug, Default)]
pub struct OpenOptions {
    /// A path such as `Grid` or `a/b`. The default is the root.
    pub group: Option<String>,
    /// Whether NetCDF goes through the NetCDF library alone, which is slower.
    pub library: bool,
    pub decoding: Decoding,
    pub reach: Reach,
}

enum Container {
    Netcdf(Arc<dyn ByteSource>),
    Geotiff(Arc<dyn ByteSource>),
    Zarr(zarr::Hierarchy),
}

impl Container {
    fn of_file(file: Arc<dyn ByteSource>) -> Self {
        if geotiff::is_tiff(&file) { Self::Geotiff(file) } else { Self::Netcdf(file) }
    }

    fn open(uri: &Uri, reach: &Reach) -> Result<Self> {
        reach.check(Access::Read, uri)?;
        let store = || {
            let found = zarr::Hierarchy::detect(reach.store(uri, Access::Read)?)?;
            found.iter().for_each(|_| reach.note(uri));
            let help = "to open the files in a folder, use a glob such as folder/*.nc";
            found.map(Self::Zarr).ok_or_else(|| error!("there is no Zarr store here").help(help))
        };
        match uri.as_path() {
            Some(path) if path.is_dir() => store(),
            Some(_) => reach.open_file(uri).map(Self::of_file),
            None if uri.suffix() == "zarr" => store(),
            None => reach.open_file(uri).map(Self::of_file).or_else(|cause| match cause.kind() {
                crate::base::ErrorKind::Absent => store().map_err(|_| cause),
                _ => Err(cause),
            }),
        }
    }

    /// A store has none that is quick to take.
    fn fingerprint(&self) -> Option<Arc<str>> {
        match self {
            Self::Netcdf(file) | Self::Geotiff(file) => file.fingerprint().map(Arc::from),
            Self::Zarr(_) => None,
        }
    }

    fn groups(&self) -> Result<Vec<String>> {
        match self {
            Self::Netcdf(file) => netcdf::groups(file),
            Self::Geotiff(_) => Ok(Vec::new()),
            Self::Zarr(hierarchy) => hierarchy.groups(),
        }
    }
}

/// Opens one file or store. Only metadata and one-dimensional coordinates are read.
pub fn open(uri: &Uri, options: &OpenOptions) -> Result<Dataset> {
    let container = Container::open(uri, &options.reach).within(|| uri)?;
    let is_image = matches!(container, Container::Geotiff(_));
    let dataset = as_stored(container, uri, options)?;
    if is_image && options.decoding != Decoding::Raw { geotiff::masked(dataset).within(|| uri) } else { Ok(dataset) }
}

/// Each variable is one array of the container.
fn as_stored(container: Container, uri: &Uri, options: &OpenOptions) -> Result<Dataset> {
    let group = options.group.as_deref().unwrap_or_default().trim_matches('/');
    let trusted = options.reach.grants.is_unlimited();
    let fingerprint = container.fingerprint();
    let raw = match container {
        // The parser goes first even here, since it refuses links into other files.
        Container::Netcdf(file) if options.library => {
            netcdf::open(&file, group, trusted).and_then(|_| netcdf::open_with_library(&file, group))
        }
        Container::Netcdf(file) => netcdf::open(&file, group, trusted),
        Container::Geotiff(file) if group.is_empty() => {
            geotiff::open(&file, Some(&geotiff::Sidecars { uri, reach: &options.reach }))
        }
        Container::Geotiff(_) => Err(error!("a GeoTIFF has no groups")),
        Container::Zarr(hierarchy) => hierarchy.open(group),
    };
    let raw = RawGroup { path: group.into(), fingerprint, decoding: options.decoding, ..raw.within(|| uri)? };
    if raw.variables.is_empty()
        && options.group.is_none()
        && let Some(first) = groups(uri, &options.reach).unwrap_or_default().first()
    {
        log::warn(
            error!("{uri} has its variables in groups")
                .help(format_args!("name one, such as `{first}`, with the option `group`")),
        );
    }
    cf::decode(raw, uri, &options.reach)
}

/// The source that a plan from another process names. One that has changed since is refused.
pub fn reopen(address: &Address, reach: &Reach) -> Result<Plan> {
    let group = Some(address.group.to_string());
    let options = OpenOptions { group, decoding: address.decoding, reach: reach.clone(), ..OpenOptions::default() };
    let uri = Uri::parse(&address.uri)?;
    let container = Container::open(&uri, reach).within(|| &uri)?;
    let plan = as_stored(container, &uri, &options)?.field(&address.variable)?.data().clone();
    if plan.as_source().and_then(|source| source.address()).as_ref() != Some(address) {
        return Err(error!("the file has changed since the work was planned").within(&address.uri));
    }
    Ok(plan)
}

/// Opens files, stores and globs as one dataset, joined along time and merged by variable.
pub fn open_all(uris: &[Uri], options: &OpenOptions) -> Result<Dataset> {
    let uris = uris.iter().map(|uri| expand(uri, &options.reach)).collect::<Result<Vec<_>>>()?.concat();
    if uris.is_empty() {
        return Err(error!("there is nothing to open"));
    }
    let origin = crate::base::Span::running();
    let part = |uri: &Uri| Ok((uri.to_string(), crate::base::Span::run(origin.clone(), || open(uri, options))?));
    combine::archive(if uris[0].as_path().is_some() {
        pool::map(&uris, part)?
    } else {
        pool::map_waiting(&uris, part)?
    })
}

/// The paths of all groups below the root of a file or store.
pub fn groups(uri: &Uri, reach: &Reach) -> Result<Vec<String>> {
    Container::open(uri, reach).and_then(|container| container.groups()).within(|| uri)
}
