//! "Did you mean" for names that do not exist.

use super::{Error, error};

/// The candidate that `name` is most likely a misspelling of.
pub fn closest<S: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    let name = name.to_lowercase();
    let reach = (name.chars().count() / 3).clamp(1, 8);
    candidates
        .into_iter()
        .filter(|candidate| candidate.as_ref().len().abs_diff(name.len()) <= 4 * reach)
        .map(|candidate| (strsim::osa_distance(&name, &candidate.as_ref().to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= reach)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// Names for a message, cut short when there are many.
pub fn listing<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    const SHOWN: usize = 24;
    let mut names = names.into_iter();
    let shown: Vec<String> = names.by_ref().take(SHOWN).map(|name| name.as_ref().to_owned()).collect();
    match names.count() {
        _ if shown.is_empty() => "none".to_owned(),
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The error for a `name` that is not among the `known` things of some `kind`.
pub fn unknown<S: AsRef<str>>(kind: &str, name: &str, known: impl IntoIterator<Item = S>) -> Error {
    let known: Vec<S> = known.into_iter().collect();
    let error = error!("there is no {kind} `{name}`");
    match closest(name, &known) {
        Some(guess) => error.help(format_args!("did you mean `{}`?", guess.as_ref())),
        None => error.help(format_args!("the choices are: {}", listing(&known))),
    }
}
