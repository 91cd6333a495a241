//! Custody in a log that keeps one position for each consumer, as a Kafka partition does.
//!
//! Committing a position passes every message before it, so it stops at the first that is not
//! finished.

use std::collections::BTreeMap;
use std::ops::Range;

use super::custody::{Claim, Custody, Turn};

/// The messages of one partition, by offset.
#[derive(Debug, Default)]
pub struct Partition {
    custody: Custody,
    /// Where the client reads next. `None` until it has read here, and after it was moved.
    cursor: Option<u64>,
    /// Every message before this is in custody or finished.
    known: u64,
    /// The stretches that are finished although an earlier message is not, from start to end.
    ahead: BTreeMap<u64, u64>,
    /// How many more there can be once all that is handed is finished.
    stretches_begun: usize,
    /// The turns of copies that a rebalance took back, which the application may still be at.
    former: BTreeMap<u64, Turn>,
    /// The position that the application last asked to commit, and the one that it came to.
    last_commit: Option<(u64, u64)>,
}

/// A position that the application may commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// It finishes the message before this offset, and all that the application got before that.
    pub offset: u64,
    /// If it is to finish more than that: a number for all that the application had got so far.
    pub so_far: Option<u64>,
}

/// What to tell the broker.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Commit {
    /// Every message before this offset is finished.
    pub position: u64,
    /// The offsets beyond it that are finished too, ascending.
    pub ahead: Vec<Range<u64>>,
}

impl From<u64> for Position {
    fn from(offset: u64) -> Self {
        Self {
            offset,
            so_far: None,
        }
    }
}

impl Partition {
    /// Whether a message at this offset shows that the client has started, or started again.
    pub fn starts_at(&self, offset: u64) -> bool {
        self.cursor.is_none_or(|cursor| offset < cursor)
    }

    /// The client starts at this offset. It will skip what the committed `ahead` lists.
    pub fn start(&mut self, offset: u64, ahead: &[Range<u64>]) {
        self.take_back(offset);
        self.custody.write_off(..offset);
        self.former.retain(|&it, _| it >= offset);
        self.cursor = Some(offset);
        let ahead = ahead.iter().filter(|stretch| stretch.end > offset);
        self.ahead
            .extend(ahead.map(|stretch| (stretch.start.max(offset), stretch.end)));
    }

    /// A message has come from the client. `None` if the application has had it already.
    pub fn take(&mut self, offset: u64) -> Option<Claim> {
        if self.starts_at(offset) {
            self.start(offset, &[]);
        }
        // Compaction, a seek or another member has taken the client past these.
        self.custody.write_off(self.cursor.unwrap_or(0)..offset);
        let is_new = offset >= self.known || self.custody.is_returned(offset);
        self.cursor = Some(offset + 1);
        self.known = self.known.max(offset + 1);
        if is_new && self.end_of_finished(offset) == offset {
            return Some(self.custody.take(offset));
        }
        self.custody.write_off(offset..=offset);
        None
    }

    /// As [`Custody::holds`].
    pub fn holds(&self, claim: Claim) -> bool {
        self.custody.holds(claim)
    }

    /// Whether any message before this offset is held.
    pub fn holds_before(&self, offset: u64) -> bool {
        self.custody.held(..offset).next().is_some()
    }

    /// As [`Custody::hand_over`].
    pub fn hand_over(&mut self, claim: Claim) {
        self.stretches_begun += usize::from(self.begins_stretch(claim.number));
        self.custody.hand_over(claim.number, ());
    }

    /// How many stretches a [`Commit`] can have, if handing this message over adds one.
    pub fn stretches_with(&self, claim: Claim) -> Option<usize> {
        self.begins_stretch(claim.number)
            .then(|| self.ahead.len() + self.stretches_begun + 1)
    }

    /// Returns a held message and those held after it. If it says so, seek back to it. Then only
    /// the returned messages are taken again.
    #[must_use]
    pub fn give_back(&mut self, claim: Claim) -> bool {
        if !self.custody.holds(claim) {
            return false;
        }
        for later in self.custody.held(claim.number..).collect::<Vec<_>>() {
            self.custody.give_back(later);
        }
        self.cursor = Some(claim.number);
        true
    }

    /// The partition has gone to another consumer, with all that is held.
    pub fn revoke(&mut self) {
        let first_held = self.custody.held(..).next();
        self.take_back(first_held.map_or(self.known, |claim| claim.number));
    }

    /// The application has moved the client to this offset. If that passes over messages that were
    /// given back, it returns the first, to which the client must be moved in turn.
    #[must_use]
    pub fn rewind(&mut self, offset: u64) -> Option<u64> {
        let is_passed_over = |&it: &u64| self.custody.is_returned(it) && offset <= self.known;
        let passed_over = self.custody.waiting(..offset).find(is_passed_over);
        self.take_back(offset);
        self.former.split_off(&offset);
        self.cursor = passed_over;
        passed_over
    }

