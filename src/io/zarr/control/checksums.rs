//! What each chunk or shard of an array held when rhain wrote it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::array::index::{cells, unravel};
use crate::base::{ErrorKind, Result, budget, error};
use crate::zarr::Metadata;

/// Four bytes for one object: a CRC-32, or one of three small numbers, which no sum is allowed to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable, Serialize, Deserialize)]
#[repr(transparent)]
pub struct Expected(u32);

impl Expected {
    pub const UNKNOWN: Self = Self(0);
    /// It was left out, being all fill.
    const ABSENT: Self = Self(1);
    /// Another program may have rewritten it.
    const PRESENT: Self = Self(2);

    pub fn of(bytes: Option<&[u8]>) -> Self {
        Self::of_sum(bytes.map(libdeflater::crc32))
    }

    pub(super) fn of_sum(sum: Option<u32>) -> Self {
        sum.map_or(Self::ABSENT, |sum| Self(sum.max(Self::PRESENT.0 + 1)))
    }

    /// Whether only one content meets it.
    pub fn is_exact(self) -> bool {
        self != Self::UNKNOWN && self != Self::PRESENT
    }

    pub fn is_absent(self) -> bool {
        self == Self::ABSENT
    }

    pub fn check_presence(self, is_present: bool) -> Result<()> {
        match self {
            Self::UNKNOWN => Ok(()),
            _ if is_present != self.is_absent() => Ok(()),
            Self::ABSENT => Err(error!("it was not there when the checksums were taken").of_kind(ErrorKind::Damaged)),
            _ => Err(error!("it is missing").of_kind(ErrorKind::Damaged)),
        }
    }

    pub fn check(self, bytes: Option<&[u8]>) -> Result<()> {
        self.check_presence(bytes.is_some())?;
        if self.is_exact() && self != Self::of(bytes) {
            return Err(error!("it is not what was written: its checksum differs").of_kind(ErrorKind::Damaged));
        }
        Ok(())
    }

    fn weakened(self) -> Self {
        if self == Self::UNKNOWN || self == Self::ABSENT { Self::UNKNOWN } else { Self::PRESENT }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Checksums {
    /// The CRC-32 of the array's document.
    pub(super) document: u32,
    shape: Vec<usize>,
    object_shape: Vec<usize>,
    /// The objects along each axis.
    counts: Vec<usize>,
    /// In C order.
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    objects: Vec<Expected>,
}

fn to_base64<S: Serializer>(objects: &[Expected], output: S) -> Result<S::Ok, S::Error> {
    let bytes: Vec<u8> = objects.iter().flat_map(|object| object.0.to_le_bytes()).collect();
    output.serialize_str(&BASE64_STANDARD.encode(bytes))
}

fn from_base64<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Expected>, D::Error> {
    let bytes = BASE64_STANDARD.decode(String::deserialize(input)?).map_err(de::Error::custom)?;
    Ok(bytes.as_chunks().0.iter().map(|four| Expected(u32::from_le_bytes(*four))).collect())
}

impl Checksums {
    pub(super) fn unknown(counts: Vec<usize>) -> Result<Self> {
        budget::reserve(cells(&counts).saturating_mul(size_of::<Expected>()))?;
        Ok(Self { objects: vec![Expected::UNKNOWN; cells(&counts)], counts, ..Self::default() })
    }

    /// For the array that `metadata` describes, with what `earlier` knows of the objects that both have.
    pub fn new(metadata: &Metadata, earlier: Option<&Self>) -> Result<Self> {
        let mut new = Self {
            document: metadata.checksum(),
            shape: metadata.shape()?,
            object_shape: metadata.object_shape()?,
            ..Self::unknown(metadata.counts()?)?
        };
        match earlier {
            None => {}
            Some(earlier) if earlier.counts.get(1..) == new.counts.get(1..) => {
                new.objects.iter_mut().zip(&earlier.objects).for_each(|(new, old)| *new = *old);
            }
            Some(earlier) => {
                for (nth, object) in new.objects.iter_mut().enumerate() {
                    *object = earlier.get(&unravel(nth, &new.counts));
                }
            }
        }
        Ok(new)
    }

    fn offset(&self, position: &[usize]) -> Option<usize> {
        let step = |offset: usize, (at, count): (&usize, &usize)| {
            offset.checked_mul(*count)?.checked_add(*at).filter(|_| at < count)
        };
        position.iter().zip(&self.counts).try_fold(0, step).filter(|_| position.len() == self.counts.len())
    }

    pub fn get(&self, position: &[usize]) -> Expected {
        self.offset(position).and_then(|offset| self.objects.get(offset)).copied().unwrap_or(Expected::UNKNOWN)
    }

    pub fn set(&mut self, position: &[usize], expected: Expected) {
        if let Some(object) = self.offset(position).and_then(|offset| self.objects.get_mut(offset)) {
            *object = expected;
        }
    }

    pub fn are_exact(&self) -> bool {
        self.objects.iter().all(|object| object.is_exact())
    }

    /// Whether no other program has touched the array's document since.
    pub fn are_for(&self, metadata: &Metadata) -> bool {
        self.document == metadata.checksum()
    }

    /// What still holds of the array as it is now. An append by another program leaves full chunks alone, and a change
    /// of attributes leaves all. `None` if that program has made the array anew, smaller or with other chunks.
    pub fn surviving(&self, metadata: &Metadata) -> Result<Option<Self>> {
        if self.are_for(metadata) {
            return Self::new(metadata, Some(self)).map(Some);
        }
        let shape = metadata.shape()?;
        let has_shrunk = shape.len() != self.shape.len() || shape.iter().zip(&self.shape).any(|(now, then)| now < then);
        if has_shrunk || metadata.object_shape()? != self.object_shape {
            return Ok(None);
        }
        let grown: Vec<usize> = (0..shape.len()).filter(|&axis| shape[axis] > self.shape[axis]).collect();
        let was_full = |position: &[usize], axis: usize| position[axis] < self.shape[axis] / self.object_shape[axis];
        let mut surviving = Self::new(metadata, Some(self))?;
        for (nth, object) in surviving.objects.iter_mut().enumerate() {
            let position = unravel(nth, &surviving.counts);
            if !grown.iter().all(|&axis| was_full(&position, axis)) {
                *object = object.weakened();
            }
        }
        Ok(Some(surviving))
    }
}
