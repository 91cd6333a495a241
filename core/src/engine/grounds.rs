//! Works out what a write has read, from what the application and the node know of it.

use std::borrow::Cow;

use super::cause::{Cause, Received};
use super::own_writes::{OwnWrite, Unread};
use crate::clock::{Clock, Date, Entry, EventId, Interval, NodeId};
use crate::stamp::text::Destination;
use crate::stamp::{
    AccountDraft, Basis, Excuses, MAX_MISSED, ReadSet, Rule, Summary, TOLERANCE, digest_of,
};

/// A message without a stamp that a node has had.
#[derive(Clone, Copy, Debug)]
pub(super) struct Break<'a> {
    pub(super) date: Date,
    pub(super) destination: &'a Destination,
}

/// A write that is about to be stamped.
#[derive(Clone, Copy)]
pub(super) struct Writing<'a> {
    pub(super) event: Entry,
    pub(super) key: &'a str,
    pub(super) basis: Option<&'a Basis>,
    /// The deliveries that it is made for. With none, it has no handler.
    pub(super) causes: &'a [Cause],
    /// The node's latest delivery, if that is recent and had no stamp.
    pub(super) latest_break: Option<Break<'a>>,
}

/// All that a stamp says of what its write has read.
#[derive(Debug, Default)]
pub(super) struct Grounds<'a> {
    pub(super) summary: Summary,
    pub(super) basis: Option<Cow<'a, Basis>>,
    /// Sorted.
    missed: Vec<EventId>,
    pub(super) excuses: Excuses,
    start: Option<&'a Clock>,
    /// Where the message came from that breaks its path.
    pub(super) broken_at: Option<&'a Destination>,
}

impl<'a> Writing<'a> {
    /// Applies the first rule that fits. `clock` is the node's. `unread` has its earlier writes on
    /// the key, and is brought up to date.
    pub(super) fn grounds(self, clock: &Clock, unread: &mut Unread) -> Grounds<'a> {
        if self.basis.is_some() || !self.causes.is_empty() {
            return self.grounds_in_detail(clock, unread);
        }
        unread.clear();
        unread.push(OwnWrite {
            counter: self.event.counter(),
            handler: 0,
        });
        let mut grounds = Grounds::default();
        if let Some(Break { date, destination }) = self.latest_break {
            grounds.summary.lasted = self.event.date.since(date);
            grounds.break_at(destination);
        }
        grounds
    }

    fn grounds_in_detail(self, clock: &Clock, unread: &mut Unread) -> Grounds<'a> {
        let (node, counter) = (self.event.node, self.event.counter());
        let own_causes = self.causes.iter().filter(|cause| cause.event.node == node);
        let handler = own_causes.clone().max_by_key(|cause| cause.event.counter);
        let mut grounds = self.choose_rule(handler, clock);

        // A handler has read its own earlier writes. Unless a basis says otherwise, it has also
        // read what its node wrote before it began.
        let is_ours = |write: &&OwnWrite| {
            own_causes
                .clone()
                .any(|it| it.event.counter == write.handler)
        };
        let by_handler = unread
            .iter()
            .rfind(is_ours)
            .map_or(0, |write| write.counter);
        let before_it = match handler {
            _ if grounds.summary.rule == Rule::Basis => 0,
            Some(handler) => handler.event.counter,
            None => counter - 1,
        };
        grounds.summary.own_unread = counter - 1 - by_handler.max(before_it);

        let basis = grounds.basis.as_deref();
        unread.retain(|write| {
            if basis.is_some_and(|it| {
                it.read.contains(EventId {
                    node,
                    counter: write.counter,
                })
            }) {
                return false;
            }
            let is_read = write.counter <= before_it || is_ours(&&*write);
            grounds.summary.is_successor &= !is_read;
            !is_read
        });
        if let Some(basis) = basis {
            let is_own_and_read =
                |write: &&EventId| write.node == node && write.counter <= before_it;
            grounds
                .missed
                .extend(basis.read.missed.iter().filter(|it| !is_own_and_read(it)));
            grounds.excuses = basis.excuses.clone();
        }
        // This write's counter will cover them, so whatever is derived from it must be told.
        grounds.miss(node, unread);
        unread.push(OwnWrite {
            counter,
            handler: handler.map_or(0, |it| it.event.counter),
        });
        grounds
    }

    fn choose_rule(self, handler: Option<&'a Cause>, clock: &Clock) -> Grounds<'a> {
        let on_key = self
            .causes
            .iter()
            .filter(|cause| cause.key() == Some(self.key));
        let mut writes = on_key.filter_map(Cause::stamp).peekable();
        let mut grounds = Grounds::default();
        // With a write on the key in hand, the state came in the message and not from a store.
        if let (Some(handler), None) = (handler, writes.peek()) {
            grounds.summary.lasted = self.event.date.since(handler.date);
        }

        let (rule, basis) = match (self.basis, handler) {
            (Some(basis), _) => (Rule::Basis, Cow::Borrowed(basis)),
            _ if writes.peek().is_some() => (Rule::Reply, Cow::Owned(writes.collect())),
            (None, Some(handler))
                if self
                    .causes
                    .iter()
                    .all(|it| it.event.node == self.event.node) =>
            {
                grounds.summary.rule = Rule::Handler;
                grounds.start = handler.start.clock();
                for cause in self.causes {
                    if let Received::Unstamped(destination) = &cause.message {
                        grounds.break_at(destination);
                    }
                }
                return grounds;
            }
            // Another node got the message, so what it knew is not in this node's clock.
            (None, _) => {
                let mut basis: Basis = self.causes.iter().filter_map(Cause::stamp).collect();
                if basis.sources.is_empty() {
                    return grounds;
                }
                basis.widen(&ReadSet {
                    clock: clock.clone(),
                    missed: Vec::new(),
                });
                (Rule::Reply, Cow::Owned(basis))
            }
        };
        grounds.summary.rule = rule;
        grounds.summary.is_successor = basis.is_one_write_on(self.key.as_bytes());
        grounds.basis = Some(basis);
        grounds
    }
}

