//! Finds the deliveries that come after something that they caused.

use super::finding::{Finding, FindingKind, Verdict};
use super::message::{Message, Spot};
use super::record::Record;
use super::table::Slot;
use crate::clock::{Answer, Date, Map, NodeId, Seed};

const MAX_SENDERS: usize = 256;

/// Reports the first of the `earlier` deliveries that overtook `new`.
pub(super) fn find_late<'a>(
    earlier: impl Iterator<Item = &'a Record>,
    new: &Message<'_>,
    spot: Spot,
    verdict: &mut Verdict,
) {
    let (stamp, mut is_unknown) = (new.stamp.view(), false);
    for earlier in earlier.filter(|it| it.delivered.is_some_and(|earlier| !spot.rewinds(earlier))) {
        if earlier.event.id() == new.stamp.id() || stamp.follows(earlier.event) == Answer::Yes {
            continue;
        }
        match earlier.stamp().view().follows(stamp.event()) {
            Answer::Yes => {
                let late =
                    Finding::new(FindingKind::Late, new.sighting(), Some(earlier.sighting()));
                return verdict.findings.push(late);
            }
            Answer::Unknown => is_unknown = true,
            Answer::No => {}
        }
    }
    verdict.unknown += u32::from(is_unknown);
}

/// Each sender's latest delivery in one lane.
#[derive(Debug)]
pub(super) struct Latest {
    by_sender: Map<NodeId, Numbered>,
    deliveries: u64,
    record_bytes: usize,
}

#[derive(Debug)]
struct Numbered {
    /// Its place among the lane's deliveries.
    number: u64,
    record: Record,
}

impl Latest {
    pub(super) fn new(seed: Seed) -> Self {
        Self {
            by_sender: Map::with_hasher(seed),
            deliveries: 0,
            record_bytes: 0,
        }
    }

    /// The deliveries that `new` does not follow, oldest first. Only those can have overtaken it.
    pub(super) fn unknown_to(&self, new: &Message<'_>) -> impl Iterator<Item = &Record> {
        let is_unknown = |it: &&Numbered| new.stamp.view().follows(it.record.event) != Answer::Yes;
        let mut latest: Vec<_> = self.by_sender.values().filter(is_unknown).collect();
        latest.sort_unstable_by_key(|it| it.number);
        latest.into_iter().map(|it| &it.record)
    }

    pub(super) fn put(&mut self, new: &Message<'_>, spot: Spot) {
        let id = new.stamp.id();
        self.deliveries += 1;
        let Some(latest) = self.by_sender.get_mut(&id.node) else {
            return self.add_sender(new, spot);
        };
        if latest.record.event.counter() <= id.counter {
            self.record_bytes -= latest.record.heap_bytes();
            latest.record.overwrite(new, Some(spot));
            latest.number = self.deliveries;
            self.record_bytes += latest.record.heap_bytes();
        }
    }

    #[cold]
    fn add_sender(&mut self, new: &Message<'_>, spot: Spot) {
        if self.by_sender.len() >= MAX_SENDERS {
            let idlest = self
                .by_sender
                .iter()
                .min_by_key(|(_, it)| it.number)
                .map(|(&node, _)| node);
            let gone = idlest.and_then(|node| self.by_sender.remove(&node));
            self.record_bytes -= gone.map_or(0, |it| it.record.heap_bytes());
        }
        let record = Record::new(new, Some(spot));
        self.record_bytes += record.heap_bytes();
        self.by_sender.insert(
            new.stamp.id().node,
            Numbered {
                number: self.deliveries,
                record,
            },
        );
    }
}

impl Slot for Latest {
    fn heap_bytes(&self) -> usize {
        self.record_bytes + self.by_sender.capacity() * size_of::<(NodeId, Numbered)>() * 8 / 7
    }

    fn last_used(&self) -> Date {
        self.by_sender
            .values()
            .map(|it| it.record.arrived)
            .max()
            .unwrap_or_default()
    }

    fn shrink(&mut self) {
        self.by_sender
            .values_mut()
            .for_each(|it| it.record.shrink());
        self.record_bytes = self
            .by_sender
            .values()
            .map(|it| it.record.heap_bytes())
            .sum();
    }
}