    fn take_back(&mut self, offset: u64) {
        for handed in self.custody.handed(offset..) {
            if let Some(turn) = self.custody.turn_of(handed) {
                self.former.entry(handed).or_insert(turn);
            }
        }
        self.custody.take_back(offset);
        self.known = self.known.min(offset);
        self.ahead.split_off(&offset);
        if let Some(mut last) = self.ahead.last_entry() {
            last.insert(offset.min(*last.get()));
        }
        (self.cursor, self.last_commit) = (None, None);
    }

    /// The client's position as the application may know it. To commit it is to finish all that
    /// has been handed over so far.
    pub fn position(&self, of_client: Option<u64>) -> Option<Position> {
        // After a seek or a rebalance, a commit with nothing to finish could only undo an earlier
        // one.
        of_client.or(self.custody.last_handed())?;
        let first_waiting = self.custody.waiting(..).next().map(|it| it.min(self.known));
        let offset = first_waiting.into_iter().chain(of_client).min()?;
        let is_plain = |last: u64| last + 1 == offset && !self.former.contains_key(&last);
        let says_too_little = self.custody.last_handed().is_some_and(|it| !is_plain(it));
        Some(Position {
            offset,
            so_far: says_too_little.then(|| self.custody.turn().0),
        })
    }

    /// The application commits a position from a list.
    pub fn commit(
        &mut self,
        Position {
            offset: position,
            so_far,
        }: Position,
    ) -> Commit {
        // Transaction markers put a position beyond the last message.
        let is_past_all = position > self.known && self.first_open(self.known).is_none();
        let finished = match so_far {
            Some(turn) => self.custody.finish_to(Turn(turn)),
            None if is_past_all => self.custody.finish_all(),
            None => self.finish_through(position.wrapping_sub(1)),
        };
        self.settle(position, finished)
    }

    /// As [`commit`](Self::commit), in a transaction. Kafka has an application abort its
    /// transaction at a rebalance, so this one means the copies that came since.
    pub fn commit_in_transaction(&mut self, position: Position) -> Commit {
        self.former.clear();
        self.commit(position)
    }

    /// The application commits a message, and with it those that it got earlier.
    pub fn commit_message(&mut self, offset: u64) -> Commit {
        let finished = self.finish_through(offset);
        self.settle(offset + 1, finished)
    }

    /// A commit does not say which copy it means. So if the application has had two, it finishes
    /// only what came before both.
    fn finish_through(&mut self, offset: u64) -> Vec<(u64, ())> {
        let Some((first, last)) = self.former.get(&offset).zip(self.custody.turn_of(offset)) else {
            return self.custody.finish_through(offset);
        };
        let is_before_both = |&it: &u64| {
            self.former.get(&it).is_some_and(|turn| turn <= first)
                && self.custody.turn_of(it) <= Some(last)
        };
        let offsets: Vec<_> = self.custody.handed(..).filter(is_before_both).collect();
        let finish = |it| Some((it, self.custody.finish(it)?));
        offsets.into_iter().filter_map(finish).collect()
    }

    fn settle(&mut self, asked: u64, finished: Vec<(u64, ())>) -> Commit {
        let position = match self.last_commit {
            _ if !finished.is_empty() => asked.max(self.end_of_finished(self.known)),
            Some((repeated, position)) if repeated == asked => position,
            // A position of the application's own is never raised.
            _ => asked,
        };
        let first_open = self.first_open(0);
        for (offset, ()) in finished {
            if first_open.is_some_and(|open| open < offset) {
                self.mark_finished(offset);
            }
        }
        if self.custody.handed(..).next().is_none() {
            self.stretches_begun = 0;
        }
        // What the client has yet to read must still be skipped.
        let passed = first_open.map_or(self.known, |open| open.min(self.known));
        while let Some(first) = self.ahead.first_entry().filter(|it| *it.get() <= passed) {
            first.remove();
        }
        // What stands between `known` and a returned message is to be read again too.
        let position = first_open.map_or(position, |open| {
            open.min(position).min(self.end_of_finished(self.known))
        });
        self.last_commit = Some((asked, position));
        let ahead = self.ahead.iter().map(|(&start, &end)| start..end);
        Commit {
            position,
            ahead: ahead.filter(|stretch| stretch.start >= position).collect(),
        }
    }

    /// Two stretches become one where nothing between them can be unfinished.
    fn mark_finished(&mut self, offset: u64) {
        let is_clear = |between: Range<u64>| {
            let first_open = self.first_open(between.start);
            between.end <= self.known && first_open.is_none_or(|open| open >= between.end)
        };
        let before = self.ahead.range(..=offset).next_back();
        let before = before.filter(|&(_, &end)| is_clear(end..offset));
        let after = self.ahead.range(offset + 1..).next();
        let after = after.filter(|&(&start, _)| is_clear(offset + 1..start));
        let (start, end) = before.map_or((offset, 0), |(&start, &end)| (start, end));
        let after = after.map(|(&start, _)| start);
        let further = after.and_then(|start| self.ahead.remove(&start));
        self.ahead
            .insert(start, further.unwrap_or(end.max(offset + 1)));
    }

