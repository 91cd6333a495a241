//! Pull, push and ordered consumers.

mod messages;
pub mod pull;
pub mod push;

use async_nats::jetstream::consumer as raw;
pub use async_nats::jetstream::consumer::*;
use async_nats::jetstream::context::ConsumerInfoError;

use self::messages::Feed;
pub use self::messages::Messages;
use crate::sender::Sender;

/// A pull consumer.
pub type PullConsumer = Consumer<pull::Config>;
/// A push consumer.
pub type PushConsumer = Consumer<push::Config>;
/// An ordered pull consumer.
pub type OrderedPullConsumer = Consumer<pull::OrderedConfig>;
/// An ordered push consumer.
pub type OrderedPushConsumer = Consumer<push::OrderedConfig>;

/// An [`async_nats::jetstream::consumer::Consumer`] that merges what it delivers. All its batches
/// are one subscription, so a redelivery in a later batch is a `duplicate`.
#[derive(Clone, Debug)]
pub struct Consumer<T: IntoConsumerConfig> {
    raw: raw::Consumer<T>,
    feed: Feed,
}

impl<T: IntoConsumerConfig> Consumer<T> {
    pub(super) fn new(raw: raw::Consumer<T>, sender: &Sender) -> Self {
        Self {
            feed: Feed::new(sender, &raw.cached_info().config),
            raw,
        }
    }

    /// The consumer itself. What is read through it is not merged.
    pub fn raw(&self) -> &raw::Consumer<T> {
        &self.raw
    }

    antecede::__key_by!(async_nats::Message, at feed.receiver.subscription);

    antecede::__forward! { "async_nats::jetstream::consumer::Consumer" at [raw];
        async fn info(&mut self) -> Result<&Info, ConsumerInfoError>;
        async fn get_info(&self) -> Result<Info, ConsumerInfoError>;
        fn cached_info(&self) -> &Info;
        #[cfg(feature = "server_2_14")]
        async fn reset(&mut self, seq: Option<u64>)
            -> Result<super::stream::ConsumerResetResponse, super::stream::ConsumerResetError>;
    }
}
