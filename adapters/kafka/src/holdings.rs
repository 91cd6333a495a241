//! The partitions of a consumer that is ordered, or has been.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use antecede::transport::{Claim, Commit, Partition, Position};
use parking_lot::Mutex;
use rdkafka::consumer::{Consumer, ConsumerContext};
use rdkafka::error::KafkaResult;
use rdkafka::message::{BorrowedMessage, Message};
use rdkafka::{Offset, TopicPartitionList};

use crate::offsets::{at, number, only, place};
use crate::{ffi, marks, transactions};

/// A partition cannot go to another member, be committed there and come back in less than this.
const LEAST_ABSENCE: Duration = Duration::from_millis(20);

#[derive(Debug)]
pub(crate) struct Holdings {
    group: String,
    topics: Mutex<HashMap<String, HashMap<i32, Track>>>,
}

#[derive(Debug, Default)]
struct Track {
    partition: Partition,
    /// We have paused it, until nothing before this offset is held.
    paused_before: Option<u64>,
    /// Whether there has been a seek since its last message came.
    is_sought: bool,
    /// Kept only for transactions: when its last message came, and the group's generation then.
    last_read: Option<(Instant, Option<i32>)>,
}

impl Holdings {
    pub(crate) fn new(group: String) -> Arc<Self> {
        Arc::new(Self {
            group,
            topics: Mutex::default(),
        })
    }

    pub(crate) fn with<T>(
        &self,
        topic: &str,
        partition: i32,
        work: impl FnOnce(&mut Partition) -> T,
    ) -> T {
        self.track(topic, partition, |track| work(&mut track.partition))
    }

    /// A message has come from the client. `None` if the application has had it already.
    ///
    /// # Errors
    /// If it cannot be told whether a transaction has taken it in. It then comes again.
    pub(crate) fn take<C: ConsumerContext>(
        self: &Arc<Self>,
        consumer: &impl Consumer<C>,
        message: &BorrowedMessage<'_>,
    ) -> KafkaResult<Option<Claim>> {
        let (topic, partition, offset) = place(message);
        let is_reassigned = transactions::are_expected() && self.is_reassigned(consumer, message);
        let take = |track: &mut Track| {
            track.is_sought = false;
            let goes_on = !is_reassigned && !track.partition.starts_at(offset);
            goes_on.then(|| track.partition.take(offset))
        };
        if let Some(claim) = self.track(topic, partition, take) {
            return Ok(claim);
        }

        let reader = Arc::downgrade(self);
        transactions::note_reader(&self.group, topic, partition, reader as _);
        let commit = transactions::last_commit(consumer, message).inspect_err(|_| {
            self.track(topic, partition, |it| it.last_read = None);
            self.seek(consumer, place(message));
        })?;
        Ok(self.with(topic, partition, |it| {
            // Another member has finished what was held here.
            if it.holds_before(commit.position) {
                it.revoke();
            }
            it.start(offset, &commit.ahead);
            it.take(offset)
        }))
    }

    /// Whether a held message may be handed over. If not, it will come again.
    pub(crate) fn may_hand_over<C: ConsumerContext>(
        &self,
        consumer: &impl Consumer<C>,
        message: &BorrowedMessage<'_>,
        claim: Claim,
        was_held: bool,
    ) -> bool {
        let (topic, partition, offset) = place(message);
        let is_revoked = was_held && self.is_revoked(consumer, topic, partition);
        let (holds, stretches) = self.with(topic, partition, |it| {
            if is_revoked {
                it.revoke();
            }
            (it.holds(claim), it.stretches_with(claim))
        });
        let is_one_too_many = stretches.is_some_and(|count| count > marks::MAX_STRETCHES)
            && transactions::are_expected();
        if holds && !is_one_too_many {
            return true;
        }
        if holds {
            self.pause(consumer, message, offset);
        }
        self.give_back(consumer, message, claim);
        false
    }

    /// The application has moved the client. A target that is no offset shows when it is reached.
    pub(crate) fn sought<C: ConsumerContext>(
        &self,
        consumer: &impl Consumer<C>,
        topic: &str,
        partition: i32,
        target: Offset,
    ) {
        let passed_over = self.track(topic, partition, |track| {
            track.is_sought = true;
            let offset = number(target).or((target == Offset::Beginning).then_some(0));
            track.partition.rewind(offset?)
        });
        if let Some(offset) = passed_over {
            self.seek(consumer, (topic, partition, offset));
        }
    }

