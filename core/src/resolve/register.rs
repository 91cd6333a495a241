use serde::{Deserialize, Serialize};

use crate::clock::Date;
use crate::stamp::{Basis, ReadSet, Stamp, digest_of};

/// Writers remembered for one key, oldest out first. A very late copy of a write by one that has
/// gone becomes a sibling again, which loses nothing.
const MAX_WRITERS: usize = 1024;

/// The state of one key, versioned by stamps.
///
/// Concurrent values stand side by side as siblings, and superseded ones are dropped, by the same
/// rule that raises a `conflict`. Replicas that apply the same writes agree, in any order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Register<T> {
    /// In the order of `Stamp::tie_break`.
    siblings: Vec<(Stamp, T)>,
    /// All that any applied write supersedes. Judging by this, and not by the siblings alone,
    /// makes the order of delivery irrelevant.
    superseded: ReadSet,
}

impl<T> Register<T> {
    /// A key that nobody has written.
    pub fn new() -> Self {
        Self {
            siblings: Vec::new(),
            superseded: ReadSet::default(),
        }
    }

    /// Takes in a write. False if it was known already, or superseded.
    pub fn apply(&mut self, stamp: &Stamp, value: T) -> bool {
        self.superseded.join(&stamp.view().all_read());
        let is_live = |write: &Stamp| !self.superseded.contains(write.id());
        self.siblings.retain(|(sibling, _)| is_live(sibling));
        let place = self
            .siblings
            .binary_search_by_key(&stamp.tie_break(), |(sibling, _)| sibling.tie_break());
        let free_place = place.err().filter(|_| is_live(stamp));
        if let Some(at) = free_place {
            self.siblings.insert(at, (stamp.clone(), value));
        }
        let writers = &mut self.superseded.clock;
        if writers.len() > MAX_WRITERS {
            writers.shed(writers.len() - MAX_WRITERS, Date::MAX, |_| false);
        }
        free_place.is_some()
    }

    /// The values that no write supersedes, in the same order on every replica.
    pub fn siblings(&self) -> impl ExactSizeIterator<Item = (&Stamp, &T)> {
        self.siblings.iter().map(|(stamp, value)| (stamp, value))
    }

    /// The sibling with the latest date, then the highest id.
    pub fn last_writer_wins(&self) -> Option<&T> {
        self.siblings.last().map(|(_, value)| value)
    }

    /// Folds the siblings into one value. Publish it `based_on` this
    /// register, and it supersedes them all.
    pub fn merge(&self, merge: impl FnMut(T, &T) -> T) -> Option<T>
    where
        T: Clone,
    {
        let mut values = self.siblings.iter().map(|(_, value)| value);
        let first = values.next()?.clone();
        Some(values.fold(first, merge))
    }

    /// Checks that a write was derived from the current version, for the node that owns the key.
    ///
    /// # Errors
    /// The siblings that it has not certainly read.
    pub fn validate(&self, write: &Stamp) -> Result<(), Stale> {
        let is_missed =
            |sibling: &&Stamp| *sibling != write && !write.view().supersedes(sibling.view());
        let missed: Vec<_> = self
            .siblings()
            .map(|(stamp, _)| stamp)
            .filter(is_missed)
            .cloned()
            .collect();
        // A write that merges more siblings than a header can name has a digest of the rest.
        let unnamed = write.view().account().and_then(|account| account.unnamed());
        if missed.is_empty() || unnamed == Some(digest_of(missed.iter().map(Stamp::id))) {
            Ok(())
        } else {
            Err(Stale { missed })
        }
    }

    /// The current version: what a write derived from this register is based on.
    pub fn basis(&self) -> Basis {
        let mut basis: Basis = self.siblings().map(|(stamp, _)| stamp).collect();
        basis.join(&self.superseded.clone().into());
        basis
    }
}

impl<T> Default for Register<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> From<&Register<T>> for Basis {
    fn from(register: &Register<T>) -> Self {
        register.basis()
    }
}

/// A write that was derived from an older version. Send it back, so that the writer can retry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("the write missed {}", self.describe())]
#[non_exhaustive]
pub struct Stale {
    /// The writes that it did not take into account.
    pub missed: Vec<Stamp>,
}

impl Stale {
    fn describe(&self) -> String {
        let writes = self
            .missed
            .iter()
            .map(|stamp| format!("{}:{}", stamp.name().escape_debug(), stamp.id().counter));
        writes.collect::<Vec<_>>().join(", ")
    }
}
