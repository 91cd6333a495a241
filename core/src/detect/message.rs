//! What the detector is told of a message.

use super::route::{Passage, Stored};
use super::sighting::Sighting;
use crate::clock::Date;
use crate::stamp::Stamp;
use crate::stamp::text::Key;

/// A message to be judged.
#[derive(Clone, Copy, Debug)]
pub struct Message<'a> {
    /// Its stamp.
    pub stamp: &'a Stamp,
    /// The key that a consumer's function named, if the stamp has none.
    pub named_key: Option<&'a Key>,
    /// How it travelled.
    pub passage: &'a Passage,
    /// When the judge met it, by the judge's clock.
    pub arrived: Date,
}

impl<'a> Message<'a> {
    pub(super) fn key(&self) -> Option<&'a [u8]> {
        self.stamp
            .view()
            .key()
            .or(self.named_key.map(|key| key.as_bytes()))
    }

    pub(crate) fn sighting(&self) -> Sighting {
        Sighting {
            stamp: self.stamp.clone(),
            destination: self.passage.destination.clone(),
            named_key: self.named_key.cloned(),
            trace: self.passage.trace,
        }
    }
}

/// Tells one of a node's consumers from the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SubscriptionId(pub(crate) u64);

/// A sequence of deliveries in which causal order is expected: a subscription, or one partition of
/// it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Lane(u64);

/// Where in a lane a delivery came.
#[derive(Clone, Copy, Debug)]
pub(super) struct Spot {
    pub(super) lane: Lane,
    stored: Option<Stored>,
}

impl Spot {
    pub(super) fn new(subscription: SubscriptionId, passage: &Passage) -> Self {
        let partition = passage.position.and(passage.stored);
        Self {
            lane: Lane(subscription.0 ^ partition.map_or(0, |it| it.log.get().rotate_left(32))),
            stored: passage.stored,
        }
    }

    /// Whether a seek, a new assignment or a new consumer has taken the node back to or behind
    /// `earlier`.
    pub(super) fn rewinds(self, earlier: Self) -> bool {
        let both = self.stored.zip(earlier.stored);
        both.is_some_and(|(now, then)| now.log == then.log && now.offset <= then.offset)
    }
}
