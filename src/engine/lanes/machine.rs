//! Runs a program for a batch of lanes.

use std::fmt::Write;
use std::rc::Rc;

use super::faults::{DEEPEST_CALLS, too_deep};
use super::mask::Mask;
use super::meter::tick;
use super::path::{self, Path, Reach};
use super::program::{Edit, Key, Name, Node, Pair, Place, Program, Single, Site};
use super::value::{Merged, Value};
use super::{arithmetic, arrays, series};
use crate::base::{Error, Result};
use crate::kernel::Binary;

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

    /// Like `eval`, with no call for the simplest nodes.
    #[inline(always)]
    fn operand(&mut self, node: &Node) -> Flow {
        match node {
            Node::Variable(variable) => Ok(self.variables[self.base + variable].value.clone()),
            Node::Constant(nth) => Ok(self.constants[*nth].clone()),
            _ => self.eval(node),
        }
    }

    fn eval(&mut self, node: &Node) -> Flow {
        match node {
            Node::Unit => Ok(Value::Unit),
            Node::Variable(variable) => Ok(self.variables[self.base + variable].value.clone()),
            Node::Constant(nth) => Ok(self.constants[*nth].clone()),
            Node::Array(items) => self.array(items),
            Node::Map(entries) => self.map(entries),
            Node::Read(place, site) => self.read(place, site),
            Node::Single(op, operand, site) => self.single(*op, operand, site),
            Node::Pair(op, operands, site) => self.pair(*op, operands, site),
            Node::Reduce(reduction, operands, site) => {
                let [array, setting] = self.all(operands)?;
                self.at(site, series::reduce(*reduction, &array, &setting, &self.active))
            }
            Node::Extract(operands, site) => {
                let [array, start, count] = self.all(operands)?;
                self.at(site, arrays::extract(&array, &start, &count, &self.active))
            }
            Node::Let(variable, value) => {
                let value = self.operand(value)?;
                self.declare(*variable, value);
                Ok(Value::Unit)
            }
            Node::Assign(place, op, value, site) => self.assign(place, *op, value, site),
            Node::Edit(place, edit, arguments, site) => self.edit(place, *edit, arguments, site),
            Node::Block(nodes) => self.block(nodes),
            Node::If(parts, site) => self.branch(parts, site),
            Node::Either(parts) => self.either(parts),
            Node::Loop(body, site) => self.repeat(body, site, |_| Ok(())),
            Node::For(variable, parts, site) => self.count(*variable, parts, site),
            Node::Break(value) => {
                let value = self.operand(value)?;
                self.looping.add(&self.active, value)?;
                self.leave()
            }
            Node::Continue => {
                self.looping.waiting = self.looping.waiting | self.active;
                self.leave()
            }
            Node::Call(function, arguments, site) => self.call(*function, arguments, site),
            Node::Body(body) => self.body(body),
            Node::Return(value) => {
                let value = self.operand(value)?;
                self.returning.add(&self.active, value)?;
                self.leave()
            }
            Node::Throw(pieces, site) => self.throw(pieces, site),
        }
    }

    fn leave(&mut self) -> Flow {
        self.active = self.active.none();
        Err(Halt::Left)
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
        let a = self.operand(a)?;
        let b = self.operand(b)?;
        self.at(site, combine(op, &a, &b, &self.active))
    }

    #[inline(never)]
    fn read(&mut self, place: &Place, site: &Site) -> Flow {
        let start = self.stacked(indexes(place))?;
        let path = Path { keys: &place.keys, indexes: &self.stack[start..] };
        let found = path::read(&self.variables[self.base + place.variable].value, path, &self.active);
        self.stack.truncate(start);
        self.at(site, found)
    }

    #[inline(never)]
    fn assign(&mut self, place: &Place, op: Option<Pair>, value: &Node, site: &Site) -> Flow {
        let value = self.operand(value)?;
        let start = self.stacked(indexes(place))?;
        let Variable { value: target, owners } = &mut self.variables[self.base + place.variable];
        let reach = Reach { on: &self.active, is_all: *owners == self.active };
        let outcome = assign(target, Path { keys: &place.keys, indexes: &self.stack[start..] }, reach, op, value);
        self.stack.truncate(start);
        self.at(site, outcome.map(|()| Value::Unit))
    }

    #[inline(never)]
    fn edit(&mut self, place: &Place, edit: Edit, arguments: &[Node], site: &Site) -> Flow {
        let start = self.stacked(indexes(place).chain(arguments))?;
        let (indexes, arguments) = self.stack[start..].split_at(self.stack.len() - start - arguments.len());
        let Variable { value: target, owners } = &mut self.variables[self.base + place.variable];
        let reach = Reach { on: &self.active, is_all: *owners == self.active };
        let mut result = Merged::default();
        let mut act = |array: &mut Value, reach: Reach| arrays::edit(array, reach, edit, arguments, &mut result);
        let outcome = path::change(target, Path { keys: &place.keys, indexes }, reach, &mut act);
        self.stack.truncate(start);
        self.at(site, outcome.map(|()| result.finish()))
    }

    /// The active lanes in which `condition` holds.
    fn holding(&self, condition: &Value) -> Result<Mask> {
        let flags = arithmetic::single(Single::AsFlag, condition, &self.active)?;
        Ok(flags.truth(&self.active).unwrap_or(self.active))
    }

    #[inline(never)]
    fn branch(&mut self, [condition, yes, no]: &[Node; 3], site: &Site) -> Flow {
        match self.operand(condition)? {
            Value::Flag(true) => self.operand(yes),
            Value::Flag(false) => self.operand(no),
            condition => {
                let holds = self.at(site, self.holding(&condition))?;
                self.fork(holds, |machine| machine.operand(yes), |machine| machine.operand(no))
            }
        }
    }

    #[inline(never)]
    fn either(&mut self, [first, second]: &[Node; 2]) -> Flow {
        let first = self.operand(first)?;
        let lacking = self.holding(&arithmetic::single(Single::IsUnit, &first, &self.active)?)?;
        self.fork(lacking, |machine| machine.operand(second), |_| Ok(first))
    }

    /// Does `yes` in the lanes `holds`, and `no` in the other active ones.
    fn fork(&mut self, holds: Mask, yes: impl FnOnce(&mut Self) -> Flow, no: impl FnOnce(&mut Self) -> Flow) -> Flow {
        let others = self.active - holds;
        let mut joined = Exit::new(&holds);
        self.arm(holds, yes, &mut joined)?;
        self.arm(others, no, &mut joined)?;
        self.resume(joined)
    }

    /// Does `work` in `lanes`, and adds those that come to its end to `joined`.
    #[inline]
    fn arm(&mut self, lanes: Mask, work: impl FnOnce(&mut Self) -> Flow, joined: &mut Exit) -> Flow<()> {
        if lanes.is_empty() {
            return Ok(());
        }
        self.active = lanes;
        match work(self) {
            Ok(value) => Ok(joined.add(&self.active, value)?),
            Err(Halt::Left) => Ok(()),
            Err(failure) => Err(failure),
        }
    }

    #[inline]
    fn resume(&mut self, exit: Exit) -> Flow {
        self.active = exit.lanes;
        if exit.lanes.is_empty() { Err(Halt::Left) } else { Ok(exit.value.finish()) }
    }

    /// Does `body` until all lanes have left. `before` each turn may take some out.
    #[inline(never)]
    fn repeat(&mut self, body: &Node, site: &Site, mut before: impl FnMut(&mut Self) -> Result<()>) -> Flow {
        let outer = std::mem::replace(&mut self.looping, Exit::new(&self.active));
        loop {
            let ready = tick(1).and_then(|()| before(self));
            self.at(site, ready)?;
            if self.active.is_empty() {
                break;
            }
            if let Err(Halt::Failed(error)) = self.eval(body) {
                return Err(if error.span().is_some() { Halt::Failed(error) } else { self.blame(site, error) });
            }
            self.active = self.active | self.looping.waiting;
            self.looping.waiting = self.active.none();
        }
        let exit = std::mem::replace(&mut self.looping, outer);
        self.resume(exit)
    }

    #[inline(never)]
    fn count(&mut self, variable: usize, [from, to, body]: &[Node; 3], site: &Site) -> Flow {
        let bounds = [self.operand(from)?, self.operand(to)?];
        let [from, to] = bounds.map(|bound| self.at(site, arithmetic::single(Single::AsInt, &bound, &self.active)));
        let mut next = from?;
        let end = to?;
        self.repeat(body, site, |machine| {
            if let (Value::Int(nth), Value::Int(end)) = (&mut next, &end)
                && *nth < *end
            {
                machine.declare(variable, Value::Int(*nth));
                *nth += 1;
                return Ok(());
            }
            if machine.active.is_empty() {
                return Ok(());
            }
            let goes_on = combine(Pair::Operator(Binary::Less), &next, &end, &machine.active)?;
            let going = goes_on.truth(&machine.active).unwrap_or(machine.active);
            if going != machine.active {
                machine.looping.add(&(machine.active - going), Value::Unit)?;
                machine.active = going;
            }
            if !going.is_empty() {
                machine.declare(variable, next.clone());
                next = combine(Pair::Operator(Binary::Add), &next, &Value::Int(1), &going)?;
            }
            Ok(())
        })
    }

    #[inline(never)]
    fn body(&mut self, body: &Node) -> Flow {
        let outer = std::mem::replace(&mut self.returning, Exit::new(&self.active));
        let outcome = self.eval(body);
        let mut exit = std::mem::replace(&mut self.returning, outer);
        match outcome {
            Ok(value) => exit.add(&self.active, value)?,
            Err(Halt::Left) => {}
            Err(failure) => return Err(failure),
        }
        self.resume(exit)
    }

    #[inline(never)]
    fn call(&mut self, function: usize, arguments: &[Node], site: &Site) -> Flow {
        let start = self.stacked(arguments.iter())?;
        self.at(site, if self.depth < DEEPEST_CALLS { tick(1) } else { Err(too_deep()) })?;
        self.enter(function, start).map_err(|halt| match halt {
            Halt::Failed(error) => self.blame(site, error),
            Halt::Left => halt,
        })
    }

    /// Runs a function, whose arguments are on the stack from `start` on.
    fn enter(&mut self, function: usize, start: usize) -> Flow {
        let function = &self.program.functions[function];
        let outer = std::mem::replace(&mut self.base, self.variables.len());
        let owners = self.active;
        self.variables.extend(self.stack.drain(start..).map(|value| Variable { value, owners }));
        self.variables.resize_with(self.base + function.variables, || Variable { value: Value::Unit, owners });
        self.depth += 1;
        let outcome = self.body(&function.body);
        self.depth -= 1;
        self.variables.truncate(self.base);
        self.base = outer;
        outcome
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
fn indexes(place: &Place) -> impl Iterator<Item = &Node> {
    place.keys.iter().filter_map(|key| if let Key::Index(index) = key { Some(index) } else { None })
}

/// Counters and indexes are the same in all lanes, and are most of the work where lanes are few.
#[inline(always)]
fn combine(op: Pair, a: &Value, b: &Value, on: &Mask) -> Result<Value> {
    match (op, a, b) {
        (Pair::Operator(op), Value::Int(a), Value::Int(b)) if op.compares() => Ok(Value::Flag(op.holds(a, b))),
        (Pair::Operator(op), Value::Float(a), Value::Float(b)) if op.compares() => Ok(Value::Flag(op.holds(a, b))),
        (Pair::Operator(op) | Pair::Limit(op), Value::Int(a), Value::Int(b))
            if let Some(n) = op.of_integers(*a, *b) =>
        {
            Ok(Value::Int(n))
        }
        (
            Pair::Operator(op @ (Binary::Add | Binary::Subtract | Binary::Multiply | Binary::Divide)) | Pair::Limit(op),
            Value::Float(a),
            Value::Float(b),
        ) => Ok(Value::Float(op.of_floats(*a, *b))),
        _ => arithmetic::pair(op, a, b, on),
    }
}

#[inline]
fn assign(target: &mut Value, path: Path, reach: Reach, op: Option<Pair>, value: Value) -> Result<()> {
    let new = match op {
        None => value,
        Some(op) => {
            let old = path::read(target, path, reach.on)?;
            if arrays::is_extended(&old, op, reach.on) {
                drop(old);
                return path::change(target, path, reach, &mut |array, reach| arrays::extend(array, reach, &value));
            }
            combine(op, &old, &value, reach.on)?
        }
    };
    if path.keys.is_empty() { reach.set(target, new) } else { path::write(target, path, reach, &new) }
}
