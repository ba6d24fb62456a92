//! A DHIS2 server: its organisation units, and sending it values. No script ever sees the token.

use std::sync::Arc;

use serde_json::{Value, json};

use super::instance::{Instance, expanded};
use crate::base::grants::{Grants, host_of};
use crate::base::yaml::Node;
use crate::base::{Result, Within, error, listing, log, unknown};
use crate::io::storage::http::Request;

/// A server may take minutes over many more, and a proxy would give up.
const VALUES_IN_A_REQUEST: usize = 10_000;
const COUNTS: [&str; 4] = ["imported", "updated", "ignored", "deleted"];

pub struct Connection {
    pub id: String,
    url: url::Url,
    token_variable: String,
    retries: usize,
}

impl Connection {
    pub(super) fn parse(node: &Node) -> Result<Self> {
        // These errors name no line, since they would show it.
        if let Some(key) = ["token", "password", "username"].into_iter().find(|key| node.get(key).is_some()) {
            return Err(error!("a DHIS2 connection cannot have a `{key}`")
                .help("put a personal access token in an environment variable, and name that in `token_env`"));
        }
        let url = url::Url::parse(expanded(&node.require("url")?)?.trim()).ok().filter(|url| {
            ["http", "https"].contains(&url.scheme()) && url.username().is_empty() && url.query().is_none()
        });
        let url = url
            .ok_or_else(|| error!("a DHIS2 connection's `url` is like https://hmis.example.org/dhis, with no login"))?;
        let token_variable = node.require("token_env")?.text()?;
        if token_variable.starts_with("d2p")
            || !token_variable.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
        {
            return Err(error!("`token_env` is the bare name of an environment variable, such as DHIS2_TOKEN"));
        }
        node.check_keys(&["id", "url", "token_env", "retries"])?;
        let retries = node.get("retries").map_or(Ok(3), |node| node.count())?.min(10);
        Ok(Self { id: node.require("id")?.text()?, url, token_variable, retries })
    }

    /// The JSON of the answer. An import with conflicts has the status 409, and is an answer too.
    fn ask(&self, route: &str, body: Option<&Value>) -> Result<Value> {
        let Self { id, token_variable, .. } = self;
        let token = std::env::var(token_variable).map(|token| token.trim().to_owned()).unwrap_or_default();
        if token.is_empty() {
            return Err(
                error!("{token_variable} is not set").help(format_args!("put the token for DHIS2 `{id}` in it"))
            );
        }
        let root = self.url.as_str().trim_end_matches('/').trim_end_matches("/api");
        let mut request = Request::new(if body.is_some() { "POST" } else { "GET" }, &format!("{root}/api/{route}"))?
            .header("authorization", &format!("ApiToken {token}"))?
            .header("accept", "application/json")?;
        if let Some(body) = body {
            request = request.header("content-type", "application/json")?.body(body.to_string().into_bytes());
        }
        (request.retries, request.is_patient) = (self.retries, true);
        let response = request.send(&Arc::new(Grants::default().allow_net(host_of(&self.url))))?;
        // A server may repeat a token that it refuses.
        let answer = serde_json::from_str::<Value>(&String::from_utf8_lossy(&response.body).replace(&token, "***"));
        match (response.status, answer) {
            (401, _) => {
                Err(error!("it refused the token in {token_variable}").help("make a new personal access token"))
            }
            (200..300, Ok(answer)) => Ok(answer),
            (409, Ok(answer)) if answer["response"]["importCount"].is_object() => Ok(answer),
            (200..300, Err(_)) => Err(error!("the answer is not JSON").help("check the connection's `url`")),
            (status, answer) => Err(error!(
                "it answered {status} {}",
                answer.unwrap_or_default()["message"].as_str().unwrap_or_default()
            )),
        }
        .within(|| format!("DHIS2 `{id}`"))
    }

