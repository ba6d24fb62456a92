//! Points and swaths, by the cells of a grid.

use rhai::{Dynamic, Map};

use super::geo::grid_of;
use crate::base::{Result, Within, error};
use crate::convert::{FromScript, table_of};
use crate::data::{Data, Grouped, Split};
use crate::field::axis::find_places;
use crate::field::geo::Grid;
use crate::field::reshape::sizes_along;
use crate::field::{Dataset, Labelled, Name, Variable, Variables};
use crate::function::{Call, give};

/// Rows become a dataset with a variable for each column.
fn points_in(value: &Dynamic) -> Result<Data> {
    if !value.is_array() {
        return Data::from_script(value);
    }
    let column = |(name, values): (String, _)| Ok((name.into(), Variable::along(&"point".into(), values)?));
    let columns = table_of(&Vec::<Map>::from_script(value)?, None)?.columns.into_iter().map(column);
    Ok(Data::Dataset(Dataset::new(columns.collect::<Result<_>>()?, Variables::new(), std::sync::Arc::default())?))
}

pub(super) fn groupby_cells(call: &Call) -> Result<Dynamic> {
    let (mut data, options) = (points_in(&call.args[0])?, call.options()?);
    let grid = match call.get::<Map>(1) {
        Ok(axes) => grid_of(axes)?,
        Err(_) => call.get(1)?,
    };
    let mut members = (**data.coords()).clone();
    if let Data::Dataset(dataset) = &data {
        members.extend((*dataset.variables).clone());
    }
    let found = find_places(&members);
    let place = |(nth, key): (usize, &str)| match options.get::<String>(key)? {
        Some(name) => {
            members.get_key_value(name.as_str()).ok_or_else(|| crate::base::unknown("variable", &name, members.keys()))
        }
        None => found.map(|both| both[nth]).ok_or_else(|| {
            error!("the points have no latitude and longitude").help("name them, as in #{lat: \"y\", lon: \"x\"}")
        }),
    };
    let [north, east] = [(0, "lat"), (1, "lon")].map(place);
    let places = [north?, east?];
    let lies_along = |dim: &Name| places.iter().any(|(_, place)| place.has_dim(dim));
    let dims = Vec::from_iter(data.sizes().into_keys().filter(lies_along));
    if dims.is_empty() {
        return Err(
            error!("the latitude and longitude lie along no dimension").help("give them one, with expand_dims()")
        );
    }
    let (sizes, point) = (sizes_along(&data, &dims)?, Name::from(" point"));
    let [north, east] = places.map(|(_, place)| place.stacked(&sizes, &point, None)?.data.load()?.to_f64());
    let grouping = Grid::of(&grid).within(|| "the grid")?.grouping_of(&point, [&north?, &east?])?;
    if let Data::Dataset(dataset) = &data {
        data = Data::Dataset(dataset.without(&places.map(|(name, _)| name.clone()))?);
    }
    let mut coords = (**data.coords()).clone();
    coords.retain(|_, coord| !dims.iter().any(|dim| coord.has_dim(dim)) && !crate::field::crs::is_mapping(coord));
    let in_row = |it: &Variable| {
        if dims.iter().any(|dim| it.has_dim(dim)) { it.stacked(&sizes, &point, None) } else { Ok(it.clone()) }
    };
    give(Grouped { data: data.rebuild(coords, in_row)?, by: Split::Groups(grouping).into() })
}
