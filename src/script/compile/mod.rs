//! From a script's function to a program for many cells at once.
//!
//! An error in here mostly tells what cannot be compiled, in a few words. The function then runs in the interpreter.

mod calls;
mod chains;
mod control;
mod home;
mod interpreted;
mod library;
mod lower;
pub mod shortcut;
#[cfg(test)]
mod tests;

use std::rc::Rc;
use std::sync::Arc;

use rhai::FnPtr;

pub use calls::{statements_of, written_closure};
pub use home::{Home, Running, Written};
pub use interpreted::Interpreted;
use lower::{Closure, Lowering};

use crate::base::{Error, ErrorKind, Result, error, log};
use crate::lanes::program::Program;

pub struct Compiled {
    pub program: Result<Arc<Program>>,
    /// What keeps a program from running, although it tells the result's type, as a `print` does.
    pub obstacle: Option<Error>,
}

/// Compiles `function`, which is called with `arity` arguments. It fails only for a mistake.
pub fn compile(home: Rc<dyn Home>, function: &FnPtr, arity: usize) -> Result<Compiled> {
    let closure = Closure::of(home.clone(), function);
    let mut lowering = Lowering::new(home);
    let outcome = lowering.entry(&closure, arity);
    match (outcome, lowering.mistake) {
        (_, Some(mistake)) => Err(mistake),
        (Err(error), _) if error.kind() == ErrorKind::Stopped => Err(error),
        (outcome, _) => {
            Ok(Compiled { program: outcome.map(|()| lowering.program.into()), obstacle: lowering.printing })
        }
    }
}

/// Tells the user that a function is interpreted because of `obstacle`.
pub fn warn(obstacle: Error) {
    let span = obstacle.span().cloned().or_else(crate::base::Span::running);
    let warning = error!("{obstacle} cannot be compiled, so this function runs in the interpreter").at(span);
    let warning = obstacle.ways_out().iter().fold(warning, Error::help);
    log::warn(warning.help("that is about 100 times slower. `help apply` tells what compiles"));
}
