//! An application with a propagator of its own. It is alone here, because that is global.

use antecede::{Node, Stamping, Telemetry};
use antecede_integration_tests::*;
use opentelemetry::baggage::BaggageExt;
use opentelemetry::propagation::TextMapCompositePropagator;
use opentelemetry_propagator_b3::{B3Encoding, Propagator};
use opentelemetry_sdk::propagation::BaggagePropagator;

on_each!([amqp = Amqp, nats = Nats, kafka = Kafka]: b3_and_baggage_are_read_and_written);

async fn b3_and_baggage_are_read_and_written(kind: Kind) {
    opentelemetry::global::set_text_map_propagator(TextMapCompositePropagator::new(vec![
        Box::new(Propagator::with_encoding(B3Encoding::MultipleHeader)),
        Box::new(BaggagePropagator::new()),
    ]));
    let telemetry = Telemetry::otlp_to(&unique("service"), &url("OTLP_URL")).unwrap();
    let worker = Node::builder("worker")
        .telemetry(telemetry)
        .build()
        .unwrap();
    let link = Link::connect(kind).await;
    let (topic, sender) = (link.topic().await, link.sender(&worker).await);
    let mut inbox = link.reader(&worker, &topic, "g", 10).await.stream();

    let (trace, span) = ("ab".repeat(16), "cd".repeat(8));
    let headers = [
        ("X-B3-TraceId", &*trace),
        ("X-B3-SpanId", &span),
        ("X-B3-Sampled", "1"),
        ("baggage", "tenant=acme"),
    ];
    let headers = headers.map(|(name, value)| (name.to_owned(), value.into()));
    sender.send_raw(&topic, headers.into(), b"").await;
    let got = next(&mut inbox).await;
    assert_eq!(
        got.causality.context().baggage().get("tenant"),
        Some(&"acme".into())
    );

    sender.replying_to(&got).send(&topic, "").await;
    let reply = next(&mut inbox).await;
    let value = |name| str::from_utf8(reply.values(name)[0]).unwrap();
    assert_eq!(
        [value("x-b3-traceid"), value("baggage")],
        [&trace, "tenant=acme"]
    );
    assert_eq!(
        value("traceparent"),
        format!("00-{trace}-{}-01", value("x-b3-spanid"))
    );
    assert_ne!(value("x-b3-spanid"), span);
}
