use serde::{Deserialize, Serialize};

use crate::detect::{FindingKind, Verdict};
use crate::stamp::{Stamp, StampError};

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
    /// Stamps without a signature at a node that signs, whether it accepted them or not.
    #[serde(default)]
    pub unsigned: u64,
    /// Stamps that were refused for a signature that was wrong or could not be checked.
    #[serde(default)]
    pub badly_signed: u64,
    /// Conflicts that only repeated an earlier one. They are not among the
    /// [`findings`](Self::findings).
    #[serde(default)]
    pub echoes: u64,
    /// Comparisons that forgetting or a message without a stamp left open.
    pub unknown_relations: u64,
    /// Messages sent without a stamp, because it would have passed the broker's limit.
    pub stamps_left_off: u64,
    /// Senders whose dates lay far ahead of the local clock.
    pub skewed_senders: u64,
    /// Times that the node moved to a later generation, as it or a peer healed.
    #[serde(default)]
    pub generations: u64,
    /// Counters that were found to be false.
    #[serde(default)]
    pub false_counters: u64,
    /// Times that the node took a new id.
    #[serde(default)]
    pub new_ids: u64,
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
    /// Scopes dropped at the bound on their number, and stamps that had no room for all the rest.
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
    findings: [u64; FindingKind::ALL.len()],
    traffic: Vec<Traffic>,
}

/// Messages through one kind of broker.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Traffic {
    /// The kind of broker, as OpenTelemetry's `messaging.system` names it.
    pub system: String,
    /// Messages given to a client.
    pub sent: u64,
    /// Messages handed to the application.
    pub consumed: u64,
}

/// A kind of broker that an engine counts messages for.
#[derive(Clone, Copy, Debug)]
pub struct SystemId(usize);

/// Something that happened outside the engine, and belongs in its [`Stats`].
#[derive(Clone, Copy, Debug)]
pub enum Count {
    /// A message went without its stamp.
    StampLeftOff,
    /// A publish will not be judged.
    Unjudged,
    /// The number of held messages changed by this much.
    Held(i64),
    /// This many held messages were released early.
    ReleasedWhenFull(u64),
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

    /// Messages sent and consumed, for each kind of broker.
    pub fn traffic(&self) -> &[Traffic] {
        &self.traffic
    }

    pub(super) fn system(&mut self, name: &str) -> SystemId {
        let known = self
            .traffic
            .iter()
            .position(|traffic| traffic.system == name);
        SystemId(known.unwrap_or_else(|| {
            self.traffic.push(Traffic {
                system: name.to_owned(),
                ..Traffic::default()
            });
            self.traffic.len() - 1
        }))
    }

    pub(super) fn traffic_on(&mut self, system: SystemId) -> &mut Traffic {
        &mut self.traffic[system.0]
    }

    pub(super) fn count(&mut self, count: Count) {
        match count {
            Count::StampLeftOff => self.stamps_left_off += 1,
            Count::Unjudged => self.publishes_unjudged += 1,
            Count::Held(change) => self.held = self.held.saturating_add_signed(change),
            Count::ReleasedWhenFull(count) => self.released_when_full += count,
        }
    }

    pub(super) fn count_signature(&mut self, stamp: &Result<Stamp, StampError>) {
        use StampError::{BadSignature, NoPayload, UnknownKey, Unsigned};
        match stamp
            .as_ref()
            .map_err(|&it| it)
            .and_then(|it| it.view().signature())
        {
            Err(Unsigned) => self.unsigned += 1,
            Err(BadSignature | UnknownKey | NoPayload) => self.badly_signed += 1,
            _ => {}
        }
    }

    pub(super) fn count_verdict(&mut self, verdict: &Verdict) {
        self.unknown_relations += u64::from(verdict.unknown);
        for finding in &verdict.findings {
            match finding.is_echo() {
                true => self.echoes += 1,
                false => self.findings[finding.kind() as usize] += 1,
            }
        }
    }
}
