//! The numpy functions and xarray methods that an expression may use.

use super::quoted;
use crate::base::{Result, bail, error, unknown};
use crate::library::{BINARY, UNARY};

/// A part of an expression, as Rhai code.
pub enum Term {
    Value(String),
    /// Python repeats or joins a list where numpy would compute, so it is only an argument.
    List(String),
    /// Windows that wait for a reduction.
    Windows(String),
    /// The `.dt` of times.
    Dates(String),
    Type(&'static str),
    Numpy,
    Nothing,
}

impl Term {
    pub fn value(&self) -> Result<String> {
        match self {
            Self::Value(code) => Ok(code.clone()),
            Self::Windows(_) => bail!("rolling() needs a reduction after it, such as mean()"),
            _ => bail!("a list, a type, None, `.dt` or `np` alone is not a value to compute with"),
        }
    }

    pub fn coordinate(&self, name: &str) -> Result<Self> {
        match self.value()? {
            // All that is computed has a name such as `v3`.
            code if code.starts_with('v') => Ok(Self::Value(format!("{code}[{}]", quoted(name)))),
            constant => bail!("the constant {constant} has no `{name}`"),
        }
    }

    pub fn argument(&self) -> Result<String> {
        match self {
            Self::List(code) => Ok(code.clone()),
            Self::Type(name) => Ok(quoted(name)),
            Self::Nothing => Ok("()".to_owned()),
            _ => self.value(),
        }
    }
}

#[derive(Default)]
pub struct Arguments {
    pub positional: Vec<String>,
    pub keywords: Vec<(String, String)>,
}

impl Arguments {
    /// One for each of `parameters`, with `()` for those past `required` that were left off.
    fn bound<const N: usize>(&self, name: &str, parameters: [&str; N], required: usize) -> Result<[String; N]> {
        let by_key = &parameters[self.positional.len().min(N)..];
        if let Some((key, _)) = self.keywords.iter().find(|(key, _)| !by_key.contains(&key.as_str())) {
            bail!("{name}() does not take `{key}` here");
        }
        let keyword = |nth: usize| self.keywords.iter().find(|(key, _)| key == parameters[nth]).map(|(_, code)| code);
        let found: [Option<&String>; N] = std::array::from_fn(|nth| self.positional.get(nth).or_else(|| keyword(nth)));
        if self.positional.len() > N || found[..required].contains(&None) {
            bail!("expected {name}({})", parameters.join(", "));
        }
        Ok(found.map(|code| code.map_or("()".to_owned(), String::clone)))
    }

    /// The keywords as a map, as in `shift(time=1)`.
    fn map(&self, name: &str) -> Result<String> {
        if !self.positional.is_empty() || self.keywords.is_empty() {
            bail!("{name}() takes dimensions as keywords, as in {name}(time=1)");
        }
        let entries: Vec<String> = self.keywords.iter().map(|(key, code)| format!("{}: {code}", quoted(key))).collect();
        Ok(format!("#{{{}}}", entries.join(", ")))
    }

