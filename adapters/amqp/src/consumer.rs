use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use antecede::ConfigError;
use antecede::transport::{Arrival, Claim, Source, Taken};
use futures_util::future::BoxFuture;
use futures_util::{Stream, StreamExt};
use lapin::Result;
use lapin::types::ShortString;

use crate::headers::{delivery_count, stream_offset};
use crate::message::{Delivery, DeliveryResult};
use crate::receiver::Receiver;
use crate::returns::Returns;

/// How often a quorum queue delivers a message again, unless it is set otherwise.
const DEFAULT_DELIVERY_LIMIT: i64 = 20;

/// A [`lapin::Consumer`] that merges each delivery as it yields it. Cancel safe.
#[derive(Clone, Debug)]
pub struct Consumer {
    pub(crate) raw: lapin::Consumer,
    pub(crate) receiver: Receiver,
    pub(crate) returns: Arc<Returns>,
    /// Its queue's `x-delivery-limit`, if that is known.
    pub(crate) delivery_limit: Option<i64>,
}

impl Consumer {
    antecede::__key_by!(lapin::message::Delivery, at receiver.subscription);

    /// As [`lapin::Consumer::set_delegate`]. Deliveries are merged in order, each just before the
    /// delegate is called; the futures that it returns run concurrently, as ever. Each runs in its
    /// delivery's [`Handler`](antecede::Handler).
    pub fn set_delegate<D: ConsumerDelegate + 'static>(&self, delegate: D) {
        let merging = Merging {
            receiver: self.receiver.clone(),
            delegate,
        };
        while let Some(returned) = self.returns.pop(Waker::noop()) {
            let delivery = Ok(Some(returned));
            tokio::spawn(lapin::ConsumerDelegate::on_new_delivery(&merging, delivery));
        }
        self.raw.set_delegate(merging);
    }

    antecede::__forward! { "lapin::Consumer" at [raw];
        fn tag(&self) -> ShortString;
        fn queue(&self) -> ShortString;
    }

    fn poll_raw(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<lapin::message::Delivery>>> {
        match self.returns.pop(cx.waker()) {
            Some(returned) => Poll::Ready(Some(Ok(returned))),
            None => self.raw.poll_next_unpin(cx),
        }
    }

    /// Reads a delivery that may be held, with what its queue allows.
    fn read(&self, delivery: &lapin::message::Delivery) -> Arrival {
        let mut arrival = self.receiver.read(delivery);
        let earlier = delivery_count(&delivery.properties);
        let limit = self.delivery_limit.unwrap_or(DEFAULT_DELIVERY_LIMIT);
        if stream_offset(&delivery.properties).is_some() {
            arrival.keep_in_line();
        } else if let Ok(limit) = u64::try_from(limit) {
            arrival.limit_deliveries(earlier, limit + 1);
        }
        arrival
    }
}

impl Stream for Consumer {
    type Item = Result<Delivery>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.poll_raw(cx).map_ok(|raw| self.receiver.deliver(raw))
    }
}

/// A delivery that is not yet merged.
#[derive(Debug)]
pub struct Unmerged {
    delivery: lapin::message::Delivery,
    claim: Claim,
}

impl Source for Consumer {
    type Raw = Unmerged;
    type Item = Result<Delivery>;

    fn prepare_to_hold(&mut self) -> std::result::Result<(), ConfigError> {
        if self.receiver.no_ack {
            return Err(ConfigError::new(
                "this AMQP consumer cannot be ordered: a crash would lose held messages; set \
                 `no_ack` to false",
            ));
        }
        self.receiver.ledger.begin_ordering();
        Ok(())
    }

    fn poll_take(&mut self, cx: &mut Context<'_>) -> Poll<Option<Taken<Self::Raw, Self::Item>>> {
        let taken = self.poll_raw(cx).map_ok(|delivery| Unmerged {
            claim: self.receiver.ledger.take(delivery.delivery_tag),
            delivery,
        });
        taken.map(|next| Some(Taken::from_result(next?, |raw| self.read(&raw.delivery))))
    }

    // When a channel is lost or told to recover, the broker requeues all that it had delivered
    // there.
    fn still_holds(&mut self, raw: &Self::Raw, _: &Arrival) -> bool {
        self.receiver.ledger.holds(raw.claim, &raw.delivery)
    }

    fn hand_over(&mut self, raw: Self::Raw, arrival: Arrival) -> Self::Item {
        Ok(self.receiver.hand_over(raw.delivery, arrival))
    }

    fn give_back(&mut self, raw: Self::Raw) {
        if self.receiver.ledger.give_back(raw.claim) {
            self.returns.push(raw.delivery);
        }
    }

    fn pause_behind(&mut self, _: &Self::Raw) -> bool {
        true
    }

    // AMQP has no way to ask for more time.
    fn keep_alive_interval(&self) -> Option<Duration> {
        None
    }

    fn keep_alive(&self, _: &Self::Raw) {}
}

/// As [`lapin::ConsumerDelegate`], for merged deliveries. Closures that return a future are one.
pub trait ConsumerDelegate: Send + Sync {
    /// Called for each delivery, error or cancellation.
    fn on_new_delivery(&self, delivery: DeliveryResult) -> BoxFuture<'static, ()>;

    /// Called when the broker has taken back the messages that were prefetched.
    fn drop_prefetched_messages(&self) -> BoxFuture<'static, ()> {
        Box::pin(async {})
    }
}

impl<F: Future<Output = ()> + Send + 'static, H: Fn(DeliveryResult) -> F + Send + Sync + 'static>
    ConsumerDelegate for H
{
    fn on_new_delivery(&self, delivery: DeliveryResult) -> BoxFuture<'static, ()> {
        Box::pin(self(delivery))
    }
}

struct Merging<D> {
    receiver: Receiver,
    delegate: D,
}

impl<D: ConsumerDelegate> lapin::ConsumerDelegate for Merging<D> {
    // lapin makes this call in the order of delivery, and only then spawns the future.
    fn on_new_delivery(&self, delivery: lapin::message::DeliveryResult) -> BoxFuture<'static, ()> {
        let delivery = delivery.map(|raw| Some(self.receiver.deliver(raw?)));
        let Ok(Some(message)) = &delivery else {
            return self.delegate.on_new_delivery(delivery);
        };
        let handler = message.causality().handler();
        let work = handler.call(|| self.delegate.on_new_delivery(delivery));
        Box::pin(handler.run(work))
    }

    fn drop_prefetched_messages(&self) -> BoxFuture<'static, ()> {
        self.delegate.drop_prefetched_messages()
    }
}
