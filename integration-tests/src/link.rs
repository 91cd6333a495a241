use std::time::Duration;

use antecede::{Node, memory};
use antecede_nats::jetstream::{self, consumer::pull, stream};
use lapin::options::{ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::{ConnectionProperties, ExchangeKind};
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, NewTopic, TopicReplication};
use rdkafka::consumer::Consumer;

use crate::{Reader, Sender, node, round_trip, unique, url};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Memory,
    Amqp,
    Nats,
    JetStream,
    Kafka,
}

impl Kind {
    pub const DURABLE: [Self; 3] = [Self::Amqp, Self::JetStream, Self::Kafka];
}

pub async fn amqp_connection() -> lapin::Result<lapin::Connection> {
    lapin::Connection::connect(&url("AMQP_URL"), ConnectionProperties::default()).await
}

pub fn kafka_config(settings: &[(&str, &str)]) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set(
        "bootstrap.servers",
        url("KAFKA_URL").trim_start_matches("kafka://"),
    );
    for (name, value) in settings {
        config.set(*name, *value);
    }
    config
}

pub async fn create_kafka_topic(partitions: i32, settings: &[(&str, &str)]) -> String {
    let (name, admin): (_, AdminClient<_>) = (unique("topic"), kafka_config(&[]).create().unwrap());
    let topic = NewTopic::new(&name, partitions, TopicReplication::Fixed(1));
    let topic = settings
        .iter()
        .fold(topic, |topic, (name, value)| topic.set(name, value));
    admin
        .create_topics([&topic], &Default::default())
        .await
        .unwrap()
        .remove(0)
        .unwrap();
    for partition in 0..partitions {
        let has_leader = async {
            while admin
                .inner()
                .fetch_watermarks(&name, partition, Duration::from_secs(2))
                .is_err()
            {
                tokio::time::sleep(Duration::from_millis(20)).await;
                // The client caches that the topic is unknown unless it asks anew.
                let _ = admin
                    .inner()
                    .fetch_metadata(Some(&name), Duration::from_secs(2));
            }
        };
        crate::soon(has_leader).await;
    }
    name
}

/// One connection, with durable settings where the broker has them.
pub enum Link {
    Memory(memory::Broker),
    Amqp(lapin::Connection),
    Nats(async_nats::Client),
    JetStream(async_nats::Client),
    Kafka,
}

impl Link {
    pub async fn connect(kind: Kind) -> Self {
        match kind {
            Kind::Memory => Self::Memory(memory::Broker::new()),
            Kind::Amqp => Self::Amqp(amqp_connection().await.unwrap()),
            Kind::Nats => Self::Nats(async_nats::connect(url("NATS_URL")).await.unwrap()),
            Kind::JetStream => Self::JetStream(async_nats::connect(url("NATS_URL")).await.unwrap()),
            Kind::Kafka => Self::Kafka,
        }
    }

    /// A new destination, of which each group of readers gets every message.
    pub async fn topic(&self) -> String {
        let name = unique("topic");
        match self {
            Self::Memory(_) | Self::Nats(_) => {}
            Self::Amqp(connection) => {
                let options = ExchangeDeclareOptions {
                    durable: true,
                    ..Default::default()
                };
                let channel = connection.create_channel().await.unwrap();
                channel
                    .exchange_declare(
                        name.as_str().into(),
                        ExchangeKind::Fanout,
                        options,
                        Default::default(),
                    )
                    .await
                    .unwrap();
            }
            Self::JetStream(client) => {
                let config = stream::Config {
                    name: name.clone(),
                    ..Default::default()
                };
                async_nats::jetstream::new(client.clone())
                    .create_stream(config)
                    .await
                    .unwrap();
            }
            Self::Kafka => return create_kafka_topic(1, &[]).await,
        }
        name
    }

