use serde::{Deserialize, Serialize};

use super::entry::{Entry, MAX_AGE};
use super::time::{Date, Interval};

/// A marker starts this many steps after the epoch, less the number of its generation. So the least
/// range that includes two markers is a marker of the later generation.
pub(super) const ORIGIN: u64 = 1 << 34;

/// The events dated `from..=to` whose node was of age class `age` or younger.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Range {
    pub(crate) from: Date,
    pub(crate) to: Date,
    pub(crate) age: u8,
}

impl Range {
    /// Every event of the entry's node, up to the entry.
    pub(crate) fn life_of(entry: Entry) -> Self {
        Self {
            from: entry.earliest(),
            to: entry.date,
            age: entry.age(),
        }
    }

    pub(crate) fn holds(self, event: Entry) -> bool {
        (self.from..=self.to).contains(&event.date) && event.age() <= self.age
    }

    /// Whether it holds the present, and goes on doing so for longer than `reach`.
    pub(crate) fn hides(self, present: Date, reach: Interval) -> bool {
        self.from <= present && self.to > present + reach
    }

    /// Whether it records a generation.
    #[inline]
    pub(crate) fn is_marker(self) -> bool {
        self.age == MAX_AGE && (1..ORIGIN).contains(&self.from.0)
    }

    /// Whether a node that knows nothing of generations can have let it replace a marker.
    pub(crate) fn can_hide_marker(self) -> bool {
        self.age == MAX_AGE && self.from == Date::default()
    }

    /// The least range that includes both.
    pub(crate) fn hull(self, other: Self) -> Self {
        Self {
            from: self.from.min(other.from),
            to: self.to.max(other.to),
            age: self.age.max(other.age),
        }
    }

    /// Only a marker can stand in for a marker.
    pub(super) fn includes(self, other: Self) -> bool {
        let is_within = self.from <= other.from && other.to <= self.to && other.age <= self.age;
        is_within && (self.is_marker() || !other.is_marker())
    }
}
