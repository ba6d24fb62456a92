//! Long granules are put together once, for all the events that lie in them.
//!
//! That takes time in proportion to their steps. Done for each event, it would make a run quadratic.

use std::sync::Arc;

use parking_lot::Mutex;

use super::assemble;
use super::assemble::{Assembly, OnMask};
use super::mask::Mask;
use crate::base::Result;
use crate::events::config::{Collection, Policy};
use crate::field::combine::{self, Part};
use crate::field::{Dataset, Labelled, Name};

/// Granules with fewer steps than this between them cost little, and serve few events.
const FEWEST_SHARED_STEPS: usize = 256;
/// Events come in time order, so only the latest are wanted again.
const MOST_KEPT: usize = 64;

/// An assembly on the whole grid, and what it was made from.
struct Kept {
    collection: String,
    /// The mask's names for time, rows and columns, which the assembly has taken.
    axes: Vec<Name>,
    granules: Vec<Part>,
    assembly: Assembly,
}

impl Kept {
    fn serves(&self, collection: &Collection, granules: &[Part], mask: &Mask) -> bool {
        // All events get the very same dataset for a file, while it is open.
        let is_same = |((_, ours), (_, theirs)): (&Part, &Part)| {
            Arc::ptr_eq(&ours.variables, &theirs.variables) && Arc::ptr_eq(&ours.coords, &theirs.coords)
        };
        self.collection == collection.name
            && self.axes == mask.field.dims()
            && self.granules.len() == granules.len()
            && self.granules.iter().zip(granules).all(is_same)
            && self.assembly.is_sound_for(mask)
    }
}

/// The latest first.
#[derive(Default)]
pub struct SharedAssemblies(Mutex<Vec<Kept>>);

fn are_long(granules: &[Part]) -> bool {
    let steps = |granule: &Dataset| granule.size_of(&combine::time_name(granule)?).ok();
    granules.iter().filter_map(|(_, granule)| steps(granule)).sum::<usize>() >= FEWEST_SHARED_STEPS
}

impl SharedAssemblies {
    pub fn for_event(&self, collection: &Collection, granules: &[Part], mask: &Mask, policy: Policy) -> Result<OnMask> {
        if are_long(granules)
            && assemble::may_be_cut_last(collection, mask, policy)
            && let Ok(assembly) = self.on_whole_grid(collection, granules, mask, policy)
            && let Ok(on_mask) = assembly.on_mask(mask, granules)
        {
            return Ok(on_mask);
        }
        // This also joins granules that agree only on the mask's cells, and names the one that is at fault.
        assemble::for_event(collection, granules, mask, policy)
    }

    fn on_whole_grid(
        &self,
        collection: &Collection,
        granules: &[Part],
        mask: &Mask,
        policy: Policy,
    ) -> Result<Assembly> {
        if let Some(kept) = self.0.lock().iter().find(|kept| kept.serves(collection, granules, mask)) {
            return Ok(kept.assembly.clone());
        }
        // No lock is held here, since a script may use the pool.
        let assembly = assemble::on_whole_grid(collection, granules, mask, policy)?;
        // An event at a flaw gets its own, with its own warning. Keeping that would only push out the others.
        if assembly.is_sound_for(mask) {
            let kept = Kept {
                collection: collection.name.clone(),
                axes: mask.field.dims().to_vec(),
                granules: granules.to_vec(),
                assembly: assembly.clone(),
            };
            let mut all = self.0.lock();
            all.insert(0, kept);
            all.truncate(MOST_KEPT);
        }
        Ok(assembly)
    }
}
