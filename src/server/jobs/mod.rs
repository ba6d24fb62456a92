//! The queue. A job that a client asked for by `respond-async` is kept on disk; any other lasts as long as its request.

mod child;
mod record;
mod task;
mod upload;

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
pub use child::Launch;
use indexmap::IndexMap;
use parking_lot::Mutex;
pub use record::{Record, Status};
use serde_json::{Value, json};
pub use task::{Done, Ingest, Order, Sync, Task, work};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
pub use upload::NewDistricts;

use self::record::{FORMAT, RECORD, RESULT, TASK, now};
use super::failure::Failure;
use super::request::Base;
use crate::base::{Result, Within, bail, error, files, log};

const MOST_FINISHED_KEPT: usize = 1000;
const LONGEST_TITLE: usize = 200;
const LOOK_EVERY: Duration = Duration::from_millis(100);
const RETRY_EVERY: Duration = Duration::from_secs(1);

struct Job {
    record: Mutex<Record>,
    folder: PathBuf,
    stop: CancellationToken,
}

impl Job {
    fn update(&self, change: impl FnOnce(&mut Record)) {
        let mut record = self.record.lock();
        change(&mut record);
        files::write_json(&self.folder.join(RECORD), &*record).unwrap_or_else(log::warn);
    }
}

pub struct Jobs {
    folder: PathBuf,
    launch: Launch,
    workers: Semaphore,
    /// For running jobs and waiting ones together.
    places: Arc<Semaphore>,
    /// One for each dataset, so that its jobs run in the order in which they came.
    lanes: Mutex<HashMap<String, Arc<Semaphore>>>,
    kept: Mutex<IndexMap<String, Arc<Job>>>,
    closing: CancellationToken,
    under_way: TaskTracker,
    _lock: File,
}

