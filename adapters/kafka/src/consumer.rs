//! What both consumers share: the one way in, and rdkafka's `Consumer` trait.

use std::fmt;
use std::sync::OnceLock;

use antecede::Node;
use antecede::transport::{Arrival, KeyedSubscription, Route, Subscription};
use parking_lot::Mutex;
use rdkafka::consumer::{
    CommitMode, Consumer, ConsumerContext, ConsumerGroupMetadata, RebalanceProtocol,
};
use rdkafka::error::KafkaResult;
use rdkafka::groups::GroupList;
use rdkafka::message::{self as raw, Message};
use rdkafka::metadata::Metadata;
use rdkafka::util::Timeout;
use rdkafka::{Offset, TopicPartitionList};

use crate::ffi::Incoming;
use crate::offsets::{Offsets, Partition};
use crate::{BorrowedMessage, Client, Role, SYSTEM, Wrapped};

type KeyFunction = dyn Fn(&raw::BorrowedMessage<'_>) -> Option<String> + Send + Sync;

/// What wrapping adds to a consumer.
pub struct Receiver {
    subscription: KeyedSubscription<KeyFunction>,
    /// Kept only once the consumer is ordered.
    pub(crate) offsets: OnceLock<Mutex<Offsets>>,
}

impl Role for Receiver {
    fn new(node: &Node) -> Self {
        Self {
            subscription: Subscription::new(node, SYSTEM).into(),
            offsets: OnceLock::new(),
        }
    }
}

impl Receiver {
    pub(crate) fn read(&self, raw: &raw::BorrowedMessage<'_>) -> Arrival {
        let route = Route::new(raw.topic())
            .record_key(raw.key())
            .position(raw.partition(), raw.offset());
        self.subscription.read(
            raw,
            &Incoming(raw.headers()),
            route.body(raw.payload().unwrap_or_default()),
        )
    }

    pub(crate) fn hand_over<'a>(
        &self,
        raw: raw::BorrowedMessage<'a>,
        arrival: Arrival,
    ) -> BorrowedMessage<'a> {
        BorrowedMessage {
            raw,
            causality: self.subscription.hand_over(arrival),
        }
    }

    pub(crate) fn deliver<'a>(
        &self,
        raw: KafkaResult<raw::BorrowedMessage<'a>>,
    ) -> KafkaResult<BorrowedMessage<'a>> {
        let raw = raw?;
        let arrival = self.read(&raw);
        Ok(self.hand_over(raw, arrival))
    }

    /// `None` unless the consumer is ordered.
    pub(crate) fn partition<T>(
        &self,
        topic: &str,
        partition: i32,
        with: impl FnOnce(&mut Partition) -> T,
    ) -> Option<T> {
        Some(with(self.offsets.get()?.lock().partition(topic, partition)))
    }

    /// Drops what a seek makes the client deliver again. Other targets show when they arrive.
    fn sought(&self, topic: &str, partition: i32, target: Offset) {
        match target {
            Offset::Beginning => self.partition(topic, partition, |it| it.rewind(0)),
            Offset::Offset(offset) => self.partition(topic, partition, |it| it.rewind(offset)),
            _ => None,
        };
    }

    /// On an ordered consumer, a copy of the list with each position passed through `limit`.
    fn limited(
        &self,
        list: &TopicPartitionList,
        limit: fn(&mut Partition, i64) -> i64,
    ) -> KafkaResult<Option<TopicPartitionList>> {
        let Some(mut offsets) = self.offsets.get().map(Mutex::lock) else {
            return Ok(None);
        };
        let list = list.clone();
        for mut element in list.elements() {
            if let Offset::Offset(position) = element.offset() {
                let position = limit(
                    offsets.partition(element.topic(), element.partition()),
                    position,
                );
                element.set_offset(Offset::Offset(position))?;
            }
        }
        Ok(Some(list))
    }
}

impl fmt::Debug for Receiver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.subscription.fmt(f)
    }
}

impl<T: Client<Role = Receiver>> Wrapped<T> {
    antecede::__key_by! {
        ///
        /// The record key is one only if it is returned here, because replicas of one service write
        /// it concurrently by design.
        raw::BorrowedMessage<'_>, at role.subscription
    }
}

fn after(topic: &str, partition: i32, offset: i64) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::with_capacity(1);
    list.add_partition_offset(topic, partition, Offset::Offset(offset + 1))?;
    Ok(list)
}

macro_rules! forward {
    ($(fn $name:ident$(<$timeout:ident>)?($($arg:ident: $type:ty),*) $(-> $output:ty)?;)*) => {$(
        fn $name$(<$timeout: Into<Timeout>>)?(&self, $($arg: $type),*) $(-> $output)? {
            self.raw.$name($($arg),*)
        }
    )*};
}

