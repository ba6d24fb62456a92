//! Which pieces each step is made of, once a run has brought some.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use super::ledger::{Ledger, Placed};
use super::mosaic::Overlap;
use super::region::meet;
use crate::base::{Error, error};
use crate::ingest::versions::{Version, Versions};
use crate::io::appender::{Keys, Mode, OldSteps, Part, Region};

#[derive(Clone, Default)]
pub struct Rules<'a> {
    pub mode: Mode,
    pub overlap: Option<Overlap>,
    pub versions: Option<&'a Versions>,
    /// The positions on the axis of steps that this run may fill.
    pub slots: Option<Range<usize>>,
    pub old_steps: OldSteps,
    /// Whether the stored pieces were made by another recipe, and so cannot stay.
    pub is_other_recipe: bool,
    /// The steps to make again, though they may get no piece.
    pub damaged: HashSet<i64>,
    /// The runs whose pieces are taken out.
    pub undone: &'a [String],
    /// The steps whose pieces are all taken out.
    pub cleared: HashSet<i64>,
}

/// One dataset of an input, on its region.
pub struct Piece {
    pub part: Part,
    pub keys: Keys,
    pub source: String,
    pub region: Region,
    pub version: Option<Version>,
    /// Whether its input is as the record has it.
    pub is_known: bool,
}

#[derive(Default)]
pub struct Makeup {
    /// Each piece of this run, and the step's position in it.
    pub new: Vec<(usize, usize)>,
    pub kept: Vec<Arc<Placed>>,
    pub withdrawn: Vec<Arc<Placed>>,
    /// The pieces that a newer one of this run has displaced.
    pub outranked: Vec<usize>,
    pub refusal: Option<Error>,
}

impl Rules<'_> {
    /// How the first compares with the second, if they are versions of one piece.
    fn rivalry(&self, versions: [Option<&Version>; 2], regions: [&Region; 2]) -> Option<std::cmp::Ordering> {
        let [a, b] = [versions[0]?, versions[1]?];
        (a.family == b.family && (meet(regions[0], regions[1]) || self.overlap.is_some())).then(|| a.against(b))
    }

    fn makeup(
        &self,
        pieces: &[Piece],
        mut new: Vec<(usize, usize)>,
        recorded: &[Arc<Placed>],
        given: &HashSet<&str>,
    ) -> Makeup {
        let version_of = |placed: &Arc<Placed>| self.versions?.of_source(&placed.source).ok();
        let recorded = Vec::from_iter(recorded.iter().map(|placed| (placed, version_of(placed))));
        let against = |nth: usize, version: &Option<Version>, region: &Region| {
            self.rivalry([pieces[nth].version.as_ref(), version.as_ref()], [&pieces[nth].region, region])
        };
        let mut makeup = Makeup::default();
        new.retain(|(nth, _)| {
            !recorded.iter().any(|(it, version)| against(*nth, version, &it.region).is_some_and(|it| it.is_lt()))
        });
        for &(nth, at) in &new {
            let loses = |(other, _): &(usize, usize)| {
                against(nth, &pieces[*other].version, &pieces[*other].region).is_some_and(|it| it.is_lt())
            };
            if new.iter().any(loses) { makeup.outranked.push(nth) } else { makeup.new.push((nth, at)) }
        }
        makeup.new.sort_by_key(|(nth, _)| pieces[*nth].source.rsplit('/').next());
        for (placed, version) in recorded {
            let own = || makeup.new.iter().map(|(nth, _)| (*nth, &pieces[*nth]));
            let is_forced =
                |piece: &Piece| self.mode == Mode::Force && self.overlap.is_none() && piece.region == placed.region;
            let is_displaced = |(nth, piece): (usize, &Piece)| {
                piece.source == placed.source
                    || against(nth, &version, &placed.region).is_some_and(|it| it.is_gt())
                    || is_forced(piece) && !placed.source.is_empty()
            };
            if own()
                .any(|(_, piece)| piece.is_known && (&piece.source, &piece.region) == (&placed.source, &placed.region))
            {
                continue;
            }
            let is_lost = given.contains(placed.source.as_str());
            if own().any(is_displaced)
                || self.undone.contains(&placed.run) && !placed.source.is_empty()
                || is_lost && self.old_steps == OldSteps::Drop
            {
                makeup.withdrawn.push(placed.clone());
                continue;
            }
            if is_lost && self.old_steps == OldSteps::Ask {
                let error = error!("{} no longer has this step", placed.source)
                    .help("if its piece there was wrong, add --option drop_old_steps=true once")
                    .help("if its name is only used again, add --option accept_changes=true once, and that stays");
                makeup.refusal = Some(error);
            }
            if self.is_other_recipe {
                let error = error!(
                    "the plugin or its options have changed, and no input gives the stored piece of {} again",
                    placed.source
                );
                makeup.refusal = Some(error.help("give its input too, or add --option accept_changes=true once"));
            }
            makeup.kept.push(placed.clone());
        }
        makeup
    }

    /// Of each step that changes. One that `is_stored` and not in the `ledger` was written whole. The names in `rolling`
    /// are used again for later steps, so their earlier pieces stay.
    pub(super) fn makeups(
        &self,
        pieces: &[Piece],
        ledger: &Ledger,
        rolling: &HashSet<&str>,
        is_stored: impl Fn(i64) -> bool,
    ) -> BTreeMap<i64, Makeup> {
        let mut touched = HashMap::<i64, Vec<(usize, usize)>>::new();
        for (nth, piece) in pieces.iter().enumerate() {
            piece.keys.keys.iter().enumerate().for_each(|(at, key)| touched.entry(*key).or_default().push((nth, at)));
        }
        let changed = pieces.iter().filter(|piece| !piece.is_known && self.mode == Mode::Update);
        let given: HashSet<&str> =
            changed.map(|piece| piece.source.as_str()).filter(|source| !rolling.contains(source)).collect();
        let is_affected =
            |placed: &Arc<Placed>| self.undone.contains(&placed.run) || given.contains(placed.source.as_str());
        let affected =
            ledger.steps.iter().filter(|(_, entry)| entry.pieces.iter().any(is_affected)).map(|(key, _)| key);
        affected
            .chain(&self.damaged)
            .chain(&self.cleared)
            .filter(|key| is_stored(**key))
            .for_each(|key| _ = touched.entry(*key).or_default());
        let whole = [Arc::new(Placed::default())];
        let makeup = |(key, new)| {
            let recorded = ledger.steps.get(&key).map_or(&whole[..], |entry| &entry.pieces);
            if self.cleared.contains(&key) {
                return (key, Makeup { withdrawn: recorded.to_vec(), ..Makeup::default() });
            }
            (key, self.makeup(pieces, new, if is_stored(key) { recorded } else { &[] }, &given))
        };
        touched.into_iter().map(makeup).collect()
    }

    /// The earlier inputs whose own values a step needs, since the store has them only mixed with others.
    pub(super) fn needed_by<'m>(&self, makeup: &'m Makeup, pieces: &[Piece]) -> Vec<&'m String> {
        let mixes = self.overlap.is_some_and(|overlap| !overlap.builds_on_stored());
        let new = makeup.new.iter().map(|(nth, _)| &pieces[*nth].region).filter(|_| mixes);
        let changed = Vec::from_iter(makeup.withdrawn.iter().map(|placed| &placed.region).chain(new));
        let needed = makeup.kept.iter().filter(|kept| changed.iter().any(|region| meet(region, &kept.region)));
        needed.map(|kept| &kept.source).collect()
    }
}
