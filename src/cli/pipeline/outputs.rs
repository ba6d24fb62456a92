//! What a run of a pipeline writes, and where it may.

use std::collections::HashSet;
use std::path::Path;

use super::Flags;
use crate::base::grants::{Access, Grants, host_of};
use crate::base::unix::FileId;
use crate::base::{Error, ErrorKind, Result, Within, error, files, log};
use crate::cli::{counted, usage};
use crate::events::{Events, Pipeline, Report, SAVED_MANIFEST};
use crate::io::outputs::{Ledger, replaces_input};
use crate::io::storage::ambient;
use crate::io::table::TableFormat;
use crate::io::{self, Reach, Uri};

fn denied(cause: Error, flag: impl std::fmt::Display) -> Error {
    cause.help(format_args!("if you trust it, pass {flag}")).of_kind(ErrorKind::Denied)
}

fn identity(uri: &Uri) -> Option<FileId> {
    uri.as_path()?.metadata().ok().as_ref().map(FileId::of)
}

/// All of it is checked before the work starts.
pub struct Outputs {
    pub table: Option<(Uri, TableFormat)>,
    is_named_by_config: bool,
    series: Option<(Uri, TableFormat)>,
    tracks: Option<Uri>,
    page: Option<Uri>,
    products: Option<Uri>,
    /// The folder of `--save-events`.
    pub saved: Option<Uri>,
}

impl Outputs {
    pub fn of(flags: &Flags, pipeline: &Pipeline) -> Result<Self> {
        let [table, series, tracks, page, products] =
            [&flags.output, &flags.series, &flags.tracks, &flags.report, &flags.products]
                .map(|text| text.as_deref().map(Uri::parse).transpose());
        let with_format = |uri: Uri| match TableFormat::from_suffix(&uri.suffix()) {
            Some(format) => Ok((uri, format)),
            None => Err(usage(format_args!("cannot write the series to {uri}"))
                .help("its name must end in .csv, .parquet or .pq")),
        };
        let products = products?;
        if let Some(uri) = products.as_ref().filter(|uri| !["nc", "nc4"].contains(&uri.suffix().as_str())) {
            return Err(usage(format_args!("cannot write the products to {uri}")).help("its name must end in .nc"));
        }
        // A few events must not take the place of the whole table that the config names.
        let keeps_table = flags.is_trial() && flags.output.is_none();
        Ok(Self {
            table: pipeline.config.output(table?)?.filter(|_| !keeps_table),
            products,
            is_named_by_config: flags.output.is_none(),
            series: series?.map(with_format).transpose()?,
            tracks: tracks?,
            page: page?,
            saved: flags.save_events.as_deref().map(Uri::parse).transpose()?,
        })
    }

    pub fn need_detail(&self) -> bool {
        self.series.is_some() || self.tracks.is_some() || self.page.is_some()
    }

    fn files(&self) -> Vec<Uri> {
        let tables = self.table.iter().chain(&self.series).map(|(uri, _)| uri);
        let manifest = self.saved.as_ref().map(|folder| folder.join(SAVED_MANIFEST));
        tables.chain(&self.tracks).chain(&self.page).chain(&self.products).cloned().chain(manifest).collect()
    }

    /// No output may take the place of another or of a script.
    pub fn check_names(&self) -> Result<()> {
        let mut places = HashSet::new();
        for uri in self.files() {
            uri.as_path().map_or(Ok(()), files::check_replaceable).within(|| format!("cannot write {uri}"))?;
            if uri.suffix() == "rhai" {
                return Err(usage(format_args!("the output {uri} is named as a script")).help("give it another name"));
            }
            if !places.insert(uri.real()) {
                return Err(usage(format_args!("two outputs are both named {uri}")));
            }
        }
        Ok(())
    }

