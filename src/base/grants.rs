//! What a script may reach. Paths are judged by where they really lead, after links and `..`.

use std::io::ErrorKind::NotFound;
use std::path::{Component, Path, PathBuf};

use glob::{MatchOptions, Pattern};
use url::Url;

use super::{Error, ErrorKind, Result, error};

/// Whether a grant is for reading or for writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

#[derive(Clone, Debug)]
enum Place {
    /// A file, or a folder and all below it.
    Tree { root: PathBuf, hidden_too: bool },
    /// What a glob matches, and all below that.
    Glob(Pattern),
    /// A remote object, or a prefix and all below it. The path may be a glob.
    Remote(Url),
}

/// The files, hosts and environment variables that a script may use. The default is none.
#[derive(Clone, Debug, Default)]
pub struct Grants {
    everything: bool,
    places: Vec<(Access, Place)>,
    hosts: Vec<String>,
    variables: Vec<String>,
}

impl Grants {
    /// No limits, for code that the user typed.
    pub fn everything() -> Self {
        Self { everything: true, ..Self::default() }
    }

    /// Also allows reading a file, a folder, a glob or a URI.
    pub fn allow_read(self, place: &str) -> Result<Self> {
        self.allow(Access::Read, place)
    }

    /// Also allows writing a file, a folder, a glob or a URI.
    pub fn allow_write(self, place: &str) -> Result<Self> {
        self.allow(Access::Write, place)
    }

    /// Also allows requests to `host` or `host:port`. `*.example.org` covers subdomains.
    pub fn allow_net(mut self, host: &str) -> Self {
        self.hosts.push(host.to_lowercase());
        self
    }

    /// Also allows reading an environment variable.
    pub fn allow_env(mut self, name: &str) -> Self {
        self.variables.push(name.to_owned());
        self
    }

    pub(crate) fn allow(mut self, access: Access, place: &str) -> Result<Self> {
        let path = match parse_url(place).ok().filter(|_| place.contains("://")) {
            Some(url) if url.scheme() != "file" => {
                self.places.push((access, Place::Remote(url)));
                return Ok(self);
            }
            Some(url) => url.to_file_path().map_err(|()| error!("{place} is not a local path"))?,
            None => PathBuf::from(place),
        };
        let is_pattern = |part: &Component| part.as_os_str().to_string_lossy().contains(['*', '?', '[']);
        let fixed: PathBuf = path.components().take_while(|part| !is_pattern(part)).collect();
        let wild: PathBuf = path.components().skip_while(|part| !is_pattern(part)).collect();
        if wild.as_os_str().is_empty() || path.exists() {
            self.places.push((access, Place::Tree { root: real_path(&path)?, hidden_too: true }));
        } else {
            let fixed = Pattern::escape(&real_path(&fixed)?.to_string_lossy());
            let pattern = Pattern::new(&Path::new(&fixed).join(wild).to_string_lossy());
            self.places.push((access, Place::Glob(pattern.map_err(|cause| error!("{place}: {cause}"))?)));
        }
        Ok(self)
    }

    /// Also allows the place that a text from the command line names. It may be no path at all, as `/` and `.` are
    /// in `--arg sep=/`, so the root grants nothing, and a folder that holds the working directory no hidden file.
    pub(crate) fn allow_typed(self, access: Access, text: &str) -> Self {
        let more = match (Path::new(text).canonicalize(), Path::new(".").canonicalize()) {
            (Ok(folder), _) if folder.parent().is_none() => return self,
            _ if text.is_empty() => return self,
            (Ok(folder), Ok(here)) if here.starts_with(&folder) => self.clone().allow_visible(access, &folder),
            _ => self.clone().allow(access, text),
        };
        more.unwrap_or(self)
    }

    /// Also allows a folder, except what has a name that starts with a dot.
    pub(crate) fn allow_visible(mut self, access: Access, folder: &Path) -> Result<Self> {
        self.places.push((access, Place::Tree { root: real_path(folder)?, hidden_too: false }));
        Ok(self)
    }

    pub(crate) fn is_unlimited(&self) -> bool {
        self.everything
    }

    fn places(&self, access: Access) -> impl Iterator<Item = &Place> {
        self.places.iter().filter(move |(granted, _)| *granted == access).map(|(_, place)| place)
    }

