//! A published store's objects, as they are on disk. A writer swaps whole files, so one that is open never changes.

use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::path::Path;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;

use super::Answer;
use crate::base::grants::{Access, Grants};
use crate::base::{ErrorKind, Result, error};
use crate::datasets::Instance;
use crate::io::appender::consolidated_root;
use crate::io::zarr::control::Intent;
use crate::io::{self, Reach, Uri, repository};
use crate::server::Shared;
use crate::server::failure::Failure;
use crate::server::request::{Names, text_of};

enum Content {
    File(File),
    Bytes(Bytes),
}

/// From the last commit. A client cannot list a store, so the root comes with a consolidated copy.
fn in_repository(root: &Path, key: &str) -> Result<Option<Bytes>> {
    // Virtual chunks may point at any file, which is not the server's to show.
    let reach = Reach::new(Grants::default().allow_read(&root.to_string_lossy())?);
    let Some(hierarchy) = io::hierarchy_at(&root.into(), &reach)? else { return Ok(None) };
    if key == "zarr.json" { Ok(consolidated_root(&hierarchy)?.map(Bytes::from)) } else { hierarchy.store.get(key) }
}

/// Its size, and the version by which a reader tells that the store has been replaced.
fn describe(content: &Content) -> Result<(u64, String)> {
    Ok(match content {
        Content::File(file) => file.metadata().map(|found| (found.len(), io::storage::version_of(&found).0))?,
        Content::Bytes(bytes) => (bytes.len() as u64, format!("{:x}-{:x}", bytes.len(), libdeflater::crc32(bytes))),
    })
}

fn open(instance: &Instance, id: &str, key: &str) -> Result<Content> {
    let id = id.strip_suffix(".zarr").filter(|_| instance.published_store(id).is_err()).unwrap_or(id);
    let published = instance.published_store(id)?;
    let root = published.canonicalize()?;
    let absent = || error!("`{id}` has no such key").of_kind(ErrorKind::Absent);
    // That leaves out `..` and the store's control files.
    if key.split('/').any(|part| part.is_empty() || part.starts_with('.')) {
        return Err(absent());
    }
    if Uri::from(published).suffix() == repository::SUFFIX {
        return in_repository(&root, key)?.map(Content::Bytes).ok_or_else(absent);
    }
    let store = Reach::default().store(&root.as_path().into(), Access::Read)?;
    // To a client, a chunk that is away for a moment would be one that is all fill.
    let settled = || match Intent::read(&*store)? {
        Some(intent) if intent.replaces_values() => Err(error!("`{id}` is being rewritten").of_kind(ErrorKind::Busy)),
        _ => Ok(()),
    };
    let find = || {
        settled()?;
        let path = root.join(key).canonicalize().ok().filter(|path| path.starts_with(&root) && path.is_file());
        let file = path.map(File::open).transpose();
        settled().and_then(|()| Ok(file?))
    };
    instance.between_writes(id, find)?.map(Content::File).ok_or_else(absent)
}

pub async fn object(
    State(service): Shared,
    Names((id, key)): Names<(String, String)>,
    headers: HeaderMap,
) -> Answer<Response> {
    let media_type = if key.ends_with(".json") { "application/json" } else { "application/octet-stream" };
    let content = service.read(move |instance| open(instance, &id, &key)).await?;
    let (size, version) = describe(&content)?;
    let tag = format!("\"{version}\"");
    // HTTP lets a server send everything when a header is malformed, names several ranges, or has a condition.
    let asked = text_of(&headers, header::RANGE).and_then(|text| http_range_header::parse_range_header(text).ok());
    let asked = asked.filter(|ranges| ranges.len() == 1 && !headers.contains_key(header::IF_RANGE));
    let (status, start, length) = match asked.map(|ranges| ranges.validate(size)).as_ref().map(Result::as_deref) {
        Some(Ok([range])) => (StatusCode::PARTIAL_CONTENT, *range.start(), range.end() + 1 - range.start()),
        Some(Err(_)) => {
            let failure = Failure::new(
                StatusCode::RANGE_NOT_SATISFIABLE,
                "RangeNotSatisfiable",
                format_args!("the object has {size} bytes"),
            );
            return Ok(([(header::CONTENT_RANGE, format!("bytes */{size}"))], failure).into_response());
        }
        _ => (StatusCode::OK, 0, size),
    };
    let body = match content {
        Content::Bytes(bytes) => Body::from(bytes.slice(start as usize..(start + length) as usize)),
        Content::File(mut file) => {
            file.seek(SeekFrom::Start(start))?;
            Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(file).take(length), 1 << 18))
        }
    };
    let range = (status == StatusCode::PARTIAL_CONTENT)
        .then(|| [(header::CONTENT_RANGE, format!("bytes {start}-{}/{size}", start + length - 1))]);
    let fixed = [(header::CONTENT_TYPE, media_type), (header::ACCEPT_RANGES, "bytes")];
    Ok((status, fixed, [(header::CONTENT_LENGTH, length)], [(header::ETAG, tag)], range, body).into_response())
}
