//! A function that could not be compiled, kept so that any worker can call it later.

use std::sync::Arc;

use parking_lot::{Mutex, RecursiveRwLock};
use rhai::{Array, Dynamic, Engine, FnPtr, GlobalRuntimeState, Map, NativeCallContext, Position};

use super::lower::constant_of;
use crate::array::time::Time;
use crate::base::{Result, error};
use crate::convert::{IntoScript, check_depth, nested, peek};
use crate::errors;
use crate::field::Field;
use crate::host::Host;
use crate::lanes::Interpret;
use crate::lanes::program::Constant;
use crate::modules::Loader;

pub struct Interpreted {
    engine: Arc<RecursiveRwLock<Engine>>,
    loader: Arc<Loader>,
    global: GlobalRuntimeState,
    host: Arc<Host>,
    function: FnPtr,
    /// Rhai locks a captured value to read it, so each thread at work has its own copy of the function.
    idle: Mutex<Vec<FnPtr>>,
}

impl Interpreted {
    /// It sees the script's values as they are now, and no file.
    pub fn new(loader: Arc<Loader>, context: &NativeCallContext, function: &FnPtr) -> Result<Self> {
        let mut global = context.global_runtime_state().clone();
        let constants = global.constants.as_ref().and_then(|shared| Some(rhai::locked_read(shared)?.clone()));
        global.constants = constants.map(|constants| Arc::new(constants.into()));
        let current = Host::current();
        let host = Host { globals: current.globals.clone(), printer: current.printer, ..Host::clone(Host::nothing()) };
        let function = detached(function, 0)?;
        Ok(Self { engine: loader.engine()?, loader, global, host: host.into(), function, idle: Mutex::default() })
    }
}

/// `function` with read-only copies of what it has captured.
fn detached(function: &FnPtr, depth: usize) -> Result<FnPtr> {
    check_depth(depth)?;
    let mut copy = function.clone();
    for captured in copy.iter_curry_mut() {
        let own = peek::<FnPtr>(captured)
            .map_or_else(|| Ok(captured.flatten_clone()), |it| detached(&it, depth + 1).map(Into::into))?;
        *captured = own.into_read_only().into_shared();
    }
    Ok(copy)
}

pub fn dynamic(constant: &Constant) -> Dynamic {
    match constant {
        Constant::Unit | Constant::Other(_) => Dynamic::UNIT,
        Constant::Flag(flag) => (*flag).into(),
        Constant::Int(number) => (*number).into(),
        Constant::Float(bits) => f64::from_bits(*bits).into(),
        Constant::Time(micros, calendar) => Time::new(*micros, *calendar).into_script(),
        Constant::Text(text) => text.clone().into_script(),
        Constant::Array(items) => items.iter().map(dynamic).collect::<Array>().into(),
        Constant::Map(entries) => {
            entries.iter().map(|(key, item)| ((**key).into(), dynamic(item))).collect::<Map>().into()
        }
    }
}

/// Some functions of arrays, such as `cumsum`, give a field.
fn without_fields(value: Dynamic, depth: usize) -> Result<Dynamic> {
    check_depth(depth)?;
    let mut value = value.flatten();
    if let Some(field) = peek::<Field>(&value) {
        return nested(&field.values()?);
    }
    let replace = |item: &mut Dynamic| without_fields(item.take(), depth + 1).map(|plain| *item = plain);
    value.write_lock::<Array>().iter_mut().flat_map(|items| items.iter_mut()).try_for_each(replace)?;
    value.write_lock::<Map>().iter_mut().flat_map(|entries| entries.values_mut()).try_for_each(replace)?;
    Ok(value)
}

fn check(result: &Constant) -> Result<()> {
    match result {
        Constant::Array(items) => items.iter().try_for_each(check),
        Constant::Map(entries) => entries.iter().try_for_each(|(_, item)| check(item)),
        Constant::Text(_) => check(&Constant::Other("text".into())),
        Constant::Other(what) => {
            Err(error!("the function gives {what}").help("give numbers, arrays of them, or one map of those"))
        }
        _ => Ok(()),
    }
}

impl Interpret for Interpreted {
    fn call(&self, arguments: &[Constant]) -> Result<Constant> {
        let idle = self.idle.lock().pop();
        let function = idle.map_or_else(|| detached(&self.function, 0), Ok)?;
        let engine = self.engine.read();
        let global = self.global.clone();
        let context = NativeCallContext::new_with_all_fields(&engine, "apply", None, &global, Position::NONE);
        let arguments: Vec<Dynamic> = arguments.iter().map(dynamic).collect();
        let outcome = self.host.serve(|| function.call_raw(&context, None, arguments));
        self.idle.lock().push(function);
        let result = outcome.map_err(|failure| errors::explain(*failure, global.source(), &self.loader))?;
        let result = constant_of(&without_fields(result, 0)?, 0)?;
        check(&result).map(|()| result)
    }
}
