//! `rhain explain`.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use clap::Args;
use serde_json::{Value, json};

use super::listing::Listing;
use super::pipeline::{self, Failures};
use super::{Global, counted};
use crate::base::memory::Bytes;
use crate::base::{Result, log};
use crate::events::Pipeline;
use crate::plan::StoredChunk;

#[derive(Args)]
pub struct Flags {
    /// The pipeline's config. One with events.detect reads its record, to find the events
    config: PathBuf,
    /// The events, as JSON, JSON Lines or YAML [default: those that the config finds]
    #[arg(long, value_name = "FILE")]
    events: Option<String>,
    /// Give a line for each file, not for each variable
    #[arg(long)]
    files: bool,
    #[command(flatten)]
    listing: Listing,
}

fn tally(heading: &str, name: &str, chunks: &[&StoredChunk]) -> Value {
    json!({
        heading: name,
        "files": chunks.iter().map(|chunk| &chunk.file).collect::<HashSet<_>>().len(),
        "chunks": chunks.len(),
        "stored_bytes": chunks.iter().map(|chunk| chunk.stored_bytes).sum::<Option<u64>>(),
        "decoded_bytes": chunks.iter().map(|chunk| chunk.decoded_bytes).sum::<u64>(),
    })
}

pub fn run(flags: &Flags, global: &Global) -> Result<()> {
    let pipeline = Pipeline::read(&flags.config, global.setup()?)?;
    let events = pipeline::events(&pipeline, flags.events.as_deref())?;
    let (mut chunks, mut steps, mut failures) = (HashSet::new(), 0, Failures::default());
    pipeline.explain(&events, |_, outcome| {
        let (own_steps, own) = outcome.inspect_err(|failure| failures.show(failure)).unwrap_or_default();
        steps += own_steps;
        chunks.extend(own);
        Ok(())
    })?;
    let (heading, mut groups) =
        (if flags.files { "file" } else { "variable" }, BTreeMap::<&str, Vec<&StoredChunk>>::new());
    chunks.iter().for_each(|chunk| {
        groups.entry(if flags.files { &chunk.file } else { &chunk.variable }).or_default().push(chunk)
    });
    let mut lines: Vec<Value> = groups.iter().map(|(name, chunks)| tally(heading, name, chunks)).collect();
    lines.push(tally(heading, "(all)", &chunks.iter().collect::<Vec<_>>()));
    let (events_read, steps) = (counted(events.len() - failures.0, "event"), counted(steps, "step"));
    log::line(format_args!("Besides masks and static maps, {events_read} of {steps} need:"));
    flags.listing.show_records(&lines, |line| {
        let [stored, decoded] = ["stored_bytes", "decoded_bytes"].map(|key| line[key].as_u64().map(|bytes| Bytes(bytes as usize).to_string()));
        json!({heading: line[heading], "files": line["files"], "chunks": line["chunks"], "stored": stored, "decoded": decoded})
    })?;
    failures.verdict(events.len())
}
