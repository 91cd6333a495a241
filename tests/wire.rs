//! The header's format, and what a bad one does. `vectors.json` pins format 1: never edit a row.

mod support;

use antecede::{
    Basis, Clock, Finding, Node, Register, Relation, Stamp, StampError, Stamping, Status,
};
use base64_simd::URL_SAFE_NO_PAD as BASE64;
use serde_json::{Value, json};
use support::*;

fn vectors(kind: &str) -> Vec<Value> {
    let mut all: Value = serde_json::from_str(include_str!("vectors.json")).unwrap();
    serde_json::from_value(all[kind].take()).unwrap()
}

fn header(vector: &Value) -> &str {
    vector["header"].as_str().unwrap()
}

/// A clock's entries in the vectors' terms.
fn entries(clock: &Clock) -> Value {
    let repr = serde_json::to_value(clock).unwrap();
    let entry = |it: &Value| {
        let mark = it["mark"].as_u64().unwrap();
        json!({ "node": it["node"], "counter": mark / 16, "age": mark % 16, "date": it["date"] })
    };
    repr["entries"]
        .as_array()
        .unwrap()
        .iter()
        .map(entry)
        .collect()
}

fn envelope(stamp: &Stamp) -> Vec<u8> {
    BASE64.decode_to_vec(&stamp.to_string()[2..]).unwrap()
}

#[test]
fn the_vectors_read_as_specified() {
    for vector in vectors("stamps") {
        let stamp: Stamp = header(&vector).parse().unwrap();
        let sender = &vector["clock"][vector["sender"].as_u64().unwrap() as usize];
        assert_eq!(
            json!(stamp.id()),
            json!({ "node": sender["node"], "counter": sender["counter"] })
        );
        assert_eq!(
            json!([stamp.name(), stamp.key(), stamp.scope()]),
            json!([vector["name"], vector["key"], vector["scope"]])
        );
        assert_eq!(entries(stamp.clock()), vector["clock"]);
        assert_eq!(
            json!(stamp.clock())["floor"],
            *vector.get("floor").unwrap_or(&json!([]))
        );
        assert_eq!(json!(stamp.basis().map(entries)), vector["basis"]);
        assert_eq!(
            stamp.to_string(),
            header(&vector),
            "a relay must keep every byte"
        );
    }
}

#[test]
fn the_vectors_have_read_what_is_specified() {
    for vector in vectors("readings") {
        let write: Stamp = header(&vector).parse().unwrap();
        for (list, expected) in [("has_read", true), ("has_not_read", false)] {
            for earlier in vector[list].as_array().unwrap() {
                let mut register = Register::new();
                register.apply(&earlier.as_str().unwrap().parse().unwrap(), ());
                assert_eq!(
                    register.validate(&write).is_ok(),
                    expected,
                    "{}",
                    vector["about"]
                );
                register.apply(&write, ());
                assert_eq!(
                    register.siblings().len() == 1,
                    expected,
                    "{}",
                    vector["about"]
                );
            }
        }
    }
}

#[test]
fn a_malformed_stamp_names_its_cause_and_merges_nothing() {
    let mut cases: Vec<(String, StampError)> =
        [vectors("malformed"), vectors("malformed accounts")]
            .concat()
            .iter()
            .map(|it| {
                (
                    header(it).to_owned(),
                    serde_json::from_value(it["cause"].clone()).unwrap(),
                )
            })
            .collect();
    cases.push((
        format!("1.{}", "A".repeat(70_000)),
        StampError::Oversized(70_002),
    ));

    let subscription = subscribe(&node("consumer"));
    for (header, cause) in &cases {
        assert_eq!(
            deliver(&subscription, &carrying(&**header)).status(),
            Status::Malformed(*cause),
            "{header}"
        );
    }
    assert_eq!(subscription.node().clock().len(), 1);
    assert_eq!(subscription.node().stats().malformed, cases.len() as u64);
}

