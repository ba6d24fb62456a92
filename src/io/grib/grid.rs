//! A field's grid as its message describes it: section 2 of GRIB 1, and section 3 of GRIB 2.

use super::octets::Octets;
use crate::base::{Result, bail};

/// A global grid of 1 km has 930 million.
const MOST_POINTS: i64 = 1 << 31;
const LONGEST_SIDE: i64 = 1 << 20;
const USUAL_RADIUS: f64 = 6_367_470.0;
const IAU_1965: [f64; 2] = [6_378_160.0, 6_356_775.0];

/// In degrees, as the first and last of a scan.
pub type Ends = [f64; 2];

#[derive(Debug, PartialEq)]
pub enum Latitudes {
    Even(Ends),
    /// With this many between a pole and the equator.
    Gaussian(Ends, usize),
}

#[derive(Debug, PartialEq)]
pub enum Layout {
    /// With the latitude and longitude of a rotated system's south pole.
    Regular { latitudes: Latitudes, longitudes: Ends, south_pole: Option<[f64; 2]> },
    /// With the number of points in each row.
    Reduced { latitudes: Latitudes, longitudes: Ends, rows: Vec<usize> },
    /// With PROJ's parameters, the first point's latitude and longitude, and the steps of x and y in metres.
    Projected { projection: String, first: [f64; 2], steps: [f64; 2] },
    /// The message does not say where its points are, or not in a way that rhain knows.
    Unplaced,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scanning(u8);

impl Scanning {
    pub fn goes_west(self) -> bool {
        self.0 & 0x80 != 0
    }

    pub fn goes_north(self) -> bool {
        self.0 & 0x40 != 0
    }

    pub fn is_by_columns(self) -> bool {
        self.0 & 0x20 != 0
    }

    pub fn alternates(self) -> bool {
        self.0 & 0x10 != 0
    }

    fn is_staggered(self) -> bool {
        self.0 & 0x0e != 0
    }
}

#[derive(Debug, PartialEq)]
pub struct Grid {
    /// ecCodes' `gridType`.
    pub kind: &'static str,
    /// Rows and columns, or only the number of points.
    pub shape: Vec<usize>,
    pub layout: Layout,
    pub scanning: Scanning,
    /// The Earth's two radii, in metres.
    pub earth: [f64; 2],
    /// The smallest angle that the message can state, in degrees.
    pub precision: f64,
}

/// A grid, and whether winds on it are along its axes. The inner error says what rhain does not know.
pub type Parsed = Result<std::result::Result<(Grid, bool), String>>;

fn sides(columns: i64, rows: i64) -> Result<Vec<usize>> {
    if ![columns, rows].iter().all(|side| (1..=LONGEST_SIDE).contains(side)) || columns * rows > MOST_POINTS {
        bail!("a grid may have {LONGEST_SIDE} points along a side and {MOST_POINTS} in all, not {columns} by {rows}");
    }
    Ok(vec![rows as usize, columns as usize])
}

fn row_lengths(list: Octets, count: i64, width: usize) -> Result<Vec<usize>> {
    if !(1..=LONGEST_SIDE).contains(&count) || !(1..=4).contains(&width) {
        bail!("the list of a reduced grid's rows is damaged");
    }
    (0..count as usize).map(|nth| list.unsigned(1 + nth * width, width).map(|length| length as usize)).collect()
}

fn lambert(meridian: f64, origin: f64, [first, second]: [f64; 2]) -> String {
    format!("+proj=lcc +lon_0={meridian} +lat_0={origin} +lat_1={first} +lat_2={second}")
}

fn polar(meridian: f64, true_at: f64, centre_flags: u8) -> String {
    let side = if centre_flags & 0x80 == 0 { 1.0 } else { -1.0 };
    format!("+proj=stere +lon_0={meridian} +lat_0={} +lat_ts={}", 90.0 * side, true_at.abs() * side)
}

fn mercator(meridian: f64, true_at: f64) -> String {
    format!("+proj=merc +lon_0={meridian} +lat_ts={true_at}")
}

fn kind_of(layout: &Layout) -> &'static str {
    match layout {
        Layout::Regular { south_pole: Some(_), .. } => "rotated_ll",
        Layout::Regular { latitudes: Latitudes::Even(_), .. } => "regular_ll",
        Layout::Regular { .. } => "regular_gg",
        Layout::Reduced { latitudes: Latitudes::Even(_), .. } => "reduced_ll",
        Layout::Reduced { .. } => "reduced_gg",
        Layout::Projected { projection, .. } => match &projection["+proj=".len()..][..3] {
            "lcc" => "lambert",
            "ste" => "polar_stereographic",
            "mer" => "mercator",
            _ => "lambert_azimuthal_equal_area",
        },
        Layout::Unplaced => "unstructured_grid",
    }
}

