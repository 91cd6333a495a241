use std::ops::Deref;

use antecede::Causality;
use rdkafka::message as raw;

/// An [`rdkafka::message::BorrowedMessage`] that is merged already, and still not copied.
///
/// It dereferences to that type, so `commit_message` and `store_offset_from_message` take it.
#[derive(Debug)]
pub struct BorrowedMessage<'a> {
    pub(crate) raw: raw::BorrowedMessage<'a>,
    pub(crate) causality: Causality,
}

impl BorrowedMessage<'_> {
    /// Its status, stamp and findings.
    pub fn causality(&self) -> &Causality {
        &self.causality
    }

    /// A copy that can go to another task. The client's own `detach` leaves the causality behind.
    pub fn detach_with_causality(&self) -> OwnedMessage {
        OwnedMessage {
            raw: self.raw.detach(),
            causality: self.causality.clone(),
        }
    }
}

impl<'a> Deref for BorrowedMessage<'a> {
    type Target = raw::BorrowedMessage<'a>;

    fn deref(&self) -> &Self::Target {
        &self.raw
    }
}

impl AsRef<Causality> for BorrowedMessage<'_> {
    fn as_ref(&self) -> &Causality {
        &self.causality
    }
}

/// An [`rdkafka::message::OwnedMessage`] with what its delivery showed. It dereferences to that
/// type.
#[derive(Clone, Debug)]
pub struct OwnedMessage {
    pub(crate) raw: raw::OwnedMessage,
    causality: Causality,
}

impl OwnedMessage {
    /// Its status, stamp and findings.
    pub fn causality(&self) -> &Causality {
        &self.causality
    }

    /// The client's own message, for code that names that type.
    pub fn into_parts(self) -> (raw::OwnedMessage, Causality) {
        (self.raw, self.causality)
    }
}

impl Deref for OwnedMessage {
    type Target = raw::OwnedMessage;

    fn deref(&self) -> &Self::Target {
        &self.raw
    }
}

impl AsRef<Causality> for OwnedMessage {
    fn as_ref(&self) -> &Causality {
        &self.causality
    }
}
