//! One step of a variable, as a script is shown it. Most hooks use only the cells under the mask, so the others are
//! read when one first asks for them.

use std::sync::{Arc, OnceLock};

use crate::array::index::{Index, places_in, shape_of};
use crate::base::{Result, Within};
use crate::field::Values;
use crate::plan::{CellSource, Layout, Plan};

pub struct Shown {
    variable: Plan,
    /// The step's window of it, and the part of that which is in `values`.
    all: Vec<Index>,
    near: Vec<Index>,
    values: Values,
    rest: OnceLock<Values>,
    collection: Arc<str>,
}

impl Shown {
    /// The step, without its axis of time.
    pub fn plan(variable: &Plan, all: Vec<Index>, near: Vec<Index>, values: Values, collection: &str) -> Plan {
        let values = values.reshaped(&shape_of(&near[1..]));
        if near == all {
            return values.into();
        }
        let layout = Layout::free(&shape_of(&all[1..]), variable.dtype());
        let rest = OnceLock::new();
        Plan::source(
            layout,
            Arc::new(Self { variable: variable.clone(), all, near, values, rest, collection: collection.into() }),
        )
    }
}

impl CellSource for Shown {
    fn read(&self, window: &[Index]) -> Result<Values> {
        let near = &self.near[1..];
        let holds =
            |(near, wanted): (&Index, &Index)| near == wanted || Index::union_of([near, wanted]).len() == near.len();
        if near.iter().zip(window).all(holds) {
            return Ok(self.values.take(&places_in(near, window)));
        }
        if let Some(rest) = self.rest.get() {
            return Ok(rest.take(window));
        }
        let values = self.variable.fetch(&self.all).within(|| format!("collection `{}`", self.collection))?;
        Ok(self.rest.get_or_init(|| values.reshaped(&shape_of(&self.all[1..]))).take(window))
    }

    fn label(&self) -> String {
        self.collection.to_string()
    }
}