    /// Makes a group keep what is sent before its first reader comes.
    pub async fn reserve(&self, topic: &str, group: &str) {
        if let Self::Amqp(connection) = self {
            let (channel, queue) = (
                connection.create_channel().await.unwrap(),
                format!("{topic}.{group}"),
            );
            channel
                .queue_declare(
                    queue.as_str().into(),
                    QueueDeclareOptions::durable(),
                    Default::default(),
                )
                .await
                .unwrap();
            channel
                .queue_bind(
                    queue.into(),
                    topic.into(),
                    "".into(),
                    Default::default(),
                    Default::default(),
                )
                .await
                .unwrap();
        }
    }

    pub async fn sender(&self, node: &Node) -> Sender {
        match self {
            Self::Memory(broker) => Sender::Memory(broker.client(node), broker.clone()),
            Self::Amqp(connection) => {
                let channel = antecede_amqp::Channel::open(connection, node)
                    .await
                    .unwrap();
                channel.confirm_select(Default::default()).await.unwrap();
                Sender::Amqp(channel)
            }
            Self::Nats(client) => Sender::Nats(antecede_nats::wrap(client.clone(), node)),
            Self::JetStream(client) => {
                Sender::JetStream(jetstream::new(antecede_nats::wrap(client.clone(), node)))
            }
            Self::Kafka => {
                let config = kafka_config(&[("enable.idempotence", "true"), ("linger.ms", "1")]);
                Sender::Kafka(antecede_kafka::wrap(config.create().unwrap(), node))
            }
        }
    }

    /// A reader of all that is sent to a topic, for a new node.
    pub async fn observer(&self, topic: &str) -> Reader {
        self.reader(&node("observer"), topic, &unique("group"), 1000)
            .await
    }

    /// `window` is how many messages may be unacknowledged.
    pub async fn reader(&self, node: &Node, topic: &str, group: &str, window: u16) -> Reader {
        self.reserve(topic, group).await;
        match self {
            Self::Memory(broker) => {
                Reader::Memory(broker.client(node).queue_subscribe(topic, group))
            }
            Self::Amqp(connection) => {
                let (channel, queue) = (
                    antecede_amqp::Channel::open(connection, node)
                        .await
                        .unwrap(),
                    format!("{topic}.{group}"),
                );
                channel.basic_qos(window, Default::default()).await.unwrap();
                Reader::Amqp(
                    channel
                        .basic_consume(
                            queue.into(),
                            "".into(),
                            Default::default(),
                            Default::default(),
                        )
                        .await
                        .unwrap(),
                )
            }
            Self::Nats(client) => {
                let subscriber = antecede_nats::wrap(client.clone(), node)
                    .queue_subscribe(topic.to_owned(), group.to_owned())
                    .await;
                round_trip(client).await;
                Reader::Nats(subscriber.unwrap())
            }
            Self::JetStream(client) => {
                let (durable_name, ack_wait) = (Some(group.to_owned()), Duration::from_secs(3));
                let config = pull::Config {
                    durable_name,
                    ack_wait,
                    max_ack_pending: window.into(),
                    ..Default::default()
                };
                let consumer = jetstream::new(antecede_nats::wrap(client.clone(), node))
                    .create_consumer_on_stream(config, topic)
                    .await;
                let messages = consumer
                    .unwrap()
                    .stream()
                    .expires(Duration::from_secs(2))
                    .messages()
                    .await;
                Reader::JetStream(Box::new(messages.unwrap()))
            }
            Self::Kafka => {
                let config = kafka_config(&[
                    ("group.id", &format!("{topic}.{group}")),
                    ("auto.offset.reset", "earliest"),
                    ("enable.auto.offset.store", "false"),
                    ("auto.commit.interval.ms", "100"),
                    ("session.timeout.ms", "4000"),
                    ("heartbeat.interval.ms", "500"),
                ]);
                let consumer: antecede_kafka::StreamConsumer =
                    antecede_kafka::wrap(config.create().unwrap(), node);
                consumer.subscribe(&[topic]).unwrap();
                // Leaked, so that its messages can be `'static` like the others.
                Reader::Kafka(Box::leak(Box::new(consumer)))
            }
        }
    }
}
