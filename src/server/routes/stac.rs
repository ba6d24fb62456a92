//! Published datasets as STAC collections, which are also openEO's.

use axum::extract::State;
use axum::{Extension, Json};
use serde_json::{Value, json};

use super::{Answer, At};
use crate::array::time::{SECOND, Time};
use crate::base::{Result, log};
use crate::datasets::{Instance, Stored};
use crate::field::{Labelled, Variable};
use crate::io::zarr::json::from_attrs;
use crate::server::request::{Base, Names};
use crate::server::{Shared, records};

pub const VERSION: &str = "1.1.0";
const EXTENSIONS: [&str; 2] = [
    "https://stac-extensions.github.io/datacube/v2.2.0/schema.json",
    "https://stac-extensions.github.io/projection/v2.0.0/schema.json",
];
const CATALOG: &str = "/stac/catalog.json";

fn dimensions(instance: &Instance, stored: &Stored, interval: &Value) -> Result<Value> {
    let system = instance.crs.strip_prefix("EPSG:").and_then(|code| code.parse::<u32>().ok());
    let mut all = json!({"time": {"type": "temporal", "extent": interval}});
    for (dim, len) in stored.dataset.sizes().iter().filter(|(dim, _)| &***dim != "time") {
        let labels = stored.dataset.coord(dim)?.values()?;
        all[&**dim] = if ["y", "x"].contains(&&**dim) {
            let centres = labels.to_f64()?;
            let first = centres[0];
            let last = centres[len - 1];
            let step = (*len > 1).then(|| ((last - first).abs() / (len - 1) as f64 * 1e9).round() / 1e9);
            let extent = [first.min(last), first.max(last)];
            let system = system.map_or(json!(instance.crs), Value::from);
            json!({"type": "spatial", "axis": &**dim, "extent": extent, "step": step, "reference_system": system})
        } else {
            json!({"type": "other", "values": labels.scalars().map(|label| label.to_string()).collect::<Vec<_>>()})
        };
    }
    Ok(all)
}

fn describe(instance: &Instance, id: &str, base: &Base) -> Result<Value> {
    let stored = instance.published_store(id).and_then(|_| instance.require(id))?;
    let [first, last] = [stored.periods.first(), stored.periods.last()].map(Option::<&Time>::copied);
    // The dimension's extent is that of its labels. The collection's is the time that the periods cover.
    let end = last.map(|start| stored.period().next(start)?.plus(-SECOND)).transpose()?;
    let [labels, interval] = [last, end].map(|end| json!([first, end].map(|time| time.map(|it| format!("{it}Z")))));
    let variable = |variable: &Variable| {
        let dims: Vec<&str> = variable.dims.iter().map(|dim| &**dim).collect();
        let mut described = json!({"type": "data", "dimensions": dims, "attrs": from_attrs(&variable.attrs)});
        variable.text_attr("units").into_iter().for_each(|units| described["unit"] = units.into());
        described
    };
    let variables: Value = stored.dataset.variables.iter().map(|(name, it)| (name.to_string(), variable(it))).collect();
    let title = stored.text("title").unwrap_or(id);
    let entry = instance.template_entry(id);
    Ok(json!({
        "type": "Collection",
        "stac_version": VERSION,
        "stac_extensions": EXTENSIONS,
        "id": id,
        "title": title,
        "description": entry["description"].as_str().unwrap_or(title),
        "license": entry["license"].as_str().unwrap_or("other"),
        "extent": {
            "spatial": {"bbox": [records::in_degrees(instance, stored.bounds()?)]},
            "temporal": {"interval": [interval]},
        },
        "summaries": {"proj:code": [instance.crs]},
        "cube:dimensions": dimensions(instance, &stored, &labels)?,
        "cube:variables": variables,
        "proj:code": instance.crs,
        "assets": {"zarr": {
            // The suffix has `open_dataset` choose Zarr. An `engine` would too, but `open_zarr` refuses one.
            "href": base.url(&format!("/zarr/{id}.zarr")),
            "type": "application/vnd.zarr; version=3",
            "roles": ["data"],
            "xarray:open_kwargs": {"consolidated": true},
        }},
        "links": [
            base.link("self", &format!("/stac/collections/{id}")),
            base.link("root", CATALOG),
            base.link("parent", CATALOG),
        ],
    }))
}

fn published(instance: &Instance, base: &Base) -> Result<Vec<Value>> {
    let ids = instance.ids()?.into_iter().filter(|id| instance.published_store(id).is_ok());
    Ok(ids.filter_map(|id| describe(instance, &id, base).map_err(log::warn).ok()).collect())
}

pub async fn catalog(State(service): Shared, Extension(base): At) -> Answer {
    let read = move |instance: &Instance| {
        let child = |collection: Value| json!({"rel": "child", "href": collection["links"][0]["href"], "type": "application/json", "title": collection["title"]});
        let own = ["self", "root"].map(|relation| base.link(relation, CATALOG));
        let links: Vec<Value> = own.into_iter().chain(published(instance, &base)?.into_iter().map(child)).collect();
        let Instance { id, name, .. } = instance;
        Ok(Json(
            json!({"type": "Catalog", "stac_version": VERSION, "id": id, "title": name, "description": name, "links": links}),
        ))
    };
    service.read(read).await
}

pub async fn collection(State(service): Shared, Extension(base): At, Names(id): Names<String>) -> Answer {
    service.read(move |instance| describe(instance, &id, &base)).await.map(Json)
}

/// To openEO, time is `t`, and variables are the labels of one more dimension.
fn for_openeo(mut collection: Value) -> Value {
    let renamed = |dim: &str| if dim == "time" { "t".to_owned() } else { dim.to_owned() };
    let mut names = Vec::new();
    for (name, variable) in collection["cube:variables"].as_object_mut().into_iter().flatten() {
        variable["dimensions"] =
            variable["dimensions"].as_array().into_iter().flatten().filter_map(Value::as_str).map(renamed).collect();
        names.push(name.clone());
    }
    let dims =
        collection["cube:dimensions"].as_object().into_iter().flatten().map(|(dim, it)| (renamed(dim), it.clone()));
    collection["cube:dimensions"] =
        dims.chain([("bands".to_owned(), json!({"type": "bands", "values": names}))]).collect();
    collection
}

pub async fn collection_with_bands(service: Shared, base: At, id: Names<String>) -> Answer {
    Ok(Json(for_openeo(collection(service, base, id).await?.0)))
}

pub async fn collections(State(service): Shared, Extension(base): At) -> Answer {
    let links = [base.link("self", "/collections")];
    let collections = service.read(move |instance| published(instance, &base)).await?;
    Ok(Json(json!({"collections": Vec::from_iter(collections.into_iter().map(for_openeo)), "links": links})))
}
