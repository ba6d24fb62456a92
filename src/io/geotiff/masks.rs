//! What hides cells of a GeoTIFF besides its nodata: a mask, an alpha band, and files beside it.

use quick_xml::Reader;
use quick_xml::events::Event;

use super::stream::File;
use crate::base::{Result, Within, error};
use crate::field::compute::binary;
use crate::field::{Dataset, Labelled};
use crate::kernel::Binary;
use crate::{Reach, Uri};

/// The variable that holds a mask until it is applied.
pub const MASK: &str = "mask";
/// The attribute that says that the last band is an alpha band.
pub const ALPHA: &str = "alpha_band";
pub const DATA: &str = "band_data";

const LARGEST_SIDECAR: u64 = 64 << 20;

/// The files that GDAL takes as a part of an image.
pub struct Sidecars<'a> {
    pub uri: &'a Uri,
    pub reach: &'a Reach,
}

impl Sidecars<'_> {
    pub fn open(&self, ending: &str) -> Result<Option<File>> {
        self.reach.open_beside(self.uri, &format!("{}{ending}", self.uri.name()))
    }

    /// What the `.aux.xml` gives all of the `bands`.
    pub fn numbers(&self, bands: usize) -> Result<BandNumbers> {
        let file = self.open(".aux.xml")?.filter(|file| file.size() <= LARGEST_SIDECAR);
        let Some(file) = file else { return Ok(BandNumbers::default()) };
        let mut bytes = vec![0; file.size() as usize];
        file.read_at(0, &mut bytes)?;
        numbers_in(&String::from_utf8_lossy(&bytes), bands).within(|| format!("{}.aux.xml", self.uri.name()))
    }
}

/// The nodata, the scale and the offset.
pub type BandNumbers = [Option<f64>; 3];

fn numbers_in(xml: &str, bands: usize) -> Result<BandNumbers> {
    const TAGS: [&str; 3] = ["NoDataValue", "Scale", "Offset"];
    let mut reader = Reader::from_str(xml);
    let mut found: [Vec<f64>; 3] = Default::default();
    loop {
        let nth = match reader.read_event().map_err(|cause| error!("it is not XML: {cause}"))? {
            Event::Eof => break,
            Event::Start(tag) => TAGS.iter().position(|known| known.as_bytes() == tag.name().as_ref()),
            _ => None,
        };
        if let Some(nth) = nth
            && let Ok(Event::Text(text)) = reader.read_event()
        {
            found[nth].extend(String::from_utf8_lossy(&text).trim().parse::<f64>());
        }
    }
    let is_shared =
        |all: &Vec<f64>| all.is_empty() || all.len() == bands && all.iter().all(|it| it.total_cmp(&all[0]).is_eq());
    match found.iter().position(|all| !is_shared(all)) {
        Some(nth) => Err(error!("its bands do not share one {}", TAGS[nth]).help("give them one, as with gdal_edit")),
        None => Ok(found.map(|all| all.first().copied())),
    }
}

/// The other numbers that a rounded `nodata` stands for: the end of a type, and float32's nearest.
pub fn meant_by(nodata: f64, is_single: bool) -> Vec<f64> {
    let ends = [f64::from(f32::MAX), f64::MAX].into_iter().filter(|end| (nodata.abs() / end - 1.0).abs() < 0.01);
    let single = nodata as f32;
    let is_rounded = nodata.is_finite() && (nodata.fract() != 0.0 || nodata.abs() > 1e7);
    let beside = [single.next_down(), single, single.next_up()].into_iter().filter(|it| is_rounded && it.is_finite());
    let beside = beside.filter(|it| is_single || *it == single);
    ends.map(|end| end.copysign(nodata)).chain(beside.map(f64::from)).collect()
}

/// The image without the cells that its mask or its alpha band hides.
pub fn applied(image: Dataset) -> Result<Dataset> {
    let bands = image.field(DATA)?;
    let shows = match (image.variables.contains_key(MASK), bands.variable.attrs.contains_key(ALPHA)) {
        (true, _) => binary(Binary::NotEqual, image.field(MASK)?, 0.0)?,
        (false, true) => {
            let count = bands.size_of("band")?;
            let opaque = binary(Binary::NotEqual, bands.at("band", count - 1)?, 0.0)?;
            binary(Binary::Or, opaque, binary(Binary::Equal, bands.coord("band")?, count as f64)?)?
        }
        (false, false) => return Ok(image),
    };
    image.without(&[MASK.into()])?.with_field(DATA, &bands.keep_where(shows, f64::NAN)?)
}
