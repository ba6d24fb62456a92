//! The one transactional Zarr appender. `docs/stores.md` describes the format and the order of a write.

mod arrays;
mod chunks;
mod claim;
mod commission;
mod commit;
mod documents;
mod draft;
mod encoder;
mod firecube;
mod group;
mod history;
mod layout;
mod prebuilt;
mod rechunk;
mod repair;
mod rerun;
mod schema;
mod steps;
pub mod tables;
#[cfg(test)]
mod tests;
mod verify;
mod versioned;
mod window;
mod withdraw;

use std::path::PathBuf;
use std::sync::Arc;

pub use commission::{Builder, Commission, Terms, Way};
pub use commit::is_unfinished;
pub use documents::consolidated_root;
pub use firecube::STATE as FIRECUBE_STATE;
pub use history::{
    Delivery, Input, OldSteps, Past, Provenance, Region, Run, Stretches, Tile, WAYS_ON, Written, compressed, expanded,
    last_run, runs,
};
pub use layout::StoreLayout;
pub use prebuilt::Prebuilt;
pub use rechunk::Rechunked;
pub use repair::Damage;
pub use rerun::was_written_by_earlier_try;
pub use schema::members;
pub use steps::{Conflict, Keys, Outcome, contested, gaps_in, holds};
pub use verify::{Verdict, accept, verify};
pub use window::Window;
pub use withdraw::{follows_on, has_number, is_blank};

use self::chunks::Destination;
use self::claim::Claim;
use self::commit::Transaction;
use self::group::Change;
use crate::base::grants::Access;
use crate::base::{Result, Within, bail, digest, error, log};
use crate::exec::{self, Output};
use crate::field::Dataset;
use crate::repository::{self, State};
use crate::storage::Store;
use crate::zarr::control::{CONTROL, Count};
use crate::zarr::{Hierarchy, Snapshot, Version};
use crate::{Reach, Uri};

/// What a write does where the group holds data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Refuses.
    #[default]
    Create,
    /// Adds later steps, and refuses any other.
    Append,
    /// Keeps stored steps, and adds later ones.
    Resume,
    /// Replaces stored steps, and adds later ones.
    Force,
    /// Replaces stored steps that differ, and puts every other in its place.
    Update,
    /// Replaces the whole group.
    Overwrite,
}

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub mode: Mode,
    pub layout: StoreLayout,
    /// Reads and checks everything, and writes nothing.
    pub dry_run: bool,
    /// A local folder in which all chunks are built before any goes to the store.
    pub staging: Option<PathBuf>,
    pub shows_progress: bool,
    pub prebuilt: Option<Arc<Prebuilt>>,
}

/// Some steps of a group.
#[derive(Clone)]
pub struct Part {
    /// What messages call it.
    pub name: String,
    pub dataset: Dataset,
    /// Which of the run's inputs it was made from.
    pub inputs: Vec<usize>,
}

/// All that one run has for one group.
#[derive(Clone)]
pub struct Content {
    pub group: String,
    /// The dimension that grows. Without one, the only part is stored as it is.
    pub dim: Option<String>,
    pub parts: Vec<Part>,
}

/// A store that this process alone may write.
pub struct Cube {
    store: Arc<dyn Store>,
    /// That of a plain store. An Icechunk repository has none.
    version: Option<Version>,
    reach: Reach,
    /// A dry run has none.
    claim: Option<Claim>,
    /// Whether a killed write has just been finished.
    recovered: bool,
}

impl Cube {
    /// Claims the store, and finishes or discards what a killed writer left.
    pub fn open(uri: &Uri, reach: &Reach, dry_run: bool) -> Result<Self> {
        Self::on(reach.store(uri, Access::Write)?, reach, dry_run).within(|| uri)
    }

