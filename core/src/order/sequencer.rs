//! Holds each message until its causes in the scope are delivered.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use super::doubt::Doubt;
use super::parcel::{Forced, Holding, Parcel, Sequenced};
use super::patience::{Moment, Patience};
use super::progress::Progress;
use super::shelf::{Serial, Shelf};
use crate::clock::{Date, Entry, EventId, NodeId};
use crate::stamp::text::ScopeName;

/// A host whose clock is behind looks like a backlog, and so do messages with no stamp. They
/// prolong a wait only this many times.
const MAX_WAITS: u32 = 12;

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

/// Takes the messages of one scope in any order, and gives them back causes first.
///
/// Where a method takes `now` as a function, it calls it only if the time matters, which is never
/// for messages that come in order.
#[derive(Debug)]
pub struct Sequencer<T> {
    scope: ScopeName,
    limits: Limits,
    /// The node's id, and the one that it had before.
    own: [NodeId; 2],
    began: Date,
    /// When a message from before `began` last came, or else when the first message came.
    backlog_seen: Option<Moment>,
    progress: Progress,
    patience: Patience,
    doubt: Doubt,
    released_when_full: u64,
    ready: VecDeque<Parcel<T>>,
    ready_bytes: usize,
    shelf: Shelf<T>,
}

impl<T: Sequenced> Sequencer<T> {
    /// For a consumer on the node `own` that starts at the date `began`.
    pub fn new(scope: ScopeName, own: NodeId, began: Date) -> Self {
        Self {
            scope,
            limits: Limits::default(),
            own: [own; 2],
            began,
            backlog_seen: None,
            progress: Progress::new(own.seed()),
            patience: Patience::default(),
            doubt: Doubt::default(),
            released_when_full: 0,
            ready: VecDeque::new(),
            ready_bytes: 0,
            shelf: Shelf::new(),
        }
    }

