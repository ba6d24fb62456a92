//! CSV text as rows. What could be a number that is spelt another way is refused, and never left as text in silence.

use ::csv::{self, StringRecord};
use rhai::{Dynamic, Map};

use crate::base::{Error, Result, budget, error};

const MISSING: [&str; 5] = ["", "na", "n/a", "#n/a", "null"];
const ABOUT_THE_HEADER: &str = "if a title stands above the header, pass #{skip: 1}";

fn number(text: &str) -> Option<Dynamic> {
    let text = text.replace('\u{2212}', "-");
    text.parse().map(Dynamic::from_int).or_else(|_| text.parse().map(Dynamic::from_float)).ok()
}

fn is_missing(text: &str) -> bool {
    MISSING.iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// Such as `1,5` and `52,000`, which read differently from place to place.
fn has_number_commas(text: &str) -> bool {
    text.contains(',') && number(&text.replace([',', '.'], "")).is_some()
}

fn line(record: &StringRecord) -> u64 {
    record.position().map_or(0, csv::Position::line)
}

/// Whether the column `nth` holds numbers. One that holds some must hold nothing else.
fn is_numeric(name: &str, nth: usize, records: &[StringRecord]) -> Result<bool> {
    let filled = || records.iter().filter(|record| !is_missing(&record[nth]));
    let numeric = filled().any(|record| number(&record[nth]).is_some() || has_number_commas(&record[nth]));
    match filled().find(|record| numeric && number(&record[nth]).is_none()) {
        Some(record) => {
            Err(error!("line {}: `{}` in the column `{name}` is not a plain number", line(record), &record[nth])
                .help(format_args!("mend it, or keep the column as text with #{{text: [{name:?}]}}")))
        }
        None => Ok(numeric),
    }
}

/// Without a `delimiter`, it is the first of comma, semicolon and tab that the header has.
pub fn rows(table: &str, delimiter: Option<&str>, texts: &[String]) -> Result<Vec<Map>> {
    let header = table.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    let delimiter = delimiter.or([",", ";", "\t"].into_iter().find(|mark| header.contains(mark))).unwrap_or(",");
    let &[delimiter] = delimiter.as_bytes() else { return Err(error!("a delimiter is one ASCII character")) };
    let mut builder = csv::ReaderBuilder::new();
    let reader = builder.delimiter(delimiter).trim(csv::Trim::All).flexible(true).has_headers(false);
    let metered = |record: csv::Result<StringRecord>| budget::reserve(0).and_then(|()| record.map_err(Error::new));
    let mut records = reader.from_reader(table.as_bytes()).records().map(metered).collect::<Result<Vec<_>>>()?;
    records.retain(|record| record.iter().any(|cell| !cell.is_empty()));
    let Some((names, records)) = records.split_first() else { return Err(error!("the table is empty")) };
    if let Some(record) = records.iter().find(|record| record.len() != names.len()) {
        let error = error!("line {} has {} cells, and the header {}", line(record), record.len(), names.len());
        return Err(error.help(ABOUT_THE_HEADER));
    }
    let mut rows = vec![Map::new(); records.len()];
    for (nth, name) in names.iter().enumerate() {
        // A table's row labels often have no heading.
        if name.is_empty() && (nth == 0 || records.iter().all(|record| record[nth].is_empty())) {
            continue;
        }
        if name.is_empty() || names.iter().take(nth).any(|earlier| earlier == name) {
            return Err(error!("column {} needs a name of its own", nth + 1).help(ABOUT_THE_HEADER));
        }
        let numeric = !texts.iter().any(|column| column == name) && is_numeric(name, nth, records)?;
        for (row, text) in rows.iter_mut().zip(records.iter().map(|record| &record[nth])) {
            budget::reserve(0)?;
            let cell = if numeric { number(text) } else { (!text.is_empty()).then(|| text.into()) };
            row.insert(name.into(), cell.unwrap_or_default());
        }
    }
    Ok(rows)
}
