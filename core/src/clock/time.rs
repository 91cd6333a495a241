//! Wall-clock time in the steps of 10 ms that stamps carry.

use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

const STEPS_PER_SECOND: u64 = 100;
const MILLIS_PER_STEP: u64 = 10;

/// How far the clocks of healthy hosts can be apart.
pub(crate) const SKEW: Interval = Interval::from_secs(60);

/// A date as it stands on the wire.
pub(crate) type DateBytes = [u8; 5];

/// A point in time, as some host's wall clock told it.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Date(pub(crate) u64);

/// A length of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Interval(pub(crate) u64);

impl Date {
    /// The last date that the wire format holds, in the year 2318.
    pub(crate) const MAX: Self = Self((1 << 40) - 1);

    /// The date that lies this long after the Unix epoch.
    #[inline]
    pub fn after_epoch(elapsed: Duration) -> Self {
        Self(Interval::from(elapsed).0)
    }

    /// The time from `earlier` to this date, or zero if it is not earlier.
    pub fn since(self, earlier: Self) -> Interval {
        Interval(self.0.saturating_sub(earlier.0))
    }

    /// The time between two dates, whichever is the earlier.
    pub fn distance(self, other: Self) -> Interval {
        Interval(self.0.abs_diff(other.0))
    }

    pub(crate) fn from_bytes(&[a, b, c, d, e]: &DateBytes) -> Self {
        Self(u64::from_le_bytes([a, b, c, d, e, 0, 0, 0]))
    }

    pub(crate) fn to_bytes(self) -> DateBytes {
        let [bytes @ .., _, _, _] = self.0.to_le_bytes();
        bytes
    }
}

impl Interval {
    /// A whole number of seconds.
    pub const fn from_secs(seconds: u64) -> Self {
        Self(seconds * STEPS_PER_SECOND)
    }

    pub(crate) fn as_secs(self) -> u64 {
        self.0 / STEPS_PER_SECOND
    }
}

impl Add<Interval> for Date {
    type Output = Self;

    fn add(self, interval: Interval) -> Self {
        Self(self.0.saturating_add(interval.0))
    }
}

/// Stops at the Unix epoch.
impl Sub<Interval> for Date {
    type Output = Self;

    fn sub(self, interval: Interval) -> Self {
        Self(self.0.saturating_sub(interval.0))
    }
}

impl From<Duration> for Interval {
    #[inline]
    fn from(duration: Duration) -> Self {
        let whole = duration.as_secs().saturating_mul(STEPS_PER_SECOND);
        let fraction = u64::from(duration.subsec_millis()) / MILLIS_PER_STEP;
        Self(whole.saturating_add(fraction).min(Date::MAX.0))
    }
}

impl From<Interval> for Duration {
    fn from(interval: Interval) -> Self {
        Self::from_millis(interval.0.saturating_mul(MILLIS_PER_STEP))
    }
}

impl From<SystemTime> for Date {
    fn from(time: SystemTime) -> Self {
        Self::after_epoch(
            time.duration_since(SystemTime::UNIX_EPOCH)
                .unwrap_or_default(),
        )
    }
}

impl From<Date> for SystemTime {
    fn from(date: Date) -> Self {
        Self::UNIX_EPOCH + Duration::from(Interval(date.0))
    }
}