    pub(crate) fn hand_over<C: ConsumerContext>(
        &self,
        consumer: &impl Consumer<C>,
        message: &BorrowedMessage<'_>,
        claim: Claim,
    ) {
        self.leave(consumer, message, |it| it.hand_over(claim));
    }

    pub(crate) fn give_back<C: ConsumerContext>(
        &self,
        consumer: &impl Consumer<C>,
        message: &BorrowedMessage<'_>,
        claim: Claim,
    ) {
        if self.leave(consumer, message, |it| it.give_back(claim)) {
            self.seek(consumer, place(message));
        }
    }

    /// Pauses a message's partition until nothing is held before the offset `before`.
    pub(crate) fn pause<C: ConsumerContext>(
        &self,
        consumer: &impl Consumer<C>,
        message: &BorrowedMessage<'_>,
        before: u64,
    ) {
        let (topic, partition, _) = place(message);
        if consumer.pause(&only(message)).is_ok() {
            self.track(topic, partition, |it| it.paused_before = Some(before));
        }
    }

    /// The application has paused these itself, so they are not ours to resume.
    pub(crate) fn leave_paused(&self, list: &TopicPartitionList) {
        for it in list.elements() {
            self.track(it.topic(), it.partition(), |it| it.paused_before = None);
        }
    }

    /// If this fails, the partition is no longer ours. Its next reader starts at or before here.
    fn seek<C: ConsumerContext>(
        &self,
        consumer: &impl Consumer<C>,
        (topic, partition, offset): (&str, i32, u64),
    ) {
        self.track(topic, partition, |it| it.is_sought = true);
        let _ = consumer.seek(topic, partition, at(offset), Duration::ZERO);
    }

    /// Rebalance callbacks are fixed when a consumer is made, so the client is asked.
    fn is_revoked<C: ConsumerContext>(
        &self,
        consumer: &impl Consumer<C>,
        topic: &str,
        partition: i32,
    ) -> bool {
        consumer.position().is_ok_and(|positions| {
            positions.find_partition(topic, partition).is_none_or(|it| {
                // It was lost and won again, so its messages will come twice. Only a transaction
                // minds that.
                transactions::are_expected()
                    && number(it.offset()).is_none()
                    && !self.track(topic, partition, |it| it.is_sought)
            })
        })
    }

    /// Whether another member may have had a message's partition since its last message.
    fn is_reassigned<C: ConsumerContext>(
        &self,
        consumer: &impl Consumer<C>,
        message: &BorrowedMessage<'_>,
    ) -> bool {
        let (topic, partition, now) = (message.topic(), message.partition(), Instant::now());
        let last = self.track(topic, partition, |it| it.last_read);
        let generation = match last {
            Some((then, generation)) if now < then + LEAST_ABSENCE => generation,
            _ => consumer.group_metadata().map(|it| ffi::group(&it).1),
        };
        self.track(topic, partition, |it| {
            it.last_read = Some((now, generation))
        });
        last.is_none_or(|(_, before)| before != generation)
    }

    /// Takes a message out of the held ones, and resumes its partition if that waited for it.
    fn leave<C: ConsumerContext, T>(
        &self,
        consumer: &impl Consumer<C>,
        message: &BorrowedMessage<'_>,
        step: impl FnOnce(&mut Partition) -> T,
    ) -> T {
        let (result, resumes) = self.track(message.topic(), message.partition(), |track| {
            let result = step(&mut track.partition);
            let is_clear = |before: &mut u64| !track.partition.holds_before(*before);
            (result, track.paused_before.take_if(is_clear).is_some())
        });
        if resumes {
            // It fails only for a partition that no longer exists.
            let _ = consumer.resume(&only(message));
        }
        result
    }

    fn track<T>(&self, topic: &str, partition: i32, work: impl FnOnce(&mut Track) -> T) -> T {
        let mut topics = self.topics.lock();
        let partitions = match topics.get_mut(topic) {
            Some(partitions) => partitions,
            None => topics.entry(topic.to_owned()).or_default(),
        };
        work(partitions.entry(partition).or_default())
    }
}

impl transactions::Reader for Holdings {
    fn commit(&self, topic: &str, partition: i32, position: Position) -> Commit {
        self.with(topic, partition, |it| it.commit_in_transaction(position))
    }
}
