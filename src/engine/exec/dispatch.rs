//! The submitting machine's side of a stage that is done elsewhere.

use super::afield::{Made, folder_of};
use super::job::{Destination, Job};
use super::receive::Receiver;
use super::schedule::Schedule;
use super::shipment::Shipment;
use super::spreader::{Dispatch, Errand, Spreader};
use super::work::{InnerRuns, Parcel, Stage, Take, Work};
use crate::array::Values;
use crate::array::index::Index;
use crate::base::packing::{Packed, unpack};
use crate::base::{Result, error, pool};

/// What the caller of a run does with its blocks.
pub struct Handling<'a, T> {
    pub work: &'a Work<'a, T>,
    /// If `work` mostly waits on a network, the threads that do it.
    pub width: Option<usize>,
    pub errand: Option<Errand<'a, T>>,
}

impl<'a, T> Handling<'a, T> {
    pub fn of(work: &'a Work<'a, T>) -> Self {
        Self { work, width: None, errand: None }
    }
}

/// Has `spreader` do `jobs` in this many `units`. The caller gets all that it would get from a run here.
pub fn dispatch<T: Send>(
    jobs: &[Job],
    units: usize,
    spreader: &dyn Spreader,
    inner: InnerRuns,
    handling: &Handling<T>,
    take: &mut Take<T>,
) -> Result<()> {
    let errand = handling.errand.as_ref();
    let orders = errand.map(|errand| errand.orders);
    let depot = spreader.depot(orders)?;
    let schedule = Schedule::of(jobs);
    let (shipment, sources) = Shipment::of(jobs, schedule.clone(), &depot)?;

    let (work, received) = (handling.work, errand.map(|errand| errand.received));
    let arrive = |parcel: Parcel<Made>| match parcel {
        Parcel::Partial { job, partial } => Ok(Parcel::Partial { job, partial }),
        Parcel::Block { output, block, made } => {
            let made = match (made, received) {
                (Made::Cells(given), _) => work(output, &block, given),
                (Made::Report(report), Some(received)) => received(output, &block, &report.0),
                (Made::Report(_), None) => Err(error!("internal error: a worker reports on no errand")),
            };
            let is_own = |job: &&Job| matches!(job.destination, Destination::Caller(own) if own == output);
            let blame = |error| jobs.iter().filter(is_own).fold(error, |error, job| job.blame(error));
            Ok(Parcel::Block { output, made: made.map_err(blame)?, block })
        }
    };
    let stage = Stage::new(jobs, &schedule, 0, work, inner);
    let mut receiver = Receiver::new(&stage, take);
    let mut take_all = |left: Vec<Packed>| {
        let unit = |nth: usize| unpack::<Vec<Parcel<Made>>>(&left[nth].0)?.into_iter().map(arrive).collect();
        let receive = |_, parcels| receiver.take(parcels);
        match handling.width {
            Some(width) => pool::ordered_waiting(left.len(), width, unit, receive),
            None => pool::ordered(left.len(), 8, unit, receive),
        }
    };
    let discard = |_, _: &[Index], _: Vec<Values>| Ok(());
    let replay = |unit: usize| Stage::new(jobs, &schedule, 0, &discard, inner).unit(unit).map(drop);
    let dispatch = Dispatch { shipment, sources, errand: orders, units: schedule.shares(units), replay: &replay };
    let folder = spreader.run(dispatch, &mut take_all)?;
    receiver.finish()?;

    for (nth, job) in jobs.iter().enumerate().filter(|(_, job)| job.reducing.is_none()) {
        if let Destination::Shelf(shelf) = &job.destination {
            shelf.note_deposit(&job.output.window, folder_of(&folder, nth), &depot);
        }
    }
    Ok(())
}
