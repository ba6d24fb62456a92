//! Events as the connected objects of a condition on the whole record.

use super::labels::labelled_events;
use super::scene::Scene;
use super::truncation::Edges;
use crate::base::{Result, Within, budget};
use crate::events::config::Detector;
use crate::events::input::{Events, Sources};
use crate::field::Labelled;
use crate::field::axis::Role;
use crate::field::objects::{self, Filter, Length, Shape};
use crate::script::Host;
use crate::script::convert::FromScript;
use crate::script::objects::shown;

pub fn detect(detector: &Detector, sources: &Sources) -> Result<Events> {
    let scene = Scene::open(&detector.search, sources)?;
    let params = &detector.search.params;
    let keeps = detector.filter.as_ref().map(|hook| {
        move |shape: &Shape| hook.call(Host::nothing(), vec![shown(shape), params.clone()], bool::from_script)
    });
    budget::spend(scene.limits, || {
        let mask = scene.evaluate(&detector.condition)?;
        mask.dim_for(Role::Time).within(|| "the condition")?;
        let found = objects::label(&mask, &detector.rules, keeps.as_ref().map(|keeps| keeps as &Filter))?;
        let max_gap = Length::in_steps(detector.rules.max_gap, found.time_step, f64::floor)?;
        let edges = Edges::of_record(sources.config, &found.frame, scene.stored_inputs(), max_gap);
        labelled_events(found, None, edges)
    })
}
