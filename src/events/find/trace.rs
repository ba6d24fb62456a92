//! Events whose masks are labelled objects.

use std::collections::HashMap;
use std::sync::Arc;

use crate::base::{Result, digest, error};
use crate::events::describe::{MERGED_INTO, SPLIT_FROM};
use crate::events::event::{Event, Input};
use crate::events::mask::TIME_STEP;
use crate::events::sketch;
use crate::field::geo::{Places, turned};
use crate::field::objects::{Frame, Labelling, Piece, Run};
use crate::field::time::{Format, MINUTE, Time, format_duration};
use crate::field::{Attr, Dataset, Scalar};

struct Catalogue {
    found: Labelling,
    times: Vec<Time>,
}

pub struct Trace {
    catalogue: Arc<Catalogue>,
    /// Its objects, with their steps, in order.
    pieces: Vec<(usize, Piece)>,
    /// The keys of the events that it split from and merged into.
    relatives: [Option<Arc<str>>; 2],
}

impl std::fmt::Debug for Trace {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} objects", self.pieces.len())
    }
}

impl Trace {
    pub fn frame(&self) -> &Frame {
        &self.catalogue.found.frame
    }

    fn steps(&self) -> impl Iterator<Item = &[(usize, Piece)]> {
        self.pieces.chunk_by(|a, b| a.0 == b.0)
    }

    /// Its times, and the usual distance between those of the record.
    pub fn times(&self) -> (Vec<Time>, Option<i64>) {
        (self.steps().map(|same| self.catalogue.times[same[0].0]).collect(), self.catalogue.found.time_step)
    }

    pub fn dataset(&self) -> Result<Dataset> {
        let ((times, step), catalogue) = (self.times(), self.catalogue.clone());
        let steps: Vec<Vec<Piece>> = self.steps().map(|same| same.iter().map(|(_, piece)| *piece).collect()).collect();
        let runs = move |nth: usize| {
            Ok(steps[nth].iter().map(|piece| catalogue.found.runs(*piece)).collect::<Result<Vec<_>>>()?.concat())
        };
        let [from, into] = self.relatives.clone().map(|key| key.map(|key| key.to_string()));
        let told = [(TIME_STEP, step.map(format_duration)), (SPLIT_FROM, from), (MERGED_INTO, into)];
        let attrs = told.into_iter().filter_map(|(name, text)| Some((name.to_owned(), Attr::Text(text?)))).collect();
        sketch::dataset(self.frame(), &times, attrs, runs)
    }

    /// Changes with anything that changes the mask.
    pub fn fingerprint(&self) -> Result<String> {
        let (Catalogue { found, times }, mut whole) =
            (&*self.catalogue, format!("{:?} {:?} {:?}", self.relatives, self.frame().shape, self.times().1));
        for (step, piece) in &self.pieces {
            whole = digest([whole.as_str(), &format!("{} {:?}", times[*step].micros(), found.runs(*piece)?)]);
        }
        Ok(whole)
    }
}

/// The time and place of an event's first cell, as in `20190110T0300_55.50S_120.62W`. No later step can change those.
fn key_at(time: Time, [cell, _]: Run, places: Option<&Places>, columns: usize) -> Result<String> {
    let when = if time.micros() % MINUTE == 0 { "%Y%m%dT%H%M" } else { "%Y%m%dT%H%M%S" }.parse::<Format>()?.write(time);
    let signed = |degrees: f64, [above, below]: [char; 2]| {
        format!("{:.2}{}", degrees.abs(), if degrees <= -0.005 { below } else { above })
    };
    Ok(match places.map(|places| places.at(cell as usize)) {
        Some([latitude, longitude]) => {
            format!("{when}_{}_{}", signed(latitude, ['N', 'S']), signed(turned(longitude), ['E', 'W']))
        }
        None => format!("{when}_y{}_x{}", cell as usize / columns, cell as usize % columns),
    })
}

/// One event for each label. Its key is its entry in `numbers`, or else its first time and place.
pub fn events(found: Labelling, numbers: Option<&[i64]>) -> Result<Vec<Event>> {
    let lacks_times = || {
        error!("`{}` does not hold times", found.frame.time).help("it needs units such as \"hours since 2020-01-01\"")
    };
    let times = found.frame.times()?.ok_or_else(lacks_times)?;
    let times: Vec<Time> = times
        .scalars()
        .map(|it| if let Scalar::Time(time) = it { Ok(time) } else { Err(lacks_times()) })
        .collect::<Result<_>>()?;
    let mut pieces = vec![Vec::new(); found.count];
    for step in 0..found.steps {
        for (label, piece) in found.objects(step)?.into_iter().filter(|(label, _)| *label > 0) {
            pieces[label as usize - 1].push((step, piece));
        }
    }
    let (places, mut uses) = (Places::of(&found.frame.axes, &found.frame.space)?, HashMap::<String, usize>::new());
    let key = |(nth, own): (usize, &Vec<(usize, Piece)>)| {
        if let Some(numbers) = numbers {
            return Ok(Scalar::Int(numbers[nth]));
        }
        let key = key_at(times[own[0].0], found.runs(own[0].1)?[0], places.as_ref(), found.frame.shape[1])?;
        // On a grid finer than the key's digits, neighbours are numbered.
        let uses = *uses.entry(key.clone()).and_modify(|uses| *uses += 1).or_insert(1);
        Ok(Scalar::Text(if uses == 1 { key } else { format!("{key}_{uses}") }.into()))
    };
    let (keys, lineage) = (pieces.iter().enumerate().map(key).collect::<Result<Vec<Scalar>>>()?, found.lineage()?);
    let catalogue = Arc::new(Catalogue { found, times });
    let event = |((key, mut pieces), labels): ((&Scalar, Vec<_>), [u32; 2])| {
        let relatives = labels.map(|label| Some(keys[(label as usize).checked_sub(1)?].to_string().into()));
        pieces.shrink_to_fit();
        Event::of(key.clone(), Input::Traced(Arc::new(Trace { catalogue: catalogue.clone(), pieces, relatives })))
    };
    Ok(keys.iter().zip(pieces).zip(lineage).map(event).collect())
}
