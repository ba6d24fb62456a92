//! Where a file or store is: a path, an object in a bucket or a web address.

use std::fmt;
use std::path::{Path, PathBuf};

use url::{Position, Url};

use crate::base::grants::{Access, Grants, has_wildcard, parse_url, real_path};
use crate::base::{Result, bail, error, files};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Cloud {
    Amazon,
    Google,
    Azure,
}

/// A cloud's first scheme is the one that is printed.
const SCHEMES: [(&str, Cloud); 5] = [
    ("s3", Cloud::Amazon),
    ("gs", Cloud::Google),
    ("az", Cloud::Azure),
    ("gcs", Cloud::Google),
    ("abfs", Cloud::Azure),
];

/// A place. It prints without a password or query, since either may be a secret.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Uri {
    Local(PathBuf),
    /// The key is taken as typed, as the AWS tools take it, and has no slash at either end.
    Bucket {
        cloud: Cloud,
        bucket: String,
        key: String,
    },
    Http(Url),
}

/// The scheme of `text` in lower case, and what follows the `://`.
fn split_scheme(text: &str) -> Option<(String, &str)> {
    let (scheme, rest) = text.trim().split_once("://")?;
    let is_scheme = !scheme.is_empty() && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-".contains(c));
    is_scheme.then(|| (scheme.to_lowercase(), rest))
}

impl Uri {
    /// Reads a path, or a URI that starts with `file://`, `s3://`, `gs://`, `az://`, `http://` or `https://`.
    pub fn parse(text: &str) -> Result<Self> {
        let Some((scheme, rest)) = split_scheme(text) else {
            if text.is_empty() {
                bail!("a path is empty");
            }
            let at_home = text.strip_prefix("~/").and_then(|below| Some(std::env::home_dir()?.join(below)));
            return Ok(Self::Local(at_home.unwrap_or_else(|| text.into())));
        };
        let invalid = |cause| error!("a URI that starts with {scheme}:// is not valid: {cause}");
        match scheme.as_str() {
            "file" => {
                // A file has no query or fragment: these are a wildcard and part of a name.
                let url = Url::parse(&text.replace('?', "%3F").replace('#', "%23")).map_err(invalid)?;
                let help = "an absolute path takes three slashes, as in file:///data/rain.nc";
                url.to_file_path().map(Self::Local).map_err(|()| error!("{text} is not a local path").help(help))
            }
            name if let Some(&(_, cloud)) = SCHEMES.iter().find(|(known, _)| *known == name) => {
                let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
                if bucket.is_empty() || !bucket.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c)) {
                    return Err(error!("a URI that starts with {name}:// has no valid bucket name")
                        .help(format_args!("write {name}://BUCKET/KEY")));
                }
                Ok(Self::Bucket { cloud, bucket: bucket.to_owned(), key: String::new() }.join(key))
            }
            "http" | "https" => Url::parse(text).map(Self::Http).map_err(invalid),
            _ => Err(error!("rhain cannot reach {scheme}:// URIs")
                .help("use a path, file://, s3://, gs://, az:// or https://")),
        }
    }

    /// Like `parse`, with a relative path taken from `folder`. For paths written in a file, pass its `parent`.
    pub fn resolve(text: &str, folder: impl Into<Uri>) -> Result<Self> {
        Ok(match Self::parse(text)? {
            Self::Local(path) if path.is_relative() => folder.into().join(text),
            absolute => absolute,
        })
    }

    /// The place at the relative path `below`.
    pub fn join(&self, below: &str) -> Self {
        match self {
            _ if below.is_empty() => self.clone(),
            Self::Local(path) if path == Path::new(".") => Self::Local(below.into()),
            Self::Local(path) => Self::Local(path.join(below)),
            Self::Bucket { cloud, bucket, key } => {
                Self::Bucket { cloud: *cloud, bucket: bucket.clone(), key: walk(key, below) }
            }
            Self::Http(url) => {
                let mut joined = url.clone();
                joined.set_path(&walk(url.path(), &below.replace('%', "%25")));
                Self::Http(joined)
            }
        }
    }

    /// The folder or prefix that holds this.
    pub fn parent(&self) -> Self {
        match self {
            Self::Local(path) => files::folder_of(path).into(),
            _ => self.join(".."),
        }
    }

    /// The last part of the path.
    pub fn name(&self) -> &str {
        match self {
            Self::Local(path) => path.file_name().and_then(|name| name.to_str()),
            Self::Bucket { key, .. } => key.rsplit('/').next(),
            Self::Http(url) => url.path().trim_end_matches('/').rsplit('/').next(),
        }
        .unwrap_or_default()
    }

    /// What follows the name's last dot, in lower case. Empty if there is none.
    pub fn suffix(&self) -> String {
        self.name().rsplit_once('.').map(|(_, suffix)| suffix.to_lowercase()).unwrap_or_default()
    }

    /// Whether its name says that it is a store, and not a file.
    pub fn is_named_as_store(&self) -> bool {
        ["zarr", "icechunk"].contains(&self.suffix().as_str())
    }

    /// Whether it has a wildcard. A web address never does.
    pub fn is_glob(&self) -> bool {
        !matches!(self, Self::Http(_)) && has_wildcard(&self.to_string())
    }

    pub fn as_path(&self) -> Option<&Path> {
        if let Self::Local(path) = self { Some(path) } else { None }
    }

    /// The same place, from any working directory.
    pub fn absolute(&self) -> Result<Self> {
        Ok(self.as_path().map(std::path::absolute).transpose()?.map_or_else(|| self.clone(), Self::Local))
    }

    /// One name for a place, whatever links lead to it.
    pub fn real(&self) -> Self {
        self.as_path().and_then(|path| real_path(path).ok()).map_or_else(|| self.clone(), Self::Local)
    }

    /// Whether this real place is the local `folder`, or lies in it.
    pub fn is_within(&self, folder: &Path) -> bool {
        self.as_path().zip(real_path(folder).ok()).is_some_and(|(path, folder)| path.starts_with(folder))
    }

    pub fn check_granted(&self, grants: &Grants, access: Access) -> Result<()> {
        match self {
            Self::Local(path) => grants.check_path(access, path),
            _ if grants.is_unlimited() => Ok(()),
            Self::Http(url) => grants.check_url(access, url),
            Self::Bucket { .. } => grants.check_url(access, &parse_url(&self.to_string())?),
        }
    }

    /// The whole text, secrets included, which `parse` reads back. Never for a message.
    pub fn unredacted(&self) -> String {
        if let Self::Http(url) = self { url.to_string() } else { self.to_string() }
    }
}

