//! What the broker has open on one channel: its unsettled deliveries, and its transaction.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Weak};

use antecede::transport::{Claim, Custody, Transaction};
use futures_util::future::try_join_all;
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, Stream, StreamExt};
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicNackOptions};
use lapin::types::{DeliveryTag, ShortString};
use lapin::{Event, Result};
use parking_lot::{Mutex, MutexGuard};

pub(crate) struct Ledger {
    /// A delivery that is kept must not keep its channel open.
    channel: Weak<lapin::Channel>,
    publishes: Transaction,
    state: Mutex<State>,
}

struct State {
    /// The connection's events, the only sign that lapin has recovered it.
    events: BoxStream<'static, Event>,
    deliveries: Custody<lapin::Acker>,
    /// Whether a consumer of the channel has ever been ordered.
    is_ordered: bool,
    is_transactional: bool,
    /// The tags of the consumers that have not been cancelled, each with its number.
    consumers: HashMap<ShortString, u64>,
    consumers_made: u64,
    /// Returned deliveries whose consumer has gone, with its queue. In a transaction they cannot be
    /// requeued at once.
    orphans: Vec<(ShortString, Delivery)>,
}

/// How a delivery is settled.
#[derive(Clone, Copy)]
pub(crate) enum Verdict {
    Ack,
    Nack { requeue: bool },
}

impl From<BasicNackOptions> for Verdict {
    fn from(BasicNackOptions { requeue, .. }: BasicNackOptions) -> Self {
        Self::Nack { requeue }
    }
}

impl Ledger {
    pub(crate) fn new(
        channel: Weak<lapin::Channel>,
        events: impl Stream<Item = Event> + Send + 'static,
    ) -> Self {
        let mut state = State {
            events: events.fuse().boxed(),
            deliveries: Custody::default(),
            is_ordered: false,
            is_transactional: false,
            consumers: HashMap::new(),
            consumers_made: 0,
            orphans: Vec::new(),
        };
        // A new listener is told of the connection that there is.
        state.has_reconnected();
        Self {
            channel,
            publishes: Transaction::chained(),
            state: Mutex::new(state),
        }
    }

    pub(crate) fn channel(&self) -> Option<Arc<lapin::Channel>> {
        self.channel.upgrade()
    }

    /// The channel's publishes. lapin recovers a channel without its transaction mode.
    pub(crate) fn publishes(&self) -> &Transaction {
        drop(self.state());
        &self.publishes
    }

    /// Notes a new consumer, and returns a number that tells it from others of its tag.
    pub(crate) fn add_consumer(&self, tag: ShortString) -> u64 {
        let mut state = self.state();
        state.consumers_made += 1;
        let number = state.consumers_made;
        state.consumers.insert(tag, number);
        number
    }

    /// Strikes off a consumer, or whichever has the tag. False if that was done already.
    pub(crate) fn end_consumer(&self, tag: &ShortString, number: Option<u64>) -> bool {
        let consumers = &mut self.state().consumers;
        let is_it = number.is_none_or(|number| consumers.get(tag) == Some(&number));
        is_it && consumers.remove(tag).is_some()
    }

    pub(crate) fn begin_ordering(&self) {
        self.state().is_ordered = true;
    }

    pub(crate) fn take(&self, tag: DeliveryTag) -> Claim {
        self.state().deliveries.take(tag)
    }

    pub(crate) fn holds(&self, claim: Claim, delivery: &Delivery) -> bool {
        !delivery.acker.poisoned() && self.state().deliveries.holds(claim)
    }

    pub(crate) fn give_back(&self, claim: Claim) -> bool {
        self.state().deliveries.give_back(claim)
    }

    /// False once the broker has taken it back.
    pub(crate) fn is_returned(&self, delivery: &Delivery) -> bool {
        !delivery.acker.poisoned() && self.state().deliveries.is_returned(delivery.delivery_tag)
    }

    pub(crate) fn hand_over(&self, tag: DeliveryTag, acker: &lapin::Acker) {
        self.state().deliveries.hand_over(tag, acker.clone());
    }

    /// Voids every tag given out so far, as `basic_recover` does at the broker.
    pub(crate) fn recover(&self) {
        self.state().void();
    }

