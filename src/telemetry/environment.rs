//! The standard `OTEL_*` variables that the SDK does not read, or reads without complaint.

use std::time::Duration;

use opentelemetry_sdk::trace::Sampler;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::error::{ConfigError, ConfigErrorKind};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// A variable that is set.
pub(super) struct Variable {
    name: String,
    pub(super) value: String,
}

impl Variable {
    /// An empty value counts as none.
    pub(super) fn get(name: impl Into<String>) -> Option<Self> {
        let name = name.into();
        let value = std::env::var(&name).ok()?.trim().to_owned();
        (!value.is_empty()).then_some(Self { name, value })
    }

    /// An exporter's setting for `TRACES` or `METRICS`, or else for all signals.
    pub(super) fn of_exporter(signal: &str, setting: &str) -> Option<Self> {
        Self::get(format!("OTEL_EXPORTER_OTLP_{signal}_{setting}"))
            .or_else(|| Self::get(format!("OTEL_EXPORTER_OTLP_{setting}")))
    }

    pub(super) fn is(&self, value: &str) -> bool {
        self.value.eq_ignore_ascii_case(value)
    }

    /// It never quotes the value, which may hold a password.
    pub(super) fn refusal(&self, problem: &str) -> ConfigError {
        ConfigError::of(
            ConfigErrorKind::Telemetry,
            format!("{} {problem}", self.name),
        )
    }
}

pub(super) fn sampler() -> Result<Sampler, ConfigError> {
    let Some(variable) = Variable::get("OTEL_TRACES_SAMPLER") else {
        return Ok(Sampler::ParentBased(Box::new(Sampler::AlwaysOn)));
    };
    let name = variable.value.to_ascii_lowercase();
    let of_roots = name.strip_prefix("parentbased_");
    let sampler = match of_roots.unwrap_or(&name) {
        "always_on" => Sampler::AlwaysOn,
        "always_off" => Sampler::AlwaysOff,
        "traceidratio" => Sampler::TraceIdRatioBased(ratio()?),
        _ => {
            return Err(variable.refusal(
                "must be always_on, always_off or traceidratio, with or without parentbased_ \
                 before it; for another sampler, pass a provider to `Telemetry::from_provider`",
            ));
        }
    };
    Ok(match of_roots {
        Some(_) => Sampler::ParentBased(Box::new(sampler)),
        None => sampler,
    })
}

fn ratio() -> Result<f64, ConfigError> {
    Variable::get("OTEL_TRACES_SAMPLER_ARG").map_or(Ok(1.0), |variable| {
        let ratio = variable.value.parse().ok();
        ratio
            .filter(|ratio| (0.0..=1.0).contains(ratio))
            .ok_or_else(|| variable.refusal("must be a number from 0 to 1"))
    })
}

pub(super) fn timeout(signal: &str) -> Result<Duration, ConfigError> {
    Variable::of_exporter(signal, "TIMEOUT").map_or(Ok(DEFAULT_TIMEOUT), |variable| {
        // Zero means no limit.
        let millis = variable.value.parse::<u32>();
        millis
            .map(|it| Duration::from_millis(if it == 0 { u32::MAX } else { it }.into()))
            .map_err(|_| variable.refusal("must be a number of milliseconds"))
    })
}

/// The certificates to trust, if a file of them is named.
pub(super) fn roots(signal: &str) -> Result<Option<Vec<CertificateDer<'static>>>, ConfigError> {
    let read = |variable: Variable| {
        let all = CertificateDer::pem_file_iter(&variable.value).and_then(Iterator::collect);
        all.ok()
            .filter(|all: &Vec<_>| !all.is_empty())
            .ok_or_else(|| variable.refusal("must name a readable file of PEM certificates"))
    };
    Variable::of_exporter(signal, "CERTIFICATE")
        .map(read)
        .transpose()
}
