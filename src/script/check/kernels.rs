//! The functions that are given to `apply` and `reduce`: a warning for each that cannot be compiled.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use rhai::{ASTNode, Dynamic, Expr, FnPtr, ScriptFuncDef, Stmt};

use super::Checker;
use crate::base::Result;
use crate::compile::{self, Written, statements_of, written_closure};

impl Checker<'_> {
    pub(super) fn kernels(&self) -> Result<()> {
        let mut declared = HashMap::<String, Vec<Option<FnPtr>>>::new();
        let mut given = Vec::new();
        self.ast.walk(&mut |path| {
            match &path[path.len() - 1] {
                ASTNode::Stmt(Stmt::Var(parts, ..)) => {
                    declared.entry(parts.0.name.to_string()).or_default().push(closure(&parts.1))
                }
                ASTNode::Expr(Expr::FnCall(call, _)) | ASTNode::Stmt(Stmt::FnCall(call, _))
                    if call.name == "apply" && call.namespace.is_empty() && !self.scripted.contains_key("apply") =>
                {
                    given.extend(call.args.first().map(|function| (function.clone(), None)));
                }
                // The function of an array's own `reduce` has more parameters, or uses `this`.
                ASTNode::Expr(Expr::MethodCall(call, _)) if call.name == "reduce" => {
                    given.extend(call.args.first().map(|function| (function.clone(), Some(1))));
                }
                _ => {}
            }
            true
        });
        if given.is_empty() {
            return Ok(());
        }
        let functions = self.known.earlier.merge(&self.ast.clone_functions_only());
        let home = Rc::new(Written { source: self.source.clone(), functions, modules: self.modules.clone() });
        for (written, wanted) in given {
            let function = match &written {
                Expr::Variable(parts, ..) => match declared.get(parts.1.as_str()) {
                    Some(all) => all[0].clone().filter(|_| all.len() == 1),
                    None => FnPtr::new(parts.1.clone()).ok(),
                },
                _ => closure(&written),
            };
            let Some(function) = function else { continue };
            let definitions: Vec<_> = home.functions.iter_fn_def().filter(|it| it.name == function.fn_name()).collect();
            let arities: Vec<usize> = definitions.iter().map(|it| it.params.len() - function.curry().len()).collect();
            let [arity] = arities[..] else { continue };
            if wanted.is_none_or(|wanted| wanted == arity && !uses_this(definitions[0])) {
                let compiled = compile::compile(home.clone(), &function, arity)?;
                compiled.obstacle.or(compiled.program.err()).into_iter().for_each(compile::warn);
            }
        }
        Ok(())
    }
}

fn uses_this(function: &Arc<ScriptFuncDef>) -> bool {
    let mut lacks_it = |path: &[ASTNode]| !matches!(path.last(), Some(ASTNode::Expr(Expr::ThisPtr(_))));
    !statements_of(function).iter().all(|statement| statement.walk(&mut Vec::new(), &mut lacks_it))
}

/// With `()` for all that it captures.
fn closure(value: &Expr) -> Option<FnPtr> {
    let (mut function, captured) = written_closure(value)?;
    function.set_curry(captured.iter().map(|_| Dynamic::UNIT));
    Some(function)
}
