//! Keeps the application's code from running while its thread holds a node's turn to send.
//!
//! A hook may use any node. If it ran within a turn, two nodes whose hooks use each other could
//! each wait for the other's turn.

use std::cell::{Cell, RefCell};

thread_local! {
    static STATE: Cell<State> = const { Cell::new(State::Free) };
    static POSTPONED: RefCell<Vec<Box<dyn FnOnce()>>> = const { RefCell::new(Vec::new()) };
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Free,
    Postponing,
    HasPostponed,
}

/// Runs `work` now, or as soon as this thread has left [`Postponing`].
pub(crate) fn outside_locks(work: impl FnOnce() + 'static) {
    if STATE.get() == State::Free {
        return work();
    }
    STATE.set(State::HasPostponed);
    POSTPONED.with_borrow_mut(|postponed| postponed.push(Box::new(work)));
}

/// Make it before taking a lock, and drop it after releasing that.
pub(super) struct Postponing {
    is_outermost: bool,
}

impl Postponing {
    pub(super) fn begin() -> Self {
        let is_outermost = STATE.get() == State::Free;
        if is_outermost {
            STATE.set(State::Postponing);
        }
        Self { is_outermost }
    }
}

impl Drop for Postponing {
    fn drop(&mut self) {
        if self.is_outermost && STATE.replace(State::Free) == State::HasPostponed {
            POSTPONED.take().into_iter().for_each(|work| work());
        }
    }
}
