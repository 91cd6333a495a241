use antecede_core::clock::Date;

/// The coarse clock is as fine as a stamp's dates, at a fifth of the cost.
#[cfg(target_os = "linux")]
pub(crate) fn now() -> Date {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse);
    Date::after_epoch(now.try_into().unwrap_or_default())
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn now() -> Date {
    std::time::SystemTime::now().into()
}
