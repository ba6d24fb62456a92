//! Sets of lanes.

use std::ops::{BitAnd, BitOr, BitXor, Sub};

/// Fewer lanes spend more on finding each operation, and more do not fit the processor's nearest cache.
pub const MOST_LANES: usize = 256;
pub const WORD: usize = u64::BITS as usize;
/// Columns are a multiple of this long, so that loops over them leave no remainder.
pub const GROUP: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub struct Mask {
    pub bits: [u64; MOST_LANES / WORD],
    /// The length of the columns that it is for.
    pub width: usize,
}

impl Mask {
    /// The first `count` lanes, in columns that are just long enough.
    pub fn first(count: usize) -> Self {
        let word = |nth: usize| !u64::MAX.unbounded_shl(count.saturating_sub(nth * WORD) as u32);
        Self { bits: std::array::from_fn(word), width: count.next_multiple_of(GROUP) }
    }

    #[inline]
    pub fn none(&self) -> Self {
        Self { bits: [0; _], width: self.width }
    }

    #[inline]
    pub fn only(&self, lane: usize) -> Self {
        let mut mask = self.none();
        mask.set(lane, true);
        mask
    }

    #[inline]
    pub fn set(&mut self, lane: usize, holds: bool) {
        let word = &mut self.bits[lane / WORD];
        *word = *word & !(1 << (lane % WORD)) | u64::from(holds) << (lane % WORD);
    }

    #[inline]
    pub fn has(&self, lane: usize) -> bool {
        self.bits[lane / WORD] >> (lane % WORD) & 1 == 1
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bits == [0; _]
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.bits.iter().map(|word| word.count_ones() as usize).sum()
    }

    #[inline]
    pub fn lanes(&self) -> Lanes {
        Lanes { bits: self.bits, word: 0 }
    }

    /// The lowest lane, or 0.
    #[inline]
    pub fn leader(&self) -> usize {
        self.lanes().next().unwrap_or(0)
    }

    /// Those of its lanes that pass `test`.
    #[inline]
    pub fn filter(&self, mut test: impl FnMut(usize) -> bool) -> Self {
        let mut passed = self.none();
        self.lanes().for_each(|lane| passed.set(lane, test(lane)));
        passed
    }
}

pub struct Lanes {
    bits: [u64; MOST_LANES / WORD],
    word: usize,
}

impl Iterator for Lanes {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        loop {
            let word = self.bits.get_mut(self.word)?;
            if *word != 0 {
                let lane = self.word * WORD + word.trailing_zeros() as usize;
                *word &= *word - 1;
                return Some(lane);
            }
            self.word += 1;
        }
    }
}

macro_rules! operator {
    ($trait:ident, $method:ident, |$a:ident, $b:ident| $word:expr) => {
        impl $trait for Mask {
            type Output = Self;

            #[inline]
            fn $method(mut self, other: Self) -> Self {
                for (word, $b) in self.bits.iter_mut().zip(other.bits) {
                    let $a = *word;
                    *word = $word;
                }
                self
            }
        }
    };
}

operator!(BitAnd, bitand, |a, b| a & b);
operator!(BitOr, bitor, |a, b| a | b);
operator!(BitXor, bitxor, |a, b| a ^ b);
operator!(Sub, sub, |a, b| a & !b);
