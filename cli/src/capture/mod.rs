//! Events from any source, in one compact form.

mod conflicts;
mod event_log;
mod graph;
mod jaeger;
mod pairs;
pub(crate) mod shiviz;
mod skew;
mod source;
mod writes;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::SystemTime;

use antecede::{EventId, EventKind, Evidence, FindingKind, NodeId, Stamp, TraceParent};
use antecede_core::clock::{Date, Interval};
use antecede_core::stamp::View;
use anyhow::{Result, ensure};
use foldhash::HashMap;

pub(crate) use self::graph::Graph;
pub(crate) use self::jaeger::root as jaeger_root;
use self::skew::{Link, Links};
pub(crate) use self::source::Sources;
use self::writes::Writes;

/// An event's lane and counter, packed so that a million clocks stay small.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Dot(u64);

impl Dot {
    const COUNTER_BITS: u32 = 44;

    fn new(lane: usize, counter: u64) -> Result<Self> {
        ensure!(
            lane < 1 << (64 - Self::COUNTER_BITS),
            "there are over a million nodes"
        );
        ensure!(
            counter < 1 << Self::COUNTER_BITS,
            "the counter {counter} is above the limit, 2^44"
        );
        Ok(Self((lane as u64) << Self::COUNTER_BITS | counter))
    }

    pub(crate) fn lane(self) -> usize {
        (self.0 >> Self::COUNTER_BITS) as usize
    }

    pub(crate) fn counter(self) -> u64 {
        self.0 & ((1 << Self::COUNTER_BITS) - 1)
    }
}

/// One node's timeline.
#[derive(Default)]
pub(crate) struct Lane {
    /// Empty for a node that only others' clocks mention.
    pub(crate) name: String,
    pub(crate) id: Option<NodeId>,
    /// In counter order, once reading has ended.
    pub(crate) events: Vec<usize>,
}

/// A place in [`Capture::texts`]; zero is the empty text.
pub(crate) type Text = u32;

pub(crate) struct Event {
    pub(crate) dot: Dot,
    /// Logs of other tools don't say.
    pub(crate) kind: Option<EventKind>,
    /// False for one that is known only from another's record. Those are drawn but not counted.
    pub(crate) is_recorded: bool,
    pub(crate) has_forgotten: bool,
    clock: Range<usize>,
    pub(crate) from: Option<Dot>,
    pub(crate) label: Text,
    pub(crate) destination: Text,
    pub(crate) key: Text,
    pub(crate) trace: Option<TraceParent>,
    pub(crate) millis: Option<u64>,
}

/// Field order is the order of reports.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Found {
    pub(crate) kind: FindingKind,
    pub(crate) message: Dot,
    /// For a gap, the first message missing.
    pub(crate) other: Option<Dot>,
    /// The delivery, for the kinds that depend on who received.
    pub(crate) at: Option<Dot>,
}

impl Found {
    /// A race is one finding, whichever message came first and however many nodes saw it.
    fn race(kind: FindingKind, a: Dot, b: Dot) -> Self {
        Self {
            kind,
            message: a.max(b),
            other: Some(a.min(b)),
            at: None,
        }
    }
}

/// What more is known of a conflict.
#[derive(Clone, Copy, Default)]
pub(crate) struct Conflict {
    pub(crate) evidence: Option<Evidence>,
    /// Whether a later write has read both sides.
    pub(crate) is_settled: bool,
}

/// serde borrows a `Cow` only where it is a field's own type.
#[derive(serde::Deserialize)]
struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

/// What a source says of a message besides its stamp.
#[derive(Clone, Copy, Default)]
struct Details<'a> {
    label: Option<&'a str>,
    destination: Option<&'a str>,
    key: Option<&'a str>,
    trace: Option<TraceParent>,
    /// From the event's own node, and so preferred to what a relay or a receiver says.
    is_first_hand: bool,
}

#[derive(Default)]
pub(crate) struct Capture {
    pub(crate) lanes: Vec<Lane>,
    pub(crate) events: Vec<Event>,
    pub(crate) findings: BTreeSet<Found>,
    pub(crate) conflicts: BTreeMap<Found, Conflict>,
    /// Comparisons of writes that were left open.
    pub(crate) unknown: u64,
    /// Stamps that were taken for transactions which did not commit, as far as can be told.
    pub(crate) never_sent: usize,
    /// What may be missing from the sources, a sentence each.
    pub(crate) omissions: Vec<String>,
    /// How many deliveries had no stamp, by destination.
    pub(crate) unstamped: BTreeMap<Text, u64>,
    pub(crate) texts: Vec<Box<str>>,
    clocks: Vec<Dot>,
    by_dot: HashMap<Dot, usize>,
    lane_by_id: HashMap<NodeId, usize>,
    lane_by_host: HashMap<Box<str>, usize>,
    text_by_value: HashMap<Box<str>, Text>,
    writes: Writes,
    links: Links,
}

impl Capture {
    fn new() -> Self {
        Self {
            texts: vec!["".into()],
            ..Self::default()
        }
    }

    pub(crate) fn clock(&self, event: &Event) -> &[Dot] {
        &self.clocks[event.clock.clone()]
    }

    pub(crate) fn find(&self, dot: Dot) -> Option<usize> {
        self.by_dot.get(&dot).copied()
    }

