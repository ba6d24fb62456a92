//! A Parquet product: a folder of tables that is written in the same transactions as a store.
//!
//! Each input's rows are row groups of their own, so that they can be replaced without reading any other input.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::claim::Claim;
use super::commit::{carry_out, is_unfinished, recover};
use super::draft::Draft;
use super::group::check_name;
use super::history::{self, Run, Stretches};
use super::verify::Verdict;
use crate::base::grants::Access;
use crate::base::workspace::Workspace;
use crate::base::{Error, ErrorKind, Result, Within, bail, budget, digest_rest, error, pool};
use crate::storage::Store;
use crate::table::splice::{self, Piece};
use crate::table::{Column, TableFormat};
use crate::zarr::control::{self, CONTROL, Count, FORMAT, HEAD, Head, INTENT, Intent, to_json};
use crate::{Reach, Uri};

/// The rows that one input has given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Segment {
    pub source: String,
    pub run: String,
    pub rows: u64,
    pub row_groups: usize,
    /// Of the rows, and of what a local input keeps when it is renamed.
    pub digest: String,
    pub identity: Option<String>,
    /// The least and the greatest value of the column of times.
    pub range: Option<[String; 2]>,
    /// If it was a dataset along time: its steps, and a digest of its other labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grid: Option<(Stretches, String)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TableFile {
    pub group: String,
    /// Its SHA-256.
    pub digest: String,
    pub segments: Vec<Segment>,
}

/// What a run has done to a product.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TableChange {
    /// By group, where they are new.
    pub columns: IndexMap<String, Vec<Column>>,
    /// By name, each file that it has written or removed.
    pub files: IndexMap<String, Option<TableFile>>,
}

/// What a product holds.
#[derive(Default)]
pub struct Holdings {
    pub columns: IndexMap<String, Vec<Column>>,
    pub files: IndexMap<String, TableFile>,
    /// One more than the highest number that a file has had.
    pub names: usize,
}

impl Holdings {
    pub fn after(runs: &[Run]) -> Self {
        let mut all = Self::default();
        for change in runs.iter().filter_map(|run| run.tables.as_ref()) {
            all.columns.extend(change.columns.clone());
            for (name, file) in &change.files {
                let number =
                    name.trim_end_matches(".parquet").rsplit('-').next().and_then(|it| it.parse::<usize>().ok());
                all.names = all.names.max(number.map_or(0, |number| number + 1));
                match file {
                    Some(file) => drop(all.files.insert(name.clone(), file.clone())),
                    None => drop(all.files.shift_remove(name)),
                }
            }
        }
        all
    }
}

/// Where the rows of a segment are now.
pub enum Rows {
    /// All of a local file.
    New(PathBuf),
    /// In the stored file, from this row group on.
    Stored(usize),
}

/// A file as it is to be. Without segments, it goes.
pub struct Planned {
    pub group: String,
    pub segments: Vec<(Segment, Rows)>,
}

/// The name of a group's file of this `number`.
pub fn file_name(group: &str, number: usize) -> Result<String> {
    group.split('/').filter(|_| !group.is_empty()).try_for_each(check_name)?;
    Ok(crate::zarr::key(if group == "default" { "" } else { group }, &format!("part-{number:05}.parquet")))
}

/// The Parquet files that a reader of the folder finds.
pub fn files_in(store: &dyn Store) -> Result<Vec<String>> {
    let is_table =
        |key: &String| TableFormat::from_suffix(&store.uri().join(key).suffix()) == Some(TableFormat::Parquet);
    let is_hidden = |key: &String| key.split('/').any(|name| name.starts_with(['.', '_']));
    Ok(store.list("")?.into_iter().filter(|key| is_table(key) && !is_hidden(key)).collect())
}

/// Has `work` read the file at `uri` from this machine's disk.
pub fn with_file<T>(uri: &Uri, reach: &Reach, work: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    let (mut work, mut result) = (Some(work), None);
    let mut once = |path: &Path| work.take().map(|work| work(path)).transpose().map(|done| result = done);
    reach.open_file(uri).and_then(|file| file.with_path(&mut once)).within(|| uri)?;
    result.ok_or_else(|| error!("internal error: {uri} was not read"))
}

