//! An event's mask, whose axes every other input is put on.

use std::collections::HashMap;
use std::ops::Range;

use super::footprint::Footprint;
use crate::array::index::{Index, whole};
use crate::array::time::{Date, SECOND, Time, parse_duration};
use crate::base::{Result, bail, error, listing, log};
use crate::events::config::{months_in, step_lengths, unknown_step};
use crate::field::axis::Role;
use crate::field::objects::{ONE_ROW, in_one_row};
use crate::field::{Attr, Dataset, Field, Labelled, Name, Scalar, align, combine};
use crate::io::cf::as_f64;

/// A mask up to this size is read in one piece.
const MOST_LOADED_CELLS: usize = 1 << 22;

/// The attribute by which a mask says how long its steps are.
pub const TIME_STEP: &str = "time_step";

/// The attribute that gives the seconds of each step, where they differ. One that is not known has 0.
pub const STEP_SECONDS: &str = "step_seconds";

/// The attributes by which a mask gives the latitude and the longitude of its point at each step.
pub const CENTRES: [&str; 2] = ["track_lat", "track_lon"];

pub struct Mask {
    /// On time, rows and columns.
    pub field: Field,
    pub time: Name,
    pub space: [Name; 2],
    pub times: Vec<Time>,
    /// The microseconds from one step to the next, if anything shows them.
    pub step: Option<i64>,
    /// Where steps differ in length, that of each by its time, if it is known.
    lengths: Option<HashMap<i64, Option<i64>>>,
}