/// The slash-separated path that `steps` leads to from `start`.
fn walk(start: &str, steps: &str) -> String {
    let mut parts = Vec::new();
    for part in start.split('/').chain(steps.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    parts.join("/")
}

impl From<&Path> for Uri {
    fn from(path: &Path) -> Self {
        Self::Local(path.to_owned())
    }
}

impl From<PathBuf> for Uri {
    fn from(path: PathBuf) -> Self {
        Self::Local(path)
    }
}

impl From<&Uri> for Uri {
    fn from(uri: &Uri) -> Self {
        uri.clone()
    }
}

impl fmt::Display for Uri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => path.display().fmt(f),
            Self::Bucket { cloud, bucket, key } => write!(f, "{}://{bucket}/{key}", SCHEMES[*cloud as usize].0),
            Self::Http(url) => write!(f, "{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPath]),
        }
    }
}

impl fmt::Debug for Uri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relative_paths_start_from_the_folder() {
        for (folder, text, meaning) in [
            ("runs/a", "../masks/m.nc", "runs/a/../masks/m.nc"),
            ("runs/a", "/data/m.nc", "/data/m.nc"),
            ("runs/a", "file:///data/my%20m?.nc", "/data/my m?.nc"),
            ("s3://bucket/runs/a/", "../m?.nc", "s3://bucket/runs/m?.nc"),
            ("https://example.org/runs", "a b.nc", "https://example.org/runs/a%20b.nc"),
            ("runs/a", "S3://bucket/m.nc", "s3://bucket/m.nc"),
        ] {
            assert_eq!(Uri::resolve(text, Uri::parse(folder).unwrap()).unwrap().to_string(), meaning);
        }
    }

    #[test]
    fn secrets_are_not_shown() {
        let uri = Uri::parse("https://me:hunter2@example.org:8443/a.NC4?token=hunter2").unwrap();
        assert_eq!(format!("{uri} {uri:?}"), "https://example.org:8443/a.NC4 https://example.org:8443/a.NC4");
        assert_eq!(uri.suffix(), "nc4");
        for text in ["s3://key:hunter2@bucket/a", "ftp://me:hunter2@example.org/a", "http://me:hunter2@/"] {
            assert!(!Uri::parse(text).unwrap_err().render(false).contains("hunter2"));
        }
    }
}
