use crate::clock::{Interval, SKEW};
use crate::detect::Limits;
use crate::stamp::MAX_HEADER;
use crate::stamp::text::MAX_NAME;

/// Holds the longest name, key and scope, with both floors.
const MIN_BUDGET: usize = 1024;

/// A node's settings. `docs/settings.md` explains each.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The longest header to write.
    pub budget: usize,
    /// How long a silent node is remembered.
    pub horizon: Interval,
    /// Whether the store that the node's replicas share takes one write at a time.
    pub is_serialized: bool,
    /// Whether its stamps get a signature, for which the budget must leave room.
    pub is_signed: bool,
    /// What the detector remembers.
    pub detection: Limits,
}

/// A name or a setting is out of range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SettingsError {
    /// Holds the name's length.
    #[error("a node's name must be 1 to {MAX_NAME} bytes long, not {0}")]
    Name(usize),
    /// Holds the budget.
    #[error("`header_budget` must be {MIN_BUDGET} to {MAX_HEADER} bytes, not {0}")]
    Budget(usize),
    /// The horizon is shorter than the window.
    #[error("`horizon` must be at least as long as `window`, or races would be forgotten")]
    Horizon,
    /// A limit is zero.
    #[error("`max_keys`, `max_heads` and `max_remembered` must be above zero")]
    Zero,
}

impl Settings {
    /// The window and the horizon for healing. However short those are set, the skew of a healthy
    /// host must start none.
    pub(super) fn leeway(&self) -> (Interval, Interval) {
        (self.detection.window.max(SKEW), self.horizon.max(SKEW))
    }

    pub(super) fn check(&self, name: &str) -> Result<(), SettingsError> {
        let Limits {
            window,
            max_keys,
            max_key_bytes,
            max_heads,
            max_remembered,
        } = self.detection;
        if !(1..=MAX_NAME).contains(&name.len()) {
            Err(SettingsError::Name(name.len()))
        } else if !(MIN_BUDGET..=MAX_HEADER).contains(&self.budget) {
            Err(SettingsError::Budget(self.budget))
        } else if self.horizon < window {
            Err(SettingsError::Horizon)
        } else if [max_keys, max_key_bytes, max_heads, max_remembered].contains(&0) {
            Err(SettingsError::Zero)
        } else {
            Ok(())
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            budget: 3 * 1024,
            horizon: Interval::from_secs(600),
            is_serialized: false,
            is_signed: false,
            detection: Limits::default(),
        }
    }
}
