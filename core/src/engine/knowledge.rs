//! What a node knows: its clock and its scopes, and how it keeps them small enough to send.

use super::cause::Start;
use super::grounds::{Grounds, Kept};
use super::healer::{Healer, Patient};
use super::journal::{Journal, Throttle};
use super::notice::{Notice, Sender};
use super::settings::Settings;
use crate::clock::{Activity, Answer, Clock, Date, Entry, EventId, Interval, NodeId, Packed};
use crate::stamp::{
    Basis, Draft, Excess, Listed, MAX_FIRST_SCOPES, MAX_LISTED_SCOPES, SIGNATURE_CHARS, Scopes,
    Stamp, View,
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
    healer: Healer,
    swept: Date,
    /// Whether it has forgotten for the budget since the last sweep.
    is_crowded: bool,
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
            healer: Healer::new(id, &settings),
            swept: Date::default(),
            is_crowded: false,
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

    /// What a stamp says of this node, if that is more than the node has done.
    #[inline]
    pub(super) fn false_claim(&self, stamp: View<'_>) -> Option<Entry> {
        let own = self.own;
        let is_ahead = |claim: &Entry| claim.mark > own.mark || claim.date > own.date;
        let claim_in = |clock: Packed<'_>| clock.get(own.node).filter(is_ahead);
        let at = stamp.position(own.node, self.own_at);
        let in_clock = at.map(|at| stamp.clock().entry(at, own.node));
        in_clock
            .filter(is_ahead)
            .or_else(|| stamp.has_basis().then(|| claim_in(stamp.basis()?))?)
            .or_else(|| {
                let in_scopes = || stamp.scopes().find_map(|scope| claim_in(scope.latest));
                stamp.has_scopes().then(in_scopes)?
            })
    }

    /// Keeps a [`false_claim`](Self::false_claim) out of the clock.
    #[cold]
    pub(super) fn deny(&mut self, claim: Entry, by: Sender, now: Date, journal: &mut Journal) {
        if claim.mark > self.own.mark {
            self.healer.lies.add(claim, Some(by), now, journal);
        }
    }

    /// Goes on under a new id, which follows all that happened under the old one.
    #[cold]
    pub(super) fn renew(&mut self, id: NodeId) {
        self.start.preserve(&self.clock);
        self.own = Entry::unborn(id);
        self.issued = Issued::default();
        self.activity.own = id;
    }

    /// Whether the node has certainly not heard of this event, directly or not. If it seems to
    /// have, its entry for the sender may be false, and is then given up.
    #[inline]
    pub(super) fn is_news(&mut self, stamp: View<'_>, now: Date, journal: &mut Journal) -> bool {
        let answer = self.clock.covers(stamp.event(), stamp.event_at());
        if answer == Answer::Yes {
            self.audit(stamp.event(), now, journal);
        }
        answer == Answer::No
    }

    /// Heals the basis of a write that is about to be stamped.
    #[inline]
    pub(super) fn mend(&mut self, grounds: &mut Grounds<'_>, now: Date) {
        if let Some(basis) = &mut grounds.basis
            && self.healer.must_mend(&basis.read.clock, now)
        {
            self.healer
                .mend(&mut basis.to_mut().read.clock, &self.clock, now);
        }
    }

    /// Records an event. For a delivery, `cause` is the message to merge.
    pub(super) fn step(&mut self, cause: Option<View<'_>>, now: Date, journal: &mut Journal) {
        let sweep_interval = Interval(self.settings.horizon.0 / SWEEPS_PER_HORIZON);
        let is_sweep_due = now.distance(self.swept) > sweep_interval;
        let previous = self.last_event;
        if is_sweep_due {
            self.prepare_sweep(cause, now, journal);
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
            self.sweep(previous, journal);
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
        let mut budget =
            self.settings.budget - usize::from(self.settings.is_signed) * SIGNATURE_CHARS;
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
        self.healer.lies.watch(stamp);
        if self.healer.must_see(stamp, &self.clock, now) {
            let (healer, patient) = self.ward(journal);
            healer.merge(stamp, patient);
        } else {
            self.clock.merge(&stamp.clock(), stamp.event().node, now);
        }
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
        self.is_crowded = true;
        self.scopes
            .expire_listed(&self.clock, self.settings.horizon);
        self.after_forgetting(journal);
    }

    #[cold]
    fn prepare_sweep(&mut self, cause: Option<View<'_>>, now: Date, journal: &mut Journal) {
        // After a long silence, what changed before it must not look recent.
        self.sample(self.last_event, now, journal);
        // This finds the lies about nodes that are heard of only through others.
        for witness in cause.into_iter().flat_map(|it| it.clock().entries()) {
            self.audit(witness, now, journal);
        }
    }

    /// `previous` is the date of the event before the latest.
    #[cold]
    fn sweep(&mut self, previous: Date, journal: &mut Journal) {
        let now = self.last_event;
        self.swept = now;
        self.sample(now, now, journal);
        let forgotten = self
            .activity
            .forget_idle(&mut self.clock, now, self.settings.horizon);
        journal.stats.forgotten_by_horizon += forgotten as u64;
        let is_crowded = std::mem::take(&mut self.is_crowded);
        let (healer, patient) = self.ward(journal);
        healer.review(previous, is_crowded, patient);
        self.scopes.expire(&self.clock, self.settings.horizon);
        self.after_forgetting(journal);
    }

    fn sample(&mut self, at: Date, now: Date, journal: &mut Journal) {
        for lie in self.activity.sample(&self.clock, at) {
            self.refute(lie, now, journal);
        }
    }

    /// Gives up the entry for a node, if this other entry for it shows that to be false.
    pub(super) fn audit(&mut self, witness: Entry, now: Date, journal: &mut Journal) {
        let lies = &self.healer.lies;
        if let Some(lie) = lies.refuted_by(witness, &self.clock, &self.activity, now) {
            self.refute(lie, now, journal);
        }
    }

    /// The lie goes into the floor, because it stood in place of what was truly known of its node.
    #[cold]
    fn refute(&mut self, lie: Entry, now: Date, journal: &mut Journal) {
        if lie.node != self.own.node {
            self.start.preserve(&self.clock);
            self.clock.forget(now, |entry| entry == lie);
            self.scopes.expire(&self.clock, self.settings.horizon);
            self.healer.lies.add(lie, None, now, journal);
            // The budget is not to blame for what this hides.
            self.floor_notice.is_due(now, Interval::default());
        }
    }

    fn ward<'a>(&'a mut self, journal: &'a mut Journal) -> (&'a mut Healer, Patient<'a>) {
        let patient = Patient {
            clock: &mut self.clock,
            activity: &self.activity,
            own: self.own.node,
            name: &self.name,
            now: self.last_event,
            journal,
        };
        (&mut self.healer, patient)
    }

    fn after_forgetting(&mut self, journal: &mut Journal) {
        let (now, window) = (self.last_event, self.settings.detection.window);
        // A larger budget would do nothing about these.
        let mut floor = self.clock.floor;
        floor.remove(|range| range.is_marker() || range.hides(now, window));
        if let Some(age) = floor.age(now).filter(|&age| age < window)
            && self.floor_notice.is_due(now, window)
        {
            journal
                .notices
                .push(Notice::FloorInWindow { age: age.into() });
        }
    }
}
