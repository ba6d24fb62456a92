//! Globs: the files that a pattern such as `data/2020-*.nc` names.

use std::path::Path;

use glob::{MatchOptions, Pattern};

use super::{Children, Reach, Store};
use crate::Uri;
use crate::base::grants::{Access, has_wildcard};
use crate::base::{Result, budget, error, pool};

const SHELL_RULES: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

/// What `uri` names, sorted: itself, unless it is a glob. A glob that matches nothing is an error.
pub fn expand(uri: &Uri, reach: &Reach) -> Result<Vec<Uri>> {
    let mut found = match uri {
        Uri::Local(path) if has_wildcard(&path.to_string_lossy()) && !path.exists() => local_matches(path)?,
        Uri::Bucket { cloud, bucket, key } if has_wildcard(key) => {
            reach.check(Access::Read, uri)?;
            remote_matches(&Uri::Bucket { cloud: *cloud, bucket: bucket.clone(), key: String::new() }, key, reach)?
        }
        _ => return Ok(vec![uri.clone()]),
    };
    let refusal = found.iter().find_map(|each| reach.check(Access::Read, each).err());
    if found.is_empty() || refusal.is_some() {
        // Outside its grants, a script learns neither names nor that there are none.
        reach.check(Access::Read, uri)?;
        return Err(refusal.unwrap_or_else(|| error!("no file matches {uri}").of_kind(crate::base::ErrorKind::Absent)));
    }
    found.sort();
    Ok(found)
}

/// Lists one level at a time, so that the chunks inside a store that matches are never listed.
fn remote_matches(root: &Uri, key: &str, reach: &Reach) -> Result<Vec<Uri>> {
    let store = super::remote::RemoteStore::new(root, reach, Access::Read)?;
    let mut found = vec![String::new()];
    let compile = |text: &str| Pattern::new(text).map_err(|cause| error!("{key} is not a valid glob: {}", cause.msg));
    let parts: Vec<&str> = key.split('/').collect();
    let fixed = parts.iter().take_while(|part| !has_wildcard(part)).count();
    if parts.contains(&"**") {
        let pattern = compile(key)?;
        let keys = store.list(&parts[..fixed].join("/"))?;
        return Ok(keys
            .iter()
            .filter(|key| pattern.matches_with(key, SHELL_RULES))
            .map(|key| root.join(key))
            .collect());
    }
    found[0] = parts[..fixed].join("/");
    for (depth, part) in parts.iter().enumerate().skip(fixed) {
        let pattern = compile(part)?;
        let below = |prefix: &String| {
            let Children { objects, folders } = store.children(prefix)?;
            let names = folders.into_iter().chain(objects.into_iter().filter(|_| depth + 1 == parts.len()));
            let matching = names.filter(|name| pattern.matches_with(name, SHELL_RULES));
            Ok(matching.map(|name| format!("{prefix}/{name}")).collect::<Vec<_>>())
        };
        found = pool::map_waiting(&found, below)?.concat();
    }
    Ok(found.iter().map(|key| root.join(key)).collect())
}

fn local_matches(path: &Path) -> Result<Vec<Uri>> {
    // A folder that exists is meant as it is, even with brackets in its name.
    let fixed = path.ancestors().find(|above| above.exists()).unwrap_or(Path::new(""));
    let pattern = Path::new(&Pattern::escape(&fixed.to_string_lossy())).join(path.strip_prefix(fixed).unwrap_or(path));
    let matches = glob::glob_with(&pattern.to_string_lossy(), SHELL_RULES)
        .map_err(|cause| error!("{} is not a valid glob: {}", path.display(), cause.msg))?;
    matches.map(|found| budget::checkpoint().and(found.map(Uri::Local).map_err(|cause| error!("{cause}")))).collect()
}
