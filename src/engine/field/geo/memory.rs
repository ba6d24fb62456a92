//! What was last worked out from a grid, for the next variable, step or file on it.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::base::Result;
use crate::base::context::Context;

/// Of each kind of thing.
const MOST_REMEMBERED: usize = 4;

struct Latest<T>(Mutex<VecDeque<(String, Arc<T>)>>);

impl<T> Default for Latest<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

pub fn remembered<T: Send + Sync + 'static>(fingerprint: &str, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
    let latest = Context::current().cache::<Latest<T>>();
    if let Some((_, known)) = latest.0.lock().iter().find(|(own, _)| own == fingerprint) {
        return Ok(known.clone());
    }
    let made = Arc::new(make()?);
    let mut all = latest.0.lock();
    all.push_front((fingerprint.to_owned(), made.clone()));
    all.truncate(MOST_REMEMBERED);
    Ok(made)
}
