//! Spans, as real Jaeger returns them.

use std::process::Command;
use std::time::{Duration, Instant};

use antecede::memory::{Broker, HeaderMap};
use antecede::{FindingKind, Node, Ordered, Stamping, Telemetry};
use antecede_integration_tests::jaeger::{self, Span};
use antecede_integration_tests::*;
use opentelemetry::trace::{FutureExt, TraceContextExt, Tracer, TracerProvider};
use serde_json::json;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::layer::SubscriberExt;

const DEADLINE: Duration = Duration::from_secs(10);

struct Service {
    name: String,
    telemetry: Telemetry,
    broker: Broker,
}

impl Service {
    fn new() -> Self {
        Self::at(&url("OTLP_URL"))
    }

    fn at(collector: &str) -> Self {
        let name = unique("service");
        Self {
            telemetry: Telemetry::otlp_to(&name, collector).unwrap(),
            name,
            broker: Broker::new(),
        }
    }

    fn client(&self, name: &str) -> antecede::memory::Client {
        self.broker.client(
            &Node::builder(name)
                .telemetry(self.telemetry.clone())
                .build()
                .unwrap(),
        )
    }

    async fn race(&self) {
        let mut inbox = self.client("observer").subscribe("orders");
        for name in ["shipping", "support"] {
            self.client(name)
                .key("secret-key")
                .publish("orders", "secret payload");
            next(&mut inbox).await;
        }
    }

    fn spans(&self, count: usize) -> Vec<Span> {
        self.telemetry.flush(DEADLINE).unwrap();
        jaeger::spans(&self.name, &json!({}), count)
    }
}

fn named<'a>(spans: &'a [Span], name: &str) -> &'a Span {
    let mut found = spans.iter().filter(|span| span.name() == name);
    let span = found.next().unwrap_or_else(|| panic!("no span {name:?}"));
    assert!(found.next().is_none(), "several spans {name:?}");
    span
}

