//! Text, JSON, CSV and the environment.

use std::io::Write;

use rhai::Dynamic;

use super::csv::{self, Dialect};
use crate::base::context::memory_limit;
use crate::base::{Result, Within, budget, json};
use crate::function::{Call, Topic, define, give};
use crate::io::outputs::Kind;
use crate::options::Literal::Whole;
use crate::options::option;
use crate::{Host, show};

pub const LARGEST_TEXT: u64 = 1 << 30;

pub const TOPIC: Topic = Topic {
    title: "Text",
    functions: &[
        define("read_text(uri)", "A UTF-8 file.", r#"write_text("a.txt", "hi"); read_text("a.txt") => "hi""#, |call| {
            let largest = LARGEST_TEXT.min(memory_limit() as u64);
            give(Host::current().reach.read_text(&call.uri(0)?, largest)?)
        }),
        define(
            "write_text(uri, text)",
            "Writes a file, whole or not at all.",
            r#"write_text("a.txt", "hi"); exists("a.txt") => true"#,
            |call| {
                let text = call.get::<String>(1)?;
                if call.only_explains(0, || Ok(Vec::new()))? {
                    return give(());
                }
                let uri = call.output(0, Kind::Text)?;
                give(Host::current().reach.write_file(&uri, |draft| Ok(draft.file.write_all(text.as_bytes())?))?)
            },
        ),
        define(
            "parse_json(text)",
            "The value that JSON text stands for.",
            r#"parse_json("[1, null]") => [1, ()]"#,
            |call| {
                let text = call.get::<String>(0)?;
                budget::reserve(text.len().saturating_mul(16))?;
                give(&json::parse(&text).within(|| "this is not JSON")?)
            },
        )
        .aka("json.loads"),
        define(
            "to_json(value)",
            "JSON text. NaN is null, and a time is text.",
            r#"[1.5, NAN].to_json() => "[1.5,null]""#,
            |call| give(call.get::<serde_json::Value>(0)?.to_string()),
        )
        .aka("json.dumps"),
        define(
            "parse_csv(text, options?)",
            "One map for each row, by the names in the header. A column of numbers gives numbers, with `()` for empty \
             cells and `NA`; one that mixes numbers and text is an error. The delimiter and the decimal mark are \
             needed only where the table could be read in two ways.",
            r#"parse_csv("id,mm\n007,2.5", #{text: ["id"]}) => [#{id: "007", mm: 2.5}]"#,
            parse_csv,
        )
        .options(
            1..=1,
            &[
                option("skip", "the lines above the header").or(Whole(0)),
                option("text", "the columns that stay text"),
                option("delimiter", "one character, such as a comma, semicolon, tab or bar"),
                option("decimal", "the decimal mark, a point or a comma"),
            ],
        )
        .aka("read_csv"),
        define("join(items, separator)", "The items as one text.", r#"[1, "a"].join("-") => "1-a""#, |call| {
            let items = call.get::<Vec<Dynamic>>(0)?;
            let separator = call.get::<String>(1)?;
            budget::reserve(items.len().saturating_mul(separator.len()))?;
            give(
                items
                    .iter()
                    .map(|item| budget::reserve(0).and_then(|()| show::text(item)))
                    .collect::<Result<Vec<_>>>()?
                    .join(&separator),
            )
        }),
        define(
            "env(name)",
            "An environment variable, or `()`. It needs `--allow-env`.",
            r#"env("NO_SUCH_VARIABLE") => ()"#,
            |call| {
                let name = call.get::<String>(0)?;
                Host::current().reach.grants.check_env(&name)?;
                give(std::env::vars_os().find(|(key, _)| *key == *name).and_then(|(_, value)| value.into_string().ok()))
            },
        )
        .aka("getenv environ"),
    ],
};

fn parse_csv(call: &Call) -> Result<Dynamic> {
    let options = call.options()?;
    let text = call.get::<String>(0)?;
    let table: String = text.split_inclusive('\n').skip(options.value("skip")?).collect();
    let dialect = Dialect {
        delimiter: options.get("delimiter")?,
        decimal: options.get("decimal")?,
        texts: options.get("text")?.unwrap_or_default(),
    };
    give(csv::rows(&table, &dialect)?)
}
