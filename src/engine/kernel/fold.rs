//! The states of streaming reductions: a step, a merge and a finish, all in float64.

use multiversion::multiversion;

use super::Float;

pub trait Fold: Copy + Send {
    const EMPTY: Self;

    /// Takes one value, unless it is missing.
    fn add(&mut self, value: f64);

    fn merge(&mut self, other: Self);

    /// The values taken.
    fn count(&self) -> f64;
}

/// Adds each value to the state beside it.
#[multiversion(targets("x86_64+avx2"))]
pub fn add_each<F: Fold, T: Float>(states: &mut [F], values: &[T]) {
    for (state, value) in states.iter_mut().zip(values) {
        state.add(value.widen());
    }
}

/// Adds all values to one state, in interleaved lanes so that no addition waits for the last.
pub fn add_run<F: Fold, T: Float>(state: &mut F, values: &[T]) {
    const LANES: usize = 64;
    if values.len() < 4 * LANES {
        return values.iter().for_each(|value| state.add(value.widen()));
    }
    let mut lanes = [F::EMPTY; LANES];
    values.chunks(LANES).for_each(|values| add_each(&mut lanes, values));
    lanes.into_iter().for_each(|lane| state.merge(lane));
}

/// A state of one running value and a count.
macro_rules! running {
    ($name:ty, $start:expr, |$value:ident| $term:expr, |$a:ident, $b:ident| $combine:expr $(, const $flag:ident)?) => {
        impl$(<const $flag: bool>)? Fold for $name {
            const EMPTY: Self = Self { running: $start, count: 0.0 };

            #[inline(always)]
            fn add(&mut self, $value: f64) {
                let missing = $value.is_nan();
                self.merge(Self { running: if missing { $start } else { $term }, count: if missing { 0.0 } else { 1.0 } });
            }

            #[inline(always)]
            fn merge(&mut self, other: Self) {
                let ($a, $b) = (self.running, other.running);
                *self = Self { running: $combine, count: self.count + other.count };
            }

            fn count(&self) -> f64 {
                self.count
            }
        }
    };
}

#[derive(Clone, Copy)]
pub struct Total {
    running: f64,
    count: f64,
}

running!(Total, 0.0, |value| value, |a, b| a + b);

impl Total {
    pub fn sum(&self) -> f64 {
        self.running
    }
}

#[derive(Clone, Copy)]
pub struct Product {
    running: f64,
    count: f64,
}

running!(Product, 1.0, |value| value, |a, b| a * b);

impl Product {
    pub fn product(&self) -> f64 {
        self.running
    }
}

#[derive(Clone, Copy)]
pub struct Truths {
    running: f64,
    count: f64,
}

running!(Truths, 0.0, |value| f64::from(value != 0.0), |a, b| a + b);

impl Truths {
    pub fn true_ones(&self) -> f64 {
        self.running
    }
}

#[derive(Clone, Copy)]
pub struct Extreme<const MAX: bool> {
    running: f64,
    count: f64,
}

running!(
    Extreme<MAX>,
    if MAX { f64::NEG_INFINITY } else { f64::INFINITY },
    |value| value,
    |a, b| if (MAX && b > a) || (!MAX && b < a) { b } else { a },
    const MAX
);

impl<const MAX: bool> Extreme<MAX> {
    pub fn best(&self) -> f64 {
        self.running
    }
}

/// Welford's running mean and squared deviations, which lose nothing to a large mean.
#[derive(Clone, Copy)]
pub struct Moments {
    count: f64,
    mean: f64,
    squares: f64,
}

impl Fold for Moments {
    const EMPTY: Self = Self { count: 0.0, mean: 0.0, squares: 0.0 };

    #[inline(always)]
    fn add(&mut self, value: f64) {
        let (count, step) = (self.count + 1.0, value - self.mean);
        let mean = self.mean + step / count;
        let next = Self { count, mean, squares: self.squares + step * (value - mean) };
        *self = if value.is_nan() { *self } else { next };
    }

    fn merge(&mut self, other: Self) {
        if other.count > 0.0 {
            let (count, step) = (self.count + other.count, other.mean - self.mean);
            let share = other.count / count;
            let squares = self.squares + other.squares + step * self.count * step * share;
            *self = Self { count, mean: self.mean + step * share, squares };
        }
    }

    fn count(&self) -> f64 {
        self.count
    }
}

impl Moments {
    pub fn variance(&self, ddof: f64) -> f64 {
        if self.count > ddof { self.squares / (self.count - ddof) } else { f64::NAN }
    }
}
