//! A fleet as the executor's [`Spreader`], for one command.

use std::any::Any;
use std::cell::{Cell, OnceCell};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use serde_json::json;

use super::collection::Collection;
use super::order::{BUILD, Errand, MODE, Order, Unit};
use super::pieces::Pieces;
use super::shelter::{Shelter, Tries, start_of};
use crate::array::Depot;
use crate::array::index::Index;
use crate::base::context::memory_limit;
use crate::base::packing::{Packed, pack};
use crate::base::{Error, ErrorKind, Result, bail, budget, digest_of, digest_rest, error, log};
use crate::exec::{self, Dispatch, Shipment, Spreader};
use crate::field::objects::Connectivity;
use crate::fleet::{Mailbox, Site, new_name};
use crate::io::appender::Commission;
use crate::io::storage::Issuer;
use crate::io::tickets::{Sendable, Tickets};
use crate::io::{Reach, Uri};
use crate::plan::{CellSource, Plan};

/// In the working directory.
const USUAL_STATUS: &str = ".rhain-status";

pub struct Spread {
    site: Site,
    shares_files: bool,
    pub units: Option<usize>,
    pub resumes: bool,
    pub status: Option<Uri>,
    /// For the status folder.
    pub reach: Reach,
    /// The same for each try of one command.
    command: String,
    /// That of this try.
    name: String,
    /// Made when the first stage goes out.
    shelter: OnceCell<Shelter>,
    has_results: Cell<bool>,
    was_cut_short: Cell<bool>,
}

fn commission_in(errand: Option<&dyn Any>) -> Option<&Commission> {
    errand?.downcast_ref()
}

/// As it goes to workers, and a digest of all about it that decides their results.
fn errand_for(errand: Option<&dyn Any>, issuer: &mut Issuer) -> Result<(Errand, String)> {
    if let Some(Commission { target, reach, way, terms }) = commission_in(errand) {
        let digest = digest_of(&(target.absolute()?.to_string(), way, terms));
        return Ok((
            Errand::Store { target: issuer.permit(target, reach)?, way: way.clone(), terms: terms.clone() },
            digest,
        ));
    }
    match errand.map(|errand| errand.downcast_ref::<Connectivity>()) {
        None => Ok((Errand::SendBack, String::new())),
        Some(Some(connectivity)) => Ok((Errand::FindObjects(connectivity.clone()), digest_of(connectivity))),
        Some(None) => bail!("internal error: workers do not know this errand"),
    }
}

/// The same for stages with the same results. Where that cannot be told, it is new.
fn name_of_stage(shipment: &Shipment, sources: &[Sendable], errand: &str) -> Result<String> {
    let states = sources.iter().map(Sendable::state).collect::<Result<Vec<_>>>()?;
    Ok(match states.contains(&None) {
        true => new_name(),
        false => digest_of(&(BUILD, shipment, states, errand))[..32].to_owned(),
    })
}

impl Spread {
    /// `command` are the words that tell it from other commands.
    pub fn new(site: Site, command: &[String]) -> Self {
        Self {
            shares_files: site.shares_files(),
            site,
            units: None,
            resumes: false,
            status: None,
            reach: Reach::default(),
            name: new_name(),
            command: digest_of(&command),
            shelter: OnceCell::new(),
            has_results: false.into(),
            was_cut_short: false.into(),
        }
    }

    /// Does `work`, whose large computations go to `spread` if there is one. After a failure, it is told what is kept.
    pub fn with<T>(spread: Option<&Rc<Self>>, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let outcome = exec::spreading(spread.map(|spread| spread.clone() as Rc<dyn Spreader>), work);
        outcome.map_err(|failure| spread.iter().fold(failure, |failure, spread| spread.after(failure)))
    }

    /// The same, for all of a command's work.
    pub fn all_of<T>(spread: Option<&Rc<Self>>, work: impl FnOnce() -> Result<T>) -> Result<T> {
        Self::with(spread, work).inspect(|_| spread.iter().for_each(|spread| spread.tidy()))
    }

