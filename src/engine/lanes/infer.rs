//! What a program gives, found before it runs, since a lazy field needs its type and shape.
//!
//! A variable's type is all that is ever put in it. What an operation gives is found by trying it on samples, so there
//! is no second set of rules. This also refuses what the interpreter gives a meaning that the machine does not.

use super::plain;
use super::program::{Edit, Key, Node, Pair, Place, Program, Single, Site};
use super::types::Type;
use crate::array::DType;
use crate::base::{Error, Result, budget, error};
use crate::kernel::{Binary, Reduction, Unary};

/// Past these, a type grows without end, as in `list = [list]`.
const DEEPEST: usize = 8;
const MOST_PARTS: usize = 1000;
const MOST_PASSES: usize = 200;

/// The type of the result. An error tells what cannot be compiled.
pub fn result_of(program: &Program, arguments: Vec<Type>) -> Result<Type> {
    Ok(Inference::new(program, arguments)?.results.swap_remove(0))
}

fn bounded(found: Type) -> Result<Type> {
    let is_modest =
        |all: Vec<(&Type, usize)>| all.len() <= MOST_PARTS && all.iter().all(|(_, depth)| *depth <= DEEPEST);
    if !found.has_container() || is_modest(found.all()) {
        return Ok(found);
    }
    Err(error!("a value that may nest more than {DEEPEST} deep, or hold more than {MOST_PARTS} keys"))
}

pub struct Inference<'a> {
    program: &'a Program,
    constants: Vec<Type>,
    /// By function.
    pub variables: Vec<Vec<Type>>,
    results: Vec<Type>,
    function: usize,
    /// What the innermost loop is left with, and the innermost body.
    broken: Type,
    returned: Type,
    has_changed: bool,
}

impl<'a> Inference<'a> {
    pub fn new(program: &'a Program, arguments: Vec<Type>) -> Result<Self> {
        if let Some(what) = arguments.iter().flat_map(Type::all).find_map(|(part, _)| part.other.clone()) {
            return Err(Error::new(what));
        }
        let mut inference = Self {
            program,
            constants: program.constants.iter().map(Type::of_constant).collect(),
            variables: program.functions.iter().map(|function| vec![Type::default(); function.variables]).collect(),
            results: vec![Type::default(); program.functions.len()],
            function: 0,
            broken: Type::default(),
            returned: Type::default(),
            has_changed: false,
        };
        inference.variables[0].iter_mut().zip(arguments).for_each(|(variable, argument)| *variable = argument);
        for _ in 0..MOST_PASSES {
            if !inference.pass()? {
                return Ok(inference);
            }
        }
        Err(error!("so long a chain of functions"))
    }

    /// Goes through every function once, and tells whether that widened a type.
    fn pass(&mut self) -> Result<bool> {
        for (nth, function) in self.program.functions.iter().enumerate() {
            budget::checkpoint()?;
            self.function = nth;
            let result = self.body(&function.body)?.or(&self.results[nth]);
            self.has_changed |= result != self.results[nth];
            self.results[nth] = bounded(result)?;
        }
        Ok(std::mem::take(&mut self.has_changed))
    }

    /// The type of a node of `function`.
    pub fn within(&mut self, function: usize, node: &Node) -> Result<Type> {
        self.function = function;
        self.of(node)
    }

    fn obstacle(&self, what: &str, site: &Site) -> Error {
        Error::new(what).at(self.program.span(*site))
    }

    fn store(&mut self, function: usize, variable: usize, found: &Type) -> Result<Type> {
        let own = &mut self.variables[function][variable];
        let wider = own.clone().or(found);
        if wider != *own {
            *own = bounded(wider)?;
            self.has_changed = true;
        }
        Ok(Type::unit())
    }

    fn all<const N: usize>(&mut self, nodes: &[Node; N]) -> Result<[Type; N]> {
        let mut types = std::array::from_fn(|_| Type::default());
        for (found, node) in types.iter_mut().zip(nodes) {
            *found = self.of(node)?;
        }
        Ok(types)
    }

    fn list(&mut self, nodes: &[Node]) -> Result<Vec<Type>> {
        nodes.iter().map(|node| self.of(node)).collect()
    }

    fn body(&mut self, body: &Node) -> Result<Type> {
        let outer = std::mem::take(&mut self.returned);
        let last = self.of(body)?;
        Ok(std::mem::replace(&mut self.returned, outer).or(&last))
    }

    fn repeated(&mut self, body: &Node) -> Result<Type> {
        let outer = std::mem::take(&mut self.broken);
        self.of(body)?;
        Ok(std::mem::replace(&mut self.broken, outer))
    }

