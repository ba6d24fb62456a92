//! The one way to name an extension: `hooks.p90` is the function `p90` in `hooks.rhai`.

use std::sync::Arc;

use rhai::{Caches, Dynamic, EvalAltResult, EvalContext, FnAccess, Module, Scope};

use super::convert::FromScript;
use super::engine::Scripts;
use super::errors;
use super::essence::Essence;
use super::host::Host;
use super::modules::{Loader, Script};
use crate::base::budget::{self, Limits};
use crate::base::{Result, Source, Span, Within, bail, error, pool, unknown};

/// A whole module, whose top level has run.
#[derive(Clone)]
pub struct Plugin {
    scripts: Arc<Scripts>,
    script: Arc<Script>,
    module: Arc<Module>,
}

/// A script function that native code calls.
#[derive(Clone)]
pub struct Hook {
    plugin: Plugin,
    /// As the user wrote it.
    name: String,
    function: String,
    arity: usize,
    definition: Option<Span>,
    limits: Limits,
    /// Whether a failure shows its name and lines.
    shows_code: bool,
}

impl Scripts {
    /// The module with a dotted name such as `sources.chirps`, or at a path that ends in `.rhai`.
    pub fn plugin(self: &Arc<Self>, name: &str) -> Result<Plugin> {
        let path = if name.ends_with(".rhai") { name.to_owned() } else { name.replace('.', "/") };
        self.loaded(self.loader.import(&self.engine.read(), "", &path)?)
    }

    /// A function with this `body`, which stands for what the user wrote as `name`.
    pub(super) fn generated(self: &Arc<Self>, name: &str, body: &str, parameters: &[&str]) -> Result<Hook> {
        let script =
            Loader::generated(&self.engine.read(), &format!("fn run({}) {{ {body} }}", parameters.join(", ")))?;
        Ok(Hook { name: format!("`{name}`"), definition: None, ..self.loaded(script)?.require("run", parameters)? })
    }

    fn loaded(self: &Arc<Self>, script: Arc<Script>) -> Result<Plugin> {
        let load = || pool::guarded(|| self.loader.load(&self.engine.read(), &script));
        let module = Host::nothing().serve(|| budget::spend(self.hook_limits, load)).within(|| script.source.name())?;
        Ok(Plugin { scripts: self.clone(), script, module })
    }

    /// The function with a dotted name, which may take any leading part of `parameters`.
    pub fn hook(self: &Arc<Self>, name: &str, parameters: &[&str]) -> Result<Hook> {
        let Some((module, function)) =
            name.rsplit_once('.').filter(|(module, function)| !module.is_empty() && !function.is_empty())
        else {
            return Err(error!("`{name}` does not name a script function")
                .help("write module.function, as in hooks.p90 for `fn p90` in hooks.rhai"));
        };
        Ok(Hook { name: name.to_owned(), ..self.plugin(module)?.require(function, parameters)? })
    }
}

impl Plugin {
    pub fn source(&self) -> &Arc<Source> {
        &self.script.source
    }

    pub fn is_built_in(&self) -> bool {
        super::stdlib::holds(self.source())
    }

    /// The code that its functions `entries` can reach.
    pub fn essence(&self, entries: &[&str]) -> Result<Essence> {
        Essence::of(&self.scripts.loader, &self.script, entries)
    }

    /// The text of the `//!` comments.
    pub fn doc(&self) -> String {
        super::reference::comment_text(self.script.ast.doc().lines())
    }

    pub fn functions(&self) -> impl Iterator<Item = &str> {
        let public = self.script.ast.iter_functions().filter(|function| function.access == FnAccess::Public);
        public.map(|function| function.name).filter(|name| !name.contains('$'))
    }

    pub fn constant<T: FromScript>(&self, name: &str) -> Result<Option<T>> {
        let value = self.module.get_var(name).map(|value| T::from_script(&value));
        value.transpose().within(|| format!("{name} in {}", self.source().name()))
    }

    pub fn require(&self, name: &str, parameters: &[&str]) -> Result<Hook> {
        self.function(name, parameters)?
            .ok_or_else(|| unknown("function", name, self.functions()).within(self.source().name()))
    }

    /// Of several with one name, the one that takes the most of `parameters`.
    pub fn function(&self, name: &str, parameters: &[&str]) -> Result<Option<Hook>> {
        let named = || {
            self.script
                .ast
                .iter_fn_def()
                .filter(|function| function.name == name && function.access == FnAccess::Public)
        };
        let fitting = named().filter(|function| function.params.len() <= parameters.len());
        let Some(found) = fitting.max_by_key(|function| function.params.len()).or_else(|| named().next()) else {
            return Ok(None);
        };
        let definition = self.source().at(found.body.start_position().line().unwrap_or(1), 1);
        if found.params.len() > parameters.len() {
            let error = error!("`{name}` takes {} parameters, and is given {}", found.params.len(), parameters.len());
            return Err(error
                .help(format_args!("write fn {name}({}); trailing ones may be left off", parameters.join(", ")))
                .at(definition));
        }
        let name = name.to_owned();
        let limits = self.scripts.hook_limits;
        Ok(Some(Hook {
            plugin: self.clone(),
            function: name.clone(),
            name,
            arity: found.params.len(),
            definition: Some(definition),
            limits,
            shows_code: true,
        }))
    }
}

impl Hook {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The code that it can reach.
    pub fn essence(&self) -> Result<Essence> {
        self.plugin.essence(&[&self.function])
    }

    /// How many parameters it takes. Later ones need not be made.
    pub fn arity(&self) -> usize {
        self.arity
    }

    /// The same hook with more time, for work that waits on files or servers.
    pub fn patient(self) -> Self {
        Self { limits: self.limits.patient(), ..self }
    }

    pub fn is_built_in(&self) -> bool {
        self.plugin.is_built_in()
    }

    /// The same hook as a part of rhain, if it is built in: its user never wrote those lines.
    pub fn into_product(self) -> Self {
        Self { shows_code: !self.is_built_in(), ..self }
    }

    /// Calls it under its budget. `read` takes the result, under the same budget, since a result may be lazy.
    pub fn call<T>(
        &self,
        host: &Arc<Host>,
        mut args: Vec<Dynamic>,
        read: impl FnOnce(&Dynamic) -> Result<T>,
    ) -> Result<T> {
        let Scripts { engine, loader, .. } = &*self.plugin.scripts;
        let run = || {
            if args.len() < self.arity {
                bail!("it takes {} parameters, and is given {}", self.arity, args.len());
            }
            let engine = &*engine.read();
            let mut global = engine.new_global_runtime_state();
            let mut caches = Caches::new();
            let mut scope = Scope::new();
            global.lib.push(self.plugin.module.clone());
            let mut context = EvalContext::new(engine, &mut global, &mut caches, &mut scope, None);
            let mut args: Vec<&mut Dynamic> = args.iter_mut().take(self.arity).collect();
            let result = match context.call_fn_raw(&self.function, false, false, &mut args).map_err(|failure| *failure)
            {
                Ok(result) | Err(EvalAltResult::Exit(result, _)) => result,
                Err(failure) => return Err(errors::explain(failure, None, loader)),
            };
            read(&result.flatten()).within(|| "its result")
        };
        let outcome = host.serve(|| budget::spend(self.limits, || pool::guarded(run)));
        outcome.map_err(|error| {
            if !self.shows_code {
                return error.without_spans();
            }
            if error.span().is_some() { error } else { error.at(self.definition.clone()) }.within(&self.name)
        })
    }
}
