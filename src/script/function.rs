//! One record per script function. It gives the binding, `help`, the reference and a tested example.

use std::any::TypeId;
use std::sync::Arc;

use rhai::{Dynamic, FnPtr, FuncRegistration, Map, Module, NativeCallContext, RhaiFunc};

use super::convert::{FromScript, IntoScript};
use super::errors::{self, Outcome};
use super::host::Host;
use super::modules::Loader;
use crate::array::time::Time;
use crate::base::{Result, Span, Within, error, unknown};
use crate::field::{Dataset, Field};
use crate::io::Uri;
use crate::io::outputs::Kind;

/// Functions that the reference lists together.
pub struct Topic {
    pub title: &'static str,
    pub functions: &'static [Function],
}

pub struct Function {
    /// `name(first, optional?)`, or `.name` for a property. Several names that share the rest are joined by `|`.
    pub usage: &'static str,
    pub doc: &'static str,
    /// What xarray, CDO and others call it. `help` searches these.
    pub aka: &'static str,
    /// Code, ` => `, and how its result shows.
    pub example: &'static str,
    run: Run,
}

type Run = fn(&Call) -> Result<Dynamic>;

pub const fn define(usage: &'static str, doc: &'static str, example: &'static str, run: Run) -> Function {
    Function { usage, doc, aka: "", example, run }
}

/// The result of a function.
pub fn give(value: impl IntoScript) -> Result<Dynamic> {
    Ok(value.into_script())
}

impl Function {
    pub const fn aka(self, aka: &'static str) -> Self {
        Self { aka, ..self }
    }

    pub fn is_property(&self) -> bool {
        self.usage.starts_with('.')
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        let names = self.usage.split('(').next().unwrap_or_default();
        names.split('|').map(|name| name.trim().trim_start_matches('.'))
    }

    /// An optional one ends in `?`.
    pub fn parameters(&self) -> impl Iterator<Item = &'static str> + use<> {
        let list = self.usage.split_once('(').map_or("", |(_, list)| list.trim_end_matches(')'));
        list.split(", ").filter(|name| !name.is_empty())
    }

    pub fn arities(&self) -> std::ops::RangeInclusive<usize> {
        self.parameters().filter(|name| !name.ends_with('?')).count()..=self.parameters().count()
    }

    pub(super) fn register(&'static self, module: &mut Module) {
        for name in self.names() {
            if self.is_property() {
                for owner in [TypeId::of::<Field>(), TypeId::of::<Dataset>(), TypeId::of::<Time>()] {
                    self.bind(module, &format!("get${name}"), name, &[owner]);
                }
            } else {
                self.arities().for_each(|arity| self.bind(module, name, name, &vec![TypeId::of::<Dynamic>(); arity]));
            }
        }
    }

    /// Rhai prefers exact types, so this is also how a function takes the place of one of Rhai's own.
    pub(super) fn bind(&'static self, module: &mut Module, symbol: &str, name: &'static str, types: &[TypeId]) {
        bind(module, symbol, types, move |context, args| {
            let args: Vec<Dynamic> = args.iter_mut().map(|arg| arg.take().flatten()).collect();
            natively(context, || (self.run)(&Call { function: self, name, args: &args, context }))
        });
    }
}

/// Registers a function that leaves its arguments as they were.
pub(super) fn bind(
    module: &mut Module,
    name: &str,
    types: &[TypeId],
    run: impl Fn(&NativeCallContext, &mut [&mut Dynamic]) -> Outcome + Send + Sync + 'static,
) {
    let func = Arc::new(move |context: Option<NativeCallContext>, args: &mut [&mut Dynamic]| {
        run(&context.ok_or("a native call has no context")?, args)
    });
    let function = RhaiFunc::Pure { func, has_context: true, is_pure: true, is_volatile: true };
    FuncRegistration::new(name).set_into_module_raw(module, types, function);
}

/// Does native `work` for a script, so that its failures, early or late, point at the call.
pub(super) fn natively<T>(context: &NativeCallContext, work: impl FnOnce() -> Result<T>) -> Outcome<T> {
    let span = Loader::of(context).and_then(|loader| loader.span(context.call_source(), context.call_position()));
    Span::run(span.clone().or_else(Span::running), work).map_err(|error| errors::raise(error.at(span)))
}

