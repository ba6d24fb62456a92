//! The report: one page that holds its own data, style and script.

use std::io::{BufWriter, Write};

use serde_json::{Value, json};

use super::provenance::provenance;
use super::report::Report;
use super::tracks::json_of;
use crate::array::time::HOUR;
use crate::base::Result;
use crate::events::config::{Column, Config, LEADING_COLUMNS};
use crate::events::input::{Events, Number, Sources};
use crate::events::measure::{Detail, Raster, Units};
use crate::field::Scalar;
use crate::field::geo::Places;
use crate::field::objects::Frame;
use crate::io::{Reach, Uri};

/// The page shows this many, and counts the rest.
const FAILURES_SHOWN: usize = 100;

/// The page's script, in the order in which its parts use one another.
const SCRIPT: [&str; 6] = [
    include_str!("page/data.js"),
    include_str!("page/chart.js"),
    include_str!("page/map.js"),
    include_str!("page/panel.js"),
    include_str!("page/table.js"),
    include_str!("page/view.js"),
];

/// Every digit is kept, so that the page rounds only once. JSON has no infinity.
fn value_of(value: Scalar) -> Value {
    match value {
        Scalar::Float(number) if number.is_infinite() => json!({"infinite": number.signum()}),
        other => json_of(other),
    }
}

fn shown(detail: &Detail) -> Value {
    let Some(&first) = detail.times.first() else { return Value::Null };
    let series = |values: &Vec<Number>| values.iter().map(|value| value_of(Scalar::Float(value.0))).collect::<Value>();
    let tracked = detail.track.first().zip(detail.track.last()).map(|(first, last)| [first.0, last.0]);
    let step_of = |time: i64| detail.times.partition_point(|own| *own < time);
    let rounded = |degrees: f64| (degrees * 1e3).round() / 1e3;
    json!({
        "times": detail.times.iter().map(|time| detail.time(*time).to_string()).collect::<Value>(),
        "hours": detail.times.iter().map(|time| (time - first) as f64 / HOUR as f64).collect::<Value>(),
        "life": detail.life.or(tracked).map(|life| life.map(step_of)),
        "series": detail.series.iter().map(series).collect::<Value>(),
        "track": detail.track.iter().map(|fix| json!([rounded(fix.1), rounded(fix.2)])).collect::<Value>(),
        "footprint": detail.footprint,
    })
}

/// What an attribute's value at one step is, which is not what its name says where the steps are added up.
fn step_title(config: &Config, column: usize) -> String {
    if let Some(description) = config.attributes.descriptions().find(|it| it.column == column) {
        return description.step_title().to_owned();
    }
    config.attributes.specs().find(|spec| spec.column == column).map_or(String::new(), |spec| spec.step_title.clone())
}

fn columns(config: &Config, report: &Report) -> Value {
    let leading = LEADING_COLUMNS.map(|name| json!({"name": name}));
    let attribute = |(nth, (column, units)): (usize, (&Column, &Units))| json!({"name": column.name, "units": units.of_value, "stepUnits": units.of_steps, "stepTitle": step_title(config, nth)});
    leading.into_iter().chain(report.columns.iter().zip(&report.units).enumerate().map(attribute)).collect()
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
        "columns": columns(config, report),
        "provenance": provenance(config)?,
        "land": land(config, events),
        "failed": report.failures().len(),
        "failures": report.failures().iter().take(FAILURES_SHOWN).map(ToString::to_string).collect::<Value>(),
    });
    reach.write_file(uri, |draft| {
        let mut file = BufWriter::new(&mut draft.file);
        write!(
            file,
            "{}<style>\n{}</style>\n<script id=\"data\" type=\"application/x-ndjson\">",
            include_str!("page/page.html"),
            include_str!("page/page.css")
        )?;
        // With no `<` in it, no text can end the element.
        let mut put = |line: Value| Ok(writeln!(file, "{}", line.to_string().replace('<', "\\u003c"))?);
        put(head)?;
        report.each_batch(|table, details| {
            details.iter().enumerate().try_for_each(|(row, detail)| {
                let cells: Value = table.columns.iter().map(|(_, values)| value_of(values.get(row))).collect();
                // A key that is a number may have more digits than a script can hold.
                let key = table.columns[0].1.get(row).to_string();
                put(json!({"key": key, "cells": cells, "detail": detail.map(shown)}))
            })
        })?;
        write!(file, "</script>\n<script type=\"module\">\n{}</script>\n", SCRIPT.join("\n"))?;
        Ok(file.flush()?)
    })
}
