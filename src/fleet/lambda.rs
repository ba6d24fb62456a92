//! Units as invocations of a Lambda function.
//!
//! With a status folder on S3 they are asynchronous, and results come through it. Otherwise each waits for its answer.

use std::collections::HashMap;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::driver::{End, Fleet};
use super::mailbox::Mailbox;
use super::pacing::Pacing;
use super::settings;
use crate::base::grants::Grants;
use crate::base::memory::Bytes;
use crate::base::{Result, Within, budget, error, log};
use crate::io::storage::ambient;
use crate::io::storage::http::Request;
use crate::io::storage::{Credentials, Keys};

const LARGEST_ASYNCHRONOUS_PAYLOAD: usize = 250 << 10;
const LARGEST_PAYLOAD: usize = 6_000_000;
/// An asynchronous invocation may wait in Lambda's queue before it starts.
const TIME_IN_QUEUE: Duration = Duration::from_secs(90);

const DEPLOY: &str = "deploy the zip that `make lambda` builds, on the runtime provided.al2023";

pub struct Lambda<'a> {
    settings: &'a settings::Lambda,
    /// One that workers can reach.
    mailbox: Option<&'a Mailbox>,
    url: String,
    region: String,
    /// When each unit that has not ended counts as lost.
    deadlines: HashMap<String, Instant>,
    /// The keys of the units that were too large to send.
    stored: Vec<String>,
    pacing: Pacing,
    is_probed: bool,
    replies: (mpsc::Sender<Reply>, mpsc::Receiver<Reply>),
}

/// For a unit: an end, nothing yet, or a refusal that no other unit would escape.
type Reply = (String, Result<Option<End>>);

/// Whether the service's address is on this machine.
pub fn is_emulated_here() -> bool {
    let endpoint = ambient().ok().and_then(|ambient| url::Url::parse(&ambient.endpoint("LAMBDA")?).ok());
    endpoint.as_ref().is_some_and(crate::io::storage::is_loopback)
}

impl<'a> Lambda<'a> {
    pub fn new(settings: &'a settings::Lambda, mailbox: Option<&'a Mailbox>) -> Result<Self> {
        let region = settings.region.clone().unwrap_or(ambient()?.region.clone());
        let endpoint =
            ambient()?.endpoint("LAMBDA").unwrap_or_else(|| format!("https://lambda.{region}.amazonaws.com"));
        let function = utf8_percent_encode(&settings.function, NON_ALPHANUMERIC)
            .to_string()
            .replace("%2D", "-")
            .replace("%5F", "_");
        let url = format!("{}/2015-03-31/functions/{function}/invocations", endpoint.trim_end_matches('/'));
        let mailbox = mailbox.filter(|mailbox| mailbox.store.is_remote());
        Ok(Self {
            settings,
            mailbox,
            url,
            region,
            deadlines: HashMap::new(),
            stored: Vec::new(),
            pacing: Pacing::default(),
            is_probed: false,
            replies: mpsc::channel(),
        })
    }

    fn payload(&mut self, name: &str, mut unit: Value, secrets: &Value) -> Result<Vec<u8>> {
        unit["result_url"] = self.mailbox.map(|mailbox| mailbox.url_of(name)).into();
        let with_secrets = |mut payload: Value| {
            payload["secrets"] = secrets.clone();
            payload.to_string().into_bytes()
        };
        let whole = with_secrets(unit.clone());
        let key = format!("units/{name}.json");
        match self.mailbox {
            Some(Mailbox { store }) if whole.len() > LARGEST_ASYNCHRONOUS_PAYLOAD => {
                store.put(&key, unit.to_string().into())?;
                let pointer =
                    with_secrets(json!({"mode": unit["mode"], "unit_url": store.uri().join(&key).unredacted()}));
                self.stored.push(key);
                Ok(pointer)
            }
            None if whole.len() > LARGEST_PAYLOAD => {
                Err(error!("a unit of {} is too large to send", Bytes(whole.len()))
                    .help("add --status s3://..., through which large units go"))
            }
            _ => Ok(whole),
        }
    }

    fn request(&self, payload: Vec<u8>, waits: bool, keys: &Keys) -> Result<Request> {
        let mut request = Request::new("POST", &self.url)?
            .header("x-amz-invocation-type", if waits { "RequestResponse" } else { "Event" })?;
        request.is_patient = true;
        request.header("content-type", "application/json")?.body(payload).signed(keys, "lambda", &self.region)
    }

    /// One that asks for no work, and so fails only if the function cannot start.
    fn probe(&self, keys: &Keys) -> Result<Request> {
        self.request(json!({"mode": "probe"}).to_string().into_bytes(), true, keys)
    }

    fn deadline(&self) -> Instant {
        Instant::now() + self.settings.timeout + TIME_IN_QUEUE.min(self.settings.timeout)
    }

    fn in_background(&self, name: String, ask: impl FnOnce() -> Result<Option<End>> + Send + 'static) -> Result<()> {
        let replies = self.replies.0.clone();
        // If the run is over by the time of the reply, nobody waits for it.
        Ok(std::thread::Builder::new().spawn(move || drop(replies.send((name, ask())))).map(drop)?)
    }
}

/// What a failure's body says, after a colon.
fn said(body: &Value) -> String {
    let text = ["errorMessage", "message", "Message", "detail"].iter().find_map(|key| body[key].as_str());
    text.map(|text| format!(": {text}")).unwrap_or_default()
}

