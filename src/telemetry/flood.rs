//! Decides which findings become spans. No I/O, and time is passed in.

use hashlink::LruCache;

use crate::date::{Date, SECOND};
use crate::{Finding, FindingKind, NodeId, label};

const MAX_SERIES: usize = 4096;
/// After this long a series starts again, so a race that goes on keeps showing.
const SERIES_LIFE: Date = 60 * SECOND;

/// Findings of one kind, on one key or destination, between the same two nodes.
type Series = (FindingKind, u128, [Option<NodeId>; 2]);

/// A finding that gets a span.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Admitted {
    /// Its number in its series.
    pub(super) count: u64,
    /// Findings of its kind that got no span since the last one that did.
    pub(super) left_out: u64,
}

#[derive(Debug)]
pub(super) struct Flood {
    series: LruCache<Series, (Date, u64)>,
    /// One for each kind, so that no kind can use up another's spans.
    pub(super) kinds: [Allowance; FindingKind::ALL.len()],
    pub(super) notices: Allowance,
}

impl Flood {
    pub(super) fn new() -> Self {
        let mut kinds = [Allowance::new(50, 2); FindingKind::ALL.len()];
        kinds[FindingKind::Conflict as usize] = Allowance::new(500, 20);
        Self {
            series: LruCache::new(MAX_SERIES),
            kinds,
            notices: Allowance::new(20, 1),
        }
    }

    /// The 1st, 10th, 100th … finding of a series gets a span, as far as its kind's rate allows.
    pub(super) fn admit(&mut self, finding: &Finding, now: Date) -> Option<Admitted> {
        let subject = finding.key().unwrap_or(finding.message().destination());
        let mut senders =
            [Some(finding.message()), finding.other()].map(|seen| Some(seen?.stamp().id().node));
        senders.sort_unstable();
        let series = (finding.kind(), label::digest(subject.as_bytes()), senders);
        let current = self
            .series
            .get_mut(&series)
            .filter(|(began, _)| began.abs_diff(now) <= SERIES_LIFE);
        let count = match current {
            Some((_, count)) => {
                *count += 1;
                *count
            }
            None => {
                self.series.insert(series, (now, 1));
                1
            }
        };

        let allowance = &mut self.kinds[finding.kind() as usize];
        if count == 10_u64.pow(count.ilog10()) && allowance.take(now) {
            return Some(Admitted {
                count,
                left_out: std::mem::take(&mut allowance.unreported),
            });
        }
        allowance.unreported += 1;
        allowance.left_out += 1;
        None
    }
}

/// A token bucket, in hundredths of a span so that each step of the clock refills it evenly.
#[derive(Clone, Copy, Debug)]
pub(super) struct Allowance {
    burst: u64,
    per_second: u64,
    credit: u64,
    refilled: Date,
    pub(super) unreported: u64,
    pub(super) left_out: u64,
}

impl Allowance {
    fn new(burst: u64, per_second: u64) -> Self {
        Self {
            burst,
            per_second,
            credit: burst * SECOND,
            refilled: 0,
            unreported: 0,
            left_out: 0,
        }
    }

    pub(super) fn take(&mut self, now: Date) -> bool {
        self.credit = (self.credit + now.saturating_sub(self.refilled) * self.per_second)
            .min(self.burst * SECOND);
        self.refilled = now;
        self.credit
            .checked_sub(SECOND)
            .map(|rest| self.credit = rest)
            .is_some()
    }
}
