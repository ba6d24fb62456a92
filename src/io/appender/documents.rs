//! The metadata that a write publishes, in order: arrays, then groups from the inside out, and the root last.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::group::Change;
use crate::base::{Result, bail};
use crate::field::Attrs;
use crate::raw::DEEPEST_GROUP;
use crate::zarr::{Hierarchy, Metadata, Version, json::print, key, without};

const CONSOLIDATED: &str = "consolidated_metadata";
const CONSOLIDATED_V2: &str = ".zmetadata";

/// The groups above `path` and itself, from the inside out. The root is the empty path.
fn lineage(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| {
        (!path.is_empty()).then(|| path.rsplit_once('/').map_or("", |(above, _)| above))
    })
}

/// The copy of `nodes` that the group at `path` holds, if it is consolidated.
pub fn consolidated(version: Version, path: &str, nodes: &IndexMap<String, Metadata>) -> Value {
    let prefix = key(path, "");
    let below =
        nodes.iter().filter(|(own, _)| *own != path).filter_map(|(own, node)| Some((own.strip_prefix(&prefix)?, node)));
    if version == Version::V2 {
        let documents: Value = nodes
            .get(path)
            .map(|own| ("", own))
            .into_iter()
            .chain(below)
            .flat_map(|(name, node)| node.documents(name))
            .collect();
        return json!({"metadata": documents, "zarr_consolidated_format": 1});
    }
    let inline = |metadata: Value| json!({"kind": "inline", "must_understand": false, "metadata": metadata});
    let entry = |(name, node): (&str, &Metadata)| {
        let mut document = node.0.clone();
        if !node.is_array() {
            document[CONSOLIDATED] = inline(json!({}));
        }
        (name.to_owned(), document)
    };
    inline(below.map(entry).collect())
}

/// The document of the root of a version 3 store with a copy of all others, for a reader that cannot list them.
pub fn consolidated_root(hierarchy: &Hierarchy) -> Result<Option<String>> {
    let Some(mut root) = hierarchy.node("")? else { return Ok(None) };
    root.0[CONSOLIDATED] = consolidated(Version::V3, "", &hierarchy.descendants("")?);
    Ok(Some(print(&root.0)))
}

/// What the group at `path` has as its consolidated copy.
pub fn stored_copy(hierarchy: &Hierarchy, path: &str, group: &Metadata) -> Result<Option<Value>> {
    match hierarchy.version {
        Version::V2 => hierarchy.document(&key(path, CONSOLIDATED_V2)),
        Version::V3 => Ok(group.0.get(CONSOLIDATED).filter(|copy| !copy.is_null()).cloned()),
    }
}

/// Documents by key.
pub struct Published {
    /// While values are replaced, other programs find no consolidated copy, and a group that they refuse.
    pub closing: Vec<(String, Option<String>)>,
    pub documents: Vec<(String, String)>,
}

/// A consolidated copy that exists is always kept true, since a stale one hides steps.
pub fn of(hierarchy: &Hierarchy, changes: &[Change], consolidate: Option<bool>) -> Result<Published> {
    let version = hierarchy.version;
    let root = hierarchy.node("")?;
    let consolidates_root = consolidate.unwrap_or(root.is_none());
    let mut nodes: IndexMap<String, Metadata> =
        root.map(|root| (String::new(), root)).into_iter().chain(hierarchy.descendants("")?).collect();
    let mut documents = Vec::new();
    let mut groups = IndexMap::<&str, Option<&Metadata>>::new();
    for change in changes.iter().filter(|change| change.outcome.steps_stored > 0 || !change.is_idle()) {
        if change.path.split('/').count() > DEEPEST_GROUP {
            bail!("groups may nest {DEEPEST_GROUP} levels deep");
        }
        nodes.retain(|path, _| !change.discarded.contains(path));
        for target in &change.arrays {
            documents.extend(target.array.metadata.documents(&target.path));
            nodes.insert(target.path.clone(), target.array.metadata.clone());
        }
        lineage(&change.path).for_each(|path| _ = groups.entry(path).or_default());
        groups.insert(&change.path, change.metadata.as_ref());
    }
    groups.sort_by_cached_key(|path, _| std::cmp::Reverse(lineage(path).count()));
    let replaced = || changes.iter().filter(|change| change.replaces).map(|change| change.path.as_str());
    let mut closing = Vec::new();
    for (path, new) in groups {
        let old = nodes.get(path).cloned();
        if old.as_ref().is_some_and(Metadata::is_array) {
            crate::base::bail!("`{path}` is an array, and cannot hold a group");
        }
        let has_copy = old.as_ref().map(|old| stored_copy(hierarchy, path, old)).transpose()?.flatten().is_some();
        let is_consolidated = has_copy || path.is_empty() && consolidates_root;
        let closed = closing.len();
        if let Some(old) = old.as_ref().filter(|_| replaced().flat_map(lineage).any(|above| above == path)) {
            if replaced().any(|own| own == path) {
                closing.push((old.key(path), Some(print(&Metadata::closed_group()))));
            } else if has_copy && version == Version::V3 {
                closing.push((old.key(path), Some(print(&without(&old.0, CONSOLIDATED)))));
            }
            closing.extend((has_copy && version == Version::V2).then(|| (key(path, CONSOLIDATED_V2), None)));
        }
        let mut group = new.or(old.as_ref()).cloned().unwrap_or_else(|| Metadata::group(version, &Attrs::new()));
        nodes.insert(path.to_owned(), group.clone());
        let copy = is_consolidated.then(|| consolidated(version, path, &nodes));
        if let (Some(copy), Version::V3) = (&copy, version) {
            group.0[CONSOLIDATED] = copy.clone();
        }
        if old.as_ref() != Some(&group) || closing.len() > closed {
            documents.extend(group.documents(path));
        }
        documents.extend(copy.filter(|_| version == Version::V2).map(|copy| (key(path, CONSOLIDATED_V2), copy)));
    }
    let documents = documents.into_iter().map(|(key, document)| (key, print(&document))).collect();
    Ok(Published { closing, documents })
}
