//! The TIFF decoder, on a file that is read by range.

use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use tiff::decoder::{Decoder, DecodingResult, Limits};
use tiff::tags::Tag;

use crate::base::context::memory_limit;
use crate::base::{Error, Result, error};
use crate::storage::ByteSource;

pub type File = Arc<dyn ByteSource>;

const METADATA_BLOCK: u64 = 64 << 10;
/// The value of `NewSubfileType` for a mask at full resolution.
const IS_MASK: u32 = 4;
/// The colour types whose numbers are read as those of a grey image are, as in GDAL: 0 is white, a palette, a mask.
const AS_GREY: [u16; 3] = [0, 3, 4];
/// Overviews and their masks are far fewer.
const MOST_IMAGES: usize = 64;

pub fn unreadable(cause: tiff::TiffError) -> Error {
    error!("the TIFF cannot be read: {cause}")
}

/// The file as a stream, through one window of it.
pub struct Window {
    file: File,
    start: u64,
    bytes: Vec<u8>,
    position: u64,
    /// The place of a byte that is read as 1, whatever it is.
    mended: Option<u64>,
}

impl Window {
    pub fn show(&mut self, range: Range<u64>) -> Result<()> {
        let mut bytes = self.file.read_range(range.clone())?;
        if let Some(mended) = self.mended.filter(|mended| range.contains(mended)) {
            bytes[(mended - range.start) as usize] = 1;
        }
        (self.start, self.bytes) = (range.start, bytes);
        Ok(())
    }
}

impl Read for Window {
    fn read(&mut self, into: &mut [u8]) -> std::io::Result<usize> {
        let at = self.position.min(self.file.size());
        let size = self.file.size();
        if !(self.start..self.start + self.bytes.len() as u64).contains(&at) {
            self.show(at..size.min(at + METADATA_BLOCK)).map_err(std::io::Error::other)?;
        }
        (&self.bytes[(at - self.start) as usize..]).read(into).inspect(|count| self.position += *count as u64)
    }
}

impl Seek for Window {
    fn seek(&mut self, to: SeekFrom) -> std::io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::End(by) => self.file.size().saturating_add_signed(by),
            SeekFrom::Current(by) => self.position.saturating_add_signed(by),
        };
        Ok(self.position)
    }
}

/// Of the lower byte of that tag's value, in the directory at `start`.
fn place_of_colour_type(file: &File, start: u64) -> Result<Option<u64>> {
    let mut magic = [0; 4];
    file.read_at(0, &mut magic)?;
    let is_big_endian = magic[0] == b'M';
    let (head, entry, value) = if magic.contains(&b'+') { (8, 20, 12) } else { (2, 12, 8) };
    let tag = Tag::PhotometricInterpretation.to_u16();
    let tag = if is_big_endian { tag.to_be_bytes() } else { tag.to_le_bytes() };
    // Tags are in order, and only six can come before this one.
    let mut entries = vec![0; 7 * entry];
    file.read_at(start + head, &mut entries)?;
    let nth = entries.chunks(entry).position(|entry| entry[..2] == tag);
    Ok(nth.map(|nth| start + head + (nth * entry + value + usize::from(is_big_endian)) as u64))
}

/// At image number `image` of the file.
pub fn decoder(file: &File, image: usize) -> Result<Decoder<Window>> {
    let mut limits = Limits::default();
    limits.decoding_buffer_size = memory_limit();
    limits.intermediate_buffer_size = memory_limit();
    let window = Window { file: file.clone(), start: 0, bytes: Vec::new(), position: 0, mended: None };
    let mut decoder = Decoder::new(window).map_err(unreadable)?.with_limits(limits);
    decoder.seek_to_image(image).map_err(unreadable)?;
    let colours = decoder.find_tag_unsigned::<u16>(Tag::PhotometricInterpretation).map_err(unreadable)?;
    if colours.is_some_and(|colours| AS_GREY.contains(&colours)) {
        decoder.inner().mended =
            decoder.ifd_pointer().map(|at| place_of_colour_type(file, at.0)).transpose()?.flatten();
        decoder.inner().bytes.clear();
        decoder.seek_to_image(image).map_err(unreadable)?;
    }
    Ok(decoder)
}

/// Rows that overhang the image are read whole, since the decoder loses its place in LZW when it crops them.
pub fn read_tile(decoder: &mut Decoder<Window>, number: u32, into: &mut [u8], row_bytes: usize) -> Result<()> {
    let mut rows = DecodingResult::U8(Vec::new());
    decoder.read_chunk_to_buffer(&mut rows, number, row_bytes).map_err(unreadable)?;
    let rows = rows.as_buffer(0);
    let length = rows.as_bytes().len().min(into.len());
    into[..length].copy_from_slice(&rows.as_bytes()[..length]);
    Ok(())
}

/// The number of the image that is the mask of the first.
pub fn mask_image(file: &File) -> Result<Option<usize>> {
    let mut tiff = decoder(file, 0)?;
    for image in 1..MOST_IMAGES {
        if !tiff.more_images() {
            break;
        }
        tiff.next_image().map_err(unreadable)?;
        if tiff.find_tag_unsigned::<u32>(Tag::NewSubfileType).map_err(unreadable)? == Some(IS_MASK) {
            return Ok(Some(image));
        }
    }
    Ok(None)
}
