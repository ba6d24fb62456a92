//! A module as its importers see it.
//!
//! Rhai looks a name up among the functions of all scripts that are running, and remembers what it found by name alone. So a
//! module would call its importer's `mean`, or another module's `helper`. Each exported function therefore starts with
//! only its own script in view, and with nothing remembered.

use std::any::TypeId;
use std::collections::HashSet;
use std::sync::Arc;

use rhai::{
    AST, ASTNode, Array, Caches, Dynamic, EvalContext, Expr, FnAccess, FnPtr, ImmutableString, Map, Module,
    NativeCallContext, Scope, ScriptFuncDef, Stmt,
};

use super::convert::{check_depth, peek};
use super::errors::{Outcome, raise};
use super::function::bind;
use crate::base::{Result, error};

/// A variable that no script can name. It holds the module with its script functions, for the compiler of kernels.
const AS_WRITTEN: &str = "as$written";
/// Rhai finds a native function of any types only if it has no more parameters than this.
const MOST_PARAMETERS: usize = 16;

/// A name, and the number of parameters of the script functions that it can mean: any, if it is not called at once.
type Use = (ImmutableString, Option<usize>);

struct Exporter {
    own: Arc<Module>,
    /// Its functions, and those that they call.
    names: HashSet<Use>,
}

/// `own` is what Rhai made of `ast`.
pub fn exported(own: &Arc<Module>, ast: &AST) -> Result<Module> {
    let mut module = Module::new();
    let mut written = Module::clone(own);
    module.set_id(own.id().unwrap_or_default());
    for (name, value) in own.iter_var() {
        module.set_var(name, value.clone());
    }
    for (alias, inner) in own.iter_sub_modules() {
        module.set_sub_module(alias, inner.clone());
        written.set_sub_module(alias, as_written(inner).unwrap_or_else(|| inner.clone()));
    }
    written.build_index();
    module.set_var(AS_WRITTEN, Arc::new(written));
    let names = ast.iter_fn_def().flat_map(|function| uses(function).into_iter().chain([signature(function)]));
    let exporter = Arc::new(Exporter { own: own.clone(), names: names.collect() });
    for function in ast.iter_fn_def().filter(|function| function.access == FnAccess::Public) {
        if function.params.len() > MOST_PARAMETERS && !function.name.contains('$') {
            let error =
                error!("`{}` has more than {MOST_PARAMETERS} parameters, and cannot be exported", function.name);
            return Err(error.help("pass some in a map, or make it private"));
        }
        let (exporter, name) = (exporter.clone(), function.name.clone());
        let types = vec![TypeId::of::<Dynamic>(); function.params.len()];
        bind(&mut module, &function.name, &types, move |context, args| exporter.call(context, &name, args));
    }
    module.build_index();
    Ok(module)
}

/// The same module, with script functions in place of the native ones that call them.
pub fn as_written(module: &Module) -> Option<Arc<Module>> {
    module.get_var_value(AS_WRITTEN)
}

fn signature(function: &ScriptFuncDef) -> Use {
    (function.name.clone(), Some(function.params.len()))
}

fn functions_of(library: &Arc<Module>) -> Vec<Arc<ScriptFuncDef>> {
    AST::new_from_module(library.clone()).iter_fn_def().cloned().collect()
}

fn uses(function: &Arc<ScriptFuncDef>) -> Vec<Use> {
    let mut alone = Module::new();
    alone.set_script_fn(function.clone());
    let mut found = Vec::new();
    AST::new([], alone).walk(&mut |path| {
        found.extend(match path.last() {
            Some(
                ASTNode::Expr(Expr::FnCall(call, _) | Expr::MethodCall(call, _)) | ASTNode::Stmt(Stmt::FnCall(call, _)),
            ) => match (call.name.as_str(), &call.args[..]) {
                ("Fn", [Expr::StringConstant(name, _)]) => Some((name.clone(), None)),
                _ => call.namespace.is_empty().then(|| (call.name.clone(), Some(call.args.len()))),
            },
            Some(ASTNode::Expr(Expr::DynamicConstant(value, _))) => {
                peek::<FnPtr>(value).map(|it| (it.fn_name().into(), None))
            }
            _ => None,
        });
        true
    });
    found
}

