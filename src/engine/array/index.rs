//! Positions along one axis. A window is one [`Index`] per axis, applied orthogonally.

use std::ops::Range;
use std::sync::Arc;

/// Positions along an axis, in the order wanted. A list may repeat and need not be sorted.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Index {
    Span(Range<usize>),
    List(Arc<[usize]>),
}

impl Index {
    #[inline]
    pub fn all(len: usize) -> Self {
        Self::Span(0..len)
    }

    #[inline]
    pub fn one(position: usize) -> Self {
        Self::Span(position..position + 1)
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Span(span) => span.len(),
            Self::List(list) => list.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether this is the whole of an axis of `len` positions, in order.
    #[inline]
    pub fn is_all(&self, len: usize) -> bool {
        *self == Self::all(len)
    }

    #[inline]
    pub fn get(&self, nth: usize) -> usize {
        match self {
            Self::Span(span) => span.start + nth,
            Self::List(list) => list[nth],
        }
    }

    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = usize> + ExactSizeIterator + Clone + '_ {
        (0..self.len()).map(|nth| self.get(nth))
    }

    /// The positions of `self` that `picks` picks: two selections folded into one.
    pub fn then(&self, picks: &Index) -> Index {
        match (self, picks) {
            (Self::Span(span), Self::Span(picks)) => Self::Span(span.start + picks.start..span.start + picks.end),
            _ if picks.is_all(self.len()) => self.clone(),
            _ => picks.iter().map(|nth| self.get(nth)).collect(),
        }
    }

    /// The stretches of consecutive positions, in order.
    pub fn runs(&self) -> Vec<Range<usize>> {
        match self {
            Self::Span(span) => vec![span.clone()],
            Self::List(list) => list.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len()).collect(),
        }
    }

    /// Whether no position is before the one that it follows.
    pub fn is_sorted(&self) -> bool {
        match self {
            Self::Span(_) => true,
            Self::List(list) => list.is_sorted(),
        }
    }

    /// The positions of all of `indexes`, ascending and each once.
    pub fn union_of<'a>(indexes: impl IntoIterator<Item = &'a Index>) -> Index {
        let mut runs: Vec<Range<usize>> =
            indexes.into_iter().flat_map(Index::runs).filter(|run| !run.is_empty()).collect();
        runs.sort_by_key(|run| run.start);
        runs.dedup_by(|next, joined| {
            let touches = next.start <= joined.end;
            if touches {
                joined.end = joined.end.max(next.end);
            }
            touches
        });
        match &runs[..] {
            [only] => Self::Span(only.clone()),
            _ => runs.into_iter().flatten().collect(),
        }
    }

    /// `positions`, ascending and each once.
    pub fn distinct(positions: impl Iterator<Item = usize>) -> Index {
        let mut all: Vec<usize> = positions.collect();
        all.sort();
        all.dedup();
        all.into_iter().collect()
    }

    /// How many positions of this ascending index are below `position`.
    pub fn count_below(&self, position: usize) -> usize {
        match self {
            Self::Span(span) => position.clamp(span.start, span.end) - span.start,
            Self::List(list) => list.partition_point(|&at| at < position),
        }
    }

    /// Where each position of `part` is in this index, which is the same, or else ascends and holds them all.
    pub fn places_of(&self, part: &Index) -> Index {
        match part {
            _ if self == part => Self::all(self.len()),
            Self::Span(span) => {
                let first = self.count_below(span.start);
                Self::Span(first..first + span.len())
            }
            Self::List(list) => list.iter().map(|&at| self.count_below(at)).collect(),
        }
    }

    /// From the first position of this ascending index to its last.
    pub fn bounds(&self) -> Range<usize> {
        if self.is_empty() { 0..0 } else { self.get(0)..self.get(self.len() - 1) + 1 }
    }
}

impl FromIterator<usize> for Index {
    fn from_iter<I: IntoIterator<Item = usize>>(positions: I) -> Self {
        let list: Arc<[usize]> = positions.into_iter().collect();
        match list.first() {
            None => Self::all(0),
            Some(&first) if list.windows(2).all(|pair| pair[0] + 1 == pair[1]) => Self::Span(first..first + list.len()),
            Some(_) => Self::List(list),
        }
    }
}

/// The window that covers all of `shape`.
pub fn whole(shape: &[usize]) -> Vec<Index> {
    shape.iter().map(|&len| Index::all(len)).collect()
}

pub fn shape_of(window: &[Index]) -> Vec<usize> {
    window.iter().map(Index::len).collect()
}

/// The part of `window` that `picks` picks.
pub fn narrow(window: &[Index], picks: &[Index]) -> Vec<Index> {
    window.iter().zip(picks).map(|(index, picks)| index.then(picks)).collect()
}

/// Whether `window`, which ascends on each axis, has all the cells of `part`.
pub fn holds(window: &[Index], part: &[Index]) -> bool {
    let on_axis = |(ours, wanted): (&Index, &Index)| {
        let count_in = |run: &Range<usize>| ours.count_below(run.end) - ours.count_below(run.start);
        ours == wanted || wanted.runs().iter().all(|run| count_in(run) == run.len())
    };
    window.iter().zip(part).all(on_axis)
}

/// The opposite of [`narrow`]: the picks that make `part` of `window`. See [`Index::places_of`].
pub fn places_in(window: &[Index], part: &[Index]) -> Vec<Index> {
    window.iter().zip(part).map(|(index, part)| index.places_of(part)).collect()
}

/// The number of cells in `window`.
#[inline]
pub fn size_of_window(window: &[Index]) -> usize {
    window.iter().fold(1, |cells: usize, index| cells.saturating_mul(index.len()))
}

/// The window of an operand of `shape` under `window`, where its axes of length 1 are repeated.
pub fn operand_window(shape: &[usize], window: &[Index]) -> Vec<Index> {
    let axes = window.iter().zip(shape);
    axes.map(|(index, &len)| if len == 1 && !index.is_empty() { Index::one(0) } else { index.clone() }).collect()
}

/// The number of cells in `shape`, or `usize::MAX` if that is too many to count.
#[inline]
pub fn cells(shape: &[usize]) -> usize {
    shape.iter().fold(1, |cells: usize, &len| cells.saturating_mul(len))
}

/// The distance between neighbours along each axis of a C-ordered array.
pub fn strides(shape: &[usize]) -> Vec<usize> {
    (1..=shape.len()).map(|axis| cells(&shape[axis..])).collect()
}

/// The position, one number per axis, of the `flat`th cell of a C-ordered array.
pub fn unravel(mut flat: usize, shape: &[usize]) -> Vec<usize> {
    let mut position = vec![0; shape.len()];
    for (at, len) in position.iter_mut().zip(shape).rev() {
        *at = flat % len;
        flat /= len;
    }
    position
}

/// Visits the flat offset of each cell of `window`, in C order, in an array with these `strides`.
pub fn for_each_offset(window: &[Index], strides: &[usize], base: usize, visit: &mut impl FnMut(usize)) {
    match window {
        [] => visit(base),
        [last] => last.iter().for_each(|at| visit(base + at * strides[0])),
        [first, rest @ ..] => {
            first.iter().for_each(|at| for_each_offset(rest, &strides[1..], base + at * strides[0], visit));
        }
    }
}
