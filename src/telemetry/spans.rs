//! Publish and process spans, and the trace context between them.
//!
//! A span starts with a bare name, and gets the rest only once the sampler has kept it, so an
//! unsampled message builds no attributes.

use opentelemetry::trace::{
    Link, Span as _, SpanBuilder, SpanContext, SpanId, SpanKind, Status as SpanStatus,
    TraceContextExt, TraceFlags, TraceId, TraceState, Tracer,
};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::trace::Span;

use super::{Pipelines, Tracing};
use crate::intercept::{TRACEPARENT, TRACESTATE};
use crate::{Arrival, EventId, Headers, HeadersMut, Node, Route, Stamp, Status, TraceParent};

/// After this many messages in a row, a conversation goes on in a new trace, linked to the old.
const MAX_DEPTH: u8 = 100;
const USUAL_ATTRIBUTES: usize = 12;

/// How many messages led to the current span; travels in the context of a handler.
#[derive(Clone, Copy, Debug)]
struct Depth(u8);

/// Trace state is rare and large, so it is boxed.
pub(crate) type Incoming = Option<Box<TraceState>>;

/// A span that a publish continues.
#[derive(Clone, Debug)]
pub(crate) struct Parent {
    ids: TraceParent,
    state: Incoming,
    is_remote: bool,
    depth: u8,
}

impl Parent {
    #[inline]
    fn of(span: &SpanContext, depth: u8) -> Option<Self> {
        let ids = TraceParent {
            trace: span.trace_id().to_bytes(),
            span: span.span_id().to_bytes(),
            flags: span.trace_flags().to_u8(),
        };
        let state =
            (*span.trace_state() != TraceState::NONE).then(|| Box::new(span.trace_state().clone()));
        span.is_valid().then_some(Self {
            ids,
            state,
            is_remote: span.is_remote(),
            depth,
        })
    }

    fn span_context(&self) -> SpanContext {
        span_context(
            self.ids,
            self.is_remote,
            self.state.as_deref().cloned().unwrap_or_default(),
        )
    }

    fn context(&self) -> Context {
        Context::new().with_remote_span_context(self.span_context())
    }
}

pub(super) fn span_context(ids: TraceParent, is_remote: bool, state: TraceState) -> SpanContext {
    SpanContext::new(
        TraceId::from_bytes(ids.trace),
        SpanId::from_bytes(ids.span),
        TraceFlags::new(ids.flags),
        is_remote,
        state,
    )
}

impl Pipelines {
    /// Starts a span under `parent`. Returns what its children continue, and the span if it is kept.
    #[inline]
    fn start(
        &self,
        mut builder: SpanBuilder,
        parent: Option<Parent>,
    ) -> (Option<Parent>, Option<Span>) {
        let depth = parent.as_ref().map_or(0, |parent| parent.depth);
        let span = match parent {
            Some(parent) if self.follows_parent && !parent.ids.is_sampled() => {
                return (Some(parent), None);
            }
            Some(parent) => {
                // The child of a kept span is nearly always kept.
                builder.attributes = parent
                    .ids
                    .is_sampled()
                    .then(|| Vec::with_capacity(USUAL_ATTRIBUTES));
                self.tracer.build_with_context(builder, &parent.context())
            }
            None => self.tracer.build_with_context(builder, &Context::new()),
        };
        (
            Parent::of(span.span_context(), depth),
            span.is_recording().then_some(span),
        )
    }

