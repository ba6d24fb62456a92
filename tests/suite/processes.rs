use serde_json::{Value, json};

use crate::datasets::instance;
use crate::support::{Desk, Finished};

const RESAMPLE: &str = "process run resample --arg source_dataset_id=d";

#[test]
fn resample_matches_the_older_service_at_no_least_coverage() {
    let desk = instance("ingestion: {function: mine.get}");
    desk.copy("tests/cases/resample", ".");
    desk.write(
        "plugins/mine.rhai",
        r#"fn get(r) { open("input.nc").rename(#{precip: "v"}).to_netcdf(`${r.dirname}/${r.prefix}.nc`); }"#,
    );
    desk.rhain("datasets ingest d --start 2019 --end 2021").ok();
    for case in ["10D-max", "MS-mean", "MS-sum", "QS-min", "W-MON-mean", "W-MON-sum", "YS-sum"] {
        let ((frequency, method), id) =
            (case.rsplit_once('-').unwrap(), format!("d_{}", case.to_lowercase().replace('-', "_")));
        let reply = desk
            .rhain(&format!(
                "{RESAMPLE} --arg frequency={frequency} --arg method={method} --arg start=2019 --arg min_coverage=0"
            ))
            .json();
        assert_eq!(reply["artifact_id"], id.as_str());
        desk.eval(&format!(
            r#"let theirs = open("expected-{case}.nc"); let ours = open("data/{id}.zarr").v;
            assert(ours.time.values() == theirs.t.values());
            assert_close(ours.values(), theirs.precip.where(theirs.valid_days > 0).values(), #{{rtol: 1e-6}});"#
        ));
    }
    // By default a sum needs every day, so June 2020, which has a gap, has none.
    desk.rhain(&format!("{RESAMPLE} --arg frequency=MS --arg method=sum --arg start=2020-05 --arg end=2020-07-04"))
        .ok();
    assert_eq!(desk.eval(r#"open("data/d_ms_sum.zarr").v.isel(#{y: 2, x: 0}).values()"#), "[31.0, NaN, 31.0]");
    for (flags, code, word) in [
        ("frequency=fortnight --arg method=sum", 1, "W-MON"),
        ("frequency=MS --arg method=median", 1, "mean"),
        ("frequency=MS", 2, "method"),
    ] {
        desk.rhain(&format!("{RESAMPLE} --arg start=2020 --arg {flags}")).exits(code, &[word]);
    }
    desk.rhain(&format!("{RESAMPLE} --arg frequency=YS --arg method=max --arg start=2021")).fails(&["no complete bin"]);
}

#[test]
fn a_derived_dataset_knows_when_its_source_has_changed() {
    let (desk, weekly) = (instance(""), format!("{RESAMPLE} --arg frequency=W-MON --arg method=sum --arg start=2024"));
    desk.rhain("datasets ingest d --start 2024-01-01 --end 2024-01-10").ok();
    assert_eq!(
        desk.rhain(&weekly).json()["dataset"]["extent"]["temporal"],
        json!({"start": "2024-W01", "end": "2024-W01"})
    );
    let before = desk.files("data");
    desk.rhain(&weekly).ok();
    assert!(desk.files("data") == before && desk.rhain("datasets show d_w_mon_sum").json()["stale"] == false);
    desk.rhain("datasets sync d").ok();
    assert_eq!(desk.rhain("datasets show d_w_mon_sum").json()["stale"], true);
    assert_eq!(desk.rhain("datasets sync d_w_mon_sum").json()["dataset"]["stale"], false);
    assert_eq!(desk.eval(r#"open("data/d_w_mon_sum.zarr").v.max(["y", "x"]).values()"#), "[28.0, 77.0]");
    desk.rhain(
        "process run resample --arg source_dataset_id=d_w_mon_sum --arg frequency=3D --arg method=max --arg start=2024",
    )
    .fails(&["does not fit"]);
}

/// Two districts: the western cells, and a speck that holds no cell's centre. A third lies in the missing cell.
fn export(desk: &Desk, process: &str, flags: &str) -> Finished {
    let feature = |id: &str, [west, south, east, north]: [f64; 4]| json!({"type": "Feature", "id": id, "geometry": {"type": "Polygon", "coordinates": [[[west, south], [east, south], [east, north], [west, north], [west, south]]]}});
    let features = [
        feature("west, old", [0.0, 0.0, 1.0, 2.0]),
        feature("speck", [1.1, 1.1, 1.2, 1.2]),
        feature("sea", [1.1, 0.1, 1.9, 0.9]),
    ];
    desk.write("zones.json", json!({"type": "FeatureCollection", "features": features}).to_string());
    desk.rhain(&format!("process run aggregate_to_{process} --arg dataset_id=d --arg geometries=zones.json {flags}"))
}

#[test]
fn exports_aggregate_to_districts_and_whole_periods() {
    let desk = instance("");
    desk.rhain("datasets ingest d --start 2024-01-01 --end 2024-01-20").ok();
    let dhis2 = |flags: &str| {
        export(&desk, "dhis2_json", &format!("--arg data_element_id=E --arg method=max {flags}")).json()["dataValues"]
            .take()
    };
    let of_speck = |values: Value| {
        values
            .as_array()
            .unwrap()
            .iter()
            .filter(|row| row["orgUnit"] == "speck")
            .map(|row| json!([row["period"], row["value"]]))
            .collect::<Value>()
    };
    let days = dhis2(r#"--arg temporal_extent=["2024-01-02","2024-01-04"]"#);
    assert_eq!(
        (&days[0], days.as_array().unwrap().len()),
        (&json!({"dataElement": "E", "orgUnit": "west, old", "period": "20240102", "value": "2"}), 6)
    );
    assert_eq!(
        of_speck(dhis2("--arg period_type=week --arg temporal_method=sum")),
        json!([["2024W01", "28"], ["2024W02", "77"]])
    );
    assert_eq!(
        of_speck(dhis2("--arg period_type=week --arg week_start=sunday --arg temporal_method=max")),
        json!([["2024SunW02", "13"], ["2024SunW03", "20"]])
    );
    let table = export(&desk, "chap_csv", r#"--arg method=max --arg temporal_extent=["2024-01-20","2025"]"#).ok();
    assert_eq!(table, "time_period,location,v\n20240120,\"west, old\",20.0\n20240120,speck,20.0\n20240120,sea,\n");
    export(&desk, "chap_csv", "--arg period_type=month").fails(&["no complete period", "202401 (20 of 31)"]);
}

#[test]
fn a_mean_can_be_weighed_by_people_and_hours_count_in_local_time() {
    let desk = instance("units: degC, period_type: hourly, ingestion: {function: mine.hours}");
    desk.write("climate-service.yaml", desk.read("climate-service.yaml") + "utc_offset_hours: 2\n");
    desk.write(
        "plugins/datasets/p.yaml",
        "- {id: p, name: P, variable: v, period_type: yearly, sync: {kind: static}, ingestion: {function: \
         mine.people}}",
    );
    desk.write(
        "plugins/mine.rhai",
        r#"
        fn map_of(cells, centres) { field(cells, #{dims: ["lat", "lon"], coords: #{lat: centres, lon: centres}}) }
        fn save(v, r) { v.rename("v").to_netcdf(`${r.dirname}/${r.prefix}.nc`); }
        fn hours(r) { save(date_range(r.start, r.end, "1h").day + map_of([[10, 0], [50, 0]], [0.5, 1.5]), r); }
        fn people(r) {
            let cells = [[1, 2, 0, 0], [0, (), 0, 0], [0, 0, 0, 0], [1, 0, 0, 0]];
            save(map_of(cells, [0.25, 0.75, 1.25, 1.75]).expand_dims(#{time: [r.start]}), r);
        }"#,
    );
    desk.rhain("datasets ingest d --start 2024-01-01 --end 2024-01-02").ok();
    desk.rhain("datasets ingest p --start 2020 --end 2020").ok();
    // The only whole local day is the 2nd, which has two hours of the 1st in UTC. Three of four people have 10.
    let table = export(&desk, "chap_csv", "--arg population_dataset_id=p").ok();
    let value: f64 = table.lines().nth(1).unwrap().strip_prefix("20240102,\"west, old\",").unwrap().parse().unwrap();
    assert!((value - (20.0 + 46.0 / 24.0)).abs() < 1e-9 && table.lines().count() == 4, "{table}");
}

#[test]
fn a_custom_process_overrides_a_built_in_and_replaces_nothing_of_anothers() {
    let desk = instance("");
    desk.rhain("datasets ingest d --start 2024-01-01 --end 2024-01-02").ok();
    desk.write("plugins/processes/p.yaml", "- {id: resample, title: Mine, execution: {function: mine.copy}}");
    desk.write(
        "plugins/mine.rhai",
        r#"fn copy(args, ctx) { ctx.save_dataset(args.to, ctx.open_dataset("d") * args.by).periods }"#,
    );
    assert_eq!(desk.rhain("process list --json").json()[0]["title"], "Mine");
    assert_eq!(desk.rhain("process run resample --arg to=twice --arg-json by=2").json(), 2);
    let before = desk.files("data");
    desk.rhain("process run resample --arg to=d --arg-json by=2").fails(&["may not replace"]);
    desk.rhain("process run resample --arg to=../d --arg-json by=2").fails(&["cannot be an id"]);
    desk.rhain("process run resample --arg to=x").fails(&["`by`", "mine.rhai:1"]);
    assert!(desk.files("data") == before);
}
