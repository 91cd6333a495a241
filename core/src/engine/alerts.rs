//! Keeps the conditions that last from raising a notice with every message.

use super::journal::{Journal, Throttle};
use super::notice::Notice;
use super::settings::Settings;
use crate::clock::{Date, Interval};
use crate::stamp::text::Destination;

/// How many destinations are named in one period. Some fleets have a destination for each key.
const MAX_NAMED: usize = 16;

#[derive(Debug)]
pub(super) struct Alerts {
    window: Interval,
    horizon: Interval,
    eviction: Throttle,
    period: Throttle,
    /// The destinations that have been named as broken in this period.
    named: Vec<Destination>,
}

impl Alerts {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            window: settings.detection.window,
            horizon: settings.horizon,
            eviction: Throttle::default(),
            period: Throttle::default(),
            named: Vec::new(),
        }
    }

    /// Names each destination once in a horizon.
    pub(super) fn broken_path(
        &mut self,
        destination: &Destination,
        now: Date,
        journal: &mut Journal,
    ) {
        if self.period.is_due(now, self.horizon) {
            self.named.clear();
        }
        if self.named.len() < MAX_NAMED && !self.named.contains(destination) {
            self.named.push(destination.clone());
            journal.notices.push(Notice::BrokenPath {
                destination: destination.to_string(),
            });
        }
    }

    /// Reports a key that was still within the window, once in each window.
    pub(super) fn key_evicted(&mut self, written: Date, now: Date, journal: &mut Journal) {
        let age = now.since(written);
        if age <= self.window && self.eviction.is_due(now, self.window) {
            journal.notices.push(Notice::KeyEvicted { age: age.into() });
        }
    }
}
