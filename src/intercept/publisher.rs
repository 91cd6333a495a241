use std::sync::Arc;

use super::{HEADER, TRACEPARENT, TRACESTATE};
use crate::stamp::Pooled;
use crate::telemetry::Parent;
use crate::{Basis, Event, EventKind, HeadersMut, Node, Publication, Route, Stamp, TraceParent};

/// The interceptor for outgoing messages. Applications meet it through [`Stamping`](crate::Stamping).
#[derive(Clone, Debug)]
pub struct Publisher {
    node: Node,
    pub(super) system: &'static str,
    traffic: usize,
    pub(super) intent: Intent,
}

/// What the application has said of the messages to come.
#[derive(Clone, Debug, Default)]
pub(super) struct Intent {
    pub(super) key: Option<Arc<str>>,
    pub(super) scope: Option<Arc<str>>,
    basis: Option<Arc<Basis>>,
    /// The deliveries replied to. They join the basis only if there turns out to be a key.
    pub(super) causes: Vec<Stamp>,
    pub(super) parent: Option<Parent>,
    pub(super) relayed: Option<Stamp>,
}

impl Intent {
    pub(super) fn add_basis(&mut self, mut basis: Basis) {
        if let Some(earlier) = &self.basis {
            basis.join(earlier);
        }
        self.basis = Some(Arc::new(basis));
    }
}

impl Publisher {
    /// `system` is the kind of broker, as OpenTelemetry's `messaging.system` names it.
    pub fn new(node: &Node, system: &'static str) -> Self {
        let traffic = node.lock().stats.traffic_index(system);
        Self {
            node: node.clone(),
            system,
            traffic,
            intent: Intent::default(),
        }
    }

    /// The node that publishes.
    pub fn node(&self) -> &Node {
        &self.node
    }

    /// Stamps a message and calls `enqueue`, so that tasks which share the node reach the client
    /// in counter order. `enqueue` must not wait.
    #[inline]
    pub fn send<H: HeadersMut, T>(
        &self,
        mut headers: H,
        route: Route<'_>,
        enqueue: impl FnOnce(H, Publication) -> T,
    ) -> T {
        let _turn = self.node.turn();
        let publication = self.prepare(&mut headers, route);
        enqueue(headers, publication)
    }

    /// Stamps a message, for a client whose order is kept by a [`Gate`](crate::transport::Gate).
    ///
    /// Any stamp copied from another message is replaced. Where the message would not fit, the
    /// trace context is left off, and then the stamp.
    #[inline]
    pub fn prepare(&self, headers: &mut impl HeadersMut, route: Route<'_>) -> Publication {
        let mut span = self
            .node
            .0
            .tracing
            .publish(self.intent.parent.as_ref(), headers);
        let trace = span.trace_parent();
        let mut contents = match &self.intent.relayed {
            Some(stamp) => stamp.0.clone(),
            None => self.draft(span.depth()),
        };
        contents.receipt.reset(&route, trace);
        let (stamp, is_judged) = self.commit(contents, Some(route.destination), trace);
        span.describe(&self.node, self.system, &route, &stamp);
        span.inject(headers);
        headers.set(HEADER, stamp.to_header());

        let mut publication = Publication::new(
            self.node.clone(),
            stamp,
            is_judged,
            self.intent.relayed.is_some(),
            span,
        );
        if !headers.fits() {
            headers.remove(TRACEPARENT);
            headers.remove(TRACESTATE);
            if !headers.fits() {
                publication.leave_off(headers);
            }
        }
        publication
    }

    pub(super) fn stamp_only(&self) -> Stamp {
        match &self.intent.relayed {
            Some(stamp) => stamp.clone(),
            None => self.commit(self.draft(0), None, None).0,
        }
    }

    /// All of a stamp that needs no lock.
    #[inline]
    fn draft(&self, trace_depth: u8) -> Pooled {
        let mut contents = self.node.blank_stamp();
        let (draft, intent) = (&mut *contents, &self.intent);
        draft.trace_depth = trace_depth;
        if let Some(key) = &intent.key {
            (**key).clone_into(draft.key.fill());
            if intent.basis.is_some() || !intent.causes.is_empty() {
                let clock = draft.basis.fill();
                clock.copy_from(&intent.basis.as_deref().unwrap_or(&Basis::default()).0);
                intent
                    .causes
                    .iter()
                    .for_each(|cause| Basis::extend_clock(clock, cause));
            }
        }
        contents
    }

    /// Makes the publish an event. Also says whether detection has any use for it.
    #[inline]
    fn commit(
        &self,
        mut contents: Pooled,
        destination: Option<&str>,
        trace: Option<TraceParent>,
    ) -> (Stamp, bool) {
        let (node, is_new) = (&self.node, self.intent.relayed.is_none());
        let _turn = node.turn_if_watched();
        let now = node.now();
        let draft = &mut *contents;
        draft.receipt.arrived = now;

        let mut state = node.lock();
        if is_new {
            state.step(None, now);
            state.issue(draft, self.intent.scope.as_deref(), now);
        }
        state.stats.traffic[self.traffic].sent += u64::from(destination.is_some());
        // Messages without a key can only race with deliveries.
        let is_judged =
            draft.key.get().is_some() || state.subscriptions > 0 && draft.receipt.place.is_some();
        node.unlock(state);

        let stamp = Stamp(contents);
        if is_new && node.is_watched() {
            node.report_event(&Event {
                destination,
                trace,
                ..Event::new(EventKind::Publish, &stamp)
            });
        }
        (stamp, is_judged)
    }
}
