//! A collection's options, and what they make of an event's granules. Nothing here reads a value.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use rhai::{Dynamic, Map};

use super::mask::Mask;
use crate::base::yaml::Node;
use crate::base::{Context, Result, Span, bail, error, unknown};
use crate::field::axis::Role;
use crate::field::combine::{self, Part};
use crate::field::compute::binary;
use crate::field::index::Index;
use crate::field::kernel::{Binary, Unary};
use crate::field::plan::Reduction;
use crate::field::resample::{Bins, Resample, usual_step};
use crate::field::select::{Method, positions};
use crate::field::time::{Calendar, Frequency, Time, parse_duration};
use crate::field::{DType, Dataset, Field, Labelled, Name, Scalar, Values, Variable, align};
use crate::script::convert::{FromScript, IntoScript};
use crate::script::function::choose;
use crate::script::numpy::Expression;
use crate::script::{Hook, Host, Scripts};

#[derive(Default)]
pub struct Collection {
    pub name: String,
    pub group: Option<String>,
    /// The config's entry, for a scripted reader.
    pub options: Map,
    coord_round: Option<i32>,
    variables: Option<Vec<String>>,
    time_offset: i64,
    resampling: Option<Resampling>,
    derived: Vec<Derived>,
    /// The stored variables that attributes need, and whether a script may want any other.
    needed: BTreeSet<String>,
    needs_all: bool,
}

struct Resampling {
    frequency: Frequency,
    how: Reduction,
    scale: f64,
}

struct Derived {
    name: String,
    recipe: Recipe,
    written: Option<Span>,
}

enum Recipe {
    Expression(Expression),
    Function(Hook, Dynamic),
}

