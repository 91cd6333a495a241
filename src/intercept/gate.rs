use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::runtime::Handle;
use tokio::sync::Mutex;
use tokio::task::{JoinHandle, unconstrained};

use super::handler::Handler;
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

    /// The caller's turn, if nobody has it or waits for it.
    pub fn try_enter(&self) -> Option<impl Send + use<>> {
        self.0.clone().try_lock_owned().ok()
    }

    /// Runs work that holds a gate or waits at one. If it has to wait, it goes on in a task of its
    /// own, so that a caller who stops polling holds up nobody. Dropping the result cancels it.
    pub async fn pass<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
        let mut work = Box::pin(unconstrained(work));
        match std::future::poll_fn(|cx| Poll::Ready(work.as_mut().poll(cx))).await {
            Poll::Ready(output) => output,
            Poll::Pending => match Handle::try_current() {
                Ok(runtime) => Task(runtime.spawn(Handler::carry_over(work))).await,
                Err(_) => work.await,
            },
        }
    }
}

/// Ends with its handle.
struct Task<T>(JoinHandle<T>);

impl<T> Future for Task<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        match ready!(Pin::new(&mut self.0).poll(cx)).map_err(|error| error.try_into_panic()) {
            Ok(output) => Poll::Ready(output),
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and takes the caller with it.
            Err(Err(_)) => Poll::Pending,
        }
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}
