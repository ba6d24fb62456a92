//! Assertions, for `rhain test` and for checks inside a pipeline.

use rhai::Dynamic;

use crate::base::{Result, bail, listing};
use crate::field::compute::binary;
use crate::field::{DType, Field, Labelled, Scalar};
use crate::function::{Call, Topic, define, give};
use crate::kernel::{Binary, Unary};
use crate::plan::Reduction;
use crate::show;

pub const TOPIC: Topic = Topic {
    title: "Testing",
    functions: &[
        define(
            "assert(condition, message?)",
            "Fails unless the condition, or every cell of it, is true.",
            "assert(sample().rain >= 0) => ()",
            |call| {
                let condition = call.get::<Field>(0)?;
                if condition.dtype() != DType::Bool {
                    bail!("an assertion must be true or false, not {}", condition.dtype());
                }
                match (condition.reduce_all(Reduction::All)?, call.optional::<Dynamic>(1)?) {
                    (Scalar::Bool(true), _) => give(()),
                    (_, Some(message)) => bail!("assertion failed: {}", show::text(&message)?),
                    (_, None) => bail!("assertion failed"),
                }
            },
        ),
        define(
            "assert_close(found, expected, tolerance?)",
            "Fails unless numbers, arrays or fields agree, and are missing in the same cells. `tolerance` is \
             absolute, or `#{rtol, atol}`; the defaults are numpy's, 1e-5 and 1e-8.",
            "assert_close(0.1 + 0.2, 0.3) => ()",
            assert_close,
        )
        .aka("assert_allclose allclose assert_eq"),
    ],
};

fn assert_close(call: &Call) -> Result<Dynamic> {
    let (found, mut expected) = (call.get::<Field>(0)?, call.get::<Field>(1)?);
    let (relative, absolute) = match call.unless_options::<f64>(2)? {
        Some(absolute) => (0.0, absolute),
        None => call
            .options(2, &["rtol", "atol"])
            .and_then(|given| Ok((given.get("rtol")?.unwrap_or(1e-5), given.get("atol")?.unwrap_or(1e-8))))?,
    };
    if call.args[..2].iter().any(Dynamic::is_array) && !expected.dims().is_empty() {
        if found.shape() != expected.shape() {
            bail!("found the shape {:?}, expected {:?}", found.shape(), expected.shape());
        }
        expected = found.with_data(expected.data().clone());
    }
    let both_missing = binary(Binary::And, found.unary(Unary::IsNull)?, expected.unary(Unary::IsNull)?)?;
    let mut agree = binary(Binary::Or, both_missing, binary(Binary::Equal, &found, &expected)?)?;
    if !expected.dims().is_empty()
        && (agree.dims().len() != found.dims().len() || agree.dims().len() != expected.dims().len())
    {
        bail!("found the dimensions ({}), expected ({})", listing(found.dims()), listing(expected.dims()));
    }
    if found.dtype().is_numeric() {
        let (found, expected) = (found.cast(DType::F64)?, expected.cast(DType::F64)?);
        let size = expected.unary(Unary::Abs)?.keep_where(expected.unary(Unary::IsFinite)?, 0.0)?;
        let allowed = binary(Binary::Add, binary(Binary::Multiply, size, relative)?, absolute)?;
        let apart = binary(Binary::Subtract, found, expected)?.unary(Unary::Abs)?;
        agree = binary(Binary::Or, agree, binary(Binary::LessOrEqual, apart, allowed)?)?;
    }
    let differ = agree.unary(Unary::Not)?;
    let Scalar::Int(count @ 1..) = differ.reduce_all(Reduction::Sum)? else { return give(()) };
    let (mut found, mut expected, mut differ) =
        (found.broadcast_like(&differ)?, expected.broadcast_like(&differ)?, differ);
    let (cells, mut place) = (differ.data().cells(), Vec::new());
    while let Some(dim) = differ.dims().first().cloned() {
        let at = super::select::holding(&differ, Reduction::Any, &dim)?.get(0);
        (found, expected, differ) = (found.at(&dim, at)?, expected.at(&dim, at)?, differ.at(&dim, at)?);
        place.push(format!("{dim}: {at}"));
    }
    match place.is_empty() {
        true => bail!("found {}, expected {}", found.item()?, expected.item()?),
        false => bail!(
            "{count} of {cells} cells differ; at #{{{}}} found {}, expected {}",
            place.join(", "),
            found.item()?,
            expected.item()?
        ),
    }
}
