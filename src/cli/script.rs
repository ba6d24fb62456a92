//! `rhain run script.rhai` and `rhain eval`.

use std::path::Path;
use std::sync::Arc;

use clap::Args;
use rhai::{Dynamic, Map};
use serde_json::Value as Json;

use super::{Global, fleet, print, usage};
use crate::base::grants::{Access, Grants};
use crate::base::{Result, Source, error, files, json};
use crate::exec::{Explanation, Journal};
use crate::field::{Dataset, Field};
use crate::fleet::Spread;
use crate::io::Reach;
use crate::io::outputs::{Ledger, Outputs, Sandbox};
use crate::script::convert::{FromScript, map_of};
use crate::script::{Data, Host, LARGEST_SCRIPT, Printer, Session, Setup, show};

/// What a script finds in its map `args`.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Scripts")]
pub struct Given {
    /// Put text in the map `args`. The script may read a path, glob or URI that is given so, and add files there
    #[arg(long, value_name = "KEY=TEXT", value_parser = pair)]
    arg: Vec<(String, String)>,
    /// Put a number, list or map in `args`
    #[arg(long, value_name = "KEY=JSON", value_parser = json_pair)]
    arg_json: Vec<(String, Json)>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Scripts")]
#[group(id = "script")]
pub struct Flags {
    #[command(flatten)]
    given: Given,
    /// Print the script's value as JSON, and send its own prints to stderr
    #[arg(long)]
    pub json: bool,
}

pub fn pair(text: &str) -> Result<(String, String)> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or_else(|| error!("expected KEY=VALUE"))?;
    Ok((key.to_owned(), value.to_owned()))
}

pub fn json_pair(text: &str) -> Result<(String, Json)> {
    let (key, value) = pair(text)?;
    Ok((key, json::parse(&value).map_err(|cause| error!("{cause}; plain text goes in --arg"))?))
}

/// Refuses a key that has two different values.
pub fn distinct(texts: &[(String, String)], others: &[(String, Json)]) -> Result<serde_json::Map<String, Json>> {
    let mut all = serde_json::Map::new();
    for (key, value) in texts.iter().map(|(key, text)| (key.clone(), text.as_str().into())).chain(others.to_vec()) {
        if all.insert(key.clone(), value).is_some_and(|earlier| earlier != all[&key]) {
            return Err(
                usage(format_args!("`{key}` is given twice")).help("give it once, and several values as a JSON list")
            );
        }
    }
    Ok(all)
}

impl Given {
    pub fn is_used(&self) -> bool {
        !self.arg.is_empty() || !self.arg_json.is_empty()
    }
}

impl Flags {
    pub fn is_used(&self) -> bool {
        self.json || self.given.is_used()
    }

    fn surroundings(&self) -> Result<Surroundings> {
        let args = distinct(&self.given.arg, &self.given.arg_json)?;
        Ok(Surroundings {
            args: map_of(&args),
            typed: self.given.arg.iter().map(|(_, text)| text.clone()).collect(),
            printer: if self.json { Printer::Stderr } else { Printer::Stdout },
        })
    }

    /// A session for code in `folder` that may reach `grants`.
    pub fn session(&self, folder: &Path, grants: Grants, global: &Global) -> Result<Session> {
        self.surroundings()?.session(None, folder, grants, global)
    }

    fn run(&self, mut session: Session, source: &Arc<Source>) -> Result<()> {
        let shown = |value: Dynamic| match self.json {
            true => Json::from_script(&value).map(|json| Some(json.to_string())),
            false => (!value.is_unit()).then(|| show::result(&value).map(|text| Printer::harmless(&text))).transpose(),
        };
        session.run(source, shown)?.map_or(Ok(()), print)
    }
}

pub fn run_file(path: &Path, flags: &Flags, fleet: &fleet::Flags, global: &Global) -> Result<()> {
    let source = Source::read(path, LARGEST_SCRIPT)?;
    let args = std::collections::BTreeMap::from_iter(distinct(&flags.given.arg, &flags.given.arg_json)?);
    let command = [std::path::absolute(path)?.display().to_string(), format!("{args:?}")];
    let spread = fleet.spread(&command, None, Reach::default())?;
    Spread::all_of(spread.as_ref(), || flags.run(flags.surroundings()?.sandboxed(path, global)?, &source))
}

/// Runs a script without writing. Gives how that ended, and what each of its results would cost.
pub fn explain_file(path: &Path, given: &Given, global: &Global) -> (Result<()>, Vec<(String, Explanation)>) {
    // The script's own prints go to stderr, as they do beside JSON.
    let flags = Flags { given: given.clone(), json: true };
    let note_value = |value: Dynamic| {
        if value.is::<Field>() || value.is::<Dataset>() {
            Journal::note("The script's value".to_owned(), Data::from_script(&value)?.explained()?);
        }
        Ok(())
    };
    Journal::keep(|| {
        let source = Source::read(path, LARGEST_SCRIPT)?;
        flags.surroundings()?.sandboxed(path, global)?.run(&source, note_value)
    })
}

/// What a script is given.
pub struct Surroundings {
    pub args: Map,
    /// The texts among them, which may name places.
    pub typed: Vec<String>,
    pub printer: Printer,
}

impl Surroundings {
    fn session(self, sandbox: Option<Sandbox>, folder: &Path, grants: Grants, global: &Global) -> Result<Session> {
        let host = Host {
            reach: Reach::new(grants.clone()),
            folder: folder.into(),
            typed: self.typed,
            globals: Map::from([("args".into(), self.args.into())]),
            printer: self.printer,
            clock: true,
            cache_dir: None,
            cache: Some(Arc::default()),
            outputs: None,
        };
        let host = host.with_outputs(Outputs::new(global.grants()?, sandbox));
        Session::new(Setup { roots: vec![folder.to_owned()], grants, ..global.setup()? }, host, global.limits())
    }

    /// The session for the script at `path`.
    pub fn sandboxed(self, path: &Path, global: &Global) -> Result<Session> {
        let folder = files::folder_of(path);
        let here = Path::new(".");
        let mut grants = global
            .grants()?
            .allow_visible(Access::Read, folder)?
            .allow_visible(Access::Read, here)?
            .allow_visible(Access::Write, here)?;
        let mut given = Grants::default();
        for text in &self.typed {
            grants = grants.allow_typed(Access::Read, text).allow_typed(Access::Write, text);
            given = given.allow_typed(Access::Read, text);
        }
        self.session(Some(Sandbox { given, ledger: Ledger::of(path) }), folder, grants, global)
    }
}

pub fn eval(code: &str, flags: &Flags, global: &Global) -> Result<()> {
    flags.run(flags.session(Path::new("."), Grants::everything(), global)?, &Source::new("<eval>", code))
}
