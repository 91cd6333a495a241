//! The providers that spans and metrics go to.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak, mpsc};
use std::time::{Duration, Instant};

use antecede_core::clock::NodeId;
use antecede_core::detect::{Finding, TraceParent};
use antecede_core::engine::Notice;
use opentelemetry::metrics::MeterProvider;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, SpanExporter};

use super::export::{self, Losses};
use super::findings::FindingSpans;
use super::inputs::{Finder, Measured};
use super::metrics::Metrics;
use super::parent::scope;

/// Where the spans and metrics of one or more nodes go. Clones are the same one.
///
/// Publish and process spans follow the application's sampler. Findings take a pipeline of their
/// own, so they arrive at any sampling rate and no burst of other spans displaces them.
#[derive(Clone, Debug)]
pub struct Telemetry(pub(super) Arc<Pipelines>);

#[derive(Debug)]
pub(super) struct Pipelines {
    provider: SdkTracerProvider,
    pub(super) tracer: SdkTracer,
    /// Known to drop the children of unsampled spans, so it need not be asked about them.
    pub(super) follows_parent: bool,
    /// False if OpenTelemetry is disabled. Trace headers then pass as the application set them.
    pub(super) is_enabled: bool,
    /// Of the provider's spans, where it was made here.
    pub(super) losses: Losses,
    findings: FindingSpans,
    pub(super) metrics: Metrics,
    /// Kept only where it was made here.
    pub(super) meter_provider: Option<SdkMeterProvider>,
    hides_keys: AtomicBool,
}

/// Spans could not be delivered in time.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("spans were not delivered: {0}")]
pub struct FlushError(String);

impl Telemetry {
    /// Uses the application's provider for publish and process spans.
    ///
    /// A provider cannot be told to keep one span against its sampler, so findings need an
    /// exporter of their own: give a second one to the same backend, and the provider's resource.
    pub fn from_provider(
        provider: &SdkTracerProvider,
        findings: impl SpanExporter + 'static,
        resource: Resource,
    ) -> Self {
        Self(Arc::new(Pipelines::new(
            provider.clone(),
            FindingSpans::new(findings, resource),
        )))
    }

    /// Reports metrics through the application's meter provider.
    #[must_use]
    pub fn with_metrics(self, provider: &impl MeterProvider) -> Self {
        self.0
            .metrics
            .report_to(&provider.meter_with_scope(scope()));
        self
    }

    /// Keeps keys out of spans, and with them the stamps that hold a key.
    #[must_use]
    pub fn hide_keys(self) -> Self {
        self.0.hides_keys.store(true, Ordering::Relaxed);
        self
    }

    /// The provider of publish and process spans, for the application's own spans to share.
    pub fn tracer_provider(&self) -> &SdkTracerProvider {
        &self.0.provider
    }

    /// Exports what is pending, and blocks for at most `deadline`. Call it before the process
    /// exits. It works on any runtime, or none.
    ///
    /// # Errors
    /// If the time ran out, this export failed, or a finding was lost since the last flush.
    /// Metrics are sent too, but a backend that takes none, as Jaeger, is no error.
    pub fn flush(&self, deadline: Duration) -> Result<(), FlushError> {
        let (pipelines, started) = (self.0.clone(), Instant::now());
        let (report, outcome) = mpsc::channel();
        // The SDK's flush has no deadline to set.
        let flush = move || {
            let is_wanted = || started.elapsed() < deadline;
            // Ordinary spans that were lost earlier are no failure of this flush.
            let _ = pipelines.losses.take("span");
            let findings = pipelines.findings.flush(is_wanted);
            let spans = export::flush(&pipelines.provider, is_wanted);
            let spans = pipelines.losses.take("span").and(spans);
            let _ = report.send(findings.and(spans));
            let _ = pipelines
                .meter_provider
                .as_ref()
                .map(SdkMeterProvider::force_flush);
        };
        std::thread::Builder::new()
            .spawn(flush)
            .map_err(|error| FlushError(error.to_string()))?;
        let spans = outcome
            .recv_timeout(deadline)
            .unwrap_or_else(|_| Err(format!("no answer within {deadline:?}")));
        if spans.is_ok() {
            // Returns when the thread ends, having sent the metrics.
            let _ = outcome.recv_timeout(deadline.saturating_sub(started.elapsed()));
        }
        spans.map_err(FlushError)
    }
}

impl Pipelines {
    pub(super) fn new(provider: SdkTracerProvider, findings: FindingSpans) -> Self {
        Self {
            tracer: provider.tracer_with_scope(scope()),
            provider,
            follows_parent: false,
            is_enabled: true,
            losses: Losses::default(),
            metrics: Metrics::new(findings.left_out()),
            findings,
            meter_provider: None,
            hides_keys: AtomicBool::new(false),
        }
    }

    pub(super) fn shows_keys(&self) -> bool {
        !self.hides_keys.load(Ordering::Relaxed)
    }
}

/// A node's telemetry, if it has any.
#[derive(Debug, Default)]
pub(crate) struct Tracing(Option<Telemetry>);

impl Tracing {
    pub(crate) fn new(telemetry: Telemetry) -> Self {
        Self(Some(telemetry).filter(|it| it.0.is_enabled))
    }

    pub(crate) fn is_on(&self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn register(&self, id: NodeId, node: Weak<dyn Measured>) {
        if let Some(pipelines) = self.pipelines() {
            pipelines.metrics.register(id, node);
        }
    }

    pub(crate) fn retire(&self, id: NodeId, node: &dyn Measured) {
        if let Some(pipelines) = self.pipelines() {
            pipelines.metrics.retire(id, &node.stats());
        }
    }

    pub(crate) fn finding(
        &self,
        node: &Finder<'_>,
        finding: &Finding,
        within: Option<TraceParent>,
    ) {
        if let Some(pipelines) = self.pipelines().filter(|_| !finding.is_echo()) {
            pipelines
                .findings
                .finding(node, finding, within, pipelines.shows_keys());
        }
    }

    pub(crate) fn notice(&self, node: &str, notice: &Notice) {
        if let Some(pipelines) = self.pipelines() {
            pipelines.findings.notice(node, notice);
        }
    }

    pub(super) fn pipelines(&self) -> Option<&Pipelines> {
        self.0.as_ref().map(|telemetry| &*telemetry.0)
    }
}
