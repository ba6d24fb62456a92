//! Work cell by cell, on numbers, fields and datasets alike.

use rhai::Dynamic;

use super::select::holding;
use crate::Data;
use crate::base::Result;
use crate::convert::FromScript;
use crate::field::compute::{self, Operand};
use crate::field::{DType, Field, Labelled, Name, align};
use crate::function::{Call, Topic, choose, define, give};
use crate::kernel::Binary::{self, *};
use crate::kernel::Unary::{self, *};
use crate::operators::{binary, elementwise, unary};
use crate::options::Literal::Flag;
use crate::options::option;
use crate::plan::Reduction;

/// By numpy's names.
#[rustfmt::skip]
pub const UNARY: [(&str, Unary); 47] = [
    ("abs", Abs), ("absolute", Abs), ("fabs", Abs), ("negative", Negate), ("sign", Sign), ("square", Square),
    ("floor", Floor), ("ceil", Ceil), ("trunc", Trunc), ("rint", Round(0)), ("sqrt", Sqrt), ("cbrt", Cbrt),
    ("exp", Exp), ("exp2", Exp2), ("expm1", Expm1), ("log", Log), ("log2", Log2), ("log10", Log10), ("log1p", Log1p),
    ("sin", Sin), ("cos", Cos), ("tan", Tan), ("arcsin", Asin), ("arccos", Acos), ("arctan", Atan),
    ("asin", Asin), ("acos", Acos), ("atan", Atan), ("sinh", Sinh), ("cosh", Cosh), ("tanh", Tanh),
    ("arcsinh", Asinh), ("arccosh", Acosh), ("arctanh", Atanh), ("degrees", Degrees), ("radians", Radians),
    ("rad2deg", Degrees), ("deg2rad", Radians), ("isnan", IsNull), ("isnull", IsNull), ("notnull", NotNull),
    ("isfinite", IsFinite), ("isinf", IsInf), ("invert", Invert), ("logical_not", Not), ("ln", Log), ("bitwise_not", Invert),
];

#[rustfmt::skip]
pub const BINARY: [(&str, Binary); 15] = [
    ("maximum", Maximum), ("minimum", Minimum), ("fmax", Fmax), ("fmin", Fmin), ("hypot", Hypot), ("arctan2", Atan2),
    ("atan2", Atan2), ("power", Power), ("floor_divide", FloorDivide), ("mod", Modulo), ("fmod", Fmod),
    ("copysign", Copysign), ("logical_and", And), ("logical_or", Or), ("logical_xor", Xor),
];

fn of_one(call: &Call) -> Result<Dynamic> {
    unary(choose("function", call.name, &UNARY)?, &call.args[0])
}

fn of_two(call: &Call) -> Result<Dynamic> {
    binary(choose("function", call.name, &BINARY)?, &call.args[0], &call.args[1])
}

