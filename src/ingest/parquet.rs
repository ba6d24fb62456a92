//! An ingest whose target is a folder of Parquet tables, one for each batch and group.

use indexmap::IndexMap;

use super::gather::Batch;
use crate::base::grants::Access;
use crate::base::{Context, Result, budget, error};
use crate::field::combine;
use crate::io::table::{self, TableFormat};
use crate::io::{Reach, Uri};

/// Gives the names of the tables. If one fails, those before it are removed.
pub fn write(batches: &[Batch], dim: &str, target: &Uri, reach: &Reach, dry_run: bool) -> Result<Vec<String>> {
    let store = reach.store(target, Access::Write)?;
    if !store.list("")?.is_empty() {
        return Err(error!("{target} is not empty").help("Parquet output needs a new target"));
    }
    let mut tables = IndexMap::<String, Vec<combine::Part>>::new();
    for (nth, batch) in batches.iter().enumerate() {
        for (group, part) in &batch.parts {
            let name =
                crate::io::zarr::key(if group == "default" { "" } else { group }, &format!("part-{nth:05}.parquet"));
            tables.entry(name).or_default().push((part.name.clone(), part.dataset.clone()));
        }
    }
    let write = |(name, parts): (&String, &Vec<combine::Part>)| {
        // This also refuses a group whose name leads out of the target.
        store.stat(name)?;
        let (dataset, file) = (combine::in_time_order(&combine::concat(parts, dim)?, dim)?, target.join(name));
        if dry_run {
            return Ok(());
        }
        file.parent().as_path().map(std::fs::create_dir_all).transpose().within(|| &file)?;
        table::write_dataset(&dataset, &file, reach, TableFormat::Parquet)
    };
    let undo = |_: &_| budget::to_the_end(|| tables.keys().for_each(|name| drop(store.delete(name))));
    tables.iter().try_for_each(write).inspect_err(undo).map(|()| tables.keys().cloned().collect())
}
