//! What is found, and what is not.

mod support;

use antecede::FindingKind::{Concurrent, Conflict, Duplicate, Late};
use antecede::memory::HeaderMap;
use antecede::transport::Route;
use antecede::{Finding, Node, Notice, Relation, Stamping};
use support::*;

fn names(finding: &Finding) -> [&str; 2] {
    [finding.message(), finding.other().unwrap()].map(|seen| seen.stamp().name())
}

#[test]
fn replicas_that_start_together_are_concurrent_not_duplicates() {
    let time = Time::default();
    let subscription = subscribe(&time.node("observer"));
    deliver(&subscription, &send(&time.node("worker").publisher()));
    assert_eq!(
        kinds(&deliver(
            &subscription,
            &send(&time.node("worker").publisher())
        )),
        [Concurrent]
    );
    assert_eq!(
        subscription
            .node()
            .describe(&subscription.node().clock())
            .matches("worker#")
            .count(),
        2
    );
}

#[test]
fn many_unaware_writes_leave_two_heads_and_an_aware_one_leaves_one() {
    let [a, b, c, observer] = ["A", "B", "C", "observer"].map(node);
    let (at_c, at_observer) = (subscribe(&c), subscribe(&observer));
    for write in (0..1000)
        .flat_map(|_| [&a, &b])
        .map(|writer| send(&writer.publisher().key("k")))
    {
        deliver(&at_c, &write);
        assert!(deliver(&at_observer, &write).findings().len() <= 1);
    }
    let stranger = |name| deliver(&at_observer, &send(&node(name).publisher().key("k")));
    let before = stranger("D");
    assert_eq!(kinds(&before), [Conflict, Conflict]);

    c.merge(before.stamp().unwrap()).unwrap();
    assert_eq!(
        kinds(&deliver(&at_observer, &send(&c.publisher().key("k")))),
        []
    );
    assert_eq!(
        stranger("E")
            .findings()
            .iter()
            .map(names)
            .collect::<Vec<_>>(),
        [["E", "C"]]
    );
}

#[test]
fn a_lost_update_is_found_though_the_second_writer_had_merged_the_first() {
    let (time, found) = (Time::default(), Tape::new());
    let [lead, first] = ["lead", "first"].map(|name| time.node(name));
    let second = time
        .builder("second", 0)
        .on_finding(found.recorder())
        .build()
        .unwrap();
    let (at_lead, at_second) = (subscribe(&lead), subscribe(&second));

    let task = send(&lead.publisher().key("task"));
    let (seen_by_first, seen_by_second) = (
        deliver(&subscribe(&first), &task),
        deliver(&at_second, &task),
    );
    let earlier = send(&first.publisher().key("task").replying_to(&seen_by_first));
    deliver(&at_second, &earlier);
    assert_eq!(kinds(&deliver(&at_lead, &earlier)), []);
    time.pass(25 * MINUTE);
    let later = send(&second.publisher().key("task").replying_to(&seen_by_second));

    assert_eq!(
        stamp_of(&earlier).relation(&stamp_of(&later)),
        Relation::Before
    );
    let (at_lead, own) = (deliver(&at_lead, &later), found.take());
    for findings in [at_lead.findings(), &own] {
        assert_eq!(findings.len(), 1);
        assert_eq!(
            (findings[0].kind(), findings[0].key(), names(&findings[0])),
            (Conflict, Some("task"), ["second", "first"])
        );
    }
    assert_eq!(at_lead.findings()[0].id(), own[0].id());
    assert!(
        own[0]
            .to_string()
            .ends_with("second:3 on topic had heard of first:2 on topic, but was not based on it")
    );
}

