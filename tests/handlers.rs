//! What a write is taken to have read, rule by rule.

mod support;

use antecede::memory::{Broker, Client, HeaderMap, Message};
use antecede::transport::{Route, Subscription};
use antecede::{Causality, Evidence, Finding, Handler, Node, Notice, Publisher, Stamping};
use futures_util::StreamExt;
use support::*;

/// Nodes on simulated time, and an observer.
struct Fleet {
    time: Time,
    observer: Subscription,
}

impl Fleet {
    fn new() -> Self {
        let time = Time::default();
        Self {
            observer: subscribe(&time.node("observer")),
            time,
        }
    }

    fn writer(&self, name: &str) -> Publisher {
        self.time.node(name).publisher().key("k")
    }

    /// Delivers a command, which has no key.
    fn command(&self, to: &Publisher) -> Causality {
        deliver(
            &subscribe(to.node()),
            &send(&self.time.node("gateway").publisher()),
        )
    }

    /// The evidence of each alarm that a write raises at the observer.
    fn alarms(&self, write: &HeaderMap) -> Vec<Evidence> {
        let found = deliver(&self.observer, write);
        found
            .findings()
            .iter()
            .filter(|it| !it.is_echo())
            .filter_map(Finding::evidence)
            .collect()
    }
}

/// Starts two handlers on one node, and counts the conflicts once each has written in its own way.
async fn conflicts_of_two(handle: impl AsyncFn(Client, Message)) -> u64 {
    let (broker, orders) = (Broker::new(), node("orders"));
    let client = broker.client(&orders);
    let commands = client.subscribe("commands").take(2);
    (0..2).for_each(|_| broker.client(&node("gateway")).publish("commands", ""));
    for command in commands.collect::<Vec<_>>().await {
        handle(client.key("k"), command).await;
    }
    orders.stats().findings(antecede::FindingKind::Conflict)
}

#[tokio::test(flavor = "multi_thread")]
async fn every_way_to_name_a_handler_gives_the_same() {
    let write = async |client: Client| {
        tokio::task::yield_now().await;
        client.publish("orders", "");
    };
    assert_eq!(
        conflicts_of_two(async |client, _| write(client).await).await,
        0,
        "no handler"
    );

    let counts = [
        conflicts_of_two(async |client, it| write(client.replying_to(&it)).await).await,
        conflicts_of_two(async |client, it| it.causality().handler().run(write(client)).await)
            .await,
        conflicts_of_two(async |client, it| {
            let spawning = async move { tokio::spawn(Handler::current().run(write(client))).await };
            tokio::spawn(it.causality().handler().run(spawning))
                .await
                .unwrap()
                .unwrap();
        })
        .await,
        conflicts_of_two(async |client, it| {
            let handler = it.causality().handler();
            std::thread::spawn(move || handler.call(|| client.publish("orders", "")))
                .join()
                .unwrap();
        })
        .await,
        #[cfg(feature = "telemetry")]
        conflicts_of_two(async |client, it| {
            use opentelemetry::trace::FutureExt;
            let spawning = async move { tokio::spawn(write(client).with_current_context()).await };
            spawning
                .with_context(it.causality().context())
                .await
                .unwrap();
        })
        .await,
        #[cfg(feature = "telemetry")]
        conflicts_of_two(async |client, it| {
            use tracing_opentelemetry::OpenTelemetrySpanExt;
            use tracing_subscriber::layer::SubscriberExt;
            let subscriber = tracing_subscriber::registry().with(tracing_opentelemetry::layer());
            let _default = tracing::subscriber::set_default(subscriber);
            let span = tracing::info_span!("handle");
            span.set_parent(it.causality().context()).unwrap();
            tracing::Instrument::instrument(write(client), span).await;
        })
        .await,
    ];
    assert!(counts.iter().all(|&count| count == 1), "{counts:?}");
}

#[test]
fn a_handler_ends_with_its_work_even_if_that_panics() {
    let fleet = Fleet::new();
    let orders = fleet.writer("orders");
    let handler = fleet.command(&orders).handler();
    fleet.alarms(&send(&orders));
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        handler.call(|| panic!("a bug"))
    }))
    .unwrap_err();
    assert_eq!(fleet.alarms(&send(&orders)), []);
}

