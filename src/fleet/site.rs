//! Where units run, with its settings.

use super::driver::{Driver, Work};
use super::lambda::{self, Lambda};
use super::mailbox::Mailbox;
use super::settings::{self, Sharing};
use super::slurm::Slurm;
use crate::array::index::Index;
use crate::base::yaml::Node;
use crate::base::{Result, error};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Backend {
    /// This machine's cores
    #[default]
    Local,
    /// Job arrays
    Slurm,
    /// Invocations of a function
    Lambda,
}

impl Backend {
    /// The name of its settings in a config.
    pub fn section(self) -> Option<&'static str> {
        match self {
            Self::Local => None,
            Self::Slurm => Some("slurm"),
            Self::Lambda => Some("lambda"),
        }
    }
}

#[derive(Clone)]
pub enum Site {
    Slurm(settings::Slurm),
    Lambda(settings::Lambda),
}

impl Site {
    /// Finds mistakes in the sections of both backends, below `root`. `size_key` may give the items of a unit there.
    pub fn of(backend: Backend, root: Option<&Node>, size_key: &str) -> Result<Option<Self>> {
        let (slurm, lambda) = (settings::Slurm::of(root, size_key)?, settings::Lambda::of(root, size_key)?);
        Ok(match backend {
            Backend::Local => None,
            Backend::Slurm => Some(Self::Slurm(slurm)),
            Backend::Lambda => Some(Self::Lambda(lambda)),
        })
    }

    /// One that is empty counts.
    pub fn has_section(root: &Node, name: &str) -> bool {
        root.value().get(name).is_some() || settings::section_in(root, name).is_some()
    }

    pub fn sharing(&self) -> &Sharing {
        match self {
            Self::Slurm(settings) => &settings.sharing,
            Self::Lambda(settings) => &settings.sharing,
        }
    }

    /// Whether its workers have this machine's paths.
    pub fn shares_files(&self) -> bool {
        match self {
            Self::Slurm(_) => true,
            Self::Lambda(_) => lambda::is_emulated_here(),
        }
    }

    /// Has each of `lots` done, as one unit or several.
    pub fn drive(&self, work: &mut dyn Work, lots: Vec<Index>, mailbox: Option<&Mailbox>) -> Result<()> {
        let mut driver = Driver { work, mailbox, retries: self.sharing().retries };
        match self {
            Self::Slurm(settings) => {
                let needed = || error!("this run needs a place for its results").help("add --output or --status");
                driver.run(&mut Slurm::new(settings, mailbox.ok_or_else(needed)?)?, lots)
            }
            Self::Lambda(settings) => driver.run(&mut Lambda::new(settings, mailbox)?, lots),
        }
    }
}
