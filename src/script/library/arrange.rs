//! Names, attributes and the order of things.

use std::slice;

use rhai::{Dynamic, FnPtr, Map};

use super::by_group::each_group;
use super::make::{as_labels, with_coords, with_fields};
use crate::Data;
use crate::base::{Result, bail, unknown};
use crate::convert::{FromScript, IntoScript, peek};
use crate::data::{Grouped, Split};
use crate::field::units::FORMER_UNITS;
use crate::field::{Attr, Attrs, Dataset, Field, Labelled, Name, Values, Variables, align};
use crate::function::{Call, Topic, define, give};
use crate::options::Literal::{Flag, Text};
use crate::options::option;

/// Whether a name that does not exist is an error.
const IS_STRICT: [(&str, bool); 2] = [("raise", true), ("ignore", false)];
const KEEPS_LAST: [(&str, bool); 2] = [("first", false), ("last", true)];

pub const TOPIC: Topic = Topic {
    title: "Arrange",
    functions: &[
        define(
            "rename(data, names)",
            "Gives a field a name, or renames variables, coordinates and dimensions by a map from old to new.",
            r#"sample().rename(#{t2m: "tas", lat: "y"}).tas.dims => ["time", "y", "lon"]"#,
            rename,
        )
        .aka("chname setname rename_vars rename_dims"),
        define(
            "assign(dataset, fields)",
            "Adds or replaces variables. `ds.name = field` does the same in place.",
            r#"let ds = sample(); ds.assign(#{wet: ds.rain > 0}).variables => ["t2m", "rain", "wet"]"#,
            |call| give(with_fields(call.get(0)?, &call.get(1)?)?),
        )
        .aka("aexpr expr"),
        define(
            "assign_coords(data, coords)",
            "Adds or replaces coordinates: labels for a dimension, a field, or one value.",
            "let ds = sample(); ds.assign_coords(#{lon: (ds.lon + 180) % 360 - 180}).lon.values() => [0.0, 90.0, \
             -180.0, -90.0]",
            |call| give(with_coords(call.get(0)?, &call.get(1)?)?),
        )
        .aka("setgrid shifttime"),
        define(
            "assign_attrs(data, attrs)",
            "Adds or replaces attributes. `()` removes one.",
            r#"sample().rain.assign_attrs(#{units: "kg m-2"}).units => "kg m-2""#,
            assign_attrs,
        )
        .aka("setattribute"),
        define(
            "drop_vars(data, names, options?)",
            "Leaves out variables or coordinates.",
            r#"sample().drop_vars("rain").variables => ["t2m"]"#,
            drop_vars,
        )
        .options(
            2..=2,
            &[option("errors", "what to do about a name that does not exist").one_of(&IS_STRICT).or(Text("raise"))],
        )
        .aka("delname delete"),
        define(
            "set_coords(dataset, names)",
            "Makes variables into coordinates.",
            r#"sample().set_coords("rain").variables => ["t2m"]"#,
            |call| {
                let dataset = call.get::<Dataset>(0)?;
                let coords = call
                    .get::<Vec<String>>(1)?
                    .into_iter()
                    .map(|name| Ok((name.as_str().into(), dataset.field(&name)?.into_script())));
                give(with_coords(Data::Dataset(dataset.clone()), &coords.collect::<Result<_>>()?)?)
            },
        ),
        define(
            "swap_dims(data, names)",
            "Has a one-dimensional coordinate or variable name and label its dimension.",
            r#"sample().lat.assign_coords(#{y: sample().lat * 2}).swap_dims(#{lat: "y"}).dims => ["y"]"#,
            swap_dims,
        ),
        define(
            "expand_dims(data, dims)",
            "Adds dimensions in front: by name, or by a map from name to labels.",
            r#"field([1, 2]).expand_dims(#{time: ["2020-01-01"]}).time.item() => 2020-01-01T00:00:00"#,
            expand_dims,
        ),
        define(
            "squeeze(data, dims?)",
            "Removes dimensions of length 1. Their labels stay as scalar coordinates.",
            r#"sample().t2m.isel(#{time: [0]}).squeeze().dims => ["lat", "lon"]"#,
            |call| {
                let data = call.get::<Data>(0)?;
                let single = || data.sizes().into_iter().filter(|(_, len)| *len == 1).map(|(dim, _)| dim).collect();
                let squeeze = |data: Data, dim: &Name| match data.size_of(dim)? {
                    1 => data.at(dim, 0),
                    len => bail!("cannot squeeze `{dim}`, which has {len} positions"),
                };
                give(call.optional::<Vec<Name>>(1)?.unwrap_or_else(single).iter().try_fold(data, squeeze)?)
            },
        ),
        define(
            "transpose(data, dims?, second?, third?, fourth?)",
            "Puts these dimensions first, in this order. Without any, it reverses them.",
            r#"sample().t2m.transpose(["lon", "time"]).dims => ["lon", "time", "lat"]"#,
            transpose,
        ),
        define(
            "drop_duplicates(data, dims, options?)",
            "Keeps one position for each label of `dims`, as after joining files that overlap.",
            r#"concat([sample(), sample()], "time").drop_duplicates("time").rain.sum() => 144.0"#,
            drop_duplicates,
        )
        .options(
            2..=2,
            &[option("keep", "which of the positions that share a label stays").one_of(&KEEPS_LAST).or(Text("first"))],
        ),
        define(
            "sortby(data, keys, ascending?)",
            "Orders dimensions by coordinates, or by fields along them.",
            r#"sample().sortby("lat", false).lat.values() => [60.0, 30.0, 0.0]"#,
            sortby,
        )
        .options(2..=2, &[option("ascending", "whether the least comes first").or(Flag(true)).also_argument(2)])
        .aka("invertlat sorttimestamp"),
        define(
            "broadcast_like(field, other)",
            "Repeats a field along the dimensions of another.",
            "sample().lat.broadcast_like(sample().t2m).shape => [8, 3, 4]",
            |call| give(call.get::<Field>(0)?.broadcast_like(&call.get::<Data>(1)?)?),
        )
        .aka("enlarge"),
        define(
            "to_dataset(field, name?)",
            "A dataset of one field.",
            r#"sample().rain.to_dataset("pr").variables => ["pr"]"#,
            |call| match call.optional::<String>(1)? {
                Some(name) => give(call.get::<Field>(0)?.to_dataset(&name)?),
                None => give(call.get::<Data>(0)?.into_dataset()?),
            },
        ),
        define(
            "map(data, function)",
            "A dataset of what a function makes of each variable. After `resample` or `groupby`, what it makes of each \
             group, put together again: along the split dimension if the results keep it, and else along the groups.",
            r#"sample().rain.resample("1D").map(|day| day - day.mean("time")).max() => 3.5"#,
            map,
        )
        .aka("apply"),
    ],
};

