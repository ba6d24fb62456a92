//! Finds the functions that walk once along their series, so that an archive can stream through them as it is stored.
//!
//! Such a function has one loop over all steps. It reads a series only at the step at hand, carries little from one step
//! to the next, and may push one value a step onto each array that it gives.

use std::collections::HashMap;

use super::infer::Inference;
use super::program::{Constant, Edit, Key, Name, Node, Place, Program, Single, Site};
use super::results::Part;
use super::types::{Signature, Type};

/// The most numbers in one variable. All cells hold their variables at the same time.
const MOST_CARRIED: usize = 64;
/// Captured values are laid out for each stretch of steps.
const MOST_CAPTURED: usize = 1 << 14;

pub struct Recurrence {
    /// The function with the loop. Those before it only call the next.
    pub(super) functions: Vec<usize>,
    /// The place of the loop among its statements.
    pub(super) place: usize,
    /// The variables that hold a series, each with its input.
    pub(super) series: HashMap<usize, usize>,
    /// For each part of the result that is a series, the variable that collects it.
    pub(super) collected: Vec<Option<usize>>,
    /// The numbers that each cell holds.
    pub state: usize,
}

/// The steps of `node`, with blocks opened up.
pub(super) fn statements(node: &Node) -> Vec<&Node> {
    match node {
        Node::Block(nodes) if !nodes.is_empty() => nodes.iter().flat_map(statements).collect(),
        _ => vec![node],
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Before,
    /// With the loop's variable.
    Within(usize),
    After,
}

struct Search<'a> {
    program: &'a Program,
    series: HashMap<usize, usize>,
    collected: Vec<usize>,
}

impl Search<'_> {
    fn is_special(&self, variable: usize) -> bool {
        self.series.contains_key(&variable) || self.collected.contains(&variable)
    }

    fn reads_in_step(&self, place: &Place, phase: Phase) -> bool {
        match (&place.keys[..], phase) {
            ([Key::Name { otherwise: Some(Single::Len), .. }], _) => true,
            ([Key::Index(Node::Variable(index)), ..], Phase::Within(step)) => *index == step,
            ([Key::Index(Node::Constant(nth)), ..], Phase::Before) => {
                matches!(self.program.constants[*nth], Constant::Int(0))
            }
            _ => false,
        }
    }

    /// Whether `node` keeps to the rules. With `may_leave`, a `break` or `continue` here skips no push.
    fn allows(&self, node: &Node, phase: Phase, may_leave: bool) -> bool {
        let is_missing = |value: &Node| match value {
            Node::Constant(nth) => {
                matches!(self.program.constants[*nth], Constant::Float(bits) if f64::from_bits(bits).is_nan())
            }
            _ => matches!(value, Node::Unit),
        };
        let is_allowed = match node {
            Node::Single(Single::Len, operand, _) if matches!(**operand, Node::Variable(it) if self.series.contains_key(&it)) =>
            {
                return true;
            }
            Node::Variable(variable) => !self.is_special(*variable),
            Node::Read(place, _) if self.series.contains_key(&place.variable) => self.reads_in_step(place, phase),
            Node::Read(place, _) => !self.is_special(place.variable),
            Node::Assign(place, ..) | Node::Edit(place, ..) => {
                !self.is_special(place.variable) && phase != Phase::Within(place.variable)
            }
            Node::Break(_) | Node::Continue => may_leave,
            Node::Return(value) => self.collected.is_empty() || phase == Phase::Before && is_missing(value),
            _ => true,
        };
        let may_leave = may_leave || matches!(node, Node::Loop(..) | Node::For(..));
        is_allowed && node.children().into_iter().all(|child| self.allows(child, phase, may_leave))
    }

    /// Follows the series into the function that `body` only calls, if it does no more than that.
    fn called(&mut self, body: &Node) -> Option<usize> {
        let Node::Call(function, arguments, _) = body else { return None };
        let mut series = HashMap::new();
        for (parameter, argument) in arguments.iter().enumerate() {
            match argument {
                Node::Variable(variable) if self.series.contains_key(variable) => {
                    series.insert(parameter, self.series[variable]);
                }
                _ if self.allows(argument, Phase::Before, false) && !argument.has_return() => {}
                _ => return None,
            }
        }
        self.series = series;
        Some(*function)
    }

    /// Whether the statements before the loop declare each collected array, and keep to the rules.
    fn allows_before(&mut self, statements: &[&Node]) -> bool {
        let mut declared = 0;
        for statement in statements {
            match statement {
                Node::Let(alias, value)
                    if let Node::Variable(variable) = **value
                        && let Some(&input) = self.series.get(&variable) =>
                {
                    self.series.insert(*alias, input);
                }
                Node::Let(variable, value) if self.collected.contains(variable) => {
                    declared += usize::from(matches!(&**value, Node::Array(items) if items.is_empty()));
                }
                _ if self.allows(statement, Phase::Before, false) => {}
                _ => return false,
            }
        }
        declared == self.collected.len()
    }

    fn allows_turn(&self, body: &Node, step: usize) -> bool {
        let mut pushed = Vec::new();
        let are_allowed = statements(body).into_iter().all(|statement| match statement {
            Node::Edit(Place { variable, keys }, Edit::Push, item, _)
                if keys.is_empty() && self.collected.contains(variable) =>
            {
                pushed.push(*variable);
                self.allows(&item[0], Phase::Within(step), false)
            }
            _ => self.allows(statement, Phase::Within(step), self.collected.is_empty()),
        });
        are_allowed
            && pushed.len() == self.collected.len()
            && self.collected.iter().all(|variable| pushed.contains(variable))
    }
}

