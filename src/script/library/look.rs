//! What a field or dataset is, and its values.

use std::any::TypeId;

use rhai::{Array, Dynamic, ImmutableString, Module};

use crate::array::time::{DatePart, Time};
use crate::base::{Error, Result, unknown};
use crate::convert::{FromScript, IntoScript, map_of, nested, peek};
use crate::data::{Grouped, Slice};
use crate::errors::raise;
use crate::field::axis::Role;
use crate::field::geo::Grid;
use crate::field::{Attrs, DType, Dataset, Field, Labelled, Name, Values};
use crate::function::{Call, Topic, bind, choose, define, give, natively};
use crate::{Data, show};

pub const TOPIC: Topic = Topic {
    title: "Look",
    functions: &[
        define(".dims", "The names of the dimensions.", r#"sample().t2m.dims => ["time", "lat", "lon"]"#, |call| {
            give(call.get::<Data>(0)?.sizes().into_keys().collect::<Vec<_>>())
        }),
        define(".shape", "The length of each dimension.", "sample().t2m.shape => [8, 3, 4]", |call| {
            give(call.get::<Data>(0)?.sizes().into_values().collect::<Vec<_>>())
        }),
        define(".sizes", "The length of each dimension, by name.", "sample().sizes.time => 8", |call| {
            give(map_of(call.get::<Data>(0)?.sizes()))
        })
        .aka("ntime"),
        define(".size | .ndim", "The number of cells, and of dimensions.", "sample().t2m.size => 96", |call| {
            of_field(call, |field| if call.name == "size" { field.data().cells() } else { field.dims().len() })
        }),
        define(".name", "A field's name, or `()`. It can be assigned to.", r#"sample().t2m.name => "t2m""#, |call| {
            of_field(call, |field| field.name.clone())
        }),
        define(".units", "The `units` attribute, or `()`.", r#"sample().t2m.units => "K""#, |call| {
            of_field(call, |field| field.variable.text_attr("units").map(str::to_owned))
        })
        .aka("showunit"),
        define(
            ".dtype",
            "The type of the cells. Every integer is int64.",
            r#"sample().t2m.dtype => "float64""#,
            |call| of_field(call, |field| field.dtype().to_string()),
        ),
        define(
            ".attrs",
            "The attributes, as a map. It can be assigned to.",
            r#"sample().rain.attrs.long_name => "rain""#,
            |call| give(&**call.get::<Data>(0)?.attrs()),
        )
        .aka("showattribute"),
        define(
            ".coords",
            "The coordinates, as a map of fields.",
            r#"sample().coords.keys() => ["lat", "lon", "time"]"#,
            |call| {
                let data = call.get::<Data>(0)?;
                give(map_of(
                    data.coords().keys().map(|name| Ok((name, data.coord(name)?))).collect::<Result<Vec<_>>>()?,
                ))
            },
        ),
        define(
            ".variables | .data_vars",
            "The names of a dataset's variables. `ds.t2m` and `ds[\"t2m\"]` give one, `ds[[\"a\", \"b\"]]` a smaller \
             dataset, and `\"t2m\" in ds` tests for one. Coordinates are reached in the same way, on fields too.",
            r#"sample().variables => ["t2m", "rain"]"#,
            |call| give(call.get::<Dataset>(0)?.names().collect::<Vec<_>>()),
        )
        .aka("showname selname selvar"),
        define(
            "contains(data, name)",
            "Whether there is such a variable, coordinate or dimension. `name in data` is the same.",
            r#""lat" in sample() => true"#,
            |call| match (peek::<Error>(&call.args[0]), call.get::<String>(1)?) {
                (Some(error), text) => give(error.to_string().contains(&text)),
                (None, name) => {
                    call.get::<Data>(0).map(|data| (data.member(&name).is_some() || data.size_of(&name).is_ok()).into())
                }
            },
        ),
        define(
            "axis(data, role)",
            "The name of the \"time\", \"lat\", \"lon\" or \"level\" dimension, by CF metadata or else by the usual \
             names.",
            r#"sample().rename(#{lat: "y"}).axis("lat") => "y""#,
            |call| {
                let roles =
                    [("time", Role::Time), ("lat", Role::Latitude), ("lon", Role::Longitude), ("level", Role::Level)];
                let data = call.get::<Data>(0)?;
                let role = choose("role", &call.get::<String>(1)?, &roles)?;
                if let (Role::Latitude | Role::Longitude, Some(grid)) = (role, Grid::find(&data)?) {
                    grid.true_axes()?;
                }
                give(data.dim_for(role)?)
            },
        ),
        define(
            "values(field)",
            "Computes the cells, as nested arrays.",
            "sample().lat.values() => [0.0, 30.0, 60.0]",
            |call| nested(&call.get::<Field>(0)?.values()?),
        )
        .aka("tolist to_numpy output"),
        define("item(field)", "Computes the only cell.", "sample().lat.isel(#{lat: 1}).item() => 30.0", |call| {
            give(call.get::<Field>(0)?.item()?)
        }),
        define(
            "load(data)",
            "Computes the values and keeps them in memory, for what is used many times.",
            "sample().rain.load().max() => 5.0",
            |call| give(call.get::<Data>(0)?.loaded()?),
        )
        .aka("compute persist"),
        define(
            "explain(data)",
            "What computing it would take: the stages, the passes over the input, and the bytes to read and to put in \
             scratch files. No values are read.",
            r#"sample().to_netcdf("a.nc"); "1 pass over the input" in explain(open("a.nc").t2m.mean("time")) => true"#,
            |call| give(call.get::<Data>(0)?.explained()?.to_string()),
        )
        .aka("visualize graph plan"),
        define(
            "buffered(field)",
            "The same field, for reading one step after another from chunks that are long in time, the first \
             dimension. Each chunk is then fetched and decoded once, and waits in memory or a scratch file.",
            "sample().rain.buffered().max() => 5.0",
            |call| call.get::<Field>(0).and_then(|field| give(field.with_data(field.data().buffered()))),
        ),
    ],
};

