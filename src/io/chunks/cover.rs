//! How a window lies over a grid of chunks. Every read passes here, so it allocates little.

use std::ops::Range;

use crate::array::index::{Index, cells};

/// Cells that are consecutive both in a chunk and in the window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub from: usize,
    pub to: usize,
    pub len: usize,
}

/// What the window takes from one chunk along one axis.
struct Piece {
    chunk: usize,
    /// Into `Axis::runs`.
    runs: Range<usize>,
    is_whole: bool,
}

struct Axis {
    pieces: Vec<Piece>,
    runs: Vec<Run>,
    chunk_count: usize,
    chunk_stride: usize,
    window_stride: usize,
}

pub struct Cover {
    axes: Vec<Axis>,
}

/// A chunk that the window touches.
pub struct Touched {
    pub position: Vec<usize>,
    /// Its place among all of the array's chunks, in C order.
    pub number: usize,
    /// Whether the window takes every cell that it has inside the array.
    pub is_whole: bool,
    pieces: Vec<usize>,
}

impl Axis {
    fn new(len: usize, chunk_len: usize, index: &Index, chunk_stride: usize, window_stride: usize) -> Self {
        let mut runs = Vec::new();
        let mut to = 0;
        for mut stretch in index.runs() {
            while !stretch.is_empty() {
                let len = stretch.len().min(chunk_len - stretch.start % chunk_len);
                runs.push(Run { from: stretch.start, to, len });
                (stretch.start, to) = (stretch.start + len, to + len);
            }
        }
        runs.sort_by_key(|run| run.from / chunk_len);
        let mut pieces = Vec::new();
        let mut start = 0;
        for same in runs.chunk_by_mut(|a, b| a.from / chunk_len == b.from / chunk_len) {
            let chunk = same[0].from / chunk_len;
            same.iter_mut().for_each(|run| run.from %= chunk_len);
            let is_whole = same.iter().map(|run| run.len).sum::<usize>() >= chunk_len.min(len - chunk * chunk_len);
            pieces.push(Piece { chunk, runs: start..start + same.len(), is_whole });
            start += same.len();
        }
        Self { pieces, runs, chunk_count: len.div_ceil(chunk_len), chunk_stride, window_stride }
    }
}

impl Cover {
    pub fn new(shape: &[usize], chunk_shape: &[usize], window: &[Index]) -> Self {
        let axis = |nth: usize| {
            let window_stride = window[nth + 1..].iter().map(Index::len).product();
            Axis::new(shape[nth], chunk_shape[nth], &window[nth], cells(&chunk_shape[nth + 1..]), window_stride)
        };
        Self { axes: (0..shape.len()).map(axis).collect() }
    }

    /// Each chunk under the window, once, in C order.
    pub fn chunks(&self) -> impl Iterator<Item = Touched> + '_ {
        (0..self.axes.iter().map(|axis| axis.pieces.len()).product()).map(|mut nth: usize| {
            let rank = self.axes.len();
            let mut touched = Touched { position: vec![0; rank], number: 0, is_whole: true, pieces: vec![0; rank] };
            let mut stride = 1;
            for (at, axis) in self.axes.iter().enumerate().rev() {
                (touched.pieces[at], nth) = (nth % axis.pieces.len(), nth / axis.pieces.len());
                let piece = &axis.pieces[touched.pieces[at]];
                touched.position[at] = piece.chunk;
                touched.is_whole &= piece.is_whole;
                touched.number += piece.chunk * stride;
                stride *= axis.chunk_count;
            }
            touched
        })
    }

    /// Replaces `runs` with those that the window takes from a chunk, in cells.
    pub fn runs(&self, touched: &Touched, runs: &mut Vec<Run>) {
        runs.clear();
        collect_runs(&self.axes, &touched.pieces, 0, 0, runs);
    }
}

fn collect_runs(axes: &[Axis], pieces: &[usize], from: usize, to: usize, runs: &mut Vec<Run>) {
    let Some((axis, inner)) = axes.split_first() else { return runs.push(Run { from, to, len: 1 }) };
    for run in &axis.runs[axis.pieces[pieces[0]].runs.clone()] {
        if inner.is_empty() {
            let run = Run { from: from + run.from, to: to + run.to, len: run.len };
            match runs.last_mut() {
                Some(last) if last.from + last.len == run.from && last.to + last.len == run.to => last.len += run.len,
                _ => runs.push(run),
            }
            continue;
        }
        for step in 0..run.len {
            let from = from + (run.from + step) * axis.chunk_stride;
            let to = to + (run.to + step) * axis.window_stride;
            collect_runs(inner, &pieces[1..], from, to, runs);
        }
    }
}
