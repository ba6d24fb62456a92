//! The functions of Rhai and rhain that compile.

use rhai::{Expr, FnCallExpr, Position};

use super::chains::Subject;
use super::control::item_at;
use super::lower::{Closure, Lowering, after, branch, pair, single};
use crate::array::time::DatePart;
use crate::base::Result;
use crate::field::DType;
use crate::kernel::{Binary, Estimator, Reduction, Share, Special, Unary};
use crate::lanes::program::{Constant, Edit, Node, Pair, Place, Single, Site};
use crate::library::{BINARY, UNARY};

#[rustfmt::skip]
const OF_FLOATS: [(&str, Unary); 8] = [
    ("is_nan", Unary::IsNull), ("is_finite", Unary::IsFinite), ("is_infinite", Unary::IsInf), ("ceiling", Unary::Ceil),
    ("int", Unary::Trunc), ("floor", Unary::Floor), ("to_radians", Unary::Radians), ("to_degrees", Unary::Degrees),
];

#[rustfmt::skip]
const REDUCTIONS: [(&str, Reduction); 13] = [
    ("sum", Reduction::Sum), ("mean", Reduction::Mean), ("min", Reduction::Min), ("max", Reduction::Max),
    ("std", Reduction::Std { ddof: 0.0 }), ("variance", Reduction::Variance { ddof: 0.0 }), ("count", Reduction::Count),
    ("prod", Reduction::Product), ("any", Reduction::Any), ("all", Reduction::All), ("first", Reduction::First),
    ("last", Reduction::Last), ("median", Reduction::MEDIAN),
];

fn find<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table.iter().find(|(known, _)| *known == name).map(|(_, meaning)| *meaning)
}

/// What `.name` means on anything but a map.
pub fn property(name: &str) -> Option<Single> {
    let part = find(&DatePart::NAMES, name)
        .filter(|part| *part != DatePart::Season && !name.starts_with("week") || name == "week");
    let of_float = find(&OF_FLOATS[..6], name).map(Single::OfFloat);
    (name == "len").then_some(Single::Len).or(part.map(Single::Part)).or(of_float)
}

fn single_named(name: &str) -> Option<Single> {
    let own = [
        ("-", Single::Negate),
        ("!", Single::Not),
        ("to_int", Single::ToInt),
        ("to_float", Single::ToFloat),
        ("len", Single::Len),
        ("round", Single::Function(Unary::Round(0))),
    ];
    let of_float = || find(&OF_FLOATS, name).map(Single::OfFloat);
    find(&own, name).or_else(|| find(&UNARY, name).map(Single::Function)).or_else(of_float)
}

fn operate(op: Binary, a: Node, b: Node, site: Site) -> Node {
    pair(Pair::Operator(op), a, b, site)
}

impl Lowering {
    pub fn operator(&self, symbol: &str) -> Option<Pair> {
        let shifts = [("<<", Pair::ShiftLeft), (">>", Pair::ShiftRight)];
        let own = |op| if self.is_exact && op == Binary::Power { Pair::Exact(op) } else { Pair::Operator(op) };
        find(&Binary::SYMBOLS, symbol).map(own).or_else(|| find(&shifts, symbol))
    }

    /// `name(first, ...)`, which for these is `first.name(...)`.
    pub fn native(&mut self, call: &FnCallExpr, position: Position) -> Result<Node> {
        let site = self.site(position);
        match (call.name.as_str(), &call.args[..]) {
            ("PI", []) => return Ok(self.constant(Constant::float(std::f64::consts::PI))),
            ("E", []) => return Ok(self.constant(Constant::float(std::f64::consts::E))),
            (name @ ("print" | "debug"), _) => {
                let obstacle = self.obstacle(format_args!("`{name}`"), position);
                self.printing.get_or_insert(obstacle);
                return Ok(Node::Unit);
            }
            ("contains", [range, value]) if let Some([from, to]) = self.range(range)? => {
                let mut steps = Vec::new();
                let [from, to] = [from, to].map(|bound| Node::Variable(self.hold(bound, &mut steps)));
                let value = single(Single::AsInt, self.expression(value)?, site);
                let value = self.hold(value, &mut steps);
                let [above, below] = [(Binary::GreaterOrEqual, from), (Binary::Less, to)]
                    .map(|(op, limit)| operate(op, Node::Variable(value), limit, site));
                return Ok(after(steps, operate(Binary::And, above, below, site)));
            }
            _ => {}
        }
        let Some((first, rest)) = call.args.split_first() else {
            return Err(self.obstacle(format_args!("`{}`", call.name), position));
        };
        let subject = self.subject(first)?;
        let own = if let Subject::Place(place, ..) = &subject { Some(place.variable) } else { None };
        let mut steps = Vec::new();
        let (result, written) = self.watching(|this| this.built_in(subject, &call.name, rest, &mut steps, position))?;
        if !matches!(result, Subject::Value(Node::Edit(..))) && own.is_some_and(|own| written.contains(&own)) {
            return Err(self.entangled(position));
        }
        let result = self.node_of(result, position)?;
        Ok(after(steps, result))
    }

