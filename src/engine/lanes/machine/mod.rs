//! Runs a program for a batch of lanes.

mod control;
mod pausing;

use std::fmt::Write;
use std::rc::Rc;

pub use pausing::Paused;

use super::mask::Mask;
use super::meter::tick;
use super::path::{self, Path};
use super::program::{Edit, Key, Name, Node, Pair, Place, Program, Single, Site};
use super::reach::Reach;
use super::value::{Merged, Value};
use super::{arithmetic, arrays, series};
use crate::base::{Error, Result};
use crate::kernel::{Reduction, Special};

/// Why a node has no value.
enum Halt {
    /// Every lane has gone elsewhere, by `break`, `continue` or `return`.
    Left,
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

type Flow<T = Value> = Result<T, Halt>;

/// The lanes that have left a loop or a function, and their values.
#[derive(Clone)]
struct Exit {
    lanes: Mask,
    value: Merged,
    /// Of a loop, those that wait for its next turn.
    waiting: Mask,
}

impl Exit {
    fn new(like: &Mask) -> Self {
        Self { lanes: like.none(), value: Merged::default(), waiting: like.none() }
    }

    fn add(&mut self, lanes: &Mask, value: Value) -> Result<()> {
        self.lanes = self.lanes | *lanes;
        self.value.add(lanes, value)
    }
}

#[derive(Clone)]
struct Variable {
    value: Value,
    /// The lanes that declared it. A change in all of them has no others to keep.
    owners: Mask,
}

pub struct Machine<'a> {
    program: &'a Program,
    constants: Vec<Value>,
    /// The lanes that run the node at hand.
    active: Mask,
    /// Those of every function that has been called. The innermost has the ones from `base` on.
    variables: Vec<Variable>,
    base: usize,
    depth: usize,
    /// Indexes and arguments that wait to be used.
    stack: Vec<Value>,
    looping: Exit,
    returning: Exit,
    /// Those of all loops so far.
    pub turns: usize,
}

impl<'a> Machine<'a> {
    pub fn new(program: &'a Program) -> Self {
        let active = Mask::first(0);
        Self {
            program,
            constants: program.constants.iter().map(Value::from).collect(),
            active,
            variables: Vec::new(),
            base: 0,
            depth: 0,
            stack: Vec::new(),
            looping: Exit::new(&active),
            returning: Exit::new(&active),
            turns: 0,
        }
    }

    /// The program's value in the lanes `on`, of which there is at least one.
    pub fn run(&mut self, arguments: Vec<Value>, on: &Mask) -> Result<Value> {
        self.active = *on;
        self.stack = arguments;
        match self.enter(0, 0) {
            Ok(value) => Ok(value),
            Err(Halt::Left) => Ok(Value::Unit),
            Err(Halt::Failed(error)) => {
                self.looping = Exit::new(on);
                self.stack.clear();
                Err(error)
            }
        }
    }

    #[inline]
    fn at<T>(&self, site: &Site, outcome: Result<T>) -> Flow<T> {
        outcome.map_err(|error| self.blame(site, error))
    }

    #[cold]
    fn blame(&self, site: &Site, error: Error) -> Halt {
        Halt::Failed(error.at(self.program.span(*site)))
    }

    /// The value of a variable or a constant.
    #[inline(always)]
    fn at_hand(&self, node: &Node) -> &Value {
        match node {
            Node::Variable(variable) => &self.variables[self.base + variable].value,
            Node::Constant(nth) => &self.constants[*nth],
            _ => &Value::Unit,
        }
    }

    /// Like `eval`, with no call for the simplest nodes.
    #[inline(always)]
    fn operand(&mut self, node: &Node) -> Flow {
        match node {
            Node::Unit | Node::Variable(_) | Node::Constant(_) => Ok(self.at_hand(node).clone()),
            _ => self.eval(node),
        }
    }