/// One call of a function.
pub struct Call<'a> {
    function: &'a Function,
    /// Which of the record's names was called.
    pub name: &'static str,
    pub args: &'a [Dynamic],
    context: &'a NativeCallContext<'a>,
}

impl Call<'_> {
    fn place(&self, nth: usize) -> String {
        match self.function.parameters().nth(nth) {
            Some(parameter) => format!("`{}` of {}()", parameter.trim_end_matches('?'), self.name),
            None => format!(".{}", self.name),
        }
    }

    pub fn get<T: FromScript>(&self, nth: usize) -> Result<T> {
        T::from_script(self.args.get(nth).unwrap_or(&Dynamic::UNIT)).within(|| self.place(nth))
    }

    /// `None` if it was left off, or is `()`.
    pub fn optional<T: FromScript>(&self, nth: usize) -> Result<Option<T>> {
        self.args.get(nth).filter(|arg| !arg.is_unit()).map(|_| self.get(nth)).transpose()
    }

    /// Like `optional`, where a map of options may stand in its place.
    pub fn unless_options<T: FromScript>(&self, nth: usize) -> Result<Option<T>> {
        if self.args.get(nth).is_some_and(Dynamic::is_map) { Ok(None) } else { self.optional(nth) }
    }

    /// The map at `nth`, which may have only the `known` keys.
    pub fn options(&self, nth: usize, known: &[&str]) -> Result<Options> {
        Options::new(self.optional(nth)?.unwrap_or_default(), known).within(|| format!("{}()", self.name))
    }

    /// The same, for options that may come anywhere from `nth` on, as the last argument.
    pub fn last_options(&self, nth: usize, known: &[&str]) -> Result<Options> {
        let last = self.args.len().saturating_sub(1).max(nth);
        let is_map = self.args.get(last).is_some_and(Dynamic::is_map);
        let must_be = last + 1 == self.function.parameters().count();
        self.options(if is_map || must_be { last } else { self.args.len() }, known)
    }

    /// The word at `nth`, or else options there, which may hold that word under `key`.
    pub fn word_or_options(&self, nth: usize, key: &str, others: &[&str]) -> Result<(Option<String>, Options)> {
        let word = self.unless_options(nth)?;
        let options = self.options(if word.is_some() { self.args.len() } else { nth }, &[&[key], others].concat())?;
        Ok((word.or(options.get(key)?), options))
    }

    /// The path or URI at `nth`.
    pub fn uri(&self, nth: usize) -> Result<Uri> {
        Host::current().locate(&self.get::<String>(nth)?)
    }

    /// The path or URI at `nth`, if the script may write this kind of thing there.
    pub fn output(&self, nth: usize, kind: Kind) -> Result<Uri> {
        let (uri, host) = (self.uri(nth)?, Host::current());
        host.outputs.iter().try_for_each(|outputs| outputs.admit(&uri, kind, &host.reach)).map(|()| uri)
    }

    /// Calls a function that the script passed in.
    pub fn back(&self, function: &FnPtr, args: Vec<Dynamic>) -> Result<Dynamic> {
        function.call_within_context(self.context, args).map_err(|failure| match Loader::of(self.context) {
            Some(loader) => errors::explain(*failure, self.context.call_source(), &loader),
            None => error!("{failure}"),
        })
    }
}

/// Keyword arguments.
pub struct Options(Map);

impl Options {
    pub fn new(map: Map, known: &[&str]) -> Result<Self> {
        match map.keys().find(|key| !known.contains(&key.as_str())) {
            Some(key) => Err(unknown("option", key, known)),
            None => Ok(Self(map)),
        }
    }

    pub fn get<T: FromScript>(&self, key: &str) -> Result<Option<T>> {
        let given = self.0.get(key).filter(|value| !value.is_unit());
        given.map(T::from_script).transpose().within(|| format!("option `{key}`"))
    }

    /// The meaning of the word at `key`.
    pub fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        self.get::<String>(key)?.map(|word| choose(key, &word, choices)).transpose()
    }
}

/// The meaning of `word`, which names one `kind` of thing.
pub fn choose<T: Copy>(kind: &str, word: &str, choices: &[(&str, T)]) -> Result<T> {
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)).map(|(_, meaning)| *meaning);
    found.ok_or_else(|| unknown(kind, word, choices.iter().map(|(name, _)| name)))
}
