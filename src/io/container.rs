//! What lies at a place: a file of some format, or a store.

use std::sync::Arc;

use crate::base::grants::Access;
use crate::base::{ErrorKind, Result, error};
use crate::indirect::kerchunk;
use crate::repository::{self, Revision, State};
use crate::storage::{ByteSource, Store};
use crate::zarr::Hierarchy;
use crate::{Reach, Uri, geotiff, grib, netcdf};

pub enum Container {
    Netcdf(Arc<dyn ByteSource>),
    Geotiff(Arc<dyn ByteSource>),
    Grib(Vec<grib::File>),
    /// With the snapshot that it is, if it is a repository's.
    Zarr(Hierarchy, Option<Revision>),
}

/// A plain store, a repository or a folder of references, whichever `store` is.
fn in_store(
    store: Arc<dyn Store>,
    reach: &Reach,
    revision: Option<&Revision>,
) -> Result<Option<(Hierarchy, Option<Revision>)>> {
    let plain = match store.uri().suffix() == repository::SUFFIX && repository::is_at(&*store)? {
        true => Ok(None),
        false => Hierarchy::detect(store.clone()),
    };
    if plain.as_ref().map_or_else(|cause| cause.kind() == ErrorKind::Forbidden, Option::is_none) {
        if repository::is_at(&*store)? {
            let state = State::at(store, revision, reach)?;
            let snapshot = state.snapshot_id().map(|id| Revision::Snapshot(id.to_string()));
            return Ok(Hierarchy::detect(state.hierarchy().store)?.map(|hierarchy| (hierarchy, snapshot)));
        }
        if let Some(references) = kerchunk::from_parquet(&store, reach)? {
            return Ok(Some((references, None)));
        }
    }
    Ok(plain?.map(|hierarchy| (hierarchy, None)))
}

/// The Zarr hierarchy at `uri`. That of a repository is its last commit.
pub fn hierarchy_at(uri: &Uri, reach: &Reach) -> Result<Option<Hierarchy>> {
    Ok(in_store(reach.store(uri, Access::Read)?, reach, None)?.map(|(hierarchy, _)| hierarchy))
}

impl Container {
    fn of_file(uri: &Uri, reach: &Reach) -> Result<Self> {
        let file = reach.open_file(uri)?;
        Ok(if geotiff::is_tiff(&file) {
            Self::Geotiff(file)
        } else if grib::is_grib(&*file) {
            Self::Grib(vec![grib::File { uri: uri.clone(), bytes: file }])
        } else if kerchunk::is_json(&*file) {
            Self::Zarr(kerchunk::from_json(&*file, uri, reach)?, None)
        } else {
            Self::Netcdf(file)
        })
    }

    pub fn open(uri: &Uri, reach: &Reach, revision: Option<&Revision>) -> Result<Self> {
        reach.check(Access::Read, uri)?;
        let store = || {
            let help = "to open the files in a folder, use a glob such as folder/*.nc";
            let found = in_store(reach.store(uri, Access::Read)?, reach, revision)?;
            let (hierarchy, snapshot) = found.ok_or_else(|| error!("there is no Zarr store here").help(help))?;
            reach.note(uri);
            Ok(Self::Zarr(hierarchy, snapshot))
        };
        let container = match uri.as_path() {
            Some(path) if path.is_dir() => store(),
            Some(_) => Self::of_file(uri, reach),
            None if uri.is_named_as_store() || revision.is_some() => store(),
            None => Self::of_file(uri, reach).or_else(|cause| match cause.kind() {
                ErrorKind::Absent | ErrorKind::Forbidden => store().map_err(|_| cause),
                _ => Err(cause),
            }),
        }?;
        if revision.is_some() && !matches!(container, Self::Zarr(_, Some(_))) {
            return Err(error!("only an Icechunk repository has branches, tags and snapshots"));
        }
        Ok(container)
    }

    /// A plain store has none that is quick to take.
    pub fn fingerprint(&self) -> Option<Arc<str>> {
        match self {
            Self::Netcdf(file) | Self::Geotiff(file) => file.fingerprint().map(Arc::from),
            Self::Grib(files) => {
                let each = files.iter().map(|file| file.bytes.fingerprint()).collect::<Option<Vec<_>>>()?;
                Some(crate::base::digest(each.iter().map(String::as_str)).into())
            }
            Self::Zarr(..) => None,
        }
    }

    pub fn groups(&self) -> Result<Vec<String>> {
        match self {
            Self::Netcdf(file) => netcdf::groups(file),
            Self::Geotiff(_) | Self::Grib(_) => Ok(Vec::new()),
            Self::Zarr(hierarchy, _) => hierarchy.groups(),
        }
    }
}
