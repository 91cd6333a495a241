use crate::date::{self, Date};
use crate::{EventId, NodeId};

const AGE_BITS: u32 = 4;
/// The age class with no upper limit.
pub(crate) const MAX_AGE: u8 = (1 << AGE_BITS) - 1;
/// Marks keep their top bit clear, for languages that have only signed integers.
pub(crate) const MAX_MARK: u64 = i64::MAX as u64;
/// The lowest mark whose counter is not zero.
pub(crate) const MIN_MARK: u64 = 1 << AGE_BITS;

/// What a clock knows of one node: its latest event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Entry {
    pub(crate) node: NodeId,
    /// The counter above the node's age class. Both only rise, so the larger mark is the later.
    pub(crate) mark: u64,
    /// The node's wall clock at the event, never decreasing.
    pub(crate) date: Date,
}

impl Entry {
    /// The entry of a node that has had no event yet.
    pub(crate) fn unborn(node: NodeId) -> Self {
        Self {
            node,
            mark: 0,
            date: 0,
        }
    }

    /// The node's next event, where `born` is the date of its first.
    #[inline]
    pub(crate) fn next(self, now: Date, born: Date) -> Self {
        let date = self.date.max(now);
        let seconds = date.saturating_sub(born) / date::SECOND;
        // The least class for which `seconds < 4^class`.
        let age = (u64::BITS - seconds.leading_zeros())
            .div_ceil(2)
            .min(MAX_AGE.into());
        let mark = (self.counter() + 1) << AGE_BITS | u64::from(age);
        Self { mark, date, ..self }
    }

    /// Stands for all that the node did before this event.
    pub(crate) fn previous(self) -> Option<Self> {
        (self.counter() > 1).then(|| Self {
            mark: self.mark - MIN_MARK,
            ..self
        })
    }

    #[inline]
    pub(crate) fn counter(self) -> u64 {
        self.mark >> AGE_BITS
    }

    #[inline]
    pub(crate) fn id(self) -> EventId {
        EventId {
            node: self.node,
            counter: self.counter(),
        }
    }

    /// The node had lived for less than `4^age` seconds.
    #[inline]
    pub(crate) fn age(self) -> u8 {
        self.mark as u8 & MAX_AGE
    }

    /// No event of the node is dated before this.
    #[inline]
    pub(crate) fn earliest(self) -> Date {
        match self.age() {
            MAX_AGE => 0,
            age => self.date.saturating_sub(date::SECOND << (2 * age)),
        }
    }
}
