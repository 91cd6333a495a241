use antecede::Causality;
use async_nats::{HeaderMap, StatusCode, Subject};
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::headers::Incoming;

/// An [`async_nats::Message`] that is merged already. It has the same fields, which can be moved
/// out as before.
#[derive(Clone, Debug)]
pub struct Message {
    /// The subject that it was published to.
    pub subject: Subject,
    /// The subject to reply to.
    pub reply: Option<Subject>,
    /// The payload.
    pub payload: Bytes,
    /// The headers, ours among them.
    pub headers: Option<HeaderMap>,
    /// The status, on messages from the server.
    pub status: Option<StatusCode>,
    /// The status's description.
    pub description: Option<String>,
    /// The length on the wire.
    pub length: usize,
    causality: Causality,
}

impl Message {
    pub(crate) fn new(raw: async_nats::Message, causality: Causality) -> Self {
        let async_nats::Message {
            subject,
            reply,
            payload,
            headers,
            status,
            description,
            length,
        } = raw;
        Self {
            subject,
            reply,
            payload,
            headers,
            status,
            description,
            length,
            causality,
        }
    }

    /// Its status, stamp and findings.
    pub fn causality(&self) -> &Causality {
        &self.causality
    }

    /// The client's own message, for code that names that type.
    pub fn into_parts(self) -> (async_nats::Message, Causality) {
        let Self {
            subject,
            reply,
            payload,
            headers,
            status,
            description,
            length,
            causality,
        } = self;
        (
            async_nats::Message {
                subject,
                reply,
                payload,
                headers,
                status,
                description,
                length,
            },
            causality,
        )
    }
}

impl AsRef<Causality> for Message {
    fn as_ref(&self) -> &Causality {
        &self.causality
    }
}

/// As the client's message. Its stamp is among the headers.
impl Serialize for Message {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.clone().into_parts().0.serialize(serializer)
    }
}

/// From the client's message. It has its stamp and no findings, and no node has merged it.
impl<'de> Deserialize<'de> for Message {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = async_nats::Message::deserialize(deserializer)?;
        let causality = Causality::of_stored(&Incoming(raw.headers.as_ref()), &raw.subject);
        Ok(Self::new(raw, causality))
    }
}