/// A function that refuses a payload lists the modes that it knows.
fn check_knows(mode: &str, answer: &Value) -> Result<()> {
    if answer["statusCode"] == 400 && answer["body"].as_str().is_some_and(|known| !known.contains(mode)) {
        return Err(error!("it is an older rhain, which does not know this work").help(DEPLOY));
    }
    Ok(())
}

fn check_starts(probe: &Request, mode: &str) -> Result<()> {
    let Ok(response) = probe.send(&Grants::everything().into()) else { return Ok(()) };
    let body: Value = serde_json::from_slice(&response.body).unwrap_or_default();
    // Lambda answers 502 if the function's zip, network or keys cannot be set up.
    match body["errorType"].as_str().filter(|kind| kind.starts_with("Runtime.")) {
        None if response.status != 502 => check_knows(mode, &body),
        kind => Err(error!("it cannot start ({}){}", kind.unwrap_or("502"), said(&body)).help(DEPLOY)),
    }
}

/// `probe` tells a unit that brought the function down from a function that never ran.
fn invoke(request: &Request, probe: impl FnOnce() -> Result<()>) -> Result<Option<End>> {
    let response = match request.send(&Grants::everything().into()) {
        Ok(response) => response,
        Err(failure) => return Ok(Some(End::Gone(failure.to_string()))),
    };
    let body: Value = serde_json::from_slice(&response.body).unwrap_or_default();
    let said = said(&body);
    match response.status {
        429 => Ok(Some(End::Postponed)),
        500.. => probe().map(|()| Some(End::Gone(format!("Lambda answered {}{said}", response.status)))),
        300.. => Err(error!("Lambda answered {}{said}", response.status)
            .help("check lambda.function, lambda.region and your AWS keys")),
        _ if !body["errorMessage"].is_null() => probe().map(|()| Some(End::Gone(format!("the function failed{said}")))),
        _ if body["statusCode"] == 400 => probe().map(|()| Some(End::Gone("the function refused it".to_owned()))),
        _ => Ok(body.get("format").is_some().then_some(End::Answered(body))),
    }
}

impl Fleet for Lambda<'_> {
    fn room(&self, running: usize) -> usize {
        self.settings.sharing.concurrency.saturating_sub(running).min(self.pacing.room(running))
    }

    fn start(&mut self, units: Vec<(String, Value)>, secrets: &Value) -> Result<usize> {
        let no_keys = || {
            error!("invoking a Lambda function needs AWS keys")
                .help("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE")
        };
        let keys = Credentials::Ambient.keys()?.ok_or_else(no_keys)?;
        let mode: Arc<str> = units.first().and_then(|(_, unit)| unit["mode"].as_str()).unwrap_or_default().into();
        // An asynchronous invocation is accepted even by a function that cannot start.
        if self.mailbox.is_some() && !std::mem::replace(&mut self.is_probed, true) {
            let (probe, mode) = (self.probe(&keys)?, mode.clone());
            self.in_background(String::new(), move || check_starts(&probe, &mode).map(|()| None))?;
        }
        let count = units.len();
        for (name, unit) in units {
            let payload = self.payload(&name, unit, secrets)?;
            let request = self.request(payload, self.mailbox.is_none(), &keys)?;
            let (probe, mode) = (self.probe(&keys)?, mode.clone());
            self.deadlines.insert(name.clone(), self.deadline());
            self.in_background(name, move || invoke(&request, || check_starts(&probe, &mode)))?;
        }
        Ok(count)
    }

    fn ended(&mut self) -> Result<Vec<(String, End)>> {
        let late = self.deadlines.iter().filter(|(_, deadline)| Instant::now() > **deadline);
        let mut ended: Vec<(String, End)> =
            late.map(|(name, _)| (name.clone(), End::Gone("no result came in time".to_owned()))).collect();
        for (name, reply) in self.replies.1.try_iter() {
            ended.extend(reply.within(|| format!("the function `{}`", self.settings.function))?.map(|end| (name, end)));
        }
        ended.retain(|(name, _)| self.deadlines.contains_key(name));
        let postponed = ended.iter().filter(|(_, end)| matches!(end, End::Postponed));
        if postponed.filter(|(name, _)| self.deadlines.remove(name).is_some()).count() > 0 {
            let refusal = error!("Lambda throttles the function `{}`", self.settings.function)
                .help("check its reserved concurrency, and the account's quota");
            self.pacing.narrow(self.deadlines.len(), refusal)?;
        }
        Ok(ended)
    }

    fn forget(&mut self, name: &str) {
        if self.deadlines.remove(name).is_none_or(|deadline| Instant::now() > deadline) {
            return;
        }
        self.pacing.widen();
        // At its quota, Lambda keeps asynchronous invocations in a queue. The next of those may only now have started.
        let (deadline, is_queued) = (self.deadline(), self.mailbox.is_some());
        self.deadlines.values_mut().filter(|_| is_queued).for_each(|own| *own = deadline);
    }
}

impl Drop for Lambda<'_> {
    fn drop(&mut self) {
        let Some(Mailbox { store }) = self.mailbox else { return };
        budget::to_the_end(|| self.stored.iter().try_for_each(|key| store.delete(key))).unwrap_or_else(log::warn);
    }
}