#[test]
fn every_truncation_is_malformed() {
    for vector in vectors("stamps") {
        let header = header(&vector);
        assert!((0..header.len()).all(|len| header[..len].parse::<Stamp>().is_err()));
    }
}

#[test]
fn a_stamp_that_claims_to_be_mine_and_is_not_is_malformed() {
    let forge = |victim: &Node| {
        let mut forged = envelope(&victim.stamp());
        // name (2), sender (1), ids (8), the length of the marks (1), and then the one mark.
        forged[12] = 9 * 16;
        format!("1.{}", BASE64.encode_to_string(forged))
    };
    let [merger, victim] = ["M", "V"].map(node);
    assert_eq!(
        merger.merge(&forge(&merger).parse().unwrap()),
        Err(StampError::AheadOfReceiver)
    );
    let forged = forge(&victim);
    assert_eq!(
        deliver(&subscribe(&victim), &carrying(&*forged)).status(),
        Status::Malformed(StampError::AheadOfReceiver)
    );

    let peer = node("peer");
    peer.merge(&forged.parse().unwrap()).unwrap();
    assert_eq!(victim.stamp().relation(&peer.stamp()), Relation::Concurrent);
}

#[test]
fn mutated_stamps_neither_panic_nor_allocate_out_of_proportion() {
    let seeds: Vec<_> = [vectors("stamps"), vectors("readings")]
        .concat()
        .iter()
        .map(|it| envelope(&header(it).parse().unwrap()))
        .collect();
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(7), 0);
    let subscription = subscribe(&node("consumer"));
    let mut register = Register::new();
    for _ in 0..scale(30_000, 1_000_000) {
        let mut bytes = seeds[random.usize(..seeds.len())].clone();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len());
            match random.u8(..4) {
                0 => bytes.insert(at, random.u8(250..)),
                1 => drop(bytes.remove(at)),
                _ => bytes[at] = random.u8(..),
            }
        }
        let header = format!("1.{}", BASE64.encode_to_string(bytes));
        let mut parsed = None;
        let memory = allocation_counter::measure(|| parsed = header.parse::<Stamp>().ok());
        assert!(
            memory.bytes_total as usize <= 4096 + 16 * header.len(),
            "{header}"
        );

        if let Some(stamp) = parsed {
            accepted += 1;
            deliver(&subscription, &carrying(header));
            let next = subscription
                .node()
                .publisher()
                .key("k")
                .based_on(&stamp)
                .stamp()
                .to_string();
            assert!(
                next.len() <= 3072 && next.parse::<Stamp>().is_ok(),
                "what we write must always read"
            );
            register = if register.siblings().len() > 8 {
                Register::new()
            } else {
                register
            };
            register.apply(&stamp, ());
        }
    }
    assert!(accepted > 1000);
}

#[test]
fn value_types_survive_serde() {
    fn round_trip<T: serde::Serialize + serde::de::DeserializeOwned>(value: &T) -> T {
        let copy: T = serde_json::from_value(json!(value)).unwrap();
        assert_eq!(json!(copy), json!(value));
        copy
    }
    let subscription = subscribe(&Node::builder("observer").build().unwrap());
    deliver(&subscription, &send(&node("A").publisher().key("k")));
    let verdict = deliver(&subscription, &send(&node("B").publisher().key("k")));
    let (stamp, finding): (_, &Finding) = (verdict.stamp().unwrap(), verdict.conflict().unwrap());

    assert_eq!(
        round_trip(finding).to_string(),
        r#"conflict on key "k": B:1 on topic and A:1 on topic were written unaware of each other"#
    );
    assert_eq!(&round_trip(stamp), stamp);
    round_trip(&(
        verdict.status(),
        Basis::from(stamp),
        subscription.node().clock(),
        subscription.node().stats(),
        Relation::Unknown,
    ));
    assert!(
        serde_json::from_value::<Clock>(
            json!({ "entries": [], "floor": [{ "from": 2, "to": 1, "age": 0 }] })
        )
        .is_err()
    );
}
