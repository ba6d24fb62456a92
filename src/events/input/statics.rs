//! An event's static fields, on the mask's axes. Each is opened when something first needs it.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use rhai::{Dynamic, Map};

use super::event::Event;
use super::mask::Mask;
use super::sources::Sources;
use crate::array::time::DatePart;
use crate::base::{Result, Within, error, listing, unknown};
use crate::events::config::AREAS;
use crate::field::select::{Method, positions};
use crate::field::{Dataset, Field, Labelled, Name, Values, align};
use crate::script::Data;
use crate::script::convert::IntoScript;

pub struct Statics<'a> {
    event: &'a Event,
    sources: &'a Sources<'a>,
    mask: Rc<Mask>,
    maps: RefCell<HashMap<String, Rc<StaticMap>>>,
    for_hooks: OnceCell<Dynamic>,
}

/// A static field with one value for each of the mask's cells.
pub struct StaticMap {
    pub field: Field,
    pub cells: Vec<f64>,
}

/// The one field on `space` that a file holds beside such things as a `crs`, or else all of it.
pub fn field_if_single(file: Dataset, space: &[Name]) -> Data {
    let is_map = |field: &Field| space.iter().any(|dim| field.variable.has_dim(dim)) && !file.is_auxiliary(field);
    match &file.fields().map(|(_, field)| field).filter(is_map).collect::<Vec<_>>()[..] {
        [only] => Data::Field(only.clone()),
        _ => Data::Dataset(file),
    }
}

/// Without its axes of one label, such as the lone time that archives give their constants.
pub fn squeezed<T: Labelled>(data: T, space: &[Name], time: &str) -> Result<T> {
    let is_lone = |(dim, len): &(Name, usize)| *len == 1 && **dim != *"month" && !space.contains(dim);
    let maps = data.sizes().into_iter().filter(is_lone).try_fold(data, |data, (dim, _)| data.at(&dim, 0))?;
    if maps.sizes().contains_key(time) || !maps.coords().contains_key(time) {
        return Ok(maps);
    }
    let mut coords = (**maps.coords()).clone();
    coords.shift_remove(time);
    maps.with_coords(coords)
}

impl<'a> Statics<'a> {
    pub fn new(event: &'a Event, sources: &'a Sources<'a>, mask: Rc<Mask>) -> Self {
        Self { event, sources, mask, maps: RefCell::default(), for_hooks: OnceCell::new() }
    }

    pub fn has(&self, name: &str) -> bool {
        self.event.statics.contains_key(name)
    }

    /// Gives `read` the static `name`.
    fn with<T>(&self, name: &str, read: impl FnOnce(Data) -> Result<T>) -> Result<T> {
        let Some(input) = self.event.statics.get(name) else {
            let error = error!("the event has no static `{name}`, only ({})", listing(self.event.statics.keys()));
            let default = match name {
                "ais_mask" => "; `mask: ais`, which is zagg's default, and landfall need it",
                AREAS => ", where it may be `auto`",
                _ => "",
            };
            return Err(
                error.help(format_args!("add it to the event's static_uris or the config's static_data{default}"))
            );
        };
        let open = || {
            let file = align::cut(&self.mask.field, &self.sources.static_file(self.event, input)?, &self.mask.space)?;
            read(field_if_single(file, &self.mask.space))
        };
        open().within(|| input).within(|| format!("static `{name}`"))
    }

    pub fn map(&self, name: &str) -> Result<Rc<StaticMap>> {
        if let Some(map) = self.maps.borrow().get(name) {
            return Ok(map.clone());
        }
        let map = Rc::new(self.with(name, |data| {
            let field = match data {
                Data::Field(field) => field,
                Data::Dataset(file) => {
                    file.field(name).within(|| "it does not hold just one field on the mask's grid")?
                }
            };
            let field = self.mask.fit_map(&field)?.loaded()?;
            Ok(StaticMap { cells: field.values()?.to_f64()?, field })
        })?);
        self.maps.borrow_mut().insert(name.to_owned(), map.clone());
        Ok(map)
    }

    /// The climatology of `of` at each of the mask's steps. `rivals` are variables that it might be meant for instead.
    pub fn normals(&self, of: &Field, variable: &str, rivals: &[&str]) -> Result<Field> {
        self.with("climatology", |data| {
            let normals = match data {
                Data::Dataset(file) => file.field(variable)?,
                Data::Field(only) => match only.name() {
                    Some(name) if name != variable && rivals.contains(&name) => {
                        return Err(unknown("variable", variable, [name]));
                    }
                    _ => only,
                },
            };
            let normals = normals.in_units_of(of)?;
            let months = Values::vector(self.mask.times.iter().map(|time| time.part(DatePart::Month)).collect());
            normals.size_of("month")?;
            let labels = normals.labels("month").ok_or_else(|| error!("`month` needs a coordinate of 1 to 12"))?;
            let by_step = normals.take("month", &positions("month", labels, &months, Method::Exact)?)?;
            let mut coords = (**by_step.coords()).clone();
            coords.retain(|name, coord| !coord.has_dim("month") && *name != self.mask.time);
            by_step.with_coords(coords)?.rename_axis("month", &self.mask.time)
        })
    }

    /// All of them, by name. Maps are in memory, and the rest lazy.
    pub fn for_hooks(&self) -> Result<Dynamic> {
        if let Some(all) = self.for_hooks.get() {
            return Ok(all.clone());
        }
        let shown = |data| match data {
            Data::Field(field) if field.data().cells() <= self.mask.cells() => {
                Ok(squeezed(field, &self.mask.space, &self.mask.time)?.loaded()?.into_script())
            }
            other => Ok(other.into_script()),
        };
        let mut all = Map::new();
        for name in self.event.statics.keys() {
            all.insert((**name).into(), self.with(name, shown)?);
        }
        Ok(self.for_hooks.get_or_init(|| all.into()).clone())
    }
}
