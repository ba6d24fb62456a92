//! Polygons as people draw them, made into ones that are simple and apart in the plane of longitude and latitude.

use i_overlay::core::fill_rule::FillRule;
use i_overlay::core::overlay_rule::OverlayRule;
use i_overlay::float::simplify::SimplifyShape;
use i_overlay::float::single::SingleFloatOverlay;

use super::projection::Rotation;
use crate::base::{Result, budget, error};
use crate::field::model::axis::{turned, turns_toward};

/// Longitudes and latitudes.
pub type Ring = Vec<[f64; 2]>;
/// The outline, then any holes.
pub type Polygon = Vec<Ring>;

/// In degrees: the longest side that is taken as straight about another pole too.
const STRAIGHT_SIDE: f64 = 0.05;
/// In degrees: the side of a piece that can hold only one rotated pole.
const PIECE: f64 = 45.0;
const MOST_CROSSINGS: u64 = 500_000;
const PAIRS_A_SAMPLE: u64 = 10_000;
const TURNS: [f64; 5] = [-720.0, -360.0, 0.0, 360.0, 720.0];

pub fn sides(ring: &[[f64; 2]]) -> impl Iterator<Item = ([f64; 2], [f64; 2])> + Clone {
    ring.iter().copied().zip(ring.iter().copied().cycle().skip(1))
}

pub fn is_clockwise(ring: &[[f64; 2]]) -> bool {
    sides(ring).map(|(a, b)| (b[0] - a[0]) * (b[1] + a[1])).sum::<f64>() > 0.0
}

/// The least and the greatest longitude for 0, or latitude for 1.
pub fn extent<'a>(points: impl IntoIterator<Item = &'a [f64; 2]>, axis: usize) -> (f64, f64) {
    let wider = |(least, most): (f64, f64), point: &[f64; 2]| (least.min(point[axis]), most.max(point[axis]));
    points.into_iter().fold((f64::INFINITY, f64::NEG_INFINITY), wider)
}

fn moved(ring: &[[f64; 2]], by: f64) -> Ring {
    ring.iter().map(|[east, north]| [east + by, *north]).collect()
}

/// With each side the short way round. Also tells whether it then ends a turn from its start.
fn the_short_way(ring: &[[f64; 2]]) -> (Ring, bool) {
    let mut unrolled = vec![ring[0]];
    for [east, north] in ring[1..].iter().chain(&ring[..1]) {
        unrolled.push([east + turns_toward(*east, unrolled[unrolled.len() - 1][0]), *north]);
    }
    let is_open = (unrolled[ring.len()][0] - ring[0][0]).abs() > 180.0;
    (unrolled, is_open)
}

/// A ring that goes round the globe is closed over a pole: that which a hole leads to, or else the nearer.
fn closed(rings: Vec<(Ring, bool)>) -> Result<Vec<Ring>> {
    let mut circling = rings.iter().filter(|(_, is_open)| *is_open).map(|(ring, _)| extent(ring, 1));
    let toward = match (circling.next(), circling.next()) {
        (Some(outer), Some(inner)) => inner.0 + inner.1 - outer.0 - outer.1,
        (Some((south, north)), None) if south * north <= 0.0 => {
            let error = error!("its outline goes round the globe and over the equator, so it may hold either pole");
            return Err(error.help("close it along the 180th meridian, through the pole that it holds"));
        }
        (only, _) => only.map_or(0.0, |(_, north)| north),
    };
    let close = |(mut ring, is_open): (Ring, bool)| {
        let ends = [ring[ring.len() - 1][0], ring[0][0]];
        ring.extend(ends.into_iter().filter(|_| is_open).map(|east| [east, 90f64.copysign(toward)]));
        ring
    };
    Ok(rings.into_iter().map(close).collect())
}

