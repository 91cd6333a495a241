mod contents;
mod error;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

pub(crate) use self::contents::{Contents, Optional, Pooled};
pub use self::error::StampError;
use crate::clock::{Clock, Covers, Entry};
use crate::{EventId, date, wire};

/// An event's identity and clock. Cheap to clone.
///
/// It prints, parses and serializes as the text of the `antecede` header, so it can also travel
/// in an HTTP header or a database column. Two stamps are equal when they are of the same event.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Stamp(pub(crate) Pooled);

/// How one event stands to another. It is never wrong; at worst it is `Unknown`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Relation {
    /// A path of tracked events leads from the first to the second.
    Before,
    /// A path leads from the second to the first.
    After,
    /// They are the same event.
    Equal,
    /// No path leads either way.
    Concurrent,
    /// What would settle it has been forgotten.
    Unknown,
}

impl Stamp {
    /// How this event stands to `other`.
    #[inline]
    pub fn relation(&self, other: &Self) -> Relation {
        if self == other {
            return Relation::Equal;
        }
        match other.follows(self) {
            Covers::Yes => Relation::Before,
            forward => match (forward, self.follows(other)) {
                (_, Covers::Yes) => Relation::After,
                (Covers::No, Covers::No) => Relation::Concurrent,
                _ => Relation::Unknown,
            },
        }
    }

    /// The event's node and counter.
    #[inline]
    pub fn id(&self) -> EventId {
        self.0.event.id()
    }

    /// The name of the node where the event happened.
    #[inline]
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// That node's wall clock at the event, to 10 ms.
    pub fn time(&self) -> SystemTime {
        date::time(self.0.event.date)
    }

    /// The event's clock.
    #[inline]
    pub fn clock(&self) -> &Clock {
        &self.0.clock
    }

    /// What the message is about, if its publisher said.
    #[inline]
    pub fn key(&self) -> Option<&str> {
        self.0.key.get().map(String::as_str)
    }

    /// What the message was derived from, if its publisher said.
    #[inline]
    pub fn basis(&self) -> Option<&Clock> {
        self.0.basis.get()
    }

    /// The scope in which the message asks for causal order.
    #[inline]
    pub fn scope(&self) -> Option<&str> {
        Some(&self.0.scopes.get(usize::from(self.0.scope?))?.name)
    }

    /// The header's text. The same as `to_string`, without the formatter's copy.
    #[inline]
    pub fn to_header(&self) -> String {
        wire::header(&self.0.envelope)
    }

    /// Reads a header's value.
    ///
    /// # Errors
    /// The cause, if it is malformed.
    #[inline]
    pub fn from_header(value: &[u8]) -> Result<Self, StampError> {
        let mut contents = Pooled::take();
        wire::decode(value, &mut contents)?;
        Ok(Self(contents))
    }

    #[inline]
    pub(crate) fn event(&self) -> Entry {
        self.0.event
    }

    /// What the write takes into account: its basis, or else all that its node knew.
    #[inline]
    pub(crate) fn grounds(&self) -> &Clock {
        self.basis().unwrap_or(self.clock())
    }

    /// Whether `earlier` happened before this.
    #[inline]
    pub(crate) fn follows(&self, earlier: &Self) -> Covers {
        self.reaches(earlier, self.clock())
    }

    /// Whether this was written knowing `earlier`.
    #[inline]
    pub(crate) fn supersedes(&self, earlier: &Self) -> Covers {
        self.reaches(earlier, self.grounds())
    }

    /// The same everywhere; settles the order of events that causality leaves open.
    pub(crate) fn tie_break(&self) -> impl Ord + use<> {
        (self.event().date, self.id())
    }

    #[inline]
    fn reaches(&self, earlier: &Self, through: &Clock) -> Covers {
        let (this, that) = (self.event(), earlier.event());
        match this.node == that.node {
            true if that.counter() < this.counter() => Covers::Yes,
            true => Covers::No,
            false => through.covers_near(that, earlier.0.event_at),
        }
    }
}

impl PartialEq for Stamp {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Stamp {}

impl Hash for Stamp {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id().hash(state);
    }
}

impl FromStr for Stamp {
    type Err = StampError;

    #[inline]
    fn from_str(text: &str) -> Result<Self, StampError> {
        Self::from_header(text.as_bytes())
    }
}

impl TryFrom<String> for Stamp {
    type Error = StampError;

    fn try_from(text: String) -> Result<Self, StampError> {
        text.parse()
    }
}

impl From<Stamp> for String {
    fn from(stamp: Stamp) -> Self {
        stamp.to_header()
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_header())
    }
}

impl fmt::Debug for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stamp")
            .field("name", &self.name())
            .field("id", &format_args!("{}", self.id()))
            .field("clock", self.clock())
            .field("key", &self.key())
            .finish_non_exhaustive()
    }
}

impl fmt::Display for Relation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
