//! The record that is searched for events: its collections on one grid and one axis of time, and the statics.

use rhai::{Dynamic, Map};

use crate::array::index::Index;
use crate::base::budget::Limits;
use crate::base::{Result, Within, bail, error, listing, log, unknown};
use crate::events::config::{Collection, Config, Formula, Search};
use crate::events::input::{Archive, Sources, Times, assemble, field_if_single, squeezed};
use crate::field::axis::Role;
use crate::field::geo::Grid;
use crate::field::select::{Labels, Method};
use crate::field::{Dataset, Field, Labelled, Name, Scalar, align, geo};
use crate::io::{self, OpenOptions, Uri};
use crate::script::convert::{FromScript, IntoScript};
use crate::script::numpy::Expression;
use crate::script::{Data, Host, Spread};

pub fn granules_to_search(search: &Search, collection: &Collection, sources: &Sources) -> Result<Vec<Uri>> {
    let archive = Archive::new(sources, collection);
    let reduces = collection.spread(|name| search.words.contains(name)) == Spread::Record;
    if reduces { archive.record() } else { archive.of_period() }
}

pub struct Scene<'a> {
    config: &'a Config,
    search: &'a Search,
    /// Each collection from `start` to `end`. The first gives the grid.
    records: Vec<(&'a Collection, Dataset)>,
    /// For work on the whole of them.
    pub limits: Limits,
}

impl<'a> Scene<'a> {
    pub fn open(search: &'a Search, sources: &Sources<'a>) -> Result<Self> {
        let config = sources.config;
        let mut records = Vec::<(&Collection, Dataset)>::new();
        let mut granule_count = 0;
        for collection in search.collections.iter().map(|nth| &config.collections[*nth]) {
            let mut open = || {
                let uris = granules_to_search(search, collection, sources)?;
                let granules = Archive::new(sources, collection).open(&uris)?;
                granule_count += granules.len();
                let period = |calendar| search.period_in(calendar);
                let whole =
                    assemble::whole(collection, &granules, search.variables.as_deref(), period, config.policy())?;
                let record = within_period(search, whole)?;
                records.first().map_or(Ok(record.clone()), |(_, first)| on_grid_of(first, &record))
            };
            let record = open().within(|| format!("collection `{}`", collection.name))?;
            records.push((collection, record));
        }
        keep_shared_times(&mut records)?;
        Ok(Self { config, search, records, limits: config.limits_for(granule_count) })
    }

    /// The field of `formula`, at the steps that are searched.
    pub fn evaluate(&self, formula: &Formula) -> Result<Field> {
        let field = match formula {
            Formula::Expression(expression) => {
                let named = |name: &String| Ok((name.into(), self.meaning_of(name, expression)?));
                expression.evaluate_on(expression.names().iter().map(named).collect::<Result<_>>()?)?
            }
            Formula::Function(hook) => {
                let mut statics = Map::new();
                for name in self.config.defaults.names().filter(|_| hook.arity() >= 2) {
                    statics.insert(name.into(), self.static_named(name, &[])?.into_script());
                }
                let arguments = vec![self.merged()?.into_script(), statics.into(), self.search.params.clone()];
                hook.call(Host::nothing(), arguments, Field::from_script)?
            }
        };
        self.thinned(field)
    }

    /// Any field on just the grid and the steps that are searched.
    pub fn any_field(&self) -> Result<Field> {
        let record = &self.records[0].1;
        let mut wanted = Grid::of(record)?.dims();
        wanted.push(record.dim_for(Role::Time)?);
        let fits = |field: &Field| wanted.iter().all(|dim| field.variable.has_dim(dim));
        let found = record.fields().map(|(_, field)| field).find(fits);
        let field = found.ok_or_else(|| error!("no variable lies on ({})", listing(&wanted)))?;
        let mut others = field.dims().iter().filter(|dim| !wanted.contains(dim));
        self.thinned(others.try_fold(field.clone(), |field, dim| field.at(dim, 0))?)
    }

