//! Taking over what the Open Climate Service has downloaded. Its repositories are only read.

use std::path::PathBuf;
use std::sync::Arc;

use super::catalog::identity;
use super::grid::{self, Probed};
use super::instance::Instance;
use super::materialize::commit;
use crate::base::{Result, Within, log};
use crate::field::{Dataset, combine};
use crate::io::appender::{Cube, Mode, Provenance};
use crate::io::{self, OpenOptions, Reach, Uri};

/// The name of the run that copies such a dataset.
pub const TAKEOVER: &str = "takeover";
/// A large grid is kept as a pyramid, in which this group has the full resolution.
const FINEST: &str = "0";

impl Instance {
    /// The service's repository for a template, if it has one.
    pub(super) fn inherited_store(&self, id: &str) -> Option<PathBuf> {
        let path = self.data_dir.join("downloads").join(format!("{id}.icechunk"));
        // Its normals have no time, and are made again.
        let is_described = self.templates.get(id).is_some_and(|template| !template.is_climatology());
        (is_described && path.is_dir() && !self.disowning_marker(id).exists()).then_some(path)
    }

    /// What it holds, in the form of our own stores.
    pub(super) fn inherited(&self, id: &str) -> Result<Option<Dataset>> {
        let Some(uri) = self.inherited_store(id).map(Uri::from) else { return Ok(None) };
        let Some(hierarchy) = io::hierarchy_at(&uri, &Reach::default()).within(|| &uri)? else { return Ok(None) };
        let template = self.template(id)?;
        let read = || {
            let is_pyramid = hierarchy.node(&template.variable)?.is_none() && hierarchy.node(FINEST)?.is_some();
            let options = OpenOptions { group: is_pyramid.then(|| FINEST.to_owned()), ..OpenOptions::default() };
            let dataset =
                super::system::required(grid::adopted(io::open(&uri, &options)?, &Probed::default())?, &self.crs)?;
            let mut own = dataset.field(&template.variable)?;
            for (name, stated) in template.stated(&["units", "standard_name", "cell_methods"]) {
                Arc::make_mut(&mut own.variable.attrs).entry(name).or_insert(stated);
            }
            let dataset = dataset.with_field(&template.variable, &own)?;
            // The service puts a backfill after the later periods.
            let (dataset, _) = grid::by_period(combine::in_time_order(&dataset, "time")?, template.period, None)?;
            let title = template.entry["name"].as_str().unwrap_or(id);
            grid::finished(&dataset, &self.crs, identity(id, title, &template.variable, &template.period.to_string()))
        };
        read().map(Some).within(|| &uri)
    }

    /// Copies it into the dataset's own store, which `cube` is, unless that has data.
    pub(super) fn take_over(&self, id: &str, cube: &Cube) -> Result<()> {
        if self.inherited_store(id).is_none() || self.own_hierarchy(id)?.is_some() {
            return Ok(());
        }
        let Some(dataset) = self.inherited(id)? else { return Ok(()) };
        let parts = vec![(format!("downloads/{id}.icechunk"), dataset)];
        let count = commit(cube, Mode::Update, parts, &Provenance::of(TAKEOVER))?;
        log::line(format_args!("{id}: took over {count} periods from downloads/{id}.icechunk, which stays as it is"));
        Ok(())
    }
}
