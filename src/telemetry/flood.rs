//! Decides which findings become spans. No I/O, and time is passed in.

use std::time::Duration;

use antecede_core::clock::{Date, Interval, NodeId};
use antecede_core::detect::{Finding, FindingKind};
use antecede_core::stamp::text::digest;
use hashlink::LruCache;

const MAX_SERIES: usize = 4096;
/// After this long a series starts again, so a race that goes on keeps showing.
const SERIES_LIFE: Interval = Interval::from_secs(60);

/// Findings of one kind, on one key or destination, between the same two nodes.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Series {
    kind: FindingKind,
    subject: u128,
    senders: [Option<NodeId>; 2],
}

#[derive(Debug)]
struct Tally {
    began: Date,
    count: u64,
}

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
    series: LruCache<Series, Tally>,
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
        let series = Series {
            kind: finding.kind(),
            subject: digest(subject.as_bytes()),
            senders,
        };
        let current = self
            .series
            .get_mut(&series)
            .filter(|it| it.began.distance(now) <= SERIES_LIFE);
        let count = match current {
            Some(tally) => {
                tally.count += 1;
                tally.count
            }
            None => {
                self.series.insert(
                    series,
                    Tally {
                        began: now,
                        count: 1,
                    },
                );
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

/// A token bucket. Its credit is kept as time, of which each span uses `cost`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Allowance {
    cost: Duration,
    max_credit: Duration,
    credit: Duration,
    refilled: Date,
    pub(super) unreported: u64,
    pub(super) left_out: u64,
}

impl Allowance {
    fn new(burst: u32, per_second: u32) -> Self {
        let cost = Duration::from_secs(1) / per_second;
        Self {
            cost,
            max_credit: cost * burst,
            credit: cost * burst,
            refilled: Date::default(),
            unreported: 0,
            left_out: 0,
        }
    }

    pub(super) fn take(&mut self, now: Date) -> bool {
        self.credit = self
            .max_credit
            .min(self.credit + now.since(self.refilled).into());
        self.refilled = now;
        self.credit
            .checked_sub(self.cost)
            .map(|rest| self.credit = rest)
            .is_some()
    }
}
