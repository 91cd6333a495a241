use serde::{Deserialize, Serialize};

use crate::FindingKind;

/// What a node has counted, and how full it is. Telemetry exports the same figures as metrics.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stats {
    /// Deliveries with a good stamp.
    pub stamped: u64,
    /// Deliveries with none.
    pub unstamped: u64,
    /// Deliveries with a bad one.
    pub malformed: u64,
    /// Comparisons that forgetting left open.
    pub unknown_relations: u64,
    /// Messages sent without a stamp, because it would have passed the broker's limit.
    pub stamps_left_off: u64,
    /// Senders whose dates lay far ahead of the local clock.
    pub skewed_senders: u64,
    /// Panics caught in hooks and key functions.
    pub hook_panics: u64,
    /// Entries forgotten because the horizon had passed.
    pub forgotten_by_horizon: u64,
    /// Entries of a clock or basis forgotten to keep to the header budget.
    pub forgotten_by_budget: u64,
    /// Keys dropped at the bound on their number or bytes.
    pub keys_evicted: u64,
    /// Destinations and partitions dropped likewise.
    pub destinations_evicted: u64,
    /// Heads dropped at the bound for one key or destination.
    pub heads_evicted: u64,
    /// Stamps no longer remembered for telling duplicates.
    pub stamps_evicted: u64,
    /// Scopes dropped at the bound on their number.
    pub scopes_evicted: u64,
    /// Publishes not judged because their transaction had grown past its bound.
    pub publishes_unjudged: u64,
    /// Held messages released early at the bound on their number or bytes.
    pub released_when_full: u64,
    /// Entries in the clock now.
    pub clock_entries: u64,
    /// The length of the latest header.
    pub header_bytes: u64,
    /// Seconds since the latest date forgotten, if there is one.
    pub floor_age_seconds: Option<u64>,
    /// Keys remembered now.
    pub keys: u64,
    /// The memory that remembered keys, destinations and partitions take now.
    pub remembered_bytes: u64,
    /// Messages that ordering holds now.
    pub held: u64,
    pub(crate) findings: [u64; FindingKind::ALL.len()],
    pub(crate) traffic: Vec<Traffic>,
}

/// Messages through one kind of broker.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Traffic {
    pub(crate) system: String,
    pub(crate) sent: u64,
    pub(crate) consumed: u64,
}

impl Stats {
    /// How many findings of a kind were raised.
    pub fn findings(&self, kind: FindingKind) -> u64 {
        self.findings[kind as usize]
    }

    /// Messages published, on all brokers.
    pub fn published(&self) -> u64 {
        self.traffic.iter().map(|traffic| traffic.sent).sum()
    }

    /// Where a kind of broker is counted in `traffic`.
    pub(crate) fn traffic_index(&mut self, system: &str) -> usize {
        self.traffic
            .iter()
            .position(|traffic| traffic.system == system)
            .unwrap_or_else(|| {
                self.traffic.push(Traffic {
                    system: system.to_owned(),
                    ..Traffic::default()
                });
                self.traffic.len() - 1
            })
    }
}
