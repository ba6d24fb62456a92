//! Time in the CF calendars: dates, instants, durations and pandas frequencies.

mod calendar;
mod duration;
pub mod format;
mod frequency;
mod instant;

pub use calendar::{Calendar, Date};
pub use duration::{
    DAY, HOUR, MINUTE, SECOND, format_duration, is_short_step, is_whole_steps, parse_duration, usual_step,
};
pub use format::Format;
pub use frequency::Frequency;
pub use instant::{DatePart, NOT_A_TIME, Time};