    fn describe(
        &self,
        span: &mut Span,
        node: &Node,
        system: &'static str,
        operation: &'static str,
        route: &Route<'_>,
        stamp: Option<&Stamp>,
    ) {
        span.set_attributes([
            KeyValue::new("messaging.system", system),
            KeyValue::new("messaging.operation.name", operation),
            KeyValue::new("messaging.operation.type", operation),
            KeyValue::new("messaging.message.body.size", route.body_size as i64),
            KeyValue::new("antecede.node", node.0.name.clone()),
        ]);
        if route.temporary {
            span.set_attribute(KeyValue::new("messaging.destination.temporary", true));
        } else {
            span.update_name([operation, " ", route.destination].concat());
            span.set_attribute(KeyValue::new(
                "messaging.destination.name",
                route.destination.to_owned(),
            ));
        }
        if let Some((partition, offset)) = route.position {
            span.set_attribute(KeyValue::new(
                "messaging.destination.partition.id",
                partition.to_string(),
            ));
            span.set_attribute(KeyValue::new(format!("messaging.{system}.offset"), offset));
        }
        if let Some(stamp) = stamp.filter(|stamp| stamp.key().is_none() || self.shows_keys()) {
            span.set_attribute(KeyValue::new("antecede.stamp", stamp.to_header()));
        }
    }

    fn describe_key(&self, span: &mut Span, key: Option<&str>) {
        if let Some(key) = key.filter(|_| self.shows_keys()) {
            span.set_attribute(KeyValue::new("antecede.key", key.to_owned()));
        }
    }
}

impl Tracing {
    /// Starts a publish span. Its parent is the delivery replied to, unless the current span is
    /// deeper in that same trace; else the current span; else a context already on the message.
    #[inline]
    pub(crate) fn publish(
        &self,
        replied_to: Option<&Parent>,
        headers: &impl Headers,
    ) -> PublishSpan {
        let Some(pipelines) = self.pipelines() else {
            return PublishSpan::default();
        };
        let current = Context::map_current(|cx| {
            cx.has_active_span().then(|| {
                Parent::of(
                    cx.span().span_context(),
                    cx.get::<Depth>().map_or(0, |depth| depth.0),
                )
            })?
        });
        let mut parent = match (replied_to, current) {
            (Some(delivery), Some(current)) if current.ids.trace == delivery.ids.trace => {
                Some(Parent {
                    depth: delivery.depth,
                    ..current
                })
            }
            (Some(delivery), _) => Some(delivery.clone()),
            (None, Some(current)) => Some(current),
            (None, None) => headers
                .get(TRACEPARENT)
                .and_then(TraceParent::from_header)
                .map(|ids| {
                    let copied = headers
                        .get(crate::transport::HEADER)
                        .and_then(|header| Stamp::from_header(header).ok());
                    let depth = copied.map_or(0, |stamp| stamp.0.trace_depth.saturating_add(1));
                    Parent {
                        ids,
                        state: self.incoming(Some(ids), headers),
                        is_remote: true,
                        depth,
                    }
                }),
        };
        let mut builder = SpanBuilder::from_name("send").with_kind(SpanKind::Producer);
        if let Some(last) = parent.take_if(|parent| parent.depth >= MAX_DEPTH) {
            builder = builder.with_links(vec![Link::with_context(last.span_context())]);
        }
        let (own, span) = pipelines.start(builder, parent);
        PublishSpan {
            own,
            span: span.map(Box::new),
        }
    }

    #[inline]
    pub(crate) fn incoming(&self, trace: Option<TraceParent>, headers: &impl Headers) -> Incoming {
        self.pipelines().and(trace)?;
        str::from_utf8(headers.get(TRACESTATE)?)
            .ok()?
            .parse()
            .ok()
            .map(Box::new)
    }