fn check_digest(path: &Path, file: &TableFile) -> Result<()> {
    if digest_rest(File::open(path)?)? == file.digest {
        return Ok(());
    }
    let error = error!("it is not what was written: its checksum differs").of_kind(ErrorKind::Damaged);
    Err(error.help("restore it from a copy, or ingest its inputs again with --option repair=true"))
}

/// Each of the product's files that is lost or changed.
fn faults_of(store: &dyn Store, reach: &Reach, holdings: &Holdings) -> Result<Vec<(String, Error)>> {
    let check = |(name, file): &(&String, &TableFile)| match with_file(&store.uri().join(name), reach, |path| {
        check_digest(path, file)
    }) {
        Err(fault) if matches!(fault.kind(), ErrorKind::Damaged | ErrorKind::Absent) => {
            Ok(Some(((*name).clone(), fault)))
        }
        outcome => outcome.map(|()| None),
    };
    Ok(pool::map(&Vec::from_iter(&holdings.files), check)?.into_iter().flatten().collect())
}

/// Another program's tables have no checksums, and are decoded.
pub(super) fn verify(store: &Arc<dyn Store>, reach: &Reach) -> Result<Verdict> {
    let (runs, found) = (history::runs(store)?, files_in(&**store)?);
    let is_ours = runs.iter().any(|run| run.tables.is_some());
    if !is_ours && found.is_empty() {
        bail!("there is no Zarr store at {}, and no Parquet table", store.uri());
    }
    let holdings = Holdings::after(&runs);
    let mut faults = Vec::from_iter(faults_of(&**store, reach, &holdings)?.into_iter().map(|(_, fault)| fault));
    for uri in found.iter().filter(|name| !holdings.files.contains_key(*name)).map(|name| store.uri().join(name)) {
        let stray =
            || Err(error!("{uri} is no part of the product, and readers would take its rows").help("move it away"));
        faults.extend(if is_ours { stray() } else { with_file(&uri, reach, splice::check) }.err());
        budget::checkpoint()?;
    }
    let tables = if is_ours { holdings.files.len() } else { found.len() };
    Ok(Verdict { tables, compared: holdings.files.len(), faults, ..Verdict::default() })
}

/// A product that this process alone may write.
pub struct Tables {
    store: Arc<dyn Store>,
    reach: Reach,
    /// A dry run has none.
    claim: Option<Claim>,
    pub runs: Vec<Run>,
    pub holdings: Holdings,
}

impl Tables {
    /// Claims the product, and finishes or discards what a killed writer left.
    pub fn open(uri: &Uri, reach: &Reach, dry_run: bool) -> Result<Self> {
        Self::on(reach.store(uri, Access::Write)?, reach, dry_run).within(|| uri)
    }

    fn on(store: Arc<dyn Store>, reach: &Reach, dry_run: bool) -> Result<Self> {
        let foreign = || {
            error!("there is something here that is no Parquet product with a record of its inputs")
                .help("write to a new name")
        };
        let children = store.children("")?;
        let has_others =
            || Ok::<_, Error>(store.list("")?.iter().any(|key| !key.split('/').any(|name| name.starts_with('.'))));
        let has_control = children.folders.iter().any(|name| name == CONTROL);
        if store.uri().as_path().is_some_and(Path::is_file) || !has_control && has_others()? {
            return Err(foreign());
        }
        Count::read(&*store)?;
        let claim = (!dry_run).then(|| Claim::take(&store)).transpose()?;
        match dry_run {
            true if is_unfinished(&*store)? => {
                bail!("a write here is not finished, so a dry run cannot tell what it will hold")
            }
            true => {}
            false => drop(recover(&*store, false)?),
        }
        let runs = history::runs(&store)?;
        if runs.iter().any(|run| run.tables.is_none()) || runs.is_empty() && has_others()? {
            return Err(foreign());
        }
        Ok(Self { holdings: Holdings::after(&runs), runs, store, reach: reach.clone(), claim })
    }

    /// Reads every file, and gives the names of those that are lost or changed.
    pub fn damaged(&self) -> Result<Vec<String>> {
        Ok(faults_of(&*self.store, &self.reach, &self.holdings)?.into_iter().map(|(name, _)| name).collect())
    }

    /// A stored file as it is, to be changed.
    pub fn planned(&self, name: &str) -> Planned {
        let TableFile { group, segments, .. } = &self.holdings.files[name];
        let mut first = 0;
        let placed = |segment: &Segment| {
            first += segment.row_groups;
            (segment.clone(), Rows::Stored(first - segment.row_groups))
        };
        Planned { group: group.clone(), segments: segments.iter().map(placed).collect() }
    }

