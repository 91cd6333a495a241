//! Deliveries, merged already. Returned messages are the sender's own, and stay the client's type.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Weak};

use antecede::Causality;
use lapin::BasicProperties;
pub use lapin::message::BasicReturnMessage;
use lapin::types::{DeliveryTag, MessageCount, ShortString};

use crate::Acker;
use crate::headers::Incoming;
use crate::ledger::Ledger;

/// What a [`ConsumerDelegate`](crate::ConsumerDelegate) gets; `Ok(None)` when the consumer is
/// cancelled.
pub type DeliveryResult = lapin::Result<Option<Delivery>>;

/// A [`lapin::message::Delivery`] that is merged already. It has the same fields, which can be
/// moved out as before.
#[derive(Debug)]
pub struct Delivery {
    /// The tag to acknowledge.
    pub delivery_tag: DeliveryTag,
    /// The exchange that it was published to.
    pub exchange: ShortString,
    /// Its routing key.
    pub routing_key: ShortString,
    /// Whether the broker has delivered it before.
    pub redelivered: bool,
    /// Its properties, with our headers among theirs.
    pub properties: BasicProperties,
    /// The payload.
    pub data: Vec<u8>,
    /// Settles it; this type also dereferences to it.
    pub acker: Acker,
    causality: Causality,
}

impl Delivery {
    pub(crate) fn new(
        raw: lapin::message::Delivery,
        causality: Causality,
        ledger: &Arc<Ledger>,
    ) -> Self {
        Self {
            delivery_tag: raw.delivery_tag,
            exchange: raw.exchange,
            routing_key: raw.routing_key,
            redelivered: raw.redelivered,
            properties: raw.properties,
            data: raw.data,
            acker: Acker {
                raw: raw.acker,
                tag: raw.delivery_tag,
                ledger: ledger.clone(),
            },
            causality,
        }
    }

    /// As [`lapin::message::Delivery::mock`]. It has no stamp.
    #[must_use]
    pub fn mock(
        delivery_tag: DeliveryTag,
        exchange: ShortString,
        routing_key: ShortString,
        redelivered: bool,
        data: Vec<u8>,
    ) -> Self {
        let raw =
            lapin::message::Delivery::mock(delivery_tag, exchange, routing_key, redelivered, data);
        let causality = Causality::of_stored(&Incoming(&raw.properties), raw.routing_key.as_str());
        let ledger = Ledger::new(Weak::new(), futures_util::stream::empty());
        Self::new(raw, causality, &Arc::new(ledger))
    }

    /// Its status, stamp and findings.
    pub fn causality(&self) -> &Causality {
        &self.causality
    }
}

/// As in lapin. What each node learned from its delivery is not compared.
impl PartialEq for Delivery {
    fn eq(&self, other: &Self) -> bool {
        self.acker == other.acker
            && self.delivery_tag == other.delivery_tag
            && self.exchange == other.exchange
            && self.routing_key == other.routing_key
            && self.redelivered == other.redelivered
            && self.properties == other.properties
            && self.data == other.data
    }
}

impl Deref for Delivery {
    type Target = Acker;

    fn deref(&self) -> &Acker {
        &self.acker
    }
}

impl AsRef<Causality> for Delivery {
    fn as_ref(&self) -> &Causality {
        &self.causality
    }
}

/// A [`lapin::message::BasicGetMessage`] that is merged already.
#[derive(Debug, PartialEq)]
pub struct BasicGetMessage {
    /// The delivery, to which this also dereferences.
    pub delivery: Delivery,
    /// How many messages the queue still has.
    pub message_count: MessageCount,
}

impl Deref for BasicGetMessage {
    type Target = Delivery;

    fn deref(&self) -> &Delivery {
        &self.delivery
    }
}

impl DerefMut for BasicGetMessage {
    fn deref_mut(&mut self) -> &mut Delivery {
        &mut self.delivery
    }
}

impl AsRef<Causality> for BasicGetMessage {
    fn as_ref(&self) -> &Causality {
        self.causality()
    }
}
