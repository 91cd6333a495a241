//! The queues behind the in-memory broker.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Waker;

use slab::Slab;
use tokio::time::Instant;

use super::faults::Faults;

/// The headers of a message in memory.
pub type HeaderMap = BTreeMap<String, Vec<u8>>;

/// A message in flight.
#[derive(Clone, Debug)]
pub struct Packet {
    pub(super) destination: String,
    pub(super) headers: HeaderMap,
    pub(super) payload: Vec<u8>,
}

#[derive(Debug)]
pub(super) struct Exchange {
    pub(super) faults: Faults,
    pub(super) queues: Slab<Queue>,
    /// Orders the copies that fall due together.
    copies: u64,
}

#[derive(Debug, Default)]
pub(super) struct Queue {
    pub(super) pattern: String,
    pub(super) group: Option<String>,
    pub(super) packets: BTreeMap<(Instant, u64), Arc<Packet>>,
    pub(super) waker: Option<Waker>,
    /// The last copy given to it, by which a group's members take turns.
    last_copy: u64,
}

impl Queue {
    fn matches(&self, destination: &str) -> bool {
        self.pattern
            .strip_suffix('*')
            .map_or(self.pattern == destination, |prefix| {
                destination.starts_with(prefix)
            })
    }
}

impl Exchange {
    pub(super) fn new(faults: Faults) -> Self {
        Self {
            faults,
            queues: Slab::new(),
            copies: 0,
        }
    }

    pub(super) fn route(&mut self, packet: Packet) {
        let packet = Arc::new(packet);
        let matching = || {
            self.queues
                .iter()
                .filter(|(_, queue)| queue.matches(&packet.destination))
        };
        let next_in = |group| {
            matching()
                .filter(|(_, queue)| &queue.group == group)
                .min_by_key(|(_, queue)| queue.last_copy)
        };
        let targets: Vec<_> = matching()
            .filter(|(at, queue)| {
                queue.group.is_none() || next_in(&queue.group).is_some_and(|(next, _)| next == *at)
            })
            .map(|(at, _)| at)
            .collect();

        let now = Instant::now();
        for at in targets {
            let queue = &mut self.queues[at];
            for _ in 0..self.faults.copies() {
                let mut due = now + self.faults.next_delay();
                if !self.faults.reordering
                    && let Some(((last, _), _)) = queue.packets.last_key_value()
                {
                    due = due.max(*last);
                }
                self.copies += 1;
                queue.last_copy = self.copies;
                queue.packets.insert((due, self.copies), packet.clone());
            }
            if let Some(waker) = queue.waker.take() {
                waker.wake();
            }
        }
    }
}
