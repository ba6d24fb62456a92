//! Local files: text read within a limit, and outputs that appear whole or not at all.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::grants::real_path;
use super::memory::Bytes;
use super::workspace::Workspace;
use super::{Error, ErrorKind, Result, Source, Within, error, unix};

/// Reads UTF-8 text of at most `limit` bytes, without a byte-order mark.
pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    open_limited(path, limit).and_then(read_rest).within(|| path.display())
}

impl Source {
    /// Reads a UTF-8 file of at most `limit` bytes.
    pub fn read(path: &Path, limit: u64) -> Result<Arc<Self>> {
        Ok(Self::new(path.display().to_string(), read_text(path, limit)?))
    }
}

/// A file or a pipe, of which no more than a limit may be read.
pub struct Limited {
    file: std::io::Take<File>,
    limit: u64,
}

pub fn over_limit(limit: u64) -> Error {
    error!("the file is over the limit of {}", Bytes(limit as usize))
}

pub fn open_limited(path: &Path, limit: u64) -> Result<Limited> {
    let file = File::open(path).map_err(unreadable)?;
    if file.metadata()?.len() > limit {
        return Err(over_limit(limit));
    }
    Ok(Limited { file: file.take(limit + 1), limit })
}

impl Read for Limited {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let length = self.file.read(buffer)?;
        if self.file.limit() == 0 { Err(std::io::Error::other(over_limit(self.limit))) } else { Ok(length) }
    }
}

/// All that is left of `input`, as text.
pub fn read_rest(mut input: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    input.read_to_end(&mut bytes)?;
    text_of(bytes)
}

/// Why a file cannot be opened, in the same words for every command.
pub fn unreadable(cause: std::io::Error) -> Error {
    match cause.kind() {
        std::io::ErrorKind::NotFound => Error::new("there is no such file").of_kind(ErrorKind::Absent),
        _ => cause.into(),
    }
}

/// The text without the byte-order mark that some editors put first.
pub fn text_of(bytes: Vec<u8>) -> Result<String> {
    let text = String::from_utf8(bytes).map_err(|cause| Error::new(cause).help("save it as UTF-8"))?;
    Ok(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text))
}

/// The folder that holds `path`, which is `.` for a bare name.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub fn write_json(path: &Path, value: &impl serde::Serialize) -> Result<()> {
    let text = serde_json::to_vec(value).map_err(Error::new)?;
    write_whole(path, |draft| Ok(draft.file.write_all(&text)?))
}

pub fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || serde_json::from_slice(&std::fs::read(path)?).map_err(Error::new);
    read().within(|| path.display())
}

/// A file that is moved into place would destroy a device or a pipe of that name.
pub fn check_replaceable(path: &Path) -> Result<()> {
    match path.metadata() {
        Ok(found) if found.is_dir() => Err(error!("it is a folder").help("name a file in it")),
        Ok(found) if !found.is_file() => Err(error!("it is a device or a pipe").help("name an ordinary file")),
        _ => Ok(()),
    }
}

/// A file that is being written, out of sight.
pub struct Draft {
    pub file: File,
    pub path: PathBuf,
    _workspace: Workspace,
}

impl Draft {
    pub fn new(workspace: Workspace) -> Result<Self> {
        let path = workspace.path().join("draft");
        Ok(Self { file: File::create_new(&path)?, path, _workspace: workspace })
    }

    /// Lets the disk start on what has been written, so that the sync at the end waits for little.
    pub fn start_saving(&self) {
        unix::start_saving(&self.file);
    }
}

/// Has `write` fill a draft beside `path`, or where it links to, and then moves that into place.
pub fn write_whole<T>(path: &Path, write: impl FnOnce(&mut Draft) -> Result<T>) -> Result<T> {
    let publish = || -> Result<T> {
        check_replaceable(path)?;
        let path = &real_path(path)?;
        let folder = folder_of(path);
        std::fs::create_dir_all(folder)?;
        let mut draft = Draft::new(Workspace::inside(folder)?)?;
        let result = write(&mut draft)?;
        File::open(&draft.path)?.sync_data()?;
        unix::inherit_access(&draft.path, path)?;
        std::fs::rename(&draft.path, path)?;
        Ok(result)
    };
    publish().within(|| format!("cannot write {}", path.display()))
}
