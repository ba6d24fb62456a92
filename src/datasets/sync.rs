//! Keeping a dataset current: what a sync would do, and doing it.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use super::catalog::Stored;
use super::filling::Filling;
use super::instance::Instance;
use super::materialize::{in_order, set_of};
use super::source::{Order, Source};
use super::template::Kind;
use crate::array::time::{DAY, Time};
use crate::base::{ErrorKind, Result, Within, bail, error, listing, log};
use crate::io::appender::{Cube, Mode};

/// Taken for a source whose template says nothing of its lag.
const USUAL_LAG: i64 = 45 * DAY;
/// A source is overdue when it is late by as much again as its lag, and by this, and by two periods.
const LEAST_DELAY: i64 = 7 * DAY;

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
struct SyncPlan {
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
    gaps: Vec<Value>,
    /// The scripts and settings that differ from those that made the store.
    changed: Vec<String>,
    /// Says how far the source has fallen behind, if it has.
    overdue: Option<String>,
    #[serde(skip)]
    backlog: Backlog,
}

/// What is to be fetched, and why.
#[derive(Default)]
struct Backlog {
    /// The last period that the source should have.
    due: Option<Time>,
    new: Vec<Time>,
    holes: Vec<Time>,
    provisional: Vec<Time>,
    /// Their local files have changed.
    outdated: Vec<Time>,
    /// All of them, where the store is made again.
    anew: Vec<Time>,
}

impl Backlog {
    fn all(&self) -> Vec<Time> {
        in_order([&self.new, &self.holes, &self.provisional, &self.outdated, &self.anew].map(Vec::as_slice))
    }

    /// Adds what is stored, or lies among that, as far as the source has it.
    fn look_back(&mut self, filling: &Filling, stored: &Stored) -> Result<()> {
        let period = filling.source.template.period;
        let holes = stored.gaps()?.into_iter().map(|[first, last]| period.range(first, last));
        self.holes = [filling.awaited()].into_iter().chain(holes).collect::<Result<Vec<_>>>()?.concat();
        self.provisional = filling.provisional();
        self.outdated = filling.outdated()?;
        let past = in_order([&self.holes, &self.provisional, &self.outdated].map(Vec::as_slice));
        let Some(first) = past.first() else { return Ok(()) };
        let offered = set_of(&filling.source.periods(*first, stored.periods[stored.periods.len() - 1])?);
        for list in [&mut self.holes, &mut self.provisional, &mut self.outdated] {
            list.retain(|start| offered.contains(&start.micros()));
        }
        Ok(())
    }
}

/// Says so if the source's `newest` period is far older than that which is `due`.
fn overdue(source: &Source, newest: Time, due: Time) -> Result<Option<String>> {
    let template = source.template;
    let period = template.period;
    if newest.micros() >= due.micros() {
        return Ok(None);
    }
    let today = period.start_of(Time::now())?;
    let usual = if template.forecast_from().is_some() { 0 } else { USUAL_LAG };
    let stated = if source.has_availability() { today.micros() - source.latest(today)?.micros() } else { usual };
    let lag = template.expected_lag.unwrap_or(stated);
    let expected = due.micros().min(today.micros() - lag);
    let slack = lag.max(LEAST_DELAY).max(2 * (period.next(newest)?.micros() - newest.micros()));
    let days = (expected - newest.micros()) / DAY;
    let text = || {
        format!("The source has fallen behind: it ends at {}, {days} days before its expected lag.", period.id(newest))
    };
    Ok((expected - newest.micros() > slack).then(text))
}

impl SyncPlan {
    /// One that leaves the store as it is.
    fn idle(id: &str, kind: Value, stored: &Stored) -> Result<Self> {
        let [current_start, current_end] = stored.range();
        Ok(Self {
            source_dataset_id: id.to_owned(),
            sync_kind: kind,
            current_start,
            target_end: current_end.clone(),
            current_end,
            target_end_source: "current_coverage".to_owned(),
            gaps: stored.shown_gaps()?,
            ..Self::default()
        })
    }