    fn of(&mut self, node: &Node) -> Result<Type> {
        Ok(match node {
            Node::Unit => Type::unit(),
            Node::Constant(nth) => self.constants[*nth].clone(),
            Node::Variable(variable) => self.variables[self.function][*variable].clone(),
            Node::Array(items) => bounded(Type::array(Type::any_of(self.list(items)?), Some(items.len())))?,
            Node::Map(entries) => {
                let entries = entries.iter().map(|(key, item)| Ok((key.clone(), self.of(item)?)));
                bounded(Type::map(entries.collect::<Result<Vec<_>>>()?))?
            }
            Node::Read(place, site) => self.read(place, site)?,
            Node::Single(op, operand, site) => {
                let operand = self.of(operand)?;
                self.single(*op, &operand, site)?
            }
            Node::Pair(op, operands, site) => {
                let [a, b] = self.all(operands)?;
                self.pair(*op, &a, &b, site)?
            }
            Node::Special(_, operands, _) => self.all(operands).map(|_| Type::of_cells(DType::F64, &[]))?,
            Node::Reduce(reduction, operands, site) => {
                let [array, setting] = self.all(operands)?;
                self.reduce(*reduction, &array, &setting, site)?
            }
            Node::Extract(operands, _) => {
                let [array, ..] = self.all(operands)?;
                Type::array(array.item(), None)
            }
            Node::Let(variable, value) => {
                let value = self.of(value)?;
                self.store(self.function, *variable, &value)?
            }
            Node::Assign(place, op, value, site) => self.assign(place, *op, value, site)?,
            Node::Edit(place, edit, arguments, site) => self.edit(place, *edit, arguments, site)?,
            Node::Block(nodes) => self.list(nodes)?.pop().unwrap_or_else(Type::unit),
            Node::If(parts, _) => {
                let [_, yes, no] = self.all(parts)?;
                yes.or(&no)
            }
            Node::Either(parts) => {
                let [first, second] = self.all(parts)?;
                Type { unit: false, ..first }.or(&second)
            }
            Node::Loop(body, _) => self.repeated(body)?,
            Node::For(variable, parts, _) => {
                self.list(&parts[..2])?;
                self.store(self.function, *variable, &Type::int(None))?;
                self.repeated(&parts[2])?.or(&Type::unit())
            }
            Node::Break(value) => {
                let value = self.of(value)?;
                self.broken.widen(&value);
                Type::default()
            }
            Node::Continue => Type::default(),
            Node::Call(function, arguments, _) => {
                for (variable, argument) in self.list(arguments)?.iter().enumerate() {
                    self.store(*function, variable, argument)?;
                }
                self.results[*function].clone()
            }
            Node::Body(body) => self.body(body)?,
            Node::Return(value) => {
                let value = self.of(value)?;
                self.returned.widen(&value);
                Type::default()
            }
            Node::Throw(pieces, site) => {
                for (_, value) in pieces {
                    if self.of(value)?.has_container() {
                        return Err(self.obstacle("an array or a map in a message", site));
                    }
                }
                Type::default()
            }
        })
    }

    fn read(&mut self, place: &Place, site: &Site) -> Result<Type> {
        let mut found = self.variables[self.function][place.variable].clone();
        for key in &place.keys {
            found = match key {
                Key::Index(_) if found.int.is_some() && found.array.is_none() => {
                    return Err(self.obstacle("an index into the bits of a number", site));
                }
                Key::Index(index) => self.of(index).map(|_| found.item())?,
                Key::Name { name, otherwise } => {
                    let entry = found.map.take().and_then(|mut entries| entries.remove(name)).unwrap_or_default();
                    let property = match otherwise {
                        Some(op) => self.single(*op, &found, site)?,
                        None if !found.unit && found.has_plain() || found.array.is_some() => {
                            return Err(self.obstacle(&format!("`.{name}`"), site));
                        }
                        None => Type::default(),
                    };
                    Type { absent: false, ..entry.or(&property) }
                }
            };
            if let Some(what) = &found.other {
                return Err(self.obstacle(what, site));
            }
        }
        Ok(found)
    }

    /// Has `change` widen the type of what lies at `place`.
    fn change(&mut self, place: &Place, site: &Site, change: impl FnOnce(&mut Type)) -> Result<Type> {
        let mut whole = self.variables[self.function][place.variable].clone();
        let inside = place.keys.iter().try_fold(&mut whole, |outer, key| match key {
            Key::Index(_) => Some(&mut outer.array.as_mut()?.0),
            Key::Name { name, .. } => Some(Type::entry(outer.map.as_mut()?, name)),
        });
        inside.map(change);
        self.store(self.function, place.variable, &whole).map_err(|error| error.at(self.program.span(*site)))
    }

    fn assign(&mut self, place: &Place, op: Option<Pair>, value: &Node, site: &Site) -> Result<Type> {
        let value = self.of(value)?;
        let old = self.read(place, site)?;
        let new = match op {
            None => value,
            Some(Pair::Operator(Binary::Add)) if old.array.is_some() && !old.has_plain() && old.map.is_none() => {
                Type::array(value.item().or(&Type { array: None, ..value }), None)
            }
            Some(_) if old.has_container() => return Err(self.obstacle("this change to an array or a map", site)),
            Some(op) => self.pair(op, &old, &value, site)?,
        };
        self.change(place, site, |own| own.widen(&new))
    }

