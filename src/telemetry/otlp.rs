//! Set-up from the standard `OTEL_*` variables.

use std::env;
use std::sync::Arc;

use opentelemetry_otlp::{ExporterBuildError, MetricExporter, SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;

use super::findings::FindingSpans;
use super::pipelines::{Pipelines, Telemetry};
use crate::error::{ConfigError, ConfigErrorKind};

impl Telemetry {
    /// Exports over OTLP/HTTP, as the standard `OTEL_*` variables say; by default to
    /// `localhost:4318`, with every span sampled. `OTEL_SERVICE_NAME` overrides `service`.
    ///
    /// # Errors
    /// If a variable is malformed or asks for gRPC. A collector that is down is no error.
    pub fn otlp(service: &str) -> Result<Self, ConfigError> {
        Self::build(service, None)
    }

    /// As [`otlp`](Self::otlp), to the collector at a base URL such as `http://localhost:4318`.
    ///
    /// # Errors
    /// As for `otlp`, and if the URL is malformed.
    pub fn otlp_to(service: &str, url: &str) -> Result<Self, ConfigError> {
        if !url.starts_with("http://") && !url.starts_with("https://") {
            return Err(ConfigError::of(
                ConfigErrorKind::Telemetry,
                "an OTLP URL starts with http:// or https://",
            ));
        }
        Self::build(
            service,
            Some(url.trim_end_matches('/').trim_end_matches("/v1/traces")),
        )
    }

    fn build(service: &str, url: Option<&str>) -> Result<Self, ConfigError> {
        let is = |name: &str, value: &str| {
            env::var(name).is_ok_and(|set| set.eq_ignore_ascii_case(value))
        };
        for name in [
            "OTEL_EXPORTER_OTLP_PROTOCOL",
            "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL",
        ] {
            if is(name, "grpc") && url.is_none() {
                return Err(ConfigError::of(
                    ConfigErrorKind::Telemetry,
                    format!(
                        "{name} asks for gRPC; set it to http/protobuf, or pass a gRPC provider \
                     to `Telemetry::from_provider`"
                    ),
                ));
            }
        }
        let service = env::var("OTEL_SERVICE_NAME")
            .ok()
            .filter(|name| !name.is_empty())
            .unwrap_or(service.to_owned());
        let resource = Resource::builder().with_service_name(service).build();
        let exports = |signal: &str| {
            !is("OTEL_SDK_DISABLED", "true") && !is(&format!("OTEL_{signal}_EXPORTER"), "none")
        };
        let spans = || {
            at(SpanExporter::builder().with_http(), url, "traces")
                .build()
                .map_err(refusal)
        };

        let provider = SdkTracerProvider::builder().with_resource(resource.clone());
        let mut pipelines = if exports("TRACES") {
            Pipelines::new(
                provider.with_batch_exporter(spans()?).build(),
                FindingSpans::new(spans()?, resource.clone()),
            )
        } else {
            Pipelines::new(provider.build(), FindingSpans::silent())
        };
        pipelines.follows_parent =
            env::var("OTEL_TRACES_SAMPLER").map_or(true, |name| name.starts_with("parentbased_"));
        if exports("METRICS") {
            let exporter = at(MetricExporter::builder().with_http(), url, "metrics")
                .build()
                .map_err(refusal)?;
            pipelines.meter_provider = Some(
                SdkMeterProvider::builder()
                    .with_resource(resource)
                    .with_periodic_exporter(exporter)
                    .build(),
            );
        }
        let telemetry = Self(Arc::new(pipelines));
        Ok(match telemetry.0.meter_provider.clone() {
            Some(provider) => telemetry.with_metrics(&provider),
            None => telemetry,
        })
    }
}

fn at<B: WithExportConfig>(builder: B, url: Option<&str>, signal: &str) -> B {
    match url {
        Some(url) => builder.with_endpoint(format!("{url}/v1/{signal}")),
        None => builder,
    }
}

/// The exporter's own message can quote the URL, and with it a password.
fn refusal(_: ExporterBuildError) -> ConfigError {
    ConfigError::of(
        ConfigErrorKind::Telemetry,
        "the OTLP exporter could not be built; check its URL and the \
         OTEL_EXPORTER_OTLP_* variables",
    )
}