    fn of(filling: &Filling, end: Option<&str>) -> Result<Self> {
        let source = filling.source;
        let template = source.template;
        let period = template.period;
        let (Some(stored), Some(&first), Some(&last)) =
            (&filling.stored, filling.periods().first(), filling.periods().last())
        else {
            bail!("the store has no period")
        };
        let idle = Self::idle(&template.id, json!(template.kind), stored)?;
        if template.kind == Kind::Static {
            let message = "The dataset is static.".to_owned();
            return Ok(Self { action: Action::NotSyncable, reason: "static_dataset", message, ..idle });
        }
        let requested = end.map_or_else(
            || template.default_end(),
            |end| period.last_in(end).map_err(|error| error.of_kind(ErrorKind::Usage)),
        )?;
        let allowed = source.latest(requested)?;
        let mut backlog =
            Backlog { due: Some(allowed), new: source.periods(period.next(last)?, allowed)?, ..Backlog::default() };
        backlog.look_back(filling, stored)?;
        let has_ended = source.is_plugin() && allowed.micros() > last.micros();
        let target = backlog.new.last().copied().unwrap_or(if has_ended { last } else { allowed });
        let asked = if end.is_some() { "request" } else { "default_today" };
        let target_end_source = match (target == requested, target == allowed) {
            (true, _) => asked.to_owned(),
            (_, true) => format!("{asked}_clamped_by_availability"),
            _ => "plugin_availability".to_owned(),
        };
        let (action, reason) = match (template.kind, backlog.new.is_empty()) {
            (Kind::Temporal, false) if template.appends => (Action::Append, "new_periods_available_for_append"),
            (Kind::Release, false) => (Action::Rematerialize, "new_release_available"),
            (_, false) => (Action::Rematerialize, "new_periods_available"),
            _ if !backlog.holes.is_empty() => (Action::Append, "gaps_to_fill"),
            _ if !backlog.outdated.is_empty() => (Action::Append, "source_files_changed"),
            _ if !backlog.provisional.is_empty() => (Action::Append, "provisional_periods_to_refetch"),
            _ if !idle.gaps.is_empty() => (Action::NoOp, "gaps_not_available"),
            (Kind::Release, _) => (Action::NoOp, "no_new_release"),
            _ => (Action::NoOp, "no_new_period"),
        };
        if action == Action::Rematerialize {
            backlog.anew = source.periods(first, target)?;
        }
        let mut message = match action {
            Action::NoOp => format!("There is nothing after {}.", period.id(last)),
            _ => format!("Periods to fetch: {}, of which new: {}.", backlog.all().len(), backlog.new.len()),
        };
        if !idle.gaps.is_empty() {
            message += &format!(" Before this sync, the store has gaps at {}.", period.spans_text(&stored.gaps()?));
        }
        let id = |start: Option<&Time>| start.map(|start| period.id(*start));
        Ok(Self {
            action,
            reason,
            message,
            target_end: id(Some(&target)),
            target_end_source,
            delta_start: id(backlog.new.first()),
            delta_end: id(backlog.new.last()),
            changed: filling.changes().concat().into_iter().map(str::to_owned).collect(),
            overdue: overdue(source, target, allowed)?,
            backlog,
            ..idle
        })
    }

    fn of_derived(instance: &Instance, id: &str, stored: &Stored) -> Result<Self> {
        let idle = Self::idle(id, json!("derived"), stored)?;
        let changed = instance.all_changes(stored)?;
        Ok(match changed.is_empty() {
            true => Self { reason: "sources_unchanged", message: "Its sources have not changed.".to_owned(), ..idle },
            false => Self {
                action: Action::Rematerialize,
                reason: "source_changed",
                message: format!("Changed: {}.", listing(&changed)),
                changed,
                ..idle
            },
        })
    }

    fn carry_out(&self, filling: &mut Filling, cube: &Cube, accepts: bool) -> Result<()> {
        let Backlog { new, holes, provisional, outdated, .. } = &self.backlog;
        let periods = &self.backlog.all();
        if self.action == Action::Rematerialize {
            // A source that keeps only a recent window must not cost the store its past, so only a release replaces all.
            let (mode, kept) = match filling.source.template.kind {
                Kind::Release => (Mode::Overwrite, Vec::new()),
                _ => (Mode::Update, filling.periods().to_vec()),
            };
            return filling.fetch_anew(cube, periods, mode, &kept, accepts);
        }
        filling.check_recipes(accepts)?;
        // What is old must not keep the new out.
        let needed = &set_of(new) | &set_of(provisional);
        let is_again = !provisional.is_empty() || !outdated.is_empty() || !holes.is_empty();
        let failures =
            filling.add(cube, &Order { periods, is_again, may_fail: &|it| !needed.contains(&it.micros()) })?;
        let outdated = set_of(outdated);
        let mut refusal = None;
        for (periods, failure) in failures {
            if !accepts && periods.iter().any(|start| outdated.contains(&start.micros())) {
                refusal = refusal.or(Some(
                    failure.help("its files have changed; to keep what is stored, add --accept-changes once"),
                ));
                continue;
            }
            filling.forget_files(&periods);
            log::warn(failure);
        }
        filling.finish(cube).and(refusal.map_or(Ok(()), Err))
    }
}