    /// The stored variables that the search reads, or that what it reads is derived from.
    pub fn stored_inputs(&self) -> Vec<Field> {
        let mut inputs = Vec::new();
        for (collection, record) in &self.records {
            let used = collection.lineage(|name| self.search.words.contains(name));
            let is_read = |name: &str| self.search.words.contains(name) || used.iter().any(|it| it.mentions(name));
            let is_derived = |name: &str| collection.derived.iter().any(|derived| derived.name == name);
            inputs.extend(record.fields().filter(|(name, _)| is_read(name) && !is_derived(name)).map(|(_, it)| it));
        }
        inputs
    }

    fn holders_of(&self, variable: &str) -> Vec<&(&Collection, Dataset)> {
        self.records.iter().filter(|(_, record)| record.variables.contains_key(variable)).collect()
    }

    /// A variable, a collection or a static. A variable hides the others, unless a variable is taken from the name.
    fn meaning_of(&self, name: &str, expression: &Expression) -> Result<Dynamic> {
        let members: Vec<&str> = expression.members_of(name).collect();
        let has_member = |record: &Dataset| members.iter().any(|member| record.variables.contains_key(*member));
        let collection = self.records.iter().find(|(own, _)| own.name == name).map(|(_, record)| record);
        match (&self.holders_of(name)[..], collection) {
            (_, Some(record)) if has_member(record) => Ok(record.clone().into_script()),
            ([(_, record)], _) => Ok(record.field(name)?.into_script()),
            ([(one, _), (other, _), ..], _) => {
                let error = error!("both `{}` and `{}` have a variable `{name}`", one.name, other.name);
                Err(error.help(format_args!("say which, as in {}.{name}", one.name)))
            }
            _ if self.config.defaults.has(name) => Ok(self.static_named(name, &members)?.into_script()),
            (_, Some(record)) => match members.first() {
                Some(member) => Err(unknown("variable", member, record.names()).within(format_args!("`{name}`"))),
                None => Err(error!("`{name}` is a collection").help(format_args!("name a variable, as in {name}.T2M"))),
            },
            _ => Err(self.lack_of(name)),
        }
    }

    fn lack_of(&self, name: &str) -> crate::base::Error {
        let (first, record) = &self.records[0];
        if record.coords.contains_key(name) {
            return error!("`{name}` is a coordinate").help(format_args!("take it from a variable, as in T2M.{name}"));
        }
        if self.config.collections.iter().any(|collection| collection.name == name) {
            let help = format!("add it, as in `collection: [{}, {name}]`", first.name);
            return error!("the collection `{name}` is not among those that are searched").help(help);
        }
        let variables = self.records.iter().flat_map(|(_, record)| record.names());
        unknown("variable", name, variables.chain(self.config.defaults.names()))
    }

    /// All variables. One that several collections have is there under each one's name, as `slv.T`.
    fn merged(&self) -> Result<Dataset> {
        if let [(_, only)] = &self.records[..] {
            return Ok(only.clone());
        }
        let mut merged = self.records[0].1.clone();
        let is_shared = |name: &Name| self.holders_of(name).len() > 1;
        std::sync::Arc::make_mut(&mut merged.variables).retain(|name, _| !is_shared(name));
        for (collection, record) in &self.records {
            for (name, field) in record.fields() {
                let name = if is_shared(name) { format!("{}.{name}", collection.name) } else { name.to_string() };
                merged = merged.with_field(&name, &field).within(|| format!("collection `{}`", collection.name))?;
            }
        }
        Ok(merged)
    }

