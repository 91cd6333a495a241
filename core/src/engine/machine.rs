//! The engine: each call is one step of one node.

use super::alerts::Alerts;
use super::cause::{Cause, Received};
use super::grounds::{Break, Grounds, Writing};
use super::journal::Journal;
use super::knowledge::{Knowledge, Sections};
use super::notice::{Notice, Renewal, Sender};
use super::own_writes::OwnWrites;
use super::peers::Peers;
use super::settings::{Settings, SettingsError};
use super::stats::{Count, Stats, SystemId};
use super::status::Status;
use crate::clock::{Clock, Date, EventId, Interval, NodeId};
use crate::detect::{Detector, Finding, Message, Passage, SubscriptionId, Verdict};
use crate::stamp::text::{Destination, Key, ScopeName};
use crate::stamp::{Basis, Stamp, StampError};

/// One node's state. It is not shared: the caller keeps it behind a lock if it needs one.
#[derive(Debug)]
pub struct Engine {
    knowledge: Knowledge,
    /// The id that it had before its present one.
    former: Option<NodeId>,
    peers: Peers,
    detector: Detector,
    own_writes: OwnWrites,
    /// The latest delivery, if it had no stamp.
    latest_unstamped: Option<Unstamped>,
    alerts: Alerts,
    journal: Journal,
    settings: Settings,
    /// How many were ever made.
    subscriptions: u64,
}

#[derive(Debug)]
struct Unstamped {
    date: Date,
    destination: Destination,
}

/// The result of a step, and the notices that it raised.
#[derive(Debug)]
pub struct Outcome<T> {
    /// The result.
    pub value: T,
    /// For the caller to report.
    pub notices: Vec<Notice>,
}

/// What the application has said of a message that it publishes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Intent<'a> {
    /// The thing that it is about.
    pub key: Option<&'a Key>,
    /// What it was derived from. This counts only with a key.
    pub basis: Option<&'a Basis>,
    /// The deliveries whose handler makes it. These count only with a key.
    pub causes: &'a [Cause],
    /// The scope in which it asks for causal order.
    pub scope: Option<&'a ScopeName>,
    /// How many messages of its trace led to it.
    pub trace_depth: u8,
}

/// A message that is being handed to the application.
#[derive(Debug)]
pub struct Delivery<'a> {
    /// What its `antecede` header held, if it had one.
    pub stamp: Option<Result<Stamp, StampError>>,
    /// The key that the consumer's function named.
    pub named_key: Option<Key>,
    /// How it travelled.
    pub passage: &'a Passage,
    /// The causes that ordering released it without.
    pub missing: &'a [EventId],
    /// The consumer that got it.
    pub subscription: SubscriptionId,
    /// The kind of broker.
    pub system: SystemId,
}

/// What came of a [`Delivery`].
#[derive(Debug)]
pub struct Delivered {
    /// The delivery, for its handler to publish with.
    pub cause: Cause,
    /// Whether a stamp was merged.
    pub status: Status,
    /// What was found.
    pub verdict: Verdict,
}

impl Engine {
    /// A node that has had no event. `id` must be random, and new each time.
    ///
    /// # Errors
    /// If the name or a setting is out of range.
    pub fn new(id: NodeId, name: &str, settings: Settings) -> Result<Self, SettingsError> {
        settings.check(name)?;
        Ok(Self {
            knowledge: Knowledge::new(id, name, settings),
            former: None,
            peers: Peers::new(id, settings.detection.window),
            detector: Detector::new(id, settings.detection),
            journal: Journal::default(),
            own_writes: OwnWrites::new(settings.detection.max_keys, id.seed()),
            latest_unstamped: None,
            alerts: Alerts::new(&settings),
            settings,
            subscriptions: 0,
        })
    }

