//! What a node knows: its clock and its scopes, and how it keeps them small enough to send.

use super::cause::Start;
use super::grounds::{Grounds, Kept};
use super::journal::{Journal, Throttle};
use super::notice::Notice;
use super::settings::Settings;
use crate::clock::{Activity, Answer, Clock, Date, Entry, EventId, Interval, NodeId, Packed};
use crate::stamp::{
    Basis, Draft, Excess, Listed, MAX_FIRST_SCOPES, MAX_LISTED_SCOPES, Scopes, Stamp, StampError,
    View,
};

/// The fewest header bytes that an entry takes, and the usual number.
const LEAST_ENTRY_BYTES: usize = 12;
const USUAL_ENTRY_BYTES: usize = 18;
const SWEEPS_PER_HORIZON: u64 = 60;

/// What a stamp says besides its event and clock.
#[derive(Debug, Default)]
pub(super) struct Sections<'a, 'b> {
    pub(super) key: Option<&'a [u8]>,
    /// `None` for an event that is no message.
    pub(super) grounds: Option<&'a mut Grounds<'b>>,
    pub(super) scope: Option<&'a [u8]>,
    pub(super) trace_depth: u8,
    /// How many scopes there is room for. `issue` works it out.
    pub(super) listed: usize,
}

impl Sections<'_, '_> {
    fn basis(&self) -> Option<&Basis> {
        self.grounds.as_ref()?.basis.as_deref()
    }
}

#[derive(Debug)]
pub(super) struct Knowledge {
    name: Box<str>,
    settings: Settings,
    clock: Clock,
    /// Shared with the handlers that began at the clock as it is now.
    start: Start,
    scopes: Scopes,
    /// The node's latest event.
    own: Entry,
    /// Where `own` stood in the clock when it was last set.
    own_at: usize,
    born: Date,
    /// The wall clock at the latest event. Unlike the event's date, it can go back.
    last_event: Date,
    issued: Issued,
    activity: Activity,
    swept: Date,
    floor_notice: Throttle,
    scopes_notice: Throttle,
}

/// The latest stamp that the application was given.
#[derive(Clone, Copy, Debug, Default)]
struct Issued {
    counter: u64,
    /// The node's message that it replaced in its scope.
    replaced: Option<Entry>,
}

