//! Taking over what the Open Climate Service has downloaded. Its repositories are only read.

use std::path::PathBuf;
use std::sync::Arc;

use super::catalog::identity;
use super::grid::{self, Probed};
use super::instance::Instance;
use super::materialize::commit;
use super::units;
use crate::base::{Result, Within, error, log};
use crate::field::{Dataset, combine};
use crate::io::appender::{Cube, Mode, Provenance};
use crate::io::{self, OpenOptions, Reach, Uri};

/// The name of the run that copies such a dataset.
pub const TAKEOVER: &str = "takeover";
/// The one built-in whose days differ from those of the service's own.
const BY_LOCAL_DAYS: &str = "era5land_precipitation_daily";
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
            // The service puts a backfill after the later periods.
            let (dataset, starts) = grid::by_period(combine::in_time_order(&dataset, "time")?, template.period, None)?;
            let mut own = dataset.field(&template.variable)?;
            let stated = template.stated(&["units", "standard_name", "cell_methods"]);
            // Its days of rain are in mm/d, and a built-in template's in mm.
            let units = template.entry["units"].as_str();
            if let Some(converted) =
                units.map_or(Ok(None), |it| units::converted(&own, it, template.period, &starts))?
            {
                own = converted;
            }
            Arc::make_mut(&mut own.variable.attrs).extend(stated);
            let mut dataset = dataset;
            Arc::make_mut(&mut dataset.variables).insert(template.variable.as_str().into(), own.variable);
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
        if id == BY_LOCAL_DAYS
            && self.utc_offset_hours.round() != 0.0
            && !self.template(id)?.params.contains_key("local_time")
        {
            return Err(error!(
                "the Open Climate Service stored local days of `{id}`, and its template here has UTC days"
            )
            .help(
                "copy the service's own template into plugins_dir/datasets, or remove the dataset and fetch it again",
            ));
        }
        let Some(dataset) = self.inherited(id)? else { return Ok(()) };
        let parts = vec![(format!("downloads/{id}.icechunk"), dataset)];
        let count = commit(cube, Mode::Update, parts, &Provenance::of(TAKEOVER))?;
        log::line(format_args!("{id}: took over {count} periods from downloads/{id}.icechunk, which stays as it is"));
        Ok(())
    }
}
