use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use antecede::transport::{Arrival, Claim, Source, Taken};
use antecede::{ConfigError, Node};
use futures_util::{Stream, StreamExt};
use rdkafka::consumer::{
    Consumer, ConsumerContext, DefaultConsumerContext, stream_consumer as raw,
};
use rdkafka::error::KafkaResult;
use rdkafka::util::DefaultRuntime;

use crate::consumer::Receiver;
use crate::holdings::Holdings;
use crate::offsets::place;
use crate::{BorrowedMessage, Client, Wrapped, ffi};

/// A wrapped [`rdkafka::consumer::StreamConsumer`].
pub type StreamConsumer<C = DefaultConsumerContext, R = DefaultRuntime> =
    Wrapped<raw::StreamConsumer<C, R>>;

impl<C: ConsumerContext, R> Client for raw::StreamConsumer<C, R> {
    type Role = Receiver;

    fn role(&self, node: &Node) -> Receiver {
        Receiver::new(node)
    }
}

impl<C: ConsumerContext + 'static, R> StreamConsumer<C, R> {
    /// As [`rdkafka::consumer::StreamConsumer::recv`], merged. Cancel safe.
    pub async fn recv(&self) -> KafkaResult<BorrowedMessage<'_>> {
        self.stream().recv().await
    }

    /// As [`rdkafka::consumer::StreamConsumer::stream`]. It is also a source for
    /// [`Ordered`](antecede::Ordered).
    pub fn stream(&self) -> MessageStream<'_, C, R> {
        MessageStream {
            raw: self.raw.stream(),
            consumer: self,
        }
    }

    /// As [`rdkafka::consumer::StreamConsumer::split_partition_queue`].
    pub fn split_partition_queue(
        self: &Arc<Self>,
        topic: &str,
        partition: i32,
    ) -> Option<StreamPartitionQueue<C, R>> {
        Some(StreamPartitionQueue {
            raw: self.raw.split_partition_queue(topic, partition)?,
            consumer: self.clone(),
        })
    }
}

/// Wraps [`rdkafka::consumer::stream_consumer::StreamPartitionQueue`].
pub struct StreamPartitionQueue<C: ConsumerContext, R = DefaultRuntime> {
    raw: raw::StreamPartitionQueue<C, R>,
    consumer: Arc<StreamConsumer<C, R>>,
}

impl<C: ConsumerContext, R> StreamPartitionQueue<C, R> {
    /// The partition's next message, merged. Cancel safe.
    pub async fn recv(&self) -> KafkaResult<BorrowedMessage<'_>> {
        self.stream().recv().await
    }

    /// The partition's messages.
    pub fn stream(&self) -> MessageStream<'_, C, R> {
        MessageStream {
            raw: self.raw.stream(),
            consumer: &self.consumer,
        }
    }
}

impl<C: ConsumerContext, R> fmt::Debug for StreamPartitionQueue<C, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StreamPartitionQueue")
            .finish_non_exhaustive()
    }
}

/// An [`rdkafka::consumer::MessageStream`] that merges each message as it yields it.
pub struct MessageStream<'a, C: ConsumerContext, R = DefaultRuntime> {
    raw: raw::MessageStream<'a, C>,
    consumer: &'a StreamConsumer<C, R>,
}

impl<'a, C: ConsumerContext, R> Stream for MessageStream<'a, C, R> {
    type Item = KafkaResult<BorrowedMessage<'a>>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        while let Some(next) = ready!(self.raw.poll_next_unpin(cx)) {
            let holdings = self.consumer.role.holdings.get();
            let Some((holdings, message)) = holdings.zip(next.as_ref().ok()) else {
                return Poll::Ready(Some(self.consumer.role.deliver(next)));
            };
            // An ordered stream may have left messages behind, so commits still need an account.
            if let Some(claim) = holdings.take(self.consumer.raw(), message)? {
                holdings.hand_over(self.consumer.raw(), message, claim);
                return Poll::Ready(Some(self.consumer.role.deliver(next)));
            }
        }
        Poll::Ready(None)
    }
}

