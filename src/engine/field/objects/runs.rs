//! The objects of one map, as runs of cells along its rows.

use std::ops::Range;

use indexmap::IndexSet;

/// The first cell, and the one after the last, numbered row by row. A run stays in one row.
pub type Run = [u32; 2];

pub fn cells_of(run: Run) -> Range<usize> {
    run[0] as usize..run[1] as usize
}

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Objects {
    /// In the order of their cells.
    pub runs: Vec<Run>,
    /// The object of each run. Objects are numbered from 0, in the order of their first cells.
    pub owners: Vec<u32>,
    pub count: usize,
}

/// The same runs, one object after another.
pub struct Grouped {
    pub runs: Vec<Run>,
    /// Where each object's runs end.
    pub ends: Vec<u32>,
}

/// Eight cells at a time become bits, and a run starts or ends wherever a bit differs from the one before.
fn push_runs(row: &[bool], first_cell: u32, runs: &mut Vec<Run>) {
    let mut start = None;
    let mut last_bit = 0u64;
    for (stretch, base) in bytemuck::cast_slice::<bool, u8>(row).chunks(64).zip((first_cell..).step_by(64)) {
        let (words, rest) = stretch.as_chunks::<8>();
        let packed = |word: &[u8; 8]| u64::from_le_bytes(*word).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        let tail = rest.iter().rev().fold(0, |bits, &cell| bits << 1 | u64::from(cell));
        let bits = words.iter().rev().fold(tail, |bits, word| bits << 8 | packed(word));
        let mut edges = bits ^ (bits << 1 | std::mem::replace(&mut last_bit, bits >> 63));
        while edges != 0 {
            let cell = base + edges.trailing_zeros();
            match start.take() {
                Some(start) => runs.push([start, cell]),
                None => start = Some(cell),
            }
            edges &= edges - 1;
        }
    }
    runs.extend(start.map(|start| [start, first_cell + row.len() as u32]));
}

/// Sets of runs. Each points to an earlier one of its set, or to itself.
fn join(parents: &mut [u32], a: usize, b: usize) {
    let [a, b] = [a, b].map(|mut run| {
        while parents[run] as usize != run {
            parents[run] = parents[parents[run] as usize];
            run = parents[run] as usize;
        }
        run
    });
    parents[a.max(b)] = a.min(b) as u32;
}

impl Objects {
    /// For a list of cells, of which only the `pairs` touch.
    pub fn linked(cells: &[bool], pairs: &[[u32; 2]]) -> Self {
        let runs: Vec<Run> =
            (0..cells.len() as u32).filter(|cell| cells[*cell as usize]).map(|cell| [cell, cell + 1]).collect();
        Self::joined(cells, (0..runs.len() as u32).collect(), runs, pairs)
    }

    /// `seams` are further pairs of cells that touch.
    pub fn connected(cells: &[bool], columns: usize, diagonal: bool, wraps: bool, seams: &[[u32; 2]]) -> Self {
        let mut runs = Vec::new();
        let mut parents = Vec::new();
        let mut above = 0..0;
        let width = columns as u32;
        let reach = u32::from(diagonal);
        for (row, first_cell) in cells.chunks(columns.max(1)).zip((0..).step_by(columns.max(1))) {
            push_runs(row, first_cell, &mut runs);
            let here = parents.len()..runs.len();
            parents.extend(here.start as u32..here.end as u32);
            let mut a = above.start;
            let mut b = here.start;
            while a < above.end && b < here.end {
                let [upper_start, upper_end] = runs[a].map(|cell| cell + width);
                let [start, end] = runs[b];
                if upper_start < end + reach && start < upper_end + reach {
                    join(&mut parents, a, b);
                }
                (a, b) = (a + usize::from(upper_end < end), b + usize::from(upper_end >= end));
            }
            let at_edges = |row: &Range<usize>| {
                [
                    row.clone().next().filter(|&it| runs[it][0] % width == 0),
                    row.clone().last().filter(|&it| runs[it][1] % width == 0),
                ]
            };
            let [west, east] = at_edges(&here);
            let [upper_west, upper_east] = at_edges(&above);
            let across =
                [west.zip(east), west.zip(upper_east).filter(|_| diagonal), east.zip(upper_west).filter(|_| diagonal)];
            across.into_iter().flatten().filter(|_| wraps).for_each(|(a, b)| join(&mut parents, a, b));
            above = here;
        }
        Self::joined(cells, parents, runs, seams)
    }

