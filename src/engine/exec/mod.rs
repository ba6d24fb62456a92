//! The one executor. Only it reads sources, shares results between steps, rechunks, spills, and starts work on threads.
//!
//! [`run`] cuts a set of outputs into stages, and each stage into passes over its sources. A pass goes through its blocks
//! once, in rounds, and in a round each step is computed once for all that need it. A thread that has a [`Spreader`]
//! sends its large stages to other machines, where the same code does their units.

mod afield;
mod ahead;
mod anchor;
mod buffer;
mod claims;
mod company;
mod demand;
mod dispatch;
mod explain;
mod held;
mod itinerary;
mod job;
mod pass;
mod receive;
mod run;
mod schedule;
mod sharing;
mod shipment;
mod sizing;
mod spreader;
mod stages;
mod stream;
#[cfg(test)]
mod tests;
mod totals;
mod traffic;
mod work;

pub use afield::{Made, Worksite};
pub use ahead::Wanted;
pub use explain::{Explanation, Journal, PassCost, explain, gather_chunks};
pub use job::{Blocks, Output};
pub use run::{Ways, run, run_with, side_by_side};
pub use shipment::Shipment;
pub use spreader::{Dispatch, Errand, Spreader, identity_of, spreader, spreading};
pub use traffic::Traffic;
