//! An event under one footprint, with its files open and checked, and a lazy field for each thing that is read.

use std::cell::OnceCell;
use std::rc::Rc;

use rhai::Dynamic;

use super::gradient::Gradient;
use crate::array::index::Index;
use crate::base::budget::Limits;
use crate::base::{ErrorKind, Result, Within, bail, error, listing, log};
use crate::events::config::{AREAS, Capability, Config, Group, Region, Spatial, Spec};
use crate::events::input::{Assembly, Event, Footprint, Mask, OnMask, Records, Statics, Weights, weights_of};
use crate::field::compute::binary;
use crate::field::geo::Places;
use crate::field::{DType, Dataset, Field, Labelled, Scalar, Sizes, align, units};
use crate::kernel::Binary;
use crate::script::convert::{FromScript, IntoScript, peek};
use crate::script::{Hook, Host};

/// A variable, or its anomaly, which one or more attributes read.
pub struct Quantity {
    /// On the mask's steps, any levels, and the mask's rows and columns.
    pub field: Field,
    /// Which of the group's.
    pub specs: Vec<usize>,
}

/// A collection that is read.
pub struct Opening {
    /// Which of the config's.
    pub collection: usize,
    /// On the mask's axes.
    pub dataset: Dataset,
    /// On all steps of the granules, and where in that the mask's steps are.
    pub assembly: Assembly,
    pub steps: Index,
    /// A lazy field that a script made is its work too, and so has a budget.
    pub limits: Option<Limits>,
}

impl Opening {
    fn of(records: &Records, event: &Event, nth: usize, mask: &Mask) -> Result<Self> {
        let sources = records.sources;
        let config = sources.config;
        let collection = &config.collections[nth];
        let Some(inputs) = event.granules_of(&collection.name) else {
            let error = error!(
                "the event does not have it, only ({})",
                listing(event.collections.iter().map(|(name, _)| name))
            );
            return Err(error.help("add it to the event's collection_uris, or give the collection `uris`"));
        };
        if inputs.is_empty() && !collection.uris.is_empty() {
            return Err(error!("no granule holds its steps").of_kind(ErrorKind::NoData));
        }
        let granules = sources.granules(event, collection, inputs)?;
        let record = records.whole(nth).transpose()?;
        let OnMask { dataset, assembly, steps } = match record {
            Some(record) => {
                sources.expanded(event, inputs)?.iter().try_for_each(|input| record.check_holds(input))?;
                record.around(collection, mask)?.on_mask(mask, &granules)?
            }
            None => records.shared.for_event(collection, &granules, mask, config.policy())?,
        };
        let limits = match record {
            Some(record) => config.limits_for(record.granules.len()),
            None => config.hook_limits.patient(),
        };
        let limits = (collection.is_scripted() || config.reader.is_some()).then_some(limits);
        Ok(Self { collection: nth, dataset, assembly, steps, limits })
    }
}

pub struct Prepared<'a> {
    pub config: &'a Config,
    pub records: &'a Records<'a>,
    pub group: &'a Group,
    pub specs: &'a [Spec],
    pub mask: Rc<Mask>,
    pub statics: Statics<'a>,
    pub quantities: Vec<Quantity>,
    pub gradient: Option<Gradient>,
    pub collections: Vec<Opening>,
    places: OnceCell<Result<Option<Places>>>,
    weights: OnceCell<Result<Weights>>,
}

impl<'a> Prepared<'a> {
    pub fn new(records: &'a Records<'a>, event: &'a Event, group: &'a Group, mask: Rc<Mask>) -> Result<Self> {
        let config = records.sources.config;
        let mut prepared = Self {
            config,
            records,
            group,
            specs: &group.specs,
            statics: Statics::new(event, records.sources, mask.clone()),
            mask,
            quantities: Vec::new(),
            gradient: None,
            collections: Vec::new(),
            places: OnceCell::new(),
            weights: OnceCell::new(),
        };
        for (nth, collection) in config.collections.iter().enumerate() {
            if !group.reads(nth) {
                continue;
            }
            let opening = Opening::of(records, event, nth, &prepared.mask)
                .within(|| format!("collection `{}`", collection.name))?;
            for (number, spec) in group.specs.iter().enumerate().filter(|(_, spec)| spec.collection == nth) {
                prepared.add(number, spec, &opening.dataset).within(|| format!("attribute `{}`", spec.name))?;
            }
            prepared.collections.push(opening);
        }
        for description in &group.descriptions {
            let check = |name| prepared.statics.map(name).map(drop);
            description.statics().try_for_each(check).within(|| format!("attribute `{}`", description.name))?;
        }
        Ok(prepared)
    }

