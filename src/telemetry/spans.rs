//! Publish and process spans, and the trace context between them.
//!
//! A span starts with a bare name, and gets the rest only once the sampler has kept it, so an
//! unsampled message builds no attributes.

use std::time::Duration;

use antecede_core::clock::EventId;
use antecede_core::detect::{Position, TraceParent};
use antecede_core::engine::Status;
use antecede_core::stamp::{Stamp, View};
use opentelemetry::baggage::BaggageExt;
use opentelemetry::trace::{
    Link, Span as _, SpanBuilder, SpanContext, SpanKind, Status as SpanStatus, TraceContextExt,
    Tracer,
};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::trace::Span;

use super::inputs::Subject;
use super::parent::{Incoming, Parent};
use super::pipelines::{Pipelines, Tracing};
use super::propagation;
use crate::headers::{HEADER, Headers, HeadersMut, trace_parent, unquoted};

/// After this many messages in a row, a conversation goes on in a new trace, linked to the old.
const MAX_DEPTH: u8 = 100;
const USUAL_ATTRIBUTES: usize = 12;

/// How many messages led to the current span. It travels in the context of a handler.
#[derive(Clone, Copy, Debug)]
struct Depth(u8);

struct Started {
    /// What the span's children continue.
    own: Option<Parent>,
    /// The span, if the sampler kept it.
    span: Option<Span>,
}

impl Pipelines {
    fn start(&self, mut builder: SpanBuilder, parent: Option<Parent>) -> Started {
        let depth = parent.as_ref().map_or(0, |parent| parent.depth);
        let span = match &parent {
            Some(unsampled) if self.follows_parent && !unsampled.is_sampled() => {
                return Started {
                    own: parent,
                    span: None,
                };
            }
            Some(parent) => {
                // The child of a kept span is nearly always kept.
                builder.attributes = parent
                    .is_sampled()
                    .then(|| Vec::with_capacity(USUAL_ATTRIBUTES));
                self.tracer.build_with_context(builder, &parent.context())
            }
            None => self.tracer.build_with_context(builder, &Context::new()),
        };
        let mut own = Parent::of(span.span_context()).map(|own| Parent { depth, ..own });
        if let Some((own, carried)) = own.as_mut().zip(parent.and_then(|it| it.carried)) {
            own.carry(carried.context.clone());
        }
        Started {
            own,
            span: span.is_recording().then_some(span),
        }
    }

    fn describe(&self, span: &mut Span, operation: &'static str, subject: &Subject<'_>) {
        let Subject {
            node,
            system,
            passage,
            stamp,
            key,
        } = *subject;
        span.set_attributes([
            KeyValue::new("messaging.system", system),
            KeyValue::new("messaging.operation.name", operation),
            KeyValue::new("messaging.operation.type", operation),
            KeyValue::new("messaging.message.body.size", passage.body_size as i64),
            KeyValue::new("antecede.node", node.clone()),
        ]);
        if passage.is_temporary {
            span.set_attribute(KeyValue::new("messaging.destination.temporary", true));
        } else {
            let destination = passage.destination();
            span.update_name([operation, " ", destination].concat());
            span.set_attribute(KeyValue::new(
                "messaging.destination.name",
                destination.to_owned(),
            ));
        }
        if let Some(Position { partition, offset }) = passage.position {
            span.set_attributes([
                KeyValue::new("messaging.destination.partition.id", partition.to_string()),
                KeyValue::new(format!("messaging.{system}.offset"), offset),
            ]);
        }
        if let Some(stamp) = stamp.filter(|stamp| self.shows_keys() || stamp.key().is_none()) {
            span.set_attribute(KeyValue::new("antecede.stamp", stamp.to_header()));
        }
        if let Some(key) = key().filter(|_| self.shows_keys()) {
            span.set_attribute(KeyValue::new("antecede.key", key.to_owned()));
        }
    }
}

