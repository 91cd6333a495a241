//! This version and the last release in one process. `run` builds it.

#[allow(dead_code)]
#[path = "../../tests/healing/forge.rs"]
mod forge;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::collections::BTreeSet;
use std::process::Command;
use std::time::{Duration, SystemTime};

use antecede::memory::HeaderMap;
use antecede::{Evidence, FindingKind, Stamping as _};
use fastrand::Rng;
use released::Stamping as _;
use serde::Serialize;
use serde::de::DeserializeOwned;
use support::*;

fn old_builder(time: &Time, name: &str) -> released::NodeBuilder {
    let time = time.clone();
    let now =
        move || SystemTime::UNIX_EPOCH + Duration::from_millis((57 * YEAR + time.now()) as u64);
    released::Node::builder(name).time(now)
}

fn old_writer(time: &Time, name: &str) -> released::Publisher {
    old_builder(time, name)
        .build()
        .unwrap()
        .publisher()
        .key("k")
}

fn old_send(publisher: &released::Publisher) -> HeaderMap {
    let mut headers = HeaderMap::new();
    publisher
        .prepare(&mut headers, released::transport::Route::new("topic"))
        .sent();
    headers
}

fn old_deliver(node: &released::Node, headers: &HeaderMap) -> released::Causality {
    released::transport::Subscription::new(node, "test")
        .deliver(headers, released::transport::Route::new("topic"))
}

#[test]
fn a_mixed_fleet_has_right_relations_and_relays_every_byte() {
    for seed in 0..30 {
        let (mut random, time, mut graph) =
            (Rng::with_seed(seed), Time::default(), Graph::default());
        let old = [(); 3].map(|()| old_writer(&time, "orders"));
        let new = [(); 3].map(|()| time.node("orders").publisher().key("k"));
        let (mut last, mut sent) = ([None; 6], vec![send(&time.node("first").publisher())]);
        graph.add([]);
        for _ in 0..100 {
            time.pass(random.i64(0..200));
            let (at, heard) = (random.usize(..6), random.usize(..sent.len()));
            let headers = if let Some(writer) = old.get(at) {
                let message = old_deliver(writer.node(), &sent[heard]);
                assert_eq!(
                    old_send(&writer.relaying(message.stamp().unwrap())),
                    sent[heard]
                );
                old_send(&writer.replying_to(&message))
            } else {
                let writer = &new[at - 3];
                let message = deliver(&subscribe(writer.node()), &sent[heard]);
                send(&if random.bool() {
                    writer.replying_to(&message)
                } else {
                    writer.based_on(&message)
                })
            };
            last[at] = Some(graph.add(last[at].into_iter().chain([heard])));
            sent.push(headers);
        }

        let old_stamp = |at: usize| released::Stamp::from_header(&sent[at]["antecede"]).unwrap();
        for (a, b) in (0..sent.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
            assert_eq!(
                stamp_of(&sent[a]).relation(&stamp_of(&sent[b])),
                graph.relation(a, b)
            );
            assert_eq!(
                old_stamp(a).relation(&old_stamp(b)).to_string(),
                graph.relation(a, b).to_string()
            );
        }
    }
}

#[test]
fn released_stamps_are_judged_as_the_release_judges_them() {
    let mut total = 0;
    for seed in 0..200 {
        let (mut random, time) = (Rng::with_seed(seed), Time::default());
        let writers = [(); 4].map(|()| old_writer(&time, "orders"));
        let (old, new) = (
            old_builder(&time, "observer").build().unwrap(),
            time.node("observer"),
        );
        let mut sent = Vec::<HeaderMap>::new();
        for _ in 0..40 {
            time.pass(random.i64(0..SECOND));
            let writer = &writers[random.usize(..4)];
            let heard = random
                .choice(&sent)
                .map(|headers| old_deliver(writer.node(), headers));
            let headers = match heard.filter(|_| random.bool()) {
                Some(message) => old_send(&writer.replying_to(&message)),
                None => old_send(writer),
            };
            let [old, new]: [BTreeSet<_>; 2] = [
                old_deliver(&old, &headers)
                    .findings()
                    .iter()
                    .map(|it| it.id())
                    .collect(),
                deliver(&subscribe(&new), &headers)
                    .findings()
                    .iter()
                    .map(|it| it.id())
                    .collect(),
            ];
            assert_eq!(old, new, "seed {seed}");
            total += old.len();
            sent.push(headers);
        }
    }
    assert!(total > 1000);
}