impl Grid {
    pub fn points(&self) -> usize {
        self.shape.iter().product()
    }

    /// A reduced grid has no use for the counts of columns and rows.
    fn new(layout: Layout, [columns, rows]: [i64; 2], scanning: u8, earth: [f64; 2], precision: f64) -> Result<Self> {
        let shape = match &layout {
            Layout::Reduced { latitudes, longitudes, rows } => {
                let is_gaussian = matches!(latitudes, Latitudes::Gaussian(..));
                let each = super::places::reduced_rows(rows, *longitudes, is_gaussian, precision);
                vec![each.map(|row| row.count).sum()]
            }
            Layout::Unplaced => vec![columns as usize],
            _ => sides(columns, rows)?,
        };
        if !(1..=MOST_POINTS as usize).contains(&shape.iter().product()) {
            bail!("a grid may have from 1 to {MOST_POINTS} points");
        }
        Ok(Self { kind: kind_of(&layout), shape, layout, scanning: Scanning(scanning), earth, precision })
    }

    fn checked(self, flags: u8) -> Parsed {
        let is_reduced = matches!(self.layout, Layout::Reduced { .. });
        Ok(match self.scanning {
            order if order.is_staggered() => Err("a staggered grid".to_owned()),
            order if is_reduced && (order.goes_west() || order.is_by_columns() || order.alternates()) => {
                Err("a reduced grid whose rows do not all run east".to_owned())
            }
            _ => Ok((self, flags & 0x08 != 0)),
        })
    }
}

pub fn of_edition_1(section: Octets) -> Parsed {
    let angle = |first| section.signed(first, 3).map(|thousandths| thousandths as f64 / 1e3);
    let metres = |first| section.unsigned(first, 3).map(|length| length as f64);
    let kind = section.byte(6)?;
    if ![0, 1, 3, 4, 5, 10].contains(&kind) {
        return Ok(Err(if kind == 50 { "spherical harmonics".to_owned() } else { format!("the grid type {kind}") }));
    }
    let (columns, rows, flags) = (section.unsigned(7, 2)?, section.unsigned(9, 2)?, section.byte(17)?);
    let first = [angle(11)?, angle(14)?];
    let projected =
        |projection, at: usize| Ok(Layout::Projected { projection, first, steps: [metres(at)?, metres(at + 3)?] });
    let layout: Result<Layout> = match kind {
        1 => projected(mercator(first[1], angle(24)?), 29),
        3 => projected(lambert(angle(18)?, angle(29)?, [angle(29)?, angle(32)?]), 21),
        5 => projected(polar(angle(18)?, 60.0, section.byte(27)?), 21),
        10 if section.unsigned(39, 4)? & 0x00ff_ffff != 0 => return Ok(Err("a grid turned about its pole".to_owned())),
        _ => {
            let (ends, longitudes) = ([first[0], angle(18)?], [first[1], angle(21)?]);
            let latitudes = if kind == 4 {
                Latitudes::Gaussian(ends, section.unsigned(26, 2)? as usize)
            } else {
                Latitudes::Even(ends)
            };
            if columns == 0xffff && kind != 10 {
                let start = (usize::from(section.byte(5)?) + 4 * usize::from(section.byte(4)?)).saturating_sub(1);
                let rows = row_lengths(Octets(section.0.get(start..).unwrap_or_default()), rows, 2)?;
                Ok(Layout::Reduced { latitudes, longitudes, rows })
            } else {
                let south_pole = if kind == 10 { Some([angle(33)?, angle(36)?]) } else { None };
                Ok(Layout::Regular { latitudes, longitudes, south_pole })
            }
        }
    };
    let earth = if flags & 0x40 == 0 { [USUAL_RADIUS; 2] } else { IAU_1965 };
    Grid::new(layout?, [columns, rows], section.byte(28)? & 0xe0, earth, 1e-3)?.checked(flags)
}

