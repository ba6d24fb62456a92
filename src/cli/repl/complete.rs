//! Tab completion, and when Enter starts another line.

use std::cell::RefCell;
use std::rc::Rc;

use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Helper, highlight::Highlighter, hint::Hinter};

use super::brackets::map_argument;
use super::{COMMANDS, help_query};
use crate::cli::reference::everything;
use crate::field::Labelled;
use crate::script::convert::FromScript;
use crate::script::reference::Reference;
use crate::script::{Data, Session};

pub struct Assistant {
    session: Rc<RefCell<Session>>,
    reference: Reference,
    paths: FilenameCompleter,
}

/// Where the name that ends `text` starts. `more` are the characters that it may hold besides a word's.
fn start_of_name(text: &str, more: &[char]) -> usize {
    text.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_' || more.contains(&c)).len()
}

impl Assistant {
    pub fn new(session: Rc<RefCell<Session>>) -> Self {
        Self { session, reference: everything(), paths: FilenameCompleter::new() }
    }

    /// The options that could come after `text`.
    fn options(&self, text: &str) -> Vec<String> {
        let Some((function, nth)) = map_argument(text) else { return Vec::new() };
        self.reference.options_at(function, nth).map(str::to_owned).collect()
    }

    /// The variables and coordinates of the data that `text` ends with, such as `ds` or `ds.t2m`. No code runs.
    fn members(&self, text: &str) -> Option<Vec<String>> {
        let mut chain = text[start_of_name(text, &['.'])..].split('.');
        let root = Data::from_script(&self.session.borrow().variable(chain.next()?)?).ok()?;
        let data = chain.try_fold(root, |data, name| match data {
            Data::Dataset(dataset) => dataset.field(name).ok().map(Data::Field),
            Data::Field(field) => field.coord(name).ok().map(Data::Field),
        })?;
        let variables: Vec<String> =
            if let Data::Dataset(dataset) = &data { dataset.names().map(str::to_owned).collect() } else { Vec::new() };
        Some(variables.into_iter().chain(data.coords().keys().map(|name| name.to_string())).collect())
    }
}

impl Completer for Assistant {
    type Candidate = Pair;

    fn complete(&self, line: &str, position: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<Pair>)> {
        let typed = &line[..position];
        let quote = typed.rfind('"').filter(|_| typed.matches('"').count() % 2 == 1);
        let start = quote.map_or_else(|| start_of_name(typed, &[':']), |quote| quote + 1);
        let (before, word) = typed.split_at(start);
        let matching = |names: Vec<String>| names.into_iter().filter(|name| name.starts_with(word)).collect::<Vec<_>>();
        let functions = || self.reference.names().map(str::to_owned);
        let native = || functions().filter(|name| !name.contains("::"));
        let indexed = before.strip_suffix("[\"").and_then(|owner| self.members(owner));
        let is_command = typed.starts_with(':');
        let options = self.options(before);
        let mut names = match (indexed, before.strip_suffix('.')) {
            (Some(members), _) => matching(members),
            _ if quote.is_some() || is_command && start > 0 => return self.paths.complete_path(line, position),
            _ if is_command => matching(COMMANDS.map(|(name, _)| name.to_owned()).into()),
            _ if start > 0 && help_query(typed).is_some() => matching(functions().collect()),
            _ if !options.is_empty() => matching(options),
            // A dataset's own names are what is wanted, if any fits.
            (_, Some(owner)) => self
                .members(owner)
                .map(matching)
                .filter(|own| !own.is_empty())
                .unwrap_or_else(|| matching(native().collect())),
            _ => matching(self.session.borrow().names().into_iter().chain(native()).collect()),
        };
        names.sort();
        names.dedup();
        Ok((start, names.into_iter().map(|name| Pair { display: name.clone(), replacement: name }).collect()))
    }
}

impl Validator for Assistant {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let input = context.input();
        // Two empty lines end any input, so that nobody is stuck in one.
        let is_code =
            !input.trim_start().starts_with(':') && help_query(input.trim()).is_none() && !input.ends_with("\n\n");
        Ok(if is_code && self.session.borrow().is_unfinished(input) {
            ValidationResult::Incomplete
        } else {
            ValidationResult::Valid(None)
        })
    }
}

impl Hinter for Assistant {
    type Hint = String;
}

impl Highlighter for Assistant {}

impl Helper for Assistant {}

#[cfg(test)]
mod tests {
    use rustyline::history::DefaultHistory;

    use super::*;
    use crate::base::grants::Grants;
    use crate::cli::{Global, script};

    #[test]
    fn a_map_of_options_completes_their_names() {
        let folder = tempfile::tempdir().unwrap();
        let session = script::Flags::default().session(folder.path(), Grants::default(), &Global::default()).unwrap();
        let assistant = Assistant::new(Rc::new(RefCell::new(session)));
        let history = DefaultHistory::new();
        for (line, expected) in [
            (r#"x.resample("1D", #{"#, "closed label min_coverage offset"),
            (r#"resample(f(x, [1, 2]), "a,(\"b\"", #{closed: "left", la"#, "label"),
            ("x.rolling(#{time: 5, ce", "center"),
            (r#"http("https://a.example", #{headers: #{a: 1}, re"#, "retries"),
            // Neither labels nor values are options.
            ("x.sel(#{met", ""),
            (r#"x.resample("1D", #{offset: clo"#, ""),
            (r#"http("https://a.example", #{headers: #{ret"#, ""),
        ] {
            let (_, found) = assistant.complete(line, line.len(), &Context::new(&history)).unwrap();
            let names: Vec<String> = found.into_iter().map(|pair| pair.replacement).collect();
            assert_eq!(names.join(" "), expected, "{line}");
        }
    }
}