    /// The end of the finished stretch that holds an offset, or else that offset.
    fn end_of_finished(&self, offset: u64) -> u64 {
        let stretch = self.ahead.range(..=offset).next_back();
        stretch.map_or(offset, |(_, &end)| end.max(offset))
    }

    /// Whether the nearest earlier message is one that the application has not got.
    fn begins_stretch(&self, offset: u64) -> bool {
        let Some(waiting) = self.custody.waiting(..offset).next_back() else {
            return false;
        };
        self.custody.handed(waiting..offset).next().is_none()
            && self.ahead.range(waiting..offset).next().is_none()
    }

    fn first_open(&self, from: u64) -> Option<u64> {
        let waiting = self.custody.waiting(from..).next();
        waiting
            .into_iter()
            .chain(self.custody.handed(from..).next())
            .min()
    }
}

#[cfg(test)]
mod tests {
    use super::{Claim, Partition};

    fn having_taken(count: u64) -> (Partition, Vec<Claim>) {
        let mut partition = Partition::default();
        let claims = (0..count).filter_map(|it| partition.take(it)).collect();
        (partition, claims)
    }

    #[test]
    fn a_commit_passes_only_what_the_application_has_finished() {
        let (mut partition, claims) = having_taken(3);
        partition.hand_over(claims[2]);
        assert_eq!(partition.commit(3.into()).position, 0);
        partition.hand_over(claims[0]);
        partition.hand_over(claims[1]);
        let positions = [3, 1, 2, 2].map(|asked| partition.commit(asked.into()).position);
        assert_eq!(positions, [0, 1, 3, 3]);
    }

    #[test]
    fn a_late_commit_does_not_pass_what_was_taken_back() {
        let (mut partition, claims) = having_taken(2);
        partition.hand_over(claims[1]);
        assert_eq!(partition.rewind(0), None);
        assert!(!partition.holds(claims[0]));
        assert_eq!(partition.commit_message(1).position, 0);
    }

    #[test]
    fn what_is_finished_ahead_is_skipped_after_a_restart() {
        let (mut partition, claims) = having_taken(6);
        for at in [2, 1, 4] {
            partition.hand_over(claims[at]);
        }
        let commit = partition.commit_message(4);
        assert_eq!(commit.ahead, [1..3, 4..5]);

        let mut next = Partition::default();
        next.start(commit.position, &commit.ahead);
        let first = next.take(0).unwrap();
        next.hand_over(first);
        assert_eq!(next.commit_message(0).position, 3);
        let is_taken = [1, 2, 3, 4, 5].map(|offset| next.take(offset).is_some());
        assert_eq!(is_taken, [false, false, true, false, true]);
    }

    #[test]
    fn what_an_aborted_transaction_had_finished_is_not_passed() {
        let (mut partition, claims) = having_taken(2);
        partition.hand_over(claims[0]);
        partition.commit_message(0);
        assert_eq!(partition.rewind(0), None);
        assert_eq!(partition.position(Some(2)), Some(0.into()));
        assert_eq!(partition.commit(1.into()).position, 0);
    }

    #[test]
    fn a_commit_that_may_mean_an_earlier_copy_passes_nothing_new() {
        let (mut partition, claims) = having_taken(2);
        partition.hand_over(claims[1]);
        for offset in 0..2 {
            let again = partition.take(offset).unwrap();
            partition.hand_over(again);
        }
        assert_eq!(partition.commit_message(1).position, 0);
        assert_eq!(partition.commit_message(0).position, 2);
    }

    #[test]
    fn a_seek_passes_over_nothing_that_was_given_back() {
        let (mut partition, claims) = having_taken(2);
        partition.hand_over(claims[1]);
        assert!(partition.give_back(claims[0]));
        assert_eq!(partition.rewind(1), Some(0));
        assert!(partition.take(0).is_some() && partition.take(1).is_some());
    }

    #[test]
    fn asking_for_the_position_finishes_nothing() {
        let (mut partition, claims) = having_taken(3);
        partition.hand_over(claims[0]);
        partition.hand_over(claims[2]);
        let position = partition.position(Some(3)).unwrap();
        assert_eq!(partition.commit(position.offset.into()).ahead, []);
        assert_eq!(partition.commit(position).ahead.first(), Some(&(2..3)));
    }

    #[test]
    fn there_is_no_position_between_a_seek_and_the_next_read() {
        let (mut partition, claims) = having_taken(2);
        partition.hand_over(claims[1]);
        assert_eq!(partition.commit_message(1).ahead.first(), Some(&(1..2)));
        assert_eq!(partition.rewind(0), None);
        assert_eq!(partition.position(None), None);
    }

    #[test]
    fn a_returned_message_that_never_comes_stops_no_commit() {
        let (mut partition, claims) = having_taken(2);
        assert!(partition.give_back(claims[0]));
        let second = partition.take(1).unwrap();
        partition.hand_over(second);
        assert_eq!(partition.commit_message(1).position, 2);
    }
}
