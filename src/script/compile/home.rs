//! What the names in a function stand for: in a script that is running, or in one that is only read.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use rhai::{AST, Dynamic, FnCallExpr, GlobalRuntimeState, Module, Namespace, RhaiFunc, ScriptFuncDef};

use crate::base::Source;
use crate::engine::outer_constant;
use crate::exports::as_written;
use crate::modules::{Loader, Script};

/// A script function, and where it was written.
pub struct Definition {
    pub function: Arc<ScriptFuncDef>,
    pub home: Rc<dyn Home>,
}

pub trait Home {
    fn source(&self) -> Option<Arc<Source>>;

    fn function(self: Rc<Self>, name: &str, arity: usize) -> Option<Definition>;

    /// The function of a call such as `thermo::dewpoint(...)`.
    fn imported(&self, call: &FnCallExpr) -> Option<Definition>;

    fn constant(&self, namespace: &Namespace, name: &str) -> Option<Dynamic>;

    /// Whether constants and captured variables have their values.
    fn knows_values(&self) -> bool;
}

/// It follows Rhai's own state, so a name means just what it would in a call.
pub struct Running {
    loader: Arc<Loader>,
    global: GlobalRuntimeState,
}

impl Running {
    pub fn new(loader: Arc<Loader>, global: &GlobalRuntimeState) -> Self {
        Self { loader, global: global.clone() }
    }

    fn module(&self, namespace: &Namespace) -> Option<Arc<Module>> {
        let own = self.global.find_import(namespace.root()).and_then(|nth| self.global.get_shared_import(nth));
        own.or_else(|| self.loader.kept(namespace.root()))
    }
}

impl Home for Running {
    fn source(&self) -> Option<Arc<Source>> {
        self.loader.source(self.global.source()?)
    }

    fn function(self: Rc<Self>, name: &str, arity: usize) -> Option<Definition> {
        let mut libraries = self.global.lib.iter().enumerate().rev();
        let (nth, function) = libraries.find_map(|(nth, lib)| Some((nth, lib.get_script_fn(name, arity)?.clone())))?;
        let Some(source) = self.global.lib[nth].id().filter(|id| Some(*id) != self.global.source()) else {
            return Some(Definition { function, home: self });
        };
        // It was handed over by an outer script, whose constants Rhai has put away.
        let mut global = self.global.clone();
        global.lib.truncate(nth + 1);
        global.source = Some(source.into());
        global.constants = None;
        Some(Definition { function, home: Rc::new(Self { loader: self.loader.clone(), global }) })
    }

    fn imported(&self, call: &FnCallExpr) -> Option<Definition> {
        let module = as_written(&*self.module(&call.namespace)?)?;
        let mut alone = self.global.clone();
        alone.truncate_imports(0);
        alone.push_import("", module.clone());
        let (found, _) = alone.get_qualified_fn(call.hashes.native(), false)?;
        let RhaiFunc::Script { fn_def, env } = &*found else { return None };
        let mut global = self.global.clone();
        if let Some(env) = env {
            env.imports.iter().for_each(|(alias, module)| global.push_import(alias.clone(), module.clone()));
            global.lib = env.lib.iter().cloned().collect();
            global.constants.clone_from(&env.constants);
        }
        global.source = global.lib.last().and_then(|own| own.id()).or(module.id()).map(Into::into);
        Some(Definition { function: fn_def.clone(), home: Rc::new(Self { loader: self.loader.clone(), global }) })
    }

    fn constant(&self, namespace: &Namespace, name: &str) -> Option<Dynamic> {
        match &namespace.path[..] {
            [] => outer_constant(name, &self.global),
            [_] if let Some(module) = self.module(namespace) => module.get_var(name),
            [only] if only.name == "global" => outer_constant(name, &self.global),
            _ => None,
        }
    }

    fn knows_values(&self) -> bool {
        true
    }
}

/// For `rhain check`. Every constant is `()`.
pub struct Written {
    pub source: Arc<Source>,
    pub functions: AST,
    pub modules: HashMap<String, Arc<Script>>,
}

impl Home for Written {
    fn source(&self) -> Option<Arc<Source>> {
        Some(self.source.clone())
    }

    fn function(self: Rc<Self>, name: &str, arity: usize) -> Option<Definition> {
        let function = self.functions.iter_fn_def().find(|it| it.name == name && it.params.len() == arity)?.clone();
        Some(Definition { function, home: self })
    }

    fn imported(&self, call: &FnCallExpr) -> Option<Definition> {
        let mut script = self.modules.get(call.namespace.root())?;
        for inner in &call.namespace.path[1..] {
            script = script.modules.get(inner.name.as_str())?;
        }
        let functions = script.ast.clone_functions_only();
        let home = Self { source: script.source.clone(), functions, modules: script.modules.clone() };
        Rc::new(home).function(&call.name, call.args.len())
    }

    fn constant(&self, _: &Namespace, _: &str) -> Option<Dynamic> {
        Some(Dynamic::UNIT)
    }

    fn knows_values(&self) -> bool {
        false
    }
}
