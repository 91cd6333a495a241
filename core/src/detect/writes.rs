//! The messages that are remembered of one key, or of one destination.

use smallvec::SmallVec;

use super::disputes::Disputes;
use super::message::{Message, Spot};
use super::record::{BLOCK_OVERHEAD, Record};
use super::table::Slot;
use crate::clock::{Date, EventId};

/// How many writes are kept after a later one has read them. They find the races that arrive after
/// their own resolution, and the deliveries that a late message was overtaken by.
const MAX_FORMER: usize = 4;

#[derive(Debug, Default)]
pub(super) struct Write {
    pub(super) record: Record,
    /// A head is a write that no other has read. Any other is a former head.
    pub(super) is_head: bool,
}

/// In the order of arrival. Most keys only ever have one, which is then held inline.
#[derive(Debug, Default)]
pub(super) struct Writes {
    list: SmallVec<[Write; 1]>,
    disputes: Disputes,
}

impl Writes {
    pub(super) fn records(&self) -> impl Iterator<Item = &Record> {
        self.list.iter().map(|write| &write.record)
    }

    pub(super) fn heads(&self) -> impl Iterator<Item = &Record> {
        self.list
            .iter()
            .filter(|write| write.is_head)
            .map(|write| &write.record)
    }

    pub(super) fn parts(&mut self) -> (&mut [Write], &mut Disputes) {
        (&mut self.list, &mut self.disputes)
    }

    /// Makes former heads of those that have been read, and returns whether that was all of them.
    pub(super) fn retire(&mut self, is_read: impl Fn(&Record) -> bool) -> bool {
        let mut is_all = true;
        for head in self.list.iter_mut().filter(|write| write.is_head) {
            head.is_head = !is_read(&head.record);
            is_all &= !head.is_head;
        }
        is_all
    }

    pub(super) fn find(&mut self, id: EventId) -> Option<&mut Record> {
        self.list
            .iter_mut()
            .map(|write| &mut write.record)
            .find(|record| record.event.id() == id)
    }

    /// Adds a message, and lets go of the former heads that are no longer worth keeping.
    pub(super) fn push(&mut self, message: &Message<'_>, delivered: Option<Spot>, is_head: bool) {
        let new = message.stamp.id();
        // A sender's later write stands for its earlier ones, except that a publish which has not
        // come back cannot stand for a delivery.
        let is_outdated = |old: &Record| {
            old.event.node == new.node
                && old.event.counter() < new.counter
                && (delivered.is_some() || old.delivered.is_none())
        };
        let mut room = if message.key().is_some() {
            MAX_FORMER
        } else {
            0
        };
        if !is_head {
            let Some(rest) = room.checked_sub(1) else {
                return;
            };
            room = rest;
        }
        // The last one to go lends its place and its buffer to the new one.
        let mut spare = None;
        for at in (0..self.list.len()).rev() {
            let Write { record, is_head } = &self.list[at];
            if *is_head {
                continue;
            }
            if room > 0 && !is_outdated(record) {
                room -= 1;
            } else if let Some(later) = spare.replace(at) {
                self.list.remove(later);
            }
        }
        match spare {
            Some(at) if at + 1 == self.list.len() => {}
            Some(at) => self.list[at..].rotate_left(1),
            None => {
                self.list.reserve_exact(1);
                self.list.push(Write::default());
            }
        }
        let last = self.list.last_mut().expect("there is a place for it now");
        last.record.overwrite(message, delivered);
        last.is_head = is_head;
    }

    /// Drops the oldest head if there are more than `max_heads`, and says whether it did.
    pub(super) fn limit_heads(&mut self, max_heads: usize) -> bool {
        if self.list.len() <= max_heads {
            return false;
        }
        let mut heads = (0..self.list.len()).filter(|&at| self.list[at].is_head);
        let oldest = heads.next().filter(|_| heads.count() >= max_heads);
        oldest.map(|at| self.list.remove(at)).is_some()
    }
}

impl Slot for Writes {
    fn heap_bytes(&self) -> usize {
        let list = self.list.capacity() * size_of::<Write>() + BLOCK_OVERHEAD;
        let records: usize = self.records().map(Record::heap_bytes).sum();
        records + self.disputes.heap_bytes() + if self.list.spilled() { list } else { 0 }
    }

    fn last_used(&self) -> Date {
        self.list
            .last()
            .map(|write| write.record.arrived)
            .unwrap_or_default()
    }

    fn shrink(&mut self) {
        self.list.retain(|write| write.is_head);
        self.list.shrink_to_fit();
        self.disputes.keep_latest(self.list.len());
        self.list.iter_mut().for_each(|write| write.record.shrink());
    }
}
