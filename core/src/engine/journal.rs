use super::notice::Notice;
use super::stats::Stats;
use crate::clock::{Date, Interval};

/// Where the engine's parts write down what they have done.
#[derive(Debug, Default)]
pub(super) struct Journal {
    pub(super) stats: Stats,
    /// Those of the current call.
    pub(super) notices: Vec<Notice>,
}

/// Keeps a lasting condition from raising a notice with every message.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Throttle(Option<Date>);

impl Throttle {
    /// True at most once in each period.
    pub(super) fn is_due(&mut self, now: Date, period: Interval) -> bool {
        let is_due = self.0.is_none_or(|last| last.distance(now) > period);
        if is_due {
            self.0 = Some(now);
        }
        is_due
    }
}