    /// Starts a process span as a child of the publish span, whatever span is current: a parent
    /// is what Jaeger's service graph follows, and nothing then leaks between messages.
    #[inline]
    pub(crate) fn process(
        &self,
        node: &Node,
        system: &'static str,
        event: EventId,
        arrival: &mut Arrival,
    ) -> ProcessSpan {
        let Some(pipelines) = self.pipelines() else {
            return ProcessSpan::default();
        };
        if let Some(held) = arrival.held {
            pipelines.metrics.record_hold(held);
        }
        let depth = arrival
            .stamp()
            .map_or(0, |stamp| stamp.0.trace_depth)
            .saturating_add(1);
        let parent = arrival.seen.trace().map(|ids| Parent {
            ids,
            state: arrival.incoming.take(),
            is_remote: true,
            depth,
        });
        let (own, span) = pipelines.start(
            SpanBuilder::from_name("process").with_kind(SpanKind::Consumer),
            parent,
        );
        let recording = span.map(|mut span| {
            let mut route = Route::new(arrival.seen.destination())
                .temporary(arrival.is_temporary)
                .body_size(arrival.body_size);
            route.position = arrival.partition.zip(arrival.seen.receipt().offset);
            pipelines.describe(&mut span, node, system, "process", &route, arrival.stamp());
            pipelines.describe_key(&mut span, arrival.stamp().and(arrival.seen.key()));
            span.set_attribute(KeyValue::new("antecede.event", event.to_string()));
            if arrival.status != Status::Stamped {
                span.set_attribute(KeyValue::new("antecede.status", arrival.status.as_str()));
            }
            if let Status::Malformed(cause) = arrival.status {
                span.set_attribute(KeyValue::new("antecede.status.cause", cause.to_string()));
            }
            if let Some(held) = arrival.held {
                span.set_attribute(KeyValue::new("antecede.held_ms", held.as_secs_f64() * 1e3));
            }
            Context::new().with_span(span)
        });
        ProcessSpan { own, recording }
    }
}

/// Ends when dropped.
#[derive(Debug, Default)]
pub(crate) struct PublishSpan {
    own: Option<Parent>,
    span: Option<Box<Span>>,
}

impl PublishSpan {
    #[inline]
    pub(crate) fn trace_parent(&self) -> Option<TraceParent> {
        self.own.as_ref().map(|own| own.ids)
    }

    #[inline]
    pub(crate) fn depth(&self) -> u8 {
        self.own.as_ref().map_or(0, |own| own.depth)
    }

    #[inline]
    pub(crate) fn describe(
        &mut self,
        node: &Node,
        system: &'static str,
        route: &Route<'_>,
        stamp: &Stamp,
    ) {
        if let (Some(span), Some(pipelines)) = (&mut self.span, node.0.tracing.pipelines()) {
            pipelines.describe(span, node, system, "send", route, Some(stamp));
            pipelines.describe_key(span, stamp.key());
        }
    }

    #[inline]
    pub(crate) fn inject(&self, headers: &mut impl HeadersMut) {
        let Some(own) = &self.own else { return };
        headers.set(TRACEPARENT, own.ids.to_header());
        let state = own.state.as_ref().map(|state| state.header());
        match state.filter(|state| {
            !state.is_empty() && state.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        }) {
            Some(state) => headers.set(TRACESTATE, state),
            None => headers.remove(TRACESTATE),
        }
    }

    /// The client's error is left out: it can quote a payload or an address.
    pub(crate) fn fail(&mut self) {
        if let Some(span) = &mut self.span {
            span.set_attribute(KeyValue::new("error.type", "not_sent"));
            span.set_status(SpanStatus::error("the message was not sent"));
        }
    }
}

/// Ends when it and every context taken from it are dropped.
#[derive(Clone, Debug, Default)]
pub(crate) struct ProcessSpan {
    own: Option<Parent>,
    recording: Option<Context>,
}

impl ProcessSpan {
    pub(crate) fn trace_parent(&self) -> Option<TraceParent> {
        self.own.as_ref().map(|own| own.ids)
    }

    pub(crate) fn as_parent(&self) -> Option<Parent> {
        self.own.clone()
    }

    pub(crate) fn context(&self) -> Context {
        let Some(own) = &self.own else {
            return Context::new();
        };
        self.recording
            .clone()
            .unwrap_or_else(|| own.context())
            .with_value(Depth(own.depth))
    }
}
