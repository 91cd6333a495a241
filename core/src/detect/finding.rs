use std::fmt;

use serde::{Deserialize, Serialize};

use super::sighting::Sighting;
use crate::clock::EventId;
use crate::stamp::{Relation, text};

/// What a [`Finding`] says of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum FindingKind {
    /// Two messages on one key, neither written knowing the other. The only alarm.
    Conflict,
    /// The same of two messages without a key, on one destination.
    Concurrent,
    /// It happened before a message that was delivered earlier.
    Late,
    /// This subscription had it recently.
    Duplicate,
    /// The ordering stage released it without a predecessor.
    Gap,
}

impl FindingKind {
    /// Every kind, the most serious first.
    pub const ALL: &[Self] = &[
        Self::Conflict,
        Self::Concurrent,
        Self::Late,
        Self::Duplicate,
        Self::Gap,
    ];

    /// The word used in spans, metrics and logs.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Conflict => "conflict",
            Self::Concurrent => "concurrent",
            Self::Late => "late",
            Self::Duplicate => "duplicate",
            Self::Gap => "gap",
        }
    }
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What came of judging one message.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    /// All that it raised.
    pub findings: Vec<Finding>,
    /// How many comparisons were left open.
    pub unknown: u32,
}

/// A race or a disorder that a node found. Prints as one sentence.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    kind: FindingKind,
    message: Sighting,
    other: Option<Sighting>,
    missing: Vec<EventId>,
}

impl Finding {
    pub(super) fn new(kind: FindingKind, message: Sighting, other: Option<Sighting>) -> Self {
        Self {
            kind,
            message,
            other,
            missing: Vec::new(),
        }
    }

    pub(crate) fn gap(message: Sighting, missing: Vec<EventId>) -> Self {
        Self {
            missing,
            ..Self::new(FindingKind::Gap, message, None)
        }
    }

    /// What was found.
    pub fn kind(&self) -> FindingKind {
        self.kind
    }

    /// The key at stake, if there is one.
    pub fn key(&self) -> Option<&str> {
        self.message.key()
    }

    /// The message whose delivery or publishing raised the finding.
    pub fn message(&self) -> &Sighting {
        &self.message
    }

    /// The message that it raced, or for `late` the one that overtook it.
    pub fn other(&self) -> Option<&Sighting> {
        self.other.as_ref()
    }

    /// For a `gap`, the predecessors that had not come.
    pub fn missing(&self) -> &[EventId] {
        &self.missing
    }

    /// An id that every node and every replay gives to this finding, whichever message came first.
    pub fn id(&self) -> String {
        let mut events =
            [Some(&self.message), self.other()].map(|seen| Some(seen?.stamp().id().to_string()));
        events.sort();
        let [first, second] = events.map(Option::unwrap_or_default);
        let digest = text::digest(format!("{} {first} {second}", self.kind).as_bytes());
        format!("{:016x}", digest as u64)
    }
}

impl fmt::Display for Finding {
    // Names, keys and destinations are others' text, so control characters are escaped.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |seen: &Sighting| {
            let (name, counter) = (
                seen.stamp().name().escape_debug(),
                seen.stamp().id().counter,
            );
            format!("{name}:{counter} on {}", seen.destination().escape_debug())
        };
        let (message, other) = (
            describe(&self.message),
            self.other().map(describe).unwrap_or_default(),
        );
        write!(f, "{}", self.kind)?;
        if let Some(key) = self.key() {
            write!(f, " on key {key:?}")?;
        }
        match self.kind {
            FindingKind::Conflict => {
                match self
                    .other()
                    .map(|other| self.message.stamp().relation(other.stamp()))
                {
                    Some(Relation::After) => {
                        write!(
                            f,
                            ": {message} had heard of {other}, but was not based on it"
                        )
                    }
                    Some(Relation::Before) => {
                        write!(
                            f,
                            ": {other} had heard of {message}, but was not based on it"
                        )
                    }
                    _ => write!(
                        f,
                        ": {message} and {other} were written unaware of each other"
                    ),
                }
            }
            FindingKind::Concurrent => {
                write!(f, ": {message} and {other} were sent unaware of each other")
            }
            FindingKind::Late => write!(
                f,
                ": {message} came after {other}, which it happened before"
            ),
            FindingKind::Duplicate => write!(f, ": {message} came again"),
            FindingKind::Gap => {
                let missing: Vec<_> = self.missing.iter().map(EventId::to_string).collect();
                write!(f, ": {message} was released without {}", missing.join(", "))
            }
        }
    }
}
