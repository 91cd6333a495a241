//! What lets a clock drop a range of its floor, although floors otherwise only grow.
//!
//! A clock drops nothing without moving to a later generation, and generations travel with every
//! message. So whatever a clock has dropped is of an earlier generation than its own, and its "no"
//! stays right for every event of its own generation.

use super::entry::MAX_AGE;
use super::range::{ORIGIN, Range};
use super::time::{Date, Interval};

/// For how long a new generation is taken to be still on its way through the fleet.
const SPREADING: Interval = Interval::from_secs(300);

/// How often a clock's fleet has healed, and when it last did.
///
/// It is kept as a *marker*, a range of the floor that holds every event up to that date. Nodes
/// that know nothing of generations therefore relay it, and read it soundly.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Generation {
    /// Zero if it never has.
    pub(crate) number: u64,
    pub(crate) date: Date,
}

impl Generation {
    /// The generation of the clock that has this floor.
    #[inline]
    pub(crate) fn of(floor: impl Iterator<Item = Range>) -> Self {
        let marker = floor.filter(|it| it.is_marker()).reduce(Range::hull);
        marker.map_or_else(Self::default, |marker| Self {
            number: ORIGIN - marker.from.0,
            date: marker.to,
        })
    }

    /// Whether some nodes may have yet to hear of it.
    pub(crate) fn is_spreading(self, now: Date) -> bool {
        self.number > 0 && self.date.distance(now) <= SPREADING
    }

    pub(crate) fn marker(self) -> Range {
        let from = Date(ORIGIN.saturating_sub(self.number).max(1));
        Range {
            from,
            to: self.date.clamp(from, Date::MAX),
            age: MAX_AGE,
        }
    }
}
