//! District exports, against a plain loop over people and days.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::datasets::{SOURCE, ingest, instance};
use crate::support::{Desk, Finished};

/// Every edge of a district or a cell is a whole number of these, in degrees. So a square of this size is in one of each.
const SQUARE: f64 = 0.05;
/// Three ISO weeks from Monday on. The second is the first of 2025.
const DAYS: usize = 21;
const WEEKS: [&str; 3] = ["2024W52", "2025W01", "2025W02"];

/// In squares.
#[derive(Clone, Debug)]
struct Grid {
    corner: [i32; 2],
    cell: i32,
    count: i32,
    runs_south: bool,
}

impl Grid {
    fn centres(&self, axis: usize) -> Vec<f64> {
        let centre = |nth: i32| SQUARE * (f64::from(self.corner[axis] + nth * self.cell) + f64::from(self.cell) / 2.0);
        (0..self.count).map(centre).collect()
    }

    /// The number of the cell that holds a square, row by row from the south.
    fn cell_at(&self, square: [i32; 2]) -> Option<usize> {
        let [column, row] = [0, 1].map(|axis| (square[axis] - self.corner[axis]).div_euclid(self.cell));
        [column, row].iter().all(|at| (0..self.count).contains(at)).then(|| (row * self.count + column) as usize)
    }

    /// What the source of the dataset `id` gives for a period.
    fn publish(&self, desk: &Desk, id: &str, period: &str, value: impl Fn(usize) -> Option<f64>) {
        let cells: Vec<Option<f64>> = (0..(self.count * self.count) as usize).map(value).collect();
        let mut rows: Vec<_> = cells.chunks(self.count as usize).collect();
        let mut latitudes = self.centres(1);
        if self.runs_south {
            rows.reverse();
            latitudes.reverse();
        }
        let coords = json!({"lat": latitudes, "lon": self.centres(0)});
        desk.write(&format!("{id}-{period}.txt"), json!({"cells": rows, "coords": coords}).to_string());
    }
}

fn grids(cell: std::ops::Range<i32>) -> impl Strategy<Value = Grid> {
    (-22..-16, -22..-16, cell, any::<bool>()).prop_map(|(x, y, cell, runs_south)| Grid {
        corner: [x, y],
        cell,
        count: 40 / cell,
        runs_south,
    })
}

/// West, south, east and north, in squares.
fn boxes() -> impl Strategy<Value = [i32; 4]> {
    (-26..20, -26..20, 1..20, 1..20).prop_map(|(x, y, width, height)| [x, y, x + width, y + height])
}

fn feature(id: impl Into<Value>, [west, south, east, north]: [f64; 4]) -> Value {
    let ring = [[west, south], [east, south], [east, north], [west, north], [west, south]];
    json!({"type": "Feature", "id": id.into(), "geometry": {"type": "Polygon", "coordinates": [ring]}})
}

/// From 0 to 99, by a hash.
fn noise(parts: [usize; 3]) -> usize {
    parts.iter().fold(17u64, |hash, part| (hash ^ *part as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29))
        as usize
        % 100
}

fn export(desk: &Desk, features: Value, flags: &str) -> Finished {
    desk.write("zones.json", json!({"type": "FeatureCollection", "features": features}).to_string());
    desk.rhain(&format!(
        "process run aggregate_to_dhis2_json --arg geometries=zones.json --arg data_element_id=E {flags}"
    ))
}

fn values_of(run: &Finished) -> BTreeMap<String, String> {
    let rows = serde_json::from_str::<Value>(&run.out).unwrap_or_else(|_| panic!("{}", run.err))["dataValues"].take();
    let text = |row: &Value, key: &str| row[key].as_str().unwrap().to_owned();
    let entry = |row: &Value| (format!("{} {}", text(row, "period"), text(row, "orgUnit")), text(row, "value"));
    rows.as_array().unwrap().iter().map(entry).collect()
}

