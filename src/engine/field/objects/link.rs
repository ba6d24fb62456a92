//! Linking each step's objects to those of the steps just before.

use std::collections::VecDeque;
use std::hint::select_unpredictable;

use super::marks::{Marks, overlaps};
use super::rules::Rules;
use super::runs::Objects;
use super::shape::Ground;
use super::tracks::Tracks;
use crate::base::{Result, error};

struct Seen {
    position: u32,
    objects: Objects,
    marks: Vec<Marks>,
    sizes: Vec<f64>,
    tracks: Vec<u32>,
    /// For each object, whether a later one is linked to it. Only kept if gaps are bridged.
    went_on: Vec<bool>,
}

/// What a new object shares with an earlier one on a track.
#[derive(Clone, Copy)]
struct Overlap {
    object: u32,
    earlier: u32,
    track: u32,
    size: f64,
}

pub struct Linker<'a> {
    rules: &'a Rules,
    max_gap: usize,
    /// Whether any rule asks when a track began or was last seen.
    keeps_times: bool,
    ground: Option<&'a Ground>,
    /// The steps that a new object can link to, latest first.
    recent: VecDeque<Seen>,
    /// The tracks that end in one of the new objects.
    merges: Vec<(u32, u32)>,
    pub tracks: Tracks,
}

/// Puts an object, whose track so far is `own`, on `track` too.
#[inline(always)]
fn take_up(own: &mut u32, track: u32, tracks: &mut Tracks) -> Result<()> {
    *own = if *own == 0 || *own == track { track } else { tracks.join(*own, track)? };
    Ok(())
}

impl<'a> Linker<'a> {
    pub fn new(rules: &'a Rules, max_gap: usize, min_steps: usize, ground: Option<&'a Ground>) -> Self {
        let keeps_times = min_steps > 1 || rules.follows_largest;
        Self {
            rules,
            max_gap,
            keeps_times,
            ground,
            recent: VecDeque::new(),
            merges: Vec::new(),
            tracks: Tracks::default(),
        }
    }

    fn weighs(&self) -> bool {
        self.rules.min_overlap > 0.0 || self.rules.follows_largest
    }

    /// Gives the track of each of `objects`.
    pub fn link(&mut self, position: usize, objects: Objects, marks: Vec<Marks>) -> Result<&[u32]> {
        let position = u32::try_from(position).map_err(|_| error!("the record has over {} steps", u32::MAX))?;
        self.recent.retain(|seen| (position - seen.position - 1) as usize <= self.max_gap);
        let sizes = if self.weighs() { objects.sizes(|run| Ground::size(self.ground, run)) } else { Vec::new() };
        let went_on = vec![false; if self.max_gap > 0 { objects.count } else { 0 }];
        let mut new = Seen { position, tracks: vec![0; objects.count], objects, marks, sizes, went_on };
        let mut split_from = Vec::new();
        for nth in 0..self.recent.len() {
            let old = &self.recent[nth];
            let weighs = self.weighs();
            let mut pairs = overlaps(&new.marks, &old.marks);
            let then = old.position;
            let owners = |[ours, theirs]: [u32; 2]| {
                (new.objects.owners[ours as usize] as usize, old.objects.owners[theirs as usize] as usize)
            };
            if nth > 0 {
                // One that passes where another was bridges nothing if neither has vanished.
                pairs.retain(|pair| new.tracks[owners(*pair).0] == 0 || !old.went_on[owners(*pair).1]);
            }
            let mut linked = Vec::new();
            if !weighs {
                for (ours, theirs) in pairs.into_iter().map(owners) {
                    take_up(&mut new.tracks[ours], old.tracks[theirs], &mut self.tracks)?;
                    linked.extend((self.max_gap > 0).then_some(theirs));
                }
            } else if self.rules.follows_largest {
                let weighed = self.weighed(&pairs, &new, old);
                split_from.resize(new.tracks.len(), 0);
                self.follow_largest(&mut new, weighed, then, &mut split_from)?;
            } else {
                for Overlap { object, earlier, track, .. } in self.weighed(&pairs, &new, old) {
                    take_up(&mut new.tracks[object as usize], track, &mut self.tracks)?;
                    linked.extend((self.max_gap > 0).then_some(earlier as usize));
                }
            }
            linked.into_iter().for_each(|earlier| self.recent[nth].went_on[earlier] = true);
        }
        self.settle(&mut new, &split_from)?;
        for (track, object) in self.merges.drain(..) {
            self.tracks.merged_into.set(track, new.tracks[object as usize])?;
        }
        self.recent.push_front(new);
        Ok(&self.recent[0].tracks)
    }