#[test]
fn hosts_hours_apart_hide_nothing_and_a_replay_is_judged_by_its_dates() {
    let time = Time::default();
    let write = |skew| {
        send(
            &time
                .builder("writer", skew)
                .build()
                .unwrap()
                .publisher()
                .key("k"),
        )
    };
    for skew in [-5 * HOUR, 5 * HOUR] {
        let subscription = subscribe(&time.node("observer"));
        deliver(&subscription, &write(0));
        assert_eq!(kinds(&deliver(&subscription, &write(skew))), [Conflict]);
    }

    let log = [0, 10 * MINUTE, 50].map(|pause| (time.pass(pause), write(0)).1);
    time.pass(HOUR);
    let replay = subscribe(&time.node("observer"));
    assert_eq!(
        log.map(|write| kinds(&deliver(&replay, &write))),
        [vec![], vec![], vec![Conflict]]
    );
}

#[test]
fn a_stamp_carried_over_http_orders_two_writers() {
    let [a, b, observer] = ["A", "B", "observer"].map(node);
    let subscription = subscribe(&observer);
    deliver(&subscription, &send(&a.publisher().key("k")));
    let http_header = a.stamp().to_string();
    b.merge(&http_header.parse().unwrap()).unwrap();
    assert_eq!(
        kinds(&deliver(&subscription, &send(&b.publisher().key("k")))),
        []
    );
}

#[test]
fn a_cause_on_another_queue_is_late_and_names_its_effect() {
    let [a, b, observer] = ["A", "B", "observer"].map(node);
    let cause = send(&a.publisher().key("k"));
    deliver(&subscribe(&b), &cause);
    deliver(&subscribe(&observer), &send(&b.publisher().key("k")));
    let verdict = deliver(&subscribe(&observer), &cause);
    assert_eq!(
        (kinds(&verdict), names(&verdict.findings()[0])),
        (vec![Late], ["A", "B"])
    );
}

#[test]
fn a_retry_after_its_own_effect_is_late_as_well_as_a_duplicate() {
    for publisher in [node("A").publisher(), node("A").publisher().key("k")] {
        let messages = [(); 3].map(|()| send(&publisher));
        let subscription = subscribe(&node("consumer"));
        let verdicts = [1, 2, 0, 0].map(|at| kinds(&deliver(&subscription, &messages[at])));
        assert_eq!(
            verdicts,
            [vec![], vec![], vec![Late], vec![Late, Duplicate]]
        );
    }
}

#[test]
fn a_seek_is_neither_late_nor_duplicate_but_a_second_copy_in_the_log_is() {
    let publisher = node("A").publisher().key("k");
    let [first, second] = [(); 2].map(|()| send(&publisher));
    let subscription = subscribe(&node("consumer"));
    for _ in 0..2 {
        let read = |(offset, headers)| {
            kinds(&subscription.deliver(headers, Route::new("topic").position(0, offset)))
        };
        assert_eq!(
            [(0, &first), (1, &second), (2, &second)].map(read),
            [vec![], vec![], vec![Duplicate]]
        );
    }
}

#[test]
fn a_consumers_function_names_the_key_and_may_panic() {
    let subscription = subscribe(&node("observer"));
    let keyed = |key: fn() -> Option<String>| {
        subscription.hand_over(subscription.read(
            &send(&node("writer").publisher()),
            Route::new("topic"),
            key,
        ))
    };
    keyed(|| Some("k".into()));
    assert_eq!(
        keyed(|| Some("k".into())).conflict().unwrap().key(),
        Some("k")
    );
    assert!(
        keyed(|| panic!("a bug in the application"))
            .stamp()
            .is_some()
    );
    assert_eq!(subscription.node().stats().hook_panics, 1);
}

#[test]
fn a_failed_send_raises_no_alarm() {
    let notices = Tape::new();
    let a = Node::builder("A")
        .on_notice(notices.recorder())
        .build()
        .unwrap();
    a.publisher()
        .key("k")
        .prepare(&mut HeaderMap::new(), Route::new("topic"))
        .failed();
    assert_eq!(
        kinds(&deliver(
            &subscribe(&a),
            &send(&node("B").publisher().key("k"))
        )),
        []
    );
    assert!(matches!(notices.take()[..], [Notice::Unsent { .. }]));
}

