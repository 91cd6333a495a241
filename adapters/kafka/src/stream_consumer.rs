use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use antecede::ConfigError;
use antecede::transport::{Arrival, Source, Taken};
use futures_util::{Stream, StreamExt};
use parking_lot::Mutex;
use rdkafka::consumer::{
    Consumer, ConsumerContext, DefaultConsumerContext, stream_consumer as raw,
};
use rdkafka::error::KafkaResult;
use rdkafka::util::DefaultRuntime;
use rdkafka::{Message, Offset, TopicPartitionList};

use crate::consumer::Receiver;
use crate::offsets::Partition;
use crate::{BorrowedMessage, Client, Wrapped, ffi};

/// A wrapped [`rdkafka::consumer::StreamConsumer`].
pub type StreamConsumer<C = DefaultConsumerContext, R = DefaultRuntime> =
    Wrapped<raw::StreamConsumer<C, R>>;

impl<C: ConsumerContext, R> Client for raw::StreamConsumer<C, R> {
    type Role = Receiver;
}

impl<C: ConsumerContext + 'static, R> StreamConsumer<C, R> {
    /// As [`rdkafka::consumer::StreamConsumer::recv`], merged. Cancel safe.
    pub async fn recv(&self) -> KafkaResult<BorrowedMessage<'_>> {
        self.role.deliver(self.raw.recv().await)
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
        self.consumer.role.deliver(self.raw.recv().await)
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
        self.raw
            .poll_next_unpin(cx)
            .map(|raw| Some(self.consumer.role.deliver(raw?)))
    }
}

/// A message that is not yet merged.
#[derive(Debug)]
pub struct Unmerged<'a> {
    message: rdkafka::message::BorrowedMessage<'a>,
    /// Tells it from a later copy at the same offset.
    ticket: u64,
}

impl<'a, C: ConsumerContext, R: Send + Sync> Source for MessageStream<'a, C, R> {
    type Raw = Unmerged<'a>;
    type Item = KafkaResult<BorrowedMessage<'a>>;

    fn prepare_to_hold(&mut self) -> Result<(), ConfigError> {
        if !ffi::is_off(self.consumer.client(), "enable.auto.offset.store") {
            return Err(ConfigError::new(
                "this Kafka consumer cannot be ordered: it would commit the offsets of held \
                 messages; set `enable.auto.offset.store` to false, and call \
                 `store_offset_from_message` after each message",
            ));
        }
        self.consumer.role.offsets.get_or_init(Mutex::default);
        Ok(())
    }

    fn poll_take(&mut self, cx: &mut Context<'_>) -> Poll<Option<Taken<Self::Raw, Self::Item>>> {
        let receiver = &self.consumer.role;
        let taken = self.raw.poll_next_unpin(cx).map_ok(|raw| {
            let ticket =
                receiver.partition(raw.topic(), raw.partition(), |it| it.take(raw.offset()));
            Unmerged {
                message: raw,
                ticket: ticket.unwrap_or_default(),
            }
        });
        taken.map(|next| Some(Taken::from_result(next?, |raw| receiver.read(&raw.message))))
    }

    fn still_holds(&mut self, raw: &Self::Raw, arrival: &Arrival) -> bool {
        let (topic, partition) = (raw.message.topic(), raw.message.partition());
        // Rebalance callbacks are fixed when a consumer is made, so the assignment is asked.
        let is_lost =
            |assigned: TopicPartitionList| assigned.find_partition(topic, partition).is_none();
        if arrival.was_held() && self.holds(raw) && self.consumer.assignment().is_ok_and(is_lost) {
            self.consumer
                .role
                .partition(topic, partition, Partition::revoke);
        }
        self.holds(raw)
    }

    fn hand_over(
        &mut self,
        Unmerged { message: raw, .. }: Self::Raw,
        arrival: Arrival,
    ) -> Self::Item {
        self.consumer
            .role
            .partition(raw.topic(), raw.partition(), |it| {
                it.hand_over(raw.offset())
            });
        Ok(self.consumer.role.hand_over(raw, arrival))
    }

    fn give_back(&mut self, raw: Self::Raw) {
        if self.holds(&raw) {
            // If this fails, the offset stays held, and is read again after a restart.
            let _ = self.consumer.seek(
                raw.message.topic(),
                raw.message.partition(),
                Offset::Offset(raw.message.offset()),
                Duration::ZERO,
            );
        }
    }

    // Polling for the next message is what keeps a consumer in its group.
    fn keep_alive_interval(&self) -> Option<Duration> {
        None
    }

    fn keep_alive(&self, _: &Self::Raw) {}
}

impl<C: ConsumerContext, R> MessageStream<'_, C, R> {
    fn holds(
        &self,
        Unmerged {
            message: raw,
            ticket,
        }: &Unmerged<'_>,
    ) -> bool {
        self.consumer
            .role
            .partition(raw.topic(), raw.partition(), |it| {
                it.holds(raw.offset(), *ticket)
            })
            != Some(false)
    }
}

impl<C: ConsumerContext, R> fmt::Debug for MessageStream<'_, C, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MessageStream").finish_non_exhaustive()
    }
}
