//! Restarts, budgets and wrong clocks.

mod support;

use antecede::{FindingKind, Node, Notice, Relation, Stamping};
use support::*;

/// Lets the horizon pass while `node` hears only from someone else.
fn outlive_horizon(time: &Time, node: &Node) {
    let peer = time.node("peer");
    for _ in 0..24 {
        time.pass(30 * SECOND);
        node.merge(&peer.stamp()).unwrap();
    }
}

#[test]
fn losing_an_entry_never_makes_an_order() {
    let time = Time::default();
    let [a, b, carrier] = ["A", "B", "carrier"].map(|name| time.node(name));
    let first = a.stamp();
    carrier.merge(&first).unwrap();
    let knowing = carrier.stamp();
    outlive_horizon(&time, &carrier);
    let forgetful = carrier.stamp();
    assert_eq!(forgetful.clock().counter(a.id()), 0);

    // Only the carrier's clock could show this path, so "concurrent" would be wrong.
    b.merge(&forgetful).unwrap();
    assert_eq!(first.relation(&b.stamp()), Relation::Unknown);
    // Entry by entry these two clocks look concurrent, as each has something that the other lacks.
    assert_eq!(knowing.relation(&b.stamp()), Relation::Before);
    // What A does after being forgotten is not under the floor.
    assert_eq!(a.stamp().relation(&forgetful), Relation::Concurrent);
}

#[test]
fn a_reply_that_forgot_its_cause_does_not_conflict_with_it() {
    let time = Time::default();
    let [a, b, observer] = ["A", "B", "observer"].map(|name| time.node(name));
    let request = send(&a.publisher().key("k"));
    deliver(&subscribe(&b), &request);
    outlive_horizon(&time, &b);
    let reply = send(&b.publisher().key("k"));
    assert_eq!(
        stamp_of(&request).relation(&stamp_of(&reply)),
        Relation::Unknown
    );

    let subscription = subscribe(&observer);
    deliver(&subscription, &request);
    let verdict = deliver(&subscription, &reply);
    assert_eq!((kinds(&verdict), verdict.unknown_relations()), (vec![], 1));
    assert_eq!(observer.stats().unknown_relations, 1);
}

#[test]
fn a_restarting_producer_is_never_late_and_the_header_shrinks_again() {
    let time = Time::default();
    let consumer = time.node("consumer");
    let subscription = subscribe(&consumer);
    for _ in 0..1000 {
        time.pass(100);
        let verdict = deliver(&subscription, &send(&time.node("producer").publisher()));
        assert!(verdict.finding(FindingKind::Late).is_none());
        assert!(consumer.stamp().to_string().len() <= 3072);
    }
    outlive_horizon(&time, &consumer);
    assert_eq!(consumer.clock().len(), 2);
}

#[test]
fn ten_thousand_restarts_among_twenty_nodes() {
    let (time, mut random) = (Time::default(), fastrand::Rng::with_seed(1));
    let mut nodes: Vec<_> = (0..20).map(|_| time.node("worker")).collect();
    let mut gossip = |nodes: &[Node], rounds: usize, pace: i64| {
        let lengths = (0..rounds).map(|_| {
            time.pass(pace);
            let stamp = nodes[random.usize(..20)].stamp();
            nodes[random.usize(..20)].merge(&stamp).unwrap();
            stamp.to_string().len()
        });
        lengths.max().unwrap()
    };
    let usual = gossip(&nodes, 2000, 100);

    let mut longest = 0;
    for restart in 0..10_000 {
        nodes[restart % 20] = time.node("worker");
        longest = longest.max(gossip(&nodes, 10, 10));
    }
    gossip(&nodes, 7000, 100);
    let after = gossip(&nodes, 200, 100);

    println!("header bytes: {usual} before, {longest} at most, {after} after the horizon");
    assert!((3000..=3072).contains(&longest));
    assert!(nodes.iter().all(|node| node.clock().len() == 20));
    assert!(after <= 18 * 20 + 64 + "worker".len());
}

#[test]
fn a_crash_loop_on_a_host_in_the_future_blinds_nobody() {
    for skew in [HOUR, YEAR] {
        let (time, notices) = (Time::default(), Tape::new());
        let a = time
            .builder("a", 0)
            .on_notice(notices.recorder())
            .build()
            .unwrap();
        let b = time.node("b");
        b.event("start");
        // For two hours, so that the present runs into what was forgotten.
        for _ in 0..1440 {
            time.pass(5 * SECOND);
            a.merge(&time.builder("crasher", skew).build().unwrap().stamp())
                .unwrap();
            b.merge(&a.stamp()).unwrap();
            a.merge(&b.stamp()).unwrap();
        }
        assert!(a.stamp().clock().has_forgotten());
        assert_eq!(a.stamp().relation(&b.stamp()), Relation::Concurrent);
        assert!(
            matches!(&notices.take()[0], Notice::ClockSkew { sender, .. } if sender == "crasher")
        );
        if skew == YEAR {
            let newcomer = time.node("newcomer");
            assert_eq!(newcomer.stamp().relation(&a.stamp()), Relation::Concurrent);
        }
    }
}

#[test]
fn a_host_whose_clock_jumps_keeps_its_peers() {
    let (time, own_time) = (Time::default(), Time::default());
    let (peer, jumper) = (time.node("peer"), own_time.node("jumper"));
    jumper.merge(&peer.stamp()).unwrap();
    own_time.pass(YEAR);
    assert_eq!(jumper.stamp().clock().counter(peer.id()), 1);
    own_time.pass(-2 * YEAR);
    assert_eq!(peer.stamp().relation(&jumper.stamp()), Relation::Concurrent);
}

#[test]
fn a_floor_in_the_window_is_reported_once() {
    let (time, notices) = (Time::default(), Tape::new());
    let hub = time
        .builder("hub", 0)
        .on_notice(notices.recorder())
        .build()
        .unwrap();
    for _ in 0..1000 {
        time.pass(10);
        hub.merge(&time.node("spoke").stamp()).unwrap();
    }
    assert!(matches!(notices.take()[..], [Notice::FloorInWindow { .. }]));
    let stats = hub.stats();
    assert!(stats.forgotten_by_budget > 700 && stats.floor_age_seconds < Some(60));
}

#[test]
fn the_longest_name_key_scopes_and_basis_keep_to_the_least_budget() {
    let time = Time::default();
    let node = time
        .builder(&"n".repeat(128), 0)
        .header_budget(1024)
        .build()
        .unwrap();
    let causes: Vec<_> = (0..500)
        .map(|at| {
            time.node("peer")
                .publisher()
                .scope(format!("{at:064}"))
                .stamp()
        })
        .collect();
    causes.iter().for_each(|cause| node.merge(cause).unwrap());
    let publisher = node
        .publisher()
        .key("k".repeat(5000))
        .scope("s".repeat(500));
    let stamp = publisher
        .based_on(causes.iter().collect::<antecede::Basis>())
        .stamp();

    let header = stamp.to_string();
    assert!(header.len() <= 1024, "{}", header.len());
    assert_eq!(
        header
            .parse::<antecede::Stamp>()
            .unwrap()
            .key()
            .unwrap()
            .len(),
        256
    );
}
