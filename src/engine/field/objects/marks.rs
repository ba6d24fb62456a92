//! Runs as bits. Where two rows or two maps meet is then found 64 cells at a time, with no search.

/// 64 cells, with the first in the lowest bit.
#[derive(Clone, Copy, Default)]
pub struct Marks {
    pub cells: u64,
    /// The cells at which a run starts.
    pub starts: u64,
    /// How many runs start before these cells.
    pub earlier: u32,
}

/// The places of the bits that are set, from the lowest up.
#[inline(always)]
pub fn each_bit(mut bits: u64, mut visit: impl FnMut(u32)) {
    while bits != 0 {
        visit(bits.trailing_zeros());
        bits &= bits - 1;
    }
}

impl Marks {
    /// Those of a whole map, as far as its last run. A run is its first cell, and the one after its last.
    pub fn of_runs(runs: &[[u32; 2]]) -> Vec<Self> {
        let mut all = vec![Self::default(); runs.last().map_or(0, |run| run[1] as usize / 64 + 1)];
        for &[start, end] in runs {
            all[start as usize / 64].starts |= 1 << (start % 64);
            all[end as usize / 64].cells |= 1 << (end % 64);
        }
        let mut earlier = 0;
        let mut is_inside = false;
        for marks in &mut all {
            // A run's cells are the difference between the bit after its end and that of its start.
            (marks.cells, is_inside) = marks.cells.borrowing_sub(marks.starts, is_inside);
            marks.earlier = earlier;
            earlier += marks.starts.count_ones();
        }
        all
    }

    /// The last run that starts at or before the cell `at`.
    #[inline(always)]
    pub fn run_at(self, at: u32) -> u32 {
        self.earlier + (self.starts << (63 - at)).count_ones() - 1
    }

    /// The last run that starts before the cell `at`.
    #[inline(always)]
    pub fn run_before(self, at: u32) -> u32 {
        self.earlier + (self.starts & !(u64::MAX << at)).count_ones() - 1
    }

    /// Tells `meet` of each run of these and each of `other`'s that begin to share cells here.
    #[inline(always)]
    pub fn each_overlap(self, other: Self, mut meet: impl FnMut(u32, u32)) {
        let firsts = self.cells & other.cells & (self.starts | other.starts);
        each_bit(firsts, |at| meet(self.run_at(at), other.run_at(at)));
    }
}

/// The pairs of a run of one map and a run of another that share cells, in the order of those.
#[multiversion::multiversion(targets("x86_64+popcnt+bmi1+bmi2"))]
pub fn overlaps(ours: &[Marks], theirs: &[Marks]) -> Vec<[u32; 2]> {
    let mut pairs = Vec::new();
    for (ours, theirs) in ours.iter().zip(theirs) {
        ours.each_overlap(*theirs, |a, b| pairs.push([a, b]));
    }
    pairs
}
