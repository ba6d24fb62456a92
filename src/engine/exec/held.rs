//! What one stage has computed, as a source for later ones.

use std::any::Any;
use std::sync::Arc;

use crate::array::index::Index;
use crate::array::{Shelf, Values};
use crate::base::Result;
use crate::plan::{CellSource, Layout, Plan};

struct Held {
    shelf: Arc<Shelf>,
    /// The last step that made it.
    label: String,
}

impl CellSource for Held {
    fn read(&self, window: &[Index]) -> Result<Values> {
        self.shelf.get(window)
    }

    fn label(&self) -> String {
        format!("held {}", self.label)
    }
}

/// What takes the place of `plan` once it is on `shelf`.
pub fn held(plan: &Plan, shelf: &Arc<Shelf>, block_cells: usize) -> Plan {
    let layout = Layout { block_cells, ..Layout::free(plan.shape(), plan.dtype()) };
    Plan::source(layout, Arc::new(Held { shelf: shelf.clone(), label: plan.label() }))
}

/// The shelf from which `plan` is read, if it is held or kept.
pub fn shelf_of(plan: &Plan) -> Option<&Arc<Shelf>> {
    let held = plan.as_source().and_then(|source| (source as &dyn Any).downcast_ref::<Held>());
    held.map(|held| &held.shelf).or(plan.shelf())
}
