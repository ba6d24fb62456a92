//! A figure as text, one panel below the other.

use super::colours::Colour;
use super::geometry::clipped;
use super::scene::STRIPES;
use super::series::Series;
use super::surface::Surface;
use super::{Content, Figure, words};

const COLUMNS: usize = 64;
const ROWS: usize = 16;
const SHADES: [char; 9] = ['.', ':', '-', '=', '+', '*', '#', '%', '@'];
/// These tell lines apart where there are no colours.
const MARKS: &[u8] = b"*o+x#@%=&$abcdefghij";

fn code([red, green, blue]: Colour) -> String {
    format!("2;{red};{green};{blue}")
}

fn painted(character: char, colour: Colour) -> String {
    format!("\x1b[38;{}m{character}\x1b[0m", code(colour))
}

/// One character that shows two pixels, one above the other. A shade outside the palette is no value.
fn pixel_pair(shades: [u8; 2], palette: &[Colour], coloured: bool) -> String {
    let shades = shades.map(|shade| Some(usize::from(shade)).filter(|shade| *shade < palette.len()));
    match shades[0].or(shades[1]) {
        None => " ".to_owned(),
        Some(shade) if !coloured => {
            SHADES[(shade as f64 / (palette.len() - 1) as f64 * (SHADES.len() - 1) as f64).round() as usize].into()
        }
        Some(_) => {
            let [upper, lower] = shades.map(|shade| code(shade.map_or(STRIPES[0], |shade| palette[shade])));
            format!("\x1b[38;{upper};48;{lower}m▀\x1b[0m")
        }
    }
}

fn mark(series: &Series, line: usize, dots: char, coloured: bool) -> String {
    match series.colours.len() {
        1 => dots.into(),
        _ if coloured => painted(dots, series.colours[line]),
        _ => char::from(MARKS[line % MARKS.len()]).into(),
    }
}

impl Figure {
    pub fn to_text(&self, coloured: bool) -> String {
        let [[left, right], [low, high]] = match &self.content {
            Content::Cells(surface) if surface.mesh.is_none() => {
                [&surface.x, &surface.y].map(|dim| [0, dim.len() - 1].map(|nth| dim.place(nth)))
            }
            Content::Cells(_) => [&self.x, &self.y].map(|axis| [axis.low, axis.high]),
            Content::Lines(series) if series.upright => [[self.x.low, self.x.high], series.ends],
            Content::Lines(series) => [series.ends, [self.y.low, self.y.high]],
        };
        let [top, bottom] = if self.y.downward { [low, high] } else { [high, low] }.map(|place| self.y.label(place));
        let margin = top.chars().count().max(bottom.chars().count());
        let mut lines = vec![self.title.clone(), self.y.title.clone()];
        for (panel, caption) in self.panels.iter().enumerate() {
            if !caption.is_empty() {
                lines.push(format!("{:margin$}  {}", "", caption.join(", ")));
            }
            let rows = match &self.content {
                Content::Cells(surface) => self.cells(surface, panel, coloured),
                Content::Lines(series) => self.lines(series, panel, coloured),
            };
            for (nth, row) in rows.iter().enumerate() {
                let label = [(0, &top), (ROWS - 1, &bottom)].into_iter().find(|(at, _)| *at == nth);
                lines.push(format!("{:>margin$} │{row}", label.map_or("", |(_, label)| label)));
            }
            lines.push(format!("{:margin$} └{}", "", "─".repeat(COLUMNS)));
        }
        let [first, last] = [left, right].map(|place| self.x.label(place));
        let between = COLUMNS.saturating_sub(first.chars().count() + last.chars().count());
        lines.push(format!("{:margin$}  {first}{:^between$}{last}", "", self.x.title));
        lines.extend(self.key(coloured).map(|key| format!("{:margin$}  {key}", "")));
        lines.retain(|line| !line.is_empty());
        lines.join("\n")
    }

    fn key(&self, coloured: bool) -> Option<String> {
        match &self.content {
            Content::Cells(surface) => {
                let scale = &surface.scale;
                let shades = (0..18).map(|nth| scale.shade_along(f64::from(nth) / 17.0));
                let bar = String::from_iter(shades.map(|shade| pixel_pair([shade; 2], &scale.palette, coloured)));
                let [low, high] =
                    [scale.low, scale.high].map(|end| words::number(end, (scale.high - scale.low) / 100.0));
                Some(format!("{low} {bar} {high}  {}", self.quantity))
            }
            Content::Lines(series) => {
                let names = series.legend.as_ref()?.names.iter().enumerate();
                Some(
                    Vec::from_iter(names.map(|(nth, name)| format!("{} {name}", mark(series, nth, '━', coloured))))
                        .join("  "),
                )
            }
        }
    }

    fn cells(&self, surface: &Surface, panel: usize, coloured: bool) -> Vec<String> {
        let pixels = surface.pixels(panel, &surface.coverage(&self.x, &self.y, [COLUMNS, 2 * ROWS]));
        let row = |pair: &[u8]| {
            (0..COLUMNS)
                .map(|nth| pixel_pair([pair[nth], pair[COLUMNS + nth]], &surface.scale.palette, coloured))
                .collect()
        };
        pixels.chunks(2 * COLUMNS).map(row).collect()
    }

    /// In Braille dots: two across and four down in each character.
    fn lines(&self, series: &Series, panel: usize, coloured: bool) -> Vec<String> {
        const DOTS: [[u32; 2]; 4] = [[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]];
        let mut characters = [[(0, 0); COLUMNS]; ROWS];
        for (nth, line) in series.panels[panel].iter().enumerate() {
            for path in series.stretches(line, &self.x, &self.y).iter().flat_map(|stretch| clipped(stretch)) {
                let dots = path.iter().map(|[x, y]| [x * (2 * COLUMNS - 1) as f64, y * (4 * ROWS - 1) as f64]);
                for (from, to) in dots.clone().take(1).chain(dots.clone()).zip(dots) {
                    let steps = (to[0] - from[0]).abs().max((to[1] - from[1]).abs()).ceil().max(1.0);
                    for along in (0..=steps as usize).map(|step| step as f64 / steps) {
                        let [x, y] = [0, 1].map(|side| (from[side] + (to[side] - from[side]) * along).round() as usize);
                        let (dots, line) = &mut characters[y / 4][x / 2];
                        (*dots, *line) = (*dots | DOTS[y % 4][x % 2], nth);
                    }
                }
            }
        }
        let character = |&(dots, line): &(u32, usize)| match char::from_u32(0x2800 + dots).filter(|_| dots != 0) {
            Some(dots) => mark(series, line, dots, coloured),
            None => " ".to_owned(),
        };
        characters.iter().map(|row| row.iter().map(character).collect()).collect()
    }
}
