//! What a producer's transaction and an ordered consumer tell each other.
//!
//! rdkafka gives the producer only the names of the group and its partitions, so the two meet in
//! a register of the process.

use std::collections::BTreeMap;
use std::sync::Weak;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use antecede::transport::{Commit, Position};
use parking_lot::Mutex;
use rdkafka::TopicPartitionList;
use rdkafka::consumer::{Consumer, ConsumerContext, ConsumerGroupMetadata};
use rdkafka::error::KafkaResult;
use rdkafka::message::BorrowedMessage;

use crate::offsets::{changed, number, only, place};
use crate::{ffi, marks};

const FETCH_TIMEOUT: Duration = Duration::from_secs(10);

static ARE_EXPECTED: AtomicBool = AtomicBool::new(false);
/// Who last began to read each partition.
static READERS: Mutex<BTreeMap<Name, Weak<dyn Reader>>> = Mutex::new(BTreeMap::new());

/// A group, a topic and a partition.
type Name = (String, String, i32);

/// An ordered consumer.
pub(crate) trait Reader: Send + Sync {
    /// What may be committed, when the application asks for `position`.
    fn commit(&self, topic: &str, partition: i32, position: Position) -> Commit;
}

/// A transactional producer has been wrapped.
pub(crate) fn expect() {
    ARE_EXPECTED.store(true, Ordering::Relaxed);
}

/// Until then, consumers do none of the work that only transactions need.
pub(crate) fn are_expected() -> bool {
    ARE_EXPECTED.load(Ordering::Relaxed)
}

pub(crate) fn note_reader(group: &str, topic: &str, partition: i32, reader: Weak<dyn Reader>) {
    let mut readers = READERS.lock();
    readers.retain(|_, reader| reader.strong_count() > 0);
    readers.insert((group.to_owned(), topic.to_owned(), partition), reader);
}

/// The offsets for a transaction to commit, when the application gives it `list`.
pub(crate) fn offsets(
    list: &TopicPartitionList,
    group: &ConsumerGroupMetadata,
) -> KafkaResult<TopicPartitionList> {
    let (group, _) = ffi::group(group);
    changed(list, |asked| {
        let (topic, partition) = (asked.topic(), asked.partition());
        let name = (group.clone(), topic.to_owned(), partition);
        let reader = READERS.lock().get(&name)?.upgrade()?;
        let position = marks::read_position(asked.metadata(), number(asked.offset())?);
        let commit = reader.commit(topic, partition, position);
        Some((commit.position, marks::write(asked.metadata(), &commit)))
    })
}

/// What the group has finished in a partition that is read from `first` on. A message from before
/// the committed position is a replay that the application has asked for, so nothing counts then.
pub(crate) fn last_commit<C: ConsumerContext>(
    consumer: &impl Consumer<C>,
    first: &BorrowedMessage<'_>,
) -> KafkaResult<Commit> {
    if !are_expected() {
        return Ok(Commit::default());
    }
    let (.., offset) = place(first);
    let committed = consumer.committed_offsets(only(first), FETCH_TIMEOUT)?;
    let commit = committed.elements().first().and_then(|it| {
        let position = number(it.offset()).filter(|&position| position <= offset)?;
        let ahead = marks::read(it.metadata(), position).unwrap_or_default();
        Some(Commit { position, ahead })
    });
    Ok(commit.unwrap_or_default())
}
