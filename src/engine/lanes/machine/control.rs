//! Branches, loops and calls. Lanes part here, run under masks, and meet again.

use super::{Exit, Flow, Halt, Machine, Variable};
use crate::base::Result;
use crate::kernel::Binary;
use crate::lanes::arithmetic;
use crate::lanes::faults::{DEEPEST_CALLS, too_deep};
use crate::lanes::mask::Mask;
use crate::lanes::meter::tick;
use crate::lanes::program::{Node, Pair, Single, Site};
use crate::lanes::value::Value;

impl Machine<'_> {
    /// The active lanes in which `condition` holds.
    fn holding(&self, condition: &Value) -> Result<Mask> {
        let flags = arithmetic::single(Single::AsFlag, condition, &self.active)?;
        Ok(flags.truth(&self.active).unwrap_or(self.active))
    }

    #[inline(never)]
    pub(super) fn branch(&mut self, [condition, yes, no]: &[Node; 3], site: &Site) -> Flow {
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
    pub(super) fn either(&mut self, [first, second]: &[Node; 2]) -> Flow {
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

    #[inline]
    pub(super) fn turn(&mut self, body: &Node, site: &Site) -> Flow<()> {
        self.turns += 1;
        self.at(site, tick(1))?;
        if let Err(Halt::Failed(error)) = self.eval(body) {
            return Err(if error.span().is_some() { Halt::Failed(error) } else { self.blame(site, error) });
        }
        self.active = self.active | self.looping.waiting;
        self.looping.waiting = self.active.none();
        Ok(())
    }

    /// Does `body` until all lanes have left. `before` each turn may take some out.
    #[inline(never)]
    pub(super) fn repeat(&mut self, body: &Node, site: &Site, mut before: impl FnMut(&mut Self) -> Result<()>) -> Flow {
        let outer = std::mem::replace(&mut self.looping, Exit::new(&self.active));
        loop {
            let ready = before(self);
            self.at(site, ready)?;
            if self.active.is_empty() {
                break;
            }
            self.turn(body, site)?;
        }
        let exit = std::mem::replace(&mut self.looping, outer);
        self.resume(exit)
    }

    #[inline(never)]
    pub(super) fn count(&mut self, variable: usize, [from, to, body]: &[Node; 3], site: &Site) -> Flow {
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
            let goes_on = arithmetic::pair(Pair::Operator(Binary::Less), &next, &end, &machine.active)?;
            let going = goes_on.truth(&machine.active).unwrap_or(machine.active);
            if going != machine.active {
                machine.looping.add(&(machine.active - going), Value::Unit)?;
                machine.active = going;
            }
            if !going.is_empty() {
                machine.declare(variable, next.clone());
                next = arithmetic::pair(Pair::Operator(Binary::Add), &next, &Value::Int(1), &going)?;
            }
            Ok(())
        })
    }

    #[inline(never)]
    pub(super) fn body(&mut self, body: &Node) -> Flow {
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
    pub(super) fn call(&mut self, function: usize, arguments: &[Node], site: &Site) -> Flow {
        let start = self.stacked(arguments.iter())?;
        self.at(site, if self.depth < DEEPEST_CALLS { tick(1) } else { Err(too_deep()) })?;
        self.enter(function, start).map_err(|halt| match halt {
            Halt::Failed(error) => self.blame(site, error),
            Halt::Left => halt,
        })
    }

    /// Gives `function` its variables, with the arguments that are on the stack from `start` on.
    #[inline]
    pub(super) fn open(&mut self, function: usize, start: usize) {
        self.base = self.variables.len();
        let owners = self.active;
        let count = self.base + self.program.functions[function].variables;
        self.variables.extend(self.stack.drain(start..).map(|value| Variable { value, owners }));
        self.variables.resize_with(count, || Variable { value: Value::Unit, owners });
    }

    pub(super) fn enter(&mut self, function: usize, start: usize) -> Flow {
        let outer = self.base;
        self.open(function, start);
        let function = &self.program.functions[function];
        self.depth += 1;
        let outcome = self.body(&function.body);
        self.depth -= 1;
        self.variables.truncate(self.base);
        self.base = outer;
        outcome
    }

    #[inline(never)]
    pub(super) fn leave(&mut self, value: &Node, exit: fn(&mut Self) -> &mut Exit) -> Flow {
        let value = self.operand(value)?;
        let lanes = self.active;
        exit(self).add(&lanes, value)?;
        self.active = lanes.none();
        Err(Halt::Left)
    }
}
