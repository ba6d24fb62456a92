//! Many ranges of a file in one request. Most web servers take that, and object stores do not.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, TryStreamExt};
use object_store::client::{HttpRequest, HttpResponse};
use parking_lot::Mutex;
use reqwest::{StatusCode, header};
use tokio::sync::OnceCell;
use url::Url;

use super::Stat;
use super::route::Route;
use crate::base::forks::PerProcess;

/// Fewer are not worth the risk that the server does not take them.
const FEWEST: usize = 4;
/// Apache takes 200, and a header of 8 kB.
pub const MOST: usize = 128;
/// For the boundary and headers of one part.
const LONGEST_HEAD: u64 = 1024;

#[derive(Clone)]
pub struct Multirange {
    route: Route,
    url: Url,
    /// What the first such request to this server showed.
    is_taken: Arc<OnceCell<bool>>,
}

/// The parts of a `multipart/byteranges` body, if they are just the `ranges` of a file of `size` bytes. Each is read into
/// memory of its own, so that none keeps the others there.
async fn parts(mut body: impl AsyncBufRead + Unpin, ranges: &[Range<u64>], size: u64) -> Option<Arc<[Bytes]>> {
    let mut parts = Vec::new();
    for range in ranges {
        let mut head = String::new();
        let mut rest = (&mut body).take(LONGEST_HEAD);
        while !head.ends_with("\r\n\r\n") {
            rest.read_line(&mut head).await.ok().filter(|length| *length > 0)?;
        }
        let expected = format!("content-range: bytes {}-{}/{size}", range.start, range.end - 1);
        head.lines().find(|line| line.eq_ignore_ascii_case(&expected))?;
        let length = (range.end - range.start) as usize;
        let mut part = Vec::with_capacity(length);
        while part.len() < length {
            let at_hand = body.fill_buf().await.ok().filter(|bytes| !bytes.is_empty())?;
            let taken = at_hand.len().min(length - part.len());
            part.extend_from_slice(&at_hand[..taken]);
            body.consume_unpin(taken);
        }
        let mut boundary = [0; 4];
        body.read_exact(&mut boundary).await.ok().filter(|()| boundary == *b"\r\n--")?;
        parts.push(Bytes::from(part));
    }
    // The connection serves again only if all of the reply is read.
    body.take(LONGEST_HEAD).read_to_end(&mut Vec::new()).await.ok()?;
    Some(parts.into())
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

    pub fn is_worth_asking_for(&self, ranges: usize) -> bool {
        self.is_taken.get().copied().unwrap_or(ranges >= FEWEST)
    }

    async fn ask(&self, ranges: &[Range<u64>], expected: &Stat) -> Option<Arc<[Bytes]>> {
        let list = Vec::from_iter(ranges.iter().map(|range| format!("{}-{}", range.start, range.end - 1)));
        let mut request = HttpRequest::new(Vec::new().into());
        *request.uri_mut() = self.url.as_str().parse().ok()?;
        request.headers_mut().insert(header::RANGE, format!("bytes={}", list.join(",")).parse().ok()?);
        // Any other reply may be the whole file, and is dropped unread.
        let reply = self.route.send(request).await.ok().filter(|reply| is_of(reply, expected))?;
        let body = reply.into_body().bytes_stream().map_err(std::io::Error::other).into_async_read();
        parts(body, ranges, expected.size).await
    }

    /// `None` if they must be asked for one by one, which also tells any failure.
    pub async fn get(&self, ranges: &[Range<u64>], expected: &Stat) -> Option<Arc<[Bytes]>> {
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
        let parts = |body: &[u8], ranges: &[Range<u64>], size| futures::executor::block_on(parts(body, ranges, size));
        let body = Bytes::from(part("0-3", "\r\n\r\n") + &part("6-7", "xy") + "\r\n--b--\r\n");
        assert_eq!(*parts(&body, &[0..4, 6..8], 9).unwrap(), ["\r\n\r\n", "xy"]);
        for (ranges, size) in [([0..4, 6..8], 10), ([0..4, 5..7], 9), ([6..8, 0..4], 9)] {
            assert_eq!(parts(&body, &ranges, size), None);
        }
        assert_eq!(parts(&body.slice(..body.len() - 10), &[0..4, 6..8], 9), None);
    }
}
