//! Where a GeoTIFF's pixels lie, from its tags.

use crate::base::{Result, bail, error};

const MODEL_TYPE: u16 = 1024;
const RASTER_TYPE: u16 = 1025;
const GEOGRAPHIC_CRS: u16 = 2048;
const PROJECTED_CRS: u16 = 3072;
const GEOGRAPHIC_MODEL: u16 = 2;
const PIXEL_IS_POINT: u16 = 2;
const USER_DEFINED: u16 = 32767;

#[derive(Debug, PartialEq)]
pub struct Placement {
    /// Along x and then y: the centre of the first pixel, and the step to the next.
    pub axes: [(f64, f64); 2],
    pub is_geographic: bool,
    pub epsg: Option<u16>,
}

/// The value of a key that the directory holds itself. Each entry is its id, a place, a count and a value.
pub(super) fn key(directory: &[u16], id: u16) -> Option<u16> {
    directory.chunks_exact(4).skip(1).find(|entry| entry[0] == id && entry[1] == 0).map(|entry| entry[3])
}

pub fn placement(directory: &[u16], scale: &[f64], tiepoints: &[f64], transformation: &[f64]) -> Result<Placement> {
    let corners = match (scale, tiepoints, transformation) {
        (&[dx, dy, ..], &[column, row, _, x, y, _], _) => [(x - column * dx, dx), (y + row * dy, -dy)],
        (.., &[dx, 0.0, _, x, 0.0, dy, _, y, ..]) => [(x, dx), (y, dy)],
        (.., [_, ..]) => return Err(error!("its grid is rotated").help("warp it first, as with gdalwarp")),
        _ => bail!("this TIFF does not place its pixels on a regular grid"),
    };
    if corners.iter().any(|(start, step)| !start.is_finite() || !step.is_normal()) {
        bail!("its pixels have no size or no place");
    }
    let to_centre = if key(directory, RASTER_TYPE) == Some(PIXEL_IS_POINT) { 0.0 } else { 0.5 };
    let is_geographic = key(directory, MODEL_TYPE) == Some(GEOGRAPHIC_MODEL);
    let epsg = key(directory, if is_geographic { GEOGRAPHIC_CRS } else { PROJECTED_CRS })
        .filter(|code| (1..USER_DEFINED).contains(code));
    Ok(Placement { axes: corners.map(|(start, step)| (start + to_centre * step, step)), is_geographic, epsg })
}

/// What GDAL's metadata gives each band under `role`, such as "scale".
fn band_texts<'a>(metadata: &'a str, role: &str) -> Vec<&'a str> {
    let items = metadata
        .split("<Item ")
        .filter_map(|item| item.split_once('>'))
        .filter(|(head, _)| head.contains(&format!("role=\"{role}\"")));
    items.map(|(_, text)| text.split('<').next().unwrap_or_default().trim()).collect()
}

/// A key of the range for private use. The writer has no way to add GDAL's metadata, so rhain keeps units here.
pub const UNITS_KEY: u16 = 42112;
/// Tells that key from another program's.
pub const UNITS_LABEL: &str = "Band units = ";

/// The units among the `texts` of the keys.
pub fn units_in(texts: &str) -> Option<&str> {
    texts.split('|').find_map(|text| text.strip_prefix(UNITS_LABEL))
}

/// The units, if all `bands` have the same.
pub fn band_units(metadata: &str, bands: usize) -> Option<&str> {
    let all = band_texts(metadata, "unittype");
    let first = *all.first()?;
    (!first.is_empty() && all == vec![first; bands]).then_some(first)
}

pub fn band_number(metadata: &str, role: &str, bands: usize) -> Result<Option<f64>> {
    let numbers: Vec<Option<f64>> = band_texts(metadata, role).into_iter().map(|text| text.parse().ok()).collect();
    match numbers.first() {
        None => Ok(None),
        Some(Some(first)) if !first.is_finite() => bail!("its {role} is {first}"),
        Some(&Some(first)) if numbers.len() == bands && numbers.iter().all(|number| *number == Some(first)) => {
            Ok(Some(first))
        }
        _ => Err(error!("its bands do not share one {role}").help("unpack it first, as with gdal_translate -unscale")),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_scale_must_be_finite() {
        let scale = |text: &str| super::band_number(&format!(r#"<Item role="scale">{text}</Item>"#), "scale", 1);
        assert_eq!(scale("0.1").unwrap(), Some(0.1));
        assert_eq!(scale("1e999").unwrap_err().to_string(), "its scale is inf");
    }
}