    fn on(store: Arc<dyn Store>, reach: &Reach, dry_run: bool) -> Result<Self> {
        let children = store.children("")?;
        let names = || children.objects.iter().chain(&children.folders);
        let is_named_repository = store.uri().suffix() == repository::SUFFIX;
        let is_ours = |name: &String| name.starts_with('.') || is_named_repository && name == repository::CHUNKS;
        let is_foreign = !names().all(is_ours) && !children.folders.iter().any(|name| name == CONTROL);
        let is_new_repository = is_named_repository && !is_foreign && Hierarchy::detect(store.clone())?.is_none();
        let is_repository = is_new_repository || names().any(|name| name == "snapshots") && repository::is_at(&*store)?;
        if store.uri().as_path().is_some_and(|path| path.is_file())
            || is_foreign && !is_repository && Hierarchy::detect(store.clone())?.is_none()
        {
            return Err(error!("there is something here that is not a Zarr store").help("write to a new name"));
        }
        let parent = store.uri().as_path().and_then(|path| std::path::absolute(path).ok()?.parent().map(PathBuf::from));
        if let Some(parent) =
            parent.filter(|parent| ["zarr.json", ".zgroup"].iter().any(|name| parent.join(name).is_file()))
        {
            // Its lock and its consolidated metadata are at the root.
            let help = format!("write to {}, and name the group apart, as with #{{group: \"NAME\"}}", parent.display());
            return Err(error!("this is inside another Zarr store").help(help));
        }
        Count::read(&*store)?;
        let claim = (!dry_run).then(|| Claim::take(&store)).transpose()?;
        firecube::check_claims(&*store)?;
        let resumes = exec::spreader().is_some_and(|fleet| fleet.is_resuming());
        let recovered = if dry_run { commit::is_unfinished(&*store)? } else { commit::recover(&*store, resumes)? };
        if dry_run && recovered {
            bail!("a write here is not finished, so a dry run cannot tell what the store will hold");
        }
        let found = Hierarchy::detect(store.clone())?;
        if found.is_none() && !is_repository && last_run(&store)?.is_some_and(|run| run.tables.is_some()) {
            return Err(
                error!("this is a Parquet product, not a Zarr store").help("to add to it, use --output-format parquet")
            );
        }
        let version = (!is_repository).then(|| found.map_or(Version::V3, |hierarchy| hierarchy.version));
        let cube = Self { store, version, reach: reach.clone(), claim, recovered };
        if is_repository {
            Count::read(&*cube.state()?.0.store)?;
        }
        Ok(cube)
    }

    /// What it holds now, and in a repository the commit that this is.
    fn state(&self) -> Result<(Hierarchy, Option<State>)> {
        match self.version {
            Some(version) => Ok((Hierarchy { store: self.store.clone(), version }, None)),
            None => State::at(self.store.clone(), None, &self.reach).map(|state| (state.hierarchy(), Some(state))),
        }
    }

    /// The runs that wrote this store, oldest first.
    pub fn runs(&self) -> Result<Vec<Run>> {
        history::runs_beside(&self.state()?.0.store, &*self.store)
    }

    /// What a group holds now. That is nothing if there is no such group.
    pub fn dataset(&self, group: &str) -> Result<Dataset> {
        self.stored(&self.state()?.0.snapshot()?, group)
    }

    /// The paths of the groups that hold arrays.
    pub fn groups(&self) -> Result<Vec<String>> {
        let nodes = self.state()?.0.descendants("")?;
        let arrays = nodes.iter().filter(|(_, node)| node.is_array());
        let groups = arrays.map(|(path, _)| path.rsplit_once('/').map_or("", |(group, _)| group).to_owned());
        Ok(indexmap::IndexSet::<String>::from_iter(groups).into_iter().collect())
    }

    fn commit(&self, transaction: &Transaction, state: Option<State>, record: &Run) -> Result<()> {
        state.map_or_else(|| transaction.run(record), |state| transaction.commit_to(&state, record))?;
        history::condense(transaction.snapshot.head.runs + 1, || Ok(self.state()?.0.store), &*self.store);
        Ok(())
    }