    pub(crate) fn text(&self, text: Text) -> Option<&str> {
        (text > 0).then(|| &*self.texts[text as usize])
    }

    /// A lane's name, or else its id.
    pub(crate) fn name(&self, lane: usize) -> String {
        let lane = &self.lanes[lane];
        lane.id
            .filter(|_| lane.name.is_empty())
            .map_or_else(|| lane.name.clone(), |id| id.to_string())
    }

    /// How many of a lane's events are at or before a dot.
    pub(crate) fn rank(&self, dot: Dot) -> usize {
        self.lanes[dot.lane()]
            .events
            .partition_point(|&event| self.events[event].dot <= dot)
    }

    fn intern(&mut self, text: Option<&str>) -> Text {
        let Some(text) = text.filter(|text| !text.is_empty()) else {
            return 0;
        };
        self.text_by_value.get(text).copied().unwrap_or_else(|| {
            let place = self.store(text);
            self.text_by_value.insert(text.into(), place);
            place
        })
    }

    fn store(&mut self, text: &str) -> Text {
        self.texts.push(text.into());
        (self.texts.len() - 1) as Text
    }

    fn dot(&mut self, id: EventId) -> Result<Dot> {
        let lane = *self.lane_by_id.entry(id.node).or_insert_with(|| {
            self.lanes.push(Lane {
                id: Some(id.node),
                ..Lane::default()
            });
            self.lanes.len() - 1
        });
        Dot::new(lane, id.counter)
    }

    fn name_lane(&mut self, dot: Dot, name: &str) {
        let lane = &mut self.lanes[dot.lane()];
        if lane.name.is_empty() {
            lane.name = name.to_owned();
        }
    }

    /// Adds an event whose clock is all that was pushed to `clocks` from `start` on.
    fn push(&mut self, dot: Dot, start: usize) -> &mut Event {
        self.by_dot.insert(dot, self.events.len());
        self.lanes[dot.lane()].events.push(self.events.len());
        self.events.push(Event {
            dot,
            kind: None,
            is_recorded: false,
            has_forgotten: false,
            clock: start..self.clocks.len(),
            from: None,
            label: 0,
            destination: 0,
            key: 0,
            trace: None,
            millis: None,
        });
        self.events.last_mut().expect("pushed above")
    }

    /// Adds the event of a stamp, or completes it if another record has added it already.
    fn add(&mut self, stamp: &Stamp, kind: EventKind, details: Details<'_>) -> Result<&mut Event> {
        let dot = self.dot(stamp.id())?;
        let at = match self.find(dot) {
            Some(at) if self.events[at].millis.is_some() => at,
            known => {
                let start = self.clocks.len();
                for entry in View::from(stamp).known() {
                    let entry = self.dot(entry)?;
                    self.clocks.push(entry);
                }
                self.name_lane(dot, stamp.name());
                let (clock, at) = (start..self.clocks.len(), known.unwrap_or(self.events.len()));
                let event = if known.is_some() {
                    &mut self.events[at]
                } else {
                    self.push(dot, start)
                };
                (event.clock, event.kind, event.has_forgotten) =
                    (clock, Some(kind), View::from(stamp).has_forgotten());
                event.millis = Some(
                    stamp
                        .time()
                        .duration_since(SystemTime::UNIX_EPOCH)
                        .unwrap_or_default()
                        .as_millis() as u64,
                );
                at
            }
        };
        let key = stamp.key().or(details.key);
        if kind == EventKind::Publish && key.is_some() {
            self.writes
                .headers
                .entry(dot)
                .or_insert_with(|| stamp.to_header().into());
        }
        let given = [details.label, details.destination, key].map(|text| self.intern(text));
        let event = &mut self.events[at];
        for (field, given) in [&mut event.label, &mut event.destination, &mut event.key]
            .into_iter()
            .zip(given)
        {
            *field = if *field == 0 || details.is_first_hand && given > 0 {
                given
            } else {
                *field
            };
        }
        event.trace = details
            .trace
            .filter(|_| details.is_first_hand)
            .or(event.trace)
            .or(details.trace);
        Ok(event)
    }

    /// Notes that a node got a message, at this date by its own clock.
    fn delivered(&mut self, message: &Stamp, receiver: NodeId, date: Date) -> Result<()> {
        let dot = self.dot(message.id())?;
        self.writes.hear(dot);
        let link = Link {
            sender: message.id().node,
            receiver,
        };
        self.links.observe(link, View::from(message).date(), date);
        Ok(())
    }

    /// Takes a finding that a node recorded. Conflicts are judged afresh when reading ends.
    fn report(&mut self, found: Found, evidence: Option<Evidence>) {
        match (found.kind, found.other) {
            (FindingKind::Conflict, Some(other)) => {
                let pair = [found.message.max(other), found.message.min(other)];
                let recorded = self.writes.recorded.entry(pair).or_default();
                *recorded = evidence.or(*recorded);
            }
            (FindingKind::Concurrent, Some(other)) => {
                self.findings
                    .insert(Found::race(found.kind, found.message, other));
            }
            _ => _ = self.findings.insert(found),
        }
    }

    /// Ends reading.
    fn finish(&mut self, window: Interval) -> Result<()> {
        for lane in &mut self.lanes {
            lane.events
                .sort_unstable_by_key(|&event| self.events[event].dot);
        }
        self.find_conflicts(window)
    }
}
