//! Finding, compiling and loading modules: beside the importer, then in the roots, then in the standard library.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::{Mutex, RecursiveRwLock, RwLock};
use rhai::{AST, Engine, Module, ModuleResolver, NativeCallContext, ParseError, ParseErrorType, Position, Scope};
use serde::{Deserialize, Serialize};

use super::check::{self, Known};
use super::convert::peek;
use super::engine::Setup;
use super::errors::{self, Outcome};
use super::exports::exported;
use super::function::Topic;
use super::stdlib;
use crate::base::grants::{Access, Grants, real_path};
use crate::base::{Error, ErrorKind, Result, Source, Span, bail, closest, error, files, listing};

/// Far above any real script, and quick to parse.
pub const LARGEST_SCRIPT: u64 = 2 << 20;
const DEEPEST_IMPORTS: usize = 32;

/// Scripts as data: what each importer found under each path.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bundle {
    /// By importer, which is empty for a config, and then by path: the name of a source.
    imports: BTreeMap<String, BTreeMap<String, String>>,
    sources: BTreeMap<String, String>,
}

impl Bundle {
    /// Each script's text, in an order that does not depend on the run.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.sources.values().map(String::as_str)
    }
}

/// A compiled and checked file.
pub struct Script {
    pub source: Arc<Source>,
    pub ast: AST,
    /// What it imports, by alias.
    pub modules: Modules,
    module: Mutex<Option<Arc<Module>>>,
    exports: OnceLock<Result<Arc<Module>>>,
}

pub type Modules = HashMap<String, Arc<Script>>;

pub struct Loader {
    roots: Vec<PathBuf>,
    grants: Grants,
    shipped: Option<Bundle>,
    /// The functions beyond the core library, whose options are checked too.
    topics: &'static [&'static Topic],
    sources: RwLock<HashMap<String, Arc<Source>>>,
    /// By importer and path.
    imports: Mutex<BTreeMap<(String, String), Arc<Script>>>,
    /// The modules that earlier runs of a session have imported, by alias.
    kept: Mutex<HashMap<String, Arc<Module>>>,
    engine: OnceLock<Weak<RecursiveRwLock<Engine>>>,
}

impl Loader {
    pub fn new(setup: &Setup) -> Result<Self> {
        let grants =
            setup.roots.iter().try_fold(setup.grants.clone(), |all, root| all.allow_visible(Access::Read, root))?;
        Ok(Self {
            roots: setup.roots.clone(),
            grants,
            shipped: setup.shipped.clone(),
            topics: setup.topics,
            sources: RwLock::default(),
            imports: Mutex::default(),
            kept: Mutex::default(),
            engine: OnceLock::new(),
        })
    }

    pub fn of(context: &NativeCallContext) -> Option<Arc<Self>> {
        peek(context.tag()?)
    }

    /// Tells it the engine that holds it.
    pub fn serve(&self, engine: &Arc<RecursiveRwLock<Engine>>) {
        self.engine.get_or_init(|| Arc::downgrade(engine));
    }

    pub fn engine(&self) -> Result<Arc<RecursiveRwLock<Engine>>> {
        self.engine.get().and_then(Weak::upgrade).ok_or_else(|| error!("internal error: the engine is gone"))
    }

    pub fn source(&self, name: &str) -> Option<Arc<Source>> {
        self.sources.read().get(name).cloned()
    }

    pub fn span(&self, source: Option<&str>, position: Position) -> Option<Span> {
        Some(self.sources.read().get(source?)?.at(position.line()?, position.position().unwrap_or(1)))
    }

    pub fn keep(&self, alias: &str, module: Arc<Module>) {
        self.kept.lock().insert(alias.to_owned(), module);
    }

    pub fn kept(&self, alias: &str) -> Option<Arc<Module>> {
        self.kept.lock().get(alias).cloned()
    }

    /// Has later imports read their files again.
    pub fn forget(&self) {
        self.imports.lock().clear();
    }

    pub fn bundle(&self) -> Bundle {
        let mut bundle = Bundle::default();
        for ((importer, path), script) in
            self.imports.lock().iter().filter(|(_, script)| !stdlib::holds(&script.source))
        {
            bundle.imports.entry(importer.clone()).or_default().insert(path.clone(), script.source.name().to_owned());
            bundle.sources.insert(script.source.name().to_owned(), script.source.text().to_owned());
        }
        bundle
    }

