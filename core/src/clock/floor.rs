//! What a clock may have forgotten.
//!
//! A floor is a few ranges of dates. Every forgotten event lies in one of them, so an event that
//! lies in none was never forgotten. A single date would do that too, but a host dated in the
//! future would lift it above the present and leave every relation unknown.

use super::entry::Entry;
use super::generation::Generation;
use super::range::Range;
use super::time::{Date, Interval};

pub(crate) const MAX_RANGES: usize = 3;

/// The answer to a question that forgetting can leave open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    Yes,
    No,
    Unknown,
}

impl Answer {
    /// Whether a clock's past holds an event, given the clock's counter for the event's node.
    pub(crate) fn covering(
        event: Entry,
        counter: u64,
        mut floor: impl Iterator<Item = Range>,
    ) -> Self {
        if counter >= event.counter() {
            Self::Yes
        } else if floor.any(|range| range.holds(event)) {
            Self::Unknown
        } else {
            Self::No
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
    pub(crate) fn ranges(&self) -> impl ExactSizeIterator<Item = Range> + '_ {
        self.ranges[..self.len].iter().copied()
    }

    pub(crate) fn includes(&self, other: Range) -> bool {
        self.ranges().any(|range| range.includes(other))
    }

    /// The latest date forgotten.
    pub(crate) fn latest(&self) -> Option<Date> {
        self.ranges().last().map(|range| range.to)
    }

    #[inline]
    pub(crate) fn generation(&self) -> Generation {
        Generation::of(self.ranges())
    }

    /// Takes out some ranges, and returns the least one that includes them. This is sound only on
    /// the way to a later [`Generation`].
    pub(crate) fn remove(&mut self, goes: impl Fn(Range) -> bool) -> Option<Range> {
        let old = std::mem::take(self);
        for range in old.ranges().filter(|&range| !goes(range)) {
            self.ranges[self.len] = range;
            self.len += 1;
        }
        old.ranges().filter(|&it| goes(it)).reduce(Range::hull)
    }

    /// How long ago the floor ends. A range that has not begun yet hides nothing of the present,
    /// so it does not count.
    pub(crate) fn age(&self, now: Date) -> Option<Interval> {
        let begun = self.ranges().filter(|range| range.from <= now);
        begun.map(|range| now.since(range.to)).min()
    }

    /// `now` only guides which ranges are joined to make room. Any value is sound.
    pub(crate) fn add(&mut self, mut new: Range, now: Date) {
        if self.includes(new) {
            return;
        }
        if new.is_marker() {
            new = self
                .ranges()
                .filter(|it| it.is_marker())
                .fold(new, Range::hull);
        }
        let old = std::mem::take(self);
        for range in old
            .ranges()
            .filter(|&range| !new.includes(range))
            .chain([new])
        {
            self.ranges[self.len] = range;
            self.len += 1;
        }
        self.ranges[..self.len].sort_unstable_by_key(|range| range.to);
        if self.len > MAX_RANGES {
            self.join_closest(now);
        }
    }

    /// Joins the two ranges that end closest together. It avoids joining one that ends in the past
    /// with one that ends in the future, because the result would hide the present. It also leaves
    /// a marker alone, which would then hide events of every age.
    fn join_closest(&mut self, now: Date) {
        let cost = |&at: &usize| {
            let (earlier, later) = (self.ranges[at].to, self.ranges[at + 1].to);
            let hides_the_present = earlier <= now && now < later;
            let moves_marker = self.ranges[at..=at + 1].iter().any(|it| it.is_marker());
            let joined = self.ranges[at].hull(self.ranges[at + 1]);
            let loses_marker = moves_marker && joined.from != self.generation().marker().from;
            (
                loses_marker,
                hides_the_present,
                moves_marker,
                later.since(earlier),
            )
        };
        let at = (0..MAX_RANGES).min_by_key(cost).unwrap_or_default();
        self.ranges[at] = self.ranges[at].hull(self.ranges[at + 1]);
        self.ranges.copy_within(at + 2.., at + 1);
        self.len -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn range(from: u64, to: u64) -> Range {
        Range {
            from: Date(from),
            to: Date(to),
            age: 0,
        }
    }

    #[test]
    fn a_full_floor_keeps_all_that_it_held_and_leaves_the_present_out() {
        let added = [
            range(0, 10),
            range(500, 990),
            range(1010, 1020),
            range(9000, 9100),
        ];
        let mut floor = Floor::default();
        added.iter().for_each(|&range| floor.add(range, Date(1000)));

        assert_eq!(floor.ranges().len(), MAX_RANGES);
        assert!(added.iter().all(|&range| floor.includes(range)));
        assert!(!floor.includes(range(1000, 1000)));
        assert_eq!(floor.age(Date(1000)), Some(Interval(10)));
    }
}
