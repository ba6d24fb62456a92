//! Units as the tasks of Slurm job arrays. Workers run this same binary, from a file system that they share.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::driver::{End, Fleet};
use super::mailbox::Mailbox;
use super::pacing::Pacing;
use super::settings;
use super::worker::SECRETS_VARIABLE;
use crate::base::workspace::Workspace;
use crate::base::{Result, Within, bail, error, log};

/// Slurm's usual limit on the tasks of an array. A site may have a lower one.
const LARGEST_ARRAY: usize = 1000;
/// A controller may be away this long, as for a restart.
const LONGEST_SILENCE: Duration = Duration::from_secs(600);
/// In what sbatch says at a limit on the jobs that are queued: a user's, an account's or the whole cluster's.
const NO_ROOM: [&str; 4] = ["MaxSubmit", "GrpSubmit", "temporarily unavailable", "temporarily unable"];
const ASK_WHY_AFTER: Duration = Duration::from_secs(10);
const USUAL_WAITS: [&str; 4] = ["None", "Priority", "Resources", "JobArrayTaskLimit"];
/// Paths reach the shell as variables, and so stay text.
const TASK: &str = r#"exec "$RHAIN_PROGRAM" worker ${SLURM_CPUS_PER_TASK:+--threads "$SLURM_CPUS_PER_TASK"} "$RHAIN_UNITS-$SLURM_ARRAY_TASK_ID.json""#;

static PROGRAM: OnceLock<PathBuf> = OnceLock::new();

/// For a process that is not the `rhain` program: where that is.
pub fn set_program(path: PathBuf) {
    PROGRAM.get_or_init(|| path);
}

pub struct Slurm<'a> {
    settings: &'a settings::Slurm,
    mailbox: &'a Mailbox,
    /// For units and logs.
    folder: Workspace,
    arrays: usize,
    /// By unit: its job, and its task in that.
    tasks: HashMap<String, (String, usize)>,
    last_heard: Instant,
    /// When a task last ended, or the queue was asked why none has.
    last_news: Instant,
    largest_array: usize,
    pacing: Pacing,
}