fn map(call: &Call) -> Result<Dynamic> {
    let function = call.get::<FnPtr>(1)?;
    let run = |data: Data| call.back(&function, vec![data.into_script()]);
    let Some(Grouped { data, by }) = peek(&call.args[0]) else {
        return give(Data::Dataset(call.get(0)?).each(|field| Field::from_script(&run(Data::Field(field.clone()))?))?);
    };
    let Split::Groups(grouping) = &*by else { bail!("map() follows only resample() or groupby()") };
    give(each_group(&data, grouping, |group| Data::from_script(&run(group)?))?)
}

fn assign_attrs(call: &Call) -> Result<Dynamic> {
    let data = call.get::<Data>(0)?;
    let mut attrs: Attrs = data.attrs().iter().map(|(key, attr)| (key.clone(), attr.clone())).collect();
    let given = call.get::<Attrs>(1)?;
    if given.contains_key("units") {
        attrs.shift_remove(FORMER_UNITS);
    }
    attrs.extend(given);
    attrs.retain(|_, attr| *attr != Attr::Null);
    give(data.with_attrs(attrs))
}

fn expand_dims(call: &Call) -> Result<Dynamic> {
    let mut new = Vec::<(Name, Option<Values>)>::new();
    match call.get::<Map>(1) {
        Ok(map) => {
            for (dim, labels) in &map {
                let labels = as_labels(dim, Values::from_script(labels)?)?;
                let count = labels.len();
                new.push((dim.as_str().into(), Some(labels.reshaped(&[count]))));
            }
        }
        Err(_) => new.extend(call.get::<Vec<Name>>(1)?.into_iter().map(|dim| (dim, None))),
    }
    let mut data = call.get::<Data>(0)?;
    // Each goes in front, so the first is added last.
    for (dim, labels) in new.into_iter().rev() {
        data = data.expand_dims(&dim, labels)?;
    }
    give(data)
}

fn transpose(call: &Call) -> Result<Dynamic> {
    let data = call.get::<Data>(0)?;
    let mut order = Vec::<Name>::new();
    for nth in 1..call.args.len() {
        order.extend(call.get::<Vec<Name>>(nth)?);
    }
    if call.args.len() == 1 {
        order = data.sizes().into_keys().rev().collect();
    }
    give(data.transpose(&order)?)
}