/// A side of more than 180 degrees is straight in GeoJSON, and yet often means the short way, over the seam.
/// Also tells whether the ring is left open, a turn from its start.
fn unrolled(ring: &[[f64; 2]], is_outline: bool) -> Result<(Ring, bool)> {
    let mut ring = ring.to_vec();
    ring.dedup();
    if ring.len() > 1 && ring.first() == ring.last() {
        ring.pop();
    }
    let widths: Vec<f64> = sides(&ring).map(|(a, b)| b[0] - a[0]).collect();
    let is_at_pole = |nth: usize| [nth, (nth + 1) % ring.len()].iter().all(|&at| ring[at][1].abs() > 89.999);
    let jumps: Vec<usize> = (0..ring.len()).filter(|&nth| widths[nth].abs() > 180.0).collect();
    let is_of_box = |nth: usize| [nth + ring.len() - 1, nth + 1].iter().all(|other| widths[other % ring.len()] == 0.0);
    let (south, north) = extent(&ring, 1);
    // Nobody means a tall sliver by a box from 0 to 359.
    let is_whole_turn = |nth: usize| turned(widths[nth]).abs() <= if north - south > 20.0 { 1.0 } else { 0.01 };
    if jumps.iter().all(|&nth| is_at_pole(nth) || is_whole_turn(nth) && is_of_box(nth)) {
        return Ok((ring, false));
    }
    let usual = widths.iter().map(|width| width.abs()).filter(|width| *width <= 180.0).fold(0.0, f64::max);
    let is_step = |nth: usize| turned(widths[nth]).abs() <= (10.0 * usual).min(90.0);
    let closes = jumps.iter().map(|&nth| widths[nth].signum()).sum::<f64>() == 0.0;
    if jumps.iter().all(|&nth| is_step(nth) && (closes || !is_of_box(nth))) || !is_outline && usual == 0.0 && closes {
        return Ok(the_short_way(&ring));
    }
    let [from, to] = [jumps[0], (jumps[0] + 1) % ring.len()].map(|at| ring[at][0]);
    let help = "for the short way, let longitudes run on, as from 170 to 190. For the long way, add a point between";
    Err(error!("its side from longitude {from} to {to} may go either way round the globe, as over the date line")
        .help(help))
}

fn inside(polygons: &Vec<Polygon>, [west, south, east, north]: [f64; 4]) -> Vec<Polygon> {
    let frame = vec![[west, south], [east, south], [east, north], [west, north]];
    polygons.overlay_as::<i64>(&frame, OverlayRule::Intersect, FillRule::NonZero)
}

/// What the outline holds and the holes do not, also if a ring crosses itself.
fn simple(rings: Vec<Ring>) -> Vec<Polygon> {
    let (west, east) = extent(&rings[0], 0);
    let outline = rings[0].simplify_shape_as::<i64>(FillRule::NonZero);
    let mut holes: Vec<Polygon> = Vec::new();
    for hole in &rings[1..] {
        let (least, most) = extent(hole, 0);
        for by in TURNS.into_iter().filter(|by| least + by < east && most + by > west) {
            holes.extend(moved(hole, by).simplify_shape_as::<i64>(FillRule::NonZero));
        }
    }
    without(outline, &holes)
}

fn without(outline: Vec<Polygon>, holes: &Vec<Polygon>) -> Vec<Polygon> {
    if holes.is_empty() {
        outline
    } else {
        outline.overlay_as::<i64>(holes, OverlayRule::Difference, FillRule::NonZero)
    }
}

/// The ground that any of `parts` covers, once, within one turn of longitude.
fn united(parts: Vec<Polygon>) -> Vec<Polygon> {
    let (west, east) = extent(parts.iter().flatten().flatten(), 0);
    if east - west <= 360.0 && west >= -360.0 && east <= 360.0 {
        return if parts.len() > 1 { parts.simplify_shape_as::<i64>(FillRule::NonZero) } else { parts };
    }
    let turned = |by: f64| parts.iter().map(move |rings| rings.iter().map(|ring| moved(ring, by)).collect());
    inside(&TURNS.into_iter().flat_map(turned).collect(), [-180.0, -91.0, 180.0, 91.0])
}

