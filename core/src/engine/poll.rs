//! Decides whose wall clock is wrong, by the latest dates of the live nodes.

use crate::clock::{Clock, Date, Entry, Interval, Range};

/// One entry for each node that has a say.
pub(super) struct Poll(Vec<Entry>);

impl Poll {
    pub(super) fn of(voters: impl Iterator<Item = Entry>) -> Self {
        Self(voters.collect())
    }

    /// Gives a say to each node that `theirs` has news of, with its new date.
    pub(super) fn hear(&mut self, theirs: &Clock, ours: &Clock) {
        let is_news = |entry: &Entry| ours.counter(entry.node) < entry.counter();
        self.retain(|old| !theirs.get(old.node).is_some_and(|it| is_news(&it)));
        self.0.extend(theirs.entries().filter(is_news));
    }

    pub(super) fn retain(&mut self, has_a_say: impl FnMut(&Entry) -> bool) {
        self.0.retain(has_a_say);
    }

    pub(super) fn is_lonely(&self) -> bool {
        self.0.len() <= 1
    }

    /// Whether most are past a date.
    pub(super) fn is_past(&self, date: Date) -> bool {
        2 * self.count(|it| it > date) > self.0.len()
    }

    /// Whether at least half are within a range.
    pub(super) fn is_within(&self, range: Range) -> bool {
        2 * self.count(|it| (range.from..=range.to).contains(&it)) >= self.0.len()
    }

    /// The local time, unless half are behind it by more than `leeway`.
    pub(super) fn present(&self, now: Date, leeway: Interval) -> Date {
        let mut dates: Vec<_> = self.0.iter().map(|voter| voter.date).collect();
        dates.sort_unstable();
        let median = dates.get(dates.len().saturating_sub(1) / 2).copied();
        median.filter(|&it| it + leeway < now).unwrap_or(now)
    }

    fn count(&self, agrees: impl Fn(Date) -> bool) -> usize {
        self.0.iter().filter(|voter| agrees(voter.date)).count()
    }
}
