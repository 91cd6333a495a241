use std::fmt;
use std::sync::Arc;

use antecede::Node;
use rdkafka::consumer::{ConsumerContext, DefaultConsumerContext, base_consumer as raw};
use rdkafka::error::KafkaResult;
use rdkafka::util::Timeout;

use crate::consumer::Receiver;
use crate::{BorrowedMessage, Client, Wrapped};

/// A wrapped [`rdkafka::consumer::BaseConsumer`].
pub type BaseConsumer<C = DefaultConsumerContext> = Wrapped<raw::BaseConsumer<C>>;

impl<C: ConsumerContext> Client for raw::BaseConsumer<C> {
    type Role = Receiver;

    fn role(&self, node: &Node) -> Receiver {
        Receiver::new(node)
    }
}

impl<C: ConsumerContext> BaseConsumer<C> {
    /// As [`rdkafka::consumer::BaseConsumer::poll`], merged.
    pub fn poll<T: Into<Timeout>>(&self, timeout: T) -> Option<KafkaResult<BorrowedMessage<'_>>> {
        self.raw.poll(timeout).map(|raw| self.role.deliver(raw))
    }

    /// As [`rdkafka::consumer::BaseConsumer::iter`], merged.
    pub fn iter(&self) -> Iter<'_, C> {
        Iter {
            raw: self.raw.iter(),
            receiver: &self.role,
        }
    }

    /// As [`rdkafka::consumer::BaseConsumer::split_partition_queue`].
    pub fn split_partition_queue(
        self: &Arc<Self>,
        topic: &str,
        partition: i32,
    ) -> Option<PartitionQueue<C>> {
        Some(PartitionQueue {
            raw: self.raw.split_partition_queue(topic, partition)?,
            consumer: self.clone(),
        })
    }

    /// As [`rdkafka::consumer::BaseConsumer::set_nonempty_callback`].
    pub fn set_nonempty_callback<F: Fn() + Send + Sync + 'static>(&mut self, f: F) {
        Arc::get_mut(&mut self.raw)
            .expect("only partition queues share it, and they also share `self`")
            .set_nonempty_callback(f);
    }

    antecede::__forward! { "rdkafka::consumer::BaseConsumer" at [raw];
        fn close_queue(&self) -> KafkaResult<()>;
        fn closed(&self) -> bool;
    }
}

/// The messages of a [`BaseConsumer`], each merged as it is yielded.
pub struct Iter<'a, C: ConsumerContext> {
    raw: raw::Iter<'a, C>,
    receiver: &'a Receiver,
}

impl<'a, C: ConsumerContext> Iterator for Iter<'a, C> {
    type Item = KafkaResult<BorrowedMessage<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.raw.next().map(|raw| self.receiver.deliver(raw))
    }
}

impl<'a, C: ConsumerContext> IntoIterator for &'a BaseConsumer<C> {
    type Item = KafkaResult<BorrowedMessage<'a>>;
    type IntoIter = Iter<'a, C>;

    fn into_iter(self) -> Iter<'a, C> {
        self.iter()
    }
}

impl<C: ConsumerContext> fmt::Debug for Iter<'_, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iter").finish_non_exhaustive()
    }
}

/// Wraps [`rdkafka::consumer::base_consumer::PartitionQueue`].
pub struct PartitionQueue<C: ConsumerContext> {
    raw: raw::PartitionQueue<C>,
    consumer: Arc<BaseConsumer<C>>,
}

impl<C: ConsumerContext> PartitionQueue<C> {
    /// As [`rdkafka::consumer::base_consumer::PartitionQueue::poll`], merged.
    pub fn poll<T: Into<Timeout>>(&self, timeout: T) -> Option<KafkaResult<BorrowedMessage<'_>>> {
        self.raw
            .poll(timeout)
            .map(|raw| self.consumer.role.deliver(raw))
    }

    antecede::__forward! { "rdkafka::consumer::base_consumer::PartitionQueue" at [raw];
        fn set_nonempty_callback[F: Fn() + Send + Sync + 'static](&mut self, f: F);
    }
}

impl<C: ConsumerContext> fmt::Debug for PartitionQueue<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PartitionQueue").finish_non_exhaustive()
    }
}