#[test]
fn a_handler_has_read_its_own_writes_and_those_from_before_it_began() {
    let fleet = Fleet::new();
    let orders = fleet.writer("orders");
    let first = send(&orders);
    fleet.alarms(&first);
    let command = fleet.command(&orders);
    let handler = orders.replying_to(&command);
    for publisher in [&handler, &handler, &handler.based_on(&stamp_of(&first))] {
        assert_eq!(fleet.alarms(&send(publisher)), []);
    }
    let other = orders.replying_to(&fleet.command(&orders));
    assert_eq!(
        fleet.alarms(&send(&other.based_on(&stamp_of(&first)))),
        [Evidence::Basis]
    );
}

#[test]
fn a_handler_has_not_read_what_its_node_heard_of_after_it_began() {
    let fleet = Fleet::new();
    let [slow, fast] = ["slow", "fast"].map(|name| fleet.writer(name));
    let command = fleet.command(&slow);
    fleet.alarms(&send(&fast));
    // Only a heartbeat comes, and not the write itself.
    slow.node().merge(&fast.node().stamp()).unwrap();
    assert_eq!(
        fleet.alarms(&send(&slow.replying_to(&command))),
        [Evidence::Overlapped]
    );
}

#[test]
fn replicas_share_a_store_and_services_do_not() {
    for (name, pause, expected) in [
        ("orders", 50, vec![Evidence::Overlapped]),
        ("orders", 200, vec![]),
        ("billing", 200, vec![Evidence::Unaware]),
        ("billing", 2 * MINUTE, vec![]),
    ] {
        let fleet = Fleet::new();
        fleet.alarms(&send(&fleet.writer("orders")));
        fleet.time.pass(pause);
        let second = fleet.writer(name);
        let command = fleet.command(&second);
        fleet.time.pass(5 * SECOND);
        assert_eq!(
            fleet.alarms(&send(&second.replying_to(&command))),
            expected,
            "{name} after {pause}"
        );
    }
}

#[test]
fn a_conflict_tells_replicas_apart_and_says_what_it_rests_on() {
    let fleet = Fleet::new();
    let replicas = ["orders"; 2].map(|name| fleet.writer(name));
    let [_, second] = replicas
        .each_ref()
        .map(|it| deliver(&fleet.observer, &send(it)));
    let [a, b] = replicas.map(|it| it.node().id().to_string()[..4].to_owned());
    let conflict = second.conflict().unwrap();
    assert_eq!(
        conflict.to_string(),
        format!(
            "conflict on key \"k\": orders#{b}:1 on topic and orders#{a}:1 on topic overlapped, or \
             came too close together to tell"
        )
    );
    assert_eq!(serde_json::json!(conflict)["evidence"], "overlapped");
}

#[test]
fn a_replica_that_is_delivered_a_write_it_missed_reports_it_but_one_that_relays_it_does_not() {
    let fleet = Fleet::new();
    let [first, reader, relay] = ["orders"; 3].map(|name| fleet.writer(name));
    let write = send(&first);
    fleet.time.pass(SECOND);
    send(&reader);
    assert!(
        deliver(&subscribe(reader.node()), &write)
            .conflict()
            .is_some()
    );

    send(&relay.relaying(&stamp_of(&write)));
    send(&relay);
    assert_eq!(
        relay
            .node()
            .stats()
            .findings(antecede::FindingKind::Conflict),
        0
    );
}

#[test]
fn a_write_derived_from_an_excused_one_inherits_the_excuse() {
    for is_reply in [true, false] {
        let fleet = Fleet::new();
        fleet.alarms(&send(&fleet.writer("orders")));
        fleet.time.pass(SECOND);
        // The observer never gets this one.
        let excused = send(&fleet.writer("orders"));
        let billing = fleet.writer("billing");
        let message = deliver(&subscribe(billing.node()), &excused);
        let billing = if is_reply {
            billing.replying_to(&message)
        } else {
            billing
        };
        assert_eq!(fleet.alarms(&send(&billing)), []);
    }
}

