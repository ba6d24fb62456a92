//! Statements: declarations, branches, loops, and the ways out of them.

use std::ops::{Range, RangeInclusive};

use rhai::{ASTFlags, Expr, FlowControl, Ident, Position, RangeCase, Stmt, SwitchCasesCollection};

use super::lower::{Binding, Lowering, after, asks_for_a_field, branch, pair, single};
use crate::base::Result;
use crate::kernel::Binary;
use crate::lanes::program::{Key, Name, Node, Pair, Place, Single, Site};

impl Lowering {
    pub fn block(&mut self, statements: &[Stmt]) -> Result<Node> {
        let known = self.scope.names.len();
        let mut steps = statements.iter().map(|statement| self.statement(statement)).collect::<Result<Vec<_>>>()?;
        self.scope.names.truncate(known);
        let last = steps.pop().unwrap_or_default();
        Ok(after(steps, last))
    }

    fn statement(&mut self, statement: &Stmt) -> Result<Node> {
        let position = statement.position();
        let site = self.site(position);
        self.nested(position, |this| {
            Ok(match statement {
                Stmt::Noop(_) => Node::Unit,
                Stmt::Expr(expression) => this.expression(expression)?,
                Stmt::FnCall(call, _) => this.call(call, position)?,
                Stmt::Block(block) => this.block(block.statements())?,
                Stmt::Var(parts, flags, _) => {
                    this.declaration(&parts.0, &parts.1, flags.contains(ASTFlags::CONSTANT))?
                }
                Stmt::Assignment(parts) => {
                    let op = parts.0.get_op_assignment_info().and_then(|(.., symbol)| this.operator(symbol));
                    this.assignment(&parts.1.lhs, op, &parts.1.rhs)?
                }
                Stmt::If(flow, _) if asks_for_a_field(&flow.expr) => this.block(flow.branch.statements())?,
                Stmt::If(flow, _) => {
                    let site = this.site(flow.expr.position());
                    let condition = this.expression(&flow.expr)?;
                    branch(condition, this.block(flow.body.statements())?, this.block(flow.branch.statements())?, site)
                }
                Stmt::Switch(parts, _) => this.switch(&parts.0, &parts.1, site)?,
                Stmt::While(flow, _) if matches!(flow.expr, Expr::Unit(_) | Expr::BoolConstant(true, _)) => {
                    Node::Loop(this.loop_body(flow)?.into(), site)
                }
                Stmt::While(flow, _) => {
                    let test = this.loop_test(&flow.expr, true)?;
                    Node::Loop(after(vec![test], this.loop_body(flow)?).into(), site)
                }
                // In Rhai, `continue` skips this test too.
                Stmt::Do(flow, flags, _) => {
                    let body = this.loop_body(flow)?;
                    let test = this.loop_test(&flow.expr, !flags.contains(ASTFlags::NEGATED))?;
                    Node::Loop(after(vec![body], test).into(), site)
                }
                Stmt::For(parts, _) => this.for_loop(&parts.0, parts.1.as_ref(), &parts.2, site)?,
                Stmt::BreakLoop(..) if !this.scope.is_in_loop => {
                    return Err(this.obstacle("this way out of a loop", position));
                }
                Stmt::BreakLoop(value, flags, _) if flags.contains(ASTFlags::BREAK) => {
                    Node::Break(this.optional(value)?.into())
                }
                Stmt::BreakLoop(..) => Node::Continue,
                Stmt::Return(value, flags, _) if flags.contains(ASTFlags::BREAK) => {
                    let mut pieces = Vec::new();
                    match value {
                        Some(value) => this.message(value, &mut pieces)?,
                        None => pieces.push(("()".into(), Node::Unit)),
                    }
                    Node::Throw(pieces, site)
                }
                Stmt::Return(..) if !this.scope.is_in_function => return Err(this.obstacle("this `return`", position)),
                Stmt::Return(value, ..) => Node::Return(this.optional(value)?.into()),
                Stmt::TryCatch(..) => return Err(this.obstacle("`try`", position)),
                Stmt::Import(..) => return Err(this.obstacle("an `import` inside a function", position)),
                Stmt::Share(_) => return Err(this.obstacle("a function that is kept as a value", position)),
                _ => return Err(this.obstacle("this statement", position)),
            })
        })
    }

    fn optional(&mut self, value: &Option<Box<Expr>>) -> Result<Node> {
        value.as_ref().map_or(Ok(Node::Unit), |value| self.expression(value))
    }

    fn declaration(&mut self, name: &Ident, value: &Expr, is_constant: bool) -> Result<Node> {
        if let Some(closure) = self.closure(value) {
            self.scope.names.push((name.name.clone(), Binding::Closure(closure)));
            return Ok(Node::Unit);
        }
        let value = self.expression(value)?;
        let variable = self.variable();
        let binding = if is_constant { Binding::Fixed(variable) } else { Binding::Variable(variable) };
        self.scope.names.push((name.name.clone(), binding));
        Ok(Node::Let(variable, value.into()))
    }

