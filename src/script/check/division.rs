//! Python's `7 // 2`, which in Rhai is 7 and a comment.

use std::collections::HashSet;
use std::sync::Arc;

use crate::base::{Error, Source, error};

/// Where each comment starts that runs to the end of its line.
fn comment_starts(text: &str) -> Vec<usize> {
    let mut starts = Vec::new();
    let mut at = 0;
    while let Some(first) = text[at..].chars().next() {
        let rest = &text[at..];
        let past = |end: &str| rest.find(end).map_or(rest.len(), |found| found + end.len());
        at += match first {
            '/' if rest.starts_with("//") => {
                starts.push(at);
                past("\n")
            }
            '/' if rest.starts_with("/*") => past("*/"),
            '"' | '\'' | '`' => quoted_length(rest, first),
            _ => first.len_utf8(),
        };
    }
    starts
}

fn quoted_length(text: &str, quote: char) -> usize {
    let mut letters = text.char_indices().skip(1);
    while let Some((at, letter)) = letters.next() {
        if letter == quote {
            return at + 1;
        }
        if letter == '\\' && quote != '`' {
            letters.next();
        }
    }
    text.len()
}

fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter| !is_in_name(letter)).filter(|word| !word.is_empty())
}

/// Whether `comment` reads as arithmetic on numbers and `variables`, and not as prose.
fn is_divisor(comment: &str, variables: &HashSet<&str>) -> bool {
    let code = comment.split(';').next().unwrap_or_default().trim();
    let is_number = |word: &str| word.replace('_', "").parse::<f64>().is_ok();
    let is_operand = |word: &str| is_number(word) || variables.contains(word);
    let starts_well = code.starts_with(|letter| is_in_name(letter) || "(-".contains(letter))
        && words(code).next().is_some_and(|word| is_operand(word) || code.starts_with("len("));
    let is_code = |word: &str| {
        let as_code = [format!(".{word}"), format!("{word}("), format!("\"{word}\"")];
        is_operand(word) || as_code.iter().any(|form| code.contains(form))
    };
    let pieces = Vec::from_iter(code.split_whitespace());
    let is_prose = pieces.windows(2).any(|pair| pair[0].ends_with(is_in_name) && pair[1].starts_with(is_in_name));
    starts_well && !is_prose && words(code).all(is_code)
}

/// Whether the comment between `before` and `after` is laid out as a note: set apart, or in a list or a chain of calls.
fn is_note(before: &str, after: &str) -> bool {
    let line_above = before.rsplit('\n').nth(1).unwrap_or_default();
    let is_in_list = line_above.split_once("//").is_some_and(|(code, _)| code.trim_end().ends_with(','));
    before.ends_with("  ") || is_in_list || after.trim_start().starts_with(['.', ']'])
}

pub fn mistakes<'a>(source: &'a Arc<Source>, mut variables: HashSet<&'a str>) -> impl Iterator<Item = Error> {
    let text = source.text();
    // The counters of loops are not among the declared variables.
    let all_words = Vec::from_iter(words(text));
    variables.extend(all_words.windows(3).filter(|it| it[0] == "for" && it[2] == "in").map(|it| it[1]));
    comment_starts(text).into_iter().filter_map(move |start| {
        let (before, rest) = text.split_at(start);
        let (comment, after) = rest[2..].split_once('\n').unwrap_or((&rest[2..], ""));
        let line = before.rsplit('\n').next().unwrap_or_default();
        let follows_operand = line.trim_end().ends_with(|letter| is_in_name(letter) || ")]".contains(letter));
        if !follows_operand || !is_divisor(comment, &variables) || is_note(before, after) {
            return None;
        }
        let error = error!("`//` starts a comment, and does not divide")
            .help("to divide and round down, use floor_divide(a, b). If it is a comment, put two spaces before it");
        Some(error.at(source.at(before.matches('\n').count() + 1, line.chars().count() + 1)))
    })
}
