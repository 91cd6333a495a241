//! The element-wise maximum of two clocks.

use std::cmp::Ordering;

use super::entry::Entry;
use super::id::{IdBytes, NodeId};
use super::packed::Packed;
use super::range::Range;
use super::time::Date;
use super::vector::Clock;

/// An entry that only the other clock holds, and the position where it belongs in this one.
struct Newcomer {
    at: usize,
    entry: Entry,
}

impl Clock {
    /// Merges the main clock of a message.
    ///
    /// An id that the floor accounts for stays out, unless it is the sender's. Otherwise peers
    /// would go on teaching each other the nodes that each has just forgotten.
    #[inline]
    pub(crate) fn merge(&mut self, other: &Packed<'_>, sender: NodeId, now: Date) {
        other.floor().for_each(|range| self.floor.add(range, now));
        let (theirs, mut newcomers) = (other.ids.listed, Vec::new());
        let (mut here, mut there) = (0, 0);
        while let Some(node) = theirs.get(there).map(NodeId::from_bytes) {
            let ours = self.ids.get(here).map(NodeId::from_bytes);
            match ours.map_or(Ordering::Greater, |ours| ours.cmp(&node)) {
                Ordering::Equal => {
                    let run = common_prefix(&self.ids[here..], &theirs[there..]);
                    other.marks.raise(&mut self.marks[here..][..run], there);
                    other.dates.raise(&mut self.dates[here..][..run], there);
                    here += run;
                    there += run;
                }
                Ordering::Less => here += 1,
                Ordering::Greater => {
                    let entry = other.entry(there, node);
                    if node == sender || !self.floor.includes(Range::life_of(entry)) {
                        newcomers.push(Newcomer { at: here, entry });
                    }
                    there += 1;
                }
            }
        }
        self.adopt(&newcomers);
    }

    /// As [`Self::merge`], for a clock that had to be changed first.
    pub(crate) fn merge_unpacked(&mut self, other: &Self, sender: NodeId, now: Date) {
        other.floor.ranges().for_each(|it| self.floor.add(it, now));
        let floor = self.floor;
        self.join_entries(other.entries(), |entry| {
            entry.node == sender || !floor.includes(Range::life_of(entry))
        });
    }

    /// Takes in entries that are sorted by id. One with an unknown id must pass `admit`.
    pub(crate) fn join_entries(
        &mut self,
        entries: impl Iterator<Item = Entry>,
        admit: impl Fn(Entry) -> bool,
    ) {
        let (mut at, mut newcomers) = (0, Vec::new());
        for entry in entries {
            let ours = |at| self.ids.get(at).map(NodeId::from_bytes);
            while ours(at).is_some_and(|node| node < entry.node) {
                at += 1;
            }
            if ours(at) == Some(entry.node) {
                self.marks[at] = self.marks[at].max(entry.mark);
                self.dates[at] = self.dates[at].max(entry.date.0);
            } else if admit(entry) {
                newcomers.push(Newcomer { at, entry });
            }
        }
        self.adopt(&newcomers);
    }

    pub(crate) fn join_floor(&mut self, ranges: impl Iterator<Item = Range>) {
        // With no present to protect, any date will do.
        ranges.for_each(|range| self.floor.add(range, Date::default()));
    }

    /// Takes in all of another clock.
    pub(crate) fn join(&mut self, other: &Self) {
        self.join_floor(other.floor.ranges());
        self.join_entries(other.entries(), |_| true);
    }

    /// Inserts from the back, so that each entry moves once.
    #[inline]
    fn adopt(&mut self, newcomers: &[Newcomer]) {
        if newcomers.is_empty() {
            return;
        }
        let mut end = self.len();
        self.resize(end + newcomers.len());
        for (earlier, &Newcomer { at, entry }) in newcomers.iter().enumerate().rev() {
            let place = at + earlier;
            self.ids.copy_within(at..end, place + 1);
            self.marks.copy_within(at..end, place + 1);
            self.dates.copy_within(at..end, place + 1);
            self.ids[place] = entry.node.to_bytes();
            self.marks[place] = entry.mark;
            self.dates[place] = entry.date.0;
            end = at;
        }
    }
}

impl From<Packed<'_>> for Clock {
    fn from(packed: Packed<'_>) -> Self {
        let mut clock = Self::default();
        clock.resize(packed.ids.len());
        for (id, node) in clock.ids.iter_mut().zip(packed.ids.iter()) {
            *id = node.to_bytes();
        }
        packed.marks.raise(&mut clock.marks, 0);
        packed.dates.raise(&mut clock.dates, 0);
        clock.join_floor(packed.floor());
        clock
    }
}

/// Peers mostly hold the same ids, so this is usually one comparison of the whole column.
fn common_prefix(ours: &[IdBytes], theirs: &[IdBytes]) -> usize {
    let len = ours.len().min(theirs.len());
    let (ours, theirs) = (&ours[..len], &theirs[..len]);
    if ours.last().map(NodeId::from_bytes) == theirs.last().map(NodeId::from_bytes)
        && ours.as_flattened() == theirs.as_flattened()
    {
        return len;
    }
    let is_same = |&(a, b): &(&IdBytes, &IdBytes)| NodeId::from_bytes(a) == NodeId::from_bytes(b);
    ours.iter().zip(theirs).take_while(is_same).count()
}
