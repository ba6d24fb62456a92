//! What a store that Firecube wrote needs of another writer. Its own folder is only read.

use serde_json::Value;

use crate::array::time::{SECOND, Time};
use crate::base::{Result, error};
use crate::storage::Store;

/// Along time: 1 where a step is present.
pub const STATE: &str = "firecube_timestamp_state";
const CLAIMS: &str = ".firecube/claims";
const STALE_AFTER_SECONDS: f64 = 120.0;

/// Fails while a Firecube writer's heartbeat is fresh.
pub fn check_claims(store: &dyn Store) -> Result<()> {
    for name in store.children(CLAIMS)?.objects.iter().filter(|name| name.ends_with(".json")) {
        let Some(bytes) = store.get(&format!("{CLAIMS}/{name}"))? else { continue };
        let claim = serde_json::from_slice::<Value>(&bytes).unwrap_or_default();
        let now = (Time::now().micros() / SECOND) as f64;
        let lasts = claim["stale_threshold_s"].as_f64().unwrap_or(STALE_AFTER_SECONDS);
        if claim["last_heartbeat_at"].as_f64().is_some_and(|beat| now - beat <= lasts) {
            let error = error!("Firecube is writing to this store: its claim {name} is fresh");
            return Err(
                error.help(format_args!("wait for it; if it has died, its claim goes stale after {lasts} seconds"))
            );
        }
    }
    Ok(())
}
