//! Deliveries, merged already. Returned messages are the sender's own, and stay the client's type.

use std::ops::{Deref, DerefMut};

use antecede::Causality;
use lapin::BasicProperties;
pub use lapin::message::BasicReturnMessage;
use lapin::types::{DeliveryTag, MessageCount, ShortString};

use crate::Acker;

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
    pub(crate) causality: Causality,
}

impl Delivery {
    /// Its status, stamp and findings.
    pub fn causality(&self) -> &Causality {
        &self.causality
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
#[derive(Debug)]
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