    fn stored(&self, snapshot: &Snapshot, group: &str) -> Result<Dataset> {
        let Some(found) = snapshot.hierarchy.group(group)? else { return Ok(Dataset::default()) };
        crate::cf::decode(snapshot.raw(group, &found)?, self.store.uri(), &self.reach)
    }

    /// The steps that a group holds along `dim`, as a run's record has them.
    pub fn steps(&self, group: &str, dim: &str) -> Result<Vec<i64>> {
        let part = Part { name: group.to_owned(), dataset: self.dataset(group)?, inputs: Vec::new() };
        Ok(Keys::of(&part, dim)?.map(|labels| labels.keys).unwrap_or_default())
    }

    /// Writes all of `contents`, or nothing. Gives what became of each.
    pub fn write(&self, request: &Request, contents: &[Content], provenance: &Provenance) -> Result<Vec<Outcome>> {
        let (hierarchy, state) = self.state()?;
        let snapshot = hierarchy.snapshot()?;
        let plan = |mode: Mode| self.plan(&snapshot, &Request { mode, ..request.clone() }, contents, provenance);
        let outcomes = |changes: &[Change]| changes.iter().map(|change| change.outcome.clone()).collect::<Vec<_>>();
        let only_adds = matches!(request.mode, Mode::Create | Mode::Append);
        let outline = if only_adds { rerun::outline(contents) } else { String::new() };
        let command = provenance.run.command.as_deref().map(|command| digest([command, &outline]));
        let identity = rerun::identity(contents, request)?;
        let is_repeat = self.resumes_after(identity.as_deref(), contents)?;
        let is_stored = || -> Result<bool> {
            let holds = |content: &Content| rerun::is_stored(content, &self.stored(&snapshot, &content.group)?);
            Ok(is_repeat || !contents.iter().map(holds).collect::<Result<Vec<bool>>>()?.contains(&false))
        };
        if is_repeat && request.mode == Mode::Overwrite {
            log::line(format_args!("{}: an earlier run has written this", self.store.uri()));
            return Ok(vec![Outcome::default(); contents.len()]);
        }
        let planned = plan(request.mode);
        // Nothing refuses these a second time: steps without labels would be added again, and a rewrite applied twice.
        if planned.is_ok()
            && self.follows_kill_of(command.as_deref())?
            && (request.mode == Mode::Overwrite && provenance.reads_target || only_adds && is_stored()?)
        {
            log::line(format_args!("{}: the write that was killed is finished", self.store.uri()));
            return Ok(vec![Outcome::default(); contents.len()]);
        }
        let changes = match planned {
            Ok(changes) => changes,
            Err(refusal) if only_adds && command.is_some() && self.runs()?.iter().any(|run| run.command == command) => {
                let Ok(resumed) = plan(Mode::Resume) else { return Err(refusal) };
                let repeated = |(content, outcome): (&Content, Outcome)| {
                    let is_overtaken = rerun::is_overtaken(content, &self.stored(&snapshot, &content.group)?)?;
                    Ok(Outcome { is_overtaken, ..outcome })
                };
                return if is_stored()? {
                    contents.iter().zip(outcomes(&resumed)).map(repeated).collect()
                } else {
                    Err(refusal)
                };
            }
            Err(refusal) => return Err(refusal),
        };
        let outcomes = outcomes(&changes);
        let Some(claim) = &self.claim else {
            let destination = Destination { store: &*self.store, reach: &self.reach, way: Way::Check };
            return chunks::build(&chunks::objects(&changes)?, request, destination, |_, _| Ok(())).map(|_| outcomes);
        };
        let claimed = Some(claim.name().to_owned());
        let spread = exec::spreader().map(|fleet| fleet.command().to_owned());
        let record = Run { command, identity, spread, claim: claimed, ..provenance.record(contents, &outcomes) };
        let is_news = provenance.is_news || request.mode == Mode::Update && !record.inputs.is_empty();
        if is_news || !changes.iter().all(Change::is_idle) || verify::is_stale(&hierarchy)? {
            let transaction =
                Transaction { snapshot: &snapshot, reach: &self.reach, claim, request, changes: &changes };
            self.commit(&transaction, state, &record)?;
        }
        Ok(outcomes)
    }

