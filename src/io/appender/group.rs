//! All that a write will do to one group, worked out and checked before anything is written.

use std::sync::Arc;

use super::arrays::{Planner, Target};
use super::firecube::STATE;
use super::schema::{Schema, labelled, members, spelt_out, stepped};
use super::steps::{Keys, Origin, Outcome, Placement, Steps};
use super::{Content, Mode, Part, Provenance, Request};
use crate::base::{Result, bail, error, pool};
use crate::field::{Dataset, Field, Labelled, Scalar, Variable, combine};
use crate::zarr::{Group, Metadata, Snapshot, key};
use crate::{Reach, cf};

const THE_STORE: &str = "the store";

pub struct Change {
    pub path: String,
    /// The group's document, if that is to be written.
    pub metadata: Option<Metadata>,
    pub arrays: Vec<Target>,
    /// The paths of the arrays that an overwrite does away with, whether or not new ones take their names.
    pub discarded: Vec<String>,
    /// The run's parts, then the store's.
    pub parts: Vec<Part>,
    /// Whether values that readers can see change.
    pub replaces: bool,
    pub outcome: Outcome,
}

/// A name that Zarr could mistake for its own, or that leads out of its group, cannot be stored.
pub fn check_name(name: &str) -> Result<()> {
    if name.is_empty() || name.starts_with('.') || name == "zarr.json" || name.contains(['/', '\\', '\0']) {
        return Err(error!("`{name}` cannot name a group or an array in a Zarr store").help("rename it"));
    }
    Ok(())
}

/// Whether the group has a variable without time that `content` lacks, which another program may have put there.
fn has_other_maps(stored: &Dataset, content: &Content) -> bool {
    let is_given = |name: &str| content.parts.iter().any(|part| part.dataset.member(name).is_some());
    let is_static = |variable: &Variable| content.dim.as_ref().is_none_or(|dim| !variable.has_dim(dim));
    stored.variables.iter().any(|(name, variable)| is_static(variable) && !is_given(name))
}

impl Change {
    /// Whether it leaves the group as it is.
    pub fn is_idle(&self) -> bool {
        self.arrays.is_empty() && self.metadata.is_none()
    }

    pub fn plan(
        snapshot: &Snapshot,
        reach: &Reach,
        request: &Request,
        content: &Content,
        provenance: &Provenance,
    ) -> Result<Self> {
        let hierarchy = &snapshot.hierarchy;
        let path = &content.group;
        path.split('/').filter(|_| !path.is_empty()).try_for_each(check_name)?;
        content.parts.iter().try_for_each(|part| cf::check_decoded(&part.dataset))?;
        let found = hierarchy.group(path)?;
        let mut old = found.as_ref().filter(|group| !group.arrays.is_empty());
        let mut discarded = Vec::new();
        let decoded = |group| cf::decode(snapshot.raw(path, group)?, hierarchy.store.uri(), reach);
        let redone = old.filter(|_| provenance.past.get(path).is_some_and(|past| past.is_redone));
        let is_redone = redone.map(decoded).transpose()?.is_some_and(|stored| !has_other_maps(&stored, content));
        let is_of_tiles = provenance.past.get(path).is_some_and(|past| !past.tiles.is_empty());
        let mode = match request.mode {
            _ if is_redone => Mode::Overwrite,
            Mode::Resume | Mode::Force if is_of_tiles => Mode::Update,
            mode => mode,
        };
        match (old, mode) {
            (Some(group), Mode::Overwrite) => {
                (old, discarded) = (None, group.arrays.keys().map(|name| key(path, name)).collect())
            }
            (Some(_), Mode::Create) => {
                let help = match content.dim {
                    Some(_) => {
                        "add --option resume_existing=true to append, force_reingest=true to replace steps, or \
                         update=true to follow the inputs"
                    }
                    None => "use #{mode: \"w\"} to replace it, or #{append_dim: \"time\"} to add to it",
                };
                return Err(error!("it holds data already").help(help));
            }
            _ => {}
        }
        let stored = old.map(decoded).transpose()?.unwrap_or_default();
        let mut change = Self {
            path: path.clone(),
            metadata: None,
            arrays: Vec::new(),
            replaces: !discarded.is_empty(),
            discarded,
            parts: Vec::new(),
            outcome: Outcome::default(),
        };
        let (schema, placement, dim) = match &content.dim {
            Some(dim) => {
                let (schema, placement) = change.place(dim, content, old, stored, mode, provenance)?;
                (schema, placement, Some(dim.as_str().into()))
            }
            None if old.is_some() => return Ok(change),
            None => change.take_whole(content)?,
        };
        change.outcome = Outcome { is_of_tiles, ..placement.outcome };
        let is_idle = match old {
            Some(_) => placement.changes.is_empty() && change.outcome.steps_removed == 0,
            None => content.parts.is_empty() || placement.changes.is_empty() && !change.outcome.conflicts.is_empty(),
        };
        if is_idle {
            return Ok(change);
        }
        let stored_steps =
            dim.as_ref().and_then(|dim| change.parts[change.parts.len() - 1].dataset.size_of(dim).ok()).unwrap_or(0);
        change.replaces |= placement.changes.first().is_some_and(|(position, _)| *position < stored_steps);
        change.replaces |= change.outcome.steps_removed > 0;
        let (variables, attrs) = cf::with_coordinates(&schema);
        request.layout.encodings.check_names(&variables)?;
        let planner = Planner {
            snapshot,
            layout: &request.layout,
            path,
            dim,
            parts: &change.parts,
            changes: placement.changes.into(),
            stored_steps,
            steps: change.outcome.steps_stored,
        };
        change.arrays = match old {
            Some(group) => planner.extended(group, &variables)?,
            None => request.layout.check(&schema.sizes()).and_then(|()| planner.created(&variables))?,
        };
        // Version 2 has no other keys for a re-encoded axis than those that readers see.
        change.replaces |= change.arrays.iter().any(Target::overwrites_all);
        if old.is_none() {
            let kept =
                found.filter(|_| mode != Mode::Overwrite).map(|group| group.metadata.attrs()).unwrap_or_default();
            change.metadata = Some(Metadata::group(hierarchy.version, &attrs.into_iter().chain(kept).collect()));
        }
        Ok(change)
    }

