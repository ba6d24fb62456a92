//! `rhain explain`.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use clap::Args;
use serde_json::{Value, json};

use super::listing::{Listing, Style};
use super::pipeline::{self, Failures};
use super::{Global, counted, fleet, has_suffix, is_config, print, script, usage};
use crate::base::memory::Bytes;
use crate::base::{ErrorKind, Result, log};
use crate::events::Pipeline;
use crate::events::units::Sharing;
use crate::exec::{Explanation, Traffic};
use crate::fleet::Spread;
use crate::plan::StoredChunk;
use crate::script::Printer;

#[derive(Args)]
pub struct Flags {
    /// A script, or a pipeline's config. One with events.detect reads its record, to find the events
    file: PathBuf,
    /// The events, as JSON, JSON Lines or YAML [default: those that the config finds]
    #[arg(long, value_name = "FILE")]
    events: Option<String>,
    /// Give a line for each file, not for each variable
    #[arg(long)]
    files: bool,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    given: script::Given,
    #[command(flatten)]
    fleet: fleet::Flags,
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
    let is_script = flags.events.is_none() && !flags.files && !is_config(&flags.file);
    match flags.listing.style() {
        Style::Csv if is_script => Err(usage("a script is explained as text, or with --json")),
        style if is_script => of_script(flags, style, global),
        _ if flags.given.is_used() || has_suffix(&flags.file, &["rhai"]) => {
            Err(usage("a config takes --events and --files, and a script takes --arg and --arg-json"))
        }
        _ => global.bounded(|| of_pipeline(flags, global)),
    }
}

/// What was explained before a failure is still shown.
fn of_script(flags: &Flags, style: Style, global: &Global) -> Result<()> {
    let spread = flags.fleet.spread(&[], None, Default::default())?;
    let (outcome, entries) =
        Spread::with(spread.as_ref(), || Ok(script::explain_file(&flags.file, &flags.given, global)))?;
    if matches!(style, Style::Json) {
        let record = |(what, cost): &(String, Explanation)| json!({"what": what, "cost": cost});
        print(Value::from_iter(entries.iter().map(record)).to_string())?;
    } else if !entries.is_empty() {
        let sections: Vec<String> = entries.iter().map(|(what, cost)| format!("{what}\n{cost}")).collect();
        print(Printer::harmless(&sections.join("\n\n")))?;
    } else if outcome.is_ok() {
        print("The script writes nothing, and uses no value that takes more than a glance at its input.")?;
    }
    outcome.map_err(|failure| match failure.kind() {
        ErrorKind::Absent if !entries.is_empty() => {
            failure.help("explaining writes no file, so a script cannot read back its own")
        }
        _ => failure,
    })
}

fn of_pipeline(flags: &Flags, global: &Global) -> Result<()> {
    let pipeline = Pipeline::read(&flags.file, global.setup()?)?;
    let site = flags.fleet.site(Some(&pipeline.config.document))?;
    let events = pipeline::events(&pipeline, flags.events.as_deref())?;
    let mut chunks = HashSet::new();
    let mut steps = 0;
    let mut failures = Failures::default();
    let size = site.as_ref().map(|site| Sharing { site, units: flags.fleet.units() }.size_for(events.len()));
    let mut traffic = Traffic::default();
    let mut of_unit = HashSet::new();
    let mut told = 0;
    // Events come in the order of time, which is that of their units.
    pipeline.explain(&events, |nth, outcome| {
        let key = events.key(nth)?.to_string();
        let (own_steps, own) = outcome.inspect_err(|failure| failures.show(&key, failure)).unwrap_or_default();
        steps += own_steps;
        told += 1;
        if let Some(size) = size {
            of_unit.extend(own.iter().cloned());
            if told % size == 0 || told == events.len() {
                traffic.add_unit(&std::mem::take(&mut of_unit));
            }
        }
        chunks.extend(own);
        Ok(())
    })?;
    let heading = if flags.files { "file" } else { "variable" };
    let mut groups = BTreeMap::<&str, Vec<&StoredChunk>>::new();
    for chunk in &chunks {
        groups.entry(if flags.files { &chunk.file } else { &chunk.variable }).or_default().push(chunk);
    }
    let mut lines: Vec<Value> = groups.iter().map(|(name, chunks)| tally(heading, name, chunks)).collect();
    lines.push(tally(heading, "(all)", &chunks.iter().collect::<Vec<_>>()));
    let events_read = counted(events.len() - failures.count, "event");
    let steps = counted(steps, "step");
    if size.is_some() {
        log::line(format_args!("The events go out in {traffic}."));
        lines.last_mut().into_iter().for_each(|all| all["fleet"] = json!(traffic));
    }
    log::line(format_args!("Besides masks and static maps, {events_read} of {steps} need:"));
    flags.listing.show_records(&lines, |line| {
        let [stored, decoded] = ["stored_bytes", "decoded_bytes"].map(|key| line[key].as_u64().map(|bytes| Bytes(bytes as usize).to_string()));
        json!({heading: line[heading], "files": line["files"], "chunks": line["chunks"], "stored": stored, "decoded": decoded})
    })?;
    failures.verdict(events.len())
}
