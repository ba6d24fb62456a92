//! How a run that nobody watches tells how it went.

use std::io::Write;
use std::time::Instant;

use serde_json::{Value, json};

use super::firecube::Config;
use super::{Global, logs, metrics, print};
use crate::base::{Error, Result, budget, log, pool};
use crate::io::{Reach, Uri};

/// When a summary goes to stdout.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shown {
    Always,
    /// On success, the command prints JSON of its own.
    OnFailure,
    Never,
}

pub struct Watch<'a> {
    pub command: &'a str,
    pub shown: Shown,
    /// The one that names the Pushgateway.
    pub config: Result<Config>,
}

impl Watch<'_> {
    /// Does `work`, which adds to a summary. Whatever its outcome, that is then logged, saved, pushed and shown.
    pub fn over(self, global: &Global, work: impl FnOnce(&mut Value) -> Result<()>) -> Result<()> {
        let start = Instant::now();
        let mut summary = json!({"command": self.command, "status": "failed", "plugin": self.command});
        let outcome = pool::guarded(|| work(&mut summary));
        summary["seconds"] = json!(start.elapsed().as_millis() as f64 / 1000.0);
        match &outcome {
            Ok(()) => summary["status"] = json!("complete"),
            Err(failure) => {
                summary["error"] =
                    json!({"message": failure.to_string(), "kind": failure.kind(), "help": failure.ways_out()});
            }
        }
        if let Some(gateway) = self.config.unwrap_or_default().gateway().filter(|_| summary["dry_run"] != true) {
            metrics::push(&gateway, &summary).unwrap_or_else(log::warn);
        }
        logs::log_summary(&summary);
        let save = |text: &String| {
            Reach::default()
                .write_file(&Uri::parse(text)?, |draft| writeln!(draft.file, "{summary:#}").map_err(Error::new))
        };
        let saved = budget::to_the_end(|| global.summary.iter().try_for_each(save));
        let is_shown = self.shown == Shown::Always || self.shown == Shown::OnFailure && outcome.is_err();
        outcome.and(saved).and(if is_shown { print(format_args!("{summary:#}")) } else { Ok(()) })
    }
}
