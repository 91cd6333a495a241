//! `Telemetry::otlp` under the standard variables, each case in a process of its own.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use antecede_integration_tests::*;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// The service's name, and the `traceparent` that it sent or else its error.
async fn emit(variables: &[(&str, &str)]) -> (String, Result<String, String>) {
    let (service, mut command) = (
        unique("service"),
        tokio::process::Command::new(env!("CARGO_BIN_EXE_emit")),
    );
    command.env("OTEL_EXPORTER_OTLP_ENDPOINT", url("OTLP_URL"));
    let output = command
        .arg(&service)
        .envs(variables.iter().copied())
        .output();
    let output = soon(output).await.unwrap();
    let [said, error] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    let is_quiet = output.status.success() && error.is_empty();
    (service, is_quiet.then(|| said.trim().into()).ok_or(error))
}

async fn arrives(variables: &[(&str, &str)]) {
    let (service, parent) = emit(variables).await;
    let trace = parent.unwrap()[3..35].to_owned();
    assert_eq!(jaeger::spans(&service, &json!({}), 1)[0].trace(), trace);
}

#[tokio::test]
async fn a_disabled_sdk_writes_no_trace_context() {
    let (_, parent) = emit(&[("OTEL_SDK_DISABLED", "TRUE")]).await;
    assert_eq!(parent.as_deref(), Ok("none"));
}

#[tokio::test]
async fn the_protocol_for_traces_overrides_the_general_one() {
    let general = ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
    arrives(&[
        general,
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/protobuf"),
    ])
    .await;
    let error = emit(&[general]).await.1.unwrap_err();
    assert!(error.contains("OTEL_EXPORTER_OTLP_PROTOCOL asks for gRPC"));
}

#[tokio::test]
async fn a_malformed_variable_is_named_and_its_value_is_not() {
    let ratio = ("OTEL_TRACES_SAMPLER", "TraceIdRatio");
    for name in [
        "OTEL_TRACES_SAMPLER",
        "OTEL_TRACES_SAMPLER_ARG",
        "OTEL_EXPORTER_OTLP_TIMEOUT",
        "OTEL_EXPORTER_OTLP_CERTIFICATE",
    ] {
        let error = emit(&[ratio, (name, "hunter2")]).await.1.unwrap_err();
        assert!(
            error.contains(&format!("{name} must")) && !error.contains("hunter2"),
            "{error}"
        );
    }
    let (_, parent) = emit(&[ratio, ("OTEL_TRACES_SAMPLER_ARG", "0")]).await;
    assert!(parent.unwrap().ends_with("-00"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_flush_waits_for_as_long_as_it_is_told() {
    let proxy = Proxy::to(port_of("OTLP_URL")).await;
    let endpoint = format!("http://127.0.0.1:{}", proxy.port);
    proxy.hold_requests(true);
    let open = async {
        tokio::time::sleep(Duration::from_millis(6500)).await;
        proxy.hold_requests(false);
    };
    let variables = [("OTEL_EXPORTER_OTLP_ENDPOINT", &*endpoint)];
    tokio::join!(arrives(&variables), open);
}

/// Jaeger behind TLS. Returns its URL, and all that it has been sent.
async fn secure_collector(certificate: &Certificate) -> (String, Arc<Mutex<Vec<u8>>>) {
    let chain = vec![CertificateDer::from_pem_file(&certificate.chain).unwrap()];
    let key = PrivateKeyDer::from_pem_file(&certificate.key).unwrap();
    let config = ServerConfig::builder_with_provider(rustls_graviola::default_provider().into());
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let acceptor = TlsAcceptor::from(Arc::new(config.with_single_cert(chain, key).unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, requests) = (
        listener.local_addr().unwrap(),
        Arc::<Mutex<Vec<u8>>>::default(),
    );
    let record = requests.clone();
    let relay = async move |client: TcpStream| {
        let (mut from_client, mut to_client) = tokio::io::split(acceptor.accept(client).await?);
        let jaeger = TcpStream::connect(("127.0.0.1", port_of("OTLP_URL"))).await?;
        let (mut from_jaeger, mut to_jaeger) = jaeger.into_split();
        tokio::spawn(async move { tokio::io::copy(&mut from_jaeger, &mut to_client).await });
        let mut bytes = [0; 4096];
        while let count @ 1.. = from_client.read(&mut bytes).await? {
            record.lock().unwrap().extend(&bytes[..count]);
            to_jaeger.write_all(&bytes[..count]).await?;
        }
        std::io::Result::Ok(())
    };
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let relay = relay.clone();
            tokio::spawn(async move { relay(client).await });
        }
    });
    (format!("https://{address}"), requests)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_https_collector_needs_no_set_up_and_jaeger_is_offered_metrics_once() {
    let folder = tempfile::tempdir().unwrap();
    let certificate = Certificate::make(folder.path());
    let (collector, requests) = secure_collector(&certificate).await;
    let endpoint = ("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector);
    let authority = certificate.authority.to_str().unwrap();

    // The first stands for the system's store.
    for name in ["SSL_CERT_FILE", "OTEL_EXPORTER_OTLP_CERTIFICATE"] {
        arrives(&[endpoint, (name, authority)]).await;
        let sent = std::mem::take(&mut *requests.lock().unwrap());
        assert_eq!(
            String::from_utf8_lossy(&sent)
                .matches("POST /v1/metrics")
                .count(),
            1
        );
    }
    let untrusted = emit(&[endpoint]).await.1.unwrap_err();
    assert!(untrusted.contains("did not take 1 span"), "{untrusted}");

    let mut demo = antecede();
    let demo = demo
        .args(["demo", "--otlp", &collector])
        .env("SSL_CERT_FILE", authority);
    let output = soon(demo.output()).await.unwrap();
    assert!(output.status.success(), "{output:?}");
}
