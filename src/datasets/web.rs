//! What the authors of sources need: requests, downloads, and a cache across periods.

use rhai::{Dynamic, FnPtr, Map};
use serde_json::Value as Json;

use crate::base::files::Draft;
use crate::base::{Result, Within, error};
use crate::io::outputs::Kind;
use crate::io::storage::http::{Request, Response, basic_authorization};
use crate::script::convert::map_of;
use crate::script::function::{Call, Topic, define, give};
use crate::script::options::Literal::{Flag, Whole};
use crate::script::options::{Keyword, Options, option};
use crate::script::{Host, show};

const HTTP_OPTIONS: &[Keyword] = &[
    option("method", "by default POST if there is a body, and otherwise GET"),
    option("headers", "a map of headers"),
    option("query", "a map of parameters for the address"),
    option("body", "text to send"),
    option("json", "a value to send as JSON, in place of `body`"),
    option("form", "a map to send as a form, in place of `body`"),
    option("auth", "`[user, password]`"),
    option("retries", "further tries after a network failure, a 429 or a 5xx").or(Whole(5)),
    option("check", "whether a failing status is an error").or(Flag(true)),
];
/// All but `check`: a failure's reply must not be taken for the file.
const DOWNLOAD_OPTIONS: &[Keyword] = HTTP_OPTIONS.split_at(HTTP_OPTIONS.len() - 1).0;
const MOST_RETRIES: usize = 20;
/// A request needs a server, so the example shows the refusal of another kind of address.
const NEEDS_A_SERVER: &str =
    r#"let why = ""; try { http("ftp.example"); } catch (e) { why = e.message; } why.contains("https://") => true"#;

pub const TOPIC: Topic = Topic {
    title: "Web and cache",
    functions: &[
        define(
            "http(url, options?)",
            "Sends a request, and gives `#{status, headers, text}`. It needs a grant for the host.",
            NEEDS_A_SERVER,
            http,
        )
        .options(1..=1, HTTP_OPTIONS)
        .aka("requests httpx get post fetch curl"),
        define(
            "download(url, path, options?)",
            "Like `http`, with the reply written to a file, whole or not at all. Gives the path.",
            NEEDS_A_SERVER,
            download,
        )
        .options(2..=2, DOWNLOAD_OPTIONS)
        .aka("wget urlretrieve"),
        define(
            "cached(key, make)",
            "What the function `make` gave when this run first asked for `key`. Periods that are fetched at once wait \
             for the one call. Use it for a token, or for a dataset that serves many periods.",
            r#"cached("n", || 1) + cached("n", || 5) => 2"#,
            cached,
        )
        .aka("lru_cache memoize"),
        define(
            "cache_dir()",
            "In a source or a process: a folder of its own, which lasts from run to run. Elsewhere it is `()`.",
            "cache_dir() => ()",
            cache_dir,
        ),
    ],
};

fn pairs(options: &Options, key: &str) -> Result<Vec<(String, String)>> {
    let given = options.get::<Map>(key)?.unwrap_or_default();
    given
        .iter()
        .filter(|(_, value)| !value.is_unit())
        .map(|(name, value)| Ok((name.to_string(), show::text(value)?)))
        .collect()
}

fn request(url: &str, options: &Options) -> Result<Request> {
    let form = |pairs| url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    let body = match (options.get::<String>("body")?, options.get::<Json>("json")?, pairs(options, "form")?) {
        (None, None, pairs) if pairs.is_empty() => None,
        (None, None, pairs) => Some((form(pairs), "application/x-www-form-urlencoded")),
        (Some(text), None, pairs) if pairs.is_empty() => Some((text, "text/plain; charset=utf-8")),
        (None, Some(json), pairs) if pairs.is_empty() => Some((json.to_string(), "application/json")),
        _ => return Err(error!("a request has only one of `body`, `json` and `form`")),
    };
    let method =
        options.get::<String>("method")?.unwrap_or_else(|| if body.is_some() { "POST" } else { "GET" }.to_owned());
    let mut request = Request::new(&method, url)?;
    for (name, value) in pairs(options, "query")? {
        request = request.query(&name, &value);
    }
    if let Some((text, kind)) = body {
        request = request.header("content-type", kind)?.body(text.into_bytes());
    }
    match options.get::<Vec<String>>("auth")?.as_deref() {
        Some([user, password]) => request = request.header("authorization", &basic_authorization(user, password))?,
        Some(_) => return Err(error!("`auth` is [user, password]")),
        None => {}
    }
    request.logs_in = true;
    request.retries = options.value::<usize>("retries")?.min(MOST_RETRIES);
    // These come last, so that they replace the ones above.
    pairs(options, "headers")?.iter().try_fold(request, |request, (name, value)| request.header(name, value))
}

fn http(call: &Call) -> Result<Dynamic> {
    let options = call.options()?;
    let request = request(&call.get::<String>(0)?, &options)?;
    let mut response = request.send(&Host::current().reach.grants)?;
    if options.value("check")? {
        response = response.successful().within(|| request.place())?;
    }
    let Response { status, headers, body } = response;
    let text = String::from_utf8(body)
        .map_err(|_| error!("the reply is not UTF-8 text").help("use download()").within(request.place()))?;
    give(map_of([
        ("status", Dynamic::from_int(status.into())),
        ("headers", map_of(headers).into()),
        ("text", text.into()),
    ]))
}

fn download(call: &Call) -> Result<Dynamic> {
    let request = request(&call.get::<String>(0)?, &call.options()?)?;
    let host = Host::current();
    let fetch = |draft: &mut Draft| {
        request.download(&host.reach.grants, &mut draft.file)?.successful().within(|| request.place())
    };
    host.reach.write_file(&call.output(1, Kind::Download)?, fetch)?;
    call.get(1)
}

fn cached(call: &Call) -> Result<Dynamic> {
    let key = call.get::<String>(0)?;
    let make = call.get::<FnPtr>(1)?;
    Host::current().cached(&key, || call.back(&make, Vec::new()))
}

fn cache_dir(_: &Call) -> Result<Dynamic> {
    let folder = Host::current().cache_dir.clone();
    if let Some(folder) = &folder {
        std::fs::create_dir_all(folder).within(|| folder)?;
    }
    give(folder)
}
