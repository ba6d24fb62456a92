//! Pictures of fields: lines or coloured cells, in panels, as text, PNG or SVG.
//!
//! `parts` gives each dimension its part in the picture, and `series` or `surface` reads what pixels can show. `page`
//! lays that out as a `Scene` of plain shapes, which `raster` and `svg` write.

mod axis;
mod coast;
mod colours;
mod curved;
mod dates;
mod dimension;
mod font;
mod geometry;
mod key;
pub mod overlay;
mod page;
mod parts;
mod placing;
mod raster;
mod scale;
mod scene;
mod series;
mod surface;
mod svg;
mod terminal;
mod ticks;
mod words;

use std::io::Write;

use crate::base::{Error, Result, bail, error};
use crate::field::{Field, Labelled, Name};
use crate::{Reach, Uri};
use axis::Axis;
use dimension::Dimension;
use parts::{Drawn, Parts};
use series::Series;
use surface::Surface;

/// The options, named as in xarray.
#[derive(Default)]
pub struct Style {
    pub title: Option<String>,
    pub cmap: Option<String>,
    pub vmin: Option<f64>,
    pub vmax: Option<f64>,
    pub center: Center,
    pub robust: bool,
    pub levels: Option<Levels>,
    pub coastlines: Option<bool>,
    pub x: Option<Name>,
    pub y: Option<Name>,
    pub yincrease: Option<bool>,
    pub hue: Option<Name>,
    pub add_legend: Option<bool>,
    pub col: Option<Name>,
    pub row: Option<Name>,
    pub col_wrap: Option<usize>,
}

/// The value in the middle of a diverging scale.
#[derive(Clone, Copy, Default)]
pub enum Center {
    #[default]
    ZeroIfBothSigns,
    At(f64),
    Never,
}

pub enum Levels {
    About(usize),
    At(Vec<f64>),
}

#[derive(Clone, Copy)]
pub enum Format {
    Png,
    Svg,
}

impl Format {
    pub fn of(uri: &Uri) -> Result<Self> {
        match &*uri.suffix() {
            "png" => Ok(Self::Png),
            "svg" => Ok(Self::Svg),
            _ => Err(error!("cannot draw {uri}").help("a picture's name ends in .png or .svg")),
        }
    }
}

pub struct Figure {
    title: String,
    /// With its units.
    quantity: String,
    x: Axis,
    y: Axis,
    /// Row by row, what each shows of `row` and of `col`.
    panels: Vec<Vec<String>>,
    /// `None` leaves it to the page.
    columns: Option<usize>,
    content: Content,
}

enum Content {
    Lines(Series),
    Cells(Box<Surface>),
}

impl Figure {
    /// Of one field, or of several on the same dimensions, which are then a line each.
    pub fn of(fields: &[Field], style: &Style) -> Result<Self> {
        let mut fields = parts::squeezed(fields, style)?;
        if let [only] = &mut fields[..] {
            *only = placing::as_map(only, style)?;
        }
        let parts = Parts::of(&fields, style)?;
        let facet = |dim| Dimension::of(&fields[0], dim).map(Dimension::unsorted);
        let facets = parts.facets.iter().map(facet).collect::<Result<Vec<_>>>()?;
        let in_order = |field: &Field| facets.iter().try_fold(field.clone(), |it, dim| it.take(&dim.name, &dim.order));
        let fields = fields.iter().map(in_order).collect::<Result<Vec<_>>>()?;
        let quantity = words::quantity(&fields, style.title.is_some());
        let (content, [x, mut y]) = match &parts.drawn {
            Drawn::Lines { along, hue, upright } => {
                let (series, axes) = Series::read(&fields, &parts.facets, along, hue.as_ref(), *upright, style)?;
                let values = Axis { title: quantity.clone(), ..axes.values };
                (Content::Lines(series), if *upright { [values, axes.along] } else { [axes.along, values] })
            }
            Drawn::Cells { x, y } => {
                let (surface, axes) = Surface::read(&fields[0], &parts.facets, [x, y], style)?;
                (Content::Cells(surface.into()), axes)
            }
        };
        if style.coastlines == Some(true)
            && !matches!(&content, Content::Cells(surface) if surface.coastlines)
            && !axis::are_a_map(&x, &y)
        {
            bail!("coastlines need a map on latitude and longitude, or one with a CRS");
        }
        y.downward = style.yincrease.map_or(y.downward, |increases| !increases);
        let columns = match (&style.row, &style.col) {
            (Some(_), Some(_)) => facets.last().map(Dimension::len),
            (Some(_), None) => Some(1),
            _ => style.col_wrap,
        };
        let title =
            style.title.as_deref().map_or_else(|| words::title(&fields), |title| Ok(words::printable(title)))?;
        Ok(Self { title, quantity, x, y, panels: captions(&facets), columns, content })
    }

    pub fn write(&self, uri: &Uri, reach: &Reach, format: Format) -> Result<()> {
        reach.write_file(uri, |draft| self.draw(&mut draft.file, format))
    }

    pub fn draw(&self, mut output: impl Write, format: Format) -> Result<()> {
        match format {
            Format::Png => raster::write(&page::lay_out(self, raster::DENSITY), output),
            Format::Svg => {
                output.write_all(svg::text(&page::lay_out(self, svg::DENSITY))?.as_bytes()).map_err(Error::new)
            }
        }
    }
}

fn captions(facets: &[Dimension]) -> Vec<Vec<String>> {
    facets.iter().fold(vec![Vec::new()], |panels, facet| {
        let split =
            |above: Vec<String>| (0..facet.len()).map(move |nth| [above.clone(), vec![facet.caption(nth)]].concat());
        panels.into_iter().flat_map(split).collect()
    })
}
