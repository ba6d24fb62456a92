//! Lists, as a table, JSON or CSV.

use clap::{Args, ValueEnum};
use serde_json::{Value, json};

use super::print;
use crate::base::Result;
use crate::field::Values;
use crate::io::table::Table;
use crate::script::Printer;

#[derive(Clone, Copy, ValueEnum)]
pub enum Style {
    Table,
    Json,
    Csv,
}

#[derive(Args)]
pub struct Listing {
    #[arg(short, long, default_value = "table")]
    format: Style,
    /// The same as --format json
    #[arg(long)]
    json: bool,
}

impl Listing {
    pub fn style(&self) -> Style {
        if self.json { Style::Json } else { self.format }
    }

    /// JSON has the whole of each record, and a table what `row` makes of it.
    pub fn show_records(&self, records: &[Value], row: impl Fn(&Value) -> Value) -> Result<()> {
        match self.style() {
            Style::Json => show(records, Style::Json),
            style => show(&records.iter().map(row).collect::<Vec<_>>(), style),
        }
    }
}

/// `rows` are maps with the same keys.
pub fn show(rows: &[Value], style: Style) -> Result<()> {
    let text = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| if value.is_null() { String::new() } else { value.to_string() }, Printer::harmless)
    };
    let names = rows.first().and_then(Value::as_object).into_iter().flat_map(|row| row.keys());
    let columns: Vec<(&String, Vec<String>)> =
        names.map(|name| (name, rows.iter().map(|row| text(&row[name])).collect())).collect();
    match style {
        Style::Json => print(format_args!("{:#}", json!(rows))),
        Style::Csv => {
            let column = |(name, cells): &(&String, Vec<String>)| {
                (
                    (*name).clone(),
                    Values::vector(cells.iter().map(|cell| cell.as_str().into()).collect::<Vec<std::sync::Arc<str>>>()),
                )
            };
            print(Table { columns: columns.iter().map(column).collect() }.to_csv()?.trim_end_matches('\n'))
        }
        Style::Table => (0..=rows.len()).try_for_each(|line| {
            let cell = |(name, cells): &(&String, Vec<String>)| {
                let width = cells.iter().chain([*name]).map(|cell| cell.chars().count()).max().unwrap_or(0);
                format!("{:width$}  ", line.checked_sub(1).map_or(*name, |row| &cells[row]))
            };
            print(columns.iter().map(cell).collect::<String>().trim_end())
        }),
    }
}