/// A dataset may have a variable with the name of a field's property.
fn of_field<T: IntoScript>(call: &Call, property: impl Fn(&Field) -> T) -> Result<Dynamic> {
    match call.get::<Data>(0)? {
        Data::Field(field) => give(property(&field)),
        Data::Dataset(dataset) => give(dataset.own_field(call.name)?),
    }
}

fn member(owner: &Dynamic, key: &Dynamic) -> Result<Dynamic> {
    let data = Data::from_script(owner)?;
    match (&data, key) {
        (Data::Dataset(dataset), _) if key.is_array() => {
            return give(dataset.subset(&Vec::<String>::from_script(key)?)?.tightened()?);
        }
        (Data::Field(field), _) if !key.is_string() => {
            let first =
                field.dims().first().ok_or_else(|| Error::new("a field without dimensions has no positions"))?;
            return give(super::select::by_position(&data, first, key)?);
        }
        _ => {}
    }
    let name = String::from_script(key)?;
    match data {
        Data::Dataset(dataset) => give(dataset.own_field(&name)?),
        Data::Field(_) if name == "values" => Err(unknown("property", &name, ["values()"])),
        Data::Field(field) if matches!(field.dtype(), DType::Time(_)) && field.coord(&name).is_err() => {
            match name.as_str() {
                "dt" => give(field),
                part => give(field.date_part(part.parse::<DatePart>()?)?.named(part)),
            }
        }
        // A static file with one variable is a field, and a hook may still ask it for that variable.
        Data::Field(field) if field.name() == Some(&name) && field.coord(&name).is_err() => give(field),
        Data::Field(field) => give(field.coord(&name)?),
    }
}

/// Indexing, assignment, loops and printing.
pub fn register_syntax(module: &mut Module) {
    let any = TypeId::of::<Dynamic>();
    let field = TypeId::of::<Field>();
    let dataset = TypeId::of::<Dataset>();
    for owner in [field, dataset] {
        bind(module, "index$get$", &[owner, any], |context, args| natively(context, || member(args[0], args[1])));
    }
    module.set_indexer_set_fn(|dataset: &mut Dataset, name: ImmutableString, field: Field| {
        dataset.with_field(&name, &field).map(|changed| *dataset = changed).map_err(raise)
    });
    // Rhai also calls a setter after any method on a property, so these must work on constants.
    let setter = |name| rhai::FuncRegistration::new_setter(name).with_purity(true);
    setter("attrs").set_into_module(module, |field: &mut Field, attrs: rhai::Map| {
        Attrs::from_script(&attrs.into())
            .map(|attrs| field.variable.attrs = reordered(attrs, &field.variable.attrs).into())
            .map_err(raise)
    });
    setter("attrs").set_into_module(module, |dataset: &mut Dataset, attrs: rhai::Map| {
        Attrs::from_script(&attrs.into())
            .map(|attrs| dataset.attrs = reordered(attrs, &dataset.attrs).into())
            .map_err(raise)
    });
    setter("name").set_into_module(module, |field: &mut Field, name: ImmutableString| {
        field.name = Some(Name::from(name.as_str()))
    });
    module.set_getter_fn("message", |error: &mut Error| Ok(error.to_string()));
    module.set_iter_result(field, |value| match Values::from_script(&value).and_then(|values| nested(&values)) {
        Ok(cells) => Box::new(peek::<Array>(&cells).unwrap_or_else(|| vec![cells]).into_iter().map(Ok)),
        Err(error) => Box::new(std::iter::once(Err(raise(error)))),
    });
    let others = [
        TypeId::of::<Time>(),
        TypeId::of::<Grouped>(),
        TypeId::of::<Slice>(),
        TypeId::of::<Error>(),
        TypeId::of::<f64>(),
    ];
    for owner in [field, dataset].into_iter().chain(others) {
        for name in ["to_string", "to_debug", "print", "debug"] {
            bind(module, name, &[owner], |_, args| show::text(args[0]).map(Dynamic::from).map_err(raise));
        }
    }
}

/// A script's maps are sorted by key, and attributes keep their order.
fn reordered(mut attrs: Attrs, before: &Attrs) -> Attrs {
    attrs.sort_by_cached_key(|key, _| before.get_index_of(key).unwrap_or(usize::MAX));
    attrs
}
