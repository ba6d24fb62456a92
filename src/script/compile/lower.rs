//! Variables, constants and expressions, from Rhai's tree to a program's.

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use rhai::{Array, Dynamic, Expr, FnPtr, ImmutableString, Map, Namespace, Position, ScriptFuncDef};

use super::home::Home;
use crate::base::{Error, Result, budget, error};
use crate::convert::{check_depth, kind_of, peek, scalar_of};
use crate::lanes::program::{Constant, Node, Pair, Program, Single, Site};

/// Far above any function that a person writes.
const MOST_NODES: usize = 200_000;
/// Running and dropping a tree recurse.
const DEEPEST: usize = 1000;

/// What a name stands for.
#[derive(Clone)]
pub enum Binding {
    Variable(usize),
    /// One that was declared with `const`.
    Fixed(usize),
    Captured(Rc<Captured>),
    Closure(Rc<Closure>),
}

/// A value from outside the function.
pub struct Captured {
    pub value: Dynamic,
    /// Its number among the program's constants, once it is there.
    constant: Cell<Option<usize>>,
}

/// A function that is known before any cell is.
pub struct Closure {
    pub home: Rc<dyn Home>,
    pub name: ImmutableString,
    /// What it has captured. These are its first parameters.
    pub bound: Vec<Binding>,
}

impl Closure {
    pub fn of(home: Rc<dyn Home>, function: &FnPtr) -> Self {
        Self::at_depth(home, function, 0)
    }

    /// A closure can capture itself, so the depth is bounded.
    fn at_depth(home: Rc<dyn Home>, function: &FnPtr, depth: usize) -> Self {
        let bound = function.iter_curry().map(|value| match peek::<FnPtr>(value) {
            Some(inner) if depth < 4 => Binding::Closure(Rc::new(Self::at_depth(home.clone(), &inner, depth + 1))),
            _ => Binding::captured(value.flatten_clone()),
        });
        Self { bound: bound.collect(), name: function.fn_name().into(), home }
    }
}

impl Binding {
    fn captured(value: Dynamic) -> Self {
        Self::Captured(Rc::new(Captured { value, constant: Cell::new(None) }))
    }

    pub fn of(home: &Rc<dyn Home>, value: Dynamic) -> Self {
        match peek::<FnPtr>(&value) {
            Some(function) => Self::Closure(Rc::new(Closure::of(home.clone(), &function))),
            None => Self::captured(value),
        }
    }
}

/// What belongs to the function whose text is being read.
pub struct Scope {
    pub home: Rc<dyn Home>,
    /// The innermost come last.
    pub names: Vec<(ImmutableString, Binding)>,
    pub is_in_loop: bool,
    pub is_in_function: bool,
}

pub struct Lowering {
    pub program: Program,
    pub scope: Scope,
    /// How many the program's function has so far.
    pub variables: usize,
    /// Each variable that it changes, every time.
    pub written: Vec<usize>,
    /// The script functions that have been lowered, with the latest copy of each and whether it is still under way.
    pub lowered: HashMap<*const ScriptFuncDef, (usize, bool)>,
    /// Constants of files, by source, module and name.
    outer: HashMap<String, Binding>,
    pub nodes: usize,
    depth: usize,
    /// Whether `exp`, `log` and powers must have the interpreter's last bit.
    pub is_exact: bool,
    /// The first `print`.
    pub printing: Option<Error>,
    /// What is wrong in the interpreter too.
    pub mistake: Option<Error>,
}

impl Lowering {
    pub fn new(home: Rc<dyn Home>) -> Self {
        Self {
            program: Program::default(),
            scope: Scope { home, names: Vec::new(), is_in_loop: false, is_in_function: false },
            variables: 0,
            written: Vec::new(),
            lowered: HashMap::new(),
            outer: HashMap::new(),
            nodes: 0,
            depth: 0,
            is_exact: false,
            printing: None,
            mistake: None,
        }
    }

    pub fn site(&mut self, position: Position) -> Site {
        let sources = &mut self.program.sources;
        let source = self.scope.home.source().map_or(usize::MAX, |source| {
            sources.iter().position(|known| Arc::ptr_eq(known, &source)).unwrap_or_else(|| {
                sources.push(source);
                sources.len() - 1
            })
        });
        let [line, column] = [position.line(), position.position()].map(|number| number.unwrap_or(1) as u32);
        Site { source: source as u32, line, column }
    }

