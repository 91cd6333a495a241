//! The node's own latest writes on each key, whether or not they have been sent yet.

use smallvec::SmallVec;
use twox_hash::XxHash3_64;

use crate::clock::{Map, Seed};

/// With more handlers than this at work on one key, the oldest is not known to have written it.
const MAX_UNREAD: usize = 64;

/// Those of one key that no later handler of this node has read, oldest first.
pub(super) type Unread = SmallVec<[OwnWrite; 1]>;

#[derive(Clone, Copy, Debug)]
pub(super) struct OwnWrite {
    pub(super) counter: u64,
    /// The counter of the delivery whose handler made it, or zero.
    pub(super) handler: u64,
}

/// Keeps the keys that were written last. When the newer half is full, the older half goes.
#[derive(Debug)]
pub(super) struct OwnWrites {
    newer: Map<u64, Unread>,
    older: Map<u64, Unread>,
    half: usize,
}

impl OwnWrites {
    pub(super) fn new(max_keys: usize, seed: Seed) -> Self {
        Self {
            newer: Map::with_hasher(seed.clone()),
            older: Map::with_hasher(seed),
            half: max_keys.div_ceil(2),
        }
    }

    pub(super) fn bytes(&self) -> usize {
        (self.newer.capacity() + self.older.capacity()) * size_of::<(u64, Unread)>()
    }

    /// Drops the older half, and makes the newer half the older.
    pub(super) fn age(&mut self) {
        let empty = Map::with_hasher(self.newer.hasher().clone());
        self.older = std::mem::replace(&mut self.newer, empty);
    }

    /// The list of a key, with room for one more.
    pub(super) fn of(&mut self, key: &[u8]) -> &mut Unread {
        if self.newer.len() >= self.half {
            self.older.clear();
            std::mem::swap(&mut self.newer, &mut self.older);
        }
        let digest = XxHash3_64::oneshot(key);
        let from_older = || self.older.remove(&digest).unwrap_or_default();
        let unread = self.newer.entry(digest).or_insert_with(from_older);
        if unread.len() >= MAX_UNREAD {
            unread.remove(0);
        }
        unread
    }
}
