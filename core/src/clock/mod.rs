//! Ids, dates, and the vector clock with its record of what it has forgotten.

mod entry;
mod floor;
mod forgetting;
mod generation;
mod id;
mod join;
pub(crate) mod loops;
mod packed;
mod range;
mod repr;
mod time;
mod vector;

pub(crate) use self::entry::{Entry, MAX_AGE, MAX_MARK, MIN_MARK};
pub(crate) use self::floor::{Answer, MAX_RANGES};
pub(crate) use self::forgetting::Activity;
pub(crate) use self::generation::Generation;
pub use self::id::{EventId, NodeId, ParseIdError};
pub(crate) use self::id::{IdBytes, Map, Seed, position_near};
pub(crate) use self::packed::{Column, Ids, Packed, RangeBytes, range_to_bytes};
pub(crate) use self::range::Range;
pub(crate) use self::repr::ClockRepr;
pub use self::time::{Date, Interval};
pub(crate) use self::time::{DateBytes, SKEW};
pub use self::vector::Clock;
