//! What a run would do and cost, found without reading any values.

use std::collections::HashSet;
use std::fmt::{self, Display, Formatter};

use parking_lot::Mutex;
use serde::Serialize;

use super::demand::{Demands, Extent};
use super::itinerary::{Leg, itinerary};
use super::job::{Destination, Job, Output, jobs_of, most_cells, quantile_room};
use super::pass::{Pass, passes};
use super::spreader::spreader;
use super::stages::stages;
use super::stream::Fetch;
use super::traffic::Traffic;
use crate::array::index::{Index, cells, size_of_window};
use crate::base::context::{Context, room_for};
use crate::base::lease::Purpose;
use crate::base::memory::Bytes;
use crate::base::{Result, bail};
use crate::kernel::quantile::RADIX_PASSES;
use crate::plan::steps::Step;
use crate::plan::{Plan, StoredChunk};

#[derive(Clone, Default, Serialize)]
pub struct Explanation {
    pub stages: Vec<Vec<PassCost>>,
    /// What the stages hand on to later ones, and the part of it that goes to scratch files.
    pub held_bytes: usize,
    pub scratch_bytes: usize,
    /// With a fleet, for each stage: what goes out, if anything does.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fleet: Vec<Option<Traffic>>,
}

#[derive(Clone, Default, Serialize)]
pub struct PassCost {
    /// What it computes: a line for each job.
    pub results: Vec<String>,
    /// How often it is done: more than once only for a quantile of more values than memory holds.
    pub walks: usize,
    pub blocks: usize,
    /// A chunk counts for each block that reads it.
    pub chunks: usize,
    /// Not every format tells this without a request.
    pub stored_bytes: Option<u64>,
    pub decoded_bytes: u64,
}

pub fn explain(outputs: Vec<Output>) -> Result<Explanation> {
    let fetch: Fetch = |_| bail!("internal error: an explanation reads cells");
    let Some(fleet) = spreader() else { return Explanation::of(&stages(jobs_of(outputs), fetch, None), Vec::new()) };
    let Some(legs) = itinerary(&outputs, &*fleet, fetch, false) else {
        let stages = stages(jobs_of(outputs), fetch, None);
        return Explanation::of(&stages, vec![None; stages.len()]);
    };
    let traffic = |leg: &Leg| (!leg.far.is_empty()).then(|| Traffic::of(&leg.far, leg.units)).transpose();
    let traffic = legs.iter().map(traffic).collect::<Result<_>>()?;
    let jobs_of = |leg: Leg| Vec::from_iter(leg.near.into_iter().chain(leg.far));
    Explanation::of(&Vec::from_iter(legs.into_iter().map(jobs_of)), traffic)
}

/// Adds the stored chunks that computing `window` decodes.
pub fn gather_chunks(plan: &Plan, window: &[Index], chunks: &mut HashSet<StoredChunk>) -> Result<()> {
    chunks.extend(Demands::trace([(plan, window.to_vec())], Extent::Sources).chunks()?);
    Ok(())
}

fn describe(job: &Job) -> String {
    let plan = job.reducing.as_ref().map_or(&job.output.plans[0], |reducing| &reducing.plan);
    match (&job.output.name, &job.destination) {
        (Some(name), _) => format!("{name}: {}", plan.lineage()),
        (None, Destination::Shelf(_)) => {
            format!("{}, held for a later stage ({})", plan.lineage(), Bytes(held_bytes(job)))
        }
        (None, Destination::Caller(_)) => plan.lineage(),
    }
}

fn held_bytes(job: &Job) -> usize {
    match (&job.destination, &job.reducing) {
        (Destination::Caller(_), _) => 0,
        (_, Some(reducing)) => size_of_window(reducing.folding.out()).saturating_mul(reducing.plan.dtype().size()),
        (_, None) => cells(job.shape()).saturating_mul(job.layout.dtype.size()),
    }
}

fn takes_radix_passes(job: &Job) -> bool {
    let plan = &job.output.plans[0];
    let Some(Step::Quantile(quantile)) = plan.step() else { return false };
    quantile.groups.largest().saturating_mul(plan.inputs()[0].dtype().size()) > quantile_room().max(8 * most_cells())
}

impl PassCost {
    fn of(pass: &Pass, jobs: &[Job]) -> Result<Self> {
        let results = pass.jobs().map(|job| describe(&jobs[job])).collect();
        let mut cost = Self { results, walks: 1, stored_bytes: Some(0), ..Self::default() };
        for round in (0..pass.units()).flat_map(|unit| pass.rounds_of(unit)) {
            let wanted = round.iter().flat_map(|(job, block)| jobs[*job].windows_under(block));
            cost.blocks += 1;
            for chunk in Demands::trace(wanted, Extent::Pass).chunks()? {
                cost.chunks += 1;
                cost.stored_bytes = cost.stored_bytes.zip(chunk.stored_bytes).map(|(sum, own)| sum + own);
                cost.decoded_bytes += chunk.decoded_bytes;
            }
        }
        if pass.jobs().any(|job| takes_radix_passes(&jobs[job])) {
            cost.walks = RADIX_PASSES;
            cost.chunks *= RADIX_PASSES;
            cost.stored_bytes = cost.stored_bytes.map(|bytes| bytes * RADIX_PASSES as u64);
            cost.decoded_bytes *= RADIX_PASSES as u64;
        }
        Ok(cost)
    }
}

