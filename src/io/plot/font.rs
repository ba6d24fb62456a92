//! The one typeface, and the room that text takes in it.

use ab_glyph::{Font, FontRef, GlyphId, PxScale};
use once_cell::sync::Lazy;

pub static FACE: Lazy<FontRef<'static>> =
    Lazy::new(|| FontRef::try_from_slice(dejavu::sans::regular()).expect("the font is compiled in"));

/// The units of the font in an em.
const EM: f64 = 2048.0;

/// Sizes are ems, as in SVG, and `ab_glyph` wants the height of a line.
pub fn scale(size: f64) -> PxScale {
    PxScale::from(FACE.height_unscaled() * (size / EM) as f32)
}

/// Each glyph, with where it starts and ends.
pub fn glyphs(text: &str, size: f64) -> impl Iterator<Item = (GlyphId, [f64; 2])> {
    text.chars().map(|letter| FACE.glyph_id(letter)).scan((None, 0.0), move |(before, end), glyph| {
        let start = *end + f64::from(before.map_or(0.0, |before| FACE.kern_unscaled(before, glyph))) * size / EM;
        (*before, *end) = (Some(glyph), start + f64::from(FACE.h_advance_unscaled(glyph)) * size / EM);
        Some((glyph, [start, *end]))
    })
}

pub fn width(text: &str, size: f64) -> f64 {
    glyphs(text, size).last().map_or(0.0, |(_, [_, end])| end)
}

pub fn widest<'a>(texts: impl IntoIterator<Item = &'a String>, size: f64) -> f64 {
    texts.into_iter().map(|text| width(text, size)).fold(0.0, f64::max)
}

/// With its end cut off if it is wider than `room`.
pub fn shortened(text: &str, size: f64, room: f64) -> String {
    if width(text, size) <= room {
        return text.to_owned();
    }
    let count = glyphs(text, size).take_while(|(_, [_, end])| end + size <= room).count();
    text.chars().take(count).chain(['…']).collect()
}

/// In at most `most` lines, broken after commas if that is enough, and else between words.
pub fn wrapped(text: &str, size: f64, room: f64, most: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    let clauses_fit = text.split_inclusive(", ").all(|clause| width(clause, size) <= room);
    for word in
        text.split_inclusive(if clauses_fit { ", " } else { " " }).map(str::trim).filter(|word| !word.is_empty())
    {
        let is_last = lines.len() == most;
        match lines.last_mut() {
            Some(line) if is_last || width(&format!("{line} {word}"), size) <= room => *line += &format!(" {word}"),
            _ => lines.push(word.to_owned()),
        }
    }
    lines.iter().map(|line| shortened(line, size, room)).collect()
}