/// Runs a chain from AMQP to NATS to Kafka, and a rogue writer, each in a process of its own.
/// Returns the name of the last service, which alone sees both.
async fn chain_and_rogue(sampler: &str) -> (String, String) {
    let (run, mut places) = (unique("run"), Vec::new());
    for kind in Kind::DURABLE {
        let link = Link::connect(kind).await;
        let topic = link.topic().await;
        link.reserve(&topic, "actors").await;
        places.push(format!("{kind:?}/{topic}"));
    }
    let [amqp, nats, kafka] = &places[..] else {
        unreachable!()
    };
    for (name, role) in [
        ("shop", ["write", amqp, &run]),
        ("billing", ["relay", amqp, nats]),
        ("rogue", ["write", kafka, &run]),
        ("shipping", ["relay", nats, kafka]),
        ("audit", ["read", kafka, "2"]),
    ] {
        let mut actor = Command::new(env!("CARGO_BIN_EXE_actor"));
        assert!(
            actor
                .arg(format!("{name}-{run}"))
                .args(role)
                .env("OTEL_TRACES_SAMPLER", sampler)
                .status()
                .unwrap()
                .success()
        );
    }
    (format!("audit-{run}"), run)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_chain_over_three_brokers_is_one_trace_with_exactly_one_conflict() {
    let (audit, run) = chain_and_rogue("parentbased_always_on").await;
    let spans = jaeger::spans(&audit, &json!({}), 9);
    let of = |node: &str, operation: &str| {
        let is_it = |span: &&Span| {
            *span.tag("antecede.node") == format!("{node}-{run}")
                && span.tag("messaging.operation.name") == operation
        };
        spans.iter().find(is_it).unwrap()
    };
    let [conflict] = spans
        .iter()
        .filter(|span| !span.tag("antecede.finding").is_null())
        .collect::<Vec<_>>()[..]
    else {
        panic!("not exactly one finding");
    };

    let mut path = Vec::new();
    let mut span = conflict;
    while let Some(parent) = span.parent() {
        span = spans
            .iter()
            .find(|it| it.id() == parent && it.trace() == conflict.trace())
            .unwrap();
        path.push(format!(
            "{} {}",
            span.kind(),
            span.tag("messaging.system").as_str().unwrap()
        ));
    }
    assert_eq!(
        path,
        [
            "consumer kafka",
            "producer kafka",
            "consumer nats",
            "producer nats",
            "consumer rabbitmq",
            "producer rabbitmq"
        ]
    );

    let (chain, rogue) = (of("shipping", "send"), of("rogue", "send"));
    assert_eq!(conflict.links(), [chain.id(), rogue.id()]);
    assert_eq!(
        conflict.name(),
        format!("conflict: rogue-{run} vs shipping-{run}")
    );
    assert_eq!(
        json!([
            conflict.tag("antecede.finding"),
            conflict.tag("antecede.key"),
            conflict.is_error()
        ]),
        json!(["conflict", run, true])
    );
    assert_eq!(
        json!([
            conflict.tag("antecede.message.trace_id"),
            conflict.tag("antecede.other.trace_id")
        ]),
        json!([chain.trace(), rogue.trace()])
    );
    assert_eq!(
        *conflict.tag("antecede.other.clock"),
        format!("{{rogue-{run}:1}}")
    );
    assert_eq!(
        conflict.tag("antecede.other.destination"),
        rogue.tag("messaging.destination.name")
    );
    assert_eq!(
        of("audit", "process").tag("messaging.destination.partition.id"),
        "0"
    );
    assert!(!format!("{spans:?}").contains("secret"));

    let now = std::time::UNIX_EPOCH
        .elapsed()
        .unwrap()
        .as_millis()
        .to_string();
    let edges = jaeger::get("dependencies", &[("endTs", &now), ("lookback", "600000")]);
    assert!(
        edges["data"]
            .as_array()
            .unwrap()
            .iter()
            .any(|edge| edge["parent"] == format!("shop-{run}")
                && edge["child"] == format!("billing-{run}"))
    );

    let source = format!("{}/search?service={audit}", url("JAEGER_URL"));
    let output = antecede()
        .args(["analyze", &source, "--json", "--fail-on", "conflict"])
        .output()
        .await
        .unwrap();
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        json!([
            output.status.code(),
            report["events"],
            report["concurrent_pairs"],
            report["findings"][0]["key"]
        ]),
        json!([1, 4, 3, run])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_conflict_arrives_when_nothing_is_sampled() {
    for sampler in ["always_off", "parentbased_always_off"] {
        let (audit, run) = chain_and_rogue(sampler).await;
        assert_eq!(
            jaeger::spans(
                &audit,
                &json!({ "antecede.finding": "conflict", "antecede.key": run }),
                1
            )
            .len(),
            1
        );
        assert_eq!(jaeger::spans(&audit, &json!({}), 1).len(), 1);
    }
}

#[tokio::test]
async fn concurrent_messages_are_reported_with_no_configuration() {
    let service = Service::new();
    let mut inbox = service.client("observer").subscribe("orders");
    for name in ["A", "B"] {
        service.client(name).publish("orders", "");
        next(&mut inbox).await;
    }
    let spans = service.spans(5);
    let finding = named(&spans, "concurrent: A vs B");
    assert_eq!(
        json!([finding.tag("antecede.finding"), finding.is_error()]),
        json!(["concurrent", false])
    );
}

#[tokio::test]
async fn keys_can_be_kept_out() {
    let mut service = Service::new();
    service.telemetry = service.telemetry.hide_keys();
    service.race().await;
    let spans = service.spans(5);
    assert_eq!(
        named(&spans, "conflict: shipping vs support").tag("antecede.finding"),
        "conflict"
    );
    let everything = format!("{spans:?}");
    assert!(
        !everything.contains("secret") && !everything.contains(".stamp"),
        "a stamp would hold the key"
    );
}

#[tokio::test]
async fn a_handlers_spans_nest_and_nothing_leaks_between_messages() {
    let service = Service::new();
    let (worker, tracer) = (
        service.client("worker"),
        service.telemetry.tracer_provider().tracer("app"),
    );
    let _subscriber = tracing::subscriber::set_default(
        tracing_subscriber::registry()
            .with(tracing_opentelemetry::layer().with_tracer(tracer.clone())),
    );
    let mut inbox = worker.subscribe("in.*");
    service.client("A").publish("in.a", "");
    service.client("B").publish("in.b", "");
    service
        .broker
        .publish_raw("in.untraced", HeaderMap::new(), "");
    let [a, b] = [next(&mut inbox).await, next(&mut inbox).await];

    let with_opentelemetry = async {
        let own = opentelemetry::Context::current_with_span(tracer.start("handler a"));
        let publish = async {
            tokio::task::yield_now().await;
            worker.publish("out.a", "");
        };
        publish.with_context(own).await;
    };
    let span = tracing::info_span!("handler b");
    span.set_parent(b.causality().context()).unwrap();
    let with_tracing = async {
        tokio::task::yield_now().await;
        worker.publish("out.b", "");
        // Taken while another message's context is current.
        next(&mut inbox).await;
    };
    tokio::join!(
        with_opentelemetry.with_context(a.causality().context()),
        tracing::Instrument::instrument(with_tracing, span)
    );
    worker.publish("out.alone", "");
    drop((a, b));

    let spans = service.spans(10);
    for side in ["a", "b"] {
        let line = ["send in.", "process in.", "handler ", "send out."]
            .map(|name| named(&spans, &format!("{name}{side}")));
        assert!(
            line.windows(2)
                .all(|pair| pair[1].parent() == Some(pair[0].id())),
            "{side}"
        );
    }
    let untraced = named(&spans, "process in.untraced");
    assert_eq!(
        (untraced.parent(), named(&spans, "send out.alone").parent()),
        (None, None)
    );
    assert_eq!(untraced.tag("antecede.status"), "unstamped");
}

#[tokio::test]
async fn an_endless_conversation_goes_on_in_linked_traces() {
    let service = Service::new();
    let agents = ["A", "B"].map(|name| service.client(name));
    let mut inboxes = [agents[0].subscribe("0"), agents[1].subscribe("1")];
    agents[1].publish("0", "");
    for turn in 0..9999 {
        let (message, to) = (
            next(&mut inboxes[turn % 2]).await,
            ((turn + 1) % 2).to_string(),
        );
        if turn % 3 == 0 {
            agents[turn % 2].replying_to(&message).publish(&to, "");
        } else {
            let _current = message.causality().context().attach();
            agents[turn % 2].publish(&to, "");
        }
        // Faster than this, the SDK's queue would drop spans.
        if turn % 500 == 0 {
            service.telemetry.flush(DEADLINE).unwrap();
        }
    }
    assert_eq!(counter(&next(&mut inboxes[1]).await), 10_000);

    let spans = service.spans(20_000);
    let roots: Vec<_> = spans
        .iter()
        .filter(|span| span.parent().is_none())
        .collect();
    assert_eq!(
        (
            roots.len(),
            roots.iter().filter(|root| root.links().len() == 1).count()
        ),
        (100, 99)
    );
}

#[tokio::test]
async fn hold_time_and_gaps_show_in_the_trace() {
    let service = Service::new();
    let (consumer, producer) = (
        service.client("consumer"),
        service.client("producer").scope("s"),
    );
    let ordered =
        Ordered::new(consumer.publisher().node(), "s").max_wait(Duration::from_millis(200));
    let mut ordered = ordered.source(consumer.subscribe("t")).unwrap();
    tokio::time::sleep(Duration::from_millis(50)).await;
    let lost = producer.stamp();
    producer.publish("t", "");
    next(&mut ordered).await;

    let spans = service.spans(3);
    assert!(
        named(&spans, "process t")
            .tag("antecede.held_ms")
            .as_f64()
            .unwrap()
            >= 200.0
    );
    assert_eq!(
        *named(&spans, "gap: from producer").tag("antecede.missing"),
        lost.id().to_string()
    );
}

#[test]
fn a_flush_delivers_or_says_that_it_could_not_on_both_runtimes() {
    let (closed, hanging) = (
        std::net::TcpListener::bind("127.0.0.1:0").unwrap(),
        std::net::TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let down =
        [&closed, &hanging].map(|listener| format!("http://{}", listener.local_addr().unwrap()));
    drop(closed);
    for mut runtime in [
        tokio::runtime::Builder::new_current_thread(),
        tokio::runtime::Builder::new_multi_thread(),
    ] {
        runtime.enable_all().build().unwrap().block_on(async {
            let service = Service::new();
            service.race().await;
            named(&service.spans(5), "conflict: shipping vs support");
            for collector in &down {
                let service = Service::at(collector);
                service.race().await;
                assert!(
                    service
                        .telemetry
                        .flush(Duration::from_secs(1))
                        .unwrap_err()
                        .to_string()
                        .starts_with("spans were not delivered")
                );
            }
        });
    }
}

#[tokio::test]
async fn a_hanging_collector_holds_up_no_message() {
    let hanging = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let service = Service::at(&format!("http://{}", hanging.local_addr().unwrap()));
    let (observer, producers) = (
        service.client("observer"),
        [(); 10].map(|()| service.client("producer")),
    );
    let (mut inbox, mut slowest) = (observer.subscribe("t"), Duration::ZERO);
    for producer in producers.iter().cycle().take(100_000) {
        let started = Instant::now();
        producer.publish("t", "");
        next(&mut inbox).await;
        slowest = slowest.max(started.elapsed());
    }
    // Waiting on the collector even once would take its whole time-out of 10 s.
    assert!(slowest < Duration::from_secs(9));
    assert_eq!(
        observer
            .publisher()
            .node()
            .stats()
            .findings(FindingKind::Concurrent),
        99_999
    );
}

#[tokio::test]
async fn an_outbox_row_keeps_its_trace_and_a_reply_to_two_refers_to_both() {
    let service = Service::new();
    let (worker, tracer) = (
        service.client("worker"),
        service.telemetry.tracer_provider().tracer("app"),
    );
    let (stamp, stored) = tracer.in_span("request a", |cx| {
        let ids = cx.span().span_context().clone();
        // With flags that W3C has not defined.
        (
            worker.stamp(),
            format!("00-{}-{}-f1", ids.trace_id(), ids.span_id()),
        )
    });
    let mut inbox = worker.subscribe("in.*");
    tracer.in_span("request b", |_| {
        let headers = HeaderMap::from([("traceparent".into(), stored.into())]);
        worker
            .relaying(&stamp)
            .publish_with_headers("in.a", headers, "");
    });
    worker.publish("in.b", "");
    let [a, b] = [next(&mut inbox).await, next(&mut inbox).await];
    assert!(a.headers["traceparent"].ends_with(b"-01"));
    worker.replying_to(&a).replying_to(&b).publish("out", "");
    drop((a, b));

    let spans = service.spans(7);
    for (name, parent, link) in [
        ("send in.a", "request a", "request b"),
        ("send out", "process in.b", "process in.a"),
    ] {
        let [span, parent, link] = [name, parent, link].map(|name| named(&spans, name));
        assert_eq!(
            (span.parent(), span.links()),
            (Some(parent.id()), vec![link.id()])
        );
    }
}

#[tokio::test]
async fn baggage_travels_with_no_set_up() {
    use opentelemetry::baggage::BaggageExt;
    let client = Service::new().client("worker");
    let mut inbox = client.subscribe("t");
    let baggage = [opentelemetry::KeyValue::new("tenant", "a\r\nb")];
    let guard = opentelemetry::Context::current_with_baggage(baggage).attach();
    client.publish("t", "");
    drop(guard);
    for _ in 0..2 {
        let message = next(&mut inbox).await;
        assert_eq!(message.headers["baggage"], b"tenant=a%0D%0Ab");
        message
            .causality()
            .handler()
            .call(|| client.publish("t", ""));
    }
    client.publish("t", "");
    next(&mut inbox).await;
    assert!(!next(&mut inbox).await.headers.contains_key("baggage"));
}

#[tokio::test]
async fn a_search_is_read_as_its_url_says_and_a_short_reply_fails_the_gate() {
    let service = Service::new();
    let client = service.client("A");
    for key in ["one", "two", "three"] {
        client.key(key).publish("t", "");
    }
    service.spans(3);
    let analyze = async |query: &str| {
        let source = format!(
            "{}/search?service={}&{query}",
            url("JAEGER_URL"),
            service.name
        );
        let mut command = antecede();
        let output = command
            .args(["analyze", &source, "--json", "--fail-on=conflict"])
            .output();
        let output = output.await.unwrap();
        let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        let error = String::from_utf8(output.stderr).unwrap();
        (
            output.status.code().unwrap(),
            report["events"].as_u64(),
            error,
        )
    };
    tokio::time::sleep(Duration::from_millis(1100)).await;
    for (query, code, events, said) in [
        (
            "lookback=1h&limit=4&operation=all&maxDuration",
            0,
            Some(3),
            "",
        ),
        (
            "lookback=2d&limit=3",
            1,
            Some(3),
            "may have more than the 3 traces",
        ),
        ("limit=2", 1, Some(2), "may have more than the 2 traces"),
        (
            "limit=2&tags=%7B%22antecede.key%22%3A%22one%22%7D",
            0,
            Some(1),
            "",
        ),
        ("lookback=1s", 2, None, "no events"),
        (
            "lookback=soon",
            2,
            None,
            "`lookback` in the Jaeger URL must be",
        ),
        (
            "limit=999999",
            2,
            None,
            "search depth must be greater than 0 and less than max traces",
        ),
    ] {
        let got = analyze(query).await;
        assert!(
            (got.0, got.1) == (code, events) && got.2.contains(said),
            "{query}: {got:?}"
        );
    }
}
