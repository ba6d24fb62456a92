//! A scene as SVG. Text and lines stay what they are, and cells are an embedded PNG.

use std::rc::Rc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use quick_xml::escape::escape;

use super::colours::{Colour, INK, WHITE};
use super::geometry::{Point, Rect};
use super::scene::{Anchor, Image, STRIPE_PERIOD, STRIPES, Scene, Shape, Strokes, Text};
use super::surface::MISSING;
use crate::base::{Error, Result};

/// The pixels of an image to a unit of the page. More would make a noisy map's file large.
pub const DENSITY: f64 = 1.25;

pub fn text(scene: &Scene) -> Result<String> {
    let Scene { width, height, .. } = scene;
    let mut lines = vec![
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" xmlns:xlink=\"http://www.w3.org/1999/xlink\" width=\"{width}\" \
             height=\"{height}\" viewBox=\"0 0 {width} {height}\" font-family=\"DejaVu Sans, Verdana, sans-serif\" \
             fill=\"{}\" stroke-linecap=\"round\" stroke-linejoin=\"round\">",
            hex(INK)
        ),
        stripes(),
        format!(r#"<rect width="{width}" height="{height}" fill="{}"/>"#, hex(WHITE)),
    ];
    let mut has_shared = false;
    for shape in &scene.shapes {
        lines.push(match shape {
            Shape::Strokes(strokes) if Rc::strong_count(&strokes.paths) > 1 => {
                let is_first = !std::mem::replace(&mut has_shared, true);
                let shared =
                    if is_first { format!(r#"<defs><g id="coast">{}</g></defs>"#, path(strokes)) } else { "".into() };
                format!(r##"{shared}<use xlink:href="#coast" x="{}" y="{}"/>"##, strokes.origin[0], strokes.origin[1])
            }
            Shape::Strokes(strokes) if strokes.origin == [0.0; 2] => path(strokes),
            Shape::Strokes(strokes) => {
                format!(
                    r#"<g transform="translate({} {})">{}</g>"#,
                    strokes.origin[0],
                    strokes.origin[1],
                    path(strokes)
                )
            }
            Shape::Triangle(corners, colour) => format!(r#"<path d="{}z" fill="{}"/>"#, steps(corners), hex(*colour)),
            Shape::Text(text) => words(text),
            Shape::Image(image) => embedded(image)?,
        });
    }
    Ok(lines.join("\n") + "\n</svg>\n")
}

fn hex([red, green, blue]: Colour) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}

fn stripes() -> String {
    let side = STRIPE_PERIOD / 2_f64.sqrt();
    format!(
        "<defs><pattern id=\"missing\" width=\"{side:.2}\" height=\"{side:.2}\" patternUnits=\"userSpaceOnUse\" \
         patternTransform=\"rotate(45)\"><rect width=\"{side:.2}\" height=\"{side:.2}\" fill=\"{}\"/>\
         <rect width=\"{:.2}\" height=\"{side:.2}\" fill=\"{}\"/></pattern></defs>",
        hex(STRIPES[0]),
        side / 4.0,
        hex(STRIPES[1]),
    )
}

/// Each point is given from the one before. They are rounded first, so that no error adds up.
fn steps(points: &[Point]) -> String {
    let tenths = Vec::from_iter(points.iter().map(|point| point.map(|place| (place * 10.0).round())));
    let pair = |[x, y]: Point| format!("{} {}", x / 10.0, y / 10.0);
    let moves = Vec::from_iter(tenths.windows(2).map(|ends| pair([ends[1][0] - ends[0][0], ends[1][1] - ends[0][1]])));
    format!("M{}l{}", pair(tenths[0]), if moves.is_empty() { "0 0".to_owned() } else { moves.join(" ") })
}

fn path(strokes: &Strokes) -> String {
    let steps = String::from_iter(strokes.paths.iter().map(|path| steps(path)));
    format!(r#"<path d="{steps}" fill="none" stroke="{}" stroke-width="{:.2}"/>"#, hex(strokes.colour), strokes.width)
}

fn words(Text { text, at: [x, y], size, anchor, upright }: &Text) -> String {
    let anchor = match anchor {
        Anchor::Start => "start",
        Anchor::Middle => "middle",
        Anchor::End => "end",
    };
    let turn = if *upright { format!(r#" transform="rotate(-90 {x:.1} {y:.1})""#) } else { String::new() };
    format!(r#"<text x="{x:.1}" y="{y:.1}" font-size="{size:.1}" text-anchor="{anchor}"{turn}>{}</text>"#, escape(text))
}

/// Missing cells are transparent, over stripes.
fn embedded(image: &Image) -> Result<String> {
    let mut palette = image.palette.clone();
    palette.resize(256, WHITE);
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, image.size[0] as u32, image.size[1] as u32);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(palette.as_flattened());
    encoder.set_trns(Vec::from_iter((0..=u8::MAX).map(|shade| if shade == MISSING { 0 } else { u8::MAX })));
    let mut writer = encoder.write_header().map_err(Error::new)?;
    writer.write_image_data(&image.shades).and_then(|()| writer.finish()).map_err(Error::new)?;
    let Rect { left, top, width, height } = image.area;
    let area = format!(r#"x="{left}" y="{top}" width="{width}" height="{height}""#);
    let under =
        if image.shades.contains(&MISSING) { format!(r#"<rect {area} fill="url(#missing)"/>"#) } else { "".into() };
    Ok(format!(
        "{under}<image {area} preserveAspectRatio=\"none\" image-rendering=\"optimizeSpeed\" \
         style=\"image-rendering:pixelated\" xlink:href=\"data:image/png;base64,{}\"/>",
        STANDARD.encode(file)
    ))
}