    pub fn method(
        &mut self,
        subject: Subject,
        call: &FnCallExpr,
        steps: &mut Vec<Node>,
        at: Position,
    ) -> Result<Subject> {
        if !self.is_native(call, &call.name) {
            return Err(self.obstacle("a script function that is called with a dot", at));
        }
        self.built_in(subject, &call.name, &call.args, steps, at)
    }

    fn built_in(
        &mut self,
        subject: Subject,
        name: &str,
        rest: &[Expr],
        steps: &mut Vec<Node>,
        at: Position,
    ) -> Result<Subject> {
        let site = self.site(at);
        if let ("get" | "contains", [Expr::StringConstant(key, _)]) = (name, rest)
            && let Some(entry) = self.outer_entry(&subject, key)
        {
            return Ok(self.outer(if name == "get" { entry.unwrap_or_default() } else { entry.is_some().into() }));
        }
        let implied = [("shift", Edit::Remove), ("clear", Edit::Truncate)];
        let edit = Edit::METHODS.iter().find(|(_, own, arity)| *own == name && *arity == rest.len()).map(|it| it.0);
        if let Some(edit) = edit.or(find(&implied, name).filter(|_| rest.is_empty())) {
            let place = self.target_of(subject, steps, at)?;
            let arguments = rest.iter().map(|argument| self.expression(argument)).collect::<Result<_>>()?;
            return Ok(Subject::Value(Node::Edit(place, edit, arguments, site)));
        }
        if let ("call", Subject::Closure(closure)) = (name, &subject) {
            let given = rest.iter().map(|argument| self.subject(argument)).collect::<Result<_>>()?;
            return self.call_closure(closure, given, at).map(Subject::Value);
        }
        let first = self.node_of(subject, at)?;
        let takes_function = matches!(name, "map" | "filter" | "some" | "all" | "reduce") && !rest.is_empty();
        let node = match rest.first().and_then(|function| self.closure(function)) {
            Some(closure) if takes_function => self.with_function(name, first, &closure, rest.get(1), at)?,
            Some(_) => return Err(self.obstacle(format_args!("`{name}` with a function"), at)),
            // A script that is only read does not show which of its variables are functions.
            None if (takes_function || name == "call") && !self.scope.home.knows_values() => Node::Unit,
            _ => self.computed(name, first, rest, at)?,
        };
        Ok(Subject::Value(node))
    }

    /// A function that leaves its arguments as they are.
    fn computed(&mut self, name: &str, first: Node, rest: &[Expr], at: Position) -> Result<Node> {
        let site = self.site(at);
        let reduce = |reduction, first, setting| Node::Reduce(reduction, [first, setting].into(), site);
        match (name, rest) {
            (_, []) if let Some(reduction) = find(&REDUCTIONS, name) => {
                let setting = self.constant(Constant::float(if name == "median" { 0.5 } else { 0.0 }));
                return Ok(reduce(reduction, first, setting));
            }
            ("std" | "variance", [Expr::Map(options, _)])
                if let ([(key, ddof)], Some(reduction)) = (&options.0[..], find(&REDUCTIONS, name))
                    && key.name == "ddof" =>
            {
                return Ok(reduce(reduction, first, self.expression(ddof)?));
            }
            ("quantile", [share]) => return Ok(reduce(Reduction::MEDIAN, first, self.expression(share)?)),
            ("quantile", [share, Expr::Map(options, _)])
                if let [(key, Expr::StringConstant(method, _))] = &options.0[..]
                    && let Some(estimator) = find(&Estimator::NAMES, method).filter(|_| key.name == "method") =>
            {
                let reduction = Reduction::Quantile(Share { share: 0.5, estimator });
                return Ok(reduce(reduction, first, self.expression(share)?));
            }
            ("round", [Expr::IntegerConstant(decimals, _)]) => {
                return Ok(single(Single::Function(Unary::Round(*decimals.clamp(&-400, &400) as i32)), first, site));
            }
            ("extract", [range]) if let Some(bounds) = self.range(range)? => {
                return Ok(self.extract(first, bounds, site));
            }
            _ => {}
        }
        if let Some(function) = Special::named(name, 1 + rest.len()) {
            let mut other = |nth: usize| rest.get(nth).map(|it| self.expression(it)).unwrap_or_else(|| Ok(self.int(0)));
            return Ok(Node::Special(function, [first, other(0)?, other(1)?].into(), site));
        }
        let known = [1, 2, 3].map(|arity| arity == 1 + rest.len());
        let mut arguments = rest.iter().map(|argument| self.expression(argument));
        let mut next = || arguments.next().unwrap_or(Ok(Node::Unit));
        let node = match known {
            [true, ..] => self.of_one(name, first, site),
            [_, true, _] => {
                let second = next()?;
                self.of_two(name, [first, second], site)
            }
            [.., true] => {
                let all = [first, next()?, next()?];
                self.of_three(name, all, site)
            }
            _ => None,
        };
        node.ok_or_else(|| self.obstacle(format_args!("`{name}`"), at))
    }

