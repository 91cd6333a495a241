use std::sync::Arc;

use parking_lot::Mutex;

use super::client::Client;
use super::exchange::{Exchange, HeaderMap, Packet};
use super::faults::Faults;
use crate::node::Node;

/// Routes messages between the clients made from it. Clones are the same broker.
///
/// It keeps whatever a subscriber has not yet read, and nothing for those who subscribe later.
#[derive(Clone, Debug)]
pub struct Broker(Arc<Mutex<Exchange>>);

impl Broker {
    /// A broker that delivers everything once, at once and in order.
    pub fn new() -> Self {
        Self::with_faults(Faults::seeded(0))
    }

    /// A broker on a faulty network.
    pub fn with_faults(faults: Faults) -> Self {
        Self(Arc::new(Mutex::new(Exchange::new(faults))))
    }

    /// Changes the network for the messages published from now on.
    pub fn set_faults(&self, faults: Faults) {
        self.0.lock().faults = faults;
    }

    /// A wrapped client for a node.
    pub fn client(&self, node: &Node) -> Client {
        Client::new(self.0.clone(), node)
    }

    /// Publishes as a client that is not wrapped: with exactly these headers.
    pub fn publish_raw(&self, destination: &str, headers: HeaderMap, payload: impl Into<Vec<u8>>) {
        let packet = Packet {
            destination: destination.to_owned(),
            headers,
            payload: payload.into(),
        };
        self.0.lock().route(packet);
    }
}

impl Default for Broker {
    fn default() -> Self {
        Self::new()
    }
}
