use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::clock::{Clock, ClockRepr, Entry, EventId};

/// A set of writes that have been read: those that a clock covers, less some exceptions.
///
/// A counter covers all of its node's earlier writes. But two tasks of one node can each write
/// without reading the other, so a clock alone would claim too much.
#[derive(Clone, Debug, Default)]
pub(crate) struct ReadSet {
    pub(crate) clock: Clock,
    /// Sorted.
    pub(crate) missed: Vec<EventId>,
}

impl ReadSet {
    pub(crate) fn contains(&self, write: EventId) -> bool {
        self.clock.counter(write.node) >= write.counter
            && self.missed.binary_search(&write).is_err()
    }

    /// Becomes the union of the two.
    pub(crate) fn join(&mut self, other: &Self) {
        let theirs = other.missed.iter().filter(|&&write| !self.contains(write));
        let theirs: Vec<_> = theirs.copied().collect();
        self.missed.retain(|&write| !other.contains(write));
        self.miss(theirs);
        self.clock.join(&other.clock);
    }

    pub(crate) fn miss(&mut self, writes: impl IntoIterator<Item = EventId>) {
        self.missed.extend(writes);
        self.missed.sort_unstable();
        self.missed.dedup();
    }

    /// The stored form, which has the shape of a clock's. A missed write follows its node's entry
    /// as a further, lower one. A reader of plain clocks takes the highest entry of each node.
    pub(super) fn to_repr(&self) -> ClockRepr {
        let mut repr = ClockRepr::from(&self.clock);
        let as_entry = |write: &EventId| {
            let latest = self
                .clock
                .get(write.node)
                .filter(|it| it.counter() > write.counter);
            latest?.back_to(write.counter)
        };
        repr.entries.extend(self.missed.iter().filter_map(as_entry));
        repr
    }

    /// Undoes [`Self::to_repr`]. It also returns the entries that stand twice.
    pub(super) fn from_repr<E: serde::de::Error>(
        mut repr: ClockRepr,
    ) -> Result<(Self, Vec<EventId>), E> {
        let mut set = Self {
            clock: repr.read()?,
            missed: Vec::new(),
        };
        let further = repr
            .entries
            .chunk_by(|a, b| a.node == b.node)
            .flat_map(|run| &run[1..]);
        let is_repeat = |id: &EventId| set.clock.counter(id.node) == id.counter;
        let (repeats, missed): (Vec<_>, Vec<_>) =
            further.copied().map(Entry::id).partition(is_repeat);
        set.miss(missed);
        Ok((set, repeats))
    }
}

impl Serialize for ReadSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_repr().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for ReadSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::from_repr(ClockRepr::deserialize(deserializer)?)?.0)
    }
}
