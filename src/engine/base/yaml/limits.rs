//! What a YAML text would cost, or would lose, found before it is loaded.

use std::collections::HashMap;
use std::sync::Arc;

use super::events::{Event, Events, Kind};
use crate::base::{Error, Result, Source, bail, budget, error};

/// The parser's time for each word grows with the depth of the brackets around it.
const DEEPEST: usize = 100;
/// It compares each of these with all the others.
const MOST_TAG_DIRECTIVES: usize = 100;
/// About what a loaded value takes, beyond its text.
const VALUE_BYTES: usize = 200;
/// Without aliases, no text takes more than this many times its length.
const MOST_GROWTH: usize = VALUE_BYTES;
const SPARE_BYTES: usize = 64 << 20;

/// In braces, `{factor: 1,5}` is `factor: 1` and a key `5` with no value.
#[derive(Default)]
struct Commas {
    /// Where the last word ended, if in a digit.
    end: Option<(usize, usize)>,
    /// Whether that word began with a digit, right after such an end and a comma.
    is_tail: bool,
}

impl Commas {
    fn splits_number(&mut self, event: &Event) -> bool {
        let before = std::mem::take(self);
        let (Kind::Scalar { text, quoted: false }, (line, column)) = (&event.kind, event.at) else { return false };
        let is_digit = |letter: char| letter.is_ascii_digit();
        self.end = text.ends_with(is_digit).then(|| (line, column + text.chars().count()));
        self.is_tail = text.starts_with(is_digit) && before.end == Some((line, column - 1));
        before.is_tail && text.is_empty()
    }
}

pub fn check(source: &Arc<Source>) -> Result<()> {
    let text = source.text();
    if text.matches("%TAG").count() > MOST_TAG_DIRECTIVES {
        bail!("it has more than {MOST_TAG_DIRECTIVES} %TAG directives");
    }
    // The bytes under each anchor, once its value has ended.
    let mut anchors = HashMap::<String, Option<usize>>::new();
    let mut open = Vec::new();
    let mut total = 0;
    let mut commas = Commas::default();
    for event in Events::of(text) {
        let (line, column) = event.at;
        let here = |error: Error| error.within(format_args!("line {line}")).at(source.at(line, column));
        if commas.splits_number(&event) {
            let help = "write a decimal point, and no mark between thousands";
            return Err(here(error!("a comma splits a number in two").help(help)));
        }
        // `serde_yaml` would give some later aliases the value of another anchor.
        if let Some(name) = &event.anchor
            && anchors.insert(name.clone(), None).is_some()
        {
            return Err(here(error!("the anchor `&{name}` is defined twice").help("give each a name of its own")));
        }
        let start = total;
        total += event.tag_bytes;
        let ended = match event.kind {
            Kind::Scalar { text, .. } => {
                total += VALUE_BYTES + text.len();
                Some((event.anchor, start))
            }
            Kind::Alias(name) => {
                let circle = || here(error!("the alias `*{name}` is inside the value that it repeats"));
                total += anchors.get(&name).map_or(Ok(0), |bytes| bytes.ok_or_else(circle))?;
                None
            }
            Kind::List | Kind::Mapping => {
                total += VALUE_BYTES;
                open.push((event.anchor, start));
                None
            }
            Kind::End => open.pop(),
            Kind::Other => None,
        };
        if let Some((Some(name), start)) = ended {
            anchors.insert(name, Some(total - start));
        }
        if open.len() > DEEPEST {
            return Err(here(error!("lists and mappings nest more than {DEEPEST} levels deep")));
        }
        if total > SPARE_BYTES + MOST_GROWTH * text.len() {
            return Err(here(error!("its aliases repeat too much").help("repeat smaller values, or fewer times")));
        }
        budget::reserve(total)?;
    }
    Ok(())
}