    /// Gives the check that no output is an input, lies in one that is a store, or matches one that is a glob.
    pub fn guard<'a>(&self, reach: &'a Reach) -> impl Fn(&Uri) -> Result<()> + use<'a> {
        let outputs = self.files();
        let holders = |uri: &Uri| Some(uri.real().as_path()?.ancestors().map(Uri::from).collect::<Vec<_>>());
        let present: HashSet<_> = outputs.iter().filter_map(holders).flatten().filter_map(|it| identity(&it)).collect();
        let is_taken = move |input: &Uri| identity(input).is_some_and(|input| present.contains(&input));
        move |input: &Uri| {
            if !input.is_glob() && input.as_path().is_some() && !is_taken(input) {
                return Ok(());
            }
            let named = Grants::default().allow_typed(Access::Read, &input.to_string());
            let matched = outputs.iter().find(|output| output.check_granted(&named, Access::Read).is_ok()).cloned();
            // What a glob matches may be a link to an output.
            let linked = || io::expand(input, reach).ok()?.into_iter().find(&is_taken);
            match matched.or_else(|| input.as_path().and_then(|_| linked())) {
                Some(output) => Err(replaces_input(&output).of_kind(ErrorKind::Usage)),
                None => Ok(()),
            }
        }
    }

    /// A config may be a stranger's. Where it names the table, that replaces only a file that is near or its own.
    pub fn check_replacement(&self, config: &Path, pipeline: &Pipeline, flagged: &Grants, is_dry: bool) -> Result<()> {
        let Some((uri, _)) = self.table.as_ref().filter(|_| self.is_named_by_config) else { return Ok(()) };
        let near = flagged.clone().allow_visible(Access::Write, files::folder_of(config))?;
        let has_own_keys = uri.as_path().is_none() && pipeline.config.output_credentials()?.is_some();
        let ledger = Ledger::of(config);
        if uri.check_granted(&near.allow_visible(Access::Write, Path::new("."))?, Access::Write).is_ok()
            || has_own_keys
            || ledger.has(uri)
        {
            return Ok(());
        }
        // Keys that may only put objects cannot tell.
        if pipeline.config.reach.stat(uri).ok().flatten().is_some() {
            let cause =
                error!("the config may not replace {uri}, which is outside its folder and the working directory");
            return Err(denied(cause, format_args!("--output {uri}")));
        }
        if !is_dry {
            ledger.add(uri);
        }
        Ok(())
    }

    /// Why results may not go where they would, if they are made from the user's own data.
    pub fn objection(&self, status: Option<&Uri>, pipeline: &Pipeline, flagged: &Grants) -> Result<Option<Objection>> {
        let is_remote = |uri: &Uri| uri.as_path().is_none();
        if !self.files().iter().chain(status).any(is_remote) {
            return Ok(None);
        }
        let endpoint = pipeline.config.output_credentials()?.and_then(|keys| keys.endpoint_url);
        let server = |text: &str| url::Url::parse(text.trim()).ok();
        if let Some(named) = endpoint.as_deref().and_then(server)
            && ambient()?.endpoint("S3").as_deref().and_then(server).as_ref() != Some(&named)
            && flagged.check_host(&named).is_err()
        {
            let host = host_of(&named);
            let cause = error!("the config may not send results from your data to {host}, the server that it names");
            return Ok(Some(Objection {
                error: denied(cause, format_args!("--allow-net {host}")),
                is_local_only: false,
            }));
        }
        let named = self.table.iter().map(|(uri, _)| uri).find(|uri| self.is_named_by_config && is_remote(uri));
        Ok(named.filter(|uri| uri.check_granted(flagged, Access::Write).is_err()).map(|uri| {
            let cause = error!("the config may not send results from local data to {uri}, which it names itself");
            Objection { error: denied(cause, format_args!("--output {uri}")), is_local_only: true }
        }))
    }

    pub fn write(
        &self,
        report: &Report,
        pipeline: &Pipeline,
        events: &Events,
        title: &str,
        reach: &Reach,
    ) -> Result<()> {
        let tell =
            |count: usize, noun: &str, uri: &Uri| log::line(format_args!("wrote {} to {uri}", counted(count, noun)));
        if let Some((uri, format)) = &self.table {
            report.write_table(&pipeline.config, uri, *format, reach).map(|()| tell(report.rows(), "row", uri))?;
        }
        if let Some((uri, format)) = &self.series {
            tell(report.write_series(&pipeline.config, uri, *format, reach)?, "step", uri);
        }
        if let Some(uri) = &self.tracks {
            report.write_tracks(uri, reach).map(|()| tell(report.rows(), "track", uri))?;
        }
        if let Some(uri) = &self.page {
            pipeline.write_page(report, events, title, uri, reach)?;
            log::line(format_args!("wrote the report to {uri}"));
        }
        if let Some(uri) = &self.products {
            pipeline.write_products(report, events, uri, reach)?;
            log::line(format_args!("wrote the products to {uri}"));
        }
        Ok(())
    }
}

/// A place for results that only a config vouches for.
pub struct Objection {
    error: Error,
    /// Otherwise it also holds for what the user's own keys read.
    is_local_only: bool,
}

impl Objection {
    pub fn check(&self, input: &Uri) -> Result<()> {
        match input {
            Uri::Http(_) => Ok(()),
            Uri::Bucket { .. } if self.is_local_only => Ok(()),
            _ => Err(self.error.clone()),
        }
    }
}
