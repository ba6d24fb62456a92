//! Plain data as bytes, for a process that runs the same build.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use bytemuck::Pod;
use serde::de::{self, DeserializeOwned, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Error, Result, error};

pub fn pack(data: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(data).map_err(Error::new)
}

pub fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|cause| error!("what another process has sent cannot be read: {cause}"))
}

/// Numbers that are packed by one copy of their bytes. In JSON they are a list.
pub struct Numbers<'a, T: Clone>(pub Cow<'a, [T]>);

pub type Packed = Numbers<'static, u8>;

impl<T: Clone> From<Vec<T>> for Numbers<'_, T> {
    fn from(numbers: Vec<T>) -> Self {
        Self(numbers.into())
    }
}

impl<T: Clone> Numbers<'_, T> {
    pub fn into_vec(self) -> Vec<T> {
        self.0.into_owned()
    }
}

impl<T: Pod + Serialize> Serialize for Numbers<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => self.0.serialize(serializer),
            false => serializer.serialize_bytes(bytemuck::cast_slice(&self.0)),
        }
    }
}

struct FromBytes<T>(PhantomData<T>);

impl<T: Pod> Visitor<'_> for FromBytes<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the bytes of numbers")
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Vec<T>, E> {
        Ok(bytemuck::pod_collect_to_vec(bytes))
    }
}

impl<'de, T: Pod + Deserialize<'de>> Deserialize<'de> for Numbers<'_, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match deserializer.is_human_readable() {
            true => Vec::deserialize(deserializer).map(Self::from),
            false => deserializer.deserialize_bytes(FromBytes(PhantomData)).map(Self::from),
        }
    }
}
