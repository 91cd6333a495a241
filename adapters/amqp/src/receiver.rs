//! The one way in, which streams, callbacks and `basic_get` share.

use std::fmt;
use std::sync::Arc;

use antecede::transport::{Arrival, KeyedSubscription};
use lapin::types::ShortString;

use crate::headers::{Incoming, destination, route, stream_offset};
use crate::ledger::Ledger;
use crate::message::Delivery;

type KeyFunction = dyn Fn(&lapin::message::Delivery) -> Option<String> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Receiver {
    pub(crate) subscription: KeyedSubscription<KeyFunction>,
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) queue: ShortString,
    pub(crate) no_ack: bool,
}

impl Receiver {
    pub(crate) fn read(&self, raw: &lapin::message::Delivery) -> Arrival {
        let destination = destination(raw.exchange.as_str(), raw.routing_key.as_str());
        let mut route = route(&destination).body(&raw.data);
        if let Some(offset) = stream_offset(&raw.properties) {
            route = route.stream_offset(self.queue.as_str(), offset);
        }
        self.subscription
            .read(raw, &Incoming(&raw.properties), route)
    }

    pub(crate) fn hand_over(&self, raw: lapin::message::Delivery, arrival: Arrival) -> Delivery {
        if !self.no_ack {
            self.ledger.hand_over(raw.delivery_tag, &raw.acker);
        }
        Delivery::new(raw, self.subscription.hand_over(arrival), &self.ledger)
    }

    pub(crate) fn deliver(&self, raw: lapin::message::Delivery) -> Delivery {
        let arrival = self.read(&raw);
        self.hand_over(raw, arrival)
    }
}

impl fmt::Debug for Receiver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.subscription.fmt(f)
    }
}
