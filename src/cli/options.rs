//! The flags that every command takes.

use std::time::Duration;

use clap::Args;

use super::TOPICS;
use crate::array::time::parse_duration;
use crate::base::budget::{self, Limits};
use crate::base::context::{Context, cores, memory_limit};
use crate::base::grants::Grants;
use crate::base::memory::{self, Bytes};
use crate::base::{Result, error};
use crate::script::Setup;

#[derive(Args, Default)]
#[command(next_help_heading = "Limits and grants")]
pub struct Global {
    /// Worker threads [default: one for each core, and for a pipeline up to 8 more]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// The memory to work within, such as 2GB
    #[arg(long, global = true, value_name = "SIZE")]
    memory: Option<Bytes>,
    /// Stop after this long, such as 90 (seconds) or 10min
    #[arg(long, global = true, value_name = "TIME", value_parser = duration)]
    timeout: Option<Duration>,
    /// The time that one call of a hook may take [default: 10s]
    #[arg(long, global = true, value_name = "TIME", value_parser = duration)]
    hook_timeout: Option<Duration>,
    /// The memory that one call of a hook may take [default: 512MB]
    #[arg(long, global = true, value_name = "SIZE")]
    hook_memory: Option<Bytes>,
    /// Let scripts read this file, folder, glob or URI
    #[arg(long, global = true, value_name = "PLACE")]
    allow_read: Vec<String>,
    /// Let scripts write this file, folder, glob or URI
    #[arg(long, global = true, value_name = "PLACE")]
    allow_write: Vec<String>,
    /// Let scripts send requests to this host, or host:port
    #[arg(long, global = true, value_name = "HOST", value_delimiter = ',')]
    allow_net: Vec<String>,
    /// Let scripts read this environment variable
    #[arg(long, global = true, value_name = "NAME", value_delimiter = ',')]
    allow_env: Vec<String>,
    /// Save a JSON summary of `run`, `ingest`, `datasets` or `process` here, after a failure too
    #[arg(long, global = true, value_name = "URI", help_heading = "Logs")]
    pub summary: Option<String>,
    /// Firecube's file, where it is named before the command.
    #[arg(skip)]
    pub config_file: Option<std::path::PathBuf>,
}

pub fn duration(text: &str) -> Result<Duration> {
    let seconds = text.parse::<f64>().or_else(|_| parse_duration(text).map(|micros| micros as f64 / 1e6))?;
    let time = Duration::try_from_secs_f64(seconds).ok().filter(|time| !time.is_zero() && time.as_secs() < 1 << 32);
    time.ok_or_else(|| error!("expected a length of time, such as 90 or 10min"))
}

impl Global {
    pub fn context(&self) -> Context {
        Context::new(self.threads.map(usize::from), self.memory.map(|bytes| bytes.0))
    }

    /// Call this before any thread starts.
    pub fn apply(&self) {
        self.context().install();
        memory::return_freed_memory_soon(memory_limit() / self.threads.map_or_else(cores, usize::from));
    }

    /// What the user granted with flags.
    pub fn grants(&self) -> Result<Grants> {
        let grants = self.allow_read.iter().try_fold(Grants::default(), |grants, place| grants.allow_read(place))?;
        let grants = self.allow_write.iter().try_fold(grants, |grants, place| grants.allow_write(place))?;
        let grants = self.allow_net.iter().fold(grants, |grants, host| grants.allow_net(host));
        Ok(self.allow_env.iter().fold(grants, |grants, name| grants.allow_env(name)))
    }

    pub fn grants_any(&self) -> bool {
        [&self.allow_read, &self.allow_write, &self.allow_net, &self.allow_env].iter().any(|given| !given.is_empty())
    }

    pub fn limits(&self) -> Limits {
        Limits::run(self.timeout)
    }

    /// Does `work` within `--timeout` and `--memory`.
    pub fn bounded<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        budget::spend(self.limits(), work)
    }

    /// Those of a whole run, unless a hook's are given.
    pub fn test_limits(&self) -> Result<Limits> {
        Ok(if self.hook_timeout.is_some() || self.hook_memory.is_some() {
            self.setup()?.hook_limits
        } else {
            self.limits()
        })
    }

    pub fn setup(&self) -> Result<Setup> {
        let usual = Limits::hook();
        let hook_limits = Limits {
            time: self.hook_timeout.or(usual.time),
            memory: self.hook_memory.map_or(usual.memory, |bytes| bytes.0),
            ..usual
        };
        Ok(Setup { grants: self.grants()?, topics: TOPICS, hook_limits, ..Setup::default() })
    }
}