const FILES: &str = r#"
fn periods(start, end, params) { period_ids(start, end, params.kind).filter(|id| exists(`${params.id}-${id}.txt`)) }
fn fetch_period(id, bbox, params) {
    let map = parse_json(read_text(`${params.id}-${id}.txt`));
    field(map.cells, #{dims: ["lat", "lon"], coords: map.coords})
}"#;

struct World {
    weather: Grid,
    census: Grid,
    seed: usize,
    absent_day: Option<usize>,
}

impl World {
    fn weather(&self, day: usize, cell: usize) -> Option<f64> {
        let is_known = noise([self.seed, 0, cell]) >= 8 && noise([self.seed, day + 1, cell]) >= 1;
        is_known.then(|| noise([self.seed + 1, day, cell]) as f64 / 4.0)
    }

    fn people(&self, year: usize, cell: usize) -> Option<f64> {
        Some(noise([self.seed + 2, year, cell]) as f64).filter(|count| *count >= 40.0).map(|count| count.powi(3))
    }

    fn stored(&self, units: &str) -> Desk {
        let desk = instance("");
        let template = |id: &str, kind: &str, units: &str| {
            let ingestion = json!({"plugin": "files", "params": {"id": id, "kind": kind}});
            json!({"id": id, "name": id, "variable": "v", "period_type": kind, "units": units, "sync": {"kind": "static"}, "ingestion": ingestion})
        };
        let templates = json!([template("d", "daily", units), template("p", "yearly", "people")]);
        desk.write("plugins/files.rhai", FILES).write("plugins/datasets/d.yaml", templates.to_string());
        for day in (0..DAYS).filter(|day| Some(*day) != self.absent_day) {
            let date = if day < 9 { format!("2024-12-{}", 23 + day) } else { format!("2025-01-{:02}", day - 8) };
            self.weather.publish(&desk, "d", &date, |cell| self.weather(day, cell));
        }
        for year in [2024, 2025] {
            self.census.publish(&desk, "p", &year.to_string(), |cell| self.people(year, cell));
        }
        desk.rhain("datasets ingest d --start 2024-12-23 --end 2025-01-12").ok();
        desk.rhain("datasets ingest p --start 2024 --end 2025").ok();
        desk
    }

    /// The mean over a district of each square's total for a week, and the share of the district that has one.
    fn total(&self, [west, south, east, north]: [i32; 4], week: usize, is_weighted: bool) -> (f64, f64) {
        let band = |low: i32, rows: i32| {
            (SQUARE * f64::from(low + rows)).to_radians().sin() - (SQUARE * f64::from(low)).to_radians().sin()
        };
        let [mut sum, mut known, mut whole, mut area, mut counted_area] = [0.0; 5];
        for square in (west..east).flat_map(|x| (south..north).map(move |y| [x, y])) {
            let Grid { corner, cell: side, .. } = self.census;
            let size = band(square[1], 1);
            let home = self.census.cell_at(square);
            let home_size = f64::from(side) * band(square[1] - (square[1] - corner[1]).rem_euclid(side), side);
            let people = home.and_then(|cell| self.people(if week == 0 { 2024 } else { 2025 }, cell)).unwrap_or(0.0);
            let weight = if is_weighted { people * size / home_size } else { size };
            area += size;
            counted_area += if home.is_some() || !is_weighted { size } else { 0.0 };
            whole += weight;
            let days = |cell: usize| (7 * week..7 * week + 7).map(|day| self.weather(day, cell)).sum::<Option<f64>>();
            if let Some(total) = self.weather.cell_at(square).and_then(days) {
                sum += weight * total;
                known += weight;
            }
        }
        (sum / known, if whole > 0.0 { (known / whole).min(counted_area / area) } else { 0.0 })
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 0, ..ProptestConfig::default() })]

    #[test]
    fn exports_agree_with_a_plain_loop_over_people_and_days(
        weather in grids(2..9),
        census in grids(1..12),
        districts in prop::collection::vec(boxes(), 1..7),
        seed in 0..1000usize,
        absent_day in prop::option::of(0..DAYS),
        (is_weighted, is_amount) in any::<(bool, bool)>(),
    ) {
        let world = World { weather, census, seed, absent_day };
        let desk = world.stored(if is_amount { "mm" } else { "degC" });
        let features = districts.iter().enumerate().map(|(nth, edges)| feature(format!("z{nth}"), edges.map(|edge| SQUARE * f64::from(edge))));
        let weights = if is_weighted { "--arg population_dataset_id=p" } else { "" };
        let run = export(&desk, features.collect(), &format!("--arg dataset_id=d --arg period_type=week {weights}"));
        let found = values_of(&run);
        for (week, name) in WEEKS.iter().enumerate() {
            let is_complete = absent_day.is_none_or(|day| day / 7 != week);
            prop_assert!(is_complete || run.err.contains(&format!("{name} (6 of 7)")), "{}", run.err);
            for (nth, edges) in districts.iter().enumerate() {
                let (total, share) = world.total(*edges, week, is_weighted);
                let expected = if is_amount { total } else { total / 7.0 };
                match found.get(&format!("{name} z{nth}")) {
                    Some(value) => {
                        // Within a cell, shares are taken on the plane.
                        prop_assert!((value.parse::<f64>().unwrap() / expected - 1.0).abs() < 1e-4, "z{nth}: {value}, {expected}");
                        prop_assert!(is_complete && share > 0.499);
                    }
                    None if is_complete => prop_assert!(share < 0.501 && run.err.contains(&format!("z{nth} (")), "z{nth}: {share} {}", run.err),
                    None => {}
                }
            }
        }
    }
}

