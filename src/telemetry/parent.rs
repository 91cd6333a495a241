//! The span that a new one continues, and its translation to and from OpenTelemetry's types.

use std::sync::Arc;

use antecede_core::detect::{TraceIds, TraceParent};
use opentelemetry::trace::{SpanContext, SpanId, TraceContextExt, TraceFlags, TraceId, TraceState};
use opentelemetry::{Context, InstrumentationScope};

/// The flags that W3C defines, `sampled` and `random`. It asks that others be cleared.
const KNOWN_FLAGS: u8 = 0b11;

/// What a trace passes on besides its ids. It is rare and large.
#[derive(Debug)]
pub(crate) struct Carried {
    pub(super) state: TraceState,
    /// Holds baggage, and whatever else a propagator has read.
    pub(super) context: Context,
}

pub(crate) type Incoming = Option<Arc<Carried>>;

#[derive(Clone, Debug)]
pub(super) struct Parent {
    pub(super) ids: TraceIds,
    pub(super) carried: Incoming,
    pub(super) is_remote: bool,
    /// How many messages of its trace led to it.
    pub(super) depth: u8,
}

impl Parent {
    pub(super) fn of(span: &SpanContext) -> Option<Self> {
        let ids = TraceIds {
            trace: span.trace_id().to_bytes(),
            span: span.span_id().to_bytes(),
            flags: span.trace_flags().to_u8(),
        };
        let has_state = *span.trace_state() != TraceState::NONE;
        let carried = has_state.then(|| Carried {
            state: span.trace_state().clone(),
            context: Context::new(),
        });
        span.is_valid().then(|| Self {
            carried: carried.map(Arc::new),
            is_remote: span.is_remote(),
            ..Self::remote(ids.into())
        })
    }

    /// A span of another process.
    pub(super) fn remote(ids: TraceParent) -> Self {
        let mut ids = TraceIds::from(ids);
        ids.flags &= KNOWN_FLAGS;
        Self {
            ids,
            carried: None,
            is_remote: true,
            depth: 0,
        }
    }

    /// Passes on the baggage of this context from here.
    pub(super) fn carry(&mut self, context: Context) {
        let state = self.state();
        self.carried = Some(Arc::new(Carried { state, context }));
    }

    fn state(&self) -> TraceState {
        let carried = self.carried.as_ref();
        carried.map(|it| it.state.clone()).unwrap_or_default()
    }

    /// What it carries, for a span to be put in.
    pub(super) fn base(&self) -> Context {
        let carried = self.carried.as_ref();
        carried.map(|it| it.context.clone()).unwrap_or_default()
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
            self.state(),
        )
    }

    pub(super) fn context(&self) -> Context {
        self.base().with_remote_span_context(self.span_context())
    }
}

/// Names this library as the source of spans and metrics.
pub(super) fn scope() -> InstrumentationScope {
    InstrumentationScope::builder("antecede")
        .with_version(env!("CARGO_PKG_VERSION"))
        .build()
}
