//! How many units a service takes at once, as learnt from its refusals.

use std::time::{Duration, Instant};

use crate::base::{Error, Result, log};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A service that takes nothing for this long is taken never to.
const LONGEST_REFUSAL: Duration = Duration::from_secs(1800);

pub struct Pacing {
    /// The units that may be out at once.
    allowed: usize,
    /// While it takes none: since when, the last pause, and when that ends.
    stalled: Option<(Instant, Duration, Instant)>,
}

impl Default for Pacing {
    fn default() -> Self {
        Self { allowed: usize::MAX, stalled: None }
    }
}

impl Pacing {
    pub fn room(&self, running: usize) -> usize {
        let is_paused = self.stalled.is_some_and(|(.., until)| Instant::now() < until);
        if is_paused { 0 } else { self.allowed.saturating_sub(running) }
    }

    /// A unit has ended, so one more may be tried.
    pub fn widen(&mut self) {
        (self.allowed, self.stalled) = (self.allowed.saturating_add(1), None);
    }

    /// The service would take no more than the units that it is `running`. `refusal` says how it put that.
    pub fn narrow(&mut self, running: usize, refusal: Error) -> Result<()> {
        self.allowed = running.max(1);
        if running > 0 {
            return Ok(());
        }
        let now = Instant::now();
        let (since, pause) = match self.stalled {
            Some((since, ..)) if since.elapsed() > LONGEST_REFUSAL => return Err(refusal),
            Some((since, pause, _)) => (since, LONGEST_PAUSE.min(2 * pause)),
            None => {
                log::warn(refusal.within("waiting for room"));
                (now, FIRST_PAUSE)
            }
        };
        self.stalled = Some((since, pause, now + pause));
        Ok(())
    }
}
