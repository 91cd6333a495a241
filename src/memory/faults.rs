use std::ops::Range;
use std::time::Duration;

/// What the network does to each copy of a message. The same seed makes the same choices.
#[derive(Clone, Debug)]
#[must_use]
pub struct Faults {
    random: fastrand::Rng,
    delay: Range<Duration>,
    pub(super) reordering: bool,
    duplication: f64,
    loss: f64,
}

impl Faults {
    /// A faultless network, to add faults to.
    pub fn seeded(seed: u64) -> Self {
        let delay = Duration::ZERO..Duration::ZERO;
        Self {
            random: fastrand::Rng::with_seed(seed),
            delay,
            reordering: false,
            duplication: 0.0,
            loss: 0.0,
        }
    }

    /// Delays each copy by a time in this range, on Tokio's clock, which tests can pause.
    pub fn delay(self, delay: Range<Duration>) -> Self {
        Self { delay, ..self }
    }

    /// Lets a delayed message be overtaken within its subscription. Otherwise each is a queue.
    pub fn reordering(self, reordering: bool) -> Self {
        Self { reordering, ..self }
    }

    /// The chance, from 0 to 1, that a subscriber gets a second copy.
    pub fn duplication(self, chance: f64) -> Self {
        Self {
            duplication: chance,
            ..self
        }
    }

    /// The chance, from 0 to 1, that a subscriber gets none.
    pub fn loss(self, chance: f64) -> Self {
        Self {
            loss: chance,
            ..self
        }
    }

    pub(super) fn copies(&mut self) -> usize {
        if self.random.f64() < self.loss {
            0
        } else {
            1 + usize::from(self.random.f64() < self.duplication)
        }
    }

    pub(super) fn next_delay(&mut self) -> Duration {
        self.delay.start
            + self
                .delay
                .end
                .saturating_sub(self.delay.start)
                .mul_f64(self.random.f64())
    }
}
