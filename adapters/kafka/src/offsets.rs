//! Keeps committed offsets behind the messages that ordering holds.
//!
//! Kafka keeps one position for each partition, so committing a message also commits those before
//! it. Here it commits those that the application *got* before it, and no others.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

/// For an application that never commits: older deliveries than this count as finished.
const MAX_UNFINISHED: usize = 100_000;

#[derive(Debug, Default)]
pub(crate) struct Offsets(HashMap<String, HashMap<i32, Partition>>);

impl Offsets {
    pub(crate) fn partition(&mut self, topic: &str, partition: i32) -> &mut Partition {
        if !self.0.contains_key(topic) {
            self.0.insert(topic.to_owned(), HashMap::new());
        }
        self.0
            .get_mut(topic)
            .expect("inserted above")
            .entry(partition)
            .or_default()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Partition {
    /// One past the last offset taken from the client.
    next: i64,
    /// Each held offset's ticket, which tells a message from a later copy of it.
    held: BTreeMap<i64, u64>,
    tickets: u64,
    /// The first offset that was let go, until the client delivers from this partition again.
    let_go: Option<i64>,
    /// Handed over and not yet finished: in that order, and sorted.
    handed: VecDeque<i64>,
    unfinished: BTreeSet<i64>,
}

impl Partition {
    /// Notes a message as held, and returns its ticket.
    pub(crate) fn take(&mut self, offset: i64) -> u64 {
        self.rewind(offset);
        (self.next, self.let_go) = (offset + 1, None);
        self.tickets += 1;
        self.held.insert(offset, self.tickets);
        self.tickets
    }

    pub(crate) fn holds(&self, offset: i64, ticket: u64) -> bool {
        self.held.get(&offset) == Some(&ticket)
    }

    pub(crate) fn hand_over(&mut self, offset: i64) {
        self.held.remove(&offset);
        self.handed.push_back(offset);
        self.unfinished.insert(offset);
        self.finish(self.handed.len().saturating_sub(MAX_UNFINISHED));
    }

    /// The client will deliver again from `offset`. What is held below that stays.
    pub(crate) fn rewind(&mut self, offset: i64) {
        if offset < self.next {
            self.held.split_off(&offset);
            self.unfinished.split_off(&offset);
            self.handed.retain(|&handed| handed < offset);
            (self.next, self.let_go) = (offset, Some(offset));
        }
    }

    /// Lets go of all that is held, on losing the partition.
    pub(crate) fn revoke(&mut self) {
        self.let_go = Some(self.behind_held(self.next));
        self.held.clear();
    }

    /// `position`, or the first offset that is held or was let go if that is lower.
    pub(crate) fn behind_held(&self, position: i64) -> i64 {
        self.held
            .keys()
            .next()
            .into_iter()
            .chain(&self.let_go)
            .fold(position, |least, &offset| least.min(offset))
    }

    /// The position to commit, when the application asks for `position`.
    pub(crate) fn commit(&mut self, position: i64) -> i64 {
        let last = self
            .handed
            .iter()
            .position(|&offset| offset + 1 == position);
        self.finish(last.map_or(0, |at| at + 1));
        // A repeat, or a position of the application's own, is never raised.
        let ceiling = if last.is_some() { self.next } else { position };
        self.behind_held(
            self.unfinished
                .first()
                .map_or(ceiling, |&open| open.min(ceiling)),
        )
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

    fn having_taken(count: i64) -> (Partition, Vec<u64>) {
        let mut partition = Partition::default();
        let tickets = (0..count).map(|offset| partition.take(offset)).collect();
        (partition, tickets)
    }

    #[test]
    fn a_commit_passes_only_what_the_application_has_finished() {
        let (mut partition, _) = having_taken(3);
        partition.hand_over(2);
        assert_eq!(partition.commit(3), 0);
        partition.hand_over(0);
        partition.hand_over(1);
        assert_eq!(
            partition.commit(3),
            0,
            "asking again must not pass what was handed over since"
        );
        assert_eq!(partition.commit(1), 1);
        assert_eq!(partition.commit(2), 3);
    }

    #[test]
    fn a_rewind_lets_go_only_of_what_will_come_again() {
        let (mut partition, tickets) = having_taken(3);
        let again = partition.take(2);
        assert!(
            partition.holds(0, tickets[0])
                && partition.holds(2, again)
                && !partition.holds(2, tickets[2])
        );
        partition.hand_over(2);
        assert_eq!(partition.commit(3), 0);
    }

    #[test]
    fn a_late_commit_does_not_pass_what_a_revoke_let_go() {
        let (mut partition, tickets) = having_taken(2);
        partition.hand_over(1);
        partition.revoke();
        assert!(!partition.holds(0, tickets[0]));
        assert_eq!(partition.commit(2), 0);
    }
}
