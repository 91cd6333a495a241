//! What the detector is told of a message.

use twox_hash::XxHash3_64;

use super::route::Passage;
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
    offset: Option<i64>,
}

impl Spot {
    pub(super) fn new(subscription: SubscriptionId, passage: &Passage) -> Self {
        let Some(position) = passage.position else {
            return Self {
                lane: Lane(subscription.0),
                offset: None,
            };
        };
        let seed = subscription.0 << 32 | u64::from(position.partition.cast_unsigned());
        let lane = XxHash3_64::oneshot_with_seed(seed, passage.destination().as_bytes());
        Self {
            lane: Lane(lane),
            offset: Some(position.offset),
        }
    }

    /// Whether a seek or a new assignment has taken the consumer back to or behind `earlier`.
    pub(super) fn rewinds(self, earlier: Self) -> bool {
        self.offset.is_some() && self.lane == earlier.lane && self.offset <= earlier.offset
    }
}
