//! The variables of files and stores, as sources that another machine opens again.

mod origin;
mod reopened;

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

pub(crate) use self::origin::Kind;
pub use self::origin::{Origin, Sendable};
pub use self::reopened::Reopened;
use crate::base::{Error, Result};
use crate::cf::Coding;
use crate::field::Name;
use crate::plan::Decoding;
use crate::storage::{Issuer, Permit};

/// Some sources, as plain data.
#[derive(Serialize, Deserialize)]
pub struct Tickets {
    groups: Vec<Group>,
    variables: Vec<Ticket>,
}

#[derive(Serialize, Deserialize)]
struct Group {
    files: Vec<Permit>,
    path: Arc<str>,
    library: bool,
    decoding: Decoding,
    /// As JSON.
    choices: String,
    fingerprint: Option<Arc<str>>,
}

/// The sender's way of decoding goes along, so that a worker need not read the variables beside it.
#[derive(Serialize, Deserialize)]
struct Ticket {
    group: usize,
    name: Name,
    /// What messages call its file.
    file: Arc<str>,
    shape: Vec<usize>,
    version: Option<String>,
    coding: Coding,
    joins_chars: bool,
    exact_times: bool,
}

impl Tickets {
    pub fn of(sources: &[Sendable], issuer: &mut Issuer) -> Result<Self> {
        let mut groups = IndexMap::new();
        let mut variables = Vec::new();
        for Sendable { decoder, origin } in sources {
            let entry = groups.entry(std::ptr::from_ref(*origin));
            variables.push(Ticket {
                group: entry.index(),
                name: decoder.name.clone(),
                file: decoder.file.clone(),
                shape: decoder.array.shape().to_vec(),
                version: decoder.array.stamp().map(|stamp| stamp.version),
                coding: decoder.coding.clone(),
                joins_chars: decoder.joins_chars,
                exact_times: decoder.exact_times,
            });
            entry.or_insert((origin, &decoder.address));
        }
        let group = |(Origin { uris, options, .. }, address): (&Origin, &crate::plan::Address)| {
            Ok(Group {
                files: uris.iter().map(|uri| issuer.permit(uri, &options.reach)).collect::<Result<_>>()?,
                path: address.group.clone(),
                library: options.library,
                decoding: options.decoding,
                choices: serde_json::to_string(&options.choices).map_err(Error::new)?,
                fingerprint: address.fingerprint.clone(),
            })
        };
        let groups = groups.into_values().map(|(origin, address)| (*origin, address)).map(group);
        Ok(Self { groups: groups.collect::<Result<_>>()?, variables })
    }
}

fn changed(place: impl std::fmt::Display) -> Error {
    let error = Error::new("it has changed since the work was planned").within(place);
    error.help("run the command again once nothing writes to it").of_kind(crate::base::ErrorKind::Damaged)
}