    /// Writes the file at `key`. Rows that are stored already come from the one file `name`.
    fn build(&self, name: &str, planned: &Planned, columns: &[Column], key: &str) -> Result<TableFile> {
        let scratch = Workspace::new()?;
        let path = scratch.path().join("table");
        let splice = |old: Option<&Path>| {
            let piece = |(segment, rows): &(Segment, Rows)| match (rows, old) {
                (Rows::Stored(first), Some(old)) => {
                    Ok(Piece { path: old.to_owned(), groups: Some(*first..first + segment.row_groups) })
                }
                (Rows::New(path), _) => Ok(Piece { path: path.clone(), groups: None }),
                (Rows::Stored(..), None) => Err(error!("internal error: {name} has no stored rows")),
            };
            let pieces = planned.segments.iter().map(piece).collect::<Result<Vec<_>>>()?;
            splice::with_columns(&pieces, columns, File::create_new(&path)?)
        };
        match planned.segments.iter().any(|(_, rows)| matches!(rows, Rows::Stored(..))) {
            false => splice(None)?,
            true => with_file(&self.store.uri().join(name), &self.reach, |old| {
                check_digest(old, &self.holdings.files[name]).and_then(|()| splice(Some(old)))
            })?,
        }
        if self.claim.is_some() {
            let copy =
                |draft: &mut crate::base::files::Draft| Ok(std::io::copy(&mut File::open(&path)?, &mut draft.file)?);
            self.reach.write_file(&self.store.uri().join(key), copy)?;
        }
        let segments = planned.segments.iter().map(|(segment, _)| segment.clone()).collect();
        Ok(TableFile { group: planned.group.clone(), digest: digest_rest(File::open(&path)?)?, segments })
    }

    /// Makes each of `files` as it is planned, or none. `columns` are those of the groups for which they are new.
    pub fn write(
        &self,
        files: &IndexMap<String, Planned>,
        columns: IndexMap<String, Vec<Column>>,
        run: Run,
    ) -> Result<()> {
        let store = &*self.store;
        let number = Count::read(store)?.runs + 1;
        let mut intent = Intent { format: FORMAT, ..Intent::default() };
        let draft = Draft::of(&[], &intent, number);
        let staged = |name: &String| draft.staging.key_for(name.clone(), true);
        let build = |(name, planned): &(&String, &Planned)| {
            let own = columns
                .get(&planned.group)
                .or(self.holdings.columns.get(&planned.group))
                .map_or(&[][..], Vec::as_slice);
            let built = (!planned.segments.is_empty()).then(|| self.build(name, planned, own, &staged(name)));
            Ok(((*name).clone(), built.transpose()?))
        };
        let Some(claim) = &self.claim else { return pool::map(&Vec::from_iter(files), build).map(drop) };
        let mut decide = || {
            Draft::of(&[], &intent, number).begin(store)?;
            let built: IndexMap<_, _> = pool::map(&Vec::from_iter(files), build)?.into_iter().collect();
            for (name, file) in &built {
                match file {
                    Some(_) => intent.moves.push((staged(name), name.clone())),
                    None => intent.obsolete.push(name.clone()),
                }
            }
            let record = Run { tables: Some(TableChange { columns: columns.clone(), files: built }), ..run.clone() };
            let head = Head { format: FORMAT, runs: number, ..Head::default() };
            intent.records = vec![(control::record_key(number), to_json(&record)?), (HEAD.to_owned(), to_json(&head)?)];
            store.flush()?;
            budget::checkpoint().and_then(|()| claim.check())?;
            store
                .create(INTENT, to_json(&intent)?.into())?
                .then_some(())
                .ok_or_else(|| error!("another write here is not finished"))
        };
        match decide().and_then(|()| budget::to_the_end(|| store.flush().and_then(|()| carry_out(&intent, store)))) {
            Ok(()) => {}
            // Whether the intent was recorded is for the store to say: an answer may have been lost.
            Err(_) if claim.check().and_then(|()| recover(store, false)).unwrap_or(false) => {}
            Err(failure) => return Err(failure),
        }
        history::condense(number, || Ok(self.store.clone()), store);
        Ok(())
    }
}