impl<'a> Grounds<'a> {
    pub(super) fn account(&self) -> AccountDraft<'_> {
        let unnamed = self.basis.as_deref().and_then(|basis| {
            let is_unnamed =
                |source: &&EventId| basis.read.clock.counter(source.node) < source.counter;
            let mut unnamed: Vec<_> = basis.sources.iter().filter(is_unnamed).copied().collect();
            unnamed.sort_unstable();
            unnamed.dedup();
            (!unnamed.is_empty()).then(|| digest_of(unnamed.into_iter()))
        });
        AccountDraft {
            summary: self.summary,
            missed: &self.missed,
            excuses: self.excuses.all(),
            start: self.start,
            unnamed,
        }
    }

    /// Keeps an excuse from a host whose clock is far ahead from covering writes that are to come.
    pub(super) fn limit_excuses(&mut self, date: Date) {
        self.excuses.end_by(date + Interval(2 * TOLERANCE.0));
    }

    /// Forgets up to `count` entries of the basis, and returns how many. The writes that it was
    /// made from are `kept`, unless the header has no room for them either.
    pub(super) fn shed_basis(&mut self, count: usize, now: Date, kept: Kept) -> usize {
        let Some(basis) = &mut self.basis else {
            return 0;
        };
        let mut sources: Vec<_> = basis.sources.iter().map(|source| source.node).collect();
        sources.sort_unstable();
        let is_kept = |node| kept == Kept::Sources && sources.binary_search(&node).is_ok();
        basis.to_mut().read.clock.shed(count, now, is_kept)
    }

    /// Drops half of the missed writes. False if there are none.
    pub(super) fn shed_missed(&mut self) -> bool {
        self.missed.drain(..self.missed.len().div_ceil(2)).len() > 0
    }

    fn break_at(&mut self, destination: &'a Destination) {
        self.summary.has_broken_path = true;
        self.broken_at = Some(destination);
    }

    /// Adds writes of the node itself. If there are too many, the inherited ones go first.
    fn miss(&mut self, node: NodeId, unread: &[OwnWrite]) {
        let own = unread.iter().map(|write| EventId {
            node,
            counter: write.counter,
        });
        self.missed
            .retain(|missed| !own.clone().any(|own| own == *missed));
        self.missed.extend(own);
        self.missed
            .drain(..self.missed.len().saturating_sub(MAX_MISSED));
        self.missed.sort_unstable();
    }
}

/// What [`Grounds::shed_basis`] leaves in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kept {
    Sources,
    Nothing,
}
