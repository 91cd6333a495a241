use std::fmt;

use serde::{Deserialize, Serialize};

use crate::detect::Verdict;
use crate::telemetry::ProcessSpan;
use crate::{Finding, FindingKind, Sighting, Stamp, StampError};

/// Whether a delivery carried a stamp. The message is delivered in every case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// It did, and the stamp is merged.
    Stamped,
    /// It had no `antecede` header.
    Unstamped,
    /// It had one that could not be used, and none of it is merged.
    Malformed(StampError),
}

impl Status {
    /// The word used in spans, metrics and logs.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Stamped => "stamped",
            Self::Unstamped => "unstamped",
            Self::Malformed(_) => "malformed",
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Malformed(cause) => write!(f, "malformed: {cause}"),
            _ => f.write_str(self.as_str()),
        }
    }
}

/// What a node learned from one delivery. Its process span ends when this is dropped.
#[derive(Clone, Debug)]
pub struct Causality {
    pub(super) seen: Result<Sighting, Status>,
    pub(super) verdict: Verdict,
    pub(super) span: ProcessSpan,
}

impl Causality {
    /// Whether the message carried a good stamp.
    #[inline]
    pub fn status(&self) -> Status {
        self.seen
            .as_ref()
            .map_or_else(|&status| status, |_| Status::Stamped)
    }

    /// The message's stamp.
    #[inline]
    pub fn stamp(&self) -> Option<&Stamp> {
        self.seen.as_ref().ok().map(Sighting::stamp)
    }

    /// The key of a stamped message, as named by its publisher or else by the consumer's function.
    pub fn key(&self) -> Option<&str> {
        self.seen.as_ref().ok()?.key()
    }

    /// All that this delivery raised.
    #[inline]
    pub fn findings(&self) -> &[Finding] {
        &self.verdict.findings
    }

    /// The first finding of a kind.
    pub fn finding(&self, kind: FindingKind) -> Option<&Finding> {
        self.findings()
            .iter()
            .find(|finding| finding.kind() == kind)
    }

    /// A message on the same key that this one raced, if there is one.
    pub fn conflict(&self) -> Option<&Finding> {
        self.finding(FindingKind::Conflict)
    }

    /// How many comparisons forgetting left open. Above zero, a finding may have been missed.
    pub fn unknown_relations(&self) -> u32 {
        self.verdict.unknown
    }

    /// The context of the process span. Run the handler in it, with `FutureExt::with_context` or
    /// `tracing`'s `set_parent`: its spans then nest there, and its publishes continue the trace.
    #[cfg(feature = "telemetry")]
    pub fn context(&self) -> opentelemetry::Context {
        self.span.context()
    }
}

impl AsRef<Self> for Causality {
    fn as_ref(&self) -> &Self {
        self
    }
}