    /// Records a local step.
    pub fn tick(&mut self, now: Date) -> Outcome<Stamp> {
        self.follow_clock(now);
        self.knowledge.step(None, now, &mut self.journal);
        let stamp = self
            .knowledge
            .issue(&mut Sections::default(), &mut self.journal);
        self.outcome(stamp)
    }

    /// Records a publish, and makes its stamp. Tell [`sent`](Self::sent) or
    /// [`unsent`](Self::unsent) how it went.
    #[inline]
    pub fn publish(&mut self, intent: Intent<'_>, now: Date) -> Outcome<Stamp> {
        self.follow_clock(now);
        self.knowledge.step(None, now, &mut self.journal);
        let mut grounds = Grounds::default();
        if let Some(key) = intent.key {
            let event = self.knowledge.latest_event();
            let is_recent =
                |it: &&Unstamped| it.date.distance(now) <= self.settings.detection.window;
            let unstamped = self.latest_unstamped.as_ref().filter(is_recent);
            let writing = Writing {
                event,
                key,
                basis: intent.basis,
                causes: intent.causes,
                latest_break: unstamped.map(|it| Break {
                    date: it.date,
                    destination: &it.destination,
                }),
            };
            grounds = writing.grounds(self.own_writes.of(key.as_bytes()));
            if grounds.basis.is_none() && self.subscriptions > 0 {
                self.detector
                    .lend_excuses(key.as_bytes(), grounds.start, &mut grounds.excuses);
            }
            self.knowledge.mend(&mut grounds, now);
            grounds.limit_excuses(event.date);
            if let Some(destination) = grounds.broken_at {
                self.alerts.broken_path(destination, now, &mut self.journal);
            }
        }
        grounds.summary.is_serialized = self.settings.is_serialized;
        let sections = &mut Sections {
            key: intent.key.map(|key| key.as_bytes()),
            grounds: Some(&mut grounds),
            scope: intent.scope.map(|scope| scope.as_bytes()),
            trace_depth: intent.trace_depth,
            listed: 0,
        };
        let stamp = self.knowledge.issue(sections, &mut self.journal);
        self.outcome(stamp)
    }

    /// Counts a message that goes to a broker. Returns whether [`sent`](Self::sent) has any use for
    /// it: one without a key can only race with deliveries.
    #[inline]
    pub fn sending(&mut self, stamp: &Stamp, passage: &Passage, system: SystemId) -> bool {
        self.journal.stats.traffic_on(system).sent += 1;
        stamp.view().key().is_some() || self.subscriptions > 0 && !passage.is_temporary
    }

    /// Judges a message that this node has sent. `date` is when it gave it to the client.
    pub fn sent(&mut self, stamp: &Stamp, passage: &Passage, date: Date) -> Outcome<Verdict> {
        let message = Message {
            stamp,
            named_key: None,
            passage,
            arrived: date,
        };
        let verdict = self.detector.written(&message, &self.peers);
        self.note(&verdict, date);
        self.outcome(verdict)
    }

    /// Takes back a publish that reached no one.
    pub fn unsent(&mut self, stamp: Stamp) -> Notice {
        self.knowledge.retract(stamp.view());
        Notice::Unsent { stamp }
    }