#[test]
fn healthy_systems_raise_no_conflict_and_no_late() {
    let (time, mut random) = (Time::default(), fastrand::Rng::with_seed(3));
    let mut watched = Vec::new();
    let mut watch = |name| {
        watched.push(time.node(name));
        subscribe(watched.last().unwrap())
    };

    // Three replicas that only publish, through a rolling restart, sharing their record keys.
    let consumer = watch("consumer");
    let mut replicas = [(); 3].map(|()| time.node("api").publisher());
    for offset in 0..3000 {
        time.pass(100);
        if offset % 500 == 499 {
            replicas[offset / 500 % 3] = time.node("api").publisher();
        }
        let route = Route::new("topic")
            .record_key(Some(b"user-1"))
            .position(0, offset as i64);
        consumer.deliver(&send(&replicas[random.usize(..3)]), route);
    }

    // One producer on six partitions, read one partition after another.
    let (consumer, producer) = (watch("partitions"), time.node("producer").publisher());
    let mut log: Vec<_> = (0..600)
        .map(|at| {
            (
                at % 6,
                at,
                send(&producer.key(format!("k{}", at % 12))),
                send(&producer),
            )
        })
        .collect();
    log.sort_by_key(|&(partition, offset, ..)| (-partition, offset));
    for (partition, at, keyed, plain) in log {
        consumer.deliver(
            &keyed,
            Route::new("topic").position(partition, i64::from(2 * at)),
        );
        consumer.deliver(
            &plain,
            Route::new("topic").position(partition, i64::from(2 * at + 1)),
        );
    }

    // Competing consumers, request and reply, and a node that hears itself.
    let workers = [watch("worker"), watch("worker")];
    let (client, echo) = (watch("client"), watch("echo"));
    for _ in 0..300 {
        let worker = &workers[random.usize(..2)];
        let request = deliver(worker, &send(&client.node().publisher().key("job")));
        deliver(
            &client,
            &send(&worker.node().publisher().key("job").replying_to(&request)),
        );

        let own = [(); 2].map(|()| send(&echo.node().publisher().key("mine")));
        assert!(
            own.iter()
                .all(|message| deliver(&echo, message).findings().is_empty())
        );
    }

    for stats in watched.iter().map(Node::stats) {
        assert!(stats.stamped > 100);
        assert_eq!(
            [Conflict, Late, Duplicate].map(|kind| stats.findings(kind)),
            [0; 3]
        );
    }
}

