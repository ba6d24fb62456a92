//! GeoTIFF and COG, as the variable `band_data` on `y` and `x`. Only the full resolution is read, tile by tile.

pub mod keys;
mod masks;
mod stream;
mod system;
pub mod write;
mod written_system;

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use tiff::decoder::{ChunkType, Decoder};
use tiff::tags::Tag;

use self::masks::{ALPHA, BandNumbers, DATA, MASK};
pub use self::masks::{Sidecars, applied as masked};
use self::stream::{File, Window, decoder, mask_image, read_tile, unreadable};
use super::raw::{Chunk, ChunkSource, RawGroup, RawVariable, Stored, attrs_of};
use super::storage::check_within;
use crate::array::index::cells;
use crate::base::{Error, Result, bail, error, pool};
use crate::field::Attr;

const GDAL_METADATA: u16 = 42112;
const DOUBLE_KEYS: u16 = 34736;
const LONGEST_SIDE: usize = 10_000_000;

pub fn is_tiff(file: &File) -> bool {
    let mut magic = [0; 4];
    file.read_at(0, &mut magic).is_ok() && [b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"].contains(&&magic)
}

/// The tiles or strips of an image.
struct Tiles {
    file: File,
    image: usize,
    /// Of a pixel that has fewer than 8, and is read as a byte.
    few_bits: Option<usize>,
    /// A decoder serves one thread at a time, and making one parses the directory.
    idle: Mutex<Vec<Decoder<Window>>>,
    ranges: Vec<Range<u64>>,
    counts: Vec<usize>,
    /// The bytes of a whole tile, and of one row of it.
    sizes: [usize; 2],
    /// The cell of a tile that a sparse file leaves out.
    fill: Vec<u8>,
}

impl Tiles {
    fn number(&self, position: &[usize]) -> usize {
        position.iter().zip(&self.counts).fold(0, |number, (at, count)| number * count + at)
    }
}

impl ChunkSource for Tiles {
    fn read(&self, position: &[usize]) -> Result<Chunk> {
        let number = self.number(position);
        let [whole, row] = self.sizes;
        if self.ranges[number].is_empty() {
            return Ok(Chunk::Filled(self.fill.clone()));
        }
        let idle = self.idle.lock().pop();
        let mut decoder = idle.map_or_else(|| decoder(&self.file, self.image), Ok)?;
        decoder.inner().show(self.ranges[number].clone())?;
        let stored_row = self.few_bits.map_or(row, |bits| (row * bits).div_ceil(8));
        let mut stored = vec![0; whole / row * stored_row];
        pool::guarded(|| read_tile(&mut decoder, number as u32, &mut stored, stored_row))?;
        self.idle.lock().push(decoder);
        let Some(bits) = self.few_bits else { return Ok(Chunk::Plain(stored)) };
        let cell = |packed: &[u8], at: usize| packed[at * bits / 8] << (at * bits % 8) >> (8 - bits);
        Ok(Chunk::Plain(
            stored.chunks(stored_row).flat_map(|packed| (0..row).map(move |at| cell(packed, at))).collect(),
        ))
    }

    fn is_remote(&self) -> bool {
        self.file.is_remote()
    }

    fn prefetch(&self, positions: &[Vec<usize>]) {
        self.file.prefetch(positions.iter().map(|position| self.ranges[self.number(position)].clone()).collect());
    }
}

/// `given` take the place of the image's own.
fn pixels(name: &str, file: &File, image: usize, given: BandNumbers) -> Result<RawVariable> {
    let mut tiff = pool::guarded(|| decoder(file, image))?;
    let mut first = |tag, default: u16| {
        Ok::<_, Error>(
            tiff.find_tag_unsigned_vec::<u16>(tag)
                .map_err(unreadable)?
                .and_then(|values| values.first().copied())
                .unwrap_or(default),
        )
    };
    let bands = usize::from(first(Tag::SamplesPerPixel, 1)?);
    let planar = first(Tag::PlanarConfiguration, 1)? == 2;
    let format = first(Tag::SampleFormat, 1)?;
    let bits = first(Tag::BitsPerSample, 1)?;
    let few_bits = ([1, 2, 4].contains(&bits) && (bands == 1 || planar)).then_some(usize::from(bits));
    let bits = if few_bits.is_some() { 8 } else { bits };
    let extras = tiff.find_tag_unsigned_vec::<u16>(Tag::ExtraSamples).map_err(unreadable)?.unwrap_or_default();
    let has_alpha = matches!((extras.last(), bands, format), (Some(1 | 2), 2 | 4, 1)) && bits <= 16;
    let kind = ["uint", "int", "float"].get(usize::from(format).wrapping_sub(1)).copied().unwrap_or("complex");
    let stored: Stored =
        format!("{kind}{bits}").parse().map_err(|_| error!("rhain does not read TIFFs of {kind}{bits}"))?;
    let (width, height) = tiff.dimensions().map_err(unreadable)?;
    let (across, down) = tiff.chunk_dimensions();
    let mut axes = vec![("y", height as usize, down.min(height) as usize), ("x", width as usize, across as usize)];
    if axes.iter().any(|(_, len, chunk)| !(1..=LONGEST_SIDE).contains(len) || !(1..=LONGEST_SIDE).contains(chunk)) {
        bail!("an image or tile may have from 1 to {LONGEST_SIDE} pixels along a side");
    }
    let pixel = stored.size() * if planar { 1 } else { bands };
    let sizes = [axes[0].2.saturating_mul(axes[1].2 * pixel), axes[1].2 * pixel];
    if bands > 1 {
        axes.insert(if planar { 0 } else { 2 }, ("band", bands, if planar { 1 } else { bands }));
    }
    let tags = if tiff.get_chunk_type() == ChunkType::Tile {
        [Tag::TileOffsets, Tag::TileByteCounts]
    } else {
        [Tag::StripOffsets, Tag::StripByteCounts]
    };
    let starts = tiff.get_tag_u64_vec(tags[0]).map_err(unreadable)?;
    let lengths = tiff.get_tag_u64_vec(tags[1]).map_err(unreadable)?;
    let ranges: Vec<Range<u64>> = starts
        .iter()
        .zip(lengths)
        .map(|(&start, length)| check_within(file.size(), start, length).map(|()| start..start + length))
        .collect::<Result<_>>()?;
    let counts: Vec<usize> = axes.iter().map(|(_, len, chunk)| len.div_ceil(*chunk)).collect();
    if ranges.len() != cells(&counts) {
        bail!("it lists {} tiles or strips, and needs {}", ranges.len(), cells(&counts));
    }
    let mut text = |tag| {
        tiff.find_tag(tag).and_then(|found| found.map(|value| value.into_string()).transpose()).map_err(unreadable)
    };
    let nodata = given[0].or(text(Tag::GdalNodata)?.and_then(|text| text.trim().parse::<f64>().ok()));
    let metadata = text(Tag::from_u16_exhaustive(GDAL_METADATA))?.unwrap_or_default();
    let key_texts = text(Tag::GeoAsciiParamsTag).ok().flatten().unwrap_or_default();
    let units = keys::band_units(&metadata, bands).or(keys::units_in(&key_texts));
    let numbers = [
        ("_FillValue", nodata),
        ("scale_factor", given[1].or(keys::band_number(&metadata, "scale", bands)?)),
        ("add_offset", given[2].or(keys::band_number(&metadata, "offset", bands)?)),
    ];
    let rounded = nodata.filter(|_| stored.is_float()).map(|nodata| masks::meant_by(nodata, stored == Stored::F32));
    let rounded =
        rounded.filter(|all| !all.is_empty()).map(|all| Attr::List(all.into_iter().map(Attr::Float).collect()));
    // As in GDAL, an alpha band hides nothing where there is a nodata.
    let alpha = (has_alpha && nodata.is_none()).then_some((ALPHA, Attr::Int(bands as i64)));
    let described = numbers
        .into_iter()
        .filter_map(|(name, number)| Some((name, Attr::Float(number?))))
        .chain(rounded.map(|all| ("missing_value", all)))
        .chain(alpha)
        .chain(units.map(|units| ("units", units.into())))
        .chain([("coordinates", "spatial_ref".into()), ("grid_mapping", "spatial_ref".into())]);
    let fill = super::raw::with_stored!(stored, T => bytemuck::bytes_of(&(nodata.unwrap_or(0.0) as T)).to_vec());
    let tiles =
        Tiles { file: file.clone(), image, few_bits, idle: Mutex::new(vec![tiff]), ranges, counts, sizes, fill };
    Ok(RawVariable::new(name, &axes, stored, attrs_of(described), Arc::new(tiles)))
}

/// The image, and its mask if it has one. Each look beside a remote file costs a request, so that is only for an image
/// that hides nothing by itself.
fn images(file: &File, sidecars: Option<&Sidecars>) -> Result<Vec<RawVariable>> {
    let own = pixels(DATA, file, 0, [None; 3])?;
    let inner = pool::guarded(|| mask_image(file))?;
    let hides_some = inner.is_some() || own.attrs.contains_key("_FillValue") || own.attrs.contains_key(ALPHA);
    let sidecars = sidecars.filter(|_| !file.is_remote() || !hides_some);
    let bands = own.dims.iter().position(|dim| &**dim == "band").map_or(1, |axis| own.shape[axis]);
    let given = sidecars.map(|sidecars| sidecars.numbers(bands)).transpose()?.unwrap_or_default();
    let mask = match (inner, sidecars) {
        (Some(image), _) => Some(pixels(MASK, file, image, [None; 3])?),
        (None, Some(sidecars)) => sidecars.open(".msk")?.map(|file| pixels(MASK, &file, 0, [None; 3])).transpose()?,
        (None, None) => None,
    };
    Ok([if given != [None; 3] { pixels(DATA, file, 0, given)? } else { own }].into_iter().chain(mask).collect())
}

pub fn open(file: &File, sidecars: Option<&Sidecars>) -> Result<RawGroup> {
    let mut tiff = pool::guarded(|| decoder(file, 0))?;
    let directory = tiff.find_tag_unsigned_vec(Tag::GeoKeyDirectoryTag).map_err(unreadable)?.unwrap_or_default();
    let mut doubles = |tag| {
        Ok::<_, Error>(
            tiff.find_tag(tag)
                .map_err(unreadable)?
                .map(|value| value.into_f64_vec())
                .transpose()
                .map_err(unreadable)?
                .unwrap_or_default(),
        )
    };
    let placed = keys::placement(
        &directory,
        &doubles(Tag::ModelPixelScaleTag)?,
        &doubles(Tag::ModelTiepointTag)?,
        &doubles(Tag::ModelTransformationTag)?,
    )?;
    let numbers = doubles(Tag::from_u16_exhaustive(DOUBLE_KEYS))?;
    let texts = tiff.get_tag_ascii_string(Tag::GeoAsciiParamsTag).unwrap_or_default();
    let (mapping, units) = system::mapping(&placed, &directory, &numbers, &texts);
    let mut variables = images(file, sidecars)?;
    for (dim, len) in variables[0].dims.clone().into_iter().zip(variables[0].shape.clone()) {
        let ((start, step), name, units) = match (&*dim, placed.is_geographic) {
            ("x", true) => (placed.axes[0], Some("longitude"), Some("degrees_east")),
            ("y", true) => (placed.axes[1], Some("latitude"), Some("degrees_north")),
            ("x", false) => (placed.axes[0], Some("projection_x_coordinate"), units.as_deref()),
            ("y", false) => (placed.axes[1], Some("projection_y_coordinate"), units.as_deref()),
            _ => ((1.0, 1.0), None, None),
        };
        let axis = name.map(|_| if &*dim == "x" { "X" } else { "Y" });
        let meaning = [("standard_name", name), ("units", units), ("axis", axis)];
        let meaning = attrs_of(meaning.into_iter().filter_map(|(key, text)| Some((key, text?.into()))));
        let label = move |nth| start + nth as f64 * step;
        variables.push(RawVariable::computed(&dim, &[(dim.to_string(), len)], Stored::F64, meaning, label));
    }
    let crs = mapping["epsg_code"].clone();
    let described = attrs_of(mapping.iter().map(|(name, value)| (name.as_str(), value.clone())));
    variables.push(RawVariable::listed("spatial_ref", &[], described, vec![0.0]));
    Ok(RawGroup {
        variables,
        attrs: attrs_of([("crs", crs), ("Conventions", super::cf::CONVENTIONS.into())]),
        ..RawGroup::default()
    })
}
