//! Which entries a clock gives up. Any choice is sound, since the floor records it; a good one
//! keeps the relations of recent events known.

use foldhash::HashMap;

use super::{Clock, Entry, Range};
use crate::NodeId;
use crate::date::Date;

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

    /// Forgets up to `count` entries, never that of `own`. Lives that lie wholly ahead go first,
    /// as they hide nothing of the present; then the oldest.
    pub(crate) fn shed(&mut self, count: usize, own: Option<NodeId>, now: Date) -> usize {
        let rank = |entry: Entry| {
            (
                Some(entry.node) == own,
                entry.earliest() <= now,
                entry.date,
                entry.node,
            )
        };
        let mut ranks: Vec<_> = self.entries().map(rank).filter(|rank| !rank.0).collect();
        let Some(last) = count.min(ranks.len()).checked_sub(1) else {
            return 0;
        };
        let cut = *ranks.select_nth_unstable(last).1;
        self.forget(now, |entry| rank(entry) <= cut)
    }
}

/// When each entry last advanced here. Sampled now and then, so merges pay nothing for it.
#[derive(Debug, Default)]
pub(crate) struct Activity(HashMap<NodeId, Advance>);

#[derive(Clone, Copy, Debug)]
struct Advance {
    mark: u64,
    at: Date,
}

impl Activity {
    /// Dates at `at` whatever has changed since the last call.
    pub(crate) fn sample(&mut self, clock: &Clock, at: Date) {
        self.0.retain(|&node, _| clock.position(node).is_ok());
        for Entry { node, mark, .. } in clock.entries() {
            let advance = self.0.entry(node).or_insert(Advance { mark, at });
            // A date ahead of `at` is left from before the local clock was set back.
            if advance.mark != mark || advance.at > at {
                *advance = Advance { mark, at };
            }
        }
    }

    /// Forgets the entries that have neither advanced nor been dated within the horizon.
    pub(crate) fn forget_idle(
        &self,
        clock: &mut Clock,
        own: NodeId,
        now: Date,
        horizon: Date,
    ) -> usize {
        let advanced = |entry: &Entry| {
            entry.node == own
                || self
                    .0
                    .get(&entry.node)
                    .is_none_or(|advance| advance.at + horizon >= now)
        };
        let live: Vec<_> = clock.entries().filter(advanced).collect();
        // With no live peer to judge by, it may be the local clock that is wrong.
        if live.iter().all(|entry| entry.node == own) {
            return 0;
        }
        clock.forget(now, |entry| {
            !advanced(&entry)
                && entry.date.abs_diff(now) > horizon
                && !live.iter().any(|&peer| Range::life_of(entry).holds(peer))
        })
    }
}
