//! A table with a header and one point in each row. It is read row by row, since all of IBTrACS is hundreds of megabytes.

use std::io::Read;

use csv::{ByteRecord, ReaderBuilder};

use super::fixes::{self, Fix, Tracks};
use crate::array::time::{Calendar, Time};
use crate::base::{Error, Result, Within, bail, budget, error, listing, unknown};
use crate::events::config::{COLUMN_ROLES, TrackTable};
use crate::script::csv::DELIMITERS;

/// For each of [`COLUMN_ROLES`], the headings that are known, the best first.
const USUAL_HEADINGS: [&[&str]; 4] = [
    &["sid", "track_id", "storm_id", "event_key", "id"],
    &["iso_time", "time", "datetime", "valid_time", "date"],
    &["lat", "latitude"],
    &["lon", "longitude"],
];
const TIME_PARTS: [&str; 4] = ["year", "month", "day", "hour"];
/// Titles and notes may take up so many rows above the header.
const MOST_ROWS_ABOVE: usize = 100;

fn records<R: Read>(text: R, delimiter: u8) -> impl Iterator<Item = Result<ByteRecord>> {
    let reader = ReaderBuilder::new().delimiter(delimiter).flexible(true).has_headers(false).from_reader(text);
    reader.into_byte_records().map(|record| record.map_err(Error::new))
}

/// A row may leave off its empty cells.
fn cell(record: &ByteRecord, column: usize) -> Result<&str> {
    let text = str::from_utf8(record.get(column).unwrap_or_default());
    text.map(str::trim).map_err(|_| error!("column {} is not UTF-8", column + 1).help("save the table as UTF-8"))
}

struct Header(Vec<String>);

impl Header {
    fn of(record: &ByteRecord) -> Self {
        Self(record.iter().map(|heading| String::from_utf8_lossy(heading).trim().to_owned()).collect())
    }

    /// In any letter case, and with a space for `_`.
    fn columns_named(&self, name: &str) -> Vec<usize> {
        let plain = |text: &str| text.to_lowercase().replace(' ', "_");
        (0..self.0.len()).filter(|nth| plain(&self.0[*nth]) == plain(name)).collect()
    }

    fn column(&self, name: &str) -> Result<usize> {
        match self.columns_named(name)[..] {
            [only] => Ok(only),
            [] => Err(unknown("column", name, &self.0)),
            _ => Err(error!("several columns are headed `{name}`").help("give each a heading of its own")),
        }
    }

    fn has(&self, name: &str) -> bool {
        !self.columns_named(name).is_empty()
    }

    /// The heading for the role `nth`: the config's, or else a usual one that is there.
    fn heading_for<'a>(&self, nth: usize, table: &'a TrackTable) -> Option<&'a str> {
        table.columns[nth].as_deref().or(USUAL_HEADINGS[nth].iter().copied().find(|name| self.has(name)))
    }

    fn column_for(&self, nth: usize, table: &TrackTable) -> Result<usize> {
        let role = COLUMN_ROLES[nth];
        let lack = || {
            error!("no column has the {role}: none is headed {}", USUAL_HEADINGS[nth].join(" or "))
                .help(format_args!("name it, as in `columns: {{{role}: HEADING}}`; there are {}", listing(&self.0)))
        };
        self.column(self.heading_for(nth, table).ok_or_else(lack)?)
    }

    /// Any two of the roles tell a header from a title.
    fn is_one(&self, table: &TrackTable) -> bool {
        (0..COLUMN_ROLES.len()).filter_map(|nth| self.heading_for(nth, table)).filter(|it| self.has(it)).count() >= 2
    }
}

enum TimeColumns {
    One(usize),
    /// A date, and a time of day.
    Two([usize; 2]),
    Parts([usize; 4]),
}

impl TimeColumns {
    fn of(header: &Header, table: &TrackTable) -> Result<Self> {
        let is_free = table.columns[1].is_none() && !header.has(USUAL_HEADINGS[1][0]);
        if is_free && header.has("date") && header.has("time") {
            return Ok(Self::Two([header.column("date")?, header.column("time")?]));
        }
        let has_parts = TIME_PARTS.iter().all(|part| header.has(part)) && !header.has("minute");
        if !is_free || !has_parts {
            return header.column_for(1, table).map(Self::One);
        }
        let [year, month, day, hour] = TIME_PARTS.map(|part| header.column(part));
        Ok(Self::Parts([year?, month?, day?, hour?]))
    }
}

