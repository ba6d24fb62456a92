//! The report: one page that holds its own data, style and script.

use std::io::{BufWriter, Write};

use serde_json::{Value, json};

use super::report::Report;
use super::tracks::json_of;
use crate::array::time::HOUR;
use crate::base::Result;
use crate::events::config::Config;
use crate::events::input::{Events, Number, Sources};
use crate::events::measure::{Detail, Raster};
use crate::field::geo::Places;
use crate::field::objects::Frame;
use crate::io::{Reach, Uri};

/// The page shows this many, and counts the rest.
const FAILURES_SHOWN: usize = 100;

/// Five digits are more than a picture shows.
fn short(number: f64) -> f64 {
    format!("{number:.4e}").parse().unwrap_or(number)
}

fn shown(detail: &Detail) -> Value {
    let (Some(&first), Some(&last)) = (detail.times.first(), detail.times.last()) else { return Value::Null };
    let series = |values: &Vec<Number>| values.iter().map(|value| short(value.0)).collect::<Value>();
    json!({
        "from": detail.time(first).to_string(),
        "to": detail.time(last).to_string(),
        "hours": detail.times.iter().map(|time| (time - first) as f64 / HOUR as f64).collect::<Value>(),
        "series": detail.series.iter().map(series).collect::<Value>(),
        "track": detail.track.iter().map(|fix| json!([short(fix.1), short(fix.2)])).collect::<Value>(),
        "footprint": detail.footprint,
    })
}

/// The land that an attribute or the first event names, to draw under the tracks. A page does without it.
fn land(config: &Config, events: &Events) -> Option<Raster> {
    let event = &events.iter().next()?.ok()?;
    let named = config.attributes.descriptions().filter_map(|it| it.land());
    let input = named.chain(["ais_mask", "land_mask", "land"]).find_map(|name| event.static_named(name))?;
    let file = Sources::new(config).static_file(event, input).ok()?;
    let map =
        file.fields().map(|(_, field)| field).find(|field| field.dims().len() >= 2 && !file.is_auxiliary(field))?;
    let (frame, map) = Frame::of(&map).ok().filter(|(_, map)| map.shape()[0] == 1)?;
    Raster::of_land(&Places::of(&frame.axes, &frame.space).ok()??, &map.values().ok()?.to_f64().ok()?)
}

pub fn write_page(
    config: &Config,
    report: &Report,
    events: &Events,
    title: &str,
    uri: &Uri,
    reach: &Reach,
) -> Result<()> {
    let head = json!({
        "title": title,
        "columns": report.schema()?.into_iter().map(|(name, _)| name).collect::<Value>(),
        "land": land(config, events),
        "failed": report.failures().len(),
        "failures": report.failures().iter().take(FAILURES_SHOWN).map(ToString::to_string).collect::<Value>(),
    });
    reach.write_file(uri, |draft| {
        let mut file = BufWriter::new(&mut draft.file);
        write!(
            file,
            "{}<style>\n{}</style>\n<script id=\"data\" type=\"application/x-ndjson\">",
            include_str!("page.html"),
            include_str!("page.css")
        )?;
        // With no `<` in it, no text can end the element.
        let mut put = |line: Value| Ok(writeln!(file, "{}", line.to_string().replace('<', "\\u003c"))?);
        put(head)?;
        report.each_batch(|table, details| {
            details.iter().enumerate().try_for_each(|(row, detail)| {
                let cells: Value = table.columns.iter().map(|(_, values)| json_of(values.get(row))).collect();
                put(json!({"cells": cells, "detail": detail.map(shown)}))
            })
        })?;
        write!(file, "</script>\n<script type=\"module\">\n{}</script>\n", include_str!("page.js"))?;
        Ok(file.flush()?)
    })
}
