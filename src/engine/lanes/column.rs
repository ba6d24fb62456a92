//! One number for each lane, and the loops over them. The processor's widest instructions are chosen at run time.

use std::cell::RefCell;
use std::rc::Rc;

use bytemuck::Pod;
use multiversion::multiversion;

use super::mask::{GROUP, Mask, WORD};

/// Floats or integers, by their bits. Clones share them. Lanes that are not in use hold anything.
#[derive(Clone)]
pub struct Column(Rc<Vec<u64>>);

thread_local! {
    /// The one that was dropped last is used first, while it is still in the cache.
    static SPARE: RefCell<Vec<Rc<Vec<u64>>>> = const { RefCell::new(Vec::new()) };
}

/// Frees this thread's spare columns.
pub fn release() {
    SPARE.take();
}

/// Frees all but the few that the next piece of work will use.
pub fn trim() {
    SPARE.with_borrow_mut(|spare| spare.truncate(64));
}

/// About the bytes that they hold.
pub fn spare_bytes() -> usize {
    SPARE.with_borrow(|spare| spare.last().map_or(0, |column| spare.len() * size_of_val(&column[..])))
}

impl Drop for Column {
    #[inline]
    fn drop(&mut self) {
        if Rc::strong_count(&self.0) == 1 {
            SPARE.with_borrow_mut(|spare| spare.push(self.0.clone()));
        }
    }
}

/// The lanes of an operand.
#[derive(Clone, Copy)]
pub enum Operand<'a, T> {
    Same(T),
    Each(&'a [T]),
}

impl<T: Copy> Operand<'_, T> {
    #[inline(always)]
    pub fn at(self, lane: usize) -> T {
        match self {
            Self::Same(value) => value,
            Self::Each(values) => values[lane],
        }
    }
}

impl Column {
    #[inline]
    pub fn new<T: Pod>(width: usize, fill: impl FnOnce(&mut [T])) -> Self {
        let mut bits = SPARE.with_borrow_mut(Vec::pop).unwrap_or_else(|| Rc::new(vec![0; width]));
        let own = Rc::make_mut(&mut bits);
        own.resize(width, 0);
        fill(bytemuck::cast_slice_mut(own));
        Self(bits)
    }

    pub fn of<T: Pod>(width: usize, operand: Operand<T>) -> Self {
        Self::new(width, |lanes: &mut [T]| match operand {
            Operand::Same(value) => fill(lanes, value),
            Operand::Each(values) => lanes.copy_from_slice(values),
        })
    }

    /// What `make` gives for each of the lanes `on`, unless it has nothing for one.
    #[inline]
    pub fn unless_lacking<T: Pod>(on: &Mask, mut make: impl FnMut(usize) -> Option<T>) -> Option<Self> {
        let mut outcome = Some(());
        let column = Self::new(on.width, |results| {
            outcome = on.lanes().try_for_each(|lane| make(lane).map(|number| results[lane] = number));
        });
        outcome.map(|()| column)
    }