/// What a Slurm command printed. It has a process group of its own, so that Ctrl-C cannot lose the id of a job.
fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    // A user's own filters would hide our tasks, or keep them from being cancelled.
    let is_filter = |name: &str| name.starts_with("SQUEUE_") || name.starts_with("SCANCEL_") || name == "SBATCH_WAIT";
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_filter)) {
        command.env_remove(name);
    }
    let output = crate::base::unix::in_own_group(command).stdin(Stdio::null()).output().map_err(|cause| {
        error!("cannot run {program}: {cause}").help("run this where Slurm's commands are on the PATH")
    })?;
    if !output.status.success() {
        bail!("{program} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

impl<'a> Slurm<'a> {
    pub fn new(settings: &'a settings::Slurm, mailbox: &'a Mailbox) -> Result<Self> {
        let shared =
            std::path::absolute(mailbox.store.uri().as_path().map_or(Path::new("."), crate::base::files::folder_of))?;
        let folder = Workspace::inside(&shared).within(|| shared.display())?;
        Ok(Self {
            settings,
            mailbox,
            folder,
            arrays: 0,
            tasks: HashMap::new(),
            last_heard: Instant::now(),
            last_news: Instant::now(),
            largest_array: LARGEST_ARRAY,
            pacing: Pacing::default(),
        })
    }

    fn jobs(&self) -> Vec<&str> {
        self.tasks.values().map(|(job, _)| job.as_str()).collect::<HashSet<_>>().into_iter().collect()
    }

    /// An array of the first `count` units whose files start with `stem`. Gives its id.
    fn submit(&self, stem: &Path, count: usize, secrets: &Value) -> Result<String> {
        let at_once =
            (self.settings.sharing.concurrency - self.tasks.len().min(self.settings.sharing.concurrency)).max(1);
        let mut sbatch = Command::new("sbatch");
        sbatch
            .args(["--parsable", "--job-name=rhain", "--export=ALL", "--no-requeue"])
            .arg(format!("--output={}/%A_%a.log", self.folder.path().display().to_string().replace('%', "%%")))
            .args(&self.settings.flags);
        sbatch
            .arg(format!("--array=0-{}%{at_once}", count - 1))
            .arg("--chdir")
            .arg(self.folder.path())
            .args(["--wrap", TASK]);
        sbatch
            .env("RHAIN_PROGRAM", PROGRAM.get().cloned().map_or_else(std::env::current_exe, Ok)?)
            .env("RHAIN_UNITS", stem)
            .env(SECRETS_VARIABLE, secrets.to_string());
        let printed = run(&mut sbatch)?;
        let job = printed
            .trim()
            .lines()
            .last()
            .and_then(|line| line.split(';').next())
            .filter(|id| id.parse::<u64>().is_ok());
        job.map(str::to_owned).ok_or_else(|| error!("sbatch did not print the id of a job, but `{}`", printed.trim()))
    }

    /// Tasks that wait for anything but their turn may wait for ever.
    fn tell_why_tasks_wait(&mut self) {
        self.last_news = Instant::now();
        let asked = ["--noheader", "--all", "--states=PENDING", "--format=%r", "--jobs", &self.jobs().join(",")];
        let reasons = run(Command::new("squeue").args(asked)).unwrap_or_default();
        let is_unusual = |reason: &&str| reason.starts_with(char::is_alphabetic) && !USUAL_WAITS.contains(reason);
        for reason in reasons.lines().map(str::trim).filter(is_unusual) {
            let warning = error!("Slurm keeps tasks waiting, for the reason {reason}");
            log::warn(warning.help("check that the partition allows the cpus, memory and time that are asked for"));
        }
    }

    fn log_of(&self, (job, task): &(String, usize)) -> PathBuf {
        self.folder.path().join(format!("{job}_{task}.log"))
    }
}

impl Fleet for Slurm<'_> {
    /// Each array has its own limit on running tasks, so a further one waits until few are left.
    fn room(&self, running: usize) -> usize {
        let concurrency = self.settings.sharing.concurrency;
        let has_room = running <= concurrency / 2 || running + self.largest_array <= concurrency;
        if has_room { self.largest_array.min(LARGEST_ARRAY - running).min(self.pacing.room(running)) } else { 0 }
    }

    fn start(&mut self, mut units: Vec<(String, Value)>, secrets: &Value) -> Result<usize> {
        self.arrays += 1;
        let stem = self.folder.path().join(format!("units-{}", self.arrays));
        for (task, (name, unit)) in units.iter_mut().enumerate() {
            unit["result_url"] = self.mailbox.url_of(name).into();
            let path = self.folder.path().join(format!("units-{}-{task}.json", self.arrays));
            std::fs::write(&path, unit.to_string()).within(|| path.display())?;
        }
        let mut count = units.len();
        let job = loop {
            let refusal = match self.submit(&stem, count, secrets) {
                Ok(job) => break job,
                Err(refusal) => refusal,
            };
            // Its exit status is 1 for every failure, so only the text tells.
            let says = |words: &[&str]| words.iter().any(|word| refusal.to_string().contains(word));
            if count > 1 && says(&["Invalid job array specification"]) {
                self.largest_array = count / 2;
            } else if !says(&NO_ROOM) {
                return Err(refusal);
            } else if count == 1 {
                return self.pacing.narrow(self.tasks.len(), refusal).map(|()| 0);
            }
            count /= 2;
        };
        units.truncate(count);
        log::line(format_args!("submitted Slurm job {job}, an array of {}", units.len()));
        self.tasks.extend(units.into_iter().enumerate().map(|(task, (name, _))| (name, (job.clone(), task))));
        Ok(count)
    }

    fn ended(&mut self) -> Result<Vec<(String, End)>> {
        if self.tasks.is_empty() {
            return Ok(Vec::new());
        }
        let queued = match run(Command::new("squeue").args([
            "--noheader",
            "--all",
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
        if self.last_news.elapsed() > ASK_WHY_AFTER {
            self.tell_why_tasks_wait();
        }
        let queued: HashSet<&str> = queued.split_whitespace().collect();
        let end = |(name, place): (&String, &(String, usize))| {
            let log = std::fs::read_to_string(self.log_of(place)).unwrap_or_default();
            let failure = log.lines().rfind(|line| line.starts_with("error: "));
            let last_words =
                failure.or(log.lines().rfind(|line| !line.trim().is_empty())).map(|line| format!(": {line}"));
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
        self.last_news = Instant::now();
        self.pacing.widen();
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
