//! Events whose masks are labelled objects.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::mask::TIME_STEP;
use super::sketch;
use crate::array::time::{Time, format_duration};
use crate::base::{Result, digest};
use crate::events::config::{MERGED_INTO, SPLIT_FROM};
use crate::field::objects::{Frame, Labelling, Piece};
use crate::field::{Attr, Dataset};

pub struct Catalogue {
    pub found: Labelling,
    pub times: Vec<Time>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Outline {
    /// Its objects, with their steps, in order.
    pub pieces: Vec<(usize, Piece)>,
    /// The keys of the events that it split from and merged into.
    pub relatives: [Option<String>; 2],
}

pub struct Trace {
    pub catalogue: Arc<Catalogue>,
    pub outline: Outline,
}

impl std::fmt::Debug for Trace {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} objects", self.outline.pieces.len())
    }
}

impl Trace {
    pub fn frame(&self) -> &Frame {
        &self.catalogue.found.frame
    }

    fn steps(&self) -> impl Iterator<Item = &[(usize, Piece)]> {
        self.outline.pieces.chunk_by(|a, b| a.0 == b.0)
    }

    /// Its times, and the usual distance between those of the record.
    pub fn times(&self) -> (Vec<Time>, Option<i64>) {
        (self.steps().map(|same| self.catalogue.times[same[0].0]).collect(), self.catalogue.found.time_step)
    }

    pub fn dataset(&self) -> Result<Dataset> {
        let (times, step) = self.times();
        let catalogue = self.catalogue.clone();
        let steps: Vec<Vec<Piece>> = self.steps().map(|same| same.iter().map(|(_, piece)| *piece).collect()).collect();
        let runs = move |nth: usize| {
            Ok(steps[nth].iter().map(|piece| catalogue.found.runs(*piece)).collect::<Result<Vec<_>>>()?.concat())
        };
        let [from, into] = self.outline.relatives.clone();
        let told = [(TIME_STEP, step.map(format_duration)), (SPLIT_FROM, from), (MERGED_INTO, into)];
        let attrs = told.into_iter().filter_map(|(name, text)| Some((name.to_owned(), Attr::Text(text?)))).collect();
        sketch::dataset(self.frame(), &times, attrs, runs)
    }

    /// Changes with anything that changes the mask.
    pub fn fingerprint(&self) -> Result<String> {
        let Catalogue { found, times } = &*self.catalogue;
        let mut whole = format!("{:?} {:?} {:?}", self.outline.relatives, self.frame().shape, self.times().1);
        for (step, piece) in &self.outline.pieces {
            whole = digest([whole.as_str(), &format!("{} {:?}", times[*step].micros(), found.runs(*piece)?)]);
        }
        Ok(whole)
    }
}
