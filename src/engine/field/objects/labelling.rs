//! Labelled objects, kept as runs, and the lazy field that paints them.

use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tempfile::SpooledTempFile;

use super::Frame;
use super::runs::{Grouped, Run, cells_of};
use super::tracks::{Slot, Tracks};
use crate::array::index::{Index, shape_of};
use crate::base::Result;
use crate::base::scratch::scratch_failure;
use crate::field::{DType, Grain, Plan, Values};
use crate::plan::{Layout, Node};

const HELD_BYTES: usize = 4 << 20;

/// Some pairs of numbers in the store.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Piece {
    start: u64,
    len: u32,
}

/// For each step, each object's track and the end of its runs, and then those runs.
pub struct Store {
    file: SpooledTempFile,
    /// The objects and the runs of each step.
    steps: Vec<[Piece; 2]>,
}

impl Default for Store {
    fn default() -> Self {
        Self { file: SpooledTempFile::new(HELD_BYTES), steps: Vec::new() }
    }
}

impl Store {
    pub fn steps(&self) -> usize {
        self.steps.len()
    }

    pub fn push(&mut self, tracks: &[u32], grouped: &Grouped) -> Result<()> {
        let objects: Vec<[u32; 2]> = tracks.iter().zip(&grouped.ends).map(|(track, end)| [*track, *end]).collect();
        let mut end = self.steps.last().map_or(0, |[_, runs]| runs.start + u64::from(runs.len));
        let mut append = |pairs: &[[u32; 2]]| {
            let piece = Piece { start: end, len: pairs.len() as u32 };
            end += pairs.len() as u64;
            self.file.write_all(bytemuck::cast_slice(pairs)).map(|()| piece).map_err(scratch_failure)
        };
        let pieces = [append(&objects)?, append(&grouped.runs)?];
        self.steps.push(pieces);
        Ok(())
    }

    fn read(&mut self, piece: Piece) -> Result<Vec<[u32; 2]>> {
        let mut pairs = vec![[0; 2]; piece.len as usize];
        self.file.seek(SeekFrom::Start(piece.start * size_of::<Run>() as u64)).map_err(scratch_failure)?;
        self.file.read_exact(bytemuck::cast_slice_mut(&mut pairs)).map(|()| pairs).map_err(scratch_failure)
    }
}

pub struct Labelling {
    pub frame: Frame,
    /// The usual microseconds between steps.
    pub time_step: Option<i64>,
    pub steps: usize,
    /// Labels run from 1 to this.
    pub count: usize,
    store: Mutex<Store>,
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
        Ok(Self { frame, time_step, steps: store.steps(), count, store: store.into(), tracks: tracks.into() })
    }

    /// The label of each object of a step, which is 0 if it was too short-lived, and where its runs are.
    pub fn objects(&self, step: usize) -> Result<Vec<(u32, Piece)>> {
        let [objects, runs] = self.store.lock().steps[step];
        let (objects, mut tracks, mut start) = (self.runs(objects)?, self.tracks.lock(), 0);
        let labelled = |[track, end]: [u32; 2]| {
            let piece = Piece { start: runs.start + u64::from(start), len: end - std::mem::replace(&mut start, end) };
            Ok((tracks.get(track, Slot::Label)?, piece))
        };
        objects.into_iter().map(labelled).collect()
    }

    pub fn runs(&self, piece: Piece) -> Result<Vec<Run>> {
        self.store.lock().read(piece)
    }

    /// For each label, the one that it split from and the one that it merged into, or 0.
    pub fn lineage(&self) -> Result<Vec<[u32; 2]>> {
        let (mut tracks, mut lineage) = (self.tracks.lock(), Vec::new());
        for track in 1..=tracks.count {
            if tracks.get(track, Slot::Label)? as usize > lineage.len() {
                let [from, into] = [tracks.get(track, Slot::SplitFrom)?, tracks.get(track, Slot::MergedInto)?];
                lineage.push([tracks.get(from, Slot::Label)?, tracks.get(into, Slot::Label)?]);
            }
        }
        Ok(lineage)
    }

    /// The labels on time, rows and columns.
    pub fn plan(self: Arc<Self>) -> Plan {
        let [rows, columns] = self.frame.shape;
        let grain = [1, rows, columns].map(|len| Grain::Every(len.max(1))).into();
        Plan::source(Layout { grain, ..Layout::free(&[self.steps, rows, columns], DType::Int) }, self)
    }
}

impl Node for Arc<Labelling> {
    fn read(&self, window: &[Index]) -> Result<Values> {
        let [rows, columns] = self.frame.shape;
        let paint = |step: usize, map: &mut [i64]| {
            let stored = self.store.lock().steps[step][1];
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
