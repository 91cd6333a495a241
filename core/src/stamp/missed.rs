//! The writes that a counter covers, but that were not read.
//!
//! A counter stands for all of its node's earlier events. But two tasks of one node can each write
//! without reading the other, so a clock alone would claim too much.

use crate::clock::{Clock, EventId, NodeId};

/// One node's events with the counters `first..=last`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stretch {
    pub(crate) node: NodeId,
    pub(crate) first: u64,
    pub(crate) last: u64,
}

impl Stretch {
    pub(crate) fn holds(self, event: EventId) -> bool {
        self.node == event.node && (self.first..=self.last).contains(&event.counter)
    }

    /// What is left of it after a counter.
    pub(crate) fn above(self, counter: u64) -> Self {
        Self {
            first: self.first.max(counter + 1),
            ..self
        }
    }
}

/// Stretches that are sorted, and neither overlap nor touch.
#[derive(Clone, Debug, Default)]
pub(crate) struct Missed(Vec<Stretch>);

impl Missed {
    pub(crate) fn all(&self) -> &[Stretch] {
        &self.0
    }

    pub(crate) fn holds(&self, event: EventId) -> bool {
        self.0.iter().any(|stretch| stretch.holds(event))
    }

    /// What is still missed when two sets of writes are joined. Each is a clock, less its missed.
    pub(crate) fn in_union(&self, ours: &Clock, other: &Self, theirs: &Clock) -> Self {
        let beyond = |stretch: &Stretch, clock: &Clock| stretch.above(clock.counter(stretch.node));
        let in_both = self.0.iter().flat_map(|a| {
            let of_node = other.0.iter().filter(|b| b.node == a.node);
            of_node.map(|b| Stretch {
                node: a.node,
                first: a.first.max(b.first),
                last: a.last.min(b.last),
            })
        });
        let only_ours = self.0.iter().map(|stretch| beyond(stretch, theirs));
        let only_theirs = other.0.iter().map(|stretch| beyond(stretch, ours));
        in_both.chain(only_ours).chain(only_theirs).collect()
    }

    /// Keeps to `count` stretches by joining the oldest two of a node. What lay between them then
    /// counts as not read, which can cost a needless sibling but never a value. Only when each node
    /// has just one is any dropped.
    pub(crate) fn limit(&mut self, count: usize) {
        while self.0.len() > count {
            match self
                .0
                .windows(2)
                .position(|pair| pair[0].node == pair[1].node)
            {
                Some(at) => self.0[at].last = self.0.remove(at + 1).last,
                None => _ = self.0.remove(0),
            }
        }
    }
}

/// Empty stretches are left out.
impl Extend<Stretch> for Missed {
    fn extend<I: IntoIterator<Item = Stretch>>(&mut self, stretches: I) {
        self.0
            .extend(stretches.into_iter().filter(|it| it.first <= it.last));
        self.0.sort_unstable();
        self.0.dedup_by(|later, earlier| {
            let touches = later.node == earlier.node && later.first <= earlier.last + 1;
            if touches {
                earlier.last = earlier.last.max(later.last);
            }
            touches
        });
    }
}

impl FromIterator<Stretch> for Missed {
    fn from_iter<I: IntoIterator<Item = Stretch>>(stretches: I) -> Self {
        let mut missed = Self::default();
        missed.extend(stretches);
        missed
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::id;

    fn missed(stretches: &[(u64, u64)]) -> Missed {
        stretches
            .iter()
            .map(|&(first, last)| Stretch {
                node: id("A"),
                first,
                last,
            })
            .collect()
    }

    fn clock(counter: u64) -> Clock {
        let mut clock = Clock::default();
        clock.raise(
            crate::clock::Entry::unborn(id("A"))
                .back_to(counter)
                .unwrap(),
        );
        clock
    }

    #[test]
    fn a_write_stays_missed_only_if_neither_side_has_read_it() {
        let (ours, theirs) = (missed(&[(2, 6), (8, 15)]), missed(&[(1, 3), (6, 8)]));
        let union = ours.in_union(&clock(20), &theirs, &clock(10));
        assert_eq!(
            union.all(),
            missed(&[(2, 3), (6, 6), (8, 8), (11, 15)]).all()
        );
    }

    #[test]
    fn past_the_limit_nothing_that_was_missed_looks_read() {
        let mut many = missed(&[(1, 1), (3, 3), (5, 5), (9, 9)]);
        many.limit(2);
        assert_eq!(many.all(), missed(&[(1, 5), (9, 9)]).all());
    }
}
