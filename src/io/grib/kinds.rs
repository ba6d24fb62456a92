//! Sorting fields into variables. Those of one name that must not be mixed each get an ending.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::messages::Field;

/// A field, and the number of its grid.
pub type Member<'a> = (&'a Field, usize);

pub struct Kind<'a> {
    pub name: String,
    pub members: Vec<Member<'a>>,
}

/// Each gives the ending for a field, where those of one name differ in it.
const DISTINCTIONS: [fn(Member) -> String; 6] = [
    |(field, _)| field.product.level_type.clone(),
    |(field, _)| field.product.step_type.clone(),
    |(field, _)| field.product.described.variant.clone(),
    |(field, _)| field.product.parameter.units.map_or(0, |_| field.product.parameter.id).to_string(),
    |(_, grid)| if grid == 0 { String::new() } else { format!("grid{}", grid + 1) },
    |(field, _)| field.when.member.map(|_| "members".to_owned()).unwrap_or_default(),
];

impl<'a> Kind<'a> {
    fn part(&self, ending: &str, members: Vec<Member<'a>>) -> Self {
        let ending = ending.replace('-', "minus").replace('.', "p");
        Self { name: if ending.is_empty() { self.name.clone() } else { format!("{}_{ending}", self.name) }, members }
    }

    fn split(self, ending_of: impl Fn(Member) -> String) -> Vec<Self> {
        let mut parts = IndexMap::<String, Vec<Member>>::new();
        self.members.iter().for_each(|member| parts.entry(ending_of(*member)).or_default().push(*member));
        if parts.len() == 1 {
            return vec![self];
        }
        parts.into_iter().map(|(ending, members)| self.part(&ending, members)).collect()
    }

    /// A layer is labelled by one of its ends, which will not do for layers that share that.
    fn split_layers(self) -> Vec<Self> {
        let mut layers = HashMap::new();
        let mut products = self.members.iter().map(|(field, _)| &field.product);
        if products.all(|it| *layers.entry(it.level.to_bits()).or_insert(it.levels) == it.levels) {
            return vec![self];
        }
        self.split(|(field, _)| format!("{}_{}", field.product.levels[0], field.product.levels[1]))
    }

    /// GFS gives rain since the start of the forecast, and also over the last few hours.
    fn split_periods(self) -> Vec<Self> {
        let slot =
            |field: &Field| (field.when.reference, field.when.end, field.when.member, field.product.level.to_bits());
        let mut starts = HashMap::<_, [i64; 2]>::new();
        for (field, _) in &self.members {
            let [first, last] = starts.entry(slot(field)).or_insert([field.when.start; 2]);
            (*first, *last) = (field.when.start.min(*first), field.when.start.max(*last));
        }
        if starts.values().all(|[first, last]| first == last) {
            return vec![self];
        }
        let earliest = starts.values().map(|[first, _]| *first).min();
        let those =
            |is_wanted: &dyn Fn(&Field) -> bool| self.members.iter().copied().filter(|it| is_wanted(it.0)).collect();
        vec![
            self.part("total", those(&|field| Some(field.when.start) == earliest)),
            self.part("interval", those(&|field| field.when.start == starts[&slot(field)][1])),
        ]
    }
}

pub fn of<'a>(members: impl Iterator<Item = Member<'a>>) -> Vec<Kind<'a>> {
    let mut by_name = IndexMap::<&str, Vec<Member>>::new();
    members.for_each(|member| by_name.entry(&member.0.product.parameter.variable).or_default().push(member));
    let mut kinds: Vec<Kind> =
        by_name.into_iter().map(|(name, members)| Kind { name: name.to_owned(), members }).collect();
    for distinction in DISTINCTIONS {
        kinds = kinds.into_iter().flat_map(|kind| kind.split(distinction)).collect();
    }
    kinds.into_iter().flat_map(Kind::split_layers).flat_map(Kind::split_periods).collect()
}
