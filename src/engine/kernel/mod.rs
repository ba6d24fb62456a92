//! Loops over cells in memory. Their meanings are numpy's, except that integers never wrap.

mod binary;
pub mod fold;
mod math;
mod unary;

use std::cmp::Ordering;
use std::ops::{Add, Div, Mul, Neg, Rem, Sub};

pub use binary::{Binary, floored_floats, floored_integers};
pub use unary::Unary;

use crate::array::values::Element;
use crate::array::{DType, Values};
use crate::base::Result;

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

/// An element-wise operation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    Unary(Unary),
    Binary(Binary),
    /// A condition, the value where it holds, and the value elsewhere.
    Where,
}

impl Op {
    /// The types that the operands are cast to, and the type of the result.
    pub fn signature(self, operands: &[DType]) -> Result<(Vec<DType>, DType)> {
        match self {
            Self::Unary(op) => op.signature(operands[0]).map(|(operand, result)| (vec![operand], result)),
            Self::Binary(op) => op.signature(operands[0], operands[1]).map(|(both, result)| (vec![both; 2], result)),
            Self::Where => operands[1].common(operands[2]).map(|both| (vec![DType::Bool, both, both], both)),
        }
    }

    /// The result, of `shape`, for operands of the signature's types that broadcast to it.
    pub fn apply(self, operands: &[&Values], shape: &[usize]) -> Result<Values> {
        let full = |values: &Values| if values.shape() == shape { values.clone() } else { values.broadcast(shape) };
        let full_or_single = |values: &Values| if values.len() == 1 { values.clone() } else { full(values) };
        match (self, operands) {
            (Self::Unary(op), _) => op.apply(&full(operands[0])),
            (Self::Binary(op), [a, b]) if b.len() == 1 => op.apply(&full(a), b, shape),
            (Self::Binary(op), _) => op.apply(&full_or_single(operands[0]), &full(operands[1]), shape),
            (Self::Where, _) => {
                let (condition, yes, no) = (full(operands[0]), full(operands[1]), full_or_single(operands[2]));
                Ok(match yes.dtype() {
                    DType::Bool => Values::new(shape, choose::<bool>(&condition, &yes, &no)),
                    DType::Int => Values::new(shape, choose::<i64>(&condition, &yes, &no)),
                    DType::F32 => Values::new(shape, choose::<f32>(&condition, &yes, &no)),
                    DType::F64 => Values::new(shape, choose::<f64>(&condition, &yes, &no)),
                    DType::Time(calendar) => Values::times(shape, choose(&condition, &yes, &no), calendar),
                    DType::Text => Values::new(shape, choose::<std::sync::Arc<str>>(&condition, &yes, &no)),
                })
            }
        }
    }
}

fn choose<T: Element>(condition: &Values, yes: &Values, no: &Values) -> Vec<T> {
    let pick = |flag: bool, yes: T, no: T| std::hint::select_unpredictable(flag, yes, no);
    let pairs = condition.cells::<bool>().iter().zip(yes.cells::<T>());
    match no.cells::<T>() {
        [no] => pairs.map(|(&flag, yes)| pick(flag, yes.clone(), no.clone())).collect(),
        no => pairs.zip(no).map(|((&flag, yes), no)| pick(flag, yes.clone(), no.clone())).collect(),
    }
}

/// `f` on each pair, where either side may be a single cell.
#[inline(always)]
fn pairwise<T: Clone, R>(a: &[T], b: &[T], mut f: impl FnMut(T, T) -> R) -> Vec<R> {
    match (a, b) {
        (_, [b]) => a.iter().map(|a| f(a.clone(), b.clone())).collect(),
        ([a], _) => b.iter().map(|b| f(a.clone(), b.clone())).collect(),
        _ => a.iter().zip(b).map(|(a, b)| f(a.clone(), b.clone())).collect(),
    }
}