    fn eval(&mut self, node: &Node) -> Flow {
        match node {
            Node::Unit | Node::Variable(_) | Node::Constant(_) => Ok(self.at_hand(node).clone()),
            Node::Array(items) => self.array(items),
            Node::Map(entries) => self.map(entries),
            Node::Read(place, site) => self.read(place, site),
            Node::Single(op, operand, site) => self.single(*op, operand, site),
            Node::Pair(op, operands, site) => self.pair(*op, operands, site),
            Node::Special(function, operands, site) => self.special(*function, operands, site),
            Node::Reduce(reduction, operands, site) => self.reduce(*reduction, operands, site),
            Node::Extract(operands, site) => self.extract(operands, site),
            Node::Let(variable, value) => self.start(*variable, value),
            Node::Assign(place, op, value, site) => self.assign(place, *op, value, site),
            Node::Edit(place, edit, arguments, site) => self.edit(place, *edit, arguments, site),
            Node::Block(nodes) => self.block(nodes),
            Node::If(parts, site) => self.branch(parts, site),
            Node::Either(parts) => self.either(parts),
            Node::Loop(body, site) => self.repeat(body, site, |_| Ok(())),
            Node::For(variable, parts, site) => self.count(*variable, parts, site),
            Node::Break(value) => self.leave(value, |machine| &mut machine.looping),
            Node::Continue => {
                self.looping.waiting = self.looping.waiting | self.active;
                self.active = self.active.none();
                Err(Halt::Left)
            }
            Node::Call(function, arguments, site) => self.call(*function, arguments, site),
            Node::Body(body) => self.body(body),
            Node::Return(value) => self.leave(value, |machine| &mut machine.returning),
            Node::Throw(pieces, site) => self.throw(pieces, site),
        }
    }

    #[inline(never)]
    fn special(&mut self, function: Special, operands: &[Node; 3], site: &Site) -> Flow {
        let operands = self.all(operands)?;
        self.at(site, arithmetic::special(function, &operands, &self.active))
    }

    #[inline(never)]
    fn reduce(&mut self, reduction: Reduction, operands: &[Node; 2], site: &Site) -> Flow {
        let [array, setting] = self.all(operands)?;
        self.at(site, series::reduce(reduction, &array, &setting, &self.active))
    }

    #[inline(never)]
    fn extract(&mut self, operands: &[Node; 3], site: &Site) -> Flow {
        let [array, start, count] = self.all(operands)?;
        self.at(site, arrays::extract(&array, &start, &count, &self.active))
    }

    #[inline(never)]
    fn start(&mut self, variable: usize, value: &Node) -> Flow {
        let value = self.operand(value)?;
        self.declare(variable, value);
        Ok(Value::Unit)
    }

    #[inline]
    fn declare(&mut self, variable: usize, value: Value) {
        self.variables[self.base + variable] = Variable { value, owners: self.active };
    }

    fn all<const N: usize>(&mut self, nodes: &[Node; N]) -> Flow<[Value; N]> {
        let mut values = [const { Value::Unit }; N];
        for (value, node) in values.iter_mut().zip(nodes) {
            *value = self.eval(node)?;
        }
        Ok(values)
    }

