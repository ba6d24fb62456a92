//! A stage as plain data: all that another machine needs to do some of its units.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::demand::{Demands, Extent};
use super::held::shelf_of;
use super::job::{Blocks, Destination, Job, Output, all_windows};
use super::schedule::Schedule;
use crate::array::index::Index;
use crate::array::{Depot, ShelfLabel};
use crate::base::{Result, error};
use crate::plan::steps::Step;
use crate::plan::{Graph, Layout, Plan};

#[derive(Serialize, Deserialize)]
pub struct Shipment {
    graph: Graph,
    pub(super) leaves: Vec<(Leaf, Layout)>,
    jobs: Vec<Sent>,
    schedule: Schedule,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Leaf {
    /// By its number among the sources that go with the shipment.
    Source {
        nth: usize,
        is_remote: bool,
    },
    Shelf(ShelfLabel),
    /// No cell of it is needed, as of a file outside a selection.
    Unused,
}

#[derive(Serialize, Deserialize)]
struct Sent {
    name: Option<Arc<str>>,
    /// How many of the graph's outputs are its own.
    plans: usize,
    work: Kind,
    goal: Goal,
}

#[derive(Serialize, Deserialize)]
enum Kind {
    Cells {
        window: Vec<Index>,
        blocks: Blocks,
    },
    /// Its one plan is the reduction.
    Reduction {
        out: Vec<Index>,
    },
}

/// Where a job's cells go.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Goal {
    Caller(usize),
    Shelf(ShelfLabel),
}

impl Sent {
    fn of(job: &Job) -> (Self, Vec<Plan>) {
        let Output { name, plans, window, blocks, .. } = job.output.clone();
        let (work, plans) = match &job.reducing {
            None => (Kind::Cells { window, blocks }, plans),
            Some(reducing) => {
                (Kind::Reduction { out: reducing.folding.out().to_vec() }, vec![reducing.plan.with_inputs(plans)])
            }
        };
        let goal = match &job.destination {
            Destination::Caller(output) => Goal::Caller(*output),
            Destination::Shelf(shelf) => Goal::Shelf(shelf.label()),
        };
        (Self { name, plans: plans.len(), work, goal }, plans)
    }

    fn job(self, plans: Vec<Plan>, destination: Destination) -> Result<Job> {
        match (self.work, plans[0].step()) {
            (Kind::Cells { window, blocks }, _) => {
                Ok(Job::new(Output { name: self.name, ..Output::new(plans, window, blocks) }, destination))
            }
            (Kind::Reduction { out }, Some(Step::Reduce(reduce))) => {
                Ok(Job::reducing(&plans[0], reduce, &out, destination))
            }
            _ => Err(error!("internal error: a reduction has arrived as another step")),
        }
    }
}

impl Shipment {
    /// Puts in `depot` what the jobs need of this machine's shelves. Also gives the sources that they read.
    pub(super) fn of(jobs: &[Job], schedule: Schedule, depot: &Arc<dyn Depot>) -> Result<(Self, Vec<Plan>)> {
        let demands = Demands::trace(all_windows(jobs), Extent::Stage);
        let windows: HashMap<_, _> = demands.all.iter().map(|it| (it.plan.digest(), &it.window)).collect();
        let (jobs, plans): (Vec<Sent>, Vec<Vec<Plan>>) = jobs.iter().map(Sent::of).unzip();
        let is_leaf = |plan: &Plan| plan.as_source().is_some() || plan.shelf().is_some();
        let (graph, ends) = Graph::cut_at(&plans.concat(), is_leaf);
        let mut sources = Vec::new();
        let mut leaves = Vec::new();
        for plan in ends {
            let leaf = match shelf_of(&plan) {
                _ if !windows.contains_key(&plan.digest()) => Leaf::Unused,
                Some(shelf) => {
                    shelf.deposit(windows[&plan.digest()], depot)?;
                    Leaf::Shelf(shelf.label())
                }
                None => {
                    sources.push(plan.clone());
                    Leaf::Source { nth: sources.len() - 1, is_remote: plan.is_remote() }
                }
            };
            leaves.push((leaf, plan.layout().clone()));
        }
        Ok((Self { graph, leaves, jobs, schedule }, sources))
    }

    /// Whether workers leave tiles in the depot.
    pub fn fills_shelves(&self) -> bool {
        self.jobs.iter().any(|sent| matches!(sent, Sent { goal: Goal::Shelf(_), work: Kind::Cells { .. }, .. }))
    }

    /// About the most that a worker holds for one block.
    pub fn block_bytes(&self) -> usize {
        self.schedule.unit_bytes()
    }

    /// The jobs again, on these `leaves`. Each gives its blocks to the caller, under its own number.
    pub(super) fn unpacked(self, leaves: &[Plan]) -> Result<(Vec<Job>, Vec<Goal>, Schedule)> {
        let mut plans = self.graph.plans(leaves, |_| Err(error!("internal error: a source has no leaf")))?.into_iter();
        let goals = self.jobs.iter().map(|sent| sent.goal.clone()).collect();
        let job = |(nth, sent): (usize, Sent)| {
            let own = plans.by_ref().take(sent.plans).collect();
            sent.job(own, Destination::Caller(nth))
        };
        Ok((self.jobs.into_iter().enumerate().map(job).collect::<Result<_>>()?, goals, self.schedule))
    }
}
