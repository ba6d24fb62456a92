//! Which cells besides its own an expression makes a value from.

use std::collections::HashMap;

use super::calls::{Arguments, REDUCTIONS, Term};
use crate::Spread;

/// Taken for a window whose length is computed from the data.
const FARTHEST: i64 = 10_000;

#[derive(Clone, Default)]
pub struct Neighbourhood {
    /// For each dimension that it slides along, at least as many steps as it looks back and ahead.
    pub sliding: HashMap<String, [i64; 2]>,
    /// Of its reductions over whole axes, and its positions on them.
    pub spread: Spread,
}

/// The whole numbers that are known before anything is read, by the names of their lines.
#[derive(Default)]
pub struct Counts(HashMap<String, i64>);

impl Counts {
    fn get(&self, code: &str) -> Option<i64> {
        code.parse().ok().or_else(|| self.0.get(code).copied())
    }

    pub fn fold(&mut self, name: &str, a: &str, symbol: &str, b: &str) {
        let folded = self.get(a).zip(self.get(b)).and_then(|(a, b)| match symbol {
            "+" => a.checked_add(b),
            "-" => a.checked_sub(b),
            "*" => a.checked_mul(b),
            "//" if b > 0 => Some(a.div_euclid(b)),
            _ => None,
        });
        self.0.extend(folded.map(|count| (name.to_owned(), count)));
    }
}

impl Neighbourhood {
    /// Notes the call of `name` on `on`.
    pub(super) fn note(&mut self, on: &Term, name: &str, arguments: &Arguments, counts: &Counts) {
        let count = |code: &str| counts.get(code).map(|count| count.clamp(-FARTHEST, FARTHEST));
        let keyword = |key: &str| arguments.keywords.iter().find(|(own, _)| own == key).map(|(_, code)| code.as_str());
        let given = |nth: usize, key: &str| arguments.positional.get(nth).map(String::as_str).or_else(|| keyword(key));
        let mut slide = |dim: &str, steps: Option<[i64; 2]>| {
            let total = self.sliding.entry(dim.trim_matches('"').to_owned()).or_default();
            let steps = steps.unwrap_or([FARTHEST; 2]);
            *total = [0, 1].map(|side| (total[side] + steps[side].max(0)).min(FARTHEST));
        };
        match name {
            _ if matches!(on, Term::Windows(_)) => {}
            "shift" => arguments.keywords.iter().for_each(|(dim, by)| slide(dim, count(by).map(|by| [by, -by]))),
            "diff" => {
                let order = given(1, "n").map_or(Some(1), count);
                slide(given(0, "dim").unwrap_or_default(), order.map(|order| [order, 0]));
            }
            "differentiate" => slide(given(0, "coord").unwrap_or_default(), Some([1, 1])),
            "rolling" => {
                let is_centred = keyword("center").is_some_and(|code| code != "false");
                let sides = |len: i64| if is_centred { [len / 2, (len - 1) / 2] } else { [len - 1, 0] };
                let windows = arguments.keywords.iter().filter(|(key, _)| key != "center" && key != "min_periods");
                windows.for_each(|(dim, len)| slide(dim, count(len).map(sides)));
            }
            "isel" => {
                let dims = arguments.keywords.iter().map(|(dim, _)| dim.as_str()).filter(|dim| *dim != "drop");
                self.spread = self.spread.max(Spread::along(dims));
            }
            _ if ["quantile", "cumsum", "integrate"].contains(&name)
                || REDUCTIONS.contains(&name.strip_prefix("nan").unwrap_or(name)) =>
            {
                let dims = given(usize::from(name == "quantile"), "dim").or(keyword("coord"));
                let dims = dims.filter(|_| !matches!(on, Term::Numpy)).into_iter().flat_map(|list| list.split(','));
                self.spread = self.spread.max(Spread::along(dims.map(|dim| dim.trim_matches([' ', '"', '[', ']']))));
            }
            _ => {}
        }
    }
}

#[test]
fn windows_reach_as_far_as_their_lengths_say() {
    let reach = |text: &str| super::translate(text).unwrap().reach;
    for (text, steps) in [
        ("v.rolling(time=2*7, min_periods=99).mean()", [13, 0]),
        ("v.rolling(time=4, center=True).max()", [2, 1]),
        ("v.shift(time=-(1+2)).diff('time', n=2) + v.shift(lon=50)", [2, 3]),
        ("v.differentiate('time', datetime_unit='s')", [1, 1]),
    ] {
        assert_eq!((reach(text).sliding["time"], reach(text).spread), (steps, Spread::Cell), "{text}");
    }
    for (text, spread) in [
        ("v - np.nanmean(v)", Spread::Record),
        ("v.cumsum('time')", Spread::Record),
        ("v.quantile(0.9, ['lat', 'member'])", Spread::Record),
        ("v - v.mean(dim=['lat', 'lon'])", Spread::Grid),
        ("v.sum('lev') + v.isel(lev=0, drop=True)", Spread::Cell),
    ] {
        assert_eq!(reach(text).spread, spread, "{text}");
    }
}
