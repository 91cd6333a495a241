//! Set-up from the standard `OTEL_*` variables.

use std::sync::Arc;

use opentelemetry_otlp::{
    ExporterBuildError, MetricExporter, Protocol, SpanExporter, WithExportConfig, WithHttpConfig,
};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::{Sampler, SdkTracerProvider};

use super::environment::{self, Variable};
use super::export::Losses;
use super::findings::FindingSpans;
use super::http::Client;
use super::pipelines::{Pipelines, Telemetry};
use crate::error::{ConfigError, ConfigErrorKind};

impl Telemetry {
    /// Exports over OTLP, by HTTP or HTTPS, as the standard `OTEL_*` variables say; by default to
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
        if Variable::get("OTEL_SDK_DISABLED").is_some_and(|it| it.is("true")) {
            let provider = SdkTracerProvider::builder().with_sampler(Sampler::AlwaysOff);
            let mut pipelines = Pipelines::new(provider.build(), FindingSpans::silent());
            pipelines.is_enabled = false;
            return Ok(Self(Arc::new(pipelines)));
        }
        let service = Variable::get("OTEL_SERVICE_NAME").map_or(service.to_owned(), |it| it.value);
        let resource = Resource::builder().with_service_name(service).build();
        let mut pipelines = span_pipelines(&resource, url)?;
        let meters = meter_provider(resource, url)?;
        pipelines.meter_provider = meters.clone();
        let telemetry = Self(Arc::new(pipelines));
        Ok(match meters {
            Some(provider) => telemetry.with_metrics(&provider),
            None => telemetry,
        })
    }
}

fn span_pipelines(resource: &Resource, url: Option<&str>) -> Result<Pipelines, ConfigError> {
    const SIGNAL: &str = "TRACES";
    let sampler = environment::sampler()?;
    let follows_parent = matches!(sampler, Sampler::ParentBased(_));
    let provider = SdkTracerProvider::builder()
        .with_resource(resource.clone())
        .with_sampler(sampler);
    let mut pipelines = if is_exported(SIGNAL) {
        if let Some(variable) = asks_for_grpc(SIGNAL, url) {
            return Err(variable.refusal(
                "asks for gRPC; set it to http/protobuf, or pass a gRPC provider to \
                 `Telemetry::from_provider`",
            ));
        }
        let exporter = || {
            let builder = SpanExporter::builder().with_http();
            let builder = set_up(builder, client(SIGNAL)?, SIGNAL, url);
            builder.build().map_err(refusal)
        };
        let losses = Losses::default();
        let provider = provider.with_batch_exporter(losses.watch(exporter()?));
        let findings = FindingSpans::new(exporter()?, resource.clone());
        let mut pipelines = Pipelines::new(provider.build(), findings);
        pipelines.losses = losses;
        pipelines
    } else {
        Pipelines::new(provider.build(), FindingSpans::silent())
    };
    pipelines.follows_parent = follows_parent;
    Ok(pipelines)
}

fn meter_provider(
    resource: Resource,
    url: Option<&str>,
) -> Result<Option<SdkMeterProvider>, ConfigError> {
    const SIGNAL: &str = "METRICS";
    if !is_exported(SIGNAL) {
        return Ok(None);
    }
    if let Some(variable) = asks_for_grpc(SIGNAL, url) {
        let problem = variable.refusal("asks for gRPC, so no metrics are exported");
        tracing::warn!(target: "antecede", "{problem}");
        return Ok(None);
    }
    let builder = MetricExporter::builder().with_http();
    let builder = set_up(builder, client(SIGNAL)?.while_wanted(), SIGNAL, url);
    let provider = SdkMeterProvider::builder()
        .with_resource(resource)
        .with_periodic_exporter(builder.build().map_err(refusal)?);
    Ok(Some(provider.build()))
}

fn is_exported(signal: &str) -> bool {
    Variable::get(format!("OTEL_{signal}_EXPORTER")).is_none_or(|it| !it.is("none"))
}

/// A URL that the caller gives is one for HTTP, whatever the variables say.
fn asks_for_grpc(signal: &str, url: Option<&str>) -> Option<Variable> {
    Variable::of_exporter(signal, "PROTOCOL").filter(|it| it.is("grpc") && url.is_none())
}

fn client(signal: &str) -> Result<Client, ConfigError> {
    Ok(Client::new(
        environment::timeout(signal)?,
        environment::roots(signal)?,
    ))
}

fn set_up<B: WithExportConfig + WithHttpConfig>(
    builder: B,
    client: Client,
    signal: &str,
    url: Option<&str>,
) -> B {
    let builder = builder
        .with_protocol(Protocol::HttpBinary)
        .with_http_client(client);
    match url {
        Some(url) => builder.with_endpoint(format!("{url}/v1/{}", signal.to_lowercase())),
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
