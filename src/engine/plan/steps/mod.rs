//! Every kind of step, one to a file. Each is plain data that implements [`Blockwise`].

mod along;
mod apply;
mod arrange;
mod blend;
mod blockwise;
mod call;
mod concat;
mod folding;
mod groups;
mod map;
mod passing;
mod quantile;
mod reduce;
mod select;
mod shift;
mod step;
mod table;
mod within;

pub use along::Along;
pub use apply::Apply;
pub use arrange::Arrange;
pub use blend::{Blend, Weights};
pub use blockwise::{Blockwise, Need};
pub use call::{Axis, Call, Input, Role};
pub use concat::Concat;
pub use folding::{Folding, States, operands_in};
pub use groups::{Groups, Zones};
pub use map::Map;
pub use passing::{Keep, Named};
pub use quantile::Quantile;
pub use reduce::Reduce;
pub use select::Select;
pub use shift::Shift;
pub use step::Step;
pub use table::{IsIn, LookUp};
pub use within::{Within, support};
