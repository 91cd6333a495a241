//! Signed stamps, as a fleet and an outsider meet them.

mod support;

use std::time::Duration;

use antecede::memory::{Broker, HeaderMap};
use antecede::transport::{HEADER, Route, Subscription};
use antecede::{Causality, Node, Ordered, SigningKeys, Stamp, StampError, Stamping, Status};
use base64_simd::URL_SAFE_NO_PAD as BASE64;
use futures_util::StreamExt;
use support::*;

const OLD: &str = "000102030405060708090a0b0c0d0e0f";
const NEW: &str = "f0e1d2c3b4a5968778695a4b3c2d1e0f";

fn keys(text: &str) -> SigningKeys {
    text.parse().unwrap()
}

fn member(name: &str, keys: &SigningKeys) -> Node {
    Node::builder(name).signing(keys).build().unwrap()
}

fn post(handle: &impl Stamping, payload: &str) -> HeaderMap {
    let (mut headers, route) = (HeaderMap::new(), Route::new("topic"));
    let publisher = handle.publisher();
    publisher
        .prepare(&mut headers, route.body(payload.as_bytes()))
        .sent();
    headers
}

fn get(subscription: &Subscription, headers: &HeaderMap, payload: &str) -> Causality {
    subscription.deliver(headers, Route::new("topic").body(payload.as_bytes()))
}

fn status(receiver: &Node, sender: &Node) -> Status {
    get(
        &subscribe(receiver),
        &post(&sender.publisher(), "paid"),
        "paid",
    )
    .status()
}

#[test]
fn what_an_outsider_can_send_is_delivered_but_neither_merged_nor_judged() {
    let fleet = keys(OLD);
    let inbox = subscribe(&member("receiver", &fleet));
    let write = |node: &Node| post(&node.publisher().key("k"), "paid");
    assert_eq!(
        get(&inbox, &write(&member("first", &fleet)), "paid").status(),
        Status::Stamped
    );

    let rival = write(&member("rival", &fleet));
    for (headers, payload, cause) in [
        (&write(&node("outsider")), "paid", StampError::Unsigned),
        (
            &write(&member("outsider", &keys(NEW))),
            "paid",
            StampError::UnknownKey,
        ),
        (&rival, "void", StampError::BadSignature),
        (&rival, "", StampError::BadSignature),
    ] {
        let got = get(&inbox, headers, payload);
        assert_eq!(
            (got.status(), got.stamp()),
            (Status::Malformed(cause), None)
        );
        assert_eq!(kinds(&got), []);
    }
    assert_eq!(
        deliver(&inbox, &rival).status(),
        Status::Malformed(StampError::NoPayload)
    );
    let stats = inbox.node().stats();
    assert_eq!(
        (stats.clock_entries, stats.unsigned, stats.badly_signed),
        (2, 1, 4)
    );
    assert!(get(&inbox, &rival, "paid").conflict().is_some());
}

