use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;
use twox_hash::XxHash3_64;

use super::excuse::Excuses;
use super::read_set::ReadSet;
use super::value::Stamp;
use crate::clock::{ClockRepr, EventId};

/// The messages that a write was derived from, with all that those were derived from.
///
/// The empty basis says that the write creates its key. See `Stamping::based_on`.
#[derive(Clone, Debug, Default)]
pub struct Basis {
    pub(crate) read: ReadSet,
    pub(crate) excuses: Excuses,
    /// The messages themselves. They are the last to be left out of a header.
    pub(crate) sources: SmallVec<[EventId; 1]>,
    /// A digest of the key of the latest message added.
    last_key: Option<u64>,
}

impl Basis {
    /// Adds a message.
    pub fn add(&mut self, stamp: &Stamp) {
        // A message passes on what it read rather than its whole clock. Otherwise an update that
        // it had lost would count as known to everything derived from it.
        let view = stamp.view();
        let mut read = view.all_read();
        read.clock.raise(view.event());
        if self.read.clock.is_empty() && !self.read.clock.has_forgotten() {
            self.read = read;
        } else {
            self.read.join(&read);
        }
        self.excuses.extend(view.excuses());
        self.sources.push(stamp.id());
        self.last_key = view.key().map(XxHash3_64::oneshot);
    }

    /// Adds all of another basis.
    pub fn join(&mut self, other: &Self) {
        self.read.join(&other.read);
        self.excuses.extend(other.excuses.all().iter().copied());
        self.sources.extend_from_slice(&other.sources);
        self.last_key = None;
    }

    /// Whether it was made from one write on this key, and nothing else.
    pub(crate) fn is_one_write_on(&self, key: &[u8]) -> bool {
        self.sources.len() == 1 && self.last_key == Some(XxHash3_64::oneshot(key))
    }

    /// Takes in more that was read, which is no message of its own.
    pub(crate) fn widen(&mut self, read: &ReadSet) {
        self.read.join(read);
        self.last_key = None;
    }
}

/// A digest of a set of writes, whatever their order.
pub(crate) fn digest_of(writes: impl Iterator<Item = EventId>) -> u64 {
    let digest = |id: EventId| XxHash3_64::oneshot_with_seed(id.counter, &id.node.to_bytes());
    writes.map(digest).fold(0, u64::wrapping_add)
}

impl From<&Stamp> for Basis {
    fn from(stamp: &Stamp) -> Self {
        Self::from_iter([stamp])
    }
}

/// For the stamp of a row that may not exist yet.
impl From<Option<&Stamp>> for Basis {
    fn from(stamp: Option<&Stamp>) -> Self {
        Self::from_iter(stamp)
    }
}

impl From<&Self> for Basis {
    fn from(basis: &Self) -> Self {
        basis.clone()
    }
}

impl<'a> FromIterator<&'a Stamp> for Basis {
    fn from_iter<I: IntoIterator<Item = &'a Stamp>>(stamps: I) -> Self {
        let mut basis = Self::default();
        stamps.into_iter().for_each(|stamp| basis.add(stamp));
        basis
    }
}

/// It has the shape of a clock, in which the entry of a source stands twice.
impl Serialize for Basis {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut repr = self.read.to_repr();
        repr.entries.extend(
            self.sources
                .iter()
                .filter_map(|it| self.read.clock.get(it.node)),
        );
        repr.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Basis {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (read, sources) = ReadSet::from_repr(ClockRepr::deserialize(deserializer)?)?;
        Ok(Self {
            read,
            sources: sources.into(),
            ..Self::default()
        })
    }
}