    fn after(&self, failure: Error) -> Error {
        match self.shelter.get().filter(|_| self.has_results.get() || self.resumes) {
            Some(shelter) => {
                budget::to_the_end(|| shelter.leave()).unwrap_or_else(log::warn);
                failure.help(format_args!("--resume goes on from what is done, which is in {}", shelter.uri()))
            }
            None => {
                self.tidy();
                failure
            }
        }
    }

    fn tidy(&self) {
        // An earlier run may have left results that this one did not need.
        if self.resumes {
            drop(self.shelter(None));
        }
        let remove = |shelter: &Shelter| budget::to_the_end(|| shelter.remove());
        self.shelter.get().map_or(Ok(()), remove).unwrap_or_else(log::warn);
    }

    fn shelter(&self, errand: Option<&dyn Any>) -> Result<&Shelter> {
        let target = commission_in(errand).map(|commission| &commission.target);
        if let Some(target) = target.filter(|target| target.as_path().is_some() && !self.shares_files) {
            let cause = error!("Lambda's workers cannot write to {target}, which is on this machine");
            return Err(cause.help("write to s3://...").of_kind(ErrorKind::Usage));
        }
        if let Some(shelter) = self.shelter.get() {
            return Ok(shelter);
        }
        let status = self.status_for(target);
        if status.as_path().is_some() && !self.shares_files {
            let cause = error!("Lambda's workers cannot reach the status folder {status}");
            return Err(cause.help("add --status s3://BUCKET/NAME.status").of_kind(ErrorKind::Usage));
        }
        let shelter = Tries::of(&status, &self.command, &self.reach)?.enter(&self.name, self.resumes)?;
        Ok(self.shelter.get_or_init(|| shelter))
    }

    /// `target` is the store that the first stage is for.
    fn status_for(&self, target: Option<&Uri>) -> Uri {
        let in_bucket = target.filter(|target| matches!(self.site, Site::Lambda(_)) && target.as_path().is_none());
        self.status.clone().or(in_bucket.map(Self::status_beside)).unwrap_or(Path::new(USUAL_STATUS).into())
    }

    /// The usual status folder of an `output`.
    pub fn status_beside(output: &Uri) -> Uri {
        output.parent().join(&format!("{}.status", output.name()))
    }

    fn sendable<'a>(&self, plan: &'a Plan) -> Result<Sendable<'a>> {
        let sendable = plan.as_source().and_then(|source| Sendable::of(source, self.shares_files));
        sendable.ok_or_else(|| error!("internal error: {} cannot be sent", plan.label()))
    }

    /// Takes the results that an earlier run has left, and has the rest of `units` done.
    fn collect(&self, collection: &mut Collection, units: &[std::ops::Range<usize>], mailbox: &Mailbox) -> Result<()> {
        let blocks = units.last().map_or(0, |last| last.end);
        if self.resumes {
            collection.pieces.find(None)?;
        }
        let lots = collection.pieces.missing(units);
        let kept = blocks - lots.iter().map(|lot| lot.len()).sum::<usize>();
        if kept > 0 {
            log::line(format_args!("kept the results of {kept} of a stage's {blocks} blocks"));
            (collection.progress)(kept);
        }
        collection.take_due()?;
        self.site.drive(collection, lots.into_iter().map(Index::Span).collect(), Some(mailbox))?;
        if collection.pieces.taken() != blocks {
            bail!("internal error: {} of {blocks} blocks have come back", collection.pieces.taken());
        }
        Ok(())
    }
}

impl Spreader for Spread {
    fn forced_units(&self) -> Option<usize> {
        self.units
    }

    fn concurrency(&self) -> usize {
        self.site.sharing().concurrency
    }

