//! The span that a new one continues, and its translation to and from OpenTelemetry's types.

use antecede_core::detect::{TraceIds, TraceParent};
use opentelemetry::trace::{SpanContext, SpanId, TraceContextExt, TraceFlags, TraceId, TraceState};
use opentelemetry::{Context, InstrumentationScope};

/// A message's trace state. It is rare and large, so it is boxed.
pub(crate) type Incoming = Option<Box<TraceState>>;

#[derive(Clone, Debug)]
pub(crate) struct Parent {
    pub(super) ids: TraceIds,
    pub(super) state: Incoming,
    pub(super) is_remote: bool,
    /// How many messages of its trace led to it.
    pub(super) depth: u8,
}

impl Parent {
    pub(super) fn of(span: &SpanContext, depth: u8) -> Option<Self> {
        let ids = TraceIds {
            trace: span.trace_id().to_bytes(),
            span: span.span_id().to_bytes(),
            flags: span.trace_flags().to_u8(),
        };
        let has_state = *span.trace_state() != TraceState::NONE;
        let state = has_state.then(|| Box::new(span.trace_state().clone()));
        span.is_valid().then_some(Self {
            ids,
            state,
            is_remote: span.is_remote(),
            depth,
        })
    }

    /// A span of another process.
    pub(super) fn remote(ids: TraceParent) -> Self {
        Self {
            ids: ids.into(),
            state: None,
            is_remote: true,
            depth: 0,
        }
    }

    pub(super) fn is_sampled(&self) -> bool {
        TraceParent::from(self.ids).is_sampled()
    }

    pub(super) fn span_context(&self) -> SpanContext {
        SpanContext::new(
            TraceId::from_bytes(self.ids.trace),
            SpanId::from_bytes(self.ids.span),
            TraceFlags::new(self.ids.flags),
            self.is_remote,
            self.state.as_deref().cloned().unwrap_or_default(),
        )
    }

    pub(super) fn context(&self) -> Context {
        Context::new().with_remote_span_context(self.span_context())
    }
}

/// Names this library as the source of spans and metrics.
pub(super) fn scope() -> InstrumentationScope {
    InstrumentationScope::builder("antecede")
        .with_version(env!("CARGO_PKG_VERSION"))
        .build()
}
