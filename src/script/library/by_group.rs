//! Work on each group in turn, with the results put together again.

use crate::Data;
use crate::array::index::Index;
use crate::base::{Result, bail, budget, error};
use crate::field::combine;
use crate::field::group::Grouping;
use crate::field::{Labelled, Name};

/// Each group is a plan of its own, so far more than this would take minutes to set up.
const MOST_GROUPS: usize = 100_000;

/// xarray's `map`. Results that keep the split dimension are joined along it, in the order that it had if they keep all
/// of their steps. Others lie along the groups' labels, and are missing for an empty group.
pub(super) fn each_group(data: &Data, grouping: &Grouping, work: impl Fn(Data) -> Result<Data>) -> Result<Data> {
    let dim = &grouping.dim;
    let filled: Vec<usize> = (0..grouping.members.len()).filter(|&nth| !grouping.members[nth].is_empty()).collect();
    if filled.len() > MOST_GROUPS {
        let error = error!("{} groups are too many to take one by one: the most is {MOST_GROUPS}", filled.len());
        return Err(error.help("use reduce(), which compiles its function"));
    }
    let data = data.clone().on_its_grid()?;
    let labels = grouping.labels.data.load()?;
    let of_group = |&nth: &usize| {
        budget::checkpoint()?;
        work(data.take(dim, &grouping.members[nth])?)
    };
    let results: Vec<Data> = filled.iter().map(of_group).collect::<Result<_>>()?;
    let keeps_dim = |result: &Data| result.sizes().contains_key(dim);
    let Some(first) = results.first() else { bail!("there are no groups") };
    if results.iter().any(|result| keeps_dim(result) != keeps_dim(first)) {
        bail!("the results of some groups have `{dim}`, and others have not");
    }
    let names = filled.iter().map(|&nth| format!("the group {}", labels.get(nth)));
    let along = if keeps_dim(first) { dim } else { grouping.name() };
    let joined = join(names.zip(&results), along)?;
    if keeps_dim(first) {
        let is_whole = |(result, &nth): (&Data, &usize)| result.sizes()[dim] == grouping.members[nth].len();
        if !results.iter().zip(&filled).all(is_whole) {
            return Ok(joined);
        }
        let mut places: Vec<(usize, usize)> = grouping.members.iter().flat_map(Index::iter).zip(0..).collect();
        places.sort_unstable();
        return joined.take(dim, &places.into_iter().map(|(_, from)| from).collect());
    }
    let before: Vec<Name> = data.sizes().into_keys().take_while(|own| own != dim).collect();
    let before: Vec<Name> = before.into_iter().filter(|own| first.sizes().contains_key(own)).collect();
    grouping.labelled(&joined.transpose(&before)?, &filled)
}

fn join<'a>(results: impl Iterator<Item = (String, &'a Data)>, dim: &Name) -> Result<Data> {
    const NAME: &str = "values";
    let mut field_name = None;
    let part = |(name, result): (String, &Data)| match result {
        Data::Field(field) => {
            field_name = Some(field.name.clone());
            let mut coords = (*field.coords).clone();
            coords.retain(|own, coord| own != dim || coord.has_dim(dim));
            Ok((name, field.with_coords(coords)?.to_dataset(NAME)?))
        }
        Data::Dataset(dataset) => Ok((name, dataset.clone())),
    };
    let joined = combine::concat(&results.map(part).collect::<Result<Vec<_>>>()?, dim)?;
    Ok(match field_name {
        Some(name) => Data::Field(crate::field::Field { name, ..joined.field(NAME)? }),
        None => Data::Dataset(joined),
    })
}