    fn take(&mut self, key: &str) -> Option<String> {
        let at = self.keywords.iter().position(|(own, _)| own == key)?;
        Some(self.keywords.remove(at).1)
    }
}

const CONSTANTS: [(&str, &str); 4] = [("pi", "PI"), ("e", "exp(1)"), ("nan", "NAN"), ("inf", "INF")];
const TYPES: [&str; 5] = ["float32", "float64", "int64", "int32", "bool"];
#[rustfmt::skip]
const OPERATORS: [(&str, &str); 16] = [
    ("add", "+"), ("subtract", "-"), ("multiply", "*"), ("divide", "/"), ("true_divide", "/"), ("remainder", "%"),
    ("pow", "**"), ("greater", ">"), ("greater_equal", ">="), ("less", "<"), ("less_equal", "<="), ("equal", "=="),
    ("not_equal", "!="), ("bitwise_and", "&"), ("bitwise_or", "|"), ("bitwise_xor", "^"),
];
pub const REDUCTIONS: [&str; 11] = ["sum", "prod", "mean", "min", "max", "std", "var", "median", "count", "any", "all"];
/// Those that numpy hands to xarray, so that they skip missing cells.
const DELEGATED: [&str; 9] = ["sum", "prod", "mean", "min", "max", "std", "var", "any", "all"];
#[rustfmt::skip]
const METHODS: [&str; 16] = [
    "where", "fillna", "clip", "round", "astype", "isnull", "notnull", "isin", "shift", "diff", "cumsum",
    "differentiate", "integrate", "sel", "isel", "rolling",
];

pub fn attribute(of: &Term, name: &str) -> Result<Term> {
    Ok(match (of, name) {
        (Term::Numpy, _) => {
            match (CONSTANTS.iter().find(|(known, _)| *known == name), TYPES.iter().find(|known| **known == name)) {
                (Some((_, code)), _) => Term::Value((*code).to_owned()),
                (_, Some(name)) => Term::Type(name),
                _ => return Err(unknown("numpy constant", name, CONSTANTS.map(|(name, _)| name))),
            }
        }
        (Term::Dates(times), _) => {
            name.parse::<crate::array::time::DatePart>()?;
            Term::Value(format!("{times}.{name}"))
        }
        (_, "dt") => of.coordinate(name).and(of.value()).map(Term::Dates)?,
        (_, "values" | "data" | "T" | "shape" | "size" | "attrs" | "dims") => {
            return Err(
                error!("`.{name}` is not supported").help("compute on the variable itself, or use a script function")
            );
        }
        _ if METHODS.contains(&name) || REDUCTIONS.contains(&name) => bail!("`{name}` is a method: write .{name}(...)"),
        _ => of.coordinate(name)?,
    })
}

pub fn call(on: &Term, name: &str, arguments: Arguments) -> Result<Term> {
    match on {
        Term::Numpy => function(name, &arguments).map(Term::Value),
        Term::Windows(windows) if REDUCTIONS.contains(&name) => {
            let [] = arguments.bound(name, [], 0)?;
            Ok(Term::Value(format!("{}({windows})", if name == "var" { "variance" } else { name })))
        }
        _ if name == "rolling" => Ok(Term::Windows(format!("rolling({}, {})", on.value()?, arguments.map(name)?))),
        _ => method(&on.value()?, name, arguments).map(Term::Value),
    }
}

fn function(name: &str, arguments: &Arguments) -> Result<String> {
    let unary = || UNARY.iter().map(|(name, _)| *name).filter(|name| !["ln", "isnull", "notnull"].contains(name));
    let reduction = name.strip_prefix("nan").unwrap_or(name);
    Ok(match name {
        "where" => format!("select({})", arguments.bound(name, ["condition", "x", "y"], 3)?.join(", ")),
        "clip" => format!("clip({})", arguments.bound(name, ["a", "a_min", "a_max"], 1)?.join(", ")),
        "round" | "around" => format!("round({})", arguments.bound(name, ["a", "decimals"], 1)?.join(", ")),
        "isin" => format!("isin({})", arguments.bound(name, ["element", "test_elements"], 2)?.join(", ")),
        "float32" | "float64" => format!("astype({}, \"{name}\")", arguments.bound(name, ["x"], 1)?[0]),
        "ones_like" | "zeros_like" => {
            format!("full_like({}, {})", arguments.bound(name, ["a"], 1)?[0], u8::from(name == "ones_like"))
        }
        _ if DELEGATED.contains(&reduction) => {
            method(&arguments.bound(name, ["a"], 1)?[0], reduction, Arguments::default())?
        }
        _ if unary().any(|known| known == name) => format!("{name}({})", arguments.bound(name, ["x"], 1)?[0]),
        _ if BINARY.iter().any(|(known, _)| *known == name) => {
            format!("{name}({})", arguments.bound(name, ["x1", "x2"], 2)?.join(", "))
        }
        _ => match OPERATORS.iter().find(|(known, _)| *known == name) {
            Some((_, symbol)) => arguments.bound(name, ["x1", "x2"], 2)?.join(&format!(" {symbol} ")),
            None => {
                let others = ["where", "clip", "round", "isin"].into_iter().chain(OPERATORS.map(|(name, _)| name));
                return Err(unknown("numpy function", name, unary().chain(BINARY.map(|(name, _)| name)).chain(others)));
            }
        },
    })
}

fn method(x: &str, name: &str, mut arguments: Arguments) -> Result<String> {
    let rest = match name {
        "where" => arguments.bound(name, ["cond", "other"], 1)?.join(", "),
        "fillna" | "isin" => arguments.bound(name, ["value"], 1)?.join(", "),
        "astype" => match arguments.bound(name, ["dtype"], 1)? {
            [dtype]
                if TYPES
                    .iter()
                    .chain(&["float", "int", "f4", "f8", "i4", "i8"])
                    .any(|known| quoted(known) == dtype) =>
            {
                dtype
            }
            _ => bail!(
                "astype() takes one of {}: narrower integers would wrap in numpy, and do not here",
                TYPES.join(", ")
            ),
        },
        "clip" => arguments.bound(name, ["min", "max"], 0)?.join(", "),
        "round" => arguments.bound(name, ["decimals"], 0)?.join(", "),
        "isnull" | "notnull" => return arguments.bound(name, [], 0).map(|[]| format!("{name}({x})")),
        "diff" => arguments.bound(name, ["dim", "n"], 1)?.join(", "),
        "cumsum" => arguments.bound(name, ["dim"], 1)?.join(", "),
        "differentiate" | "integrate" => {
            // xarray counts nanoseconds unless told otherwise, which nobody means.
            let unit = arguments.take("datetime_unit");
            let [coord] = arguments.bound(name, ["coord"], 1)?;
            if unit.is_none() && coord.contains("time") {
                bail!("{name}() along time needs a datetime_unit, such as \"s\"");
            }
            format!("{coord}, {}", unit.as_deref().unwrap_or("()"))
        }
        "shift" if arguments.take("fill_value").is_some() => {
            bail!("shift() does not take `fill_value` here: use fillna() after it")
        }
        "shift" => arguments.map(name)?,
        "sel" | "isel" => {
            arguments.take("drop");
            let method = arguments.take("method").filter(|_| name == "sel");
            [Some(arguments.map(name)?), method].into_iter().flatten().collect::<Vec<_>>().join(", ")
        }
        "quantile" => arguments.bound(name, ["q", "dim"], 1)?.join(", "),
        _ if REDUCTIONS.contains(&name) => {
            let own = if matches!(name, "std" | "var") { "ddof" } else { "min_count" };
            // numpy's sum of nothing is 0.
            let given = arguments.take(own).or(matches!(name, "sum" | "prod").then(|| "0".to_owned()));
            let [dim, skipna] = arguments.bound(name, ["dim", "skipna"], 0)?;
            let options = format!("#{{dim: {dim}, skipna: {skipna}, {own}: {}}}", given.as_deref().unwrap_or("()"));
            return Ok(format!("{}({x}, {options})", if name == "var" { "variance" } else { name }));
        }
        _ => return Err(unknown("method", name, METHODS.iter().chain(&REDUCTIONS))),
    };
    Ok(format!("{name}({x}, {rest})"))
}
