use super::{HEADER, TRACEPARENT, TRACESTATE};
use crate::telemetry::PublishSpan;
use crate::{HeadersMut, Node, Notice, Sighting, Stamp};

/// A stamped message on its way out. Tell it how the send went.
///
/// The node's own publishes take part in conflicts unless they failed, so each is judged only
/// when this is dropped: as sent once [`enqueued`](Self::enqueued), and otherwise as failed.
#[derive(Debug)]
#[must_use = "a publication that is dropped before `enqueued` or `sent` counts as failed"]
pub struct Publication {
    node: Node,
    /// Kept only while the outcome could matter, so that messages in flight cost little.
    stamp: Option<Stamp>,
    is_stamped: bool,
    /// Another send of a relayed stamp may succeed, so this one failing says nothing of it.
    is_relayed: bool,
    is_judged: bool,
    is_enqueued: bool,
    span: PublishSpan,
}

impl Publication {
    #[inline]
    pub(super) fn new(
        node: Node,
        stamp: Stamp,
        is_judged: bool,
        is_relayed: bool,
        span: PublishSpan,
    ) -> Self {
        let matters = is_judged || stamp.scope().is_some() || node.hears_notices();
        Self {
            node,
            stamp: matters.then_some(stamp),
            is_stamped: true,
            is_relayed,
            is_judged,
            is_enqueued: false,
            span,
        }
    }

    /// The client has the message, and will send it even if nobody waits for its confirm.
    #[inline]
    pub fn enqueued(mut self) -> Self {
        self.is_enqueued = true;
        self
    }

    /// The message went out, as far as the client can tell.
    #[inline]
    pub fn sent(self) {
        self.settle(true);
    }

    /// The message reached no one.
    pub fn failed(self) {
        self.settle(false);
    }

    /// [`sent`](Self::sent) or [`failed`](Self::failed).
    #[inline]
    pub fn settle(mut self, is_sent: bool) {
        self.is_enqueued = is_sent;
    }

    /// Takes our headers off a message that the broker finds too large, so that it can be sent
    /// as it would have been without them. False if they were off already.
    pub fn leave_off(&mut self, headers: &mut impl HeadersMut) -> bool {
        if !std::mem::take(&mut self.is_stamped) {
            return false;
        }
        for name in [HEADER, TRACEPARENT, TRACESTATE] {
            headers.remove(name);
        }
        self.node.lock().stats.stamps_left_off += 1;
        self.retract();
        true
    }

    /// Lets go of the message with no verdict either way.
    pub(super) fn abandon(mut self) {
        self.node.lock().stats.publishes_unjudged += u64::from(self.is_judged);
        (self.stamp, self.is_enqueued) = (None, true);
    }

    fn retract(&mut self) {
        if let Some(stamp) = self.stamp.take().filter(|_| !self.is_relayed) {
            self.node.lock().retract(&stamp);
            self.node.report_notice(&Notice::Unsent { stamp });
        }
    }
}

impl Drop for Publication {
    #[inline]
    fn drop(&mut self) {
        if !self.is_enqueued {
            self.span.fail();
            self.retract();
        } else if self.is_judged
            && let Some(stamp) = self.stamp.take()
        {
            let mut state = self.node.lock();
            let verdict = state.detector.sent(&Sighting(stamp));
            state.count(&verdict);
            drop(state);
            for finding in &verdict.findings {
                self.node.report_finding(finding, self.span.trace_parent());
            }
        }
    }
}
