//! Where an unfinished line stands. Rhai's parser gives no tree for one, so its brackets are counted.

/// A bracket that has not been closed.
struct Opening {
    start: usize,
    /// Those directly inside it.
    commas: usize,
}

/// From the outermost to the innermost.
fn open_brackets(text: &str) -> Vec<Opening> {
    let mut open = Vec::<Opening>::new();
    let mut quote = None;
    let mut letters = text.char_indices();
    while let Some((start, letter)) = letters.next() {
        match (quote, letter) {
            (Some('"' | '\''), '\\') => _ = letters.next(),
            (Some(mark), _) if mark == letter => quote = None,
            (Some(_), _) => {}
            (None, '"' | '\'' | '`') => quote = Some(letter),
            (None, '(' | '[' | '{') => open.push(Opening { start, commas: 0 }),
            (None, ')' | ']' | '}') => _ = open.pop(),
            (None, ',') => open.last_mut().into_iter().for_each(|inner| inner.commas += 1),
            (None, _) => {}
        }
    }
    open
}

/// If a key of a map comes after `text`, and that map is an argument: the function's name, and which argument it is.
/// A method's receiver counts as the first.
pub fn map_argument(text: &str) -> Option<(&str, usize)> {
    let [.., call, map] = &open_brackets(text)[..] else { return None };
    let is_map = text[..map.start].ends_with('#');
    let is_call = text[call.start..].starts_with('(');
    let wants_key = text.trim_end().ends_with(['{', ',']);
    if !(is_map && is_call && wants_key) {
        return None;
    }
    let callee = text[..call.start].trim_end();
    let owner = callee.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_' || c == ':');
    let is_method = owner.trim_end().ends_with('.');
    Some((&callee[owner.len()..], call.commas + usize::from(is_method)))
}
