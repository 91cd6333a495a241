//! How two writes on one key stand to each other.

use serde::{Deserialize, Serialize};

use super::lag::{Offset, Offsets};
use crate::clock::{Answer, Date, Entry, NodeId};
use crate::stamp::{Excuse, Relation, Rule, Service, TOLERANCE, View};

/// What a conflict rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Evidence {
    /// One of the writes says what it was derived from, and the other is not in that. This proves a
    /// stale read.
    Basis,
    /// Each was being worked on before the other was known. This is harmless if their store takes
    /// one write at a time.
    Overlapped,
    /// No message had told either writer of the other's write.
    Unaware,
}

impl Evidence {
    /// The word used in spans and logs.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Basis => "basis",
            Self::Overlapped => "overlapped",
            Self::Unaware => "unaware",
        }
    }
}

/// What two writes are to each other, going by their stamps alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    /// The first has read the second.
    Follows(Ground),
    /// The second has read the first.
    Precedes(Ground),
    /// Neither has read the other.
    Races,
    /// What would tell has been forgotten.
    Unknown,
}

/// Why one write is taken to have read another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ground {
    /// Its stamp says so.
    Stamp,
    /// The other was in their service's store by then.
    Store,
    /// It may have, through a message without a stamp. Nobody can tell.
    BrokenPath,
}

/// One of two writes that are compared.
#[derive(Clone, Copy, Debug)]
pub(super) struct Party<'a> {
    pub(super) write: View<'a>,
    /// Whether the judge got it as a delivery, and not by sending it.
    pub(super) is_delivered: bool,
}

/// All that is needed of a write to ask whether it has been read.
#[derive(Clone, Copy, Debug)]
pub(super) struct Earlier {
    pub(super) event: Entry,
    service: Service,
    /// The end of the latest broken path that it is behind itself.
    broken_until: Option<Date>,
    /// Whether it has a basis that goes back to an excused write of its own service.
    is_heir: bool,
    is_delivered: bool,
}

impl From<Party<'_>> for Earlier {
    fn from(
        Party {
            write,
            is_delivered,
        }: Party<'_>,
    ) -> Self {
        let broken = write.excuses().filter(|excuse| excuse.service.is_none());
        let broken_until = broken.map(|excuse| excuse.until).max();
        let service = write.service();
        let is_heir = write.has_basis() && write.excuses().any(|it| it.service == Some(service));
        Self {
            event: write.event(),
            service,
            broken_until,
            is_heir,
            is_delivered,
        }
    }
}

/// Puts the dates of two writers side by side.
#[derive(Clone, Copy, Default)]
struct Timeline {
    reader: Offset,
    earlier: Offset,
}

impl Timeline {
    fn reversed(self) -> Self {
        Self {
            reader: self.earlier,
            earlier: self.reader,
        }
    }

    fn is_within(self, earlier: Earlier, until: Date) -> bool {
        self.earlier.correct(earlier.event.date) <= self.reader.correct(until)
    }
}

/// Where a judge stands: which node it is, and what it knows of the senders' clocks.
#[derive(Clone, Copy)]
pub(super) struct Viewpoint<'a> {
    pub(super) own: NodeId,
    pub(super) offsets: &'a dyn Offsets,
}

