//! Which entries a clock gives up. Any choice keeps relations right, since the floor records it.
//! A good choice also keeps the relations of recent events known.

use super::entry::Entry;
use super::id::{Map, NodeId};
use super::range::Range;
use super::time::{Date, Interval};
use super::vector::Clock;

/// How much an entry is worth keeping. The fields are compared in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Worth {
    /// False for a node whose events are all dated in the future. Forgetting such a node makes no
    /// present event unknown, so it goes before any other.
    has_begun: bool,
    date: Date,
    /// Only breaks ties.
    node: NodeId,
}

impl Clock {
    /// Moves entries into the floor, and returns how many.
    pub(crate) fn forget(&mut self, now: Date, mut chosen: impl FnMut(Entry) -> bool) -> usize {
        let (before, mut floor) = (self.len(), self.floor);
        self.retain(|entry| {
            let goes = chosen(entry);
            if goes {
                floor.add(Range::life_of(entry), now);
            }
            !goes
        });
        self.floor = floor;
        before - self.len()
    }

    /// Forgets up to `count` of the entries that are worth least, and returns how many.
    pub(crate) fn shed(
        &mut self,
        count: usize,
        now: Date,
        is_protected: impl Fn(NodeId) -> bool,
    ) -> usize {
        let worth = |entry: Entry| {
            let has_begun = entry.earliest() <= now;
            (!is_protected(entry.node)).then_some(Worth {
                has_begun,
                date: entry.date,
                node: entry.node,
            })
        };
        let mut worths: Vec<_> = self.entries().filter_map(worth).collect();
        let Some(last) = count.min(worths.len()).checked_sub(1) else {
            return 0;
        };
        let (_, &mut cut, _) = worths.select_nth_unstable(last);
        self.forget(now, |entry| worth(entry).is_some_and(|worth| worth <= cut))
    }

    /// Moves the entries that are dated up to `until` into the floor, in one range. It keeps the
    /// node `kept`, the generation, and whatever is later, which would make that range hide more.
    pub(crate) fn collapse(&mut self, kept: NodeId, until: Date) {
        let goes = |entry: &Entry| entry.node != kept && entry.date <= until;
        let ranges = self.floor.remove(|it| !it.is_marker() && it.to <= until);
        let lives = self.entries().filter(goes).map(Range::life_of);
        let all = lives.chain(ranges).reduce(Range::hull);
        self.retain(|entry| !goes(&entry));
        all.into_iter().for_each(|it| self.floor.add(it, until));
    }
}

/// When each entry last advanced on this node. It is sampled now and then, so that merges pay
/// nothing for it.
#[derive(Debug)]
pub(crate) struct Activity {
    pub(crate) own: NodeId,
    advances: Map<NodeId, Advance>,
}

#[derive(Clone, Copy, Debug)]
struct Advance {
    mark: u64,
    date: Date,
    at: Date,
}

impl Activity {
    pub(crate) fn new(own: NodeId) -> Self {
        Self {
            own,
            advances: Map::with_hasher(own.seed()),
        }
    }

    /// Takes whatever has changed since the last call to have changed at the date `at`. Returns the
    /// entries whose date has moved without their counter, which no node's own entry does.
    pub(crate) fn sample(&mut self, clock: &Clock, at: Date) -> Vec<Entry> {
        self.advances
            .retain(|&node, _| clock.position(node).is_ok());
        let mut impossible = Vec::new();
        for entry @ Entry { node, mark, date } in clock.entries() {
            let new = Advance { mark, date, at };
            let advance = self.advances.entry(node).or_insert(new);
            if advance.mark == mark && advance.date < date {
                impossible.push(entry);
            }
            // A date ahead of `at` is left from before the local clock was set back.
            if (advance.mark, advance.date) != (mark, date) || advance.at > at {
                *advance = new;
            }
        }
        impossible
    }

    /// Whether a node's entry has advanced since a date.
    pub(crate) fn is_live(&self, node: NodeId, since: Date) -> bool {
        node == self.own || self.advances.get(&node).is_none_or(|it| it.at >= since)
    }

    /// Forgets the entries that have neither advanced nor been dated within the horizon.
    pub(crate) fn forget_idle(&self, clock: &mut Clock, now: Date, horizon: Interval) -> usize {
        let is_live = |entry: &Entry| self.is_live(entry.node, now - horizon);
        let live: Vec<_> = clock.entries().filter(is_live).collect();
        // With no live peer to judge by, it may be the local clock that is wrong.
        if live.iter().all(|entry| entry.node == self.own) {
            return 0;
        }
        clock.forget(now, |entry| {
            // Its range in the floor must not cover a live node's present, as it would on a host
            // whose clock is behind.
            let hides_a_peer = || live.iter().any(|&peer| Range::life_of(entry).holds(peer));
            !is_live(&entry) && entry.date.distance(now) > horizon && !hides_a_peer()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::floor::Answer;

    fn entry(node: u64, seconds: u64) -> Entry {
        let date = Date::default() + Interval::from_secs(seconds);
        Entry::unborn(NodeId::from_random(node)).next(date, date)
    }

    #[test]
    fn nodes_dated_in_the_future_go_first_and_then_the_oldest() {
        let [protected, old, recent, future] =
            [entry(1, 10), entry(2, 100), entry(3, 900), entry(4, 5000)];
        let mut clock = Clock::default();
        [protected, old, recent, future]
            .into_iter()
            .for_each(|entry| clock.raise(entry));
        let now = entry(0, 1000).date;
        let mut shed_one = || {
            assert_eq!(clock.shed(1, now, |node| node == protected.node), 1);
            [protected, old, recent, future].map(|entry| clock.covers(entry, 0) == Answer::Yes)
        };

        assert_eq!(shed_one(), [true, true, true, false]);
        assert_eq!(shed_one(), [true, false, true, false]);
        assert_eq!(clock.covers(old, 0), Answer::Unknown);
        assert_eq!(clock.covers(entry(5, 1000), 0), Answer::No);
    }
}
