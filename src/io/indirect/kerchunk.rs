//! References as kerchunk and VirtualiZarr write them: one JSON file, or a folder of Parquet files.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::parquet::Tables;
use super::{Directory, Entry, Indirect, Targets, range_at};
use crate::base::grants::Access;
use crate::base::{Result, Within, bail, budget, error, files};
use crate::storage::{ByteSource, Store, unless_forbidden};
use crate::zarr::{Hierarchy, json};
use crate::{Reach, Uri};

/// kerchunk advises Parquet long before this.
const LARGEST_JSON: u64 = 1 << 30;
/// About what the references take in memory, for each byte of their text.
const GROWTH: usize = 4;
const LONGEST_ADDRESS: usize = 16 << 10;

#[derive(Clone)]
pub(super) enum Reference {
    Inline(Bytes),
    Target(Arc<str>, Option<Range<u64>>),
}

struct References {
    listed: HashMap<String, Reference>,
    documents: Vec<String>,
    tables: Option<Tables>,
    /// Where the references are.
    folder: Uri,
    /// When they were written, if that is known.
    written: Option<SystemTime>,
    targets: Targets,
    is_remote: bool,
}

/// A server dates a file by its upload, and references may go up before their files.
const UPLOAD_TIME: Duration = Duration::from_secs(3600);

fn modified(store: &dyn Store, key: &str) -> Result<Option<SystemTime>> {
    if let Some(path) = store.uri().join(key).as_path() {
        return Ok(path.metadata().and_then(|file| file.modified()).ok());
    }
    // A server that gives no date gives 0.
    let micros = store.stat(key)?.and_then(|stat| u64::try_from(stat.changed).ok()).filter(|micros| *micros > 0);
    Ok(micros.map(|micros| SystemTime::UNIX_EPOCH + Duration::from_micros(micros)))
}

/// The latest date that a file may have, if the references under `key` list it.
fn written(store: &dyn Store, key: &str) -> Result<Option<SystemTime>> {
    let allowed = if store.is_remote() { UPLOAD_TIME } else { Duration::ZERO };
    Ok(modified(store, key)?.map(|time| time + allowed))
}

impl References {
    /// References do not say which version of a file they list, so only the dates can tell.
    fn check_older(&self, target: &dyn Store) -> Result<()> {
        let Some(written) = self.written else { return Ok(()) };
        let changed = modified(target, "")?;
        if changed.is_some_and(|changed| changed > written) {
            return Err(error!("{} has changed since its references were written, so they may be stale", target.uri())
                .help("make the references again; or if the file was only copied, `touch` or upload again their JSON or .zmetadata"));
        }
        Ok(())
    }

    /// kerchunk keeps a path as it was typed, so a relative one may start where its user stood.
    fn place_of(&self, address: &str) -> Result<Uri> {
        let beside = Uri::resolve(address, &self.folder)?;
        if beside.as_path().is_none_or(std::path::Path::exists) { Ok(beside) } else { Uri::parse(address) }
    }

    fn into_hierarchy(mut self, uri: &Uri) -> Result<Hierarchy> {
        let is_document =
            |key: &&String| key.rsplit('/').next().is_some_and(|it| it.starts_with(".z") || it == "zarr.json");
        self.documents = self.listed.keys().filter(is_document).cloned().collect();
        let found = Hierarchy::detect(Arc::new(Indirect { uri: uri.clone(), directory: self }))?;
        found.ok_or_else(|| error!("this is JSON, but not a set of kerchunk references to a Zarr group"))
    }
}

impl Directory for References {
    fn find(&self, key: &str) -> Result<Option<Entry>> {
        let found = match (self.listed.get(key), &self.tables) {
            (None, Some(tables)) => tables.find(key)?,
            (listed, _) => listed.cloned(),
        };
        match found {
            None => Ok(None),
            Some(Reference::Inline(bytes)) => Ok(Some(Entry::Inline(bytes))),
            Some(Reference::Target(address, range)) => {
                self.targets.entry(&self.place_of(&address)?, range, |target| self.check_older(target)).map(Some)
            }
        }
    }

    fn documents(&self) -> impl Iterator<Item = &str> {
        self.documents.iter().map(String::as_str)
    }

    fn is_remote(&self) -> bool {
        self.is_remote
    }
}

pub fn is_json(file: &dyn ByteSource) -> bool {
    let mut start = vec![0; file.size().min(64) as usize];
    file.read_at(0, &mut start).is_ok() && start.trim_ascii_start().starts_with(b"{")
}

