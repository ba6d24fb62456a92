//! Joining fields and datasets. Every join is strict: what does not agree is an error.

mod additions;
mod join;
mod series;
mod timing;

pub use join::{GIVEN_TYPE, Part, concat, concat_fields, merge};
pub use series::{archive, by_variables, check_all_state_meaning, in_time_order};
pub use timing::time_name;
