use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;
use twox_hash::XxHash3_64;

use super::excuse::Excuses;
use super::missed::{Missed, Stretch};
use super::read_set::{ReadSet, from_repr, to_repr};
use super::value::Stamp;
use crate::clock::{ClockRepr, EventId};

/// Far more than a header can name. A basis that is added to for ever keeps only the latest.
const MAX_SOURCES: usize = 4096;

/// The messages that a write was derived from, with all that those were derived from.
///
/// The empty basis says that the write creates its key. See `Stamping::based_on`.
#[derive(Clone, Debug, Default)]
pub struct Basis {
    pub(crate) read: ReadSet,
    /// A stamp names only what it missed on its own key. A write on another key needs this list,
    /// which also has everything else that a message's node did without the message reading it.
    missed_on_any_key: Missed,
    keys: Keys,
    pub(crate) excuses: Excuses,
    /// The messages themselves. They are the last to be left out of a header.
    pub(crate) sources: SmallVec<[EventId; 1]>,
    /// Whether it holds more than its sources have read.
    is_widened: bool,
}

/// The keys of a basis's messages.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Keys {
    #[default]
    None,
    /// They all have the key with this digest.
    One(u64),
    Several,
}

impl Keys {
    fn of(key: &[u8]) -> Self {
        Self::One(XxHash3_64::oneshot(key))
    }

    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::None, keys) | (keys, Self::None) => keys,
            _ if self == other => self,
            _ => Self::Several,
        }
    }
}

impl Basis {
    /// Adds a message.
    pub fn add(&mut self, stamp: &Stamp) {
        self.join(&stamp.into());
    }

    /// Adds all of another basis.
    pub fn join(&mut self, other: &Self) {
        let (ours, theirs) = (&self.read.clock, &other.read.clock);
        self.missed_on_any_key =
            self.missed_on_any_key
                .in_union(ours, &other.missed_on_any_key, theirs);
        self.read.join(&other.read);
        self.keys = self.keys.and(other.keys);
        self.excuses.extend(other.excuses.all().iter().copied());
        self.sources.extend_from_slice(&other.sources);
        if self.sources.len() > 2 * MAX_SOURCES {
            self.sources.drain(..self.sources.len() - MAX_SOURCES);
        }
        self.is_widened |= other.is_widened;
    }

    /// What its counters cover, but a write on this key would not have read.
    pub(crate) fn missed_on(&self, key: &[u8]) -> &Missed {
        if self.keys == Keys::of(key) {
            &self.read.missed
        } else {
            &self.missed_on_any_key
        }
    }

    /// Whether it was made from one write on this key, and nothing else.
    pub(crate) fn is_one_write_on(&self, key: &[u8]) -> bool {
        self.sources.len() == 1 && !self.is_widened && self.keys == Keys::of(key)
    }
}

/// What was read, with no message to show for it.
impl From<ReadSet> for Basis {
    fn from(read: ReadSet) -> Self {
        Self {
            missed_on_any_key: read.missed.clone(),
            read,
            is_widened: true,
            ..Self::default()
        }
    }
}

/// A digest of a set of writes, whatever their order.
pub(crate) fn digest_of(writes: impl Iterator<Item = EventId>) -> u64 {
    let digest = |id: EventId| XxHash3_64::oneshot_with_seed(id.counter, &id.node.to_bytes());
    writes.map(digest).fold(0, u64::wrapping_add)
}

impl From<&Stamp> for Basis {
    // A message passes on what it read rather than its whole clock. Otherwise an update that it had
    // lost would count as known to everything derived from it.
    fn from(stamp: &Stamp) -> Self {
        let (view, id) = (stamp.view(), stamp.id());
        let mut read = view.all_read();
        let skipped = Stretch {
            node: id.node,
            first: read.clock.counter(id.node) + 1,
            last: id.counter - 1,
        };
        read.clock.raise(view.event());
        let mut excuses = Excuses::default();
        excuses.extend(view.excuses());
        Self {
            missed_on_any_key: read.missed.all().iter().copied().chain([skipped]).collect(),
            read,
            keys: view.key().map_or(Keys::Several, Keys::of),
            excuses,
            sources: SmallVec::from_buf([id]),
            is_widened: false,
        }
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
        let mut stamps = stamps.into_iter();
        let mut basis = stamps.next().map(Self::from).unwrap_or_default();
        stamps.for_each(|stamp| basis.add(stamp));
        basis
    }
}

/// It has the shape of a clock, in which the entry of a source stands twice.
impl Serialize for Basis {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let missed = match self.keys {
            Keys::One(_) => &self.read.missed,
            _ => &self.missed_on_any_key,
        };
        let mut repr = to_repr(&self.read.clock, missed);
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
        let (read, sources) = from_repr(ClockRepr::deserialize(deserializer)?)?;
        Ok(Self {
            sources: sources.into(),
            ..read.into()
        })
    }
}