impl Instance {
    /// What a sync up to `end` would do.
    pub fn sync_plan(&self, id: &str, end: Option<&str>) -> Result<Value> {
        let stored = self.require(id)?;
        let plan = || match self.fetched(id) {
            Some(template) => SyncPlan::of(&Filling::new(self, &Source::of(self, template)?, Some(stored))?, end),
            None => SyncPlan::of_derived(self, id, &stored),
        };
        plan().map(|plan| json!(plan)).within(|| format!("dataset `{id}`"))
    }

    /// Brings a dataset up to `end`. A derived one is made again if what made it has changed.
    pub fn sync(self: &Arc<Self>, id: &str, end: Option<&str>, accepts_changes: bool) -> Result<Value> {
        self.recording(id, "sync", || self.bring_up_to(id, end, accepts_changes))
    }

    /// The datasets that have data, or a store that cannot be read: those that are fetched first, then the derived ones.
    pub fn syncable_ids(&self) -> Result<Vec<String>> {
        let mut ids = self.ids()?;
        ids.retain(|id| !self.describe(id).is_ok_and(|record| record["extent"].is_null()));
        ids.sort_by_key(|id| self.fetched(id).is_none());
        Ok(ids)
    }

    fn bring_up_to(self: &Arc<Self>, id: &str, end: Option<&str>, accepts_changes: bool) -> Result<Value> {
        let synced =
            if self.fetched(id).is_some() { self.sync_source(id, end, accepts_changes) } else { self.sync_derived(id) };
        let (plan, written) = synced.within(|| format!("dataset `{id}`"))?;
        let stored = self.require(id)?;
        let gaps = stored.gaps()?;
        let status = match plan.action {
            Action::NotSyncable => "not_syncable",
            _ if written > 0 => "completed",
            _ if gaps.is_empty() => "up_to_date",
            _ => "incomplete",
        };
        if !gaps.is_empty() {
            log::warn(error!("dataset `{id}` has gaps at {}", stored.period().spans_text(&gaps)));
        }
        plan.overdue.iter().for_each(|text| log::warn(error!("dataset `{id}`: {text}")));
        Ok(json!({
            "status": status,
            "message": Vec::from_iter([&plan.message].into_iter().chain(&plan.overdue).map(String::as_str)).join(" "),
            "periods_written": written,
            "dataset": self.describe(id)?,
            "sync_detail": plan,
        }))
    }

    fn sync_source(&self, id: &str, end: Option<&str>, accepts: bool) -> Result<(SyncPlan, usize)> {
        let source = Source::of(self, self.template(id)?)?;
        let cube = self.claim(id)?;
        let mut filling = Filling::new(self, &source, Some(self.require(id)?))?;
        if source.template.kind != Kind::Static {
            filling.excuse_settings()?;
        }
        let mut plan = SyncPlan::of(&filling, end)?;
        let Some(due) = plan.backlog.due else { return Ok((plan, 0)) };
        plan.carry_out(&mut filling, &cube, accepts)?;
        // A download function shows only now how far its source goes.
        if let Some(newest) = self.require(id)?.periods.last() {
            plan.overdue = overdue(&source, *newest, due)?;
        }
        Ok((plan, filling.written))
    }

    fn sync_derived(self: &Arc<Self>, id: &str) -> Result<(SyncPlan, usize)> {
        drop(self.claim(id)?);
        let stored = self.require(id)?;
        let plan = SyncPlan::of_derived(self, id, &stored)?;
        let Some(made) = stored.derivation().filter(|_| plan.action == Action::Rematerialize) else {
            return Ok((plan, 0));
        };
        Ok((plan, self.remake(id, &made)?.periods.len()))
    }
}
