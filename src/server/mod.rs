//! An instance over HTTP. No script runs in this process: each runs in a child, as a job.

mod clock;
mod failure;
mod guard;
mod jobs;
mod listen;
mod maps;
mod origins;
mod records;
mod request;
mod routes;

use std::net::SocketAddr;
use std::sync::Arc;

pub use jobs::{Launch, work};
pub use records::remove_dataset;

use self::failure::Failure;
use self::jobs::Jobs;
use crate::base::{Result, pool};
use crate::datasets::Instance;

pub const TOKEN_VARIABLE: &str = "RHAIN_TOKEN";
/// The server's own files, below `data_dir`.
const FOLDER: &str = ".service";
/// Requests that read stores at once. Others wait their turn.
const MOST_READERS: usize = 32;

pub struct Settings {
    pub address: SocketAddr,
    pub token: Option<String>,
    pub public_url: Option<url::Url>,
    pub workers: usize,
    pub queue: usize,
    pub launch: Launch,
}

struct Service {
    instance: Arc<Instance>,
    jobs: Arc<Jobs>,
    token: Option<String>,
    public_url: Option<url::Url>,
}

type Shared = axum::extract::State<Arc<Service>>;

impl Service {
    /// Does `work`, which reads files, off the threads that serve connections.
    async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Instance) -> Result<T> + Send + 'static,
    ) -> Result<T, Failure> {
        let instance = self.instance.clone();
        let outcome = tokio::task::spawn_blocking(move || pool::guarded(|| work(&instance))).await;
        Ok(outcome.map_err(crate::base::Error::new)??)
    }
}

/// Serves until SIGTERM or Ctrl-C.
pub fn serve(instance: Arc<Instance>, settings: Settings) -> Result<()> {
    instance.start_serving();
    let runtime =
        tokio::runtime::Builder::new_multi_thread().max_blocking_threads(MOST_READERS).enable_all().build()?;
    let served = runtime.block_on(async {
        let listener = listen::Listener::bind(settings.address).await?;
        let Settings { token, public_url, workers, queue, launch, .. } = settings;
        let jobs = Jobs::open(instance.data_dir.join(FOLDER), launch, workers, queue)?;
        let base = public_url
            .as_ref()
            .map_or_else(|| listener.url(), |url| Ok(url.as_str().trim_end_matches('/').to_owned()))?;
        for schedule in instance.schedules.iter().filter(|_| !instance.read_only) {
            tokio::spawn(clock::keep(schedule.clone(), jobs.clone(), base.clone()));
        }
        let router = routes::all(Arc::new(Service { instance, jobs: jobs.clone(), token, public_url }));
        listener.serve(router, jobs.close()).await
    });
    runtime.shutdown_background();
    served
}
