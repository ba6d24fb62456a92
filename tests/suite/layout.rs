//! The shape of the source tree: what may import what.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::support::{Desk, in_project};

/// In these folders, and in all below them, no files or folders import one another in a circle.
const WITHOUT_CIRCLES: &[&str] = &["src/engine", "src/events"];

/// Each part of such a folder uses only those before it, as docs/architecture.md lists them.
const LAYERS: &[(&str, &[&str])] = &[
    ("src", &["fleet", "events", "ingest", "datasets", "topics", "server", "embed", "cli"]),
    ("src/engine", &["base", "array", "kernel", "lanes", "plan", "exec", "field"]),
    ("src/engine/field", &["model", "verbs", "statistics", "geo", "objects"]),
    (
        "src/events",
        &["config", "input", "find", "measure", "output", "products", "run", "pipeline", "units", "functions"],
    ),
];

/// For each file or folder in a folder, those beside it that it imports.
type Imports = BTreeMap<String, BTreeSet<String>>;

/// A file without its comments and tests.
fn code_of(file: &Path) -> String {
    let text = std::fs::read_to_string(file).unwrap_or_default();
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    Vec::from_iter(code.lines().filter(|line| !line.trim_start().starts_with("//"))).join("\n")
}

/// Every path in `code`, and every start of one: `a::{b, c}` gives `a`, `a::b` and `a::c`.
fn paths_in(code: &str) -> Vec<Vec<String>> {
    let spaced = code.replace("::", " § ").replace('{', " { ").replace('}', " } ");
    let tokens = spaced.split(|c: char| !c.is_alphanumeric() && !"_§{}".contains(c));
    let mut paths: Vec<Vec<String>> = Vec::new();
    let mut open_braces = Vec::new();
    let mut goes_on = false;
    for token in tokens.filter(|token| !token.is_empty()) {
        let last = paths.last().filter(|_| goes_on);
        match token {
            "§" => {}
            "{" => open_braces.push(last.cloned().unwrap_or_default()),
            "}" => drop(open_braces.pop()),
            name => {
                let start = last.or(open_braces.last()).cloned().unwrap_or_default();
                paths.push([start, vec![name.to_owned()]].concat());
            }
        }
        goes_on = token == "§";
    }
    paths
}

/// Where a path in `file` leads, as a place in the tree, if it starts with `crate`, `super` or `self`.
fn resolve(path: &[String], file: &Path) -> Option<PathBuf> {
    let module = if file.ends_with("mod.rs") { file.parent()?.to_owned() } else { file.with_extension("") };
    let mut place = match path[0].as_str() {
        "crate" => file.ancestors().find(|folder| folder.join("lib.rs").exists())?.to_owned(),
        "super" => module.parent()?.to_owned(),
        "self" => module,
        _ => return None,
    };
    for name in &path[1..] {
        if name == "super" { _ = place.pop() } else { place.push(name) }
    }
    Some(place)
}

/// The part of `folder` that `place` lies in.
fn part_of(place: &Path, folder: &Path) -> Option<String> {
    Some(place.strip_prefix(folder).ok()?.iter().next()?.to_str()?.trim_end_matches(".rs").to_owned())
}

fn imports_in(folder: &Path) -> Imports {
    let is_test = |entry: &walkdir::DirEntry| entry.path().file_stem().is_some_and(|name| name == "tests");
    let entries = walkdir::WalkDir::new(folder).into_iter().filter_entry(|entry| !is_test(entry)).flatten();
    let files =
        Vec::from_iter(entries.map(|it| it.into_path()).filter(|it| it.extension().is_some_and(|it| it == "rs")));
    let parts = files.iter().filter_map(|file| part_of(file, folder)).filter(|part| part != "mod" && part != "lib");
    let mut imports: Imports = parts.map(|part| (part, BTreeSet::new())).collect();

    // A name that the folder re-exports stands for the part that it comes from.
    let index = (code_of(&folder.join("mod.rs")) + code_of(&folder.join("lib.rs")).as_str()).replace("self::", "");
    let exported = index.split(';').filter_map(|statement| statement.split_once("use ")).flat_map(|it| paths_in(it.1));
    let mut homes: BTreeMap<String, String> = exported
        .filter(|path| imports.contains_key(&path[0]))
        .map(|path| (path[path.len() - 1].clone(), path[0].clone()))
        .collect();
    homes.extend(imports.keys().map(|part| (part.clone(), part.clone())));

    for file in &files {
        let own = part_of(file, folder).unwrap();
        let Some(used) = imports.get_mut(&own) else { continue };
        let paths = paths_in(&code_of(file));
        let names = paths.iter().filter_map(|path| part_of(&resolve(path, file)?, folder));
        used.extend(names.filter_map(|name| homes.get(&name).cloned()).filter(|home| *home != own));
    }
    imports
}

/// The parts that lie on a circle, or between two.
fn circles(mut imports: Imports) -> Vec<String> {
    let is_end = |part: &String, all: &Imports| {
        !all[part].iter().any(|used| all.contains_key(used)) || !all.values().any(|used| used.contains(part))
    };
    while let Some(end) = imports.keys().find(|part| is_end(part, &imports)).cloned() {
        imports.remove(&end);
    }
    imports.into_keys().collect()
}

#[test]
fn a_layer_uses_only_those_before_it() {
    for (folder, layers) in LAYERS {
        let imports = imports_in(&in_project(folder));
        for (nth, layer) in layers.iter().enumerate() {
            let later = layers[nth + 1..].iter().find(|later| imports[*layer].contains(**later));
            assert_eq!(later, None, "{folder}/{layer} uses a layer that comes after it");
        }
    }
}

#[test]
fn no_files_import_one_another_in_a_circle() {
    for entry in WITHOUT_CIRCLES.iter().flat_map(|root| walkdir::WalkDir::new(in_project(root))) {
        let folder = entry.unwrap().into_path();
        if folder.is_dir() {
            let circle = circles(imports_in(&folder));
            assert!(circle.is_empty(), "in {}, these import one another: {circle:?}", folder.display());
        }
    }
}

#[test]
fn a_circle_is_seen_however_it_is_written() {
    let circle_with = |code: &str| {
        let desk = Desk::new();
        desk.write("lib.rs", "mod top;").write("top/mod.rs", "pub use self::a::{Other, Thing};");
        desk.write("top/a.rs", "use super::b::c;").write("top/b/c.rs", code).write("top/d.rs", "use super::a;");
        circles(imports_in(&desk.path("top")))
    };
    for code in [
        "use super::super::a::Thing;",
        "use crate::{base, top::{b::{self, x}, a}};",
        "use crate::top::Thing;",
        "fn f() { self::super::super::a::g() }",
    ] {
        assert_eq!(circle_with(code), ["a", "b"], "{code}");
    }
    for code in ["use super::a;", "/// [`crate::top::a`]", "#[cfg(test)]\nmod tests { use crate::top::a; }"] {
        assert!(circle_with(code).is_empty(), "{code}");
    }
}
