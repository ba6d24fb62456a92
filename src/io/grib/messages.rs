//! Walking through a file's messages, and the fields in each, without reading their values.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use super::grid::{self, Grid};
use super::octets::Octets;
use super::product::{self, Description, Product, When};
use super::reader::Reader;
use crate::base::{Result, Within, bail, budget, error, pool};
use crate::storage::{ByteSource, check_within};

/// ERA5 has 750,000 hours.
const MOST_FIELDS: usize = 5_000_000;
/// About what it takes to hold one.
const FIELD_BYTES: usize = 400;
/// What may lie between messages: padding, or the header of a bulletin.
const LONGEST_GAP: u64 = 32 << 10;
/// Of a section that describes a field. The rows of the finest reduced grid take 64 KB.
const LONGEST_DESCRIPTION: u64 = 1 << 20;
const END: &[u8; 4] = b"7777";

/// Where a field's values are.
#[derive(Clone)]
pub enum Packed {
    First { decimal_scale: i16, bitmap: Option<Range<u64>>, data: Range<u64> },
    Second { representation: Range<u64>, bitmap: Option<Range<u64>>, data: Range<u64> },
}

#[derive(Clone)]
pub struct Field {
    pub product: Arc<Product>,
    pub when: When,
    pub grid: Arc<Grid>,
    pub has_winds_along_grid: bool,
    /// The number of its file, and the offset of its message.
    pub origin: (usize, u64),
    pub packed: Packed,
}

/// A field before its sections are parsed.
struct Found {
    product: product::Parsed,
    grid: Option<Arc<[u8]>>,
    packed: Packed,
}

/// The place of the first message in `bytes`.
pub fn first_message(bytes: &[u8]) -> Option<usize> {
    bytes.windows(8).position(|start| start.starts_with(b"GRIB") && matches!(start[7], 1 | 2))
}

fn damaged(why: &str) -> crate::base::Error {
    error!("the file is cut short or damaged: {why}").help("copy or download it again")
}

fn description(reader: &Reader, section: &Range<u64>) -> Result<Vec<u8>> {
    if section.end - section.start > LONGEST_DESCRIPTION {
        bail!("a section that describes a field may have {LONGEST_DESCRIPTION} bytes");
    }
    reader.bytes(section.start, section.end - section.start)
}

/// The message's only field, and its end.
fn of_edition_1(reader: &Reader, start: u64, stated: u64) -> Result<(Vec<Found>, u64)> {
    const IS_LARGE: u64 = 0x80_0000;
    let mut at = start + 8;
    let mut next = || -> Result<Range<u64>> {
        let first = at;
        at += Octets(&reader.bytes(first, 3)?).unsigned(1, 3)? as u64;
        Ok(first..at)
    };
    let head = description(reader, &next()?)?;
    let head = Octets(&head);
    let flags = head.byte(8)?;
    let grid = if flags & 0x80 != 0 { Some(description(reader, &next()?)?.into()) } else { None };
    let bitmap = if flags & 0x40 != 0 { Some(next()?) } else { None };
    let mut data = next()?;
    let mut end = start + stated;
    // ECMWF counts a message of over 8 MB in units of 120 bytes, and puts the excess where the data's length would be.
    if stated & IS_LARGE != 0 && data.end - data.start < 120 {
        end = (start + (stated - IS_LARGE) * 120 + 4).saturating_sub(data.end - data.start);
        data.end = end.saturating_sub(4);
    }
    if data.end + 4 > end || data.end < data.start + 11 {
        return Err(damaged("the sections of a message do not fit it"));
    }
    let packed = Packed::First { decimal_scale: head.signed(27, 2)? as i16, bitmap, data };
    Ok((vec![Found { product: product::of_edition_1(head), grid, packed }], end))
}

/// A section stands for all later fields of its message, until another of its number comes.
fn of_edition_2(reader: &Reader, start: u64, discipline: u8) -> Result<(Vec<Found>, u64)> {
    let length = u64::from_be_bytes(reader.bytes(start + 8, 8)?.try_into().unwrap_or_default());
    check_within(reader.file.size(), start, length)?;
    let end = start + length;
    let mut described: [Vec<u8>; 5] = Default::default();
    let (mut grid, mut representation, mut bitmap, mut last_bitmap) = (None, 0..0, None, None);
    let (mut found, mut at, mut previous) = (Vec::new(), start + 16, 0);
    while at + 4 < end {
        budget::checkpoint()?;
        let head = reader.bytes(at, 6)?;
        let (section, number) = (at..at + Octets(&head).unsigned(1, 4)? as u64, head[4]);
        let follows =
            number == previous + 1 || (previous, number) == (1, 3) || previous == 7 && (2..=4).contains(&number);
        if !follows || number > 7 || section.end < at + 5 || section.end + 4 > end {
            return Err(damaged("the sections of a message do not fit it"));
        }
        match (number, head[5]) {
            // Some centres keep large tables in their local section, of which only the start is needed.
            (2, _) => described[2] = reader.bytes(at, (section.end - at).min(32))?,
            (1 | 4, _) => described[usize::from(number)] = description(reader, &section)?,
            (3, _) => grid = Some(description(reader, &section)?.into()),
            (5, _) => representation = section.clone(),
            (6, 255) => bitmap = None,
            (6, 254) if last_bitmap.is_some() => bitmap.clone_from(&last_bitmap),
            (6, _) => (bitmap, last_bitmap) = (Some(section.clone()), Some(section.clone())),
            _ => found.push(Found {
                product: product::of_edition_2(discipline, [1, 2, 4].map(|number| Octets(&described[number]))),
                grid: Option::clone(&grid),
                packed: Packed::Second {
                    representation: representation.clone(),
                    bitmap: bitmap.clone(),
                    data: section.clone(),
                },
            }),
        }
        budget::reserve(found.len() * FIELD_BYTES)?;
        (at, previous) = (section.end, number);
    }
    if previous == 7 { Ok((found, end)) } else { Err(damaged("a message has no values")) }
}

