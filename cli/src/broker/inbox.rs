//! The four kinds of consumer as one [`Source`].

use std::task::{Context, Poll};
use std::time::Duration;

use antecede::transport::{Arrival, Source, Taken};
use antecede::{Causality, ConfigError, memory};
use anyhow::Result;
use futures_util::Stream;
use rdkafka::Message;
use rdkafka::consumer::DefaultConsumerContext;

type KafkaStream<'a> = antecede_kafka::MessageStream<'a, DefaultConsumerContext>;

pub(crate) struct Received {
    pub(crate) destination: String,
    pub(crate) causality: Causality,
}

/// Owns a consumer. Apart from [`Inbox`], because Kafka's messages borrow theirs.
pub(crate) enum Listener {
    Memory(memory::Subscriber),
    Nats(antecede_nats::Subscriber),
    Amqp(antecede_amqp::Consumer),
    Kafka(antecede_kafka::StreamConsumer),
}

impl Listener {
    pub(crate) fn inbox(&mut self) -> Inbox<'_> {
        match self {
            Self::Memory(subscriber) => Inbox::Memory(subscriber),
            Self::Nats(subscriber) => Inbox::Nats(subscriber),
            Self::Amqp(consumer) => Inbox::Amqp(consumer),
            Self::Kafka(consumer) => Inbox::Kafka(consumer.stream()),
        }
    }
}

pub(crate) enum Inbox<'a> {
    Memory(&'a mut memory::Subscriber),
    Nats(&'a mut antecede_nats::Subscriber),
    Amqp(&'a mut antecede_amqp::Consumer),
    Kafka(KafkaStream<'a>),
}

#[allow(clippy::large_enum_variant, reason = "few are in flight at a time")]
pub(crate) enum Raw<'a> {
    Memory(<memory::Subscriber as Source>::Raw),
    Nats(<antecede_nats::Subscriber as Source>::Raw),
    Amqp(<antecede_amqp::Consumer as Source>::Raw),
    Kafka(<KafkaStream<'a> as Source>::Raw),
}

/// Runs `$call` on whichever source the inbox holds, with that source's own form of a message.
macro_rules! dispatch {
    ($inbox:expr, |$source:ident| $call:expr) => {
        match $inbox {
            Inbox::Memory($source) => $call,
            Inbox::Nats($source) => $call,
            Inbox::Amqp($source) => $call,
            Inbox::Kafka($source) => $call,
        }
    };
    ($inbox:expr, $raw:expr, |$source:ident, $message:ident| $call:expr) => {
        match ($inbox, $raw) {
            (Inbox::Memory($source), Raw::Memory($message)) => $call,
            (Inbox::Nats($source), Raw::Nats($message)) => $call,
            (Inbox::Amqp($source), Raw::Amqp($message)) => $call,
            (Inbox::Kafka($source), Raw::Kafka($message)) => $call,
            _ => unreachable!("a source gets back only what it gave"),
        }
    };
}

impl<'a> Source for Inbox<'a> {
    type Raw = Raw<'a>;
    type Item = Result<Received>;

    fn prepare_to_hold(&mut self) -> Result<(), ConfigError> {
        dispatch!(self, |source| source.prepare_to_hold())
    }

    fn poll_take(&mut self, cx: &mut Context<'_>) -> Poll<Option<Taken<Raw<'a>, Self::Item>>> {
        match self {
            Self::Memory(source) => take(*source, cx, Raw::Memory),
            Self::Nats(source) => take(*source, cx, Raw::Nats),
            Self::Amqp(source) => take(*source, cx, Raw::Amqp),
            Self::Kafka(source) => take(source, cx, Raw::Kafka),
        }
    }

    fn still_holds(&mut self, raw: &Raw<'a>, arrival: &Arrival) -> bool {
        dispatch!(self, raw, |source, raw| source.still_holds(raw, arrival))
    }

    fn hand_over(&mut self, raw: Raw<'a>, arrival: Arrival) -> Self::Item {
        dispatch!(self, raw, |source, raw| source
            .hand_over(raw, arrival)
            .received())
    }

    fn give_back(&mut self, raw: Raw<'a>) {
        dispatch!(self, raw, |source, raw| source.give_back(raw));
    }

    fn pause_behind(&mut self, raw: &Raw<'a>) -> bool {
        dispatch!(self, raw, |source, raw| source.pause_behind(raw))
    }

    fn keep_alive_interval(&self) -> Option<Duration> {
        dispatch!(self, |source| source.keep_alive_interval())
    }

    fn keep_alive(&self, raw: &Raw<'a>) {
        dispatch!(self, raw, |source, raw| source.keep_alive(raw));
    }
}

/// A source's messages as they come, with no ordering.
pub(crate) fn unordered<S: Source>(mut source: S) -> impl Stream<Item = S::Item> + Unpin {
    futures_util::stream::poll_fn(move |cx| {
        source.poll_take(cx).map(|taken| {
            Some(match taken? {
                Taken::Other(item) => item,
                Taken::Message(raw, arrival) => source.hand_over(raw, arrival),
            })
        })
    })
}

fn take<'a, S: Source<Item: Item>>(
    source: &mut S,
    cx: &mut Context<'_>,
    raw: fn(S::Raw) -> Raw<'a>,
) -> Poll<Option<Taken<Raw<'a>, Result<Received>>>> {
    source.poll_take(cx).map(|taken| {
        Some(match taken? {
            Taken::Message(message, arrival) => Taken::Message(raw(message), arrival),
            Taken::Other(other) => Taken::Other(other.received()),
        })
    })
}

/// What one of the sources yields.
trait Item {
    fn received(self) -> Result<Received>;
}

impl Item for memory::Message {
    fn received(self) -> Result<Received> {
        Ok(Received {
            causality: self.causality().clone(),
            destination: self.destination,
        })
    }
}

impl Item for antecede_nats::Message {
    fn received(self) -> Result<Received> {
        let (message, causality) = self.into_parts();
        Ok(Received {
            destination: message.subject.into_string(),
            causality,
        })
    }
}

impl Item for lapin::Result<antecede_amqp::message::Delivery> {
    fn received(self) -> Result<Received> {
        let delivery = self?;
        Ok(Received {
            destination: format!("{}:{}", delivery.exchange, delivery.routing_key),
            causality: delivery.causality().clone(),
        })
    }
}

impl Item for rdkafka::error::KafkaResult<antecede_kafka::BorrowedMessage<'_>> {
    fn received(self) -> Result<Received> {
        let message = self?;
        Ok(Received {
            destination: message.topic().to_owned(),
            causality: message.causality().clone(),
        })
    }
}
