//! The four kinds of consumer as one [`Source`].

use std::task::{Context, Poll};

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

impl<'a> Source for Inbox<'a> {
    type Raw = Raw<'a>;
    type Item = Result<Received>;

    fn prepare_to_hold(&mut self) -> Result<(), ConfigError> {
        match self {
            Self::Memory(_) | Self::Nats(_) => Ok(()),
            Self::Amqp(source) => source.prepare_to_hold(),
            Self::Kafka(source) => source.prepare_to_hold(),
        }
    }

    fn poll_take(&mut self, cx: &mut Context<'_>) -> Poll<Option<Taken<Raw<'a>, Self::Item>>> {
        match self {
            Self::Memory(source) => take(*source, cx, Raw::Memory, from_memory),
            Self::Nats(source) => take(*source, cx, Raw::Nats, from_nats),
            Self::Amqp(source) => take(*source, cx, Raw::Amqp, from_amqp),
            Self::Kafka(source) => take(source, cx, Raw::Kafka, from_kafka),
        }
    }

    fn hand_over(&mut self, raw: Raw<'a>, arrival: Arrival) -> Self::Item {
        match (self, raw) {
            (Self::Memory(source), Raw::Memory(raw)) => from_memory(source.hand_over(raw, arrival)),
            (Self::Nats(source), Raw::Nats(raw)) => from_nats(source.hand_over(raw, arrival)),
            (Self::Amqp(source), Raw::Amqp(raw)) => from_amqp(source.hand_over(raw, arrival)),
            (Self::Kafka(source), Raw::Kafka(raw)) => from_kafka(source.hand_over(raw, arrival)),
            _ => unreachable!("a source gets back only what it gave"),
        }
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

fn take<'a, S: Source>(
    source: &mut S,
    cx: &mut Context<'_>,
    raw: fn(S::Raw) -> Raw<'a>,
    item: fn(S::Item) -> Result<Received>,
) -> Poll<Option<Taken<Raw<'a>, Result<Received>>>> {
    source.poll_take(cx).map(|taken| {
        Some(match taken? {
            Taken::Message(message, arrival) => Taken::Message(raw(message), arrival),
            Taken::Other(other) => Taken::Other(item(other)),
        })
    })
}

fn from_memory(message: memory::Message) -> Result<Received> {
    Ok(Received {
        causality: message.causality().clone(),
        destination: message.destination,
    })
}

fn from_nats(message: antecede_nats::Message) -> Result<Received> {
    let (message, causality) = message.into_parts();
    Ok(Received {
        destination: message.subject.into_string(),
        causality,
    })
}

fn from_amqp(delivery: lapin::Result<antecede_amqp::message::Delivery>) -> Result<Received> {
    let delivery = delivery?;
    Ok(Received {
        destination: format!("{}:{}", delivery.exchange, delivery.routing_key),
        causality: delivery.causality().clone(),
    })
}

fn from_kafka(
    message: rdkafka::error::KafkaResult<antecede_kafka::BorrowedMessage<'_>>,
) -> Result<Received> {
    let message = message?;
    Ok(Received {
        destination: message.topic().to_owned(),
        causality: message.causality().clone(),
    })
}
