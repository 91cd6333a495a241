use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use antecede::ConfigError;
use antecede::transport::{Arrival, Source, Taken};
use async_nats::jetstream::consumer::{AckPolicy, Config};
use async_nats::jetstream::message::Acker;
use async_nats::jetstream::{self as raw, AckKind};
use futures_util::{Stream, StreamExt};

use crate::jetstream::Message;
use crate::receiver::Receiver;
use crate::sender::Sender;

/// What each stream of one consumer needs.
#[derive(Clone, Debug)]
pub(super) struct Feed {
    pub(super) receiver: Receiver,
    /// Why holding messages could lose them, if it could.
    hazard: Option<&'static str>,
    /// How long the server waits for an ack, if it does.
    ack_wait: Option<Duration>,
}

impl Feed {
    pub(super) fn new(sender: &Sender, config: &Config) -> Self {
        let hazard = match config.ack_policy {
            AckPolicy::Explicit if config.max_deliver == 1 => Some(
                "a held message would not come again after a crash; raise `max_deliver` above 1",
            ),
            AckPolicy::Explicit => None,
            // It keeps no position to lose.
            AckPolicy::None if config.durable_name.is_none() => None,
            _ => Some(
                "held messages would count as acknowledged; set `ack_policy` to \
                 `AckPolicy::Explicit`",
            ),
        };
        let ack_wait = config
            .backoff
            .iter()
            .copied()
            .chain([config.ack_wait])
            .min();
        Self {
            receiver: Receiver::new(sender),
            hazard,
            ack_wait: ack_wait.filter(|_| config.ack_policy == AckPolicy::Explicit),
        }
    }

    pub(super) fn messages<S>(&self, raw: S) -> Messages<S> {
        Messages {
            raw,
            feed: self.clone(),
        }
    }
}

/// Any of the client's streams of JetStream messages, merging each as it yields it. Cancel safe.
pub struct Messages<S> {
    raw: S,
    feed: Feed,
}

impl<S: Stream<Item = Result<raw::Message, E>> + Unpin, E> Stream for Messages<S> {
    type Item = Result<Message, E>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.raw
            .poll_next_unpin(cx)
            .map_ok(|raw| Message::new(raw, |message| self.feed.receiver.deliver(message)))
    }
}

impl<S: Stream<Item = Result<raw::Message, E>> + Unpin + Send, E> Source for Messages<S> {
    type Raw = raw::Message;
    type Item = Result<Message, E>;

    fn prepare_to_hold(&mut self) -> Result<(), ConfigError> {
        self.feed.hazard.map_or(Ok(()), |hazard| {
            Err(ConfigError::new(format!(
                "this JetStream consumer cannot be ordered: {hazard}"
            )))
        })
    }

    fn poll_take(&mut self, cx: &mut Context<'_>) -> Poll<Option<Taken<Self::Raw, Self::Item>>> {
        self.raw.poll_next_unpin(cx).map(|next| {
            Some(Taken::from_result(next?, |raw| {
                self.feed.receiver.read(raw)
            }))
        })
    }

    fn hand_over(&mut self, raw: Self::Raw, arrival: Arrival) -> Self::Item {
        Ok(Message::new(raw, |message| {
            self.feed.receiver.hand_over(message, arrival)
        }))
    }

    // The server may deliver it a second time, but this copy can still be acknowledged.
    fn still_holds(&mut self, _: &Self::Raw, _: &Arrival) -> bool {
        true
    }

    // It is no longer kept alive, so it comes again after `ack_wait`.
    fn give_back(&mut self, _: Self::Raw) {}

    fn keep_alive_interval(&self) -> Option<Duration> {
        self.feed
            .ack_wait
            .filter(|wait| !wait.is_zero())
            .map(|wait| wait / 3)
    }

    fn keep_alive(&self, raw: &Self::Raw) {
        if self.feed.ack_wait.is_some() {
            let acker = Acker::new(raw.context.clone(), raw.reply.clone());
            // If this fails, the message comes again and is a duplicate.
            tokio::spawn(async move { acker.ack_with(AckKind::Progress).await });
        }
    }
}

impl<S> fmt::Debug for Messages<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Messages")
            .field("feed", &self.feed)
            .finish_non_exhaustive()
    }
}