    fn of_one(&mut self, name: &str, value: Node, site: Site) -> Option<Node> {
        let mut steps = Vec::new();
        let last = match name {
            "+" => operate(Binary::Multiply, value, self.int(1), site),
            "is_empty" => operate(Binary::Equal, single(Single::Len, value, site), self.int(0), site),
            "is_odd" | "is_even" => {
                let rest = operate(Binary::And, single(Single::AsInt, value, site), self.int(1), site);
                operate(Binary::Equal, rest, self.int(i64::from(name == "is_odd")), site)
            }
            "fraction" => {
                let x = self.hold(value, &mut steps);
                operate(
                    Binary::Subtract,
                    Node::Variable(x),
                    single(Single::OfFloat(Unary::Trunc), Node::Variable(x), site),
                    site,
                )
            }
            "idxmin" | "idxmax" | "argmin" | "argmax" => {
                let (reduction, op) = match name {
                    "idxmin" | "argmin" => (Reduction::Min, Binary::LessOrEqual),
                    _ => (Reduction::Max, Binary::GreaterOrEqual),
                };
                let (array, nth, [from, to]) = self.items_of(value, &mut steps, site);
                let best =
                    self.hold(Node::Reduce(reduction, [Node::Variable(array), Node::Unit].into(), site), &mut steps);
                let [missing, none] = [f64::NAN; 2].map(|x| self.constant(Constant::float(x)));
                let item = Node::Either([item_at(array, nth, site), missing].into());
                let [item, best] =
                    [item, Node::Variable(best)].map(|x| single(Single::Function(Unary::Cast(DType::F64)), x, site));
                let place = Node::Variable(nth);
                let place = if name.starts_with("arg") { place } else { single(Single::ToFloat, place, site) };
                let found = Node::Break(place.into());
                let look = branch(operate(op, item, best, site), found, Node::Unit, site);
                Node::Either([Node::For(nth, [from, to, look].into(), site), none].into())
            }
            "order" | "order_desc" => {
                let variable = self.hold(value, &mut steps);
                let sort = Edit::Sort { descending: name == "order_desc" };
                steps.push(Node::Edit(Place { variable, keys: Vec::new() }, sort, Vec::new(), site));
                Node::Variable(variable)
            }
            _ => match single_named(name)? {
                Single::Function(op @ (Unary::Exp | Unary::Log)) if self.is_exact => {
                    single(Single::Exact(op), value, site)
                }
                op => single(op, value, site),
            },
        };
        Some(after(steps, last))
    }

    fn of_two(&mut self, name: &str, [a, b]: [Node; 2], site: Site) -> Option<Node> {
        let mut steps = Vec::new();
        let last = match name {
            "min" => pair(Pair::Limit(Binary::Minimum), a, b, site),
            "max" | "clip" => pair(Pair::Limit(Binary::Maximum), a, b, site),
            "extract" => Node::Extract([a, b, self.int(i64::MAX)].into(), site),
            "log" => {
                let [x, base] = [a, b].map(|x| single(Single::Exact(Unary::Log), x, site));
                operate(Binary::Divide, x, base, site)
            }
            "fillna" => {
                let [x, other] = [a, b].map(|value| self.hold(value, &mut steps));
                let other = self.hold(pair(Pair::Widen, Node::Variable(other), Node::Variable(x), site), &mut steps);
                let is_missing = single(Single::Function(Unary::IsNull), Node::Variable(x), site);
                branch(is_missing, Node::Variable(other), Node::Variable(x), site)
            }
            "contains" | "index_of" => {
                let (array, nth, [from, to]) = self.items_of(a, &mut steps, site);
                let wanted = Node::Variable(self.hold(b, &mut steps));
                let is_it = operate(Binary::Equal, wanted, item_at(array, nth, site), site);
                let look = branch(is_it, Node::Break(Node::Variable(nth).into()), Node::Unit, site);
                let found = Node::Either([Node::For(nth, [from, to, look].into(), site), self.int(-1)].into());
                if name == "index_of" { found } else { operate(Binary::GreaterOrEqual, found, self.int(0), site) }
            }
            _ => match find(&BINARY, name) {
                Some(op) if op.is_logical() => {
                    let [a, b] = [a, b].map(|x| single(Single::Function(Unary::Cast(DType::Bool)), x, site));
                    pair(Pair::Function(op), a, b, site)
                }
                op => pair(op.map(Pair::Function).or(self.operator(name))?, a, b, site),
            },
        };
        Some(after(steps, last))
    }

