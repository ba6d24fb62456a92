//! Writing a map, or several as bands, to a GeoTIFF or a cloud-optimised one.

use std::fs::File;
use std::io::{BufWriter, Write};

use geotiff_writer::{CogBuilder, Compression, GeoKeyValue, GeoTiffBuilder, NumericSample, Predictor, Resampling};
use ndarray::{Array3, ArrayView3};

use super::keys::{UNITS_KEY, UNITS_LABEL};
use super::written_system::with_system;
use crate::array::index::Index;
use crate::base::{Error, Result, bail, error, listing};
use crate::exec::{self, Blocks, Output};
use crate::field::crs::Crs;
use crate::field::geo::{Grid, Kind, Span, turned};
use crate::field::{DType, Field, Grain, Name, Plan, Tiling, Values};
use crate::{Reach, Uri};

const TILE: usize = 256;
/// A cell may be so far from its place on an even axis, as a share of the step.
const MOST_UNEVEN: f64 = 0.01;

/// Takes the column and the row at which a tile starts.
type WriteTile<'a, T> = dyn FnMut(usize, usize, &ArrayView3<T>) -> geotiff_writer::Result<()> + 'a;

#[derive(Clone, Copy, PartialEq)]
pub enum Driver {
    Tiled,
    CloudOptimised,
}

/// A field as an image: on bands, rows from the north and columns from the west.
pub struct Image {
    cells: Plan,
    builder: GeoTiffBuilder,
}

/// The positions of an axis from its least label to its greatest, and the outer edges.
fn in_order(name: &str, labels: &[f64], lone: Option<Span>) -> Result<(Index, Span)> {
    let mut order: Vec<usize> = (0..labels.len()).collect();
    order.sort_by(|a, b| labels[*a].total_cmp(&labels[*b]));
    let [first, last] = match (&order[..], lone) {
        ([_], Some(span)) => return Ok((Index::one(0), span)),
        ([first, .., last], _) => [labels[*first], labels[*last]],
        _ => bail!("the labels of `{name}` do not show how wide a cell is"),
    };
    let step = (last - first) / (labels.len() - 1) as f64;
    let slack = (MOST_UNEVEN * step).max(f64::from(f32::EPSILON) * first.abs().max(last.abs()).min(360.0));
    if !(step > 0.0
        && order.iter().zip(0..).all(|(at, nth)| (labels[*at] - first - f64::from(nth) * step).abs() <= slack))
    {
        return Err(
            error!("a GeoTIFF needs even steps, and those of `{name}` are not").help("regrid() to even ones first")
        );
    }
    Ok((order.into_iter().collect(), (first - step / 2.0, last + step / 2.0)))
}

/// From -180 to 180, as maps expect, unless that would cut a region in two.
fn from_date_line(longitudes: Vec<f64>) -> Vec<f64> {
    let width = |all: &[f64]| {
        all.iter().fold(f64::NEG_INFINITY, |a, b| a.max(*b)) - all.iter().fold(f64::INFINITY, |a, b| a.min(*b))
    };
    let usual: Vec<f64> = longitudes.iter().map(|it| turned(*it)).collect();
    if (width(&usual) - width(&longitudes)).abs() < 1e-3 { usual } else { longitudes }
}

/// Those of a change of temperature are left out, since it would read back as a temperature.
fn with_units(builder: GeoTiffBuilder, field: &Field) -> GeoTiffBuilder {
    let is_plain = |units: &&str| units.len() < 200 && units.is_ascii() && !units.contains(['|', '\0']);
    let units = field.variable.text_attr("units").filter(is_plain);
    match units.filter(|_| !field.variable.known().is_change_of_temperature()) {
        Some(units) => builder.geokey(UNITS_KEY, GeoKeyValue::Ascii(format!("{UNITS_LABEL}{units}"))),
        None => builder,
    }
}

