//! The one way out, which core NATS, JetStream and services share.

use std::sync::Arc;

use antecede::Publisher;
use antecede::transport::{Gate, Publication, Route};
use async_nats::HeaderMap;
use tokio::task::unconstrained;

use crate::headers::Outgoing;

#[derive(Debug)]
pub(crate) struct Connection {
    pub(crate) client: async_nats::Client,
    /// The start of this client's reply subjects.
    pub(crate) inbox_prefix: Arc<str>,
}

impl Connection {
    pub(crate) fn new(client: async_nats::Client) -> Arc<Self> {
        let inbox = client.new_inbox();
        let inbox_prefix = inbox[..inbox.rfind('.').map_or(0, |dot| dot + 1)].into();
        Arc::new(Self {
            client,
            inbox_prefix,
        })
    }
}

/// What a publish may have to wait for. Each has a gate of its own, so that a full window of
/// JetStream acks never holds up a core publish.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Queue {
    Core,
    #[cfg(feature = "jetstream")]
    JetStream,
}

#[derive(Clone, Debug)]
pub(crate) struct Sender {
    pub(crate) connection: Arc<Connection>,
    pub(crate) publisher: Publisher,
    pub(crate) gate: Gate,
    queue: Queue,
}

impl Sender {
    pub(crate) fn new(connection: Arc<Connection>, publisher: Publisher, queue: Queue) -> Self {
        // Clones of a client share their statistics, whose address so names the connection.
        let id = Arc::as_ptr(&connection.client.statistics()).addr() + queue as usize;
        Self {
            gate: Gate::new(publisher.node(), id),
            connection,
            publisher,
            queue,
        }
    }

    pub(crate) fn with_publisher(&self, publisher: Publisher) -> Self {
        if publisher.node().id() != self.publisher.node().id() {
            return Self::new(self.connection.clone(), publisher, self.queue);
        }
        Self {
            connection: self.connection.clone(),
            publisher,
            gate: self.gate.clone(),
            queue: self.queue,
        }
    }

    pub(crate) fn route<'a>(&self, subject: &'a str, body_size: usize) -> Route<'a> {
        route(&self.connection.inbox_prefix, subject).body_size(body_size)
    }

    /// Call it within the gate.
    pub(crate) fn stamp(
        &self,
        route: Route<'_>,
        headers: Option<HeaderMap>,
        body_size: usize,
    ) -> (HeaderMap, Publication) {
        let room = self
            .connection
            .client
            .max_payload()
            .saturating_sub(body_size);
        let mut headers = Outgoing {
            map: headers.unwrap_or_default(),
            room,
        };
        let publication = self.publisher.prepare(&mut headers, route);
        (headers.map, publication)
    }

    /// Stamps a message and gives it to the client, in counter order.
    pub(crate) async fn send<T, E, F: Future<Output = Result<T, E>>>(
        &self,
        route: Route<'_>,
        headers: Option<HeaderMap>,
        body_size: usize,
        enqueue: impl FnOnce(HeaderMap) -> F,
    ) -> Result<(T, Publication), E> {
        // Declared first, so that it is settled, and hooks are called, after the gate is left.
        let publication;
        let turn = self.gate.enter().await;
        let stamped;
        (stamped, publication) = self.stamp(route, headers, body_size);
        // The task yields at the gate, and with the gate held only for a full queue.
        let result = unconstrained(enqueue(stamped)).await;
        drop(turn);
        Ok((result?, publication.enqueued()))
    }
}

pub(crate) fn route<'a>(inbox_prefix: &str, subject: &'a str) -> Route<'a> {
    let is_inbox = subject.starts_with("_INBOX.") || subject.starts_with(inbox_prefix);
    Route::new(subject).temporary(is_inbox)
}