    /// What is thrown is the one place for text.
    fn message(&mut self, value: &Expr, pieces: &mut Vec<(Name, Node)>) -> Result<()> {
        fn is_text(value: &Expr) -> bool {
            match value {
                Expr::FnCall(call, _) => call.name == "+" && call.args.iter().any(is_text),
                _ => matches!(value, Expr::StringConstant(..) | Expr::InterpolatedString(..)),
            }
        }
        match value {
            Expr::StringConstant(text, _) => pieces.push((text.as_str().into(), Node::Unit)),
            Expr::InterpolatedString(parts, _) => parts.iter().try_for_each(|part| self.message(part, pieces))?,
            Expr::FnCall(call, _) if is_text(value) => {
                call.args.iter().try_for_each(|part| self.message(part, pieces))?
            }
            _ => pieces.push(("".into(), self.expression(value)?)),
        }
        Ok(())
    }

    fn loop_body(&mut self, flow: &FlowControl) -> Result<Node> {
        self.in_loop(true, |this| this.block(flow.body.statements()))
    }

    fn in_loop(&mut self, is_in_loop: bool, work: impl FnOnce(&mut Self) -> Result<Node>) -> Result<Node> {
        let outer = std::mem::replace(&mut self.scope.is_in_loop, is_in_loop);
        let lowered = work(self);
        self.scope.is_in_loop = outer;
        lowered
    }

    /// Leaves the loop unless `condition` is `wanted`.
    fn loop_test(&mut self, condition: &Expr, wanted: bool) -> Result<Node> {
        let site = self.site(condition.position());
        let condition = self.in_loop(false, |this| this.expression(condition))?;
        let leave = Node::Break(Node::Unit.into());
        Ok(if wanted { branch(condition, Node::Unit, leave, site) } else { branch(condition, leave, Node::Unit, site) })
    }

    /// The start and the end of `a..b`, `a..=b` or `range(a, b)`.
    pub fn range(&mut self, value: &Expr) -> Result<Option<[Node; 2]>> {
        let Expr::FnCall(call, position) = value else { return Ok(None) };
        let is_range = matches!(call.name.as_str(), ".." | "..=") || self.is_native(call, "range");
        if !is_range || call.args.len() != 2 {
            return Ok(None);
        }
        let site = self.site(*position);
        let mut bounds = self.arguments(&call.args)?.into_iter().map(|bound| single(Single::AsInt, bound, site));
        let from = bounds.next().unwrap_or_default();
        let to = bounds.next().unwrap_or_default();
        Ok(Some([from, if call.name == "..=" { pair(Pair::Operator(Binary::Add), to, self.int(1), site) } else { to }]))
    }

    fn for_loop(&mut self, item: &Ident, counter: Option<&Ident>, flow: &FlowControl, site: Site) -> Result<Node> {
        let mut before = Vec::new();
        let mut each_turn = Vec::new();
        let [item_variable, counter_variable] = [self.variable(), self.variable()];
        let turns = self.turns(&flow.expr, item_variable, &mut before, &mut each_turn, site)?;
        let known = self.scope.names.len();
        if let Some(counter) = counter {
            let none = self.int(-1);
            let count = self.hold(none, &mut before);
            let next = pair(Pair::Operator(Binary::Add), Node::Variable(count), self.int(1), site);
            each_turn
                .extend([Node::Let(count, next.into()), Node::Let(counter_variable, Node::Variable(count).into())]);
            self.scope.names.push((counter.name.clone(), Binding::Variable(counter_variable)));
        }
        self.scope.names.push((item.name.clone(), Binding::Variable(item_variable)));
        let body = after(each_turn, self.loop_body(flow)?);
        self.scope.names.truncate(known);
        let repeated = match turns {
            Some((variable, [from, to])) => Node::For(variable, [from, to, body].into(), site),
            None => Node::Loop(body.into(), site),
        };
        Ok(after(before, repeated))
    }

    /// Adds the steps that give `item` each value of `source`. If the turns are counted, it gives their variable and bounds.
    fn turns(
        &mut self,
        source: &Expr,
        item: usize,
        before: &mut Vec<Node>,
        each_turn: &mut Vec<Node>,
        site: Site,
    ) -> Result<Option<(usize, [Node; 2])>> {
        if let Some(bounds) = self.range(source)? {
            return Ok(Some((item, bounds)));
        }
        if let Expr::FnCall(call, position) = source
            && self.is_native(call, "range")
        {
            let parts = self.arguments(&call.args)?;
            let parts = parts.into_iter().map(|part| self.hold(part, before)).collect::<Vec<_>>();
            let [next, end, step] = parts[..] else { return Err(self.obstacle("this range", *position)) };
            return self.stepping([next, end, step], item, before, each_turn, *position).map(|()| None);
        }
        let array = self.expression(source)?;
        let (array, nth, bounds) = self.items_of(array, before, site);
        each_turn.push(Node::Let(item, item_at(array, nth, site).into()));
        Ok(Some((nth, bounds)))
    }

