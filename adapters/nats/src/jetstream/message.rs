//! Messages from consumers and from direct reads.

use std::ops::Deref;

use antecede::{Causality, Node};
use async_nats::datetime::DateTime;
use async_nats::jetstream::message as raw;
pub use async_nats::jetstream::message::*;
use async_nats::jetstream::stream::RawMessage;
use async_nats::{Error, HeaderMap, Subject};
use bytes::Bytes;

use crate::headers::Incoming;
use crate::receiver::deliver_one;

/// An [`async_nats::jetstream::Message`] that is merged already.
///
/// It has no `context` field, which would be a way to publish without a stamp.
#[derive(Clone, Debug)]
pub struct Message {
    /// The message itself, to which this also dereferences.
    pub message: crate::Message,
    /// Holds only the reply subject, which is all that acks and `info` read.
    raw: raw::Message,
}

impl Message {
    /// `deliver` gets the message's contents.
    pub(super) fn new(
        mut raw: raw::Message,
        deliver: impl FnOnce(async_nats::Message) -> crate::Message,
    ) -> Self {
        let shell = async_nats::Message {
            subject: Subject::from_static(""),
            reply: raw.message.reply.clone(),
            payload: Bytes::new(),
            headers: None,
            status: None,
            description: None,
            length: 0,
        };
        Self {
            message: deliver(std::mem::replace(&mut raw.message, shell)),
            raw,
        }
    }

    /// As [`async_nats::jetstream::Message::split`].
    pub fn split(mut self) -> (crate::Message, Acker) {
        self.message.reply = None;
        (self.message, self.raw.split().1)
    }

    antecede::__forward! { "async_nats::jetstream::Message" at [raw];
        async fn ack(&self) -> Result<(), Error>;
        async fn ack_with(&self, kind: AckKind) -> Result<(), Error>;
        async fn double_ack(&self) -> Result<(), Error>;
        async fn double_ack_with(&self, ack_kind: AckKind) -> Result<(), Error>;
        fn info(&self) -> Result<Info<'_>, Error>;
    }
}

impl Deref for Message {
    type Target = crate::Message;

    fn deref(&self) -> &crate::Message {
        &self.message
    }
}

impl AsRef<Causality> for Message {
    fn as_ref(&self) -> &Causality {
        self.causality()
    }
}

impl From<Message> for crate::Message {
    fn from(message: Message) -> Self {
        message.message
    }
}

/// An [`async_nats::jetstream::message::StreamMessage`] that is merged already.
#[derive(Clone, Debug)]
pub struct StreamMessage {
    /// The subject that it was published to.
    pub subject: Subject,
    /// Its place in the stream.
    pub sequence: u64,
    /// The headers, ours among them.
    pub headers: HeaderMap,
    /// The payload.
    pub payload: Bytes,
    /// When it was stored.
    pub time: DateTime,
    causality: Causality,
}

impl StreamMessage {
    pub(super) fn deliver(raw: raw::StreamMessage, node: &Node) -> Self {
        let causality = deliver_one(node, &raw.subject, Some(&raw.headers), &raw.payload);
        Self::new(raw, causality)
    }

    fn new(raw: raw::StreamMessage, causality: Causality) -> Self {
        let raw::StreamMessage {
            subject,
            sequence,
            headers,
            payload,
            time,
        } = raw;
        Self {
            subject,
            sequence,
            headers,
            payload,
            time,
            causality,
        }
    }

    /// Its status, stamp and findings.
    pub fn causality(&self) -> &Causality {
        &self.causality
    }
}

impl TryFrom<crate::Message> for StreamMessage {
    type Error = StreamMessageError;

    fn try_from(message: crate::Message) -> Result<Self, Self::Error> {
        let (raw, causality) = message.into_parts();
        Ok(Self::new(raw.try_into()?, causality))
    }
}

/// It has its stamp and no findings, and no node has merged it.
impl TryFrom<RawMessage> for StreamMessage {
    type Error = Error;

    fn try_from(message: RawMessage) -> Result<Self, Self::Error> {
        let raw = raw::StreamMessage::try_from(message)?;
        let causality = Causality::of_stored(&Incoming(Some(&raw.headers)), &raw.subject);
        Ok(Self::new(raw, causality))
    }
}

impl AsRef<Causality> for StreamMessage {
    fn as_ref(&self) -> &Causality {
        &self.causality
    }
}
