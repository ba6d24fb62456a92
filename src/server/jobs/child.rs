//! Starting, hearing and stopping the process that does a job.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use axum::http::StatusCode;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use super::record::Progress;
use super::task::{Done, Message};
use crate::base::log;
use crate::base::unix;
use crate::server::TOKEN_VARIABLE;
use crate::server::failure::Failure;

/// How long a child that is asked to stop has to finish a commit. A kill after that loses nothing.
const GRACE: Duration = Duration::from_secs(3);

pub struct Launch {
    pub program: PathBuf,
    /// The job's folder follows these.
    pub arguments: Vec<OsString>,
    pub time: Duration,
}

async fn each_line(pipe: Option<impl AsyncRead + Unpin>, mut take: impl FnMut(String)) {
    let Some(mut lines) = pipe.map(|pipe| BufReader::new(pipe).split(b'\n')) else { return };
    while let Ok(Some(line)) = lines.next_segment().await {
        take(String::from_utf8_lossy(&line).into_owned());
    }
}

impl Launch {
    /// `too_long` is the status for a job that runs out of time.
    pub(super) async fn run(
        &self,
        folder: &Path,
        stop: &CancellationToken,
        too_long: StatusCode,
        progress: impl Fn(Progress),
    ) -> Result<Done, Failure> {
        let mut command = Command::new(&self.program);
        // In a group of its own, a Ctrl-C for the server does not count as the job's failure.
        command.args(&self.arguments).arg(folder).env_remove(TOKEN_VARIABLE).kill_on_drop(true);
        // The server logs what its child says, in its own form.
        command.env("RHAIN_LOG_FORMAT", "text");
        unix::in_own_group(command.as_std_mut());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let stdin = child.stdin.take();
        let stdout = child.stdout.take();
        let stderr = child.stderr.take();
        let mut outcome = None;
        let mut last_words = String::new();
        let mut is_late = false;
        let name = folder.file_name().unwrap_or_default().display();
        let hear = each_line(stdout, |line| match serde_json::from_str(&line) {
            Ok(Message::Progress(so_far)) => progress(so_far),
            Ok(Message::Finished(finished)) => outcome = Some(finished),
            Err(_) => {}
        });
        let relay = each_line(stderr, |line| {
            log::line(format_args!("job {name}: {line}"));
            last_words = line;
        });
        let watch = async {
            is_late = tokio::time::timeout(self.time, stop.cancelled()).await.is_err();
            drop(stdin);
            tokio::time::sleep(GRACE).await;
        };
        tokio::select! {
            _ = async { tokio::join!(hear, relay) } => {}
            () = watch => child.start_kill()?,
        }
        let ended = child.wait().await?;
        // A service manager signals all of the service's processes, and the server may be the last to hear.
        if unix::was_terminated(ended) {
            drop(tokio::time::timeout(GRACE, stop.cancelled()).await);
        }
        match outcome {
            Some(Ok(done)) => Ok(done),
            _ if is_late => {
                let message = format!("stopped at the time limit of {:?}; allow more with --job-timeout", self.time);
                Err(Failure::new(too_long, "LimitExceeded", message))
            }
            Some(Err(failure)) => Err(failure),
            None => {
                let message = format!("the job's process ended early ({ended}) {last_words}");
                Err(Failure::new(StatusCode::INTERNAL_SERVER_ERROR, "Aborted", message.trim_end()))
            }
        }
    }
}
