//! Holds each message until its causes in the scope are delivered.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::RangeInclusive;
use std::time::Duration;

use super::progress::Progress;
use crate::clock::{Date, Entry, EventId, NodeId};
use crate::stamp::Stamp;
use crate::stamp::text::ScopeName;

/// Each gap adds this much doubt, and each message whose causes all came takes one away.
const DOUBT_PER_GAP: u32 = 8;
/// At this much doubt, the consumer is taken to get only part of its scope.
const MAX_DOUBT: u32 = 4 * DOUBT_PER_GAP;
/// The memory of a held message besides its payload and its header, about.
const HOLD_OVERHEAD: usize = 768;

/// A reading of a clock that never goes back: the time since an origin of the caller's choice.
pub type Moment = Duration;

/// How long and how much a [`Sequencer`] may hold.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How long one message waits for its causes.
    pub wait: Duration,
    /// How many messages may wait.
    pub count: usize,
    /// In how much memory.
    pub bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            wait: Duration::from_secs(5),
            count: 100_000,
            bytes: 256 << 20,
        }
    }
}

/// What a [`Sequencer`] needs of a message.
pub trait Sequenced {
    /// Its stamp, if it has one that reads.
    fn stamp(&self) -> Option<&Stamp>;
    /// The payload's length.
    fn body_size(&self) -> usize;
    /// Where the sequencer writes what became of it.
    fn wait(&mut self) -> &mut Wait;
}

/// What became of a message in a [`Sequencer`].
#[derive(Debug, Default)]
pub struct Wait {
    /// How long it was held, if it was.
    pub time: Option<Duration>,
    /// The causes that it was released without.
    pub missing: Vec<EventId>,
}

/// A message on its way through a [`Sequencer`].
#[derive(Debug)]
pub struct Parcel<T> {
    /// The message.
    pub item: T,
    /// Its id, if it is a message of the scope.
    member: Option<EventId>,
    /// Once it is ready, its sender's progress before that.
    progress_before: u64,
}

impl<T: Sequenced> Parcel<T> {
    fn weight(&self) -> usize {
        self.item.body_size() + self.item.stamp().map_or(0, Stamp::header_len) + HOLD_OVERHEAD
    }
}

#[derive(Debug)]
struct Held<T> {
    parcel: Parcel<T>,
    since: Moment,
    awaits: EventId,
}

/// A message's number, in the order of arrival.
type Serial = u64;

/// Finds a held message by an event. These sort by sender, and then by counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Index {
    event: EventId,
    serial: Serial,
}

impl Index {
    /// One sender's events up to `last`.
    fn up_to(last: EventId) -> RangeInclusive<Self> {
        let first = EventId { counter: 0, ..last };
        Self {
            event: first,
            serial: 0,
        }..=Self {
            event: last,
            serial: Serial::MAX,
        }
    }
}

/// Takes the messages of one scope in any order, and gives them back causes first.
#[derive(Debug)]
pub struct Sequencer<T> {
    scope: ScopeName,
    limits: Limits,
    own: NodeId,
    began: Date,
    /// When a message from before `began` last came, or else when the first message came.
    backlog_seen: Option<Moment>,
    progress: Progress,
    doubt: u32,
    is_partial: bool,
    released_when_full: u64,
    ready: VecDeque<Parcel<T>>,
    held: BTreeMap<Serial, Held<T>>,
    held_bytes: usize,
    next_serial: Serial,
    /// The held messages that are in the scope, by their own ids.
    by_id: BTreeSet<Index>,
    /// All held messages, by the cause that each waits for now.
    by_awaited: BTreeSet<Index>,
}

impl<T: Sequenced> Sequencer<T> {
    /// For a consumer on the node `own` that starts at the date `began`.
    pub fn new(scope: ScopeName, own: NodeId, began: Date) -> Self {
        Self {
            scope,
            limits: Limits::default(),
            own,
            began,
            backlog_seen: None,
            progress: Progress::new(own.seed()),
            doubt: 0,
            is_partial: false,
            released_when_full: 0,
            ready: VecDeque::new(),
            held: BTreeMap::new(),
            held_bytes: 0,
            next_serial: 0,
            by_id: BTreeSet::new(),
            by_awaited: BTreeSet::new(),
        }
    }

    /// The scope's name.
    pub fn scope(&self) -> &str {
        &self.scope
    }

    /// Its limits, to be changed.
    pub fn limits(&mut self) -> &mut Limits {
        &mut self.limits
    }

    /// Whether the consumer seems to get only part of its scope. Nothing is held then.
    pub fn is_partial(&self) -> bool {
        self.is_partial
    }

    /// How many messages were ever released early to keep to the limits on count and bytes.
    pub fn released_when_full(&self) -> u64 {
        self.released_when_full
    }

