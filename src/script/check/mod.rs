//! Mistakes that show before a script runs: unknown names, wrong numbers of arguments, misspelt options,
//! and expressions that Rhai reads differently from numpy.

mod division;
mod kernels;
mod options;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use rhai::{AST, ASTFlags, ASTNode, Engine, Expr, FnAccess, FnCallExpr, ImmutableString, Module, Position, Stmt};

use super::engine::CONSTANTS;
use super::function::Topic;
use super::modules::{Modules, Script};
use super::reference;
use crate::base::{Error, Result, Source, Span, budget, closest, error, listing, unknown};

/// More than this would only bury the first.
const MOST_MISTAKES: usize = 8;
/// What Rhai handles itself, with no registered function.
const KEYWORD_FUNCTIONS: [&str; 9] =
    ["print", "debug", "type_of", "Fn", "call", "curry", "is_shared", "is_def_fn", "is_def_var"];

/// What exists already when a script starts.
#[derive(Default)]
pub struct Known {
    /// Seen at the top level only.
    pub variables: Vec<String>,
    /// Seen in functions too.
    pub globals: Vec<String>,
    /// The functions of earlier runs.
    pub earlier: AST,
    pub modules: Modules,
}

/// The names of the top-level constants.
pub fn constants(ast: &AST) -> impl Iterator<Item = &str> {
    declared(ast).filter(|(_, constant)| *constant).map(|(name, _)| name)
}

fn declared(ast: &AST) -> impl Iterator<Item = (&str, bool)> {
    ast.statements().iter().filter_map(|statement| match statement {
        Stmt::Var(parts, flags, _) => Some((parts.0.name.as_str(), flags.contains(ASTFlags::CONSTANT))),
        _ => None,
    })
}

struct Checker<'a> {
    engine: &'a Engine,
    /// The functions beyond the core library.
    topics: &'a [&'static Topic],
    ast: &'a AST,
    source: &'a Arc<Source>,
    known: &'a Known,
    native: HashMap<String, BTreeSet<usize>>,
    scripted: HashMap<String, BTreeSet<usize>>,
    modules: Modules,
    /// Every variable that is declared anywhere.
    locals: HashSet<String>,
    constants: BTreeSet<&'a str>,
}

