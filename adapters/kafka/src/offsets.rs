//! Keeps committed offsets behind the messages that ordering holds.
//!
//! Kafka keeps one position for each partition, so committing a message also commits those before
//! it. Here it commits those that the application *got* before it, and no others.

use std::collections::{BTreeSet, HashMap, VecDeque};

/// For an application that never commits: older deliveries than this count as finished.
const MAX_UNFINISHED: usize = 100_000;

#[derive(Debug, Default)]
pub(crate) struct Offsets(HashMap<String, HashMap<i32, Partition>>);

impl Offsets {
    pub(crate) fn partition(&mut self, topic: &str, partition: i32) -> &mut Partition {
        if !self.0.contains_key(topic) {
            self.0.insert(topic.to_owned(), HashMap::new());
        }
        self.0.get_mut(topic).expect("inserted above").entry(partition).or_default()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Partition {
    /// Rises each time that a seek or a new assignment goes back.
    epoch: u64,
    /// One past the last offset taken from the client.
    next: i64,
    held: BTreeSet<i64>,
    /// Handed over and not yet finished: in that order, and sorted.
    handed: VecDeque<i64>,
    unfinished: BTreeSet<i64>,
}

impl Partition {
    /// Notes a message as held. Returns the epoch to give back with it.
    pub(crate) fn take(&mut self, offset: i64) -> u64 {
        if offset < self.next {
            self.revoke();
        }
        self.next = offset + 1;
        self.held.insert(offset);
        self.epoch
    }

    /// False for a message from before a rewind, which the client is delivering again.
    pub(crate) fn hand_over(&mut self, offset: i64, epoch: u64) -> bool {
        if epoch != self.epoch {
            return false;
        }
        self.held.remove(&offset);
        self.handed.push_back(offset);
        self.unfinished.insert(offset);
        self.finish(self.handed.len().saturating_sub(MAX_UNFINISHED));
        true
    }

    /// Lets go of all that is held, on losing the partition.
    pub(crate) fn revoke(&mut self) {
        *self = Self { epoch: self.epoch + 1, ..Self::default() };
    }

    /// `position`, or the first held offset if that is lower.
    pub(crate) fn behind_held(&self, position: i64) -> i64 {
        self.held.first().map_or(position, |&held| held.min(position))
    }

    /// The position to commit, when the application asks for `position`.
    pub(crate) fn commit(&mut self, position: i64) -> i64 {
        let last = self.handed.iter().position(|&offset| offset + 1 == position);
        self.finish(last.map_or(0, |at| at + 1));
        // A repeat, or a position of the application's own, is never raised.
        let ceiling = if last.is_some() { self.next } else { position };
        self.behind_held(self.unfinished.first().map_or(ceiling, |&open| open.min(ceiling)))
    }

    fn finish(&mut self, count: usize) {
        for offset in self.handed.drain(..count) {
            self.unfinished.remove(&offset);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Partition;

    #[test]
    fn a_commit_passes_only_what_the_application_has_finished() {
        let mut partition = Partition::default();
        let epochs = [0, 1, 2].map(|offset| partition.take(offset));
        assert!(partition.hand_over(2, epochs[2]));
        assert_eq!(partition.commit(3), 0);
        assert!(partition.hand_over(0, epochs[0]) && partition.hand_over(1, epochs[1]));
        assert_eq!(partition.commit(3), 0, "asking again must not pass what was handed over since");
        assert_eq!(partition.commit(1), 1);
        assert_eq!(partition.commit(2), 3);
    }

    #[test]
    fn a_rewind_lets_go_of_what_was_held() {
        let mut partition = Partition::default();
        let before = partition.take(5);
        let after = partition.take(5);
        assert!(!partition.hand_over(5, before));
        assert!(partition.hand_over(5, after));
    }
}
