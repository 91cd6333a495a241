//! For each scope and sender, the latest message known. A node keeps these lists, and writes them
//! into each stamp.

use hashlink::LinkedHashMap;

use super::layout::MAX_LISTED_SCOPES;
use super::view::View;
use crate::clock::{Clock, Entry, Interval, Seed};

/// How many scopes a node remembers. A message always lists its own, and then the latest.
const MAX_SCOPES: usize = 1024;

/// The scope that had news last comes last.
#[derive(Debug)]
pub(crate) struct Scopes(LinkedHashMap<Box<[u8]>, Clock, Seed>);

impl Scopes {
    pub(crate) fn new(seed: Seed) -> Self {
        Self(LinkedHashMap::with_hasher(seed))
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// Names and lists, starting with the scope that had news last.
    pub(crate) fn latest_first(&self) -> impl Iterator<Item = (&[u8], &Clock)> {
        self.0.iter().rev().map(|(name, list)| (&**name, list))
    }

    pub(crate) fn get_mut(&mut self, name: &[u8]) -> Option<&mut Clock> {
        self.0.get_mut(name)
    }

    /// The list of a scope, which becomes the latest. It is added if it is new.
    pub(crate) fn open(&mut self, name: &[u8]) -> &mut Clock {
        if self.0.to_back(name).is_none() {
            self.0.insert(name.into(), Clock::default());
        }
        let (_, list) = self.0.iter_mut().next_back().expect("put there above");
        list
    }

    /// Takes in a message's lists, and the message itself. `main` is the node's clock after the
    /// merge.
    pub(crate) fn join(&mut self, stamp: View<'_>, main: &Clock, horizon: Interval) {
        let admit = |message| is_current(message, main, horizon);
        for scope in stamp.scopes().filter(|scope| !scope.is_own) {
            let known = self.0.get(scope.name);
            let is_news = |message: Entry| {
                known.map_or(0, |it| it.counter(message.node)) < message.counter() && admit(message)
            };
            if scope.latest.entries().any(is_news) {
                self.open(scope.name)
                    .join_entries(scope.latest.entries(), admit);
            }
        }
        if let Some(own) = stamp.scopes().find(|scope| scope.is_own) {
            let latest = self.open(own.name);
            latest.join_entries(own.latest.entries(), admit);
            latest.raise(stamp.event());
        }
    }

    /// Drops the messages that are too old to wait for, and the scopes that this leaves empty.
    pub(crate) fn expire(&mut self, main: &Clock, horizon: Interval) {
        self.0.retain(|_, list| expire(list, main, horizon));
    }

    /// As [`expire`](Self::expire), in only those scopes that a stamp can list. None is dropped.
    pub(crate) fn expire_listed(&mut self, main: &Clock, horizon: Interval) {
        for (_, list) in self.0.iter_mut().rev().take(MAX_LISTED_SCOPES) {
            expire(list, main, horizon);
        }
    }

    /// Drops the quietest scopes if there are too many, and returns how many went.
    pub(crate) fn limit(&mut self) -> usize {
        let excess = self.0.len().saturating_sub(MAX_SCOPES);
        (0..excess).filter_map(|_| self.0.pop_front()).count()
    }
}

/// Returns whether anything is left.
fn expire(list: &mut Clock, main: &Clock, horizon: Interval) -> bool {
    list.retain(|message| is_current(message, main, horizon));
    !list.is_empty()
}

/// A message expires by its own sender's dates, so every node agrees however wrong its clock is.
/// One that its sender has not had yet is false.
fn is_current(message: Entry, main: &Clock, horizon: Interval) -> bool {
    main.get(message.node)
        .is_some_and(|sender| message.date + horizon >= sender.date && message.mark <= sender.mark)
}
