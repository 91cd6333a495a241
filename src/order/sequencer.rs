//! Decides when each message may go. No I/O, and time is passed in.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use super::Limits;
use crate::clock::Entry;
use crate::date::{self, Date};
use crate::{Arrival, EventId, NodeId, Stamp};

/// Senders whose progress is remembered. When full, the longest idle half goes.
const MAX_SENDERS: usize = 8192;
/// Each gap adds this much doubt, and each message whose causes all came takes one away.
const DOUBT_PER_GAP: u32 = 8;
/// At this much doubt, the consumer is taken to get only part of its scope.
const MAX_DOUBT: u32 = 4 * DOUBT_PER_GAP;

/// A message, with whatever finds it again at its source.
#[derive(Debug)]
pub(super) struct Parcel<T> {
    pub(super) arrival: Arrival,
    pub(super) ticket: T,
    /// Once it is ready: its sender's progress before that.
    progress_before: u64,
}

impl<T> Parcel<T> {
    #[inline]
    pub(super) fn new(arrival: Arrival, ticket: T) -> Self {
        Self {
            arrival,
            ticket,
            progress_before: 0,
        }
    }
}

#[derive(Debug)]
struct Held<T> {
    parcel: Parcel<T>,
    since: Instant,
    awaits: EventId,
}

#[derive(Debug)]
struct Progress {
    /// The sender's messages up to this counter are delivered, or given up.
    counter: u64,
    /// When it last advanced, in releases.
    touched: u64,
    /// Until one of its messages comes: the date of the first that was given up.
    unheard_since: Option<Date>,
}

/// A message's number, in the order of arrival.
type Serial = u64;

#[derive(Debug)]
pub(super) struct Sequencer<T> {
    pub(super) scope: String,
    pub(super) limits: Limits,
    pub(super) ready: VecDeque<Parcel<T>>,
    pub(super) released_when_full: u64,
    /// Set while the consumer seems to get only part of its scope; nothing is held then.
    pub(super) is_partial: bool,
    own: NodeId,
    began: Date,
    /// When a message from before `began` last came, or else when the first message came.
    backlog_seen: Option<Instant>,
    delivered: HashMap<NodeId, Progress>,
    releases: u64,
    doubt: u32,
    held: BTreeMap<Serial, Held<T>>,
    held_bytes: usize,
    next_serial: Serial,
    /// The held messages in scope, by their own ids; and all held ones, by what they await.
    by_id: BTreeSet<(EventId, Serial)>,
    by_awaited: BTreeSet<(EventId, Serial)>,
}

impl<T> Sequencer<T> {
    pub(super) fn new(scope: String, own: NodeId, began: Date) -> Self {
        Self {
            scope,
            limits: Limits::default(),
            ready: VecDeque::new(),
            released_when_full: 0,
            is_partial: false,
            own,
            began,
            backlog_seen: None,
            delivered: HashMap::default(),
            releases: 0,
            doubt: 0,
            held: BTreeMap::new(),
            held_bytes: 0,
            next_serial: 0,
            by_id: BTreeSet::new(),
            by_awaited: BTreeSet::new(),
        }
    }

    pub(super) fn held(&self) -> impl ExactSizeIterator<Item = &T> {
        self.held.values().map(|held| &held.parcel.ticket)
    }

