//! Calls of script functions and closures.

use std::rc::Rc;
use std::sync::Arc;

use rhai::{AST, ASTNode, Expr, FnCallExpr, FnPtr, Module, Position, ScriptFuncDef, Stmt};

use super::chains::Subject;
use super::home::Definition;
use super::lower::{Binding, Closure, Lowering, Scope, after};
use crate::base::{Result, error};
use crate::convert::peek;
use crate::lanes::program::{Function, Node};

/// Up to this size of program, each call has its own copy of a function, and so its own types.
const MOST_COPIED_NODES: usize = 5000;

/// Rhai does not export the type of a body, so it is found by a walk.
pub fn statements_of(function: &Arc<ScriptFuncDef>) -> Vec<Stmt> {
    let mut alone = Module::new();
    alone.set_script_fn(function.clone());
    let mut statements = Vec::new();
    AST::new([], alone).walk(&mut |path| {
        if let [ASTNode::Stmt(statement)] = path {
            statements.push((*statement).clone());
        }
        true
    });
    statements
}

/// A closure as it is written: the function, and the variables that it captures.
pub fn written_closure(value: &Expr) -> Option<(FnPtr, &[Expr])> {
    match value {
        Expr::DynamicConstant(value, _) => Some((peek(value)?, &[])),
        Expr::FnCall(call, _) if call.name == "curry" => Some((written_closure(&call.args[0])?.0, &call.args[1..])),
        Expr::FnCall(call, _) if let ("Fn", [Expr::StringConstant(name, _)]) = (call.name.as_str(), &call.args[..]) => {
            Some((FnPtr::new(name.clone()).ok()?, &[]))
        }
        Expr::Stmt(block) if let [Stmt::Share(_), Stmt::Expr(curried)] = block.statements() => written_closure(curried),
        _ => None,
    }
}

impl Closure {
    pub fn definition(&self, arity: usize) -> Option<Definition> {
        self.home.clone().function(&self.name, self.bound.len() + arity)
    }
}

impl Lowering {
    /// Makes `closure` the program's first function.
    pub fn entry(&mut self, closure: &Closure, arity: usize) -> Result<()> {
        if let Some(definition) = closure.definition(arity) {
            return self.function(&definition, &closure.bound).map(drop);
        }
        if let Some(takes) = (0..64).find(|&other| closure.definition(other).is_some()) {
            let error = error!("the function takes {takes} parameter(s), and is given {arity}");
            return Err(self.mistake.insert(error.help("it needs one for each input")).clone());
        }
        // One of rhain's own, as in `Fn("sqrt")`.
        self.program.functions.push(Function::default());
        let code =
            format!("{}({})", closure.name, (0..arity).map(|nth| format!("x{nth}")).collect::<Vec<_>>().join(","));
        let parsed = rhai::Engine::new_raw().compile_expression(code).map_err(|_| error!("this function"))?;
        for nth in 0..arity {
            let variable = self.variable();
            self.scope.names.push((format!("x{nth}").into(), Binding::Variable(variable)));
        }
        let body = self.block(parsed.statements())?;
        self.program.functions[0] = Function { variables: self.variables, body };
        self.program.sources.clear();
        Ok(())
    }

    /// Lowers the body of `definition`, whose parameters stand for `bindings`.
    fn body(&mut self, definition: &Definition, bindings: Vec<Binding>) -> Result<Node> {
        let names = definition.function.params.iter().cloned().zip(bindings).collect();
        let outer = std::mem::replace(
            &mut self.scope,
            Scope { home: definition.home.clone(), names, is_in_loop: false, is_in_function: true },
        );
        let body = self.block(&statements_of(&definition.function));
        self.scope = outer;
        body
    }

    /// Gives the number of a function of the program. Its first parameters are `bound`, and not passed.
    fn function(&mut self, definition: &Definition, bound: &[Binding]) -> Result<usize> {
        let key = Arc::as_ptr(&definition.function);
        if let Some(&(known, is_open)) = self.lowered.get(&key)
            && (is_open || self.nodes > MOST_COPIED_NODES)
        {
            return Ok(known);
        }
        let number = self.program.functions.len();
        self.program.functions.push(Function::default());
        self.lowered.insert(key, (number, true));
        let passed = definition.function.params.len() - bound.len();
        let outer_variables = std::mem::replace(&mut self.variables, passed);
        let outer_written = std::mem::take(&mut self.written);
        let body = self.body(definition, bound.iter().cloned().chain((0..passed).map(Binding::Variable)).collect())?;
        self.program.functions[number] = Function { variables: self.variables, body };
        self.variables = outer_variables;
        self.written = outer_written;
        self.lowered.insert(key, (number, false));
        Ok(number)
    }

