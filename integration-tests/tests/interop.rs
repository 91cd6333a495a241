//! Stock clients in other languages, on the real brokers.

use std::process::Command;

use antecede::{Stamping, Status};
use antecede_integration_tests::*;

on_each!([pika = Amqp, nats_py = JetStream, java = Kafka]: a_stock_client_reads_relays_and_writes);

/// The peer prints the payload and foreign header of one message, relays it in each form that it
/// has for headers, and then sends one of its own.
async fn a_stock_client_reads_relays_and_writes(kind: Kind) {
    let link = Link::connect(kind).await;
    let (from, to, sender) = (link.topic().await, link.topic().await, node("rust"));
    link.reserve(&from, "peer").await;
    let mut inbox = link.observer(&to).await.stream();
    (0..100).for_each(|_| sender.merge(&node("peer").stamp()).unwrap());
    let stamp = sender.publisher().key("café").stamp();
    link.sender(&sender)
        .await
        .relaying(&stamp)
        .send_with(
            &from,
            vec![("foreign".into(), b"kept".into())],
            b"\x00\xff\n",
        )
        .await
        .unwrap();

    let here = concat!(env!("CARGO_MANIFEST_DIR"), "/interop");
    let (program, arguments, forms) = match kind {
        Kind::Amqp => (
            url("INTEROP_PYTHON"),
            vec![format!("{here}/relay.py"), url("AMQP_URL")],
            2,
        ),
        Kind::JetStream => (
            url("INTEROP_PYTHON"),
            vec![format!("{here}/relay.py"), url("NATS_URL")],
            1,
        ),
        _ => (
            "java".to_owned(),
            vec![
                "-cp".into(),
                url("INTEROP_CLASSPATH"),
                format!("{here}/Relay.java"),
                url("KAFKA_URL"),
            ],
            1,
        ),
    };
    let output = Command::new(program)
        .args(arguments)
        .args([&from, &to])
        .output()
        .unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stdout).trim(),
        "00ff0a kept",
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );

    for _ in 0..forms {
        let relayed = next(&mut inbox).await;
        assert_eq!(
            (&relayed.payload[..], relayed.stamp().to_string()),
            (&b"\x00\xff\n"[..], stamp.to_string())
        );
    }
    let own = next(&mut inbox).await;
    assert_eq!(
        (own.text(), own.causality.status()),
        ("plain", Status::Unstamped)
    );
}
