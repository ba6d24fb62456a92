//! Least-squares polynomials, as sums of those that are orthogonal on the places of a series (Forsythe 1957). Unlike
//! powers, those lose no digits to places that lie far from 0, as times do.

/// A polynomial: its values at the places, and its coefficients from the lowest.
#[derive(Default)]
struct Polynomial {
    values: Vec<f64>,
    coefficients: Vec<f64>,
}

#[derive(Default)]
pub struct Fit {
    /// The positions that have both a place and a value.
    pub used: Vec<usize>,
    pub residuals: Vec<f64>,
    /// From the lowest.
    pub coefficients: Vec<f64>,
    places: Vec<f64>,
    /// The latest two, each of length 1.
    current: Polynomial,
    previous: Polynomial,
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add_times(sums: &mut [f64], factor: f64, terms: &[f64]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}

fn refill(all: &mut Vec<f64>, items: impl Iterator<Item = f64>) {
    all.clear();
    all.extend(items);
}

impl Fit {
    /// Tells whether there are enough different places.
    pub fn to(&mut self, places: &[f64], series: &[f64], degree: usize) -> bool {
        self.used.clear();
        self.used.extend((0..series.len()).filter(|&at| !series[at].is_nan() && !places[at].is_nan()));
        if self.used.len() <= degree {
            return false;
        }
        let origin = places[self.used[0]];
        refill(&mut self.places, self.used.iter().map(|&at| places[at] - origin));
        refill(&mut self.residuals, self.used.iter().map(|&at| series[at]));
        let extent = self.places.iter().fold(0.0, |most, place| place.abs().max(most));
        let constant = 1.0 / (self.used.len() as f64).sqrt();
        for (polynomial, value) in [(&mut self.current, constant), (&mut self.previous, 0.0)] {
            refill(&mut polynomial.values, self.used.iter().map(|_| value));
            refill(&mut polynomial.coefficients, (0..=degree).map(|power| if power == 0 { value } else { 0.0 }));
        }
        refill(&mut self.coefficients, (0..=degree).map(|_| 0.0));
        let mut length = 0.0;
        for power in 0..=degree {
            if power > 0 {
                length = self.raise(origin, length);
                if length.is_nan() || length <= 1e-10 * extent {
                    return false;
                }
            }
            let weight = dot(&self.residuals, &self.current.values);
            add_times(&mut self.residuals, -weight, &self.current.values);
            add_times(&mut self.coefficients, weight, &self.current.coefficients);
        }
        true
    }

    /// Goes on to the next degree. `behind` is the length by which the current polynomial was divided, and so is the result.
    fn raise(&mut self, origin: f64, behind: f64) -> f64 {
        let Self { places, current, previous: next, .. } = self;
        let centre: f64 = places.iter().zip(&current.values).map(|(place, value)| place * value * value).sum();
        for ((next, value), place) in next.values.iter_mut().zip(&current.values).zip(places) {
            *next = (*place - centre) * value - behind * *next;
        }
        let mut lower = 0.0;
        for (next, own) in next.coefficients.iter_mut().zip(&current.coefficients) {
            *next = lower - (centre + origin) * own - behind * *next;
            lower = *own;
        }
        let length = dot(&next.values, &next.values).sqrt();
        next.values.iter_mut().chain(&mut next.coefficients).for_each(|number| *number /= length);
        std::mem::swap(current, next);
        length
    }
}
