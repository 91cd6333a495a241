use std::fmt;

use serde::{Deserialize, Serialize};

use super::trace_parent::TraceParent;
use crate::stamp::Stamp;
use crate::stamp::text::{Destination, Key};

/// A message as a node saw it: its stamp, and where it went. It never holds the payload.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "Repr", from = "Repr")]
pub struct Sighting {
    pub(super) stamp: Stamp,
    pub(super) destination: Destination,
    /// The key that a consumer's function named.
    pub(super) named_key: Option<Key>,
    pub(super) trace: Option<TraceParent>,
}

impl Sighting {
    /// The message's stamp, which names its sender.
    pub fn stamp(&self) -> &Stamp {
        &self.stamp
    }

    /// The subject, topic or `exchange:routing key`.
    pub fn destination(&self) -> &str {
        &self.destination
    }

    /// Its key, as named by its publisher or else by the consumer's function.
    pub fn key(&self) -> Option<&str> {
        self.stamp.key().or(self.named_key.as_deref())
    }

    /// The span that published it.
    pub fn trace(&self) -> Option<TraceParent> {
        self.trace
    }
}

impl fmt::Debug for Sighting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sighting")
            .field("stamp", &self.stamp)
            .field("destination", &self.destination())
            .finish()
    }
}

#[derive(Serialize, Deserialize)]
struct Repr {
    stamp: Stamp,
    destination: String,
    key: Option<String>,
    traceparent: Option<TraceParent>,
}

impl From<Sighting> for Repr {
    fn from(seen: Sighting) -> Self {
        Self {
            destination: seen.destination().to_owned(),
            key: seen.key().map(str::to_owned),
            traceparent: seen.trace,
            stamp: seen.stamp,
        }
    }
}

impl From<Repr> for Sighting {
    fn from(repr: Repr) -> Self {
        Self {
            stamp: repr.stamp,
            destination: Destination::new(&repr.destination),
            named_key: repr.key.as_deref().map(Key::new),
            trace: repr.traceparent,
        }
    }
}
