//! `analyze --fail-on conflict` on the logs of small systems whose truth is known.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, SystemTime};

use antecede::memory::HeaderMap;
use antecede::transport::{Route, Subscription};
use antecede::{Causality, EventLog, Node, Publisher, Stamp, Stamping};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

/// Nodes that share a log, on simulated time.
struct System {
    file: NamedTempFile,
    log: EventLog,
    millis: Arc<AtomicI64>,
}

impl System {
    fn new() -> Self {
        let file = NamedTempFile::new().unwrap();
        Self {
            log: EventLog::open(file.path()).unwrap(),
            file,
            millis: Arc::default(),
        }
    }

    fn pass(&self, millis: i64) {
        self.millis.fetch_add(millis, Ordering::Relaxed);
    }

    /// A writer of the key `k`, on a host whose clock is off by some seconds.
    fn skewed(&self, name: &str, seconds: i64) -> Publisher {
        let millis = self.millis.clone();
        let now = move || {
            let millis = 1_800_000_000_000 + seconds * 1000 + millis.load(Ordering::Relaxed);
            SystemTime::UNIX_EPOCH + Duration::from_millis(millis as u64)
        };
        Node::builder(name)
            .time(now)
            .hook(self.log.clone())
            .build()
            .unwrap()
            .publisher()
            .key("k")
    }

    fn writer(&self, name: &str) -> Publisher {
        self.skewed(name, 0)
    }

    fn run(&self, flags: &[&str]) -> (bool, String) {
        self.log.flush().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_antecede"));
        command
            .args(["analyze", "--fail-on=conflict"])
            .args(flags)
            .arg(self.file.path());
        let output = command.output().unwrap();
        assert!(output.status.code() < Some(2), "{output:?}");
        (
            output.status.success(),
            String::from_utf8(output.stdout).unwrap(),
        )
    }

    fn passes(&self, flags: &[&str]) -> bool {
        self.run(flags).0
    }

    fn report(&self) -> Value {
        serde_json::from_str(&self.run(&["--json"]).1).unwrap()
    }
}

fn send(publisher: &Publisher) -> HeaderMap {
    let mut headers = HeaderMap::new();
    publisher.prepare(&mut headers, Route::new("topic")).sent();
    headers
}

fn write(publisher: &Publisher, read: Option<&Stamp>) -> Stamp {
    Stamp::from_header(&send(&publisher.based_on(read))["antecede"]).unwrap()
}

fn deliver(to: &Publisher, headers: &HeaderMap) -> Causality {
    Subscription::new(to.node(), "test").deliver(headers, Route::new("topic"))
}

#[test]
fn a_write_that_only_follows_another_settles_nothing() {
    let system = System::new();
    let [a, b, c] = ["A", "B", "C"].map(|name| system.writer(name));
    let first = write(&c, None);
    let [lost, survivor] = [&a, &b].map(|writer| write(writer, Some(&first)));
    let again = write(&a, Some(&survivor));
    let last = write(&c, Some(&again));
    assert!(!system.passes(&["--unsettled"]));
    assert_eq!(
        system.report()["finding_counts"]["conflict"],
        1,
        "the echoes are left out"
    );

    write(&b.based_on(&lost), Some(&last));
    assert!(system.passes(&["--unsettled"]) && !system.passes(&[]));
}

#[test]
fn a_writer_settles_its_race_by_replying_to_the_other_write() {
    let system = System::new();
    let [a, b] = ["A", "B"].map(|name| system.writer(name));
    let [_, theirs] = [&a, &b].map(send);
    let message = deliver(&a, &theirs);
    assert!(!system.passes(&["--unsettled"]));
    send(&a.replying_to(&message));
    assert!(system.passes(&["--unsettled"]));
}

#[test]
fn a_stamp_that_was_rolled_back_is_no_write() {
    let system = System::new();
    let [a, b] = ["orders"; 2].map(|name| system.writer(name));
    let [won, _rolled_back] = [&a, &b].map(|replica| replica.based_on(None).stamp());
    let retried = b.based_on(&won).stamp();
    send(&b.relaying(&retried));
    assert!(system.passes(&[]));
    assert_eq!(
        system.report()["never_sent"],
        1,
        "the first is known from the retry's basis"
    );

    send(&a.relaying(&a.based_on(&won).stamp()));
    assert!(
        !system.passes(&[]),
        "a stale write that is sent is a conflict"
    );
}

#[test]
fn a_service_that_never_sends_its_stamps_withdraws_them() {
    let system = System::new();
    let [a, b] = ["orders"; 2].map(|name| system.writer(name));
    let [_, second] = [&a, &b].map(|replica| replica.based_on(None).stamp());
    assert!(!system.passes(&[]));
    b.node().withdraw(&second);
    assert!(system.passes(&[]));
}

