//! The parsers, given valid inputs with a few changes. None may panic, and what they read must be written back alike.
//!
//! `RHAIN_FUZZ_CASES` sets the number of cases for each, and `RHAIN_FUZZ_SEED` picks others.

mod binary;
mod formats;
mod text;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{RngSeed, TestError, TestRunner};

use crate::base::Result;

/// What lies at the edges of arithmetic and of UTF-8.
#[rustfmt::skip]
const EXTREMES: [&[u8]; 18] = [
    b"0", b"-", b".", b"99", b"65535", b"280000", b"292277", b"4294967296", b"9223372036854775807", b"1e308", b"nan",
    "é".as_bytes(), "İ\u{a0}".as_bytes(), &[0; 4], &[0xff; 2], &[0xff; 8], &[0xff, 0xff, 0xff, 0x7f], &[0x80],
];

#[derive(Clone, Debug)]
enum Edit {
    Set(u8),
    Flip(u8),
    Remove(usize),
    Insert(Index),
    Overwrite(Index),
    /// Some bytes of any seed.
    Splice(Index, Index, usize),
}

fn edits() -> impl Strategy<Value = Vec<(Index, Edit)>> {
    let edit = prop_oneof![
        any::<u8>().prop_map(Edit::Set),
        (0..8u8).prop_map(Edit::Flip),
        (1..6usize).prop_map(Edit::Remove),
        any::<Index>().prop_map(Edit::Insert),
        any::<Index>().prop_map(Edit::Overwrite),
        (any::<Index>(), any::<Index>(), 1..16usize).prop_map(|(seed, from, len)| Edit::Splice(seed, from, len)),
    ];
    prop::collection::vec((any::<Index>(), edit), 1..4)
}

fn edited(seeds: &[impl AsRef<[u8]>], seed: Index, edits: &[(Index, Edit)]) -> Vec<u8> {
    let mut bytes = seed.get(seeds).as_ref().to_vec();
    for (at, edit) in edits {
        let at = at.index(bytes.len() + 1);
        let here = bytes.get(at).copied().unwrap_or(0);
        let (removed, added) = match edit {
            Edit::Set(byte) => (1, vec![*byte]),
            Edit::Flip(bit) => (1, vec![here ^ 1 << bit]),
            Edit::Remove(count) => (*count, Vec::new()),
            Edit::Insert(word) => (0, word.get(&EXTREMES).to_vec()),
            Edit::Overwrite(word) => (word.get(&EXTREMES).len(), word.get(&EXTREMES).to_vec()),
            Edit::Splice(seed, from, len) => {
                let other = seed.get(seeds).as_ref();
                (0, other[from.index(other.len())..].iter().take(*len).copied().collect())
            }
        };
        bytes.splice(at..bytes.len().min(at + removed), added);
    }
    bytes
}

/// `target` must take each seed, and may refuse any other input.
fn fuzz(seeds: &[impl AsRef<[u8]>], target: impl Fn(&[u8]) -> Result<()>) {
    for seed in seeds.iter().map(AsRef::as_ref) {
        target(seed).unwrap_or_else(|cause| panic!("{cause}, for the seed {}", seed.escape_ascii()));
    }
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let cases = setting("RHAIN_FUZZ_CASES", 500);
    let rng_seed = RngSeed::Fixed(setting("RHAIN_FUZZ_SEED", 1).into());
    let mut runner =
        TestRunner::new(ProptestConfig { cases, rng_seed, failure_persistence: None, ..Default::default() });
    let outcome = runner.run(&(any::<Index>(), edits()), |(seed, edits)| {
        let refusal = target(&edited(seeds, seed, &edits)).err().map(|cause| cause.to_string()).unwrap_or_default();
        prop_assert!(!refusal.contains("internal error"), "{refusal}");
        Ok(())
    });
    match outcome {
        Err(TestError::Fail(why, (seed, edits))) => panic!("{why}, for {}", edited(seeds, seed, &edits).escape_ascii()),
        outcome => outcome.unwrap(),
    }
}
