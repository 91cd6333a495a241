//! For each scope and sender, the latest message known. A node keeps one, and each stamp a copy.

use std::ops::Deref;

use crate::clock::{Clock, Entry};
use crate::date::Date;

pub(crate) const MAX_SCOPES: usize = 8;

#[derive(Clone, Debug, Default)]
pub(crate) struct Scope {
    pub(crate) name: String,
    pub(crate) latest: Clock,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Scopes {
    /// Those past `len` are kept for their allocations.
    slots: Vec<Scope>,
    len: usize,
}

impl Scopes {
    pub(crate) fn named(&self, name: &str) -> Option<&Scope> {
        self.iter().find(|scope| scope.name == name)
    }

    pub(crate) fn named_mut(&mut self, name: &str) -> Option<&mut Scope> {
        self.slots[..self.len]
            .iter_mut()
            .find(|scope| scope.name == name)
    }

    /// Adds a scope whose clock the caller overwrites.
    pub(crate) fn push(&mut self, name: &str) -> &mut Scope {
        if self.len == self.slots.len() {
            self.slots.push(Scope::default());
        }
        let scope = &mut self.slots[self.len];
        self.len += 1;
        name.clone_into(&mut scope.name);
        scope
    }

    /// Finds a scope, or adds it empty.
    pub(crate) fn open(&mut self, name: &str) -> &mut Scope {
        if let Some(at) = self.iter().position(|scope| scope.name == name) {
            return &mut self.slots[at];
        }
        let scope = self.push(name);
        scope.latest.retain(|_| false);
        scope
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.len = 0;
    }

    #[inline]
    pub(crate) fn copy_from(&mut self, other: &Self) {
        self.clear();
        for scope in other.iter() {
            self.push(&scope.name).latest.copy_from(&scope.latest);
        }
    }

    /// Takes in another's lists, where `main` is the node's clock after the merge.
    pub(crate) fn join(&mut self, other: &Self, main: &Clock, horizon: Date) {
        for scope in other.iter() {
            let latest = &mut self.open(&scope.name).latest;
            latest.join_if(&scope.latest, |message| is_current(message, main, horizon));
        }
    }

    pub(crate) fn expire(&mut self, main: &Clock, horizon: Date) {
        for at in (0..self.len).rev() {
            self.slots[at]
                .latest
                .retain(|message| is_current(message, main, horizon));
            if self.slots[at].latest.is_empty() {
                self.remove(at);
            }
        }
    }

    /// Drops the scope that has been quiet for longest, other than `keep`.
    pub(crate) fn shed(&mut self, keep: Option<&str>) -> bool {
        let candidates = self
            .iter()
            .enumerate()
            .filter(|(_, scope)| Some(&*scope.name) != keep);
        let quietest = candidates
            .min_by_key(|(_, scope)| scope.latest.dates.iter().max())
            .map(|(at, _)| at);
        quietest.map(|at| self.remove(at)).is_some()
    }

    #[inline]
    pub(crate) fn heap_bytes(&self) -> usize {
        let owned = self
            .slots
            .iter()
            .map(|scope| scope.name.capacity() + scope.latest.heap_bytes());
        self.slots.capacity() * size_of::<Scope>() + owned.sum::<usize>()
    }

    fn remove(&mut self, at: usize) {
        self.len -= 1;
        self.slots.swap(at, self.len);
    }
}

/// A message expires by its own sender's dates, so every node agrees however wrong its clock is.
fn is_current(message: Entry, main: &Clock, horizon: Date) -> bool {
    main.get(message.node)
        .is_some_and(|sender| message.date + horizon >= sender.date)
}

impl Deref for Scopes {
    type Target = [Scope];

    #[inline]
    fn deref(&self) -> &[Scope] {
        &self.slots[..self.len]
    }
}
