use std::sync::Arc;

use ndarray::ArrayD;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Length, Rules, label, widened};
use crate::field::geo::{EARTH_RADIUS_KM, Places};
use crate::field::{Field, Name};

fn field(shape: [usize; 3], cells: impl IntoIterator<Item = bool>) -> Field {
    let cells = cells.into_iter().map(f64::from).collect();
    Field::from_array(&["time", "y", "x"], ArrayD::from_shape_vec(shape.to_vec(), cells).unwrap()).unwrap()
}

fn labels(mask: &Field, rules: Rules) -> (Vec<i64>, Vec<[u32; 2]>) {
    let found = Arc::new(label(mask, &rules, None).unwrap());
    (found.clone().plan().load().unwrap().cells::<i64>().to_vec(), found.lineage().unwrap())
}

/// One row for each step, with `#` inside.
fn drawn(steps: &[&str], rules: Rules) -> (Vec<String>, Vec<[u32; 2]>) {
    let (cells, lineage) =
        labels(&field([steps.len(), 1, steps[0].len()], steps.concat().chars().map(|c| c == '#')), rules);
    (
        cells
            .chunks(steps[0].len())
            .map(|row| row.iter().map(i64::to_string).collect::<String>().replace('0', "."))
            .collect(),
        lineage,
    )
}

fn flooded([steps, rows, columns]: [usize; 3], cells: &[bool], diagonal: bool, wraps: bool, gap: i64) -> Vec<i64> {
    let mut labels = vec![0; cells.len()];
    let mut count = 0;
    let mut moves: Vec<[i64; 3]> =
        (-1..=1).flat_map(|y| (-1..=1).map(move |x| [0, y, x])).filter(|[_, y, x]| diagonal || y * x == 0).collect();
    moves.extend((-1 - gap..=1 + gap).map(|t| [t, 0, 0]));
    for seed in 0..cells.len() {
        count += i64::from(cells[seed] && labels[seed] == 0);
        let mut open = vec![seed];
        while let Some(cell) = open.pop() {
            if !cells[cell] || labels[cell] != 0 {
                continue;
            }
            labels[cell] = count;
            for [t, y, x] in &moves {
                let t = (cell / columns / rows) as i64 + t;
                let y = (cell / columns % rows) as i64 + y;
                let x = (cell % columns) as i64 + x;
                let x = if wraps { x.rem_euclid(columns as i64) } else { x };
                if [(t, steps), (y, rows), (x, columns)].iter().all(|(at, len)| (0..*len as i64).contains(at)) {
                    open.push((t as usize * rows + y as usize) * columns + x as usize);
                }
            }
        }
    }
    labels
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn labels_are_those_of_a_flood_fill(
        (shape, cells) in (1..7usize, 1..6usize, prop_oneof![1..10usize, 60..70usize, 127..130usize], 0.1..0.9f64)
            .prop_flat_map(|(t, y, x, share)| (Just([t, y, x]), prop::collection::vec(prop::bool::weighted(share), t * y * x))),
        diagonal: bool,
        wraps: bool,
        gap in 1..3usize,
    ) {
        let rules = Rules { diagonal, wrap: Some(wraps), ..Rules::default() };
        let mask = field(shape, cells.clone());
        let plain = flooded(shape, &cells, diagonal, wraps, 0);
        prop_assert_eq!(&labels(&mask, rules).0, &plain);
        // Bridging only joins, and never more than a flood that jumps every gap.
        let bridged = labels(&mask, Rules { max_gap: Some(Length::Steps(gap)), ..rules }).0;
        for (parts, wholes) in [(&plain, &bridged), (&bridged, &flooded(shape, &cells, diagonal, wraps, gap as i64))] {
            let mut known = std::collections::HashMap::new();
            prop_assert!(parts.iter().zip(wholes).all(|(part, whole)| *known.entry(part).or_insert(whole) == whole));
        }
    }

    #[test]
    fn widening_takes_the_cells_within_the_distance(row in 0..13u32, first in 0..20u32, len in 1..5u32, km in 0.0..9000f64) {
        let axis = |count: i32, start: f64| (0..count).map(|nth| start + 15.0 * f64::from(nth)).collect::<Vec<_>>();
        let grid = Field::from_array(&["lat", "lon"], ArrayD::zeros(vec![13, 24])).unwrap();
        let grid = grid.with_coord("lat", &axis(13, -90.0)).unwrap().with_coord("lon", &axis(24, 0.0)).unwrap();
        let places = Places::of(&grid, &["lat", "lon"].map(Name::from)).unwrap().unwrap();
        let run = [row * 24 + first, row * 24 + first + len];
        let found = widened(&[run], &places, km).unwrap();
        for cell in 0..13 * 24 {
            let is_near = (run[0]..run[1]).any(|it| places.point(it as usize).angle_to(places.point(cell as usize)) * EARTH_RADIUS_KM <= km);
            prop_assert_eq!(found.iter().any(|run| (run[0]..run[1]).contains(&cell)), is_near);
        }
    }
}

#[test]
fn more_tracks_than_memory_holds_keep_their_labels() {
    // Every other step is a checkerboard of lone cells, but for one cell that lasts throughout.
    let shape = [1400, 40, 50];
    let is_inside = |cell: usize| cell % 2000 < 1 || cell / 2000 % 2 + (cell + cell / 50) % 2 == 0;
    let cells: Vec<bool> = (0..1400 * 2000).map(is_inside).collect();
    assert!(labels(&field(shape, cells.clone()), Rules::default()).0 == flooded(shape, &cells, false, false, 0));
}

#[test]
fn the_largest_overlap_is_followed_through_a_merge_and_a_split() {
    let steps = ["##.####", "#######", "#.#####", "#......"];
    assert_eq!(drawn(&steps, Rules::default()).0, ["11.1111", "1111111", "1.11111", "1......"]);
    let (rows, lineage) = drawn(&steps, Rules { follows_largest: true, ..Rules::default() });
    assert_eq!(rows, ["11.2222", "2222222", "3.22222", "3......"]);
    assert_eq!(lineage, [[0, 2], [0, 0], [2, 0]]);
}

#[test]
fn linking_has_a_least_overlap_and_duration_and_a_bridged_gap() {
    let steps = ["####...#", "...####.", "........", "...###.."];
    assert_eq!(
        drawn(&steps, Rules { min_overlap: 0.25, ..Rules::default() }).0,
        ["1111...2", "...1111.", "........", "...333.."]
    );
    assert_eq!(
        drawn(&steps, Rules { min_overlap: 0.3, min_cells: 2, ..Rules::default() }).0,
        ["1111....", "...2222.", "........", "...333.."]
    );
    for follows_largest in [false, true] {
        let rules = Rules {
            max_gap: Some(Length::Steps(1)),
            min_duration: Some(Length::Steps(4)),
            follows_largest,
            ..Rules::default()
        };
        assert_eq!(drawn(&steps, rules).0, ["1111....", "...1111.", "........", "...111.."]);
    }
}

#[test]
fn a_bridged_gap_does_not_fuse_objects_that_follow_each_other() {
    let steps = ["##...##....", ".##...##...", "..##...##..", "...##...##.", "....##...##"];
    for min_overlap in [0.0, 0.3] {
        let rules = Rules { max_gap: Some(Length::Steps(3)), min_overlap, ..Rules::default() };
        assert_eq!(drawn(&steps, rules).0[4], "....11...22");
    }
}
