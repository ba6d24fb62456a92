//! The shape of the source tree.

use crate::support::in_project;

/// As docs/architecture.md lists them.
const LAYERS: [&str; 8] = ["events", "ingest", "datasets", "topics", "fleet", "server", "embed", "cli"];

#[test]
fn a_folder_uses_only_those_above_it() {
    let files = walkdir::WalkDir::new(in_project("src")).into_iter().flatten().map(|entry| entry.into_path());
    let mut checked = 0;
    for path in files.filter(|path| path.extension().is_some_and(|it| it == "rs") && !path.ends_with("tests.rs")) {
        let top = path.strip_prefix(in_project("src")).unwrap().iter().next().unwrap().to_str().unwrap();
        let Some(own) = LAYERS.iter().position(|layer| *layer == top.trim_end_matches(".rs")) else { continue };
        let text = std::fs::read_to_string(&path).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        for below in &LAYERS[own + 1..] {
            assert!(!code.contains(&format!("crate::{below}")), "{} uses {below}", path.display());
        }
        checked += 1;
    }
    assert!(checked > 100);
}
