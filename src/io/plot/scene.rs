//! A picture as plain shapes, in the order in which they are drawn.

use std::rc::Rc;

use super::colours::{Colour, INK};
use super::geometry::{Point, Rect};

pub const TICK_SIZE: f64 = 14.0;
pub const LABEL_SIZE: f64 = 15.0;
/// From one line of text to the next, in sizes.
pub const LEADING: f64 = 1.25;
pub const TICK_LENGTH: f64 = 5.0;

/// Missing cells are striped, since any plain colour is in some colour map.
pub const STRIPES: [Colour; 2] = [[232; 3], [186; 3]];
/// Along a row. The darker stripe takes a quarter of it.
pub const STRIPE_PERIOD: f64 = 8.0;

#[derive(Default)]
pub struct Scene {
    pub width: f64,
    pub height: f64,
    pub shapes: Vec<Shape>,
}

pub enum Shape {
    Strokes(Strokes),
    Triangle([Point; 3], Colour),
    Text(Text),
    Image(Image),
}

/// A path of one point is a dot.
pub struct Strokes {
    /// Panels share their coastlines.
    pub paths: Rc<Vec<Vec<Point>>>,
    pub origin: Point,
    pub colour: Colour,
    pub width: f64,
}

pub struct Text {
    pub text: String,
    /// On the baseline.
    pub at: Point,
    pub size: f64,
    pub anchor: Anchor,
    /// Whether it is read from the bottom up.
    pub upright: bool,
}

#[derive(Clone, Copy)]
pub enum Anchor {
    Start,
    Middle,
    End,
}

pub struct Image {
    pub area: Rect,
    /// Its columns and rows.
    pub size: [usize; 2],
    /// Places in the palette, or the two shades that a surface sets aside.
    pub shades: Vec<u8>,
    pub palette: Vec<Colour>,
}

impl Scene {
    pub fn stroke(&mut self, paths: Vec<Vec<Point>>, colour: Colour, width: f64) {
        if !paths.is_empty() {
            self.shapes.push(Shape::Strokes(Strokes { paths: paths.into(), origin: [0.0; 2], colour, width }));
        }
    }

    pub fn rule(&mut self, path: Vec<Point>) {
        self.stroke(vec![path], INK, 1.0);
    }

    /// `at` is halfway up its digits.
    pub fn write(&mut self, text: &str, [x, y]: Point, size: f64, anchor: Anchor) {
        if !text.is_empty() {
            let at = [x, y + 0.36 * size];
            self.shapes.push(Shape::Text(Text { text: text.to_owned(), at, size, anchor, upright: false }));
        }
    }

    /// Lines of a label that are read from the bottom up, to the right of `left` and centred on `middle`.
    pub fn write_upright(&mut self, lines: &[String], left: f64, middle: f64) {
        for (nth, line) in lines.iter().enumerate() {
            let at = [left + (nth as f64 * LEADING + 0.9) * LABEL_SIZE, middle];
            let text = Text { text: line.clone(), at, size: LABEL_SIZE, anchor: Anchor::Middle, upright: true };
            self.shapes.push(Shape::Text(text));
        }
    }
}