    /// When the oldest held message is due.
    #[inline]
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.held
            .first_key_value()
            .map(|(_, held)| held.since + self.limits.time)
    }

    /// `now` is called only where it matters, which is never for messages that come in order.
    #[inline]
    pub(super) fn push(&mut self, mut parcel: Parcel<T>, now: impl Fn() -> Instant) {
        let stamp = parcel.arrival.stamp();
        if self.backlog_seen.is_none() || stamp.is_some_and(|stamp| self.predates(stamp.event())) {
            self.backlog_seen = Some(now());
        }
        if self.doubt > 0
            && self
                .id_in_scope(&parcel)
                .is_some_and(|id| self.is_delivered(id))
        {
            // What was given up has come after all, so it was disorder and not absence.
            self.reassure(DOUBT_PER_GAP);
        }
        let Some(awaits) = stamp.and_then(|stamp| self.first_unmet(stamp, &now)) else {
            self.reassure(1);
            if let Some(sender) = self.release(parcel)
                && !self.held.is_empty()
            {
                self.wake(sender, now());
            }
            return;
        };

        let now = now();
        parcel.arrival.held.get_or_insert_default();
        let serial = self.next_serial;
        self.next_serial += 1;
        self.held_bytes += weight(&parcel);
        self.by_id
            .extend(self.id_in_scope(&parcel).map(|id| (id, serial)));
        self.by_awaited.insert((awaits.id(), serial));
        self.held.insert(
            serial,
            Held {
                parcel,
                since: now,
                awaits: awaits.id(),
            },
        );
        while self.is_partial
            || self.held.len() > self.limits.count
            || self.held_bytes > self.limits.bytes
        {
            let was_partial = self.is_partial;
            if !self.force_oldest(now) {
                break;
            }
            self.released_when_full += u64::from(!was_partial);
        }
    }

    /// After a source has lost `lost`, drops all others that are no longer `held`. What was ready
    /// is judged again, since a dropped message has not been delivered after all.
    #[cold]
    pub(super) fn purge(
        &mut self,
        lost: &Parcel<T>,
        mut held: impl FnMut(&Parcel<T>) -> bool,
        now: Instant,
    ) {
        let ready = std::mem::take(&mut self.ready);
        for parcel in ready.iter().rev().chain([lost]) {
            if let Some(progress) = self
                .id_in_scope(parcel)
                .and_then(|id| self.delivered.get_mut(&id.node))
            {
                progress.counter = parcel.progress_before;
            }
        }
        let gone: Vec<_> = self
            .held
            .iter()
            .filter(|(_, it)| !held(&it.parcel))
            .map(|(&serial, _)| serial)
            .collect();
        for serial in gone {
            self.unhold(serial, now);
        }
        ready
            .into_iter()
            .filter(held)
            .for_each(|parcel| self.push(parcel, || now));
    }

    /// Releases what has waited its full time.
    pub(super) fn expire(&mut self, now: Instant) {
        while self
            .deadline()
            .is_some_and(|due| due <= now || self.is_partial)
        {
            self.force_oldest(now);
        }
    }

    /// Releases the oldest held message, after those of its causes that are held too.
    pub(super) fn force_oldest(&mut self, now: Instant) -> bool {
        let Some(&oldest) = self.held.keys().next() else {
            return false;
        };
        let mut stack = vec![oldest];
        // Only forged stamps can form a cycle, but one must not hang the consumer.
        let mut visited = BTreeSet::from([oldest]);
        while let Some(&serial) = stack.last() {
            let Some(held) = self.held.get(&serial) else {
                stack.pop();
                continue;
            };
            let stamp = held.parcel.arrival.seen.stamp().clone();
            let unmet: Vec<_> = self.unmet(&stamp, &|| now).collect();
            let mut held_causes = unmet
                .iter()
                .flat_map(|cause| self.by_id.range(up_to(cause.id())));
            if let Some(&(_, cause)) = held_causes.find(|(_, cause)| !visited.contains(cause)) {
                visited.insert(cause);
                stack.push(cause);
            } else {
                self.give_up(serial, &unmet, now);
            }
        }
        true
    }

    /// Releases a message without its causes, which count as delivered from now on.
    fn give_up(&mut self, serial: Serial, unmet: &[Entry], now: Instant) {
        let Some(mut parcel) = self.unhold(serial, now) else {
            return;
        };
        let missing = &mut parcel.arrival.missing;
        missing.extend(
            unmet
                .iter()
                .filter(|&&cause| self.was_due(cause))
                .map(|cause| cause.id()),
        );
        if missing
            .iter()
            .any(|cause| self.delivered.contains_key(&cause.node))
        {
            self.doubt = (self.doubt + DOUBT_PER_GAP).min(2 * MAX_DOUBT);
            self.is_partial |= self.doubt >= MAX_DOUBT;
        }
        for cause in unmet {
            self.advance(cause.id(), Some(cause.date));
        }
        let sender = self.release(parcel);
        for sender in unmet.iter().map(|cause| cause.node).chain(sender) {
            self.wake(sender, now);
        }
    }

    /// Releases all that waited only for this sender's progress, and all that waited for those.
    fn wake(&mut self, sender: NodeId, now: Instant) {
        let mut advanced = vec![sender];
        while let Some(&node) = advanced.last() {
            let counter = self
                .delivered
                .get(&node)
                .map_or(0, |progress| progress.counter);
            let Some(&(awaited, serial)) = self
                .by_awaited
                .range(up_to(EventId { node, counter }))
                .next()
            else {
                advanced.pop();
                continue;
            };
            let stamp = self.held[&serial].parcel.arrival.seen.stamp();
            if let Some(next) = self.first_unmet(stamp, &|| now) {
                self.by_awaited.remove(&(awaited, serial));
                self.by_awaited.insert((next.id(), serial));
                self.held
                    .entry(serial)
                    .and_modify(|held| held.awaits = next.id());
            } else if let Some(parcel) = self.unhold(serial, now) {
                self.reassure(1);
                advanced.extend(self.release(parcel).filter(|&next| next != node));
            }
        }
    }

    fn unhold(&mut self, serial: Serial, now: Instant) -> Option<Parcel<T>> {
        let Held {
            mut parcel,
            since,
            awaits,
        } = self.held.remove(&serial)?;
        self.held_bytes -= weight(&parcel);
        self.by_awaited.remove(&(awaits, serial));
        self.by_id
            .remove(&(parcel.arrival.seen.stamp().id(), serial));
        *parcel.arrival.held.get_or_insert_default() += now - since;
        Some(parcel)
    }

    /// Queues a message for the application. Returns its sender if it is in scope.
    #[inline]
    fn release(&mut self, mut parcel: Parcel<T>) -> Option<NodeId> {
        let id = self.id_in_scope(&parcel);
        parcel.progress_before = id.map_or(0, |id| self.advance(id, None));
        self.ready.push_back(parcel);
        id.map(|id| id.node)
    }

    /// Returns the sender's progress before.
    #[inline]
    fn advance(&mut self, id: EventId, given_up: Option<Date>) -> u64 {
        self.releases += 1;
        let progress = self.delivered.entry(id.node).or_insert(Progress {
            counter: 0,
            touched: 0,
            unheard_since: given_up,
        });
        let before = progress.counter;
        progress.counter = before.max(id.counter);
        progress.touched = self.releases;
        progress.unheard_since = given_up.and(progress.unheard_since);
        if self.delivered.len() > MAX_SENDERS {
            let mut touched: Vec<_> = self
                .delivered
                .values()
                .map(|progress| progress.touched)
                .collect();
            let median = *touched.select_nth_unstable(MAX_SENDERS / 2).1;
            self.delivered
                .retain(|_, progress| progress.touched >= median);
        }
        before
    }

    #[inline]
    fn reassure(&mut self, amount: u32) {
        self.doubt = self.doubt.saturating_sub(amount);
        self.is_partial &= self.doubt > 0;
    }

    #[inline]
    fn first_unmet(&self, stamp: &Stamp, now: &impl Fn() -> Instant) -> Option<Entry> {
        self.unmet(stamp, now).next()
    }

    /// The causes in scope that are yet to be delivered, and worth waiting for.
    #[inline]
    fn unmet(&self, stamp: &Stamp, now: &impl Fn() -> Instant) -> impl Iterator<Item = Entry> {
        let causes = stamp
            .0
            .scopes
            .named(&self.scope)
            .into_iter()
            .flat_map(|scope| scope.latest.entries());
        causes.filter(move |&cause| match self.delivered.get(&cause.node) {
            Some(progress) => progress.counter < cause.counter(),
            // A node's own messages are awaited only once it has been seen to get them back.
            None => cause.node != self.own && !(self.predates(cause) && self.is_caught_up(now())),
        })
    }

    /// Whether a missing message is a gap. What a sender wrote before this consumer began, and
    /// before it heard any of it, was never meant for it.
    fn was_due(&self, cause: Entry) -> bool {
        let is_recent = |since: Date| cause.date > since + date::steps(self.limits.time);
        cause.date > self.began
            || self
                .delivered
                .get(&cause.node)
                .is_some_and(|it| it.unheard_since.is_none_or(is_recent))
    }

    /// Whether a message was written well before this consumer began.
    #[inline]
    fn predates(&self, message: Entry) -> bool {
        message.date + date::steps(self.limits.time) < self.began
    }

    /// While a backlog is being read, old causes may still be in it.
    fn is_caught_up(&self, now: Instant) -> bool {
        self.backlog_seen
            .is_some_and(|seen| now - seen > self.limits.time)
    }

    fn is_delivered(&self, id: EventId) -> bool {
        self.delivered
            .get(&id.node)
            .is_some_and(|progress| progress.counter >= id.counter)
    }

    #[inline]
    fn id_in_scope(&self, parcel: &Parcel<T>) -> Option<EventId> {
        parcel
            .arrival
            .stamp()
            .filter(|stamp| stamp.scope() == Some(&self.scope))
            .map(Stamp::id)
    }
}

/// One sender's events up to `id`.
fn up_to(id: EventId) -> std::ops::RangeInclusive<(EventId, Serial)> {
    (EventId { counter: 0, ..id }, 0)..=(id, Serial::MAX)
}

fn weight<T>(parcel: &Parcel<T>) -> usize {
    parcel.arrival.body_size + parcel.arrival.seen.weight()
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            time: Duration::from_secs(5),
            count: 100_000,
            bytes: 256 << 20,
        }
    }
}
