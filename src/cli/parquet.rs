//! `rhain parquet`.

use std::io::BufWriter;

use clap::{Args, Subcommand};

use super::firecube::Storage;
use super::{Global, counted, usage, verify};
use crate::base::grants::Access;
use crate::base::{Result, bail, log};
use crate::io::Uri;
use crate::io::appender;
use crate::io::appender::tables::{files_in, with_file};
use crate::io::table::splice::{Piece, Splicer};

#[derive(Args)]
pub struct Product {
    /// The folder of tables
    #[arg(short, long, value_name = "URI")]
    product: String,
    #[command(flatten)]
    storage: Storage,
}

#[derive(Subcommand)]
pub enum Command {
    /// Check every table, and print JSON
    #[command(after_help = "Example:\n  rhain parquet validate -p stations")]
    Validate(Product),
    /// Write all tables as one file, and leave the product as it is
    #[command(after_help = "Example:\n  rhain parquet consolidate -p stations -o stations.parquet")]
    Consolidate {
        #[command(flatten)]
        product: Product,
        #[arg(short, long, value_name = "URI")]
        output: String,
        /// zstd, snappy or uncompressed
        #[arg(long, default_value = "zstd")]
        codec: String,
    },
}

fn consolidate(Product { product, storage }: &Product, output: &str, codec: &str, global: &Global) -> Result<()> {
    let (uri, reach) = storage.locate(product, global)?;
    let output = Uri::parse(output)?;
    if output.real().to_string().starts_with(&format!("{}/", uri.real())) {
        return Err(usage("the output would lie in the product, whose readers would then find each row twice"));
    }
    let store = reach.store(&uri, Access::Read)?;
    let run_before = appender::last_run(&store)?.map(|run| run.id);
    crate::base::Error::all(appender::verify(&uri, "", &reach)?.faults)?;
    let names = files_in(&*store)?;
    let Some(first) = names.first() else { bail!("{uri} has no table") };
    reach.write_file(&output, |draft| {
        let mut splicer =
            with_file(&uri.join(first), &reach, |path| Splicer::like(path, BufWriter::new(&mut draft.file), codec))?;
        for name in &names {
            with_file(&uri.join(name), &reach, |path| splicer.add(&Piece { path: path.to_owned(), groups: None }))?;
        }
        if appender::is_unfinished(&*store)? || appender::last_run(&store)?.map(|run| run.id) != run_before {
            bail!("{uri} was written meanwhile: run this again");
        }
        splicer.finish()
    })?;
    log::line(format_args!("wrote {} to {output}", counted(names.len(), "table")));
    Ok(())
}

pub fn run(command: &Command, global: &Global) -> Result<()> {
    match command {
        Command::Validate(Product { product, storage }) => verify::validate(product, "", storage, global),
        Command::Consolidate { product, output, codec } => consolidate(product, output, codec, global),
    }
}
