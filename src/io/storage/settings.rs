//! The files in `~/.aws`, read as the AWS tools read them. A line that is indented further belongs to the one above.

use std::collections::HashMap;

/// A nested setting is under both its names, as `s3.endpoint_url`.
pub type Section = HashMap<String, String>;

/// By the words of each heading. `None` if a line is neither a heading, a setting nor a comment.
pub fn sections_in(text: &str) -> Option<HashMap<String, Section>> {
    let mut sections = HashMap::<String, Section>::new();
    let mut heading = None;
    let mut parent: Option<(usize, String)> = None;
    for line in text.lines().filter(|line| !line.trim().is_empty() && !line.trim().starts_with(['#', ';'])) {
        let indent = line.len() - line.trim_start().len();
        if let Some((name, _)) = line.trim().strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            let name = Vec::from_iter(name.split_whitespace()).join(" ").replace(['"', '\''], "");
            sections.entry(name.clone()).or_default();
            (heading, parent) = (Some(name), None);
            continue;
        }
        let (key, value) = line.split_once(['=', ':'])?;
        let key = match parent.as_ref().filter(|(own, _)| indent > *own) {
            Some((_, above)) => format!("{above}.{}", key.trim().to_lowercase()),
            None => parent.insert((indent, key.trim().to_lowercase())).1.clone(),
        };
        sections.get_mut(heading.as_ref()?)?.insert(key, value.trim().to_owned());
    }
    Some(sections)
}
