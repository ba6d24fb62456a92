//! The words of a Python expression.

use crate::base::{Result, bail, error};

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    /// Spelt as Rhai spells it.
    Number(String),
    Name(String),
    Text(String),
    Symbol(&'static str),
}

impl std::fmt::Display for Token {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Number(word) | Self::Name(word) => write!(f, "`{word}`"),
            Self::Text(text) => write!(f, "{text:?}"),
            Self::Symbol(symbol) => write!(f, "`{symbol}`"),
        }
    }
}

/// Longer ones first.
const SYMBOLS: [&str; 24] = [
    "**", "//", "<=", ">=", "==", "!=", "+", "-", "*", "/", "%", "<", ">", "&", "|", "^", "~", "(", ")", "[", "]", ",",
    ".", "=",
];

pub fn split(expression: &str) -> Result<Vec<Token>> {
    let mut rest = expression.trim_start();
    let mut tokens = Vec::new();
    while let Some(first) = rest.chars().next() {
        let until = |ends: &dyn Fn(char) -> bool| rest.find(ends).unwrap_or(rest.len());
        let (token, len) = match first {
            '#' => (None, until(&|c| c == '\n')),
            _ if rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit()) => {
                let len = number_length(rest);
                (Some(number(&rest[..len])?), len)
            }
            _ if first.is_alphabetic() || first == '_' => {
                let len = until(&|c| !c.is_alphanumeric() && c != '_');
                (Some(Token::Name(rest[..len].to_owned())), len)
            }
            '"' | '\'' => match rest[1..].split_once(first) {
                Some((text, _)) if !text.contains(|c: char| c == '\\' || c.is_control()) => {
                    (Some(Token::Text(text.to_owned())), text.len() + 2)
                }
                _ => bail!("text must end with its quote, and hold no backslash"),
            },
            _ => {
                let symbol = SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol));
                let symbol = symbol.ok_or_else(|| error!("`{first}` has no meaning in an expression"))?;
                (Some(Token::Symbol(symbol)), symbol.len())
            }
        };
        tokens.extend(token);
        rest = rest[len..].trim_start();
    }
    Ok(tokens)
}

fn number_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let continues = |at: usize| match bytes[at] {
        b'+' | b'-' => matches!(bytes[at - 1], b'e' | b'E'),
        byte => byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'.',
    };
    (1..bytes.len()).find(|&at| !continues(at)).unwrap_or(bytes.len())
}

fn number(word: &str) -> Result<Token> {
    let digits = word.replace('_', "");
    Ok(Token::Number(match (digits.parse::<i64>(), digits.parse::<f64>()) {
        (Ok(whole), _) => whole.to_string(),
        (_, Ok(float)) if float.is_finite() => format!("{float:?}"),
        (_, Ok(_)) => "INF".to_owned(),
        _ => bail!("`{word}` is not a number"),
    }))
}
