//! The messages that are remembered of one key, or of one destination.

use smallvec::SmallVec;

use super::message::{Message, Spot};
use super::record::{BLOCK_OVERHEAD, Record};
use super::table::Slot;
use crate::clock::EventId;

/// How many writes are kept after a later one has read them. They find the races that arrive after
/// their own resolution, and the deliveries that a late message was overtaken by.
const MAX_FORMER: usize = 4;

#[derive(Debug)]
pub(super) struct Write {
    pub(super) record: Record,
    /// A head is a write that no other has read. Any other is a former head.
    pub(super) is_head: bool,
}

/// In the order of arrival. Most keys only ever have one, which is then held inline.
#[derive(Debug, Default)]
pub(super) struct Writes(SmallVec<[Write; 1]>);

impl Writes {
    pub(super) fn iter(&self) -> impl DoubleEndedIterator<Item = &Write> + Clone {
        self.0.iter()
    }

    pub(super) fn heads_mut(&mut self) -> impl Iterator<Item = &mut Write> {
        self.0.iter_mut().filter(|write| write.is_head)
    }

    pub(super) fn find(&mut self, id: EventId) -> Option<&mut Record> {
        self.0
            .iter_mut()
            .map(|write| &mut write.record)
            .find(|record| record.event.id() == id)
    }

    /// Adds a message, and lets go of the former heads that are no longer worth keeping.
    #[inline]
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
        let mut record = Record::default();
        for at in (0..self.0.len()).rev() {
            if self.0[at].is_head {
                continue;
            }
            if room == 0 || is_outdated(&self.0[at].record) {
                record = self.0.remove(at).record;
            } else {
                room -= 1;
            }
        }
        record.overwrite(message, delivered);
        self.0.reserve_exact(1);
        self.0.push(Write { record, is_head });
    }

    /// Drops the oldest head if there are more than `max_heads`, and says whether it did.
    pub(super) fn limit_heads(&mut self, max_heads: usize) -> bool {
        let mut heads = (0..self.0.len()).filter(|&at| self.0[at].is_head);
        let oldest = heads.next().filter(|_| heads.count() >= max_heads);
        oldest.map(|at| self.0.remove(at)).is_some()
    }
}

impl Slot for Writes {
    fn heap_bytes(&self) -> usize {
        let list = self.0.capacity() * size_of::<Write>() + BLOCK_OVERHEAD;
        let records: usize = self.iter().map(|write| write.record.heap_bytes()).sum();
        records + if self.0.spilled() { list } else { 0 }
    }

    fn shrink(&mut self) {
        self.0.retain(|write| write.is_head);
        self.0.shrink_to_fit();
        self.0.iter_mut().for_each(|write| write.record.shrink());
    }
}
