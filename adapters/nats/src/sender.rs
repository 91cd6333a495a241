//! The one way out, which core NATS, JetStream and services share.

use std::sync::Arc;

use antecede::Publisher;
use antecede::transport::{Gate, Publication, Route};
use async_nats::{HeaderMap, Subject};
use bytes::Bytes;

use crate::headers::Outgoing;
#[cfg(feature = "jetstream")]
use crate::limits::Limits;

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
#[derive(Clone, Debug)]
pub(crate) enum Queue {
    Core,
    #[cfg(feature = "jetstream")]
    JetStream(Arc<Limits>),
}

#[derive(Clone, Debug)]
pub(crate) struct Sender {
    pub(crate) connection: Arc<Connection>,
    pub(crate) publisher: Publisher,
    gate: Gate,
    queue: Queue,
}

impl Sender {
    pub(crate) fn new(connection: Arc<Connection>, publisher: Publisher, queue: Queue) -> Self {
        // Clones of a client share their statistics, whose address so names the connection.
        let id = Arc::as_ptr(&connection.client.statistics()).addr();
        let id = id + usize::from(!matches!(queue, Queue::Core));
        Self {
            gate: Gate::new(publisher.node(), id),
            connection,
            publisher,
            queue,
        }
    }

    pub(crate) fn with_publisher(&self, publisher: Publisher) -> Self {
        if publisher.node() != self.publisher.node() {
            return Self::new(self.connection.clone(), publisher, self.queue.clone());
        }
        Self {
            connection: self.connection.clone(),
            publisher,
            gate: self.gate.clone(),
            queue: self.queue.clone(),
        }
    }

    /// Stamps a message and gives it to the client, in counter order.
    pub(crate) async fn send<T, E, F>(
        &self,
        message: Draft,
        enqueue: impl FnOnce(Subject, HeaderMap, Bytes) -> F + Send + 'static,
    ) -> Result<(T, Publication), E>
    where
        F: Future<Output = Result<T, E>> + Send + 'static,
        T: Send + 'static,
        E: Send + 'static,
    {
        if let Some(max_size) = self.max_size(&message.subject)
            && let Some(turn) = self.gate.try_enter()
        {
            return Gate::pass(self.stamp(turn, message, max_size, enqueue)).await;
        }
        let this = self.clone();
        Gate::pass(async move {
            let turn = this.gate.enter().await;
            let max_size = this.learn_max_size(&message.subject).await;
            this.stamp(turn, message, max_size, enqueue).await
        })
        .await
    }

    /// Stamps a message now. The future gives it to the client, and then ends the turn.
    fn stamp<
        T,
        E,
        F: Future<Output = Result<T, E>>,
        G,
        Q: FnOnce(Subject, HeaderMap, Bytes) -> F,
    >(
        &self,
        turn: G,
        message: Draft,
        max_size: usize,
        enqueue: Q,
    ) -> impl Future<Output = Result<(T, Publication), E>> + use<T, E, F, G, Q> {
        let max_size = max_size.min(self.connection.client.max_payload());
        let mut headers = Outgoing {
            map: message.headers.unwrap_or_default(),
            room: max_size
                .saturating_sub(message.payload.len())
                .min(self.max_headers()),
        };
        let mut route = route(&self.connection.inbox_prefix, &message.subject);
        if message.is_reply {
            route = route.temporary(true);
        }
        let publication = self
            .publisher
            .prepare(&mut headers, route.body(&message.payload));
        // Fields drop in order, so hooks are called after the gate is left even on a cancel.
        let both = (turn, publication);
        async move {
            let result = enqueue(message.subject, headers.map, message.payload).await;
            let (turn, publication) = { both };
            drop(turn);
            Ok((result?, publication.enqueued()))
        }
    }

    /// The limit on a message to this subject, besides the server's, if it need not be asked for.
    #[cfg_attr(not(feature = "jetstream"), allow(unused_variables))]
    fn max_size(&self, subject: &str) -> Option<usize> {
        match &self.queue {
            Queue::Core => Some(usize::MAX),
            #[cfg(feature = "jetstream")]
            Queue::JetStream(limits) => limits.known(subject),
        }
    }

    #[cfg_attr(not(feature = "jetstream"), allow(unused_variables))]
    async fn learn_max_size(&self, subject: &str) -> usize {
        match &self.queue {
            Queue::Core => usize::MAX,
            #[cfg(feature = "jetstream")]
            Queue::JetStream(limits) => limits.learn(subject).await,
        }
    }

    fn max_headers(&self) -> usize {
        match self.queue {
            Queue::Core => usize::MAX,
            // A stream stores their length in 16 bits.
            #[cfg(feature = "jetstream")]
            Queue::JetStream(_) => u16::MAX.into(),
        }
    }
}

/// What is needed to stamp a message.
pub(crate) struct Draft {
    pub(crate) subject: Subject,
    pub(crate) headers: Option<HeaderMap>,
    pub(crate) payload: Bytes,
    /// Whether the subject is known to be a reply address.
    pub(crate) is_reply: bool,
}

impl Draft {
    pub(crate) fn new(subject: Subject, headers: Option<HeaderMap>, payload: Bytes) -> Self {
        Self {
            subject,
            headers,
            payload,
            is_reply: false,
        }
    }
}

pub(crate) fn route<'a>(inbox_prefix: &str, subject: &'a str) -> Route<'a> {
    let is_inbox = subject.starts_with("_INBOX.") || subject.starts_with(inbox_prefix);
    Route::new(subject).temporary(is_inbox)
}
