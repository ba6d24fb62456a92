//! The times of a dataset.

use crate::array::time::{Calendar, Time};
use crate::base::{Result, error};
use crate::field::{DType, Dataset, Labelled, Values};

/// The labels of a time axis. They are not copied, since the axis may be long and every event looks at it.
pub struct Times {
    labels: Values,
    pub calendar: Calendar,
}

impl Times {
    pub fn of(dataset: &Dataset, dim: &str) -> Result<Self> {
        let labels = dataset.coord(dim)?.values()?;
        match labels.dtype() {
            DType::Time(calendar) => Ok(Self { labels, calendar }),
            other => {
                let error = error!("`{dim}` holds {other} values, not times");
                Err(error.help("it needs units such as \"hours since 2020-01-01\""))
            }
        }
    }

    pub fn micros(&self) -> &[i64] {
        self.labels.cells()
    }

    pub fn time(&self, micros: i64) -> Time {
        Time::new(micros, self.calendar)
    }

    /// Whether an axis that rises has `time`. `None` if its calendar has no such date.
    pub fn has(&self, time: Time) -> Option<bool> {
        let micros = time.in_calendar(self.calendar).ok()?.micros();
        Some(self.micros().binary_search(&micros).is_ok())
    }
}
