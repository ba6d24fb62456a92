//! What a script may reach. Paths are judged by where they really lead, after links and `..`.

use std::io::ErrorKind::NotFound;
use std::path::{Component, Path, PathBuf};

use glob::{MatchOptions, Pattern};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Error, ErrorKind, Result, error};

/// Whether a grant is for reading or for writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    Read,
    Write,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "Written", try_from = "Written")]
enum Place {
    /// A file, or a folder and all below it.
    Tree(PathBuf),
    /// What a glob matches, and all below that.
    Glob(Pattern),
    /// A remote object, or a prefix and all below it. The path may be a glob.
    Remote(Url),
}

/// A place as it goes to a worker. A URL's password and query decide nothing, and may be secrets.
#[derive(Serialize, Deserialize)]
enum Written {
    Tree(PathBuf),
    Glob(String),
    Remote(String),
}

impl From<Place> for Written {
    fn from(place: Place) -> Self {
        match place {
            Place::Tree(path) => Self::Tree(path),
            Place::Glob(pattern) => Self::Glob(pattern.as_str().to_owned()),
            Place::Remote(url) => Self::Remote(bare_url(&url)),
        }
    }
}

impl TryFrom<Written> for Place {
    type Error = Error;

    fn try_from(written: Written) -> Result<Self> {
        match written {
            Written::Tree(path) => Ok(Self::Tree(path)),
            Written::Glob(text) => Pattern::new(&text).map(Self::Glob).map_err(Error::new),
            Written::Remote(text) => Url::parse(&text).map(Self::Remote).map_err(Error::new),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Grant {
    access: Access,
    place: Place,
    /// Whether it also covers what has a name that starts with a dot, below the place.
    hidden_too: bool,
}

impl Place {
    fn parse(text: &str) -> Result<Self> {
        let path = match parse_url(text).ok().filter(|_| text.contains("://")) {
            Some(url) if url.scheme() != "file" => return Ok(Self::Remote(url)),
            Some(url) => url.to_file_path().map_err(|()| error!("{text} is not a local path"))?,
            None => PathBuf::from(text),
        };
        let is_pattern = |part: &Component| has_wildcard(&part.as_os_str().to_string_lossy());
        let fixed: PathBuf = path.components().take_while(|part| !is_pattern(part)).collect();
        let wild: PathBuf = path.components().skip_while(|part| !is_pattern(part)).collect();
        if wild.as_os_str().is_empty() || path.exists() {
            return real_path(&path).map(Self::Tree);
        }
        let fixed = Pattern::escape(&real_path(&fixed)?.to_string_lossy());
        let pattern = Pattern::new(&Path::new(&fixed).join(wild).to_string_lossy());
        pattern.map(Self::Glob).map_err(|cause| error!("{text}: {cause}"))
    }

    fn is_glob(&self) -> bool {
        match self {
            Self::Tree(_) => false,
            Self::Glob(_) => true,
            Self::Remote(url) => url.path().contains(['*', '[']) || url.path().contains("%3F"),
        }
    }
}

impl Grant {
    /// Whether it covers `path`, given what tells its own place among the folders above that.
    fn covers(&self, path: &Path, is_place: impl Fn(&Path) -> bool) -> bool {
        let is_hidden = |part: Component| part.as_os_str().as_encoded_bytes().starts_with(b".");
        let below = path.ancestors().find(|above| is_place(above)).and_then(|above| path.strip_prefix(above).ok());
        below.is_some_and(|below| self.hidden_too || !below.components().any(is_hidden))
    }
}

/// The files, hosts and environment variables that a script may use. The default is none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Grants {
    everything: bool,
    places: Vec<Grant>,
    hosts: Vec<String>,
    /// Workers run no script that could ask for one.
    #[serde(skip)]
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

    pub fn allow(mut self, access: Access, place: &str) -> Result<Self> {
        self.places.push(Grant { access, place: Place::parse(place)?, hidden_too: true });
        Ok(self)
    }

    /// Also allows the place that a text from the command line names, hidden files aside. A glob is only for reading.
    /// The text may be no path at all, as in `--arg sep=/`, so the root grants nothing.
    pub fn allow_typed(mut self, access: Access, text: &str) -> Self {
        let is_root = |place: &Place| matches!(place, Place::Tree(root) if root.parent().is_none());
        let place = Place::parse(text).ok().filter(|place| !text.is_empty() && !is_root(place));
        let place = place.filter(|place| access == Access::Read || !place.is_glob());
        self.places.extend(place.map(|place| Grant { access, place, hidden_too: false }));
        self
    }

    /// Also allows a folder, except what has a name that starts with a dot.
    pub fn allow_visible(mut self, access: Access, folder: &Path) -> Result<Self> {
        self.places.push(Grant { access, place: Place::Tree(real_path(folder)?), hidden_too: false });
        Ok(self)
    }

    /// Only the places that are globs.
    pub fn globs(&self) -> Self {
        Self { places: self.places.iter().filter(|grant| grant.place.is_glob()).cloned().collect(), ..Self::default() }
    }

    /// Whether a grant is for `place` itself, and not for a folder or glob that holds it.
    pub fn names(&self, access: Access, place: &str) -> bool {
        let Ok(place) = Place::parse(place) else { return false };
        self.places(access).any(|grant| match (&grant.place, &place) {
            (Place::Tree(granted), Place::Tree(asked)) => granted == asked,
            (Place::Remote(granted), Place::Remote(asked)) => granted.as_str().trim_end_matches('/') == asked.as_str(),
            _ => false,
        })
    }

    pub fn is_unlimited(&self) -> bool {
        self.everything
    }

    fn places(&self, access: Access) -> impl Iterator<Item = &Grant> {
        self.places.iter().filter(move |grant| grant.access == access)
    }

    pub fn check_path(&self, access: Access, path: &Path) -> Result<()> {
        if self.everything {
            return Ok(());
        }
        let covers = |real: &Path, grant: &Grant| match &grant.place {
            Place::Tree(root) => grant.covers(real, |above| above == root),
            Place::Glob(pattern) => grant.covers(real, |above| pattern.matches_path_with(above, SHELL_RULES)),
            Place::Remote(_) => false,
        };
        // A path that cannot be followed is refused in the same words, so that nothing is learnt from it.
        match real_path(path) {
            Ok(real) if self.places(access).any(|grant| covers(&real, grant)) => Ok(()),
            _ => Err(refuse(access, &path.display().to_string())),
        }
    }

    /// A URL may be read if it, or its host, was granted, and written only if it was itself.
    pub fn check_url(&self, access: Access, url: &Url) -> Result<()> {
        let covers = |grant: &Grant| {
            let Place::Remote(root) = &grant.place else { return false };
            let same_server = (root.scheme(), root.host(), root.port()) == (url.scheme(), url.host(), url.port());
            let pattern = Pattern::new(&root.path().trim_end_matches('/').replace("%3F", "?")).ok();
            let matches = |above: &Path| {
                above == Path::new("/").join(root.path())
                    || pattern.as_ref().is_some_and(|glob| glob.matches_path_with(above, SHELL_RULES))
            };
            same_server && grant.covers(&Path::new("/").join(url.path()), matches)
        };
        let on_granted_host =
            access == Access::Read && url.scheme().starts_with("http") && self.check_host(url).is_ok();
        if self.everything || on_granted_host || self.places(access).any(covers) {
            return Ok(());
        }
        Err(refuse(access, &bare_url(url)))
    }

    /// Whether requests of any kind may go to the host of `url`.
    pub fn check_host(&self, url: &Url) -> Result<()> {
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

    pub fn check_env(&self, name: &str) -> Result<()> {
        if self.everything || self.variables.iter().any(|granted| granted == name) {
            return Ok(());
        }
        Err(denied(&format!("read the environment variable {name}"), &format!("--allow-env {name}")))
    }
}

const SHELL_RULES: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

pub fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// An S3 key has no query or fragment: these are a wildcard and part of a name.
pub fn parse_url(text: &str) -> Result<Url> {
    let is_web = text.trim().to_lowercase().starts_with("http");
    Url::parse(&if is_web { text.to_owned() } else { text.replace('?', "%3F").replace('#', "%23") }).map_err(Error::new)
}

/// Without the user name and password, which are secrets.
pub fn host_of(url: &Url) -> &str {
    &url[url::Position::BeforeHost..url::Position::AfterPort]
}

fn bare_url(url: &Url) -> String {
    format!("{}://{}{}", url.scheme(), host_of(url), url.path())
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
