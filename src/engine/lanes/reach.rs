//! Changing a value in some of its lanes.

use std::rc::Rc;

use super::mask::Mask;
use super::value::Value;
use crate::base::Result;

/// The lanes that a change is for.
#[derive(Clone, Copy)]
pub struct Reach<'a> {
    pub on: &'a Mask,
    /// Whether no other lane will read the value again, so that they need not be kept.
    pub is_all: bool,
}

impl Reach<'_> {
    #[inline]
    pub fn set(self, place: &mut Value, new: Value) -> Result<()> {
        if self.is_all {
            *place = new;
            return Ok(());
        }
        place.put(self.on, &new)
    }
}

pub type Change<'a> = dyn FnMut(&mut Value, Reach) -> Result<()> + 'a;

/// Has `act` change each part of `value` that the lanes reach, none of which is mixed.
pub fn each_part(value: &mut Value, reach: Reach, act: &mut Change) -> Result<()> {
    let Value::Mixed(parts) = value else { return act(value, reach) };
    for (own, part) in Rc::make_mut(parts) {
        let on = *own & *reach.on;
        if !on.is_empty() {
            act(part, Reach { on: &on, ..reach })?;
        }
    }
    Ok(())
}
