//! A clock as serde sees it.

use serde::{Deserialize, Serialize};

use super::{Clock, Entry, MAX_AGE, MAX_MARK, MIN_MARK, Range};
use crate::date;

#[derive(Serialize, Deserialize)]
pub(super) struct ClockRepr {
    entries: Vec<Entry>,
    floor: Vec<Range>,
}

impl From<Clock> for ClockRepr {
    fn from(clock: Clock) -> Self {
        Self {
            entries: clock.entries().collect(),
            floor: clock.floor.ranges().to_vec(),
        }
    }
}

impl TryFrom<ClockRepr> for Clock {
    type Error = &'static str;

    fn try_from(mut repr: ClockRepr) -> Result<Self, Self::Error> {
        let mut clock = Self::default();
        repr.entries.sort_unstable_by_key(|entry| entry.node);
        for entry in repr.entries {
            if !(MIN_MARK..=MAX_MARK).contains(&entry.mark) || entry.date > date::MAX {
                return Err("a clock's entry is out of range");
            }
            clock.raise(entry);
        }
        for range in repr.floor {
            if range.from > range.to || range.to > date::MAX || range.age > MAX_AGE {
                return Err("a clock's floor is out of range");
            }
            clock.floor.add(range, 0);
        }
        Ok(clock)
    }
}
