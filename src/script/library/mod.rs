//! The functions that every script has, by topic. Each is a thin binding over `field` or `io`.

mod along;
mod apply;
mod arrange;
mod binning;
mod by_group;
mod cells;
pub mod csv;
mod files;
mod geo;
mod group;
mod look;
mod make;
mod numbers;
pub mod objects;
mod places;
mod plot;
mod points;
mod reduce;
mod reshape;
mod select;
mod special;
mod statistics;
mod testing;
mod text;
mod times;

use std::any::TypeId;

use rhai::{ImmutableString, Map, Module};

pub use cells::{BINARY, UNARY};

use super::function::Topic;

pub const TOPICS: [&Topic; 18] = [
    &files::TOPIC,
    &make::TOPIC,
    &look::TOPIC,
    &select::TOPIC,
    &cells::TOPIC,
    &special::TOPIC,
    &reduce::TOPIC,
    &group::TOPIC,
    &along::TOPIC,
    &statistics::TOPIC,
    &apply::TOPIC,
    &arrange::TOPIC,
    &reshape::TOPIC,
    &geo::TOPIC,
    &objects::TOPIC,
    &times::TOPIC,
    &text::TOPIC,
    &testing::TOPIC,
];

fn has(topics: &[&Topic], name: &str) -> bool {
    topics.iter().flat_map(|topic| topic.functions).any(|function| function.names().any(|own| own == name))
}

/// Whether the function `name` makes a value from other cells of the same map.
pub fn works_on_maps(name: &str) -> bool {
    has(&[&geo::TOPIC], name)
}

/// Whether it makes a value from others along some dimensions, or from a position on them.
pub fn works_along(name: &str) -> bool {
    has(
        &[
            &reduce::TOPIC,
            &group::TOPIC,
            &along::TOPIC,
            &statistics::TOPIC,
            &reshape::TOPIC,
            &apply::TOPIC,
            &objects::TOPIC,
        ],
        name,
    ) || ["isel", "dropna", "values"].contains(&name)
}

pub fn register(module: &mut Module) {
    let text = TypeId::of::<ImmutableString>();
    let map = TypeId::of::<Map>();
    // Rhai has these too, with other meanings.
    let replaced = [("parse_json", text), ("to_json", map)];
    for function in TOPICS.iter().flat_map(|topic| topic.functions) {
        function.register(module);
        for (name, operand) in replaced.iter().filter(|(name, _)| function.names().any(|own| own == *name)) {
            function.bind(module, name, name, &[*operand]);
        }
    }
    numbers::register(module);
    look::register_syntax(module);
}
