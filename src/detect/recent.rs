use std::collections::VecDeque;

use foldhash::HashMap;

use super::Sighting;
use crate::EventId;

/// The latest deliveries of a node, by subscription, for telling duplicates.
#[derive(Debug)]
pub(super) struct Recent {
    log: VecDeque<Delivery>,
    /// How many deliveries have left the log, which makes positions in it permanent.
    pub(super) evicted: u64,
    capacity: usize,
    /// The permanent position of each indexed delivery. Most nodes never need to look, so the
    /// index is brought up to date only when asked.
    index: HashMap<(u64, EventId), u64>,
    indexed: u64,
}

#[derive(Clone, Copy, Debug)]
struct Delivery {
    subscription: u64,
    event: EventId,
    position: Position,
}

/// Where in a log a delivery stood, on brokers that have offsets.
#[derive(Clone, Copy, Debug)]
pub(super) struct Position {
    lane: u64,
    offset: Option<i64>,
}

impl Position {
    #[inline]
    pub(super) fn of(seen: &Sighting) -> Self {
        let receipt = seen.receipt();
        Self {
            lane: receipt.lane as u64 ^ (receipt.lane >> 64) as u64,
            offset: receipt.offset,
        }
    }

    /// Whether a seek or a new assignment has taken the consumer back to or behind `earlier`.
    pub(super) fn rewinds(self, earlier: Self) -> bool {
        self.offset.is_some() && self.lane == earlier.lane && self.offset <= earlier.offset
    }
}

impl Recent {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            log: VecDeque::new(),
            evicted: 0,
            capacity,
            index: HashMap::default(),
            indexed: 0,
        }
    }

    #[inline]
    pub(super) fn push(&mut self, subscription: u64, seen: &Sighting) {
        if self.log.len() >= self.capacity
            && let Some(oldest) = self.log.pop_front()
        {
            let key = (oldest.subscription, oldest.event);
            if self.evicted < self.indexed && self.index.get(&key) == Some(&self.evicted) {
                self.index.remove(&key);
            }
            self.evicted += 1;
        }
        self.log.push_back(Delivery {
            subscription,
            event: seen.stamp().id(),
            position: Position::of(seen),
        });
    }

    pub(super) fn has(&mut self, subscription: u64, seen: &Sighting) -> bool {
        let end = self.evicted + self.log.len() as u64;
        for at in self.indexed.max(self.evicted)..end {
            let delivery = self.log[(at - self.evicted) as usize];
            self.index
                .insert((delivery.subscription, delivery.event), at);
        }
        self.indexed = end;
        let earlier = self.index.get(&(subscription, seen.stamp().id()));
        earlier.is_some_and(|at| {
            !Position::of(seen).rewinds(self.log[(at - self.evicted) as usize].position)
        })
    }
}
