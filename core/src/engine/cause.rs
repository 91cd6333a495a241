//! What is kept of a delivery for the writes that its handler makes.

use once_cell::race::OnceBox;
use triomphe::Arc;

use crate::clock::{Clock, Date, EventId, NodeId};
use crate::stamp::Stamp;
use crate::stamp::text::{Destination, Key};

/// A delivery, as the cause of later publishes. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Cause {
    /// The delivery's own event.
    pub(super) event: EventId,
    pub(super) date: Date,
    pub(super) message: Received,
    pub(super) start: Start,
}

#[derive(Clone, Debug)]
pub(super) enum Received {
    Stamped {
        stamp: Stamp,
        /// The key that the consumer's function named.
        named_key: Option<Key>,
    },
    /// It had no stamp that could be used.
    Unstamped(Destination),
}

impl Cause {
    /// A message that no node has been delivered.
    pub fn undelivered(stamp: Option<Stamp>, destination: &str) -> Self {
        let stamped = |stamp| Received::Stamped {
            stamp,
            named_key: None,
        };
        Self {
            event: EventId {
                node: NodeId::default(),
                counter: 0,
            },
            date: Date::default(),
            message: stamp.map_or_else(
                || Received::Unstamped(Destination::new(destination)),
                stamped,
            ),
            start: Start::default(),
        }
    }

    /// The delivery's own event.
    pub fn event(&self) -> EventId {
        self.event
    }

    /// The message's stamp, if it was merged.
    pub fn stamp(&self) -> Option<&Stamp> {
        match &self.message {
            Received::Stamped { stamp, .. } => Some(stamp),
            Received::Unstamped(_) => None,
        }
    }

    /// The key of a stamped message, as named by its publisher or else by the consumer's function.
    pub fn key(&self) -> Option<&str> {
        match &self.message {
            Received::Stamped { stamp, named_key } => stamp.key().or(named_key.as_deref()),
            Received::Unstamped(_) => None,
        }
    }
}

/// The node's clock when a handler began.
///
/// It stays empty while the node's clock is still that one. The clock is copied only if another
/// message is merged while the handler runs, so a consumer that takes one at a time never pays.
#[derive(Clone, Debug, Default)]
pub(super) struct Start(Arc<OnceBox<Clock>>);

impl Start {
    /// Call it on the engine's own handle, before the clock changes.
    pub(super) fn preserve(&mut self, clock: &Clock) {
        if !self.0.is_unique() {
            std::mem::take(self)
                .0
                .get_or_init(|| Box::new(clock.clone()));
        }
    }

    /// `None` if the node has merged nothing since.
    pub(super) fn clock(&self) -> Option<&Clock> {
        self.0.get()
    }
}