    fn of_three(&mut self, name: &str, all: [Node; 3], site: Site) -> Option<Node> {
        let [a, b, c] = all;
        match name {
            "extract" => Some(Node::Extract([a, b, c].into(), site)),
            "clip" => Some(pair(Pair::Limit(Binary::Minimum), pair(Pair::Limit(Binary::Maximum), a, b, site), c, site)),
            "select" => {
                let mut steps = Vec::new();
                let [condition, yes, no] = [a, b, c].map(|value| self.hold(value, &mut steps));
                let condition = single(Single::Function(Unary::Cast(DType::Bool)), Node::Variable(condition), site);
                let widened = |own, other| pair(Pair::Widen, Node::Variable(own), Node::Variable(other), site);
                Some(after(steps, branch(condition, widened(yes, no), widened(no, yes), site)))
            }
            _ => None,
        }
    }

    /// In a range, a negative position is the start.
    fn extract(&mut self, array: Node, [from, to]: [Node; 2], site: Site) -> Node {
        let mut steps = Vec::new();
        let array = Node::Variable(self.hold(array, &mut steps));
        let [from, to] = [from, to].map(|bound| {
            let within = pair(Pair::Limit(Binary::Maximum), bound, self.int(0), site);
            self.hold(within, &mut steps)
        });
        let count = operate(Binary::Subtract, Node::Variable(to), Node::Variable(from), site);
        after(steps, Node::Extract([array, Node::Variable(from), count].into(), site))
    }

    /// `map`, `filter`, `some`, `all` and `reduce`, as loops. As in Rhai, the function may also take the index.
    fn with_function(
        &mut self,
        name: &str,
        array: Node,
        closure: &Closure,
        start: Option<&Expr>,
        at: Position,
    ) -> Result<Node> {
        let site = self.site(at);
        let mut steps = Vec::new();
        let (array, nth, [from, to]) = self.items_of(array, &mut steps, site);
        let start = match (name, start) {
            ("reduce", Some(start)) => self.expression(start)?,
            (_, Some(_)) => return Err(self.obstacle(format_args!("`{name}`"), at)),
            ("map" | "filter", _) => Node::Array(Vec::new()),
            _ => Node::Unit,
        };
        let so_far = self.hold(start, &mut steps);
        let mut given = Vec::from_iter((name == "reduce").then_some(Node::Variable(so_far)));
        given.push(item_at(array, nth, site));
        given.extend(closure.definition(given.len()).is_none().then_some(Node::Variable(nth)));
        let value = self.call_closure(closure, given.into_iter().map(Subject::Value).collect(), at)?;
        let place = Place { variable: so_far, keys: Vec::new() };
        let mut when_true = |value, yes, no| branch(pair(Pair::Same, value, self.flag(true), site), yes, no, site);
        let leave = Node::Break(Node::Variable(nth).into());
        let turn = match name {
            "map" => Node::Edit(place, Edit::Push, vec![value], site),
            "filter" => {
                when_true(value, Node::Edit(place, Edit::Push, vec![item_at(array, nth, site)], site), Node::Unit)
            }
            "some" => when_true(value, leave, Node::Unit),
            "all" => when_true(value, Node::Unit, leave),
            _ => Node::Assign(place, None, value.into(), site),
        };
        let all_turns = Node::For(nth, [from, to, turn].into(), site);
        let last = match name {
            "all" => single(Single::IsUnit, all_turns, site),
            "some" => single(Single::IsNumber, all_turns, site),
            _ => after(vec![all_turns], Node::Variable(so_far)),
        };
        Ok(after(steps, last))
    }
}
