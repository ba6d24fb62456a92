//! Many ranges of a file in one request. Most web servers take that, and object stores do not.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt;
use object_store::client::{HttpRequest, HttpResponse};
use parking_lot::Mutex;
use reqwest::{StatusCode, header};
use tokio::sync::OnceCell;
use url::Url;

use super::Stat;
use super::route::Route;
use crate::base::forks::PerProcess;

/// Fewer are not worth the risk that the server does not take them.
pub const FEWEST: usize = 4;
/// Apache takes 200, and a header of 8 kB.
pub const MOST: usize = 128;
/// For the boundary and headers of one part.
const LONGEST_HEAD: usize = 1024;

#[derive(Clone)]
pub struct Multirange {
    route: Route,
    url: Url,
    /// What the first such request to this server showed.
    is_taken: Arc<OnceCell<bool>>,
}

/// The parts of a `multipart/byteranges` body, if they are just the `ranges` of a file of `size` bytes.
fn parts(body: &Bytes, ranges: &[Range<u64>], size: u64) -> Option<Vec<Bytes>> {
    let mut at = 0;
    let mut next = |range: &Range<u64>| {
        let rest = body.get(at..)?;
        let length = rest.windows(4).take(LONGEST_HEAD).position(|four| four == b"\r\n\r\n")?;
        let expected = format!("content-range: bytes {}-{}/{size}", range.start, range.end - 1);
        str::from_utf8(&rest[..length]).ok()?.lines().find(|line| line.eq_ignore_ascii_case(&expected))?;
        let start = at + length + 4;
        at = start + (range.end - range.start) as usize;
        body.get(at..)?.starts_with(b"\r\n--").then(|| body.slice(start..at))
    };
    ranges.iter().map(&mut next).collect()
}

fn is_of(reply: &HttpResponse, expected: &Stat) -> bool {
    let text = |name| reply.headers().get(name).and_then(|value| value.to_str().ok());
    reply.status() == StatusCode::PARTIAL_CONTENT
        && text(header::CONTENT_TYPE).is_some_and(|kind| kind.starts_with("multipart/byteranges"))
        && text(header::ETAG) == Some(expected.version.0.as_str())
}

impl Multirange {
    pub fn new(route: Route, url: Url) -> Self {
        static SERVERS: PerProcess<Mutex<HashMap<url::Origin, Arc<OnceCell<bool>>>>> = PerProcess::new();
        let is_taken = SERVERS.get(Mutex::default).lock().entry(url.origin()).or_default().clone();
        Self { route, url, is_taken }
    }

    pub fn may_be_taken(&self) -> bool {
        self.is_taken.get() != Some(&false)
    }

    async fn ask(&self, ranges: &[Range<u64>], expected: &Stat) -> Option<Vec<Bytes>> {
        let list = Vec::from_iter(ranges.iter().map(|range| format!("{}-{}", range.start, range.end - 1)));
        let mut request = HttpRequest::new(Vec::new().into());
        *request.uri_mut() = self.url.as_str().parse().ok()?;
        request.headers_mut().insert(header::RANGE, format!("bytes={}", list.join(",")).parse().ok()?);
        // Any other reply may be the whole file, and is dropped unread.
        let reply = self.route.send(request).await.ok().filter(|reply| is_of(reply, expected))?;
        let wanted: usize = ranges.iter().map(|range| (range.end - range.start) as usize).sum();
        let most = wanted + (ranges.len() + 1) * LONGEST_HEAD;
        let mut body = Vec::with_capacity(wanted + ranges.len() * 200);
        let mut pieces = reply.into_body().bytes_stream();
        while let Some(piece) = pieces.next().await {
            body.extend_from_slice(&piece.ok().filter(|piece| body.len() + piece.len() <= most)?);
        }
        parts(&body.into(), ranges, expected.size)
    }

    /// `None` if they must be asked for one by one, which also tells any failure.
    pub async fn get(&self, ranges: &[Range<u64>], expected: &Stat) -> Option<Vec<Bytes>> {
        let mut first = None;
        let try_out = async || {
            first = self.ask(ranges, expected).await;
            first.is_some()
        };
        match *self.is_taken.get_or_init(try_out).await {
            true if first.is_none() => self.ask(ranges, expected).await,
            _ => first,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_ranges_that_were_asked_for_are_taken() {
        let part = |range: &str, bytes: &str| {
            format!("\r\n--b\r\nContent-Type: a/b\r\nContent-Range: bytes {range}/9\r\n\r\n{bytes}")
        };
        let body = Bytes::from(part("0-3", "\r\n\r\n") + &part("6-7", "xy") + "\r\n--b--\r\n");
        assert_eq!(parts(&body, &[0..4, 6..8], 9).unwrap(), ["\r\n\r\n", "xy"]);
        for (ranges, size) in [([0..4, 6..8], 10), ([0..4, 5..7], 9), ([6..8, 0..4], 9)] {
            assert_eq!(parts(&body, &ranges, size), None);
        }
        assert_eq!(parts(&body.slice(..body.len() - 10), &[0..4, 6..8], 9), None);
    }
}