impl Image {
    pub fn of(field: &Field) -> Result<Self> {
        let grid = Grid::of(field)?;
        if !matches!(grid.kind, Kind::Rectilinear | Kind::Projected) {
            return Err(error!("a GeoTIFF cannot place a rotated, curvilinear or unstructured grid")
                .help("use reproject(4326) or regrid() first"));
        }
        let dims = grid.dims();
        let others: Vec<Name> =
            field.variable.sizes().filter(|(dim, len)| *len != 1 && !dims.contains(dim)).map(|it| it.0).collect();
        if others.len() > 1 || !field.dtype().is_numeric() || field.data().cells() == 0 {
            return Err(error!(
                "a GeoTIFF holds maps of numbers along one dimension, not {} values on ({})",
                field.dtype(),
                listing(field.dims())
            )
            .help("select or reduce the others first"));
        }
        let axis = |nth: usize| {
            let (labels, lone) = grid.labels_along(nth)?;
            let is_longitude = nth == 1 && grid.kind == Kind::Rectilinear && labels.len() > 1;
            in_order(&grid.names[nth], &if is_longitude { from_date_line(labels) } else { labels }, lone)
        };
        let ((rows, (south, north)), (columns, (west, east))) = (axis(0)?, axis(1)?);
        let band = others.first().cloned().unwrap_or(" band".into());
        let maps = field.variable.arranged([band, dims[0].clone(), dims[1].clone()])?.data;
        let cells = maps.select(&[Index::all(maps.shape()[0]), rows.iter().rev().collect(), columns])?;
        let side = |nth: usize| u32::try_from(cells.shape()[nth]).map_err(Error::new);
        let builder = GeoTiffBuilder::new(side(2)?, side(1)?).bands(side(0)?).tile_size(TILE as u32, TILE as u32);
        let (builder, scale) = with_system(builder, &grid, Crs::of(&grid.coords))?;
        let steps = [(east - west) / f64::from(side(2)?), (north - south) / f64::from(side(1)?)];
        let builder = builder.origin(west * scale, north * scale).pixel_scale(steps[0] * scale, steps[1] * scale);
        let builder = with_units(builder, field);
        Ok(Self { cells, builder: builder.compression(Compression::Deflate) })
    }

    pub fn outputs(&self) -> Vec<Output> {
        let shape = self.cells.shape();
        vec![Output::of(
            &self.cells,
            Blocks::InOrder(Tiling::new(shape, [shape[0], TILE, TILE].map(Grain::Every).into())),
        )]
    }

    fn write_as<T: NumericSample + Send>(
        &self,
        file: &File,
        driver: Driver,
        samples: impl Fn(&Values) -> Result<Vec<T>> + Sync,
    ) -> Result<()> {
        let is_float = self.cells.dtype().is_float();
        let builder =
            self.builder.clone().predictor(if is_float { Predictor::FloatingPoint } else { Predictor::Horizontal });
        let builder = if is_float { builder.nodata("nan") } else { builder };
        let tile = |_, _: &[Index], given: Vec<Values>| {
            let by_pixel = given[0].clone().transposed(&[1, 2, 0]);
            let shape = <[usize; 3]>::try_from(by_pixel.shape()).map_err(Error::new)?;
            Array3::from_shape_vec(shape, samples(&by_pixel)?).map_err(Error::new)
        };
        let each = |write: &mut WriteTile<T>| {
            exec::run(self.outputs(), tile, |_, block, tile: Array3<T>| {
                write(block[2].get(0), block[1].get(0), &tile.view()).map_err(Error::new)
            })
        };
        let finished = if driver == Driver::CloudOptimised {
            let longest = self.cells.shape()[1].max(self.cells.shape()[2]);
            let levels =
                (1..32).map(|power| 1 << power).take_while(|level| longest / (*level as usize / 2) > TILE).collect();
            let resampling = if is_float { Resampling::Average } else { Resampling::NearestNeighbor };
            let cog = CogBuilder::new(builder).overview_levels(levels).resampling(resampling);
            let mut writer = cog.tile_writer(BufWriter::new(file)).map_err(Error::new)?;
            each(&mut |x, y, tile| writer.write_tile_3d(x, y, tile))?;
            writer.finish()
        } else {
            let mut writer = builder.tile_writer(BufWriter::new(file)).map_err(Error::new)?;
            each(&mut |x, y, tile| writer.write_tile_3d(x, y, tile))?;
            writer.finish()
        };
        Ok(finished.map_err(Error::new)?.flush()?)
    }

    pub fn write(&self, uri: &Uri, reach: &Reach, driver: Driver) -> Result<()> {
        let narrow = |number: &i64| {
            i32::try_from(*number).map_err(|_| {
                error!("{number} is too large for a GeoTIFF's whole numbers").help("use astype(\"float64\")")
            })
        };
        reach.write_file(uri, |draft| match self.cells.dtype() {
            DType::Bool => self.write_as(&draft.file, driver, |it| {
                Ok(it.cells::<bool>().iter().map(|flag| u8::from(*flag)).collect())
            }),
            DType::Int => self.write_as(&draft.file, driver, |it| it.cells::<i64>().iter().map(narrow).collect()),
            DType::F32 => self.write_as(&draft.file, driver, |it| Ok(it.cells::<f32>().to_vec())),
            _ => self.write_as(&draft.file, driver, Values::to_f64),
        })
    }
}
