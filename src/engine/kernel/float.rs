//! The two types of floats as one, so that a loop is written once.

use std::cmp::Ordering;
use std::ops::{Add, Div, Mul, Neg, Rem, Sub};

use crate::array::values::Element;

/// `f32` or `f64`.
pub trait Float:
    Element
    + Copy
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Rem<Output = Self>
    + Neg<Output = Self>
{
    fn widen(self) -> f64;
    fn narrow(number: f64) -> Self;
    fn is_missing(self) -> bool;
    fn order(&self, other: &Self) -> Ordering;
}

macro_rules! float {
    ($type:ty) => {
        impl Float for $type {
            #[inline(always)]
            fn widen(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn narrow(number: f64) -> Self {
                number as Self
            }

            #[inline(always)]
            fn is_missing(self) -> bool {
                self.is_nan()
            }

            #[inline(always)]
            fn order(&self, other: &Self) -> Ordering {
                self.total_cmp(other)
            }
        }
    };
}

float!(f32);
float!(f64);
