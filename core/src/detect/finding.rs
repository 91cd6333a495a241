use std::fmt;

use serde::{Deserialize, Serialize};

use super::sighting::Sighting;
use super::standing::Evidence;
use crate::clock::EventId;
use crate::stamp::text::digest;

/// What a [`Finding`] says of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum FindingKind {
    /// Two writes on one key, of which neither has read the other. The only alarm.
    Conflict,
    /// The same of two messages without a key, on one destination.
    Concurrent,
    /// It happened before a message that was delivered earlier.
    Late,
    /// This subscription had it recently, with the same payload.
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
    evidence: Option<Evidence>,
    echo_of: Option<[EventId; 2]>,
}

impl Finding {
    pub(super) fn new(kind: FindingKind, message: Sighting, other: Option<Sighting>) -> Self {
        Self {
            kind,
            message,
            other,
            missing: Vec::new(),
            evidence: None,
            echo_of: None,
        }
    }

    pub(super) fn conflict(
        message: Sighting,
        other: Sighting,
        evidence: Evidence,
        echo_of: Option<[EventId; 2]>,
    ) -> Self {
        Self {
            evidence: Some(evidence),
            echo_of,
            ..Self::new(FindingKind::Conflict, message, Some(other))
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
        id(
            self.kind,
            [Some(&self.message), self.other()].map(|seen| Some(seen?.stamp().id())),
        )
    }

    /// For a `conflict`, what it rests on.
    pub fn evidence(&self) -> Option<Evidence> {
        self.evidence
    }

    /// If this only repeats an earlier conflict, the [`id`](Self::id) of that one.
    ///
    /// After an update is lost, each later write on the key is unaware of it too. Such an echo is
    /// no alarm, and is left out of spans, metrics and reports.
    pub fn echo_of(&self) -> Option<String> {
        self.echo_of
            .map(|events| id(FindingKind::Conflict, events.map(Some)))
    }

    /// Whether it is an [echo](Self::echo_of).
    pub fn is_echo(&self) -> bool {
        self.echo_of.is_some()
    }
}

fn id(kind: FindingKind, events: [Option<EventId>; 2]) -> String {
    let mut events = events.map(|event| event.map(|it| it.to_string()).unwrap_or_default());
    events.sort();
    let [first, second] = events;
    format!(
        "{:016x}",
        digest(format!("{kind} {first} {second}").as_bytes()) as u64
    )
}
