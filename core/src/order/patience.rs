//! What counts as waiting.
//!
//! A cause that stands in a backlog is not late: the consumer has not got to it yet. So the clock
//! of patience stops while the application works on a message, and a wait starts again while
//! older messages are still coming in.

use std::time::Duration;

use crate::clock::Date;

/// A reading of a clock that never goes back: the time since an origin of the caller's choice.
pub type Moment = Duration;

#[derive(Debug, Default)]
pub(super) struct Patience {
    /// For how long the clock has stood still, in all.
    stopped: Duration,
    /// Since when it stands still, if it does.
    stopped_since: Option<Moment>,
    /// The oldest arrival of the current period, and of the one before.
    oldest: [Option<Arrived>; 2],
}

#[derive(Clone, Copy, Debug)]
struct Arrived {
    date: Date,
    at: Moment,
}

impl Patience {
    /// The clock of patience at a moment.
    pub(super) fn read(&self, now: Moment) -> Moment {
        self.stopped_since
            .unwrap_or(now)
            .saturating_sub(self.stopped)
    }

    /// The moment at which the clock will show `reading`, if it runs on.
    pub(super) fn moment_of(&self, reading: Moment) -> Moment {
        reading.saturating_add(self.stopped)
    }

    pub(super) fn stop(&mut self, now: Moment) {
        self.stopped_since.get_or_insert(now);
    }

    pub(super) fn resume(&mut self, now: impl Fn() -> Moment) {
        if let Some(since) = self.stopped_since.take() {
            self.stopped += now().saturating_sub(since);
        }
    }

    /// Notes a message that came with all its causes. `at` is a reading of this clock.
    pub(super) fn arrived(&mut self, date: Date, at: Moment, period: Duration) {
        let [current, previous] = &mut self.oldest;
        match *current {
            Some(oldest) if date <= oldest.date => {}
            Some(oldest) if at.saturating_sub(oldest.at) <= period => return,
            _ => *previous = *current,
        }
        *current = Some(Arrived { date, at });
    }

    /// When a message of this date or an earlier one was last seen to come.
    pub(super) fn last_older(&self, date: Date) -> Option<Moment> {
        let older = self.oldest.iter().flatten().filter(|it| it.date <= date);
        older.map(|it| it.at).max()
    }
}
