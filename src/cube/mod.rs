//! The one transactional Zarr appender. `docs/stores.md` describes the format and the order of a write.

mod arrays;
mod chunks;
mod claim;
mod commit;
mod documents;
mod firecube;
mod group;
mod history;
mod layout;
mod schema;
mod steps;
#[cfg(test)]
mod tests;
mod verify;

use std::path::PathBuf;
use std::sync::Arc;

pub use commit::is_unfinished;
pub use history::{Input, Provenance, Run, last_run, runs};
pub use layout::Layout;
pub use steps::Outcome;
pub use verify::verify;

use self::claim::Claim;
use self::commit::Transaction;
use self::group::Change;
use crate::base::grants::Access;
use crate::base::{Context, Result, bail, error};
use crate::field::Dataset;
use crate::io::storage::Store;
use crate::io::zarr::{CONTROL, Hierarchy, Version};
use crate::io::{Reach, Uri};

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
    pub layout: Layout,
    /// Reads and checks everything, and writes nothing.
    pub dry_run: bool,
    /// A local folder in which all chunks are built before any goes to the store.
    pub staging: Option<PathBuf>,
    pub shows_progress: bool,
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
    hierarchy: Hierarchy,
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
        let is_foreign = children.objects.iter().chain(&children.folders).any(|name| !name.starts_with('.'))
            && !children.folders.iter().any(|name| name == CONTROL);
        if store.uri().as_path().is_some_and(|path| path.is_file())
            || is_foreign && Hierarchy::detect(store.clone())?.is_none()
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
        history::Count::read(&*store)?;
        let claim = (!dry_run).then(|| Claim::take(&store)).transpose()?;
        firecube::check_claims(&*store)?;
        let recovered = if dry_run { commit::is_unfinished(&*store)? } else { commit::recover(&*store)? };
        if dry_run && recovered {
            bail!("a write here is not finished, so a dry run cannot tell what the store will hold");
        }
        let hierarchy = Hierarchy::detect(store.clone())?.unwrap_or(Hierarchy { store, version: Version::V3 });
        Ok(Self { hierarchy, reach: reach.clone(), claim, recovered })
    }

    /// The runs that wrote this store, oldest first.
    pub fn runs(&self) -> Result<Vec<Run>> {
        runs(&*self.hierarchy.store)
    }

    /// The steps that a group holds along `dim`, as a run's record has them.
    pub fn steps(&self, group: &str, dim: &str) -> Result<Vec<i64>> {
        let Some(found) = self.hierarchy.group(group)? else { return Ok(Vec::new()) };
        let dataset =
            crate::io::cf::decode(self.hierarchy.raw(group, &found)?, self.hierarchy.store.uri(), &self.reach)?;
        let part = Part { name: group.to_owned(), dataset, inputs: Vec::new() };
        Ok(steps::Keys::of(&part, dim)?.map(|labels| labels.keys).unwrap_or_default())
    }

    /// Writes all of `contents`, or nothing. Gives what became of each.
    pub fn write(&self, request: &Request, contents: &[Content], provenance: &Provenance) -> Result<Vec<Outcome>> {
        // The rerun of a killed command finds its own steps stored.
        let mode = if self.recovered && matches!(request.mode, Mode::Create | Mode::Append) {
            Mode::Resume
        } else {
            request.mode
        };
        let request = &Request { mode, ..request.clone() };
        let plan = |content: &Content| {
            let planned = Change::plan(&self.hierarchy, &self.reach, request, content, provenance);
            if content.group.is_empty() { planned } else { planned.within(|| format!("group `{}`", content.group)) }
        };
        let changes = contents.iter().map(plan).collect::<Result<Vec<_>>>().within(|| self.hierarchy.store.uri())?;
        let outcomes: Vec<Outcome> = changes.iter().map(|change| change.outcome.clone()).collect();
        let record = provenance.record(contents, &outcomes);
        match &self.claim {
            None => drop(chunks::build(&chunks::objects(&changes)?, request, false, |_, _| Ok(()))?),
            Some(_)
                if changes.iter().all(|change| change.arrays.is_empty() && change.metadata.is_none())
                    && (mode != Mode::Update || record.inputs.is_empty())
                    && !verify::is_stale(&self.hierarchy)? => {}
            Some(claim) => Transaction::run(&self.hierarchy, claim, request, &changes, record)?,
        }
        Ok(outcomes)
    }
}

/// Writes one dataset to one group.
pub fn write_dataset(
    uri: &Uri,
    reach: &Reach,
    request: &Request,
    group: &str,
    dataset: &Dataset,
    dim: Option<&str>,
) -> Result<()> {
    let part = Part { name: "the dataset".to_owned(), dataset: dataset.clone(), inputs: Vec::new() };
    let content = Content { group: group.trim_matches('/').to_owned(), dim: dim.map(str::to_owned), parts: vec![part] };
    Cube::open(uri, reach, request.dry_run)?.write(request, &[content], &Provenance::of("to_zarr")).map(drop)
}

fn control(name: &str) -> String {
    format!("{CONTROL}/{name}")
}

/// A control file, if it is there.
fn read_control<T: serde::de::DeserializeOwned>(store: &dyn Store, name: &str) -> Result<Option<T>> {
    let parse = |bytes: bytes::Bytes| {
        serde_json::from_slice(&bytes)
            .map_err(|cause| error!("{} is damaged: {cause}", store.uri().join(&control(name))))
    };
    store.get(&control(name))?.map(parse).transpose()
}

fn to_json(value: &impl serde::Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(crate::base::Error::new)
}
