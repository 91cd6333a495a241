//! Between rdkafka's offsets and the core's.

use rdkafka::message::{BorrowedMessage, Message};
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
