//! Other chunks for stored arrays. Their numbers, types, attributes and compression stay as they are.

use std::sync::Arc;

use super::arrays::Target;
use super::commit::Transaction;
use super::group::Change;
use super::layout::Contents;
use super::{Cube, Outcome, Provenance, Request, StoreLayout};
use crate::base::{Result, Within, unknown};
use crate::cf::{self, Coding};
use crate::field::{Labelled, Name, Variable, combine};
use crate::raw::{RawGroup, RawVariable};
use crate::zarr::{Array, Metadata, Snapshot, Version, key};

/// Which of a group's arrays get new chunks.
#[derive(Clone, Copy)]
pub enum Rechunked {
    /// Those on two dimensions or more, bounds of time aside.
    Maps,
    /// The labels of the steps, with their bounds, and all else that has one value for each.
    Series,
}

/// `old`, with the chunks that `layout` gives `variable`.
fn with_chunks(
    old: &Metadata,
    variable: &Variable,
    coding: &Coding,
    layout: &StoreLayout,
    time: Option<usize>,
) -> Result<Metadata> {
    let version = old.version();
    let own = &old.0["codecs"];
    let inner = if own[0]["name"] == "sharding_indexed" { &own[0]["configuration"]["codecs"] } else { own };
    let layout = StoreLayout { codecs: inner.as_array().cloned(), ..layout.clone() };
    let laid_out = layout.metadata(version, variable, coding, Contents { growing_axis: time, is_axis: false })?;
    let mut new = old.clone();
    for key in if version == Version::V2 { &["chunks"][..] } else { &["chunk_grid", "codecs"] } {
        new.0[key] = laid_out.0[key].clone();
    }
    Ok(new)
}

impl Cube {
    fn rechunking(&self, snapshot: &Snapshot, group: &str, which: Rechunked, layout: &StoreLayout) -> Result<Change> {
        let found = snapshot.hierarchy.group(group)?;
        let found = found.ok_or_else(|| unknown("group", group, snapshot.hierarchy.groups().unwrap_or_default()))?;
        let dataset = self.stored(snapshot, group)?;
        layout.check(&dataset.sizes())?;
        let time = combine::time_name(&dataset);
        let bounds = time.as_ref().and_then(|time| dataset.labels(time)?.text_attr("bounds"));
        let is_chosen = |raw: &&RawVariable| match which {
            Rechunked::Maps => raw.dims.len() > 1 && bounds != Some(&raw.name),
            Rechunked::Series => {
                bounds == Some(&raw.name) || time.as_ref().is_some_and(|time| raw.dims == [time.clone()])
            }
        };
        let target = |raw: &RawVariable| {
            // Without its attributes nothing is masked or unpacked, and under another name it is no coordinate.
            let bare =
                RawVariable { name: Name::from(format!("{} ", raw.name)), attrs: Default::default(), ..raw.clone() };
            let alone =
                cf::decode(RawGroup { variables: vec![bare], ..RawGroup::default() }, self.store.uri(), &self.reach)?;
            let (variable, coding) = (alone.variables[0].clone(), Coding::bare(raw.stored));
            let old = &found.arrays[&*raw.name];
            let axis = time.as_ref().and_then(|time| variable.axis_of(time));
            let new = with_chunks(old, &variable, &coding, layout, axis)?;
            let path = key(group, &raw.name);
            let array = Array::new(Arc::clone(&snapshot.hierarchy.store), &path, new)?;
            Ok::<_, crate::base::Error>(
                (array.metadata != *old).then(|| Target::whole(&raw.name, path, array, coding, variable)),
            )
        };
        let chosen = snapshot.raw(group, &found)?.variables;
        let targets =
            chosen.iter().filter(is_chosen).map(|raw| target(raw).within(|| format!("variable `{}`", raw.name)));
        let arrays = Vec::from_iter(targets.collect::<Result<Vec<Option<Target>>>>()?.into_iter().flatten());
        Ok(Change {
            path: group.to_owned(),
            metadata: None,
            discarded: arrays.iter().map(|target| target.path.clone()).collect(),
            replaces: !arrays.is_empty(),
            arrays,
            parts: Vec::new(),
            outcome: Outcome::default(),
        })
    }

    /// Gives each of `groups` its layout, in one write. Gives the path of each array that changes, and the shape of its new objects.
    pub fn rechunk(&self, groups: &[(StoreLayout, String)], which: Rechunked) -> Result<Vec<(String, Vec<usize>)>> {
        let (hierarchy, state) = self.state()?;
        let snapshot = hierarchy.snapshot()?;
        let of_group = |(layout, group): &(StoreLayout, String)| {
            self.rechunking(&snapshot, group, which, layout).within(|| format!("group `{group}`"))
        };
        let changes = groups.iter().map(of_group).collect::<Result<Vec<_>>>().within(|| self.store.uri())?;
        let targets = changes.iter().flat_map(|change| &change.arrays);
        let shapes = Vec::from_iter(targets.map(|target| (target.path.clone(), target.array.object_shape.clone())));
        let Some(claim) = self.claim.as_ref().filter(|_| !shapes.is_empty()) else { return Ok(shapes) };
        let request = Request { shows_progress: true, ..Request::default() };
        let transaction =
            Transaction { snapshot: &snapshot, reach: &self.reach, claim, request: &request, changes: &changes };
        self.commit(&transaction, state, &Provenance::of("rechunk").run).map(|()| shapes)
    }
}