    /// The function that `value` is, if that is known.
    pub fn closure(&mut self, value: &Expr) -> Option<Rc<Closure>> {
        let mut binding = |value: &Expr| match value {
            Expr::Variable(parts, ..) => Some(self.look_up(&parts.2, &parts.1)),
            _ => None,
        };
        if let Some(Binding::Closure(closure)) = binding(value) {
            return Some(closure);
        }
        let (function, captured) = written_closure(value)?;
        let bound = captured.iter().map(binding).collect::<Option<_>>()?;
        Some(Rc::new(Closure { home: self.scope.home.clone(), name: function.fn_name().into(), bound }))
    }

    /// The body in place of the call, so that it shares the variables that it has captured.
    fn in_place(
        &mut self,
        definition: &Definition,
        bound: &[Binding],
        given: Vec<Subject>,
        at: Position,
    ) -> Result<Node> {
        let mut steps = Vec::new();
        let mut bindings = bound.to_vec();
        for argument in given {
            let is_no_value = argument.is_no_value();
            bindings.push(match argument {
                Subject::Closure(closure) => Binding::Closure(closure),
                Subject::Outer(text) if is_no_value => text,
                other => {
                    let value = self.node_of(other, at)?;
                    Binding::Variable(self.hold(value, &mut steps))
                }
            });
        }
        Ok(after(steps, Node::Body(self.body(definition, bindings)?.into())))
    }

    pub fn call_closure(&mut self, closure: &Closure, given: Vec<Subject>, position: Position) -> Result<Node> {
        let refusal = |this: &mut Self| this.obstacle("this call", position);
        let definition = closure.definition(given.len()).ok_or_else(|| refusal(self))?;
        self.call_script(&definition, &closure.bound, given, position)
    }

    fn call_script(
        &mut self,
        definition: &Definition,
        bound: &[Binding],
        given: Vec<Subject>,
        at: Position,
    ) -> Result<Node> {
        if !bound.is_empty() || given.iter().any(Subject::is_no_value) {
            return self.in_place(definition, bound, given, at);
        }
        let arguments = given.into_iter().map(|argument| self.node_of(argument, at)).collect::<Result<_>>()?;
        Ok(Node::Call(self.function(definition, &[])?, arguments, self.site(at)))
    }

    /// Rhai reads a variable that is the first argument after all the others.
    pub fn subjects(&mut self, arguments: &[Expr]) -> Result<Vec<Subject>> {
        let (subjects, written) =
            self.watching(|this| arguments.iter().map(|it| this.subject(it)).collect::<Result<Vec<_>>>())?;
        match subjects.first() {
            Some(Subject::Place(place, _, at)) if written.contains(&place.variable) => Err(self.entangled(*at)),
            _ => Ok(subjects),
        }
    }

    pub fn arguments(&mut self, arguments: &[Expr]) -> Result<Vec<Node>> {
        let subjects = self.subjects(arguments)?.into_iter().zip(arguments);
        subjects.map(|(subject, argument)| self.node_of(subject, argument.position())).collect()
    }

    /// Whether `call` is to the function `name` of Rhai or rhain, and not to a script's own.
    pub fn is_native(&self, call: &FnCallExpr, name: &str) -> bool {
        call.name == name
            && call.namespace.is_empty()
            && self.scope.home.clone().function(name, call.args.len()).is_none()
    }

    pub fn call(&mut self, call: &FnCallExpr, position: Position) -> Result<Node> {
        if call.capture_parent_scope {
            return Err(self.obstacle("a call with `!`", position));
        }
        let home = self.scope.home.clone();
        let definition = match call.namespace.is_empty() {
            true => home.function(&call.name, call.args.len()),
            false => Some(home.imported(call).ok_or_else(|| self.obstacle("this call", position))?),
        };
        let Some(definition) = definition else { return self.native(call, position) };
        let given = self.subjects(&call.args)?;
        self.call_script(&definition, &[], given, position)
    }
}
