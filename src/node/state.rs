//! A node's clock and the rules that move it. No I/O, no locks, and time is passed in.

use foldhash::HashMap;

use super::Settings;
use crate::clock::{Activity, Clock, Covers, Entry};
use crate::date::{self, Date};
use crate::detect::{Detector, Verdict};
use crate::order::{MAX_SCOPES, Scopes};
use crate::stamp::Contents;
use crate::{EventId, NodeId, Notice, Stamp, StampError, Stats, wire};

/// The fewest and the usual header bytes that an entry takes.
const LEAST_ENTRY_BYTES: usize = 12;
const USUAL_ENTRY_BYTES: usize = 18;
const SWEEPS_PER_HORIZON: Date = 60;

#[derive(Debug)]
pub(crate) struct State {
    pub(crate) clock: Clock,
    pub(crate) detector: Detector,
    pub(crate) stats: Stats,
    /// Raised under the lock, and reported once it is released.
    pub(crate) notices: Vec<Notice>,
    /// How many were ever made.
    pub(crate) subscriptions: u64,
    settings: Settings,
    own: Entry,
    /// Where `own` stood in the clock when last looked for.
    own_at: usize,
    born: Date,
    scopes: Scopes,
    /// The counter of the latest stamp made, and what its scope listed for this node before it.
    issued: (u64, Option<Entry>),
    peers: HashMap<NodeId, Peer>,
    activity: Activity,
    swept: Date,
    last_event: Date,
    floor_noticed: Option<Date>,
}

/// A node that this one has heard from directly.
#[derive(Debug)]
struct Peer {
    name: Box<str>,
    skew_noticed: bool,
}

impl State {
    pub(super) fn new(id: NodeId, settings: Settings) -> Self {
        Self {
            clock: Clock::default(),
            detector: Detector::new(id, &settings),
            stats: Stats::default(),
            notices: Vec::new(),
            subscriptions: 0,
            settings,
            own: Entry::unborn(id),
            own_at: 0,
            born: 0,
            scopes: Scopes::default(),
            issued: (0, None),
            peers: HashMap::default(),
            activity: Activity::default(),
            swept: 0,
            last_event: 0,
            floor_noticed: None,
        }
    }

    pub(super) fn name_of(&self, node: NodeId) -> Option<&str> {
        self.peers.get(&node).map(|peer| &*peer.name)
    }

    /// Records an event, after merging `cause` if it is a delivery.
    #[inline]
    pub(crate) fn step(&mut self, cause: Option<&Stamp>, now: Date) -> EventId {
        let sweep = now.abs_diff(self.swept) > self.settings.horizon / SWEEPS_PER_HORIZON;
        if sweep {
            self.activity.sample(&self.clock, self.last_event);
        }
        if self.own.counter() == 0 {
            self.born = now;
        }
        self.own = self.own.next(now, self.born);
        self.own_at = self.clock.set_near(self.own, self.own_at);
        self.last_event = now;
        if let Some(cause) = cause {
            self.merge(cause, now);
        }
        if sweep {
            self.sweep(now);
        }
        self.own.id()
    }

    /// Refuses a stamp that no honest peer could have written.
    #[inline]
    pub(crate) fn admit(&self, stamp: &Stamp) -> Result<(), StampError> {
        let ahead = |clock: &Clock| {
            clock
                .position_near(self.own.node, self.own_at)
                .ok()
                .map(|at| clock.entry(at))
                .is_some_and(|claim| claim.mark > self.own.mark || claim.date > self.own.date)
        };
        let mut others = stamp
            .basis()
            .into_iter()
            .chain(stamp.0.scopes.iter().map(|scope| &scope.latest));
        if ahead(stamp.clock()) || others.any(ahead) {
            Err(StampError::AheadOfReceiver)
        } else {
            Ok(())
        }
    }

    /// Whether the node has certainly not heard of this event, directly or not.
    #[inline]
    pub(crate) fn is_news(&self, stamp: &Stamp) -> bool {
        self.clock.covers_near(stamp.event(), stamp.0.event_at) == Covers::No
    }

    /// Completes the stamp of the latest event, whose name and sections the caller has set,
    /// forgetting as much as it takes to keep to the budget.
    #[inline]
    pub(crate) fn issue(&mut self, stamp: &mut Contents, scope: Option<&str>, now: Date) {
        stamp.event = self.own;
        loop {
            stamp.clock.copy_from(&self.clock);
            stamp.event_at = self
                .clock
                .position_near(self.own.node, self.own_at)
                .unwrap_or_default();
            if let Some(name) = scope {
                self.scopes.open(name);
                self.limit_scopes(scope);
                stamp.scope = self
                    .scopes
                    .iter()
                    .position(|scope| scope.name == name)
                    .map(|at| at as u8);
            }
            stamp.scopes.copy_from(&self.scopes);
            wire::encode(stamp);
            let len = wire::header_len(&stamp.envelope);
            if len <= self.settings.budget
                || !self.shrink(stamp, len - self.settings.budget, scope, now)
            {
                self.stats.header_bytes = len as u64;
                break;
            }
        }
        self.issued = (self.own.counter(), None);
        if let Some(name) = scope {
            let latest = &mut self.scopes.open(name).latest;
            self.issued.1 = latest.get(self.own.node);
            latest.set(self.own);
        }
    }