    /// The path and the source of each module that `importer` imports.
    pub fn imports_of(&self, importer: &str) -> Vec<(String, Arc<Source>)> {
        let imports = self.imports.lock();
        let own = imports.iter().filter(|((name, _), _)| name == importer);
        own.map(|((_, path), script)| (path.clone(), script.source.clone())).collect()
    }

    /// Parses and checks `source` and all that it imports. Nothing runs.
    pub fn compile(&self, engine: &Engine, source: &Arc<Source>, known: &Known) -> Result<AST> {
        Ok(self.compile_below(engine, source, known, &[])?.0)
    }

    fn compile_below(
        &self,
        engine: &Engine,
        source: &Arc<Source>,
        known: &Known,
        importers: &[&str],
    ) -> Result<(AST, Modules)> {
        self.sources.write().insert(source.name().to_owned(), source.clone());
        let at = |position| self.span(Some(source.name()), position);
        let mut ast = parse(engine, &source.code()).map_err(|mistake| {
            let span = at(mistake.1);
            let sides = span.as_ref().and_then(|span| source.text().split_at_checked(span.range().start));
            let (before, after) = sides.unwrap_or_default();
            errors::syntax_at(&mistake.0, before, after).at(span)
        })?;
        let chain = [importers, &[source.name()]].concat();
        let modules =
            check::check(engine, self.topics, &ast, source, known, &|path| self.import_below(engine, path, &chain))?;

        ast.set_source(source.name());
        Ok((ast, modules))
    }

    /// The module that `importer` means by `path`. A config has the empty name.
    pub fn import(&self, engine: &Engine, importer: &str, path: &str) -> Result<Arc<Script>> {
        self.import_below(engine, path, &[importer])
    }

    fn import_below(&self, engine: &Engine, path: &str, chain: &[&str]) -> Result<Arc<Script>> {
        let key = (chain[chain.len() - 1].to_owned(), path.to_owned());
        if let Some(script) = self.imports.lock().get(&key) {
            return Ok(script.clone());
        }
        let source = self.find(&key.0, path)?;
        if chain.len() > DEEPEST_IMPORTS {
            bail!("imports nest more than {DEEPEST_IMPORTS} levels deep");
        }
        if chain.contains(&source.name()) {
            let error = error!(
                "modules import each other in a circle: {}",
                listing(chain.iter().filter(|name| !name.is_empty()))
            );
            return Err(error.help("to reach a standard module of the same name, put `stdlib/` in front"));
        }
        let compiled = self.imports.lock().values().find(|script| script.source.name() == source.name()).cloned();
        let script = compiled.map_or_else(|| self.module_of(engine, source, chain), Ok)?;
        self.imports.lock().insert(key, script.clone());
        Ok(script)
    }

    /// Every top-level constant of a module is exported.
    fn module_of(&self, engine: &Engine, source: Arc<Source>, chain: &[&str]) -> Result<Arc<Script>> {
        let (mut ast, modules) = self.compile_below(
            engine,
            &source,
            &Known { globals: vec!["args".to_owned()], ..Known::default() },
            chain,
        )?;
        let exports: String = check::constants(&ast).map(|name| format!("export {name};")).collect();
        ast.combine(engine.compile(exports).map_err(Error::new)?).set_source(source.name());
        Ok(Arc::new(Script { source, ast, modules, module: Mutex::default(), exports: OnceLock::new() }))
    }

    /// A module from code that rhain wrote. Its lines are kept out of messages, since no user has seen them.
    pub fn generated(engine: &Engine, code: &str) -> Result<Arc<Script>> {
        let ast = engine.compile(code).map_err(|mistake| errors::syntax(&mistake.0))?;
        Ok(Arc::new(Script {
            source: Source::new("", code),
            ast,
            modules: Modules::new(),
            module: Mutex::default(),
            exports: OnceLock::new(),
        }))
    }

