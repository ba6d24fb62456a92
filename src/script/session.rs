//! Scripts that a user runs: one after another, with variables, functions and imports that last.

use std::ops::DerefMut;
use std::sync::Arc;

use rhai::{AST, Dynamic, Engine, EvalAltResult, Expr, LexError, ParseErrorType, Scope, Stmt};

use super::check::Known;
use super::compile::shortcut;
use super::engine::{Scripts, Setup};
use super::errors;
use super::host::Host;
use super::keys::Lacking;
use crate::base::budget::{self, Limits};
use crate::base::{Result, Source, log, pool};

pub struct Session {
    scripts: Scripts,
    host: Arc<Host>,
    limits: Limits,
    scope: Scope<'static>,
    known: Known,
    transcript: String,
}

impl Session {
    /// `limits` hold for each run.
    pub fn new(setup: Setup, host: Host, limits: Limits) -> Result<Self> {
        let known = Known { globals: host.globals.keys().map(|name| name.to_string()).collect(), ..Known::default() };
        Ok(Self {
            scripts: Scripts::new(setup)?,
            host: Arc::new(host),
            limits,
            scope: Scope::new(),
            known,
            transcript: String::new(),
        })
    }

    pub fn engine_mut(&mut self) -> impl DerefMut<Target = Engine> {
        self.scripts.engine.write()
    }

    pub fn set(&mut self, name: &str, value: Dynamic) {
        self.scope.set_or_push(name, value);
        self.known.variables.push(name.to_owned());
    }

    pub fn unset(&mut self, name: &str) {
        drop(self.scope.remove::<Dynamic>(name));
        self.known.variables.retain(|known| known != name);
    }

    pub fn variable(&self, name: &str) -> Option<Dynamic> {
        self.scope.get(name).map(Dynamic::flatten_clone)
    }

    /// The variables, functions and modules that earlier runs have left, the last with their functions.
    pub fn names(&self) -> Vec<String> {
        let Known { variables, globals, earlier, modules } = &self.known;
        let imported = modules.iter().flat_map(|(alias, script)| {
            script.ast.iter_functions().map(move |function| format!("{alias}::{}", function.name))
        });
        let own = variables
            .iter()
            .chain(globals)
            .cloned()
            .chain(earlier.iter_functions().map(|function| function.name.to_owned()));
        own.chain(imported).filter(|name| !name.contains('$')).collect()
    }

    /// Whether `text` ends in the middle of something, so that another line could complete it.
    pub fn is_unfinished(&self, text: &str) -> bool {
        let padded = format!("{text}\n\n");
        self.scripts.engine.read().compile(&padded).is_err_and(|mistake| match &*mistake.0 {
            ParseErrorType::UnexpectedEOF => true,
            ParseErrorType::BadInput(LexError::UnterminatedString) => text.matches('`').count() % 2 == 1,
            _ => mistake.1.line().is_none_or(|line| line > text.lines().count().max(1)),
        })
    }

    /// Checks `source` and all that it imports, and runs nothing.
    pub fn check(&self, source: &Arc<Source>) -> Result<()> {
        self.scripts.loader.compile(&self.scripts.engine.read(), source, &self.known).map(drop)
    }

    /// `code` with a semicolon, if another statement could not follow it without one.
    pub fn terminated(&self, code: &str) -> String {
        let ends = |text: &String| self.scripts.engine.read().compile(format!("{text}\nlet next = 0;")).is_ok();
        [code.to_owned(), format!("{code};")].into_iter().find(ends).unwrap_or_else(|| format!("{code}\n;"))
    }

    /// Runs `code` as the next lines of one long script, so that a failure in an earlier function still shows its line.
    pub fn run_next<T>(&mut self, name: &str, code: &str, read: impl FnOnce(Dynamic) -> Result<T>) -> Result<T> {
        let source = Source::continuing(name, &self.transcript, code);
        self.transcript = format!("{}\n", source.text());
        self.run(&source, read)
    }

    /// Runs `source`. `read` takes its value under the same budget, since a value may be lazy.
    pub fn run<T>(&mut self, source: &Arc<Source>, read: impl FnOnce(Dynamic) -> Result<T>) -> Result<T> {
        self.scripts.loader.forget();
        let mut ast = self.scripts.loader.compile(&self.scripts.engine.read(), source, &self.known)?;
        self.known.earlier.combine(ast.clone_functions_only());
        ast.combine(self.known.earlier.clone()).set_source(source.name());
        let ast = shortcut::added_to(ast);
        let host = self.host.clone();
        let limits = self.limits;
        let run = || {
            let Scripts { engine, loader, .. } = &self.scripts;
            let outcome = engine.read().eval_ast_with_scope::<Dynamic>(&mut self.scope, &ast);
            match outcome.map_err(|failure| *failure) {
                Ok(value) | Err(EvalAltResult::Exit(value, _)) => {
                    self.keep_imports(&ast).and_then(|()| read(value.flatten()))
                }
                Err(failure) => {
                    let lacking = Lacking::of(&failure, source);
                    let error = errors::explain(failure, Some(source.name()), loader);
                    Err(lacking.into_iter().fold(error, |error, it| it.explain(error, &engine.read(), &self.scope)))
                }
            }
        };
        let outcome = host.serve(|| budget::spend(limits, || log::showing_progress(|| pool::guarded(run))));
        self.keep_names();
        crate::io::cf::report_hidden();
        outcome
    }

    fn keep_imports(&mut self, ast: &AST) -> Result<()> {
        for statement in ast.statements() {
            let Stmt::Import(parts, _) = statement else { continue };
            let (Expr::StringConstant(path, _), alias) = (&parts.0, parts.1.name.as_str()) else { continue };
            let Scripts { engine, loader, .. } = &self.scripts;
            let script = loader.import(&engine.read(), ast.source().unwrap_or_default(), path)?;
            let module = loader.exports(&engine.read(), &script)?;
            loader.keep(alias, module.clone());
            engine.write().register_static_module(alias, module);
            self.known.modules.insert(alias.to_owned(), script);
        }
        Ok(())
    }

    /// A variable that was declared again lets go of its old value.
    fn keep_names(&mut self) {
        self.scope = self.scope.clone_visible();
        for (name, _, value) in self.scope.iter().filter(|(_, constant, _)| *constant) {
            Arc::make_mut(&mut self.host).globals.insert(name.into(), value);
        }
        self.known.variables = self.scope.iter_raw().map(|(name, ..)| name.to_owned()).collect();
        self.known.globals = self.host.globals.keys().map(|name| name.to_string()).collect();
    }
}
