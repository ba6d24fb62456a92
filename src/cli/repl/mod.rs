//! `rhain repl`.

mod brackets;
mod complete;

use std::cell::RefCell;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};

use self::complete::Assistant;
use super::{Global, has_suffix, print, reference, script};
use crate::base::context::Context;
use crate::base::grants::Grants;
use crate::base::{Error, Result, bail, files, log, unknown};
use crate::script::{LARGEST_SCRIPT, Printer, Session, show};

const COMMANDS: [(&str, &str); 5] = [
    (":load", "FILE  runs a script, and keeps its variables and functions"),
    (":save", "FILE  writes the inputs that worked as a new script"),
    (":vars", "      lists what has been defined"),
    (":help", "      lists these commands; `help WORD` searches the functions"),
    (":quit", "      leaves, as does Ctrl-D"),
];

struct Repl {
    session: Rc<RefCell<Session>>,
    /// The inputs that worked.
    kept: Vec<String>,
}

pub fn run(files: &[String], global: &Global) -> Result<()> {
    let session =
        Rc::new(RefCell::new(script::Flags::default().session(Path::new("."), Grants::everything(), global)?));
    let config = Config::builder().completion_type(CompletionType::List).max_history_size(5000).map_err(Error::new)?;
    let mut editor = Editor::<Assistant, FileHistory>::with_config(config.build()).map_err(Error::new)?;
    editor.set_helper(Some(Assistant::new(session.clone())));
    let history = std::env::var_os("RHAIN_HISTORY")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".rhain_history")));
    // Without a history file, as at the first start, the REPL works all the same.
    drop(history.as_ref().map(|path| editor.load_history(path)));
    log::line(format_args!(
        "rhain {}. Try `help`, `:help` or `sample()`. Tab completes; Ctrl-D leaves.",
        env!("CARGO_PKG_VERSION")
    ));
    let mut repl = Repl { session, kept: Vec::new() };
    repl.open(files)?;
    loop {
        let input = match editor.readline("rhain> ") {
            Ok(input) => input,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(cause) => return Err(Error::new(cause)),
        };
        if !holds_secret(&input) && editor.add_history_entry(&input).map_err(Error::new)? {
            drop(history.as_ref().map(|path| editor.append_history(path)));
        }
        if matches!(input.trim(), ":quit" | ":q" | "quit" | "exit" | "quit()" | "exit()") {
            return Ok(());
        }
        Context::current().interrupt(false);
        repl.answer(input.trim()).unwrap_or_else(|failure| log::report(&failure));
        Context::current().interrupt(false);
    }
}

fn holds_secret(input: &str) -> bool {
    ["secretaccesskey", "sessiontoken", "bearer ", "password"].iter().any(|word| input.to_lowercase().contains(word))
}

/// What a line asks `help` about, if it is not code.
fn help_query(input: &str) -> Option<&str> {
    let after_word = input.strip_prefix("help").filter(|rest| rest.is_empty() || rest.starts_with(' '));
    after_word.or_else(|| input.strip_prefix('?'))
}

impl Repl {
    fn open(&mut self, files: &[String]) -> Result<()> {
        let (scripts, data): (Vec<&String>, Vec<&String>) =
            files.iter().partition(|file| has_suffix(Path::new(file), &["rhai"]));
        if !data.is_empty() {
            let line = format!(
                "let ds = open({});",
                if let [one] = data[..] { serde_json::json!(one) } else { serde_json::json!(data) }
            );
            self.evaluate("input", &line)?;
            let opened = self.session.borrow().variable("ds").unwrap_or_default();
            print(format_args!("ds = {}", Printer::harmless(&show::text(&opened)?)))?;
        }
        scripts.into_iter().try_for_each(|script| self.load(script))
    }

    fn answer(&mut self, input: &str) -> Result<()> {
        let (word, rest) =
            input.split_once(' ').map_or((input, ""), |(word, rest)| (word, rest.trim().trim_matches('"')));
        match (word, help_query(input)) {
            ("", _) => Ok(()),
            (_, Some(query)) => print(reference::everything().help(query)),
            (":load" | ":save", _) if rest.is_empty() => bail!("{word} needs the name of a file"),
            (":load", _) => self.load(rest),
            (":save", _) => self.save(Path::new(rest)),
            (":vars", _) => print(self.session.borrow().names().join(" ")),
            (":help", _) => print(COMMANDS.map(|(name, purpose)| format!("{name} {purpose}")).join("\n")),
            _ if word.starts_with(':') => Err(unknown("command", word, COMMANDS.map(|(name, _)| name))),
            _ => self.evaluate("input", input),
        }
    }

    fn load(&mut self, file: &str) -> Result<()> {
        self.evaluate(file, files::read_text(Path::new(file), LARGEST_SCRIPT)?.trim_end())
    }

    fn evaluate(&mut self, name: &str, code: &str) -> Result<()> {
        let mut session = self.session.borrow_mut();
        let shown =
            session.run_next(name, code, |value| (!value.is_unit()).then(|| show::result(&value)).transpose())?;
        self.kept.push(session.terminated(code));
        shown.map_or(Ok(()), |text| print(Printer::harmless(&text)))
    }

    fn save(&self, file: &Path) -> Result<()> {
        if file.exists() {
            bail!("{} exists: give another name", file.display());
        }
        // A script may define a function only once, and the last definition is the one in force.
        let heading = |code: &String| {
            code.strip_prefix("fn ").and_then(|rest| {
                Some((rest.split_once('(')?.0.to_owned(), rest.split_once(')')?.0.matches(',').count()))
            })
        };
        let replaced = |nth: usize| {
            heading(&self.kept[nth])
                .is_some_and(|own| self.kept[nth + 1..].iter().any(|later| heading(later).as_ref() == Some(&own)))
        };
        let (secret, lines): (Vec<&String>, Vec<&String>) = (0..self.kept.len())
            .filter(|&nth| !replaced(nth))
            .map(|nth| &self.kept[nth])
            .partition(|code| holds_secret(code));
        files::write_whole(file, |draft| Ok(lines.iter().try_for_each(|code| writeln!(draft.file, "{code}"))?))?;
        let left_out = if secret.is_empty() {
            String::new()
        } else {
            format!(", and left out {} that may hold a secret", secret.len())
        };
        print(format_args!("saved {} to {}{left_out}", super::counted(lines.len(), "input"), file.display()))
    }
}
