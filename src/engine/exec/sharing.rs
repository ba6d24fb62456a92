//! Which pieces of work have a step in common.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use crate::plan::{CellSource, Plan};

/// For each set of plans, the first of the sets that it has a lazy step in common with, directly or through others.
/// What is kept is cheap to read twice, and so is not in common. The search does not go below steps where it `stops`.
pub fn families(sets: &[&[Plan]], stops: impl Fn(&Plan) -> bool) -> Vec<usize> {
    let mut parents: Vec<usize> = (0..sets.len()).collect();
    if sets.len() < 2 {
        return parents;
    }
    let mut owners = HashMap::new();
    for (nth, set) in sets.iter().enumerate() {
        let mut pending: Vec<&Plan> = set.iter().collect();
        while let Some(plan) = pending.pop() {
            if plan.loaded().is_some() || plan.shelf().is_some() {
                continue;
            }
            match owners.entry(plan.as_source().and_then(CellSource::family).ok_or_else(|| plan.digest())) {
                Entry::Occupied(owner) => {
                    let [ours, theirs] = [nth, *owner.get()].map(|member| root(&mut parents, member));
                    parents[ours.max(theirs)] = ours.min(theirs);
                }
                Entry::Vacant(free) => {
                    free.insert(nth);
                    pending.extend(plan.inputs().iter().filter(|_| !stops(plan)));
                }
            }
        }
    }
    (0..sets.len()).map(|nth| root(&mut parents, nth)).collect()
}

fn root(parents: &mut [usize], mut member: usize) -> usize {
    while parents[member] != member {
        parents[member] = parents[parents[member]];
        member = parents[member];
    }
    member
}
