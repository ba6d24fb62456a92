//! Single times.

use rhai::Dynamic;

use crate::array::time::format::Format;
use crate::array::time::{Calendar, DatePart, Time};
use crate::base::{ErrorKind, Result, error};
use crate::field::{DType, Field, Labelled, Scalar};
use crate::function::{Call, Topic, define, give};
use crate::options::option;
use crate::{Data, Host};

pub const TOPIC: Topic =
    Topic {
        title: "Times",
        functions: &[
            define(
                "time(text, options?)",
                "An instant. A calendar's name may stand for the options. Times compare with times \
                 and with text, move with `+ \"3h\"`, and subtract to seconds.",
                r#"time("2020-02-30", "360_day") + "1D" => 2020-03-01T00:00:00"#,
                time,
            )
            .options(
                1..=1,
                &[
                    option("calendar", "a CF calendar, such as \"noleap\"").also_argument(1),
                    option("format", "how the text is written, as for `strftime`"),
                ],
            )
            .aka("Timestamp datetime strptime to_datetime"),
            define(
                ".year | .quarter | .season | .month | .week | .day | .dayofyear | .dayofweek | .days_in_month | \
                 .days_in_year | \
                 .hour | .minute | .second",
                "A part of a time, or of each time in a field. Monday is day 0.",
                r#"[time("2020-12-31").dayofyear, sample().time.hour.max()] => [366, 18]"#,
                part,
            )
            .aka("dt"),
            define(
                ".calendar",
                "The calendar of a time, or of a field of times.",
                r#"sample().time.calendar => "standard""#,
                |call| match call.get::<Field>(0)?.dtype() {
                    DType::Time(calendar) => give(calendar.to_string()),
                    other => Err(error!("{other} values have no calendar")),
                },
            ),
            define(
                "strftime(time, format)",
                "Writes a time by %Y %y %m %b %d %j %H %M %S and %f.",
                r#"time("2020-03-01").strftime("%Y%j") => "2020061""#,
                |call| give(call.get::<String>(1)?.parse::<Format>()?.write(call.get(0)?)),
            )
            .aka("format"),
            define(
                "add_months(time, months)",
                "The same day some months later, or that month's last.",
                r#"time("2020-01-31").add_months(1) => 2020-02-29T00:00:00"#,
                |call| give(call.get::<Time>(0)?.plus_months(call.get(1)?)?),
            ),
            define("now()", "The time in UTC. Hooks have no clock.", r#"now() > "2020" => true"#, |_| {
                match Host::current().clock {
                    true => give(Time::now()),
                    false => Err(error!("a hook has no clock")
                        .help("pass the date in as a parameter")
                        .of_kind(ErrorKind::Denied)),
                }
            })
            .aka("today"),
        ],
    };

fn time(call: &Call) -> Result<Dynamic> {
    let options = call.options()?;
    let named: Option<Calendar> = options.get::<String>("calendar")?.map(|name| name.parse()).transpose()?;
    let calendar = named.unwrap_or(Calendar::Standard);
    give(match (options.get::<String>("format")?, call.get::<Scalar>(0)?) {
        (Some(format), text) => format.parse::<Format>()?.read(&text.to_string(), calendar)?,
        // A time keeps its own calendar.
        (None, Scalar::Time(time)) if named.is_none() => time,
        (None, other) => other.as_time(calendar)?,
    })
}

/// A coordinate or variable of the same name comes first: `climatology.month`.
fn part(call: &Call) -> Result<Dynamic> {
    let of = |field: Field| field.date_part(call.name.parse::<DatePart>()?);
    match call.get::<Data>(0)? {
        Data::Dataset(dataset) => give(dataset.own_field(call.name)?),
        Data::Field(field) if call.args[0].is::<Time>() => give(of(field)?.item()?),
        Data::Field(field) if matches!(field.dtype(), DType::Time(_)) && field.member(call.name).is_none() => {
            give(of(field)?.named(call.name))
        }
        Data::Field(field) => give(field.coord(call.name)?),
    }
}
