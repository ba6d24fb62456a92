//! Sources on a worker's machine. Each file is opened when it is first needed, and refused if it has changed.

use std::sync::{Arc, OnceLock};

use super::{Group, Ticket, Tickets, changed};
use crate::array::Values;
use crate::array::index::Index;
use crate::base::{Error, Result, Within, error, pool};
use crate::cf::Decoder;
use crate::chunks::ChunkedArray;
use crate::opening::open_raw;
use crate::plan::CellSource;
use crate::raw::RawGroup;
use crate::storage::Bearer;
use crate::{OpenOptions, Uri};

pub struct Reopened {
    tickets: Tickets,
    bearer: Arc<Bearer>,
    groups: Vec<OnceLock<Result<RawGroup>>>,
}

impl Reopened {
    pub fn new(tickets: Tickets, bearer: Arc<Bearer>) -> Arc<Self> {
        let groups = tickets.groups.iter().map(|_| OnceLock::new()).collect();
        Arc::new(Self { tickets, bearer, groups })
    }

    pub fn source(self: &Arc<Self>, nth: usize, is_remote: bool) -> Arc<dyn CellSource> {
        Arc::new(Source { all: self.clone(), nth, is_remote, decoder: OnceLock::new() })
    }

    fn open(&self, group: &Group) -> Result<RawGroup> {
        let redeemed = group.files.iter().map(|permit| self.bearer.redeem(permit)).collect::<Result<Vec<_>>>()?;
        let (uris, mut reaches): (Vec<Uri>, Vec<_>) = redeemed.into_iter().unzip();
        let options = OpenOptions {
            group: Some(group.path.to_string()),
            library: group.library,
            decoding: group.decoding,
            dropped: Vec::new(),
            choices: serde_json::from_str(&group.choices).map_err(Error::new)?,
            reach: reaches.swap_remove(0),
        };
        // The pool's workers may all be waiting for this group.
        let raw = pool::on_this_thread(|| open_raw(&uris[0], &uris[1..], &options))?;
        if raw.fingerprint == group.fingerprint { Ok(raw) } else { Err(changed(&uris[0])) }
    }

    fn decoder(&self, nth: usize) -> Result<Decoder> {
        let ticket = self.tickets.variables.get(nth).ok_or_else(|| error!("internal error: a source has no ticket"))?;
        let Ticket { name, file, shape, .. } = ticket;
        let group = self.groups[ticket.group].get_or_init(|| self.open(&self.tickets.groups[ticket.group]));
        let group = group.as_ref().map_err(Error::clone)?;
        let raw = group.variables.iter().find(|raw| raw.name == *name).ok_or_else(|| changed(file))?;
        let has_all = raw.shape.len() == shape.len() && raw.shape.iter().zip(shape).all(|(now, then)| now >= then);
        if !has_all || raw.source.stamp().map(|stamp| stamp.version) != ticket.version {
            return Err(changed(file));
        }
        Ok(Decoder {
            array: ChunkedArray::new(raw, Arc::default()).within(|| file)?.into(),
            coding: ticket.coding.clone(),
            joins_chars: ticket.joins_chars,
            exact_times: ticket.exact_times,
            file: file.clone(),
            name: name.clone(),
            address: group.address_of(file, name),
            origin: None,
            shows_any: Arc::default(),
        })
    }
}

struct Source {
    all: Arc<Reopened>,
    nth: usize,
    is_remote: bool,
    decoder: OnceLock<Result<Decoder>>,
}

impl Source {
    fn decoder(&self) -> Result<&Decoder> {
        self.decoder.get_or_init(|| self.all.decoder(self.nth)).as_ref().map_err(Error::clone)
    }
}

impl CellSource for Source {
    fn read(&self, window: &[Index]) -> Result<Values> {
        self.decoder()?.read(window)
    }

    fn label(&self) -> String {
        self.all.tickets.variables.get(self.nth).map(|ticket| ticket.file.to_string()).unwrap_or_default()
    }

    fn is_remote(&self) -> bool {
        self.is_remote
    }

    /// A failure to open comes again, and is reported, when the source is read.
    fn prefetch(&self, windows: &[Vec<Index>]) {
        self.decoder().iter().for_each(|decoder| decoder.prefetch(windows));
    }
}