impl Tracing {
    /// Starts a publish span, and writes its context into the headers.
    ///
    /// Its parent is the last delivery replied to, or else a context that is already on the
    /// message, or else the current span. The current span wins if it is in the same trace. The
    /// span links to the others.
    pub(crate) fn publish(
        &self,
        replied_to: &Parents,
        headers: &mut impl HeadersMut,
    ) -> PublishSpan {
        let Some(pipelines) = self.pipelines() else {
            return PublishSpan::default();
        };
        let link = |other: &Parent| Link::with_context(other.span_context());
        let mut links: Vec<_> = replied_to.earlier.iter().map(link).collect();
        let (current, mut baggage) = ambient();
        let named = replied_to.last.clone().or_else(|| stored_parent(headers));
        let mut parent = match (named, current) {
            (Some(named), Some(current)) if current.ids.trace == named.ids.trace => Some(Parent {
                depth: named.depth.max(current.depth),
                carried: named.carried.or(current.carried),
                ..current
            }),
            (Some(named), Some(current)) => {
                // The current baggage is that of another request.
                baggage = None;
                links.push(link(&current));
                Some(named)
            }
            (named, current) => named.or(current),
        };
        if let Some(last) = parent.take_if(|parent| parent.depth >= MAX_DEPTH) {
            links.push(link(&last));
            baggage = baggage.or_else(|| Some(last.carried?.context.clone()));
        }
        let mut builder = SpanBuilder::from_name("send").with_kind(SpanKind::Producer);
        builder.links = (!links.is_empty()).then_some(links);
        let Started { mut own, span } = pipelines.start(builder, parent);
        if let Some((own, baggage)) = own.as_mut().zip(baggage) {
            own.carry(baggage);
        }
        let injected = own.as_ref().map(|own| propagation::inject(own, headers));
        PublishSpan {
            own,
            span: span.map(Box::new),
            injected: injected.unwrap_or_default(),
        }
    }

    pub(crate) fn describe_publish(&self, span: &mut PublishSpan, subject: &Subject<'_>) {
        if let (Some(span), Some(pipelines)) = (&mut span.span, self.pipelines()) {
            pipelines.describe(span, "send", subject);
        }
    }

    /// The span that published a message, and what travels with it.
    #[inline]
    pub(crate) fn extract(&self, headers: &impl Headers) -> (Option<TraceParent>, Incoming) {
        match self.pipelines() {
            Some(_) => propagation::extract(headers),
            None => (trace_parent(headers), None),
        }
    }

    /// Starts a process span as a child of the publish span, whatever span is current. A parent is
    /// what Jaeger's service graph follows, and nothing then leaks between messages.
    pub(crate) fn process(
        &self,
        subject: &Subject<'_>,
        carried: Incoming,
        event: EventId,
        status: Status,
        held: Option<Duration>,
    ) -> ProcessSpan {
        let Some(pipelines) = self.pipelines() else {
            return ProcessSpan::default();
        };
        if let Some(held) = held {
            pipelines.metrics.record_hold(held);
        }
        let depth = depth_after(subject.stamp);
        let parent = subject.passage.trace.map(|ids| Parent {
            carried: carried.clone(),
            depth,
            ..Parent::remote(ids)
        });
        let builder = SpanBuilder::from_name("process").with_kind(SpanKind::Consumer);
        let Started { mut own, span } = pipelines.start(builder, parent);
        // Baggage can come without a span.
        if let Some((own, carried)) = own.as_mut().zip(carried) {
            own.carry(carried.context.clone());
        }
        let recording = span.map(|mut span| {
            pipelines.describe(&mut span, "process", subject);
            span.set_attribute(KeyValue::new("antecede.event", event.to_string()));
            if status != Status::Stamped {
                span.set_attribute(KeyValue::new("antecede.status", status.as_str()));
            }
            if let Status::Malformed(cause) = status {
                span.set_attribute(KeyValue::new("antecede.status.cause", cause.to_string()));
            }
            if let Some(held) = held {
                span.set_attribute(KeyValue::new("antecede.held_ms", held.as_secs_f64() * 1e3));
            }
            own.as_ref()
                .map(Parent::base)
                .unwrap_or_default()
                .with_span(span)
        });
        ProcessSpan { own, recording }
    }
}

