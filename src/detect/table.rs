//! Remembered messages, bounded in count and in bytes.

use hashlink::LinkedHashMap;

use super::Sighting;
use crate::EventId;

/// A few messages, oldest first, at most one from each sender.
#[derive(Debug, Default)]
pub(super) struct Frontier {
    items: Vec<Item>,
    bytes: usize,
}

/// Sender and weight are copied here, so that upkeep need not fetch the message from memory.
#[derive(Debug)]
struct Item {
    seen: Sighting,
    id: EventId,
    weight: usize,
}

impl Frontier {
    #[inline]
    pub(super) fn iter(&self) -> impl DoubleEndedIterator<Item = &Sighting> {
        self.items.iter().map(|item| &item.seen)
    }

    #[inline]
    pub(super) fn retain(&mut self, mut keep: impl FnMut(&Sighting) -> bool) {
        self.items.retain(|item| {
            let stays = keep(&item.seen);
            if !stays {
                self.bytes -= item.weight;
            }
            stays
        });
    }

    /// Adds a message in place of an earlier one from its sender. Returns whether another
    /// sender's had to go.
    #[inline]
    pub(super) fn put(&mut self, new: &Sighting, capacity: usize) -> bool {
        let id = new.stamp().id();
        let replaced = self.items.iter().rposition(|item| item.id.node == id.node);
        if replaced.is_some_and(|at| self.items[at].id.counter > id.counter) {
            return false;
        }
        let item = Item {
            seen: new.clone(),
            id,
            weight: new.weight(),
        };
        self.bytes += item.weight;
        let full = replaced.is_none() && self.items.len() >= capacity;
        if let Some(at) = replaced.or(full.then_some(0)) {
            self.bytes -= std::mem::replace(&mut self.items[at], item).weight;
            self.items[at..].rotate_left(1);
        } else {
            // Most keys only ever have one.
            self.items.reserve_exact(usize::from(self.items.is_empty()));
            self.items.push(item);
        }
        full
    }

    fn weight(&self) -> usize {
        self.bytes + self.items.capacity() * size_of::<Item>()
    }
}

/// What is known of one key, destination or lane.
#[derive(Debug, Default)]
pub(super) struct Slot {
    /// The messages that no other supersedes.
    pub(super) heads: Frontier,
    /// The latest delivery from each sender.
    pub(super) delivered: Frontier,
}

impl Slot {
    #[inline]
    fn weight(&self) -> usize {
        const MAP_OVERHEAD: usize = 96;
        // Mostly the latest head is also the latest delivery, and is then in memory once.
        let latest = self.heads.items.last().zip(self.delivered.items.last());
        let shared = latest
            .filter(|(head, delivery)| std::ptr::eq(head.seen.receipt(), delivery.seen.receipt()));
        size_of::<Self>() + MAP_OVERHEAD + self.heads.weight() + self.delivered.weight()
            - shared.map_or(0, |(head, _)| head.weight)
    }
}

/// Slots by digest, of which the least recently used go first.
#[derive(Debug)]
pub(super) struct Table {
    slots: LinkedHashMap<u128, Slot>,
    bytes: usize,
    max_slots: usize,
    max_bytes: usize,
    pub(super) evicted: u64,
}

impl Table {
    pub(super) fn new(max_slots: usize, max_bytes: usize) -> Self {
        Self {
            slots: LinkedHashMap::new(),
            bytes: 0,
            max_slots,
            max_bytes,
            evicted: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.slots.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub(super) fn update(&mut self, digest: u128, change: impl FnOnce(&mut Slot)) {
        let slot = match self.slots.to_back(&digest) {
            Some(slot) => {
                self.bytes -= slot.weight();
                slot
            }
            None => self.slots.entry(digest).or_insert_with(Slot::default),
        };
        change(slot);
        self.bytes += slot.weight();
        while self.slots.len() > self.max_slots || self.bytes > self.max_bytes {
            let Some((_, oldest)) = self.slots.pop_front() else {
                break;
            };
            self.bytes -= oldest.weight();
            self.evicted += 1;
        }
    }
}
