//! What a clock may have forgotten.
//!
//! A floor is a few ranges. Every forgotten event lies in one of them, so an event that lies in
//! none was never forgotten. One date would do that too, but a host dated in the future would
//! lift it above the present and leave every relation unknown.

use super::Entry;
use crate::date::Date;

pub(crate) const MAX_RANGES: usize = 3;

/// The events dated `from..=to` whose node was of age class `age` or younger.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Range {
    pub(crate) from: Date,
    pub(crate) to: Date,
    pub(crate) age: u8,
}

impl Range {
    /// Every event of the entry's node, up to the entry.
    #[inline]
    pub(crate) fn life_of(entry: Entry) -> Self {
        Self {
            from: entry.earliest(),
            to: entry.date,
            age: entry.age(),
        }
    }

    #[inline]
    pub(crate) fn holds(self, event: Entry) -> bool {
        (self.from..=self.to).contains(&event.date) && event.age() <= self.age
    }

    #[inline]
    fn includes(self, other: Self) -> bool {
        self.from <= other.from && other.to <= self.to && other.age <= self.age
    }

    fn hull(self, other: Self) -> Self {
        Self {
            from: self.from.min(other.from),
            to: self.to.max(other.to),
            age: self.age.max(other.age),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Floor {
    /// Sorted by `to`. The spare place holds a new range until two are joined.
    ranges: [Range; MAX_RANGES + 1],
    len: usize,
}

impl Floor {
    #[inline]
    pub(crate) fn ranges(&self) -> &[Range] {
        &self.ranges[..self.len]
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.len = 0;
    }

    #[inline]
    pub(crate) fn copy_from(&mut self, other: &Self) {
        self.len = other.len;
        if other.len > 0 {
            self.ranges = other.ranges;
        }
    }

    /// Whether the event may have been forgotten.
    #[inline]
    pub(crate) fn holds(&self, event: Entry) -> bool {
        self.ranges().iter().any(|range| range.holds(event))
    }

    #[inline]
    pub(crate) fn includes(&self, other: Range) -> bool {
        self.ranges().iter().any(|range| range.includes(other))
    }

    /// The latest date forgotten.
    #[inline]
    pub(crate) fn latest(&self) -> Option<Date> {
        self.ranges().last().map(|range| range.to)
    }

    /// How long ago the floor ends, leaving out the ranges that lie wholly ahead.
    pub(crate) fn age(&self, now: Date) -> Option<Date> {
        let begun = self.ranges().iter().filter(|range| range.from <= now);
        begun.map(|range| now.saturating_sub(range.to)).min()
    }

    #[inline]
    pub(crate) fn join(&mut self, other: &Self, now: Date) {
        for &range in other.ranges() {
            self.add(range, now);
        }
    }

    /// `now` only guides which ranges are joined to make room; any value is sound.
    pub(crate) fn add(&mut self, new: Range, now: Date) {
        if self.includes(new) {
            return;
        }
        let old = std::mem::take(self);
        for &range in old
            .ranges()
            .iter()
            .filter(|&&range| !new.includes(range))
            .chain([&new])
        {
            self.ranges[self.len] = range;
            self.len += 1;
        }
        self.ranges[..self.len].sort_unstable_by_key(|range| range.to);
        if self.len > MAX_RANGES {
            self.join_closest(now);
        }
    }

    /// A range of the past is never joined to one that reaches ahead: the present lies between.
    fn join_closest(&mut self, now: Date) {
        let cost = |&at: &usize| {
            let (earlier, later) = (self.ranges[at].to, self.ranges[at + 1].to);
            (earlier <= now && now < later, later - earlier)
        };
        let at = (0..MAX_RANGES).min_by_key(cost).unwrap_or_default();
        self.ranges[at] = self.ranges[at].hull(self.ranges[at + 1]);
        self.ranges.copy_within(at + 2.., at + 1);
        self.len -= 1;
    }
}
