//! The one executor. Only it reads sources, shares results between steps, rechunks, spills, and starts work on threads.
//!
//! [`run`] cuts a set of outputs into stages, and each stage into passes over its sources. A pass goes through its blocks
//! once, in rounds, and in a round each step is computed once for all that need it.

mod ahead;
mod anchor;
mod buffer;
mod claims;
mod company;
mod demand;
mod explain;
mod job;
mod pass;
mod receive;
mod run;
mod sharing;
mod sizing;
mod stages;
mod stream;
#[cfg(test)]
mod tests;
mod totals;
mod work;

pub use ahead::Wanted;
pub use explain::{Explanation, Journal, PassCost, explain, gather_chunks};
pub use job::{Blocks, Output};
pub use run::{run, run_waiting, side_by_side};
