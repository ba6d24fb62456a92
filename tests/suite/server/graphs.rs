//! A graph that ends in a district export gives what the process gives.

use serde_json::{Value, json};

use super::{Server, ok};
use crate::datasets::{SOURCE, instance};

/// Each step gets the result of the one before it.
fn chain(steps: &[(&str, Value)]) -> Value {
    let node = |(nth, (id, arguments)): (usize, &(&str, Value))| {
        let mut node = json!({"process_id": id, "arguments": arguments, "result": nth + 1 == steps.len()});
        if nth > 0 {
            node["arguments"]["data"] = json!({"from_node": (nth - 1).to_string()});
        }
        (nth.to_string(), node)
    };
    json!({"process": {"process_graph": Value::from_iter(steps.iter().enumerate().map(node))}})
}

fn reducer(id: &str) -> Value {
    json!({"process_graph": {"r": {"process_id": id, "arguments": {"data": {"from_parameter": "data"}}, "result": true}}})
}

#[test]
fn a_graph_keeps_to_local_days_and_leaves_out_what_lacks_values() {
    let desk = instance("units: mm, period_type: hourly");
    desk.write("climate-service.yaml", desk.read("climate-service.yaml") + "utc_offset_hours: 2");
    let source = SOURCE.replace("daily", "hourly").replace("time(id)", "period_start(id, \"hourly\")");
    let source = source.replace("[[value,", "[[if id == \"2024-01-03T05\" { -9 } else { value },");
    desk.write("plugins/src.rhai", source).rhain("datasets ingest d --start 2024-01-01 --end 2024-01-03T23").ok();
    let district = |id: &str, [west, east]: [f64; 2], north: f64| {
        let ring = [[west, 0.0], [east, 0.0], [east, north], [west, north], [west, 0.0]];
        json!({"type": "Feature", "id": id, "geometry": {"type": "Polygon", "coordinates": [ring]}})
    };
    let features = [district("west", [0.0, 1.0], 2.0), district("coast", [0.9, 2.0], 1.0)];
    let districts = json!({"type": "FeatureCollection", "features": features});
    let server = Server::start(&desk, "");
    let values = |result: Value| {
        Value::from_iter(result["dataValues"].as_array().unwrap().iter().map(|row| row["value"].clone()))
    };
    let load = ("load_collection", json!({"id": "d"}));
    let daily = ("aggregate_temporal_period", json!({"period": "day", "reducer": reducer("sum")}));
    let zonal = ("aggregate_spatial", json!({"geometries": districts, "reducer": reducer("mean")}));
    let options = json!({"data_element_id": "E", "period_type": "day", "min_district_coverage": 0.9});
    let save = ("save_result", json!({"format": "DHIS2JSON", "options": options}));
    let mut args = options;
    args["dataset_id"] = "d".into();
    args["geometries"] = districts;
    // The local 2nd of January has two hours of the 1st.
    assert_eq!(values(ok(server.execute("aggregate_to_dhis2_json", args))), json!(["46"]));
    for steps in [vec![load.clone(), daily, zonal.clone(), save.clone()], vec![load, zonal, save]] {
        assert_eq!(values(ok(server.post("/result", chain(&steps)))), json!(["46"]));
    }
}