    /// Takes an unsent message out of its scope, if no later stamp has told anyone to expect it.
    pub(crate) fn retract(&mut self, stamp: &Stamp) {
        let (counter, previous) = self.issued;
        let is_latest = stamp.id().node == self.own.node && stamp.id().counter == counter;
        if is_latest && let Some(scope) = stamp.scope().and_then(|name| self.scopes.named_mut(name))
        {
            scope.latest.retain(|entry| entry.node != self.own.node);
            if let Some(previous) = previous {
                scope.latest.set(previous);
            }
        }
    }

    #[inline]
    pub(crate) fn count(&mut self, verdict: &Verdict) {
        self.stats.unknown_relations += u64::from(verdict.unknown);
        for finding in &verdict.findings {
            self.stats.findings[finding.kind() as usize] += 1;
        }
    }

    pub(super) fn measure(&self, now: Date) -> Stats {
        let mut stats = self.stats.clone();
        stats.clock_entries = self.clock.len() as u64;
        stats.floor_age_seconds = self.clock.floor.age(now).map(|age| age / date::SECOND);
        self.detector.measure(&mut stats);
        stats
    }

    #[inline]
    fn merge(&mut self, stamp: &Stamp, now: Date) {
        let sender = stamp.event();
        self.meet(stamp, now);
        self.clock.merge(stamp.clock(), sender.node, now);
        if !stamp.0.scopes.is_empty() {
            self.scopes
                .join(&stamp.0.scopes, &self.clock, self.settings.horizon);
            if let Some(name) = stamp.scope() {
                self.scopes.open(name).latest.raise(sender);
            }
            self.limit_scopes(None);
        }
        // A node that never publishes is held to the budget here.
        let excess = self
            .clock
            .len()
            .saturating_sub(self.settings.budget / LEAST_ENTRY_BYTES);
        if excess > 0 {
            self.shed(excess, now);
        }
    }

    /// Learns the sender's name, and reports its dates if they lie far ahead.
    #[inline]
    fn meet(&mut self, stamp: &Stamp, now: Date) {
        let sender = stamp.event();
        let peer = self.peers.entry(sender.node).or_insert_with(|| Peer {
            name: stamp.name().into(),
            skew_noticed: false,
        });
        // A floor is relayed by everyone, so only the sender who first brings it is named.
        let far = now + self.settings.window;
        let floor = stamp
            .clock()
            .floor
            .latest()
            .filter(|_| self.clock.floor.latest() <= Some(far));
        let latest = sender.date.max(floor.unwrap_or_default());
        if latest > far && !peer.skew_noticed {
            peer.skew_noticed = true;
            self.stats.skewed_senders += 1;
            let (sender, id, ahead) = (
                stamp.name().to_owned(),
                sender.node,
                date::duration(latest - now),
            );
            self.notices.push(Notice::ClockSkew { sender, id, ahead });
        }
    }

    #[inline]
    fn limit_scopes(&mut self, keep: Option<&str>) {
        while self.scopes.len() > MAX_SCOPES && self.scopes.shed(keep) {
            self.stats.scopes_evicted += 1;
        }
    }

    /// Gives up part of the larger of clock and basis, or else a scope. False if nothing is left.
    #[cold]
    fn shrink(
        &mut self,
        stamp: &mut Contents,
        excess: usize,
        scope: Option<&str>,
        now: Date,
    ) -> bool {
        // An entry also stands in each scope that its node has published in.
        let count = excess.div_ceil(USUAL_ENTRY_BYTES * (1 + self.scopes.len()));
        if let Some(basis) = stamp
            .basis
            .get_mut()
            .filter(|basis| basis.len() >= self.clock.len())
        {
            self.stats.forgotten_by_budget += basis.shed(count, None, now) as u64;
        } else if self.clock.len() > 1 {
            self.shed(count, now);
        } else if self.scopes.shed(scope) {
            self.stats.scopes_evicted += 1;
        } else {
            return false;
        }
        true
    }

    fn shed(&mut self, count: usize, now: Date) {
        self.stats.forgotten_by_budget += self.clock.shed(count, Some(self.own.node), now) as u64;
        self.after_forgetting(now);
    }

    #[cold]
    fn sweep(&mut self, now: Date) {
        self.swept = now;
        self.activity.sample(&self.clock, now);
        let forgotten =
            self.activity
                .forget_idle(&mut self.clock, self.own.node, now, self.settings.horizon);
        self.stats.forgotten_by_horizon += forgotten as u64;
        self.after_forgetting(now);
    }

    fn after_forgetting(&mut self, now: Date) {
        let Settings {
            horizon, window, ..
        } = self.settings;
        self.scopes.expire(&self.clock, horizon);
        // Names outlive their entries a little, for the findings that still mention them.
        if self.peers.len() > 2 * self.clock.len() + 16 {
            self.peers
                .retain(|&node, _| self.clock.position(node).is_ok());
        }
        let is_due = self
            .floor_noticed
            .is_none_or(|at| at.abs_diff(now) > window);
        if is_due && let Some(age) = self.clock.floor.age(now).filter(|&age| age < window) {
            self.floor_noticed = Some(now);
            self.notices.push(Notice::FloorInWindow {
                age: date::duration(age),
            });
        }
    }
}
