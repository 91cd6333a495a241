use std::sync::Mutex;
use std::time::Duration;

use antecede::Node;
use antecede_kafka::StreamConsumer;
use anyhow::{Result, anyhow, bail};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};

use super::Address;
use crate::outputs::plain;

const TIMEOUT: Duration = Duration::from_secs(4);
const LEADER_TRIES: usize = 200;

pub(super) struct Cluster {
    pub(super) config: ClientConfig,
    admin: AdminClient<DefaultClientContext>,
}

/// Keeps the client's reason for a failed connection, which its calls do not return.
#[derive(Default)]
struct Reason(Mutex<Option<String>>);

impl ClientContext for Reason {
    fn error(&self, error: KafkaError, reason: &str) {
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            self.0
                .lock()
                .expect("no panic under it")
                .get_or_insert(reason.to_owned());
        }
    }
}

impl ConsumerContext for Reason {}

fn probe(config: &ClientConfig) -> Result<()> {
    let client: BaseConsumer<_> = config.create_with_context(Reason::default())?;
    if client.fetch_metadata(None, TIMEOUT).is_ok() {
        return Ok(());
    }
    // Errors reach the context only when the client is polled.
    client.poll(Duration::from_millis(100));
    match client.context().0.lock().expect("no panic under it").take() {
        Some(reason) => bail!("{}", plain(&reason)),
        None => bail!("no Kafka broker answered; check the address, TLS and credentials"),
    }
}

impl Cluster {
    pub(super) fn connect(address: &Address) -> Result<Self> {
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", address.host_and_port())
            .set("client.id", "antecede");
        if let Some((user, password)) = address.user() {
            config
                .set("security.protocol", "SASL_SSL")
                .set("sasl.mechanism", "PLAIN");
            config
                .set("sasl.username", user)
                .set("sasl.password", password.unwrap_or_default());
        }
        for (name, value) in address.url.query_pairs().filter(|(name, _)| name != "from") {
            config.set(name, value);
        }
        let admin: AdminClient<_> = config.create().map_err(|error| match error {
            // Its own message would quote the value.
            KafkaError::ClientConfig(_, _, name, _) => {
                anyhow!("librdkafka refuses the setting {name:?} or its value")
            }
            other => other.into(),
        })?;
        probe(&config)?;
        Ok(Self { config, admin })
    }

    pub(super) async fn create(&self, topic: &str) -> Result<()> {
        let new = NewTopic::new(topic, 1, TopicReplication::Fixed(-1));
        for result in self
            .admin
            .create_topics([&new], &AdminOptions::new().request_timeout(Some(TIMEOUT)))
            .await?
        {
            result.map_err(|(topic, code)| anyhow!("cannot create the topic {topic}: {code}"))?;
        }
        // A new topic has no leader for a moment. The client caches that answer unless it asks
        // anew.
        for _ in 0..LEADER_TRIES {
            self.admin.inner().fetch_metadata(Some(topic), TIMEOUT)?;
            if self
                .admin
                .inner()
                .fetch_watermarks(topic, 0, TIMEOUT)
                .is_ok()
            {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        bail!("the topic {topic} has no leader")
    }

    pub(super) async fn delete(&self, topics: &[&str]) -> Result<()> {
        self.admin
            .delete_topics(topics, &AdminOptions::new().request_timeout(Some(TIMEOUT)))
            .await?;
        Ok(())
    }

    /// Reads by assignment and commits nothing, so it joins no group and leaves none behind.
    pub(super) fn listen(
        &self,
        node: &Node,
        topics: &[&str],
        from_beginning: bool,
    ) -> Result<StreamConsumer> {
        let mut config = self.config.clone();
        config
            .set("group.id", format!("antecede-{}", node.id()))
            .set("fetch.wait.max.ms", "100");
        for setting in [
            "enable.auto.commit",
            "enable.auto.offset.store",
            "allow.auto.create.topics",
        ] {
            config.set(setting, "false");
        }
        let consumer: StreamConsumer = antecede_kafka::wrap(config.create()?, node);
        let mut assignment = TopicPartitionList::new();
        for &name in topics {
            for topic in consumer.fetch_metadata(Some(name), TIMEOUT)?.topics() {
                if let Some(error) = topic.error() {
                    bail!(
                        "cannot read the topic {name:?}: {}",
                        RDKafkaErrorCode::from(error)
                    );
                }
                for partition in topic.partitions() {
                    // Resolved now, so that nothing sent after this call is missed.
                    let (low, high) = consumer.fetch_watermarks(name, partition.id(), TIMEOUT)?;
                    assignment.add_partition_offset(
                        name,
                        partition.id(),
                        Offset::Offset(if from_beginning { low } else { high }),
                    )?;
                }
            }
        }
        consumer.assign(&assignment)?;
        Ok(consumer)
    }
}
