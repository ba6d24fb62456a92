//! Units as the tasks of Slurm job arrays. Workers run this same binary, from a file system that they share.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::driver::{End, Fleet};
use super::results::Status;
use super::settings;
use super::unit::{Secrets, Unit};
use super::worker::SECRETS_VARIABLE;
use crate::base::workspace::Workspace;
use crate::base::{Error, Result, Within, bail, error, log};

/// Slurm's usual limit on the tasks of an array.
const LARGEST_ARRAY: usize = 1000;
/// A controller may be away this long, as for a restart.
const LONGEST_SILENCE: Duration = Duration::from_secs(600);
/// Paths reach the shell as variables, and so stay text.
const TASK: &str = r#"exec "$RHAIN_PROGRAM" worker ${SLURM_CPUS_PER_TASK:+--threads "$SLURM_CPUS_PER_TASK"} "$RHAIN_UNITS-$SLURM_ARRAY_TASK_ID.json""#;

pub struct Slurm<'a> {
    settings: &'a settings::Slurm,
    status: &'a Status,
    /// For units and logs.
    folder: Workspace,
    arrays: usize,
    /// By unit: its job, and its task in that.
    tasks: HashMap<String, (String, usize)>,
    last_heard: Instant,
}

/// What a Slurm command printed. It has a process group of its own, so that Ctrl-C cannot lose the id of a job.
fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = crate::base::unix::in_own_group(command).stdin(Stdio::null()).output().map_err(|cause| {
        error!("cannot run {program}: {cause}").help("run this where Slurm's commands are on the PATH")
    })?;
    if !output.status.success() {
        bail!("{program} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

impl<'a> Slurm<'a> {
    pub fn new(settings: &'a settings::Slurm, status: &'a Status) -> Result<Self> {
        let shared =
            std::path::absolute(status.store.uri().as_path().map_or(Path::new("."), crate::base::files::folder_of))?;
        let folder = Workspace::inside(&shared).within(|| shared.display())?;
        Ok(Self { settings, status, folder, arrays: 0, tasks: HashMap::new(), last_heard: Instant::now() })
    }

    fn jobs(&self) -> Vec<&str> {
        self.tasks.values().map(|(job, _)| job.as_str()).collect::<HashSet<_>>().into_iter().collect()
    }

    fn log_of(&self, (job, task): &(String, usize)) -> PathBuf {
        self.folder.path().join(format!("{job}_{task}.log"))
    }
}

impl Fleet for Slurm<'_> {
    /// Each array has its own limit on running tasks, so a further one waits until few are left.
    fn room(&self, running: usize) -> usize {
        if running <= self.settings.sharing.concurrency / 2 { LARGEST_ARRAY - running } else { 0 }
    }

    fn start(&mut self, mut units: Vec<(String, Unit)>, secrets: &Secrets) -> Result<()> {
        self.arrays += 1;
        let stem = self.folder.path().join(format!("units-{}", self.arrays));
        for (task, (name, unit)) in units.iter_mut().enumerate() {
            unit.result_url = Some(self.status.store.uri().join(&Status::result_key(name)).unredacted());
            let path = self.folder.path().join(format!("units-{}-{task}.json", self.arrays));
            std::fs::write(&path, serde_json::to_vec(unit).map_err(Error::new)?).within(|| path.display())?;
        }
        let at_once =
            (self.settings.sharing.concurrency - self.tasks.len().min(self.settings.sharing.concurrency)).max(1);
        let mut sbatch = Command::new("sbatch");
        sbatch
            .args(["--parsable", "--job-name=rhain", "--export=ALL", "--no-requeue", "--output=%A_%a.log"])
            .args(&self.settings.flags);
        sbatch
            .arg(format!("--array=0-{}%{at_once}", units.len() - 1))
            .arg("--chdir")
            .arg(self.folder.path())
            .args(["--wrap", TASK]);
        sbatch
            .env("RHAIN_PROGRAM", std::env::current_exe()?)
            .env("RHAIN_UNITS", stem)
            .env(SECRETS_VARIABLE, serde_json::to_string(secrets).map_err(Error::new)?);
        let printed = run(&mut sbatch)?;
        let job = printed
            .trim()
            .lines()
            .last()
            .and_then(|line| line.split(';').next())
            .filter(|id| id.parse::<u64>().is_ok());
        let job = job.ok_or_else(|| error!("sbatch did not print the id of a job, but `{}`", printed.trim()))?;
        log::line(format_args!("submitted Slurm job {job}, an array of {}", units.len()));
        self.tasks.extend(units.into_iter().enumerate().map(|(task, (name, _))| (name, (job.to_owned(), task))));
        Ok(())
    }

    fn ended(&mut self) -> Result<Vec<(String, End)>> {
        let queued = match run(Command::new("squeue").args([
            "--noheader",
            "--array",
            "--format=%F_%K",
            "--jobs",
            &self.jobs().join(","),
        ])) {
            Ok(listing) => listing,
            // That is its answer for a job that ended some time ago. Its exit status is 1 for every failure, so only
            // the text tells, and tests/peers/test_fleet.py pins that.
            Err(failure) if failure.to_string().contains("Invalid job id") => String::new(),
            Err(_) if self.last_heard.elapsed() < LONGEST_SILENCE => return Ok(Vec::new()),
            Err(failure) => return Err(failure),
        };
        self.last_heard = Instant::now();
        let queued: HashSet<&str> = queued.split_whitespace().collect();
        let end = |(name, place): (&String, &(String, usize))| {
            let log = std::fs::read_to_string(self.log_of(place)).unwrap_or_default();
            let last_words = log.lines().rfind(|line| !line.trim().is_empty()).map(|line| format!(": {line}"));
            (
                name.clone(),
                End::Gone(format!(
                    "Slurm task {}_{} ended without a result{}",
                    place.0,
                    place.1,
                    last_words.unwrap_or_default()
                )),
            )
        };
        Ok(self
            .tasks
            .iter()
            .filter(|(_, (job, task))| !queued.contains(format!("{job}_{task}").as_str()))
            .map(end)
            .collect())
    }

    fn forget(&mut self, name: &str) {
        self.tasks.remove(name);
    }
}

impl Drop for Slurm<'_> {
    fn drop(&mut self) {
        if !self.tasks.is_empty() {
            run(Command::new("scancel").args(self.jobs()))
                .map_or_else(log::warn, |_| log::line("cancelled the Slurm jobs"));
        }
    }
}
