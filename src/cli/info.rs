//! `rhain info`.

use clap::Args;
use serde_json::{Value, json};

use super::firecube::Storage;
use super::{Global, counted, print};
use crate::base::{Result, listing};
use crate::field::{Dataset, Labelled, Variables};
use crate::ingest::upkeep::{Lacks, Ledger};
use crate::io::appender::{self, Run};
use crate::io::{self, OpenOptions, Uri};
use crate::script::Printer;

const RUNS_SHOWN: usize = 10;

#[derive(Args)]
pub struct Flags {
    /// A file, store or glob. Several are joined along time
    #[arg(required = true, value_name = "URI")]
    uris: Vec<String>,
    /// Only this group [default: all]
    #[arg(long)]
    group: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    storage: Storage,
}

pub fn run(flags: &Flags, global: &Global) -> Result<()> {
    let uris = flags.uris.iter().map(|text| Uri::parse(text)).collect::<Result<Vec<_>>>()?;
    let options = OpenOptions { reach: flags.storage.locate(&flags.uris[0], global)?.1, ..OpenOptions::default() };
    let first = io::expand(&uris[0], &options.reach)?.swap_remove(0);
    let paths = match &flags.group {
        Some(group) => vec![group.clone()],
        None => [String::new()].into_iter().chain(io::groups(&first, &options.reach)?).collect(),
    };
    let open = |path: &String| {
        Ok((path.clone(), io::open_all(&uris, &OpenOptions { group: Some(path.clone()), ..options.clone() })?))
    };
    let mut groups = paths.iter().map(open).collect::<Result<Vec<(String, Dataset)>>>()?;
    groups.retain(|(_, group)| paths.len() == 1 || !group.variables.is_empty() || !group.attrs.is_empty());
    let is_store = first.as_path().map_or(first.is_named_as_store(), |path| path.is_dir());
    let store = is_store.then(|| io::hierarchy_at(&first, &options.reach)).transpose()?.flatten();
    let runs = store.map_or(Ok(Vec::new()), |hierarchy| appender::runs(&hierarchy.store))?;
    let lacks_of = |(path, group): &(String, Dataset)| match is_store && uris.len() == 1 {
        // A store whose steps cannot be told apart is still described.
        true => Lacks::of(group, None, &Ledger::of(&runs, path.trim_matches('/')), None).unwrap_or_default(),
        false => Lacks::default(),
    };
    if flags.json {
        let with_lacks = |entry: &(String, Dataset)| {
            let (mut all, Lacks { gaps, incomplete }) = (described(&entry.1), lacks_of(entry));
            if is_store {
                (all["gaps"], all["incomplete"]) = (json!(gaps), json!(incomplete));
            }
            (format!("/{}", entry.0), all)
        };
        return print(format_args!(
            "{:#}",
            json!({"groups": Value::from_iter(groups.iter().map(with_lacks)), "runs": runs})
        ));
    }
    let text = |entry @ (path, group): &(String, Dataset)| {
        let heading = if path.is_empty() { String::new() } else { format!("Group {path}: ") };
        format!("{heading}{group}{}", in_words(&lacks_of(entry)))
    };
    print(Printer::harmless(&groups.iter().map(text).chain(history(&runs)).collect::<Vec<_>>().join("\n\n")))
}

fn in_words(Lacks { gaps, incomplete }: &Lacks) -> String {
    let gaps = gaps.iter().map(|gap| format!("after {}", gap.after));
    let steps = incomplete.iter().map(|it| format!("{} ({:.0}% filled)", it.step, (100.0 * it.filled).floor()));
    let line = |noun: &str, all: Vec<String>| {
        (!all.is_empty()).then(|| format!("\n{}: {}", counted(all.len(), noun), listing(all)))
    };
    [line("gap", gaps.collect()), line("incomplete step", steps.collect())].into_iter().flatten().collect()
}

fn history(runs: &[Run]) -> Option<String> {
    let line = |run: &Run| {
        let script = run.script_hash.as_ref().map(|hash| format!(" (script {})", hash.get(..12).unwrap_or(hash)));
        let inputs = (!run.inputs.is_empty()).then(|| {
            format!(", from {}", listing(run.inputs.iter().filter_map(|input| input.source.rsplit('/').next())))
        });
        let groups = run.groups.iter().map(|(group, written)| {
            let range = written.time_range.as_ref().map(|[first, last]| format!(", {first} .. {last}"));
            format!("\n    /{group}: {}{}", counted(written.steps, "step"), range.unwrap_or_default())
        });
        format!(
            "\n  {} {}{}{}{}",
            run.started,
            run.plugin,
            script.unwrap_or_default(),
            inputs.unwrap_or_default(),
            groups.collect::<String>()
        )
    };
    let earlier = runs.len().saturating_sub(RUNS_SHOWN);
    let more =
        if earlier > 0 { format!(", of which these are the last {RUNS_SHOWN}; --json has all") } else { String::new() };
    (!runs.is_empty()).then(|| {
        format!(
            "Written by {}{more}{}",
            counted(runs.len(), "run"),
            runs[earlier..].iter().map(line).collect::<String>()
        )
    })
}

fn described(dataset: &Dataset) -> Value {
    let each = |variables: &Variables| -> Value {
        let one = |variable: &crate::field::Variable| {
            let dims: Vec<&str> = variable.dims.iter().map(|dim| &**dim).collect();
            json!({
                "dims": dims,
                "shape": variable.shape(),
                "dtype": variable.dtype().to_string(),
                "attrs": &*variable.attrs,
            })
        };
        variables.iter().map(|(name, variable)| (name.to_string(), one(variable))).collect()
    };
    let sizes: Value = dataset.sizes().into_iter().map(|(dim, len)| (dim.to_string(), len)).collect();
    json!({
        "sizes": sizes,
        "coords": each(&dataset.coords),
        "variables": each(&dataset.variables),
        "attrs": &*dataset.attrs,
    })
}
