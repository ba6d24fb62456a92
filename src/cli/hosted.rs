//! The commands for a program that hosts rhain, as Python does. It gives their flags as words, and gets values back.

use std::path::Path;

use clap::Args;
use rhai::Map;
use serde_json::Value as Json;

use super::pipeline::Catalogue;
use super::script::Surroundings;
use super::{Global, fleet, ingest, pipeline, script, usage};
use crate::base::context::Context;
use crate::base::grants::Grants;
use crate::base::yaml::Document;
use crate::base::{Error, Result, Source, Within};
use crate::events::{Event, Pipeline, manifest};
use crate::field::{Field, Scalar};
pub use crate::fleet::set_program;
use crate::io::Uri;
use crate::io::table::Table;
use crate::script::{Printer, Session, Setup};

/// The limits and grants that every command takes.
pub struct Settings(Global);

#[derive(Args)]
struct Aggregation {
    #[command(flatten)]
    flags: pipeline::Flags,
    #[command(flatten)]
    fleet: fleet::Flags,
}

pub enum Listed {
    /// As in a manifest.
    Uris(Json),
    InMemory(Event),
}

/// An event in memory, under a key that may be a number.
pub fn event(key: &Json, mask: &Field) -> Result<Event> {
    let key: Scalar = manifest::key_of(key)?;
    Ok(Event { key, ..Event::new("", mask)? })
}

fn parsed<T: Args>(words: &[String]) -> Result<T> {
    let command = T::augment_args(clap::Command::new("rhain").no_binary_name(true));
    command.try_get_matches_from(words).and_then(|matches| T::from_arg_matches(&matches)).map_err(|mistake| {
        let text = mistake.to_string();
        usage(text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default())
    })
}

impl Settings {
    pub fn parse(words: &[String]) -> Result<Self> {
        parsed(words).map(Self)
    }

    pub fn context(&self) -> Context {
        self.0.context()
    }

    /// Does `work` within the limits of time and memory.
    pub fn bounded<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.0.bounded(work)
    }

    /// That of `rhain eval`.
    pub fn open_session(&self) -> Result<Session> {
        script::Flags::default().session(Path::new("."), Grants::everything(), &self.0)
    }

    /// That of `rhain run`. The script may reach the places that `typed` names.
    pub fn sandboxed_session(&self, script: &Path, args: Map, typed: Vec<String>) -> Result<Session> {
        Surroundings { args, typed, printer: Printer::Stdout }.sandboxed(script, &self.0)
    }

    /// Runs the config at `path`, or a `text` that stands there. Gives the rows, and the failures of events.
    pub fn aggregate(
        &self,
        path: &Path,
        text: Option<String>,
        listed: Option<Vec<Listed>>,
        words: &[String],
    ) -> Result<(Table, Vec<Error>)> {
        let Aggregation { flags, fleet } = parsed(words)?;
        let here = Path::new(".");
        let pipeline = match text {
            Some(text) => {
                let setup = Setup { roots: vec![here.to_owned()], ..self.0.setup()? };
                Pipeline::new(Document::parse(Source::new(path.display().to_string(), text))?, here.into(), setup)?
            }
            None => Pipeline::read(path, self.0.setup()?)?,
        };
        let event = |(nth, listed)| match listed {
            Listed::InMemory(event) => Ok(event),
            Listed::Uris(entry) => manifest::event(&entry, &Uri::from(here), pipeline.config.needs_listed_granules())
                .within(|| format!("event number {}", nth + 1usize)),
        };
        let given = listed.map(|listed| listed.into_iter().enumerate().map(event).collect()).transpose()?;
        let report = Catalogue::prepare(pipeline, path, given, &flags, &fleet, &self.0)?.make(&mut |_, _| {})?;
        Ok((report.table()?, report.failures().to_vec()))
    }

    /// Gives the summary.
    pub fn ingest(&self, words: &[String]) -> Result<Json> {
        let flags: ingest::Flags = parsed(words)?;
        let mut summary = serde_json::json!({});
        flags.ingest(flags.ingestor(&self.0)?, &self.0, &mut summary).map(|()| summary)
    }
}
