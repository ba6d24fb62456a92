//! Between Rhai's errors and rhain's.

use rhai::{Dynamic, EvalAltResult, LexError, ParseErrorType, Position};

use super::convert::peek;
use super::engine::{DEEPEST_EXPRESSION, MOST_VARIABLES};
use super::modules::Loader;
use super::show;
use crate::base::{Error, ErrorKind, error};
use crate::lanes::faults;

pub type Outcome<T = Dynamic> = Result<T, Box<EvalAltResult>>;

/// The error as a script meets it. `try` catches it, unless a budget has run out.
pub fn raise(error: Error) -> Box<EvalAltResult> {
    Box::new(match error.kind() {
        ErrorKind::Stopped => EvalAltResult::ErrorTerminated(Dynamic::from(error), Position::NONE),
        _ => EvalAltResult::ErrorRuntime(Dynamic::from(error), Position::NONE),
    })
}

/// A failure in the script called `source`, with the lines that led to it.
pub fn explain(mut failure: EvalAltResult, source: Option<&str>, loader: &Loader) -> Error {
    use EvalAltResult::*;
    let span = loader.span(source, failure.take_position());
    let error = match failure {
        ErrorInFunctionCall(_, home, inner, _) => {
            explain(*inner, if home.is_empty() { source } else { Some(&home) }, loader)
        }
        ErrorInModule(home, inner, _) => explain(*inner, Some(&home), loader),
        ErrorRuntime(thrown, _) | ErrorTerminated(thrown, _) => {
            peek(&thrown).unwrap_or_else(|| show::text(&thrown).map_or_else(|cause| cause, Error::new))
        }
        ErrorParsing(mistake, _) => syntax(&mistake),
        ErrorStackOverflow(_) => faults::too_deep(),
        ErrorArrayBounds(len, index, _) => faults::out_of_bounds(index, len),
        // Rhai names types only as text. `rhais_own_errors_get_our_advice` pins the names here and below.
        ErrorMismatchDataType(wanted, found, _) if wanted == "bool" && found.ends_with("Field") => {
            error!("a condition must be true or false, not a field")
                .help("for cell by cell, use `&`, `|` and where(); for one answer, any() or all()")
        }
        ErrorPropertyNotFound(key, _) => faults::no_key(&key),
        ErrorFunctionNotFound(signature, _) => {
            error!("there is no function {}", signature.replace("&str | ImmutableString | String", "string"))
        }
        ErrorMismatchDataType(wanted, found, _) if !wanted.is_empty() && !found.is_empty() => {
            faults::mismatch(&wanted, &found)
        }
        ErrorDataRace(..) => error!("a closure uses the variable whose method is calling it")
            .help("take the list first, as in `let names = ds.variables; names.map(|name| ds[name])`"),
        other => Error::new(other),
    };
    error.at(span)
}

/// The same, where `before` and `after` are the text on each side of the mistake.
pub fn syntax_at(mistake: &ParseErrorType, before: &str, after: &str) -> Error {
    match as_map(before, after) {
        Some(map) => {
            error!("a call takes no `name=value`").help(format_args!("keyword arguments are a map: write {map}"))
        }
        None => syntax(mistake),
    }
}

/// Python's keyword arguments as a map, if the first `=` of some starts `after`.
fn as_map(before: &str, after: &str) -> Option<String> {
    let is_of_name = |c: char| c.is_alphanumeric() || c == '_';
    let head = before.trim_end().trim_end_matches(is_of_name);
    let is_argument = head.trim_end().ends_with(['(', ',']) && after.starts_with('=') && !after.starts_with("==");
    let mut map = before[head.len()..].trim_end().to_owned();
    let [mut depth, mut quotes] = [0, 0];
    for c in after.chars().take(200).filter(|_| is_argument) {
        match c {
            '"' | '\'' => {
                quotes += 1;
                map.push('"');
            }
            _ if quotes % 2 == 1 => map.push(c),
            ')' if depth == 0 => return Some(format!("#{{{map}}}")),
            '=' if depth == 0 => map = format!("{}: ", map.trim_end()),
            ' ' if map.ends_with(' ') => {}
            _ => {
                depth += i32::from("([{".contains(c)) - i32::from(")]}".contains(c));
                map.push(c);
            }
        }
    }
    None
}

pub fn syntax(mistake: &ParseErrorType) -> Error {
    let error = Error::new(mistake);
    match mistake {
        ParseErrorType::ExprTooDeep => error!("an expression nests more than {DEEPEST_EXPRESSION} levels deep"),
        ParseErrorType::ForbiddenVariable(_) => error!("more than {MOST_VARIABLES} variables are declared here")
            .help("keep the values in an array or a map"),
        ParseErrorType::Reserved(word) if word == "var" => {
            error.help("a variance is variance(), and a variable starts with `let`")
        }
        ParseErrorType::Reserved(_) => error.help("pick another name; as a key, put it in quotes"),
        ParseErrorType::BadInput(LexError::MalformedChar(_)) => error.help("text takes double quotes"),
        // Only its text tells a call's comma from any other. `rhais_own_errors_get_our_advice` pins it.
        ParseErrorType::MissingToken(token, purpose) if token == "," && purpose.contains("arguments") => {
            error.help("keyword arguments are a map, as in sel(#{lat: 50})")
        }
        _ => error,
    }
}
