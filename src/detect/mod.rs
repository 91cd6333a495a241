//! Finds conflicts, concurrent and late messages, and duplicates.

mod finding;
mod recent;
mod sighting;
mod table;

pub use self::finding::{Finding, FindingKind};
use self::recent::{Position, Recent};
pub(crate) use self::sighting::Receipt;
pub use self::sighting::Sighting;
use self::table::{Frontier, Slot, Table};
use crate::clock::Covers;
use crate::date::Date;
use crate::node::Settings;
use crate::{NodeId, Stamp, Stats, label};

/// For destinations and for lanes, each. They have tables of their own so that traffic without
/// keys can never push a key out.
const MAX_PLACES: usize = 4096;
const MAX_PLACE_BYTES: usize = 8 << 20;
const MAX_SENDERS_PER_LANE: usize = 256;

/// What came of judging one message.
#[derive(Clone, Debug, Default)]
pub(crate) struct Verdict {
    pub(crate) findings: Vec<Finding>,
    /// Comparisons that forgetting left open.
    pub(crate) unknown: u32,
}

#[derive(Debug)]
pub(crate) struct Detector {
    /// Its messages are judged when they are sent.
    own: NodeId,
    keys: Table,
    destinations: Table,
    lanes: Table,
    recent: Recent,
    heads: HeadRules,
}

impl Detector {
    pub(crate) fn new(own: NodeId, settings: &Settings) -> Self {
        Self {
            own,
            keys: Table::new(settings.max_keys, settings.max_key_bytes),
            destinations: Table::new(MAX_PLACES, MAX_PLACE_BYTES),
            lanes: Table::new(MAX_PLACES, MAX_PLACE_BYTES),
            recent: Recent::new(settings.max_remembered),
            heads: HeadRules {
                window: settings.window,
                capacity: settings.max_heads,
                evicted: 0,
            },
        }
    }

    /// Judges one of the node's own publishes.
    pub(crate) fn sent(&mut self, seen: &Sighting) -> Verdict {
        let mut verdict = Verdict::default();
        match seen.key() {
            Some(key) => self.keys.update(label::digest(key.as_bytes()), |slot| {
                self.heads.judge(&mut slot.heads, seen, &mut verdict);
            }),
            None => self.judge_unkeyed(seen, &mut verdict),
        }
        verdict
    }

    /// Judges a delivery. It is `news` if the node's clock certainly did not cover it, as is
    /// usual; then no earlier delivery can be it or follow it, and none is searched.
    #[inline]
    pub(crate) fn delivered(&mut self, seen: &Sighting, subscription: u64, news: bool) -> Verdict {
        let mut verdict = Verdict::default();
        let duplicate = !news && self.recent.has(subscription, seen);
        self.recent.push(subscription, seen);
        if duplicate {
            verdict
                .findings
                .push(Finding::new(FindingKind::Duplicate, seen, None));
            return verdict;
        }

        let key = seen.key();
        match key {
            Some(key) => self.keys.update(label::digest(key.as_bytes()), |slot| {
                if !self.heads.judge(&mut slot.heads, seen, &mut verdict)
                    && seen.stamp().id().node != self.own
                {
                    self.heads.judge_superseded(slot, seen, &mut verdict);
                }
                if !news {
                    find_late(&slot.delivered, seen, &mut verdict);
                }
                slot.delivered.put(seen, self.heads.capacity);
            }),
            None => self.judge_unkeyed(seen, &mut verdict),
        }
        if seen.receipt().place.is_some() {
            self.lanes.update(seen.receipt().lane, |slot| {
                if !news && key.is_none() {
                    find_late(&slot.delivered, seen, &mut verdict);
                }
                slot.delivered.put(seen, MAX_SENDERS_PER_LANE);
            });
        }
        verdict
    }

    pub(crate) fn measure(&self, stats: &mut Stats) {
        stats.keys = self.keys.len() as u64;
        stats.remembered_bytes =
            (self.keys.bytes() + self.destinations.bytes() + self.lanes.bytes()) as u64;
        stats.keys_evicted = self.keys.evicted;
        stats.destinations_evicted = self.destinations.evicted + self.lanes.evicted;
        stats.heads_evicted = self.heads.evicted;
        stats.stamps_evicted = self.recent.evicted;
    }

