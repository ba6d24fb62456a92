//! CSV text as rows. What could be read in two ways is refused, and no number is left as text in silence.

use std::collections::HashSet;

use ::csv::{self, StringRecord};
use rhai::{Dynamic, Map};

use crate::base::{Error, Result, budget, error, unknown};

const MISSING: [&str; 5] = ["", "na", "n/a", "#n/a", "null"];
pub const DELIMITERS: [u8; 4] = *b",;\t|";
const DECIMAL_MARKS: [char; 2] = ['.', ','];
/// What sets thousands apart, beside the mark that is not the decimal one.
const GROUP_MARKS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}'];
const ABOUT_THE_HEADER: &str = "if a title stands above the header, pass #{skip: 1}";

/// What the caller knows of a table. The rest is told from its text.
pub struct Dialect {
    pub delimiter: Option<String>,
    pub decimal: Option<String>,
    /// The columns that stay text.
    pub texts: Vec<String>,
}

fn are_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// `None` also for a whole number with more digits than can be held, such as an id.
pub fn number(text: &str, decimal: char) -> Option<Dynamic> {
    let (sign, size) = text.strip_prefix(['-', '\u{2212}']).map_or(("", text), |size| ("-", size));
    let (whole, rest) = size.split_at(size.find(decimal).unwrap_or(size.len()));
    let groups: Vec<&str> = whole.split(|mark| DECIMAL_MARKS.contains(&mark) || GROUP_MARKS.contains(&mark)).collect();
    if let [first, later @ ..] = &groups[..]
        && !later.is_empty()
        && !(first.len() <= 3
            && !first.starts_with('0')
            && groups.iter().all(|group| are_digits(group))
            && later.iter().all(|group| group.len() == 3))
    {
        return None;
    }
    let plain = format!("{sign}{}{}", groups.concat(), rest.replacen(decimal, ".", 1));
    match are_digits(plain.trim_start_matches(['-', '+'])) {
        true => plain.parse().map(Dynamic::from_int).ok(),
        false => plain.parse().map(Dynamic::from_float).ok(),
    }
}

