//! What a stage on other machines would move and request, found without reading any values.

use std::collections::HashSet;
use std::fmt::{self, Display, Formatter};

use serde::Serialize;

use super::afield::MOST_FETCHED_BYTES;
use super::demand::{Demands, Extent};
use super::held::shelf_of;
use super::job::{Blocks, Destination, Job};
use super::schedule::Schedule;
use crate::array::index::{cells, size_of_window};
use crate::base::Result;
use crate::base::memory::Bytes;
use crate::plan::StoredChunk;

/// To start a unit, fetch its plan, look for its cancellation, and to put, find, read and remove its answer and results.
const REQUESTS_FOR_A_UNIT: usize = 10;
/// For a file's header, or a store's documents.
const REQUESTS_TO_OPEN: usize = 4;

#[derive(Clone, Default, Serialize)]
pub struct Traffic {
    pub units: usize,
    /// What workers read of the input, decoded.
    pub input_bytes: u64,
    /// What they read of earlier stages, and leave for later ones, in the status folder.
    pub exchanged_bytes: u64,
    /// What they write to a store, before compression.
    pub written_bytes: u64,
    /// Cells and states that come back to the submitting machine, before compression.
    pub returned_bytes: u64,
    pub requests: usize,
}

impl Traffic {
    /// Counts one more unit, which reads these `chunks`.
    pub fn add_unit(&mut self, chunks: &HashSet<StoredChunk>) {
        let files: HashSet<_> = chunks.iter().map(|chunk| &chunk.file).collect();
        self.units += 1;
        self.input_bytes += chunks.iter().map(|chunk| chunk.decoded_bytes).sum::<u64>();
        self.requests += REQUESTS_FOR_A_UNIT + chunks.len() + REQUESTS_TO_OPEN * files.len();
    }

    pub(super) fn of(jobs: &[Job], units: usize) -> Result<Self> {
        let schedule = Schedule::of(jobs);
        let mut traffic = Self::default();
        for share in schedule.shares(units) {
            let mut chunks = HashSet::new();
            for round in share.clone().flat_map(|unit| schedule.rounds_of(unit)) {
                let wanted = round.iter().flat_map(|(job, block)| jobs[*job].windows_under(block));
                chunks.extend(Demands::trace(wanted, Extent::Pass).chunks()?);
            }
            traffic.add_unit(&chunks);
            for demand in Demands::trace(schedule.windows_in(jobs, share), Extent::Stage).all {
                let Some(shelf) = shelf_of(demand.plan) else { continue };
                let bytes = size_of_window(&demand.window) * demand.plan.dtype().size();
                traffic.exchanged_bytes += bytes as u64;
                traffic.requests += shelf.tiles_under(&demand.window).len() * bytes.div_ceil(MOST_FETCHED_BYTES);
            }
        }
        jobs.iter().for_each(|job| traffic.add_results_of(job));
        Ok(traffic)
    }

    fn add_results_of(&mut self, job: &Job) {
        let cell_bytes: usize = job.output.plans.iter().map(|plan| plan.dtype().size()).sum();
        let bytes = (cells(job.shape()) * cell_bytes) as u64;
        let blocks = if let Blocks::Each(tiling) = &job.output.blocks { tiling.count() } else { 0 };
        match (&job.reducing, &job.destination) {
            (Some(reducing), _) => self.returned_bytes += reducing.folding.bytes_of_all_parts() as u64,
            (None, Destination::Shelf(_)) => {
                self.exchanged_bytes += bytes;
                self.requests += blocks;
            }
            // A worker asks whether the write still goes on before it puts a chunk.
            (None, Destination::Caller(_)) if job.output.is_stored_by_workers => {
                self.written_bytes += bytes;
                self.requests += 2 * blocks;
            }
            (None, Destination::Caller(_)) => self.returned_bytes += bytes,
        }
    }
}

impl Display for Traffic {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}:", self.units, if self.units == 1 { "unit" } else { "units" })?;
        let amounts = [
            (self.input_bytes, "of input"),
            (self.exchanged_bytes, "through the status folder"),
            (self.written_bytes, "written by workers"),
            (self.returned_bytes, "sent back"),
        ];
        for (bytes, what) in amounts.into_iter().filter(|(bytes, _)| *bytes > 0) {
            write!(f, " {} {what},", Bytes(bytes as usize))?;
        }
        write!(f, " about {} requests", self.requests)
    }
}
