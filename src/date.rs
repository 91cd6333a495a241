//! Wall-clock time in the steps that stamps carry.

use std::time::{Duration, SystemTime};

/// Steps of 10 ms: since the Unix epoch, or between two such dates.
pub(crate) type Date = u64;

pub(crate) const SECOND: Date = 100;
/// The last date that the wire format holds, in the year 2318.
pub(crate) const MAX: Date = (1 << 40) - 1;

#[inline]
pub(crate) fn steps(duration: Duration) -> Date {
    let fraction = Date::from(duration.subsec_millis() / 10);
    (duration.as_secs().min(MAX) * SECOND + fraction).min(MAX)
}

pub(crate) fn duration(steps: Date) -> Duration {
    Duration::from_millis(steps * 10)
}

pub(crate) fn of(time: SystemTime) -> Date {
    steps(
        time.duration_since(SystemTime::UNIX_EPOCH)
            .unwrap_or_default(),
    )
}

pub(crate) fn time(date: Date) -> SystemTime {
    SystemTime::UNIX_EPOCH + duration(date)
}

/// The coarse clock is as fine as a step, at a fifth of the cost.
#[cfg(target_os = "linux")]
#[inline]
pub(crate) fn now() -> Date {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse);
    steps(now.try_into().unwrap_or_default())
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn now() -> Date {
    of(SystemTime::now())
}