    fn edit(&mut self, place: &Place, edit: Edit, arguments: &[Node], site: &Site) -> Result<Type> {
        let last = self.list(arguments)?.pop().unwrap_or_default();
        let old = self.read(place, site)?;
        let added = match edit {
            _ if old.map.is_some() => return Err(self.obstacle(&format!("{}() on a map", edit.name()), site)),
            Edit::Sort { .. } | Edit::Reverse => return Ok(Type::unit()),
            Edit::Push | Edit::Pad | Edit::Insert => last,
            Edit::Append => last.item(),
            Edit::Pop | Edit::Remove | Edit::Truncate => Type::default(),
        };
        self.change(place, site, |own| own.widen(&Type::array(added, None)))?;
        if !matches!(edit, Edit::Pop | Edit::Remove) {
            return Ok(Type::unit());
        }
        match old.item() {
            Type { other: Some(what), .. } => Err(self.obstacle(&what, site)),
            item => Ok(item.or(&Type::unit())),
        }
    }

    fn single(&self, op: Single, operand: &Type, site: &Site) -> Result<Type> {
        let is_test = matches!(op, Single::Function(Unary::IsNull | Unary::NotNull));
        match op {
            Single::IsUnit | Single::IsNumber => Ok(Type::of_cells(DType::Bool, &[])),
            Single::Len if operand.map.is_some() => Err(self.obstacle("the length of a map", site)),
            Single::Len => {
                Ok(operand.array.as_ref().map_or_else(Type::default, |it| Type::int(it.1.map(|len| len as i64))))
            }
            Single::Function(_) if !operand.times.is_empty() && !is_test => {
                Err(self.obstacle("this use of a time", site))
            }
            _ => {
                let results = operand.samples().into_iter().filter_map(|sample| plain::single(op, &sample).ok());
                let found = Type::any_of(results.map(|result| Type::of_value(&result)));
                Ok(if is_fixed(operand) { found } else { found.varied() })
            }
        }
    }

    fn pair(&self, op: Pair, a: &Type, b: &Type, site: &Site) -> Result<Type> {
        let is_equality = matches!(op, Pair::Operator(Binary::Equal | Binary::NotEqual) | Pair::Same);
        let is_sum = op == Pair::Operator(Binary::Add);
        if (is_equality && a.array.is_some() && b.array.is_some())
            || (is_equality || is_sum) && a.map.is_some() && b.map.is_some()
        {
            return Err(self.obstacle("this use of two arrays or maps", site));
        }
        if matches!(op, Pair::Limit(_)) && (b.map.is_some() || a.array.is_some() && b.unit) {
            return Err(self.obstacle("this option", site));
        }
        let mut found = Type { flag: is_equality, ..Type::default() };
        let seconds = b.samples();
        for first in a.samples() {
            for result in seconds.iter().filter_map(|second| plain::pair(op, &first, second).ok()) {
                found.widen(&Type::of_value(&result));
            }
        }
        // No sample shows a power that is too large for a whole number.
        found.float |= matches!(op, Pair::Operator(Binary::Power) | Pair::Exact(Binary::Power))
            && a.int == Some(None)
            && found.int.is_some();
        if is_sum && a.array.is_some() && b.array.is_some() {
            found.widen(&Type::array(a.item().or(&b.item()), None));
        }
        Ok(if is_fixed(a) && is_fixed(b) { found } else { found.varied() })
    }

    fn reduce(&self, reduction: Reduction, array: &Type, setting: &Type, site: &Site) -> Result<Type> {
        let parts = array.all();
        let is_odd = |part: &Type| part.map.is_some() || part.other.is_some() || !part.times.is_empty();
        if setting.has_container() || parts.iter().any(|(part, _)| is_odd(part)) {
            return Err(self.obstacle(&format!("the {} of anything but numbers", reduction.name()), site));
        }
        let may_be_empty = |part: &Type| part.array.as_ref().is_some_and(|array| array.1.unwrap_or(0) == 0);
        let dtypes = parts.iter().flat_map(|(part, _)| {
            let is_float = part.float || part.unit || may_be_empty(part);
            [part.flag.then_some(DType::Bool), part.int.map(|_| DType::Int), is_float.then_some(DType::F64)]
        });
        Ok(Type::any_of(dtypes.flatten().map(|dtype| Type::of_cells(reduction.dtype(dtype), &[]))))
    }
}

/// Whether its samples are all the values that it can have.
fn is_fixed(operand: &Type) -> bool {
    !operand.float && operand.int != Some(None) && operand.times.is_empty()
}
