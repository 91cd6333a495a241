//! Push consumers.

use async_nats::jetstream::consumer::push as raw;
pub use async_nats::jetstream::consumer::push::*;

use super::{Consumer, StreamError};

/// The messages of a push consumer.
pub type Messages = super::Messages<raw::Messages>;
/// The messages of an ordered push consumer.
pub type Ordered = super::Messages<raw::Ordered>;

impl Consumer<Config> {
    /// The consumer's messages, each merged as it is yielded.
    pub async fn messages(&self) -> Result<Messages, StreamError> {
        Ok(self.feed.messages(self.raw.messages().await?))
    }
}

impl Consumer<OrderedConfig> {
    /// The consumer's messages, each merged as it is yielded.
    pub async fn messages(self) -> Result<Ordered, StreamError> {
        Ok(self.feed.messages(self.raw.messages().await?))
    }
}
