//! File-name patterns such as `rain_{day:%Y%m%d}_v{version:d}.nc`.

use indexmap::IndexMap;

use crate::array::time::Calendar;
use crate::array::time::format::Format;
use crate::base::{Result, bail, budget, error};
use crate::field::Scalar;

const LONGEST: usize = 4096;
/// Patterns whose fields can split a name in more ways than this are refused.
const MOST_TRIES: usize = 1_000_000;

enum Piece {
    Literal(String),
    Field { name: String, kind: Kind, width: Option<usize> },
}

enum Kind {
    Text,
    Whole(u32),
    Float,
    Time(Format),
}

fn field(inside: &str) -> Result<Piece> {
    let (name, format) = inside.split_once(':').unwrap_or((inside, ""));
    if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || c == '_') {
        bail!("`{{{inside}}}` needs a name, as in {{day:%Y%m%d}}");
    }
    let size = format.trim_end_matches(char::is_alphabetic);
    let digits = size.split('.').next().unwrap_or_default();
    let (kind, width) = match &format[size.len()..] {
        _ if format.contains('%') => {
            let time: Format = format.parse()?;
            let width = time.width();
            (Kind::Time(time), Some(width))
        }
        _ if !digits.bytes().all(|byte| byte.is_ascii_digit()) => {
            bail!("`{format}` is not a format: a width is a number, as in 04d")
        }
        "" | "s" => (Kind::Text, digits.parse().ok()),
        "d" => (Kind::Whole(10), digits.parse().ok()),
        "x" | "X" => (Kind::Whole(16), digits.parse().ok()),
        "f" => (Kind::Float, digits.parse().ok()),
        _ => {
            return Err(error!("`{format}` is not a format")
                .help("use s, d, x or f, each with an optional width, or a time such as %Y%m%d"));
        }
    };
    Ok(Piece::Field { name: name.to_owned(), kind, width })
}

fn pieces(mut pattern: &str) -> Result<Vec<Piece>> {
    let mut pieces = Vec::new();
    while !pattern.is_empty() {
        let (piece, len) = match (pattern.find(['{', '}']), pattern.find('}')) {
            _ if pattern.starts_with("{{") || pattern.starts_with("}}") => (Piece::Literal(pattern[..1].to_owned()), 2),
            (Some(0), Some(close @ 1..)) => (field(&pattern[1..close])?, close + 1),
            (Some(0), _) => bail!("a brace has no partner; write a literal one twice"),
            (Some(len), _) => (Piece::Literal(pattern[..len].to_owned()), len),
            (None, _) => (Piece::Literal(pattern.to_owned()), pattern.len()),
        };
        pieces.push(piece);
        pattern = &pattern[len..];
    }
    Ok(pieces)
}

impl Kind {
    fn read(&self, word: &str) -> Option<Scalar> {
        let is_plain = || word.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte));
        match self {
            Self::Text => Some(Scalar::Text(word.into())),
            Self::Whole(radix) => i64::from_str_radix(word.trim_start_matches(' '), *radix).ok().map(Scalar::Int),
            Self::Float => word.parse().ok().filter(|_| is_plain()).map(Scalar::Float),
            Self::Time(format) => format.read(word, Calendar::Standard).ok().map(Scalar::Time),
        }
    }
}

/// Text takes as little as it can, and a number as much.
fn matches<'a>(pieces: &'a [Piece], text: &str, found: &mut Vec<(&'a str, Scalar)>, tries: &mut usize) -> Result<bool> {
    let (name, kind, width, rest) = match pieces {
        [] => return Ok(text.is_empty()),
        [Piece::Literal(literal), rest @ ..] => {
            return text.strip_prefix(literal.as_str()).map_or(Ok(false), |after| matches(rest, after, found, tries));
        }
        [Piece::Field { name, kind, width }, rest @ ..] => (name, kind, width, rest),
    };
    let mut ends: Vec<usize> = text.char_indices().map(|(at, _)| at).chain([text.len()]).collect();
    match (width, kind) {
        (Some(width), _) => ends = ends.get(*width).copied().into_iter().collect(),
        (None, Kind::Text) => {}
        (None, _) => ends.reverse(),
    }
    for end in ends {
        *tries += 1;
        if *tries > MOST_TRIES {
            return Err(error!("the pattern can split this name in too many ways")
                .help("put fixed text or widths between its fields"));
        }
        budget::checkpoint()?;
        let agrees = |value: &Scalar| found.iter().all(|(earlier, same)| earlier != name || same == value);
        let Some(value) = kind.read(&text[..end]).filter(agrees) else { continue };
        found.push((name, value));
        if matches(rest, &text[end..], found, tries)? {
            return Ok(true);
        }
        found.pop();
    }
    Ok(false)
}

/// The names of a pattern's fields.
pub fn fields(pattern: &str) -> Result<Vec<String>> {
    let name = |piece| if let Piece::Field { name, .. } = piece { Some(name) } else { None };
    Ok(pieces(pattern)?.into_iter().filter_map(name).collect())
}

/// The same as [`parse`]. If the pattern has no `/`, the folders of `path` are left aside.
pub fn parse_path(pattern: &str, path: &str) -> Result<IndexMap<String, Scalar>> {
    parse(pattern, if pattern.contains('/') { path } else { path.rsplit('/').next().unwrap_or(path) })
}

/// The fields of `name`, all of which must match.
pub(crate) fn parse(pattern: &str, name: &str) -> Result<IndexMap<String, Scalar>> {
    if pattern.len().max(name.len()) > LONGEST {
        bail!("a pattern or name may have at most {LONGEST} characters");
    }
    let pieces = pieces(pattern)?;
    let mut found = Vec::new();
    if !matches(&pieces, name, &mut found, &mut 0)? {
        let help = "the whole name must match, a date must exist, and a field that repeats must repeat its value";
        return Err(error!("`{name}` does not match the pattern `{pattern}`").help(help));
    }
    Ok(found.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(pattern: &str, name: &str) -> Option<String> {
        parse(pattern, name).ok().map(|fields| fields.values().map(Scalar::to_string).collect::<Vec<_>>().join("|"))
    }

    #[test]
    fn fields_take_their_kinds() {
        for (pattern, name, expected) in [
            ("{a}_{b}.nc", "x_y_z.nc", Some("x|y_z")),
            ("{a:3s}{n:d}", "abc0042", Some("abc|42")),
            ("{n:04d}{m:x}", "0042ff", Some("42|255")),
            ("{v:f}m", "1.5m", Some("1.5")),
            ("{t:%Y%m%dT%H%M%S}.nc", "20200229T061500.nc", Some("2020-02-29T06:15:00")),
            ("{t:%y%j}", "21060", Some("2021-03-01T00:00:00")),
            ("{{{a}}}", "{é}", Some("é")),
            ("{t:%Y%m%d}", "20210229", None),
            ("{a}_{a}", "x_y", None),
            ("{a}_{a}", "x_x", Some("x")),
            ("{a}.nc", "x.nc.part", None),
            ("{a", "x", None),
            ("{n:q}", "1", None),
        ] {
            assert_eq!(shown(pattern, name).as_deref(), expected, "{pattern} on {name}");
        }
    }

    #[test]
    fn endless_ambiguity_is_refused() {
        let pattern: String = (0..20).map(|nth| format!("{{f{nth}}}")).collect();
        assert!(parse(&format!("{pattern}!"), &"a".repeat(200)).unwrap_err().to_string().contains("too many ways"));
    }
}
