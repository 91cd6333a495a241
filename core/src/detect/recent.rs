//! A node's latest deliveries, for telling duplicates.

use std::collections::VecDeque;

use super::message::{Spot, SubscriptionId};
use crate::clock::{EventId, Map, Seed};

#[derive(Debug)]
pub(super) struct Recent {
    log: VecDeque<Receipt>,
    capacity: usize,
    /// How many deliveries have left the log. A delivery's number is this plus its place in it.
    evicted: u64,
    /// The number of each message's latest delivery. Most nodes never need to look, so the index is
    /// brought up to date only when one does.
    index: Map<Identity, u64>,
    /// The number of the first delivery that the index has not seen.
    indexed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Identity {
    pub(super) subscription: SubscriptionId,
    pub(super) event: EventId,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Receipt {
    pub(super) identity: Identity,
    pub(super) spot: Spot,
}

impl Recent {
    pub(super) fn new(capacity: usize, seed: Seed) -> Self {
        Self {
            log: VecDeque::new(),
            capacity,
            evicted: 0,
            index: Map::with_hasher(seed),
            indexed: 0,
        }
    }

    pub(super) fn evicted(&self) -> u64 {
        self.evicted
    }

    #[inline]
    pub(super) fn push(&mut self, receipt: Receipt) {
        if self.log.len() >= self.capacity
            && let Some(oldest) = self.log.pop_front()
        {
            let is_indexed = self.evicted < self.indexed;
            if is_indexed && self.index.get(&oldest.identity) == Some(&self.evicted) {
                self.index.remove(&oldest.identity);
            }
            self.evicted += 1;
        }
        self.log.push_back(receipt);
    }

    /// Whether the subscription has had the message before, other than through a rewind.
    pub(super) fn has(&mut self, new: Receipt) -> bool {
        let end = self.evicted + self.log.len() as u64;
        for number in self.indexed.max(self.evicted)..end {
            self.index.insert(self.numbered(number).identity, number);
        }
        self.indexed = end;
        let earlier = self
            .index
            .get(&new.identity)
            .map(|&number| self.numbered(number));
        earlier.is_some_and(|earlier| !new.spot.rewinds(earlier.spot))
    }

    fn numbered(&self, number: u64) -> Receipt {
        self.log[(number - self.evicted) as usize]
    }
}
