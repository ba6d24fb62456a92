//! A stage's units, as the submitter sends them and takes their results.

use serde_json::{Value, json};

use super::order::{Answer, Unit};
use super::pieces::{Piece, Pieces, Place};
use crate::array::index::Index;
use crate::base::packing::Packed;
use crate::base::{Error, ErrorKind, Result, error, log};
use crate::fleet::driver::{Left, Work};

pub struct Collection<'a> {
    /// Any of them, but for its blocks.
    pub unit: Unit,
    pub secrets: &'a dyn Fn() -> Result<Value>,
    pub pieces: Pieces<'a>,
    pub take: &'a mut dyn FnMut(Vec<Packed>) -> Result<()>,
    /// Fails if the failure of this block is no fault of its worker.
    pub examine: &'a dyn Fn(usize) -> Result<()>,
    /// Hears of each number of blocks that are newly done.
    pub progress: &'a dyn Fn(usize),
    /// Whether it has failed in a way that the same command would again.
    pub is_hopeless: bool,
}

impl Collection<'_> {
    pub fn take_due(&mut self) -> Result<()> {
        let taken = self.pieces.take_due(|Piece { blocks, warnings }| {
            warnings.into_iter().for_each(log::warn_in_words);
            (self.take)(blocks)
        });
        self.judged(taken)
    }

    fn judged<T>(&mut self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|failure| self.is_hopeless = failure.kind() != ErrorKind::Stopped)
    }

    /// Gives the cause, if another try may succeed.
    fn weigh(&self, failure: Error, block: usize) -> Result<String> {
        if failure.kind() != ErrorKind::Stopped {
            (self.examine)(block)?;
        }
        match failure.kind() {
            ErrorKind::Failed | ErrorKind::Stopped => Ok(failure.to_string()),
            ErrorKind::Absent => Err(failure.within("on a worker").help("workers must see each file at the same path")),
            _ => Err(failure.within("on a worker")),
        }
    }
}

impl Work for Collection<'_> {
    fn units(&mut self, lots: &[&Index]) -> Result<(Vec<Value>, Value)> {
        let unit = |lot: &&Index| {
            self.unit.blocks = lot.bounds();
            json!(self.unit)
        };
        Ok((lots.iter().map(unit).collect(), (self.secrets)()?))
    }

    fn settle(&mut self, lot: &Index, answer: Option<Value>) -> Result<Left> {
        let blocks = lot.bounds();
        let answer = answer.and_then(|answer| serde_json::from_value::<Answer>(answer).ok());
        match &answer {
            Some(answer) => self.pieces.note(answer.pieces.iter().map(|piece| Place::new(blocks.start, piece))),
            None => self.pieces.find(Some(blocks.start))?,
        }
        let missing = self.pieces.missing(std::slice::from_ref(&blocks));
        let next = missing.first().map_or(blocks.end, |missing| missing.start);
        (self.progress)(next - blocks.start);
        let failure = answer.and_then(|answer| answer.failure).filter(|_| next < blocks.end);
        let cause = failure.map(|failure| self.weigh(failure.into(), next)).transpose();
        let cause = self.judged(cause)?;
        self.take_due()?;
        Ok(Left { items: Index::Span(next..blocks.end), cause })
    }

    fn give_up(&mut self, items: &Index, failure: Error) -> Result<()> {
        let help =
            "if it ran out of memory or time, give workers more with --fleet, or make units smaller with --units";
        Err(error!("block {} of a stage is not done: {failure}", items.get(0)).help(help))
    }

    fn keeps_answers(&self) -> bool {
        false
    }
}
