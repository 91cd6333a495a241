//! The conflicts that have been reported on one key, so that their echoes can be told.
//!
//! When an update is lost, the key's history forks. Every later write on one branch is unaware of
//! the other branch too, but it loses nothing new: it is an echo of the first conflict.

use super::standing::{Earlier, Party, Viewpoint};
use crate::clock::{Answer, Date, EventId, Interval};
use crate::stamp::View;

const MAX_DISPUTES: usize = 64;

/// The two writes of a reported conflict.
#[derive(Clone, Copy, Debug)]
pub(super) struct Dispute {
    sides: [Earlier; 2],
    has_basis: bool,
}

impl Dispute {
    pub(super) fn new(first: Party<'_>, second: Party<'_>) -> Self {
        let has_basis = first.write.has_basis() || second.write.has_basis();
        Self {
            sides: [first.into(), second.into()],
            has_basis,
        }
    }

    pub(super) fn ids(&self) -> [EventId; 2] {
        self.sides.map(|side| side.event.id())
    }

    pub(super) fn date(&self) -> Date {
        self.sides[0].event.date.max(self.sides[1].event.date)
    }

    /// Which of the two branches a write is on, as far as it can be on each. One that has read both
    /// sides is on neither.
    pub(super) fn branches(
        &self,
        write: View<'_>,
        viewpoint: Viewpoint<'_>,
        window: Interval,
    ) -> [bool; 2] {
        let is_near = |date: Date| date.distance(write.date()) <= window;
        let is_recent = self.sides.iter().any(|side| is_near(side.event.date));
        // Without a basis, a race that goes on is reported anew in each window.
        if !is_recent && !self.has_basis {
            return [false; 2];
        }
        let [first, second] = self.sides.map(|side| viewpoint.has_taken(write, side));
        // An old dispute lies under many floors, and must not pass for the cause of a new conflict.
        let is_on = |side| side == Answer::Yes || side == Answer::Unknown && is_recent;
        [
            is_on(first) && second != Answer::Yes,
            is_on(second) && first != Answer::Yes,
        ]
    }
}

/// Oldest first. Nearly every key has none, and then this is one word.
#[derive(Debug, Default)]
#[allow(
    clippy::box_collection,
    reason = "it keeps the slot of every key small"
)]
pub(super) struct Disputes(Option<Box<Vec<Dispute>>>);

impl Disputes {
    pub(super) fn all(&self) -> &[Dispute] {
        self.0.as_deref().map_or(&[], Vec::as_slice)
    }

    pub(super) fn push(&mut self, dispute: Dispute) {
        let disputes = self.0.get_or_insert_default();
        if disputes.len() == MAX_DISPUTES {
            disputes.remove(0);
        }
        disputes.reserve_exact(1);
        disputes.push(dispute);
    }

    pub(super) fn keep_latest(&mut self, count: usize) {
        if let Some(disputes) = &mut self.0 {
            disputes.drain(..disputes.len().saturating_sub(count));
            disputes.shrink_to_fit();
        }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.0
            .as_ref()
            .map_or(0, |all| (all.capacity() + 1) * size_of::<Dispute>())
    }
}
