//! The messages that have a key, and which of them really went out.

use antecede::{Evidence, Stamp};
use antecede_core::stamp::View;
use anyhow::Result;
use foldhash::{HashMap, HashSet};

use super::{Capture, Dot};

#[derive(Default)]
pub(super) struct Writes {
    pub(super) headers: HashMap<Dot, Box<str>>,
    /// Those whose send failed, or that were withdrawn.
    pub(super) unsent: HashSet<Dot>,
    /// Those that were made with `stamp()`, to be stored and perhaps sent later.
    pub(super) stored: HashSet<Dot>,
    /// Those that were relayed or delivered.
    heard: HashSet<Dot>,
    /// The conflicts that nodes recorded.
    pub(super) recorded: HashMap<[Dot; 2], Option<Evidence>>,
}

impl Writes {
    /// Notes that a stamp went out, perhaps after its first send had failed.
    pub(super) fn hear(&mut self, message: Dot) {
        if self.headers.contains_key(&message) {
            self.heard.insert(message);
        }
    }

    pub(super) fn has_failed(&self, write: Dot) -> bool {
        self.unsent.contains(&write) && !self.heard.contains(&write)
    }
}

impl Capture {
    /// The stored stamps that nobody heard of, from services that do send such stamps. Their
    /// transactions did not commit, unless a later write turns out to have read them.
    pub(super) fn unconfirmed(&self, writes: &Writes) -> HashSet<Dot> {
        let service = |write: &Dot| &*self.lanes[write.lane()].name;
        let senders: HashSet<_> = writes
            .stored
            .intersection(&writes.heard)
            .map(service)
            .collect();
        let unheard = writes.stored.difference(&writes.heard);
        unheard
            .filter(|write| senders.contains(service(write)))
            .copied()
            .collect()
    }

    /// Takes out of `unconfirmed` whatever this write was based on, since that was in a row.
    pub(super) fn confirm_basis(
        &mut self,
        write: &Stamp,
        unconfirmed: &mut HashSet<Dot>,
    ) -> Result<()> {
        if !unconfirmed.is_empty() {
            for read in View::from(write).basis_events() {
                unconfirmed.remove(&self.dot(read)?);
            }
        }
        Ok(())
    }
}