impl Collection {
    pub fn plain(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    pub fn parse(name: &str, node: Option<&Node>, scripts: &Arc<Scripts>) -> Result<Self> {
        let Some(node) = node else { return Ok(Self::plain(name)) };
        node.entries()?;
        node.warn_of_unknown_keys(&["coord_round", "variables", "time_offset", "resample", "derived", "group"], false);
        let names = |node: Node| node.items()?.iter().map(Node::text).collect::<Result<Vec<_>>>();
        let mut collection = Self {
            group: node.get("group").map(|node| node.text()).transpose()?,
            options: Map::from_script(&node.value().into_script())?,
            coord_round: node
                .get("coord_round")
                .map(|node| node.count())
                .transpose()?
                .map(|digits| digits.min(20) as i32),
            variables: node.get("variables").map(names).transpose()?,
            time_offset: node.get("time_offset").map_or(Ok(0), |node| node.parsed(parse_duration))?,
            resampling: node.get("resample").map(|node| Resampling::parse(&node)).transpose()?,
            ..Self::plain(name)
        };
        for (name, node) in node.get("derived").map_or(Ok(Vec::new()), |node| node.entries())? {
            let recipe = Recipe::parse(&node, scripts)?;
            match &recipe {
                Recipe::Expression(expression) => {
                    expression
                        .names()
                        .iter()
                        .try_for_each(|name| collection.require(name))
                        .map_err(|error| node.blame(error))?;
                }
                Recipe::Function(..) => collection.needs_all = true,
            }
            collection.derived.push(Derived { name, recipe, written: node.span() });
        }
        Ok(collection)
    }

    /// Notes that `name` is read, unless it is derived. One that `variables` leaves out is a mistake.
    pub fn require(&mut self, name: &str) -> Result<()> {
        let derived = || self.derived.iter().map(|derived| &derived.name);
        match &self.variables {
            _ if derived().any(|own| own == name) => {}
            Some(listed) if !listed.iter().any(|own| own == name) => {
                return Err(unknown("variable", name, listed.iter().chain(derived())));
            }
            _ => drop(self.needed.insert(name.to_owned())),
        }
        Ok(())
    }

    pub fn is_scripted(&self) -> bool {
        !self.derived.is_empty()
    }

    /// The collection on the mask's own cells and steps.
    pub fn prepare(&self, granules: &[Part], mask: &Mask, like_zagg: bool) -> Result<Dataset> {
        self.check_variables(granules)?;
        let cut = |(name, granule): &Part| Ok((name.clone(), self.cut(granule, mask).within(|| name)?));
        let mut parts = granules.iter().map(cut).collect::<Result<Vec<Part>>>()?;
        parts.retain(|(_, part)| !part.variables.is_empty() || self.needed.is_empty());
        let join = |series: Vec<Part>| Ok((series[0].0.clone(), self.join(&series, mask, like_zagg)?));
        let mut series = combine::by_variables(parts).into_iter().map(join).collect::<Result<Vec<Part>>>()?;
        let mut dataset = if series.len() == 1 { series.remove(0).1 } else { combine::merge(&series)? };
        for Derived { name, recipe, written } in &self.derived {
            let add = |field: Field| {
                let padded =
                    field.dims().iter().try_fold(field.clone(), |field, dim| field.padded_to(&dataset, dim))?;
                dataset.with_field(name, &padded)
            };
            dataset = recipe
                .evaluate(&dataset)
                .and_then(add)
                .map_err(|error| error.within(format_args!("derived `{name}`")).at(written.clone()))?;
        }
        dataset.take(&mask.time, &steps_in(&dataset, mask, granules)?)
    }

    fn check_variables(&self, granules: &[Part]) -> Result<()> {
        let Some((first, example)) = granules.first() else { bail!("the event lists no granule") };
        let stored = |name: &&String| granules.iter().any(|(_, granule)| granule.variables.contains_key(name.as_str()));
        let Some(absent) = self.needed.iter().chain(self.variables.iter().flatten()).find(|name| !stored(name)) else {
            return Ok(());
        };
        let error = match example.coords.contains_key(absent.as_str()) {
            true => error!("`{absent}` is a coordinate")
                .help(format_args!("in an expression, take it from a variable, as in T2M.{absent}")),
            false => unknown("variable", absent, example.names()),
        };
        let reads_it = |derived: &&Derived| match &derived.recipe {
            Recipe::Expression(expression) => expression.names().contains(absent),
            Recipe::Function(..) => false,
        };
        Err(match self.derived.iter().find(reads_it) {
            Some(derived) => {
                error.within(first).within(format_args!("derived `{}`", derived.name)).at(derived.written.clone())
            }
            None => error.within(first),
        })
    }

    /// One granule on the mask's cells, with its times shifted and named as the mask's.
    fn cut(&self, granule: &Dataset, mask: &Mask) -> Result<Dataset> {
        let wanted = |name: &&str| match self.needs_all {
            true => self.variables.as_ref().is_none_or(|listed| listed.iter().any(|own| own == name)),
            false => self.needed.contains(*name),
        };
        let Some(time) = combine::time_name(granule) else { bail!("it has no time axis") };
        let unwanted: Vec<Name> = granule.names().filter(|name| !wanted(name)).map(Name::from).collect();
        let mut granule = granule.without(&unwanted)?;
        if !granule.sizes().contains_key(&time) {
            granule = granule.expand_dims(&time, None)?;
        }
        let changed =
            |granule: &Dataset, dim: &str, op| granule.assign_coord(dim, granule.coord(dim)?.unary(op)?.variable);
        for (dim, digits) in [Role::Latitude, Role::Longitude]
            .map(|role| granule.find_dim(role).zip(self.coord_round))
            .into_iter()
            .flatten()
        {
            if let Some(labels) = granule.labels(&dim).cloned() {
                let rounded = granule.coord(&dim)?.unary(Unary::Round(digits))?;
                granule = granule.assign_coord(&dim, labels.with_data(rounded.data().clone()))?;
            }
        }
        times_of(&granule, &time)?;
        if self.time_offset != 0 {
            granule = changed(&granule, &time, Unary::Later(self.time_offset))?;
        }
        if time != mask.time {
            granule = granule.rename_axis(&time, &mask.time)?;
        }
        let cut = align::cut(&mask.field, &granule, &mask.space)?;
        mask.space.iter().try_for_each(|dim| cut.size_of(dim).map(drop)).within(|| "it is not on the mask's grid")?;
        Ok(cut)
    }

    /// Granules with the same variables, in time order and resampled.
    fn join(&self, series: &[Part], mask: &Mask, like_zagg: bool) -> Result<Dataset> {
        let joined = combine::in_time_order(&combine::concat(series, &mask.time)?, &mask.time)?;
        let (times, calendar) = times_of(&joined, &mask.time)?;
        let matters = |time: i64| {
            self.resampling.is_some() || self.is_scripted() || mask.times.iter().any(|step| step.micros() == time)
        };
        if let Some(pair) = times.windows(2).find(|pair| pair[0] == pair[1] && matters(pair[0])) {
            let holds = |part: &&Part| times_of(&part.1, &mask.time).is_ok_and(|(times, _)| times.contains(&pair[0]));
            let holders = crate::base::listing(series.iter().filter(holds).map(|(name, _)| name));
            return Err(error!("the time {} occurs twice, in {holders}", Time::new(pair[0], calendar))
                .help("list each granule once"));
        }
        let Some(Resampling { frequency, how, scale }) = self.resampling else { return Ok(joined) };
        let sums = how == Reduction::Sum;
        let min_coverage = if sums && !like_zagg { 1.0 } else { 0.0 };
        let bins = Resample { min_coverage, ..Resample::new(frequency) }.bins(&joined)?;
        check_bins(
            &bins,
            &if like_zagg { Vec::new() } else { gaps_between(series, &mask.time, &times)? },
            mask,
            calendar,
        )?;
        bins.grouping.reduce_dataset(&joined, how)?.assign_coord(&mask.time, bins.grouping.labels.clone())?.map_fields(
            |field| {
                let field = if sums && like_zagg && field.variable.has_dim(&mask.time) {
                    let sampled = Values::vector(bins.grouping.members.iter().map(|steps| !steps.is_empty()).collect());
                    field.fill_missing(0.0)?.keep_where(Field::from(Variable::along(&mask.time, sampled)?), f64::NAN)?
                } else {
                    field.clone()
                };
                if scale == 1.0 || !field.dtype().is_numeric() {
                    return Ok(Some(field));
                }
                let scaled = binary(Binary::Multiply, &field, scale)?;
                Ok(Some(Field { variable: scaled.variable.with_attrs(Arc::default()), ..field }))
            },
        )
    }
}

impl Resampling {
    fn parse(node: &Node) -> Result<Self> {
        node.warn_of_unknown_keys(&["freq", "how", "scale"], true);
        let ways = [("sum", Reduction::Sum), ("mean", Reduction::Mean)];
        Ok(Self {
            frequency: node.require("freq")?.parsed(str::parse)?,
            how: node.get("how").map_or(Ok(Reduction::Sum), |node| node.parsed(|word| choose("how", word, &ways)))?,
            scale: node.get("scale").map_or(Ok(1.0), |node| node.number())?,
        })
    }
}

impl Recipe {
    fn parse(node: &Node, scripts: &Arc<Scripts>) -> Result<Self> {
        if !node.value().is_mapping() {
            return node.parsed(|text| Expression::compile(scripts, text)).map(Self::Expression);
        }
        node.warn_of_unknown_keys(&["function", "params"], true);
        let params =
            node.get("params").map(|params| params.entries().map(|_| params.value().into_script())).transpose()?;
        let hook = node.require("function")?.parsed(|name| scripts.hook(name, &["ds", "params"]))?;
        Ok(Self::Function(hook, params.unwrap_or(Map::new().into())))
    }