    pub(crate) fn check_path(&self, access: Access, path: &Path) -> Result<()> {
        if self.everything {
            return Ok(());
        }
        let covers = |real: &Path, place: &Place| match place {
            Place::Tree { root, hidden_too } => real.strip_prefix(root).is_ok_and(|below| {
                *hidden_too || !below.components().any(|part| part.as_os_str().as_encoded_bytes().starts_with(b"."))
            }),
            Place::Glob(pattern) => real.ancestors().any(|path| pattern.matches_path_with(path, SHELL_RULES)),
            Place::Remote(_) => false,
        };
        // A path that cannot be followed is refused in the same words, so that nothing is learnt from it.
        match real_path(path) {
            Ok(real) if self.places(access).any(|place| covers(&real, place)) => Ok(()),
            _ => Err(refuse(access, &path.display().to_string())),
        }
    }

    /// A URL may be read if it, or its host, was granted, and written only if it was itself.
    pub(crate) fn check_url(&self, access: Access, url: &Url) -> Result<()> {
        let covers = |place: &Place| {
            let Place::Remote(root) = place else { return false };
            let same_server = (root.scheme(), root.host(), root.port()) == (url.scheme(), url.host(), url.port());
            let pattern = Pattern::new(&root.path().trim_end_matches('/').replace("%3F", "?")).ok();
            let matches = |above: &Path| {
                above == Path::new(root.path())
                    || pattern.as_ref().is_some_and(|glob| glob.matches_path_with(above, SHELL_RULES))
            };
            same_server && (root.path().is_empty() || Path::new(url.path()).ancestors().any(matches))
        };
        let on_granted_host =
            access == Access::Read && url.scheme().starts_with("http") && self.check_host(url).is_ok();
        if self.everything || on_granted_host || self.places(access).any(covers) {
            return Ok(());
        }
        Err(refuse(access, &format!("{}://{}{}", url.scheme(), host_of(url), url.path())))
    }

    /// Whether requests of any kind may go to the host of `url`.
    pub(crate) fn check_host(&self, url: &Url) -> Result<()> {
        let name = url.host_str().unwrap_or_default();
        let with_port = format!("{name}:{}", url.port_or_known_default().unwrap_or(0));
        let covers = |granted: &String| {
            let subdomain =
                granted.strip_prefix('*').is_some_and(|domain| domain.starts_with('.') && name.ends_with(domain));
            subdomain || granted == name || *granted == with_port
        };
        if self.everything || self.hosts.iter().any(covers) {
            return Ok(());
        }
        Err(denied(&format!("reach {}", host_of(url)), &format!("--allow-net {}", host_of(url))))
    }

    pub(crate) fn check_env(&self, name: &str) -> Result<()> {
        if self.everything || self.variables.iter().any(|granted| granted == name) {
            return Ok(());
        }
        Err(denied(&format!("read the environment variable {name}"), &format!("--allow-env {name}")))
    }
}

const SHELL_RULES: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

/// An S3 key has no query or fragment: these are a wildcard and part of a name.
pub fn parse_url(text: &str) -> Result<Url> {
    let is_web = text.trim().to_lowercase().starts_with("http");
    Url::parse(&if is_web { text.to_owned() } else { text.replace('?', "%3F").replace('#', "%23") }).map_err(Error::new)
}

/// Without the user name and password, which are secrets.
fn host_of(url: &Url) -> &str {
    &url[url::Position::BeforeHost..url::Position::AfterPort]
}

fn refuse(access: Access, place: &str) -> Error {
    let verb = if access == Access::Read { "read" } else { "write" };
    denied(&format!("{verb} {place}"), &format!("--allow-{verb} {place}"))
}

fn denied(action: &str, flag: &str) -> Error {
    error!("the script may not {action}").help(format_args!("if you trust it, pass {flag}")).of_kind(ErrorKind::Denied)
}

/// Where `path` leads, even if its last parts do not exist yet.
pub fn real_path(path: &Path) -> Result<PathBuf> {
    let mut real = PathBuf::new();
    for part in std::env::current_dir()?.join(path).components() {
        if part == Component::ParentDir {
            real.pop();
            continue;
        }
        real.push(part);
        match real.symlink_metadata() {
            // A link that leads nowhere fails here: a write through it could land anywhere.
            Ok(entry) if entry.is_symlink() => real = real.canonicalize()?,
            Err(cause) if cause.kind() != NotFound => return Err(cause.into()),
            _ => {}
        }
    }
    Ok(real)
}
