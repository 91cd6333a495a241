use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::missed::{Missed, Stretch};
use crate::clock::{Clock, ClockRepr, Entry, EventId};

/// A set of writes that have been read: those that a clock covers, less the missed ones.
#[derive(Clone, Debug, Default)]
pub(crate) struct ReadSet {
    pub(crate) clock: Clock,
    pub(crate) missed: Missed,
}

impl ReadSet {
    pub(crate) fn contains(&self, write: EventId) -> bool {
        self.clock.counter(write.node) >= write.counter && !self.missed.holds(write)
    }

    /// Becomes the union of the two.
    pub(crate) fn join(&mut self, other: &Self) {
        self.missed = self
            .missed
            .in_union(&self.clock, &other.missed, &other.clock);
        self.clock.join(&other.clock);
    }
}

/// The stored form, which has the shape of a clock's. A missed stretch follows its node's entry as
/// two further ones with no date. A reader of plain clocks takes the highest entry of each node.
pub(super) fn to_repr(clock: &Clock, missed: &Missed) -> ClockRepr {
    let mut repr = ClockRepr::from(clock);
    for stretch in missed.all() {
        let last = stretch.last.min(clock.counter(stretch.node));
        if stretch.first <= last {
            let entry = |counter| Entry::unborn(stretch.node).back_to(counter);
            repr.entries
                .extend([stretch.first, last].into_iter().filter_map(entry));
        }
    }
    repr
}

/// Undoes [`to_repr`]. It also returns the entries that stand twice.
pub(super) fn from_repr<E: Error>(mut repr: ClockRepr) -> Result<(ReadSet, Vec<EventId>), E> {
    let mut set = ReadSet {
        clock: repr.read()?,
        missed: Missed::default(),
    };
    let mut repeats = Vec::new();
    for run in repr
        .entries
        .chunk_by(|a, b| a.node == b.node)
        .filter(|run| run.len() > 1)
    {
        let (copies, ends): (Vec<Entry>, Vec<_>) = run[1..].iter().partition(|&&it| it == run[0]);
        repeats.extend(copies.first().map(|copy| copy.id()));
        set.missed
            .extend(ends.as_chunks().0.iter().map(|[first, last]| Stretch {
                node: first.node,
                first: first.counter(),
                last: last.counter(),
            }));
    }
    Ok((set, repeats))
}

impl Serialize for ReadSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        to_repr(&self.clock, &self.missed).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for ReadSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(from_repr(ClockRepr::deserialize(deserializer)?)?.0)
    }
}
