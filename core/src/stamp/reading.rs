//! The one rule for "was this write read by that one?".

use super::view::View;
use crate::clock::{Answer, Clock, Entry, Packed};

impl<'a> View<'a> {
    /// Whether this write was made knowing `earlier`.
    pub(crate) fn has_read(self, earlier: Entry) -> Answer {
        if earlier.node == self.event().node {
            return self.follows(earlier);
        }
        self.grounds().covers(earlier)
    }

    /// Whether this write was certainly made knowing `earlier`.
    pub fn supersedes(self, earlier: View<'_>) -> bool {
        self.has_read(earlier.event()) == Answer::Yes
    }

    /// Whether these are two writes of which certainly neither has read the other.
    pub fn is_rival(self, other: View<'_>) -> bool {
        self.event().id() != other.event().id()
            && self.has_read(other.event()) == Answer::No
            && other.has_read(self.event()) == Answer::No
    }

    /// A clock that covers exactly what [`Self::has_read`] says yes to.
    pub(crate) fn all_read(self) -> Clock {
        let (own, mut read) = (self.event(), Clock::from(self.grounds()));
        read.retain(|entry| entry.node != own.node);
        if let Some(previous) = own.back_to(own.counter() - 1) {
            read.raise(previous);
        }
        read
    }

    /// What the write takes into account: its basis, or else all that its node knew.
    fn grounds(self) -> Packed<'a> {
        self.basis().unwrap_or_else(|| self.clock())
    }
}