    fn evaluate(&self, dataset: &Dataset) -> Result<Field> {
        match self {
            Self::Expression(expression) => expression.evaluate(dataset),
            Self::Function(hook, params) => {
                hook.call(Host::nothing(), vec![dataset.clone().into_script(), params.clone()], Field::from_script)
            }
        }
    }
}

fn times_of(dataset: &Dataset, dim: &str) -> Result<(Vec<i64>, Calendar)> {
    let values = dataset.coord(dim)?.values()?;
    match values.dtype() {
        DType::Time(calendar) => Ok((values.cells::<i64>().to_vec(), calendar)),
        other => {
            Err(error!("`{dim}` holds {other} values, not times")
                .help("it needs units such as \"hours since 2020-01-01\""))
        }
    }
}

/// The times that would lie between one granule and the next in an unbroken record.
fn gaps_between(series: &[Part], dim: &str, times: &[i64]) -> Result<Vec<Range<i64>>> {
    let Some(step) = usual_step(times.iter().copied()) else { return Ok(Vec::new()) };
    let ends =
        series.iter().map(|(_, part)| Ok(times_of(part, dim)?.0.into_iter().max())).collect::<Result<Vec<_>>>()?;
    let is_gap = |pair: &&[i64]| {
        pair[1].saturating_sub(pair[0]) > step.saturating_add(step / 2) && ends.contains(&Some(pair[0]))
    };
    Ok(times.windows(2).filter(is_gap).map(|pair| pair[0] + step..pair[1] - step + 1).collect())
}

/// A bin that the event needs must not lack a granule.
fn check_bins(bins: &Bins, gaps: &[Range<i64>], mask: &Mask, calendar: Calendar) -> Result<()> {
    let labels = bins.grouping.labels.data.load()?;
    for step in &mask.times {
        let Ok(bin) = labels.cells::<i64>().binary_search(&step.in_calendar(calendar)?.micros()) else { continue };
        let span = &bins.spans[bin];
        let gap = gaps.iter().find(|gap| gap.start < span.end && span.start < gap.end);
        if gap.is_some() || bins.grouping.members[bin].is_empty() {
            let lacking = Time::new(gap.map_or(span.start, |gap| gap.start.max(span.start)), calendar);
            return Err(error!("the step at {step} needs the time {lacking}, which no granule holds")
                .help("add the granule that is missing"));
        }
    }
    Ok(())
}

/// Where each of the mask's steps lies in `dataset`.
fn steps_in(dataset: &Dataset, mask: &Mask, granules: &[Part]) -> Result<Index> {
    let (labels, wanted) = (dataset.coord(&mask.time)?, mask.field.coord(&mask.time)?.values()?);
    positions(&mask.time, &labels.variable, &wanted, Method::Exact).map_err(|cause| {
        let (times, files) = (
            labels.values().map(|times| times.scalars().collect::<Vec<Scalar>>()),
            granules.iter().map(|(name, _)| name),
        );
        match wanted
            .scalars()
            .find(|time| times.as_ref().is_ok_and(|times| !times.contains(time)))
            .filter(|_| labels.dtype() == wanted.dtype())
        {
            Some(time) => error!(
                "the mask's time {time} is not in {} (times: {})",
                crate::base::listing(files),
                align::describe(dataset, &mask.time)
            )
            .help("add the granule that holds it, or check time_offset and resample"),
            None => cause,
        }
    })
}
