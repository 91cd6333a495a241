//! What both consumers share: the one way in, and rdkafka's `Consumer` trait.

use std::fmt;
use std::sync::{Arc, OnceLock};

use antecede::Node;
use antecede::transport::{Arrival, KeyedSubscription, Partition, Route, Subscription};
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
use crate::holdings::Holdings;
use crate::offsets::{at, changed, number, place};
use crate::{BorrowedMessage, Client, Role, SYSTEM, Wrapped, marks};

type KeyFunction = dyn Fn(&raw::BorrowedMessage<'_>) -> Option<String> + Send + Sync;

/// What wrapping adds to a consumer.
pub struct Receiver {
    subscription: KeyedSubscription<KeyFunction>,
    /// Kept only once the consumer is ordered.
    pub(crate) holdings: OnceLock<Arc<Holdings>>,
}

impl Role for Receiver {}

impl Receiver {
    pub(crate) fn new(node: &Node) -> Self {
        Self {
            subscription: Subscription::new(node, SYSTEM).into(),
            holdings: OnceLock::new(),
        }
    }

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

    /// What to commit for a list of positions.
    fn at_positions(&self, list: &TopicPartitionList) -> KafkaResult<TopicPartitionList> {
        let Some(holdings) = self.holdings.get() else {
            return Ok(list.clone());
        };
        changed(list, |asked| {
            let position = marks::read_position(asked.metadata(), number(asked.offset())?);
            let commit = holdings.with(asked.topic(), asked.partition(), |it| it.commit(position));
            Some((commit.position, marks::own(asked.metadata()).to_owned()))
        })
    }

    /// What to commit for a message. `None` unless the consumer is ordered.
    fn after(&self, (topic, partition, offset): (&str, i32, u64)) -> Option<TopicPartitionList> {
        let holdings = self.holdings.get()?;
        let commit = holdings.with(topic, partition, |it| it.commit_message(offset));
        let mut list = TopicPartitionList::with_capacity(1);
        list.add_partition_offset(topic, partition, at(commit.position))
            .ok()?;
        Some(list)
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
        self.raw.commit(&self.role.at_positions(list)?, mode)
    }

    fn commit_message(
        &self,
        message: &raw::BorrowedMessage<'_>,
        mode: CommitMode,
    ) -> KafkaResult<()> {
        match self.role.after(place(message)) {
            Some(list) => self.raw.commit(&list, mode),
            None => self.raw.commit_message(message, mode),
        }
    }

    fn store_offsets(&self, list: &TopicPartitionList) -> KafkaResult<()> {
        self.raw.store_offsets(&self.role.at_positions(list)?)
    }

    fn store_offset(&self, topic: &str, partition: i32, offset: i64) -> KafkaResult<()> {
        let after = |offset| self.role.after((topic, partition, offset));
        match offset.try_into().ok().and_then(after) {
            Some(list) => self.raw.store_offsets(&list),
            None => self.raw.store_offset(topic, partition, offset),
        }
    }

    fn store_offset_from_message(&self, message: &raw::BorrowedMessage<'_>) -> KafkaResult<()> {
        match self.role.after(place(message)) {
            Some(list) => self.raw.store_offsets(&list),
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
        self.raw.seek(topic, partition, offset, timeout)?;
        if let Some(holdings) = self.role.holdings.get() {
            holdings.sought(self.raw(), topic, partition, offset);
        }
        Ok(())
    }

    fn seek_partitions<W: Into<Timeout>>(
        &self,
        list: TopicPartitionList,
        timeout: W,
    ) -> KafkaResult<TopicPartitionList> {
        let results = self.raw.seek_partitions(list, timeout)?;
        if let Some(holdings) = self.role.holdings.get() {
            for moved in results.elements().iter().filter(|it| it.error().is_ok()) {
                holdings.sought(self.raw(), moved.topic(), moved.partition(), moved.offset());
            }
        }
        Ok(results)
    }

    fn position(&self) -> KafkaResult<TopicPartitionList> {
        let list = self.raw.position()?;
        let Some(holdings) = self.role.holdings.get() else {
            return Ok(list);
        };
        changed(&list, |read| {
            let limit = |it: &mut Partition| it.position(number(read.offset()));
            let position = holdings.with(read.topic(), read.partition(), limit)?;
            Some((position.offset, marks::write_position(position)))
        })
    }

    fn pause(&self, partitions: &TopicPartitionList) -> KafkaResult<()> {
        if let Some(holdings) = self.role.holdings.get() {
            holdings.leave_paused(partitions);
        }
        self.raw.pause(partitions)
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
        fn resume(partitions: &TopicPartitionList) -> KafkaResult<()>;
        fn rebalance_protocol() -> RebalanceProtocol;
    }
}
