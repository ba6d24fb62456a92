//! A function's options as data. Its body, the check before a run, `help` and completion all read the one list.

use std::borrow::Cow;
use std::fmt;
use std::ops::RangeInclusive;

use rhai::{Dynamic, Map};

use super::convert::FromScript;
use super::function::Call;
use crate::base::{Error, Result, Within, closest, error, listing, unknown};

/// One option: what Python would call a keyword argument.
#[derive(Clone, Copy)]
pub struct Keyword {
    pub name: &'static str,
    /// A phrase, with no full stop.
    pub meaning: &'static str,
    /// `None` also where it depends on the data. The meaning then says how.
    pub default: Option<Literal>,
    words: Option<&'static dyn Words>,
    /// The argument that may give its value without a map. That one wins.
    pub argument: Option<usize>,
}

/// A default, as a script would write it.
#[derive(Clone, Copy)]
pub enum Literal {
    Flag(bool),
    Whole(i64),
    Number(f64),
    Text(&'static str),
}

/// A table of words and what they stand for, of which a record needs only the words.
pub trait Words: Sync {
    fn list(&self) -> Vec<&'static str>;
}

impl<T: Sync, const N: usize> Words for [(&'static str, T); N] {
    fn list(&self) -> Vec<&'static str> {
        self.iter().map(|(word, _)| *word).collect()
    }
}

pub const fn option(name: &'static str, meaning: &'static str) -> Keyword {
    Keyword { name, meaning, default: None, words: None, argument: None }
}

impl Keyword {
    pub const fn or(self, default: Literal) -> Self {
        Self { default: Some(default), ..self }
    }

    /// Allows only the words of `table`, which the body passes to [`Options::choice`].
    pub const fn one_of(self, table: &'static dyn Words) -> Self {
        Self { words: Some(table), ..self }
    }

    pub const fn also_argument(self, nth: usize) -> Self {
        Self { argument: Some(nth), ..self }
    }

    /// Empty if it takes any value.
    pub fn words(&self) -> Vec<&'static str> {
        self.words.map(Words::list).unwrap_or_default()
    }

    pub(super) fn check_word(&self, word: &str) -> Result<()> {
        let words = self.words();
        if words.is_empty() || words.iter().any(|known| known.eq_ignore_ascii_case(word)) {
            return Ok(());
        }
        let error = error!("`{}` cannot be `{word}`", self.name);
        Err(match closest(word, &words) {
            Some(guess) => error.help(format_args!("did you mean `{guess}`?")),
            None => error.help(format_args!("the choices are: {}", listing(&words))),
        })
    }
}

impl Literal {
    fn value(self) -> Dynamic {
        match self {
            Self::Flag(flag) => flag.into(),
            Self::Whole(number) => number.into(),
            Self::Number(number) => number.into(),
            Self::Text(text) => text.into(),
        }
    }
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag(flag) => write!(f, "{flag}"),
            Self::Whole(number) => write!(f, "{number}"),
            Self::Number(number) => write!(f, "{number:?}"),
            Self::Text(text) => write!(f, "{text:?}"),
        }
    }
}

/// The options that a function takes, and where. Arguments count from 0, with a method's receiver.
pub struct Keywords {
    pub list: &'static [Keyword],
    /// The arguments that may be the map of options.
    pub places: RangeInclusive<usize>,
    /// The argument that is a map of dimensions, among which options may stand too.
    pub among: Option<usize>,
}

impl Keywords {
    /// Which of `count` arguments may be the map: the last of its places that the call fills.
    pub fn place(&self, count: usize) -> Option<usize> {
        self.places.clone().rfind(|nth| *nth < count)
    }

    pub fn named(&self, name: &str) -> Option<&'static Keyword> {
        self.list.iter().find(|keyword| keyword.name == name)
    }

    /// The option that the argument `nth` gives, when it is no map.
    pub fn given_by(&self, nth: usize) -> Option<&'static Keyword> {
        self.list.iter().find(|keyword| keyword.argument == Some(nth))
    }
}

/// The option that a script means by `name`.
pub(super) fn find<'a>(keywords: &'a [Keyword], name: &str) -> Result<&'a Keyword> {
    let found = keywords.iter().find(|keyword| keyword.name == name);
    found.ok_or_else(|| unknown("option", name, keywords.iter().map(|keyword| keyword.name)))
}

/// The options that were given. Only those that are declared can be read.
pub struct Options<'a> {
    keywords: Cow<'static, [Keyword]>,
    given: Map,
    call: Option<&'a Call<'a>>,
}

