//! The code that a hook can reach, as tokens: without comments, layout, or functions that it never calls.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use rhai::{Engine, OptimizationLevel, Token};

use super::engine::DEEPEST_EXPRESSION;
use super::modules::{self, Loader, Script};
use super::stdlib;
use crate::base::recipe::Recipe;
use crate::base::{Error, Result, Source};

/// One script's tokens.
#[derive(Default)]
struct Tokens {
    top_level: Vec<String>,
    /// By name. Those that share one follow each other.
    functions: BTreeMap<String, Vec<String>>,
}

struct Module {
    source: Arc<Source>,
    /// As its importer names it. The hook's own module has none.
    path: String,
    tokens: Tokens,
}

pub struct Essence {
    modules: Vec<Module>,
}

/// Stores keep digests of these spellings, so they must never change.
fn spelling(token: &Token) -> Option<String> {
    match token {
        Token::Comment(_) | Token::EOF => None,
        Token::FloatConstant(number) => Some(format!("{:?}", *number.0)),
        Token::InterpolatedString(text) => Some(format!("`{text}")),
        Token::CharConstant(letter) => Some(format!("'{letter}'")),
        other => Some(other.to_string()),
    }
}

impl Tokens {
    /// Only the parser can tell where an interpolation ends, so this listens to it.
    fn of(source: &Source) -> Result<Self> {
        let heard = Arc::new(Mutex::new(Vec::new()));
        let mut engine = Engine::new_raw();
        let listener = heard.clone();
        engine
            .set_optimization_level(OptimizationLevel::None)
            .set_max_expr_depths(DEEPEST_EXPRESSION, DEEPEST_EXPRESSION);
        #[allow(deprecated, reason = "Rhai marks this callback as volatile, and its version is pinned")]
        engine.on_parse_token(move |token, _, _| {
            let mut heard = listener.lock();
            if matches!(token, Token::RightBrace | Token::RightBracket | Token::RightParen) {
                heard.pop_if(|last| last == ",");
            }
            heard.extend(spelling(&token));
            token
        });
        let code = modules::with_plain_comments(&source.text().replace("\r\n", "\n").replace('\r', "\n"));
        engine.compile(code).map_err(Error::new)?;
        Ok(Self::sorted(std::mem::take(&mut *heard.lock())))
    }

    fn sorted(all: Vec<String>) -> Self {
        let mut tokens = Self::default();
        let mut rest = all.into_iter().peekable();
        while let Some(token) = rest.next() {
            let Some(name) = rest.next_if(|_| token == "fn") else {
                tokens.top_level.push(token);
                continue;
            };
            let function = tokens.functions.entry(name.clone()).or_default();
            let mut depth = 0;
            function.extend([token, name]);
            for token in rest.by_ref() {
                depth += i32::from(token == "{" || token == "#{") - i32::from(token == "}");
                let is_last = depth == 0 && token == "}";
                function.push(token);
                if is_last {
                    break;
                }
            }
        }
        tokens
    }

    fn all(&self) -> impl Iterator<Item = &String> {
        self.top_level.iter().chain(self.functions.values().flatten())
    }
}

impl Essence {
    /// What the functions `entries` of `script` reach, there and in its imports.
    pub(super) fn of(loader: &Loader, script: &Script, entries: &[&str]) -> Result<Self> {
        let module = |source: &Arc<Source>, path: String| {
            Ok(Module { tokens: Tokens::of(source)?, source: source.clone(), path })
        };
        let mut modules: Vec<Module> = vec![module(&script.source, String::new())?];
        let mut next = 0;
        while let Some(importer) = modules.get(next) {
            for (path, source) in loader.imports_of(importer.source.name()) {
                if modules.iter().all(|known| known.source.name() != source.name()) {
                    modules.push(module(&source, path).map_err(|error: Error| error.within(source.name()))?);
                }
            }
            next += 1;
        }
        let called = called(&modules, entries);
        // A pointer can be made from any text.
        let calls_any = called.contains("Fn");
        for Module { tokens, .. } in &mut modules {
            tokens.functions.retain(|name, _| called.contains(name) || calls_any && !name.starts_with("test_"));
        }
        Ok(Self { modules })
    }