#[test]
fn a_message_without_a_stamp_is_named_and_its_neighbours_are_not_blamed() {
    for is_reply in [true, false] {
        let (fleet, notices) = (Fleet::new(), Tape::new());
        let shipping = fleet
            .time
            .builder("shipping", 0)
            .on_notice(notices.recorder())
            .build()
            .unwrap();
        fleet.alarms(&send(&fleet.writer("orders")));
        fleet.time.pass(20);
        let message = subscribe(&shipping).deliver(&HeaderMap::new(), Route::new("legacy.out"));
        let keyed = shipping.publisher().key("k");
        let keyed = if is_reply {
            keyed.replying_to(&message)
        } else {
            keyed
        };

        let found = deliver(&fleet.observer, &send(&keyed));
        assert_eq!((kinds(&found), found.unknown_relations()), (vec![], 1));
        send(&keyed);
        let [Notice::BrokenPath { destination }] = &notices.take()[..] else {
            panic!("one notice")
        };
        assert_eq!(destination, "legacy.out");
        // What happens after the break can be told again.
        fleet.time.pass(SECOND);
        assert_eq!(
            fleet.alarms(&send(&fleet.writer("support"))),
            [Evidence::Unaware]
        );
    }
}

#[test]
fn replicas_that_overlap_are_found_even_if_their_commands_have_no_stamps() {
    let fleet = Fleet::new();
    let handlers = ["orders"; 2].map(|name| {
        let replica = fleet.writer(name);
        replica.replying_to(&deliver(&subscribe(replica.node()), &HeaderMap::new()))
    });
    fleet.time.pass(30);
    assert_eq!(
        handlers.map(|it| fleet.alarms(&send(&it))),
        [vec![], vec![Evidence::Overlapped]]
    );
}

#[test]
fn a_declared_store_excuses_overlap_but_no_stale_basis() {
    let fleet = Fleet::new();
    let replica = || -> Node {
        fleet
            .time
            .builder("orders", 0)
            .serialized_writes()
            .build()
            .unwrap()
    };
    let writes = [
        replica().publisher(),
        replica().publisher(),
        replica().publisher().based_on(None),
    ];
    fleet.alarms(&send(&writes[0].key("k")));
    assert_eq!(fleet.alarms(&send(&writes[1].key("k"))), []);
    fleet.time.pass(10);
    assert_eq!(fleet.alarms(&send(&writes[2].key("k"))), [Evidence::Basis]);
}

#[test]
fn later_writes_echo_a_lost_update_for_one_window_and_a_new_one_is_an_alarm() {
    let fleet = Fleet::new();
    let write = |name, read: Option<&Causality>| {
        fleet.time.pass(SECOND);
        let publisher = fleet.writer(name).based_on(read.and_then(Causality::stamp));
        deliver(&fleet.observer, &send(&publisher))
    };
    let (_lost, survivor) = (write("orders", None), write("orders", None));
    let alarm = survivor.conflict().unwrap().id();

    let reader = write("billing", Some(&survivor));
    assert!(reader.conflict().is_none());
    assert_eq!(reader.findings()[0].echo_of(), Some(alarm.clone()));
    assert!(
        reader.findings()[0]
            .to_string()
            .starts_with(&format!("echo of conflict {alarm} on key"))
    );

    let stale = write("support", Some(&survivor));
    assert_eq!(
        stale.conflict().unwrap().other().unwrap().stamp().name(),
        "billing"
    );

    fleet.time.pass(2 * MINUTE);
    let last_echoes = write("audit", Some(&stale));
    assert!(last_echoes.conflict().is_none() && last_echoes.findings().len() == 2);
    assert_eq!(kinds(&write("audit", Some(&last_echoes))), []);
}

#[test]
fn a_fork_is_one_alarm_in_whatever_order_its_writes_arrive() {
    let fleet = Fleet::new();
    let root = send(&fleet.writer("root"));
    let mut writes = vec![root.clone()];
    for _ in 0..2 {
        let mut last = root.clone();
        for name in ["a", "b", "c"] {
            last = send(&fleet.writer(name).based_on(&stamp_of(&last)));
            writes.push(last.clone());
        }
    }
    for seed in 0..200 {
        fastrand::Rng::with_seed(seed).shuffle(&mut writes);
        let fleet = Fleet::new();
        assert_eq!(
            writes.iter().flat_map(|write| fleet.alarms(write)).count(),
            1,
            "seed {seed}"
        );
    }
}

