use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use antecede_core::detect::Route;
use futures_core::Stream;
use parking_lot::Mutex;
use tokio::time::{Instant, Sleep};

use super::exchange::{Exchange, HeaderMap, Packet, Queue};
use crate::error::ConfigError;
use crate::intercept::{Arrival, Causality, KeyedSubscription, Publisher, Stamping, Subscription};
use crate::node::Node;
use crate::order::{Source, Taken};

const SYSTEM: &str = "memory";

/// A node's connection to a [`Broker`](crate::memory::Broker). [`Stamping`] adds keys, a basis and
/// scopes.
#[derive(Clone, Debug)]
pub struct Client {
    exchange: Arc<Mutex<Exchange>>,
    publisher: Publisher,
}

impl Client {
    pub(super) fn new(exchange: Arc<Mutex<Exchange>>, node: &Node) -> Self {
        Self {
            exchange,
            publisher: Publisher::new(node, SYSTEM),
        }
    }

    /// Publishes a stamped message.
    pub fn publish(&self, destination: &str, payload: impl Into<Vec<u8>>) {
        self.publish_with_headers(destination, HeaderMap::new(), payload);
    }

    /// Publishes a stamped message with headers of the application's own.
    pub fn publish_with_headers(
        &self,
        destination: &str,
        headers: HeaderMap,
        payload: impl Into<Vec<u8>>,
    ) {
        let payload = payload.into();
        self.publisher.send(
            headers,
            Route::new(destination).body(&payload),
            |headers, publication| {
                let destination = destination.to_owned();
                self.exchange.lock().route(Packet {
                    destination,
                    headers,
                    payload: payload.clone(),
                });
                publication.sent();
            },
        );
    }

    /// Subscribes to a destination, or with a final `*` to all that start alike.
    pub fn subscribe(&self, pattern: &str) -> Subscriber {
        self.open(pattern, None)
    }

    /// Subscribes as one of a group, whose members get the messages in turn.
    pub fn queue_subscribe(&self, pattern: &str, group: &str) -> Subscriber {
        self.open(pattern, Some(group.to_owned()))
    }

    fn open(&self, pattern: &str, group: Option<String>) -> Subscriber {
        let mut queue = Queue::default();
        (queue.pattern, queue.group) = (pattern.to_owned(), group);
        Subscriber {
            exchange: self.exchange.clone(),
            subscription: Subscription::new(self.publisher.node(), SYSTEM).into(),
            queue: self.exchange.lock().queues.insert(queue),
            timer: None,
        }
    }
}

impl Stamping for Client {
    fn publisher(&self) -> &Publisher {
        &self.publisher
    }

    fn with_publisher(&self, publisher: Publisher) -> Self {
        Self {
            exchange: self.exchange.clone(),
            publisher,
        }
    }
}

/// A delivery, merged already.
#[derive(Clone, Debug)]
pub struct Message {
    /// Where it was published.
    pub destination: String,
    /// Its headers, ours among them.
    pub headers: HeaderMap,
    /// Its payload.
    pub payload: Vec<u8>,
    causality: Causality,
}

impl Message {
    /// Its status, stamp and findings.
    pub fn causality(&self) -> &Causality {
        &self.causality
    }
}

impl AsRef<Causality> for Message {
    fn as_ref(&self) -> &Causality {
        &self.causality
    }
}

type KeyFunction = dyn Fn(&Packet) -> Option<String> + Send + Sync;

/// A stream of deliveries, which never ends. Dropping it unsubscribes.
pub struct Subscriber {
    exchange: Arc<Mutex<Exchange>>,
    subscription: KeyedSubscription<KeyFunction>,
    queue: usize,
    timer: Option<Pin<Box<Sleep>>>,
}

impl Subscriber {
    /// Names the key, from destination and payload, of messages whose publisher named none.
    #[must_use]
    pub fn key_by(
        mut self,
        key_of: impl Fn(&str, &[u8]) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.subscription.key_by(Arc::new(move |it: &Packet| {
            key_of(&it.destination, &it.payload)
        }));
        self
    }

    fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<(Arc<Packet>, Arrival)> {
        let packet = ready!(self.poll_packet(cx));
        let route = Route::new(&packet.destination).body(&packet.payload);
        let arrival = self.subscription.read(&*packet, &packet.headers, route);
        Poll::Ready((packet, arrival))
    }

    fn poll_packet(&mut self, cx: &mut Context<'_>) -> Poll<Arc<Packet>> {
        let mut exchange = self.exchange.lock();
        let queue = &mut exchange.queues[self.queue];
        if let Some(first) = queue.packets.first_entry() {
            let (due, _) = *first.key();
            if due <= Instant::now() {
                return Poll::Ready(first.remove());
            }
            let timer = self
                .timer
                .get_or_insert_with(|| Box::pin(tokio::time::sleep_until(due)));
            timer.as_mut().reset(due);
            if timer.as_mut().poll(cx).is_ready() {
                return Poll::Ready(first.remove());
            }
        }
        queue.waker = Some(cx.waker().clone());
        Poll::Pending
    }

    fn deliver(&self, packet: Arc<Packet>, arrival: Arrival) -> Message {
        let Packet {
            destination,
            headers,
            payload,
        } = Arc::unwrap_or_clone(packet);
        Message {
            destination,
            headers,
            payload,
            causality: self.subscription.hand_over(arrival),
        }
    }
}

impl Stream for Subscriber {
    type Item = Message;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Message>> {
        self.poll_read(cx)
            .map(|(packet, arrival)| Some(self.deliver(packet, arrival)))
    }
}

impl Source for Subscriber {
    type Raw = Arc<Packet>;
    type Item = Message;

    fn poll_take(&mut self, cx: &mut Context<'_>) -> Poll<Option<Taken<Self::Raw, Message>>> {
        self.poll_read(cx)
            .map(|(packet, arrival)| Some(Taken::Message(packet, arrival)))
    }

    fn hand_over(&mut self, packet: Self::Raw, arrival: Arrival) -> Message {
        self.deliver(packet, arrival)
    }

    // This broker has no acks, so it neither takes a message back nor delivers it again.
    fn prepare_to_hold(&mut self) -> Result<(), ConfigError> {
        Ok(())
    }

    fn still_holds(&mut self, _: &Self::Raw, _: &Arrival) -> bool {
        true
    }

    fn give_back(&mut self, _: Self::Raw) {}

    fn pause_behind(&mut self, _: &Self::Raw) -> bool {
        true
    }

    fn keep_alive_interval(&self) -> Option<Duration> {
        None
    }

    fn keep_alive(&self, _: &Self::Raw) {}
}

impl Drop for Subscriber {
    fn drop(&mut self) {
        self.exchange.lock().queues.remove(self.queue);
    }
}

impl fmt::Debug for Subscriber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscriber")
            .field("subscription", &self.subscription)
            .finish_non_exhaustive()
    }
}