#[test]
fn a_wrong_clock_hides_no_race() {
    for (names, skew) in [
        (["A", "B"], 61),
        (["A", "B"], -61),
        (["orders"; 2], 3600),
        (["orders"; 2], -61),
    ] {
        let system = System::new();
        let writers = [system.writer(names[0]), system.skewed(names[1], skew)];
        // The lead hears something from each, but is not sent the writes.
        let lead = system.writer("lead").node().publisher();
        let task = send(&lead);
        for writer in &writers {
            send(&writer.replying_to(&deliver(writer, &task)));
        }
        if names[0] == names[1] {
            writers
                .iter()
                .for_each(|it| _ = deliver(&lead, &send(&it.node().publisher())));
        }
        assert!(!system.passes(&[]), "{names:?}, {skew} s");
    }
}

#[test]
fn neither_a_backlog_nor_a_replay_is_taken_for_a_wrong_clock() {
    let system = System::new();
    let gateway = system.writer("gateway").node().publisher();
    let commands: Vec<_> = (0..20).map(|_| send(&gateway)).collect();
    let mut writes = Vec::new();
    for commands in commands.chunks(10) {
        let replica = system.writer("orders");
        for command in commands {
            system.pass(500);
            writes.push(send(&replica.replying_to(&deliver(&replica, command))));
        }
        system.pass(90_000);
    }
    let auditor = system.writer("auditor");
    writes.iter().for_each(|write| _ = deliver(&auditor, write));
    assert!(system.passes(&[]));
}

#[test]
fn writes_further_apart_than_the_window_race_only_if_it_is_widened() {
    let system = System::new();
    send(&system.writer("A"));
    system.pass(61_000);
    send(&system.writer("B"));
    assert!(system.passes(&[]) && !system.passes(&["--window=120"]));
}

#[test]
fn what_only_a_replica_could_know_is_kept_and_names_both_replicas() {
    let system = System::new();
    let [a, b] = ["orders"; 2].map(|name| system.writer(name));
    let missed = send(&a);
    system.pass(1000);
    send(&b);
    assert!(system.passes(&[]));

    deliver(&b, &missed);
    let (passes, text) = system.run(&[]);
    let names_both = [a, b]
        .iter()
        .all(|it| text.contains(&format!("orders#{}:1", it.node().id().short())));
    assert!(
        !passes && names_both && text.contains("unaware of each other"),
        "{text}"
    );
}

#[test]
fn a_report_says_where_a_path_is_broken() {
    let system = System::new();
    send(&system.writer("orders"));
    let shipping = system.writer("shipping");
    send(&shipping.replying_to(&deliver(&shipping, &HeaderMap::new())));
    assert!(system.passes(&[]) && !system.passes(&["--fail-on-unknown"]));
    let report = system.report();
    assert_eq!(
        json!([report["unknown"], report["unstamped"], report["findings"]]),
        json!([1, { "topic": 1 }, []])
    );
}

#[test]
fn a_handler_that_reads_the_row_again_does_not_settle_what_it_lost() {
    let system = System::new();
    let [a, b] = ["A", "B"].map(|name| system.writer(name));
    let handler = a.replying_to(&deliver(&a, &send(&b.node().publisher())));
    let [_lost, survivor] = [&handler, &b].map(|writer| write(writer, None));
    write(&handler, Some(&survivor));
    assert!(!system.passes(&["--unsettled"]));
}

#[test]
fn a_key_whose_stamps_are_only_stored_is_judged_beside_keys_that_are_sent() {
    let system = System::new();
    let [a, b] = ["orders"; 2].map(|name| system.writer(name));
    send(&a.relaying(&a.key("another").stamp()));
    let first = a.based_on(None).stamp();
    let _fork = [&a, &b].map(|replica| replica.based_on(&first).stamp());
    assert!(!system.passes(&[]));
}

#[test]
fn a_restart_spoils_no_line_after_a_cut_one_and_the_gate_knows_of_the_cut() {
    let mut system = System::new();
    let first = system.writer("A");
    (0..2).for_each(|_| drop(first.stamp()));
    system.log.flush().unwrap();
    let file = system.file.as_file();
    file.set_len(file.metadata().unwrap().len() - 30).unwrap();
    assert!(system.run(&[]).0, "a cut last line is only a warning");

    system.log = EventLog::open(system.file.path()).unwrap();
    system.writer("A").node().event("restarted");
    let (passes, report) = system.run(&["--json"]);
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!((passes, &report["events"]), (false, &json!(2)));
    assert!(
        report["omissions"][0]
            .as_str()
            .unwrap()
            .ends_with(":2: the log was cut here, and began again")
    );
}
