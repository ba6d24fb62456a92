//! Lays out a figure. The panels are sized first, and the page grows round them.

use std::rc::Rc;

use super::axis::{Axis, Kind};
use super::colours::{Colour, INK};
use super::geometry::{Point, Rect, clipped};
use super::scene::{Anchor, Image, LABEL_SIZE, LEADING, Scene, Shape, Strokes, TICK_LENGTH, TICK_SIZE};
use super::series::Series;
use super::surface::Surface;
use super::ticks::Tick;
use super::{Content, Figure, coast, font, key};

const MARGIN: f64 = 16.0;
const TITLE_SIZE: f64 = 20.0;
const GAP: f64 = 18.0;
const CAPTION_HEIGHT: f64 = 20.0;
/// The most that a lone panel takes, and that several take together unless they would get too small.
const LONE_ROOM: Point = [800.0, 430.0];
const SHARED_ROOM: Point = [1200.0, 660.0];
const LEAST_ROOM: f64 = 90.0;
const THINNEST_MAP: f64 = 24.0;
const WIDEST_TICK: f64 = 170.0;
const GRID_COLOUR: Colour = [230; 3];
const ZERO_COLOUR: Colour = [150; 3];
/// A line of no more points shows each as a dot.
const MOST_DOTS: usize = 24;

struct Page<'a> {
    figure: &'a Figure,
    scene: Scene,
    panels: Vec<Rect>,
    columns: usize,
    x_ticks: Vec<Tick>,
    y_ticks: Vec<Tick>,
    /// The pixels of an image to a unit of the page.
    density: f64,
}

pub fn lay_out(figure: &Figure, density: f64) -> Scene {
    let count = figure.panels.len();
    let columns = figure.columns.unwrap_or_else(|| best_columns(count, usual_aspect(figure))).min(count);
    let rows = count.div_ceil(columns);
    let [width, height] = panel_size(figure, columns, rows);
    let caption = figure.panels[0].len() as f64 * CAPTION_HEIGHT;
    let pitch = [width + GAP, height + caption + 14.0];
    let [all_width, all_height] = [(columns - 1) as f64 * pitch[0] + width, (rows - 1) as f64 * pitch[1] + height];
    let key_height = match &figure.content {
        Content::Cells(_) => key::LEAST_HEIGHT,
        Content::Lines(series) => series.legend.as_ref().map_or(0.0, key::legend_height),
    };
    let body_height = all_height.max(key_height);

    let x_ticks = ticks_across(&figure.x, width);
    let y_ticks = ticks_down(&figure.y, height);
    let title_of = |axis: &Axis, room: f64| match axis.explains_itself() {
        true => Vec::new(),
        false => font::wrapped(&axis.title, LABEL_SIZE, room, 3),
    };
    let [x_title, y_title] = [title_of(&figure.x, all_width), title_of(&figure.y, body_height)];
    let lines_take = |lines: &[String], size: f64| lines.len() as f64 * size * LEADING;
    let tick_width = font::widest(y_ticks.iter().map(|tick| &tick.label), TICK_SIZE).max(20.0);
    let title_room = (all_width + 30.0).max(if body_height > all_height { 0.0 } else { 640.0 });
    let title = font::wrapped(&figure.title, TITLE_SIZE, title_room, 3);
    let overhang = (font::widest(&title, TITLE_SIZE) - all_width) / 2.0;
    let beside = lines_take(&y_title, LABEL_SIZE) + tick_width + TICK_LENGTH + 12.0;
    let left = (MARGIN + beside.max(overhang)).round();
    let body_top = (MARGIN + lines_take(&title, TITLE_SIZE) + 10.0 + caption).round();
    let top = body_top + ((body_height - all_height) / 2.0).round();
    let panel = |nth: usize| Rect {
        left: left + (nth % columns) as f64 * pitch[0],
        top: top + (nth / columns) as f64 * pitch[1],
        width,
        height,
    };

    let panels = (0..count).map(panel).collect();
    let mut page = Page { figure, scene: Scene::default(), panels, columns, x_ticks, y_ticks, density };
    let key_room = Rect { left: left + all_width + 22.0, top: body_top, width: 0.0, height: body_height };
    let right = match &figure.content {
        Content::Cells(surface) => {
            page.draw_cells(surface);
            key::colour_bar(&mut page.scene, surface, &figure.quantity, key_room, density)
        }
        Content::Lines(series) => {
            page.draw_lines(series);
            let draw = |legend| key::legend(&mut page.scene, legend, &series.colours, key_room);
            series.legend.as_ref().map_or(key_room.left, draw)
        }
    };
    (0..count).for_each(|nth| page.draw_frame(nth));

    let tick_lines = if page.x_ticks.iter().any(|tick| !tick.note.is_empty()) { 2.0 } else { 1.0 };
    let foot = top + all_height + TICK_LENGTH + tick_lines * TICK_SIZE * LEADING + 6.0;
    let mut scene = page.scene;
    for (lines, size, top) in [(&title, TITLE_SIZE, MARGIN + top - body_top), (&x_title, LABEL_SIZE, foot)] {
        for (nth, line) in lines.iter().enumerate() {
            scene.write(
                line,
                [left + all_width / 2.0, top + (nth as f64 + 0.5) * size * LEADING],
                size,
                Anchor::Middle,
            );
        }
    }
    scene.write_upright(&y_title, left - beside, top + all_height / 2.0);
    scene.width = (right.max(left + all_width + overhang) + MARGIN).round();
    scene.height = ((foot + lines_take(&x_title, LABEL_SIZE)).max(body_top + body_height + 6.0) + MARGIN - 4.0).round();
    scene
}

