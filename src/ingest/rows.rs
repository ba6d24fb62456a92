//! The rows of one input, which wait in a file of their own until the run knows what becomes of them.

use std::path::{Path, PathBuf};

use super::gather::Given;
use crate::array::time::{Calendar, Time};
use crate::base::{Result, digest_of, digest_rest};
use crate::field::{Dataset, Labelled, Scalar, Values, combine};
use crate::io::Reach;
use crate::io::appender::tables::Segment;
use crate::io::appender::{Keys, Part, compressed};
use crate::io::table::{self, Column, Kind, Table, TableFormat, splice};

#[derive(Clone, Copy)]
pub struct Stage<'a> {
    pub folder: &'a Path,
    /// The column of times, if there is one.
    pub dim: &'a str,
}

pub struct Staged {
    pub group: String,
    pub input: usize,
    pub path: PathBuf,
    pub columns: Vec<Column>,
    /// Without what the run knows of its input.
    pub segment: Segment,
}

/// The first and last of some times, which may be text.
fn range_of(times: &Values) -> Option<[String; 2]> {
    let mut cells = Vec::from_iter(times.scalars().filter(|cell| !cell.is_missing()));
    cells.dedup();
    let time = |cell: Scalar| match cell {
        Scalar::Time(time) => Some(time),
        Scalar::Text(text) => Time::parse(&text, Calendar::Standard).ok(),
        _ => None,
    };
    let times = cells.into_iter().map(time).collect::<Option<Vec<Time>>>()?;
    let ends = [times.iter().min_by_key(|time| time.micros())?, times.iter().max_by_key(|time| time.micros())?];
    Some(ends.map(Time::to_string))
}

impl Stage<'_> {
    fn of_rows(&self, rows: &Table, path: &Path) -> Result<(Vec<Column>, Segment)> {
        rows.write(&path.into(), &Reach::default(), TableFormat::Parquet)?;
        let column = |(name, values): &(String, Values)| {
            let kind = if values.scalars().all(|cell| cell.is_missing()) && values.dtype().is_float() {
                Kind::Unknown
            } else {
                Kind::of(values.dtype())
            };
            Column { name: name.clone(), kind, units: None }
        };
        let range = rows.columns.iter().find(|(name, _)| name == self.dim).and_then(|(_, times)| range_of(times));
        Ok((rows.columns.iter().map(column).collect(), Segment { range, ..Segment::default() }))
    }

    fn of_dataset(&self, dataset: Dataset, path: &Path) -> Result<(Vec<Column>, Segment)> {
        let part = Part { name: "the dataset".to_owned(), dataset, inputs: Vec::new() };
        let part = part.along(self.dim).unwrap_or(part);
        let part = Part { dataset: combine::in_time_order(&part.dataset, self.dim)?, ..part };
        let dataset = &part.dataset;
        table::write_dataset(dataset, &path.into(), &Reach::default(), TableFormat::Parquet)?;
        let (names, outputs) = table::columns(dataset)?;
        let column = |(name, plan): (String, &crate::field::Plan)| {
            let units = dataset
                .variables
                .get(name.as_str())
                .and_then(|variable| variable.text_attr("units"))
                .map(str::to_owned);
            Column { name, kind: Kind::of(plan.dtype()), units }
        };
        let columns = names.into_iter().zip(outputs.iter().flat_map(|output| &output.plans)).map(column).collect();
        let Some(Keys { keys, labels }) = Keys::of(&part, self.dim)? else {
            let times = dataset.member(self.dim).map(|times| times.data.load()).transpose()?;
            return Ok((columns, Segment { range: times.as_ref().and_then(range_of), ..Segment::default() }));
        };
        // Points along a track have no grid, and two tracks may well share a time.
        let mut others = Vec::from_iter(dataset.coords.iter().filter(|(_, coord)| !coord.has_dim(self.dim)));
        others.sort_by_key(|(name, _)| *name);
        let others =
            others.into_iter().map(|(name, coord)| Ok((name, coord.data.load()?))).collect::<Result<Vec<_>>>()?;
        let is_gridded = others.iter().any(|(_, labels)| !labels.shape().is_empty());
        let grid = is_gridded.then(|| (compressed(&keys), digest_of(&others)[..32].to_owned()));
        Ok((columns, Segment { range: range_of(&labels), grid, ..Segment::default() }))
    }

    /// `None` if there is no row.
    pub fn hold(&self, group: &str, input: usize, given: Given) -> Result<Option<Staged>> {
        let path = self.folder.join(format!("rows-{}", uuid::Uuid::new_v4().simple()));
        let (columns, segment) = match given {
            Given::Rows(rows) if rows.rows() == 0 => return Ok(None),
            Given::Rows(rows) => self.of_rows(&rows, &path)?,
            Given::Dataset(dataset) => self.of_dataset(dataset, &path)?,
        };
        let (rows, row_groups) = splice::size_of(&path)?;
        let digest = digest_rest(std::fs::File::open(&path)?)?[..32].to_owned();
        let segment = Segment { rows, row_groups, digest, ..segment };
        Ok((rows > 0).then(|| Staged { group: group.to_owned(), input, path, columns, segment }))
    }
}