/// With each `{{name}}` filled in. The rest of Jinja is a program, which a data file may not bring.
fn filled(address: &str, templates: &BTreeMap<String, String>) -> Result<Arc<str>> {
    let (mut whole, mut rest) = (String::new(), address);
    while let Some((before, (name, after))) = rest.split_once("{{").and_then(|(a, b)| Some((a, b.split_once("}}")?))) {
        let help = "write the references out in full, as fsspec's ReferenceFileSystem.save_json does";
        let plain = templates.get(name.trim()).filter(|text| !text.contains("{{"));
        whole += before;
        whole += plain.ok_or_else(|| error!("the template `{name}` is not plain text").help(help))?;
        if whole.len() > LONGEST_ADDRESS {
            bail!("an address may have {LONGEST_ADDRESS} bytes");
        }
        rest = after;
    }
    Ok((whole + rest).into())
}

fn inline(text: String) -> Result<Reference> {
    Ok(Reference::Inline(match text.strip_prefix("base64:") {
        Some(encoded) => BASE64_STANDARD.decode(encoded).map_err(|cause| error!("it is not base64: {cause}"))?.into(),
        None => text.into(),
    }))
}

fn parse(text: &[u8]) -> Result<HashMap<String, Reference>> {
    #[derive(Deserialize)]
    struct Versioned<'a> {
        version: Option<u32>,
        #[serde(default)]
        templates: BTreeMap<String, String>,
        #[serde(default, rename = "gen")]
        generators: Vec<&'a RawValue>,
        #[serde(borrow)]
        refs: Option<HashMap<String, &'a RawValue>>,
    }
    let invalid = |cause| error!("this is not a set of kerchunk references: {cause}");
    let whole: Versioned = serde_json::from_slice(text).map_err(invalid)?;
    if whole.version.is_some_and(|version| version != 1) || !whole.generators.is_empty() {
        let help = "write them out in full, as fsspec's ReferenceFileSystem.save_json does";
        return Err(error!("rhain reads references of version 0 or 1, without `gen`").help(help));
    }
    let entries = whole.refs.map_or_else(|| serde_json::from_slice(text).map_err(invalid), Ok)?;
    let mut addresses = HashMap::<String, Arc<str>>::new();
    let mut address = |given: String| match addresses.get(&given) {
        Some(known) => Ok(known.clone()),
        None => filled(&given, &whole.templates).inspect(|full| drop(addresses.insert(given, full.clone()))),
    };
    let mut reference = |entry: &str| match entry.as_bytes().first() {
        Some(b'"') => inline(serde_json::from_str(entry).map_err(invalid)?),
        Some(b'[') => match serde_json::from_str::<(String, u64, u64)>(entry) {
            Ok((given, offset, length)) => Ok(Reference::Target(address(given)?, Some(range_at(offset, length)?))),
            Err(_) => {
                Ok(Reference::Target(address(serde_json::from_str::<(String,)>(entry).map_err(invalid)?.0)?, None))
            }
        },
        _ => Ok(Reference::Inline(entry.to_owned().into())),
    };
    let each = |(key, entry): (String, &RawValue)| {
        budget::checkpoint()?;
        reference(entry.get()).within(|| format!("the reference `{key}`")).map(|found| (key, found))
    };
    entries.into_iter().map(each).collect()
}

pub fn from_json(file: &dyn ByteSource, uri: &Uri, reach: &Reach) -> Result<Hierarchy> {
    if file.size() > LARGEST_JSON {
        return Err(files::over_limit(LARGEST_JSON).help("keep so many references as Parquet"));
    }
    budget::reserve(GROWTH * file.size() as usize)?;
    let listed = parse(&file.read_range(0..file.size())?)?;
    let is_remote =
        |it: &Reference| matches!(it, Reference::Target(at, _) if at.contains("://") && !at.starts_with("file:"));
    let is_remote = uri.as_path().is_none() || listed.values().any(is_remote);
    let (folder, targets) = (uri.parent(), Targets::new(reach));
    let written = written(&*reach.store(uri, Access::Read)?, "")?;
    References { listed, documents: Vec::new(), tables: None, folder, written, targets, is_remote }.into_hierarchy(uri)
}

/// `None` if `store` is not such a folder.
pub fn from_parquet(store: &Arc<dyn Store>, reach: &Reach) -> Result<Option<Hierarchy>> {
    let Some(bytes) = unless_forbidden(store.get(".zmetadata"))? else { return Ok(None) };
    budget::reserve(GROWTH * bytes.len())?;
    let whole = json::parse(&bytes)?;
    let Some((rows, documents)) = whole["record_size"].as_u64().zip(whole["metadata"].as_object()) else {
        return Ok(None);
    };
    let texts = documents.iter().map(|(key, it)| (key, it.as_str().map_or_else(|| json::print(it), str::to_owned)));
    let texts: Vec<(&String, String)> = texts.collect();
    let tables = Some(Tables::new(store.clone(), rows as usize, &texts)?);
    let listed = texts.into_iter().map(|(key, text)| (key.clone(), Reference::Inline(text.into()))).collect();
    let (folder, targets) = (store.uri().parent(), Targets::new(reach));
    let written = written(&**store, ".zmetadata")?;
    let references = References { listed, documents: Vec::new(), tables, folder, written, targets, is_remote: true };
    references.into_hierarchy(store.uri()).map(Some)
}
