//! The config's `scheduler`: when the server syncs which dataset.

use croner::Cron;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::instance::{Instance, expanded, flag};
use crate::base::yaml::Node;
use crate::base::{Error, Result, unknown};

#[derive(Clone)]
pub struct Schedule {
    pub dataset_id: String,
    cron: Cron,
    zone: TimeZone,
    pub publish: Option<bool>,
    pub max_attempts: usize,
}

impl Schedule {
    /// None if the scheduler is not enabled.
    pub(super) fn all(node: &Node) -> Result<Vec<Self>> {
        node.check_keys(&["enabled", "timezone", "dataset_sync"])?;
        let named = |node: Node| {
            TimeZone::get(expanded(&node)?.trim())
                .map_err(|_| node.error("expected the name of a time zone, such as Africa/Blantyre or UTC"))
        };
        let zone = node.get("timezone").map_or(Ok(TimeZone::UTC), named)?;
        let entries = node.get("dataset_sync").map_or(Ok(Vec::new()), |list| list.items())?;
        let all = entries.iter().map(|entry| Self::parse(entry, &zone)).collect::<Result<Vec<Self>>>()?;
        Ok(if node.get("enabled").map_or(Ok(true), |node| flag(&node))? { all } else { Vec::new() })
    }

    fn parse(node: &Node, zone: &TimeZone) -> Result<Self> {
        node.check_keys(&["dataset_id", "cron", "publish", "max_attempts"])?;
        let written = node.require("cron")?;
        let help = "give minute, hour, day, month and weekday, as in \"0 6 * * *\" for each day at 06:00";
        let schedule = Self {
            dataset_id: node.require("dataset_id")?.text()?,
            cron: expanded(&written)?.parse().map_err(|cause| written.error(cause).help(help))?,
            zone: zone.clone(),
            publish: node.get("publish").map(|node| flag(&node)).transpose()?,
            max_attempts: node.get("max_attempts").map_or(Ok(3), |node| node.count())?.max(1),
        };
        schedule.next_after(Timestamp::now()).map(|_| schedule).ok_or_else(|| written.error("this time never comes"))
    }

    pub(super) fn check(&self, instance: &Instance) -> Result<()> {
        let ids = instance.ids()?;
        let absent = || -> Error { unknown("dataset", &self.dataset_id, &ids).within("scheduler") };
        if ids.contains(&self.dataset_id) { Ok(()) } else { Err(absent()) }
    }

    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        self.cron
            .find_next_occurrence(&time.to_zoned_datetime(self.zone.clone()), false)
            .ok()
            .map(|next| next.timestamp())
    }

    pub fn describe(&self) -> Value {
        json!({
            "dataset_id": self.dataset_id,
            "cron": self.cron.as_str(),
            "timezone": self.zone.iana_name(),
            "next_check": self.next_after(Timestamp::now()).map(|next| format!("{next:.0}")),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::Source;
    use crate::base::yaml::Document;

    #[test]
    fn times_are_local_and_weekdays_are_crons() {
        let text = "{timezone: Asia/Kathmandu, dataset_sync: [{dataset_id: rain, cron: '0 6 * * 1'}]}";
        let all = Schedule::all(&Document::parse(Source::new("a.yaml", text)).unwrap().root()).unwrap();
        let monday = all[0].next_after("2024-01-03T00:00:00Z".parse().unwrap()).unwrap();
        assert_eq!(monday.to_string(), "2024-01-08T00:15:00Z");
    }
}
