//! The steps of a mask, which are all as long as one another, or else are months.

use crate::array::time::{DAY, Time};
use crate::base::{Error, Result, error};

/// If steps of this length are months, quarters or years, how many months each has.
pub fn months_in(step: i64) -> Option<i64> {
    let lengths = [(28..=31, 1), (89..=92, 3), (360..=366, 12)];
    lengths.into_iter().find(|(days, _)| days.contains(&(step / DAY))).map(|(_, months)| months)
}

/// Whether `distance` is a number of steps, but for times that were rounded when they were stored.
pub fn is_whole_steps(distance: u64, step: i64) -> bool {
    let steps = distance as f64 / step as f64;
    months_in(step).is_some() || (steps - steps.round()).abs() <= 1e-3 * steps
}

pub fn unknown_step() -> Error {
    error!("a mask with one step does not show how long a step is").help("set aggregation.time_step, as in 3h")
}

/// The times next to those of a mask, wherever it skips any.
pub fn skipped_times(times: &[Time], step: Option<i64>) -> Result<Vec<Time>> {
    let Some(step) = step.filter(|step| months_in(*step).is_none()) else { return Ok(Vec::new()) };
    let mut times = times.to_vec();
    times.sort_by_key(|time| time.micros());
    let skips = |pair: &&[Time]| {
        let distance = pair[1].micros() - pair[0].micros();
        distance > step && distance % step == 0
    };
    times.windows(2).filter(skips).flat_map(|pair| [pair[0].plus(step), pair[1].plus(-step)]).collect()
}
