//! The one way in, which streams, callbacks and `basic_get` share.

use std::fmt;
use std::sync::Arc;

use antecede::transport::{Arrival, KeyedSubscription};

use crate::Acker;
use crate::acker::Ledger;
use crate::headers::{Incoming, destination, route};
use crate::message::Delivery;

type KeyFunction = dyn Fn(&lapin::message::Delivery) -> Option<String> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Receiver {
    pub(crate) subscription: KeyedSubscription<KeyFunction>,
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) no_ack: bool,
}

impl Receiver {
    pub(crate) fn read(&self, raw: &lapin::message::Delivery) -> Arrival {
        let destination = destination(raw.exchange.as_str(), raw.routing_key.as_str());
        self.subscription.read(
            raw,
            &Incoming(&raw.properties),
            route(&destination).body(&raw.data),
        )
    }

    pub(crate) fn hand_over(&self, raw: lapin::message::Delivery, arrival: Arrival) -> Delivery {
        let lapin::message::Delivery {
            delivery_tag,
            exchange,
            routing_key,
            redelivered,
            properties,
            data,
            acker,
        } = raw;
        if !self.no_ack {
            self.ledger.enter(delivery_tag, &acker);
        }
        let acker = Acker {
            raw: acker,
            tag: delivery_tag,
            ledger: self.ledger.clone(),
        };
        let causality = self.subscription.hand_over(arrival);
        Delivery {
            delivery_tag,
            exchange,
            routing_key,
            redelivered,
            properties,
            data,
            acker,
            causality,
        }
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
