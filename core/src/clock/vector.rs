//! The vector clock, in the form that can be changed.

use std::fmt;

use super::entry::Entry;
use super::floor::{Answer, Floor};
use super::id::{EventId, IdBytes, NodeId, position, position_near};
use super::time::Date;

/// For each node that is remembered, the latest of its events that is known.
///
/// Clocks have no order of their own, because a forgotten entry can come back lower. Compare
/// events with [`Stamp::relation`](crate::stamp::Stamp::relation).
#[derive(Clone, Default)]
pub struct Clock {
    // Columns of one length, sorted by id, as on the wire.
    pub(crate) ids: Vec<IdBytes>,
    pub(crate) marks: Vec<u64>,
    pub(crate) dates: Vec<u64>,
    pub(crate) floor: Floor,
}

impl Clock {
    /// The counter held for a node, or zero.
    pub fn counter(&self, node: NodeId) -> u64 {
        self.get(node).map_or(0, Entry::counter)
    }

    /// The latest known event of each node, in the order of their ids.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = EventId> + '_ {
        self.entries().map(Entry::id)
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    /// Whether anything in this clock's past was forgotten, which can leave relations unknown.
    pub fn has_forgotten(&self) -> bool {
        self.floor.latest().is_some()
    }

    /// Prints the clock as `{A:2, B:1}`, with ids for the nodes that `name_of` doesn't know.
    ///
    /// `Node::describe` does so with the names that a node has heard.
    pub fn describe<'a>(&self, name_of: impl Fn(NodeId) -> Option<&'a str>) -> String {
        let mut named: Vec<_> = self
            .iter()
            .map(|event| (name_of(event.node), event))
            .collect();
        named.sort_by_key(|&(name, _)| (name.is_none(), name));
        let mut entries = Vec::new();
        for namesakes in named.chunk_by(|(a, _), (b, _)| a == b) {
            entries.extend(namesakes.iter().map(|(name, event)| match name {
                None => event.to_string(),
                // Replicas and restarts share a name.
                Some(name) if namesakes.len() > 1 => {
                    format!("{name}#{}:{}", event.node.short(), event.counter)
                }
                Some(name) => format!("{name}:{}", event.counter),
            }));
        }
        format!("{{{}}}", entries.join(", "))
    }

    /// Whether the clock's past holds the event. `hint` is as for [`position_near`].
    pub(crate) fn covers(&self, event: Entry, hint: usize) -> Answer {
        let counter = self
            .position_near(event.node, hint)
            .map_or(0, |at| self.entry(at).counter());
        Answer::covering(event, counter, self.floor.ranges())
    }

    pub(crate) fn position(&self, node: NodeId) -> Result<usize, usize> {
        position(&self.ids, node)
    }

    #[inline]
    pub(crate) fn position_near(&self, node: NodeId, hint: usize) -> Result<usize, usize> {
        position_near(&self.ids, node, hint)
    }

    pub(crate) fn get(&self, node: NodeId) -> Option<Entry> {
        self.position(node).ok().map(|at| self.entry(at))
    }

    #[inline]
    pub(crate) fn entry(&self, at: usize) -> Entry {
        Entry {
            node: NodeId::from_bytes(&self.ids[at]),
            mark: self.marks[at],
            date: Date(self.dates[at]),
        }
    }

    pub(crate) fn entries(&self) -> impl ExactSizeIterator<Item = Entry> + '_ {
        (0..self.len()).map(|at| self.entry(at))
    }

    /// Sets a node's entry, and returns its position.
    #[inline]
    pub(crate) fn set(&mut self, entry: Entry, hint: usize) -> usize {
        let at = self
            .position_near(entry.node, hint)
            .unwrap_or_else(|at| self.insert(at, entry.node));
        self.marks[at] = entry.mark;
        self.dates[at] = entry.date.0;
        at
    }

    /// Sets a node's entry unless a later one is held.
    pub(crate) fn raise(&mut self, entry: Entry) {
        if self.counter(entry.node) < entry.counter() {
            self.set(entry, 0);
        }
    }

    /// Removes entries without a trace. [`Self::forget`] is the way that keeps relations right.
    pub(crate) fn retain(&mut self, mut keep: impl FnMut(Entry) -> bool) {
        let mut kept = 0;
        for at in 0..self.len() {
            if keep(self.entry(at)) {
                self.ids[kept] = self.ids[at];
                self.marks[kept] = self.marks[at];
                self.dates[kept] = self.dates[at];
                kept += 1;
            }
        }
        self.resize(kept);
    }

    pub(super) fn resize(&mut self, len: usize) {
        self.ids.resize(len, IdBytes::default());
        self.marks.resize(len, 0);
        self.dates.resize(len, 0);
    }

    #[cold]
    fn insert(&mut self, at: usize, node: NodeId) -> usize {
        self.ids.insert(at, node.to_bytes());
        self.marks.insert(at, 0);
        self.dates.insert(at, 0);
        at
    }
}

impl fmt::Display for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(|_| None))
    }
}

impl fmt::Debug for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