impl Viewpoint<'_> {
    pub(super) fn standing(self, first: Party<'_>, second: Party<'_>) -> Standing {
        let has_read = |a: Party<'_>, b: Party<'_>| a.write.has_read(b.write.event());
        match (has_read(first, second), has_read(second, first)) {
            (Answer::Yes, _) => Standing::Follows(Ground::Stamp),
            (_, Answer::Yes) => Standing::Precedes(Ground::Stamp),
            answers => self.excused(first, second).unwrap_or(match answers {
                (Answer::No, Answer::No) => Standing::Races,
                _ => Standing::Unknown,
            }),
        }
    }

    /// Whether a write has read another, or may be taken to have, going by their dates as they are.
    pub(super) fn has_taken(self, reader: View<'_>, earlier: Earlier) -> Answer {
        if reader.event().id() == earlier.event.id() {
            return Answer::Yes;
        }
        match reader.has_read(earlier.event) {
            Answer::Yes => Answer::Yes,
            _ if self.is_in_store(reader, earlier, Timeline::default()) => Answer::Yes,
            _ if is_behind_broken_path(reader, earlier, Timeline::default()) => Answer::Unknown,
            answer => answer,
        }
    }

    /// The standing of two writes whose stamps show no reading, if one of them has an excuse.
    fn excused(self, first: Party<'_>, second: Party<'_>) -> Option<Standing> {
        let by_dates = Timeline::default();
        let corrected = self.corrected(first.write, second.write);
        let either_way =
            |ground, timeline: Timeline, test: &dyn Fn(View<'_>, Earlier, Timeline) -> bool| {
                if test(first.write, second.into(), timeline) {
                    Some(Standing::Follows(ground))
                } else {
                    test(second.write, first.into(), timeline.reversed())
                        .then_some(Standing::Precedes(ground))
                }
            };

        // A wrong clock must hide no race, so a store excuses only if it does on both timelines.
        let by_store = |timeline| {
            either_way(Ground::Store, timeline, &|a, b, c| {
                self.is_in_store(a, b, c)
            })
        };
        let store =
            by_store(by_dates).and_then(|standing| corrected.map_or(Some(standing), by_store));
        // A broken path is counted as unknown, so one timeline is enough.
        let by_path = |timeline| either_way(Ground::BrokenPath, timeline, &is_behind_broken_path);
        store
            .or_else(|| by_path(by_dates))
            .or_else(|| corrected.and_then(by_path))
    }

    /// The two writers' dates on the judge's clock, if one of their clocks seems wrong.
    fn corrected(self, first: View<'_>, second: View<'_>) -> Option<Timeline> {
        let offset = |write: View<'_>| match write.event().node {
            node if node == self.own => Some(Offset::default()),
            node => self.offsets.offset(node),
        };
        let (reader, earlier) = (offset(first)?, offset(second)?);
        reader
            .disagrees_with(earlier)
            .then_some(Timeline { reader, earlier })
    }

    fn is_in_store(self, reader: View<'_>, earlier: Earlier, timeline: Timeline) -> bool {
        let Some(account) = reader.account() else {
            return false;
        };
        // A node that is delivered its replicas' writes keeps its state from those messages. It
        // knows that it had not got this one, however old it is.
        let is_from_messages = reader.event().node == self.own
            && earlier.event.node != self.own
            && earlier.is_delivered
            && !account.is_serialized();
        let own = reader.store_excuse().filter(|_| !is_from_messages);
        let covers = |excuse: Excuse| {
            excuse.service == Some(earlier.service) && timeline.is_within(earlier, excuse.until)
        };
        // Two heirs of one excuse came after it, whatever a wrong clock made of its date.
        let inherited = account.excuses().filter(|_| !earlier.is_heir);
        own.into_iter().chain(inherited).any(covers)
    }
}

fn is_behind_broken_path(reader: View<'_>, earlier: Earlier, timeline: Timeline) -> bool {
    let Some(account) = reader.account() else {
        return false;
    };
    let is_replica = reader.service() == earlier.service;
    let own = reader
        .path_excuse()
        .map(|excuse| excuse.until)
        .and_then(|until| {
            // Replicas often take their commands from a sender that is not wrapped. Their handlers
            // are shorter than the tolerance, so with it no overlap of theirs would ever show.
            match (is_replica, account.rule()) {
                (false, _) => Some(until),
                (true, Rule::Handler) => Some(until - TOLERANCE),
                (true, _) => None,
            }
        });
    let inherited = account
        .excuses()
        .filter(|it| it.service.is_none())
        .map(|it| it.until);
    // Two writes that come after the same break know what lies between them, and can still race.
    let inherited = inherited.filter(|&until| earlier.broken_until < Some(until));
    own.into_iter()
        .chain(inherited)
        .any(|until| timeline.is_within(earlier, until))
}

/// What a race between two writes rests on.
pub(super) fn evidence(first: View<'_>, second: View<'_>) -> Evidence {
    let reaches = |a: View<'_>, b: View<'_>| a.has_account() && b.date() + TOLERANCE >= a.began();
    let are_replicas = first.name() == second.name();
    if first.has_basis() || second.has_basis() {
        Evidence::Basis
    } else if first.relation_by_clocks(second) != Relation::Concurrent
        || are_replicas && reaches(first, second) && reaches(second, first)
    {
        Evidence::Overlapped
    } else {
        Evidence::Unaware
    }
}