fn true_aspect(figure: &Figure) -> Option<f64> {
    if let Content::Cells(surface) = &figure.content { surface.aspect } else { None }
}

fn usual_aspect(figure: &Figure) -> f64 {
    match &figure.content {
        Content::Lines(series) if series.upright => 0.9,
        _ => true_aspect(figure).unwrap_or(1.8),
    }
}

/// The count that makes the panels largest, with few empty places.
fn best_columns(count: usize, aspect: f64) -> usize {
    let cost = |columns: &usize| {
        let rows = count.div_ceil(*columns);
        let width = (SHARED_ROOM[0] / *columns as f64).min(SHARED_ROOM[1] / rows as f64 * aspect);
        (rows * columns) as f64 / count as f64 - width.ln()
    };
    (1..=count).min_by(|a, b| cost(a).total_cmp(&cost(b))).unwrap_or(1)
}

fn panel_size(figure: &Figure, columns: usize, rows: usize) -> Point {
    let share = |side: usize, count: usize| (SHARED_ROOM[side] / count as f64).clamp(LEAST_ROOM, LONE_ROOM[side]);
    let [width, height] = [share(0, columns), share(1, rows)];
    let aspect = usual_aspect(figure);
    let size = match true_aspect(figure) {
        Some(_) => [width.min(height * aspect), height.min(width / aspect)],
        None if aspect < 1.0 => [width.min(height * 1.1), height],
        None => [width, height.min(width / 1.3)],
    };
    size.map(|side| side.max(THINNEST_MAP).round())
}

/// The densest ticks, of at most `most` steps, of which each is as far from the next as it `needs`.
fn fitting(axis: &Axis, length: f64, most: usize, needs: impl Fn(&Tick, &Tick) -> f64) -> Vec<Tick> {
    let most = match &axis.kind {
        Kind::Names(names) => names.len().min(100),
        Kind::Month => 12,
        _ => most,
    };
    let ticks = |most: usize| {
        let mut ticks = axis.ticks(most);
        ticks.iter_mut().for_each(|tick| tick.label = font::shortened(&tick.label, TICK_SIZE, WIDEST_TICK));
        ticks
    };
    let fits = |ticks: &Vec<Tick>| {
        ticks.windows(2).all(|pair| (pair[1].place - pair[0].place) / axis.span() * length >= needs(&pair[0], &pair[1]))
    };
    (1..=most).rev().map(ticks).find(fits).unwrap_or_default()
}

fn ticks_across(axis: &Axis, length: f64) -> Vec<Tick> {
    let needs = |a: &Tick, b: &Tick| {
        let halves = |a: &str, b: &str| (font::width(a, TICK_SIZE) + font::width(b, TICK_SIZE)) / 2.0;
        halves(&a.label, &b.label).max(halves(&a.note, &b.note)) + 12.0
    };
    let apart = if matches!(axis.kind, Kind::Time(_)) { 60.0 } else { 75.0 };
    fitting(axis, length, ((length / apart) as usize).max(6), needs)
}

/// A note joins its label, since an upright axis has no room for two lines.
fn ticks_down(axis: &Axis, length: f64) -> Vec<Tick> {
    let apart = if matches!(axis.kind, Kind::Names(_) | Kind::Month) { 1.15 } else { 1.7 };
    let ticks = fitting(axis, length, ((length / 48.0) as usize).max(5), |_, _| apart * TICK_SIZE);
    let joined = |tick: Tick| match tick.label.contains(':') {
        true => Tick::new(tick.place, format!("{} {}", tick.note, tick.label).trim().to_owned()),
        false => Tick::new(tick.place, format!("{} {}", tick.label, tick.note).trim().to_owned()),
    };
    ticks.into_iter().map(joined).collect()
}

