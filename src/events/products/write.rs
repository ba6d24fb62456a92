//! All products of a config, as one NetCDF file.

use super::composite::{Composite, composite};
use super::record::Record;
use super::share::share;
use super::survey::Survey;
use crate::base::{Result, Within, bail, budget};
use crate::events::config::{COVERAGE_NAMES, Config, Kind, Product};
use crate::events::input::{Events, Sources};
use crate::events::measure::stated_units;
use crate::events::output::{Report, provenance};
use crate::field::objects::ONE_ROW;
use crate::field::{Attr, Attrs, Dataset, Name, Values, Variable, Variables};
use crate::io::{Reach, Uri, netcdf};

fn described(title: &str, units: Option<&str>) -> Attrs {
    let told = [("long_name", Some(title)), ("units", units)];
    told.into_iter().filter_map(|(name, text)| Some((name.to_owned(), Attr::from(text?)))).collect()
}

struct File<'a> {
    survey: &'a Survey,
    events: usize,
    variables: Variables,
    coords: Variables,
}

impl File<'_> {
    fn add(&mut self, name: &str, variable: Variable) -> Result<()> {
        if self.coords.contains_key(name) || self.variables.insert(name.into(), variable).is_some() {
            bail!("the file would have two variables named `{name}`");
        }
        Ok(())
    }

    /// `cells` are those of the events' grid, row by row.
    fn add_map(&mut self, name: &str, title: &str, cells: Values) -> Result<()> {
        let frame = &self.survey.frame;
        let skipped = usize::from(*frame.space[0] == *ONE_ROW);
        let map = Variable::new(frame.space[skipped..].to_vec(), cells.reshaped(&frame.shape[skipped..]))?;
        let title = format!("{title} (events in this run: {})", self.events);
        self.add(name, map.with_attrs(described(&title, Some("1"))))
    }

    fn add_coverage(&mut self) -> Result<()> {
        let survey = self.survey;
        let [events, steps_covered, frequency] = COVERAGE_NAMES;
        let mut steps = vec![0_i64; survey.events.len()];
        for micros in survey.steps.keys() {
            budget::checkpoint()?;
            survey.covered_at(*micros)?.for_each(|cell| steps[cell] += 1);
        }
        self.add_map(events, "events that cover the cell at some step", Values::vector(survey.events.clone()))?;
        self.add_map(steps_covered, "steps at which an event covers the cell", Values::vector(steps.clone()))?;
        let Some(searched) = survey.searched.as_ref().map(Vec::len) else { return Ok(()) };
        let shares = Values::vector(steps.iter().map(|steps| *steps as f64 / searched as f64).collect());
        self.add_map(frequency, &format!("share of {searched} steps at which an event covers the cell"), shares)
    }

    fn add_composite(&mut self, product: &Product, units: Option<&str>, composite: Composite) -> Result<()> {
        let Product { name, variable, .. } = product;
        let mut dims = Vec::new();
        for (axis, side) in [("y", "north"), ("x", "east")] {
            let dim = Name::from(format!("{name}_{axis}"));
            let labels = Variable::along(&dim, Values::vector(composite.offsets.clone()))?;
            let attrs = described(&format!("distance {side} of the centre"), Some("km"));
            self.coords.insert(dim.clone(), labels.with_attrs(attrs));
            dims.push(dim);
        }
        let shape = [composite.offsets.len(); 2];
        let means = Variable::new(dims.clone(), Values::new(&shape, composite.means))?;
        let counts = Variable::new(dims, Values::new(&shape, composite.counts))?;
        self.add(name, means.with_attrs(described(&format!("mean of {variable} round the events' centres"), units)))?;
        self.add(&format!("{name}_count"), counts.with_attrs(described("values in the mean", Some("1"))))
    }

    fn add_product(&mut self, product: &Product, sources: &Sources, report: &Report) -> Result<()> {
        let record = Record::open(product, self.survey, sources)?;
        budget::spend(record.limits, || match &product.kind {
            Kind::Share => {
                let (shares, steps) = share(&record, self.survey)?;
                let title = format!("share of {} in {steps} steps that lies under events", product.variable);
                self.add_map(&product.name, &title, Values::vector(shares))
            }
            Kind::Composite(window) => {
                let composite = composite(window, &record, self.survey, report)?;
                self.add_composite(product, stated_units(&record.field.variable).as_deref(), composite)
            }
        })
    }
}

pub fn write_products(config: &Config, report: &Report, events: &Events, uri: &Uri, reach: &Reach) -> Result<()> {
    let sources = Sources::new(config);
    let survey = Survey::of(events, &sources).within(|| "--products")?;
    let coords = (*survey.frame.axes.coords).clone();
    let mut file = File { survey: &survey, events: events.len(), variables: Variables::new(), coords };
    file.add_coverage()?;
    for product in &config.products {
        file.add_product(product, &sources, report).within(|| format!("products.{}", product.name))?;
    }
    let attrs = Attrs::from([("rhain".to_owned(), Attr::Text(provenance(config)?.to_string()))]);
    let settings = netcdf::Settings { compression: 1, ..Default::default() };
    netcdf::write(&Dataset::new(file.variables, file.coords, attrs)?, uri, reach, &settings)
}