fn rename(call: &Call) -> Result<Dynamic> {
    let Ok(names) = call.get::<Map>(1) else { return give(call.get::<Field>(0)?.named(&call.get::<String>(1)?)) };
    let mut data = call.get::<Data>(0)?;
    // Through names that nothing has, so that two can be swapped.
    for old in names.keys() {
        if data.member(old).is_none() && data.size_of(old).is_err() {
            let mut known = Vec::new();
            if let Data::Dataset(dataset) = &data {
                known.extend(dataset.variables.keys());
            }
            known.extend(data.coords().keys());
            return Err(unknown("variable, coordinate or dimension", old, known));
        }
        data = rename_one(data, old, &format!("{old} (renamed)"))?;
    }
    for (old, new) in &names {
        data = rename_one(data, &format!("{old} (renamed)"), &String::from_script(new)?)?;
    }
    give(data.map_all(|variable| Ok(variable.referring_to(|old| names.get(old).map(Dynamic::to_string))))?)
}

fn rename_one(data: Data, old: &str, new: &str) -> Result<Data> {
    match data {
        Data::Dataset(dataset) if dataset.variables.contains_key(old) => {
            if dataset.member(new).is_some() {
                bail!("cannot rename `{old}` to `{new}`, which exists");
            }
            let mut variables = Variables::new();
            let mut coords = (*dataset.coords).clone();
            for (name, variable) in dataset.variables.iter() {
                let name = if **name == *old { new.into() } else { name.clone() };
                // A variable with the name of its dimension is that dimension's coordinate.
                let home = if *variable.dims == [name.clone()] { &mut coords } else { &mut variables };
                home.insert(name, variable.clone());
            }
            Dataset::new(variables, coords, dataset.attrs).map(Data::Dataset)
        }
        // A dimension that takes the name of a variable along it gets that variable's values as labels.
        Data::Dataset(dataset)
            if dataset.variables.get(new).is_some_and(|variable| *variable.dims == [Name::from(old)]) =>
        {
            let labels = dataset.field(new)?.variable;
            dataset.without(&[new.into()])?.assign_coord(new, labels)?.rename_axis(old, new).map(Data::Dataset)
        }
        _ => data.rename_axis(old, new),
    }
}

fn drop_duplicates(call: &Call) -> Result<Dynamic> {
    let keeps_last = call.options()?.chosen("keep", &KEEPS_LAST)?;
    let mut data = call.get::<Data>(0)?;
    for dim in call.get::<Vec<Name>>(1)? {
        data = data.without_repeats(&dim, keeps_last)?;
    }
    give(data)
}

fn sortby(call: &Call) -> Result<Dynamic> {
    let ascending = call.options()?.value("ascending")?;
    let keys = call.get::<Vec<Dynamic>>(1)?;
    let mut data = call.get::<Data>(0)?;
    // The first key counts most, so it sorts last.
    for key in keys.iter().rev() {
        let key = match String::from_script(key) {
            Ok(name) => match data.member(&name) {
                Some(variable) => variable.clone(),
                None => data.coord(&name)?.variable,
            },
            Err(_) => align::onto(&data, &Field::from_script(key)?)?.variable,
        };
        data = data.sort_by(&key, ascending)?;
    }
    give(data)
}

fn drop_vars(call: &Call) -> Result<Dynamic> {
    let data = call.get::<Data>(0)?;
    let names = call.get::<Vec<Name>>(1)?;
    let strict = call.options()?.chosen("errors", &IS_STRICT)?;
    let absent = names.iter().find(|name| strict && data.member(name).is_none());
    match (data, absent) {
        (Data::Dataset(dataset), Some(name)) => {
            Err(unknown("variable", name, dataset.variables.keys().chain(dataset.coords.keys())))
        }
        (Data::Field(field), Some(name)) => Err(unknown("coordinate", name, field.coords.keys())),
        (Data::Dataset(dataset), None) => give(dataset.without(&names)?),
        (Data::Field(field), None) => {
            let mut coords = (*field.coords).clone();
            coords.retain(|name, _| !names.contains(name));
            give(field.with_coords(coords)?)
        }
    }
}

fn swap_dims(call: &Call) -> Result<Dynamic> {
    let names = call.get::<Map>(1)?;
    let mut data = call.get::<Data>(0)?;
    for (old, new) in &names {
        data = swap_dim(data, old, Name::from_script(new)?)?;
    }
    give(data)
}

fn swap_dim(data: Data, old: &str, new: Name) -> Result<Data> {
    let Some(labels) = data.member(&new).filter(|labels| *labels.dims == [Name::from(old)]).cloned() else {
        bail!("there is no `{new}` that lies along `{old}` alone");
    };
    let data = match data {
        Data::Dataset(dataset) => Data::Dataset(dataset.without(slice::from_ref(&new))?),
        field => field,
    };
    let labelled = data.assign_coord(&new, labels.loaded()?)?;
    labelled.map_all(|variable| variable.renamed_dims(|dim| if **dim == *old { new.clone() } else { dim.clone() }))
}