pub fn is_missing(text: &str) -> bool {
    MISSING.iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// Also such as `(14.3)`, `14.3-` and `1,2,3`, which are then refused.
fn looks_like_number(text: &str) -> bool {
    let bare = text.trim_start_matches('(').trim_end_matches([')', '-']);
    bare.contains(|letter: char| letter.is_ascii_digit())
        && (are_digits(bare)
            || DECIMAL_MARKS.iter().any(|mark| number(bare, *mark).is_some())
            || bare.contains(',') && are_digits(&bare.replace(DECIMAL_MARKS, "")))
}

fn line(record: &StringRecord) -> u64 {
    record.position().map_or(0, csv::Position::line)
}

/// The reader lets a stray quote take in the rows below it. A cell that truly has several lines is quoted whole.
fn check_quotes(table: &str, record: &StringRecord) -> Result<()> {
    let mut rest = table.get(record.position().map_or(0, csv::Position::byte) as usize..).unwrap_or_default();
    for cell in record.iter().filter(|cell| cell.contains(['\n', '\r'])) {
        let unclosed = || error!("line {}: a quote is not closed", line(record)).help("close it, or take it out");
        rest = rest.split_once(&format!("\"{}\"", cell.replace('"', "\"\""))).ok_or_else(unclosed)?.1;
    }
    Ok(())
}

/// The header and the rows that are not empty, all of one length.
fn records(table: &str, delimiter: u8) -> Result<Vec<StringRecord>> {
    let mut builder = csv::ReaderBuilder::new();
    let mut all = Vec::<StringRecord>::new();
    for record in builder.delimiter(delimiter).flexible(true).has_headers(false).from_reader(table.as_bytes()).records()
    {
        let mut record = budget::reserve(0).and_then(|()| record.map_err(Error::new))?;
        check_quotes(table, &record)?;
        record.trim();
        if record.iter().all(str::is_empty) {
            continue;
        }
        if let Some(names) = all.first().filter(|names| names.len() != record.len()) {
            let error = error!("line {} has {} cells, and the header {}", line(&record), record.len(), names.len());
            return Err(error.help(ABOUT_THE_HEADER));
        }
        all.push(record);
    }
    Ok(all)
}

/// The records by the one delimiter in the header that cuts every row alike, and that delimiter.
fn records_by_any(table: &str) -> Result<(Vec<StringRecord>, u8)> {
    let header = table.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    let tried = DELIMITERS.into_iter().filter(|mark| header.as_bytes().contains(mark));
    let (cut, failed): (Vec<_>, Vec<_>) = tried.map(|mark| Ok((records(table, mark)?, mark))).partition(Result::is_ok);
    let mut fitting = cut.into_iter().flatten().filter(|(all, _)| all.first().is_some_and(|names| names.len() > 1));
    match (fitting.next(), fitting.next()) {
        (Some((_, one)), Some((_, other))) => {
            let [one, other] = [one, other].map(|mark| char::from(mark).to_string());
            Err(error!("the delimiter could be {one:?} or {other:?}")
                .help(format_args!("say which, as in #{{delimiter: {other:?}}}")))
        }
        (Some(only), None) => Ok(only),
        _ => failed.into_iter().next().unwrap_or_else(|| Ok((records(table, b',')?, b','))),
    }
}

/// The mark that reads more of `cells`. Tables with semicolons come from places that write 52000 as `52.000`.
fn decimal_mark<'a>(cells: impl Iterator<Item = (u64, &'a str)>, delimiter: u8) -> Result<char> {
    let mut lead_of_point = 0;
    let mut in_doubt = None;
    for (line, text) in cells.filter(|(_, text)| text.contains(DECIMAL_MARKS)) {
        budget::reserve(0)?;
        let [by_point, by_comma] = DECIMAL_MARKS.map(|mark| number(text, mark).is_some());
        lead_of_point += i64::from(by_point) - i64::from(by_comma);
        in_doubt =
            in_doubt.or((by_point && by_comma && (delimiter == b';' || text.contains(','))).then_some((line, text)));
    }
    match in_doubt {
        Some((line, text)) if lead_of_point == 0 => Err(error!("line {line}: `{text}` may have decimals or thousands")
            .help(r#"name the decimal mark, with #{decimal: "."} or #{decimal: ","}"#)),
        _ => Ok(if lead_of_point < 0 { ',' } else { '.' }),
    }
}

/// The place and name of each column that holds values.
fn columns<'a>(names: &'a StringRecord, records: &[StringRecord]) -> Result<Vec<(usize, &'a str)>> {
    // A table's row labels often have no heading.
    let is_spare = |(nth, name): &(usize, &str)| {
        name.is_empty() && (*nth == 0 || records.iter().all(|record| record[*nth].is_empty()))
    };
    let mut seen = HashSet::new();
    let checked = |(nth, name): (usize, &'a str)| match name.is_empty() || !seen.insert(name) {
        true => Err(error!("column {} needs a name of its own", nth + 1).help(ABOUT_THE_HEADER)),
        false => budget::reserve(0).map(|()| (nth, name)),
    };
    names.iter().enumerate().filter(|column| !is_spare(column)).map(checked).collect()
}

pub fn rows(table: &str, dialect: &Dialect) -> Result<Vec<Map>> {
    let (records, delimiter) = match dialect.delimiter.as_deref().map(str::as_bytes) {
        None => records_by_any(table)?,
        Some(&[mark]) => (records(table, mark)?, mark),
        Some(_) => return Err(error!("a delimiter is one ASCII character")),
    };
    let Some((names, records)) = records.split_first() else { return Err(error!("the table is empty")) };
    let columns = columns(names, records)?;
    let known: HashSet<&str> = names.iter().collect();
    let texts: HashSet<&str> = dialect.texts.iter().map(String::as_str).collect();
    if let Some(name) = dialect.texts.iter().find(|name| !known.contains(name.as_str())) {
        return Err(unknown("column", name, names).within("text"));
    }
    let filled = |nth: usize| {
        records.iter().map(move |record| (line(record), &record[nth])).filter(|(_, text)| !is_missing(text))
    };
    // "Nan" is also a place.
    let holds_numbers = |nth: usize| {
        filled(nth).any(|(_, text)| looks_like_number(text))
            || filled(nth).next().is_some() && filled(nth).all(|(_, text)| number(text, '.').is_some())
    };
    let (numeric, others): (Vec<_>, Vec<_>) =
        columns.into_iter().partition(|(nth, name)| !texts.contains(name) && holds_numbers(*nth));
    let decimal = match dialect.decimal.as_deref() {
        None => decimal_mark(numeric.iter().flat_map(|(nth, _)| filled(*nth)), delimiter)?,
        Some(".") => '.',
        Some(",") => ',',
        Some(_) => return Err(error!("the decimal mark is a point or a comma")),
    };
    let row = |record: &StringRecord| {
        let numbers = numeric.iter().map(|&(nth, name)| match &record[nth] {
            text if is_missing(text) => Ok((name, Dynamic::UNIT)),
            text => number(text, decimal).map(|cell| (name, cell)).ok_or_else(|| {
                error!("line {}: `{text}` in the column `{name}` is not a plain number", line(record))
                    .help(format_args!("mend it, or keep the column as text with #{{text: [{name:?}]}}"))
            }),
        });
        let words = others
            .iter()
            .map(|&(nth, name)| Ok((name, if record[nth].is_empty() { Dynamic::UNIT } else { record[nth].into() })));
        numbers.chain(words).map(|cell| budget::reserve(0).and(cell).map(|(name, cell)| (name.into(), cell))).collect()
    };
    records.iter().map(row).collect()
}
