//! The flags with which a command's work goes to Slurm or Lambda.

use std::path::PathBuf;
use std::rc::Rc;

use clap::Args;

use super::usage;
use crate::base::yaml::Document;
use crate::base::{Result, error};
use crate::events::units::SIZE_KEY;
use crate::fleet::{Backend, Site, Spread};
use crate::io::{Reach, Uri};

#[derive(Args, Default)]
#[command(next_help_heading = "Slurm and Lambda")]
#[group(id = "spread")]
pub struct Flags {
    /// Where large computations go [default: local]
    #[arg(long, ignore_case = true)]
    pub backend: Option<Backend>,
    /// Cut each computation into this many units, and send small ones too
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    units: Option<u32>,
    /// A YAML file with the `slurm` or `lambda` settings [default: a pipeline's config]
    #[arg(long, value_name = "FILE")]
    fleet: Option<PathBuf>,
    /// The folder through which units and results pass [default: the output's name and .status; for a script, .rhain-status]
    #[arg(long, value_name = "URI")]
    status: Option<String>,
    /// Go on from the results that an earlier run has left, where their inputs have not changed
    #[arg(long)]
    pub resume: bool,
}

impl Flags {
    pub fn units(&self) -> Option<usize> {
        self.units.map(|units| units as usize)
    }

    /// That of `--status`, or else the one beside `output`.
    pub fn status(&self, output: Option<&Uri>) -> Result<Option<Uri>> {
        Ok(self.status.as_deref().map(Uri::parse).transpose()?.or(output.map(Spread::status_beside)))
    }

    /// A pipeline has its settings in its `config`, and keeps its results on any backend.
    pub fn site(&self, config: Option<&Document>) -> Result<Option<Site>> {
        let is_other = config.is_none();
        let needs_backend = [
            ("--units", self.units.is_some()),
            ("--fleet", self.fleet.is_some()),
            ("--status", is_other && self.status.is_some()),
            ("--resume", is_other && self.resume),
        ];
        if let Some((flag, _)) = needs_backend.iter().find(|(_, is_given)| *is_given && self.backend.is_none()) {
            return Err(
                usage(format_args!("{flag} is for work on a fleet")).help("add --backend slurm or --backend lambda")
            );
        }
        let own = self.fleet.as_deref().map(Document::read).transpose()?;
        let backend = self.backend.unwrap_or_default();
        if let Some((path, document)) = self.fleet.as_ref().zip(own.as_ref())
            && let Some(name) = backend.section().filter(|name| !Site::has_section(&document.root(), name))
        {
            let error = error!("{} has no section `{name}`", path.display());
            return Err(error.help(format_args!("write one such as `{name}: {{concurrency: 200}}`")));
        }
        let root = own.as_ref().or(config).map(Document::root);
        Site::of(backend, root.as_ref(), SIZE_KEY)
    }

    /// `command` tells a command from others that share its `status` folder, which is written with `reach`.
    pub fn spread_at(&self, site: Site, command: &[String], status: Option<Uri>, reach: Reach) -> Rc<Spread> {
        let mut spread = Spread::new(site, command);
        (spread.units, spread.resumes, spread.status, spread.reach) = (self.units(), self.resume, status, reach);
        spread.into()
    }

    /// For a command that is no pipeline, and may have one `output`.
    pub fn spread(&self, command: &[String], output: Option<&Uri>, reach: Reach) -> Result<Option<Rc<Spread>>> {
        let status = self.status(output)?;
        Ok(self.site(None)?.map(|site| self.spread_at(site, command, status, reach)))
    }
}
