use std::time::Duration;

use super::{HEADER, TRACEPARENT};
use crate::detect::Verdict;
use crate::label::{self, MAX_KEY};
use crate::stamp::Pooled;
use crate::telemetry::Incoming;
use crate::{
    Causality, Event, EventId, EventKind, Finding, Headers, Node, Route, Sighting, Stamp, Status,
    TraceParent, wire,
};

/// The interceptor for incoming messages: one for each consumer. Clones are the same one.
#[derive(Clone, Debug)]
pub struct Subscription {
    node: Node,
    system: &'static str,
    traffic: usize,
    id: u64,
}

/// A message that is read but not yet merged, so that it can still be held back.
#[derive(Debug)]
pub struct Arrival {
    /// Only its receipt means anything unless the status is `Stamped`.
    pub(crate) seen: Sighting,
    pub(crate) status: Status,
    pub(crate) body_size: usize,
    pub(crate) partition: Option<i32>,
    pub(crate) is_temporary: bool,
    pub(crate) incoming: Incoming,
    pub(crate) held: Option<Duration>,
    pub(crate) missing: Vec<EventId>,
}

impl Arrival {
    /// Whether ordering held the message for a time, in which the broker may have taken it back.
    pub fn was_held(&self) -> bool {
        self.held.is_some()
    }

    /// The message's stamp, if it has one that reads.
    #[inline]
    pub fn stamp(&self) -> Option<&Stamp> {
        (self.status == Status::Stamped).then(|| self.seen.stamp())
    }
}

impl Subscription {
    /// `system` is the kind of broker, as OpenTelemetry's `messaging.system` names it.
    pub fn new(node: &Node, system: &'static str) -> Self {
        let mut state = node.lock();
        state.subscriptions += 1;
        Self {
            node: node.clone(),
            system,
            traffic: state.stats.traffic_index(system),
            id: state.subscriptions,
        }
    }

    /// The node that consumes.
    pub fn node(&self) -> &Node {
        &self.node
    }

    /// Merges and judges a message. Call it just as the application gets the message, with no
    /// `await` between, so that cancelling loses nothing.
    #[inline]
    pub fn deliver(&self, headers: &impl Headers, route: Route<'_>) -> Causality {
        self.hand_over(self.read(headers, route, || None))
    }

    /// The first half of [`deliver`](Self::deliver), which changes nothing in the node. `key`
    /// is the consumer's function, called for a stamped message whose publisher named no key.
    #[inline]
    pub fn read(
        &self,
        headers: &impl Headers,
        route: Route<'_>,
        key: impl FnOnce() -> Option<String>,
    ) -> Arrival {
        let mut pooled = Pooled::take();
        let contents = &mut *pooled;
        let status = match headers
            .get(HEADER)
            .map(|header| wire::decode(header, contents))
        {
            None => Status::Unstamped,
            Some(Ok(())) => Status::Stamped,
            Some(Err(cause)) => Status::Malformed(cause),
        };
        let trace = headers.get(TRACEPARENT).and_then(TraceParent::from_header);
        contents.receipt.reset(&route, trace);
        contents.receipt.lane ^= u128::from(self.id);
        if status == Status::Stamped
            && contents.key.get().is_none()
            && let Some(key) = self.node.shielded(key).flatten()
        {
            label::bounded(&key, MAX_KEY)
                .as_ref()
                .clone_into(contents.receipt.key.fill());
        }
        Arrival {
            incoming: self.node.0.tracing.incoming(trace, headers),
            seen: Sighting(Stamp(pooled)),
            status,
            body_size: route.body_size,
            partition: route.position.map(|(partition, _)| partition),
            is_temporary: route.temporary,
            held: None,
            missing: Vec::new(),
        }
    }

    /// The second half of [`deliver`](Self::deliver): the delivery becomes an event.
    #[inline]
    pub fn hand_over(&self, mut arrival: Arrival) -> Causality {
        let node = &self.node;
        let _turn = node.turn_if_watched();
        let now = node.now();
        arrival.seen.0.0.receipt.arrived = now;

        let mut state = node.lock();
        if let Some(Err(cause)) = arrival.stamp().map(|stamp| state.admit(stamp)) {
            arrival.status = Status::Malformed(cause);
        }
        let mut verdict = Verdict::default();
        if let Some(stamp) = arrival.stamp() {
            let news = state.is_news(stamp);
            verdict = state.detector.delivered(&arrival.seen, self.id, news);
            if !arrival.missing.is_empty() {
                verdict.findings.push(Finding::gap(
                    &arrival.seen,
                    std::mem::take(&mut arrival.missing),
                ));
            }
            state.count(&verdict);
        }
        let event = state.step(arrival.stamp(), now);
        state.stats.traffic[self.traffic].consumed += 1;
        match arrival.status {
            Status::Stamped => state.stats.stamped += 1,
            Status::Unstamped => state.stats.unstamped += 1,
            Status::Malformed(_) => state.stats.malformed += 1,
        }
        let own = node.stamp_if_watched(&mut state, now);
        node.unlock(state);

        if let Some(own) = &own {
            node.report_event(&Event {
                from: arrival.stamp(),
                status: Some(arrival.status),
                destination: Some(arrival.seen.destination()),
                key: arrival.stamp().and(arrival.seen.key()),
                trace: arrival.seen.trace(),
                findings: &verdict.findings,
                ..Event::new(EventKind::Deliver, own)
            });
        }
        let span = node
            .0
            .tracing
            .process(node, self.system, event, &mut arrival);
        for finding in &verdict.findings {
            node.report_finding(finding, span.trace_parent());
        }
        let seen = if arrival.status == Status::Stamped {
            Ok(arrival.seen)
        } else {
            Err(arrival.status)
        };
        Causality {
            seen,
            verdict,
            span,
        }
    }
}
