//! Between rdkafka's offsets and the core's.

use rdkafka::error::KafkaResult;
use rdkafka::message::{BorrowedMessage, Message};
use rdkafka::topic_partition_list::TopicPartitionListElem;
use rdkafka::{Offset, TopicPartitionList};

/// A list of just this message's partition.
pub(crate) fn only(message: &BorrowedMessage<'_>) -> TopicPartitionList {
    let mut list = TopicPartitionList::with_capacity(1);
    list.add_partition(message.topic(), message.partition());
    list
}

pub(crate) fn place<'a>(message: &'a BorrowedMessage<'_>) -> (&'a str, i32, u64) {
    let offset = message.offset().cast_unsigned();
    (message.topic(), message.partition(), offset)
}

pub(crate) fn number(offset: Offset) -> Option<u64> {
    match offset {
        Offset::Offset(offset) => offset.try_into().ok(),
        _ => None,
    }
}

pub(crate) fn at(offset: u64) -> Offset {
    Offset::Offset(offset.cast_signed())
}

/// A copy of a list, in which `change` gives an element another offset and metadata.
pub(crate) fn changed(
    list: &TopicPartitionList,
    change: impl Fn(&TopicPartitionListElem<'_>) -> Option<(u64, String)>,
) -> KafkaResult<TopicPartitionList> {
    // Built anew, because rdkafka leaks metadata that is replaced.
    let mut copy = TopicPartitionList::with_capacity(list.count());
    for old in list.elements() {
        let changed = change(&old).map(|(offset, metadata)| (at(offset), metadata));
        let (offset, metadata) = changed.unwrap_or_else(|| (old.offset(), old.metadata().into()));
        let mut new = copy.add_partition(old.topic(), old.partition());
        new.set_offset(offset)?;
        if !metadata.is_empty() {
            new.set_metadata(metadata);
        }
    }
    Ok(copy)
}
