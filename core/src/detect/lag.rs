//! How far a sender's clock seems to be from the judge's.

use crate::clock::{Date, Interval, NodeId};
use crate::stamp::TOLERANCE;

/// A sender whose quickest message takes no longer than this has a clock that agrees with ours.
const IN_STEP: Interval = Interval::from_secs(1);
/// A delay that lasts through this many messages, over `IN_STEP`, is more than a hiccup.
const LASTING: u32 = 4;

/// The least delay of a sender's recent messages, from their dates to their arrivals. It is the
/// time that a message travels plus the difference between the two clocks.
#[derive(Clone, Copy, Debug)]
pub struct Lag {
    /// The least in this period and in the one before, so that a clock that is set right is seen to
    /// be. In steps of a date.
    least: [i64; 2],
    period_began: Date,
    first_arrival: Date,
    messages: u32,
    is_lasting: bool,
}

/// How far a sender's clock is behind the judge's. Below zero, it is ahead.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Offset {
    /// In steps of a date.
    pub steps: i64,
    /// False if it may be no more than a message that was slow.
    pub is_certain: bool,
}

/// Knows the [`Offset`] of each sender.
pub trait Offsets {
    /// `None` for a node that nothing is known of.
    fn offset(&self, node: NodeId) -> Option<Offset>;
}

/// Knows of no sender, so dates are taken as they are.
impl Offsets for () {
    fn offset(&self, _: NodeId) -> Option<Offset> {
        None
    }
}

impl Lag {
    /// Starts with a sender's first message.
    pub fn new(date: Date, arrived: Date) -> Self {
        Self {
            least: [delay(date, arrived); 2],
            period_began: arrived,
            first_arrival: arrived,
            messages: 1,
            is_lasting: false,
        }
    }

    /// Takes in a further message. What was seen over two periods ago is forgotten.
    pub fn observe(&mut self, date: Date, arrived: Date, period: Interval) {
        if arrived.distance(self.period_began) > period {
            self.least = [i64::MAX, self.least[0]];
            self.period_began = arrived;
        }
        self.least[0] = self.least[0].min(delay(date, arrived));
        self.messages = self.messages.saturating_add(1);
        self.is_lasting |=
            self.messages >= LASTING && arrived.distance(self.first_arrival) > IN_STEP;
    }

    /// The sender's offset. A message cannot arrive before it was sent, so a clock that is ahead
    /// shows at once. One that is behind looks like a slow message, and must last or pass `window`.
    pub fn offset(&self, window: Interval) -> Offset {
        let steps = self.least[0].min(self.least[1]);
        let is_certain = steps < -signed(TOLERANCE) || steps > signed(window) || self.is_lasting;
        Offset { steps, is_certain }
    }
}

impl Offset {
    /// Whether the two clocks agree as well as those of healthy hosts do.
    pub fn is_negligible(self) -> bool {
        self.steps.abs() <= signed(TOLERANCE)
    }

    /// Whether the sender's messages come promptly, by the judge's clock.
    pub fn is_in_step(self) -> bool {
        self.steps.abs() <= signed(IN_STEP)
    }

    /// A date of the sender's, on the judge's clock.
    pub fn correct(self, date: Date) -> Date {
        Date(date.0.saturating_add_signed(self.steps))
    }

    /// Whether one of two senders has a wrong clock. In a replay every sender seems to be behind,
    /// so the other one must be in step.
    pub(super) fn disagrees_with(self, other: Self) -> bool {
        let (near, far) = if self.steps.abs() < other.steps.abs() {
            (self, other)
        } else {
            (other, self)
        };
        near.is_in_step() && far.is_certain && far.steps.abs_diff(near.steps) > TOLERANCE.0
    }
}

fn delay(date: Date, arrived: Date) -> i64 {
    arrived.0.cast_signed() - date.0.cast_signed()
}

fn signed(interval: Interval) -> i64 {
    interval.0.cast_signed()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::at;

    const WINDOW: Interval = Interval::from_secs(60);

    fn is_wrong(lag: &Lag) -> bool {
        lag.offset(WINDOW).disagrees_with(Offset::default())
    }

    #[test]
    fn a_clock_that_is_ahead_shows_at_once_and_one_that_is_behind_when_it_lasts() {
        assert!(is_wrong(&Lag::new(at(1), at(0))));

        let mut behind = Lag::new(at(0), at(5));
        assert!(!is_wrong(&behind));
        (1..4).for_each(|second| behind.observe(at(second), at(second + 5), WINDOW));
        assert!(is_wrong(&behind));
    }

    #[test]
    fn a_stall_is_no_wrong_clock_and_a_corrected_clock_is_forgiven() {
        let mut stalled = Lag::new(at(0), at(0));
        (1..10).for_each(|second| stalled.observe(at(second), at(second + 20), WINDOW));
        assert!(!is_wrong(&stalled));

        let mut corrected = Lag::new(at(30), at(0));
        (30..200).for_each(|second| corrected.observe(at(second), at(second), WINDOW));
        assert!(!is_wrong(&corrected));
    }
}