/// The process spans of the deliveries that a publish replies to.
#[derive(Clone, Debug, Default)]
pub(crate) struct Parents {
    last: Option<Parent>,
    earlier: Vec<Parent>,
}

impl Parents {
    pub(crate) fn add(&mut self, delivery: &ProcessSpan) {
        if let Some(parent) = &delivery.own {
            self.earlier.extend(self.last.replace(parent.clone()));
        }
    }
}

/// The context that the application has put on a message, or copied with its headers.
fn stored_parent(headers: &impl Headers) -> Option<Parent> {
    let (ids, carried) = propagation::extract(headers);
    let parent = Parent::remote(ids?);
    let copied = unquoted(headers, HEADER).and_then(|it| Stamp::from_header(it).ok());
    Some(Parent {
        carried,
        depth: copied.map_or(0, |stamp| depth_after(Some(&stamp))),
        ..parent
    })
}

/// The current span, and the current context if it has baggage.
fn ambient() -> (Option<Parent>, Option<Context>) {
    Context::map_current(|cx| {
        let span = cx.has_active_span().then(|| cx.span());
        let parent = span.and_then(|span| Parent::of(span.span_context()));
        let depth = cx.get::<Depth>().map_or(0, |depth| depth.0);
        // Without its span, which must not be kept open.
        let without_span = || cx.with_remote_span_context(SpanContext::NONE);
        (
            parent.map(|parent| Parent { depth, ..parent }),
            (!cx.baggage().is_empty()).then(without_span),
        )
    })
}

/// The depth of whatever a message causes.
fn depth_after(message: Option<&Stamp>) -> u8 {
    message
        .map_or(0, |stamp| View::from(stamp).trace_depth())
        .saturating_add(1)
}

/// Ends when dropped.
#[derive(Debug, Default)]
pub(crate) struct PublishSpan {
    own: Option<Parent>,
    span: Option<Box<Span>>,
    /// The headers that a propagator added.
    injected: Vec<&'static str>,
}

impl PublishSpan {
    pub(crate) fn trace_parent(&self) -> Option<TraceParent> {
        self.own.as_ref().map(|own| own.ids.into())
    }

    pub(crate) fn depth(&self) -> u8 {
        self.own.as_ref().map_or(0, |own| own.depth)
    }

    pub(crate) fn injected(&self) -> &[&'static str] {
        &self.injected
    }

    /// The client's error is left out: it can quote a payload or an address.
    pub(crate) fn fail(&mut self) {
        if let Some(span) = &mut self.span {
            span.set_attribute(KeyValue::new("error.type", "not_sent"));
            span.set_status(SpanStatus::error("the message was not sent"));
        }
    }

    /// The span itself, if it is kept, for the caller to end.
    pub(crate) fn take_recording(&mut self) -> Option<Box<Span>> {
        self.span.take()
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
        self.own.as_ref().map(|own| own.ids.into())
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

/// The OpenTelemetry context that a handler runs in. It carries a value along, so that whatever
/// passes the context on also passes the handler.
#[derive(Debug)]
pub(crate) struct Carrier(Context);

impl Carrier {
    /// Where the node has no telemetry, the application's own context stays as it is.
    pub(crate) fn new<T: Send + Sync + 'static>(span: &ProcessSpan, value: T) -> Self {
        Self(
            if span.own.is_some() {
                span.context()
            } else {
                Context::current()
            }
            .with_value(value),
        )
    }

    pub(crate) fn current() -> Self {
        Self(Context::current())
    }

    pub(crate) fn current_value<T: Clone + 'static>() -> Option<T> {
        Context::map_current(|cx| cx.get::<T>().cloned())
    }

    pub(crate) fn within<T>(&self, work: impl FnOnce() -> T) -> T {
        let _attached = self.0.clone().attach();
        work()
    }
}
