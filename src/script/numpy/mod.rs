//! numpy expressions, translated to Rhai. The two differ in precedence and in several meanings, so
//! each operation becomes a line of its own. What cannot keep numpy's meaning is refused.

mod calls;
mod neighbourhood;
mod tokens;

use std::sync::Arc;

use self::calls::{Arguments, Term};
use self::neighbourhood::Counts;
pub use self::neighbourhood::Neighbourhood;
use self::tokens::Token;
use super::convert::{FromScript, IntoScript};
use super::{Hook, Host, Scripts};
use crate::base::{Error, Result, bail, error, unknown};
use crate::field::{Dataset, Field};

const LONGEST_EXPRESSION: usize = 20_000;
const DEEPEST_NESTING: usize = 100;

/// A compiled expression over the variables of a dataset.
#[derive(Clone)]
pub struct Expression {
    hook: Hook,
    names: Vec<String>,
    members: Vec<[String; 2]>,
    /// The cells that it makes each value from.
    pub reach: Neighbourhood,
}

impl Expression {
    pub fn compile(scripts: &Arc<Scripts>, text: &str) -> Result<Self> {
        let Translation { code, names, members, reach } = translate(text)?;
        Ok(Self { hook: scripts.generated(text, &code, &["ds"])?, names, members, reach })
    }

    /// The variables that it reads.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// What it takes from `name`, as `q` in `climatology.q`.
    pub fn members_of<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.members.iter().filter(move |[owner, _]| owner == name).map(|[_, member]| member.as_str())
    }

    /// With a field or a dataset for each of its names.
    pub fn evaluate_on(&self, named: rhai::Map) -> Result<Field> {
        self.hook.call(Host::nothing(), vec![named.into()], Field::from_script)
    }

    pub fn evaluate(&self, dataset: &Dataset) -> Result<Field> {
        if let Some(name) = self.names.iter().find(|name| !dataset.variables.contains_key(name.as_str())) {
            return Err(match dataset.coords.contains_key(name.as_str()) {
                true => {
                    error!("`{name}` is a coordinate").help(format_args!("take it from a variable, as in T2M.{name}"))
                }
                false => unknown("variable", name, dataset.names()),
            });
        }
        self.hook.call(Host::nothing(), vec![dataset.clone().into_script()], Field::from_script)
    }
}

struct Translation {
    /// The body of a function of `ds`.
    code: String,
    names: Vec<String>,
    members: Vec<[String; 2]>,
    reach: Neighbourhood,
}

fn translate(text: &str) -> Result<Translation> {
    if text.len() > LONGEST_EXPRESSION {
        bail!("an expression may have {LONGEST_EXPRESSION} characters, and this has {}", text.len());
    }
    let mut parser = Parser { tokens: tokens::split(text)?, ..Parser::default() };
    let result = parser.expression(0)?.value()?;
    if parser.next < parser.tokens.len() {
        return Err(parser.unexpected("an operator"));
    }
    let Parser { lines, names, members, reach, .. } = parser;
    Ok(Translation { code: lines.join("\n") + result.as_str(), names, members, reach })
}

#[derive(Default)]
struct Parser {
    tokens: Vec<Token>,
    next: usize,
    depth: usize,
    lines: Vec<String>,
    names: Vec<String>,
    members: Vec<[String; 2]>,
    reach: Neighbourhood,
    counts: Counts,
}

const COMPARISON: u8 = 1;
const SIGN: u8 = 7;
const POWER: u8 = 8;

/// Python's precedence.
fn binding(symbol: &str) -> Option<u8> {
    Some(match symbol {
        "<" | "<=" | ">" | ">=" | "==" | "!=" => COMPARISON,
        "|" => 2,
        "^" => 3,
        "&" => 4,
        "+" | "-" => 5,
        "*" | "/" | "//" | "%" => 6,
        "**" => POWER,
        _ => return None,
    })
}

impl Parser {
    fn emit(&mut self, code: String) -> String {
        let name = format!("v{}", self.lines.len());
        self.lines.push(format!("let {name} = {code};"));
        name
    }

