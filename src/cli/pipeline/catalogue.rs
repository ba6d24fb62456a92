//! One run of a pipeline, from the checks of its places to its files.

use std::path::Path;
use std::rc::Rc;

use super::outputs::Outputs;
use super::{Flags, events};
use crate::base::{Error, Result, log};
use crate::cli::{Global, fleet, usage};
use crate::events::units::{Run, Sharing};
use crate::events::{Event, Events, Origin, Pipeline, Report, SAVED_MANIFEST};
use crate::fleet::{Site, Spread, signed};
use crate::io::Uri;
use crate::io::storage::Credentials;

pub struct Catalogue<'a> {
    pub(super) pipeline: Pipeline,
    pub(super) events: Events,
    pub(super) outputs: Outputs,
    origin: Option<Origin>,
    status: Option<Uri>,
    site: Option<Site>,
    /// That of the search for events.
    spread: Option<Rc<Spread>>,
    title: String,
    flags: &'a Flags,
    fleet: &'a fleet::Flags,
    global: &'a Global,
}

impl<'a> Catalogue<'a> {
    /// Finds the events, unless they are `given`, and checks where their results would go.
    pub fn prepare(
        mut pipeline: Pipeline,
        config: &Path,
        given: Option<Vec<Event>>,
        flags: &'a Flags,
        fleet: &'a fleet::Flags,
        global: &'a Global,
    ) -> Result<Self> {
        pipeline.config.compat = flags.compat.unwrap_or(pipeline.config.compat);
        pipeline.config.accepts_changes = flags.accept_changes;
        let outputs = Outputs::of(flags, &pipeline)?;
        pipeline.config.keeps_detail = outputs.need_detail();
        pipeline.config.saves_events = outputs.saved.is_some();
        let output = outputs.table.as_ref().map(|(uri, _)| uri);
        let status = fleet.status(output)?;
        let manifest = flags.events.as_deref().map(Uri::parse).transpose()?;
        let site = fleet.site(Some(&pipeline.config.document))?;
        let command = [Uri::from(config).absolute()?.to_string()];
        let writer = || Ok::<_, Error>(signed(pipeline.config.output_credentials()?.as_ref()));
        let spread_at = |site| writer().map(|writer| fleet.spread_at(site, &command, status.clone(), writer));
        let spread = site.clone().filter(|_| !flags.dry_run).map(spread_at).transpose()?;

        outputs.check_names()?;
        let check_kept = outputs.guard(&pipeline.config.reach);
        [&config.into()].into_iter().chain(&manifest).try_for_each(&check_kept)?;
        let objection = outputs.objection(status.as_ref(), &pipeline, &global.grants()?)?;
        let check_input =
            move |uri: &Uri| check_kept(uri).and(objection.iter().try_for_each(|objection| objection.check(uri)));
        // zagg's configs name statics that are not there.
        let is_there = |uri: &&Uri| uri.as_path().is_none_or(|path| path.exists() || uri.is_glob());
        pipeline.config.input_patterns().iter().filter(is_there).try_for_each(&check_input)?;
        let is_found_and_saved = outputs.saved.is_some() && manifest.is_none() && given.is_none() && !flags.dry_run;
        let origin = if is_found_and_saved { pipeline.origin()? } else { None };
        let events = match given {
            Some(given) if fleet.resume && given.iter().any(|event| event.mask.uri().is_none()) => {
                return Err(usage("events in memory cannot be resumed, since nothing tells whether they have changed"));
            }
            Some(given) => pipeline.given(given.into_iter().map(Ok))?,
            None => Spread::with(spread.as_ref(), || events(&pipeline, flags.events.as_deref()))?,
        };
        events.each_uri(check_input)?;
        let events = flags.chosen(events)?;
        outputs.check_replacement(config, &pipeline, &global.grants()?, flags.dry_run)?;
        let title = format!("Events of {}", Uri::from(config).name());
        Ok(Self { pipeline, events, outputs, origin, status, site, spread, title, flags, fleet, global })
    }

    /// Measures the events, and writes the files that were asked for. `hear` gets each failure with its event's key.
    pub fn make(&self, hear: &mut dyn FnMut(&str, &Error)) -> Result<Report> {
        // Events are units of their own kind, so nothing more goes out as a stage.
        Spread::all_of(self.spread.as_ref(), || crate::exec::spreading(None, || self.measure_and_write(hear)))
    }

    fn measure_and_write(&self, hear: &mut dyn FnMut(&str, &Error)) -> Result<Report> {
        let Self { pipeline, events, outputs, .. } = self;
        let reach = &pipeline.config.reach;
        let keys = pipeline.config.output_credentials()?;
        let writer = keys.map_or(reach.clone(), |keys| reach.signed(Credentials::Keys(keys.into())));
        if let Some(folder) = &outputs.saved {
            pipeline.save(events, self.origin.clone(), folder, &writer)?;
            log::line(format_args!("wrote the events to {}", folder.join(SAVED_MANIFEST)));
        }
        let sharing = self.site.as_ref().map(|site| Sharing { site, units: self.fleet.units() });
        if sharing.is_some() && self.global.grants_any() && pipeline.config.provider.is_none() {
            log::warn(Error::new(
                "the --allow flags do not reach workers, whose scripts get only their event's inputs",
            ));
        }
        let status = self.status.clone().map(|uri| (uri, &writer));
        let bar = log::progress(events.len(), "events");
        let run = Run {
            pipeline,
            events,
            sharing,
            status,
            resume: self.fleet.resume,
            keep_failed: self.flags.keep_failed,
            is_trial: self.flags.is_trial(),
        };
        let report = run.execute(&mut |key, outcome| {
            bar.inc(1);
            let Err(failure) = outcome else { return Ok(()) };
            self.flags.go_on_after(failure)?;
            hear(&key.to_string(), failure);
            Ok(())
        })?;
        drop(bar);
        if self.is_worth_writing(&report) {
            outputs.write(&report, pipeline, events, &self.title, &writer)?;
        }
        Ok(report)
    }

    /// A run in which every event has failed leaves earlier results alone.
    pub(super) fn is_worth_writing(&self, report: &Report) -> bool {
        report.rows() > 0 || self.events.is_empty()
    }
}