    /// Judges a delivery, and merges its stamp.
    #[inline]
    pub fn deliver(&mut self, mut delivery: Delivery<'_>, now: Date) -> Outcome<Delivered> {
        self.follow_clock(now);
        let admit = |stamp: Stamp| self.admit(&stamp, now).map(|()| stamp);
        let stamp = delivery.stamp.take().map(|stamp| stamp.and_then(admit));
        let stats = &mut self.journal.stats;
        stats.traffic_on(delivery.system).consumed += 1;
        let status = Status::of(stamp.as_ref());
        match status {
            Status::Stamped => stats.stamped += 1,
            Status::Malformed(_) => stats.malformed += 1,
            Status::Unstamped => stats.unstamped += 1,
        }
        if let Some(stamp) = stamp.as_ref().filter(|_| self.settings.is_signed) {
            stats.count_signature(stamp);
        }

        let mut verdict = Verdict::default();
        let message = match stamp {
            Some(Ok(stamp)) => {
                self.meet(&stamp, now);
                verdict = self.judge(&stamp, &delivery, now);
                self.knowledge
                    .step(Some(stamp.view()), now, &mut self.journal);
                Received::Stamped {
                    stamp,
                    named_key: delivery.named_key,
                }
            }
            _ => {
                let destination = &delivery.passage.destination;
                self.latest_unstamped = Some(Unstamped {
                    date: now,
                    destination: destination.clone(),
                });
                self.knowledge.step(None, now, &mut self.journal);
                Received::Unstamped(destination.clone())
            }
        };
        let event = self.knowledge.latest_event();
        let cause = Cause {
            event: event.id(),
            date: event.date,
            message,
            start: self.knowledge.start(),
        };
        self.outcome(Delivered {
            cause,
            status,
            verdict,
        })
    }

    /// Merges a stamp that came by other means than a broker. It is not judged.
    ///
    /// # Errors
    /// If it claims to be of an event of this node that has not happened. Nothing is merged then.
    #[inline]
    pub fn merge(&mut self, stamp: &Stamp, now: Date) -> Result<Outcome<()>, StampError> {
        self.follow_clock(now);
        self.admit(stamp, now)?;
        self.meet(stamp, now);
        self.knowledge
            .audit(stamp.view().event(), now, &mut self.journal);
        self.knowledge
            .step(Some(stamp.view()), now, &mut self.journal);
        Ok(self.outcome(()))
    }

    /// The stamp of the latest delivery, for a record of it. It is taken to reach no consumer.
    pub fn stamp_latest(&mut self) -> Outcome<Stamp> {
        let stamp = self
            .knowledge
            .write(&mut Sections::default(), &mut self.journal);
        self.outcome(stamp)
    }

    /// Call it in the child of a process that has forked. `id` must be random. The notice comes
    /// with the next step.
    pub fn forked(&mut self, id: NodeId) {
        self.renew(id, Renewal::Fork);
    }

    /// Adds a consumer.
    pub fn subscribe(&mut self) -> SubscriptionId {
        self.subscriptions += 1;
        SubscriptionId(self.subscriptions)
    }

    /// The id of a kind of broker, named as in OpenTelemetry's `messaging.system`.
    pub fn system(&mut self, name: &str) -> SystemId {
        self.journal.stats.system(name)
    }

    /// Counts something that happened outside the engine.
    pub fn count(&mut self, count: Count) {
        self.journal.stats.count(count);
    }

    /// The node's id.
    pub fn id(&self) -> NodeId {
        self.knowledge.latest_event().node
    }

    /// Whether this is the node's id, or the one that it had before.
    pub fn is_own(&self, id: NodeId) -> bool {
        id == self.id() || Some(id) == self.former
    }

    /// The node's name.
    pub fn name(&self) -> &str {
        self.knowledge.name()
    }

    /// The node's clock.
    pub fn clock(&self) -> &Clock {
        self.knowledge.clock()
    }

    /// Prints a clock as `{A:2, B:1}`, by name for the nodes that this one has heard from.
    pub fn describe(&self, clock: &Clock) -> String {
        clock.describe(|node| {
            if self.is_own(node) {
                Some(self.name())
            } else {
                self.peers.name_of(node)
            }
        })
    }

    /// The memory of the messages that it remembers.
    #[inline]
    pub fn remembered_bytes(&self) -> usize {
        self.detector.bytes() + self.own_writes.bytes()
    }

    /// Forgets the oldest messages, down to about this much memory. It can then grow again.
    pub fn trim(&mut self, bytes: usize, now: Date) -> Outcome<()> {
        let share = bytes as f64 / self.remembered_bytes() as f64;
        if share < 1.0 {
            if self.own_writes.bytes() > bytes / 4 {
                self.own_writes.age();
            }
            self.detector.trim(share);
            self.note(&Verdict::default(), now);
        }
        self.outcome(())
    }

