//! The fields of some files as arrays, in which each field is a chunk.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::axes::Axes;
use super::grid::Grid;
use super::kinds::{self, Kind};
use super::messages::Field;
use super::names::value_of;
use super::places::Places;
use super::{File, values};
use crate::base::{Result, Within, bail, error};
use crate::field::Attr;
use crate::raw::{Chunk, ChunkSource, MOST_MEMBERS, RawAttrs, RawGroup, RawVariable, Stored, attrs_of};

/// Files that are meant to go together have a few.
const MOST_GRIDS: usize = 64;

struct Messages {
    files: Arc<[File]>,
    /// By position along the axes before the grid's.
    fields: HashMap<Vec<usize>, Vec<Field>>,
    shape: Vec<usize>,
}

impl Messages {
    fn at(&self, position: &[usize]) -> &[Field] {
        self.fields.get(&position[..self.shape.len()]).map_or(&[], Vec::as_slice)
    }

    fn place_of(&self, field: &Field) -> String {
        let (file, offset) = field.origin;
        let of_file = if self.files.len() > 1 { format!(" of {}", self.files[file].uri) } else { String::new() };
        format!("the message at byte {offset}{of_file}")
    }

    fn unpack(&self, field: &Field) -> Result<Vec<u8>> {
        values::unpack(&*self.files[field.origin.0].bytes, field).within(|| self.place_of(field))
    }
}

impl ChunkSource for Messages {
    fn read(&self, position: &[usize]) -> Result<Chunk> {
        let [first, repeats @ ..] = self.at(position) else { return Ok(Chunk::Filled(f32::NAN.to_ne_bytes().into())) };
        let cells = self.unpack(first)?;
        for repeat in repeats {
            if self.unpack(repeat)? != cells {
                let error = error!(
                    "{} and {} differ, and are for one time and level",
                    self.place_of(first),
                    self.place_of(repeat)
                );
                return Err(error.help("pick one of them with filter_by_keys, or leave out a file"));
            }
        }
        Ok(Chunk::Plain(cells))
    }

    fn is_remote(&self) -> bool {
        self.files.iter().any(|file| file.bytes.is_remote())
    }

    fn prefetch(&self, positions: &[Vec<usize>]) {
        let mut by_file = HashMap::<usize, Vec<_>>::new();
        for field in positions.iter().flat_map(|position| self.at(position)) {
            let (own, lent) = field.packed.ranges();
            by_file.entry(field.origin.0).or_default().extend([own].into_iter().chain(lent));
        }
        by_file.into_iter().for_each(|(file, ranges)| self.files[file].bytes.prefetch(ranges));
    }

    fn stored_bytes(&self, position: &[usize]) -> Result<Option<u64>> {
        Ok(Some(self.at(position).iter().map(|field| field.packed.ranges().0).map(|own| own.end - own.start).sum()))
    }

    fn occupied(&self, axis: usize) -> Option<Vec<bool>> {
        let mut occupied = vec![false; *self.shape.get(axis)?];
        self.fields.keys().for_each(|position| occupied[position[axis]] = true);
        Some(occupied)
    }
}

fn attrs_for(field: &Field) -> RawAttrs {
    let product = &field.product;
    let parameter = &product.parameter;
    let is_probability = product.is_bare_probability();
    let text = |text: &str| Some(Attr::from(text));
    let all = [
        ("long_name", parameter.long_name.and_then(text)),
        ("units", if is_probability { text("%") } else { parameter.units.and_then(text) }),
        ("standard_name", parameter.standard_name.filter(|_| !is_probability).and_then(text)),
        ("GRIB_paramId", Some(Attr::Int(parameter.id))),
        ("GRIB_shortName", text(&parameter.short_name)),
        ("GRIB_cfVarName", text(&parameter.variable)),
        ("GRIB_typeOfLevel", text(&product.level_type)),
        ("GRIB_stepType", text(&product.step_type)),
        ("GRIB_dataType", product.described.data_type.and_then(text)),
        ("GRIB_variant", text(&product.described.variant).filter(|_| !product.described.variant.is_empty())),
        ("GRIB_gridType", text(field.grid.kind)),
        ("GRIB_uvRelativeToGrid", Some(Attr::Int(field.has_winds_along_grid.into()))),
    ];
    attrs_of(all.into_iter().filter_map(|(name, value)| Some((name, value?))))
}