    /// Keeps `array` in a variable. It gives that, a variable for the index, and the index's bounds.
    pub fn items_of(&mut self, array: Node, before: &mut Vec<Node>, site: Site) -> (usize, usize, [Node; 2]) {
        let array = self.hold(array, before);
        (array, self.variable(), [self.int(0), single(Single::Len, Node::Variable(array), site)])
    }

    fn stepping(
        &mut self,
        [next, end, step]: [usize; 3],
        item: usize,
        before: &mut Vec<Node>,
        each_turn: &mut Vec<Node>,
        position: Position,
    ) -> Result<()> {
        let site = self.site(position);
        let on = |op, a, b| pair(Pair::Operator(op), Node::Variable(a), Node::Variable(b), site);
        let second = self.hold(on(Binary::Add, next, step), before);
        let refusal = Node::Throw(vec![("step value cannot be zero".into(), Node::Unit)], site);
        before.push(branch(on(Binary::Equal, second, next), refusal, Node::Unit, site));
        let ascends = self.hold(on(Binary::Greater, second, next), before);
        let goes_on =
            branch(Node::Variable(ascends), on(Binary::Less, next, end), on(Binary::Greater, next, end), site);
        each_turn.push(branch(goes_on, Node::Unit, Node::Break(Node::Unit.into()), site));
        each_turn.extend([
            Node::Let(item, Node::Variable(next).into()),
            Node::Let(next, on(Binary::Add, next, step).into()),
        ]);
        Ok(())
    }

    /// First finds the number of the arm, so that an arm with several values is lowered once.
    fn switch(&mut self, value: &Expr, arms: &SwitchCasesCollection, site: Site) -> Result<Node> {
        let position = value.position();
        let mut steps = Vec::new();
        let value = self.expression(value)?;
        let value = self.hold(value, &mut steps);
        let mut exact: Vec<_> =
            arms.cases.values().flat_map(|case| case.blocks.iter().map(|arm| (*arm, &case.value))).collect();
        exact.retain(|(_, value)| !value.is::<Range<i64>>() && !value.is::<RangeInclusive<i64>>());
        exact.sort_by_cached_key(|(arm, value)| (*arm, value.to_string()));
        let mut tests = Vec::new();
        for (arm, wanted) in exact {
            let wanted = self.value_of(&Binding::of(&self.scope.home, wanted.clone()), position)?;
            tests.push((arm, pair(Pair::Same, Node::Variable(value), wanted, site)));
        }
        for range in &arms.ranges {
            let (from, to, below) = match range {
                RangeCase::ExclusiveInt(range, _) => (range.start, range.end, Binary::Less),
                RangeCase::InclusiveInt(range, _) => (*range.start(), *range.end(), Binary::LessOrEqual),
            };
            let [above, below] = [(Binary::GreaterOrEqual, from), (below, to)]
                .map(|(op, limit)| pair(Pair::Operator(op), Node::Variable(value), self.int(limit), site));
            let inside = pair(Pair::Operator(Binary::And), above, below, site);
            tests.push((
                range.index(),
                branch(single(Single::IsNumber, Node::Variable(value), site), inside, self.flag(false), site),
            ));
        }
        let mut search = Vec::new();
        for (arm, test) in tests {
            let guard = self.in_loop(false, |this| this.expression(&arms.expressions[arm].lhs))?;
            let found = Node::Break(self.int(arm as i64).into());
            search.push(branch(test, branch(guard, found, Node::Unit, site), Node::Unit, site));
        }
        let none = Node::Break(self.int(-1).into());
        let chosen = self.hold(Node::Loop(after(search, none).into(), site), &mut steps);
        Ok(after(steps, self.arms_from(0, arms, chosen, site)?))
    }

    fn arms_from(&mut self, arm: usize, arms: &SwitchCasesCollection, chosen: usize, site: Site) -> Result<Node> {
        let Some(own) = arms.expressions.get(arm).filter(|_| arms.def_case != Some(arm)) else {
            return arms.def_case.map_or(Ok(Node::Unit), |arm| self.expression(&arms.expressions[arm].rhs));
        };
        let is_chosen = pair(Pair::Operator(Binary::Equal), Node::Variable(chosen), self.int(arm as i64), site);
        let value = self.expression(&own.rhs)?;
        let later = self.nested(own.rhs.position(), |this| this.arms_from(arm + 1, arms, chosen, site))?;
        Ok(branch(is_chosen, value, later, site))
    }
}

pub fn item_at(array: usize, nth: usize, site: Site) -> Node {
    Node::Read(Place { variable: array, keys: vec![Key::Index(Node::Variable(nth))] }, site)
}
