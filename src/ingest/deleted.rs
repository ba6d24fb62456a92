//! Tells a file whose data were deleted, and which has only got a new date, from a corrected one.

use std::collections::BTreeMap;
use std::fs::File;

use super::past::likeness;
use crate::base::{Result, budget, digest_rest};
use crate::io::Uri;
use crate::io::appender::{Input, Run};
use crate::io::storage::Readings;

/// What `of_file` gives for each file of an input, joined as in a fingerprint.
fn of_each_file(source: &str, of_file: impl Fn(&Uri) -> Option<String>) -> Option<String> {
    let each = source.split(" + ").map(|place| of_file(&Uri::parse(place).ok()?));
    Some(each.collect::<Option<Vec<_>>>()?.join(" "))
}

/// A remote object needs none: its ETag follows its content.
fn digest_now(source: &str) -> Option<String> {
    of_each_file(source, |file| digest_rest(File::open(file.as_path().filter(|path| path.is_file())?).ok()?).ok())
}

fn is_as_recorded(input: &Input) -> bool {
    let fingerprint = of_each_file(&input.source, |file| {
        let readings = Readings::default();
        readings.note(file);
        readings.fingerprint_of(file)
    });
    let now = Input { source: input.source.clone(), fingerprint, ..Input::default() };
    now.fingerprint.is_some() && likeness(&now) == likeness(input)
}

/// By source, the digests of the inputs that `are_affected` by a deletion, if those still are what `runs` read.
pub fn digests(runs: &[Run], are_affected: impl Fn(&Input) -> bool) -> Result<BTreeMap<String, String>> {
    let inputs = runs.iter().flat_map(|run| &run.inputs);
    let latest: BTreeMap<&String, &Input> = inputs.map(|input| (&input.source, input)).collect();
    let mut digests = BTreeMap::new();
    for input in latest.into_values().filter(|input| are_affected(input) && is_as_recorded(input)) {
        budget::checkpoint()?;
        digests.extend(digest_now(&input.source).map(|digest| (input.source.clone(), digest)));
    }
    Ok(digests)
}

/// Whether the bytes of `input` are those that it had when some of its data were deleted.
pub fn is_unchanged_since_deletion(runs: &[Run], input: &Input) -> bool {
    let then = runs.iter().rev().find_map(|run| run.deleted_inputs.get(&input.source));
    then.is_some() && then == digest_now(&input.source).as_ref()
}