    fn add(&mut self, number: usize, spec: &Spec, dataset: &Dataset) -> Result<()> {
        let reads_the_same = |quantity: &Quantity| {
            let other = &self.specs[quantity.specs[0]];
            (other.collection, &other.variable, other.is_anomaly())
                == (spec.collection, &spec.variable, spec.is_anomaly())
        };
        match self.quantities.iter().position(reads_the_same) {
            Some(found) => self.quantities[found].specs.push(number),
            None => self.quantities.push(Quantity { field: self.field_of(spec, dataset)?, specs: vec![number] }),
        }
        if matches!(spec.mask, Capability::BuiltIn(Region::Ice | Region::Ocean)) {
            self.statics.map("ais_mask")?;
        }
        if let Some(Capability::BuiltIn(_)) = spec.trigger {
            self.statics.map(&spec.trigger_mask)?;
        }
        match spec.spatial {
            Capability::BuiltIn(spatial) if spatial.needs_areas() => drop(self.statics.map(AREAS)?),
            Capability::BuiltIn(Spatial::MaxGradient) if self.gradient.is_none() => {
                self.gradient = Some(Gradient::new(&self.mask, self.config.policy())?)
            }
            _ => {}
        }
        Ok(())
    }

    pub fn places(&self) -> Result<Option<&Places>> {
        let found = self.places.get_or_init(|| Places::of(&self.mask.field, &self.mask.space));
        found.as_ref().map(Option::as_ref).map_err(Clone::clone)
    }

    /// The static `cell_areas`, or else what the mask's own axes show.
    pub fn weights(&self) -> Result<&Weights> {
        let find = || {
            if !self.statics.has(AREAS) {
                return Ok(weights_of(self.places()?, self.mask.cells()));
            }
            let areas = self.statics.map(AREAS)?;
            // In any unit they still weigh a centroid.
            let known = areas.field.variable.known();
            let scale = (known.doubt().map_or(Ok(()), Err))
                .and_then(|()| units::conversion(known.units.as_deref().unwrap_or("m2"), "km2"))
                .map_err(|error| log::warn(error.within(format_args!("static `{AREAS}` gives no square kilometres"))));
            let cells = areas.cells.iter().map(|area| area * scale.map_or(1.0, |(scale, _)| scale)).collect();
            Ok(Weights { cells, are_areas: scale.is_ok() })
        };
        self.weights.get_or_init(find).as_ref().map_err(Clone::clone)
    }

    pub fn opening(&self, spec: &Spec) -> Result<&Opening> {
        let found = self.collections.iter().find(|opening| opening.collection == spec.collection);
        found.ok_or_else(|| error!("internal error: a collection was not opened"))
    }

    /// On time, any levels, and the mask's rows and columns, in that order.
    pub fn laid_out(&self, field: &Field) -> Result<Field> {
        let mask = &self.mask;
        let mut sizes = Sizes::from([(mask.time.clone(), mask.times.len())]);
        sizes.extend(field.sizes().into_iter().filter(|(dim, _)| !mask.space.contains(dim)));
        sizes.extend(mask.space.iter().cloned().zip(mask.shape()));
        Ok(Field { variable: field.variable.broadcast(&sizes)?, ..field.clone() })
    }

    fn field_of(&self, spec: &Spec, dataset: &Dataset) -> Result<Field> {
        let field = dataset.field(&spec.variable)?;
        if !field.dtype().is_numeric() {
            bail!("`{}` holds {} values, not numbers", spec.variable, field.dtype());
        }
        // Hooks compare these with the mask's own, which is quickest when they are the very same.
        let mut coords = (**field.coords()).clone();
        coords.extend((**self.mask.field.coords()).clone());
        let field = Field::new(field.name.clone(), self.laid_out(&field)?.variable, &coords.into());
        if !spec.is_anomaly() {
            return Ok(field);
        }
        let rivals: Vec<&str> =
            dataset.names().chain(self.config.attributes.specs().map(|other| other.variable.as_str())).collect();
        let levels = &field.dims()[1..field.dims().len() - 2];
        let normals = align::cut(&field, &self.statics.normals(&field, &spec.variable, &rivals)?, levels)?;
        if let Some(dim) = normals.dims().iter().find(|dim| !field.variable.has_dim(dim)) {
            bail!("the climatology has the dimension `{dim}`, and `{}` does not", spec.variable);
        }
        let anomaly = binary(Binary::Subtract, &field, normals)?;
        Ok(field.with_data(anomaly.variable.arranged(field.dims())?.data))
    }

