//! Relations, judged by reachability in the graph of timelines and messages.

mod support;

use std::sync::{Arc, Mutex};

use antecede::{Node, Relation, Stamp};
use fastrand::Rng;
use support::*;

#[test]
fn three_agents_one_of_them_alone() {
    let [a, b, c] = ["A", "B", "C"].map(node);
    a.event("task");
    deliver(&subscribe(&b), &send(&a.publisher()));
    let (at_b, at_c) = (b.event("task"), c.event("task"));

    assert_eq!(b.describe(&b.clock()), "{A:2, B:2}");
    assert_eq!(c.describe(&c.clock()), "{C:1}");
    assert_eq!(at_b.relation(&at_c), Relation::Concurrent);
}

#[test]
fn a_send_is_before_its_receive() {
    let received = Tape::new();
    let record = received.recorder();
    let p0 = node("P0");
    let p1 = Node::builder("P1")
        .on_event(move |event| record(event.stamp))
        .build()
        .unwrap();
    let vector = |stamp: &Stamp| [&p0, &p1].map(|node| stamp.clock().counter(node.id()));

    assert_eq!(vector(&p0.event("step")), [1, 0]);
    let message = send(&p0.publisher());
    assert_eq!(vector(&stamp_of(&message)), [2, 0]);
    deliver(&subscribe(&p1), &message);

    let receive = &received.take()[0];
    assert_eq!(vector(receive), [2, 1]);
    assert_eq!(stamp_of(&message).relation(receive), Relation::Before);
}

struct World {
    nodes: usize,
    events: usize,
    /// The chance that a step restarts a node.
    restarts: f64,
    skews: &'static [i64],
    budget: usize,
    /// The most time between two steps.
    pace: i64,
}

#[derive(Debug, Default)]
struct Tally {
    pairs: u64,
    unknown: u64,
    close: u64,
    close_unknown: u64,
}

impl World {
    /// Runs a random execution with loss, duplication and reordering, and checks every pair
    /// both ways.
    fn judge(&self, seed: u64, tally: &mut Tally) {
        let (mut random, time, mut graph) =
            (Rng::with_seed(seed), Time::default(), Graph::default());
        let stamps = Arc::new(Mutex::new(Vec::<Stamp>::new()));
        let start = |random: &mut Rng| {
            let (stamps, skew) = (stamps.clone(), self.skews[random.usize(..self.skews.len())]);
            // Few names, so that many nodes are replicas of one.
            let builder = time
                .builder(["a", "b", "c"][random.usize(..3)], skew)
                .header_budget(self.budget);
            // Through text, as a stamp really travels.
            let node = builder.on_event(move |event| {
                stamps
                    .lock()
                    .unwrap()
                    .push(event.stamp.to_string().parse().unwrap())
            });
            let node = node.build().unwrap();
            (node.publisher(), subscribe(&node), None)
        };
        let mut nodes: Vec<_> = (0..self.nodes).map(|_| start(&mut random)).collect();
        let (mut in_flight, mut times) = (Vec::new(), Vec::new());

        for _ in 0..self.events {
            time.pass(random.i64(0..=self.pace));
            let at = random.usize(..nodes.len());
            if random.f64() < self.restarts {
                nodes[at] = start(&mut random);
            }
            let (publisher, subscription, last) = &mut nodes[at];
            let mut from = None;
            match random.u8(..10) {
                0 => drop(publisher.node().event("step")),
                4.. if !in_flight.is_empty() => {
                    // Mostly a recent message, and now and then a very old one.
                    let reach = if random.u8(..20) == 0 {
                        in_flight.len()
                    } else {
                        in_flight.len().min(12)
                    };
                    let (event, headers) = &in_flight[in_flight.len() - 1 - random.usize(..reach)];
                    assert_eq!(
                        deliver(subscription, headers).status(),
                        antecede::Status::Stamped
                    );
                    from = Some(*event);
                }
                _ => {
                    let headers = send(publisher);
                    assert!(headers["antecede"].len() <= self.budget);
                    in_flight.push((times.len(), headers));
                }
            }
            *last = Some(graph.add(last.iter().copied().chain(from)));
            times.push(time.now());
        }

        let stamps = stamps.lock().unwrap();
        for (a, first) in stamps.iter().enumerate() {
            for (b, second) in stamps.iter().enumerate() {
                let (relation, is_close) =
                    (first.relation(second), (times[a] - times[b]).abs() < MINUTE);
                let is_unknown = relation == Relation::Unknown;
                assert!(
                    is_unknown || relation == graph.relation(a, b),
                    "seed {seed}: {a} is not {relation} {b}"
                );
                if a >= b {
                    continue;
                }
                tally.pairs += 1;
                tally.unknown += u64::from(is_unknown);
                tally.close += u64::from(is_close);
                tally.close_unknown += u64::from(is_close && is_unknown);
            }
        }
    }
}

#[test]
fn relations_equal_reachability() {
    let mut tally = Tally::default();
    for seed in 0..300 {
        let nodes = 2 + seed as usize % 9;
        World {
            nodes,
            events: 120,
            restarts: 0.02,
            skews: &[0],
            budget: 3072,
            pace: 50,
        }
        .judge(seed, &mut tally);
    }
    assert_eq!((tally.pairs, tally.unknown), (300 * 120 * 119 / 2, 0));
}

#[test]
fn no_relation_is_wrong_whatever_is_forgotten() {
    let skews = &[0, 0, 0, 20 * SECOND, -HOUR, HOUR, -YEAR, YEAR];
    let mut tally = Tally::default();
    for seed in 0..scale(6, 120) as u64 {
        let (nodes, restarts, budget, pace) = match seed % 3 {
            0 => (120, 0.1, 1024, 20),         // twice the budget, and busy
            1 => (12, 0.1, 3072, 20 * SECOND), // the horizon does the forgetting
            _ => (40, 0.3, 1024, 2 * SECOND),  // both
        };
        let skews = if seed % 2 == 0 {
            &skews[..]
        } else {
            &skews[..4]
        };
        World {
            nodes,
            events: 1500,
            restarts,
            skews,
            budget,
            pace,
        }
        .judge(seed, &mut tally);
    }
    println!("with every fault: {tally:?}");
    assert!(tally.unknown > 0, "the test must reach forgetting");
    // Answering `Unknown` to everything would never be wrong either.
    assert!(tally.unknown * 100 < tally.pairs * 30);
    assert!(tally.close_unknown * 100 < tally.close * 4);
}

#[test]
fn close_events_are_never_unknown_in_a_fleet_that_fits() {
    let skews = &[-15 * SECOND, -4 * SECOND, 0, 7 * SECOND, 15 * SECOND];
    let mut tally = Tally::default();
    for seed in 0..scale(1, 20) as u64 {
        World {
            nodes: 20,
            events: 3000,
            restarts: 0.05,
            skews,
            budget: 3072,
            pace: 3 * SECOND,
        }
        .judge(seed, &mut tally);
    }
    println!("with clocks within 30 s: {tally:?}");
    assert!(tally.unknown > 0, "the test must reach forgetting");
    assert!(tally.unknown * 100 < tally.pairs * 40);
    assert_eq!(tally.close_unknown, 0);
}