    /// The node's counters and sizes.
    pub fn stats(&self, now: Date) -> Stats {
        let (mut stats, usage) = (self.journal.stats.clone(), self.detector.usage());
        stats.clock_entries = self.clock().len() as u64;
        stats.floor_age_seconds = self.clock().floor.age(now).map(Interval::as_secs);
        stats.keys = usage.keys;
        stats.remembered_bytes = usage.bytes;
        stats.keys_evicted = usage.keys_evicted;
        stats.destinations_evicted = usage.places_evicted;
        stats.heads_evicted = usage.heads_evicted;
        stats.stamps_evicted = usage.deliveries_evicted;
        stats
    }

    /// Dates never go back, so those of a host that ran far ahead would stand still until their
    /// time.
    #[inline]
    fn follow_clock(&mut self, now: Date) {
        let ahead = self.knowledge.latest_event().date.since(now);
        if ahead > self.settings.leeway().1 {
            self.renew(self.next_id(now), Renewal::ClockSetBack(ahead.into()));
        }
    }

    /// A claim about this node that is false has reached others too. They would take the node's
    /// coming events as known, so those must be of another id.
    #[inline]
    fn admit(&mut self, stamp: &Stamp, now: Date) -> Result<(), StampError> {
        let Some(claim) = self.knowledge.false_claim(stamp.view()) else {
            return Ok(());
        };
        let sender = Sender::of(stamp.view());
        self.knowledge
            .deny(claim, sender.clone(), now, &mut self.journal);
        self.renew(self.next_id(now), Renewal::FalseClaim(sender));
        match stamp.id().node == claim.node {
            true => Err(StampError::AheadOfReceiver),
            false => Ok(()),
        }
    }

    fn next_id(&self, now: Date) -> NodeId {
        let latest = self.knowledge.latest_event();
        latest.node.successor([latest.mark, now.0])
    }

    #[cold]
    fn renew(&mut self, id: NodeId, cause: Renewal) {
        let former = *self.former.insert(self.id());
        self.knowledge.renew(id);
        self.detector.set_own(id);
        self.own_writes = OwnWrites::new(self.settings.detection.max_keys, id.seed());
        self.journal.stats.new_ids += 1;
        let notice = Notice::NewId { former, id, cause };
        self.journal.notices.push(notice);
    }

    fn judge(&mut self, stamp: &Stamp, delivery: &Delivery<'_>, now: Date) -> Verdict {
        let named_key = delivery.named_key.as_ref();
        let message = Message {
            stamp,
            named_key,
            passage: delivery.passage,
            arrived: now,
        };
        let is_news = self.knowledge.is_news(stamp.view(), now, &mut self.journal);
        let mut verdict =
            self.detector
                .delivered(&message, delivery.subscription, is_news, &self.peers);
        if !delivery.missing.is_empty() {
            verdict
                .findings
                .push(Finding::gap(message.sighting(), delivery.missing.to_vec()));
        }
        self.note(&verdict, now);
        verdict
    }

    /// Counts what the detector has found, and reports what it has dropped.
    fn note(&mut self, verdict: &Verdict, now: Date) {
        self.journal.stats.count_verdict(verdict);
        if let Some(written) = self.detector.take_eviction() {
            self.alerts.key_evicted(written, now, &mut self.journal);
        }
    }

    fn meet(&mut self, stamp: &Stamp, now: Date) {
        self.latest_unstamped = None;
        self.peers
            .meet(stamp, self.knowledge.clock(), now, &mut self.journal);
    }

    fn outcome<T>(&mut self, value: T) -> Outcome<T> {
        Outcome {
            value,
            notices: std::mem::take(&mut self.journal.notices),
        }
    }
}
