//! Requests that are held back for a moment, so that those to one file can go as one.

use std::cell::RefCell;

type Sending = Box<dyn FnOnce()>;

thread_local! {
    static HELD: RefCell<Option<Vec<Sending>>> = const { RefCell::new(None) };
}

/// Stops holding back even after a panic.
struct Gathering(Option<Vec<Sending>>);

impl Drop for Gathering {
    fn drop(&mut self) {
        HELD.replace(self.0.take()).into_iter().flatten().for_each(|send| send());
    }
}

/// Does `ask`, and then what it has left for [`later`].
pub fn gathering(ask: impl FnOnce()) {
    let _gathering = Gathering(HELD.replace(Some(Vec::new())));
    ask();
}

pub fn is_gathering() -> bool {
    HELD.with_borrow(Option::is_some)
}

/// Does `send` at the end of this thread's gathering, or now if there is none.
pub fn later(send: impl FnOnce() + 'static) {
    match is_gathering() {
        true => HELD.with_borrow_mut(|held| held.get_or_insert_default().push(Box::new(send))),
        false => send(),
    }
}
