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

/// A message that is given back sooner could go to the very stream that is being dropped.
const UNSUBSCRIBE_TIME: Duration = Duration::from_millis(100);

/// What each stream of one consumer needs.
#[derive(Clone, Debug)]
pub(super) struct Feed {
    pub(super) receiver: Receiver,
    /// Why holding messages could lose them, if it could.
    hazard: Option<&'static str>,
    /// How long the server waits for an ack, if it does.
    ack_wait: Option<Duration>,
    /// How often it delivers a message, if there is a limit.
    max_deliver: Option<u64>,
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
            max_deliver: config.max_deliver.try_into().ok().filter(|&max| max > 1),
        }
    }

    fn read(&self, raw: &raw::Message) -> Arrival {
        let Ok(info) = raw.info() else {
            return self.receiver.read(raw);
        };
        let earlier = u64::try_from(info.delivered - 1).unwrap_or(0);
        // A redelivery is no replay, although its sequence goes back too.
        let stored = (earlier == 0).then_some((info.stream, info.stream_sequence));
        let mut arrival = self.receiver.read_stored(raw, stored);
        if let Some(max) = self.max_deliver {
            arrival.limit_deliveries(earlier, max);
        }
        arrival
    }

    fn hand_over(&self, raw: raw::Message, arrival: Arrival) -> Message {
        Message::new(raw, |message| self.receiver.hand_over(message, arrival))
    }

    /// Answers for a held message, without waiting. If that fails, it comes again after `ack_wait`.
    fn answer(&self, raw: &raw::Message, kind: AckKind) {
        if let (Some(_), Ok(runtime)) = (self.ack_wait, tokio::runtime::Handle::try_current()) {
            let acker = Acker::new(raw.context.clone(), raw.reply.clone());
            runtime.spawn(async move { acker.ack_with(kind).await });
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
        self.raw.poll_next_unpin(cx).map_ok(|raw| {
            let arrival = self.feed.read(&raw);
            self.feed.hand_over(raw, arrival)
        })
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
        self.raw
            .poll_next_unpin(cx)
            .map(|next| Some(Taken::from_result(next?, |raw| self.feed.read(raw))))
    }

    fn hand_over(&mut self, raw: Self::Raw, arrival: Arrival) -> Self::Item {
        Ok(self.feed.hand_over(raw, arrival))
    }

    // The server may deliver it a second time, but this copy can still be acknowledged.
    fn still_holds(&mut self, _: &Self::Raw, _: &Arrival) -> bool {
        true
    }

    fn give_back(&mut self, raw: Self::Raw) {
        self.feed.answer(&raw, AckKind::Nak(Some(UNSUBSCRIBE_TIME)));
    }

    fn pause_behind(&mut self, _: &Self::Raw) -> bool {
        true
    }

    fn keep_alive_interval(&self) -> Option<Duration> {
        self.feed
            .ack_wait
            .filter(|wait| !wait.is_zero())
            .map(|wait| wait / 3)
    }

    fn keep_alive(&self, raw: &Self::Raw) {
        self.feed.answer(raw, AckKind::Progress);
    }
}

impl<S> fmt::Debug for Messages<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Messages")
            .field("feed", &self.feed)
            .finish_non_exhaustive()
    }
}