    /// A dataset as it is. Its time axis is laid out to grow, since it may be appended to later.
    fn take_whole(&mut self, content: &Content) -> Result<(Dataset, Placement, Option<Arc<str>>)> {
        let [part] = &content.parts[..] else { bail!("several parts need a dimension to be joined along") };
        let part = &Part { dataset: part.dataset.with_grid_spelt_out()?, ..part.clone() };
        let dim = combine::time_name(&part.dataset).filter(|dim| part.dataset.sizes().contains_key(dim));
        let steps = dim.as_ref().map_or(Ok(0), |dim| part.dataset.size_of(dim))?;
        self.parts =
            vec![part.clone(), Part { name: THE_STORE.to_owned(), dataset: Dataset::default(), inputs: Vec::new() }];
        let outcome = Outcome { steps_written: steps, steps_stored: steps, ..Outcome::default() };
        Ok((
            part.dataset.clone(),
            Placement { changes: (0..steps).map(|at| (at, Origin { part: 0, at })).collect(), outcome },
            dim,
        ))
    }

    /// Checks the parts against each other and the store. Gives what they all are like, and where their steps go.
    fn place(
        &mut self,
        dim: &str,
        content: &Content,
        old: Option<&Group>,
        mut stored: Dataset,
        mode: Mode,
        provenance: &Provenance,
    ) -> Result<(Dataset, Placement)> {
        let mut parts = content.parts.iter().map(|part| stepped(part, dim)).collect::<Result<Vec<Part>>>()?;
        if mode != Mode::Append && (old.is_none() || stored.labels(dim).is_some()) {
            parts = parts.into_iter().map(|part| labelled(part, dim)).collect::<Result<_>>()?;
        }
        combine::check_all_state_meaning(parts.iter().map(|part| (part.name.as_str(), &part.dataset)))?;
        let mut parts = spelt_out(&parts, dim, old.map(|_| &stored))?;
        if let Some(group) = old {
            stored.size_of(dim).map_err(|error| error.within(THE_STORE))?;
            if let Some(name) = group.arrays.keys().find(|name| !members(&stored).any(|(own, _)| **own == ***name)) {
                bail!("rhain cannot read the array `{name}`, so it cannot keep it in step with the others");
            }
        }
        let starts = parts
            .iter()
            .map(|part| Ok(Keys::of(part, dim)?.and_then(|keys| keys.keys.into_iter().min())))
            .collect::<Result<Vec<_>>>()?;
        let mut in_time: Vec<usize> = (0..parts.len()).collect();
        in_time.sort_by_key(|&nth| starts[nth].unwrap_or(i64::MAX));
        let mut schema = match (old, in_time.first()) {
            (None, Some(&first)) => Schema::new(dim, &parts[first].name, &parts[first].dataset, false)?,
            _ => Schema::new(dim, THE_STORE, &stored, true)?,
        };
        in_time.iter().try_for_each(|&nth| schema.widen(&parts[nth]))?;
        pool::map(&parts, |part| schema.check(part))?;
        let schema = schema.dataset;
        if let Some(state) = stored.variables.get(STATE).map(Variable::loaded).transpose()? {
            for part in &mut parts {
                let present = Field::from(Scalar::Int(1))
                    .variable
                    .broadcast(&[(dim.into(), part.dataset.size_of(dim)?)].into())?;
                Arc::make_mut(&mut part.dataset.variables).insert(STATE.into(), present);
            }
            Arc::make_mut(&mut stored.variables).insert(STATE.into(), state);
        }
        parts.push(Part { name: THE_STORE.to_owned(), dataset: stored, inputs: Vec::new() });
        let placement = Steps { dim, mode, parts: &parts, past: provenance.past.get(&content.group) }.place()?;
        self.parts = parts;
        Ok((schema, placement))
    }
}
