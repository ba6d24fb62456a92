//! Which files a run may replace. A grant says where it may write; this keeps it off what is there already.

mod ledger;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

pub use ledger::Ledger;

use super::appender::{Outcome, was_written_by_earlier_try};
use super::storage::Readings;
use super::{Reach, Uri, repository, zarr};
use crate::base::grants::{Access, Grants};
use crate::base::{Error, ErrorKind, Result, error, unix};

/// What is being written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Netcdf,
    Csv,
    Parquet,
    Picture,
    Raster,
    Text,
    Download,
    /// A store that is made or extended, and loses nothing.
    Store,
    /// A store that takes the place of any that is there.
    ReplacingStore,
}

/// These may be results, and also a project's own files, so they count as data only where the user names one.
const PLAIN_TEXT: [&str; 8] = ["txt", "json", "jsonl", "log", "dat", "md", "html", "svg"];
#[rustfmt::skip]
const PROGRAMS: [&str; 21] = [
    "rhai", "py", "ipynb", "r", "jl", "m", "ncl", "js", "pl", "sh", "bash", "sbatch", "slurm", "mk", "smk",
    "yaml", "yml", "toml", "ini", "cfg", "conf",
];
const PROGRAM_NAMES: [&str; 5] = ["makefile", "gnumakefile", "snakefile", "dockerfile", "justfile"];

impl Kind {
    /// Whether a file with this suffix is data of this kind.
    fn owns(self, suffix: &str) -> bool {
        match self {
            Self::Netcdf => ["nc", "nc3", "nc4", "cdf", "netcdf"].contains(&suffix),
            Self::Csv => ["csv", "tsv"].contains(&suffix),
            Self::Parquet => ["parquet", "pq"].contains(&suffix),
            Self::Raster => ["tif", "tiff"].contains(&suffix),
            Self::Picture => suffix == "png",
            Self::Text => Self::Csv.owns(suffix) || suffix == "geojson",
            Self::Download => {
                ["h5", "zip", "gz", "grib", "grib2", "grb", "grb2"].contains(&suffix)
                    || [Self::Netcdf, Self::Raster, Self::Parquet, Self::Picture, Self::Text]
                        .iter()
                        .any(|kind| kind.owns(suffix))
            }
            // The appender refuses whatever is not a store.
            Self::Store | Self::ReplacingStore => true,
        }
    }

    fn is_store(self) -> bool {
        matches!(self, Self::Store | Self::ReplacingStore)
    }

    pub fn exists_at(self, uri: &Uri, reach: &Reach) -> Result<bool> {
        let store = reach.store(uri, Access::Write)?;
        Ok(if self.is_store() {
            repository::is_at(&*store)? || zarr::Hierarchy::detect(store)?.is_some()
        } else {
            store.stat("")?.is_some()
        })
    }
}

/// Whether a file is a script, a config or the like, by its name or its mode.
fn is_program(uri: &Uri) -> bool {
    let has_no_suffix = uri.suffix().is_empty();
    let runs = |file: std::fs::Metadata| has_no_suffix && file.is_file() && unix::is_executable(&file);
    PROGRAMS.contains(&uri.suffix().as_str())
        || PROGRAM_NAMES.contains(&uri.name().to_lowercase().as_str())
        || uri.as_path().and_then(|path| path.metadata().ok()).is_some_and(runs)
}

pub fn replaces_input(uri: &Uri) -> Error {
    error!("an output would replace the input {uri}").help("give it another name")
}

/// What a stranger's script is kept to.
pub struct Sandbox {
    /// The places in `--arg`, as grants to read.
    pub given: Grants,
    pub ledger: Ledger,
}

/// The outputs of one run.
pub struct Outputs {
    pub readings: Arc<Readings>,
    /// What the user has granted in so many words.
    flagged: Grants,
    sandbox: Option<Sandbox>,
    written: Mutex<HashSet<Uri>>,
    /// For each store that it has written, whether that also holds what an earlier run wrote later.
    is_ahead: Mutex<HashMap<Uri, bool>>,
}

impl Outputs {
    pub fn new(flagged: Grants, sandbox: Option<Sandbox>) -> Self {
        Self { readings: Arc::default(), flagged, sandbox, written: Mutex::default(), is_ahead: Mutex::default() }
    }

    pub fn note_store(&self, uri: &Uri, outcomes: &[Outcome]) {
        self.is_ahead.lock().insert(uri.real(), outcomes.iter().any(|outcome| outcome.is_overtaken));
    }

    /// Call this before `uri` is opened. A rerun must not read what a first run would not have found there yet.
    pub fn check_in_step(&self, uri: &Uri, reach: &Reach) -> Result<()> {
        let known = self.is_ahead.lock().get(&uri.real()).copied();
        let help = match known {
            Some(true) => "remove the store, and run the script again",
            None if was_written_by_earlier_try(uri, reach)? => {
                "to start from the store as it is now, leave out --resume"
            }
            _ => return Ok(()),
        };
        Err(error!("{uri} already holds what an earlier run of this script wrote after this line").help(help))
    }

    /// Call this before `uri` is written.
    pub fn admit(&self, uri: &Uri, kind: Kind, reach: &Reach) -> Result<()> {
        reach.check(Access::Write, uri)?;
        let place = uri.real();
        if self.written.lock().contains(&place) {
            return Ok(());
        }
        let is_flagged_by_name = self.flagged.names(Access::Write, &place.to_string());
        // A store is replaced only once all has been read.
        if !is_flagged_by_name && !kind.is_store() && self.readings.has(&place) {
            return Err(replaces_input(uri)
                .help("if a glob has matched an earlier result, keep results out of that glob")
                .help(format_args!("if it is meant to be read and then replaced, pass --allow-write {uri}")));
        }
        if let Some(sandbox) = &self.sandbox {
            let is_flagged = is_flagged_by_name || place.check_granted(&self.flagged, Access::Write).is_ok();
            sandbox.admit(uri, kind, is_flagged, reach)?;
        }
        // Adding to a store gives no right to replace it.
        if kind != Kind::Store {
            self.written.lock().insert(place);
        }
        Ok(())
    }
}

impl Sandbox {
    /// Whether `--arg` names this very place, and it is data of the `kind` that is written.
    fn is_named_as_output(&self, place: &Uri, kind: Kind) -> bool {
        let is_named = self.given.names(Access::Read, &place.to_string())
            && place.check_granted(&self.given.globs(), Access::Read).is_err();
        let is_text = matches!(kind, Kind::Text | Kind::Csv | Kind::Download | Kind::Picture)
            && PLAIN_TEXT.contains(&&*place.suffix());
        is_named && (kind.owns(&place.suffix()) || is_text)
    }

    /// What the script makes or replaces is its own from then on.
    fn admit(&self, uri: &Uri, kind: Kind, is_flagged: bool, reach: &Reach) -> Result<()> {
        let place = &uri.real();
        if !is_program(place) && self.ledger.has(place) {
            return Ok(());
        }
        let is_allowed = kind != Kind::Store && (is_flagged || self.is_named_as_output(place, kind));
        if is_allowed || !kind.exists_at(place, reach)? {
            self.ledger.add(place);
        } else if kind != Kind::Store {
            return Err(error!("the script may not replace {uri}, since it did not make it")
                .help(format_args!("if you trust it, pass --allow-write {uri}; or remove that first"))
                .of_kind(ErrorKind::Denied));
        }
        Ok(())
    }
}
