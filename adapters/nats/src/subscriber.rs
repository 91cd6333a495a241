use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use antecede::ConfigError;
use antecede::transport::{Arrival, Source, Taken};
use async_nats::UnsubscribeError;
use futures_util::{Stream, StreamExt};

use crate::Message;
use crate::receiver::Receiver;

/// An [`async_nats::Subscriber`] that merges each message as it yields it. Cancel safe.
#[derive(Debug)]
pub struct Subscriber {
    pub(crate) raw: async_nats::Subscriber,
    pub(crate) receiver: Receiver,
}

impl Subscriber {
    antecede::__key_by!(async_nats::Message, at receiver.subscription);

    antecede::__forward! { "async_nats::Subscriber" at [raw];
        async fn unsubscribe(&mut self) -> Result<(), UnsubscribeError>;
        async fn unsubscribe_after(&mut self, unsub_after: u64) -> Result<(), UnsubscribeError>;
        async fn drain(&mut self) -> Result<(), UnsubscribeError>;
    }
}

impl Stream for Subscriber {
    type Item = Message;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Message>> {
        self.raw
            .poll_next_unpin(cx)
            .map(|raw| Some(self.receiver.deliver(raw?)))
    }
}

impl Source for Subscriber {
    type Raw = async_nats::Message;
    type Item = Message;

    fn poll_take(&mut self, cx: &mut Context<'_>) -> Poll<Option<Taken<Self::Raw, Message>>> {
        self.raw.poll_next_unpin(cx).map(|raw| {
            let arrival = self.receiver.read(raw.as_ref()?);
            Some(Taken::Message(raw?, arrival))
        })
    }

    fn hand_over(&mut self, raw: Self::Raw, arrival: Arrival) -> Message {
        self.receiver.hand_over(raw, arrival)
    }

    // Core NATS has no acks, so it neither takes a message back nor delivers it again.
    fn prepare_to_hold(&mut self) -> Result<(), ConfigError> {
        Ok(())
    }

    fn still_holds(&mut self, _: &Self::Raw, _: &Arrival) -> bool {
        true
    }

    fn give_back(&mut self, _: Self::Raw) {}

    // The client drops messages that are not read.
    fn pause_behind(&mut self, _: &Self::Raw) -> bool {
        false
    }

    fn keep_alive_interval(&self) -> Option<Duration> {
        None
    }

    fn keep_alive(&self, _: &Self::Raw) {}
}
