//! Takes each message to the tables that it belongs in.

use super::finding::{Finding, FindingKind, Verdict};
use super::lateness::{Latest, find_late};
use super::message::{Lane, Message, Spot, SubscriptionId};
use super::races::Hearing;
use super::recent::{Identity, Receipt, Recent};
use super::route::Place;
use super::table::Table;
use super::writes::Writes;
use crate::clock::{Interval, NodeId};
use crate::stamp::text::digest;

/// For destinations and for lanes, each. They have tables of their own so that traffic without
/// keys can never push a key out.
const MAX_PLACES: usize = 4096;
const MAX_PLACE_BYTES: usize = 4 << 20;

/// How much a [`Detector`] remembers, and what it counts as close in time.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How close in time two messages without a basis must be to count as a race.
    pub window: Interval,
    /// How many keys are remembered.
    pub max_keys: usize,
    /// In how much memory.
    pub max_key_bytes: usize,
    /// How many concurrent messages are remembered of one key or destination.
    pub max_heads: usize,
    /// How many of the latest deliveries are remembered for telling duplicates.
    pub max_remembered: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            window: Interval::from_secs(60),
            max_keys: 100_000,
            max_key_bytes: 32 << 20,
            max_heads: 16,
            max_remembered: 10_000,
        }
    }
}

/// How full a [`Detector`] is, and what it has dropped.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// Keys remembered now.
    pub keys: u64,
    /// The memory of its tables.
    pub bytes: u64,
    /// Keys dropped.
    pub keys_evicted: u64,
    /// Destinations and lanes dropped.
    pub places_evicted: u64,
    /// Heads dropped.
    pub heads_evicted: u64,
    /// Deliveries no longer remembered for telling duplicates.
    pub deliveries_evicted: u64,
}

/// Judges each message against those that came before it.
#[derive(Debug)]
pub struct Detector {
    own: NodeId,
    limits: Limits,
    /// By the digest of the key.
    keys: Table<u128, Writes>,
    /// The messages that have no key.
    places: Table<Place, Writes>,
    lanes: Table<Lane, Latest>,
    recent: Recent,
    heads_evicted: u64,
}

impl Detector {
    /// The detector of the node `own`. One that only observes can take any id.
    pub fn new(own: NodeId, limits: Limits) -> Self {
        Self {
            own,
            limits,
            keys: Table::new(limits.max_keys, limits.max_key_bytes, own.seed()),
            places: Table::new(MAX_PLACES, MAX_PLACE_BYTES, own.seed()),
            lanes: Table::new(MAX_PLACES, MAX_PLACE_BYTES, own.seed()),
            recent: Recent::new(limits.max_remembered, own.seed()),
            heads_evicted: 0,
        }
    }

    /// Judges a message that is no delivery: one that the node has sent, or one from a log. Only
    /// races are looked for.
    pub fn written(&mut self, message: &Message<'_>) -> Verdict {
        let mut verdict = Verdict::default();
        self.judge(self.hearing(message, false), None, &mut verdict);
        verdict
    }

    /// Judges a delivery. It `is_news` if the node's clock certainly did not cover it, as is usual.
    /// Then no earlier delivery can be it or follow it, and none is searched.
    pub(crate) fn delivered(
        &mut self,
        message: &Message<'_>,
        subscription: SubscriptionId,
        is_news: bool,
    ) -> Verdict {
        let mut verdict = Verdict::default();
        let spot = Spot::new(subscription, message.passage);
        let receipt = Receipt {
            identity: Identity {
                subscription,
                event: message.stamp.id(),
            },
            spot,
        };
        let is_duplicate = !is_news && self.recent.has(receipt);
        self.recent.push(receipt);
        if is_duplicate {
            verdict.findings.push(Finding::new(
                FindingKind::Duplicate,
                message.sighting(),
                None,
            ));
            return verdict;
        }

        self.judge(self.hearing(message, is_news), Some(spot), &mut verdict);
        if !message.passage.is_temporary {
            self.lanes.update(
                spot.lane,
                || Latest::new(self.own.seed()),
                |latest| {
                    // A message with a key is late only against the others on that key.
                    if !is_news && message.key().is_none() {
                        find_late(latest.unknown_to(message), message, spot, &mut verdict);
                    }
                    latest.put(message, spot);
                },
            );
        }
        verdict
    }

    /// How full it is, and what it has dropped.
    pub fn usage(&self) -> Usage {
        Usage {
            keys: self.keys.len() as u64,
            bytes: (self.keys.bytes() + self.places.bytes() + self.lanes.bytes()) as u64,
            keys_evicted: self.keys.evicted(),
            places_evicted: self.places.evicted() + self.lanes.evicted(),
            heads_evicted: self.heads_evicted,
            deliveries_evicted: self.recent.evicted(),
        }
    }

    fn hearing<'a>(&self, new: &'a Message<'a>, is_news: bool) -> Hearing<'a> {
        let is_own = new.stamp.id().node == self.own;
        Hearing {
            new,
            is_news,
            is_own,
            window: self.limits.window,
        }
    }

    fn judge(&mut self, hearing: Hearing<'_>, delivered: Option<Spot>, verdict: &mut Verdict) {
        let (new, key) = (hearing.new, hearing.new.key());
        let judge = |writes: &mut Writes| {
            let known = writes.find(new.stamp.id());
            let is_known = known.is_some();
            if let Some(record) = known {
                record.delivered = delivered.or(record.delivered);
            }
            let is_head = !is_known && hearing.judge(writes, verdict);
            if let Some(spot) = delivered.filter(|_| !hearing.is_news && key.is_some()) {
                find_late(writes.iter().map(|write| &write.record), new, spot, verdict);
            }
            if !is_known {
                writes.push(new, delivered, is_head);
                self.heads_evicted += u64::from(writes.limit_heads(self.limits.max_heads));
            }
        };
        if let Some(key) = key {
            self.keys.update(digest(key), Writes::default, judge);
        } else if let Some(place) = new.passage.place() {
            self.places.update(place, Writes::default, judge);
        }
    }
}