    /// The messages that wait for a cause, oldest first.
    pub fn held(&self) -> impl ExactSizeIterator<Item = &T> {
        self.held.values().map(|held| &held.parcel.item)
    }

    /// The messages that may go, in order.
    pub fn ready(&self) -> impl ExactSizeIterator<Item = &T> {
        self.ready.iter().map(|parcel| &parcel.item)
    }

    /// Takes the next message that may go.
    pub fn pop(&mut self) -> Option<Parcel<T>> {
        self.ready.pop_front()
    }

    /// When the oldest held message is due.
    pub fn deadline(&self) -> Option<Moment> {
        self.held
            .first_key_value()
            .map(|(_, held)| held.since.saturating_add(self.limits.wait))
    }

    /// Takes a message. `now` is called only where it matters, which is never for messages that
    /// come in order.
    pub fn push(&mut self, item: T, now: impl Fn() -> Moment) {
        let is_member = |stamp: &&Stamp| stamp.view().scope() == Some(self.scope.as_bytes());
        let member = item.stamp().filter(is_member).map(Stamp::id);
        self.admit(
            Parcel {
                item,
                member,
                progress_before: 0,
            },
            &now,
        );
    }

    /// Call it when the broker turns out to have taken back `lost`, which was just popped. It drops
    /// every other message that `is_kept` denies. What was ready is judged again, since a dropped
    /// message has not been delivered after all.
    #[cold]
    pub fn purge(&mut self, lost: &Parcel<T>, mut is_kept: impl FnMut(&T) -> bool, now: Moment) {
        let ready = std::mem::take(&mut self.ready);
        for parcel in ready.iter().rev().chain([lost]) {
            if let Some(id) = parcel.member {
                self.progress.rewind(id.node, parcel.progress_before);
            }
        }
        let gone = self
            .held
            .iter()
            .filter(|(_, held)| !is_kept(&held.parcel.item));
        for serial in gone.map(|(&serial, _)| serial).collect::<Vec<_>>() {
            self.unhold(serial, now);
        }
        for parcel in ready.into_iter().filter(|it| is_kept(&it.item)) {
            self.admit(parcel, &|| now);
        }
    }

    /// Releases what has waited its full time.
    pub fn expire(&mut self, now: Moment) {
        while self
            .deadline()
            .is_some_and(|due| due <= now || self.is_partial)
        {
            self.force_oldest(now);
        }
    }

    /// Releases everything, for when no more messages can come.
    pub fn flush(&mut self, now: Moment) {
        while !self.held.is_empty() {
            self.force_oldest(now);
        }
    }

    fn admit(&mut self, mut parcel: Parcel<T>, now: &impl Fn() -> Moment) {
        let is_backlog = parcel
            .item
            .stamp()
            .is_some_and(|it| self.predates(it.view().event()));
        if is_backlog || self.backlog_seen.is_none() {
            self.backlog_seen = Some(now());
        }
        let was_given_up = |id: EventId| self.progress.counter(id.node) >= id.counter;
        if self.doubt > 0 && parcel.member.is_some_and(was_given_up) {
            // It has come after all, so its gap was disorder and not absence.
            self.reassure(DOUBT_PER_GAP);
        }
        let Some(awaits) = self.unmet(&parcel, now).next().map(Entry::id) else {
            self.reassure(1);
            if let Some(sender) = self.release(parcel)
                && !self.held.is_empty()
            {
                self.wake(sender, now());
            }
            return;
        };

        let (now, serial) = (now(), self.next_serial);
        self.next_serial += 1;
        parcel.item.wait().time.get_or_insert_default();
        self.held_bytes += parcel.weight();
        self.by_id
            .extend(parcel.member.map(|event| Index { event, serial }));
        self.by_awaited.insert(Index {
            event: awaits,
            serial,
        });
        self.held.insert(
            serial,
            Held {
                parcel,
                since: now,
                awaits,
            },
        );
        while !self.held.is_empty() && (self.is_partial || self.is_full()) {
            self.released_when_full += u64::from(!self.is_partial);
            self.force_oldest(now);
        }
    }

    fn is_full(&self) -> bool {
        self.held.len() > self.limits.count || self.held_bytes > self.limits.bytes
    }

    /// Releases the oldest held message, after those of its causes that are held too.
    fn force_oldest(&mut self, now: Moment) {
        let mut stack: Vec<_> = self.held.keys().take(1).copied().collect();
        // Only forged stamps can form a cycle, but one must not hang the consumer.
        let mut visited: BTreeSet<_> = stack.iter().copied().collect();
        while let Some(&serial) = stack.last() {
            let Some(held) = self.held.get(&serial) else {
                stack.pop();
                continue;
            };
            let unmet: Vec<_> = self.unmet(&held.parcel, &|| now).collect();
            let mut held_causes = unmet
                .iter()
                .flat_map(|it| self.by_id.range(Index::up_to(it.id())));
            if let Some(cause) = held_causes.find(|cause| !visited.contains(&cause.serial)) {
                visited.insert(cause.serial);
                stack.push(cause.serial);
            } else {
                self.give_up(serial, &unmet, now);
            }
        }
    }