/// Once the consumer is ordered, no position that is stored, committed or reported passes a held
/// message.
impl<T: Client<Role = Receiver> + Consumer<C>, C: ConsumerContext> Consumer<C> for Wrapped<T> {
    fn commit(&self, list: &TopicPartitionList, mode: CommitMode) -> KafkaResult<()> {
        self.raw.commit(
            self.role
                .limited(list, Partition::commit)?
                .as_ref()
                .unwrap_or(list),
            mode,
        )
    }

    fn commit_message(
        &self,
        message: &raw::BorrowedMessage<'_>,
        mode: CommitMode,
    ) -> KafkaResult<()> {
        match self.role.offsets.get() {
            Some(_) => self.commit(
                &after(message.topic(), message.partition(), message.offset())?,
                mode,
            ),
            None => self.raw.commit_message(message, mode),
        }
    }

    fn store_offsets(&self, list: &TopicPartitionList) -> KafkaResult<()> {
        self.raw.store_offsets(
            self.role
                .limited(list, Partition::commit)?
                .as_ref()
                .unwrap_or(list),
        )
    }

    fn store_offset(&self, topic: &str, partition: i32, offset: i64) -> KafkaResult<()> {
        match self.role.offsets.get() {
            Some(_) => self.store_offsets(&after(topic, partition, offset)?),
            None => self.raw.store_offset(topic, partition, offset),
        }
    }

    fn store_offset_from_message(&self, message: &raw::BorrowedMessage<'_>) -> KafkaResult<()> {
        match self.role.offsets.get() {
            Some(_) => self.store_offset(message.topic(), message.partition(), message.offset()),
            None => self.raw.store_offset_from_message(message),
        }
    }

    fn seek<W: Into<Timeout>>(
        &self,
        topic: &str,
        partition: i32,
        offset: Offset,
        timeout: W,
    ) -> KafkaResult<()> {
        self.raw
            .seek(topic, partition, offset, timeout)
            .inspect(|()| self.role.sought(topic, partition, offset))
    }

    fn seek_partitions<W: Into<Timeout>>(
        &self,
        list: TopicPartitionList,
        timeout: W,
    ) -> KafkaResult<TopicPartitionList> {
        let results = self.raw.seek_partitions(list, timeout)?;
        for moved in results
            .elements()
            .iter()
            .filter(|element| element.error().is_ok())
        {
            self.role
                .sought(moved.topic(), moved.partition(), moved.offset());
        }
        Ok(results)
    }

    fn position(&self) -> KafkaResult<TopicPartitionList> {
        let list = self.raw.position()?;
        Ok(self
            .role
            .limited(&list, |partition, position| partition.behind_held(position))?
            .unwrap_or(list))
    }

    forward! {
        fn client() -> &rdkafka::client::Client<C>;
        fn group_metadata() -> Option<ConsumerGroupMetadata>;
        fn subscribe(topics: &[&str]) -> KafkaResult<()>;
        fn unsubscribe();
        fn assign(assignment: &TopicPartitionList) -> KafkaResult<()>;
        fn unassign() -> KafkaResult<()>;
        fn incremental_assign(assignment: &TopicPartitionList) -> KafkaResult<()>;
        fn incremental_unassign(assignment: &TopicPartitionList) -> KafkaResult<()>;
        fn commit_consumer_state(mode: CommitMode) -> KafkaResult<()>;
        fn subscription() -> KafkaResult<TopicPartitionList>;
        fn assignment() -> KafkaResult<TopicPartitionList>;
        fn assignment_lost() -> bool;
        fn committed<W>(timeout: W) -> KafkaResult<TopicPartitionList>;
        fn committed_offsets<W>(list: TopicPartitionList, timeout: W)
            -> KafkaResult<TopicPartitionList>;
        fn offsets_for_timestamp<W>(timestamp: i64, timeout: W) -> KafkaResult<TopicPartitionList>;
        fn offsets_for_times<W>(timestamps: TopicPartitionList, timeout: W)
            -> KafkaResult<TopicPartitionList>;
        fn fetch_metadata<W>(topic: Option<&str>, timeout: W) -> KafkaResult<Metadata>;
        fn fetch_watermarks<W>(topic: &str, partition: i32, timeout: W) -> KafkaResult<(i64, i64)>;
        fn fetch_group_list<W>(group: Option<&str>, timeout: W) -> KafkaResult<GroupList>;
        fn pause(partitions: &TopicPartitionList) -> KafkaResult<()>;
        fn resume(partitions: &TopicPartitionList) -> KafkaResult<()>;
        fn rebalance_protocol() -> RebalanceProtocol;
    }
}