/// Two cells that hold each day's number.
fn west() -> Value {
    json!([feature("west", [0.0, 0.0, 1.0, 2.0])])
}

#[test]
fn the_method_over_time_follows_the_variable() {
    for (keys, expected) in [
        ("cell_methods: 'area: mean time: sum (interval: 1 day)'", Some("28")),
        ("units: mm", Some("28")),
        ("units: kg m-2", Some("28")),
        ("units: m, standard_name: lwe_thickness_of_precipitation_amount", Some("28")),
        ("units: mm, cell_methods: 'time: mean'", Some("4")),
        ("units: mm, standard_name: surface_snow_thickness", Some("4")),
        ("units: mm/day", Some("4")),
        ("units: K, cell_methods: 'time: maximum'", Some("4")),
        ("units: '%'", Some("4")),
        ("units: mm, cell_methods: 'time: max'", None),
        ("units: m", None),
        ("units: '1'", None),
        ("", None),
    ] {
        let desk = instance(keys);
        ingest(&desk, 1, 7, "").ok();
        let run = export(&desk, west(), "--arg dataset_id=d --arg period_type=week");
        match expected {
            Some(value) => assert_eq!(values_of(&run)["2024W01 west"], value, "{keys}"),
            None => drop(run.fails(&["temporal_method"])),
        }
    }
}

#[test]
fn a_rate_that_was_made_an_amount_adds_up() {
    let desk = instance("units: mm");
    let attrs =
        r#"#{attrs: #{units: "mm/day", standard_name: "lwe_precipitation_rate", cell_methods: "time: mean"}, dims"#;
    ingest(desk.write("plugins/src.rhai", SOURCE.replace("#{dims", attrs)), 1, 7, "").ok();
    assert_eq!(values_of(&export(&desk, west(), "--arg dataset_id=d --arg period_type=week"))["2024W01 west"], "28");
}

#[test]
fn a_mean_of_dekads_counts_their_days() {
    let desk = instance("units: degC, period_type: dekadal");
    let source = SOURCE.replace("2024-01-20", "2025").replace("daily", "dekadal");
    desk.write("plugins/src.rhai", source).rhain("datasets ingest d --start 2023-02 --end 2023-02").ok();
    // (10 * 1 + 10 * 11 + 8 * 21) / 28
    assert_eq!(values_of(&export(&desk, west(), "--arg dataset_id=d"))["202302 west"], "10.2857142857");
}