    /// Notes that the application settles a delivery.
    ///
    /// The broker's own `multiple` would pass held deliveries. So on an ordered channel, this
    /// returns those to [settle singly](Self::settle_each) in its place.
    pub(crate) fn finish(
        &self,
        tag: DeliveryTag,
        multiple: bool,
    ) -> Option<Vec<(DeliveryTag, lapin::Acker)>> {
        let mut state = self.state();
        let is_ordered = state.is_ordered;
        let deliveries = &mut state.deliveries;
        let finished = match tag {
            _ if !multiple => return deliveries.finish(tag).and(None),
            // Tag zero means all.
            0 => deliveries.finish_all(),
            _ if is_ordered => deliveries.finish_through(tag),
            _ => deliveries.finish_up_to(tag),
        };
        is_ordered.then_some(finished)
    }

    /// Returns whether any was still unsettled.
    pub(crate) async fn settle_each(
        &self,
        deliveries: Vec<(DeliveryTag, lapin::Acker)>,
        verdict: Verdict,
    ) -> Result<bool> {
        let channel = self.channel();
        let settle = async |(tag, acker): (DeliveryTag, lapin::Acker)| {
            // An acker works once, so after a rollback only the channel can settle its delivery.
            let is_spent = !acker.usable() && !acker.poisoned();
            let ack = BasicAckOptions::default();
            let nack = |requeue| BasicNackOptions {
                multiple: false,
                requeue,
            };
            match (channel.as_ref().filter(|_| is_spent), verdict) {
                (None, Verdict::Ack) => return acker.ack(ack).await,
                (None, Verdict::Nack { requeue }) => return acker.nack(nack(requeue)).await,
                (Some(channel), Verdict::Ack) => channel.basic_ack(tag, ack).await?,
                (Some(channel), Verdict::Nack { requeue }) => {
                    channel.basic_nack(tag, nack(requeue)).await?;
                }
            }
            Ok(true)
        };
        let settled = try_join_all(deliveries.into_iter().map(settle)).await?;
        Ok(settled.contains(&true))
    }

    /// Puts returned deliveries back in their queue.
    pub(crate) async fn requeue(&self, deliveries: Vec<Delivery>) -> Result<()> {
        let mut unsettled = Vec::new();
        for delivery in deliveries.into_iter().filter(|it| self.is_returned(it)) {
            let tag = delivery.delivery_tag;
            self.state().deliveries.write_off(tag..=tag);
            unsettled.push((tag, delivery.acker));
        }
        let verdict = Verdict::Nack { requeue: true };
        self.settle_each(unsettled, verdict).await.map(drop)
    }

    /// In a transaction, keeps the deliveries for the queue's next consumer, or else for the next
    /// commit to requeue. Otherwise they are left where they are.
    pub(crate) fn keep_orphans(&self, queue: &ShortString, deliveries: &mut Vec<Delivery>) {
        let mut state = self.state();
        if state.is_transactional {
            let orphans = deliveries.drain(..).map(|it| (queue.clone(), it));
            state.orphans.extend(orphans);
        }
    }

    /// Takes the orphans of one queue, or of all.
    pub(crate) fn adopt(&self, queue: Option<&ShortString>) -> Vec<Delivery> {
        let mut state = self.state();
        let is_wanted = |(of, _): &mut (ShortString, _)| queue.is_none_or(|queue| queue == of);
        let orphans = state.orphans.extract_if(.., is_wanted);
        orphans.map(|(_, delivery)| delivery).collect()
    }

    pub(crate) fn begin_transactions(&self) {
        let mut state = self.state();
        if !std::mem::replace(&mut state.is_transactional, true) {
            state.deliveries.begin();
        }
        self.publishes.begin();
    }

    pub(crate) fn commit(&self) {
        self.state().deliveries.begin();
        self.publishes.commit();
    }

    pub(crate) fn roll_back(&self) {
        self.state().deliveries.roll_back();
        self.publishes.abort();
    }

    /// The state, once any recovery is accounted for.
    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        if state.has_reconnected() {
            state.void();
            state.is_transactional = false;
            state.deliveries.end();
            // This can call hooks.
            MutexGuard::unlocked(&mut state, || self.publishes.lose());
        }
        state
    }
}

impl State {
    fn has_reconnected(&mut self) -> bool {
        let events = std::iter::from_fn(|| self.events.next().now_or_never()?);
        events.filter(|it| matches!(it, Event::Connected)).count() > 0
    }

    fn void(&mut self) {
        self.deliveries.void();
        self.orphans.clear();
    }
}

impl fmt::Debug for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ledger").finish_non_exhaustive()
    }
}
