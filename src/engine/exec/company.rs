//! What else reads the input of each reduction. That decides whether it gets a stage, and whether its states fit.

use std::collections::{HashMap, HashSet};

use super::demand::Demand;
use super::job::Job;
use super::sharing::families;
use crate::array::index::{Index, cells, shape_of};
use crate::base::context::room_for;
use crate::base::lease::Purpose;
use crate::plan::steps::{Reduce, Step};
use crate::plan::{Digest, Groups, Plan};

/// Reductions that take the same cells at the same time.
#[derive(Clone, Copy, Default)]
pub struct Company {
    /// Whether something that does not group them in the same way reads them too.
    pub is_mixed: bool,
    /// The states that all of them hold at one time in a stage, and those that they need for one chunk.
    open_bytes: usize,
    chunk_bytes: usize,
}

impl Company {
    pub fn fits_a_stage(&self) -> bool {
        self.open_bytes <= room_for(Purpose::Work) / 2
    }

    /// A part's states and the totals are held together.
    pub fn fits_a_chunk(&self) -> bool {
        self.chunk_bytes <= room_for(Purpose::Work) / 2
    }
}

/// About how many cells of a result have states at one time. Groups that follow each other are finished in turn.
fn open_cells(groups: &Groups, window: &[Index]) -> usize {
    let mut shape = shape_of(window);
    if let Some(axis) = groups.grouped_axes().next()
        && groups.as_zones().is_none()
        && groups.along_axis(axis).iter().all(|group| matches!(group, Index::Span(_)))
    {
        shape[axis] = shape[axis].min(2);
    }
    cells(&shape)
}

fn streamed(plan: &Plan) -> Option<&Reduce> {
    if let Some(Step::Reduce(reduce)) = plan.step() { Some(reduce).filter(|reduce| !reduce.is_local) } else { None }
}

/// The company of each reduction among `demands` whose members stream past.
pub fn companies(jobs: &[Job], demands: &[Demand]) -> HashMap<Digest, Company> {
    let reductions: Vec<(&Demand, &Reduce)> = demands.iter().filter_map(|it| Some((it, streamed(it.plan)?))).collect();
    if reductions.is_empty() {
        return HashMap::new();
    }
    let mut readers: Vec<(Option<&Reduce>, &[Plan])> = Vec::new();
    readers.extend(reductions.iter().map(|(demand, reduce)| (Some(*reduce), demand.plan.inputs())));
    readers.extend(demands.iter().filter(|it| it.plan.shelf().is_some()).map(|kept| (None, kept.plan.inputs())));
    readers.extend(
        jobs.iter().map(|job| (job.reducing.as_ref().and_then(|it| streamed(&it.plan)), &job.output.plans[..])),
    );
    let families = families(&Vec::from_iter(readers.iter().map(|reader| reader.1)), |plan| streamed(plan).is_some());
    let groups_of = |nth: usize| readers[nth].0.map(Reduce::groups);
    let is_odd = |nth: &usize| groups_of(*nth) != groups_of(families[*nth]);
    let mixed: HashSet<usize> = (0..readers.len()).filter(is_odd).map(|nth| families[nth]).collect();

    // Reductions of different selections, such as one for each year, take their turns.
    let key_of = |nth: usize| {
        let input = &readers[nth].1[0];
        (families[nth], matches!(input.step(), Some(Step::Select(_))).then(|| input.digest()))
    };
    let mut all = HashMap::<_, Company>::new();
    for (nth, (demand, reduce)) in reductions.iter().enumerate() {
        let company = all.entry(key_of(nth)).or_default();
        let with_states_for =
            |bytes: usize, cells: usize| bytes.saturating_add(cells.saturating_mul(reduce.state_bytes()));
        let mut chunk = demand.plan.layout().select(&demand.window).piece();
        reduce.groups().grouped_axes().for_each(|axis| chunk[axis] = 1);
        company.is_mixed = mixed.contains(&families[nth]);
        company.open_bytes = with_states_for(company.open_bytes, open_cells(reduce.groups(), &demand.window));
        company.chunk_bytes = with_states_for(company.chunk_bytes, cells(&chunk));
    }
    reductions.iter().enumerate().map(|(nth, (demand, _))| (demand.plan.digest(), all[&key_of(nth)])).collect()
}
