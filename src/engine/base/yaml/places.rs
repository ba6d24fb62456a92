//! Where each key and value stands in the text. Loaded values do not say.

use std::collections::HashMap;

use super::events::{Event, Events, Kind};

pub struct Place {
    /// Line and column.
    pub value: (usize, usize),
    /// Those of its key, if it has one, and else its own.
    pub key: (usize, usize),
    pub quoted: bool,
    /// The text of a scalar that could be a number.
    pub spelling: Option<String>,
    /// By key, or by number in a list.
    children: HashMap<String, Place>,
}

impl Place {
    /// The root of a text that is within the limits.
    pub fn of(text: &str) -> Option<Self> {
        let mut events = Events::of(text).filter(|event| !matches!(event.kind, Kind::Other));
        Self::starting(events.next()?, &mut events)
    }

    /// `None` at the end of a list or mapping.
    fn starting(first: Event, events: &mut impl Iterator<Item = Event>) -> Option<Self> {
        let mut place =
            Self { value: first.at, key: first.at, quoted: false, spelling: None, children: HashMap::new() };
        match first.kind {
            Kind::End => return None,
            Kind::Scalar { quoted, text } => {
                place.quoted = quoted;
                place.spelling = Some(text).filter(|text| !quoted && !text.starts_with(char::is_alphabetic));
            }
            Kind::List => {
                while let Some(item) = Self::starting(events.next()?, events) {
                    place.children.insert(place.children.len().to_string(), item);
                }
            }
            Kind::Mapping => loop {
                let key = events.next()?;
                let name = if let Kind::Scalar { text, .. } = &key.kind { text.clone() } else { String::new() };
                let Some(key) = Self::starting(key, events) else { break };
                place.children.insert(name, Self { key: key.value, ..Self::starting(events.next()?, events)? });
            },
            Kind::Alias(_) | Kind::Other => {}
        }
        Some(place)
    }

    /// What an alias or a merge key supplied is not in the text here, and its parent stands in.
    pub fn find(&self, path: &[String]) -> &Self {
        let below = path.split_first().and_then(|(step, rest)| Some(self.children.get(step)?.find(rest)));
        below.unwrap_or(self)
    }
}
