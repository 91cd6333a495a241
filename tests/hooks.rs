//! Hooks, the event log and the in-memory broker's faults.

mod support;

use std::io::{self, Write};
use std::sync::{Arc, OnceLock};

use antecede::memory::{Broker, Faults};
use antecede::{EventLog, Node, Stamping};
use futures_util::{FutureExt, StreamExt};
use serde_json::Value;
use support::*;

#[test]
fn hooks_see_a_shared_nodes_events_in_order_and_may_use_it() {
    let (counters, slot) = (Tape::new(), Arc::new(OnceLock::<Node>::new()));
    let (record, inner) = (counters.recorder(), slot.clone());
    let builder = Node::builder("shared").on_event(move |event| {
        record(&event.stamp.id().counter);
        if event.label == Some("outer") {
            inner.get().unwrap().event("from a hook");
        }
    });
    let node = slot.get_or_init(|| builder.build().unwrap());
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                (0..500).for_each(|_| drop((node.event("outer"), send(&node.publisher()))))
            });
        }
    });
    assert!(counters.take().into_iter().eq(1..=6000));
}

/// Records what it is given, or else fails.
struct Sink(Option<Tape<Vec<u8>>>);

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .as_ref()
            .ok_or(io::Error::other("disk full"))?
            .recorder()(&bytes.to_vec());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn the_log_has_a_line_for_each_event_and_no_payload() {
    let written = Tape::new();
    let log = EventLog::new(Sink(Some(written.clone())));
    let broker = Broker::new();
    let [a, b] = ["A", "B"].map(|name| Node::builder(name).hook(log.clone()).build().unwrap());
    let mut inbox = broker.client(&b).subscribe("orders");
    a.event("plan");
    broker.client(&a).key("k").publish("orders", "secret");
    inbox.next().await;
    log.flush().unwrap();

    let text = String::from_utf8(written.take().concat()).unwrap();
    let lines: Vec<Value> = text
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(
        lines
            .iter()
            .map(|line| [&line["node"], &line["kind"]])
            .collect::<Vec<_>>(),
        [["A", "local"], ["A", "publish"], ["B", "deliver"]]
    );
    assert_eq!(
        (&lines[2]["from"], &lines[2]["id"]),
        (&lines[1]["stamp"], &Value::from(b.id().to_string()))
    );
    assert!(!text.contains("secret"));
}

#[test]
fn a_failing_log_says_so_and_stops_nothing() {
    let log = EventLog::new(Sink(None));
    let node = Node::builder("A").hook(log.clone()).build().unwrap();
    assert_eq!(
        (0..2000).map(|_| node.stamp().id().counter).max(),
        Some(2000)
    );
    assert_eq!(log.flush().unwrap_err().to_string(), "disk full");
}

#[test]
fn the_memory_broker_loses_and_duplicates_as_told() {
    let count = |faults: Faults| {
        let client = Broker::with_faults(faults).client(&node("A"));
        let mut inbox = client.subscribe("*");
        (0..1000).for_each(|_| client.publish("x", ""));
        std::iter::from_fn(|| inbox.next().now_or_never()).count()
    };
    assert_eq!(count(Faults::seeded(1)), 1000);
    assert!((700..800).contains(&count(Faults::seeded(1).loss(0.25))));
    assert!((1200..1300).contains(&count(Faults::seeded(1).duplication(0.25))));
}
