//! The one way in, which every kind of consumer shares.

use std::fmt;
use std::sync::Arc;

use antecede::transport::{Arrival, Headers, KeyedSubscription, Route, Subscription};
use antecede::{Causality, Node};
use async_nats::HeaderMap;

use crate::headers::Incoming;
use crate::sender::{Sender, route};
use crate::{Message, SYSTEM};

type KeyFunction = dyn Fn(&async_nats::Message) -> Option<String> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Receiver {
    pub(crate) subscription: KeyedSubscription<KeyFunction>,
    inbox_prefix: Arc<str>,
}

impl Receiver {
    pub(crate) fn new(sender: &Sender) -> Self {
        let subscription = Subscription::new(sender.publisher.node(), SYSTEM).into();
        Self {
            subscription,
            inbox_prefix: sender.connection.inbox_prefix.clone(),
        }
    }

    pub(crate) fn read(&self, raw: &async_nats::Message) -> Arrival {
        self.read_stored(raw, None)
    }

    /// `stored` is a stream, and the message's sequence in it.
    pub(crate) fn read_stored(
        &self,
        raw: &async_nats::Message,
        stored: Option<(&str, u64)>,
    ) -> Arrival {
        let headers = Incoming(raw.headers.as_ref());
        let mut route = route(&self.inbox_prefix, &raw.subject)
            .body(&raw.payload)
            .scheduled(headers.get("nats-scheduler").is_some());
        if let Some((stream, sequence)) = stored {
            route = route.stream_offset(stream, sequence.cast_signed());
        }
        self.subscription.read(raw, &headers, route)
    }

    pub(crate) fn hand_over(&self, raw: async_nats::Message, arrival: Arrival) -> Message {
        Message::new(raw, self.subscription.hand_over(arrival))
    }

    pub(crate) fn deliver(&self, raw: async_nats::Message) -> Message {
        let arrival = self.read(&raw);
        self.hand_over(raw, arrival)
    }
}

/// Delivers a message that was asked for singly, and so belongs to no subscription.
pub(crate) fn deliver_one(
    node: &Node,
    subject: &str,
    headers: Option<&HeaderMap>,
    payload: &[u8],
) -> Causality {
    let route = Route::new(subject).temporary(true).body(payload);
    Subscription::new(node, SYSTEM).deliver(&Incoming(headers), route)
}

impl fmt::Debug for Receiver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.subscription.fmt(f)
    }
}
