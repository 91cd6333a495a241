//! A service in a process of its own, for the tests that need several or that kill one.
//!
//! `actor NAME ROLE ARGUMENT...`, where a place is `Kind/topic`. It reports on standard output.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use antecede::{Node, Ordered, Stamping, Telemetry};
use antecede_integration_tests::{Kind, Link, next, url};
use futures_util::StreamExt;
use futures_util::future::try_join_all;

const GROUP: &str = "actors";
const BATCH: u64 = 500;

async fn open(place: &str) -> (Link, &str) {
    let (kind, topic) = place.split_once('/').unwrap();
    (
        Link::connect(
            Kind::DURABLE
                .into_iter()
                .find(|it| format!("{it:?}") == kind)
                .unwrap(),
        )
        .await,
        topic,
    )
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let telemetry = Telemetry::otlp_to(arguments[0], &url("OTLP_URL")).unwrap();
    let latest = Arc::new(Mutex::new(String::new()));
    let record = latest.clone();
    let builder = Node::builder(arguments[0]).telemetry(telemetry.clone());
    let node = builder
        .on_event(move |event| *record.lock().unwrap() = event.stamp.to_string())
        .build()
        .unwrap();

    match arguments[1..] {
        ["write", to, key] => {
            let (link, topic) = open(to).await;
            link.sender(&node)
                .await
                .key(key)
                .send(topic, "secret payload")
                .await;
        }
        ["relay", from, to] => {
            let ((from, source), (to, target)) = (open(from).await, open(to).await);
            let got = next(&mut from.reader(&node, source, GROUP, 10).await.stream()).await;
            to.sender(&node)
                .await
                .key(got.causality.key().unwrap())
                .replying_to(&got)
                .send(target, got.text())
                .await;
        }
        ["read", from, count] => {
            let (link, topic) = open(from).await;
            link.reader(&node, topic, GROUP, 10)
                .await
                .stream()
                .take(count.parse().unwrap())
                .count()
                .await;
        }
        // Publishes `run number` for each number in a range, and reports how far all are confirmed.
        ["produce", to, run, start, end] => {
            let ((link, topic), end) = (open(to).await, end.parse::<u64>().unwrap());
            let sender = link.sender(&node).await;
            for first in (start.parse().unwrap()..end).step_by(BATCH as usize) {
                let payloads: Vec<_> = (first..end.min(first + BATCH))
                    .map(|number| format!("{run} {number}"))
                    .collect();
                let sends = payloads.iter().map(|payload| {
                    tokio::task::unconstrained(sender.send_with(
                        topic,
                        Vec::new(),
                        payload.as_bytes(),
                    ))
                });
                if try_join_all(sends).await.is_err() {
                    std::process::exit(1);
                }
                println!("{}", first + payloads.len() as u64);
            }
        }
        // Reports each payload, its stamp and the stamp of its delivery, and only then
        // acknowledges.
        ["consume", from] => {
            let (link, topic) = open(from).await;
            let mut stream = link.reader(&node, topic, GROUP, 2000).await.stream();
            while let Some(got) = stream.next().await {
                println!("{} {} {}", got.text(), got.stamp(), latest.lock().unwrap());
                got.ack.await;
            }
        }
        // Acknowledges and reports what ordering lets through, and holds the rest until killed.
        ["hold", from] => {
            let (link, topic) = open(from).await;
            let ordered = Ordered::new(&node, "scope").max_wait(Duration::from_secs(600));
            let mut stream = link.reader(&node, topic, GROUP, 100).await.add_to(ordered);
            while let Some(Some(got)) = stream.next().await {
                let text = got.text().to_owned();
                got.ack.await;
                println!("{text} {}", node.stats().held);
            }
        }
        _ => panic!("unknown role: {arguments:?}"),
    }
    telemetry.flush(Duration::from_secs(10)).unwrap();
}
