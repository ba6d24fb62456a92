//! One pass over the record, from its fields to events.

use rhai::Dynamic;

use super::adjacency::Adjacency;
use super::points::{Candidate, candidates};
use super::stitch::{Stitcher, Track};
use crate::base::scratch::Spool;
use crate::base::{Result, Within, budget, error, listing};
use crate::events::config::Tracker;
use crate::events::find::discs::{between, catalogue_of_discs, places_of};
use crate::events::find::keys::Keys;
use crate::events::find::rim::Rim;
use crate::events::find::scene::Scene;
use crate::events::find::truncation::Edges;
use crate::events::input::{Catalogue, Disc, Event, Events, Input, Outline, Patch, Sources, Trace};
use crate::field::axis::Role;
use crate::field::objects::{Frame, Length, each_step, in_one_row, positions};
use crate::field::{Field, Labelled, Scalar, align};
use crate::script::convert::FromScript;
use crate::script::{Hook, Host};

pub fn track_cyclones(tracker: &Tracker, sources: &Sources) -> Result<Events> {
    let scene = Scene::open(&tracker.search, sources)?;
    budget::spend(scene.limits, || {
        let (frame, fields) = fields_of(tracker, &scene)?;
        let (positions, time_step) = positions(&frame, fields[0].shape()[0], [tracker.min_duration, tracker.max_gap])?;
        let max_gap = Length::in_steps(tracker.max_gap, time_step, f64::floor)?;
        let min_steps = Length::in_steps(tracker.min_duration, time_step, f64::ceil)?;
        let grid = Adjacency::new(&frame, places_of(&frame)?, tracker.diagonal)?;
        let rim = Rim::of(&grid.places, frame.shape);
        let contour_km = tracker.contours.iter().map(|it| it.within_km + it.offset_km).fold(0.0, f64::max);
        let mut edges = Edges::of_record(sources.config, &frame, scene.stored_inputs(), max_gap)
            .needing(&fields[..=tracker.contours.len()], tracker.max_range_km + contour_km);
        let catalogue = catalogue_of_discs(sources.config, frame, time_step)?;
        let pass = Pass { tracker, grid: &grid, catalogue: &catalogue, min_steps };
        let tracks = pass.tracks(&fields, &positions, max_gap)?;

        let mut keys = Keys::on(Some(&grid.places), grid.places.columns);
        let mut events = Events::default();
        for points in tracks.iter() {
            let points = points?;
            let key = keys.next(catalogue.times[points[0].step], points[0].cell)?;
            let patches = pass.discs(&points);
            let mut outline = Outline { is_partly_seen: rim.cuts_any(&patches), patches, ..Outline::default() };
            edges.mark(&catalogue, &mut outline)?;
            let trace = Trace { catalogue: catalogue.clone(), outline };
            events.push(Event::of(Scalar::Text(key.into()), Input::Traced(trace.into())))?;
        }
        edges.warn(events.len());
        events.with_distinct_keys()
    })
}

/// Those of the tracker's formulas, each on the steps, rows and columns of the first.
fn fields_of(tracker: &Tracker, scene: &Scene) -> Result<(Frame, Vec<Field>)> {
    let formulas = tracker.formulas();
    let searched = scene.evaluate(formulas[0])?;
    searched.dim_for(Role::Time)?;
    let (frame, first) = Frame::of(&searched)?;
    let mut fields = vec![first.clone()];
    let contours = (1..=tracker.contours.len()).map(|nth| format!("contour {nth}"));
    let probes = tracker.probes.iter().map(|probe| format!("values.{}", probe.name));
    for (formula, name) in formulas[1..].iter().zip(contours.chain(probes)) {
        let laid = || {
            let field = in_one_row(&align::onto(&searched, &scene.evaluate(formula)?)?)?;
            if field.dims().iter().any(|dim| !first.variable.has_dim(dim)) {
                let error =
                    error!("expected a field on ({}), found ({})", listing(first.dims()), listing(field.dims()));
                return Err(error.help("select one level or member, as in z.sel(level=500)"));
            }
            Ok(first.with_data(field.variable.broadcast(&first.sizes())?.data))
        };
        fields.push(laid().within(|| name)?);
    }
    match fields.iter().find(|field| !field.dtype().is_numeric()) {
        Some(field) => Err(error!("expected numbers, found {} values", field.dtype())),
        None => Ok((frame, fields)),
    }
}

struct Pass<'a> {
    tracker: &'a Tracker,
    grid: &'a Adjacency,
    catalogue: &'a Catalogue,
    min_steps: usize,
}

impl Pass<'_> {
    /// The points of each track that is kept, in the order in which they start.
    fn tracks(&self, fields: &[Field], positions: &[usize], max_gap: usize) -> Result<Spool<Vec<Candidate>>> {
        let Self { tracker, grid, .. } = *self;
        let mut stitcher = Stitcher::new(&grid.places, tracker.max_range_km, max_gap);
        let mut kept = Spool::default();
        let mut close = |track: Track| match self.keeps_track(&track)? {
            true => kept.put(track.number, &track.points),
            false => Ok(()),
        };
        each_step(
            fields,
            None,
            |maps| Ok((maps.step, candidates(tracker, grid, &maps)?)),
            |(step, found)| {
                let mut points = Vec::new();
                for point in found {
                    if self.passes(tracker.filter.as_ref(), || self.shown(&point))? {
                        points.push(point);
                    }
                }
                stitcher.add(positions[step], points)?.into_iter().try_for_each(&mut close)
            },
        )?;
        stitcher.finish().into_iter().try_for_each(close)?;
        Ok(kept)
    }

    /// One for each step of a track. In a gap the cyclone is still there, on its way from one point to the next.
    fn discs(&self, points: &[Candidate]) -> Vec<(usize, Patch)> {
        let micros = |step: usize| self.catalogue.times[step].micros();
        let place = |point: &Candidate| self.grid.places.at(point.cell);
        let mut centres: Vec<_> = points.iter().map(|point| (point.step, place(point))).collect();
        for (from, to) in points.iter().zip(&points[1..]) {
            let share = |step| (micros(step) - micros(from.step)) as f64 / (micros(to.step) - micros(from.step)) as f64;
            centres.extend((from.step + 1..to.step).map(|step| (step, between(place(from), place(to), share(step)))));
        }
        centres.sort_by_key(|(step, _)| *step);
        let radius_km = self.tracker.radius_km;
        centres.into_iter().map(|(step, centre)| (step, Patch::Disc(Disc { centre, radius_km }))).collect()
    }

    fn keeps_track(&self, track: &Track) -> Result<bool> {
        let shown = || track.points.iter().map(|point| self.shown(point)).collect::<Vec<_>>().into();
        Ok(track.steps() >= self.min_steps && self.passes(self.tracker.track_filter.as_ref(), shown)?)
    }

    fn shown(&self, point: &Candidate) -> Dynamic {
        point.shown(self.tracker, &self.grid.places, &self.catalogue.times)
    }

    fn passes(&self, filter: Option<&Hook>, subject: impl FnOnce() -> Dynamic) -> Result<bool> {
        let Some(filter) = filter else { return Ok(true) };
        filter.call(Host::nothing(), vec![subject(), self.tracker.search.params.clone()], bool::from_script)
    }
}