/// Gives what it imports.
pub fn check(
    engine: &Engine,
    topics: &[&'static Topic],
    ast: &AST,
    source: &Arc<Source>,
    known: &Known,
    import: &dyn Fn(&str) -> Result<Arc<Script>>,
) -> Result<Modules> {
    let native =
        engine.collect_fn_metadata(None, |info| Some((info.metadata.name.to_string(), info.metadata.num_params)), true);
    let functions = ast.iter_functions().chain(known.earlier.iter_functions());
    let scripted = arities(functions.map(|function| (function.name.to_owned(), function.params.len())).collect());
    let mut checker = Checker {
        engine,
        topics,
        ast,
        source,
        known,
        native: arities(native),
        scripted,
        modules: known.modules.clone(),
        locals: HashSet::new(),
        constants: constants(ast).collect(),
    };
    let mut mistakes = Vec::new();
    // Declarations come first, since a function may use a module that is imported below it.
    ast.walk(&mut |path| {
        mistakes.extend(checker.declare(&path[path.len() - 1], import).err());
        mistakes.is_empty()
    });
    Error::all(mistakes)?;
    let mut mistakes = Vec::new();
    let mut inspect = |part: AST, parameters| {
        part.walk(&mut |path| {
            mistakes.extend(checker.inspect(&path[path.len() - 1], parameters).err());
            mistakes.extend(checker.options(path));
            mistakes.len() < MOST_MISTAKES
        })
    };
    inspect(ast.clone_statements_only(), None);
    // Each function is walked alone, because it sees its parameters and not the variables around it.
    ast.iter_fn_def().all(|function| {
        let mut alone = Module::new();
        alone.set_script_fn(function.clone());
        inspect(AST::new([], alone), Some(&function.params[..]))
    });
    let parameters = ast.iter_functions().flat_map(|function| function.params);
    let outside = known.variables.iter().chain(&known.globals);
    let variables = checker.locals.iter().chain(outside).map(String::as_str).chain(parameters).collect();
    mistakes.extend(division::mistakes(source, variables).take(MOST_MISTAKES));
    Error::all(mistakes)?;
    checker.kernels()?;
    Ok(checker.modules)
}

/// The numbers of arguments that each name takes.
fn arities(functions: Vec<(String, usize)>) -> HashMap<String, BTreeSet<usize>> {
    let mut all = HashMap::<String, BTreeSet<usize>>::new();
    for (name, arity) in functions {
        all.entry(name).or_default().insert(arity);
    }
    all
}

impl Checker<'_> {
    fn at(&self, position: Position) -> Span {
        self.source.at(position.line().unwrap_or(1), position.position().unwrap_or(1))
    }

    fn declare(&mut self, node: &ASTNode, import: &dyn Fn(&str) -> Result<Arc<Script>>) -> Result<()> {
        match node {
            ASTNode::Stmt(Stmt::Var(parts, ..)) => drop(self.locals.insert(parts.0.name.to_string())),
            ASTNode::Stmt(Stmt::Import(parts, _)) => {
                let span = self.at(parts.0.start_position());
                let Expr::StringConstant(path, _) = &parts.0 else {
                    return Err(
                        error!("an import takes a plain name in quotes, so that it can be checked first").at(span)
                    );
                };
                self.modules.insert(parts.1.name.to_string(), import(path).map_err(|error| error.at(span))?);
            }
            _ => {}
        }
        Ok(())
    }

    /// `parameters` are those of the function that holds `node`, if one does.
    fn inspect(&self, node: &ASTNode, parameters: Option<&[ImmutableString]>) -> Result<()> {
        budget::checkpoint()?;
        let outcome = match node {
            ASTNode::Expr(Expr::Variable(parts, None, _)) if parts.0.is_none() && parts.2.is_empty() => {
                self.variable(&parts.1, parameters)
            }
            ASTNode::Expr(Expr::FnCall(call, position)) | ASTNode::Stmt(Stmt::FnCall(call, position)) => {
                match call.name.as_str() {
                    "**" => self.power(call, *position),
                    _ if !call.namespace.is_empty() => self.qualified(call),
                    _ => self.call(&call.name, call.args.len(), false),
                }
            }
            ASTNode::Expr(Expr::MethodCall(call, _)) => self.call(&call.name, call.args.len() + 1, true),
            _ => Ok(()),
        };
        outcome.map_err(|error| error.at(self.at(node.position())))
    }

    fn variable(&self, name: &str, parameters: Option<&[ImmutableString]>) -> Result<()> {
        if self.constants.contains(name) {
            return Ok(());
        }
        let built_in = CONSTANTS.iter().map(|(name, _)| *name);
        let own = parameters.unwrap_or_default();
        let outer = self.known.variables.iter().filter(|_| parameters.is_none()).chain(&self.known.globals);
        let visible = outer.map(String::as_str).chain(built_in).chain(own.iter().map(|name| name.as_str()));
        let visible: Vec<&str> = visible.collect();
        if visible.contains(&name) || self.scripted.contains_key(name) {
            return Ok(());
        }
        let error = error!("there is no variable `{name}`");
        let outside = declared(self.ast).any(|(other, _)| other == name)
            || self.known.variables.iter().any(|other| other == name);
        let others = visible
            .iter()
            .chain(&self.constants)
            .copied()
            .chain(self.locals.iter().map(String::as_str))
            .filter(|other| *other != name);
        Err(match (name, closest(name, others)) {
            _ if parameters.is_some() && outside => {
                error.help("a function sees only its parameters and constants: pass it in, or declare it with `const`")
            }
            ("np" | "numpy" | "xr", _) => error.help("functions have no prefix here: write sqrt(x), not np.sqrt(x)"),
            ("True" | "False", _) => error.help("write true and false in lower case"),
            (_, Some(guess)) => error.help(format_args!("did you mean `{guess}`?")),
            _ => error.help(format_args!("declare it first, with `let {name} = ...`")),
        })
    }

    /// `arity` counts a method's receiver.
    fn call(&self, name: &str, arity: usize, method: bool) -> Result<()> {
        let native = self.native.get(name);
        let scripted = self.scripted.get(name);
        let takes = |arities: Option<&BTreeSet<usize>>, arity| arities.is_some_and(|arities| arities.contains(&arity));
        let is_operator = !name.starts_with(|c: char| c.is_alphabetic() || c == '_');
        if is_operator
            || KEYWORD_FUNCTIONS.contains(&name)
            || takes(native, arity)
            || takes(scripted, arity - usize::from(method))
        {
            return Ok(());
        }
        if method && takes(scripted, arity) {
            return Err(error!("`{name}` is a script function, which is not called with a dot")
                .help(format_args!("write {name}(x, ...)")));
        }
        if let Some(arities) = scripted.or(native) {
            let error = wrong_arity(name, arities.iter().copied(), arity);
            return Err(reference::usage_of(name).into_iter().filter(|_| scripted.is_none()).fold(error, Error::help));
        }
        let error = error!("there is no function `{name}`");
        if self.native.contains_key(&format!("get${name}")) {
            return Err(error.help(format_args!("it is a property: write .{name} without brackets")));
        }
        let alike = || {
            closest(name, self.native.keys().chain(self.scripted.keys()))
                .map(|guess| format!("did you mean `{guess}`?"))
        };
        // A map's entry may be a function, which only shows when the script runs.
        match reference::also_known_as(name).or_else(alike) {
            _ if method && self.source.text().contains(&format!("{name}:")) => Ok(()),
            Some(help) => Err(error.help(help)),
            None => Err(error),
        }
    }

    fn qualified(&self, call: &FnCallExpr) -> Result<()> {
        let root = call.namespace.root();
        let Some(module) = self.modules.get(root) else {
            return Err(error!("there is no module `{root}` here")
                .help(format_args!("import it first: import \"{root}\" as {root};")));
        };
        if call.namespace.path.len() > 1 {
            return Ok(());
        }
        let public = || {
            module
                .ast
                .iter_functions()
                .filter(|function| function.access == FnAccess::Public && !function.name.contains('$'))
        };
        let arities: BTreeSet<usize> =
            public().filter(|function| function.name == call.name).map(|function| function.params.len()).collect();
        match arities.contains(&call.args.len()) {
            true => Ok(()),
            false if arities.is_empty() => {
                Err(unknown("function", &call.name, public().map(|function| function.name)).within(root))
            }
            false => Err(wrong_arity(&call.name, arities.into_iter(), call.args.len())),
        }
    }

    /// Rhai reads `-x**2` as `(-x)**2`, and numpy as `-(x**2)`.
    fn power(&self, call: &FnCallExpr, operator: Position) -> Result<()> {
        let minus = match &call.args[0] {
            Expr::FnCall(inner, position) if inner.name == "-" && inner.args.len() == 1 => *position,
            Expr::IntegerConstant(..0, position) => *position,
            Expr::FloatConstant(number, position) if number.is_sign_negative() => *position,
            _ => return Ok(()),
        };
        let start = self.at(minus).range().start;
        let end = self.at(operator).range().start;
        let base = self.source.text().get(start..end).unwrap_or_default();
        if !base.starts_with('-') || base.matches(')').count() > base.matches('(').count() {
            return Ok(());
        }
        Err(error!("a minus before a power is ambiguous").help("write -(x ** 2) or (-x) ** 2"))
    }
}

fn wrong_arity(name: &str, arities: impl Iterator<Item = usize>, given: usize) -> Error {
    let counts = listing(arities.map(|arity| arity.to_string()));
    let counts = counts.rsplit_once(", ").map_or(counts.clone(), |(first, last)| format!("{first} or {last}"));
    error!("`{name}` takes {counts} argument{}, not {given}", if counts == "1" { "" } else { "s" })
}
