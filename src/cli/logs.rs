//! The level and the form of what goes to stderr.

use clap::{Args, ValueEnum};
use serde_json::{Map, Value, json};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::firecube::{is_on, variable};
use super::usage;
use crate::array::time::Time;
use crate::base::{Error, Result, log, unix};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Form {
    #[value(alias = "plain")]
    Text,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
enum Least {
    #[value(alias = "critical")]
    Error,
    #[value(alias = "warn")]
    Warning,
    Info,
    Debug,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Logs")]
#[group(id = "logs")]
pub struct Flags {
    /// `json` gives one record on each line [default: text, or that of RHAIN_LOG_FORMAT or FIRECUBE_LOG_FORMAT]
    #[arg(long, global = true, ignore_case = true, value_name = "FORM")]
    log_format: Option<Form>,
    /// The least that is logged [default: info, or that of RHAIN_LOG_LEVEL or FIRECUBE_LOG_LEVEL]
    #[arg(long, global = true, ignore_case = true, value_name = "LEVEL")]
    log_level: Option<Least>,
}

/// The variables for each flag.
const VARIABLES: [[&str; 2]; 2] =
    [["RHAIN_LOG_FORMAT", "FIRECUBE_LOG_FORMAT"], ["RHAIN_LOG_LEVEL", "FIRECUBE_LOG_LEVEL"]];

fn chosen<T: ValueEnum>(flag: Option<T>, names: [&str; 2]) -> Result<Option<T>> {
    let Some((name, word)) =
        names.into_iter().find_map(|name| Some((name, variable(name)?))).filter(|_| flag.is_none())
    else {
        return Ok(flag);
    };
    let words = T::value_variants().iter().filter_map(|it| Some(it.to_possible_value()?.get_name().to_owned()));
    T::from_str(&word, true)
        .map(Some)
        .map_err(|_| usage(format_args!("{name} is `{word}`, and not one of {}", crate::base::listing(words))))
}

struct Stderr {
    form: Form,
    least: Level,
}

#[derive(Default)]
struct Fields(Map<String, Value>);

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.0.insert(field.name().to_owned(), format!("{value:?}").into());
    }

    /// A text beside the message is JSON.
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name().to_owned(), serde_json::from_str(value).unwrap_or_default());
    }
}

impl<S: Subscriber> Layer<S> for Stderr {
    fn enabled(&self, about: &Metadata, _: Context<S>) -> bool {
        about.target() == log::TARGET && *about.level() <= self.least
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let message = fields.0.shift_remove("message").unwrap_or_default();
        let message = message.as_str().unwrap_or_default();
        if self.form == Form::Text {
            if fields.0.is_empty() {
                log::write(message);
            }
            return;
        }
        let (level, prefix) = match *event.metadata().level() {
            Level::ERROR => ("ERROR", "error: "),
            Level::WARN => ("WARNING", "warning: "),
            other => (other.as_str(), ""),
        };
        // These are Firecube's names.
        let mut record = json!({
            "asctime": format!("{}Z", Time::now()),
            "hostname": unix::host_name(),
            "process": std::process::id(),
            "name": log::TARGET,
            "level": level,
            "message": message.strip_prefix(prefix).unwrap_or(message),
        });
        fields.0.into_iter().for_each(|(name, value)| record[name] = value);
        log::write(record);
    }
}

impl Flags {
    /// Call this once, before anything is logged.
    pub fn apply(&self) -> Result<()> {
        let form = chosen(self.log_format, VARIABLES[0])?.unwrap_or(Form::Text);
        let debugs = is_on("FIRECUBE_DEBUG").then_some(Least::Debug);
        let least = match chosen(self.log_level.or(debugs), VARIABLES[1])? {
            Some(Least::Error) => Level::ERROR,
            Some(Least::Warning) => Level::WARN,
            Some(Least::Info) | None => Level::INFO,
            Some(Least::Debug) => Level::DEBUG,
        };
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Stderr { form, least }))
            .map_err(Error::new)?;
        log::use_tracing(form == Form::Json);
        Ok(())
    }
}

/// Only JSON logs have it.
pub fn log_summary(summary: &Value) {
    tracing::info!(target: log::TARGET, summary = summary.to_string().as_str(), "the run has ended");
}
