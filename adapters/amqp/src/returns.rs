//! The deliveries that an ordered stream held when it was dropped.
//!
//! They wait here for a clone of the consumer. That costs a quorum queue no delivery, and works on
//! a stream queue, which requeues nothing. With the last clone, they go back to the broker.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::task::Waker;

use futures_util::StreamExt;
use futures_util::task::AtomicWaker;
use lapin::message::Delivery;
use lapin::types::DeliveryTag;
use parking_lot::Mutex;

use crate::headers::stream_offset;
use crate::ledger::Ledger;

pub(crate) struct Returns {
    deliveries: Mutex<BTreeMap<DeliveryTag, Delivery>>,
    waker: AtomicWaker,
    consumer: lapin::Consumer,
    number: u64,
    ledger: Arc<Ledger>,
}

impl Returns {
    pub(crate) fn new(consumer: &lapin::Consumer, ledger: &Arc<Ledger>) -> Self {
        let orphans = ledger.adopt(Some(&consumer.queue())).into_iter();
        Self {
            deliveries: Mutex::new(orphans.map(|it| (it.delivery_tag, it)).collect()),
            waker: AtomicWaker::new(),
            consumer: consumer.clone(),
            number: ledger.add_consumer(consumer.tag()),
            ledger: ledger.clone(),
        }
    }

    pub(crate) fn push(&self, delivery: Delivery) {
        let tag = delivery.delivery_tag;
        self.deliveries.lock().insert(tag, delivery);
        self.waker.wake();
    }

    /// The first that the broker has not taken back. If there is none, the next wakes `waker`.
    pub(crate) fn pop(&self, waker: &Waker) -> Option<Delivery> {
        self.waker.register(waker);
        std::iter::from_fn(|| self.deliveries.lock().pop_first())
            .map(|(_, delivery)| delivery)
            .find(|delivery| self.ledger.is_returned(delivery))
    }
}

impl Drop for Returns {
    fn drop(&mut self) {
        // Once it is cancelled, its tag may be another's.
        let is_active = self
            .ledger
            .end_consumer(&self.consumer.tag(), Some(self.number));
        let deliveries = std::mem::take(self.deliveries.get_mut()).into_values();
        // The next consumer of a stream queue names its own offset.
        let is_requeued = |it: &Delivery| stream_offset(&it.properties).is_none();
        let mut deliveries: Vec<_> = deliveries.filter(is_requeued).collect();
        self.ledger
            .keep_orphans(&self.consumer.queue(), &mut deliveries);
        // Whatever is not requeued here is when the channel closes.
        let runtime = tokio::runtime::Handle::try_current();
        let (Some(channel), Ok(runtime), false) =
            (self.ledger.channel(), runtime, deliveries.is_empty())
        else {
            return;
        };
        let (mut consumer, ledger) = (self.consumer.clone(), self.ledger.clone());
        runtime.spawn(async move {
            // First, or the broker would deliver them to this consumer again.
            if is_active {
                channel
                    .basic_cancel(consumer.tag(), Default::default())
                    .await?;
            }
            while let Some(Ok(prefetched)) = consumer.next().await {
                ledger.give_back(ledger.take(prefetched.delivery_tag));
                deliveries.push(prefetched);
            }
            ledger.requeue(deliveries).await
        });
    }
}

impl fmt::Debug for Returns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Returns").finish_non_exhaustive()
    }
}
