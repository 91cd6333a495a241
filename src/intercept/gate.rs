use std::sync::Arc;

use tokio::sync::Mutex;

use crate::node::Node;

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
        Self(node.gate(queue))
    }

    /// Waits for the caller's turn, which lasts until the result is dropped. Cancel safe.
    pub async fn enter(&self) -> impl Send + '_ {
        self.0.lock().await
    }
}
