//! `rhain verify`, and the same for Firecube's two commands that validate.

use clap::Args;
use serde_json::json;

use super::firecube::Storage;
use super::{Global, counted, print};
use crate::base::{Result, error, log};
use crate::io::Uri;
use crate::io::appender::{self, Verdict};

#[derive(Args)]
pub struct Flags {
    /// A Zarr store, or a Parquet product
    store: String,
    /// First take the chunks as they are for the right ones, after another program has changed some on purpose
    #[arg(long)]
    accept: bool,
    #[command(flatten)]
    storage: Storage,
}

fn judge(uri: &Uri, verdict: &Verdict) -> Result<()> {
    verdict.faults.iter().take(100).for_each(log::report);
    match verdict.faults.len() {
        0 => Ok(()),
        faults => Err(error!("{uri} has {}", counted(faults, "fault"))
            .help("`rhain ingest` repairs it from its inputs, with --option repair=true")),
    }
}

pub fn run(flags: &Flags, global: &Global) -> Result<()> {
    let (uri, reach) = flags.storage.locate(&flags.store, global)?;
    if flags.accept {
        appender::accept(&uri, &reach)?;
    }
    let verdict = appender::verify(&uri, "", &reach)?;
    judge(&uri, &verdict)?;
    let held = match verdict.tables {
        0 => format!("{} and {}", counted(verdict.arrays, "array"), counted(verdict.chunks, "chunk")),
        tables => counted(tables, "table"),
    };
    print(format_args!("sound: {held}, {} with checksums", verdict.compared))
}

/// Prints JSON, whatever it finds.
pub fn validate(product: &str, group: &str, storage: &Storage, global: &Global) -> Result<()> {
    let (uri, reach) = storage.locate(product, global)?;
    let verdict = appender::verify(&uri, group.trim_matches(['/', '.']), &reach)?;
    let Verdict { arrays, chunks, tables, faults, .. } = &verdict;
    let issues = Vec::from_iter(faults.iter().map(ToString::to_string));
    let report = json!({"product": uri.to_string(), "is_valid": faults.is_empty(), "arrays": arrays, "chunks": chunks, "tables": tables, "issues": issues});
    print(format_args!("{report:#}")).and(judge(&uri, &verdict))
}
