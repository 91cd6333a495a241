use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

/// A node's id as it stands in a clock's id column.
pub(crate) type IdBytes = [u8; 7];

/// The most ids that are searched one by one.
const SHORT: usize = 8;

/// What a hash map is seeded with, since the core draws no randomness of its own.
pub(crate) type Seed = foldhash::fast::FixedState;
pub(crate) type Map<K, V> = std::collections::HashMap<K, V, Seed>;

/// The identity of one run of one node: 56 random bits, printed as 14 hex digits.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct NodeId(u64);

impl NodeId {
    /// The id made of the low 56 of these random bits.
    #[doc(hidden)]
    pub fn from_random(bits: u64) -> Self {
        Self(bits & (u64::MAX >> 8))
    }

    /// The first four digits, which tell the nodes of one name apart in text for people.
    pub fn short(self) -> impl fmt::Display {
        format!("{:04x}", self.0 >> 40)
    }

    /// An id to follow this one. `salt` tells apart two copies of one node.
    pub(crate) fn successor(self, salt: [u64; 2]) -> Self {
        let salt = salt.map(u64::to_le_bytes);
        Self::from_random(XxHash3_64::oneshot_with_seed(self.0, salt.as_flattened()))
    }

    /// Seeds a node's hash maps, so that keys which collide in one node don't in every node.
    pub(crate) fn seed(self) -> Seed {
        Seed::with_seed(self.0)
    }

    #[inline]
    pub(crate) fn from_bytes(bytes: &IdBytes) -> Self {
        // Two overlapping loads, which compile to less than a seven-byte copy does.
        let word =
            |four: Option<&[u8; 4]>| four.map_or(0, |four| u64::from(u32::from_be_bytes(*four)));
        Self(word(bytes.first_chunk()) << 24 | word(bytes.last_chunk()))
    }

    pub(crate) fn to_bytes(self) -> IdBytes {
        let [_, bytes @ ..] = self.0.to_be_bytes();
        bytes
    }
}

/// Where a node stands in a column of ids, or else where it would belong.
#[inline]
pub(super) fn position(ids: &[IdBytes], node: NodeId) -> Result<usize, usize> {
    // Each step of a binary search waits for the one before. In a short column it is faster to
    // compare every id at once.
    if ids.len() > SHORT {
        return ids.binary_search_by_key(&node, NodeId::from_bytes);
    }
    let at = ids
        .iter()
        .filter(|id| NodeId::from_bytes(id) < node)
        .count();
    if ids.get(at).map(NodeId::from_bytes) == Some(node) {
        Ok(at)
    } else {
        Err(at)
    }
}

/// As [`position`], but looks at `hint` first. Peers mostly hold the same ids, so a node's position
/// in one clock saves the search in another.
#[inline]
pub(crate) fn position_near(ids: &[IdBytes], node: NodeId, hint: usize) -> Result<usize, usize> {
    match ids.get(hint) {
        Some(id) if NodeId::from_bytes(id) == node => Ok(hint),
        _ => position(ids, node),
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:014x}", self.0)
    }
}

impl fmt::Debug for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for NodeId {
    type Err = ParseIdError;

    fn from_str(text: &str) -> Result<Self, ParseIdError> {
        let bytes = const_hex::decode_to_array(text).map_err(|_| ParseIdError)?;
        Ok(Self::from_bytes(&bytes))
    }
}

impl TryFrom<String> for NodeId {
    type Error = ParseIdError;

    fn try_from(text: String) -> Result<Self, ParseIdError> {
        text.parse()
    }
}

impl From<NodeId> for String {
    fn from(id: NodeId) -> Self {
        id.to_string()
    }
}

/// The text is not a [`NodeId`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a node id is 14 hex digits")]
#[non_exhaustive]
pub struct ParseIdError;

/// The identity of an event. Prints as `node:counter`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct EventId {
    /// Where it happened.
    pub node: NodeId,
    /// Its place among that node's events, from 1.
    pub counter: u64,
}

impl EventId {
    /// Whether a stamp could hold it.
    pub(crate) fn is_in_range(self) -> bool {
        (1..1 << 59).contains(&self.counter)
    }
}

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.node, self.counter)
    }
}
