//! The checksums of the fixed and extensible arrays that index chunks. The parser reads past them, so each block or
//! page is checked here, as the parser comes to it.

use std::collections::HashSet;

use hdf5_reader::checksum::jenkins_lookup3;
use hdf5_reader::error::{Error, Result};
use hdf5_reader::io::Cursor;
use hdf5_reader::storage::{Storage, StorageBuffer};
use parking_lot::Mutex;

const SUM_BYTES: u64 = 4;
/// The signature, version and client, with which every block starts.
const MARK_BYTES: usize = 6;

#[derive(Default)]
struct Progress {
    /// Where the blocks and pages start that have been checked.
    checked: HashSet<u64>,
    /// The blocks that have pages.
    paged: HashSet<u64>,
    /// Where those start, in the block that the parser is in.
    pages: Option<u64>,
}

/// The file, as the parser sees it while it reads one array.
pub struct SummedArray<'a> {
    storage: &'a dyn Storage,
    /// Each block names its array's header by these bytes.
    header: Vec<u8>,
    entry_bytes: u64,
    page_entries: u64,
    /// An extensible array has no such number.
    fixed_entries: Option<u64>,
    progress: Mutex<Progress>,
}

fn mismatch() -> Error {
    Error::InvalidData("the index of its chunks does not match its checksum".into())
}

impl<'a> SummedArray<'a> {
    /// `widths` are the bytes of an address and of a length. The parser checks the header's own sum first.
    pub fn new(storage: &'a dyn Storage, header: u64, widths: (u8, u8)) -> Result<Self> {
        let bytes = storage.read_range(header, 12 + usize::from(widths.1))?;
        let (page_bits, fixed_entries) = match &bytes[..4] {
            b"FAHD" => (bytes[7], Some(Cursor::new(&bytes[8..]).read_length(widths.1)?)),
            _ => (bytes[11], None),
        };
        Ok(Self {
            storage,
            header: header.to_le_bytes().into_iter().take(widths.0.into()).collect(),
            entry_bytes: bytes[6].into(),
            page_entries: 1 << page_bits.min(32),
            fixed_entries,
            progress: Mutex::default(),
        })
    }

    /// Whether the `length` bytes at `start` are followed by their sum.
    fn is_summed(&self, start: u64, length: u64) -> Result<bool> {
        if start.saturating_add(length).saturating_add(SUM_BYTES) > self.storage.len() {
            return Ok(false);
        }
        let bytes = self.storage.read_range(start, (length + SUM_BYTES) as usize)?;
        let (content, sum) = bytes.split_at(length as usize);
        Ok(sum == jenkins_lookup3(content).to_le_bytes())
    }

    /// Checks the data block at `start`, and tells whether its entries lie in pages, which have sums of their own.
    fn check_data_block(&self, start: u64, prefix: u64) -> Result<bool> {
        let with_entries = |count: u64| prefix.saturating_add(count.saturating_mul(self.entry_bytes));
        let before_pages = self.before_pages(prefix);
        let ways: Vec<(u64, bool)> = match self.fixed_entries {
            Some(count) if count > self.page_entries => vec![(before_pages, true)],
            Some(count) => vec![(with_entries(count), false)],
            // Only its place in the array tells how long such a block is, but that is a power of two.
            None => {
                let lengths = (0..=self.page_entries.ilog2()).map(|power| (with_entries(1 << power), false));
                [(before_pages, true)].into_iter().chain(lengths).collect()
            }
        };
        for (length, is_paged) in ways {
            if self.is_summed(start, length)? {
                return Ok(is_paged);
            }
        }
        Err(mismatch())
    }

    /// A fixed array has a bit for each page after its prefix.
    fn before_pages(&self, prefix: u64) -> u64 {
        prefix + self.fixed_entries.map_or(0, |count| count.div_ceil(self.page_entries).div_ceil(8))
    }

    /// Where the page starts that holds `offset`, and the bytes of its entries.
    fn page_at(&self, first: u64, offset: u64) -> (u64, u64) {
        let stride = self.page_entries * self.entry_bytes + SUM_BYTES;
        let nth = (offset - first) / stride;
        let left =
            self.fixed_entries.map_or(u64::MAX, |count| count.saturating_sub(nth.saturating_mul(self.page_entries)));
        (first + nth * stride, left.min(self.page_entries) * self.entry_bytes)
    }

    fn check(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let progress = &mut *self.progress.lock();
        let length = bytes.len() as u64;
        let is_block = bytes.get(MARK_BYTES..).is_some_and(|rest| rest.starts_with(&self.header));
        let is_sound = match (bytes.get(..4), progress.pages) {
            (Some(b"EAIB" | b"EASB"), _) if is_block => {
                !progress.checked.insert(offset) || self.is_summed(offset, length.saturating_sub(SUM_BYTES))?
            }
            (Some(b"FADB" | b"EADB"), _) if is_block => {
                if progress.checked.insert(offset) && self.check_data_block(offset, length)? {
                    progress.paged.insert(offset);
                }
                let first_page = offset + self.before_pages(length) + SUM_BYTES;
                progress.pages = progress.paged.contains(&offset).then_some(first_page);
                true
            }
            // A block that names another header. An entry's address may start with the same bytes.
            (Some(b"FADB" | b"EADB" | b"EAIB" | b"EASB"), _) if length != self.entry_bytes => false,
            (_, Some(first)) if offset >= first => {
                let (start, length) = self.page_at(first, offset);
                !progress.checked.insert(start) || self.is_summed(start, length)?
            }
            _ => true,
        };
        if is_sound { Ok(()) } else { Err(mismatch()) }
    }
}

impl Storage for SummedArray<'_> {
    fn len(&self) -> u64 {
        self.storage.len()
    }

    fn read_range(&self, offset: u64, len: usize) -> Result<StorageBuffer> {
        let bytes = self.storage.read_range(offset, len)?;
        self.check(offset, &bytes).map(|()| bytes)
    }
}
