//! The script functions for periods, and those of a process's `ctx`.

use std::io::{IsTerminal, stderr};
use std::sync::Arc;

use rhai::{Dynamic, FnPtr, Map};

use super::period::Period;
use super::process::{Running, Saving};
use super::trial::{TEST_CONTEXT, Trial};
use crate::array::time::Time;
use crate::base::{Error, ErrorKind, Result, Within, error, log};
use crate::field::Scalar;
use crate::script::convert::peek;
use crate::script::function::{Call, Topic, define, give};
use crate::script::options::option;
use crate::script::{Data, Printer};

/// These need an instance, so their example shows what happens without one.
const ONLY_IN_A_PROCESS: &str =
    r#"let why = ""; try { #{}.open_dataset("rain"); } catch (e) { why = e.message; } why.contains("process") => true"#;

pub const TOPIC: Topic = Topic {
    title: "Datasets and processes",
    functions: &[
        define(
            "period_ids(start, end, type)",
            "The ids of the periods from `start` to `end`, with both. The type is \"hourly\", \"daily\", \"dekadal\", \
             \"weekly\", \"monthly\", \"quarterly\" or \"yearly\".",
            r#"period_ids("2020-12-28", "2021-W01", "weekly") => ["2020-W53", "2021-W01"]"#,
            period_ids,
        ),
        define(
            "period_id | period_start | period_end(when, type)",
            "For the period that holds a time, date or id: its id, its first instant, or the first instant after it.",
            r#"period_end("2024-02-25", "dekadal") => 2024-03-01T00:00:00"#,
            of_period,
        ),
        define(
            "open_dataset | open_published | describe_dataset | is_current(ctx, id)",
            "In a process: a managed dataset, which is first made again if it is stale; the same, but refused to the server's clients unless it is published; its record, as `rhain datasets show` gives it; or whether this process \
             has already made it, with these arguments, from sources that have not changed since.",
            ONLY_IN_A_PROCESS,
            of_dataset,
        ),
        define(
            "save_dataset(ctx, id, data, options?)",
            "In a process: stores a derived dataset, and gives its record. Its sources are the datasets that the \
             process has opened.",
            ONLY_IN_A_PROCESS,
            save_dataset,
        )
        .options(
            3..=3,
            &[
                option("name", "the dataset's title, by default its id"),
                option("period_type", "such as \"monthly\", where the data's times do not show it"),
            ],
        ),
        TEST_CONTEXT,
        define(
            "deliver_to_dhis2(ctx, values, connection, dry_run)",
            "In the built-in process `send_to_dhis2`, and refused to any other: sends data values over one of the \
             instance's DHIS2 connections, and gives the import summary.",
            ONLY_IN_A_PROCESS,
            |call| {
                let values = call.get::<Vec<serde_json::Value>>(1)?;
                give(&running(call)?.deliver(call.optional::<String>(2)?.as_deref(), &values, call.get(3)?)?)
            },
        ),
        define(
            "progress(ctx, done, total, message?)",
            "Tells how far a process has come.",
            r#"#{}.progress(1, 2, "halfway") => ()"#,
            progress,
        ),
        define(
            "note(text)",
            "Says something about a result, such as what it leaves out: on stderr, and to a client of the server.",
            r#"note("2 districts have no value") => ()"#,
            |call| {
                log::note(Printer::harmless(&call.get::<String>(0)?));
                Ok(Dynamic::UNIT)
            },
        ),
        define(
            "with_argument(name, work)",
            "What the function `work` gives. If it fails, the message names the argument at fault, or an array of them.",
            r#"with_argument("start", || time("2024-01-31").day) => 31"#,
            with_argument,
        ),
        define(
            "plain_decimal(number)",
            "A number as DHIS2 takes it: with no exponent, no decimals if it is whole, and 12 significant digits.",
            r#"[1200.0, 1e-5, 0.1 + 0.2].map(|x| plain_decimal(x)) => ["1200", "0.00001", "0.3"]"#,
            |call| give(plain_decimal(call.get(0)?)),
        ),
        define(
            "no_data(message)",
            "Fails because there is no data for what was asked. The server answers 409, and to other failures 400.",
            r#"let why = ""; try { no_data("too early"); } catch (e) { why = e.message; } why => "too early""#,
            |call| Err(Error::new(call.get::<String>(0)?).of_kind(ErrorKind::NoData)),
        ),
    ],
};

fn period_ids(call: &Call) -> Result<Dynamic> {
    let period: Period = call.get::<String>(2)?.parse()?;
    let start = call.get::<Scalar>(0)?;
    let end = call.get::<Scalar>(1)?;
    let starts = period.range(period.first_in(&start.to_string())?, period.last_in(&end.to_string())?)?;
    give(starts.into_iter().map(|start| period.id(start)).collect::<Vec<_>>())
}

fn of_period(call: &Call) -> Result<Dynamic> {
    let period: Period = call.get::<String>(1)?.parse()?;
    let start: Time = period.first_in(&call.get::<Scalar>(0)?.to_string())?;
    match call.name {
        "period_id" => give(period.id(start)),
        "period_start" => give(start),
        _ => give(period.next(start)?),
    }
}

fn running(call: &Call) -> Result<Arc<Running>> {
    call.get::<Map>(0)?.get("run").and_then(peek).ok_or_else(|| error!("{}() needs the `ctx` of a process", call.name))
}

fn of_dataset(call: &Call) -> Result<Dynamic> {
    if let Some(trial) = Trial::of(call) {
        return trial.answer(call);
    }
    let run = running(call)?;
    let id = call.get::<String>(1)?;
    match call.name {
        "open_dataset" => give(run.open(&id)?),
        "open_published" => give(run.instance.check_shown(&id).and_then(|()| run.open(&id))?),
        "is_current" => give(run.is_current(&id)?),
        _ => give(&run.instance.describe(&id)?),
    }
}

fn save_dataset(call: &Call) -> Result<Dynamic> {
    if let Some(trial) = Trial::of(call) {
        return trial.answer(call);
    }
    let run = running(call)?;
    let id = call.get::<String>(1)?;
    let options = call.options()?;
    let saving = Saving { title: options.get("name")?, period_type: options.get("period_type")?, withholds: false };
    run.save(&id, call.get::<Data>(2)?.into_dataset()?, saving)?;
    give(&run.instance.describe(&id)?)
}

fn with_argument(call: &Call) -> Result<Dynamic> {
    let names = call.get::<Vec<String>>(0)?.join("` or `");
    call.back(&call.get::<FnPtr>(1)?, Vec::new()).within(|| format!("argument `{names}`"))
}

fn plain_decimal(number: f64) -> String {
    /// Less than this is no measurement, and would be a long row of zeros.
    const LEAST: f64 = 1e-30;
    let rounded: f64 = format!("{number:.11e}").parse().unwrap_or(number);
    if rounded.abs() < LEAST { "0".to_owned() } else { rounded.to_string() }
}

fn progress(call: &Call) -> Result<Dynamic> {
    let message = Printer::harmless(&call.optional::<String>(3)?.unwrap_or_default());
    let done = call.get::<usize>(1)?;
    let total = call.get::<usize>(2)?;
    log::advance(done, total, &message);
    if stderr().is_terminal() && log::is_for_a_person() {
        log::line(format_args!("{done}/{total} {message}"));
    }
    Ok(Dynamic::UNIT)
}
