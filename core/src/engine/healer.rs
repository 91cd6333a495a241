//! Rids a clock of what would blind it for long: a floor that hides the present, and false
//! counters. "Healing" in `docs/wire-format.md` has the rules.

use super::journal::{Journal, Throttle};
use super::lies::Lies;
use super::notice::{Notice, Sender};
use super::poll::Poll;
use super::settings::Settings;
use crate::clock::{Activity, Answer, Clock, Date, Entry, Generation, Interval, NodeId, Range};
use crate::stamp::{TOLERANCE, View};

#[derive(Debug)]
pub(super) struct Healer {
    window: Interval,
    horizon: Interval,
    pub(super) lies: Lies,
    /// Who last brought a range that ends in the future, and was taken at its word.
    suspect: Option<Sender>,
    notice: Throttle,
}

/// The node that heals.
pub(super) struct Patient<'a> {
    pub(super) clock: &'a mut Clock,
    pub(super) activity: &'a Activity,
    pub(super) own: NodeId,
    pub(super) name: &'a str,
    pub(super) now: Date,
    pub(super) journal: &'a mut Journal,
}

impl Healer {
    pub(super) fn new(own: NodeId, settings: &Settings) -> Self {
        let (window, horizon) = settings.leeway();
        Self {
            window,
            horizon,
            lies: Lies::new(own, settings),
            suspect: None,
            notice: Throttle::default(),
        }
    }

    /// Whether a stamp must go through [`Self::merge`]. In a healthy fleet none does.
    #[inline]
    pub(super) fn must_see(&self, stamp: View<'_>, clock: &Clock, now: Date) -> bool {
        let is_odd = |range: Range| {
            (range.is_marker() || range.to > now + self.window) && !clock.floor.includes(range)
        };
        let ours = clock.floor.generation();
        !self.lies.is_empty() || stamp.clock().floor().any(is_odd) || is_behind(stamp, ours, now)
    }

    /// Merges all of a stamp that does no harm.
    #[cold]
    pub(super) fn merge(&mut self, stamp: View<'_>, mut patient: Patient<'_>) {
        let (now, sender) = (patient.now, stamp.event().node);
        let mut theirs = Clock::from(stamp.clock());
        theirs.retain(|entry| !self.lies.holds(entry, now));

        let mut poll = self.poll(&patient);
        poll.hear(&theirs, patient.clock);
        let is_sender_behind = poll.is_past(stamp.date() + self.window);
        let is_new = |range: Range| !patient.clock.floor.includes(range);
        // An old stamp must not bring the dead to vote.
        poll.retain(|&it| patient.clock.get(it.node).is_some() || is_new(Range::life_of(it)));
        let is_harmful = |range| is_new(range) && self.is_blinding(range, &poll, now);
        let dropped = theirs.floor.remove(is_harmful);
        let is_suspect = |range: Range| is_new(range) && range.to > now + self.window;
        if theirs.floor.ranges().any(is_suspect) {
            self.suspect = Some(Sender::of(stamp));
        }

        let (ours, of_stamp) = (patient.clock.floor.generation(), stamp.generation().number);
        let mut next = Generation {
            number: ours.number.max(of_stamp),
            date: theirs.floor.generation().date,
        };
        // An earlier generation has been made up for, and so has a stamp that was merged before. A
        // node that knows nothing of generations may only seem to be of an earlier one.
        let may_be_current = of_stamp == 0 && stamp.date() > ours.date;
        let is_spent = |range: Range| {
            of_stamp < ours.number && !(may_be_current && range.can_hide_marker())
                || patient.clock.covers(stamp.event(), 0) == Answer::Yes
        };
        if let Some(range) = dropped.filter(|&range| !is_spent(range)) {
            let sent = stamp.date().min(poll.present(now, self.horizon));
            next.number += 1;
            next.date = next.date.max(sent + TOLERANCE);
            self.report(Sender::of(stamp), range.to, &mut patient);
        }

        // A host that is ahead must drop what hides the fleet's present, rather than its own.
        let present = next.date.max(match is_sender_behind {
            true => now,
            false => stamp.date().min(now),
        });
        if next.number > ours.number {
            self.begin(next, present, &mut patient);
        }
        if is_behind(stamp, patient.clock.floor.generation(), now) {
            theirs.retain(|entry| entry.node == sender || !self.spans(entry, present));
        }
        patient.clock.merge_unpacked(&theirs, sender, now);
    }

