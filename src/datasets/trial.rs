//! A process's `ctx` for a test. Its datasets are in memory, and it touches no instance.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rhai::{Dynamic, Map};
use serde_json::{Value, json};

use super::instance::GEOGRAPHIC;
use super::period::Period;
use super::{grid, saving};
use crate::array::time::{Calendar, Time};
use crate::base::{Result, Within, error, unknown};
use crate::field::{Dataset, Labelled};
use crate::script::Data;
use crate::script::convert::{FromScript, IntoScript, peek};
use crate::script::function::{Call, Function, define, give};
use crate::script::options::option;

pub const TEST_CONTEXT: Function = define(
    "test_context(datasets, options?)",
    "A `ctx` with which a test can call a process. `datasets` maps ids to fields or datasets, which all count as \
     published. What the process saves stays in memory, where `open_dataset` finds it. Nothing is ever current.",
    r#"test_context(#{rain: sample().rain}, #{period_type: "hourly"}).open_dataset("rain").rain.dims => ["time", "y", "x"]"#,
    test_context,
)
.options(
    1..=1,
    &[
        option("period_type", "such as \"daily\", where the datasets' times do not show it"),
        option("bbox", "the instance's extent: west, south, east and north"),
        option("country_code", "the instance's country"),
        option("utc_offset_hours", "the instance's offset, by default 0"),
    ],
);

/// Each dataset and its record, by its id.
#[derive(Default)]
pub struct Trial(Mutex<BTreeMap<String, (Dataset, Value)>>);

fn test_context(call: &Call) -> Result<Dynamic> {
    let options = call.options()?;
    let trial = Trial::default();
    for (id, data) in call.get::<Map>(0)? {
        let add = || trial.add(&id, Data::from_script(&data)?, None, options.get("period_type")?);
        add().within(|| format!("dataset `{id}`"))?;
    }
    let facts = json!({
        "process": "test",
        "bbox": options.get::<Vec<f64>>("bbox")?,
        "country_code": options.get::<String>("country_code")?,
        "crs": GEOGRAPHIC,
        "utc_offset_hours": options.get::<f64>("utc_offset_hours")?.unwrap_or(0.0),
        "export_options": null,
    });
    let mut context = Map::from_script(&facts.into_script())?;
    context.insert("run".into(), Dynamic::from(Arc::new(trial)));
    give(context)
}

impl Trial {
    /// If the first argument is a test's `ctx`.
    pub fn of(call: &Call) -> Option<Arc<Self>> {
        call.get::<Map>(0).ok()?.get("run").and_then(peek)
    }

    /// Answers one of the functions of a `ctx`.
    pub fn answer(&self, call: &Call) -> Result<Dynamic> {
        let id = call.get::<String>(1)?;
        if call.name == "save_dataset" {
            let options = call.options()?;
            self.add(&id, call.get(2)?, options.get("name")?, options.get("period_type")?)?;
        }
        let datasets = self.0.lock();
        let held = datasets.get(&id).ok_or_else(|| unknown("dataset", &id, datasets.keys()));
        match call.name {
            "is_current" => give(false),
            "open_dataset" | "open_published" => give(held?.0.clone()),
            _ => give(&held?.1),
        }
    }

    /// Lays `data` out as an instance's datasets are: on `time`, `y` and `x`.
    fn add(&self, id: &str, data: Data, title: Option<String>, period_type: Option<String>) -> Result<()> {
        let dataset = grid::adopted(data.into_dataset()?, &grid::Probed::default())?;
        let labels = dataset.coord("time")?.values()?;
        let times: Vec<Time> = labels.scalars().map(|time| time.as_time(Calendar::Standard)).collect::<Result<_>>()?;
        let period_type = period_type.map_or_else(|| saving::period_type_of(&times, &[]), Ok)?;
        let period = period_type.parse().unwrap_or(Period::Daily);
        let (name, variable) = dataset.variables.first().ok_or_else(|| error!("there is no variable on y and x"))?;
        let [start, end] = [times.first(), times.last()].map(|time| Some(period.id(*time?)));
        let spatial =
            |[xmin, ymin, xmax, ymax]: [f64; 4]| json!({"xmin": xmin, "ymin": ymin, "xmax": xmax, "ymax": ymax});
        let gap = |[start, end]: [Time; 2]| json!({"start": period.id(start), "end": period.id(end)});
        let record = json!({
            "dataset_id": id,
            "source_dataset_id": id,
            "dataset_name": title.as_deref().unwrap_or(id),
            "variable": &**name,
            "period_type": period_type,
            "units": variable.text_attr("units"),
            "standard_name": variable.text_attr("standard_name"),
            "cell_methods": variable.text_attr("cell_methods"),
            "extent": {"spatial": grid::bounds(&dataset).ok().map(spatial), "temporal": {"start": start, "end": end}},
            "periods": times.len(),
            "gaps": period.gaps(&times)?.into_iter().map(gap).collect::<Value>(),
            "published": true,
            "stale": false,
        });
        self.0.lock().insert(id.to_owned(), (dataset, record));
        Ok(())
    }
}
