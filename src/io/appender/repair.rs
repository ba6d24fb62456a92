//! What a repair needs of a store: where it is damaged, and a way to put back what its steps do not bring.

use std::ops::Range;

use super::encoder::Encoder;
use super::{Cube, verify};
use crate::array::index::Index;
use crate::base::{Result, Within, error};
use crate::cf::Coding;
use crate::field::{DType, Name, Values, Variable};
use crate::zarr::control::Expected;
use crate::zarr::{Array, key};

/// An array with a chunk that is lost, or is not what was written.
pub struct Damage {
    pub group: String,
    pub name: String,
    pub dims: Vec<Name>,
    /// The cells of each such chunk.
    pub places: Vec<Vec<Range<usize>>>,
}

impl Cube {
    /// Reads every chunk.
    pub fn damage(&self) -> Result<Vec<Damage>> {
        let snapshot = self.state()?.0.snapshot()?;
        let mut found = Vec::new();
        for (path, metadata) in snapshot.hierarchy.descendants("")?.iter().filter(|(_, node)| node.is_array()) {
            let (shape, object_shape) = (metadata.shape()?, metadata.object_shape()?);
            let cells_at = |position: Vec<usize>| {
                let along = |(axis, at): (usize, usize)| {
                    at * object_shape[axis]..shape[axis].min((at + 1) * object_shape[axis])
                };
                Vec::from_iter(position.into_iter().enumerate().map(along))
            };
            let places = Vec::from_iter(verify::faulty_objects(&snapshot, path, metadata)?.into_iter().map(cells_at));
            let (group, name) = path.rsplit_once('/').unwrap_or(("", path));
            let damage = Damage { group: group.to_owned(), name: name.to_owned(), dims: metadata.dims()?, places };
            found.extend(Some(damage).filter(|damage| !damage.places.is_empty()));
        }
        Ok(found)
    }

    /// The same as [`Self::restore`], for the labels of steps that are these `times`.
    pub fn restore_times(&self, damage: &Damage, times: Vec<i64>) -> Result<()> {
        self.restore_with(damage, |coding| {
            let DType::Time(calendar) = coding.dtype() else { return Err(error!("its labels are not times")) };
            Ok(Values::times(&[times.len()], times, calendar))
        })
    }

    /// Puts the damaged chunks back, from what the whole array is thought to have held. Each must meet its checksum, so
    /// this changes nothing that a reader has seen.
    pub fn restore(&self, damage: &Damage, variable: &Variable) -> Result<()> {
        self.restore_with(damage, |_| variable.arranged(damage.dims.clone())?.data.load())
    }

    fn restore_with(&self, damage: &Damage, values: impl FnOnce(&Coding) -> Result<Values>) -> Result<()> {
        let path = key(&damage.group, &damage.name);
        let restore = || {
            let differs =
                || error!("what it held cannot be made again").help("restore it from a copy, or write a new store");
            let (hierarchy, None) = self.state()? else { return Err(differs()) };
            let snapshot = hierarchy.snapshot()?;
            let metadata = hierarchy.node(&path)?.ok_or_else(differs)?;
            let array = Array::new(self.store.clone(), &path, metadata.clone())?;
            let coding = Coding::declared(array.stored(), &array.attrs())?;
            let values = values(&coding)?;
            let recorded = snapshot.head.checksums.get(&path).ok_or_else(differs)?;
            let sums = recorded.surviving(&metadata)?.ok_or_else(differs)?;
            if values.shape() != metadata.shape()? {
                return Err(differs());
            }
            for place in &damage.places {
                let position =
                    Vec::from_iter(place.iter().zip(&array.object_shape).map(|(cells, len)| cells.start / len));
                let expected = sums.get(&position);
                let encoder =
                    Encoder { array: &array, coding: &coding, keeps_empty: !expected.is_absent(), is_dry: false };
                let bytes =
                    encoder.stored_form_of_all(values.take(&Vec::from_iter(place.iter().cloned().map(Index::Span))))?;
                if Expected::of(bytes.as_deref()) != expected {
                    return Err(differs());
                }
                let Some(claim) = &self.claim else { continue };
                claim.check()?;
                let key = array.key(&position);
                bytes.map_or_else(|| self.store.delete(&key), |bytes| self.store.put(&key, bytes.into()))?;
            }
            self.store.flush()
        };
        restore().within(|| format!("{}: the damaged array /{path}", self.store.uri()))
    }
}
