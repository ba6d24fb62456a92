//! Loops and calls at the top level of a script, which run compiled if they work on plain numbers.
//!
//! Nothing changes until a compiled run has ended well. After any other end the interpreter does the work from the
//! start, so values and errors are its own.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rhai::{
    AST, ASTNode, CustomExpr, Dynamic, Engine, EvalContext, Expr, Expression, ImmutableString, Module, Namespace,
    Position, Stmt, StmtBlock,
};

use super::home::{Home, Running};
use super::interpreted::dynamic;
use super::lower::{Binding, Lowering, after, constant_of};
use crate::base::budget::{self, Limits};
use crate::base::{Result, bail, error};
use crate::convert::peek;
use crate::errors::{Outcome, raise};
use crate::lanes::program::{Constant, Function, Node};
use crate::modules::Loader;

/// No script can spell these names.
const SYNTAX: &str = "shortcut$";
const ARGUMENT: &str = "argument$";

struct Shortcut {
    statement: Stmt,
    /// It ends when compiling fails, or takes longer than the work.
    is_open: AtomicBool,
}

pub fn register(engine: &mut Engine) {
    engine.register_custom_syntax_with_state_raw(SYNTAX, |_, _, _| Ok(None), false, run);
}

pub fn added_to(ast: AST) -> AST {
    let functions: BTreeSet<&str> = ast.iter_functions().map(|function| function.name).collect();
    let mut statements = ast.statements().to_vec();
    statements.iter_mut().for_each(|statement| in_statement(statement, &functions));
    let mut changed = AST::new(statements, Module::new());
    changed.combine(ast.clone_functions_only()).set_source(ast.source().unwrap_or_default());
    changed
}

/// `parts` are the arguments to work out first, and then what the interpreter does in place of `statement`.
fn shortcut(statement: Stmt, parts: Vec<Expr>, position: Position) -> Expr {
    let custom = CustomExpr {
        inputs: parts.into(),
        tokens: [ImmutableString::from(SYNTAX)].into_iter().collect(),
        state: Dynamic::from(Arc::new(Shortcut { statement, is_open: true.into() })),
        scope_may_be_changed: false,
        self_terminated: true,
    };
    Expr::Custom(custom.into(), position)
}

fn in_block(block: &mut StmtBlock, functions: &BTreeSet<&str>) {
    block.statements_mut().iter_mut().for_each(|statement| in_statement(statement, functions));
}

fn in_statement(statement: &mut Stmt, functions: &BTreeSet<&str>) {
    let position = statement.position();
    let as_written = matches!(statement, Stmt::While(..) | Stmt::Do(..) | Stmt::For(..)).then(|| statement.clone());
    match statement {
        Stmt::While(flow, _) | Stmt::Do(flow, ..) => in_block(&mut flow.body, functions),
        Stmt::For(parts, _) => in_block(&mut parts.2.body, functions),
        Stmt::If(flow, _) => {
            [&mut flow.body, &mut flow.branch].into_iter().for_each(|block| in_block(block, functions))
        }
        Stmt::Block(block) => in_block(block, functions),
        Stmt::Var(parts, ..) => in_expression(&mut parts.1, functions),
        Stmt::Assignment(parts) => in_expression(&mut parts.1.rhs, functions),
        Stmt::Expr(expression) => in_expression(expression, functions),
        _ => {}
    }
    if let Some(as_written) = as_written {
        let block = Expr::Stmt(StmtBlock::new([statement.take()], position, Position::NONE).into());
        *statement = Stmt::Expr(shortcut(as_written, vec![block], position).into());
    }
}

fn in_expression(expression: &mut Expr, functions: &BTreeSet<&str>) {
    match expression {
        Expr::Dot(chain, ..) | Expr::Index(chain, ..) => in_expression(&mut chain.lhs, functions),
        Expr::Stmt(block) => in_block(block, functions),
        Expr::FnCall(call, position) => {
            call.args.iter_mut().for_each(|argument| in_expression(argument, functions));
            let is_scripted = !call.namespace.is_empty() || functions.contains(call.name.as_str());
            if !is_scripted || call.capture_parent_scope {
                return;
            }
            // Arguments such as `rain.values()` are for the interpreter, which hands them over as variables.
            let position = *position;
            let mut parts = Vec::new();
            for (nth, argument) in call.args.iter_mut().enumerate() {
                *argument = match argument.take() {
                    // Rhai reads this one last.
                    Expr::Variable(own, _, at) if nth == 0 => {
                        Expr::Variable((None, own.1, own.2, own.3).into(), None, at)
                    }
                    computed => {
                        let name = format!("{ARGUMENT}{}", parts.len()).into();
                        parts.push(computed);
                        Expr::Variable((None, name, Namespace::NONE, 0).into(), None, position)
                    }
                };
            }
            parts.push(expression.clone());
            *expression = shortcut(Stmt::Expr(expression.take().into()), parts, position);
        }
        _ => {}
    }
}

