use antecede_core::detect::{Finding, FindingKind, Verdict};
use antecede_core::engine::{Cause, Status};
use antecede_core::stamp::{Basis, Stamp};

use super::handler::Handler;
use crate::headers::{Headers, read_stamp};
use crate::telemetry::ProcessSpan;

/// What a node learned from one delivery. Its process span ends when this is dropped.
#[derive(Clone, Debug)]
pub struct Causality {
    pub(super) status: Status,
    pub(super) cause: Cause,
    pub(super) verdict: Verdict,
    pub(super) span: ProcessSpan,
}

impl Causality {
    /// For transports: a message that was not delivered, such as a mock or one read from a file. It
    /// has its stamp, and no findings. No signature is checked.
    pub fn of_stored(headers: &impl Headers, destination: &str) -> Self {
        let stamp = read_stamp(headers);
        Self {
            status: Status::of(stamp.as_ref()),
            cause: Cause::undelivered(stamp.and_then(Result::ok), destination),
            verdict: Verdict::default(),
            span: ProcessSpan::default(),
        }
    }

    /// Whether the message carried a good stamp.
    pub fn status(&self) -> Status {
        self.status
    }

    /// The message's stamp.
    pub fn stamp(&self) -> Option<&Stamp> {
        self.cause.stamp()
    }

    /// The key of a stamped message, as named by its publisher or else by the consumer's function.
    pub fn key(&self) -> Option<&str> {
        self.cause.key()
    }

    /// All that this delivery raised, [echoes](Finding::echo_of) included.
    pub fn findings(&self) -> &[Finding] {
        &self.verdict.findings
    }

    /// The first finding of a kind that is no [echo](Finding::echo_of).
    pub fn finding(&self, kind: FindingKind) -> Option<&Finding> {
        self.findings()
            .iter()
            .find(|finding| finding.kind() == kind && !finding.is_echo())
    }

    /// A message on the same key that this one raced, if there is one.
    pub fn conflict(&self) -> Option<&Finding> {
        self.finding(FindingKind::Conflict)
    }

    /// How many comparisons were left open. Above zero, a finding may have been missed.
    pub fn unknown_relations(&self) -> u32 {
        self.verdict.unknown
    }

    /// The work for this delivery. Publishes that are run in it know what caused them.
    pub fn handler(&self) -> Handler {
        Handler::new(self.cause.clone(), self.span.clone())
    }

    /// The context of the process span, which also carries the [`handler`](Self::handler). Run the
    /// work in it, with `FutureExt::with_context` or `tracing`'s `set_parent`.
    #[cfg(feature = "telemetry")]
    pub fn context(&self) -> opentelemetry::Context {
        self.span.context().with_value(self.handler())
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