    /// Heals a clock that has become blind as time passed, or by its own forgetting. All that it
    /// knows was known by the date `learned`. It `is_crowded` if it has just been over its budget.
    #[cold]
    pub(super) fn review(&mut self, learned: Date, is_crowded: bool, mut patient: Patient<'_>) {
        let now = patient.now;
        self.lies.expire(now);
        let poll = self.poll(&patient);
        // With no live peer, the silent ones still show whether this host's clock is behind.
        if poll.is_past(now + self.window) || poll.is_lonely() && self.lags(patient.clock, now) {
            return;
        }
        let floor = &mut patient.clock.floor;
        let number = floor.generation().number + 1;
        let range = floor.remove(|range| self.is_blinding(range, &poll, now));
        // These can be forgotten only into such a range, so they would take up room until their
        // date.
        let is_stuck = |entry: &Entry| {
            is_crowded && self.spans(*entry, now) && !self.is_live(entry.node, &patient)
        };
        let stuck = patient.clock.entries().filter(is_stuck).map(|it| it.date);
        let Some(until) = range.map(|range| range.to).max(stuck.max()) else {
            return;
        };
        let present = poll.present(now, self.horizon);
        let date = learned.min(present) + TOLERANCE;
        self.begin(Generation { number, date }, present, &mut patient);
        let sender = self.suspect.take().unwrap_or_else(|| Sender {
            name: patient.name.to_owned(),
            id: patient.own,
        });
        self.report(sender, until, &mut patient);
    }

    /// Whether a basis must go through [`Self::mend`].
    #[inline]
    pub(super) fn must_mend(&self, basis: &Clock, now: Date) -> bool {
        let hides = |range: Range| range.hides(now, self.window);
        !self.lies.is_empty() || basis.floor.ranges().any(hides)
    }

    /// Heals a basis. It may come from a stored stamp, and be passed on for as long as its key
    /// lives.
    #[cold]
    pub(super) fn mend(&mut self, basis: &mut Clock, clock: &Clock, now: Date) {
        basis.retain(|entry| !self.lies.holds(entry, now));
        // In a basis whose floor is right, most entries are dated after it.
        let poll = Poll::of(basis.entries());
        let is_blinding = |range: Range| {
            range.hides(now, self.window) && !poll.is_past(range.to) && !self.lags(clock, now)
        };
        let mut floor = basis.floor;
        if let Some(range) = floor.remove(is_blinding) {
            let dates = basis.entries().map(|entry| entry.date);
            let latest = dates.filter(|&date| date <= now).max().unwrap_or(now);
            let to = latest.max(range.from);
            floor.add(Range { to, ..range }, now);
            basis.floor = floor;
        }
    }

    /// Moves to a later generation, and drops all that reaches from the present far into the
    /// future.
    fn begin(&self, next: Generation, present: Date, patient: &mut Patient<'_>) {
        let Patient { clock, own, .. } = patient;
        clock.retain(|entry| entry.node == *own || !self.spans(entry, present));
        clock.floor.remove(|it| it.hides(present, self.window));
        clock.floor.add(next.marker(), present);
        patient.journal.stats.generations += 1;
    }

    /// A host whose clock is behind sees every right floor hide its present. So a range is to blame
    /// only if it holds the latest dates of at least half the live nodes too.
    fn is_blinding(&self, range: Range, poll: &Poll, now: Date) -> bool {
        range.hides(now, self.window) && poll.is_within(range)
    }

    /// Whether most nodes in a clock are well past the local time.
    fn lags(&self, clock: &Clock, now: Date) -> bool {
        Poll::of(clock.entries()).is_past(now + self.window)
    }

    fn poll(&self, patient: &Patient<'_>) -> Poll {
        let is_live = |entry: &Entry| self.is_live(entry.node, patient);
        Poll::of(patient.clock.entries().filter(is_live))
    }

    /// Half a horizon, so that the votes of the dead lapse in time to heal within a whole one.
    fn is_live(&self, node: NodeId, patient: &Patient<'_>) -> bool {
        let since = patient.now - Interval(self.horizon.0 / 2);
        patient.activity.is_live(node, since)
    }

    fn spans(&self, entry: Entry, present: Date) -> bool {
        Range::life_of(entry).hides(present, self.window)
    }

    fn report(&mut self, sender: Sender, until: Date, patient: &mut Patient<'_>) {
        if self.notice.is_due(patient.now, self.window) {
            let ahead = until.since(patient.now).into();
            let notice = Notice::FutureFloor { sender, ahead };
            patient.journal.notices.push(notice);
        }
    }
}

/// Whether a stamp could teach back what a healing has dropped: it was made before that healing, or
/// by a node that has yet to hear of it.
#[inline]
fn is_behind(stamp: View<'_>, ours: Generation, now: Date) -> bool {
    (ours.is_spreading(now) || stamp.date() <= ours.date) && stamp.generation().number < ours.number
}