#[test]
fn no_bit_of_a_stamp_can_be_changed() {
    let fleet = keys(OLD);
    let (sender, inbox) = (
        member("sender", &fleet),
        subscribe(&member("receiver", &fleet)),
    );
    let writer = sender
        .publisher()
        .key("k")
        .scope("s")
        .based_on(&node("other").stamp());
    let envelope = BASE64
        .decode_to_vec(&post(&writer, "paid")[HEADER][2..])
        .unwrap();
    for bit in 0..envelope.len() * 8 {
        let mut altered = envelope.clone();
        altered[bit / 8] ^= 1 << (bit % 8);
        let headers = carrying(format!("1.{}", BASE64.encode_to_string(altered)));
        assert_eq!(get(&inbox, &headers, "paid").stamp(), None, "bit {bit}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_unsigned_stamp_holds_nothing_back() {
    let (broker, receiver) = (Broker::new(), member("receiver", &keys(OLD)));
    let source = broker.client(&receiver).subscribe("orders");
    let mut inbox = Ordered::new(&receiver, "s").source(source).unwrap();
    let outsider = broker.client(&node("outsider")).scope("s");
    outsider.publish("elsewhere", "cause");
    outsider.publish("orders", "effect");

    let got = tokio::time::timeout(Duration::from_millis(1), inbox.next()).await;
    let got = got.expect("no wait").unwrap();
    assert_eq!(
        got.causality().status(),
        Status::Malformed(StampError::Unsigned)
    );
}

#[test]
fn signing_is_turned_on_one_service_at_a_time() {
    let fleet = keys(OLD);
    let lenient = Node::builder("lenient").signing(&fleet).accept_unsigned();
    let stages = [
        node("plain"),
        lenient.build().unwrap(),
        member("strict", &fleet),
    ];
    for pair in stages.windows(2) {
        assert_eq!(status(&pair[0], &pair[1]), Status::Stamped);
        assert_eq!(status(&pair[1], &pair[0]), Status::Stamped);
    }
    assert_eq!(stages[1].stats().unsigned, 1);
    let moved = post(&stages[2].publisher(), "paid");
    let got = get(&subscribe(&stages[1]), &moved, "void");
    assert_eq!(got.status(), Status::Malformed(StampError::BadSignature));
}

#[test]
fn keys_rotate_while_nodes_run() {
    let held = [keys(OLD), keys(OLD)];
    let [a, b] = [0, 1].map(|at| member("service", &held[at]));
    let early = post(&a.publisher(), "paid");
    for stage in [format!("{OLD},{NEW}"), format!("{NEW},{OLD}"), NEW.into()] {
        assert_eq!(
            get(&subscribe(&b), &early, "paid").status(),
            Status::Stamped
        );
        for keys_of_one in &held {
            keys_of_one.replace(&keys(&stage));
            assert_eq!([status(&a, &b), status(&b, &a)], [Status::Stamped; 2]);
        }
    }
    let late = get(&subscribe(&b), &early, "paid");
    assert_eq!(late.status(), Status::Malformed(StampError::UnknownKey));
}

#[test]
fn outboxes_and_requeues_keep_working() {
    let (fleet, rotated) = (keys(OLD), keys(&format!("{NEW},{OLD}")));
    let inbox = subscribe(&member("receiver", &rotated));
    let row = member("writer", &fleet).publisher().key("k").stamp();

    let sent = post(&member("relay", &fleet).publisher().relaying(&row), "paid");
    let got = get(&inbox, &sent, "paid");
    assert_eq!(got.stamp(), Some(&row));
    // A requeue may wrap the payload, and is signed anew.
    let again = post(
        &inbox.node().publisher().relaying(got.stamp().unwrap()),
        "[paid]",
    );
    assert_eq!(again[HEADER].len(), sent[HEADER].len());
    assert_eq!(keys(NEW).verify(&stamp_of(&again), b"[paid]"), Ok(()));

    let by_another_program = carrying(fleet.sign(&row, b"paid").to_string());
    assert_eq!(get(&inbox, &by_another_program, "paid").stamp(), Some(&row));
}

#[test]
fn a_signed_header_keeps_to_the_budget() {
    let builder = Node::builder("n".repeat(128)).header_budget(1024);
    let sender = builder.signing(&keys(OLD)).build().unwrap();
    let writer = sender
        .publisher()
        .key("k".repeat(256))
        .scope("s".repeat(64));
    let lengths = (0..200).map(|_| {
        sender.merge(&node("peer").stamp()).unwrap();
        post(&writer, "paid")[HEADER].len()
    });
    assert!((1000..=1024).contains(&lengths.max().unwrap()));
}

#[test]
fn the_vectors_are_signed_as_specified() {
    let vectors: serde_json::Value = serde_json::from_str(include_str!("vectors.json")).unwrap();
    for vector in vectors["signatures"].as_array().unwrap() {
        let field = |name: &str| vector[name].as_str().unwrap();
        let stamp: Stamp = field("unsigned").parse().unwrap();
        let signed = keys(field("key")).sign(&stamp, field("payload").as_bytes());
        assert_eq!(signed.to_string(), field("header"));
    }
}

#[test]
fn keys_are_read_as_people_save_them_and_never_shown() {
    let stamp = keys(NEW).sign(&node("A").stamp(), b"");
    let upper = NEW.to_uppercase();
    for text in [
        format!("\u{feff}# Fleet keys\r\n\r\n{OLD} # until June\r\n  {upper}\r\n"),
        format!("# Fleet keys\r{OLD}\r{NEW}"),
        format!("{OLD}, {NEW}"),
    ] {
        assert_eq!(keys(&text).verify(&stamp, b""), Ok(()));
    }
    for (text, expected) in [
        (format!("{OLD}\n{}", &NEW[1..]), "line 2"),
        (format!("Fleet keys\n{NEW}"), "line 1"),
        ("# none yet\n".into(), "no signing key"),
    ] {
        let error = text.parse::<SigningKeys>().unwrap_err();
        let shown = format!("{error} {error:?}");
        assert!(
            shown.contains(expected) && !shown.contains(&NEW[4..12]),
            "{shown}"
        );
    }
    assert_eq!(format!("{:?}", keys(NEW)), "SigningKeys { .. }");
}
