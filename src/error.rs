/// A set-up that is refused. The message names the setting to change.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ConfigError {
    kind: ConfigErrorKind,
    message: String,
}

/// What a [`ConfigError`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConfigErrorKind {
    /// The node's name, or one of its settings.
    Node,
    /// A setting of the broker's client.
    Client,
    /// The text of the signing keys.
    SigningKeys,
    /// The export of spans and metrics.
    Telemetry,
    /// The operating system had no randomness to give.
    System,
}

impl ConfigError {
    /// For transports that refuse a configuration of their client.
    pub fn new(message: impl Into<String>) -> Self {
        Self::of(ConfigErrorKind::Client, message)
    }

    pub(crate) fn of(kind: ConfigErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
        }
    }

    /// What it is about.
    pub fn kind(&self) -> ConfigErrorKind {
        self.kind
    }
}