fn closing() -> Failure {
    Failure::new(StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailable", "the server is shutting down")
}

fn read_record(folder: &Path) -> Result<Record> {
    let record: Record = files::read_json(&folder.join(RECORD))?;
    if record.format > FORMAT {
        bail!("{} is of a later version of rhain", folder.display());
    }
    Ok(record)
}

impl Jobs {
    /// Takes `folder` for this server alone, and queues the jobs that an earlier one left unfinished.
    pub fn open(folder: PathBuf, launch: Launch, workers: usize, queue: usize) -> Result<Arc<Self>> {
        let prepare = || {
            std::fs::create_dir_all(folder.join("jobs"))?;
            let lock = File::create(folder.join("lock"))?;
            lock.try_lock().map_err(|_| error!("another server is using this instance").help("stop it first"))?;
            drop(std::fs::remove_dir_all(folder.join("requests")));
            std::fs::create_dir_all(folder.join("requests"))?;
            let paths: Vec<PathBuf> = folder.join("jobs").read_dir()?.flatten().map(|entry| entry.path()).collect();
            Ok::<_, crate::base::Error>((lock, paths))
        };
        let (lock, paths) = prepare().within(|| folder.display())?;
        let jobs = Arc::new(Self {
            folder,
            launch,
            workers: Semaphore::new(workers),
            places: Arc::new(Semaphore::new(workers + queue)),
            lanes: Mutex::default(),
            kept: Mutex::default(),
            closing: CancellationToken::new(),
            under_way: TaskTracker::new(),
            _lock: lock,
        });
        let mut found: Vec<(Record, PathBuf)> =
            paths.into_iter().filter_map(|path| Some((read_record(&path).map_err(log::warn).ok()?, path))).collect();
        found.sort_by_key(|(record, _)| record.number);
        for (mut record, folder) in found {
            match record.is_idle() {
                true => {}
                false if record.cancel_requested => record.finish(Status::Cancelled, None),
                false => record.status = Status::Accepted,
            }
            jobs.keep(record, folder, jobs.place().ok());
        }
        Ok(jobs)
    }

    fn place(&self) -> Result<OwnedSemaphorePermit, Failure> {
        let full = |_| Failure::new(StatusCode::TOO_MANY_REQUESTS, "QueueFull", "the queue is full; try again later");
        self.places.clone().try_acquire_owned().map_err(full)
    }

    fn lane(&self, dataset: &str) -> Arc<Semaphore> {
        self.lanes.lock().entry(dataset.to_owned()).or_insert_with(|| Arc::new(Semaphore::new(1))).clone()
    }

    /// Runs a task while its client waits, and gives the result. It stops if the client leaves.
    pub async fn run(self: &Arc<Self>, order: Order) -> Result<(File, Done), Failure> {
        let jobs = self.clone();
        let place = self.place()?;
        let stop = self.closing.child_token();
        let _stop_when_dropped = stop.clone().drop_guard();
        let busy =
            |id| Failure::new(StatusCode::CONFLICT, Failure::BUSY, format_args!("another job is writing `{id}`"));
        let turn =
            order.task.dataset().map(|id| self.lane(id).try_acquire_owned().map_err(|_| busy(id))).transpose()?;
        let work = async move {
            let _place = place;
            let _turn = turn;
            let folder = tempfile::TempDir::with_prefix_in("", jobs.folder.join("requests"))?;
            files::write_json(&folder.path().join(TASK), &order)?;
            let status = order.task.failure_status();
            drop(order);
            let _worker = stop.run_until_cancelled(jobs.workers.acquire()).await.ok_or_else(closing)?;
            match jobs.launch.run(folder.path(), &stop, status, drop).await {
                Ok(done) => Ok((File::open(folder.path().join(RESULT))?, done)),
                Err(_) if stop.is_cancelled() => Err(closing()),
                Err(failure) => Err(failure),
            }
        };
        self.under_way.spawn(work).await.map_err(crate::base::Error::new)?
    }

    /// Queues a task. Once this returns, the job survives the server.
    pub fn submit(self: &Arc<Self>, order: &Order, title: Option<String>) -> Result<Record, Failure> {
        self.add(order, title, Some(self.place()?))
    }

    /// Keeps a task until [`Jobs::start`] queues it.
    pub fn create(self: &Arc<Self>, order: &Order, title: Option<String>) -> Result<Record, Failure> {
        self.add(order, title, None)
    }

    /// Queues a job for the first time or again. One that is under way goes on.
    pub fn start(self: &Arc<Self>, id: &str) -> Result<(), Failure> {
        let job = self.job(id)?;
        let place = self.place()?;
        let mut queued = None;
        job.update(|record| {
            if record.is_idle() {
                (record.status, record.error, record.finished_at) = (Status::Accepted, None, None);
                record.cancel_requested = false;
                queued = Some(record.clone());
            }
        });
        queued.into_iter().zip([place]).for_each(|(record, place)| self.keep(record, job.folder.clone(), Some(place)));
        Ok(())
    }

    fn add(
        self: &Arc<Self>,
        order: &Order,
        title: Option<String>,
        place: Option<OwnedSemaphorePermit>,
    ) -> Result<Record, Failure> {
        let id = uuid::Uuid::new_v4().to_string();
        let folder = self.folder.join("jobs").join(&id);
        let record = Record {
            format: FORMAT,
            number: crate::array::time::Time::now().micros().unsigned_abs(),
            id,
            process: order.task.process_id().to_owned(),
            dataset: order.task.dataset().map(str::to_owned),
            subject: order.task.subject().map(str::to_owned),
            title: title.map(|title| title.chars().take(LONGEST_TITLE).collect()),
            status: if place.is_some() { Status::Accepted } else { Status::Created },
            created_at: now(),
            ..Record::default()
        };
        files::write_json(&folder.join(TASK), order)
            .and_then(|()| files::write_json(&folder.join(RECORD), &record))
            .inspect_err(|_| drop(std::fs::remove_dir_all(&folder)))?;
        self.keep(record.clone(), folder, place);
        self.forget_oldest();
        Ok(record)
    }

    fn keep(self: &Arc<Self>, record: Record, folder: PathBuf, place: Option<OwnedSemaphorePermit>) {
        let id = record.id.clone();
        let is_idle = record.is_idle();
        let lane = record.dataset.as_ref().map(|id| self.lane(id));
        let job = Arc::new(Job { record: Mutex::new(record), folder, stop: self.closing.child_token() });
        self.kept.lock().insert(id, job.clone());
        if is_idle {
            return;
        }
        // Asking for the turn here, and not in the task, fixes the order.
        let mut turn = Box::pin(futures::future::maybe_done(futures::future::OptionFuture::from(
            lane.map(Semaphore::acquire_owned),
        )));
        futures::FutureExt::now_or_never(turn.as_mut());
        let jobs = self.clone();
        self.under_way.spawn(async move {
            let outcome = match job.stop.run_until_cancelled(turn.as_mut()).await {
                Some(()) => jobs.attempts(&job).await,
                None => Err(closing()),
            };
            drop((turn, place));
            job.update(|record| match outcome {
                Ok(()) => record.finish(Status::Successful, None),
                Err(_) if record.cancel_requested => record.finish(Status::Cancelled, None),
                Err(_) if jobs.closing.is_cancelled() => record.status = Status::Accepted,
                Err(failure) => record.finish(Status::Failed, Some(failure)),
            });
        });
    }

    /// Runs a job, and again while another program writes its store.
    async fn attempts(&self, job: &Job) -> Result<(), Failure> {
        let start = Instant::now();
        loop {
            let worker = job.stop.run_until_cancelled(self.workers.acquire()).await.ok_or_else(closing)?;
            job.update(|record| {
                (record.status, record.started_at) = (Status::Running, Some(now()));
                record.attempt += 1;
            });
            let progress = |progress| job.record.lock().progress = progress;
            match self.launch.run(&job.folder, &job.stop, StatusCode::CONFLICT, progress).await {
                Err(failure) if failure.code == Failure::BUSY && start.elapsed() < self.launch.time => drop(worker),
                outcome => {
                    let Done { media_type, suffix, notes, outcome } = outcome?;
                    let mut record = job.record.lock();
                    (record.notes, record.outcome) = (notes, outcome);
                    record.file = Some([format!("result.{suffix}"), media_type]);
                    return Ok(());
                }
            }
            job.update(|record| record.status = Status::Retrying);
            job.stop.run_until_cancelled(tokio::time::sleep(RETRY_EVERY)).await;
        }
    }

    fn forget_oldest(&self) {
        let mut kept = self.kept.lock();
        let finished: Vec<String> =
            kept.iter().rev().filter(|(_, job)| job.record.lock().is_idle()).map(|(id, _)| id.clone()).collect();
        for job in finished.iter().skip(MOST_FINISHED_KEPT).filter_map(|id| kept.shift_remove(id)) {
            std::fs::remove_dir_all(&job.folder).within(|| job.folder.display()).unwrap_or_else(log::warn);
        }
    }

    fn job(&self, id: &str) -> Result<Arc<Job>> {
        let absent = || error!("there is no job `{id}`").of_kind(crate::base::ErrorKind::Absent);
        self.kept.lock().get(id).cloned().ok_or_else(absent)
    }

    /// Whether a job that writes `dataset` is under way or waiting.
    pub fn will_write(&self, dataset: &str) -> bool {
        self.lanes.lock().get(dataset).is_some_and(|lane| lane.available_permits() == 0)
    }

    /// Newest first.
    pub fn records(&self) -> Vec<Record> {
        self.kept.lock().values().rev().map(|job| job.record.lock().clone()).collect()
    }

    pub fn record(&self, id: &str) -> Result<Record> {
        Ok(self.job(id)?.record.lock().clone())
    }

    /// Its record once it is over.
    pub async fn ending(&self, id: &str) -> Option<Record> {
        loop {
            match self.record(id).ok()? {
                record if record.is_idle() => return Some(record),
                _ => tokio::time::sleep(LOOK_EVERY).await,
            }
        }
    }

    pub fn request(&self, id: &str) -> Result<Value> {
        let mut order: Value = files::read_json(&self.job(id)?.folder.join(TASK))?;
        Ok(order["task"]["request"].take())
    }

    /// The file of a job that has succeeded.
    pub fn result(&self, id: &str) -> Result<File> {
        Ok(File::open(self.job(id)?.folder.join(RESULT))?)
    }

    /// A job's record with its request and result. A graph's result is a file, and has a route of its own.
    pub fn detail(&self, id: &str, base: &Base) -> Result<Value> {
        let job = self.job(id)?;
        let record = job.record.lock().clone();
        let has_json = record.status == Status::Successful && !record.is_graph();
        let result = has_json.then(|| files::read_json(&job.folder.join(RESULT)));
        let mut shown = record.shown(base);
        shown["request"] = self.request(id)?;
        shown["result"] = result.transpose()?.unwrap_or_default();
        Ok(shown)
    }

    /// A job that is not under way stays as it is.
    pub fn cancel(&self, id: &str) -> Result<()> {
        let job = self.job(id)?;
        job.update(|record| record.cancel_requested |= !record.is_idle());
        job.stop.cancel();
        Ok(())
    }

    /// Cancels a job, and deletes its record and result.
    pub async fn delete(&self, id: &str) -> Result<()> {
        tokio::task::block_in_place(|| self.cancel(id))?;
        self.ending(id).await;
        let job = self.kept.lock().shift_remove(id);
        job.map_or(Ok(()), |job| std::fs::remove_dir_all(&job.folder).within(|| job.folder.display()))
    }

    /// Stops every child. The next server takes up the jobs that are kept.
    pub async fn close(&self) {
        self.closing.cancel();
        self.under_way.close();
        self.under_way.wait().await;
    }
}

impl Record {
    pub fn is_graph(&self) -> bool {
        self.process == task::GRAPH
    }

    pub fn path(&self) -> String {
        format!("/{}/jobs/{}", if self.dataset.is_some() { "ingestions" } else { "internal" }, self.id)
    }

    pub fn shown(&self, base: &Base) -> Value {
        let mut shown = json!(self);
        shown.as_object_mut().into_iter().for_each(|all| all.retain(|key, _| key != "format" && key != "number"));
        // The store's own time axis says where a job goes on, so there is no cursor to keep.
        shown["cursor"] = Value::Null;
        shown["links"] = json!([base.link("self", &self.path())]);
        shown
    }
}
