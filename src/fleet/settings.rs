//! The `slurm` and `lambda` sections of a config. A config may be a stranger's, so they hold no command, path or address.

use std::time::Duration;

use crate::array::time::parse_duration;
use crate::base::memory::Bytes;
use crate::base::yaml::Node;
use crate::base::{Result, bail};

/// Each key and the flag of `sbatch` that it sets.
#[rustfmt::skip]
const SBATCH: [(&str, &str); 7] = [
    ("partition", "--partition"), ("time", "--time"), ("memory", "--mem"), ("cpus", "--cpus-per-task"),
    ("account", "--account"), ("qos", "--qos"), ("constraint", "--constraint"),
];
const COMMON: [&str; 2] = ["concurrency", "retries"];

#[derive(Clone)]
pub struct Sharing {
    pub items_per_unit: Option<usize>,
    /// The most units that run at once.
    pub concurrency: usize,
    /// Further tries for a unit that is lost.
    pub retries: usize,
}

#[derive(Clone)]
pub struct Slurm {
    pub sharing: Sharing,
    pub flags: Vec<String>,
}

#[derive(Clone)]
pub struct Lambda {
    pub sharing: Sharing,
    pub function: String,
    pub region: Option<String>,
    /// The function's own.
    pub timeout: Duration,
}

/// The section `name`, at the top or under `pipeline`.
pub fn section_in<'a>(root: &Node<'a>, name: &str) -> Option<Node<'a>> {
    root.get(name).or_else(|| root.get("pipeline")?.get(name))
}

fn section<'a>(root: Option<&Node<'a>>, name: &str, keys: &[&str], size_key: &str) -> Result<Option<Node<'a>>> {
    let Some(node) = root.and_then(|root| section_in(root, name)) else { return Ok(None) };
    node.entries()?;
    node.check_keys(&[keys, &[size_key], &COMMON].concat())?;
    Ok(Some(node))
}

fn sharing(section: Option<&Node>, size_key: &str) -> Result<Sharing> {
    let count = |key: &str, least: usize| {
        let at_least = |node: Node| {
            node.count().and_then(|count| {
                if count < least { Err(node.error(format_args!("expected {least} or more"))) } else { Ok(count) }
            })
        };
        section.and_then(|section| section.get(key)).map(at_least).transpose()
    };
    Ok(Sharing {
        items_per_unit: count(size_key, 1)?,
        concurrency: count("concurrency", 1)?.unwrap_or(100).min(1000),
        retries: count("retries", 0)?.unwrap_or(2).min(10),
    })
}

/// Slurm takes only whole numbers, and a bare one as megabytes.
fn slurm_memory(text: &str) -> Result<String> {
    let megabytes = text.trim().parse().or_else(|_| text.parse().map(|Bytes(bytes)| bytes.div_ceil(1 << 20)))?;
    Ok(format!("{megabytes}M"))
}

/// Slurm's own forms stay as they are. A length such as `2h` becomes minutes.
fn slurm_time(text: &str) -> Result<String> {
    let text = text.trim();
    let is_own =
        text.starts_with(|c: char| c.is_ascii_digit()) && text.chars().all(|c| c.is_ascii_digit() || ":-".contains(c));
    if is_own || ["unlimited", "infinite"].contains(&text.to_lowercase().as_str()) {
        return Ok(text.to_owned());
    }
    match parse_duration(text)? {
        micros @ 1.. => Ok(micros.unsigned_abs().div_ceil(60_000_000).to_string()),
        _ => bail!("a time limit must be above 0"),
    }
}

impl Slurm {
    pub fn of(root: Option<&Node>, size_key: &str) -> Result<Self> {
        let section = section(root, "slurm", &SBATCH.map(|(key, _)| key), size_key)?;
        let flag = |(key, flag): &(&str, &str)| {
            let node = section.as_ref()?.get(key)?;
            let value = match *key {
                "memory" => node.parsed(slurm_memory),
                "time" => node.parsed(slurm_time),
                _ => node.text(),
            };
            Some(value.map(|value| format!("{flag}={value}")))
        };
        Ok(Self {
            sharing: sharing(section.as_ref(), size_key)?,
            flags: SBATCH.iter().filter_map(flag).collect::<Result<_>>()?,
        })
    }
}

impl Lambda {
    pub fn of(root: Option<&Node>, size_key: &str) -> Result<Self> {
        let section = section(root, "lambda", &["function", "region", "timeout"], size_key)?;
        let get = |key: &str| section.as_ref()?.get(key);
        let name = |node: Node, marks: &str| match node.text()? {
            text if !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c)) => {
                Ok(text)
            }
            _ => Err(node.error(format_args!("expected letters, digits and any of {marks}"))),
        };
        let seconds = |node: Node| {
            node.count()
                .map(|seconds| seconds as u64)
                .or_else(|_| node.parsed(parse_duration).map(|micros| micros.unsigned_abs() / 1_000_000))
        };
        let function = std::env::var("RHAIN_LAMBDA_FUNCTION")
            .ok()
            .or(get("function").map(|node| name(node, "-_:$")).transpose()?);
        Ok(Self {
            sharing: sharing(section.as_ref(), size_key)?,
            function: function.unwrap_or_else(|| "rhain".to_owned()),
            region: get("region").map(|node| name(node, "-")).transpose()?,
            timeout: Duration::from_secs(get("timeout").map_or(Ok(900), seconds)?.clamp(1, 900)),
        })
    }
}