impl<'a> Options<'a> {
    /// A map that is no function's options, such as a hook's result. It may have only the `known` keys.
    pub fn new(map: Map, known: &[&'static str]) -> Result<Self> {
        let keywords = known.iter().map(|name| option(name, "")).collect();
        Self { keywords, given: map, call: None }.checked()
    }

    pub(super) fn of_call(call: &'a Call<'a>, keywords: &'static [Keyword], given: Map) -> Result<Self> {
        Self { keywords: keywords.into(), given, call: Some(call) }.checked()
    }

    /// The same values with the defaults and words of `keywords`, for a config that shares a function's options.
    pub(super) fn read_as(&self, keywords: &'static [Keyword]) -> Self {
        Self { keywords: keywords.into(), given: self.given.clone(), call: self.call }
    }

    fn checked(self) -> Result<Self> {
        for name in self.given.keys() {
            find(&self.keywords, name)?;
        }
        Ok(self)
    }

    /// An option that the record lacks could never be given, so to read one is a mistake in rhain.
    fn declared(&self, name: &str) -> Result<&Keyword> {
        find(&self.keywords, name).map_err(|_| flaw(name, "is not in the function's record"))
    }

    /// What was given for `name`, or else its default. `()` counts as not given.
    pub fn get<T: FromScript>(&self, name: &str) -> Result<Option<T>> {
        let keyword = self.declared(name)?;
        if let Some((call, nth)) = self.call.zip(keyword.argument)
            && let Some(value) = call.unless_options(nth)?
        {
            return Ok(Some(value));
        }
        let default = keyword.default.map(Literal::value);
        let value = self.given.get(name).filter(|value| !value.is_unit()).or(default.as_ref());
        value.map(T::from_script).transpose().within(|| format!("option `{name}`"))
    }

    /// Like `get`, for an option that has a default.
    pub fn value<T: FromScript>(&self, name: &str) -> Result<T> {
        self.get(name)?.ok_or_else(|| flaw(name, "has no default"))
    }

    /// What the word for `name` stands for in `table`.
    pub fn choice<T: Copy>(&self, name: &str, table: &[(&str, T)]) -> Result<Option<T>> {
        self.get::<String>(name)?.map(|word| self.meaning(name, &word, table)).transpose()
    }

    /// Like `choice`, for an option that has a default.
    pub fn chosen<T: Copy>(&self, name: &str, table: &[(&str, T)]) -> Result<T> {
        self.meaning(name, &self.value::<String>(name)?, table)
    }

    /// What `word`, which was given for `name`, stands for in `table`.
    pub fn meaning<T: Copy>(&self, name: &str, word: &str, table: &[(&str, T)]) -> Result<T> {
        let keyword = self.declared(name)?;
        if !keyword.words().iter().eq(table.iter().map(|(known, _)| known)) {
            return Err(flaw(name, "has other words in the function's record"));
        }
        keyword.check_word(word)?;
        super::function::choose(name, word, table)
    }
}

fn flaw(name: &str, what: &str) -> Error {
    error!("internal error: the option `{name}` {what}")
}

#[cfg(test)]
mod tests {
    use super::Literal::{Text, Whole};
    use super::option;
    use crate::base::budget::Limits;
    use crate::base::grants::Grants;
    use crate::base::{Result, Source};
    use crate::function::{Topic, define, give};
    use crate::library::TOPICS;
    use crate::{Host, Session, Setup, show};

    const SIZES: [(&str, i64); 2] = [("small", 1), ("large", 2)];
    const TOPIC: Topic = Topic {
        title: "",
        functions: &[
            define("read(name, count?, options?)", "", "", |call| {
                give(call.options()?.get::<i64>(&call.get::<String>(0)?)?)
            })
            .options(1..=2, &[option("count", "").or(Whole(3)).also_argument(1), option("limit", "")]),
            define("size(options?)", "", "", |call| give(call.options()?.chosen("size", &[("small", 1_i64)])?))
                .options(0..=0, &[option("size", "").one_of(&SIZES).or(Text("small"))]),
            define("bare()", "", "", |call| give(call.options()?.get::<i64>("count")?)),
        ],
    };

    fn run(code: &str) -> Result<String> {
        let setup = Setup { topics: &[&TOPIC], ..Setup::default() };
        let mut session = Session::new(setup, Host::confined(Grants::default()), Limits::run(None))?;
        session.run(&Source::new("test", code), |value| show::code(&value))
    }

    #[test]
    fn a_value_comes_from_its_argument_then_the_map_then_the_record() {
        for (code, expected) in [
            (r#"read("count", 1, #{count: 2})"#, "1"),
            (r#"read("count", (), #{count: 2})"#, "2"),
            (r#"read("count", #{count: 2})"#, "2"),
            (r#"read("count", #{count: ()})"#, "3"),
            (r#"read("count")"#, "3"),
            (r#"read("limit")"#, "()"),
        ] {
            assert_eq!(run(code).unwrap(), expected, "{code}");
        }
    }

    #[test]
    fn a_body_reads_only_what_its_record_declares() {
        for (code, words) in [
            (r#"read("depth")"#, "`depth` is not in the function's record"),
            ("bare()", "`count` is not in the function's record"),
            ("size()", "`size` has other words in the function's record"),
        ] {
            let failure = run(code).unwrap_err().to_string();
            assert!(failure.contains(words), "{code}: {failure}");
        }
    }

    #[test]
    fn records_agree_with_their_usage() {
        for function in TOPICS.iter().flat_map(|topic| topic.functions) {
            let named_place = function.parameters().position(|name| name == "options?");
            let Some(keywords) = &function.keywords else {
                assert_eq!(named_place, None, "{} lists no options", function.usage);
                continue;
            };
            assert!(*keywords.places.end() < function.parameters().count(), "{}", function.usage);
            assert!(named_place.is_none_or(|nth| nth == *keywords.places.end()), "{}", function.usage);
            for keyword in keywords.list {
                if let Some(Text(word)) = keyword.default {
                    keyword.check_word(word).unwrap();
                }
            }
        }
    }
}