fn variable(kind: &Kind, nth: usize, axes: &Axes, places: &Places, files: &Arc<[File]>) -> RawVariable {
    let first = kind.members[0].0;
    let own = axes.of_variable(nth, first);
    let along: Vec<_> = own.iter().filter(|axis| axis.dimension().is_some()).collect();
    let mut fields = HashMap::<_, Vec<Field>>::new();
    for (field, _) in &kind.members {
        let position: Vec<usize> = along.iter().filter_map(|axis| axis.position(field)).collect();
        fields.entry(position).or_default().push((*field).clone());
    }
    let leading: Vec<(String, usize)> = along.iter().filter_map(|axis| axis.dimension()).collect();
    let others = places.coordinates.iter().map(|coordinate| &*coordinate.name);
    let coordinates: Vec<&str> = own.iter().map(|axis| &*axis.name).chain(["valid_time"]).chain(others).collect();
    let mut attrs = attrs_for(first);
    attrs.extend(attrs_of([("coordinates", Attr::Text(coordinates.join(" ")))]));
    attrs.extend(attrs_of(places.mapping.as_deref().map(|name| ("grid_mapping", name.into()))));
    let shape = leading.iter().map(|(_, len)| *len).collect();
    let leading = leading.iter().map(|(dim, len)| (dim.as_str(), *len, 1));
    let dims: Vec<_> = leading.chain(places.axes.iter().map(|(dim, len)| (dim.as_str(), *len, *len))).collect();
    RawVariable::new(&kind.name, &dims, Stored::F32, attrs, Arc::new(Messages { files: files.clone(), fields, shape }))
}

/// The different grids, and the number of each field's.
fn grids_of(fields: &[Field]) -> Result<(Vec<&Grid>, Vec<usize>)> {
    let mut grids: Vec<&Grid> = Vec::new();
    let mut known = HashMap::new();
    let mut numbers = Vec::new();
    for field in fields {
        let find = || {
            grids.iter().position(|grid| **grid == *field.grid).unwrap_or_else(|| {
                grids.push(&field.grid);
                grids.len() - 1
            })
        };
        numbers.push(*known.entry(Arc::as_ptr(&field.grid)).or_insert_with(find));
        if grids.len() > MOST_GRIDS {
            return Err(error!("the fields lie on more than {MOST_GRIDS} grids").help("pick some with filter_by_keys"));
        }
    }
    Ok((grids, numbers))
}

pub fn group(files: Arc<[File]>, fields: &[Field], by_valid_time: bool) -> Result<RawGroup> {
    let (grids, numbers) = grids_of(fields)?;
    let places = grids.iter().zip(0..).map(|(grid, nth)| Places::of(grid, nth)).collect::<Result<Vec<_>>>()?;
    let mut kinds = kinds::of(fields.iter().zip(numbers));
    if kinds.len() > MOST_MEMBERS {
        bail!("it has more than {MOST_MEMBERS} variables");
    }
    let axes = Axes::of(&kinds, by_valid_time);
    let of_grids = places.iter().flat_map(|places| places.coordinates.iter().cloned());
    let mut variables: Vec<RawVariable> = axes.coordinates().chain(of_grids).collect();
    let mut taken: HashSet<String> = variables.iter().map(|coordinate| coordinate.name.to_string()).collect();
    for kind in &mut kinds {
        while !taken.insert(kind.name.clone()) {
            kind.name.push('_');
        }
    }
    let each = kinds.iter().zip(0..).map(|(kind, nth)| variable(kind, nth, &axes, &places[kind.members[0].1], &files));
    variables.extend(each);
    let stated = |key| Some(Attr::Int(value_of(&fields.first()?.product.described.coded, key)?));
    let origin = [("GRIB_edition", stated("edition")), ("Conventions", Some(crate::cf::CONVENTIONS.into()))];
    let attrs = attrs_of(origin.into_iter().filter_map(|(name, value)| Some((name, value?))));
    Ok(RawGroup { variables, attrs, ..RawGroup::default() })
}
