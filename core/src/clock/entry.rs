use serde::{Deserialize, Serialize};

use super::id::{EventId, NodeId};
use super::time::{Date, Interval};

const AGE_BITS: u32 = 4;
/// The age class with no upper limit.
pub(crate) const MAX_AGE: u8 = (1 << AGE_BITS) - 1;
/// Marks keep their top bit clear, for languages that have only signed integers.
pub(crate) const MAX_MARK: u64 = i64::MAX as u64;
/// The lowest mark whose counter is not zero.
pub(crate) const MIN_MARK: u64 = 1 << AGE_BITS;

/// One event of one node. A clock holds the latest that it knows of each node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) node: NodeId,
    /// The counter, with the node's age class in the low bits. Both only rise, so of two marks
    /// the larger is the later, and one comparison merges both.
    pub(crate) mark: u64,
    /// The node's wall clock at the event. It never decreases.
    pub(crate) date: Date,
}

impl Entry {
    /// The entry of a node that has had no event yet.
    pub(crate) fn unborn(node: NodeId) -> Self {
        Self {
            node,
            ..Self::default()
        }
    }

    /// The node's next event, where `born` is the date of its first.
    pub(crate) fn next(self, now: Date, born: Date) -> Self {
        let date = self.date.max(now);
        let seconds = date.since(born).as_secs();
        // The least class for which `seconds < 4^class`.
        let age = (u64::BITS - seconds.leading_zeros())
            .div_ceil(2)
            .min(MAX_AGE.into());
        let mark = (self.counter() + 1) << AGE_BITS | u64::from(age);
        Self { mark, date, ..self }
    }

    /// Stands for the node's events up to an earlier counter, or for none if that is zero. It keeps
    /// this event's date and age, which bound those of every earlier one.
    pub(crate) fn back_to(self, counter: u64) -> Option<Self> {
        let mark = counter << AGE_BITS | u64::from(self.age());
        (counter > 0).then_some(Self { mark, ..self })
    }

    pub(crate) fn counter(self) -> u64 {
        self.mark >> AGE_BITS
    }

    pub(crate) fn id(self) -> EventId {
        EventId {
            node: self.node,
            counter: self.counter(),
        }
    }

    /// The node had lived for less than `4^age` seconds.
    pub(crate) fn age(self) -> u8 {
        self.mark as u8 & MAX_AGE
    }

    /// No event of the node is dated before this.
    pub(crate) fn earliest(self) -> Date {
        match self.age() {
            MAX_AGE => Date::default(),
            age => self.date - Interval::from_secs(1 << (2 * age)),
        }
    }
}
