//! Positions along one axis. A window is one [`Index`] per axis, applied orthogonally.

use std::ops::Range;
use std::sync::Arc;

/// Positions along an axis, in the order wanted. A list may repeat and need not be sorted.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Index {
    Span(Range<usize>),
    List(Arc<[usize]>),
}

impl Index {
    pub fn all(len: usize) -> Self {
        Self::Span(0..len)
    }

    pub fn one(position: usize) -> Self {
        Self::Span(position..position + 1)
    }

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
    pub fn is_all(&self, len: usize) -> bool {
        *self == Self::all(len)
    }

    pub fn get(&self, nth: usize) -> usize {
        match self {
            Self::Span(span) => span.start + nth,
            Self::List(list) => list[nth],
        }
    }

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

/// The number of cells in `shape`, or `usize::MAX` if that is too many to count.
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
        (*at, flat) = (flat % len, flat / len);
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
