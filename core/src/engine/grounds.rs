//! Works out what a write has read, from what the application and the node know of it.

use std::borrow::Cow;

use super::cause::{Cause, Received};
use super::own_writes::{OwnWrite, Unread};
use crate::clock::{Clock, Date, Entry, EventId, Interval};
use crate::stamp::text::Destination;
use crate::stamp::{
    AccountDraft, Basis, Excuses, MAX_MISSED, Missed, Rule, Stretch, Summary, TOLERANCE, digest_of,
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
    missed: Missed,
    pub(super) excuses: Excuses,
    /// The node's clock when the handler began, if it has advanced since.
    pub(super) start: Option<&'a Clock>,
    /// Where the message came from that breaks its path.
    pub(super) broken_at: Option<&'a Destination>,
}

impl<'a> Writing<'a> {
    /// Applies the first rule that fits. `unread` has the node's earlier writes on the key,
    /// and is brought up to date.
    pub(super) fn grounds(self, unread: &mut Unread) -> Grounds<'a> {
        if self.basis.is_some() || !self.causes.is_empty() {
            return self.grounds_in_detail(unread);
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

    fn grounds_in_detail(self, unread: &mut Unread) -> Grounds<'a> {
        let (node, counter) = (self.event.node, self.event.counter());
        let own_causes = self.causes.iter().filter(|cause| cause.event.node == node);
        let handler = own_causes.clone().max_by_key(|cause| cause.event.counter);
        let mut grounds = self.choose_rule(handler);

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
        let inherited = basis
            .into_iter()
            .flat_map(|it| it.missed_on(self.key.as_bytes()).all());
        grounds.missed.extend(inherited.map(|&it| {
            if it.node == node {
                it.above(before_it)
            } else {
                it
            }
        }));
        grounds.excuses = basis.map(|it| it.excuses.clone()).unwrap_or_default();

        // This write's counter will cover all its node's writes, so whatever is derived from it
        // must be told which it passed over.
        let base = basis
            .map_or(0, |it| it.read.clock.counter(node))
            .max(before_it);
        let last = unread
            .iter()
            .rfind(|write| !is_ours(write))
            .map_or(0, |write| write.counter);
        let mut rest = Stretch {
            node,
            first: base + 1,
            last,
        };
        for ours in unread.iter().filter(is_ours) {
            grounds.missed.extend([Stretch {
                last: last.min(ours.counter - 1),
                ..rest
            }]);
            rest = rest.above(ours.counter);
        }
        grounds.missed.extend([rest]);
        grounds.missed.limit(MAX_MISSED);

        unread.retain(|write| {
            let id = EventId {
                node,
                counter: write.counter,
            };
            let is_in_basis = basis.is_some_and(|it| it.read.contains(id));
            grounds.summary.is_successor &= is_in_basis || write.counter > before_it;
            is_ours(&&*write) || !is_in_basis && write.counter > before_it
        });
        unread.push(OwnWrite {
            counter,
            handler: handler.map_or(0, |it| it.event.counter),
        });
        grounds
    }

    fn choose_rule(self, handler: Option<&'a Cause>) -> Grounds<'a> {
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
            (None, Some(handler)) => {
                grounds.summary.rule = Rule::Handler;
                grounds.start = handler.start.clock();
                for cause in self.causes {
                    if let Received::Unstamped(destination) = &cause.message {
                        grounds.break_at(destination);
                    }
                }
                return grounds;
            }
            // Another node got the message, and this one does not know when.
            (None, None) => return grounds,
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
            missed: self.missed.all(),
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

    /// Halves the list of missed writes. False if it is empty.
    pub(super) fn shed_missed(&mut self) -> bool {
        let count = self.missed.all().len();
        self.missed.limit(count / 2);
        count > 0
    }

    fn break_at(&mut self, destination: &'a Destination) {
        self.summary.has_broken_path = true;
        self.broken_at = Some(destination);
    }
}

/// What [`Grounds::shed_basis`] leaves in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kept {
    Sources,
    Nothing,
}