    /// As GeoJSON. Those that have no boundary or place are named in a note.
    pub fn organisation_units(&self, level: u32) -> Result<Value> {
        let route = format!("organisationUnits.json?level={level}&fields=id,name,geometry&paging=false");
        let answer = self.ask(&route, None)?;
        let units = answer["organisationUnits"].as_array().into_iter().flatten();
        let (placed, unplaced): (Vec<&Value>, Vec<&Value>) = units.partition(|unit| unit["geometry"].is_object());
        if !unplaced.is_empty() {
            let names = unplaced.iter().map(|unit| unit["name"].as_str().unwrap_or_default());
            log::note(format!("left out, since DHIS2 has no geometry for them: {}", listing(names)));
        }
        let feature = |unit: &&Value| json!({"type": "Feature", "id": unit["id"], "properties": {"name": unit["name"]}, "geometry": unit["geometry"]});
        Ok(json!({"type": "FeatureCollection", "features": Vec::from_iter(placed.iter().map(feature))}))
    }

    /// Gives the import summary, and fails with it if the server has not taken every value.
    pub fn send(&self, values: &[Value], is_dry_run: bool) -> Result<Value> {
        let mut counts = [0; COUNTS.len()];
        let mut conflicts = indexmap::IndexSet::new();
        let mut has_failed = false;
        for (nth, batch) in values.chunks(VALUES_IN_A_REQUEST).enumerate() {
            let before = nth * VALUES_IN_A_REQUEST;
            log::advance(before, values.len(), "sending to DHIS2");
            let route = format!("dataValueSets?dryRun={is_dry_run}&importStrategy=CREATE_AND_UPDATE");
            let answer = self.ask(&route, Some(&json!({"dataValues": batch})));
            let answer = answer.within(|| format!("after {before} of {} values", values.len()))?;
            // Before version 2.38, the summary is not wrapped.
            let summary = answer.get("response").unwrap_or(&answer);
            has_failed |= summary["status"] == "ERROR" || !summary["importCount"].is_object();
            for (count, name) in counts.iter_mut().zip(COUNTS) {
                *count += summary["importCount"][name].as_u64().unwrap_or_default();
            }
            let listed = summary["conflicts"].as_array().into_iter().flatten();
            conflicts.extend(listed.filter_map(|conflict| conflict["value"].as_str()).map(str::to_owned));
            conflicts
                .extend(summary["description"].as_str().filter(|_| summary["status"] == "ERROR").map(str::to_owned));
        }
        let [imported, updated, ignored, _] = counts;
        let what = if is_dry_run { "In a dry run, which stores nothing, DHIS2" } else { "DHIS2" };
        let message =
            format!("{what} imported {imported}, updated {updated} and ignored {ignored} of {} values", values.len());
        if has_failed || !conflicts.is_empty() {
            let reasons =
                if conflicts.is_empty() { "it gave no import summary".to_owned() } else { listing(&conflicts) };
            return Err(error!("{message}. It did not take them all: {reasons}"));
        }
        let counts: Value = COUNTS.into_iter().zip(counts).collect();
        Ok(
            json!({"connection": self.id, "dry_run": is_dry_run, "values": values.len(), "importCount": counts, "message": message + "."}),
        )
    }
}

impl Instance {
    pub fn connection_ids(&self) -> Vec<&str> {
        self.connections.iter().map(|connection| connection.id.as_str()).collect()
    }

    /// The only one needs no name.
    pub(super) fn connection(&self, id: Option<&str>) -> Result<&Connection> {
        match (id, &self.connections[..]) {
            (_, []) => Err(error!("the instance has no DHIS2 server").help("add `dhis2_connections` to its config")),
            (None, [only]) => Ok(only),
            (None, _) => Err(error!("name one of the DHIS2 connections: {}", listing(self.connection_ids()))),
            (Some(id), all) => {
                all.iter().find(|it| it.id == id).ok_or_else(|| unknown("DHIS2 connection", id, self.connection_ids()))
            }
        }
    }
}
