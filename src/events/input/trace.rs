//! Events whose masks are labelled objects, or discs round the points of a track.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::disc::Disc;
use super::mask::{CENTRES, STEP_SECONDS, TIME_STEP};
use super::sketch;
use crate::array::time::{SECOND, Time, format_duration};
use crate::base::{Result, digest, error};
use crate::events::config::{MERGED_INTO, SPLIT_FROM, TRUNCATED};
use crate::field::geo::Places;
use crate::field::objects::{Frame, Labelling, Piece, Run};
use crate::field::{Attr, Attrs, Dataset};

/// What tells the cells of a catalogue's patches.
pub enum Painter {
    Labels(Box<Labelling>),
    Discs(Places),
}

/// The record in which events were found.
pub struct Catalogue {
    pub frame: Frame,
    pub times: Vec<Time>,
    /// The usual microseconds between them.
    pub time_step: Option<i64>,
    /// The microseconds that each lasts, where they differ.
    pub step_lengths: Option<Vec<Option<i64>>>,
    pub painter: Painter,
    /// Whether a row tells where the record cuts its event short, and so changes when that does.
    pub marks_truncation: bool,
}

/// Some cells of one step.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Patch {
    Object(Piece),
    Disc(Disc),
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Outline {
    /// With their steps, in order.
    pub patches: Vec<(usize, Patch)>,
    /// The keys of the events that it split from and merged into.
    pub relatives: [Option<String>; 2],
    /// Whether it may have begun before its first step, and whether it may have gone on after its last.
    pub truncated: [bool; 2],
    /// Whether it is out of view at some step between those, or reaches beyond the grid.
    pub is_partly_seen: bool,
}

pub struct Trace {
    pub catalogue: Arc<Catalogue>,
    pub outline: Outline,
}

impl std::fmt::Debug for Trace {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} objects", self.outline.patches.len())
    }
}

impl Catalogue {
    pub fn runs(&self, patches: &[(usize, Patch)]) -> Result<Vec<Run>> {
        let runs = |(_, patch): &(usize, Patch)| match (patch, &self.painter) {
            (Patch::Object(piece), Painter::Labels(found)) => found.runs(*piece),
            (Patch::Disc(disc), Painter::Discs(places)) => Ok(disc.runs(places)),
            _ => Err(error!("internal error: a trace is of another catalogue")),
        };
        Ok(patches.iter().map(runs).collect::<Result<Vec<_>>>()?.concat())
    }
}

impl Outline {
    /// The patches of each of its steps.
    pub fn steps(&self) -> impl DoubleEndedIterator<Item = &[(usize, Patch)]> {
        self.patches.chunk_by(|a, b| a.0 == b.0)
    }

    pub fn is_cut(&self) -> bool {
        self.is_partly_seen || self.truncated.contains(&true)
    }

    fn truncation(&self) -> &'static str {
        match self.truncated {
            [false, false] if self.is_partly_seen => "partly",
            [false, false] => "no",
            [true, false] => "start",
            [false, true] => "end",
            [true, true] => "both",
        }
    }

    /// Those of its discs.
    fn centres(&self) -> Vec<[f64; 2]> {
        let centre = |(_, patch): &(usize, Patch)| if let Patch::Disc(disc) = patch { Some(disc.centre) } else { None };
        self.patches.iter().filter_map(centre).collect()
    }
}

impl Trace {
    pub fn frame(&self) -> &Frame {
        &self.catalogue.frame
    }

    /// Its times, and the usual distance between those of the record.
    pub fn times(&self) -> (Vec<Time>, Option<i64>) {
        (self.outline.steps().map(|same| self.catalogue.times[same[0].0]).collect(), self.catalogue.time_step)
    }

    fn step_seconds(&self) -> Option<Vec<f64>> {
        let lengths = self.catalogue.step_lengths.as_ref()?;
        Some(self.outline.steps().map(|same| lengths[same[0].0].unwrap_or(0) as f64 / SECOND as f64).collect())
    }

    /// All that the mask tells besides its cells.
    fn attrs(&self) -> Attrs {
        let [from, into] = self.outline.relatives.clone();
        let told = [
            (TIME_STEP, self.catalogue.time_step.map(format_duration)),
            (SPLIT_FROM, from),
            (MERGED_INTO, into),
            (TRUNCATED, Some(self.outline.truncation().to_owned())),
        ];
        let mut attrs: Attrs =
            told.into_iter().filter_map(|(name, text)| Some((name.to_owned(), Attr::Text(text?)))).collect();
        if let Some(seconds) = self.step_seconds() {
            attrs.insert(STEP_SECONDS.to_owned(), Attr::List(seconds.into_iter().map(Attr::Float).collect()));
        }
        let centres = self.outline.centres();
        for (axis, name) in CENTRES.into_iter().enumerate().filter(|_| !centres.is_empty()) {
            attrs.insert(name.to_owned(), Attr::List(centres.iter().map(|centre| Attr::Float(centre[axis])).collect()));
        }
        attrs
    }

    pub fn dataset(&self) -> Result<Dataset> {
        let catalogue = self.catalogue.clone();
        let steps: Vec<Vec<(usize, Patch)>> = self.outline.steps().map(<[_]>::to_vec).collect();
        sketch::dataset(self.frame(), &self.times().0, self.attrs(), move |nth: usize| catalogue.runs(&steps[nth]))
    }

    /// Changes with anything that changes the mask.
    pub fn fingerprint(&self) -> Result<String> {
        let Self { catalogue, outline } = self;
        let mut whole = format!("{:?} {:?} {:?}", outline.relatives, catalogue.frame.shape, catalogue.time_step);
        if catalogue.marks_truncation {
            whole += outline.truncation();
        }
        whole.extend(self.step_seconds().map(|seconds| format!("{seconds:?}")));
        whole.extend(outline.centres().iter().map(|centre| format!("{centre:?}")));
        for patch in outline.patches.chunks(1) {
            let time = catalogue.times[patch[0].0].micros();
            whole = digest([whole.as_str(), &format!("{time} {:?}", catalogue.runs(patch)?)]);
        }
        Ok(whole)
    }
}