    pub fn tokens(&self) -> impl Iterator<Item = &str> {
        self.modules.iter().flat_map(|module| module.tokens.all()).map(String::as_str)
    }

    /// Each of the user's scripts. The standard library is part of rhain, so an upgrade is no change.
    pub fn recipe(&self) -> Recipe {
        let mut recipe = Recipe::default();
        for Module { source, path, tokens } in self.modules.iter().filter(|module| !stdlib::holds(&module.source)) {
            let code: String =
                [path].into_iter().chain(tokens.all()).map(|token| format!("{}:{token}", token.len())).collect();
            recipe.add(format_args!("the script {}", source.name().rsplit('/').next().unwrap_or_default()), &code);
        }
        recipe
    }
}

/// Every word of the top levels, of the functions `entries`, and of the functions that any such word names.
fn called(modules: &[Module], entries: &[&str]) -> HashSet<String> {
    let mut bodies = HashMap::<&str, Vec<&[String]>>::new();
    for (name, body) in modules.iter().flat_map(|module| &module.tokens.functions) {
        bodies.entry(name).or_default().push(body);
    }
    let top_levels = modules.iter().flat_map(|module| &module.tokens.top_level).map(String::as_str);
    let mut waiting = Vec::from_iter(top_levels.chain(entries.iter().copied()));
    let mut words = HashSet::new();
    while let Some(word) = waiting.pop() {
        // Some functions take another's name as text.
        let word = word.trim_matches('"');
        if words.insert(word.to_owned()) {
            waiting.extend(bodies.remove(word).into_iter().flatten().flatten().map(String::as_str));
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Scripts, Setup};

    const SCRIPT: &str = "import \"gains\" as gains;\nconst BASE = 1.0;\nfn scale(x) { `a ${x} b` + helper(#{k: 'c'}) }\n\
                          fn helper(map) { gains::gain() * BASE }\nfn other() { 5 }\n";

    fn recipe(script: &str, gains: &str) -> Recipe {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("mine.rhai"), script).unwrap();
        std::fs::write(folder.path().join("gains.rhai"), gains).unwrap();
        let scripts = Arc::new(Scripts::new(Setup { roots: vec![folder.path().into()], ..Setup::default() }).unwrap());
        scripts.hook("mine.scale", &["x"]).unwrap().essence().unwrap().recipe()
    }

    #[test]
    fn only_what_a_hook_can_reach_counts() {
        let gains = "fn gain() { 2 }";
        let first = recipe(SCRIPT, gains);
        // Stores hold this.
        assert_eq!(first.digest(), "5c1b5f5529bb2437f2e7cc4d255f2687");
        for (old, new) in [
            ("\n", "\r\n"),
            ("\n", " // why\n\n"),
            ("const", "/// What.\nconst"),
            ("fn scale", "/** What. */ fn  scale"),
            ("{ 5 }", "{ 6 } fn test_it() { scale(1) }"),
            ("1.0", "1.00"),
            ("'c'}", "'c',\n}"),
        ] {
            assert_eq!(recipe(&SCRIPT.replace(old, new), gains), first, "{new}");
        }
        for (old, new) in
            [("1.0", "1"), ("`a ", "`a  "), (" b`", " c`"), ("${x}", "${-x}"), ("'c'", "\"c\""), ("* B", "/ B")]
        {
            assert_eq!(
                recipe(&SCRIPT.replace(old, new), gains).changes_since(&first),
                ["the script mine.rhai"],
                "{new}"
            );
        }
        assert_eq!(recipe(SCRIPT, "fn gain() { 3 }").changes_since(&first), ["the script gains.rhai"]);
    }
}