/// Where a row has each thing.
struct Layout<'a> {
    table: &'a TrackTable,
    calendar: Calendar,
    header: Header,
    key: usize,
    time: TimeColumns,
    place: [usize; 2],
    select: Vec<(usize, &'a [String])>,
}

impl<'a> Layout<'a> {
    fn of(header: Header, table: &'a TrackTable, calendar: Calendar) -> Result<Self> {
        let selected = |(name, wanted): &'a (String, Vec<String>)| Ok((header.column(name)?, &wanted[..]));
        Ok(Self {
            table,
            calendar,
            key: header.column_for(0, table)?,
            time: TimeColumns::of(&header, table)?,
            place: [header.column_for(2, table)?, header.column_for(3, table)?],
            select: table.select.iter().map(selected).collect::<Result<_>>().within(|| "select")?,
            header,
        })
    }

    /// Whether it is empty, the header again, or a row of units such as IBTrACS has below its header.
    fn is_no_point(&self, record: &ByteRecord) -> Result<bool> {
        let latitude = cell(record, self.place[0])?.to_lowercase();
        Ok(record.iter().all(|cell| cell.trim_ascii().is_empty())
            || latitude.starts_with("deg")
            || latitude == self.header.0[self.place[0]].to_lowercase())
    }

    fn add(&self, record: &ByteRecord, tracks: &mut Tracks) -> Result<()> {
        if self.is_no_point(record)? {
            return Ok(());
        }
        if record.iter().skip(self.header.0.len()).any(|cell| !cell.trim_ascii().is_empty()) {
            bail!("it has {} cells, and the header {}", record.len(), self.header.0.len());
        }
        if record.as_slice().contains(&b'\n') && record.iter().any(|cell| self.holds_rows(cell)) {
            return Err(error!("a quote is not closed").help("close it, or take it out"));
        }
        let text = |column: usize| cell(record, column);
        for (column, wanted) in &self.select {
            let own = text(*column)?;
            if !wanted.iter().any(|word| word.eq_ignore_ascii_case(own)) {
                // It still shows that its track went on, but no mistake in it matters.
                let (Ok(key), Ok(time)) = (text(self.key), self.time_of(record)) else { return Ok(()) };
                return tracks.add(key, Fix { time, place: None });
            }
        }
        let time = self.time_of(record)?;
        let place = Some(fixes::place(text(self.place[0])?, text(self.place[1])?)?);
        match text(self.key)? {
            "" => bail!("the column `{}` is empty", self.header.0[self.key]),
            key => tracks.add(key, Fix { time, place }),
        }
    }

    fn time_of(&self, record: &ByteRecord) -> Result<Time> {
        let text = |column: usize| cell(record, column);
        let format = self.table.time_format.as_ref();
        match self.time {
            TimeColumns::One(column) => fixes::time(text(column)?, format, self.calendar),
            TimeColumns::Two([date, clock]) => {
                fixes::time(&format!("{} {}", text(date)?, text(clock)?), format, self.calendar)
            }
            TimeColumns::Parts([year, month, day, hour]) => {
                fixes::time_of_parts([text(year)?, text(month)?, text(day)?, text(hour)?], self.calendar)
            }
        }
    }

    /// A stray quote takes in the rows below it.
    fn holds_rows(&self, cell: &[u8]) -> bool {
        let is_row =
            |line: &[u8]| line.iter().filter(|byte| DELIMITERS.contains(byte)).count() + 1 >= self.header.0.len();
        cell.split(|byte| *byte == b'\n').skip(1).any(is_row)
    }
}

/// `head` is the start of `text`.
pub fn read(head: &[u8], text: impl Read, table: &TrackTable, calendar: Calendar) -> Result<Tracks> {
    let header_by = |delimiter: u8| {
        let headers = records(head, delimiter).take(MOST_ROWS_ABOVE).map_while(Result::ok).map(|it| Header::of(&it));
        headers.enumerate().find(|(_, header)| header.is_one(table)).map(|(row, header)| (delimiter, row, header))
    };
    let Some((delimiter, row, header)) = DELIMITERS.into_iter().find_map(header_by) else {
        let error = error!("found no header that names a key, a time, a latitude and a longitude");
        return Err(error.help("name them, as in `columns: {key: SID, time: ISO_TIME, lat: LAT, lon: LON}`"));
    };
    let layout = Layout::of(header, table, calendar)?;
    let mut tracks = Tracks::default();
    for record in records(text, delimiter).skip(row + 1) {
        budget::checkpoint()?;
        let record = record?;
        layout.add(&record, &mut tracks).within(|| format!("line {}", record.position().map_or(0, |at| at.line())))?;
    }
    Ok(tracks)
}
