//! The HTTP client of the OTLP exporters.
//!
//! Left to itself, an exporter picks a client by the features of the whole build, and most of
//! those need a runtime that its thread does not have.

use std::sync::Arc;
use std::time::{Duration, Instant};

use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use parking_lot::Mutex;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use ureq::Agent;
use ureq::http::StatusCode;
use ureq::tls::{Certificate, TlsConfig};

const OFFER_INTERVAL: Duration = Duration::from_secs(600);

#[derive(Debug)]
pub(super) struct Client {
    agent: Agent,
    has_tls: bool,
    demand: Mutex<Demand>,
}

/// Whether the collector takes the client's signal.
#[derive(Clone, Copy, Debug)]
enum Demand {
    Wanted,
    /// It has taken none so far, and is next offered one at this time.
    Doubtful(Instant),
}

impl Client {
    /// `roots` are the certificates to trust in place of the system's.
    pub(super) fn new(timeout: Duration, roots: Option<Vec<CertificateDer<'static>>>) -> Self {
        let roots = roots.unwrap_or_else(|| rustls_native_certs::load_native_certs().certs);
        let roots = roots.iter().map(|it| Certificate::from_der(it).to_owned());
        let mut tls = TlsConfig::builder().root_certs(roots.into());
        let provider = crypto_provider();
        let has_tls = provider.is_some();
        if let Some(provider) = provider {
            tls = tls.unversioned_rustls_crypto_provider(provider);
        }
        let config = Agent::config_builder()
            .timeout_global(Some(timeout))
            .http_status_as_error(false)
            .tls_config(tls.build());
        Self {
            agent: config.build().into(),
            has_tls,
            demand: Mutex::new(Demand::Wanted),
        }
    }

    /// Sends next to nothing if the collector has no route for it, as Jaeger has none for metrics.
    pub(super) fn while_wanted(self) -> Self {
        Self {
            demand: Mutex::new(Demand::Doubtful(Instant::now())),
            ..self
        }
    }
}

#[async_trait::async_trait]
impl HttpClient for Client {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let demand = *self.demand.lock();
        if matches!(demand, Demand::Doubtful(next) if Instant::now() < next) {
            return Ok(Response::default());
        }
        if request.uri().scheme_str() == Some("https") && !self.has_tls {
            let problem = "on this processor, an https collector needs a rustls provider installed";
            tracing::error!(target: "antecede", "{problem}");
            return Err(problem.into());
        }
        let (head, body) = request.into_parts();
        let response = self.agent.run(Request::from_parts(head, &body[..]))?;
        if response.status().is_success() {
            *self.demand.lock() = Demand::Wanted;
        } else if let (Demand::Doubtful(_), StatusCode::NOT_FOUND) = (demand, response.status()) {
            *self.demand.lock() = Demand::Doubtful(Instant::now() + OFFER_INTERVAL);
            return Ok(Response::default());
        }
        let (head, mut body) = response.into_parts();
        Ok(Response::from_parts(head, body.read_to_vec()?.into()))
    }
}

/// The application's, if it has installed one. Ours is neither of the two that rustls has features
/// for: with both of those in a build, the application's own TLS would panic for want of a choice.
fn crypto_provider() -> Option<Arc<CryptoProvider>> {
    let installed = CryptoProvider::get_default().cloned();
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    let installed =
        installed.or_else(|| runs_graviola().then(|| rustls_graviola::default_provider().into()));
    installed
}

/// It panics without these.
#[cfg(target_arch = "x86_64")]
fn runs_graviola() -> bool {
    use std::arch::is_x86_feature_detected as has;
    has!("aes") && has!("pclmulqdq") && has!("bmi1") && has!("bmi2") && has!("adx") && has!("avx2")
}

#[cfg(target_arch = "aarch64")]
fn runs_graviola() -> bool {
    use std::arch::is_aarch64_feature_detected as has;
    has!("neon") && has!("aes") && has!("pmull") && has!("sha2")
}
