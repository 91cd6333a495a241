//! One face for every transport, so that each test is written once.
//!
//! The tests need the stack, and fail without it: run them with `integration-tests/run`.

#![allow(
    missing_docs,
    missing_debug_implementations,
    reason = "a harness for the tests beside it"
)]

mod certificate;
pub mod jaeger;
mod link;
mod proxy;
mod reader;
mod sender;

use std::time::Duration;

use antecede::Node;
use futures_util::{Stream, StreamExt};

pub use self::certificate::Certificate;
pub use self::link::{Kind, Link, amqp_connection, create_kafka_topic, kafka_config};
pub use self::proxy::Proxy;
pub use self::reader::{Got, Reader};
pub use self::sender::Sender;

pub type HeaderList = Vec<(String, Vec<u8>)>;

pub fn url(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run `integration-tests/run`"))
}

pub fn port_of(name: &str) -> u16 {
    url(name).rsplit(':').next().unwrap().parse().unwrap()
}

pub fn unique(prefix: &str) -> String {
    format!("{prefix}-{:012x}", fastrand::u64(..1 << 48))
}

/// The counter of a delivery's stamp.
pub fn counter(delivery: &impl AsRef<antecede::Causality>) -> u64 {
    delivery.as_ref().stamp().unwrap().id().counter
}

pub const SIGNING_KEY: &str = "000102030405060708090a0b0c0d0e0f";

/// A node that signs, and takes only signed stamps.
pub fn member(name: &str) -> Node {
    let keys = SIGNING_KEY.parse().unwrap();
    Node::builder(name).signing(&keys).build().unwrap()
}

pub fn node(name: &str) -> Node {
    Node::builder(name).build().unwrap()
}

/// A node, and the keys of its publishes that it has taken for unsent.
pub fn watchful_node() -> (Node, std::sync::mpsc::Receiver<String>) {
    let (report, unsent) = std::sync::mpsc::channel();
    let builder = Node::builder("A").on_notice(move |notice| {
        if let antecede::Notice::Unsent { stamp } = notice {
            let _ = report.send(stamp.key().unwrap_or_default().to_owned());
        }
    });
    (builder.build().unwrap(), unsent)
}

/// The command. `cargo test --workspace` builds it beside the folder of the tests.
pub fn antecede() -> tokio::process::Command {
    let tests = std::env::current_exe().unwrap();
    let program = tests.parent().unwrap().with_file_name("antecede");
    let mut command = tokio::process::Command::new(program);
    command.kill_on_drop(true);
    command
}

/// Turns a hang into a failure.
pub async fn soon<T>(future: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future)
        .await
        .expect("nothing came in 60 s")
}

pub async fn next<S: Stream + Unpin>(stream: &mut S) -> S::Item {
    soon(stream.next()).await.expect("the stream ended")
}

/// Waits until the server has read all that the client has sent, its subscriptions included.
/// The client's `flush` only empties its own buffer.
pub async fn round_trip(client: &async_nats::Client) {
    let inbox = client.new_inbox();
    let mut echo = client.subscribe(inbox.clone()).await.unwrap();
    client.publish(inbox, "".into()).await.unwrap();
    next(&mut echo).await;
}

/// Polls a stream for a while, in which it must yield nothing.
pub async fn stays_quiet(stream: &mut (impl Stream + Unpin), time: Duration) {
    assert!(
        tokio::time::timeout(time, stream.next()).await.is_err(),
        "something came"
    );
}

/// Polls an ordered stream, which must yield nothing, until its node holds this many messages.
pub async fn until_holding(count: u64, node: &Node, stream: &mut (impl Stream + Unpin)) {
    soon(async {
        while node.stats().held < count {
            stays_quiet(stream, Duration::from_millis(20)).await;
        }
    })
    .await;
}

/// Runs `async fn $test(Kind)` on each of the kinds.
#[macro_export]
macro_rules! on_each {
    ($kinds:tt: $($test:ident),+ $(,)?) => { $($crate::on_each!(@one $kinds $test);)+ };
    (@one [$($name:ident = $kind:ident),+] $test:ident) => {
        mod $test {$(
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn $name() {
                super::$test($crate::Kind::$kind).await;
            }
        )+}
    };
}

/// Every snippet in the manual is compiled, and run unless it needs a server.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($root:literal: $($name:ident = $path:literal),* $(,)?) => {
            $(#[doc = include_str!(concat!($root, $path))] mod $name {})*
        };
    }
    macro_rules! first_pages {
        ($root:literal) => {
            pages! { $root:
                readme = "README.md",
                concepts = "docs/concepts.md",
                brokers = "docs/brokers.md",
                ordering = "docs/ordering.md",
                telemetry = "docs/telemetry.md",
                settings = "docs/settings.md",
                testing = "docs/testing.md",
                new_transport = "docs/new-transport.md",
            }
        };
    }
    first_pages!("../../");
    pages!("../../": conflicts = "docs/conflicts.md", healing = "docs/healing.md");

    /// The manual of the last release, which `integration-tests/released/run` unpacks.
    #[cfg(released_manual)]
    mod released {
        first_pages!("../../target/released/");
    }
}

/// A provider of this OpenTelemetry version is taken:
///
/// ```
/// use opentelemetry_sdk::trace::SdkTracerProvider;
/// fn pass(provider: &SdkTracerProvider, exporter: impl opentelemetry_sdk::trace::SpanExporter + 'static) {
///     antecede::Telemetry::from_provider(provider, exporter, opentelemetry_sdk::Resource::builder().build());
/// }
/// fn exists(_: other_opentelemetry_sdk::trace::SdkTracerProvider) {}
/// ```
///
/// One of another is a compile error, and not spans that are silently lost:
///
/// ```compile_fail,E0308
/// use other_opentelemetry_sdk::trace::SdkTracerProvider;
/// fn pass(provider: &SdkTracerProvider, exporter: impl opentelemetry_sdk::trace::SpanExporter + 'static) {
///     antecede::Telemetry::from_provider(provider, exporter, opentelemetry_sdk::Resource::builder().build());
/// }
/// ```
#[cfg(doctest)]
mod another_version {}
