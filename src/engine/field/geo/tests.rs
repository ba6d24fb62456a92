//! What regridding keeps, between every two kinds of grid.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::point::Point;
use super::{Grid, Projection, Regridder, Regridding, Rotation, cell_areas, gaussian_rows, with_system};
use crate::array::Values;
use crate::array::index::Index;
use crate::base::context::Context;
use crate::field::model::crs::Crs;
use crate::field::{Field, Labelled, Name, Variable, Variables};
use crate::plan::Graph;

/// A case's number for each kind of grid, which it turns or moves a little.
type Twist = f64;

fn on(dims: &[&str], shape: &[usize], numbers: Vec<f64>) -> Variable {
    Variable::new(dims.iter().map(|dim| Name::from(*dim)).collect::<Vec<_>>(), Values::new(shape, numbers)).unwrap()
}

fn ones(dims: &[&str], shape: &[usize], coords: impl IntoIterator<Item = (&'static str, Variable)>) -> Field {
    let coords: Variables = coords.into_iter().map(|(name, coord)| (name.into(), coord)).collect();
    Field::new(None, on(dims, shape, vec![1.0; shape.iter().product()]), &Arc::new(coords))
}

fn centres((from, to): (f64, f64), count: usize) -> Vec<f64> {
    (0..count).map(|nth| from + (to - from) * (nth as f64 + 0.5) / count as f64).collect()
}

fn lattice(crs: &str, ys: (f64, f64), xs: (f64, f64), [rows, columns]: [usize; 2]) -> Field {
    let axes = [("y", on(&["y"], &[rows], centres(ys, rows))), ("x", on(&["x"], &[columns], centres(xs, columns)))];
    with_system(&ones(&["y", "x"], &[rows, columns], axes), &Crs::required(crs).unwrap()).unwrap()
}

/// With its corners as bounds, if it has any.
fn mesh(dims: &[&str], shape: &[usize], places: &[[f64; 2]], corners: &[[f64; 2]]) -> Field {
    let coord = |nth: usize| {
        let coord = on(dims, shape, places.iter().map(|place| place[nth]).collect());
        if corners.is_empty() {
            return coord;
        }
        let shape = [shape, &[corners.len() / places.len()]].concat();
        let bounds = on(&[dims, &["corner"]].concat(), &shape, corners.iter().map(|corner| corner[nth]).collect());
        coord.bounded_by(["lat_bnds", "lon_bnds"][nth], &bounds).unwrap()
    };
    ones(dims, shape, [("lat", coord(0)), ("lon", coord(1))])
}

/// North of 60 degrees, the rows of an ocean model close in on a fold between two poles.
fn tripolar_place(north: f64, east: f64) -> [f64; 2] {
    if north <= 60.0 {
        return [north, east];
    }
    let (sine, cosine) = east.to_radians().sin_cos();
    let squeezed = sine * (90.0 - north) / 30.0;
    [
        90.0 - 2.0 * (15f64.to_radians().tan() * cosine.hypot(squeezed)).atan().to_degrees(),
        squeezed.atan2(cosine).to_degrees(),
    ]
}

/// With a halo of one column on each side.
fn tripolar(twist: Twist, has_corners: bool) -> Field {
    let place = |row: f64, column: f64| {
        let [north, east] = tripolar_place(-90.0 + 3.0 * row, 4.0 * (column - 1.0).rem_euclid(90.0));
        [north, east + 100.0 * twist]
    };
    let cells = || (0..60).flat_map(|row| (0..92).map(move |column| [f64::from(row), f64::from(column)]));
    let places: Vec<_> = cells().map(|[row, column]| place(row + 0.5, column + 0.5)).collect();
    let round = |[row, column]: [f64; 2]| {
        [[0.0, 0.0], [0.0, 1.0], [1.0, 1.0], [1.0, 0.0]].map(|[up, on]| place(row + up, column + on))
    };
    mesh(&["j", "i"], &[60, 92], &places, &cells().filter(|_| has_corners).flat_map(round).collect::<Vec<_>>())
}

fn reduced() -> Field {
    let row = |(north, _): (f64, f64)| {
        let count = 20 + 4 * ((90.0 - north.abs()) / 4.0) as usize;
        (0..count).map(move |nth| [north, 360.0 * nth as f64 / count as f64])
    };
    let places: Vec<_> = gaussian_rows(24).unwrap().into_iter().flat_map(row).collect();
    mesh(&["values"], &[places.len()], &places, &[])
}

/// An octahedron whose faces are quartered five times, turned, and numbered out of order.
fn triangles(twist: Twist) -> Field {
    let middle = |points: &[Point]| {
        let mut sum = Point::default();
        points.iter().for_each(|point| sum.add(*point, 1.0));
        Point::from(sum.degrees())
    };
    let face = |nth: i32| {
        [[if nth < 4 { 90.0 } else { -90.0 }, 0.0], [0.0, 90.0 * f64::from(nth)], [0.0, 90.0 * f64::from(nth + 1)]]
    };
    let turn = Rotation::new([90.0 * twist, 33.0, 0.0]);
    let mut all: Vec<[Point; 3]> =
        (0..8).map(|nth| face(nth).map(|[north, east]| turn.unrotated(north, east).into())).collect();
    for _ in 0..5 {
        let quarters = |&[a, b, c]: &[Point; 3]| {
            let [ab, bc, ca] = [[a, b], [b, c], [c, a]].map(|side| middle(&side));
            [[a, ab, ca], [b, bc, ab], [c, ca, bc], [ab, bc, ca]]
        };
        all = all.iter().flat_map(quarters).collect();
    }
    let all: Vec<[Point; 3]> = (0..all.len()).map(|nth| all[nth * 1237 % all.len()]).collect();
    let places: Vec<_> = all.iter().map(|corners| middle(corners).degrees()).collect();
    mesh(&["cell"], &[all.len()], &places, &all.iter().flatten().map(|corner| corner.degrees()).collect::<Vec<_>>())
}

fn worlds(twist: Twist) -> Vec<(&'static str, Field)> {
    let pole = format!("+proj=ob_tran +o_proj=longlat +o_lat_p={} +lon_0=17", 80.0 * twist);
    let [half, quarter] = [180.0, 90.0].map(|degrees: f64| degrees.to_radians() * 6_371_000.0);
    vec![
        ("rectilinear", lattice("4326", (90.0, -90.0), (77.0 * twist, 77.0 * twist + 360.0), [45, 72])),
        ("rotated", lattice(&pole, (-90.0, 90.0), (-180.0, 180.0), [50, 80])),
        ("sinusoidal", lattice("+proj=sinu +R=6371000", (quarter, -quarter), (-half, half), [60, 120])),
        ("tripolar", tripolar(twist, true)),
        ("curvilinear", tripolar(-twist, false)),
        ("reduced", reduced()),
        ("unstructured", triangles(twist)),
    ]
}

/// All lie round one place by the date line.
fn regions(twist: Twist) -> Vec<(&'static str, Field)> {
    let round = |crs: &str, half: f64, side: usize| {
        let [x, y] = Projection::of(&Crs::required(crs).unwrap(), None).unwrap().to_plane(72.0 + twist, 179.0);
        lattice(crs, (y + half, y - half), (x - half, x + half), [side, side + 3])
    };
    vec![
        ("polar", round("3413", 2.5e6, 50)),
        ("lambert", round("+proj=lcc +lat_1=60 +lat_2=75 +lat_0=70 +lon_0=170 +R=6371229", 9e5, 40)),
        ("utm", round("32660", 3e5, 30)),
    ]
}

/// Two maps that vary smoothly, and one of noise.
fn painted(grid: &Field) -> Field {
    let places = Grid::of(grid).unwrap().true_places().unwrap().map(|it| it.broadcast(&grid.sizes()).unwrap());
    let [north, east] = places.map(|it| it.data.load().unwrap().to_f64().unwrap());
    let smooth =
        north.iter().zip(&east).map(|(north, east)| Point::at(*north, *east)).map(|Point([x, y, z])| 5.0 + x + y * z);
    let noise = (0..north.len()).map(|nth| if north[nth].is_nan() { f64::NAN } else { (nth * nth % 17) as f64 });
    let constant = north.iter().map(|north| 7.25 + 0.0 * north);
    let dims: Vec<&str> = ["case"].into_iter().chain(grid.dims().iter().map(|dim| &**dim)).collect();
    let values = on(&dims, &[&[3], grid.shape()].concat(), constant.chain(smooth).chain(noise).collect());
    Field::new(None, values, grid.coords())
}

fn regridded(field: &Field, onto: &Field, method: Regridding) -> Field {
    Regridder::new(&Grid::of(field).unwrap(), Grid::of(onto).unwrap(), method).unwrap().apply(field).unwrap()
}

fn numbers(field: &Field) -> Vec<f64> {
    field.values().unwrap().to_f64().unwrap()
}

fn map(field: &Field, case: usize) -> Vec<f64> {
    numbers(&field.at("case", case).unwrap())
}

fn total(values: &[f64], weights: &[f64]) -> f64 {
    values.iter().zip(weights).map(|(value, weight)| value * weight).filter(|it| !it.is_nan()).sum()
}

fn assert_near(found: f64, expected: f64, share: f64, what: &str) {
    assert!((found / expected - 1.0).abs() <= share, "{what}: {found} is not {expected}");
}

fn check_pair((from, source): &(&str, Field), (to, target): &(&str, Field), covers: [bool; 2]) {
    let what = format!("from {from} to {to}");
    let old = painted(source);
    let [old_areas, new_areas] = [source, target].map(|grid| numbers(&cell_areas(grid).unwrap()));
    let has_place: Vec<bool> = map(&painted(target), 0).iter().map(|it| !it.is_nan()).collect();
    for method in [Regridding::Nearest, Regridding::Bilinear, Regridding::Conservative] {
        let constant = map(&regridded(&old, target, method), 0);
        constant.iter().filter(|it| !it.is_nan()).for_each(|it| assert_near(*it, 7.25, 1e-13, &what));
        let gaps = constant.iter().zip(&has_place).filter(|(value, has_place)| value.is_nan() && **has_place).count();
        // A sinusoidal map has cells whose centres are off the globe.
        assert!(!covers[0] || gaps == 0 || *from == "sinusoidal", "{what}, {method:?}: {gaps} cells have no value");
        assert!(gaps < constant.len(), "{what}, {method:?}: no cell has a value");
    }
    let truth = map(&painted(target), 1);
    let misses =
        map(&regridded(&old, target, Regridding::Bilinear), 1).into_iter().zip(truth).map(|(a, b)| (a - b).abs());
    let worst = misses.fold(0.0, f64::max);
    assert!(worst < 0.06, "{what}: bilinear is {worst} off");
    if !covers[1] {
        return;
    }
    let shared_out = regridded(&old, target, Regridding::Sum);
    let counts: Vec<f64> = old_areas.iter().map(|area| f64::from(*area > 0.0)).collect();
    let is_exact = ![*from, *to].contains(&"curvilinear") && *to != "sinusoidal";
    assert_near(
        total(&map(&shared_out, 2), &vec![1.0; new_areas.len()]),
        total(&map(&old, 2), &counts),
        if is_exact { 1e-6 } else { 2e-3 },
        &what,
    );
    let means = regridded(&old.fill_missing(5.0).unwrap(), target, Regridding::Conservative);
    // Where the new grid is the larger, only what the old one covers counts.
    let covered = match covers[0] {
        true => new_areas,
        false => numbers(&regridded(&cell_areas(source).unwrap(), target, Regridding::Sum)),
    };
    for case in 1..3 {
        let integral = total(&map(&old.fill_missing(5.0).unwrap(), case), &old_areas);
        assert_near(total(&map(&means, case), &covered), integral, if is_exact { 2e-4 } else { 2e-3 }, &what);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2, max_shrink_iters: 0, rng_seed: RngSeed::Fixed(21), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_constant_stays_and_the_integral_is_kept_between_any_two_grids(first in -1.0..1.0, second in -1.0..1.0) {
        let [sources, targets] = [first, second].map(|twist| worlds(twist).into_iter().chain(regions(twist)).collect::<Vec<_>>());
        let count = worlds(0.0).len();
        for (from, source) in sources.iter().enumerate() {
            for (to, target) in targets.iter().enumerate() {
                // Each region lies within those before it.
                check_pair(source, target, [from < count || from < to, to < count || to < from]);
            }
        }
    }
}

#[test]
fn a_pole_on_a_corner_or_a_side_or_inside_a_cell_loses_no_area() {
    for shape in [[20, 20], [20, 21], [21, 21]] {
        let polar = lattice("3031", (5e5, -5e5), (-5e5, 5e5), shape);
        let world = lattice("4326", (-90.0, 90.0), (0.0, 360.0), [360, 90]);
        let shared_out = numbers(&regridded(&polar, &world, Regridding::Sum));
        assert_near(total(&shared_out, &vec![1.0; shared_out.len()]), (shape[0] * shape[1]) as f64, 1e-9, "the cells");
        let found = numbers(&regridded(&cell_areas(&world).unwrap(), &polar, Regridding::Sum));
        found
            .iter()
            .zip(numbers(&cell_areas(&polar).unwrap()))
            .for_each(|(found, own)| assert_near(*found, own, 3e-3, "an area"));
    }
}

#[test]
fn interpolated_areas_are_those_of_each_cell_alone() {
    for crs in ["3413", "+proj=geos +h=35786023", "ESRI:54009"] {
        let fine = lattice(crs, (5.5e6, 4.9e6), (0.0, 1e5), [600, 100]);
        let all = cell_areas(&fine).unwrap();
        let few = |field: &Field| {
            field.take("y", &(0..600).step_by(23).collect()).unwrap().take("x", &Index::from_iter([3, 50, 98])).unwrap()
        };
        let alone = numbers(&cell_areas(&few(&fine)).unwrap());
        assert!(numbers(&few(&all)).iter().zip(alone).all(|(found, own)| (found - own).abs() <= 5e-5 * own), "{crs}");
    }
}

#[test]
fn weights_give_the_same_bits_in_any_window_and_from_scratch_and_json() {
    let maps = |count: usize| {
        let one = painted(&triangles(0.3)).take("case", &(0..count).map(|nth| nth % 3).collect()).unwrap();
        let lazy = one.with_data(one.data().named("maps"));
        regridded(&lazy, &lattice("4326", (90.0, -90.0), (0.0, 360.0), [300, 500]), Regridding::Conservative)
    };
    let whole = maps(11);
    let window = [Index::from_iter([9, 1]), Index::from_iter([299, 3, 3, 140]), Index::Span(120..260)];
    assert!(whole.data().select(&window).unwrap().load().unwrap().same_as(&whole.values().unwrap().take(&window)));

    let (graph, locals) = Graph::of(&[whole.data().clone()]);
    let sent = serde_json::to_string(&graph).unwrap();
    // Memory then has room for few of the tiles.
    let received: Graph = Context::new(Some(1), Some(4 << 20)).enter(|| serde_json::from_str(&sent).unwrap());
    assert!(received.plans(&locals, |_| unreachable!()).unwrap()[0].load().unwrap().same_as(&whole.values().unwrap()));
}