/// The entries of the map that `last` gives, or else itself.
fn results_of(last: &Node) -> Vec<(Option<&Name>, &Node)> {
    match last {
        Node::Return(value) => results_of(value),
        Node::Map(entries) => entries.iter().map(|(key, value)| (Some(key), value)).collect(),
        _ => vec![(None, last)],
    }
}

/// The most numbers in a value of this type, if that is known.
fn size_of_type(found: &Type) -> Option<usize> {
    let in_array = found.array.as_ref().map_or(Some(0), |array| size_of_type(&array.0)?.checked_mul(array.1?))?;
    let in_map: Option<usize> = found.map.iter().flat_map(|entries| entries.values()).map(size_of_type).sum();
    Some(in_array.max(in_map?).max(1))
}

impl Recurrence {
    /// Each argument is a number, or a series of `len` steps.
    pub fn of(program: &Program, arguments: &[Signature], len: usize, parts: &[Part]) -> Option<Self> {
        let mut inference = Inference::new(program, Type::of_arguments(arguments)).ok()?;
        let series =
            (0..arguments.len()).filter(|&input| !arguments[input].shape.is_empty()).map(|input| (input, input));
        let mut search = Search { program, series: series.collect(), collected: Vec::new() };
        let mut functions = vec![0];
        let mut function = 0;
        while let Some(next) = search.called(&program.functions[function].body) {
            function = Some(next).filter(|next| !functions.contains(next))?;
            functions.push(function);
        }
        let all = statements(&program.functions[function].body);
        let mut is_whole_range = |bounds: &[Node]| {
            let types = bounds.iter().map(|bound| inference.within(function, bound).ok());
            types.eq([0, len as i64].map(|number| Some(Type::int(Some(number)))))
        };
        let place =
            all.iter().position(|node| matches!(node, Node::For(_, parts, _) if is_whole_range(&parts[..2])))?;
        let (Node::For(step, turns, _), Some((last, after))) = (all[place], all[place + 1..].split_last()) else {
            return None;
        };

        let results = results_of(last);
        let collector = |part: &Part| match results.iter().find(|(key, _)| *key == part.key.as_ref()) {
            _ if part.lens.is_empty() => Some(None),
            Some((_, Node::Variable(variable))) if part.lens == [len] => Some(Some(*variable)),
            _ => None,
        };
        let collected: Vec<Option<usize>> = parts.iter().map(collector).collect::<Option<_>>()?;
        search.collected = collected.iter().flatten().copied().collect();
        let is_collected =
            |node: &&Node| matches!(node, Node::Variable(variable) if search.collected.contains(variable));
        let ending: Vec<&Node> = results.iter().map(|(_, node)| *node).filter(|node| !is_collected(node)).collect();
        let keeps_rules = search.allows_before(&all[..place])
            && turns[..2].iter().all(|bound| search.allows(bound, Phase::Before, false) && bound.is_only_read())
            && search.allows_turn(&turns[2], *step)
            && after.iter().chain(&ending).all(|node| search.allows(node, Phase::After, false));
        if !keeps_rules || program.captured() > MOST_CAPTURED {
            return None;
        }
        let state = search.state(&inference, &functions)?;
        Some(Self { functions, place, series: search.series, collected, state })
    }

