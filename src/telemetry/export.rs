//! Finding out whether spans have reached the collector.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};

/// The SDK's batch processor stops waiting for a flush after this long, and has no setting for it.
const SDK_PATIENCE: Duration = Duration::from_secs(5);

/// Exports what is pending. It tries for as long as `is_wanted`.
pub(super) fn flush(
    provider: &SdkTracerProvider,
    is_wanted: impl Fn() -> bool,
) -> Result<(), String> {
    loop {
        let started = Instant::now();
        match provider.force_flush() {
            Err(_) if started.elapsed() >= SDK_PATIENCE && is_wanted() => {}
            result => return result.map_err(|error| error.to_string()),
        }
    }
}

/// Counts the spans of failed exports, which the batch processor would only log.
#[derive(Clone, Debug, Default)]
pub(super) struct Losses(Arc<AtomicUsize>);

impl Losses {
    pub(super) fn watch<E: SpanExporter>(&self, exporter: E) -> impl SpanExporter + use<E> {
        Watched {
            exporter,
            losses: self.clone(),
        }
    }

    /// An error if any were lost since the last call.
    pub(super) fn take(&self, kind: &str) -> Result<(), String> {
        match self.0.swap(0, Ordering::Relaxed) {
            0 => Ok(()),
            count => Err(format!("the collector did not take {count} {kind}(s)")),
        }
    }
}

#[derive(Debug)]
struct Watched<E> {
    exporter: E,
    losses: Losses,
}

impl<E: SpanExporter> SpanExporter for Watched<E> {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let count = batch.len();
        let result = self.exporter.export(batch).await;
        if result.is_err() {
            self.losses.0.fetch_add(count, Ordering::Relaxed);
        }
        result
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.exporter.shutdown_with_timeout(timeout)
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.exporter.force_flush()
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}
