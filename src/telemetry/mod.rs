//! Spans and metrics. `docs/telemetry.md` lists them.

#[cfg(not(feature = "telemetry"))]
mod disabled;
#[cfg(feature = "otlp")]
mod environment;
#[cfg(feature = "telemetry")]
mod export;
#[cfg(feature = "telemetry")]
mod findings;
#[cfg(feature = "telemetry")]
mod flood;
#[cfg(feature = "otlp")]
mod http;
mod inputs;
#[cfg(feature = "telemetry")]
mod metrics;
#[cfg(feature = "otlp")]
mod otlp;
#[cfg(feature = "telemetry")]
mod parent;
#[cfg(feature = "telemetry")]
mod pipelines;
#[cfg(feature = "telemetry")]
mod propagation;
#[cfg(feature = "telemetry")]
mod spans;

#[cfg(not(feature = "telemetry"))]
pub(crate) use self::disabled::{Carrier, Incoming, Parents, ProcessSpan, PublishSpan, Tracing};
pub(crate) use self::inputs::{Finder, Measured, Subject};
#[cfg(feature = "telemetry")]
pub use self::pipelines::{FlushError, Telemetry};
#[cfg(feature = "telemetry")]
pub(crate) use self::{
    parent::Incoming,
    pipelines::Tracing,
    spans::{Carrier, Parents, ProcessSpan, PublishSpan},
};
