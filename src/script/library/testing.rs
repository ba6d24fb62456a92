//! Assertions, for `rhain test` and for checks inside a pipeline.

use rhai::Dynamic;

use super::select::holding;
use crate::base::{Result, bail, listing};
use crate::field::compute::binary;
use crate::field::{DType, Field, Labelled, Scalar};
use crate::function::{Call, Topic, define, give};
use crate::kernel::{Binary, Unary};
use crate::options::Literal::Number;
use crate::options::option;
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
                match (condition.statistic(Reduction::All)?, call.optional::<Dynamic>(1)?) {
                    (Scalar::Bool(true), _) => give(()),
                    (_, Some(message)) => bail!("assertion failed: {}", show::text(&message)?),
                    (_, None) => bail!("assertion failed"),
                }
            },
        ),
        define(
            "assert_close(found, expected, tolerance?)",
            "Fails unless numbers, arrays or fields agree, and are missing in the same cells. A number for \
             `tolerance` is absolute.",
            "assert_close(0.1 + 0.2, 0.3) => ()",
            assert_close,
        )
        .options(
            2..=2,
            &[
                option("rtol", "the relative tolerance").or(Number(1e-5)),
                option("atol", "the absolute tolerance").or(Number(1e-8)),
            ],
        )
        .aka("assert_allclose allclose assert_eq"),
    ],
};

fn assert_close(call: &Call) -> Result<Dynamic> {
    let found = call.get::<Field>(0)?;
    let mut expected = call.get::<Field>(1)?;
    let options = call.options()?;
    let (relative, absolute) = match call.unless_options::<f64>(2)? {
        Some(absolute) => (0.0, absolute),
        None => (options.value("rtol")?, options.value("atol")?),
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
        let found = found.cast(DType::F64)?;
        let expected = expected.cast(DType::F64)?;
        let size = expected.unary(Unary::Abs)?.keep_where(expected.unary(Unary::IsFinite)?, 0.0)?;
        let allowed = binary(Binary::Add, binary(Binary::Multiply, size, relative)?, absolute)?;
        let apart = binary(Binary::Subtract, found, expected)?.unary(Unary::Abs)?;
        agree = binary(Binary::Or, agree, binary(Binary::LessOrEqual, apart, allowed)?)?;
    }
    let mut differ = agree.unary(Unary::Not)?;
    let Scalar::Int(count @ 1..) = differ.statistic(Reduction::Sum)? else { return give(()) };
    // Narrows all three to the first cell that differs, one dimension at a time.
    let mut found = found.broadcast_like(&differ)?;
    let mut expected = expected.broadcast_like(&differ)?;
    let cells = differ.data().cells();
    let mut place = Vec::new();
    while let Some(dim) = differ.dims().first().cloned() {
        let at = holding(&differ, Reduction::Any, &dim)?.get(0);
        found = found.at(&dim, at)?;
        expected = expected.at(&dim, at)?;
        differ = differ.at(&dim, at)?;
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