    fn joined(cells: &[bool], mut parents: Vec<u32>, runs: Vec<Run>, pairs: &[[u32; 2]]) -> Self {
        for pair in pairs.iter().filter(|pair| pair.iter().all(|cell| cells[*cell as usize])) {
            let [a, b] = pair.map(|cell| runs.partition_point(|run| run[1] <= cell));
            join(&mut parents, a, b);
        }
        let mut count = 0;
        for run in 0..parents.len() {
            let is_first = parents[run] as usize == run;
            parents[run] = if is_first { count } else { parents[parents[run] as usize] };
            count += u32::from(is_first);
        }
        Self { runs, owners: parents, count: count as usize }
    }

    /// One object for each number above 0, and the number of each.
    pub fn numbered(cells: &[i64], columns: usize) -> (Self, Vec<i64>) {
        let mut objects = Self::default();
        let mut numbers = IndexSet::new();
        let mut start = 0;
        for same in cells.chunks(columns.max(1)).flat_map(|row| row.chunk_by(|a, b| a == b)) {
            if same[0] > 0 {
                objects.runs.push([start, start + same.len() as u32]);
                objects.owners.push(numbers.insert_full(same[0]).0 as u32);
            }
            start += same.len() as u32;
        }
        (Self { count: numbers.len(), ..objects }, numbers.into_iter().collect())
    }

    pub fn retain(&mut self, keep: impl Fn(usize) -> bool) {
        let mut kept = 0..;
        let numbers: Vec<Option<u32>> = (0..self.count).map(|nth| keep(nth).then(|| kept.next()).flatten()).collect();
        let pairs =
            self.runs.iter().zip(&self.owners).filter_map(|(run, &owner)| Some((*run, numbers[owner as usize]?)));
        (self.runs, self.owners) = pairs.unzip();
        self.count = kept.start as usize;
    }

    /// For each object, the sum of `size_of` over its runs.
    pub fn sizes(&self, size_of: impl Fn(Run) -> f64) -> Vec<f64> {
        let mut sizes = vec![0.0; self.count];
        self.runs.iter().zip(&self.owners).for_each(|(run, &owner)| sizes[owner as usize] += size_of(*run));
        sizes
    }

    pub fn grouped(&self) -> Grouped {
        let mut ends = vec![0u32; self.count];
        let mut runs = vec![[0; 2]; self.runs.len()];
        let mut total = 0;
        self.owners.iter().for_each(|&owner| ends[owner as usize] += 1);
        ends.iter_mut().for_each(|count| total += std::mem::replace(count, total));
        for (run, &owner) in self.runs.iter().zip(&self.owners) {
            runs[ends[owner as usize] as usize] = *run;
            ends[owner as usize] += 1;
        }
        Grouped { runs, ends }
    }

    /// The pairs of one of these runs and one of `other`'s that share cells.
    pub fn overlaps(&self, other: &Self) -> Vec<[u32; 2]> {
        let mut a = 0;
        let mut b = 0;
        let mut found = 0;
        let mut pairs = vec![[0; 2]; self.runs.len() + other.runs.len()];
        // In a noisy field a branch here would be guessed wrong half the time.
        while let (Some(ours), Some(theirs)) = (self.runs.get(a), other.runs.get(b)) {
            pairs[found] = [a as u32, b as u32];
            found += usize::from(ours[0].max(theirs[0]) < ours[1].min(theirs[1]));
            (a, b) = (a + usize::from(ours[1] < theirs[1]), b + usize::from(ours[1] >= theirs[1]));
        }
        pairs.truncate(found);
        pairs
    }
}
