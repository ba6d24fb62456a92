//! The steps of a mask, and how long each lasts.

use crate::array::time::{DAY, Time, is_whole_steps};
use crate::base::{Error, Result, error};

/// If steps of this length are months, quarters or years, how many months each has.
pub fn months_in(step: i64) -> Option<i64> {
    let lengths = [(28..=31, 1), (89..=92, 3), (360..=366, 12)];
    lengths.into_iter().find(|(days, _)| days.contains(&(step / DAY))).map(|(_, months)| months)
}

/// The microseconds that each of some `sorted` times stands for, unless they are months or all just `usual` steps apart.
///
/// A step lasts until the next. Before a gap and at the end, it is as long as usual if all others are about that, and
/// otherwise its length is not known.
pub fn step_lengths(sorted: &[Time], usual: Option<i64>) -> Option<Vec<Option<i64>>> {
    let usual = usual.filter(|step| months_in(*step).is_none())?;
    let distances = sorted.windows(2).map(|pair| pair[1].micros().saturating_sub(pair[0].micros()));
    distances.clone().find(|distance| distance % usual != 0)?;
    let presumed = distances.clone().all(|distance| is_whole_steps(distance.unsigned_abs(), usual)).then_some(usual);
    let length = |distance: i64| if (distance as f64) < 1.5 * usual as f64 { Some(distance) } else { presumed };
    Some(distances.map(length).chain([presumed]).collect())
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
