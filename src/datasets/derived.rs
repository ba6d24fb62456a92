//! What a derived dataset was made from, and making it again when any of that has changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::catalog::Stored;
use super::instance::Instance;
use super::period::Period;
use crate::base::recipe::Recipe;
use crate::base::{Result, bail, error, listing, log};
use crate::io::Reach;
use crate::io::storage::Fingerprints;

/// A chain of derived datasets that is longer than this is a circle.
const LONGEST_CHAIN: usize = 16;

/// It is kept in the record of the run that wrote the dataset.
#[derive(Clone, Serialize, Deserialize)]
pub struct Derivation {
    pub process: String,
    pub args: Value,
    /// The version of each dataset that the process had opened.
    pub sources: BTreeMap<String, String>,
    /// Those of them that were not published.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub withheld: Vec<String>,
    /// The local files that it had read.
    #[serde(default)]
    pub files: Fingerprints,
    /// Its scripts, and the instance's settings. Format 1 has none.
    pub recipe: Option<Recipe>,
}

/// Format 1 did not mark the bins that lack periods, and could save monthly data as daily.
fn is_doubtful(stored: &Stored, made: &Derivation) -> bool {
    let is_mislabelled =
        Period::of_steps(&stored.periods).zip(stored.named_period()).is_some_and(|(seen, named)| seen != named);
    is_mislabelled || made.process == "resample" && made.args["method"] != "sum" && made.args["min_coverage"].is_null()
}

impl Instance {
    fn changes(
        &self,
        stored: &Stored,
        depth: usize,
        of_recipe: &dyn Fn(&Stored, &Derivation) -> Vec<String>,
    ) -> Result<Vec<String>> {
        let Some(made) = stored.derivation().filter(|_| depth < LONGEST_CHAIN) else { return Ok(Vec::new()) };
        let mut changed = of_recipe(stored, &made);
        // A file that has been cleared away says nothing new.
        let read = self.anchored(made.files);
        let files = Reach::default().changed_since(&read)?.into_iter();
        changed.extend(files.filter(|file| std::path::Path::new(file).exists()).map(str::to_owned));
        for (id, version) in made.sources {
            let is_same = match self.stored(&id)? {
                Some(source) => source.version() == version && self.changes(&source, depth + 1, of_recipe)?.is_empty(),
                None => false,
            };
            changed.extend((!is_same).then_some(id));
        }
        Ok(changed)
    }

    /// The datasets and files that have changed since `stored` was made from them. No script runs.
    pub(super) fn changed_inputs(&self, stored: &Stored) -> Result<Vec<String>> {
        self.changes(stored, 0, &|_, _| Vec::new())
    }

    /// The same, and the scripts and settings that have. A process that is gone has not changed.
    pub(super) fn all_changes(&self, stored: &Stored) -> Result<Vec<String>> {
        self.changes(stored, 0, &|stored, made| match (self.process_recipe(&made.process), &made.recipe) {
            (Ok(now), Some(earlier)) => now.changes_since(earlier).into_iter().map(str::to_owned).collect(),
            (Ok(_), None) if is_doubtful(stored, made) => vec!["the way that rhain gathers periods".to_owned()],
            _ => Vec::new(),
        })
    }

    /// Runs the process that made the dataset again, which first does the same for its stale sources.
    pub(super) fn remake(self: &Arc<Self>, id: &str, made: &Derivation) -> Result<Stored> {
        if !self.being_remade.lock().insert(id.to_owned()) {
            bail!("`{id}` is made from itself");
        }
        let outcome = self.run_process(&made.process, made.args.as_object().cloned().unwrap_or_default(), &[]);
        self.being_remade.lock().remove(id);
        let stored = outcome.and_then(|_| self.require(id))?;
        match self.all_changes(&stored)?.is_empty() {
            true => Ok(stored),
            false => {
                Err(error!("the process `{}` did not save it", made.process).help("run the process that makes it"))
            }
        }
    }

    /// A dataset for `reader`, a process. One that is stale is made again first, unless the reader is what makes it.
    pub(super) fn fresh(self: &Arc<Self>, id: &str, reader: (&str, &Value)) -> Result<Stored> {
        let stored = self.require(id)?;
        let Some(made) = stored.derivation().filter(|made| (made.process.as_str(), &made.args) != reader) else {
            return Ok(stored);
        };
        let changes = self.all_changes(&stored)?;
        if changes.is_empty() {
            return Ok(stored);
        }
        let staleness = format!("`{id}` is stale, since {} changed", listing(changes));
        let remade = self.check_writable().and_then(|()| self.remake(id, &made));
        let stored = remade.map_err(|error| error.within(format_args!("{staleness}, and cannot be made again")))?;
        log::note(format!("{staleness}, and has been made again"));
        Ok(stored)
    }
}
