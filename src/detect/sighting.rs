use std::fmt;

use serde::{Deserialize, Serialize};

use crate::date::Date;
use crate::stamp::Optional;
use crate::{Route, Stamp, TraceParent, label};

/// Longer destinations are shortened before they are remembered or reported.
const MAX_DESTINATION: usize = 512;

/// The circumstances in which a node met a message.
#[derive(Clone, Debug, Default)]
pub(crate) struct Receipt {
    pub(crate) destination: String,
    /// A digest of the destination and record key; `None` for a temporary destination.
    pub(crate) place: Option<u128>,
    /// The key that a consumer's function named.
    pub(crate) key: Optional<String>,
    pub(crate) trace: Option<TraceParent>,
    pub(crate) arrived: Date,
    /// A digest of the subscription and partition, within which order is expected.
    pub(crate) lane: u128,
    pub(crate) offset: Option<i64>,
}

impl Receipt {
    #[inline]
    pub(crate) fn reset(&mut self, route: &Route<'_>, trace: Option<TraceParent>) {
        self.destination.clear();
        self.destination
            .push_str(&label::bounded(route.destination, MAX_DESTINATION));
        let destination = label::digest(route.destination.as_bytes());
        let record_key = route
            .record_key
            .map_or(0, |key| label::digest(key).rotate_left(1));
        self.place = (!route.temporary).then_some(destination ^ record_key);
        self.key.clear();
        self.trace = trace;
        self.lane = route
            .position
            .map_or(0, |(partition, _)| destination ^ (partition as u128) << 64);
        self.offset = route.position.map(|(_, offset)| offset);
    }
}

/// A message as a node saw it: its stamp, and where it went. It never holds the payload.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "Repr", from = "Repr")]
pub struct Sighting(pub(crate) Stamp);

impl Sighting {
    /// The message's stamp, which names its sender.
    pub fn stamp(&self) -> &Stamp {
        &self.0
    }

    /// The subject, topic or `exchange:routing key`.
    pub fn destination(&self) -> &str {
        &self.receipt().destination
    }

    /// Its key, as named by its publisher or else by the consumer's function.
    #[inline]
    pub fn key(&self) -> Option<&str> {
        self.0
            .key()
            .or(self.receipt().key.get().map(String::as_str))
    }

    /// The span that published it.
    pub fn trace(&self) -> Option<TraceParent> {
        self.receipt().trace
    }

    #[inline]
    pub(crate) fn receipt(&self) -> &Receipt {
        &self.0.0.receipt
    }

    #[inline]
    pub(crate) fn weight(&self) -> usize {
        self.0.0.weight()
    }
}

impl fmt::Debug for Sighting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sighting")
            .field("stamp", &self.0)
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
            traceparent: seen.trace(),
            stamp: seen.0,
        }
    }
}

impl From<Repr> for Sighting {
    fn from(
        Repr {
            mut stamp,
            destination,
            key,
            traceparent,
        }: Repr,
    ) -> Self {
        let receipt = &mut stamp.0.receipt;
        receipt.reset(&Route::new(&destination), traceparent);
        if let Some(key) = key {
            *receipt.key.fill() = key;
        }
        Self(stamp)
    }
}