#[test]
fn a_cell_that_lacks_a_day_is_no_sea_and_a_derived_period_that_lacks_one_is_left_out() {
    let desk = instance("units: mm");
    desk.write("plugins/src.rhai", SOURCE.replace("[[value,", "[[if value == 9 { -9 } else { value },"));
    ingest(&desk, 1, 17, "").ok();
    let run = |flags: &str| export(&desk, west(), &format!("--arg period_type=week {flags}")).exits(0, &[]);
    let total =
        |week: &str| format!(r#"--arg dataset_id=d --arg method=sum --arg temporal_extent=["{week}","{week}"]"#);
    assert_eq!([values_of(&run(&total("2024W01"))).len(), values_of(&run(&total("2024W02"))).len()], [1, 0]);

    desk.rhain(
        "process run resample --arg source_dataset_id=d --arg frequency=W-MON --arg method=mean --arg start=2024",
    )
    .ok();
    assert_eq!(Vec::from_iter(values_of(&run("--arg dataset_id=d_w_mon_mean")).into_keys()), ["2024W01 west"]);

    let weekly = r#"ctx.open_dataset("d").v.resample("W-MON", #{closed: "left", label: "left"}).sum()"#;
    desk.write("plugins/processes/p.yaml", "- {id: mine, title: Mine, execution: {function: mine.make}}");
    desk.write("plugins/mine.rhai", format!(r#"fn make(args, ctx) {{ ctx.save_dataset("own", {weekly}) }}"#));
    desk.rhain("process run mine").ok();
    assert!(!values_of(&run("--arg dataset_id=own").exits(0, &["2024W03 (0 of 1)"])).contains_key("2024W03 west"));
}

#[test]
fn an_extent_includes_the_period_whose_last_day_ends_it() {
    let desk = instance("units: mm");
    ingest(&desk, 1, 20, "").ok();
    let run = |end: &str| {
        export(
            &desk,
            west(),
            &format!(r#"--arg dataset_id=d --arg period_type=week --arg temporal_extent=["2024","{end}"]"#),
        )
    };
    for (end, weeks) in [("2024-01-13", 1), ("2024-01-14", 2), ("2024-01-14T00:00:00Z", 2), ("2024-01-15", 2)] {
        assert_eq!(values_of(&run(end)).len(), weeks, "{end}");
    }
    run("2024-01-13").exits(0, &["2024W02 (6 of 7)"]);
    run("2024-06").exits(0, &["2024W03 (6 of 7)", "only 2024-01-01 to 2024-01-20"]);
}

#[test]
fn a_derived_dataset_is_made_again_and_passes_on_what_it_lacks() {
    let desk = instance("units: degC");
    ingest(&desk, 1, 8, "").ok();
    ingest(&desk, 10, 14, "").ok();
    desk.rhain(
        "process run resample --arg source_dataset_id=d --arg frequency=W-MON --arg method=mean --arg start=2024",
    )
    .ok();
    let run = || export(&desk, west(), "--arg dataset_id=d_w_mon_mean");
    assert_eq!(values_of(&run().exits(0, &["2024W02"])).len(), 1);
    ingest(&desk, 9, 9, "").ok();
    assert_eq!(values_of(&run().exits(0, &["stale", "made again"]))["2024W02 west"], "11");
}

#[test]
fn points_get_their_cells_and_features_need_ids() {
    let desk = instance("");
    desk.write("plugins/src.rhai", SOURCE.replace("[[value, value]", "[[1e-7, 1e21]"));
    ingest(&desk, 1, 1, "").ok();
    let point = |id: Value, at: [f64; 2]| json!({"type": "Feature", "id": id, "properties": {"code": "c"}, "geometry": {"type": "Point", "coordinates": at}});
    let clinics =
        json!([point("a".into(), [0.1, 1.9]), point("b".into(), [1.0, 2.0]), point("far".into(), [9.0, 9.0])]);
    let run =
        export(&desk, clinics, "--arg dataset_id=d --arg category_option_combo=C").exits(0, &["far (off the grid)"]);
    assert_eq!(Vec::from_iter(values_of(&run).into_values()), ["0.0000001", "1000000000000000000000"]);
    assert!(run.out.contains(r#""categoryOptionCombo": "C""#));
    for id in [Value::Null, "0".into(), 0.into()] {
        export(&desk, json!([point(id.clone(), [0.5, 0.5])]), "--arg dataset_id=d").fails(&["id_property", "code"]);
        assert_eq!(
            values_of(&export(&desk, json!([point(id, [0.5, 0.5])]), "--arg dataset_id=d --arg id_property=code"))["20240101 c"],
            "1"
        );
    }
}

#[test]
fn a_total_needs_all_of_its_district() {
    let desk = instance("");
    ingest(&desk, 3, 3, "").ok();
    let districts = json!([feature("all", [0.0, 0.0, 2.0, 2.0]), feature("astride", [-0.2, 0.0, 1.0, 2.0])]);
    let run = export(&desk, districts, "--arg dataset_id=d --arg method=sum").exits(0, &["astride (83% on the grid)"]);
    assert_eq!(Vec::from_iter(values_of(&run)), [("20240103 all".to_owned(), "9".to_owned())]);
}

#[test]
fn a_mistake_names_its_argument_and_no_line_of_the_library() {
    let desk = instance("units: mm");
    ingest(&desk, 1, 7, "").ok();
    for (argument, value) in [
        ("method", "average"),
        ("temporal_method", "total"),
        ("period_type", "fortnight"),
        ("week_start", "friday"),
        ("min_coverage", "80"),
        ("temporal_extent", r#"["2024-01-01"]"#),
        ("temporal_extent", r#"["soon","2024"]"#),
        ("temporal_extent", r#"["2024-02","2024-01"]"#),
        ("population_dataset_id", "nobody"),
        ("population_dataset_id", "d"),
        ("id_property", "code"),
    ] {
        let run = export(&desk, west(), &format!("--arg dataset_id=d --arg {argument}={value}")).fails(&[argument]);
        assert!(!run.err.contains("stdlib"), "{}", run.err);
    }
}
