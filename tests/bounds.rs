//! Memory and allocations.

mod support;

use allocation_counter::measure;
use antecede::transport::{HEADER, Headers, HeadersMut, Route};
use antecede::{Node, Notice, Stamping};
use support::*;

fn peers(node: &Node, count: usize) {
    (0..count).for_each(|_| node.merge(&support::node("peer").stamp()).unwrap());
}

#[test]
fn a_node_holds_under_64_mb_after_any_number_of_keys() {
    let keys = scale(200_000, 10_000_000);
    let writer = node("writer");
    peers(&writer, 15);
    let stamps = writer.publisher();
    let subscription = subscribe(&node("consumer"));
    let memory = measure(|| {
        for at in 0..keys {
            // Keyed and not, each on a destination of its own, to fill every table.
            let name = format!("order-{at}");
            let stamp = if at % 10 == 0 {
                stamps.stamp()
            } else {
                stamps.key(&name).stamp()
            };
            subscription.deliver(&carrying(stamp.to_string()), Route::new(&name));
        }
    });
    let stats = subscription.node().stats();
    println!(
        "{keys} keys: {} bytes at most, {} keys remembered",
        memory.bytes_max, stats.keys
    );
    assert!(memory.bytes_max < 56_000_000, "{memory:?}");
    assert!(stats.keys_evicted > 0 && stats.destinations_evicted > 0 && stats.stamps_evicted > 0);
}

#[test]
fn the_default_node_holds_all_its_keys_in_64_mb_at_any_fleet_size() {
    const KEYS: u64 = 100_000;
    let key = |at: u64| format!("order-{at:036}");
    for fleet in [3, 170, 1000] {
        let time = Time::default();
        let writer = time.node("a-service-with-a-long-name");
        for _ in 1..fleet {
            time.pass(10);
            writer.merge(&time.node("peer").stamp()).unwrap();
        }
        let (template, consumer) = (writer.publisher(), time.node("consumer"));
        let write = |at| {
            let mut headers = send(&template.key(key(at)).based_on(&writer.stamp()));
            let trace = format!("00-{:032x}-{:016x}-01", at + 1, at + 1);
            headers.insert("traceparent".into(), trace.into());
            headers
        };
        let (subscription, publisher) = (subscribe(&consumer), consumer.publisher());
        let writes: Vec<_> = (0..KEYS).map(write).collect();
        let memory = measure(|| {
            for (at, headers) in (0..KEYS).zip(&writes) {
                let message =
                    subscription.deliver(headers, Route::new(&format!("orders.{at:036}")));
                drop(publisher.key(key(at)).replying_to(&message).stamp());
            }
        });
        println!("{fleet} nodes: {} bytes at most", memory.bytes_max);
        let stats = consumer.stats();
        assert_eq!((stats.keys, stats.keys_evicted), (KEYS, 0));
        // An allocator adds about 16 bytes to each block.
        assert!(
            memory.bytes_max + 16 * memory.count_max < 64_000_000,
            "{memory:?}"
        );

        time.pass(SECOND);
        let rival = send(&time.node("rival").publisher().key(key(0)));
        let found = deliver(&subscription, &rival)
            .conflict()
            .unwrap()
            .other()
            .unwrap()
            .clone();
        assert_eq!(
            (found.stamp(), found.key()),
            (&stamp_of(&writes[0]), Some(&*key(0)))
        );
        assert!(found.trace().is_some() && found.destination().starts_with("orders."));
    }
}

#[test]
fn evicting_a_key_that_could_still_race_is_reported_once_a_window() {
    for (pause, expected) in [(2 * MINUTE, 0), (SECOND, 2)] {
        let (time, notices) = (Time::default(), Tape::new());
        let builder = time
            .builder("consumer", 0)
            .max_keys(10, 1 << 20)
            .on_notice(notices.recorder());
        let (subscription, writer) = (subscribe(&builder.build().unwrap()), time.node("writer"));
        for at in 0..100 {
            time.pass(pause);
            deliver(
                &subscription,
                &send(&writer.publisher().key(at.to_string())),
            );
        }
        let is_eviction =
            |it: &Notice| matches!(it, Notice::KeyEvicted { age } if age.as_secs() == 10);
        assert_eq!(
            notices.take().iter().map(is_eviction).collect::<Vec<_>>(),
            vec![true; expected]
        );
    }
}

#[test]
fn heads_are_capped_oldest_first() {
    let subscription = subscribe(&Node::builder("observer").max_heads(3).build().unwrap());
    let conflicts = (0..6).map(|at| {
        deliver(
            &subscription,
            &send(&node(&at.to_string()).publisher().key("k")),
        )
    });
    let last = conflicts.collect::<Vec<_>>().remove(5);
    let rivals: Vec<_> = last
        .findings()
        .iter()
        .map(|finding| finding.other().unwrap().stamp().name())
        .collect();
    assert_eq!(
        (rivals, subscription.node().stats().heads_evicted),
        (vec!["2", "3", "4"], 3)
    );
}

#[test]
fn the_header_costs_at_most_18_bytes_an_entry() {
    let time = Time::default();
    for entries in [1, 3, 16, 64, 160] {
        let hub = time.node("hub");
        for _ in 1..entries {
            time.pass(9 * MINUTE / entries);
            hub.merge(&time.node("peer").stamp()).unwrap();
        }
        (0..70_000).for_each(|_| hub.merge(&hub.stamp()).unwrap());
        let stamp = hub.stamp();
        assert_eq!(stamp.clock().len() as i64, entries);
        assert!(stamp.to_string().len() as i64 <= 18 * entries + 64 + 3);
    }
}

struct OneHeader(Option<String>);

impl Headers for OneHeader {
    fn get(&self, name: &'static str) -> Option<&[u8]> {
        self.0
            .as_deref()
            .filter(|_| name == HEADER)
            .map(str::as_bytes)
    }
}

impl HeadersMut for OneHeader {
    fn set(&mut self, _: &'static str, value: String) {
        self.0 = Some(value);
    }

    fn remove(&mut self, _: &'static str) {}
}

#[test]
fn the_steady_state_allocates_only_the_header() {
    let time = Time::default();
    let [a, b] = ["A", "B"].map(|name| time.node(name));
    peers(&a, 14);
    for key in [None, Some("k")] {
        let sides = [(&a, &b), (&b, &a)].map(|(from, to)| {
            (
                key.map_or(from.publisher(), |key| from.publisher().key(key)),
                subscribe(to),
            )
        });
        let exchange = |count: usize| {
            for (publisher, subscription) in sides.iter().cycle().take(count) {
                let mut headers = OneHeader(None);
                publisher.prepare(&mut headers, Route::new("topic")).sent();
                assert!(
                    subscription
                        .deliver(&headers, Route::new("topic"))
                        .findings()
                        .is_empty()
                );
            }
        };
        exchange(40_000);
        assert_eq!(measure(|| exchange(1000)).count_total, 1000);
    }
}

#[test]
fn bad_settings_are_refused_by_name() {
    let refusal = |builder: antecede::NodeBuilder| builder.build().unwrap_err().to_string();
    assert!(refusal(Node::builder("")).contains("name"));
    assert!(refusal(Node::builder("n".repeat(129))).contains("128"));
    assert!(refusal(Node::builder("n").header_budget(100)).contains("header_budget"));
    assert!(
        refusal(Node::builder("n").horizon(std::time::Duration::from_secs(1))).contains("horizon")
    );
    assert!(refusal(Node::builder("n").max_heads(0)).contains("max_heads"));
}