    pub fn obstacle(&mut self, what: impl std::fmt::Display, position: Position) -> Error {
        let site = self.site(position);
        Error::new(what).at(self.program.span(site))
    }

    /// Counts one more node, and lowers what is inside it.
    pub fn nested<T>(&mut self, position: Position, inside: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.nodes += 1;
        if self.nodes > MOST_NODES || self.depth >= DEEPEST {
            return Err(self.obstacle("so large a function", position));
        }
        if self.nodes.is_multiple_of(1024) {
            budget::checkpoint()?;
        }
        self.depth += 1;
        let lowered = inside(self);
        self.depth -= 1;
        lowered
    }

    /// Also gives the variables from before that `work` changes.
    pub fn watching<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, Vec<usize>)> {
        let known = self.variables;
        let start = self.written.len();
        let lowered = work(self)?;
        Ok((lowered, self.written[start..].iter().copied().filter(|&variable| variable < known).collect()))
    }

    pub fn variable(&mut self) -> usize {
        self.variables += 1;
        self.variables - 1
    }

    /// A variable without a name, which a step in `steps` sets to `value`.
    pub fn hold(&mut self, value: Node, steps: &mut Vec<Node>) -> usize {
        let variable = self.variable();
        steps.push(Node::Let(variable, value.into()));
        variable
    }

    pub fn constant(&mut self, constant: Constant) -> Node {
        self.program.constants.push(constant);
        Node::Constant(self.program.constants.len() - 1)
    }

    pub fn int(&mut self, number: i64) -> Node {
        self.constant(Constant::Int(number))
    }

    pub fn flag(&mut self, flag: bool) -> Node {
        self.constant(Constant::Flag(flag))
    }

    pub fn look_up(&mut self, namespace: &Namespace, name: &ImmutableString) -> Binding {
        let own = self.scope.names.iter().rev().find(|(own, _)| own == name && namespace.is_empty());
        if let Some((_, binding)) = own {
            return binding.clone();
        }
        let home = &self.scope.home;
        let key = format!("{} {namespace} {name}", home.source().as_deref().map_or("", |source| source.name()));
        let outer = self.outer.entry(key).or_insert_with(|| match home.constant(namespace, name) {
            Some(value) => Binding::of(home, value),
            None => Binding::Closure(Rc::new(Closure { home: home.clone(), name: name.clone(), bound: Vec::new() })),
        });
        outer.clone()
    }

    pub fn value_of(&mut self, binding: &Binding, position: Position) -> Result<Node> {
        let captured = match binding {
            Binding::Variable(variable) | Binding::Fixed(variable) => return Ok(Node::Variable(*variable)),
            Binding::Closure(_) => return Err(self.obstacle("a function that is kept as a value", position)),
            Binding::Captured(captured) => captured,
        };
        if let Some(known) = captured.constant.get() {
            return Ok(Node::Constant(known));
        }
        match constant_of(&captured.value, 0)? {
            Constant::Text(_) => Err(self.obstacle("text", position)),
            Constant::Other(what) if &*what == "a field" || &*what == "a dataset" => {
                Err(self.obstacle(what, position).help("put a field among the inputs, or capture its values()"))
            }
            Constant::Other(what) => Err(self.obstacle(what, position)),
            constant => {
                captured.constant.set(Some(self.program.constants.len()));
                Ok(self.constant(constant))
            }
        }
    }

    pub fn expression(&mut self, expression: &Expr) -> Result<Node> {
        let position = expression.position();
        self.nested(position, |this| {
            Ok(match expression {
                _ if asks_for_a_field(expression) => this.flag(false),
                Expr::Unit(_) => Node::Unit,
                Expr::BoolConstant(flag, _) => this.flag(*flag),
                Expr::IntegerConstant(number, _) => this.int(*number),
                Expr::FloatConstant(number, _) => this.constant(Constant::float(**number)),
                Expr::DynamicConstant(value, _) => {
                    this.value_of(&Binding::of(&this.scope.home, (**value).clone()), position)?
                }
                Expr::Variable(parts, ..) => {
                    let binding = this.look_up(&parts.2, &parts.1);
                    this.value_of(&binding, position)?
                }
                Expr::Array(items, _) => {
                    Node::Array(items.iter().map(|item| this.expression(item)).collect::<Result<_>>()?)
                }
                Expr::Map(entries, _) => {
                    let entries =
                        entries.0.iter().map(|(key, item)| Ok((key.name.as_str().into(), this.expression(item)?)));
                    Node::Map(entries.collect::<Result<_>>()?)
                }
                Expr::Stmt(block) => this.block(block.statements())?,
                Expr::FnCall(call, _) => this.call(call, position)?,
                Expr::Dot(..) | Expr::Index(..) => this.chain(expression)?,
                Expr::And(operands, _) => this.short_circuit(operands, false)?,
                Expr::Or(operands, _) => this.short_circuit(operands, true)?,
                Expr::Coalesce(operands, _) => this.first_present(operands)?,
                Expr::StringConstant(..) | Expr::CharConstant(..) | Expr::InterpolatedString(..) => {
                    return Err(this.obstacle("text", position));
                }
                Expr::ThisPtr(_) => return Err(this.obstacle("`this`", position)),
                _ => return Err(this.obstacle("this expression", position)),
            })
        })
    }

    /// `&&`, or `||` if the first operand that is true `settles` it.
    fn short_circuit(&mut self, operands: &[Expr], settles: bool) -> Result<Node> {
        let site = self.site(operands[0].position());
        let first = self.expression(&operands[0])?;
        if operands.len() == 1 {
            return Ok(single(Single::AsFlag, first, site));
        }
        let rest = self.nested(operands[1].position(), |this| this.short_circuit(&operands[1..], settles))?;
        let settled = self.flag(settles);
        Ok(if settles { branch(first, settled, rest, site) } else { branch(first, rest, settled, site) })
    }

    fn first_present(&mut self, operands: &[Expr]) -> Result<Node> {
        let first = self.expression(&operands[0])?;
        if operands.len() == 1 {
            return Ok(first);
        }
        let rest = self.nested(operands[1].position(), |this| this.first_present(&operands[1..]))?;
        Ok(Node::Either([first, rest].into()))
    }
}