    /// Starts a track for each object that has none, and puts the others on the earliest that theirs has joined.
    fn settle(&mut self, new: &mut Seen, split_from: &[u32]) -> Result<()> {
        let tracks = &mut self.tracks;
        tracks.check_room(new.tracks.len())?;
        let earlier = tracks.count;
        for track in &mut new.tracks {
            // In a noisy field a branch here would be guessed wrong half the time.
            let is_new = *track == 0;
            tracks.count += u32::from(is_new);
            *track = tracks.root(select_unpredictable(is_new, tracks.count, *track))?;
        }
        for (nth, &track) in new.tracks.iter().enumerate().filter(|_| self.keeps_times) {
            tracks.last.set(track, new.position)?;
            if track > earlier {
                tracks.first.set(track, new.position)?;
                split_from.get(nth).map_or(Ok(()), |parent| tracks.split_from.set(track, *parent))?;
            }
        }
        Ok(())
    }

    /// The overlaps of whole objects that are large enough, from those of their `runs`.
    fn weighed(&self, runs: &[[u32; 2]], new: &Seen, old: &Seen) -> Vec<Overlap> {
        let shared = |pair: &[u32; 2]| {
            let [a, b] = pair.map(|run| run as usize);
            let ours = new.objects.runs[a];
            let theirs = old.objects.runs[b];
            let size = Ground::size(self.ground, [ours[0].max(theirs[0]), ours[1].min(theirs[1])]);
            (new.objects.owners[a], old.objects.owners[b], size)
        };
        let mut pairs: Vec<(u32, u32, f64)> = runs.iter().map(shared).collect();
        let overlap = |(object, theirs, size): (u32, u32, f64)| Overlap {
            object,
            earlier: theirs,
            track: old.tracks[theirs as usize],
            size,
        };
        pairs.sort_by_key(|pair| (pair.0, pair.1));
        let whole = pairs
            .chunk_by(|a, b| (a.0, a.1) == (b.0, b.1))
            .map(|same| (same[0].0, same[0].1, same.iter().map(|it| it.2).sum()));
        // Areas are summed in different orders, so an object that lies wholly in another may seem a hair larger.
        let least = |ours: u32, theirs: u32| {
            new.sizes[ours as usize].min(old.sizes[theirs as usize]) * self.rules.min_overlap * (1.0 - 1e-9)
        };
        whole.filter(|&(ours, theirs, size)| size >= least(ours, theirs)).map(overlap).collect()
    }

    /// A track goes on where it and an object overlap each other most. Any other overlap is a split or a merge.
    fn follow_largest(
        &mut self,
        new: &mut Seen,
        mut overlaps: Vec<Overlap>,
        then: u32,
        split_from: &mut [u32],
    ) -> Result<()> {
        overlaps.sort_by(|a, b| b.size.total_cmp(&a.size).then((a.track, a.object).cmp(&(b.track, b.object))));
        let mut has_chosen = vec![false; new.tracks.len()];
        let mut decided = std::collections::HashSet::new();
        for Overlap { object, track, .. } in overlaps {
            // Across a gap, only a track that has neither gone on nor merged can be taken up.
            if self.tracks.last.get(track)? != then || self.tracks.merged_into.get(track)? != 0 {
                continue;
            }
            let own = &mut new.tracks[object as usize];
            let is_best_for_track = decided.insert(track);
            let is_best_for_object = !std::mem::replace(&mut has_chosen[object as usize], true);
            match (is_best_for_object && *own == 0, is_best_for_track) {
                (true, true) => *own = track,
                (true, false) if split_from[object as usize] == 0 => split_from[object as usize] = track,
                (false, true) => self.merges.push((track, object)),
                _ => {}
            }
        }
        Ok(())
    }
}
