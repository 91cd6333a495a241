//! A node's latest deliveries, for telling duplicates.

use std::collections::VecDeque;

use super::message::{Spot, SubscriptionId};
use super::route::BodyDigest;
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

/// A stamp in one subscription, with one payload or with any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Identity {
    subscription: SubscriptionId,
    event: EventId,
    body: Option<BodyDigest>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Receipt {
    pub(super) subscription: SubscriptionId,
    pub(super) event: EventId,
    pub(super) body: BodyDigest,
    pub(super) spot: Spot,
}

impl Receipt {
    /// As this very message, and as any that carries its stamp.
    fn identities(&self) -> [Identity; 2] {
        let Self {
            subscription,
            event,
            ..
        } = *self;
        [Some(self.body), None].map(|body| Identity {
            subscription,
            event,
            body,
        })
    }
}

/// Whether a subscription has had a message before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Novelty {
    /// It has not, or has been taken back to before it.
    New,
    Duplicate,
    /// It has had the stamp on another payload, so something on the way has copied the stamp.
    CopiedStamp,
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

    pub(super) fn push(&mut self, receipt: Receipt) {
        if self.log.len() >= self.capacity {
            self.evict_oldest();
        }
        self.log.push_back(receipt);
    }

    pub(super) fn bytes(&self) -> usize {
        self.log.capacity() * size_of::<Receipt>()
            + self.index.capacity() * size_of::<(Identity, u64)>()
    }

    /// Keeps this share of the deliveries, for now.
    pub(super) fn trim(&mut self, share: f64) {
        let count = (self.log.len() as f64 * share) as usize;
        while self.log.len() > count {
            self.evict_oldest();
        }
        self.log.shrink_to_fit();
        self.index.shrink_to_fit();
    }

    pub(super) fn novelty(&mut self, new: Receipt) -> Novelty {
        let end = self.evicted + self.log.len() as u64;
        for number in self.indexed.max(self.evicted)..end {
            self.index.extend(
                self.numbered(number)
                    .identities()
                    .map(|identity| (identity, number)),
            );
        }
        self.indexed = end;
        match new
            .identities()
            .map(|it| self.index.get(&it).map(|&number| self.numbered(number)))
        {
            [Some(same), _] if new.spot.rewinds(same.spot) => Novelty::New,
            [Some(_), _] => Novelty::Duplicate,
            [None, Some(_)] => Novelty::CopiedStamp,
            [None, None] => Novelty::New,
        }
    }

    #[inline]
    fn evict_oldest(&mut self) {
        if self.evicted < self.indexed {
            self.unindex_oldest();
        }
        self.log.pop_front();
        self.evicted += 1;
    }

    fn unindex_oldest(&mut self) {
        for identity in self.numbered(self.evicted).identities() {
            if self.index.get(&identity) == Some(&self.evicted) {
                self.index.remove(&identity);
            }
        }
    }

    fn numbered(&self, number: u64) -> Receipt {
        self.log[(number - self.evicted) as usize]
    }
}
