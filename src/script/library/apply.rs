//! A user's own function, for each cell, series, map, group or window.

use std::rc::Rc;

use rhai::{Dynamic, FnPtr};

use super::cells::dtype;
use crate::base::{Result, bail, error};
use crate::compile::{self, Interpreted, Running};
use crate::convert::{FromScript, peek};
use crate::data::{Data, Grouped, Split};
use crate::field::apply::{Applied, Function};
use crate::field::geo::with_areas_if_thinned;
use crate::field::{DType, Dataset, Field, Name};
use crate::function::{Call, Topic, define, give};
use crate::lanes::Kernel;
use crate::options::{Keyword, option};

const DTYPE: Keyword = option("dtype", "the result's type, as for `astype`");

pub const TOPIC: Topic = Topic {
    title: "Your own function",
    functions: &[
        define(
            "apply(function, inputs, dims?, options?)",
            "Runs a function for each cell of `inputs`, which is a field or an array of fields and numbers. An input that \
             has `dims` arrives as an array along them. The function gives a number, an array, or a map of those for a \
             dataset; `()` is missing. It is compiled if it keeps to numbers, times, arrays, maps, loops, branches, \
             maths, statistics of arrays and other script functions. With text, `print`, `try` or fields it runs in the \
             interpreter.",
            r#"apply(|x| x[-1] - x[0], field([[1, 4], [2, 8]]), "dim_1").values() => [3, 6]"#,
            apply,
        )
        .options(2..=3, &[option("dim", "the name, or names, for an array that does not follow the input"), DTYPE])
        .aka("apply_ufunc vectorize guvectorize njit numba kernel expr apply_along_axis"),
        define(
            "reduce(data, function, dims?, options?)",
            "Runs a function for each array of `resample`, `groupby`, `rolling` or `coarsen`, or along `dims`, as `apply` \
             does. A window that reaches past an end is filled with missing values. A group or window that has too few \
             values is missing, without a call.",
            "field([1, 2, 4]).rolling(#{dim_0: 2}).reduce(|x| x[1] - x[0]).values() => [NaN, 1.0, 2.0]",
            reduce,
        )
        .options(2..=3, &[DTYPE])
        .aka("generic_filter"),
    ],
};

/// Compiles the argument `nth`, and has `work` apply it to as many inputs as its `arity`.
fn applying(call: &Call, nth: usize, arity: usize, work: impl FnOnce(Function) -> Result<Applied>) -> Result<Applied> {
    let function = call.get::<FnPtr>(nth)?;
    let options = call.options()?;
    let (context, loader) = call.surroundings()?;
    let compiled =
        compile::compile(Rc::new(Running::new(loader.clone(), context.global_runtime_state())), &function, arity)?;
    let dtype = options.get::<String>("dtype")?.map(|name| dtype(&name)).transpose()?;
    if dtype == Some(DType::Text) {
        bail!("a function gives numbers or times, not text");
    }
    work(Function {
        program: compiled.program,
        obstacle: compiled.obstacle,
        interpreted: &|| Interpreted::new(loader.clone(), context, &function).map(Kernel::interpreted),
        warn: &compile::warn,
        dtype,
        new_dims: if call.name == "apply" { options.get("dim")?.unwrap_or_default() } else { Vec::new() },
    })
}

fn as_data(mut applied: Applied) -> Result<Data> {
    if let [(None, _)] = &applied[..] {
        return Ok(Data::Field(applied.swap_remove(0).1));
    }
    let add =
        |all: Dataset, (key, field): &(Option<Name>, Field)| all.with_field(key.as_deref().unwrap_or_default(), field);
    applied.iter().try_fold(Dataset::default(), add).map(Data::Dataset)
}

fn apply(call: &Call) -> Result<Dynamic> {
    if !call.args[0].is_fnptr() && call.args[1].is_fnptr() {
        return Err(error!("apply() takes the function first")
            .help("write apply(|x| ..., field), or for each variable ds.map(...)"));
    }
    let fields = call.get::<Vec<Field>>(1)?;
    let inputs = call.get::<Vec<Dynamic>>(1)?;
    if inputs.is_empty() || inputs.iter().any(Dynamic::is_array) {
        let error = error!("the inputs of apply() are a field, or an array of fields and numbers");
        return Err(
            error.help("use an array inside the function, where it is captured, or make it a field with field()")
        );
    }
    let dims = call.unless_options::<Vec<Name>>(2)?.unwrap_or_default();
    give(as_data(applying(call, 0, fields.len(), |function| function.apply(&fields, &dims))?)?)
}

fn reduce(call: &Call) -> Result<Dynamic> {
    let (data, by) = match peek::<Grouped>(&call.args[0]) {
        Some(grouped) => (grouped.data, Some(grouped.by)),
        None => (Data::from_script(&call.args[0])?, None),
    };
    let dims = Split::dims(by.as_deref(), call.unless_options(2)?, &data)?;
    let one = |field: &Field, dims: &[Name]| {
        let applied = applying(call, 1, 1, |function| match by.as_deref() {
            None => function.apply(std::slice::from_ref(field), dims),
            Some(Split::Groups(grouping)) => grouping.apply(field, function),
            Some(Split::Rolling(rolling)) => rolling.apply(field, function),
            Some(Split::Coarsen(coarsen)) => coarsen.apply(&with_areas_if_thinned(field, dims), function),
            Some(Split::Classes(_)) => Err(error!("a function takes only bins of a key that lies along one dimension")
                .help("lay the data and the key in a row first, with stack()")),
            Some(Split::Weighted(_)) => {
                Err(error!("weights do not reach a function").help("give them to apply() as an input"))
            }
        });
        as_data(applied?)
    };
    if let Data::Field(field) = &data {
        dims.iter().try_for_each(|dim| field.axis_of(dim).map(drop))?;
        return give(one(field, &dims)?);
    }
    give(data.along(&dims, |field, dims| match one(field, dims)? {
        Data::Field(field) => Ok(field),
        Data::Dataset(_) => {
            Err(error!("a function that gives a map needs one field").help("pick a variable, as in ds.pr"))
        }
    })?)
}
