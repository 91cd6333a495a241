use antecede_core::clock::Date;
use antecede_core::detect::Passage;
use antecede_core::engine::{Count, Notice};
use antecede_core::stamp::Stamp;

use crate::headers::{HEADER, Headers, HeadersMut, TRACEPARENT, TRACESTATE};
use crate::node::{Node, Report, outside_locks};
use crate::telemetry::PublishSpan;

/// A stamped message on its way out. Tell it how the send went.
///
/// The node's own publishes take part in conflicts unless they failed, so each is judged only
/// when this is dropped: as sent once [`enqueued`](Self::enqueued), and otherwise as failed.
#[derive(Debug)]
#[must_use = "a publication that is dropped before `enqueued` or `sent` counts as failed"]
pub struct Publication {
    node: Node,
    /// Kept only while the outcome could matter, so that messages in flight cost little.
    pending: Option<Pending>,
    is_stamped: bool,
    is_sent: bool,
    /// Kept until the client has the message, because a gate may be held until then.
    notices: Vec<Notice>,
    span: PublishSpan,
}

/// What is needed to judge a message, or to take it back.
#[derive(Debug)]
pub(super) struct Pending {
    pub(super) stamp: Stamp,
    pub(super) passage: Passage,
    pub(super) date: Date,
    pub(super) is_judged: bool,
    /// Another send of a relayed stamp may succeed, so this one failing says nothing of it.
    pub(super) is_relayed: bool,
}

/// How one attempt to send a message ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Attempt {
    /// The message went out, or may have. Doubt counts as sent, because a write that is wrongly
    /// taken for unsent would hide its conflicts.
    Sent,
    /// It reached no one.
    Unsent,
    /// It was refused for its size.
    TooLarge,
}

impl Publication {
    #[inline]
    pub(super) fn new(
        node: Node,
        pending: Pending,
        notices: Vec<Notice>,
        span: PublishSpan,
    ) -> Self {
        let matters = pending.is_judged || pending.stamp.scope().is_some() || node.hears_notices();
        let pending = matters.then_some(pending);
        Self {
            node,
            pending,
            is_stamped: true,
            is_sent: false,
            notices,
            span,
        }
    }

    /// The client has the message, and will send it even if nobody waits for its confirm.
    pub fn enqueued(mut self) -> Self {
        self.is_sent = true;
        let notices = std::mem::take(&mut self.notices);
        self.node.report_notices(notices);
        self
    }

    /// The message went out, as far as the client can tell.
    pub fn sent(self) {
        self.settle(true);
    }

    /// The message reached no one.
    pub fn failed(self) {
        self.settle(false);
    }

    /// [`sent`](Self::sent) or [`failed`](Self::failed).
    pub fn settle(mut self, is_sent: bool) {
        self.is_sent = is_sent;
    }

    /// Whether a message that the broker returned can be this one, going by its stamp.
    pub fn can_be(&self, returned: &impl Headers) -> bool {
        let stamp = returned.get(HEADER).map(Stamp::from_header);
        let is_ours = |ours: &Pending| matches!(&stamp, Some(Ok(stamp)) if *stamp == ours.stamp);
        self.pending.as_ref().is_none_or(is_ours)
    }

    /// Notes how an attempt ended, and says whether to make another.
    ///
    /// A message that is too large gets one more attempt, without our headers. `headers` gives
    /// those of the refused message, and they come back with ours taken off. Make that attempt
    /// only if no later message can have passed this one.
    pub fn retry<H: HeadersMut>(
        &mut self,
        attempt: Attempt,
        headers: impl FnOnce() -> H,
    ) -> Option<H> {
        self.note(attempt);
        let mut headers = (attempt == Attempt::TooLarge && self.is_stamped).then(headers)?;
        self.leave_off(&mut headers);
        // The next attempt may succeed even if nobody waits to see.
        self.note(Attempt::Sent);
        Some(headers)
    }

    /// Takes our headers off a message that the broker finds too large, so that it can be sent
    /// as it would have been without them. False if they were off already.
    pub fn leave_off(&mut self, headers: &mut impl HeadersMut) -> bool {
        if !std::mem::take(&mut self.is_stamped) {
            return false;
        }
        self.leave_off_trace(headers);
        headers.remove(HEADER);
        self.node.count(Count::StampLeftOff);
        self.retract();
        true
    }

    pub(super) fn leave_off_trace(&self, headers: &mut impl HeadersMut) {
        for &name in [TRACEPARENT, TRACESTATE].iter().chain(self.span.injected()) {
            headers.remove(name);
        }
    }

    pub(super) fn note(&mut self, attempt: Attempt) {
        self.is_sent = attempt == Attempt::Sent;
    }

    /// Lets go of the message with no verdict either way.
    pub(super) fn abandon(mut self) {
        if self.pending.take().is_some_and(|pending| pending.is_judged) {
            self.node.count(Count::Unjudged);
        }
        self.sent();
    }

    fn retract(&mut self) {
        if let Some(pending) = self.pending.take().filter(|pending| !pending.is_relayed) {
            self.notices.push(self.node.unsent(pending.stamp));
        }
    }
}

impl Drop for Publication {
    fn drop(&mut self) {
        let mut report = Report {
            within: self.span.trace_parent(),
            ..Report::default()
        };
        if !self.is_sent {
            self.span.fail();
            self.retract();
        } else if let Some(pending) = self.pending.as_ref().filter(|pending| pending.is_judged) {
            let outcome = self
                .node
                .sent(&pending.stamp, &pending.passage, pending.date);
            self.notices.extend(outcome.notices);
            if pending.is_relayed {
                report.relayed = self.node.relayed(&pending.stamp, &pending.passage);
            }
            report.findings = outcome.value.findings;
        }
        report.notices = std::mem::take(&mut self.notices);
        self.node.report(report);
        // Ending a span calls the application's span processors.
        if let Some(span) = self.span.take_recording() {
            outside_locks(move || drop(span));
        }
    }
}