#[test]
fn a_basis_from_another_key_hides_nothing_that_it_had_not_read() {
    let fleet = Fleet::new();
    let [a, b] = ["A", "B"].map(|name| fleet.writer(name));
    let first = b.based_on(None).stamp();
    fleet.alarms(&send(&a.based_on(&first)));
    let price = a.key("price").based_on(None).stamp();
    assert_eq!(
        fleet.alarms(&send(&b.based_on(&first).based_on(&price))),
        [Evidence::Basis]
    );
}

#[test]
fn an_excuse_from_a_fast_clock_hides_no_fork() {
    let fleet = Fleet::new();
    let fast = fleet.time.builder("orders", 5 * SECOND).build().unwrap();
    let root = fast.publisher().key("k").stamp();
    let fork = || {
        fleet.time.pass(500);
        fleet.alarms(&send(&fleet.writer("orders").based_on(&root)))
    };
    assert_eq!([fork(), fork()], [vec![], vec![Evidence::Basis]]);
}

#[test]
fn no_excuse_is_inherited_from_a_write_that_came_after_the_handler_began() {
    let fleet = Fleet::new();
    let billing = fleet
        .time
        .builder("billing", 0)
        .serialized_writes()
        .build()
        .unwrap();
    let shipping = fleet.writer("shipping");
    let command = fleet.command(&shipping);
    let write = send(&billing.publisher().key("k"));
    fleet.alarms(&write);
    deliver(&subscribe(shipping.node()), &write);
    assert_eq!(
        fleet.alarms(&send(&shipping.replying_to(&command))),
        [Evidence::Overlapped]
    );
}

#[test]
fn a_write_from_the_losing_side_long_after_is_a_new_alarm() {
    let fleet = Fleet::new();
    let [a, b] = ["A", "B"].map(|name| fleet.writer(name));
    let [cached, mut latest] = [&a, &b].map(|writer| send(&writer.based_on(None)));
    assert_eq!(
        [&cached, &latest].map(|write| fleet.alarms(write).len()),
        [0, 1]
    );
    for _ in 0..10 {
        fleet.time.pass(MINUTE);
        latest = send(&b.based_on(&stamp_of(&latest)));
        assert_eq!(fleet.alarms(&latest), []);
    }
    assert_eq!(
        fleet.alarms(&send(&a.based_on(&stamp_of(&cached)))),
        [Evidence::Basis]
    );
}

#[test]
fn each_overlap_of_handlers_is_an_alarm_even_if_their_commands_have_no_stamps() {
    let fleet = Fleet::new();
    let services = ["orders", "billing"].map(|name| fleet.writer(name));
    for _ in 0..3 {
        fleet.time.pass(10 * SECOND);
        let handlers = services
            .each_ref()
            .map(|it| it.replying_to(&deliver(&subscribe(it.node()), &HeaderMap::new())));
        fleet.time.pass(SECOND);
        assert_eq!(
            handlers.map(|handler| fleet.alarms(&send(&handler)).len()),
            [0, 1]
        );
    }
}

#[test]
fn a_cause_that_comes_last_does_not_race_what_followed_it_through_a_store() {
    let fleet = Fleet::new();
    let (checkout, replica) = (send(&fleet.writer("checkout")), fleet.writer("orders"));
    let reply = send(&replica.replying_to(&deliver(&subscribe(replica.node()), &checkout)));
    fleet.time.pass(300);
    let through_the_store = send(&fleet.writer("orders"));
    assert!(
        [reply, through_the_store, checkout]
            .iter()
            .all(|write| fleet.alarms(write).is_empty())
    );
}

#[test]
fn a_command_that_another_node_got_is_no_basis() {
    let fleet = Fleet::new();
    for _restart in 0..2 {
        fleet.time.pass(HOUR);
        let handler = fleet.command(&fleet.writer("inbox")).handler();
        assert_eq!(
            fleet.alarms(&handler.call(|| send(&fleet.writer("orders")))),
            []
        );
    }
}