/// Functions that take numbers and fields alike start with `type_of(x) == "Field"`, which here is never so.
pub fn asks_for_a_field(condition: &Expr) -> bool {
    match condition {
        Expr::And(all, _) => asks_for_a_field(&all[0]),
        Expr::FnCall(call, _)
            if let ("==", [Expr::FnCall(of, _), Expr::StringConstant(kind, _)]) =
                (call.name.as_str(), &call.args[..]) =>
        {
            of.name == "type_of" && matches!(of.args[..], [Expr::Variable(..)]) && kind == "Field"
        }
        _ => false,
    }
}

pub fn single(op: Single, operand: Node, site: Site) -> Node {
    Node::Single(op, operand.into(), site)
}

pub fn pair(op: Pair, a: Node, b: Node, site: Site) -> Node {
    Node::Pair(op, [a, b].into(), site)
}

pub fn branch(condition: Node, yes: Node, no: Node, site: Site) -> Node {
    Node::If([condition, yes, no].into(), site)
}

/// `steps`, and then `last`, which gives the value.
pub fn after(mut steps: Vec<Node>, last: Node) -> Node {
    if steps.is_empty() {
        return last;
    }
    steps.push(last);
    Node::Block(steps)
}

pub fn constant_of(value: &Dynamic, depth: usize) -> Result<Constant> {
    check_depth(depth)?;
    if let Some(items) = value.read_lock::<Array>() {
        return items.iter().map(|item| constant_of(item, depth + 1)).collect::<Result<_>>().map(Constant::Array);
    }
    if let Some(entries) = value.read_lock::<Map>() {
        let entries = entries.iter().map(|(key, item)| Ok((key.as_str().into(), constant_of(item, depth + 1)?)));
        return entries.collect::<Result<_>>().map(Constant::Map);
    }
    Ok(match scalar_of(value) {
        Some(scalar) => scalar.into(),
        None if value.is_unit() => Constant::Unit,
        None => Constant::Other(kind_of(value).into()),
    })
}

pub fn read_only() -> Error {
    error!("a function that is applied to cells cannot change what it has captured")
        .help("change a copy, made with `let`, and give what you need as the result")
}