/// Adds the functions that `value` is or holds.
fn find_functions(value: &Dynamic, depth: usize, found: &mut Vec<Use>) -> Result<()> {
    let mut inside = |item: &Dynamic| find_functions(item, check_depth(depth)? + 1, found);
    if let Some(items) = value.read_lock::<Array>() {
        // Long arrays are of numbers, and are passed often.
        return items.iter().filter(|item| !item.is_float() && !item.is_int()).try_for_each(inside);
    }
    if let Some(entries) = value.read_lock::<Map>() {
        return entries.values().try_for_each(inside);
    }
    if let Some(function) = peek::<FnPtr>(value) {
        function.iter_curry().try_for_each(&mut inside)?;
        found.push((function.fn_name().into(), None));
    }
    Ok(())
}

impl Exporter {
    fn call(&self, context: &NativeCallContext, name: &str, args: &mut [&mut Dynamic]) -> Outcome {
        let mut global = context.global_runtime_state().clone();
        let mut passed = Vec::new();
        // Data that nests too deep to look through may hold any function.
        let is_plain = args.iter().all(|arg| find_functions(arg, 0, &mut passed).is_ok()) && passed.is_empty();
        let outcome = if is_plain { Ok(Vec::new()) } else { self.still_needed(&global.lib, passed) };
        let outcome = outcome.map_err(raise).and_then(|libraries| {
            global.lib = libraries.into_iter().chain([self.own.clone()]).collect();
            let (mut caches, mut scope) = (Caches::new(), Scope::new());
            EvalContext::new(context.engine(), &mut global, &mut caches, &mut scope, None)
                .call_fn_raw(name, false, false, args)
        });
        outcome.map_err(|mut failure| {
            failure.set_position(context.call_position());
            failure
        })
    }

    fn knows(&self, function: &ScriptFuncDef) -> bool {
        !function.name.contains('$')
            && [signature(function), (function.name.clone(), None)].iter().any(|it| self.names.contains(it))
    }

    /// What must stay in view of the callers' `libraries`, so that the functions that they have `passed` still run.
    fn still_needed(&self, libraries: &[Arc<Module>], mut passed: Vec<Use>) -> Result<Vec<Arc<Module>>> {
        let others: Vec<&Arc<Module>> = libraries.iter().filter(|library| library.id() != self.own.id()).collect();
        let functions: Vec<_> = others.iter().copied().map(functions_of).collect();
        if !functions.iter().flatten().any(|function| self.knows(function)) {
            return Ok(others.into_iter().cloned().collect());
        }
        let mut needed = vec![Module::new(); others.len()];
        while let Some((name, arity)) = passed.pop() {
            for (needed, all) in needed.iter_mut().zip(&functions) {
                for function in
                    all.iter().filter(|it| it.name == name && arity.is_none_or(|arity| arity == it.params.len()))
                {
                    if self.knows(function) {
                        let module = self.own.id().unwrap_or_default();
                        let error = error!(
                            "a function that is passed to {module} uses `{name}`, which means another function there"
                        );
                        return Err(error.help(format_args!("give your `{name}` another name")));
                    }
                    if needed.get_script_fn(&name, function.params.len()).is_none() {
                        needed.set_script_fn(function.clone());
                        passed.extend(uses(function));
                    }
                }
            }
        }
        let named = |(mut needed, whole): (Module, &Arc<Module>)| {
            needed.set_id(whole.id().unwrap_or_default());
            Arc::new(needed)
        };
        Ok(needed.into_iter().zip(others).map(named).collect())
    }
}
