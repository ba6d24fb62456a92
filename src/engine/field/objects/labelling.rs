//! Labelled objects, kept as runs, and the lazy field that paints them.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::frame::Frame;
use super::runs::{Grouped, Run, cells_of};
use super::tracks::Tracks;
use crate::array::index::{Index, shape_of};
use crate::base::Result;
use crate::base::scratch::Tape;
use crate::field::{DType, Plan, Values};
use crate::plan::{CellSource, Layout};

/// Some pairs of numbers in the store.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Piece {
    start: u64,
    len: u32,
}

/// For each step, each object's track and the end of its runs, and then those runs.
#[derive(Default)]
pub struct Store {
    tape: Tape,
    /// The objects and the runs of each step.
    steps: Vec<[Piece; 2]>,
}

impl Store {
    pub fn steps(&self) -> usize {
        self.steps.len()
    }

    pub fn push(&mut self, tracks: &[u32], grouped: &Grouped) -> Result<()> {
        let objects: Vec<[u32; 2]> = tracks.iter().zip(&grouped.ends).map(|(track, end)| [*track, *end]).collect();
        let pieces = [self.append(&objects)?, self.append(&grouped.runs)?];
        self.steps.push(pieces);
        Ok(())
    }

    fn append(&mut self, pairs: &[[u32; 2]]) -> Result<Piece> {
        let offset = self.tape.push(bytemuck::cast_slice(pairs))?;
        Ok(Piece { start: offset / size_of::<Run>() as u64, len: pairs.len() as u32 })
    }

    fn read(&self, piece: Piece) -> Result<Vec<[u32; 2]>> {
        let mut pairs = vec![[0; 2]; piece.len as usize];
        self.tape.read_at(piece.start * size_of::<Run>() as u64, bytemuck::cast_slice_mut(&mut pairs))?;
        Ok(pairs)
    }
}

pub struct Labelling {
    pub frame: Frame,
    /// The usual microseconds between steps.
    pub time_step: Option<i64>,
    pub steps: usize,
    /// Labels run from 1 to this.
    pub count: usize,
    store: Store,
    tracks: Mutex<Tracks>,
}

impl Labelling {
    pub(super) fn new(
        frame: Frame,
        time_step: Option<i64>,
        store: Store,
        mut tracks: Tracks,
        min_steps: usize,
    ) -> Result<Self> {
        let count = tracks.label(min_steps)? as usize;
        Ok(Self { frame, time_step, steps: store.steps(), count, store, tracks: tracks.into() })
    }

    /// The label of each object of a step, which is 0 if it was too short-lived, and where its runs are.
    pub fn objects(&self, step: usize) -> Result<Vec<(u32, Piece)>> {
        let [objects, runs] = self.store.steps[step];
        let objects = self.runs(objects)?;
        let mut tracks = self.tracks.lock();
        let mut start = 0;
        let labelled = |[track, end]: [u32; 2]| {
            let piece = Piece { start: runs.start + u64::from(start), len: end - std::mem::replace(&mut start, end) };
            Ok((tracks.labels.get(track)?, piece))
        };
        objects.into_iter().map(labelled).collect()
    }

    pub fn runs(&self, piece: Piece) -> Result<Vec<Run>> {
        self.store.read(piece)
    }

    /// For each label, the one that it split from and the one that it merged into, or 0.
    pub fn lineage(&self) -> Result<Vec<[u32; 2]>> {
        let mut tracks = self.tracks.lock();
        let mut lineage = Vec::new();
        for track in 1..=tracks.count {
            if tracks.labels.get(track)? as usize > lineage.len() {
                let [from, into] = [tracks.split_from.get(track)?, tracks.merged_into.get(track)?];
                lineage.push([tracks.labels.get(from)?, tracks.labels.get(into)?]);
            }
        }
        Ok(lineage)
    }

    /// The labels on time, rows and columns.
    pub fn plan(self: Arc<Self>) -> Plan {
        let [rows, columns] = self.frame.shape;
        Plan::source(Layout::chunked(&[self.steps, rows, columns], DType::Int, &[1, rows, columns]), self)
    }
}

impl CellSource for Labelling {
    fn read(&self, window: &[Index]) -> Result<Values> {
        let [rows, columns] = self.frame.shape;
        let paint = |step: usize, map: &mut [i64]| {
            let stored = self.store.steps[step][1];
            let runs = self.runs(stored)?;
            for (label, piece) in self.objects(step)? {
                let own = &runs[(piece.start - stored.start) as usize..][..piece.len as usize];
                own.iter().for_each(|run| map[cells_of(*run)].fill(label.into()));
            }
            Ok::<_, crate::base::Error>(())
        };
        let shape = shape_of(window);
        let mut cells = vec![0; shape.iter().product()];
        for (step, part) in window[0].iter().zip(cells.chunks_mut(shape[1] * shape[2])) {
            if window[1].is_all(rows) && window[2].is_all(columns) {
                paint(step, part)?;
            } else {
                let mut map = vec![0; rows * columns];
                paint(step, &mut map)?;
                part.copy_from_slice(Values::new(&[rows, columns], map).take(&window[1..]).cells());
            }
        }
        Ok(Values::new(&shape, cells))
    }

    fn label(&self) -> String {
        "label".to_owned()
    }
}