    /// What writing `content` would ask of the executor. A store that is in the way of a new one is not refused.
    pub fn outputs(&self, request: &Request, content: &Content) -> Result<Vec<Output>> {
        let mode = if request.mode == Mode::Create { Mode::Overwrite } else { request.mode };
        let request = Request { mode, ..request.clone() };
        let contents = std::slice::from_ref(content);
        let changes = self.plan(&self.state()?.0.snapshot()?, &request, contents, &Provenance::of("explain"))?;
        chunks::outputs(&chunks::objects(&changes)?)
    }

    fn plan(
        &self,
        snapshot: &Snapshot,
        request: &Request,
        contents: &[Content],
        provenance: &Provenance,
    ) -> Result<Vec<Change>> {
        let plan = |content: &Content| {
            let planned = Change::plan(snapshot, &self.reach, request, content, provenance);
            if content.group.is_empty() { planned } else { planned.within(|| format!("group `{}`", content.group)) }
        };
        contents.iter().map(plan).collect::<Result<_>>().within(|| self.store.uri())
    }

    /// Whether a fleet is resuming, and the store's last run had this `identity` and has not been written over.
    fn resumes_after(&self, identity: Option<&str>, contents: &[Content]) -> Result<bool> {
        if identity.is_none() || !exec::spreader().is_some_and(|fleet| fleet.is_resuming()) {
            return Ok(false);
        }
        let hierarchy = self.state()?.0;
        let is_of_these = |run: &Run| contents.iter().any(|content| run.groups.contains_key(&content.group));
        let last = runs(&hierarchy.store)?.into_iter().rfind(is_of_these);
        let snapshot = hierarchy.snapshot()?;
        let mut are_ours = true;
        for Content { group, .. } in contents {
            let Some(found) = snapshot.hierarchy.group(group)? else { return Ok(false) };
            let sums_of = |name: &str| snapshot.head.checksums.get(&crate::zarr::key(group, name));
            are_ours &= found.arrays.iter().all(|(name, array)| sums_of(name).is_some_and(|sums| sums.are_for(array)));
        }
        Ok(are_ours && last.is_some_and(|run| run.identity.as_deref() == identity))
    }

    /// Whether the last run was of `command`, and its writer was not seen to end.
    fn follows_kill_of(&self, command: Option<&str>) -> Result<bool> {
        let (Some(claim), Some(_)) = (&self.claim, command) else { return Ok(false) };
        let Some(last) = last_run(&self.state()?.0.store)? else { return Ok(false) };
        Ok(last.command.as_deref() == command && (self.recovered || last.claim.as_deref() == Some(claim.name())))
    }
}

impl Part {
    /// With `dim` as a dimension, and with its labels if it has any.
    pub fn along(&self, dim: &str) -> Result<Self> {
        schema::labelled(schema::stepped(self, dim)?, dim)
    }
}

impl Content {
    /// One dataset for one group.
    pub fn of(group: &str, dataset: Dataset, dim: Option<String>) -> Self {
        let part = Part { name: "the dataset".to_owned(), dataset, inputs: Vec::new() };
        Self { group: group.trim_matches('/').to_owned(), dim, parts: vec![part] }
    }

    /// The steps that it brings, as a run's record has them.
    pub fn steps(&self) -> Result<Vec<i64>> {
        let Some(dim) = &self.dim else { return Ok(Vec::new()) };
        let of_part = |part: &Part| Keys::of(&part.along(dim)?, dim);
        let keys = self.parts.iter().map(of_part).collect::<Result<Vec<_>>>()?;
        Ok(keys.into_iter().flatten().flat_map(|labels| labels.keys).collect())
    }
}
