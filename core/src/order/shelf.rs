//! The held messages, and the ways to find one.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use super::parcel::{Parcel, Sequenced};
use super::patience::Moment;
use crate::clock::EventId;

/// A message's number, in the order of arrival.
pub(super) type Serial = u64;

#[derive(Debug)]
pub(super) struct Shelf<T> {
    held: BTreeMap<Serial, Held<T>>,
    bytes: usize,
    next_serial: Serial,
    /// The held messages that are in the scope, by their own ids.
    by_id: BTreeSet<(EventId, Serial)>,
    /// All of them, by the cause that each waits for now.
    by_awaited: BTreeSet<(EventId, Serial)>,
    /// All of them, by when the current wait began.
    by_start: BTreeSet<(Moment, Serial)>,
}

#[derive(Debug)]
struct Held<T> {
    parcel: Parcel<T>,
    since: Moment,
    awaits: EventId,
    /// By the clock of patience.
    start: Moment,
}

impl<T: Sequenced> Shelf<T> {
    pub(super) fn new() -> Self {
        Self {
            held: BTreeMap::new(),
            bytes: 0,
            next_serial: 0,
            by_id: BTreeSet::new(),
            by_awaited: BTreeSet::new(),
            by_start: BTreeSet::new(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Oldest first.
    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = (Serial, &Parcel<T>)> {
        self.held.iter().map(|(&serial, it)| (serial, &it.parcel))
    }

    /// The oldest message, and since when it is held.
    pub(super) fn oldest(&self) -> Option<(Moment, &Parcel<T>)> {
        let (_, held) = self.held.first_key_value()?;
        Some((held.since, &held.parcel))
    }

    pub(super) fn get(&self, serial: Serial) -> Option<&Parcel<T>> {
        self.held.get(&serial).map(|held| &held.parcel)
    }

    /// The message whose current wait began first, and when.
    pub(super) fn first_due(&self) -> Option<(Moment, Serial)> {
        self.by_start.first().copied()
    }

    /// The held messages of one sender, up to `last`.
    pub(super) fn sent_up_to(&self, last: EventId) -> impl Iterator<Item = Serial> {
        self.by_id.range(up_to(last)).map(|&(_, serial)| serial)
    }

    /// A message that waits for one of a sender's messages up to `last`.
    pub(super) fn awaiting_up_to(&self, last: EventId) -> Option<Serial> {
        let (_, serial) = self.by_awaited.range(up_to(last)).next()?;
        Some(*serial)
    }

    pub(super) fn put(
        &mut self,
        mut parcel: Parcel<T>,
        awaits: EventId,
        start: Moment,
        now: Moment,
    ) -> Serial {
        let serial = self.next_serial;
        self.next_serial += 1;
        parcel.item.wait().time.get_or_insert_default();
        self.bytes += parcel.weight();
        self.by_id.extend(parcel.member.map(|id| (id, serial)));
        self.by_awaited.insert((awaits, serial));
        self.by_start.insert((start, serial));
        let held = Held {
            parcel,
            since: now,
            awaits,
            start,
        };
        self.held.insert(serial, held);
        serial
    }

    pub(super) fn set_awaited(&mut self, serial: Serial, cause: EventId) {
        if let Some(held) = self.held.get_mut(&serial) {
            self.by_awaited.remove(&(held.awaits, serial));
            self.by_awaited.insert((cause, serial));
            held.awaits = cause;
        }
    }

    pub(super) fn set_start(&mut self, serial: Serial, start: Moment) {
        if let Some(held) = self.held.get_mut(&serial) {
            self.by_start.remove(&(held.start, serial));
            self.by_start.insert((start, serial));
            held.start = start;
        }
    }

    pub(super) fn remove(&mut self, serial: Serial, now: Moment) -> Option<Parcel<T>> {
        let held = self.held.remove(&serial)?;
        let mut parcel = held.parcel;
        self.bytes -= parcel.weight();
        self.by_awaited.remove(&(held.awaits, serial));
        self.by_start.remove(&(held.start, serial));
        if let Some(id) = parcel.member {
            self.by_id.remove(&(id, serial));
        }
        *parcel.item.wait().time.get_or_insert_default() += now.saturating_sub(held.since);
        Some(parcel)
    }
}

/// Event ids sort by sender, and then by counter.
fn up_to(last: EventId) -> RangeInclusive<(EventId, Serial)> {
    (EventId { counter: 0, ..last }, 0)..=(last, Serial::MAX)
}