/// Refuses a scribble, whose crossings would take more time and memory than its size suggests. Pairs of sides are sampled.
fn check_crossings(polygons: &[Polygon]) -> Result<()> {
    let all: Vec<_> = polygons.iter().flatten().flat_map(|ring| sides(ring)).collect();
    let count = all.len() as u64;
    let samples = (count * count / 2 / PAIRS_A_SAMPLE).min(100 * count);
    let turn = |a: [f64; 2], b: [f64; 2], c: [f64; 2]| (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0]);
    let crosses = |nth: &u64| {
        let pick = |stride: u64| all[(((nth.wrapping_mul(stride) >> 32) * count) >> 32) as usize];
        let [(a, b), (c, d)] = [pick(0x9E37_79B9_7F4A_7C15), pick(0x6A09_E667_F3BC_C909)];
        turn(a, b, c) * turn(a, b, d) < 0.0 && turn(c, d, a) * turn(c, d, b) < 0.0
    };
    let found = (0..samples).filter(crosses).count() as u64;
    if found * PAIRS_A_SAMPLE > MOST_CROSSINGS {
        return Err(
            error!("its sides cross each other over {MOST_CROSSINGS} times").help("check the order of its points")
        );
    }
    Ok(())
}

pub fn untangled(polygons: &[Polygon]) -> Result<Vec<Polygon>> {
    check_crossings(polygons)?;
    let mut parts = Vec::new();
    for polygon in polygons.iter().filter(|rings| rings.first().is_some_and(|outline| outline.len() > 2)) {
        budget::checkpoint()?;
        let rings = polygon.iter().filter(|ring| ring.len() > 2).enumerate();
        parts.extend(simple(closed(rings.map(|(nth, ring)| unrolled(ring, nth == 0)).collect::<Result<_>>()?)?));
    }
    Ok(if parts.is_empty() { parts } else { united(parts) })
}

/// The same in the plane of a projection, which has no seam.
pub fn untangled_in_plane(polygons: &[Polygon]) -> Result<Vec<Polygon>> {
    check_crossings(polygons)?;
    let simple = |rings: &Polygon| {
        let each = |ring: &Ring| ring.simplify_shape_as::<i64>(FillRule::NonZero);
        let holes: Vec<Polygon> = rings[1..].iter().flat_map(each).collect();
        without(each(&rings[0]), &holes)
    };
    let parts: Vec<Polygon> =
        polygons.iter().filter(|rings| rings.first().is_some_and(|it| it.len() > 2)).flat_map(simple).collect();
    Ok(if parts.len() > 1 { parts.simplify_shape_as::<i64>(FillRule::NonZero) } else { parts })
}

/// The points of a ring in degrees, with more along each long side.
pub fn densely(ring: &[[f64; 2]]) -> impl Iterator<Item = [f64; 2]> {
    sides(ring).flat_map(|(a, b)| {
        let count = ((b[0] - a[0]).hypot(b[1] - a[1]) / STRAIGHT_SIDE).ceil().max(1.0);
        (0..count as usize).map(move |nth| [0, 1].map(|axis| a[axis] + (b[axis] - a[axis]) * nth as f64 / count))
    })
}

/// Untangled polygons about a rotated pole.
pub fn rotated(polygons: &Vec<Polygon>, rotation: &Rotation) -> Result<Vec<Polygon>> {
    let dense = |ring: &Ring| {
        let points = densely(ring).map(|[east, north]| rotation.rotated(north, east));
        the_short_way(&points.map(|[north, east]| [east, north]).collect::<Ring>())
    };
    let starts = |axis: usize| {
        let (least, most) = extent(polygons.iter().flatten().flatten(), axis);
        std::iter::successors(Some(least), |start| Some(start + PIECE)).take_while(move |start| *start < most)
    };
    let mut parts = Vec::new();
    for (west, south) in starts(0).flat_map(|west| starts(1).map(move |south| (west, south))) {
        for piece in inside(polygons, [west, south, west + PIECE, south + PIECE]) {
            budget::checkpoint()?;
            parts.extend(simple(closed(piece.iter().map(dense).collect())?));
        }
    }
    Ok(if parts.is_empty() { parts } else { united(parts) })
}
