//! Whether a consumer gets all of its scope.

/// Each gap adds this much doubt, and each message whose causes all came takes one away.
const PER_GAP: u32 = 8;
/// At this much doubt, the consumer is taken to get only part of its scope.
const MAX: u32 = 4 * PER_GAP;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Doubt {
    level: u32,
    is_partial: bool,
}

impl Doubt {
    pub(super) fn is_partial(self) -> bool {
        self.is_partial
    }

    pub(super) fn is_raised(self) -> bool {
        self.level > 0
    }

    pub(super) fn gap(&mut self) {
        self.level = (self.level + PER_GAP).min(2 * MAX);
        self.is_partial |= self.level >= MAX;
    }

    /// A missing message has come after all, so its gap was disorder and not absence.
    pub(super) fn gap_filled(&mut self) {
        self.lower(PER_GAP);
    }

    pub(super) fn causes_came(&mut self) {
        self.lower(1);
    }

    fn lower(&mut self, amount: u32) {
        self.level = self.level.saturating_sub(amount);
        self.is_partial &= self.level > 0;
    }
}
