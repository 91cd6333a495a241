//! The vector clock. Nothing here does I/O or reads the time.

mod entry;
mod floor;
mod forgetting;
mod join;
mod repr;

use std::fmt;

use serde::{Deserialize, Serialize};

pub(crate) use self::entry::{Entry, MAX_AGE, MAX_MARK, MIN_MARK};
pub(crate) use self::floor::{Floor, MAX_RANGES, Range};
pub(crate) use self::forgetting::Activity;
use crate::date::Date;
use crate::id::IdBytes;
use crate::{EventId, NodeId};

/// For each node that is remembered, the latest of its events that is known.
///
/// Clocks have no order of their own, because a forgotten entry can come back lower. Compare
/// events with [`Stamp::relation`](crate::Stamp::relation).
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(into = "repr::ClockRepr", try_from = "repr::ClockRepr")]
pub struct Clock {
    // Columns of one length, sorted by id, as on the wire.
    pub(crate) ids: Vec<IdBytes>,
    pub(crate) marks: Vec<u64>,
    pub(crate) dates: Vec<Date>,
    pub(crate) floor: Floor,
}

/// Whether a clock's past holds an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Covers {
    Yes,
    No,
    /// It may have been forgotten.
    Unknown,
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
    #[inline]
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    /// Whether anything in this clock's past was forgotten, which can leave relations unknown.
    pub fn has_forgotten(&self) -> bool {
        !self.floor.ranges().is_empty()
    }

    /// Prints the clock as `{A:2, B:1}`, with ids for the nodes that `name_of` doesn't know.
    ///
    /// [`Node::describe`](crate::Node::describe) does so with the names that a node has heard.
    pub fn describe<'a>(&self, name_of: impl Fn(NodeId) -> Option<&'a str>) -> String {
        let mut named: Vec<_> = self
            .iter()
            .map(|event| (name_of(event.node), event))
            .collect();
        named.sort_by_key(|&(name, _)| (name.is_none(), name));
        let shared = |at: usize| {
            let neighbours =
                [at.wrapping_sub(1), at + 1].map(|at| named.get(at).map(|entry| entry.0));
            neighbours.contains(&Some(named[at].0))
        };
        let entries = named
            .iter()
            .enumerate()
            .map(|(at, (name, event))| match name {
                None => event.to_string(),
                // Replicas and restarts share a name.
                Some(name) if shared(at) => {
                    format!("{name}#{:.4}:{}", event.node.to_string(), event.counter)
                }
                Some(name) => format!("{name}:{}", event.counter),
            });
        format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
    }

    #[inline]
    pub(crate) fn covers(&self, event: Entry) -> Covers {
        self.covers_near(event, 0)
    }

    /// `hint` is where the event's node stands in another clock.
    #[inline]
    pub(crate) fn covers_near(&self, event: Entry, hint: usize) -> Covers {
        if self
            .position_near(event.node, hint)
            .is_ok_and(|at| self.entry(at).counter() >= event.counter())
        {
            Covers::Yes
        } else if self.floor.holds(event) {
            Covers::Unknown
        } else {
            Covers::No
        }
    }

    #[inline]
    pub(crate) fn position(&self, node: NodeId) -> Result<usize, usize> {
        self.ids.binary_search_by_key(&node, NodeId::from_bytes)
    }

    /// Peers mostly hold the same ids, so a position in one clock saves the search in another.
    #[inline]
    pub(crate) fn position_near(&self, node: NodeId, hint: usize) -> Result<usize, usize> {
        if self.ids.get(hint).map(NodeId::from_bytes) == Some(node) {
            Ok(hint)
        } else {
            self.position(node)
        }
    }

    #[inline]
    pub(crate) fn get(&self, node: NodeId) -> Option<Entry> {
        self.position(node).ok().map(|at| self.entry(at))
    }

    #[inline]
    pub(crate) fn entry(&self, at: usize) -> Entry {
        Entry {
            node: NodeId::from_bytes(&self.ids[at]),
            mark: self.marks[at],
            date: self.dates[at],
        }
    }

    pub(crate) fn entries(&self) -> impl ExactSizeIterator<Item = Entry> + '_ {
        (0..self.len()).map(|at| self.entry(at))
    }

    #[inline]
    pub(crate) fn set(&mut self, entry: Entry) {
        self.set_near(entry, 0);
    }

    /// Sets a node's entry, and returns its position.
    #[inline(always)]
    pub(crate) fn set_near(&mut self, entry: Entry, hint: usize) -> usize {
        let at = self
            .position_near(entry.node, hint)
            .unwrap_or_else(|at| self.insert_blank(at, entry.node));
        (self.marks[at], self.dates[at]) = (entry.mark, entry.date);
        at
    }

    #[cold]
    fn insert_blank(&mut self, at: usize, node: NodeId) -> usize {
        self.ids.insert(at, node.to_bytes());
        self.marks.insert(at, 0);
        self.dates.insert(at, 0);
        at
    }

    /// Sets a node's entry unless a later one is held.
    pub(crate) fn raise(&mut self, entry: Entry) {
        if self.counter(entry.node) < entry.counter() {
            self.set(entry);
        }
    }

    /// Removes entries without a trace; see [`Self::forget`] for the sound way.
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

    /// `clone_from`, keeping the allocations.
    #[inline]
    pub(crate) fn copy_from(&mut self, other: &Self) {
        self.ids.clone_from(&other.ids);
        self.marks.clone_from(&other.marks);
        self.dates.clone_from(&other.dates);
        self.floor.copy_from(&other.floor);
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.ids.capacity() * size_of::<IdBytes>()
            + (self.marks.capacity() + self.dates.capacity()) * size_of::<u64>()
    }

    fn resize(&mut self, len: usize) {
        self.ids.resize(len, IdBytes::default());
        self.marks.resize(len, 0);
        self.dates.resize(len, 0);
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
