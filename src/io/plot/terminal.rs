//! A figure as text.

use plotters::prelude::RGBColor;

use super::{Axis, Figure, colour};

const COLUMNS: usize = 64;
const ROWS: usize = 16;
const SHADES: [char; 9] = ['.', ':', '-', '=', '+', '*', '#', '%', '@'];

/// One character that shows two pixels, one above the other.
fn pixel_pair(upper: Option<f64>, lower: Option<f64>, coloured: bool) -> String {
    if !coloured {
        return upper
            .or(lower)
            .map_or(' ', |share| SHADES[(share * (SHADES.len() - 1) as f64).round() as usize])
            .into();
    }
    let code = |RGBColor(red, green, blue)| format!("2;{red};{green};{blue}");
    format!("\x1b[38;{};48;{}m▀\x1b[0m", code(colour(upper)), code(colour(lower)))
}

impl Figure {
    pub fn to_text(&self, coloured: bool) -> String {
        let (rows, top, bottom, side) = match &self.y {
            Some(y) => (self.map(y, coloured), y.label(y.places[y.places.len() - 1]), y.label(y.places[0]), &y.title),
            None => (self.series(), self.value_label(self.high), self.value_label(self.low), &self.quantity),
        };
        let margin = top.len().max(bottom.len());
        let mut text = format!("{}\n{side}\n", self.title);
        for (nth, row) in rows.iter().enumerate() {
            let label = if nth == 0 {
                &top
            } else if nth == ROWS - 1 {
                &bottom
            } else {
                ""
            };
            text += &format!("{label:>margin$} │{row}\n");
        }
        let first = self.x.label(self.x.places[0]);
        let last = self.x.label(self.x.places[self.x.places.len() - 1]);
        let between = COLUMNS.saturating_sub(first.len() + last.len());
        text += &format!(
            "{:margin$} └{}\n{:margin$}  {first}{:^between$}{last}",
            "",
            "─".repeat(COLUMNS),
            "",
            self.x.title
        );
        if self.y.is_some() {
            let bar: String = (0..18)
                .map(|nth| Some(f64::from(nth) / 17.0))
                .map(|share| pixel_pair(share, share, coloured))
                .collect();
            text += &format!(
                "\n{:margin$}  {} {bar} {}  {}",
                "",
                self.value_label(self.low),
                self.value_label(self.high),
                self.quantity
            );
        }
        text
    }

    fn map(&self, y: &Axis, coloured: bool) -> Vec<String> {
        let row = |pair: &[Vec<Option<f64>>]| {
            pair[0].iter().zip(&pair[1]).map(|(upper, lower)| pixel_pair(*upper, *lower, coloured)).collect()
        };
        self.pixels(y, COLUMNS, 2 * ROWS).chunks(2).map(row).collect()
    }

    /// A line of Braille dots: two across and four down in each character.
    fn series(&self) -> Vec<String> {
        const DOTS: [[u32; 2]; 4] = [[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]];
        let mut characters = [[0; COLUMNS]; ROWS];
        let extent = self.x.extent();
        let point = |(place, cell): (&f64, &f64)| {
            let across = (place - extent.start) / (extent.end - extent.start) * (2 * COLUMNS - 1) as f64;
            Some((across, (1.0 - self.share(*cell)?) * (4 * ROWS - 1) as f64))
        };
        let mut before = None;
        for here in self.x.places.iter().zip(&self.cells).map(point) {
            if let Some((to, from)) = here.zip(before.or(here)) {
                let steps = (to.0 - from.0).abs().max((to.1 - from.1).abs()).ceil().max(1.0);
                for along in (0..=steps as usize).map(|step| step as f64 / steps) {
                    let x = (from.0 + (to.0 - from.0) * along).round() as usize;
                    let y = (from.1 + (to.1 - from.1) * along).round() as usize;
                    characters[y / 4][x / 2] |= DOTS[y % 4][x % 2];
                }
            }
            before = here;
        }
        let character = |dots: &u32| char::from_u32(0x2800 + dots).filter(|_| *dots != 0).unwrap_or(' ');
        characters.iter().map(|row| row.iter().map(character).collect()).collect()
    }
}
