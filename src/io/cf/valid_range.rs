//! What a valid range hides. It may mark bad cells, or be stale and hide true extremes, so the user is told.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::base::context::Context;
use crate::base::{error, log};

/// Cells are told apart, so that none counts twice, up to this many.
const MOST_COUNTED: usize = 200_000;

/// The cells outside one range, in all files that have it for a variable of one name.
#[derive(Default)]
pub struct Hidden {
    /// The place of the file in `files`, and of the cell in its array.
    cells: HashSet<(usize, usize)>,
    files: Vec<Arc<str>>,
    /// The least and the greatest stored number.
    ends: Option<(f64, f64)>,
    is_told: bool,
}

pub type Tally = Arc<Mutex<Hidden>>;

type Tallies = Mutex<BTreeMap<(Arc<str>, String), Tally>>;

/// `range` is as a message shows it.
pub fn tally(variable: &Arc<str>, range: String) -> Tally {
    Context::with(Context::of_call::<Tallies>).lock().entry((variable.clone(), range)).or_default().clone()
}

/// Whether it is a number that people write for "missing", such as -999, 1e20 or the end of a type.
pub fn is_usual_marker(number: f64) -> bool {
    let digits = format!("{}", number.abs() as f32).replace('.', "");
    let is_nines = digits.len() >= 2 && digits.bytes().all(|digit| digit == b'9') && (number < 0.0 || digits.len() > 2);
    is_nines || number.abs() >= 1e15 || [-128.0, 255.0, -32768.0, -32767.0, 32767.0, 65535.0].contains(&number)
}

impl Hidden {
    /// The one number that has been hidden, if that marks missing cells and is no value.
    pub fn sentinel(&self) -> Option<f64> {
        self.ends.filter(|(least, most)| least == most && is_usual_marker(*least)).map(|it| it.0)
    }

    pub fn is_full(&self) -> bool {
        self.cells.len() >= MOST_COUNTED && self.sentinel().is_none()
    }

    /// Notes stored numbers of `file`, each with its place in its array.
    pub fn add(&mut self, file: &Arc<str>, cells: impl Iterator<Item = (usize, f64)>) {
        let nth = self.files.iter().rposition(|known| known == file).unwrap_or(self.files.len());
        if nth == self.files.len() {
            self.files.push(file.clone());
        }
        for (place, number) in cells {
            let (least, most) = self.ends.unwrap_or((number, number));
            self.ends = Some((least.min(number), most.max(number)));
            if self.cells.len() < MOST_COUNTED {
                self.is_told &= !self.cells.insert((nth, place));
            }
        }
    }
}

pub const WAY_OUT: &str = "if they are true values, open the file with #{valid_range: false}";

/// Warns of what valid ranges have hidden since this was last called.
pub fn report_hidden() {
    for ((variable, range), tally) in Context::with(Context::of_call::<Tallies>).lock().iter() {
        let mut hidden = tally.lock();
        if hidden.cells.is_empty() || hidden.sentinel().is_some() || std::mem::replace(&mut hidden.is_told, true) {
            continue;
        }
        let count = match hidden.cells.len() {
            1 => "1 value".to_owned(),
            MOST_COUNTED => format!("{MOST_COUNTED} or more values"),
            count => format!("{count} values"),
        };
        let first = hidden.files.iter().min().cloned().unwrap_or_default();
        let others =
            if hidden.files.len() > 1 { format!(" and {} more", hidden.files.len() - 1) } else { String::new() };
        log::warn(error!("{first}{others}: the valid_range of `{variable}`, {range}, hid {count}").help(WAY_OUT));
    }
}
