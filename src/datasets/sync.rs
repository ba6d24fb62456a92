//! Keeping a dataset current: what a sync would do, and doing it.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use super::catalog::Stored;
use super::instance::Instance;
use super::source::Source;
use super::template::Kind;
use crate::base::{Context, ErrorKind, Result, bail, listing};
use crate::cube::Mode;
use crate::field::time::Time;

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    NotSyncable,
    #[default]
    NoOp,
    Append,
    Rematerialize,
}

#[derive(Default, Serialize)]
struct Plan {
    source_dataset_id: String,
    sync_kind: Value,
    action: Action,
    reason: &'static str,
    message: String,
    current_start: Option<String>,
    current_end: Option<String>,
    target_end: Option<String>,
    target_end_source: String,
    delta_start: Option<String>,
    delta_end: Option<String>,
    /// What is to be fetched.
    #[serde(skip)]
    periods: Vec<Time>,
}

impl Plan {
    /// One that leaves the store as it is.
    fn idle(id: &str, kind: Value, stored: &Stored) -> Self {
        let ([current_start, current_end], source) = (stored.range(), "current_coverage".to_owned());
        Self {
            source_dataset_id: id.to_owned(),
            sync_kind: kind,
            current_start,
            target_end: current_end.clone(),
            current_end,
            target_end_source: source,
            ..Self::default()
        }
    }

    fn of(source: &Source, stored: &Stored, end: Option<&str>) -> Result<Self> {
        let (template, period) = (source.template, source.template.period);
        let idle = Self::idle(&template.id, json!(template.kind), stored);
        let (Some(&first), Some(&last)) = (stored.periods.first(), stored.periods.last()) else {
            bail!("the store has no period")
        };
        if template.kind == Kind::Static {
            return Ok(Self {
                action: Action::NotSyncable,
                reason: "static_dataset",
                message: "The dataset is static.".to_owned(),
                ..idle
            });
        }
        let requested = end.map_or_else(
            || period.start_of(Time::now()),
            |end| period.last_in(end).map_err(|error| error.of_kind(ErrorKind::Usage)),
        )?;
        let allowed = source.latest(requested)?;
        let new = source.periods(period.next(last)?, allowed)?;
        let target = new.last().copied().unwrap_or(if source.is_plugin() && allowed.micros() > last.micros() {
            last
        } else {
            allowed
        });
        let asked = if end.is_some() { "request" } else { "default_today" };
        let target_end_source = match (target == requested, target == allowed) {
            (true, _) => asked.to_owned(),
            (_, true) => format!("{asked}_clamped_by_availability"),
            _ => "plugin_availability".to_owned(),
        };
        let provisional = &stored.periods[stored.periods.len().saturating_sub(template.provisional)..];
        let with_provisional = || provisional.iter().chain(&new).copied().collect();
        let (action, reason, periods) = match (template.kind, new.is_empty()) {
            (_, true) if !provisional.is_empty() => {
                (Action::Append, "provisional_periods_to_refetch", with_provisional())
            }
            (Kind::Release, true) => (Action::NoOp, "no_new_release", Vec::new()),
            (_, true) => (Action::NoOp, "no_new_period", Vec::new()),
            (Kind::Temporal, _) if template.appends => {
                (Action::Append, "new_periods_available_for_append", with_provisional())
            }
            (Kind::Release, _) => (Action::Rematerialize, "new_release_available", source.periods(first, target)?),
            _ => (Action::Rematerialize, "new_periods_available", source.periods(first, target)?),
        };
        let id = |start: Option<&Time>| start.map(|start| period.id(*start));
        let message = match action {
            Action::NoOp => format!("There is nothing after {}.", period.id(last)),
            _ => format!("Periods to fetch: {}, of which new: {}.", periods.len(), new.len()),
        };
        Ok(Self {
            action,
            reason,
            message,
            target_end: id(Some(&target)),
            target_end_source,
            delta_start: id(new.first()),
            delta_end: id(new.last()),
            periods,
            ..idle
        })
    }

    fn of_derived(instance: &Instance, id: &str, stored: &Stored) -> Result<Self> {
        let (idle, changed) = (Self::idle(id, json!("derived"), stored), instance.changed_sources(stored, 0)?);
        Ok(match changed.is_empty() {
            true => Self { reason: "sources_unchanged", message: "Its sources have not changed.".to_owned(), ..idle },
            false => Self {
                action: Action::Rematerialize,
                reason: "source_changed",
                message: format!("Changed: {}.", listing(changed)),
                ..idle
            },
        })
    }
}

impl Instance {
    /// What a sync up to `end` would do.
    pub fn sync_plan(&self, id: &str, end: Option<&str>) -> Result<Value> {
        let stored = self.require(id)?;
        let plan = self.templates.get(id).map_or_else(
            || Plan::of_derived(self, id, &stored),
            |template| Plan::of(&Source::of(self, template)?, &stored, end),
        );
        plan.map(|plan| json!(plan)).within(|| format!("dataset `{id}`"))
    }

    /// Brings a dataset up to `end`. A derived one is made again if its sources have changed.
    pub fn sync(self: &Arc<Self>, id: &str, end: Option<&str>) -> Result<Value> {
        let (plan, written) =
            if self.templates.contains_key(id) { self.sync_source(id, end) } else { self.sync_derived(id, 0) }
                .within(|| format!("dataset `{id}`"))?;
        let status = match plan.action {
            Action::NotSyncable => "not_syncable",
            _ if written == 0 => "up_to_date",
            _ => "completed",
        };
        Ok(json!({
            "status": status,
            "message": plan.message,
            "periods_written": written,
            "dataset": self.describe(id)?,
            "sync_detail": plan,
        }))
    }

    fn sync_source(&self, id: &str, end: Option<&str>) -> Result<(Plan, usize)> {
        let (source, cube) = (Source::of(self, self.template(id)?)?, self.claim(id)?);
        let stored = self.require(id)?;
        let plan = Plan::of(&source, &stored, end)?;
        // A source that keeps only a recent window must not cost the store its past, so only a release replaces all.
        let mode = if source.template.kind == Kind::Release { Mode::Overwrite } else { Mode::Update };
        let written = match plan.action {
            Action::Append => self.add(&cube, &source, &plan.periods, source.template.provisional > 0)?,
            Action::Rematerialize => self.fetch_anew(&cube, &source, &plan.periods, mode)?,
            _ => 0,
        };
        Ok((plan, written))
    }

    fn sync_derived(self: &Arc<Self>, id: &str, depth: usize) -> Result<(Plan, usize)> {
        drop(self.claim(id)?);
        let stored = self.require(id)?;
        let (plan, made) = (Plan::of_derived(self, id, &stored)?, stored.derivation());
        let Some(made) = made.filter(|_| plan.action == Action::Rematerialize) else { return Ok((plan, 0)) };
        for source in made
            .sources
            .keys()
            .filter(|source| !self.templates.contains_key(*source) && depth < super::catalog::LONGEST_CHAIN)
        {
            self.sync_derived(source, depth + 1)?;
        }
        self.run_process(&made.process, made.args.as_object().cloned().unwrap_or_default(), &[])?;
        Ok((plan, self.require(id)?.periods.len()))
    }
}
