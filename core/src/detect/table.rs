//! A map that is bounded in count and in bytes.

use std::hash::Hash;

use hashlink::LinkedHashMap;

use super::record::BLOCK_OVERHEAD;
use crate::clock::{Date, Seed};

/// A slot's two links, and its share of the maps' buckets.
const SLOT_OVERHEAD: usize = 48 + BLOCK_OVERHEAD;
/// Shrinking stops when this fraction of the bytes is all that is left whole. The latest slots are
/// the ones that a late message or a finding needs in full.
const WHOLE_SHARE: usize = 32;

/// What a [`Table`] holds for each key.
pub(super) trait Slot {
    /// The memory that it owns.
    fn heap_bytes(&self) -> usize;
    /// When its latest message came.
    fn last_used(&self) -> Date;
    /// Gives up all that it can do without.
    fn shrink(&mut self);
}

/// When memory runs short, the least recently used slots are shrunk first, and only then evicted.
#[derive(Debug)]
pub(super) struct Table<K, S> {
    // Each has the least recently used first, and every shrunk slot is older than every whole one.
    whole: LinkedHashMap<K, S, Seed>,
    shrunk: LinkedHashMap<K, S, Seed>,
    whole_bytes: usize,
    shrunk_bytes: usize,
    max_slots: usize,
    max_bytes: usize,
    evicted: u64,
    /// When the slot that was evicted last had been used.
    evicted_was_used: Option<Date>,
}

impl<K: Copy + Eq + Hash, S: Slot> Table<K, S> {
    pub(super) fn new(max_slots: usize, max_bytes: usize, seed: Seed) -> Self {
        Self {
            whole: LinkedHashMap::with_hasher(seed.clone()),
            shrunk: LinkedHashMap::with_hasher(seed),
            whole_bytes: 0,
            shrunk_bytes: 0,
            max_slots,
            max_bytes,
            evicted: 0,
            evicted_was_used: None,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.whole.len() + self.shrunk.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.whole_bytes + self.shrunk_bytes
    }

    pub(super) fn evicted(&self) -> u64 {
        self.evicted
    }

    /// When the latest slot to be evicted had last been used, if one has gone since the last call.
    pub(super) fn take_eviction(&mut self) -> Option<Date> {
        self.evicted_was_used.take()
    }

    /// Looks at a slot, which does not count as using it.
    pub(super) fn peek(&self, key: &K) -> Option<&S> {
        self.whole.get(key).or_else(|| self.shrunk.get(key))
    }

    /// Changes a slot, which `empty` makes if there is none.
    pub(super) fn update(
        &mut self,
        key: K,
        empty: impl FnOnce() -> S,
        change: impl FnOnce(&mut S),
    ) {
        let slot = match self.whole.to_back(&key) {
            Some(slot) => {
                self.whole_bytes -= Self::weight(slot);
                slot
            }
            None => {
                let old = self.shrunk.remove(&key);
                self.shrunk_bytes -= old.as_ref().map_or(0, Self::weight);
                self.whole.entry(key).or_insert(old.unwrap_or_else(empty))
            }
        };
        change(slot);
        self.whole_bytes += Self::weight(slot);
        while self.len() > self.max_slots || self.bytes() > self.max_bytes {
            self.make_room(self.max_bytes);
        }
    }

    /// Keeps at most this share of its bytes, for now.
    pub(super) fn trim(&mut self, share: f64) {
        let bytes = (self.bytes() as f64 * share) as usize;
        while self.bytes() > bytes {
            self.make_room(bytes);
        }
        self.whole.shrink_to_fit();
        self.shrunk.shrink_to_fit();
    }

    #[inline(never)]
    fn make_room(&mut self, max_bytes: usize) {
        let can_shrink = self.whole_bytes > max_bytes / WHOLE_SHARE;
        let must_evict = self.len() > self.max_slots || !can_shrink;
        if must_evict && let Some((_, slot)) = self.shrunk.pop_front() {
            self.shrunk_bytes -= Self::weight(&slot);
            self.evict(&slot);
        } else if let Some((key, mut slot)) = self.whole.pop_front() {
            self.whole_bytes -= Self::weight(&slot);
            if must_evict {
                self.evict(&slot);
            } else {
                slot.shrink();
                self.shrunk_bytes += Self::weight(&slot);
                self.shrunk.insert(key, slot);
            }
        }
    }

    fn evict(&mut self, slot: &S) {
        self.evicted += 1;
        self.evicted_was_used = Some(slot.last_used());
    }

    fn weight(slot: &S) -> usize {
        size_of::<(K, S)>() + SLOT_OVERHEAD + slot.heap_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A slot of this many bytes, which shrinks to none.
    struct Bytes(usize);

    impl Slot for Bytes {
        fn heap_bytes(&self) -> usize {
            self.0
        }

        fn last_used(&self) -> Date {
            Date::default()
        }

        fn shrink(&mut self) {
            self.0 = 0;
        }
    }

    /// The slot's bytes, if it was there, before it is given 1,000.
    fn fill(table: &mut Table<u32, Bytes>, key: u32) -> Option<usize> {
        let mut before = 0;
        table.update(
            key,
            || Bytes(usize::MAX),
            |slot| before = std::mem::replace(&mut slot.0, 1000),
        );
        (before != usize::MAX).then_some(before)
    }

    #[test]
    fn the_least_recently_used_slot_goes_at_the_count() {
        let mut table = Table::new(2, usize::MAX, Seed::default());
        let found = [1, 2, 1, 3, 1, 2].map(|key| fill(&mut table, key).is_some());
        assert_eq!(found, [false, false, true, false, true, false]);
        assert_eq!((table.len(), table.evicted()), (2, 2));
    }

    #[test]
    fn slots_shrink_before_any_goes_and_the_latest_stay_whole() {
        let mut table = Table::new(usize::MAX, 100_000, Seed::default());
        (0..1000).for_each(|key| _ = fill(&mut table, key));
        assert_eq!((table.len(), table.evicted()), (1000, 0));
        assert_eq!(
            [0, 999].map(|key| fill(&mut table, key)),
            [Some(0), Some(1000)]
        );

        (1000..5000).for_each(|key| _ = fill(&mut table, key));
        assert!(table.evicted() > 0 && table.bytes() <= 100_000);
        assert_eq!(
            [4999, 1].map(|key| fill(&mut table, key)),
            [Some(1000), None]
        );
    }
}