fn message_at(reader: &Reader, start: u64) -> Result<(Vec<Found>, u64)> {
    let head = reader.bytes(start, 8)?;
    match head[7] {
        1 => of_edition_1(reader, start, Octets(&head).unsigned(5, 3)? as u64),
        _ => of_edition_2(reader, start, head[6]),
    }
}

/// The start of the next message, if there is one.
fn next_message(reader: &Reader, from: u64) -> Result<Option<u64>> {
    let rest = reader.file.size() - from;
    let mut gap = Vec::new();
    let mut found = None;
    for reach in [8, 256, LONGEST_GAP] {
        if found.is_none() {
            gap = reader.bytes(from, rest.min(reach))?;
            found = first_message(&gap);
        }
    }
    let gap = &gap[..found.unwrap_or(gap.len())];
    let is_begun = [&b"G"[..], b"GR", b"GRI"].iter().any(|start| gap.ends_with(start));
    let has_marks = gap.windows(4).any(|word| word == END || word == b"GRIB");
    if has_marks || found.is_none() && (rest > LONGEST_GAP || is_begun) {
        return Err(damaged(&format!("what follows byte {from} is not a whole message")));
    }
    Ok(found.map(|at| from + at as u64))
}

type GridOrWhyNot = Result<(Arc<Grid>, bool), String>;

/// The fields of one file.
#[derive(Default)]
pub struct Inventory {
    pub fields: Vec<Field>,
    /// How many fields have each thing that rhain cannot read.
    pub unread: BTreeMap<String, usize>,
    products: HashMap<Description, Arc<Product>>,
    grids: HashMap<Arc<[u8]>, GridOrWhyNot>,
}

impl Inventory {
    fn grid(&mut self, found: &Found) -> Result<GridOrWhyNot> {
        let Some(section) = &found.grid else { return Ok(Err("a grid that only their centre knows".to_owned())) };
        if !self.grids.contains_key(section) {
            let parsed = match found.packed {
                Packed::First { .. } => grid::of_edition_1(Octets(section))?,
                Packed::Second { .. } => grid::of_edition_2(Octets(section))?,
            };
            budget::reserve(self.grids.len().saturating_mul(4 * section.len()))?;
            self.grids.insert(section.clone(), parsed.map(|(grid, is_along)| (Arc::new(grid), is_along)));
        }
        Ok(self.grids[section].clone())
    }

    fn add(&mut self, found: Found, origin: (usize, u64)) -> Result<()> {
        let ((described, when), (grid, has_winds_along_grid)) = match (self.grid(&found)?, found.product?) {
            (Ok(grid), Ok(product)) => (product, grid),
            (Err(what), _) | (_, Err(what)) => {
                *self.unread.entry(what).or_default() += 1;
                return Ok(());
            }
        };
        if self.fields.len() == MOST_FIELDS {
            bail!("a GRIB file may have {MOST_FIELDS} fields");
        }
        budget::reserve(self.fields.len() * FIELD_BYTES)?;
        let product = self.products.entry(described).or_insert_with_key(|it| Product::of(it.clone()).into()).clone();
        self.fields.push(Field { product, when, grid, has_winds_along_grid, origin, packed: found.packed });
        Ok(())
    }

    /// `hints` are offsets at which messages may start. Their first bytes are fetched together, and nothing else rests on them.
    pub fn of(file: Arc<dyn ByteSource>, number: usize, hints: &[u64]) -> Result<Self> {
        let mut reader = Reader::new(file);
        let look = |&start: &u64| {
            drop(reader.bytes(start.saturating_sub(4), 12).and_then(|_| message_at(&reader, start)));
            budget::checkpoint()
        };
        pool::map_waiting(hints, look)?;
        let mut inventory = Self::default();
        let mut from = 0;
        while let Some(start) = next_message(&reader, from)? {
            let mut read = || {
                let (found, end) = message_at(&reader, start)?;
                if reader.bytes(end - 4, 4)? != END {
                    return Err(damaged("a message does not end where it says"));
                }
                found.into_iter().try_for_each(|found| inventory.add(found, (number, start))).map(|()| end)
            };
            from = read().within(|| format!("the GRIB message at byte {start}"))?;
            reader.pass(from, if hints.is_empty() { from - start } else { u64::MAX });
            budget::checkpoint()?;
        }
        Ok(inventory)
    }
}