    /// Releases a message without its causes, which count as delivered from now on.
    fn give_up(&mut self, serial: Serial, unmet: &[Entry], now: Moment) {
        let Some(mut parcel) = self.unhold(serial, now) else {
            return;
        };
        let missing = &mut parcel.item.wait().missing;
        missing.extend(
            unmet
                .iter()
                .filter(|&&cause| self.was_due(cause))
                .map(|cause| cause.id()),
        );
        if missing
            .iter()
            .any(|cause| self.progress.of(cause.node).is_some())
        {
            self.doubt = (self.doubt + DOUBT_PER_GAP).min(2 * MAX_DOUBT);
            self.is_partial |= self.doubt >= MAX_DOUBT;
        }
        for cause in unmet {
            self.progress.give_up(cause.id(), cause.date);
        }
        let sender = self.release(parcel);
        for sender in unmet.iter().map(|cause| cause.node).chain(sender) {
            self.wake(sender, now);
        }
    }

    /// Releases all that waited only for this sender's progress, and all that waited for those.
    fn wake(&mut self, sender: NodeId, now: Moment) {
        let mut advanced = vec![sender];
        while let Some(&node) = advanced.last() {
            let reached = EventId {
                node,
                counter: self.progress.counter(node),
            };
            let Some(&waiter) = self.by_awaited.range(Index::up_to(reached)).next() else {
                advanced.pop();
                continue;
            };
            let serial = waiter.serial;
            let next = self
                .unmet(&self.held[&serial].parcel, &|| now)
                .next()
                .map(Entry::id);
            if let Some(event) = next {
                self.by_awaited.remove(&waiter);
                self.by_awaited.insert(Index { event, serial });
                self.held
                    .entry(serial)
                    .and_modify(|held| held.awaits = event);
            } else if let Some(parcel) = self.unhold(serial, now) {
                self.reassure(1);
                advanced.extend(self.release(parcel).filter(|&next| next != node));
            }
        }
    }

    fn unhold(&mut self, serial: Serial, now: Moment) -> Option<Parcel<T>> {
        let Held {
            mut parcel,
            since,
            awaits,
        } = self.held.remove(&serial)?;
        self.held_bytes -= parcel.weight();
        self.by_awaited.remove(&Index {
            event: awaits,
            serial,
        });
        if let Some(event) = parcel.member {
            self.by_id.remove(&Index { event, serial });
        }
        *parcel.item.wait().time.get_or_insert_default() += now.saturating_sub(since);
        Some(parcel)
    }

    /// Queues a message for the application. Returns its sender if it is in the scope.
    fn release(&mut self, mut parcel: Parcel<T>) -> Option<NodeId> {
        let member = parcel.member;
        parcel.progress_before = member.map_or(0, |id| self.progress.deliver(id));
        self.ready.push_back(parcel);
        member.map(|id| id.node)
    }

    fn reassure(&mut self, amount: u32) {
        self.doubt = self.doubt.saturating_sub(amount);
        self.is_partial &= self.doubt > 0;
    }

    /// The causes in the scope that are yet to be delivered, and worth waiting for.
    fn unmet(&self, parcel: &Parcel<T>, now: &impl Fn() -> Moment) -> impl Iterator<Item = Entry> {
        let is_ours = |name: &[u8]| name == self.scope.as_bytes();
        let scope = parcel
            .item
            .stamp()
            .and_then(|it| it.view().scopes().find(|it| is_ours(it.name)));
        let causes = scope.into_iter().flat_map(|scope| scope.latest.entries());
        causes.filter(move |&cause| match self.progress.of(cause.node) {
            Some(sender) => sender.counter < cause.counter(),
            // A node's own messages are awaited only once it has been seen to get them back.
            None if cause.node == self.own => false,
            None => !(self.predates(cause) && self.is_caught_up(now())),
        })
    }

    /// Whether a missing message is a gap. What a sender wrote before this consumer began, and
    /// before it heard any of it, was never meant for it.
    fn was_due(&self, cause: Entry) -> bool {
        let is_recent = |since: Date| cause.date > since + self.limits.wait.into();
        let sender = self.progress.of(cause.node);
        cause.date > self.began || sender.is_some_and(|it| it.unheard_since.is_none_or(is_recent))
    }

    /// Whether a message was written well before this consumer began.
    fn predates(&self, message: Entry) -> bool {
        message.date + self.limits.wait.into() < self.began
    }

    /// While a backlog is being read, old causes may still be in it.
    fn is_caught_up(&self, now: Moment) -> bool {
        self.backlog_seen
            .is_some_and(|seen| now.saturating_sub(seen) > self.limits.wait)
    }
}
