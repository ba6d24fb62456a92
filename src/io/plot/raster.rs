//! A scene as a PNG file.

use std::io::Write;
use std::ops::Range;

use ab_glyph::Font;

use super::colours::{Colour, INK, WHITE, mixed};
use super::font;
use super::geometry::{Point, bounds, distance_to_segment};
use super::scene::{Anchor, Image, STRIPE_PERIOD, STRIPES, Scene, Shape, Strokes, Text};
use super::surface::{MISSING, OFF_THE_GRID};
use crate::base::{Error, Result, budget};

/// Pixels to a unit of the page. A lone panel then about fills a screen of 1920 by 1080.
pub const DENSITY: f64 = 2.0;

struct Canvas {
    width: usize,
    height: usize,
    pixels: Vec<Colour>,
}

pub fn write(scene: &Scene, output: impl Write) -> Result<()> {
    let [width, height] = [scene.width, scene.height].map(|side| (side * DENSITY) as usize);
    budget::reserve(width * height * size_of::<Colour>())?;
    let mut canvas = Canvas { width, height, pixels: vec![WHITE; width * height] };
    for shape in &scene.shapes {
        match shape {
            Shape::Strokes(strokes) => canvas.stroke(strokes),
            Shape::Triangle(corners, colour) => canvas.fill(corners.map(in_pixels), *colour),
            Shape::Text(text) => canvas.write(text),
            Shape::Image(image) => canvas.paste(image),
        }
    }
    let mut encoder = png::Encoder::new(output, width as u32, height as u32);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header().map_err(Error::new)?;
    writer.write_image_data(canvas.pixels.as_flattened()).and_then(|()| writer.finish()).map_err(Error::new)
}

fn in_pixels(point: Point) -> Point {
    point.map(|place| place * DENSITY)
}

fn centre(column: usize, row: usize) -> Point {
    [column as f64 + 0.5, row as f64 + 0.5]
}

impl Canvas {
    /// The columns and the rows within `reach` of some points.
    fn around(&self, points: impl IntoIterator<Item = Point>, reach: f64) -> [Range<usize>; 2] {
        let [low, high] = bounds(points);
        [(0, self.width), (1, self.height)]
            .map(|(nth, len)| (low[nth] - reach) as usize..((high[nth] + reach).ceil() as usize).min(len))
    }

    fn blend(&mut self, column: usize, row: usize, colour: Colour, cover: f64) {
        if column < self.width && row < self.height && cover > 0.0 {
            let pixel = &mut self.pixels[row * self.width + column];
            *pixel = mixed(*pixel, colour, cover.min(1.0));
        }
    }

    /// The cover of all segments is found first, or their joints would be darker.
    fn stroke(&mut self, strokes: &Strokes) {
        let place = |point: &Point| in_pixels([point[0] + strokes.origin[0], point[1] + strokes.origin[1]]);
        let reach = strokes.width * DENSITY / 2.0 + 0.5;
        let [columns, rows] = self.around(strokes.paths.iter().flatten().map(place), reach);
        let mut covers = vec![0_u8; columns.len() * rows.len()];
        let offset = |column: usize, row: usize| (row - rows.start) * columns.len() + column - columns.start;
        for path in strokes.paths.iter() {
            for nth in usize::from(path.len() > 1)..path.len() {
                let [from, to] = [&path[nth.saturating_sub(1)], &path[nth]].map(place);
                let [near_columns, near_rows] = self.around([from, to], reach);
                for row in near_rows {
                    for column in near_columns.clone() {
                        let cover = &mut covers[offset(column, row)];
                        *cover =
                            (*cover).max((255.0 * (reach - distance_to_segment(centre(column, row), from, to))) as u8);
                    }
                }
            }
        }
        for row in rows.clone() {
            for column in columns.clone() {
                self.blend(column, row, strokes.colour, f64::from(covers[offset(column, row)]) / 255.0);
            }
        }
    }

    /// Its edges are rough, since an outline covers them.
    fn fill(&mut self, corners: [Point; 3], colour: Colour) {
        let [columns, rows] = self.around(corners, 0.0);
        for row in rows {
            for column in columns.clone() {
                let [x, y] = centre(column, row);
                let sides = [0, 1, 2].map(|nth| {
                    let [from, to] = [corners[nth], corners[(nth + 1) % 3]];
                    (to[0] - from[0]) * (y - from[1]) > (to[1] - from[1]) * (x - from[0])
                });
                self.blend(column, row, colour, f64::from(sides == [sides[0]; 3]));
            }
        }
    }

    fn write(&mut self, text: &Text) {
        let size = text.size * DENSITY;
        let shift = match text.anchor {
            Anchor::Start => 0.0,
            Anchor::Middle => font::width(&text.text, size) / 2.0,
            Anchor::End => font::width(&text.text, size),
        };
        let [x, y] = in_pixels(text.at).map(|place| place.round() as isize);
        for (glyph, [start, _]) in font::glyphs(&text.text, size) {
            let glyph = glyph.with_scale_and_position(font::scale(size), ((start - shift) as f32, 0.0));
            let Some(outline) = font::FACE.outline_glyph(glyph) else { continue };
            let corner = outline.px_bounds().min;
            outline.draw(|along, below, cover| {
                let [along, below] = [along as isize + corner.x as isize, below as isize + corner.y as isize];
                let [column, row] = if text.upright { [x + below, y - along - 1] } else { [x + along, y + below] };
                if let (Ok(column), Ok(row)) = (column.try_into(), row.try_into()) {
                    self.blend(column, row, INK, cover.into());
                }
            });
        }
    }

    fn paste(&mut self, image: &Image) {
        let [columns, rows] = self.around([[0.0; 2], [1.0; 2]].map(|shares| in_pixels(image.area.at(shares))), 0.0);
        let period = (STRIPE_PERIOD * DENSITY) as usize;
        for (down, row) in rows.clone().enumerate() {
            let shades = &image.shades[down * image.size[1] / rows.len() * image.size[0]..];
            for (across, column) in columns.clone().enumerate() {
                self.pixels[row * self.width + column] = match shades[across * image.size[0] / columns.len()] {
                    MISSING => STRIPES[usize::from((row + column) % period < period / 4)],
                    OFF_THE_GRID => WHITE,
                    shade => image.palette[usize::from(shade)],
                };
            }
        }
    }
}
