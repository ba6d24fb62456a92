//! Syncs at the times that the config's `scheduler` sets. A time that passes while the server is down is not made up for.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::jobs::{Jobs, Order, Sync, Task};
use crate::base::{error, log};
use crate::datasets::Schedule;

/// The pause before a second try. Each further one waits this much longer.
const PAUSE: Duration = Duration::from_secs(60);

/// By the wall clock, which a timer does not follow through a suspend.
async fn sleep_until(time: Timestamp) {
    while let Ok(rest) = Duration::try_from(time.duration_since(Timestamp::now())) {
        tokio::time::sleep(rest.min(PAUSE)).await;
    }
}

/// Whether the sync is over, and is not to be tried again.
async fn sync(schedule: &Schedule, jobs: &Arc<Jobs>, base: &str) -> bool {
    let id = schedule.dataset_id.clone();
    if jobs.will_write(&id) {
        return true;
    }
    let request = Sync { end: None, publish: schedule.publish, accept_changes: None };
    let order = Order { base: base.to_owned(), task: Task::Sync { id, request } };
    match tokio::task::block_in_place(|| jobs.submit(&order, Some("Scheduled sync".to_owned()))) {
        // A dataset that has no data will have none in a minute.
        Ok(record) => jobs.ending(&record.id).await.and_then(|record| record.error).is_none_or(|it| it.status == 404),
        Err(refusal) => {
            log::warn(error!("the scheduled sync of `{}` did not start: {}", schedule.dataset_id, refusal.message));
            false
        }
    }
}

pub async fn keep(schedule: Schedule, jobs: Arc<Jobs>, base: String) {
    while let Some(due) = schedule.next_after(Timestamp::now()) {
        sleep_until(due).await;
        for attempt in 1..=schedule.max_attempts {
            if sync(&schedule, &jobs, &base).await || attempt == schedule.max_attempts {
                break;
            }
            let retry = Timestamp::now() + PAUSE * attempt.min(60) as u32;
            if schedule.next_after(Timestamp::now()).is_some_and(|next| next <= retry) {
                break;
            }
            sleep_until(retry).await;
        }
    }
}