impl Knowledge {
    pub(super) fn new(id: NodeId, name: &str, settings: Settings) -> Self {
        Self {
            name: name.into(),
            settings,
            clock: Clock::default(),
            start: Start::default(),
            scopes: Scopes::new(id.seed()),
            own: Entry::unborn(id),
            own_at: 0,
            born: Date::default(),
            last_event: Date::default(),
            issued: Issued::default(),
            activity: Activity::new(id),
            swept: Date::default(),
            floor_notice: Throttle::default(),
            scopes_notice: Throttle::default(),
        }
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn clock(&self) -> &Clock {
        &self.clock
    }

    pub(super) fn latest_event(&self) -> Entry {
        self.own
    }

    pub(super) fn start(&self) -> Start {
        self.start.clone()
    }

    /// Refuses a stamp that no honest peer could have written.
    #[inline]
    pub(super) fn admit(&self, stamp: View<'_>) -> Result<(), StampError> {
        let own = self.own;
        let is_ahead = |claim: Entry| claim.mark > own.mark || claim.date > own.date;
        let has_claim_ahead = |clock: Packed<'_>| clock.get(own.node).is_some_and(is_ahead);
        let at = stamp.position(own.node, self.own_at);
        let is_refused = at.is_some_and(|at| is_ahead(stamp.clock().entry(at, own.node)))
            || stamp.has_basis() && stamp.basis().is_some_and(has_claim_ahead)
            || stamp.has_scopes() && stamp.scopes().any(|scope| has_claim_ahead(scope.latest));
        if is_refused {
            Err(StampError::AheadOfReceiver)
        } else {
            Ok(())
        }
    }

    /// Whether the node has certainly not heard of this event, directly or not.
    #[inline]
    pub(super) fn is_news(&self, stamp: View<'_>) -> bool {
        self.clock.covers(stamp.event(), stamp.event_at()) == Answer::No
    }

    /// Records an event. For a delivery, `cause` is the message to merge.
    pub(super) fn step(&mut self, cause: Option<View<'_>>, now: Date, journal: &mut Journal) {
        let sweep_interval = Interval(self.settings.horizon.0 / SWEEPS_PER_HORIZON);
        let is_sweep_due = now.distance(self.swept) > sweep_interval;
        if is_sweep_due {
            // After a long silence, what changed before it must not look recent.
            self.activity.sample(&self.clock, self.last_event);
        }
        if self.own.counter() == 0 {
            self.born = now;
        }
        self.own = self.own.next(now, self.born);
        self.own_at = self.clock.set(self.own, self.own_at);
        self.last_event = now;
        if let Some(cause) = cause {
            self.merge(cause, now, journal);
        }
        if is_sweep_due {
            self.sweep(now, journal);
        }
    }

    /// The stamp of the latest event, for the application to pass on.
    pub(super) fn issue(
        &mut self,
        sections: &mut Sections<'_, '_>,
        journal: &mut Journal,
    ) -> Stamp {
        let stamp = self.write(sections, journal);
        self.issued = Issued {
            counter: self.own.counter(),
            replaced: None,
        };
        if let Some(scope) = sections.scope {
            let latest = self.scopes.open(scope);
            self.issued.replaced = latest.get(self.own.node);
            latest.set(self.own, 0);
        }
        stamp
    }

    /// The stamp of the latest event. It forgets as much as it takes to keep to the budget.
    pub(super) fn write(
        &mut self,
        sections: &mut Sections<'_, '_>,
        journal: &mut Journal,
    ) -> Stamp {
        if let Some(scope) = sections.scope {
            self.scopes.open(scope);
            journal.stats.scopes_evicted += self.scopes.limit() as u64;
        }
        sections.listed = self.scopes.len().min(MAX_LISTED_SCOPES);
        let mut budget = self.settings.budget;
        let stamp = loop {
            match self.draft(sections).encode(budget) {
                Ok(stamp) => break stamp,
                Err(excess) if self.make_room(sections, excess, journal) => {}
                // The least budget holds the barest stamp, so this only guards against a loop.
                Err(excess) => budget += excess.0,
            }
        };
        journal.stats.header_bytes = stamp.header_len() as u64;
        if sections.listed < self.scopes.len() {
            self.report_unlisted(sections.listed, journal);
        }
        stamp
    }

    /// Takes an unsent message out of its scope, if no later stamp has told anyone to expect it.
    pub(super) fn retract(&mut self, stamp: View<'_>) {
        let issued = EventId {
            node: self.own.node,
            counter: self.issued.counter,
        };
        let scope = stamp.scope().filter(|_| stamp.event().id() == issued);
        if let Some(latest) = scope.and_then(|scope| self.scopes.get_mut(scope)) {
            latest.retain(|entry| entry.node != issued.node);
            if let Some(replaced) = self.issued.replaced {
                latest.set(replaced, 0);
            }
        }
    }

    fn draft<'a>(&'a self, sections: &'a Sections<'_, '_>) -> Draft<'a> {
        let event_at = self.clock.position_near(self.own.node, self.own_at);
        Draft {
            name: self.name.as_bytes(),
            clock: &self.clock,
            event_at: event_at.expect("a node never forgets itself"),
            key: sections.key,
            basis: sections.basis().map(|basis| &basis.read.clock),
            account: sections.grounds.as_deref().map(Grounds::account),
            scopes: (sections.listed > 0).then_some(Listed {
                scopes: &self.scopes,
                count: sections.listed,
                is_in_first: sections.scope.is_some(),
            }),
            trace_depth: sections.trace_depth,
        }
    }

    fn merge(&mut self, stamp: View<'_>, now: Date, journal: &mut Journal) {
        self.start.preserve(&self.clock);
        self.clock.merge(&stamp.clock(), stamp.event().node, now);
        if stamp.has_scopes() {
            self.scopes.join(stamp, &self.clock, self.settings.horizon);
            journal.stats.scopes_evicted += self.scopes.limit() as u64;
        }
        // A node that never publishes is held to the budget here.
        let excess = self
            .clock
            .len()
            .saturating_sub(self.settings.budget / LEAST_ENTRY_BYTES);
        if excess > 0 {
            self.shed(excess, journal);
        }
    }

    #[cold]
    fn report_unlisted(&mut self, listed: usize, journal: &mut Journal) {
        journal.stats.scopes_evicted += 1;
        if self
            .scopes_notice
            .is_due(self.last_event, self.settings.horizon)
        {
            let known = self.scopes.len();
            journal
                .notices
                .push(Notice::ScopesUnlisted { listed, known });
        }
    }

    /// Gives up the least useful part of a stamp that is too long. False if nothing is left.
    ///
    /// The writes that a basis was made from go last. Without them the stamp would not supersede
    /// those writes, and a register would keep them as siblings.
    #[cold]
    fn make_room(
        &mut self,
        sections: &mut Sections<'_, '_>,
        excess: Excess,
        journal: &mut Journal,
    ) -> bool {
        // The further scopes get only the room that the clock leaves.
        if sections.listed > MAX_FIRST_SCOPES {
            sections.listed = MAX_FIRST_SCOPES.max(sections.listed * 3 / 4);
            return true;
        }
        // An entry also stands in each scope that its node has published in.
        let count = excess.0.div_ceil(USUAL_ENTRY_BYTES * (1 + sections.listed));
        let is_basis_larger = sections
            .basis()
            .is_some_and(|it| it.read.clock.len() >= self.clock.len());
        let now = self.last_event;
        let mut shed_basis = |kept, journal: &mut Journal| {
            let forgotten = sections
                .grounds
                .as_mut()
                .map_or(0, |it| it.shed_basis(count, now, kept));
            journal.stats.forgotten_by_budget += forgotten as u64;
            forgotten > 0
        };

        if is_basis_larger && shed_basis(Kept::Sources, journal) {
            return true;
        }
        if self.clock.len() > 1 {
            self.shed(count, journal);
            return true;
        }
        if sections.listed > usize::from(sections.scope.is_some()) {
            sections.listed -= 1;
            return true;
        }
        shed_basis(Kept::Nothing, journal)
            || sections
                .grounds
                .as_deref_mut()
                .is_some_and(Grounds::shed_missed)
    }

    fn shed(&mut self, count: usize, journal: &mut Journal) {
        let forgotten = self
            .clock
            .shed(count, self.last_event, |node| node == self.own.node);
        journal.stats.forgotten_by_budget += forgotten as u64;
        self.scopes
            .expire_listed(&self.clock, self.settings.horizon);
        self.after_forgetting(journal);
    }

    #[cold]
    fn sweep(&mut self, now: Date, journal: &mut Journal) {
        self.swept = now;
        self.activity.sample(&self.clock, now);
        let forgotten = self
            .activity
            .forget_idle(&mut self.clock, now, self.settings.horizon);
        journal.stats.forgotten_by_horizon += forgotten as u64;
        self.scopes.expire(&self.clock, self.settings.horizon);
        self.after_forgetting(journal);
    }

    fn after_forgetting(&mut self, journal: &mut Journal) {
        let (now, window) = (self.last_event, self.settings.detection.window);
        if let Some(age) = self.clock.floor.age(now).filter(|&age| age < window)
            && self.floor_notice.is_due(now, window)
        {
            journal
                .notices
                .push(Notice::FloorInWindow { age: age.into() });
        }
    }
}
