//! Takes each message to the tables that it belongs in.

use super::finding::{Finding, FindingKind, Verdict};
use super::lag::Offsets;
use super::lateness::{Latest, find_late};
use super::message::{Lane, Message, Spot, SubscriptionId};
use super::races::Hearing;
use super::recent::{Novelty, Receipt, Recent};
use super::record::Record;
use super::route::Place;
use super::standing::{Evidence, Party, Standing, Viewpoint, evidence};
use super::table::Table;
use super::writes::Writes;
use crate::clock::{Answer, Clock, Date, Interval, NodeId};
use crate::stamp::text::digest;
use crate::stamp::{Excuses, Stamp};

/// For destinations and for lanes, each. They have tables of their own so that traffic without
/// keys can never push a key out.
const MAX_PLACES: usize = 4096;
const MAX_PLACE_BYTES: usize = 3 << 20;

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
            max_key_bytes: 48 << 20,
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

    /// The node has taken a new id.
    pub(crate) fn set_own(&mut self, own: NodeId) {
        self.own = own;
    }

    /// Judges a message that is no delivery: one that the node has sent, or one from a log. Only
    /// races are looked for.
    pub fn written(&mut self, message: &Message<'_>, offsets: &dyn Offsets) -> Verdict {
        let mut verdict = Verdict::default();
        self.judge(self.hearing(message, offsets), &mut verdict);
        verdict
    }

    /// Judges a delivery. It `is_news` if the node's clock certainly did not cover it, as is usual.
    /// Then no earlier delivery can be it or follow it, and none is searched.
    pub(crate) fn delivered(
        &mut self,
        message: &Message<'_>,
        subscription: SubscriptionId,
        is_news: bool,
        offsets: &dyn Offsets,
    ) -> Verdict {
        let mut verdict = Verdict::default();
        let spot = Spot::new(subscription, message.passage);
        let receipt = Receipt {
            subscription,
            event: message.stamp.id(),
            body: message.passage.body,
            spot,
        };
        let novelty = if is_news {
            Novelty::New
        } else {
            self.recent.novelty(receipt)
        };
        self.recent.push(receipt);
        match novelty {
            Novelty::New => {
                let hearing = Hearing {
                    is_news,
                    delivered: Some(spot),
                    ..self.hearing(message, offsets)
                };
                self.judge(hearing, &mut verdict);
            }
            Novelty::Duplicate => {}
            // The stamp says nothing of when this message was made.
            Novelty::CopiedStamp => return verdict,
        }

        if message.passage.is_scheduled {
            return verdict;
        }
        if !is_news {
            self.find_late(message, spot, &mut verdict);
        }
        if novelty == Novelty::Duplicate {
            verdict.findings.push(Finding::new(
                FindingKind::Duplicate,
                message.sighting(),
                None,
            ));
        } else if !message.passage.is_temporary {
            let empty = || Latest::new(self.own.seed());
            self.lanes
                .update(spot.lane, empty, |latest| latest.put(message, spot));
        }
        verdict
    }

    /// What a write on this key inherits from the other nodes' writes that it has read. `start` is
    /// the node's clock when its handler began, if that has advanced since.
    pub(crate) fn lend_excuses(&self, key: &[u8], start: Option<&Clock>, excuses: &mut Excuses) {
        let Some(writes) = self.keys.peek(&digest(key)) else {
            return;
        };
        let lend = |record: &Record| {
            if record.event.node != self.own {
                excuses.extend(record.stamp().view().excuses());
            }
        };
        match start {
            Some(start) => writes
                .records()
                .filter(|it| start.covers(it.event, 0) == Answer::Yes)
                .for_each(lend),
            None => writes.heads().for_each(lend),
        }
    }

    /// When the latest key to be evicted had last been written, if one has gone since the last
    /// call.
    pub(crate) fn take_eviction(&mut self) -> Option<Date> {
        self.keys.take_eviction()
    }

    /// The memory of all that it remembers.
    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.keys.bytes() + self.places.bytes() + self.lanes.bytes() + self.recent.bytes()
    }

    /// Gives up memory until each of its parts has at most this share of what it had.
    pub(crate) fn trim(&mut self, share: f64) {
        self.keys.trim(share);
        self.places.trim(share);
        self.lanes.trim(share);
        self.recent.trim(share);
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

    fn hearing<'a>(&self, new: &'a Message<'a>, offsets: &'a dyn Offsets) -> Hearing<'a> {
        let viewpoint = Viewpoint {
            own: self.own,
            offsets,
        };
        Hearing {
            new,
            is_news: false,
            delivered: None,
            window: self.limits.window,
            viewpoint,
        }
    }

    fn judge(&mut self, hearing: Hearing<'_>, verdict: &mut Verdict) {
        let Hearing { new, delivered, .. } = hearing;
        let key = new.key();
        let judge = |writes: &mut Writes| {
            if let Some(known) = writes.find(new.stamp.id()) {
                known.delivered = delivered.or(known.delivered);
                return;
            }
            let is_head = match key {
                Some(_) => hearing.judge_write(writes, verdict),
                None => hearing.judge_unkeyed(writes, verdict),
            };
            writes.push(new, delivered, is_head);
            self.heads_evicted += u64::from(writes.limit_heads(self.limits.max_heads));
        };
        if let Some(key) = key {
            self.keys.update(digest(key), Writes::default, judge);
        } else if let Some(place) = new.passage.place() {
            self.places.update(place, Writes::default, judge);
        }
    }

    /// A message with a key can be overtaken only by another on that key.
    fn find_late(&self, new: &Message<'_>, spot: Spot, verdict: &mut Verdict) {
        if let Some(key) = new.key() {
            let earlier = self
                .keys
                .peek(&digest(key))
                .into_iter()
                .flat_map(Writes::records);
            find_late(earlier, new, spot, verdict);
        } else if let Some(latest) = self
            .lanes
            .peek(&spot.lane)
            .filter(|_| !new.passage.is_temporary)
        {
            find_late(latest.unknown_to(new), new, spot, verdict);
        }
    }
}

/// Whether two stamps are of writes on one key of which neither has read the other, taking their
/// dates to be right. If so, it says what that rests on.
pub fn are_rivals(first: &Stamp, second: &Stamp) -> Option<Evidence> {
    if first == second || first.key()? != second.key()? {
        return None;
    }
    let (first, second) = (first.view(), second.view());
    if !(first.shares_generation(second) || first.has_basis() && second.has_basis()) {
        return None;
    }
    let viewpoint = Viewpoint {
        own: NodeId::default(),
        offsets: &(),
    };
    let party = |write| Party {
        write,
        is_delivered: true,
    };
    let races = viewpoint.standing(party(first), party(second)) == Standing::Races;
    races.then(|| evidence(first, second))
}