impl Mask {
    /// The first variable that lies on time and space, whatever its name. `step` is what the config says.
    pub fn of(file: &Dataset, step: Option<i64>) -> Result<Self> {
        let Some(time) = combine::time_name(file) else { bail!("it has no time axis") };
        let candidates = file
            .fields()
            .map(|(_, field)| field)
            .filter(|field| field.dtype().is_numeric() && !file.is_auxiliary(field));
        let candidates = candidates.map(|field| in_one_row(&field).unwrap_or(field));
        let spatial = |field: &Field| field.dims().iter().filter(|dim| **dim != time).count();
        let fits =
            |field: &Field| spatial(field) >= 2 && field.variable.has_dim(&time) == file.sizes().contains_key(&time);
        let Some(mut field) = candidates.into_iter().find(fits) else {
            bail!("none of its variables ({}) lies on time and a map", listing(file.names()));
        };
        if !field.variable.has_dim(&time) {
            field = field.expand_dims(&time, None)?;
        }
        let roles = [Role::Latitude, Role::Longitude].map(|role| field.find_dim(role));
        let others: Vec<Name> = field.dims().iter().filter(|dim| **dim != time).cloned().collect();
        let space = match (roles, &others[..]) {
            ([Some(rows), Some(columns)], _) if rows != columns => [rows, columns],
            (_, [rows, columns]) => [rows.clone(), columns.clone()],
            _ => bail!("cannot tell which of ({}) are the two spatial dimensions", listing(&others)),
        };
        let dims = [time.clone(), space[0].clone(), space[1].clone()];
        field = without_others(field, &dims.each_ref())?.transpose(&dims)?;
        if field.data().cells() <= MOST_LOADED_CELLS {
            field = field.loaded()?;
        }
        let as_time = |label| {
            if let Scalar::Time(time) = label {
                Ok(time)
            } else {
                Err(error!("`{time}` holds {label}, which is not a time"))
            }
        };
        let times: Vec<Time> = field.coord(&time)?.values()?.scalars().map(as_time).collect::<Result<_>>()?;
        let mut sorted: Vec<&Time> = times.iter().collect();
        sorted.sort_by_key(|time| time.micros());
        if let Some(pair) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
            bail!("the time {} occurs twice", pair[0]);
        }
        let stated = field.variable.text_attr(TIME_STEP).and_then(|text| parse_duration(text).ok());
        let shortest = sorted.windows(2).map(|pair| pair[1].micros().saturating_sub(pair[0].micros())).min();
        let sorted: Vec<Time> = sorted.into_iter().copied().collect();
        let by_time =
            |times: &[Time], lengths: Vec<Option<i64>>| times.iter().map(|time| time.micros()).zip(lengths).collect();
        let usual = step.or(stated.filter(|step| *step > 0)).or(shortest);
        let lengths = match (step, numbers_of_steps(&field, STEP_SECONDS)) {
            // The config's step stands for all, if the times bear it out.
            (Some(_), _) => step_lengths(&sorted, usual).filter(|all| all.contains(&None)).map(|_| HashMap::new()),
            (None, Some(seconds)) => {
                let micros = |seconds: f64| (seconds > 0.0).then(|| (seconds * SECOND as f64).round() as i64);
                Some(by_time(&times, seconds.into_iter().map(micros).collect()))
            }
            (None, None) => step_lengths(&sorted, usual).map(|lengths| by_time(&sorted, lengths)),
        };
        Ok(Self { field, time, space, times, step: usual, lengths })
    }

    /// Has its steps last as long as those of `other`, which it was grown from.
    pub fn timed_as(self, other: &Self) -> Self {
        Self { lengths: other.lengths.clone(), ..self }
    }

    /// The microseconds that the step at `time` stands for. A month's time may be its start, its middle or its end.
    pub fn span_of(&self, time: Time) -> Result<Option<Range<i64>>> {
        let Some(step) = self.step else {
            log::warn(unknown_step().within("durations and integrals are missing"));
            return Ok(None);
        };
        if let Some(lengths) = &self.lengths {
            let Some(&Some(length)) = lengths.get(&time.micros()) else {
                let error = error!("the steps are uneven, and nothing shows how long the one at {time} lasts");
                return Err(error.help("resample to even steps; or if some are only left out or rounded, set aggregation.time_step to the length of one"));
            };
            return Ok(Some(time.micros()..time.plus(length)?.micros()));
        }
        let Some(months) = months_in(step) else { return Ok(Some(time.micros()..time.plus(step)?.micros())) };
        let Date { year, month, day } = time.date();
        let before = match day {
            1 => 0,
            _ if day == time.calendar().last_day(year, month) => months - 1,
            _ => months / 2,
        };
        let start = Time::on(Date { year, month, day: 1 }, 0, time.calendar())?.plus_months(-before)?;
        Ok(Some(start.micros()..start.plus_months(months)?.micros()))
    }

    /// The latitude and longitude of each step's point, if the event is a track of points.
    pub fn centres(&self) -> Option<Vec<[f64; 2]>> {
        let [latitudes, longitudes] = CENTRES.map(|name| numbers_of_steps(&self.field, name));
        Some(latitudes?.into_iter().zip(longitudes?).map(<[f64; 2]>::from).collect())
    }

    pub fn in_time_order(&self) -> Vec<usize> {
        let mut steps: Vec<usize> = (0..self.times.len()).collect();
        steps.sort_by_key(|&step| self.times[step].micros());
        steps
    }

    pub fn shape(&self) -> [usize; 2] {
        [self.field.shape()[1], self.field.shape()[2]]
    }

    /// The dimensions that other inputs have too. They lack the one row that holds all cells of an unstructured grid.
    pub fn stored_space(&self) -> &[Name] {
        &self.space[usize::from(*self.space[0] == *ONE_ROW && self.shape()[0] == 1)..]
    }

    pub fn cells(&self) -> usize {
        self.shape().iter().product()
    }

    pub fn footprint(&self, step: usize) -> Result<Footprint> {
        let mut window = whole(self.field.shape());
        window[0] = Index::one(step);
        Footprint::of(&self.field.data().fetch(&window)?)
    }

    /// `field` on this mask's rows and columns, which come last, after any dimensions of its own.
    pub fn fit(&self, field: &Field) -> Result<Field> {
        let mut field = align::cut(&self.field, field, &self.space)?;
        if field.dims().ends_with(&self.space) {
            return Ok(field);
        }
        let mut sizes = field.sizes();
        sizes.retain(|dim, _| !self.space.contains(dim));
        sizes.extend(self.space.iter().cloned().zip(self.shape()));
        field.variable = field.variable.broadcast(&sizes)?;
        Ok(field)
    }

    /// The same, for what must be one map.
    pub fn fit_map(&self, field: &Field) -> Result<Field> {
        without_others(self.fit(field)?, &[&self.space[0], &self.space[1]])
    }
}

/// The attribute `name` of a mask, if it has a number for each step.
fn numbers_of_steps(mask: &Field, name: &str) -> Option<Vec<f64>> {
    let all = match mask.variable.attrs.get(name)? {
        Attr::List(all) => all.iter().map(as_f64).collect(),
        one => vec![as_f64(one)],
    };
    (all.len() == mask.shape()[0]).then_some(all)
}

/// Drops dimensions of length 1 that are not among `dims`. A longer one is an error.
fn without_others(field: Field, dims: &[&Name]) -> Result<Field> {
    field.sizes().iter().filter(|(dim, _)| !dims.contains(dim)).try_fold(field.clone(), |field, (dim, len)| match len {
        1 => field.at(dim, 0),
        _ => bail!("it has the dimension `{dim}`, and may only lie on ({})", listing(dims)),
    })
}
