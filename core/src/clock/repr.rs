//! A clock as serde sees it. Users store this form, so its shape never changes.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::entry::{Entry, MAX_AGE, MAX_MARK, MIN_MARK};
use super::range::Range;
use super::time::Date;
use super::vector::Clock;

#[derive(Serialize, Deserialize)]
pub(crate) struct ClockRepr {
    pub(crate) entries: Vec<Entry>,
    floor: Vec<Range>,
}

impl From<&Clock> for ClockRepr {
    fn from(clock: &Clock) -> Self {
        Self {
            entries: clock.entries().collect(),
            floor: clock.floor.ranges().collect(),
        }
    }
}

impl ClockRepr {
    /// Sorts the entries by id. Of several for one node, the latest counts.
    pub(crate) fn read<E: Error>(&mut self) -> Result<Clock, E> {
        let mut clock = Clock::default();
        self.entries.sort_by_key(|entry| entry.node);
        for &entry in &self.entries {
            if !(MIN_MARK..=MAX_MARK).contains(&entry.mark) || entry.date > Date::MAX {
                return Err(E::custom("a clock's entry is out of range"));
            }
            clock.raise(entry);
        }
        for range in &self.floor {
            if range.from > range.to || range.to > Date::MAX || range.age > MAX_AGE {
                return Err(E::custom("a clock's floor is out of range"));
            }
        }
        clock.join_floor(self.floor.iter().copied());
        Ok(clock)
    }
}

impl Serialize for Clock {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        ClockRepr::from(self).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Clock {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        ClockRepr::deserialize(deserializer)?.read()
    }
}
