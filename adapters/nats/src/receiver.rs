//! The one way in, which every kind of consumer shares.

use std::fmt;
use std::sync::Arc;

use antecede::transport::{Arrival, Route, Subscription};
use antecede::{Causality, Node};
use async_nats::HeaderMap;

use crate::headers::Incoming;
use crate::sender::{Sender, route};
use crate::{Message, SYSTEM};

type KeyFunction = dyn Fn(&async_nats::Message) -> Option<String> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Receiver {
    subscription: Subscription,
    inbox_prefix: Arc<str>,
    key_of: Option<Arc<KeyFunction>>,
}

impl Receiver {
    pub(crate) fn new(sender: &Sender) -> Self {
        let subscription = Subscription::new(sender.publisher.node(), SYSTEM);
        Self {
            subscription,
            inbox_prefix: sender.connection.inbox_prefix.clone(),
            key_of: None,
        }
    }

    pub(crate) fn key_by(
        &mut self,
        key_of: impl Fn(&async_nats::Message) -> Option<String> + Send + Sync + 'static,
    ) {
        self.key_of = Some(Arc::new(key_of));
    }

    #[inline]
    pub(crate) fn read(&self, raw: &async_nats::Message) -> Arrival {
        let route = route(&self.inbox_prefix, &raw.subject, raw.payload.len());
        self.subscription
            .read(&Incoming(raw.headers.as_ref()), route, || {
                self.key_of.as_ref()?(raw)
            })
    }

    #[inline]
    pub(crate) fn hand_over(&self, raw: async_nats::Message, arrival: Arrival) -> Message {
        Message::new(raw, self.subscription.hand_over(arrival))
    }

    #[inline]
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
    body_size: usize,
) -> Causality {
    let route = Route::new(subject).temporary(true).body_size(body_size);
    Subscription::new(node, SYSTEM).deliver(&Incoming(headers), route)
}

impl fmt::Debug for Receiver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.subscription.fmt(f)
    }
}
