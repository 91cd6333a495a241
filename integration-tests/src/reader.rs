use std::pin::Pin;

use antecede::{Causality, FindingKind, Ordered, Stamp, memory};
use antecede_nats::jetstream;
use futures_util::future::BoxFuture;
use futures_util::{Stream, StreamExt, future};
use lapin::options::BasicAckOptions;
use lapin::types::AMQPValue;
use rdkafka::Message;
use rdkafka::consumer::Consumer;
use rdkafka::message::Headers;

use crate::HeaderList;

pub enum Reader {
    Memory(memory::Subscriber),
    Amqp(antecede_amqp::Consumer),
    Nats(antecede_nats::Subscriber),
    JetStream(Box<jetstream::consumer::pull::Stream>),
    Kafka(&'static antecede_kafka::StreamConsumer),
}

/// A delivery from any broker.
pub struct Got {
    pub payload: Vec<u8>,
    pub headers: HeaderList,
    pub causality: Causality,
    /// Acknowledges as sweepingly as the broker allows: with `multiple`, or by offset.
    pub ack: BoxFuture<'static, ()>,
}

impl Got {
    pub fn text(&self) -> &str {
        str::from_utf8(&self.payload).unwrap()
    }

    pub fn stamp(&self) -> &Stamp {
        self.causality.stamp().expect("a stamp")
    }

    pub fn kinds(&self) -> Vec<FindingKind> {
        self.causality
            .findings()
            .iter()
            .map(|finding| finding.kind())
            .collect()
    }

    pub fn values(&self, name: &str) -> Vec<&[u8]> {
        self.headers
            .iter()
            .filter(|(key, _)| key == name)
            .map(|(_, value)| &value[..])
            .collect()
    }
}

impl AsRef<Causality> for Got {
    fn as_ref(&self) -> &Causality {
        &self.causality
    }
}

/// Evaluates `$body` with the reader's stream, and a function from its items to `Option<Got>`.
macro_rules! open {
    ($reader:expr, |$stream:ident, $map:ident| $body:expr) => {
        match $reader {
            Reader::Memory($stream) => {
                let $map = from_memory;
                $body
            }
            Reader::Amqp($stream) => {
                let $map = from_amqp;
                $body
            }
            Reader::Nats($stream) => {
                let $map = |message| Some(from_nats(message, Box::pin(async {})));
                $body
            }
            Reader::JetStream(stream) => {
                let ($stream, $map) = (*stream, from_jetstream);
                $body
            }
            Reader::Kafka(consumer) => {
                let ($stream, $map) = (consumer.stream(), move |message| {
                    from_kafka(consumer, message)
                });
                $body
            }
        }
    };
}

impl Reader {
    /// Errors of the connection are passed over, as the client recovers or the stream ends.
    pub fn stream(self) -> Pin<Box<dyn Stream<Item = Got> + Send>> {
        open!(self, |stream, map| Box::pin(
            stream.map(map).filter_map(future::ready)
        ))
    }

    pub fn add_to(self, ordered: Ordered<'static, Option<Got>>) -> Ordered<'static, Option<Got>> {
        open!(self, |stream, map| ordered
            .source_with(stream, map)
            .unwrap())
    }
}

fn from_memory(message: memory::Message) -> Option<Got> {
    let causality = message.causality().clone();
    Some(Got {
        payload: message.payload,
        headers: message.headers.into_iter().collect(),
        causality,
        ack: Box::pin(async {}),
    })
}

fn from_amqp(delivery: lapin::Result<antecede_amqp::message::Delivery>) -> Option<Got> {
    let delivery = delivery.ok()?;
    let headers = delivery
        .properties
        .headers()
        .iter()
        .flatten()
        .map(|(name, value)| match value {
            AMQPValue::LongString(text) => (name.to_string(), text.as_bytes().to_vec()),
            other => (name.to_string(), format!("{other:?}").into_bytes()),
        });
    let (headers, causality, acker) = (
        headers.collect(),
        delivery.causality().clone(),
        delivery.acker,
    );
    let ack = Box::pin(async move { _ = acker.ack(BasicAckOptions { multiple: true }).await });
    Some(Got {
        payload: delivery.data,
        headers,
        causality,
        ack,
    })
}

fn from_nats(message: antecede_nats::Message, ack: BoxFuture<'static, ()>) -> Got {
    let (message, causality) = message.into_parts();
    let all = message.headers.iter().flat_map(|map| map.iter());
    let headers = all.flat_map(|(name, values)| {
        values
            .iter()
            .map(move |value| (name.to_string(), value.as_str().into()))
    });
    Got {
        payload: message.payload.to_vec(),
        headers: headers.collect(),
        causality,
        ack,
    }
}

fn from_jetstream(
    message: Result<jetstream::Message, jetstream::consumer::pull::MessagesError>,
) -> Option<Got> {
    let (message, acker) = message.ok()?.split();
    Some(from_nats(
        message,
        Box::pin(async move { _ = acker.ack().await }),
    ))
}

fn from_kafka(
    consumer: &'static antecede_kafka::StreamConsumer,
    message: rdkafka::error::KafkaResult<antecede_kafka::BorrowedMessage<'static>>,
) -> Option<Got> {
    let message = message.ok()?;
    let all = message
        .headers()
        .into_iter()
        .flat_map(|headers| headers.iter());
    let headers = all
        .map(|header| {
            (
                header.key.to_owned(),
                header.value.unwrap_or_default().to_vec(),
            )
        })
        .collect();
    let (payload, causality) = (
        message.payload().unwrap_or_default().to_vec(),
        message.causality().clone(),
    );
    Some(Got {
        payload,
        headers,
        causality,
        ack: Box::pin(async move { _ = consumer.store_offset_from_message(&message) }),
    })
}
