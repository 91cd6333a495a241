//! Reasons to take a write as read although no stamp shows it.

use smallvec::SmallVec;
use twox_hash::XxHash3_64;

use crate::clock::{Date, Interval};

/// By how much the clocks of healthy hosts may differ: 100 ms.
pub(crate) const TOLERANCE: Interval = Interval(10);
pub(super) const MAX_EXCUSES: usize = 4;

pub(super) type ExcuseBytes = [u8; 9];

/// The nodes of one name, by a digest of it. It is never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Service(u32);

impl Service {
    pub(crate) fn named(name: &[u8]) -> Self {
        Self((XxHash3_64::oneshot(name) as u32).max(1))
    }
}

/// Says that the writes dated up to `until` may have been read by some way that carries no stamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Excuse {
    /// The service whose store held them. `None` means anyone's writes, behind a broken path.
    pub(crate) service: Option<Service>,
    pub(crate) until: Date,
}

impl Excuse {
    pub(super) fn from_bytes(&[a, b, c, d, ref until @ ..]: &ExcuseBytes) -> Self {
        let digest = u32::from_le_bytes([a, b, c, d]);
        Self {
            service: (digest != 0).then_some(Service(digest)),
            until: Date::from_bytes(until),
        }
    }

    pub(super) fn to_bytes(self) -> ExcuseBytes {
        let [a, b, c, d] = self.service.map_or(0, |service| service.0).to_le_bytes();
        let [e, f, g, h, i] = self.until.min(Date::MAX).to_bytes();
        [a, b, c, d, e, f, g, h, i]
    }
}

/// The latest excuse for each of a few services.
#[derive(Clone, Debug, Default)]
pub(crate) struct Excuses(SmallVec<[Excuse; 2]>);

impl Excuses {
    pub(crate) fn all(&self) -> &[Excuse] {
        &self.0
    }

    pub(crate) fn end_by(&mut self, date: Date) {
        self.0
            .iter_mut()
            .for_each(|excuse| excuse.until = excuse.until.min(date));
    }
}

impl Extend<Excuse> for Excuses {
    fn extend<I: IntoIterator<Item = Excuse>>(&mut self, excuses: I) {
        for new in excuses {
            if let Some(old) = self.0.iter_mut().find(|old| old.service == new.service) {
                old.until = old.until.max(new.until);
                continue;
            }
            self.0.push(new);
            if self.0.len() > MAX_EXCUSES {
                self.0.sort_unstable_by_key(|excuse| excuse.until);
                self.0.remove(0);
            }
        }
    }
}
