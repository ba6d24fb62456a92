//! What stands to the right of the panels: a colour bar or a legend. Each function returns where it ends.

use super::colours::Colour;
use super::geometry::Rect;
use super::scale::Scale;
use super::scene::{Anchor, Image, LABEL_SIZE, LEADING, Scene, Shape, TICK_LENGTH, TICK_SIZE};
use super::series::Legend;
use super::surface::{MISSING, Surface};
use super::ticks::{self, Tick};
use super::{font, words};

const BAR_WIDTH: f64 = 18.0;
const LONGEST_BAR: f64 = 480.0;
const ARROW: f64 = 16.0;
const MISSING_HEIGHT: f64 = 32.0;
const ENTRY_HEIGHT: f64 = 20.0;
const WIDEST_NAME: f64 = 240.0;

/// A colour bar needs this much, even beside a low map.
pub const LEAST_HEIGHT: f64 = 220.0;

/// Their places are shares of the bar, from its foot.
fn bar_ticks(scale: &Scale, length: f64) -> Vec<Tick> {
    let Some(bands) = scale.levels.len().checked_sub(1) else {
        let ticks = ticks::numbers([scale.low, scale.high], ((length / 40.0) as usize).max(5), 0.0).into_iter();
        return ticks.map(|tick| Tick { place: (tick.place - scale.low) / (scale.high - scale.low), ..tick }).collect();
    };
    let step = scale.levels.windows(2).map(|pair| pair[1] - pair[0]).fold(f64::INFINITY, f64::min);
    let every = (bands as f64 * 1.4 * TICK_SIZE / length).ceil() as usize;
    let zero = scale.levels.iter().position(|level| level.abs() < step * 1e-6).unwrap_or(0);
    let marked = scale.levels.iter().enumerate().skip(zero % every).step_by(every);
    marked
        .map(|(nth, level)| Tick::new(nth as f64 / bands as f64, words::typeset_alone(*level, step / 100.0)))
        .collect()
}

/// `room` has no width.
pub fn colour_bar(scene: &mut Scene, surface: &Surface, quantity: &str, room: Rect, density: f64) -> f64 {
    let scale = &surface.scale;
    let height = room.height.min(LONGEST_BAR);
    let top = (room.top + (room.height - height) / 2.0).round();
    let [below, above] = scale.exceeded.map(|is_exceeded| if is_exceeded { ARROW } else { 0.0 });
    let chip = if surface.has_missing() { MISSING_HEIGHT } else { 0.0 };
    let bar = Rect { left: room.left, top: top + above, width: BAR_WIDTH, height: height - above - below - chip };

    let rows = bar.pixels(density)[1];
    let shades = (0..rows).rev().map(|row| scale.shade_along((row as f64 + 0.5) / rows as f64)).collect();
    scene.shapes.push(Shape::Image(Image { area: bar, size: [1, rows], shades, palette: scale.palette.clone() }));
    let middle = bar.left + BAR_WIDTH / 2.0;
    let foot = [[bar.left, bar.bottom()], [middle, bar.bottom() + below], [bar.right(), bar.bottom()]];
    let head = [[bar.right(), bar.top], [middle, bar.top - above], [bar.left, bar.top]];
    for (end, (corners, shade)) in [(foot, 0), (head, scale.palette.len() - 1)].into_iter().enumerate() {
        if scale.exceeded[end] {
            scene.shapes.push(Shape::Triangle(corners, scale.palette[shade]));
        }
    }
    scene.rule([&foot[..], &head, &foot[..1]].concat());

    let ticks = bar_ticks(scale, bar.height);
    let text_left = bar.right() + TICK_LENGTH + 3.0;
    for tick in &ticks {
        let [x, y] = bar.at([1.0, 1.0 - tick.place]);
        scene.rule(vec![[x, y], [x + TICK_LENGTH, y]]);
        scene.write(&tick.label, [text_left, y], TICK_SIZE, Anchor::Start);
    }
    let label_left = text_left + font::widest(ticks.iter().map(|tick| &tick.label), TICK_SIZE) + 10.0;
    let lines = font::wrapped(quantity, LABEL_SIZE, room.height - chip, 4);
    scene.write_upright(&lines, label_left, bar.at([0.0, 0.5])[1]);
    let right = label_left + lines.len() as f64 * LABEL_SIZE * LEADING;
    if !surface.has_missing() {
        return right;
    }
    let area = Rect { top: top + height - 14.0, height: 14.0, ..bar };
    scene.shapes.push(Shape::Image(Image { area, size: [1, 1], shades: vec![MISSING], palette: Vec::new() }));
    scene.rule(area.outline());
    scene.write("missing", [text_left, area.top + 7.0], TICK_SIZE - 1.0, Anchor::Start);
    right.max(text_left + font::width("missing", TICK_SIZE))
}

pub fn legend_height(legend: &Legend) -> f64 {
    (legend.names.len() + 1) as f64 * ENTRY_HEIGHT
}

pub fn legend(scene: &mut Scene, legend: &Legend, colours: &[Colour], room: Rect) -> f64 {
    let title = font::shortened(&legend.title, LABEL_SIZE, WIDEST_NAME);
    let mut y = room.top + ENTRY_HEIGHT / 2.0;
    scene.write(&title, [room.left, y], LABEL_SIZE, Anchor::Start);
    let mut right = room.left + font::width(&title, LABEL_SIZE);
    y += if title.is_empty() { 0.0 } else { ENTRY_HEIGHT };
    for (name, colour) in legend.names.iter().zip(colours) {
        let name = font::shortened(name, TICK_SIZE, WIDEST_NAME);
        scene.stroke(vec![vec![[room.left + 1.0, y], [room.left + 22.0, y]]], *colour, 3.0);
        scene.write(&name, [room.left + 30.0, y], TICK_SIZE, Anchor::Start);
        right = right.max(room.left + 30.0 + font::width(&name, TICK_SIZE));
        y += ENTRY_HEIGHT;
    }
    right
}