    /// Puts the values of `nodes` on the stack, and gives where they start.
    #[inline]
    fn stacked<'n>(&mut self, nodes: impl Iterator<Item = &'n Node>) -> Flow<usize> {
        let start = self.stack.len();
        for node in nodes {
            match self.operand(node) {
                Ok(value) => self.stack.push(value),
                Err(halt) => {
                    self.stack.truncate(start);
                    return Err(halt);
                }
            }
        }
        Ok(start)
    }

    #[inline(never)]
    fn array(&mut self, items: &[Node]) -> Flow {
        Ok(items.iter().map(|item| self.operand(item)).collect::<Flow<Vec<_>>>()?.into())
    }

    #[inline(never)]
    fn map(&mut self, entries: &[(Name, Node)]) -> Flow {
        let entries = entries.iter().map(|(key, item)| Ok((key.clone(), self.operand(item)?)));
        Ok(Value::Map(Rc::new(entries.collect::<Flow<_>>()?)))
    }

    #[inline(never)]
    fn block(&mut self, nodes: &[Node]) -> Flow {
        let Some((last, earlier)) = nodes.split_last() else { return Ok(Value::Unit) };
        tick(nodes.len())?;
        for node in earlier {
            self.eval(node)?;
        }
        self.operand(last)
    }

    #[inline(never)]
    fn single(&mut self, op: Single, operand: &Node, site: &Site) -> Flow {
        let operand = self.operand(operand)?;
        self.at(site, arithmetic::single(op, &operand, &self.active))
    }

    #[inline(never)]
    fn pair(&mut self, op: Pair, [a, b]: &[Node; 2], site: &Site) -> Flow {
        let is_at_hand = |node: &Node| matches!(node, Node::Variable(_) | Node::Constant(_));
        let outcome = match (is_at_hand(a), is_at_hand(b)) {
            (true, true) => arithmetic::pair(op, self.at_hand(a), self.at_hand(b), &self.active),
            (true, false) => {
                let mut b = self.eval(b)?;
                if arithmetic::in_place::<true>(op, &mut b, self.at_hand(a)) {
                    return Ok(b);
                }
                arithmetic::pair(op, self.at_hand(a), &b, &self.active)
            }
            (false, is_at_hand) => {
                let mut a = self.eval(a)?;
                let computed;
                let b = if is_at_hand {
                    self.at_hand(b)
                } else {
                    computed = self.eval(b)?;
                    &computed
                };
                if arithmetic::in_place::<false>(op, &mut a, b) {
                    return Ok(a);
                }
                arithmetic::pair(op, &a, b, &self.active)
            }
        };
        self.at(site, outcome)
    }

    #[inline(never)]
    fn read(&mut self, place: &Place, site: &Site) -> Flow {
        if let [Key::Index(index @ Node::Variable(_))] = &place.keys[..] {
            let path = Path { keys: &place.keys, indexes: std::slice::from_ref(self.at_hand(index)) };
            return self.at(site, path::read(&self.variables[self.base + place.variable].value, path, &self.active));
        }
        let start = self.stacked(place.indexes())?;
        let path = Path { keys: &place.keys, indexes: &self.stack[start..] };
        let found = path::read(&self.variables[self.base + place.variable].value, path, &self.active);
        self.stack.truncate(start);
        self.at(site, found)
    }

    #[inline(never)]
    fn assign(&mut self, place: &Place, op: Option<Pair>, value: &Node, site: &Site) -> Flow {
        let value = self.operand(value)?;
        let start = self.stacked(place.indexes())?;
        let Variable { value: target, owners } = &mut self.variables[self.base + place.variable];
        let reach = Reach { on: &self.active, is_all: *owners == self.active };
        let outcome = assign(target, Path { keys: &place.keys, indexes: &self.stack[start..] }, reach, op, value);
        self.stack.truncate(start);
        self.at(site, outcome.map(|()| Value::Unit))
    }

    #[inline(never)]
    fn edit(&mut self, place: &Place, edit: Edit, arguments: &[Node], site: &Site) -> Flow {
        let start = self.stacked(place.indexes().chain(arguments))?;
        let (indexes, arguments) = self.stack[start..].split_at(self.stack.len() - start - arguments.len());
        let Variable { value: target, owners } = &mut self.variables[self.base + place.variable];
        let reach = Reach { on: &self.active, is_all: *owners == self.active };
        let mut result = Merged::default();
        let mut act = |array: &mut Value, reach: Reach| arrays::edit(array, reach, edit, arguments, &mut result);
        let outcome = path::change(target, Path { keys: &place.keys, indexes }, reach, &mut act);
        self.stack.truncate(start);
        self.at(site, outcome.map(|()| result.finish()))
    }

    #[inline(never)]
    fn throw(&mut self, pieces: &[(Name, Node)], site: &Site) -> Flow {
        let mut message = String::new();
        for (text, value) in pieces {
            message.push_str(text);
            if let Some(scalar) = self.eval(value)?.lane(self.active.leader()).scalar() {
                write!(message, "{scalar}").map_err(Error::new)?;
            }
        }
        Err(self.blame(site, Error::new(message)))
    }
}

#[inline]
fn assign(target: &mut Value, path: Path, reach: Reach, op: Option<Pair>, value: Value) -> Result<()> {
    let new = match op {
        None => value,
        Some(op) if path.keys.is_empty() && reach.is_all && arithmetic::in_place::<false>(op, target, &value) => {
            return Ok(());
        }
        Some(op) => {
            let old = path::read(target, path, reach.on)?;
            if arrays::is_extended(&old, op, reach.on) {
                drop(old);
                return path::change(target, path, reach, &mut |array, reach| arrays::extend(array, reach, &value));
            }
            arithmetic::pair(op, &old, &value, reach.on)?
        }
    };
    if path.keys.is_empty() { reach.set(target, new) } else { path::write(target, path, reach, &new) }
}
