//! The one rule for "was this write read by that one?".

use super::account::Rule;
use super::excuse::{Excuse, Service, TOLERANCE};
use super::missed::Stretch;
use super::read_set::ReadSet;
use super::view::View;
use crate::clock::{Answer, Clock, Date, Entry};

impl<'a> View<'a> {
    /// Whether this write was made from `earlier`, or from something that was.
    pub(crate) fn has_read(self, earlier: Entry) -> Answer {
        let (own, account) = (self.event(), self.account().unwrap_or_default());
        let is_own = earlier.node == own.node;
        let distance = own.counter().saturating_sub(earlier.counter());
        let by_counters = match self.basis() {
            _ if is_own && distance == 0 => Answer::No,
            _ if is_own && distance > account.own_unread() => Answer::Yes,
            Some(basis) => basis.covers(earlier),
            None if is_own => Answer::No,
            None => {
                let at_start = self.position(earlier.node, 0).map_or(0, |at| {
                    let rewind = account.rewinds().find(|rewind| rewind.at == at);
                    self.clock()
                        .counter_at(at)
                        .saturating_sub(rewind.map_or(0, |it| it.by))
                });
                Answer::covering(earlier, at_start, self.clock().floor())
            }
        };
        if by_counters != Answer::No && account.has_missed(earlier.id()) {
            Answer::No
        } else {
            by_counters
        }
    }

    /// Exactly the writes that [`Self::has_read`] says yes to.
    pub(crate) fn all_read(self) -> ReadSet {
        let (own, account) = (self.event(), self.account().unwrap_or_default());
        let mut clock = Clock::from(self.basis().unwrap_or_else(|| self.clock()));
        if !self.has_basis() {
            for rewind in account.rewinds() {
                let entry = clock.entry(rewind.at);
                let then = entry.back_to(entry.counter().saturating_sub(rewind.by));
                clock.marks[rewind.at] = then.map_or(0, |then| then.mark);
            }
        }
        let previous = own.counter() - 1;
        let by_basis = if self.has_basis() {
            clock.counter(own.node).min(previous)
        } else {
            0
        };
        clock.retain(|entry| entry.node != own.node && entry.counter() > 0);
        let own_read = previous.saturating_sub(account.own_unread()).max(by_basis);
        if let Some(entry) = own.back_to(own_read) {
            clock.raise(entry);
        }
        // A forged stamp must not hide its own event from what is derived from it.
        let before_it = |it: Stretch| match it.node == own.node {
            true => Stretch {
                last: it.last.min(previous),
                ..it
            },
            false => it,
        };
        ReadSet {
            clock,
            missed: account.missed().map(before_it).collect(),
        }
    }

    /// Whether this write has certainly read `earlier`.
    pub fn supersedes(self, earlier: View<'_>) -> bool {
        self.has_read(earlier.event()) == Answer::Yes
    }

    /// Whether this write can settle a race: it says what it read, and that is more than one write
    /// of its key. A write that only follows another settles nothing that the other had not.
    pub fn can_settle(self) -> bool {
        self.has_basis() && !self.account().is_some_and(|account| account.is_successor())
    }

    /// Whether the stamp has an account of its reading, as a publish of version 0.1 has not.
    pub fn has_account(self) -> bool {
        self.account().is_some()
    }

    /// When the write read its state.
    pub(crate) fn began(self) -> Date {
        self.date() - self.account().unwrap_or_default().lasted()
    }

    pub(crate) fn service(self) -> Service {
        Service::named(self.name())
    }

    /// The write's own excuse for the earlier writes of its service, which share a store with it.
    /// A write that says what it read needs none.
    pub(crate) fn store_excuse(self) -> Option<Excuse> {
        let account = self.account()?;
        let until = match account.rule() {
            Rule::Reply | Rule::Basis => return None,
            _ if account.is_serialized() => self.date(),
            Rule::Handler => self.began() - TOLERANCE,
            Rule::Node => self.date() - TOLERANCE,
        };
        Some(Excuse {
            service: Some(self.service()),
            until,
        })
    }

    /// The write's own excuse for all that came before a message without a stamp.
    pub(crate) fn path_excuse(self) -> Option<Excuse> {
        let has_broken_path = self.account()?.has_broken_path();
        has_broken_path.then(|| Excuse {
            service: None,
            until: self.began() + TOLERANCE,
        })
    }

    /// What a write that is derived from this one inherits.
    pub(crate) fn excuses(self) -> impl Iterator<Item = Excuse> + 'a {
        let inherited = self.account().unwrap_or_default().excuses();
        inherited
            .chain(self.store_excuse())
            .chain(self.path_excuse())
    }
}
