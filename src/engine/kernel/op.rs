//! Element-wise operations, as plain data.

use super::binary::Binary;
use super::cells::{of_each, of_pairs};
use super::special::Special;
use super::unary::Unary;
use crate::array::values::Element;
use crate::array::{DType, Values};
use crate::base::Result;

/// An element-wise operation.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Op {
    Unary(Unary),
    Binary(Binary),
    /// A condition, the value where it holds, and the value elsewhere.
    Where,
    Special(Special),
}

impl Op {
    /// The types that the operands are cast to, and the type of the result.
    pub fn signature(self, operands: &[DType]) -> Result<(Vec<DType>, DType)> {
        match self {
            Self::Unary(op) => op.signature(operands[0]).map(|(operand, result)| (vec![operand], result)),
            Self::Binary(op) => op.signature(operands[0], operands[1]).map(|(both, result)| (vec![both; 2], result)),
            Self::Special(_) => Special::signature(operands),
            Self::Where => operands[1].common(operands[2]).map(|both| (vec![DType::Bool, both, both], both)),
        }
    }

    /// The result, of `shape`, for operands of the signature's types that broadcast to it.
    pub fn apply(self, operands: &[&Values], shape: &[usize]) -> Result<Values> {
        let full = |values: &Values| values.broadcast(shape);
        let full_or_single = |values: &Values| if values.len() == 1 { values.clone() } else { full(values) };
        match (self, operands) {
            (Self::Unary(op), _) => op.apply(&full(operands[0])),
            (Self::Binary(op), [a, b]) if b.len() == 1 => op.apply(&full(a), b, shape),
            (Self::Binary(op), _) => op.apply(&full_or_single(operands[0]), &full(operands[1]), shape),
            (Self::Special(function), _) => {
                function.apply(&operands.iter().copied().map(full_or_single).collect::<Vec<_>>(), shape)
            }
            (Self::Where, _) => {
                let condition = full(operands[0]);
                let yes = full_or_single(operands[1]);
                let no = full_or_single(operands[2]);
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

/// Either of `yes` and `no` may be a single cell.
fn choose<T: Element>(condition: &Values, yes: &Values, no: &Values) -> Vec<T> {
    use std::hint::select_unpredictable as pick;
    let flags = condition.cells::<bool>();
    match (yes.cells::<T>(), no.cells::<T>()) {
        ([yes], [no]) => {
            let (yes, no) = (yes.clone(), no.clone());
            of_each(flags, move |flag| pick(flag, yes.clone(), no.clone()))
        }
        (yes, [no]) => {
            let no = no.clone();
            of_pairs(flags, yes, move |flag, yes| pick(flag, yes, no.clone()))
        }
        ([yes], no) => {
            let yes = yes.clone();
            of_pairs(flags, no, move |flag, no| pick(flag, yes.clone(), no))
        }
        (yes, no) => {
            flags.iter().zip(yes).zip(no).map(|((flag, yes), no)| pick(*flag, yes.clone(), no.clone())).collect()
        }
    }
}
