//! A stage on a worker's machine.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use super::demand::{Demands, Extent};
use super::job::Job;
use super::schedule::{Schedule, Windows};
use super::shipment::{Goal, Leaf, Shipment};
use super::work::{InnerRuns, Parcel, Stage};
use crate::array::index::{Index, holds, narrow, places_in, size_of_window};
use crate::array::{Depot, Shelf, Values};
use crate::base::context::room_for;
use crate::base::lease::Purpose;
use crate::base::packing::{Packed, pack};
use crate::base::{Result, error, pool};
use crate::plan::{CellSource, Layout, Plan};

/// The most that a worker fetches of earlier stages at one time. The more it is, the fewer are the requests.
pub const MOST_FETCHED_BYTES: usize = 256 << 20;

/// What a worker sends back for one of the caller's blocks.
#[derive(Serialize, Deserialize)]
pub enum Made {
    Cells(Vec<Values>),
    /// What came of the caller's errand.
    Report(Packed),
}

type RunErrand<'a> = dyn Fn(usize, &[Index], Vec<Values>) -> Result<Made> + Sync + 'a;

/// What a worker has, besides its shipment.
pub struct Worksite<'a> {
    /// The source of this number. It should not be opened before it is read.
    pub source: &'a dyn Fn(usize, bool) -> Arc<dyn CellSource>,
    pub depot: Arc<dyn Depot>,
    /// The depot's folder for the tiles of this stage.
    pub folder: &'a str,
    pub errand: &'a RunErrand<'a>,
    /// If the errand or the depot waits on a network, the threads that should do it.
    pub width: Option<usize>,
}

pub(super) fn folder_of(stage: &str, job: usize) -> String {
    format!("{stage}/tiles/{job}")
}

/// An earlier stage's result, and the part of it that the units at hand need.
struct Fetched {
    shelf: Shelf,
    part: RwLock<Option<(Vec<Index>, Values)>>,
}

impl CellSource for Fetched {
    fn read(&self, window: &[Index]) -> Result<Values> {
        match &*self.part.read() {
            Some((own, values)) if holds(own, window) => Ok(values.take(&places_in(own, window))),
            _ => self.shelf.get(window),
        }
    }

    fn label(&self) -> String {
        "held".to_owned()
    }
}

struct Unused;

impl CellSource for Unused {
    fn read(&self, _: &[Index]) -> Result<Values> {
        Err(error!("internal error: a source that was not sent is read"))
    }

    fn label(&self) -> String {
        "unused".to_owned()
    }
}

/// Fetches what the first of `units` need of `earlier` stages, for as many as fit. Gives the end of those.
fn fetch_for(
    units: Range<usize>,
    jobs: &[Job],
    schedule: &Schedule,
    earlier: &[(Plan, Arc<Fetched>)],
) -> Result<usize> {
    if earlier.is_empty() {
        return Ok(units.end);
    }
    earlier.iter().for_each(|(_, fetched)| *fetched.part.write() = None);
    let room = MOST_FETCHED_BYTES.min(room_for(Purpose::Fetched) / 2);
    let mut count = units.len();
    while count > 0 {
        let demands = Demands::trace(schedule.windows_in(jobs, units.start..units.start + count), Extent::Stage);
        let window_of = |plan: &Plan| demands.all.iter().find(|it| it.plan.id() == plan.id()).map(|it| &it.window);
        let needed = || earlier.iter().filter_map(|(plan, fetched)| Some((plan, fetched, window_of(plan)?)));
        let bytes: usize = needed().map(|(plan, _, window)| size_of_window(window) * plan.dtype().size()).sum();
        if bytes <= room {
            // The hull of several windows may reach past what the earlier stage had to compute.
            for (_, fetched, window) in needed().filter(|(_, fetched, window)| fetched.shelf.has(window)) {
                *fetched.part.write() = Some((window.clone(), fetched.shelf.get(window)?));
            }
            break;
        }
        count /= 2;
    }
    Ok(units.start + count.max(1))
}

/// Opening takes round trips, which would otherwise come one after another.
fn open_remote_sources(wanted: Windows) -> Result<()> {
    let demands = Demands::trace(wanted, Extent::Stage);
    let sources = demands.all.iter().filter_map(|demand| demand.plan.as_source()).filter(|source| source.is_remote());
    let open = |source: &&dyn CellSource| {
        source.prefetch(&[]);
        Ok(())
    };
    pool::map_waiting(&Vec::from_iter(sources), open).map(drop)
}

impl Shipment {
    pub(super) fn work_with(
        self,
        inner: InnerRuns,
        units: Range<usize>,
        site: &Worksite,
        mut done: impl FnMut(Packed) -> Result<()>,
    ) -> Result<()> {
        let mut earlier = Vec::new();
        let mut leaf = |(leaf, layout): &(Leaf, Layout)| match leaf {
            Leaf::Source { nth, is_remote } => Plan::source(layout.clone(), (site.source)(*nth, *is_remote)),
            Leaf::Unused => Plan::source(layout.clone(), Arc::new(Unused)),
            Leaf::Shelf(label) => {
                let fetched = Arc::new(Fetched { shelf: label.shelf(&site.depot), part: RwLock::default() });
                let plan = Plan::source(layout.clone(), fetched.clone());
                earlier.push((plan.clone(), fetched));
                plan
            }
        };
        let leaves: Vec<Plan> = self.leaves.iter().map(&mut leaf).collect();
        let (jobs, goals, schedule) = self.unpacked(&leaves)?;
        if units.end > schedule.units {
            return Err(error!("the stage has no block {}", units.end - 1));
        }
        open_remote_sources(schedule.windows_in(&jobs, units.clone()))?;
        let Worksite { depot, folder, errand, .. } = site;
        let work = |job: usize, block: &[Index], mut given: Vec<Values>| match &goals[job] {
            Goal::Caller(output) => Ok(Some((*output, errand(*output, block, given)?))),
            Goal::Shelf(label) => {
                let window = narrow(&jobs[job].output.window, block);
                label.put(&**depot, folder_of(folder, job), &window, given.swap_remove(0)).map(|()| None)
            }
        };
        let to_send = |parcel: Parcel<Option<(usize, Made)>>| match parcel {
            Parcel::Block { block, made, .. } => made.map(|(output, made)| Parcel::Block { output, block, made }),
            Parcel::Partial { job, partial } => Some(Parcel::Partial { job, partial }),
        };
        let stage = Stage::new(&jobs, &schedule, units.end, &work, inner);
        let mut first = units.start;
        while first < units.end {
            let end = fetch_for(first..units.end, &jobs, &schedule, &earlier)?;
            let unit = |nth| pack(&Vec::from_iter(stage.unit(first + nth)?.into_iter().filter_map(to_send)));
            let done = |_, bytes: Vec<u8>| done(bytes.into());
            match site.width {
                Some(width) => pool::ordered_waiting(end - first, width, unit, done)?,
                None => pool::ordered_sized(end - first, 8, Some(schedule.unit_bytes()), unit, done)?,
            }
            first = end;
        }
        Ok(())
    }
}