    #[inline]
    pub fn lanes<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&self.0)
    }

    #[inline]
    pub fn lanes_mut<T: Pod>(&mut self) -> &mut [T] {
        if Rc::strong_count(&self.0) > 1 {
            *self = Self::of(self.0.len(), Operand::Each(&self.0));
        }
        bytemuck::cast_slice_mut(Rc::make_mut(&mut self.0).as_mut_slice())
    }

    /// `values` may be fewer than `width`.
    #[inline]
    pub fn map<T: Copy, R: Pod>(width: usize, values: &[T], f: impl Fn(T) -> R) -> Self {
        Self::new(width, |results| map(results, values, f))
    }

    #[inline]
    pub fn zip<T: Copy, R: Pod>(width: usize, a: Operand<T>, b: Operand<T>, f: impl Fn(T, T) -> R) -> Self {
        Self::new(width, |results| zip(results, a, b, f))
    }

    /// Replaces each float by `f` of it and of `other`, unless the column is shared.
    #[inline]
    pub fn update(&mut self, other: Operand<f64>, f: impl Fn(f64, f64) -> f64) -> bool {
        Rc::get_mut(&mut self.0).map(|own| update(bytemuck::cast_slice_mut(own), other, f)).is_some()
    }

    /// Takes the lanes `on` from `new`.
    pub fn put(&mut self, on: &Mask, new: Operand<u64>) {
        let lanes = self.lanes_mut();
        if on.count() <= GROUP {
            return on.lanes().for_each(|lane| lanes[lane] = new.at(lane));
        }
        blend(lanes, on, new);
    }
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw+fma", "x86_64+avx2+fma"))]
fn fill<T: Copy>(lanes: &mut [T], value: T) {
    lanes.fill(value);
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw+fma", "x86_64+avx2+fma"))]
pub fn map<T: Copy, R, F: Fn(T) -> R>(results: &mut [R], values: &[T], f: F) {
    for (result, value) in results.iter_mut().zip(values) {
        *result = f(*value);
    }
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw+fma", "x86_64+avx2+fma"))]
fn zip<T: Copy, R, F: Fn(T, T) -> R>(results: &mut [R], a: Operand<T>, b: Operand<T>, f: F) {
    match (a, b) {
        (Operand::Each(a), Operand::Each(b)) => {
            for ((result, a), b) in results.iter_mut().zip(a).zip(b) {
                *result = f(*a, *b);
            }
        }
        (Operand::Each(a), Operand::Same(b)) => {
            for (result, a) in results.iter_mut().zip(a) {
                *result = f(*a, b);
            }
        }
        (Operand::Same(a), Operand::Each(b)) => {
            for (result, b) in results.iter_mut().zip(b) {
                *result = f(a, *b);
            }
        }
        (Operand::Same(a), Operand::Same(b)) => results.fill_with(|| f(a, b)),
    }
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw+fma", "x86_64+avx2+fma"))]
fn update<F: Fn(f64, f64) -> f64>(lanes: &mut [f64], other: Operand<f64>, f: F) {
    match other {
        Operand::Each(other) => {
            for (own, other) in lanes.iter_mut().zip(other) {
                *own = f(*own, *other);
            }
        }
        Operand::Same(other) => {
            for own in lanes {
                *own = f(*own, other);
            }
        }
    }
}

#[inline(always)]
fn word_of(flags: impl Iterator<Item = bool>) -> u64 {
    let mut word = 0;
    for (bit, flag) in flags.enumerate() {
        word |= u64::from(flag) << bit;
    }
    word
}

/// Those of the lanes `on` that pass `test`.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw+fma", "x86_64+avx2+fma"))]
pub fn passing<T: Copy, F: Fn(T, T) -> bool>(on: &Mask, a: Operand<T>, b: Operand<T>, test: F) -> Mask {
    let mut passed = *on;
    for (nth, word) in passed.bits.iter_mut().enumerate().filter(|(_, word)| **word != 0) {
        let span = nth * WORD..on.width.min((nth + 1) * WORD);
        *word &= match (a, b) {
            (Operand::Each(a), Operand::Each(b)) => {
                word_of(a[span.clone()].iter().zip(&b[span]).map(|(a, b)| test(*a, *b)))
            }
            (Operand::Each(a), Operand::Same(b)) => word_of(a[span].iter().map(|a| test(*a, b))),
            (Operand::Same(a), Operand::Each(b)) => word_of(b[span].iter().map(|b| test(a, *b))),
            (Operand::Same(a), Operand::Same(b)) => u64::from(test(a, b)).wrapping_neg(),
        };
    }
    passed
}

/// For each four bits, four lanes that are all ones or all zeros. Shifting bits out one by one is three times slower.
const SPREAD: [[u64; 4]; 16] = {
    let mut spread = [[0; 4]; 16];
    let mut nth = 0;
    while nth < 64 {
        spread[nth / 4][nth % 4] = ((nth as u64 / 4) >> (nth % 4) & 1).wrapping_neg();
        nth += 1;
    }
    spread
};

#[inline(always)]
fn blend_group(lanes: &mut [u64; GROUP], bits: u8, new: &[u64; GROUP]) {
    let chosen = [SPREAD[usize::from(bits & 15)], SPREAD[usize::from(bits >> 4)]];
    let chosen = chosen.as_flattened();
    for nth in 0..GROUP {
        lanes[nth] = new[nth] & chosen[nth] | lanes[nth] & !chosen[nth];
    }
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw+fma", "x86_64+avx2+fma"))]
fn blend(lanes: &mut [u64], on: &Mask, new: Operand<u64>) {
    let bytes = on.bits.map(u64::to_le_bytes);
    let groups = lanes.as_chunks_mut().0.iter_mut().zip(bytes.as_flattened());
    match new {
        Operand::Same(new) => {
            for (lanes, bits) in groups {
                blend_group(lanes, *bits, &[new; GROUP]);
            }
        }
        Operand::Each(new) => {
            for ((lanes, bits), new) in groups.zip(new.as_chunks().0) {
                blend_group(lanes, *bits, new);
            }
        }
    }
}
