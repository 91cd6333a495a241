//! How far each sender's messages have been delivered.

use super::patience::Moment;
use crate::clock::{Date, EventId, Map, NodeId, Seed};

/// When there are more senders than this, the half that has been idle for longest goes.
const MAX_SENDERS: usize = 8192;

#[derive(Debug)]
pub(super) struct Progress {
    senders: Map<NodeId, Sender>,
    advances: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Sender {
    /// Its messages up to this counter are delivered, or given up.
    pub(super) counter: u64,
    /// The date of that message.
    date: Date,
    /// Until one of its messages comes, the date of the first that was given up.
    pub(super) unheard_since: Option<Date>,
    /// When one of its messages last came in its turn, while others were held.
    pub(super) arrived: Option<Moment>,
    /// The number of its latest advance.
    advanced: u64,
}

impl Progress {
    pub(super) fn new(seed: Seed) -> Self {
        Self {
            senders: Map::with_hasher(seed),
            advances: 0,
        }
    }

    pub(super) fn of(&self, node: NodeId) -> Option<Sender> {
        self.senders.get(&node).copied()
    }

    pub(super) fn counter(&self, node: NodeId) -> u64 {
        self.of(node).map_or(0, |sender| sender.counter)
    }

    /// Notes a message as delivered, and returns its sender's counter before that, if it had one.
    pub(super) fn deliver(&mut self, message: EventId, date: Date) -> Option<u64> {
        self.advance(message, date, None)
    }

    /// Notes that a message of this date is no longer waited for.
    pub(super) fn give_up(&mut self, message: EventId, date: Date) {
        self.advance(message, date, Some(date));
    }

    /// A sender's later message cannot have the lower counter. If it seems to, the counter came
    /// from a false stamp, and would let every effect of that sender's messages pass.
    pub(super) fn check_against(&mut self, message: EventId, date: Date) {
        let sender = self.senders.get_mut(&message.node);
        if let Some(sender) = sender.filter(|it| it.counter > message.counter && it.date < date) {
            sender.counter = message.counter - 1;
        }
    }

    pub(super) fn note_arrival(&mut self, node: NodeId, at: Moment) {
        if let Some(sender) = self.senders.get_mut(&node) {
            sender.arrived = Some(at);
        }
    }

    /// Undoes [`Self::deliver`].
    pub(super) fn rewind(&mut self, node: NodeId, counter: Option<u64>) {
        let before = |(sender, counter)| Sender { counter, ..sender };
        self.restore(node, self.of(node).zip(counter).map(before));
    }

    /// Puts back what [`Self::of`] said earlier.
    pub(super) fn restore(&mut self, node: NodeId, sender: Option<Sender>) {
        match sender {
            Some(sender) => self.senders.insert(node, sender),
            None => self.senders.remove(&node),
        };
    }

    fn advance(&mut self, message: EventId, date: Date, given_up: Option<Date>) -> Option<u64> {
        self.advances += 1;
        let new = Sender {
            counter: 0,
            date,
            unheard_since: given_up,
            arrived: None,
            advanced: 0,
        };
        let sender = self.senders.entry(message.node).or_insert(new);
        // Counters start at one.
        let before = Some(sender.counter).filter(|&counter| counter > 0);
        sender.counter = sender.counter.max(message.counter);
        sender.date = sender.date.max(date);
        sender.advanced = self.advances;
        sender.unheard_since = given_up.and(sender.unheard_since);
        if self.senders.len() > MAX_SENDERS {
            let mut advances: Vec<_> = self.senders.values().map(|it| it.advanced).collect();
            let (_, &mut median, _) = advances.select_nth_unstable(MAX_SENDERS / 2);
            self.senders.retain(|_, sender| sender.advanced >= median);
        }
        before
    }
}
