//! Where one axis of a pass is cut, so that the jobs on it lose least.

use std::ops::Range;

use crate::array::Grain;
use crate::array::index::Index;

/// Pieces of an axis that one job would rather not have cut.
pub struct Claim {
    /// Where each starts, and where the last one ends.
    edges: Vec<usize>,
    pub longest: usize,
}

impl Claim {
    /// The pieces of `grain`, on an axis whose positions lie at the ascending `places`.
    pub fn of(grain: &Grain, places: &Index) -> Option<Self> {
        if *grain == Grain::FREE && matches!(places, Index::Span(_)) {
            return None;
        }
        let starts = grain.pieces(places.len()).map(|piece| places.get(piece.start));
        let mut edges: Vec<usize> = starts.chain([places.bounds().end]).collect();
        edges.dedup();
        let longest = edges.windows(2).map(|pair| pair[1] - pair[0]).max()?;
        Some(Self { edges, longest })
    }

    /// The piece that a cut at `place` would divide.
    fn divided_by(&self, place: usize) -> Option<Range<usize>> {
        let above = self.edges.partition_point(|&edge| edge < place);
        let end = *self.edges.get(above).filter(|&&end| above > 0 && end > place)?;
        Some(self.edges[above - 1]..end)
    }

    fn covers(&self, place: usize) -> bool {
        (self.edges[0]..=self.edges[self.edges.len() - 1]).contains(&place)
    }
}

/// The claims on one axis, with the longest pieces first.
#[derive(Default)]
pub struct Claims(Vec<Claim>);

impl Claims {
    pub fn add(&mut self, claim: Option<Claim>) {
        let Some(claim) = claim.filter(|new| !self.0.iter().rev().take(4).any(|old| old.edges == new.edges)) else {
            return;
        };
        self.0.insert(self.0.partition_point(|other| other.longest >= claim.longest), claim);
    }

    pub fn longest(&self) -> usize {
        self.0.first().map_or(1, |claim| claim.longest)
    }

    /// Where pieces of about `length` start in `span`. Each cut follows the longest claim that reaches it.
    pub fn cuts(&self, span: Range<usize>, length: usize) -> Vec<usize> {
        let next = |&start: &usize| {
            let wanted = start + length;
            let leader = self.0.iter().find(|claim| claim.covers(wanted)).filter(|_| wanted < span.end);
            let cut = match leader.and_then(|claim| claim.divided_by(wanted)) {
                Some(piece) if piece.start > start => piece.start,
                Some(piece) => piece.end,
                None => wanted,
            };
            (cut < span.end).then_some(cut)
        };
        std::iter::successors(Some(span.start), next).collect()
    }

    /// The longest piece that `cuts` divide. What lies beyond such a cut is read twice.
    pub fn divided(&self, cuts: &[usize]) -> usize {
        let is_divided = |claim: &&Claim| {
            let first = cuts.partition_point(|&cut| cut < claim.edges[0]);
            cuts[first..].iter().take_while(|&&cut| claim.covers(cut)).any(|&cut| claim.divided_by(cut).is_some())
        };
        self.0.iter().find(is_divided).map_or(0, |claim| claim.longest)
    }
}
