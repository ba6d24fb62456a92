//! The objects of one map, as runs of cells along its rows.

use std::hint::select_unpredictable;
use std::ops::Range;

use indexmap::IndexSet;
use multiversion::multiversion;

use super::marks::{Marks, each_bit};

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

/// Up to 64 cells, with the first in the lowest bit.
#[inline(always)]
fn bits_of(cells: &[bool]) -> u64 {
    let (words, rest) = bytemuck::cast_slice::<bool, u8>(cells).as_chunks::<8>();
    let packed = |word: &[u8; 8]| u64::from_le_bytes(*word).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    let tail = rest.iter().rev().fold(0, |bits, &cell| bits << 1 | u64::from(cell));
    words.iter().rev().fold(tail, |bits, word| bits << 8 | packed(word))
}

/// Fills in the `marks` of a row, and adds the cells at which its runs start and end to `edges`.
#[inline(always)]
fn mark_row(row: &[bool], first_cell: u32, marks: &mut [Marks], edges: &mut Vec<u32>) {
    let mut last_bit = 0;
    for ((stretch, marks), base) in row.chunks(64).zip(marks).zip((first_cell..).step_by(64)) {
        let cells = bits_of(stretch);
        let mut changes = cells ^ (cells << 1 | last_bit);
        *marks = Marks { cells, starts: changes & cells, earlier: edges.len().div_ceil(2) as u32 };
        edges.extend((0..changes.count_ones()).map(|_| {
            let cell = base + changes.trailing_zeros();
            changes &= changes - 1;
            cell
        }));
        last_bit = cells >> 63;
    }
    edges.extend((last_bit == 1).then_some(first_cell + row.len() as u32));
}

/// Joins each run of `row` that starts just after one of `other` ends.
#[inline(always)]
fn join_corners(parents: &mut [u32], row: &[Marks], other: &[Marks]) {
    let mut last_bit = 0;
    for (ours, theirs) in row.iter().zip(other) {
        let corners = ours.starts & !theirs.cells & (theirs.cells << 1 | last_bit);
        each_bit(corners, |at| join(parents, ours.run_at(at) as usize, theirs.run_before(at) as usize));
        last_bit = theirs.cells >> 63;
    }
}

/// The runs of a map, and the sets of those that touch.
#[multiversion(targets("x86_64+avx2+popcnt+bmi1+bmi2"))]
fn touching_runs(cells: &[bool], columns: usize, diagonal: bool, wraps: bool) -> (Vec<Run>, Vec<u32>) {
    let mut edges = Vec::new();
    let mut parents = Vec::new();
    let mut here = vec![Marks::default(); columns.div_ceil(64)];
    let mut above = here.clone();
    let [mut upper_west, mut upper_east] = [None; 2];
    for (row, first_cell) in cells.chunks(columns).zip((0..).step_by(columns)) {
        mark_row(row, first_cell, &mut here, &mut edges);
        let first_run = parents.len();
        parents.extend(first_run as u32..(edges.len() / 2) as u32);
        for (ours, theirs) in here.iter().zip(&above) {
            ours.each_overlap(*theirs, |a, b| join(&mut parents, a as usize, b as usize));
        }
        if diagonal {
            join_corners(&mut parents, &here, &above);
            join_corners(&mut parents, &above, &here);
        }
        let west = row[0].then_some(first_run);
        let east = row[columns - 1].then(|| parents.len() - 1);
        let across =
            [west.zip(east), west.zip(upper_east).filter(|_| diagonal), east.zip(upper_west).filter(|_| diagonal)];
        across.into_iter().flatten().filter(|_| wraps).for_each(|(a, b)| join(&mut parents, a, b));
        [upper_west, upper_east] = [west, east];
        std::mem::swap(&mut here, &mut above);
    }
    (edges.as_chunks().0.to_vec(), parents)
}

/// Sets of runs. Each points to an earlier one of its set, or to itself.
#[inline(always)]
fn join(parents: &mut [u32], a: usize, b: usize) {
    let mut root = |start: usize| {
        // Most are within two steps of theirs, and taking those costs less than asking whether they are needed.
        let mut run = parents[parents[start] as usize] as usize;
        while parents[run] as usize != run {
            parents[run] = parents[parents[run] as usize];
            run = parents[run] as usize;
        }
        parents[start] = run as u32;
        run
    };
    let (a, b) = (root(a), root(b));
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
        let (runs, parents) = touching_runs(cells, columns.max(1), diagonal, wraps);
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
            parents[run] = select_unpredictable(is_first, count, parents[parents[run] as usize]);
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
}
