use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Waker;

use parking_lot::Mutex;
use slab::Slab;
use tokio::time::Instant;

use super::{Client, Faults, HeaderMap};
use crate::Node;

/// Routes messages between the clients made from it. Clones are the same broker.
///
/// It keeps whatever a subscriber has not yet read, and nothing for those who subscribe later.
#[derive(Clone, Debug)]
pub struct Broker(pub(super) Arc<Mutex<Exchange>>);

impl Broker {
    /// A broker that delivers everything once, at once and in order.
    pub fn new() -> Self {
        Self::with_faults(Faults::seeded(0))
    }

    /// A broker on a faulty network.
    pub fn with_faults(faults: Faults) -> Self {
        Self(Arc::new(Mutex::new(Exchange {
            faults,
            queues: Slab::new(),
            copies: 0,
        })))
    }

    /// Changes the network for the messages published from now on.
    pub fn set_faults(&self, faults: Faults) {
        self.0.lock().faults = faults;
    }

    /// A wrapped client for a node.
    pub fn client(&self, node: &Node) -> Client {
        Client::new(self, node)
    }

    /// Publishes as a client that is not wrapped: with exactly these headers.
    pub fn publish_raw(&self, destination: &str, headers: HeaderMap, payload: impl Into<Vec<u8>>) {
        let packet = Arc::new(Packet {
            destination: destination.to_owned(),
            headers,
            payload: payload.into(),
        });
        self.0.lock().route(&packet);
    }
}

impl Default for Broker {
    fn default() -> Self {
        Self::new()
    }
}

/// A message in flight.
#[derive(Clone, Debug)]
pub struct Packet {
    pub(super) destination: String,
    pub(super) headers: HeaderMap,
    pub(super) payload: Vec<u8>,
}

#[derive(Debug)]
pub(super) struct Exchange {
    faults: Faults,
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
    fn route(&mut self, packet: &Arc<Packet>) {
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
