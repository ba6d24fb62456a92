//! Running the function of a recurrence in parts: up to its loop, some turns at a time, and from there to its end.

use std::ops::Range;

use super::{Exit, Flow, Halt, Machine, Variable};
use crate::base::Result;
use crate::lanes::mask::Mask;
use crate::lanes::program::{Node, Site};
use crate::lanes::value::Value;

/// A batch between two turns.
pub struct Paused {
    variables: Vec<Variable>,
    active: Mask,
    looping: Exit,
    returning: Exit,
}

/// That every lane has left is no failure.
fn settled<T>(outcome: Flow<T>) -> Result<Option<T>> {
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(Halt::Left) => Ok(None),
        Err(Halt::Failed(error)) => Err(error),
    }
}

impl Machine<'_> {
    /// Goes through the calls of `functions`, and does the `statements` of the last.
    pub fn begin(&mut self, functions: &[usize], statements: &[&Node], arguments: Vec<Value>, on: &Mask) -> Result<()> {
        self.active = *on;
        self.stack = arguments;
        self.looping = Exit::new(on);
        self.returning = Exit::new(on);
        for (nth, &function) in functions.iter().enumerate() {
            self.variables.clear();
            self.open(function, 0);
            if let Node::Call(_, arguments, _) = &self.program.functions[function].body
                && nth + 1 < functions.len()
            {
                settled(self.stacked(arguments.iter()))?;
            }
        }
        settled(statements.iter().try_for_each(|statement| self.eval(statement).map(drop))).map(drop)
    }

    pub fn pause(&mut self) -> Paused {
        let [looping, returning] = [&self.looping, &self.returning].map(Exit::clone);
        Paused { variables: std::mem::take(&mut self.variables), active: self.active, looping, returning }
    }

    /// Takes up the lanes `on` of a batch.
    pub fn go_on(&mut self, paused: &Paused, on: &Mask) {
        self.variables.clone_from(&paused.variables);
        self.base = 0;
        self.stack.clear();
        self.active = paused.active & *on;
        self.looping = Exit { lanes: paused.looping.lanes & *on, ..paused.looping.clone() };
        self.returning = paused.returning.clone();
    }

    /// The lanes that are still in the loop.
    pub fn running(&self) -> Mask {
        self.active
    }

    pub fn swap(&mut self, variable: usize, value: Value) -> Value {
        std::mem::replace(&mut self.variables[variable].value, value)
    }

    pub fn turns(&mut self, variable: usize, body: &Node, site: &Site, steps: Range<usize>) -> Result<()> {
        for step in steps {
            if self.active.is_empty() {
                break;
            }
            self.declare(variable, Value::Int(step as i64));
            settled(self.turn(body, site))?;
        }
        Ok(())
    }

    /// Does the `statements` after the loop, and gives the function's value.
    pub fn end(&mut self, statements: &[&Node]) -> Result<Value> {
        self.active = self.active | self.looping.lanes;
        if !self.active.is_empty()
            && let Some(value) = settled(statements.iter().try_fold(Value::Unit, |_, statement| self.eval(statement)))?
        {
            self.returning.add(&self.active, value)?;
        }
        Ok(std::mem::take(&mut self.returning.value).finish())
    }
}