fn run(context: &mut EvalContext, parts: &[Expression], state: &Dynamic) -> Outcome {
    let (Some(shortcut), Some((interpreted, arguments))) = (peek::<Arc<Shortcut>>(state), parts.split_last()) else {
        return Err(raise(error!("internal error: a shortcut has lost its code")));
    };
    let arguments: Vec<Dynamic> =
        arguments.iter().map(|part| context.eval_expression_tree(part)).collect::<Outcome<_>>()?;
    let known = context.scope().len();
    for (nth, argument) in arguments.into_iter().enumerate() {
        context.scope_mut().push_dynamic(format!("{ARGUMENT}{nth}"), argument.flatten());
    }
    let limits = || Limits { memory: budget::room() / 2, ..Limits::run(None) };
    let is_open = shortcut.is_open.swap(false, Ordering::Relaxed);
    let outcome = match is_open.then(|| budget::spend(limits(), || shortcut.take(context))) {
        Some(Ok(values)) => Ok(hand_back(context, values)),
        Some(Err(stop)) if budget::checkpoint().is_err() => Err(raise(stop)),
        _ => context.eval_expression_tree(interpreted),
    };
    context.scope_mut().rewind(known);
    outcome
}

/// The value of a statement, and those of the variables that it has changed.
type Values = (Dynamic, Vec<(ImmutableString, Dynamic)>);

fn hand_back(context: &mut EvalContext, (value, changed): Values) -> Dynamic {
    for (name, new) in changed {
        context.scope_mut().get_mut(&name).into_iter().for_each(|variable| *variable = new.clone());
    }
    value
}

impl Shortcut {
    fn names(&self) -> BTreeSet<ImmutableString> {
        let mut names = BTreeSet::new();
        self.statement.walk(&mut Vec::new(), &mut |path| {
            if let Some(ASTNode::Expr(Expr::Variable(parts, ..))) = path.last() {
                names.insert(parts.1.clone());
            }
            true
        });
        names
    }

    fn take(&self, context: &EvalContext) -> Result<Values> {
        let loader = peek::<Arc<Loader>>(context.tag()).ok_or_else(|| error!("the engine has no scripts"))?;
        let home: Rc<dyn Home> = Rc::new(Running::new(loader, context.global_runtime_state()));
        let mut lowering = Lowering::new(home.clone());
        lowering.is_exact = true;
        lowering.program.functions.push(Function::default());
        let mut steps = Vec::new();
        let mut variables = Vec::new();
        for name in self.names() {
            let Some(value) = context.scope().get(&name) else { continue };
            // A variable that a closure shares is read-only here, as the closure has a copy of it.
            let binding = match constant_of(value, 0)? {
                Constant::Text(_) | Constant::Other(_) => Binding::of(&home, value.flatten_clone()),
                _ if value.is_shared() || value.is_read_only() => Binding::of(&home, value.flatten_clone()),
                constant => {
                    let value = lowering.constant(constant);
                    let variable = lowering.hold(value, &mut steps);
                    variables.push((name.clone(), variable));
                    Binding::Variable(variable)
                }
            };
            lowering.scope.names.push((name, binding));
        }
        let value = lowering.block(std::slice::from_ref(&self.statement))?;
        lowering.printing.map_or(Ok(()), Err)?;
        variables.retain(|(_, variable)| lowering.written.contains(variable));
        let changed = variables.iter().map(|(name, variable)| (name.as_str().into(), Node::Variable(*variable)));
        let all = Node::Map([(SYNTAX.into(), value)].into_iter().chain(changed).collect());
        lowering.program.functions[0] = Function { variables: lowering.variables, body: after(steps, all) };
        let (Constant::Map(all), turns) = lowering.program.value()? else { bail!("the program gave no map") };
        let cost_in_turns = lowering.program.captured() / 4 + 5 * lowering.nodes;
        self.is_open.store(turns > cost_in_turns, Ordering::Relaxed);
        Ok((
            dynamic(&all[0].1),
            variables.into_iter().zip(&all[1..]).map(|((name, _), (_, new))| (name, dynamic(new))).collect(),
        ))
    }
}
