//! An ingest whose target is a folder of Parquet tables, one for each batch and group.

use indexmap::IndexMap;

use super::gather::Batch;
use crate::base::grants::Access;
use crate::base::workspace::{self, Workspace};
use crate::base::{Error, Result, budget, error};
use crate::field::combine;
use crate::io::table::{self, TableFormat};
use crate::io::{Reach, Uri};

/// Gives the names of the tables. If one fails, the new ones before it are removed.
/// A target that holds some of these very tables is that of a run that was killed, and gets the rest.
pub fn write(batches: &[Batch], dim: &str, target: &Uri, reach: &Reach, dry_run: bool) -> Result<Vec<String>> {
    let store = reach.store(target, Access::Write)?;
    let mut tables = IndexMap::<String, Vec<combine::Part>>::new();
    for (nth, batch) in batches.iter().enumerate() {
        for (group, part) in &batch.parts {
            let name =
                crate::io::zarr::key(if group == "default" { "" } else { group }, &format!("part-{nth:05}.parquet"));
            tables.entry(name).or_default().push((part.name.clone(), part.dataset.clone()));
        }
    }
    let write = |name: &String, file: &Uri| {
        let dataset = combine::in_time_order(&combine::concat(&tables[name], dim)?, dim)?;
        if dry_run && *file == target.join(name) {
            return Ok(());
        }
        table::write_dataset(&dataset, file, reach, TableFormat::Parquet)
    };
    let mut present = store.list("")?;
    present.retain(|key| !key.split('/').any(Workspace::is_name));
    for name in &present {
        let scratch = Workspace::new()?;
        let copy = scratch.path().join("table");
        let is_same = || {
            write(name, &copy.as_path().into())?;
            Ok::<_, Error>(store.get(name)?.is_some_and(|stored| std::fs::read(&copy).is_ok_and(|own| stored == own)))
        };
        if !tables.contains_key(name) || !is_same()? {
            return Err(error!("{target} is not empty").help("Parquet output needs a new target"));
        }
    }
    let lacking: Vec<&String> = tables.keys().filter(|name| !present.contains(name)).collect();
    // Asking the store also refuses a group whose name leads out of the target.
    let add = |name: &&String| store.stat(name).and_then(|_| write(name, &target.join(name)));
    let undo = |_: &_| budget::to_the_end(|| lacking.iter().for_each(|name| drop(store.delete(name))));
    lacking.iter().try_for_each(add).inspect_err(undo)?;
    tables
        .keys()
        .filter_map(|name| Some(target.join(name).parent().as_path()?.to_owned()))
        .for_each(|folder| workspace::sweep(&folder));
    Ok(tables.keys().cloned().collect())
}
