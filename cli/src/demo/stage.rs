use antecede::{Node, Publisher};
use anyhow::{Context, Result};

use crate::broker::{Address, Broker, Listener, Outlet};

/// The demo's destinations, spread over its brokers in turn.
pub(super) struct Stage {
    brokers: Vec<(Broker, Outlet, String)>,
    destinations: Vec<String>,
}

impl Stage {
    pub(super) async fn set(addresses: &[Address], topics: &[&str]) -> Result<Self> {
        let mut connected = Vec::new();
        for address in addresses {
            connected.push((Broker::connect(address).await?, address.to_string()));
        }
        // Runs that share a broker must not hear each other.
        let mut prefix = format!("antecede-demo.{:06x}.", fastrand::u32(..1 << 24));
        if connected.is_empty() {
            connected.push((Broker::in_memory(), "memory".to_owned()));
            prefix.clear();
        }
        let mut stage = Self {
            brokers: Vec::new(),
            destinations: topics
                .iter()
                .map(|topic| format!("{prefix}{topic}"))
                .collect(),
        };
        for (broker, name) in connected {
            let outlet = broker.outlet().await?;
            stage.brokers.push((broker, outlet, name));
        }
        for (topic, destination) in stage.destinations.iter().enumerate() {
            stage.host(topic).0.create(destination).await?;
        }
        Ok(stage)
    }

    pub(super) fn broker_name(&self, topic: usize) -> &str {
        &self.host(topic).2
    }

    pub(super) async fn listen(&self, node: &Node, topic: usize) -> Result<Listener> {
        let listener = self
            .host(topic)
            .0
            .listen(node, &self.destinations[topic])
            .await;
        listener.with_context(|| format!("cannot subscribe on {}", self.broker_name(topic)))
    }

    pub(super) async fn publish(
        &self,
        node: &Node,
        topic: usize,
        intent: impl FnOnce(Publisher) -> Publisher,
    ) -> Result<()> {
        let sent = self
            .host(topic)
            .1
            .publish(node, intent, &self.destinations[topic], "demo")
            .await;
        sent.with_context(|| format!("cannot publish on {}", self.broker_name(topic)))
    }

    pub(super) async fn clear(&self) -> Result<()> {
        for (topic, destination) in self.destinations.iter().enumerate() {
            self.host(topic).0.delete(destination).await?;
        }
        Ok(())
    }

    fn host(&self, topic: usize) -> &(Broker, Outlet, String) {
        &self.brokers[topic % self.brokers.len()]
    }
}
