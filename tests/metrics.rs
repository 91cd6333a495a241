//! Metrics, and the limits on finding spans. Spans themselves are checked on Jaeger.
#![cfg(feature = "telemetry")]

mod support;

use std::collections::BTreeMap;
use std::time::Duration;

use antecede::memory::{Broker, HeaderMap};
use antecede::{Node, Ordered, Stamping, Telemetry};
use futures_util::StreamExt;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::data::{AggregatedMetrics, MetricData};
use opentelemetry_sdk::metrics::{InMemoryMetricExporter, SdkMeterProvider};
use opentelemetry_sdk::trace::{InMemorySpanExporter, Sampler, SdkTracerProvider};
use support::*;

fn unsampled() -> (Telemetry, InMemorySpanExporter) {
    let (provider, findings) = (
        SdkTracerProvider::builder()
            .with_sampler(Sampler::AlwaysOff)
            .build(),
        InMemorySpanExporter::default(),
    );
    (
        Telemetry::from_provider(
            &provider,
            findings.clone(),
            Resource::builder_empty().build(),
        ),
        findings,
    )
}

#[tokio::test(start_paused = true)]
async fn metrics_count_by_bounded_labels_and_outlive_their_nodes() {
    let exporter = InMemoryMetricExporter::default();
    let meters = SdkMeterProvider::builder()
        .with_periodic_exporter(exporter.clone())
        .build();
    let telemetry = unsampled().0.with_metrics(&meters);
    let node = |name| {
        Node::builder(name)
            .telemetry(telemetry.clone())
            .build()
            .unwrap()
    };
    let (broker, observer) = (Broker::new(), node("observer"));
    let inbox = Ordered::new(&observer, "s")
        .source(broker.client(&observer).subscribe("t"))
        .unwrap();

    broker.client(&node("A")).key("k").publish("t", "");
    let second = broker.client(&node("B")).key("k").scope("s");
    second.stamp();
    second.publish("t", "");
    broker.publish_raw("t", HeaderMap::new(), "");
    broker.publish_raw("t", carrying("junk"), "");
    assert_eq!(inbox.take(4).count().await, 4);
    meters.force_flush().unwrap();

    let mut points = BTreeMap::new();
    let collected = exporter.get_finished_metrics().unwrap();
    for metric in collected
        .last()
        .unwrap()
        .scope_metrics()
        .flat_map(|scope| scope.metrics())
    {
        let name = metric.name();
        assert!(!name.starts_with("messaging.") || metric.unit() == "{message}");
        match metric.data() {
            AggregatedMetrics::U64(MetricData::Sum(sum)) => {
                points.extend(sum.data_points().map(|point| {
                    (
                        BTreeMap::from_iter(point.attributes().map(|it| (&it.key, it)))
                            .values()
                            .fold(name.to_owned(), |name, label| {
                                format!("{name} {}", label.value)
                            }),
                        point.value(),
                    )
                }))
            }
            AggregatedMetrics::U64(MetricData::Gauge(gauge)) => {
                points.extend(gauge.data_points().map(|it| (name.to_owned(), it.value())))
            }
            AggregatedMetrics::F64(MetricData::Histogram(all)) => points.extend(
                all.data_points()
                    .map(|it| (name.to_owned(), it.sum() as u64)),
            ),
            other => panic!("{other:?}"),
        }
    }
    for (series, value) in [
        ("messaging.client.sent.messages send memory", 2),
        ("messaging.client.consumed.messages process memory", 4),
        ("antecede.deliveries stamped", 2),
        ("antecede.deliveries unstamped", 1),
        ("antecede.deliveries malformed", 1),
        ("antecede.findings conflict", 1),
        ("antecede.bound.reached keys", 0),
        ("antecede.relations.unknown", 0),
        ("antecede.clock.entries", 3),
        ("antecede.hold.duration", 5),
    ] {
        assert_eq!(points.get(series), Some(&value), "{series}");
    }
    assert!(points["antecede.header.size"] > 30);
}

#[test]
fn floods_become_a_few_spans_and_never_crowd_out_a_conflict() {
    let ((telemetry, spans), time) = (unsampled(), Time::default());
    let subscription = subscribe(
        &time
            .builder("observer", 0)
            .max_heads(1)
            .telemetry(telemetry.clone())
            .build()
            .unwrap(),
    );
    let [a, b] = ["A", "B"].map(|name| time.node(name).publisher().key("k"));
    for _ in 0..1000 {
        deliver(&subscription, &send(&time.node("stranger").publisher()));
    }
    // Past the window, so that what the flood made the observer forget does not matter.
    time.pass(2 * MINUTE);
    // Each write starts from nothing, so each is a lost update of its own and no echo.
    for writer in (0..1000).flat_map(|_| [&a, &b]) {
        deliver(&subscription, &send(&writer.based_on(None)));
    }
    telemetry.flush(Duration::from_secs(5)).unwrap();

    let spans = spans.get_finished_spans().unwrap();
    let values = |name: &str, key: &str| -> Vec<u64> {
        let attributes = spans
            .iter()
            .filter(|span| span.name.contains(name))
            .flat_map(|span| &span.attributes);
        attributes
            .filter(|it| it.key.as_str() == key)
            .map(|it| it.value.to_string().parse().unwrap())
            .collect()
    };
    assert_eq!(
        values("conflict", "antecede.finding.count"),
        [1, 10, 100, 1000]
    );
    assert_eq!(
        values("conflict", "antecede.finding.left_out")
            .iter()
            .sum::<u64>(),
        1999 - 4
    );
    assert_eq!(values("concurrent", "antecede.finding.count").len(), 50);
    assert_eq!(
        values("concurrent", "antecede.finding.left_out")
            .iter()
            .sum::<u64>(),
        999 - 50
    );
}

#[test]
fn an_echo_gets_no_span_and_a_conflict_names_its_evidence() {
    let (telemetry, spans) = unsampled();
    let observer = Node::builder("observer")
        .telemetry(telemetry.clone())
        .build()
        .unwrap();
    let subscription = subscribe(&observer);
    let write = |read: Option<&antecede::Causality>| {
        let read = read.and_then(|it| it.stamp());
        deliver(
            &subscription,
            &send(&node("orders").publisher().key("k").based_on(read)),
        )
    };
    let (_lost, survivor) = (write(None), write(None));
    assert!(write(Some(&survivor)).findings()[0].is_echo());
    telemetry.flush(Duration::from_secs(5)).unwrap();

    let [span] = &spans.get_finished_spans().unwrap()[..] else {
        panic!("one span")
    };
    let evidence = span
        .attributes
        .iter()
        .find(|it| it.key.as_str() == "antecede.finding.evidence");
    assert_eq!(evidence.unwrap().value.as_str(), "basis");
    let stats = observer.stats();
    assert_eq!(
        (
            stats.findings(antecede::FindingKind::Conflict),
            stats.echoes
        ),
        (1, 1)
    );
}
