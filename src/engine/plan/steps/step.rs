//! The list of all steps.

use std::ops::Deref;

use serde::{Deserialize, Serialize};

use super::along::Along;
use super::apply::Apply;
use super::arrange::Arrange;
use super::blend::Blend;
use super::blockwise::Blockwise;
use super::concat::Concat;
use super::map::Map;
use super::passing::{Keep, Named};
use super::quantile::Quantile;
use super::reduce::Reduce;
use super::remap::Remap;
use super::select::Select;
use super::shift::Shift;
use super::stack::Stack;
use super::table::{IsIn, LookUp};
use super::unstack::Unstack;
use super::within::Within;

macro_rules! steps {
    ($($kind:ident),*) => {
        #[derive(Clone, Serialize, Deserialize)]
        pub enum Step {
            $($kind($kind)),*
        }

        impl Deref for Step {
            type Target = dyn Blockwise;

            fn deref(&self) -> &Self::Target {
                match self {
                    $(Self::$kind(step) => step),*
                }
            }
        }
    };
}

steps!(
    Select, Arrange, Stack, Unstack, Concat, Shift, Within, Map, LookUp, IsIn, Along, Blend, Remap, Reduce, Quantile,
    Apply, Keep, Named
);