/// A message that is not yet merged.
#[derive(Debug)]
pub struct Unmerged<'a> {
    message: rdkafka::message::BorrowedMessage<'a>,
    /// `None` if the application has had it already.
    claim: Option<Claim>,
}

impl<'a, C: ConsumerContext, R: Send + Sync> Source for MessageStream<'a, C, R> {
    type Raw = Unmerged<'a>;
    type Item = KafkaResult<BorrowedMessage<'a>>;

    fn prepare_to_hold(&mut self) -> Result<(), ConfigError> {
        let setting = |name| ffi::setting(self.consumer.client(), name);
        if setting(c"enable.auto.offset.store").is_none_or(|value| value != "false") {
            return Err(ConfigError::new(
                "this Kafka consumer cannot be ordered: it would commit the offsets of held \
                 messages; set `enable.auto.offset.store` to false, and call \
                 `store_offset_from_message` after each message",
            ));
        }
        let holdings = &self.consumer.role.holdings;
        holdings.get_or_init(|| Holdings::new(setting(c"group.id").unwrap_or_default()));
        Ok(())
    }

    fn poll_take(&mut self, cx: &mut Context<'_>) -> Poll<Option<Taken<Self::Raw, Self::Item>>> {
        let next = ready!(self.raw.poll_next_unpin(cx));
        let take = |message| {
            let claim = match self.consumer.role.holdings.get() {
                Some(holdings) => holdings.take(self.consumer.raw(), &message)?,
                None => None,
            };
            Ok(Unmerged { message, claim })
        };
        let read = |raw: &Unmerged<'_>| {
            let mut arrival = self.consumer.role.read(&raw.message);
            if raw.claim.is_none() {
                arrival.mark_finished();
            }
            arrival
        };
        Poll::Ready(next.map(|next| Taken::from_result(next.and_then(take), read)))
    }

    fn still_holds(&mut self, raw: &Self::Raw, arrival: &Arrival) -> bool {
        self.custody_of(raw).is_none_or(|(holdings, claim)| {
            holdings.may_hand_over(self.consumer.raw(), &raw.message, claim, arrival.was_held())
        })
    }

    fn hand_over(&mut self, raw: Self::Raw, arrival: Arrival) -> Self::Item {
        if let Some((holdings, claim)) = self.custody_of(&raw) {
            holdings.hand_over(self.consumer.raw(), &raw.message, claim);
        }
        Ok(self.consumer.role.hand_over(raw.message, arrival))
    }

    fn give_back(&mut self, raw: Self::Raw) {
        if let Some((holdings, claim)) = self.custody_of(&raw) {
            holdings.give_back(self.consumer.raw(), &raw.message, claim);
        }
    }

    // The other partitions have the causes, so the consumer must still be polled.
    fn pause_behind(&mut self, raw: &Self::Raw) -> bool {
        if let Some((holdings, _)) = self.custody_of(raw) {
            let (.., offset) = place(&raw.message);
            holdings.pause(self.consumer.raw(), &raw.message, offset + 1);
        }
        false
    }

    // Polling for the next message is what keeps a consumer in its group.
    fn keep_alive_interval(&self) -> Option<Duration> {
        None
    }

    fn keep_alive(&self, _: &Self::Raw) {}
}

impl<'a, C: ConsumerContext, R> MessageStream<'a, C, R> {
    async fn recv(mut self) -> KafkaResult<BorrowedMessage<'a>> {
        self.next().await.expect("rdkafka's streams never end")
    }

    fn custody_of(&self, raw: &Unmerged<'_>) -> Option<(&'a Holdings, Claim)> {
        Some((self.consumer.role.holdings.get()?, raw.claim?))
    }
}

impl<C: ConsumerContext, R> fmt::Debug for MessageStream<'_, C, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MessageStream").finish_non_exhaustive()
    }
}
