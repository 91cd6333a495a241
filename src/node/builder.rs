use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use antecede_core::clock::NodeId;
use antecede_core::detect::Finding;
use antecede_core::engine::{Engine, Notice, Settings};

use super::handle::{Node, TimeSource};
use crate::error::{ConfigError, ConfigErrorKind};
use crate::hook::{Event, Hook, Hooks};
use crate::signing::{Signing, SigningKeys};
use crate::telemetry::Tracing;

/// Sets up a [`Node`]. The defaults suit fleets of up to about 170 live nodes.
#[must_use]
pub struct NodeBuilder {
    name: String,
    settings: Settings,
    /// False once the application has given the node memory of its own.
    shares_memory: bool,
    hooks: Hooks,
    tracing: Tracing,
    time: Option<TimeSource>,
    keys: Option<SigningKeys>,
    accepts_unsigned: bool,
}

impl Node {
    /// Starts a node's set-up. Replicas may share a name.
    pub fn builder(name: impl Into<String>) -> NodeBuilder {
        NodeBuilder {
            name: name.into(),
            settings: Settings::default(),
            shares_memory: true,
            hooks: Hooks::default(),
            tracing: Tracing::default(),
            time: None,
            keys: None,
            accepts_unsigned: false,
        }
    }
}

impl NodeBuilder {
    /// Exports spans and metrics. Many nodes can share one [`Telemetry`](crate::Telemetry).
    #[cfg(feature = "telemetry")]
    pub fn telemetry(mut self, telemetry: crate::telemetry::Telemetry) -> Self {
        self.tracing = Tracing::new(telemetry);
        self
    }

    /// Adds a hook, such as an [`EventLog`](crate::EventLog).
    pub fn hook(mut self, hook: impl Hook) -> Self {
        let events = Arc::new(hook);
        self.hooks.fallible.push((events.clone(), false.into()));
        let relays = events.clone();
        self.hooks
            .relays
            .push(Box::new(move |relay| relays.on_relay(relay)));
        let (findings, notices) = (events.clone(), events.clone());
        self.on_event(move |event| events.on_event(event))
            .on_finding(move |finding| findings.on_finding(finding))
            .on_notice(move |notice| notices.on_notice(notice))
    }

    /// Adds a closure as [`Hook::on_event`].
    pub fn on_event(mut self, hook: impl Fn(&Event<'_>) + Send + Sync + 'static) -> Self {
        self.hooks.events.push(Box::new(hook));
        self
    }

    /// Adds a closure as [`Hook::on_finding`].
    pub fn on_finding(mut self, hook: impl Fn(&Finding) + Send + Sync + 'static) -> Self {
        self.hooks.findings.push(Box::new(hook));
        self
    }

    /// Adds a closure as [`Hook::on_notice`].
    pub fn on_notice(mut self, hook: impl Fn(&Notice) + Send + Sync + 'static) -> Self {
        self.hooks.notices.push(Box::new(hook));
        self
    }

    /// Signs the stamp of each message that the node sends, and checks that of each that it gets. A
    /// stamp without a good signature is [malformed](crate::Status::Malformed).
    pub fn signing(mut self, keys: &SigningKeys) -> Self {
        self.keys = Some(keys.clone());
        self.settings.is_signed = true;
        self
    }

    /// Lets a node that signs take stamps that have no signature, until every service signs. It
    /// gives no protection while this is on.
    pub fn accept_unsigned(mut self) -> Self {
        self.accepts_unsigned = true;
        self
    }

    /// The longest header to write, from 1 KiB to 64 KiB. The default, 3 KiB, fits the 4 KiB
    /// frames of some AMQP clients.
    pub fn header_budget(mut self, bytes: usize) -> Self {
        self.settings.budget = bytes;
        self
    }

    /// How long a silent node is remembered. The default is 10 minutes.
    pub fn horizon(mut self, horizon: Duration) -> Self {
        self.settings.horizon = horizon.into();
        self
    }

    /// How close in time two messages without a basis must be to count as a race. The default
    /// is 60 seconds.
    pub fn window(mut self, window: Duration) -> Self {
        self.settings.detection.window = window.into();
        self
    }

    /// Declares that this service's store takes one write of a key at a time, and that each write
    /// reads the one before it, as with a row lock. Handlers of the service that overlap are then
    /// no conflict. A write with a basis is still judged by it.
    pub fn serialized_writes(mut self) -> Self {
        self.settings.is_serialized = true;
        self
    }

    /// How many keys are remembered, and in how much memory. The least recently used go first.
    /// The defaults are 100,000 and 48 MiB. The nodes of a process that keep the defaults also
    /// have one bound of 512 MiB between them.
    pub fn max_keys(mut self, count: usize, bytes: usize) -> Self {
        self.shares_memory = false;
        self.settings.detection.max_keys = count;
        self.settings.detection.max_key_bytes = bytes;
        self
    }

    /// How many concurrent messages are remembered for one key or destination. The default is 16.
    pub fn max_heads(mut self, count: usize) -> Self {
        self.settings.detection.max_heads = count;
        self
    }

    /// How many of the latest deliveries are remembered for telling duplicates. The default is
    /// 10,000.
    pub fn max_remembered(mut self, count: usize) -> Self {
        self.settings.detection.max_remembered = count;
        self
    }

    /// Replaces the wall clock, for tests and replays.
    pub fn time(mut self, now: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        self.time = Some(Box::new(now));
        self
    }

    /// Makes the node, with a new random id.
    ///
    /// # Errors
    /// If the name or a setting is out of range, or the system has no randomness to give.
    pub fn build(self) -> Result<Node, ConfigError> {
        let id = getrandom::u64().map(NodeId::from_random).map_err(|error| {
            ConfigError::of(
                ConfigErrorKind::System,
                format!("no randomness for a node id: {error}"),
            )
        })?;
        let engine = Engine::new(id, &self.name, self.settings)
            .map_err(|error| ConfigError::of(ConfigErrorKind::Node, error.to_string()))?;
        let signing = self.keys.map(|keys| Signing {
            keys,
            accepts_unsigned: self.accepts_unsigned,
        });
        Ok(Node::new(
            engine,
            self.hooks,
            self.tracing,
            self.time,
            signing,
            self.shares_memory,
        ))
    }
}

impl fmt::Debug for NodeBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NodeBuilder")
            .field("name", &self.name)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
