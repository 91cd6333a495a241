use std::time::Duration;

use antecede::{Publisher, Stamping, memory};
use bytes::Bytes;
use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldTable};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::FutureRecord;

use crate::HeaderList;

type Outcome = Result<(), async_nats::Error>;

#[derive(Clone)]
pub enum Sender {
    Memory(memory::Client, memory::Broker),
    Amqp(antecede_amqp::Channel),
    Nats(antecede_nats::Client),
    JetStream(antecede_nats::jetstream::Context),
    Kafka(antecede_kafka::FutureProducer),
}

/// Calls a method that the wrapper and its client both have, on one or the other.
macro_rules! either {
    ($is_raw:expr, $wrapper:expr, |$client:ident| $call:expr) => {
        if $is_raw {
            let $client = $wrapper.raw();
            $call
        } else {
            let $client = $wrapper;
            $call
        }
    };
}

impl Sender {
    pub async fn send(&self, topic: &str, payload: &str) {
        self.send_with(topic, Vec::new(), payload.as_bytes())
            .await
            .unwrap();
    }

    /// Resolves once the broker has confirmed, where it does.
    pub async fn send_with(&self, topic: &str, headers: HeaderList, payload: &[u8]) -> Outcome {
        self.dispatch(false, topic, headers, payload).await
    }

    /// Sends as a client that is not wrapped.
    pub async fn send_raw(&self, topic: &str, headers: HeaderList, payload: &[u8]) {
        self.dispatch(true, topic, headers, payload).await.unwrap();
    }

    async fn dispatch(
        &self,
        is_raw: bool,
        topic: &str,
        headers: HeaderList,
        payload: &[u8],
    ) -> Outcome {
        let for_nats = || {
            let mut map = async_nats::HeaderMap::new();
            headers.iter().for_each(|(name, value)| {
                map.append(name.as_str(), str::from_utf8(value).unwrap())
            });
            (topic.to_owned(), map, Bytes::copy_from_slice(payload))
        };
        match self {
            Self::Memory(_, broker) if is_raw => {
                broker.publish_raw(topic, headers.into_iter().collect(), payload)
            }
            Self::Memory(client, _) => {
                client.publish_with_headers(topic, headers.into_iter().collect(), payload)
            }
            Self::Amqp(channel) => {
                let mut table = FieldTable::default();
                for (name, value) in headers {
                    table.insert(name.into(), AMQPValue::LongString(value.into()));
                }
                let properties = BasicProperties::default()
                    .with_headers(table)
                    .with_delivery_mode(2);
                let confirmation = either!(is_raw, channel, |it| it
                    .basic_publish(
                        topic.into(),
                        "".into(),
                        Default::default(),
                        payload,
                        properties
                    )
                    .await?
                    .await?);
                confirmation
                    .is_ack()
                    .then_some(())
                    .ok_or("the broker refused it")?;
            }
            Self::Nats(client) => {
                let (subject, headers, payload) = for_nats();
                either!(is_raw, client, |it| it
                    .publish_with_headers(subject, headers, payload)
                    .await?);
            }
            Self::JetStream(context) => {
                let (subject, headers, payload) = for_nats();
                either!(is_raw, context, |it| it
                    .publish_with_headers(subject, headers, payload)
                    .await?
                    .await?);
            }
            Self::Kafka(producer) => {
                let add = |all: OwnedHeaders, (key, value): &(String, Vec<u8>)| {
                    all.insert(Header {
                        key,
                        value: Some(value),
                    })
                };
                let record = FutureRecord::<(), _>::to(topic)
                    .payload(payload)
                    .headers(headers.iter().fold(OwnedHeaders::new(), add));
                either!(is_raw, producer, |it| it
                    .send(record, Duration::from_secs(30))
                    .await)
                .map_err(|(error, _)| error)?;
            }
        }
        Ok(())
    }
}

impl Stamping for Sender {
    fn publisher(&self) -> &Publisher {
        match self {
            Self::Memory(client, _) => client.publisher(),
            Self::Amqp(channel) => channel.publisher(),
            Self::Nats(client) => client.publisher(),
            Self::JetStream(context) => context.publisher(),
            Self::Kafka(producer) => producer.publisher(),
        }
    }

    fn with_publisher(&self, publisher: Publisher) -> Self {
        match self {
            Self::Memory(client, broker) => {
                Self::Memory(client.with_publisher(publisher), broker.clone())
            }
            Self::Amqp(channel) => Self::Amqp(channel.with_publisher(publisher)),
            Self::Nats(client) => Self::Nats(client.with_publisher(publisher)),
            Self::JetStream(context) => Self::JetStream(context.with_publisher(publisher)),
            Self::Kafka(producer) => Self::Kafka(producer.with_publisher(publisher)),
        }
    }
}