    fn find(&self, importer: &str, path: &str) -> Result<Arc<Source>> {
        let stem = path.strip_suffix(".rhai").unwrap_or(path);
        if let Some(bundle) = &self.shipped {
            let name = bundle.imports.get(importer).and_then(|found| found.get(path));
            if let Some((name, text)) = name.and_then(|name| bundle.sources.get_key_value(name)) {
                return Ok(Source::new(name, text));
            }
        }
        let beside = Some(Path::new(importer)).filter(|file| file.is_file()).map(files::folder_of);
        let searched = self.shipped.is_none() && !stdlib::is_name(importer);
        let mut refusal = None;
        for folder in beside.into_iter().chain(self.roots.iter().map(PathBuf::as_path)).filter(|_| searched) {
            let file = folder.join(format!("{stem}.rhai"));
            match self.grants.check_path(Access::Read, &file) {
                Ok(()) if file.is_file() => return Source::read(&plainly(&file)?, LARGEST_SCRIPT),
                Ok(()) => {}
                Err(error) => refusal = refusal.or(Some(error)),
            }
        }
        stdlib::source(stem.strip_prefix("stdlib/").unwrap_or(stem))
            .ok_or_else(|| refusal.unwrap_or_else(|| self.absent(stem)))
    }

    fn absent(&self, stem: &str) -> Error {
        let entries = self.roots.iter().filter_map(|root| root.read_dir().ok()).flatten().flatten();
        let own = entries.filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(".rhai")?.to_owned()));
        let error = error!("there is no module `{stem}`").of_kind(ErrorKind::Absent);
        match closest(stem, own.chain(stdlib::names().map(str::to_owned))) {
            Some(guess) => error.help(format_args!("did you mean `{guess}`?")),
            None => {
                let folders = listing(self.roots.iter().map(|root| root.display().to_string()));
                error.help(format_args!(
                    "looked for {stem}.rhai in: {folders}; the standard modules are: {}",
                    listing(stdlib::names())
                ))
            }
        }
    }

    /// The module's functions and constants. Its top level runs on first use.
    pub fn load(&self, engine: &Engine, script: &Script) -> Result<Arc<Module>> {
        if let Some(module) = &*script.module.lock() {
            return Ok(module.clone());
        }
        let module = match Module::eval_ast_as_new(Scope::new(), &script.ast, engine) {
            Ok(module) => Arc::new(module),
            Err(failure) => return Err(errors::explain(*failure, Some(script.source.name()), self)),
        };
        Ok(script.module.lock().get_or_insert(module).clone())
    }

    /// The same, for a script that imports it.
    pub fn exports(&self, engine: &Engine, script: &Script) -> Result<Arc<Module>> {
        let own = self.load(engine, script)?;
        script.exports.get_or_init(|| exported(&own, &script.ast).map(Arc::new)).clone()
    }
}

/// Rhai allows `///` only before a function. People also write it before a constant, where it is then a plain comment.
fn parse(engine: &Engine, code: &str) -> Result<AST, ParseError> {
    engine.compile(code).or_else(|mistake| match *mistake.0 {
        ParseErrorType::WrongDocComment => engine.compile(with_plain_comments(code)),
        _ => Err(mistake),
    })
}

pub fn with_plain_comments(code: &str) -> String {
    let plain = |line: &str| {
        if line.trim_start().starts_with("///") { line.replacen("///", "// ", 1) } else { line.to_owned() }
    };
    code.split_inclusive('\n').map(plain).collect()
}

/// One name for a file however it was reached, and a short one below the working directory.
fn plainly(file: &Path) -> Result<PathBuf> {
    let Some(name) = file.file_name() else { bail!("{} is not a file", file.display()) };
    let real = real_path(files::folder_of(file))?.join(name);
    Ok(real.strip_prefix(std::env::current_dir()?).map_or(real.clone(), Path::to_owned))
}

pub struct Resolver(pub Arc<Loader>);

impl ModuleResolver for Resolver {
    fn resolve(&self, engine: &Engine, importer: Option<&str>, path: &str, position: Position) -> Outcome<Arc<Module>> {
        let script = self.0.import(engine, importer.unwrap_or_default(), path);
        script
            .and_then(|script| self.0.exports(engine, &script))
            .map_err(|error| errors::raise(error.at(self.0.span(importer, position))))
    }
}