#[test]
fn through_a_rolling_upgrade_new_replicas_are_quiet_and_still_find_a_race() {
    let time = Time::default();
    let observer = subscribe(&time.node("observer"));
    deliver(&observer, &old_send(&old_writer(&time, "orders")));
    time.pass(SECOND);
    let upgraded = time.node("orders").publisher().key("k");
    assert_eq!(kinds(&deliver(&observer, &send(&upgraded))), []);

    time.pass(20);
    let racing = deliver(&observer, &old_send(&old_writer(&time, "orders")));
    assert_eq!(kinds(&racing), [FindingKind::Conflict]);
    assert_eq!(
        racing.conflict().unwrap().evidence(),
        Some(Evidence::Unaware)
    );
}

/// As JSON, and in a format that has no field names and so allows no new field.
fn stored<T: DeserializeOwned>(value: &impl Serialize) -> [T; 2] {
    let config = bincode::config::standard();
    let bytes = bincode::serde::encode_to_vec(value, config).unwrap();
    let (binary, read) = bincode::serde::decode_from_slice(&bytes, config).unwrap();
    assert_eq!(read, bytes.len());
    [
        serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap(),
        binary,
    ]
}

#[test]
fn what_the_release_stored_opens_whole() {
    let time = Time::default();
    let [a, b, c] = ["A", "B", "C"].map(|name| old_writer(&time, name));
    let mut old = released::Register::new();
    let first = a.stamp();
    old.apply(&first, 1);
    old.apply(&b.based_on(&first).stamp(), 2);
    old.apply(&c.based_on(&first).stamp(), 3);

    let merger = time.node("merger").publisher().key("k");
    let opened = stored::<antecede::Register<i32>>(&old)
        .into_iter()
        .zip(stored::<antecede::Basis>(&old.basis()));
    for ((mut register, basis), first) in opened.zip(stored::<antecede::Stamp>(&first)) {
        assert_eq!(serde_json::json!(register), serde_json::json!(old));
        assert!(
            !register.apply(&first, 1),
            "it still knows what is superseded"
        );
        assert_eq!(register.merge(|sum, value| sum + value), Some(5));
        register.apply(&merger.based_on(basis).stamp(), 5);
        assert_eq!(register.siblings().len(), 1);

        // A fleet that is half upgraded also reads the other way.
        for back in stored::<released::Register<i32>>(&register) {
            assert_eq!(back.last_writer_wins(), Some(&5));
        }
        stored::<released::Basis>(&register.basis());
    }
}

#[test]
fn a_released_event_log_gives_its_conflict() {
    let (time, file) = (Time::default(), tempfile::NamedTempFile::new().unwrap());
    let log = released::EventLog::open(file.path()).unwrap();
    let [a, b, observer] =
        ["orders"; 3].map(|name| old_builder(&time, name).hook(log.clone()).build().unwrap());
    for writer in [a, b].map(|node| node.publisher().key("k")) {
        time.pass(SECOND);
        old_deliver(&observer, &old_send(&writer.relaying(&writer.stamp())));
    }
    log.flush().unwrap();

    let mut analyze = Command::new(std::env::var("ANTECEDE").unwrap());
    let output = analyze
        .args(["analyze", "--json"])
        .arg(file.path())
        .output()
        .unwrap();
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        [&report["events"], &report["finding_counts"]["conflict"]],
        [4, 1]
    );
}

#[test]
fn the_release_reads_a_signed_stamp_and_relays_its_signature() {
    let (time, keys) = (Time::default(), "0123456789abcdef0123456789abcdef");
    let keys: antecede::SigningKeys = keys.parse().unwrap();
    let signed = keys.sign(&time.node("new").stamp(), b"paid");
    let relay = old_writer(&time, "old");
    let message = old_deliver(relay.node(), &carrying(signed.to_string()));
    let relayed = old_send(&relay.relaying(message.stamp().unwrap()));
    assert_eq!(keys.verify(&stamp_of(&relayed), b"paid"), Ok(()));
}

#[test]
fn the_release_relays_a_generation() {
    let time = Time::default();
    let (healed, old, beyond) = (time.node("a"), old_writer(&time, "b"), time.node("c"));
    let blind = forge::Forgery::of(&time.node("forger").stamp()).forgetting(0, forge::LAST_DATE);
    healed.merge(&blind.stamp()).unwrap();
    time.pass(SECOND);
    old_deliver(old.node(), &send(&healed.publisher()));
    deliver(&subscribe(&beyond), &old_send(&old));

    assert_eq!(beyond.stats().generations, 1);
    for other in [beyond.stamp(), stamp_of(&old_send(&old))] {
        assert_eq!(
            healed.stamp().relation(&other),
            antecede::Relation::Concurrent
        );
    }
}