    fn can_send(&self, source: &dyn CellSource) -> bool {
        let can_send = Sendable::of(source, self.shares_files).is_some();
        if !can_send && Sendable::of(source, true).is_some() {
            log::warn(error!("Lambda's workers do not see this machine's files, so those are read here"));
        }
        can_send
    }

    fn state_of(&self, source: &dyn CellSource) -> Result<Option<String>> {
        Sendable::of(source, true).map_or(Ok(None), |source| source.state())
    }

    fn is_resuming(&self) -> bool {
        self.resumes
    }

    fn command(&self) -> &str {
        &self.command
    }

    fn first_try(&self, store: &str) -> Result<Option<i64>> {
        let last = match self.shelter.get() {
            Some(shelter) => Some(shelter.objects.0.uri().name().to_owned()).filter(|name| *name != self.name),
            None => Tries::of(&self.status_for(Some(&Uri::parse(store)?)), &self.command, &self.reach)?.last()?,
        };
        Ok(last.as_deref().and_then(start_of))
    }

    fn is_worth_resuming(&self) -> bool {
        self.was_cut_short.get() && self.has_results.get()
    }

    fn depot(&self, errand: Option<&dyn Any>) -> Result<Arc<dyn Depot>> {
        Ok(self.shelter(errand)?.objects.clone())
    }

    fn run(&self, dispatch: Dispatch, take: &mut dyn FnMut(Vec<Packed>) -> Result<()>) -> Result<String> {
        let Dispatch { shipment, sources, errand, units, replay } = dispatch;
        let store = &*self.shelter(errand)?.objects.0;
        let sources = sources.iter().map(|plan| self.sendable(plan)).collect::<Result<Vec<_>>>()?;
        let check_sources = || Sendable::check_unchanged(&sources, commission_in(errand).map(|it| &it.target));
        let mut issuer = Issuer::default();
        let tickets = Tickets::of(&sources, &mut issuer)?;
        let (errand, errand_digest) = errand_for(errand, &mut issuer)?;
        let stage = name_of_stage(&shipment, &sources, &errand_digest)?;
        let (grants, memory, time) = (issuer.grants(), memory_limit(), budget::time_limit());
        let packed = pack(&Order { shipment, tickets, errand, grants, memory, time })?;
        let (order, digest) = (format!("{stage}/order-{}", new_name()), digest_rest(&packed[..])?);
        store.put(&order, packed.into())?;
        store.flush()?;

        let secrets = || {
            let Reach { credentials, server, .. } = &self.reach;
            Ok(json!({"output": credentials.to_json()?, "server": server, "permits": issuer.secrets()?}))
        };
        let bar = log::progress(units.last().map_or(0, |last| last.end), "blocks");
        let mut collection = Collection {
            unit: Unit {
                mode: MODE.to_owned(),
                build: BUILD.to_owned(),
                depot: store.uri().unredacted(),
                stage: stage.clone(),
                order: order.clone(),
                digest,
                blocks: 0..0,
            },
            secrets: &secrets,
            pieces: Pieces::new(store, &stage),
            take,
            examine: &|block| check_sources().and_then(|()| replay(block)),
            progress: &|blocks| bar.inc(blocks as u64),
            is_hopeless: false,
        };
        let mailbox = Mailbox::open(&store.uri().join(&stage), &self.reach)?;
        let collected = budget::waiting_for_others(|| self.collect(&mut collection, &units, &mailbox));
        // Workers that still run stop when their order is gone.
        budget::to_the_end(|| store.delete(&order)).unwrap_or_else(log::warn);
        self.was_cut_short.set(collected.is_err() && !collection.is_hopeless);
        if self.was_cut_short.get() && !collection.pieces.has_any() {
            budget::to_the_end(|| collection.pieces.find(None)).unwrap_or_else(log::warn);
        }
        self.has_results.set(self.has_results.get() || collection.pieces.has_any());
        collected.and_then(|()| check_sources()).map(|()| stage.clone())
    }
}