    /// One of `static_data`, on the record's grid. It stays a dataset if it has one of the variables `members`.
    fn static_named(&self, name: &str, members: &[&str]) -> Result<Data> {
        let record = &self.records[0].1;
        let open = || {
            let Some(uri) = self.config.static_uri(name)? else { return geo::cell_areas(record).map(Data::Field) };
            let time = record.dim_for(Role::Time)?;
            let file = io::open(&uri, &OpenOptions { reach: self.config.reach.clone(), ..OpenOptions::default() })?;
            let space: Vec<Name> = record.sizes().into_keys().filter(|dim| *dim != time).collect();
            let file = align::cut(record, &file, &space)?;
            let is_taken_from = members.iter().any(|member| file.variables.contains_key(*member));
            Ok(match if is_taken_from { Data::Dataset(file) } else { field_if_single(file, &space) } {
                Data::Field(field) => Data::Field(squeezed(field, &space, &time)?),
                Data::Dataset(file) if is_taken_from => Data::Dataset(squeezed(file, &space, &time)?),
                whole => whole,
            })
        };
        open().within(|| format!("static `{name}`"))
    }

    /// The steps at the times of `every`. A field without time stays as it is.
    fn thinned(&self, mut field: Field) -> Result<Field> {
        let Some(time) = field.find_dim(Role::Time) else { return Ok(field) };
        if let Some(every) = self.search.every {
            let times = field.coord(&time)?.values()?;
            let kept: Index = (0..times.len()).filter(|&nth| times.cells::<i64>()[nth] % every == 0).collect();
            field = field.take(&time, &kept)?;
        }
        if field.size_of(&time)? == 0 {
            bail!("no step is left by `start`, `end` and `every`, which counts from midnight");
        }
        Ok(field)
    }
}

fn within_period(search: &Search, record: Dataset) -> Result<Dataset> {
    let [from, to] = search.period.clone().map(|text| text.map(|text| Scalar::Text(text.into())));
    record.sel(&record.dim_for(Role::Time)?, &Labels::Slice(from, to), Method::Exact)
}

fn on_grid_of(first: &Dataset, other: &Dataset) -> Result<Dataset> {
    let cut = align::cut(first, other, &Grid::of(first)?.dims());
    let cut = cut.map_err(|error| error.help("it must have the cells of the first collection that is named"))?;
    let [ours, theirs] = [first.dim_for(Role::Time)?, cut.dim_for(Role::Time)?];
    if ours == theirs { Ok(cut) } else { cut.rename_axis(&theirs, &ours) }
}

/// Cuts each record to the times that all have.
fn keep_shared_times(records: &mut [(&Collection, Dataset)]) -> Result<()> {
    if records.len() < 2 {
        return Ok(());
    }
    let time = records[0].1.dim_for(Role::Time)?;
    let axes = records.iter().map(|(_, record)| Times::of(record, &time)).collect::<Result<Vec<_>>>()?;
    let names: Vec<&String> = records.iter().map(|(collection, _)| &collection.name).collect();
    let lacker_of =
        |axis: &Times, nth: usize| axes.iter().position(|other| other.has(axis.time(axis.micros()[nth])) != Some(true));
    for ((collection, record), axis) in records.iter_mut().zip(&axes) {
        let steps = 0..axis.micros().len();
        let kept: Index = steps.clone().filter(|nth| lacker_of(axis, *nth).is_none()).collect();
        if kept.is_empty() {
            let error = error!("the collections {} have no time in common", listing(&names));
            return Err(error.help("bring their steps together with time_offset and resample"));
        }
        if let Some((nth, lacker)) = steps.into_iter().find_map(|nth| Some((nth, lacker_of(axis, nth)?))) {
            let lack = error!(
                "only the {} steps that all collections have are searched: `{}` has {}, and `{}` does not",
                kept.len(),
                collection.name,
                axis.time(axis.micros()[nth]),
                names[lacker]
            );
            log::warn(lack.help("`resample` gives a collection longer steps"));
        }
        *record = record.take(&time, &kept)?;
    }
    // The first record's stamps stand for all, whatever periods the others' bounds give.
    let stamps = records[0].1.coord(&time)?.variable;
    for (_, record) in &mut records[1..] {
        *record = record.assign_coord(&time, stamps.clone())?;
    }
    Ok(())
}