/// Code table 3.2.
fn earth_of(section: Octets) -> Result<Option<[f64; 2]>> {
    let stated = |[major, minor]: [usize; 2], unit: f64| {
        let radii = section.scaled(major)?.zip(section.scaled(minor)?);
        Ok(radii.map(|(major, minor)| [major * unit, minor * unit]).filter(|radii| radii.iter().all(|it| *it > 0.0)))
    };
    match section.byte(15)? {
        0 => Ok(Some([USUAL_RADIUS; 2])),
        1 => stated([16, 16], 1.0),
        2 => Ok(Some(IAU_1965)),
        3 => stated([21, 26], 1e3),
        4 | 5 => Ok(Some([6_378_137.0, 6_356_752.314])),
        6 => Ok(Some([6_371_229.0; 2])),
        7 => stated([21, 26], 1.0),
        8 => Ok(Some([6_371_200.0; 2])),
        9 => Ok(Some([6_377_563.396, 6_356_256.909])),
        _ => Ok(None),
    }
}

/// Templates 3.0, 3.1 and 3.40. Also gives the unit of their angles.
fn by_degrees(section: Octets, template: i64) -> Result<(Layout, f64)> {
    let part = |first| section.unless_missing(first, 4).map(|number| number.filter(|number| *number > 0));
    let (whole, parts) = part(39)?.zip(part(43)?).unwrap_or((1, 1_000_000));
    let angle = |first| section.signed(first, 4).map(|count| (count * whole) as f64 / parts as f64);
    let (ends, longitudes) = ([angle(47)?, angle(56)?], [angle(51)?, angle(60)?]);
    let latitudes = if template == 40 {
        Latitudes::Gaussian(ends, section.unsigned(68, 4)? as usize)
    } else {
        Latitudes::Even(ends)
    };
    let layout = if section.unless_missing(31, 4)?.is_none() && template != 1 {
        let list = Octets(section.0.get(72..).unwrap_or_default());
        let rows = row_lengths(list, section.unsigned(35, 4)?, section.byte(11)?.into())?;
        Layout::Reduced { latitudes, longitudes, rows }
    } else {
        let south_pole = if template == 1 { Some([angle(73)?, angle(77)?]) } else { None };
        Layout::Regular { latitudes, longitudes, south_pole }
    };
    Ok((layout, whole as f64 / parts as f64))
}

pub fn of_edition_2(section: Octets) -> Parsed {
    let (points, template) = (section.unsigned(7, 4)?, section.unsigned(13, 2)?);
    let angle = |first| section.signed(first, 4).map(|millionths| millionths as f64 / 1e6);
    let projected = |projection, at: usize| -> Result<_> {
        let steps = [section.unsigned(at, 4)? as f64 / 1e3, section.unsigned(at + 4, 4)? as f64 / 1e3];
        Ok((Layout::Projected { projection, first: [angle(39)?, angle(43)?], steps }, 1e-6))
    };
    let is_turned = |first| section.unless_missing(first, 4).map(|angle| angle.unwrap_or(0) != 0);
    // The layout, and the octets of the flags and of the order of scanning.
    let ((layout, precision), flags, scanning) = match template {
        1 if is_turned(81)? => return Ok(Err("a grid turned about its pole".to_owned())),
        10 if is_turned(61)? => return Ok(Err("a Mercator grid at an angle".to_owned())),
        50..=53 | 61..=63 => return Ok(Err("spherical harmonics".to_owned())),
        0 | 1 | 40 => (by_degrees(section, template)?, 55, 72),
        10 => (projected(mercator(angle(43)?, angle(48)?), 65)?, 47, 60),
        20 => (projected(polar(angle(52)?, angle(48)?, section.byte(64)?), 56)?, 47, 65),
        30 => (projected(lambert(angle(52)?, angle(48)?, [angle(66)?, angle(70)?]), 56)?, 47, 65),
        140 => (projected(format!("+proj=laea +lon_0={} +lat_0={}", angle(51)?, angle(47)?), 56)?, 55, 64),
        _ => return Grid::new(Layout::Unplaced, [points, 1], 0, [USUAL_RADIUS; 2], 0.0)?.checked(0),
    };
    let earth = match earth_of(section)? {
        None if matches!(layout, Layout::Projected { .. }) => return Ok(Err("an Earth of no known size".to_owned())),
        stated => stated.unwrap_or([USUAL_RADIUS; 2]),
    };
    let sides = [section.unsigned(31, 4)?, section.unsigned(35, 4)?];
    let grid = Grid::new(layout, sides, section.byte(scanning)?, earth, precision)?;
    if grid.points() as i64 != points {
        bail!("its grid has {} points, and says that it has {points}", grid.points());
    }
    grid.checked(section.byte(flags)?)
}
