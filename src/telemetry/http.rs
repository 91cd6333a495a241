//! The HTTP client of the OTLP exporters.
//!
//! Left to itself, an exporter picks a client by the features of the whole build, and most of
//! those need a runtime that its thread does not have.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use ureq::Agent;
use ureq::http::StatusCode;
use ureq::tls::{Certificate, TlsConfig};

#[derive(Debug)]
pub(super) struct Client {
    agent: Agent,
    /// For a signal that a collector may not take: whether it has turned out not to.
    is_unwanted: Option<AtomicBool>,
}

impl Client {
    /// `roots` are the certificates to trust in place of the system's.
    pub(super) fn new(timeout: Duration, roots: Option<Vec<CertificateDer<'static>>>) -> Self {
        let roots = roots.unwrap_or_else(|| rustls_native_certs::load_native_certs().certs);
        let roots = roots.iter().map(|it| Certificate::from_der(it).to_owned());
        let mut tls = TlsConfig::builder().root_certs(roots.into());
        if let Some(provider) = crypto_provider() {
            tls = tls.unversioned_rustls_crypto_provider(provider);
        }
        let config = Agent::config_builder()
            .timeout_global(Some(timeout))
            .http_status_as_error(false)
            .tls_config(tls.build());
        Self {
            agent: config.build().into(),
            is_unwanted: None,
        }
    }

    /// Sends nothing more once the collector has no route for it, as Jaeger has none for metrics.
    pub(super) fn while_wanted(self) -> Self {
        Self {
            is_unwanted: Some(AtomicBool::new(false)),
            ..self
        }
    }
}

#[async_trait::async_trait]
impl HttpClient for Client {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let is_unwanted = self.is_unwanted.as_ref();
        if is_unwanted.is_some_and(|it| it.load(Ordering::Relaxed)) {
            return Ok(Response::default());
        }
        let (head, body) = request.into_parts();
        let response = self.agent.run(Request::from_parts(head, &body[..]))?;
        if let Some(is_unwanted) =
            is_unwanted.filter(|_| response.status() == StatusCode::NOT_FOUND)
        {
            is_unwanted.store(true, Ordering::Relaxed);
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
    let installed = installed.or_else(|| Some(rustls_graviola::default_provider().into()));
    installed
}
