use antecede_core::detect::{Finding, FindingKind, Verdict};
use antecede_core::engine::Status;
use antecede_core::stamp::text::Key;
use antecede_core::stamp::{Basis, Stamp};

use crate::telemetry::ProcessSpan;

/// What a node learned from one delivery. Its process span ends when this is dropped.
#[derive(Clone, Debug)]
pub struct Causality {
    pub(super) status: Status,
    pub(super) stamp: Option<Stamp>,
    pub(super) named_key: Option<Key>,
    pub(super) verdict: Verdict,
    pub(super) span: ProcessSpan,
}

impl Causality {
    /// Whether the message carried a good stamp.
    pub fn status(&self) -> Status {
        self.status
    }

    /// The message's stamp.
    pub fn stamp(&self) -> Option<&Stamp> {
        self.stamp.as_ref()
    }

    /// The key of a stamped message, as named by its publisher or else by the consumer's function.
    pub fn key(&self) -> Option<&str> {
        self.stamp()?.key().or(self.named_key.as_deref())
    }

    /// All that this delivery raised.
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

impl From<&Causality> for Basis {
    fn from(causality: &Causality) -> Self {
        causality.stamp().into_iter().collect()
    }
}