impl Explanation {
    fn of(stages: &[Vec<Job>], fleet: Vec<Option<Traffic>>) -> Result<Self> {
        let of_stage = |jobs: &Vec<Job>| {
            // Labels and other values in memory cost nothing to hand over.
            let is_lazy =
                |pass: &Pass| pass.jobs().any(|job| jobs[job].output.plans.iter().any(|plan| plan.loaded().is_none()));
            passes(jobs).iter().filter(|pass| is_lazy(pass)).map(|pass| PassCost::of(pass, jobs)).collect()
        };
        let held_bytes = stages.iter().flatten().map(held_bytes).fold(0, usize::saturating_add);
        let exchanged: u64 = fleet.iter().flatten().map(|traffic| traffic.exchanged_bytes).sum();
        let scratch_bytes = held_bytes.saturating_sub(room_for(Purpose::Kept)).saturating_sub(exchanged as usize);
        let mut stages: Vec<Vec<PassCost>> = stages.iter().map(of_stage).collect::<Result<_>>()?;
        let fleet = fleet.into_iter().zip(&stages).filter(|(_, passes)| !passes.is_empty()).map(|it| it.0).collect();
        stages.retain(|passes| !passes.is_empty());
        Ok(Self { stages, held_bytes, scratch_bytes, fleet })
    }

    /// The passes that read files or stores.
    pub fn reading(&self) -> impl Iterator<Item = &PassCost> + Clone {
        self.stages.iter().flatten().filter(|pass| pass.chunks > 0)
    }
}

fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

fn reads<'a>(passes: impl Iterator<Item = &'a PassCost> + Clone) -> String {
    let chunks = counted(passes.clone().map(|pass| pass.chunks).sum(), "chunk", "chunks");
    let decoded = Bytes(passes.clone().map(|pass| pass.decoded_bytes).sum::<u64>() as usize);
    match passes.map(|pass| pass.stored_bytes).sum::<Option<u64>>() {
        Some(stored) => format!("{chunks}, {} to read, {decoded} decoded", Bytes(stored as usize)),
        None => format!("{chunks}, {decoded} decoded"),
    }
}

fn write_lines<'a>(f: &mut Formatter<'_>, mut lines: impl Iterator<Item = &'a String>) -> fmt::Result {
    /// More lines than this for one pass would bury the rest.
    const MOST_LINES: usize = 12;
    lines.by_ref().take(MOST_LINES).try_for_each(|line| writeln!(f, "    {line}"))?;
    match lines.count() {
        0 => Ok(()),
        more => writeln!(f, "    and {more} more"),
    }
}

impl Display for Explanation {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.stages.is_empty() {
            return f.write_str("nothing to read or compute");
        }
        for (nth, stage) in self.stages.iter().enumerate() {
            match self.fleet.get(nth) {
                Some(Some(traffic)) => writeln!(f, "stage {}, in {traffic}", nth + 1)?,
                Some(None) => writeln!(f, "stage {}, on this machine", nth + 1)?,
                None => writeln!(f, "stage {}", nth + 1)?,
            }
            for pass in stage.iter().filter(|pass| pass.chunks > 0) {
                writeln!(f, "  pass of {}: {}", counted(pass.blocks, "block", "blocks"), reads([pass].into_iter()))?;
                write_lines(f, pass.results.iter())?;
            }
            let mut others = stage.iter().filter(|pass| pass.chunks == 0).peekable();
            if others.peek().is_some() {
                writeln!(f, "  with no input to read")?;
                write_lines(f, others.flat_map(|pass| &pass.results))?;
            }
        }
        let stages = counted(self.stages.len(), "stage", "stages");
        let passes = counted(self.reading().map(|pass| pass.walks).sum(), "pass", "passes");
        write!(
            f,
            "{stages}, {passes} over the input: {}; {} of scratch",
            reads(self.reading()),
            Bytes(self.scratch_bytes)
        )
    }
}

/// The explanations of what a context computes, while someone is listening.
#[derive(Default)]
pub struct Journal(Mutex<Option<Vec<(String, Explanation)>>>);

impl Journal {
    /// Does `work`, and gives with its result what it computed or noted, each under a heading.
    pub fn keep<T>(work: impl FnOnce() -> T) -> (T, Vec<(String, Explanation)>) {
        let journal = Context::current().cache::<Self>();
        *journal.0.lock() = Some(Vec::new());
        let result = work();
        let entries = journal.0.lock().take().unwrap_or_default();
        (result, entries)
    }

    pub fn is_kept() -> bool {
        Context::current().cache::<Self>().0.lock().is_some()
    }

    pub fn note(heading: String, explanation: Explanation) {
        let journal = Context::current().cache::<Self>();
        if let Some(entries) = journal.0.lock().as_mut() {
            entries.push((heading, explanation));
        }
    }

    /// Notes work that is about to be done, on this machine.
    pub(super) fn note_run(outputs: &[Output]) -> Result<()> {
        if Self::is_kept() {
            let explanation = explain(outputs.to_vec())?;
            let place = crate::base::Span::running().map_or(String::new(), |span| format!(" at {span}"));
            if explanation.reading().next().is_some() {
                Self::note(format!("A value that the script uses{place}"), explanation);
            }
        }
        Ok(())
    }
}
