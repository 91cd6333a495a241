//! For each scope and sender, the latest message known. A node keeps these lists, and writes them
//! into each stamp.

use super::view::View;
use crate::clock::{Clock, Entry, Interval};

#[derive(Clone, Debug)]
pub(crate) struct Scope {
    pub(crate) name: Box<[u8]>,
    pub(crate) latest: Clock,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Scopes(Vec<Scope>);

impl Scopes {
    pub(crate) fn all(&self) -> &[Scope] {
        &self.0
    }

    pub(crate) fn position(&self, name: &[u8]) -> Option<usize> {
        self.0.iter().position(|scope| *scope.name == *name)
    }

    /// The list of a scope, which is added if it is new.
    pub(crate) fn open(&mut self, name: &[u8]) -> &mut Clock {
        let at = self.position(name).unwrap_or_else(|| {
            self.0.push(Scope {
                name: name.into(),
                latest: Clock::default(),
            });
            self.0.len() - 1
        });
        &mut self.0[at].latest
    }

    /// Takes in a message's lists, and the message itself. `main` is the node's clock after the
    /// merge.
    pub(crate) fn join(&mut self, stamp: View<'_>, main: &Clock, horizon: Interval) {
        for scope in stamp.scopes() {
            let latest = self.open(scope.name);
            let admit = |message| is_current(message, main, horizon);
            latest.join_entries(scope.latest.entries(), admit);
            if scope.is_own {
                latest.raise(stamp.event());
            }
        }
    }

    /// Drops the messages that are too old to wait for, and the scopes that this leaves empty.
    pub(crate) fn expire(&mut self, main: &Clock, horizon: Interval) {
        self.0.retain_mut(|scope| {
            scope
                .latest
                .retain(|message| is_current(message, main, horizon));
            !scope.latest.is_empty()
        });
    }

    /// Drops the scope that has been quiet for longest, other than `keep`. False if there is none.
    pub(crate) fn shed(&mut self, keep: Option<&[u8]>) -> bool {
        let candidates = (0..self.0.len()).filter(|&at| Some(&*self.0[at].name) != keep);
        let quietest = candidates.min_by_key(|&at| self.0[at].latest.dates.iter().max());
        quietest.map(|at| self.0.remove(at)).is_some()
    }
}

/// A message expires by its own sender's dates, so every node agrees however wrong its clock is.
fn is_current(message: Entry, main: &Clock, horizon: Interval) -> bool {
    main.get(message.node)
        .is_some_and(|sender| message.date + horizon >= sender.date)
}
