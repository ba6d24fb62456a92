//! Finding a run's input files.

use glob::Pattern;

use crate::base::grants::Access;
use crate::base::{Result, bail, error};
use crate::io::{self, Reach, Uri};

pub const DATA_SUFFIXES: [&str; 11] =
    ["nc", "nc4", "h5", "hdf", "he5", "grib", "grib1", "grib2", "grb", "grb1", "grb2"];

pub fn has_data_suffix(name: &str) -> bool {
    name.rsplit_once('.')
        .is_some_and(|(_, suffix)| DATA_SUFFIXES.iter().any(|known| suffix.eq_ignore_ascii_case(known)))
}

/// Globs that add to the usual suffixes, and globs that exclude.
#[derive(Clone, Debug, Default)]
pub struct Filters {
    added: Vec<Pattern>,
    excluded: Vec<Pattern>,
}

/// As in Python's `fnmatch`: `*` crosses `/`, and a bracket without a partner is itself.
pub fn glob(text: &str) -> Result<Pattern> {
    let single: String =
        text.char_indices().filter(|&(at, c)| c != '*' || !text[..at].ends_with('*')).map(|(_, c)| c).collect();
    Pattern::new(&single)
        .or_else(|_| Pattern::new(&single.replace('[', "[[]")))
        .map_err(|cause| error!("`{text}` is not a glob: {}", cause.msg))
}

impl Filters {
    pub fn new(globs: &[String]) -> Result<Self> {
        let mut filters = Self::default();
        for text in globs {
            match text.strip_prefix('!') {
                _ if text.trim().is_empty() || text == "!" => bail!("a filter is empty"),
                Some(excluded) => filters.excluded.push(glob(excluded)?),
                None => filters
                    .added
                    .push(glob(text.strip_prefix('\\').filter(|rest| rest.starts_with('!')).unwrap_or(text))?),
            }
        }
        Ok(filters)
    }

    /// Each glob is tried on the base name, the path below the input, and the whole path.
    fn admit(&self, file: &Uri, relative: &str, is_usual: bool) -> bool {
        let whole = file.to_string();
        let any = |globs: &[Pattern]| {
            globs.iter().any(|glob| [file.name(), relative, &whole].iter().any(|text| glob.matches(text)))
        };
        (is_usual || any(&self.added)) && !any(&self.excluded)
    }
}

/// The files at or below `inputs`, by base name. A store that is being written, `target`, is never among them.
pub fn files(inputs: &[Uri], filters: &Filters, target: &Uri, reach: &Reach) -> Result<Vec<Uri>> {
    let mut found = Vec::new();
    for place in inputs.iter().map(|input| io::expand(input, reach)).collect::<Result<Vec<_>>>()?.concat() {
        let is_store = place.is_named_as_store();
        let is_file = is_store || matches!(place, Uri::Http(_)) || reach.stat(&place)?.is_some();
        if is_file {
            // What the user names is wanted, whatever its suffix.
            found.extend(filters.admit(&place, place.name(), true).then(|| place.clone()));
            continue;
        }
        if place.as_path().is_some_and(|path| !path.is_dir()) {
            bail!("{place}: there is no such file or folder");
        }
        let written = format!("{target}/");
        let keys = reach.store(&place, Access::Read)?.list("")?;
        let admitted = |key: &String| {
            // macOS puts such a file beside each on a foreign disk. It has that file's suffix, and is not data.
            let file = Some(place.join(key)).filter(|file| !file.name().starts_with("._"))?;
            (filters.admit(&file, key, has_data_suffix(key) || file.suffix() == "zip")
                && !file.to_string().starts_with(&written))
            .then_some(file)
        };
        found.extend(keys.iter().filter_map(admitted));
    }
    found.sort_by_cached_key(|file| (file.name().to_owned(), file.to_string()));
    found.dedup();
    Ok(found)
}
