//! One record per script function. It gives the binding, the options, `help`, the reference and a tested example.

use std::any::TypeId;
use std::ops::RangeInclusive;
use std::sync::Arc;

use rhai::{Dynamic, FnPtr, FuncRegistration, Map, Module, NativeCallContext, RhaiFunc};

use super::convert::{FromScript, IntoScript};
use super::errors::{self, Outcome};
use super::host::Host;
use super::modules::Loader;
pub use super::options::Options;
use super::options::{Keyword, Keywords};
use crate::array::time::Time;
use crate::base::{Result, Span, Within, error, unknown};
use crate::exec::{Journal, Output, explain};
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
    pub keywords: Option<Keywords>,
    run: Run,
}

type Run = fn(&Call) -> Result<Dynamic>;

pub const fn define(usage: &'static str, doc: &'static str, example: &'static str, run: Run) -> Function {
    Function { usage, doc, aka: "", example, keywords: None, run }
}

/// The result of a function.
pub fn give(value: impl IntoScript) -> Result<Dynamic> {
    Ok(value.into_script())
}

impl Function {
    pub const fn aka(self, aka: &'static str) -> Self {
        Self { aka, ..self }
    }

    /// It takes these options, as a map at one of the arguments in `places`, which count from 0.
    pub const fn options(self, places: RangeInclusive<usize>, list: &'static [Keyword]) -> Self {
        Self { keywords: Some(Keywords { list, places, among: None }), ..self }
    }

    /// Its options may also stand among the dimensions in the map at `nth`, as keyword arguments do in xarray.
    pub const fn or_among(mut self, nth: usize) -> Self {
        self.keywords.as_mut().expect("options() comes first").among = Some(nth);
        self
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

    pub fn arities(&self) -> RangeInclusive<usize> {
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

    /// The options that the record declares, from wherever it says that they may be.
    pub fn options(&self) -> Result<Options<'_>> {
        let Some(keywords) = &self.function.keywords else { return Options::of_call(self, &[], Map::new()) };
        let mut given = Map::new();
        if let Some(nth) = keywords.place(self.args.len()) {
            // Any other parameter has a meaning of its own when it is no map.
            let must_be_a_map =
                self.function.parameters().nth(nth) == Some("options?") && keywords.given_by(nth).is_none();
            if must_be_a_map || self.args[nth].is_map() {
                given = self.optional(nth)?.unwrap_or_default();
            }
        }
        if let Some(nth) = keywords.among {
            given.extend(self.get::<Map>(nth)?.into_iter().filter(|(key, _)| keywords.named(key).is_some()));
        }
        Options::of_call(self, keywords.list, given).within(|| format!("{}()", self.name))
    }

    /// The map at `nth`, less the options that stand among its keys.
    pub fn without_options(&self, nth: usize) -> Result<Map> {
        let mut map = self.get::<Map>(nth)?;
        if let Some(keywords) = &self.function.keywords {
            map.retain(|key, _| keywords.named(key).is_none());
        }
        Ok(map)
    }

    /// The path or URI at `nth`.
    pub fn uri(&self, nth: usize) -> Result<Uri> {
        Host::current().locate(&self.get::<String>(nth)?)
    }

    /// Whether the script is being explained, and must not write. If so, what the file at `nth` would cost is noted.
    pub fn only_explains(&self, nth: usize, outputs: impl FnOnce() -> Result<Vec<Output>>) -> Result<bool> {
        if !Journal::is_kept() {
            return Ok(false);
        }
        let place = Span::running().map_or(String::new(), |span| format!(" at {span}"));
        Journal::note(format!("{}({}){place}", self.name, self.uri(nth)?), explain(outputs()?)?);
        Ok(true)
    }

    /// The path or URI at `nth`, if the script may write this kind of thing there.
    pub fn output(&self, nth: usize, kind: Kind) -> Result<Uri> {
        let uri = self.uri(nth)?;
        if Journal::is_kept() {
            return Err(error!("explaining a script writes nothing, so it stops at {}()", self.name));
        }
        let host = Host::current();
        if let Some(outputs) = &host.outputs {
            outputs.admit(&uri, kind, &host.reach)?;
        }
        Ok(uri)
    }

    /// Rhai's state at the call, and the scripts that it knows.
    pub(super) fn surroundings(&self) -> Result<(&NativeCallContext<'_>, Arc<Loader>)> {
        Ok((self.context, Loader::of(self.context).ok_or_else(|| error!("{}() needs rhain's engine", self.name))?))
    }

    /// Calls a function that the script passed in.
    pub fn back(&self, function: &FnPtr, args: Vec<Dynamic>) -> Result<Dynamic> {
        function.call_within_context(self.context, args).map_err(|failure| match Loader::of(self.context) {
            Some(loader) => errors::explain(*failure, self.context.call_source(), &loader),
            None => error!("{failure}"),
        })
    }
}

/// The meaning of `word`, which names one `kind` of thing.
pub fn choose<T: Copy>(kind: &str, word: &str, choices: &[(&str, T)]) -> Result<T> {
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)).map(|(_, meaning)| *meaning);
    found.ok_or_else(|| unknown(kind, word, choices.iter().map(|(name, _)| name)))
}