    /// Whether a static mask holds at a cell.
    pub fn holds(&self, value: f64) -> bool {
        value != 0.0 && (self.config.policy().missing_static_holds || !value.is_nan())
    }

    /// The cells of `footprint` that are in `region`.
    pub fn part_in(&self, footprint: &Footprint, region: Region) -> Result<Footprint> {
        let ice = self.statics.map("ais_mask")?;
        Ok(footprint.filtered(|cell| self.holds(ice.cells[cell]) == (region == Region::Ice)))
    }

    pub fn footprint_in(&self, step: usize, region: Region) -> Result<Footprint> {
        let whole = self.mask.footprint(step)?;
        if region == Region::Full { Ok(whole) } else { self.part_in(&whole, region) }
    }

    /// The earliest step at which the event, within `region`, lies on the static `name`.
    pub fn first_touch(&self, name: &str, region: Region) -> Result<Option<usize>> {
        let land = self.statics.map(name)?;
        for step in self.mask.in_time_order() {
            if self.footprint_in(step, region)?.cells.iter().any(|&cell| self.holds(land.cells[cell])) {
                return Ok(Some(step));
            }
        }
        Ok(None)
    }

    /// Calls a hook that takes a field, the statics and the spec.
    pub fn call<T>(
        &self,
        hook: &Hook,
        field: &Field,
        spec: &Spec,
        read: impl FnOnce(&Dynamic) -> Result<T>,
    ) -> Result<T> {
        let statics = if hook.arity() >= 2 { self.statics.for_hooks()? } else { Dynamic::UNIT };
        hook.call(Host::nothing(), vec![field.clone().into_script(), statics, spec.entry_for(hook, 3)], read)
    }

    /// For each step, whether it counts toward `spec`.
    pub fn admitted(&self, spec: &Spec) -> Result<Vec<bool>> {
        let times = &self.mask.times;
        match &spec.trigger {
            None => Ok(vec![true; times.len()]),
            Some(Capability::Script(hook)) => {
                self.call(hook, &self.mask.field, spec, |result| self.steps_named(result))
            }
            Some(Capability::BuiltIn(_)) => {
                let first = self.first_touch(&spec.trigger_mask, Region::Full)?;
                Ok((0..times.len()).map(|step| Some(step) == first).collect())
            }
        }
    }

    /// The steps that a trigger's result names: by their times, or by a flag for each.
    fn steps_named(&self, result: &Dynamic) -> Result<Vec<bool>> {
        let Mask { time, times, .. } = &*self.mask;
        let named: Vec<Scalar> = match peek::<Field>(result) {
            Some(flags) if flags.dtype() == DType::Bool => {
                if flags.dims() != std::slice::from_ref(time) {
                    let error = error!("expected flags over `{time}` alone, found them on ({})", listing(flags.dims()));
                    return Err(error.help("reduce over space, as with any([\"lat\", \"lon\"])"));
                }
                let labels = match flags.labels(time) {
                    Some(_) => flags.coord(time)?,
                    // They are the mask's own steps, if there are as many.
                    None => align::onto(&self.mask.field, &flags).and(self.mask.field.coord(time))?,
                };
                let labels = labels.values()?;
                let flags = flags.values()?;
                let flagged = labels.scalars().zip(flags.cells::<bool>()).filter(|(_, flag)| **flag);
                flagged.map(|(label, _)| label).collect()
            }
            Some(times) => times.values()?.scalars().collect(),
            None if result.is_unit() => Vec::new(),
            None => Vec::from_script(result)?,
        };
        let mut admitted = vec![false; times.len()];
        for label in named.into_iter().filter(|label| !label.is_missing()) {
            if !matches!(label, Scalar::Time(_) | Scalar::Text(_)) {
                bail!("expected a time, an array of times or a boolean field over time, found {label}");
            }
            let Some(first) = times.first() else { break };
            let wanted = label.as_time(first.calendar())?.micros();
            let step = times.iter().position(|time| time.micros() == wanted);
            admitted[step.ok_or_else(|| error!("{label} is not one of the event's times"))?] = true;
        }
        Ok(admitted)
    }
}