    fn symbol(&self) -> Option<&'static str> {
        if let Some(Token::Symbol(symbol)) = self.tokens.get(self.next) { Some(symbol) } else { None }
    }

    fn accept(&mut self, symbol: &str) -> bool {
        let found = self.symbol() == Some(symbol);
        self.next += usize::from(found);
        found
    }

    fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.accept(symbol) { Ok(()) } else { Err(self.unexpected(&format!("`{symbol}`"))) }
    }

    fn unexpected(&self, wanted: &str) -> Error {
        let Some(found) = self.tokens.get(self.next) else {
            return error!("expected {wanted}, and the expression ends");
        };
        let error = error!("expected {wanted}, found {found}");
        match found {
            Token::Name(word) if ["and", "or", "not"].contains(&word.as_str()) => {
                error.help("arrays take &, | and ~, as in (a > 0) & (b > 0)")
            }
            Token::Name(word) if word == "if" => error.help("write np.where(condition, a, b)"),
            _ => error,
        }
    }

    fn expression(&mut self, least: u8) -> Result<Term> {
        self.depth += 1;
        if self.depth > DEEPEST_NESTING {
            bail!("an expression nests more than {DEEPEST_NESTING} levels deep");
        }
        let mut left = self.signed()?;
        let mut compared = false;
        while let Some((symbol, power)) =
            self.symbol().and_then(|symbol| Some((symbol, binding(symbol)?))).filter(|(_, power)| *power >= least)
        {
            if power == COMPARISON && std::mem::replace(&mut compared, true) {
                return Err(error!("comparisons do not chain, and & and | bind tighter than they do")
                    .help("write (a < x) & (x < b)"));
            }
            self.next += 1;
            let a = left.value()?;
            let b = self.expression(if power == POWER { SIGN } else { power + 1 })?.value()?;
            let name =
                self.emit(if symbol == "//" { format!("floor_divide({a}, {b})") } else { format!("{a} {symbol} {b}") });
            self.counts.fold(&name, &a, symbol, &b);
            left = Term::Value(name);
        }
        self.depth -= 1;
        Ok(left)
    }

    fn signed(&mut self) -> Result<Term> {
        let Some(sign) = self.symbol().filter(|symbol| ["-", "+", "~"].contains(symbol)) else {
            return self.postfixed();
        };
        self.next += 1;
        let operand = self.expression(SIGN)?.value()?;
        Ok(Term::Value(match sign {
            "-" => {
                let name = self.emit(format!("-{operand}"));
                self.counts.fold(&name, "0", sign, &operand);
                name
            }
            "~" => self.emit(format!("invert({operand})")),
            _ => operand,
        }))
    }

    fn postfixed(&mut self) -> Result<Term> {
        let mut term = self.atom()?;
        loop {
            let next = if self.accept(".") {
                let Some(Token::Name(name)) = self.tokens.get(self.next).cloned() else {
                    return Err(self.unexpected("a name"));
                };
                self.next += 1;
                if self.accept("(") {
                    let arguments = self.arguments()?;
                    self.reach.note(&term, &name, &arguments, &self.counts);
                    calls::call(&term, &name, arguments)?
                } else {
                    calls::attribute(&term, &name)?
                }
            } else if self.accept("[") {
                let Some(Token::Text(name)) = self.tokens.get(self.next).cloned() else {
                    return Err(self.unexpected("a coordinate's name").help("select by dimension, as in .isel(lev=0)"));
                };
                self.next += 1;
                self.expect("]")?;
                term.coordinate(&name)?
            } else {
                return Ok(term);
            };
            term = match next {
                Term::Value(code) => Term::Value(self.emit(code)),
                other => other,
            };
        }
    }

    fn atom(&mut self) -> Result<Term> {
        let token = self.tokens.get(self.next).cloned();
        let name = match token {
            Some(Token::Symbol("(" | "[")) => return self.bracketed(),
            Some(Token::Name(name)) if name != "not" => name,
            Some(Token::Number(code)) => return Ok(self.literal(code)),
            Some(Token::Text(text)) => return Ok(self.literal(quoted(&text))),
            _ => return Err(self.unexpected("a variable, a number or `(`")),
        };
        self.next += 1;
        Ok(match name.as_str() {
            "np" | "numpy" => Term::Numpy,
            "True" | "False" => Term::Value(name.to_lowercase()),
            "None" => Term::Nothing,
            _ if self.symbol() == Some("(") => {
                let help = "functions come from numpy, as in np.abs(x) and np.maximum(a, b)";
                return Err(error!("there is no function `{name}`").help(help));
            }
            _ => {
                let value = self.emit(format!("ds[{}]", quoted(&name)));
                if let [Token::Symbol("."), Token::Name(member), ..] | [Token::Symbol("["), Token::Text(member), ..] =
                    &self.tokens[self.next..]
                {
                    self.members.push([name.clone(), member.clone()]);
                }
                self.names.push(name);
                Term::Value(value)
            }
        })
    }

    fn literal(&mut self, code: String) -> Term {
        self.next += 1;
        Term::Value(code)
    }

    /// A group, a tuple or a list.
    fn bracketed(&mut self) -> Result<Term> {
        let close = if self.symbol() == Some("(") { ")" } else { "]" };
        self.next += 1;
        let first = self.expression(0)?;
        if close == ")" && self.accept(close) {
            return Ok(first);
        }
        let mut items = vec![first.value()?];
        while self.accept(",") && self.symbol() != Some(close) {
            items.push(self.expression(0)?.value()?);
        }
        self.expect(close)?;
        Ok(Term::List(format!("[{}]", items.join(", "))))
    }

    fn arguments(&mut self) -> Result<Arguments> {
        let mut arguments = Arguments::default();
        while !self.accept(")") {
            match self.tokens.get(self.next..self.next + 2).map(<[Token]>::to_vec).as_deref() {
                Some([Token::Name(key), Token::Symbol("=")]) => {
                    self.next += 2;
                    arguments.keywords.push((key.clone(), self.expression(0)?.argument()?));
                }
                _ => arguments.positional.push(self.expression(0)?.argument()?),
            }
            if !self.accept(",") && self.symbol() != Some(")") {
                return Err(self.unexpected("`,` or `)`"));
            }
        }
        Ok(arguments)
    }
}

/// Tokens hold no backslash or control character, so only the quote needs care.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('"', "\\\""))
}