    /// Tells it the node's id, which can change.
    pub fn set_own(&mut self, own: NodeId) {
        if own != self.own[0] {
            self.own = [own, self.own[0]];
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
        self.doubt.is_partial()
    }

    /// How many messages were ever released early to keep to the limits on count and bytes.
    pub fn released_when_full(&self) -> u64 {
        self.released_when_full
    }

    /// The messages that wait for a cause, oldest first.
    pub fn held(&self) -> impl ExactSizeIterator<Item = &T> {
        self.shelf.iter().map(|(_, parcel)| &parcel.item)
    }

    /// The messages that may go, in order.
    pub fn ready(&self) -> impl ExactSizeIterator<Item = &T> {
        self.ready.iter().map(|parcel| &parcel.item)
    }

    /// Whether there is room to take more while some are ready.
    pub fn can_read_ahead(&self) -> bool {
        self.held().len() + self.ready.len() < self.limits.count
            && self.shelf.bytes() + self.ready_bytes < self.limits.bytes
    }

    /// Takes a message.
    ///
    /// It comes back by reference if it runs ahead of a backlog that is still being read, and room
    /// is getting short. Its consumer should then be paused until it has gone.
    pub fn push(&mut self, item: T, now: impl Fn() -> Moment) -> Option<&T> {
        let serial = self.admit(Parcel::new(item, self.scope.as_bytes()), &now)?;
        let parcel = self.shelf.get(serial).filter(|_| self.exceeds(2))?;
        let (now, sign) = (now(), self.last_sign(parcel, now())?);
        (self.patience.read(now) < sign.saturating_add(self.limits.wait)).then_some(&parcel.item)
    }

    /// Takes the next message that may go. Until [`resume`](Self::resume), the application is
    /// taken to work on it, and that time does not count as waiting.
    pub fn pop(&mut self, now: impl Fn() -> Moment) -> Option<Parcel<T>> {
        let parcel = self.ready.pop_front()?;
        self.ready_bytes -= parcel.weight();
        // Work on much later messages does count, or a busy consumer would never give up.
        let may_be_backlog = |(since, oldest): (Moment, &Parcel<T>)| match parcel.date() {
            Some(date) => Some(date - self.limits.wait.into()) <= oldest.date(),
            None => now().saturating_sub(since) < self.longest_wait(),
        };
        if self.shelf.oldest().is_some_and(may_be_backlog) {
            self.patience.stop(now());
        }
        Some(parcel)
    }

    /// The application wants its next message.
    pub fn resume(&mut self, now: impl Fn() -> Moment) {
        self.patience.resume(now);
    }

    /// When [`expire`](Self::expire) next has something to look at.
    pub fn deadline(&self) -> Option<Moment> {
        let (start, _) = self.shelf.first_due()?;
        Some(
            self.patience
                .moment_of(start.saturating_add(self.limits.wait)),
        )
    }

    /// Call it when the broker turns out to have taken back `lost`, which was just popped. It drops
    /// every other message that `is_kept` denies. What was ready is judged again, since a dropped
    /// message has not been delivered after all, and nobody has seen its gap.
    #[cold]
    pub fn purge(&mut self, mut lost: Parcel<T>, mut is_kept: impl FnMut(&T) -> bool, now: Moment) {
        self.patience.resume(|| now);
        let mut ready = std::mem::take(&mut self.ready);
        self.ready_bytes = 0;
        for parcel in ready.iter_mut().rev().chain([&mut lost]) {
            self.unrelease(parcel);
        }
        let gone = self.shelf.iter().filter(|(_, it)| !is_kept(&it.item));
        for serial in gone.map(|(serial, _)| serial).collect::<Vec<_>>() {
            self.shelf.remove(serial, now);
        }
        for parcel in ready.into_iter().filter(|it| is_kept(&it.item)) {
            self.admit(parcel, &|| now);
        }
    }

    /// Releases what has waited its full time.
    pub fn expire(&mut self, now: Moment) {
        let reading = self.patience.read(now);
        while let Some((start, serial)) = self.shelf.first_due() {
            let is_over = |start: Moment| {
                start.saturating_add(self.limits.wait) <= reading || self.is_partial()
            };
            if !is_over(start) {
                break;
            }
            let sign = self
                .shelf
                .get(serial)
                .and_then(|it| self.last_sign(it, now));
            match sign.filter(|&sign| !is_over(sign)) {
                Some(sign) => self.shelf.set_start(serial, sign),
                None => self.force(serial, now),
            }
        }
    }

    /// Releases everything, for when no more messages can come.
    pub fn flush(&mut self, now: Moment) {
        while !self.shelf.is_empty() {
            self.force_oldest(now);
        }
    }

    /// Makes a message ready, or returns its place on the shelf.
    fn admit(&mut self, mut parcel: Parcel<T>, now: &impl Fn() -> Moment) -> Option<Serial> {
        if self.backlog_seen.is_none() || parcel.date().is_some_and(|it| self.predates(it)) {
            self.backlog_seen = Some(self.patience.read(now()));
        }
        if let Some((message, date)) = parcel.member.zip(parcel.date()) {
            self.progress.check_against(message, date);
        }
        let was_given_up = |id: EventId| self.progress.counter(id.node) >= id.counter;
        if self.doubt.is_raised() && parcel.member.is_some_and(was_given_up) {
            self.doubt.gap_filled();
        }
        let holding = parcel.item.holding();
        let Some(awaits) = self.unmet(&parcel, now).next().map(Entry::id) else {
            self.pass(parcel, now);
            return None;
        };

        let now = now();
        let start = *parcel.first_held.get_or_insert(self.patience.read(now));
        let serial = self.shelf.put(parcel, awaits, start, now);
        if holding == Holding::Never {
            self.force(serial, now);
        }
        while !self.shelf.is_empty() && (self.is_partial() || self.exceeds(1)) {
            self.released_when_full += u64::from(!self.is_partial());
            self.force_oldest(now);
        }
        Some(serial)
    }

    /// Releases a message that came after all its causes.
    fn pass(&mut self, parcel: Parcel<T>, now: &impl Fn() -> Moment) {
        self.doubt.causes_came();
        if self.shelf.is_empty() {
            self.release(parcel);
            return;
        }
        let now = now();
        let reading = self.patience.read(now);
        if let Some(date) = parcel.date() {
            self.patience.arrived(date, reading, self.limits.wait / 2);
        }
        let is_new = |id: &EventId| id.counter > self.progress.counter(id.node);
        let advance = parcel.member.filter(is_new);
        self.release(parcel);
        if let Some(message) = advance {
            self.progress.note_arrival(message.node, reading);
            self.wake(message.node, now);
        }
    }

    /// Whether what is held takes more than one in `parts` of the room.
    fn exceeds(&self, parts: usize) -> bool {
        self.held().len() > self.limits.count / parts
            || self.shelf.bytes() > self.limits.bytes / parts
    }

    /// When the consumer last showed that it has yet to reach a held message's causes: an earlier
    /// message of an awaited sender came, or one that is older than the held one.
    fn last_sign(&self, parcel: &Parcel<T>, now: Moment) -> Option<Moment> {
        let by_sender = self
            .unmet(parcel, &|| now)
            .filter_map(|cause| self.progress.of(cause.node)?.arrived)
            .max();
        let by_date = self.patience.last_older(parcel.date()?);
        let by_date = by_date.min(
            parcel
                .first_held
                .map(|it| it.saturating_add(self.longest_wait())),
        );
        by_sender.max(by_date)
    }

    /// For how long a wait can be started again on doubtful grounds.
    fn longest_wait(&self) -> Duration {
        self.limits.wait.saturating_mul(MAX_WAITS - 1)
    }

    fn force_oldest(&mut self, now: Moment) {
        let oldest = self.shelf.iter().next().map(|(serial, _)| serial);
        if let Some(serial) = oldest {
            self.force(serial, now);
        }
    }

    /// Releases a held message, after those of its causes that are held too.
    fn force(&mut self, serial: Serial, now: Moment) {
        let mut stack = vec![serial];
        // Only forged stamps can form a cycle, but one must not hang the consumer.
        let mut visited = BTreeSet::from([serial]);
        while let Some(&serial) = stack.last() {
            let Some(parcel) = self.shelf.get(serial) else {
                stack.pop();
                continue;
            };
            let unmet: Vec<_> = self.unmet(parcel, &|| now).collect();
            let held_cause = unmet
                .iter()
                .flat_map(|cause| self.shelf.sent_up_to(cause.id()))
                .find(|cause| !visited.contains(cause));
            if let Some(cause) = held_cause {
                visited.insert(cause);
                stack.push(cause);
            } else {
                self.give_up(serial, &unmet, now);
            }
        }
    }

    /// Releases a message without its causes, which count as delivered from now on.
    fn give_up(&mut self, serial: Serial, unmet: &[Entry], now: Moment) {
        let Some(mut parcel) = self.shelf.remove(serial, now) else {
            return;
        };
        if parcel.item.holding() == Holding::Finished && unmet.iter().any(|&it| self.was_due(it)) {
            // Nobody would see its gap, so it frees nothing, and its effects raise their own.
            parcel.member = None;
            self.release(parcel);
            return;
        }
        let as_it_stands = |cause: &Entry| (cause.node, self.progress.of(cause.node));
        parcel.forced = Some(Box::new(Forced {
            senders: unmet.iter().map(as_it_stands).collect(),
            doubt: self.doubt,
        }));
        let due = unmet.iter().filter(|&&cause| self.was_due(cause));
        let missing = &mut parcel.item.wait().missing;
        missing.extend(due.map(|cause| cause.id()));
        if missing.iter().any(|it| self.progress.of(it.node).is_some()) {
            self.doubt.gap();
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
            let counter = self.progress.counter(node);
            let Some(serial) = self.shelf.awaiting_up_to(EventId { node, counter }) else {
                advanced.pop();
                continue;
            };
            let waiter = self.shelf.get(serial);
            if let Some(cause) = waiter.and_then(|it| self.unmet(it, &|| now).next()) {
                self.shelf.set_awaited(serial, cause.id());
            } else if let Some(parcel) = self.shelf.remove(serial, now) {
                self.doubt.causes_came();
                advanced.extend(self.release(parcel).filter(|&next| next != node));
            }
        }
    }

    /// Queues a message for the application. Returns its sender if it is in the scope.
    fn release(&mut self, mut parcel: Parcel<T>) -> Option<NodeId> {
        let (member, date) = (parcel.member, parcel.date().unwrap_or_default());
        parcel.counter_before = member.and_then(|id| self.progress.deliver(id, date));
        self.ready_bytes += parcel.weight();
        self.ready.push_back(parcel);
        member.map(|id| id.node)
    }

    /// Undoes the latest release that has not been undone.
    fn unrelease(&mut self, parcel: &mut Parcel<T>) {
        if let Some(id) = parcel.member {
            self.progress.rewind(id.node, parcel.counter_before);
        }
        if let Some(forced) = parcel.forced.take() {
            for (node, sender) in forced.senders {
                self.progress.restore(node, sender);
            }
            self.doubt = forced.doubt;
            parcel.item.wait().missing.clear();
        }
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
            None if self.own.contains(&cause.node) => false,
            None => !(self.predates(cause.date) && self.is_caught_up(now())),
        })
    }

    /// Whether a missing message is a gap. What a sender wrote before this consumer began, and
    /// before it heard any of it, was never meant for it.
    fn was_due(&self, cause: Entry) -> bool {
        let is_recent = |since: Date| cause.date > since + self.limits.wait.into();
        let sender = self.progress.of(cause.node);
        cause.date > self.began || sender.is_some_and(|it| it.unheard_since.is_none_or(is_recent))
    }

    /// Whether a message of this date was written well before this consumer began.
    fn predates(&self, date: Date) -> bool {
        date + self.limits.wait.into() < self.began
    }

    /// While a backlog is being read, old causes may still be in it.
    fn is_caught_up(&self, now: Moment) -> bool {
        self.backlog_seen
            .is_some_and(|seen| self.patience.read(now).saturating_sub(seen) > self.limits.wait)
    }
}