impl Page<'_> {
    fn draw_cells(&mut self, surface: &Surface) {
        let Figure { x, y, .. } = self.figure;
        let first = Rect { left: 0.0, top: 0.0, ..self.panels[0] };
        let size = first.pixels(self.density);
        let coverage = surface.coverage(x, y, size);
        let shores = Rc::new(match &surface.locator {
            Some(locate) => coast::projected(coast::SHORES, x, y, first, locate),
            None if surface.coastlines => coast::paths(coast::SHORES, x, y, first),
            None => Vec::new(),
        });
        let width = if self.panels.len() > 4 { 0.55 } else { 0.8 };
        for (nth, &area) in self.panels.iter().enumerate() {
            let (shades, palette) = (surface.pixels(nth, &coverage), surface.scale.palette.clone());
            self.scene.shapes.push(Shape::Image(Image { area, size, shades, palette }));
            if !shores.is_empty() {
                let strokes = Strokes { paths: shores.clone(), origin: [area.left, area.top], colour: [0; 3], width };
                self.scene.shapes.push(Shape::Strokes(strokes));
            }
        }
    }

    fn draw_lines(&mut self, series: &Series) {
        let Figure { x, y, .. } = self.figure;
        for (&area, lines) in self.panels.iter().zip(&series.panels) {
            let upward = |place: f64| vec![area.at([x.across(place), 0.0]), area.at([x.across(place), 1.0])];
            let level = |place: f64| vec![area.at([0.0, y.down(place)]), area.at([1.0, y.down(place)])];
            let grid = self.x_ticks.iter().map(|tick| upward(tick.place));
            self.scene.stroke(grid.chain(self.y_ticks.iter().map(|it| level(it.place))).collect(), GRID_COLOUR, 1.0);
            let (values, zero) = if series.upright { (x, upward(0.0)) } else { (y, level(0.0)) };
            if values.low < 0.0 && values.high > 0.0 {
                self.scene.stroke(vec![zero], ZERO_COLOUR, 1.0);
            }
            for (line, colour) in lines.iter().zip(&series.colours) {
                let is_crowded = line.len() as f64 > area.width / 2.0 || lines.len() > 20;
                let width = if is_crowded { 1.1 } else { 2.0 };
                let stretches = series.stretches(line, x, y);
                let has_dots = |stretch: &&Vec<Point>| stretch.len() == 1 || line.len() <= MOST_DOTS && !is_crowded;
                let on_page = |path: Vec<Point>| Vec::from_iter(path.into_iter().map(|shares| area.at(shares)));
                let paths = stretches.iter().filter(|stretch| stretch.len() > 1).flat_map(|stretch| clipped(stretch));
                self.scene.stroke(paths.map(on_page).collect(), *colour, width);
                let dots = stretches.iter().filter(has_dots).flatten().flat_map(|point| clipped(&[*point]));
                self.scene.stroke(dots.map(on_page).collect(), *colour, 2.8 * width);
            }
        }
    }

    /// Only the panels on the left and at the foot have their ticks labelled.
    fn draw_frame(&mut self, nth: usize) {
        let Self { figure, scene, columns, .. } = self;
        let area = self.panels[nth];
        let mut rules = vec![area.outline()];
        let is_at_foot = nth + *columns >= self.panels.len();
        let mut unsaid = "";
        for tick in &self.x_ticks {
            let [x, y] = area.at([figure.x.across(tick.place), 1.0]);
            rules.push(vec![[x, y], [x, y + TICK_LENGTH]]);
            unsaid = if tick.note.is_empty() { unsaid } else { &tick.note };
            let half = font::width(&tick.label, TICK_SIZE) / 2.0 - GAP / 2.0 + 2.0;
            let meets_neighbour = *columns > 1 && (x - half < area.left || x + half > area.right());
            if is_at_foot && !meets_neighbour {
                let y = y + TICK_LENGTH + 0.75 * TICK_SIZE;
                scene.write(&tick.label, [x, y], TICK_SIZE, Anchor::Middle);
                let note = std::mem::take(&mut unsaid);
                let x = x.min(area.right() + 30.0 - font::width(note, TICK_SIZE) / 2.0);
                scene.write(note, [x, y + TICK_SIZE * LEADING], TICK_SIZE, Anchor::Middle);
            }
        }
        for tick in &self.y_ticks {
            let [x, y] = area.at([0.0, figure.y.down(tick.place)]);
            rules.push(vec![[x - TICK_LENGTH, y], [x, y]]);
            if nth.is_multiple_of(*columns) {
                scene.write(&tick.label, [x - TICK_LENGTH - 3.0, y], TICK_SIZE, Anchor::End);
            }
        }
        scene.stroke(rules, INK, 1.0);
        let room = area.width + GAP - 4.0;
        let widest = font::widest(figure.panels.iter().flatten(), LABEL_SIZE);
        let size = (LABEL_SIZE * room / widest).clamp(10.0, LABEL_SIZE);
        for (above, line) in figure.panels[nth].iter().rev().enumerate() {
            let at = [area.left + area.width / 2.0, area.top - (above as f64 + 0.6) * CAPTION_HEIGHT];
            // The value tells panels apart, so the name goes first.
            let value = line.split_once(" = ").filter(|_| widest * size > (room + 0.5) * LABEL_SIZE);
            let line = value.map_or(line.as_str(), |(_, value)| value);
            scene.write(&font::shortened(line, size, room + 0.5), at, size, Anchor::Middle);
        }
    }
}
