//! The part of a write that a fleet's workers do: they encode objects, and put them where no reader looks yet.
//!
//! A worker may be late, or one of two. So it puts only while the write's fence stands, and never over another object.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::draft::Staging;
use super::encoder::{Encoder, object_bytes};
use crate::array::index::Index;
use crate::base::context::room_for;
use crate::base::grants::Access;
use crate::base::lease::Purpose;
use crate::base::packing::{Packed, pack};
use crate::base::{ErrorKind, Result, error, pool};
use crate::cf::Coding;
use crate::exec::Made;
use crate::field::Values;
use crate::repository::Stored;
use crate::storage::Store;
use crate::zarr::control::Expected;
use crate::zarr::{Array, Metadata, json};
use crate::{Reach, Uri};

/// What a worker does with an object.
#[derive(Clone, Serialize, Deserialize)]
pub enum Way {
    /// It only checks the values.
    Check,
    SendBack,
    Place(Staging),
    /// It adds a chunk to a repository. A failed write removes those, so each has a name of its own.
    Deposit(String),
}

impl Way {
    /// If putting waits on a network, the threads that do it. An object is held as values, as cells and encoded.
    pub(super) fn width(&self, store: &dyn Store, object_bytes: usize) -> Option<usize> {
        let waits = store.is_remote() && matches!(self, Self::Place(_) | Self::Deposit(_));
        waits.then(|| (room_for(Purpose::Work) / (3 * object_bytes).max(1)).clamp(1, 4 * pool::threads().max(2)))
    }
}

/// What has become of an object.
#[derive(Serialize, Deserialize)]
pub enum Built {
    /// It is still to be stored. It has no bytes if it is all fill, and is left out.
    Here(Option<Packed>),
    Placed(Expected),
    Deposited(Expected, Stored),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Terms {
    pub(super) keeps_empty: bool,
    /// For each output.
    pub(super) arrays: Vec<ArrayTerms>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ArrayTerms {
    pub path: String,
    pub document: String,
    pub coding: Coding,
    /// The one that grows.
    pub axis: Option<usize>,
    /// By where they start along that axis of the output. Those that also hold stored cells are the submitter's to build.
    pub rows: BTreeMap<usize, Option<Row>>,
}

/// The objects at one position of the axis that grows.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Row {
    pub position: usize,
    pub is_visible: bool,
}

/// The orders of a write's errand.
pub struct Commission {
    pub target: Uri,
    pub reach: Reach,
    pub way: Way,
    pub terms: Terms,
}

/// A commission on a worker's machine.
pub struct Builder {
    store: Arc<dyn Store>,
    way: Way,
    terms: Terms,
    arrays: Vec<Array>,
}

impl Commission {
    pub fn accept(self) -> Result<Builder> {
        let store = self.reach.store(&self.target, Access::Write)?;
        let array = |terms: &ArrayTerms| {
            Array::new(store.clone(), &terms.path, Metadata(json::parse(terms.document.as_bytes())?))
        };
        let arrays = self.terms.arrays.iter().map(array).collect::<Result<_>>()?;
        Ok(Builder { store, way: self.way, terms: self.terms, arrays })
    }
}

impl Builder {
    pub fn width(&self) -> Option<usize> {
        self.way.width(&*self.store, self.arrays.iter().map(object_bytes).max().unwrap_or(0))
    }

    /// `given` are the cells of `block` of an output.
    pub fn build(&self, output: usize, block: &[Index], given: Vec<Values>) -> Result<Made> {
        let (terms, array) = (&self.terms.arrays[output], &self.arrays[output]);
        let first_step = terms.axis.map_or(0, |axis| block[axis].get(0));
        let Some(Some(row)) = terms.rows.get(&first_step) else { return Ok(Made::Cells(given)) };
        let is_dry = matches!(self.way, Way::Check);
        let encoder = Encoder { array, coding: &terms.coding, keeps_empty: self.terms.keeps_empty, is_dry };
        let bytes = match encoder.stored_form_of_all(given[0].clone()) {
            // The submitter can name the input that has the value at fault.
            Err(refusal) if refusal.kind() == ErrorKind::Failed => return Ok(Made::Cells(given)),
            bytes => bytes?,
        };
        let mut position = Vec::from_iter(block.iter().zip(&array.object_shape).map(|(index, len)| index.get(0) / len));
        terms.axis.iter().for_each(|&axis| position[axis] = row.position);
        let built = match (bytes, &self.way) {
            (Some(bytes), Way::Place(staging)) => {
                self.place(staging, &staging.key_for(array.key(&position), row.is_visible), bytes)?
            }
            (Some(bytes), Way::Deposit(_)) => {
                Built::Deposited(Expected::of(Some(&bytes)), Stored::put(&*self.store, bytes)?)
            }
            (bytes, _) => Built::Here(bytes.map(Packed::from)),
        };
        Ok(Made::Report(pack(&built)?.into()))
    }

    fn place(&self, staging: &Staging, key: &str, bytes: Vec<u8>) -> Result<Built> {
        if self.store.stat(&staging.fence())?.is_none() {
            let cause = error!("the write to {} has ended, or this machine does not see that store", self.store.uri());
            return Err(cause.of_kind(ErrorKind::Absent));
        }
        let bytes = bytes::Bytes::from(bytes);
        Ok(match self.store.create(key, bytes.clone())? || self.store.get(key)?.as_ref() == Some(&bytes) {
            true => Built::Placed(Expected::of(Some(&bytes))),
            false => Built::Here(Some(bytes.to_vec().into())),
        })
    }

    /// Call this before any report is sent.
    pub fn flush(&self) -> Result<()> {
        self.store.flush()
    }
}

impl Built {
    pub(super) fn sum(&self) -> Expected {
        match self {
            Self::Here(bytes) => Expected::of(bytes.as_ref().map(|bytes| &*bytes.0)),
            Self::Placed(sum) | Self::Deposited(sum, _) => *sum,
        }
    }
}