pub const TOPIC: Topic = Topic {
    title: "Compute",
    functions: &[
        define(
            "abs | absolute | fabs | negative | sign | square | sqrt | cbrt(x)",
            "As in numpy.",
            "sqrt(field([4, 9])).values() => [2.0, 3.0]",
            of_one,
        )
        .aka("sqr"),
        define(
            "exp | exp2 | expm1 | log | ln | log2 | log10 | log1p(x)",
            "As in numpy: `log` is natural.",
            "log(exp(2)) => 2.0",
            of_one,
        ),
        define(
            "sin | cos | tan | arcsin | arccos | arctan | asin | acos | atan | sinh | cosh | tanh | arcsinh | arccosh \
             | arctanh(x)",
            "In radians.",
            "cos(0) => 1.0",
            of_one,
        ),
        define("degrees | radians | rad2deg | deg2rad(x)", "Converts an angle.", "degrees(PI) => 180.0", of_one),
        define(
            "floor | ceil | trunc | rint(x)",
            "Rounds down, up, toward zero, or to the nearest.",
            "ceil(1.2) => 2.0",
            of_one,
        )
        .aka("nint"),
        define("round(x, decimals?)", "Rounds half to even.", "[round(2.5), round(1.256, 2)] => [2.0, 1.26]", |call| {
            unary(Round(call.optional::<i64>(1)?.unwrap_or(0).clamp(-400, 400) as i32), &call.args[0])
        })
        .aka("around"),
        define(
            "isnull | notnull | isnan | isfinite | isinf(x)",
            "Missing is NaN.",
            "field([1, NAN]).isnull().values() => [false, true]",
            of_one,
        )
        .aka("isMissval"),
        define("invert | bitwise_not | logical_not(x)", "numpy's `~`, and `!`.", "invert(true) => false", of_one),
        define(
            "maximum | minimum | fmax | fmin(a, b)",
            "The larger or smaller. `maximum` and `minimum` are missing if either is; `fmax` and `fmin` take the \
             other.",
            "[maximum(NAN, 1), fmax(NAN, 1)] => [NaN, 1.0]",
            of_two,
        ),
        define(
            "hypot | arctan2 | atan2 | power | floor_divide | mod | fmod | copysign(a, b)",
            "As in numpy. `floor_divide` is Python's `//`, which in Rhai starts a comment.",
            "floor_divide(-7, 2) => -4",
            of_two,
        )
        .aka("pow"),
        define(
            "logical_and | logical_or | logical_xor(a, b)",
            "`&`, `|` and `^`, with any number but 0 as true.",
            "logical_and(2, 0.5) => true",
            |call| {
                let op = choose("function", call.name, &BINARY)?;
                binary(op, &unary(Cast(DType::Bool), &call.args[0])?, &unary(Cast(DType::Bool), &call.args[1])?)
            },
        ),
        define(
            "where(data, condition, other?, options?)",
            "The data where the condition holds, and elsewhere `other` or missing. For numpy's \
             `where(condition, a, b)`, see `select`.",
            "let x = field([1, 5]); x.where(x > 2, 0).values() => [0, 5]",
            keep_where,
        )
        .options(
            2..=3,
            &[option("drop", "whether to leave out labels at which the condition never holds").or(Flag(false))],
        )
        .aka("ifthen setrtomiss mask"),
        define(
            "select(condition, yes, no)",
            "`yes` where the condition holds, and `no` elsewhere.",
            "select(field([1, 5]) > 2, 10, 20).values() => [20, 10]",
            |call| select(&call.args[0], &call.args[1], &call.args[2]),
        )
        .aka("ifthenelse np.where xr.where"),
        define(
            "fillna(data, value)",
            "Replaces missing cells.",
            "field([1, ()]).fillna(0).values() => [1.0, 0.0]",
            |call| {
                elementwise(&[&call.args[0], &call.args[1]], |operands| {
                    first(operands).fill_missing(operands[1].clone())
                })
            },
        )
        .aka("setmisstoc nan_to_num combine_first"),
        define(
            "clip(data, low, high?)",
            "Keeps values within limits. `()` is no limit. Missing cells stay missing.",
            "field([-1, 5, 9]).clip(0, 6).values() => [0, 5, 6]",
            clip,
        )
        .options(1..=1, &[option("min", "the lower limit"), option("max", "the upper limit")])
        .aka("clamp"),
        define(
            "isin(data, values)",
            "Whether each cell is one of `values`.",
            "field([1, 2, 3]).isin([1, 3]).values() => [true, false, true]",
            |call| {
                let wanted = call.get::<crate::field::Values>(1)?;
                elementwise(&[&call.args[0]], |operands| first(operands).is_in(&wanted))
            },
        )
        .aka("selmon selseas"),
        define(
            "astype(data, type)",
            "Converts to \"float32\", \"float64\", \"int64\", \"bool\" or \"str\". Narrower integers are int64 too, \
             so none wraps.",
            r#"field([1.7, -1.7]).astype("int").values() => [1, -1]"#,
            |call| unary(Cast(dtype(&call.get::<String>(1)?)?), &call.args[0]),
        )
        .aka("cast"),
        define(
            "convert_units(field, to, from?)",
            "Converts from the `units` attribute, or from `from`. A mass of water per area counts as a depth.",
            r#"field(2, #{attrs: #{units: "mm/h"}}).convert_units("mm/day").item() => 48.0"#,
            |call| {
                let to = call.get::<String>(1)?;
                let from = call.optional::<String>(2)?;
                elementwise(&[&call.args[0]], |operands| first(operands).convert_units(&to, from.as_deref()))
            },
        )
        .aka("to_units convert_units_to setunit"),
    ],
};

fn first(operands: &[Operand]) -> Field {
    operands[0].clone().into_field()
}

pub fn dtype(name: &str) -> Result<DType> {
    let integers = [
        "int", "int64", "int32", "int16", "int8", "uint64", "uint32", "uint16", "uint8", "i8", "i4", "i2", "i1", "i64",
    ];
    let others = [
        (DType::F32, &["float32", "f4", "f32"][..]),
        (DType::F64, &["float64", "float", "f8", "f64", "double"]),
        (DType::Bool, &["bool"]),
        (DType::Text, &["str", "string"]),
        (DType::Int, &integers),
    ];
    choose(
        "type",
        name,
        &others.iter().flat_map(|(dtype, names)| names.iter().map(|name| (*name, *dtype))).collect::<Vec<_>>(),
    )
}

fn select(condition: &Dynamic, yes: &Dynamic, no: &Dynamic) -> Result<Dynamic> {
    elementwise(&[condition, yes, no], |all| compute::choose(all[0].clone(), all[1].clone(), all[2].clone()))
}

fn keep_where(call: &Call) -> Result<Dynamic> {
    let other = call.unless_options::<Dynamic>(2)?.unwrap_or(f64::NAN.into());
    let data = &call.args[0];
    let condition = &call.args[1];
    // Booleans first and no booleans second can only be numpy's order of arguments.
    let is_flags = |value: &Dynamic| {
        value.is_bool() || value.read_lock::<Field>().is_some_and(|field| field.dtype() == DType::Bool)
    };
    if call.args.len() == 3 && !call.args[2].is_map() && is_flags(data) && !is_flags(condition) {
        return select(data, condition, &other);
    }
    let kept = elementwise(&[data, condition, &other], |all| first(all).keep_where(all[1].clone(), all[2].clone()))?;
    if !call.options()?.value::<bool>("drop")? {
        return Ok(kept);
    }
    let kept = Data::from_script(&kept)?;
    let condition = align::onto(&kept, &call.get::<Field>(1)?)?;
    let narrow = |kept: Data, dim: &Name| kept.take(dim, &holding(&condition, Reduction::Any, dim)?);
    give(condition.dims().iter().try_fold(kept, narrow)?)
}

fn clip(call: &Call) -> Result<Dynamic> {
    let limits = call.options()?;
    let (low, high) = match call.args[1].is_map() {
        true => (limits.get("min")?, limits.get("max")?),
        false => (call.optional::<Operand>(1)?, call.optional(2)?),
    };
    elementwise(&[&call.args[0]], |operands| first(operands).clip(low.clone(), high.clone()))
}
