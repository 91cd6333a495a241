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
    /// Its status, stamp and findings. Clone it to keep it beside a detached message.
    pub fn causality(&self) -> &Causality {
        &self.causality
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