    /// The variable, the body and the site of the loop, which is among `statements`.
    pub(super) fn turn<'a>(&self, statements: &[&'a Node]) -> Option<(usize, &'a Node, &'a Site)> {
        let Node::For(step, parts, site) = statements[self.place] else { return None };
        Some((*step, &parts[2], site))
    }
}

impl Search<'_> {
    /// The numbers in all variables of the function with the loop, unless any variable may be large.
    fn state(&self, inference: &Inference, functions: &[usize]) -> Option<usize> {
        let mut state = 0;
        for (nth, function) in self.program.functions.iter().enumerate() {
            let has_loop = functions.last() == Some(&nth);
            if functions.contains(&nth) && !has_loop {
                continue;
            }
            let tables = function.body.tables();
            for (variable, found) in inference.variables[nth].iter().enumerate() {
                if !(tables.contains(&variable) || has_loop && self.is_special(variable)) {
                    let size = size_of_type(found).filter(|size| *size <= MOST_CARRIED)?;
                    state += if has_loop { size } else { 0 };
                }
            }
        }
        Some(state)
    }
}

impl Node {
    fn children(&self) -> Vec<&Node> {
        match self {
            Self::Unit | Self::Constant(_) | Self::Variable(_) | Self::Continue => Vec::new(),
            Self::Array(nodes) | Self::Block(nodes) | Self::Call(_, nodes, _) => nodes.iter().collect(),
            Self::Map(entries) | Self::Throw(entries, _) => entries.iter().map(|(_, node)| node).collect(),
            Self::Read(place, _) => place.indexes().collect(),
            Self::Assign(place, _, value, _) => place.indexes().chain([&**value]).collect(),
            Self::Edit(place, _, arguments, _) => place.indexes().chain(arguments).collect(),
            Self::Single(_, node, _) | Self::Let(_, node) | Self::Loop(node, _) => vec![node],
            Self::Break(node) | Self::Body(node) | Self::Return(node) => vec![node],
            Self::Pair(_, nodes, _) | Self::Reduce(_, nodes, _) | Self::Either(nodes) => nodes.iter().collect(),
            Self::Special(_, nodes, _) | Self::Extract(nodes, _) | Self::If(nodes, _) | Self::For(_, nodes, _) => {
                nodes.iter().collect()
            }
        }
    }

    fn all(&self) -> Vec<&Node> {
        let mut all = vec![self];
        let mut next = 0;
        while let Some(node) = all.get(next) {
            all.extend(node.children());
            next += 1;
        }
        all
    }

    fn has_return(&self) -> bool {
        self.all().iter().any(|node| matches!(node, Self::Return(_)))
    }

    fn is_only_read(&self) -> bool {
        let reads = |node: &&Node| {
            matches!(node, Self::Constant(_) | Self::Variable(_) | Self::Read(..) | Self::Single(..) | Self::Pair(..))
        };
        self.all().iter().all(reads)
    }

    /// The variables that hold a constant and never change. All cells share those.
    fn tables(&self) -> Vec<usize> {
        let all = self.all();
        let changes = |variable: usize, node: &Node| match node {
            Self::Assign(place, ..) | Self::Edit(place, ..) => place.variable == variable,
            _ => false,
        };
        let held = all.iter().filter_map(|node| match node {
            Self::Let(variable, value) if matches!(**value, Self::Constant(_)) => Some(*variable),
            _ => None,
        });
        held.filter(|&variable| !all.iter().any(|node| changes(variable, node))).collect()
    }
}
