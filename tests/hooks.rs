//! Hooks, the event log and the in-memory broker's faults.

mod support;

use std::io::{self, Write};
use std::sync::{Arc, Barrier, OnceLock, mpsc};
use std::time::Duration;

use antecede::memory::{Broker, Faults, HeaderMap};
use antecede::transport::Route;
use antecede::{Basis, EventLog, Node, Stamping};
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
    let notices = Tape::new();
    let node = Node::builder("A")
        .hook(log.clone())
        .on_notice(notices.recorder());
    let node = node.build().unwrap();
    assert_eq!(
        (0..2000).map(|_| node.stamp().id().counter).max(),
        Some(2000)
    );
    let cause = "the event log has stopped: disk full".to_owned();
    assert_eq!(
        notices.take(),
        [antecede::Notice::HookFailed {
            cause: cause.clone()
        }]
    );
    assert_eq!(log.flush().unwrap_err().to_string(), cause);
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

fn post(node: &Node, destination: &str) {
    node.publisher()
        .send(HeaderMap::new(), Route::new(destination), |_, it| it.sent());
}

/// Each of two threads is inside its own node's hook when it uses the other's node.
#[test]
fn two_nodes_hooks_may_use_each_other() {
    let (nodes, meeting) = (
        Arc::new(OnceLock::<[Node; 2]>::new()),
        Arc::new(Barrier::new(2)),
    );
    let counters = [Tape::new(), Tape::new()];
    let build = |at: usize| {
        let (nodes, meeting, record) = (nodes.clone(), meeting.clone(), counters[at].recorder());
        let builder = Node::builder("node").on_event(move |event| {
            record(&event.stamp.id().counter);
            if event.destination == Some("first") {
                meeting.wait();
                post(&nodes.get().unwrap()[1 - at], "second");
                meeting.wait();
            }
        });
        builder.build().unwrap()
    };
    let (done, finished) = mpsc::channel();
    for node in nodes.get_or_init(|| [build(0), build(1)]).clone() {
        let done = done.clone();
        std::thread::spawn(move || {
            post(&node, "first");
            done.send(()).unwrap();
        });
    }
    for _ in 0..2 {
        finished
            .recv_timeout(Duration::from_secs(30))
            .expect("a deadlock");
    }
    assert_eq!(counters.map(|tape| tape.take()), [[1, 2], [1, 2]]);
}

#[test]
fn hooks_run_after_the_client_has_the_message() {
    let steps = Tape::new();
    let (on_event, on_finding) = (steps.recorder(), steps.recorder());
    let builder = Node::builder("A").on_event(move |_| on_event(&"event"));
    let a = builder
        .on_finding(move |_| on_finding(&"finding"))
        .build()
        .unwrap();
    deliver(&subscribe(&a), &send(&node("B").publisher().key("k")));
    steps.take();

    let blind = a.publisher().key("k").based_on(Basis::default());
    blind.send(HeaderMap::new(), Route::new("topic"), |_, publication| {
        publication.sent();
        steps.recorder()(&"enqueued");
    });
    assert_eq!(steps.take(), ["enqueued", "event", "finding"]);
}

#[test]
fn a_notice_reaches_tracing_with_no_hook_or_telemetry() {
    let (time, written) = (Time::default(), Tape::new());
    let tape = written.clone();
    let subscriber = tracing_subscriber::fmt()
        .with_writer(move || Sink(Some(tape.clone())))
        .finish();
    let ahead = time.builder("fast", HOUR).build().unwrap();
    tracing::subscriber::with_default(subscriber, || time.node("A").merge(&ahead.stamp())).unwrap();

    let text = String::from_utf8(written.take().concat()).unwrap();
    assert!(
        text.contains("WARN antecede: \"fast\"") && text.contains("3600 s ahead"),
        "{text}"
    );
}
