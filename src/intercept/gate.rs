use std::sync::{Arc, Weak};

use tokio::sync::Mutex;

use crate::Node;

/// Keeps a node's messages in counter order on a client that may wait for room in its queue.
///
/// Stamp and enqueue while holding [`Gate::enter`], and never hold it across a confirm. A client
/// that enqueues without waiting needs only [`Publisher::send`](crate::Publisher::send).
#[derive(Clone, Debug)]
pub struct Gate(Arc<Mutex<()>>);

impl Gate {
    /// The gate of a node on one queue. `queue` is any number that identifies it, such as an
    /// address; a stalled connection then holds up no other.
    pub fn new(node: &Node, queue: usize) -> Self {
        let mut gates = node.0.gates.0.lock();
        gates.retain(|(_, gate)| gate.strong_count() > 0);
        let shared = gates
            .iter()
            .filter(|(id, _)| *id == queue)
            .find_map(|(_, gate)| gate.upgrade());
        Self(shared.unwrap_or_else(|| {
            let gate = Arc::default();
            gates.push((queue, Arc::downgrade(&gate)));
            gate
        }))
    }

    /// Waits for the caller's turn, which lasts until the result is dropped. Cancel safe.
    #[inline]
    pub async fn enter(&self) -> impl Send + '_ {
        self.0.lock().await
    }
}

/// The gates of one node that are in use.
#[derive(Default)]
pub(crate) struct Gates(parking_lot::Mutex<Vec<(usize, Weak<Mutex<()>>)>>);
