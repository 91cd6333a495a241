//! One face for the four transports, for the demo and the watcher.

mod address;
mod amqp;
mod inbox;
mod kafka;
mod nats;

use std::time::Duration;

use antecede::{Node, Publisher, Stamping, memory};
use anyhow::{Context, Result, ensure};
use rdkafka::producer::FutureRecord;

pub(crate) use self::address::{Address, Kind};
pub(crate) use self::inbox::{Listener, Received, unordered};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Broker(Connection);

enum Connection {
    Memory(memory::Broker),
    Nats(async_nats::Client),
    Amqp(lapin::Connection),
    Kafka(kafka::Cluster),
}

impl Broker {
    pub(crate) fn in_memory() -> Self {
        Self(Connection::Memory(memory::Broker::new()))
    }

    pub(crate) async fn connect(address: &Address) -> Result<Self> {
        let connect = async {
            anyhow::Ok(match address.kind {
                Kind::Nats => Connection::Nats(nats::connect(address).await?),
                Kind::Amqp => Connection::Amqp(amqp::connect(address).await?),
                Kind::Kafka => Connection::Kafka(kafka::Cluster::connect(address)?),
            })
        };
        let connection = tokio::time::timeout(CONNECT_TIMEOUT, connect)
            .await
            .context("no answer in 5 s")
            .flatten();
        // The clients' errors repeat their causes, so only the outermost is kept.
        connection
            .map(Self)
            .map_err(|error| anyhow::anyhow!("cannot connect to {address}: {error}"))
    }

    /// Listens to what a `watch` URL names.
    pub(crate) async fn observe(&self, node: &Node, address: &Address) -> Result<Listener> {
        let path = address.path();
        match &self.0 {
            Connection::Amqp(connection) => {
                let exchange = address.value("exchange").filter(|name| !name.is_empty());
                let exchange = exchange
                    .context("name an exchange, as in amqp://host/vhost?exchange=orders")?;
                let keys = Some(address.values("key"))
                    .filter(|keys| !keys.is_empty())
                    .unwrap_or(vec!["#".into()]);
                Ok(Listener::Amqp(
                    amqp::listen(connection, node, &exchange, &keys, true).await?,
                ))
            }
            Connection::Kafka(cluster) => {
                ensure!(
                    !path.is_empty(),
                    "name a topic, as in kafka://host:9092/orders"
                );
                let from = address.value("from");
                ensure!(
                    matches!(from.as_deref(), None | Some("beginning" | "end")),
                    "`from` is `beginning` or `end`"
                );
                let topics: Vec<_> = path.split(',').collect();
                Ok(Listener::Kafka(cluster.listen(
                    node,
                    &topics,
                    from.as_deref() == Some("beginning"),
                )?))
            }
            Connection::Nats(_) | Connection::Memory(_) => {
                ensure!(
                    !path.is_empty(),
                    "name a subject, as in 'nats://host:4222/orders.>'"
                );
                self.listen(node, &path).await
            }
        }
    }

    /// Listens to a destination of the demo, from now on.
    pub(crate) async fn listen(&self, node: &Node, destination: &str) -> Result<Listener> {
        Ok(match &self.0 {
            Connection::Memory(broker) => {
                Listener::Memory(broker.client(node).subscribe(destination))
            }
            Connection::Nats(client) => {
                Listener::Nats(nats::listen(client, node, destination.to_owned()).await?)
            }
            // Nothing is acknowledged: the queue is private, and goes with its consumer.
            Connection::Amqp(connection) => Listener::Amqp(
                amqp::listen(
                    connection,
                    node,
                    amqp::DEMO_EXCHANGE,
                    &[destination.to_owned()],
                    false,
                )
                .await?,
            ),
            Connection::Kafka(cluster) => {
                Listener::Kafka(cluster.listen(node, &[destination], false)?)
            }
        })
    }

    /// Makes a destination of the demo, on brokers that need it made.
    pub(crate) async fn create(&self, destination: &str) -> Result<()> {
        match &self.0 {
            Connection::Kafka(cluster) => cluster.create(destination).await,
            _ => Ok(()),
        }
    }

    pub(crate) async fn delete(&self, destination: &str) -> Result<()> {
        match &self.0 {
            Connection::Kafka(cluster) => cluster.delete(&[destination]).await,
            _ => Ok(()),
        }
    }

    /// A way out that all agents share, each with its own [`Publisher`].
    pub(crate) async fn outlet(&self) -> Result<Outlet> {
        let node = Node::builder("unused").build()?;
        Ok(match &self.0 {
            Connection::Memory(broker) => Outlet::Memory(broker.client(&node)),
            Connection::Nats(client) => Outlet::Nats(antecede_nats::wrap(client.clone(), &node)),
            Connection::Amqp(connection) => {
                Outlet::Amqp(antecede_amqp::Channel::open(connection, &node).await?)
            }
            Connection::Kafka(cluster) => {
                let mut config = cluster.config.clone();
                config
                    .set("linger.ms", "0")
                    .set("message.timeout.ms", "10000");
                Outlet::Kafka(antecede_kafka::wrap(config.create()?, &node))
            }
        })
    }
}

pub(crate) enum Outlet {
    Memory(memory::Client),
    Nats(antecede_nats::Client),
    Amqp(antecede_amqp::Channel),
    Kafka(antecede_kafka::FutureProducer),
}

impl Outlet {
    /// Publishes as `node`, with whatever `intent` adds.
    pub(crate) async fn publish(
        &self,
        node: &Node,
        intent: impl FnOnce(Publisher) -> Publisher,
        destination: &str,
        payload: &str,
    ) -> Result<()> {
        fn with<C: Stamping>(
            client: &C,
            node: &Node,
            intent: impl FnOnce(Publisher) -> Publisher,
        ) -> C {
            client.with_publisher(intent(client.publisher().for_node(node)))
        }
        match self {
            Self::Memory(client) => with(client, node, intent).publish(destination, payload),
            Self::Nats(client) => {
                with(client, node, intent)
                    .publish(destination.to_owned(), payload.to_owned().into())
                    .await?
            }
            Self::Amqp(channel) => {
                let (channel, exchange) = (with(channel, node, intent), amqp::DEMO_EXCHANGE.into());
                channel
                    .basic_publish(
                        exchange,
                        destination.into(),
                        Default::default(),
                        payload.as_bytes(),
                        Default::default(),
                    )
                    .await?;
            }
            Self::Kafka(producer) => {
                let record = FutureRecord::<(), _>::to(destination).payload(payload);
                with(producer, node, intent)
                    .send(record, CONNECT_TIMEOUT)
                    .await
                    .map_err(|(error, _)| error)?;
            }
        }
        Ok(())
    }
}
