//! Globs: the files that a pattern such as `data/2020-*.nc` names.

use std::path::Path;

use glob::{MatchOptions, Pattern};

use super::Reach;
use crate::base::grants::Access;
use crate::base::{Result, budget, error};
use crate::io::Uri;

const SHELL_RULES: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// What `uri` names, sorted: itself, unless it is a glob. A glob that matches nothing is an error.
pub fn expand(uri: &Uri, reach: &Reach) -> Result<Vec<Uri>> {
    let mut found = match uri {
        Uri::Local(path) if has_wildcard(&path.to_string_lossy()) && !path.exists() => local_matches(path)?,
        _ => return Ok(vec![uri.clone()]),
    };
    let refusal = found.iter().find_map(|each| reach.check(Access::Read, each).err());
    if found.is_empty() || refusal.is_some() {
        // Outside its grants, a script learns neither names nor that there are none.
        reach.check(Access::Read, uri)?;
        return Err(refusal.unwrap_or_else(|| error!("no file matches {uri}")));
    }
    found.sort();
    Ok(found)
}

fn local_matches(path: &Path) -> Result<Vec<Uri>> {
    // A folder that exists is meant as it is, even with brackets in its name.
    let fixed = path.ancestors().find(|above| above.exists()).unwrap_or(Path::new(""));
    let pattern = Path::new(&Pattern::escape(&fixed.to_string_lossy())).join(path.strip_prefix(fixed).unwrap_or(path));
    let matches = glob::glob_with(&pattern.to_string_lossy(), SHELL_RULES)
        .map_err(|cause| error!("{} is not a valid glob: {}", path.display(), cause.msg))?;
    matches.map(|found| budget::checkpoint().and(found.map(Uri::Local).map_err(|cause| error!("{cause}")))).collect()
}
