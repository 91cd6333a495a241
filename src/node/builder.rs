use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::hook::Hooks;
use super::{Node, TimeSource};
use crate::date::{self, Date};
use crate::label::MAX_NAME;
use crate::telemetry::Tracing;
use crate::wire::MAX_HEADER;
use crate::{Event, Finding, Hook, NodeId, Notice};

/// Holds the longest name, key and scope, with both floors.
const MIN_BUDGET: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub(crate) budget: usize,
    pub(crate) horizon: Date,
    pub(crate) window: Date,
    pub(crate) max_keys: usize,
    pub(crate) max_key_bytes: usize,
    pub(crate) max_heads: usize,
    pub(crate) max_remembered: usize,
}

/// Sets up a [`Node`]. The defaults suit fleets of up to about 170 live nodes.
#[must_use]
pub struct NodeBuilder {
    pub(super) name: String,
    pub(super) settings: Settings,
    pub(super) hooks: Hooks,
    pub(super) tracing: Tracing,
    pub(super) time: Option<TimeSource>,
}

impl NodeBuilder {
    pub(super) fn new(name: String) -> Self {
        let settings = Settings {
            budget: 3 * 1024,
            horizon: 600 * date::SECOND,
            window: 60 * date::SECOND,
            max_keys: 100_000,
            max_key_bytes: 32 << 20,
            max_heads: 16,
            max_remembered: 10_000,
        };
        Self {
            name,
            settings,
            hooks: Hooks::default(),
            tracing: Tracing::default(),
            time: None,
        }
    }

    /// Exports spans and metrics. Many nodes can share one [`Telemetry`](crate::Telemetry).
    #[cfg(feature = "telemetry")]
    pub fn telemetry(mut self, telemetry: crate::Telemetry) -> Self {
        self.tracing = Tracing::new(telemetry);
        self
    }

    /// Adds a hook, such as an [`EventLog`](crate::EventLog).
    pub fn hook(self, hook: impl Hook) -> Self {
        let events = Arc::new(hook);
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

    /// The longest header to write, from 1 KiB to 64 KiB. The default, 3 KiB, fits the 4 KiB
    /// frames of some AMQP clients.
    pub fn header_budget(mut self, bytes: usize) -> Self {
        self.settings.budget = bytes;
        self
    }

    /// How long a silent node is remembered. The default is 10 minutes.
    pub fn horizon(mut self, horizon: Duration) -> Self {
        self.settings.horizon = date::steps(horizon);
        self
    }

    /// How close in time two messages without a basis must be to count as a race. The default
    /// is 60 seconds.
    pub fn window(mut self, window: Duration) -> Self {
        self.settings.window = date::steps(window);
        self
    }

    /// How many keys are remembered, and in how much memory. The least recently used go first.
    /// The defaults are 100,000 and 32 MiB.
    pub fn max_keys(mut self, count: usize, bytes: usize) -> Self {
        (self.settings.max_keys, self.settings.max_key_bytes) = (count, bytes);
        self
    }

    /// How many concurrent messages are remembered for one key or destination. The default is 16.
    pub fn max_heads(mut self, count: usize) -> Self {
        self.settings.max_heads = count;
        self
    }

    /// How many of the latest deliveries are remembered for telling duplicates. The default is
    /// 10,000.
    pub fn max_remembered(mut self, count: usize) -> Self {
        self.settings.max_remembered = count;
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
        let Settings {
            budget,
            horizon,
            window,
            max_keys,
            max_key_bytes,
            max_heads,
            max_remembered,
        } = self.settings;
        let problem = if !(1..=MAX_NAME).contains(&self.name.len()) {
            format!(
                "a node's name must be 1 to {MAX_NAME} bytes long, not {}",
                self.name.len()
            )
        } else if !(MIN_BUDGET..=MAX_HEADER).contains(&budget) {
            format!("`header_budget` must be {MIN_BUDGET} to {MAX_HEADER} bytes, not {budget}")
        } else if horizon < window {
            "`horizon` must be at least as long as `window`, or races would be forgotten".to_owned()
        } else if [max_keys, max_key_bytes, max_heads, max_remembered].contains(&0) {
            "`max_keys`, `max_heads` and `max_remembered` must be above zero".to_owned()
        } else {
            match NodeId::random() {
                Ok(id) => return Ok(Node::new(id, self)),
                Err(error) => format!("no randomness for a node id: {error}"),
            }
        };
        Err(ConfigError::new(problem))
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

/// A set-up that is refused. The message names the setting to change.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

impl ConfigError {
    /// For transports that refuse a configuration of their client.
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}