    #[inline]
    fn judge_unkeyed(&mut self, seen: &Sighting, verdict: &mut Verdict) {
        if let Some(place) = seen.receipt().place {
            self.destinations.update(place, |slot| {
                _ = self.heads.judge(&mut slot.heads, seen, verdict)
            });
        }
    }
}

#[derive(Debug)]
struct HeadRules {
    window: Date,
    capacity: usize,
    evicted: u64,
}

impl HeadRules {
    /// Checks a message against the heads, and makes it one. False if it is superseded already.
    #[inline]
    fn judge(&mut self, heads: &mut Frontier, new: &Sighting, verdict: &mut Verdict) -> bool {
        let stamp = new.stamp();
        let mut forgotten = false;
        for head in heads.iter().map(Sighting::stamp) {
            match head.supersedes(stamp) {
                Covers::Yes => return false,
                Covers::No if head == stamp => return true,
                covers => forgotten |= covers == Covers::Unknown,
            }
        }

        let keyed = new.key().is_some();
        let mut rival = None;
        heads.retain(|head| {
            let covers = stamp.supersedes(head.stamp());
            if covers != Covers::Yes && self.is_worth_reporting(new, head) {
                if covers == Covers::Unknown
                    || forgotten && head.stamp().supersedes(stamp) == Covers::Unknown
                {
                    verdict.unknown += 1;
                } else if keyed {
                    verdict
                        .findings
                        .push(Finding::new(FindingKind::Conflict, new, Some(head)));
                } else {
                    // On a busy destination nearly all heads are rivals; the latest stands for them.
                    rival = Some(head.stamp().id());
                }
            }
            covers != Covers::Yes
        });
        if let Some(rival) = rival {
            let head = heads.iter().rfind(|head| head.stamp().id() == rival);
            verdict
                .findings
                .push(Finding::new(FindingKind::Concurrent, new, head));
        }
        self.evicted += u64::from(heads.put(new, self.capacity));
        true
    }

    /// A write can arrive after the one that settled its race. The race was real all the same, so
    /// it is checked against each sender's latest delivery, unless it may have been here before.
    #[cold]
    fn judge_superseded(&self, slot: &Slot, new: &Sighting, verdict: &mut Verdict) {
        let (stamp, id) = (new.stamp(), new.stamp().id());
        let is_as_late = |seen: &Sighting| {
            seen.stamp().id().node == id.node && seen.stamp().id().counter >= id.counter
        };
        if slot
            .delivered
            .iter()
            .chain(slot.heads.iter())
            .any(is_as_late)
        {
            return;
        }
        let is_unaware = |a: &Stamp, b: &Stamp| a.supersedes(b) == Covers::No;
        let races = |seen: &&Sighting| {
            is_unaware(stamp, seen.stamp())
                && is_unaware(seen.stamp(), stamp)
                && self.is_worth_reporting(new, seen)
        };
        verdict.findings.extend(
            slot.delivered
                .iter()
                .filter(races)
                .map(|rival| Finding::new(FindingKind::Conflict, new, Some(rival))),
        );
    }

    /// Without a basis, only messages close in time count: else one restart of a service that
    /// only publishes would make a race of each of its later messages.
    #[inline]
    fn is_worth_reporting(&self, a: &Sighting, b: &Sighting) -> bool {
        let near = |a: Date, b: Date| a.abs_diff(b) <= self.window;
        let date = |seen: &Sighting| seen.stamp().event().date;
        let fresh = |seen: &Sighting| near(date(seen), seen.receipt().arrived);
        near(date(a), date(b))
            || near(a.receipt().arrived, b.receipt().arrived) && (fresh(a) || fresh(b))
            || a.stamp().basis().or(b.stamp().basis()).is_some()
    }
}

fn find_late(delivered: &Frontier, new: &Sighting, verdict: &mut Verdict) {
    let mut unknown = false;
    for earlier in delivered
        .iter()
        .filter(|earlier| !Position::of(new).rewinds(Position::of(earlier)))
    {
        match earlier.stamp().follows(new.stamp()) {
            Covers::Yes => {
                return verdict
                    .findings
                    .push(Finding::new(FindingKind::Late, new, Some(earlier)));
            }
            Covers::Unknown => unknown |= new.stamp().follows(earlier.stamp()) != Covers::Yes,
            Covers::No => {}
        }
    }
    verdict.unknown += u32::from(unknown);
}
