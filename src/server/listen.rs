//! Connections, from the first to SIGTERM.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use crate::base::unix::StopSignals;
use crate::base::{Result, error, log};

/// Each may also hold a file, and a process usually gets 1,024 of both together.
const MOST_CONNECTIONS: usize = 400;
/// For a request's head to arrive, on a new connection or an idle one.
const HEAD_TIME: Duration = Duration::from_secs(30);
/// For a client that takes none of its answer.
#[cfg(target_os = "linux")]
const STALL_TIME: Duration = Duration::from_secs(60);
/// For answers that are under way when the server ends.
const LAST_ANSWERS: Duration = Duration::from_secs(3);

pub struct Listener {
    socket: TcpListener,
    stops: StopSignals,
}

impl Listener {
    pub async fn bind(address: SocketAddr) -> Result<Self> {
        let refused = |cause| error!("cannot listen on {address}: {cause}").help("choose another --port or --host");
        Ok(Self { socket: TcpListener::bind(address).await.map_err(refused)?, stops: StopSignals::listen()? })
    }

    pub fn url(&self) -> Result<String> {
        Ok(format!("http://{}", self.socket.local_addr()?))
    }

    /// `closing` runs once no more connections are taken.
    pub async fn serve(mut self, router: Router, closing: impl Future<Output = ()>) -> Result<()> {
        log::line(format_args!("Serving on {0}, with a page at {0}/ui", self.url()?));
        let connections = GracefulShutdown::new();
        let room = Arc::new(Semaphore::new(MOST_CONNECTIONS));
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME);
        loop {
            let next = async { (room.clone().acquire_owned().await, self.socket.accept().await) };
            match tokio::select! {
                next = next => next,
                () = self.stops.next() => break,
            } {
                (place, Ok((stream, _))) => {
                    // A head and a streamed body are two writes, and Nagle's rule would hold back the second.
                    drop(stream.set_nodelay(true));
                    #[cfg(target_os = "linux")]
                    drop(socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(STALL_TIME)));
                    let service = TowerToHyperService::new(router.clone());
                    let connection = connections.watch(http.serve_connection(TokioIo::new(stream), service));
                    tokio::spawn(async move { drop((connection.await, place)) });
                }
                (_, Err(cause)) => {
                    log::warn(error!("cannot take a connection: {cause}"));
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
        drop(self.socket);
        closing.await;
        drop(tokio::time::timeout(LAST_ANSWERS, connections.shutdown()).await);
        Ok(())
    }
}