/// Writers gossip and write with and without a basis, on hosts hours apart; an observer gets the
/// writes in any order. The model works on sets of events, and knows nothing of heads or clocks.
#[test]
fn conflicts_agree_with_an_independent_model() {
    struct Write {
        key: u8,
        /// Its place in the graph of what happened, and in the graph of what was used.
        event: usize,
        grounds: std::collections::BTreeSet<usize>,
        headers: HeaderMap,
    }

    let (mut planted, mut reported) = (0, 0);
    for seed in 0..scale(100, 3000) as u64 {
        let (mut random, time, mut graph) = (
            fastrand::Rng::with_seed(seed),
            Time::default(),
            Graph::default(),
        );
        // Each is a service of its own, so that no store excuses anything.
        let mut names = 0..;
        // One host is wrong. Two wrong ones could race with neither fresh, which is out of sight.
        let writers = [0, 0, 0, random.i64(-9..9) * HOUR].map(|skew| {
            time.builder(&format!("writer {}", names.next().unwrap()), skew)
                .build()
                .unwrap()
        });
        let (mut last, mut writes) = ([None; 4], Vec::<Write>::new());
        for _ in 0..60 {
            time.pass(random.i64(0..300));
            let writer = random.usize(..4);
            if random.bool() && !writes.is_empty() {
                let heard = &writes[random.usize(..writes.len())];
                writers[writer].merge(&stamp_of(&heard.headers)).unwrap();
                last[writer] = Some(graph.add(last[writer].into_iter().chain([heard.event])));
                continue;
            }
            let (key, event) = (random.u8(..3), graph.add(last[writer]));
            last[writer] = Some(event);
            let past: Vec<_> = (0..writes.len())
                .filter(|&at| graph.reaches(writes[at].event, event))
                .collect();
            let on_key: Vec<_> = past
                .iter()
                .copied()
                .filter(|&at| writes[at].key == key)
                .collect();
            let mut publisher = writers[writer].publisher().key(key.to_string());
            let mut grounds = past.iter().copied().collect();
            if random.bool()
                && let Some(&used) = random.choice(&on_key)
            {
                publisher = publisher.based_on(&stamp_of(&writes[used].headers));
                grounds = writes[used].grounds.clone();
                grounds.insert(used);
            }
            writes.push(Write {
                key,
                event,
                grounds,
                headers: send(&publisher),
            });
        }

        let knows = |a: usize, b: usize| writes[a].grounds.contains(&b);
        let race =
            |a: usize, b: usize| writes[a].key == writes[b].key && !knows(a, b) && !knows(b, a);
        let mut order: Vec<_> = (0..writes.len()).filter(|_| random.u8(..10) > 0).collect();
        random.shuffle(&mut order);
        let subscription = subscribe(&time.node("observer"));
        for (count, &new) in order.iter().enumerate() {
            let verdict = deliver(&subscription, &writes[new].headers);
            let conflicts = verdict
                .findings()
                .iter()
                .filter(|finding| finding.kind() == Conflict);
            let rival = |finding: &Finding| {
                writes
                    .iter()
                    .position(|write| stamp_of(&write.headers) == *finding.other().unwrap().stamp())
            };
            let rivals: Vec<_> = conflicts.map(|finding| rival(finding).unwrap()).collect();
            assert!(
                rivals.iter().all(|&rival| race(new, rival)),
                "seed {seed}: a conflict was invented"
            );
            reported += rivals.len();

            let seen = &order[..count];
            let is_current = |write: usize| {
                !seen
                    .iter()
                    .any(|&other| writes[other].key == writes[write].key && knows(other, write))
            };
            for &old in seen
                .iter()
                .filter(|&&old| race(new, old) && is_current(old) && is_current(new))
            {
                assert!(rivals.contains(&old), "seed {seed}: a conflict was missed");
                planted += 1;
            }
        }
    }
    println!("{planted} conflicts planted and found, of {reported} reported");
    assert!(planted > 500);
}

#[test]
fn a_race_is_found_once_even_if_its_resolution_arrives_between_the_two_writes() {
    let [first, second] = ["first", "second"].map(|name| send(&node(name).publisher().key("k")));
    let owner = node("owner");
    for write in [&first, &second] {
        owner.merge(&stamp_of(write)).unwrap();
    }
    let observer = node("observer");
    let subscription = subscribe(&observer);
    deliver(&subscription, &first);
    deliver(&subscription, &send(&owner.publisher().key("k")));
    let verdict = deliver(&subscription, &second);
    assert_eq!(
        (kinds(&verdict), names(verdict.conflict().unwrap())),
        (vec![Conflict, Late], ["second", "first"])
    );
    assert_eq!(kinds(&deliver(&subscribe(&observer), &second)), [Late]);
}

#[test]
fn a_stamp_that_is_copied_onto_other_messages_makes_no_duplicate() {
    let publisher = node("A").publisher().key("k");
    let [copied, later] = [(); 2].map(|()| send(&publisher));
    let subscription = subscribe(&node("consumer"));
    let read = |(headers, body): (_, &str)| {
        kinds(&subscription.deliver(headers, Route::new("topic").body(body.as_bytes())))
    };
    let messages = [
        (&copied, "order"),
        (&copied, "item1"),
        (&copied, "item1"),
        (&later, "paid"),
        (&copied, "item2"),
    ];
    assert_eq!(
        messages.map(read),
        [vec![], vec![], vec![Duplicate], vec![], vec![]]
    );
}
