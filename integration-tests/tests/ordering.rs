//! Causal delivery on the real brokers.

use std::collections::HashSet;
use std::process::Stdio;
use std::time::Duration;

use antecede::{FindingKind, Ordered, Stamping};
use antecede_integration_tests::*;
use tokio::io::{AsyncBufReadExt, BufReader};

on_each!([amqp = Amqp, nats = Nats, jetstream = JetStream, kafka = Kafka]: causes_come_first);
on_each!([amqp = Amqp, jetstream = JetStream, kafka = Kafka]: killing_a_consumer_loses_nothing_that_it_held);
on_each!([amqp = Amqp, jetstream = JetStream]: a_full_window_does_not_deadlock);
on_each!([amqp = Amqp, jetstream = JetStream, kafka = Kafka]: a_backlog_behind_a_slow_handler_is_no_gap, two_dozen_scopes_each_keep_their_order);

async fn causes_come_first(kind: Kind) {
    random_execution([kind; 3]).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn causes_come_first_across_three_brokers() {
    random_execution(Kind::DURABLE).await;
}

/// Stamps are made in causal order, and then sent shuffled and partly twice. Beside them, each
/// message's past is kept as a plain set.
async fn random_execution(kinds: [Kind; 3]) {
    let count = if std::env::var_os("ANTECEDE_LONG").is_some() {
        250_000
    } else {
        5000
    };
    let (mut random, reader, plain) = (
        fastrand::Rng::with_seed(5),
        node("ordered"),
        node("unordered"),
    );
    let mut ordered = Ordered::new(&reader, "scope").max_wait(Duration::from_secs(50));
    let (mut routes, mut unordered) = (Vec::new(), Vec::new());
    for kind in kinds {
        let link = Link::connect(kind).await;
        let topic = link.topic().await;
        ordered = link
            .reader(&reader, &topic, "ordered", 2000)
            .await
            .add_to(ordered);
        unordered.push(
            link.reader(&plain, &topic, "unordered", 2000)
                .await
                .stream(),
        );
        routes.push((link.sender(&node("relay")).await, topic, link));
    }
    let mut unordered = futures_util::stream::select_all(unordered);

    let agents = [(); 5].map(|()| node("agent").publisher().scope("scope"));
    let mut inversions = [0, 0];
    for _ in 0..count / 500 {
        let (mut known, mut pasts, mut outbox) = (vec![HashSet::new(); 5], Vec::new(), Vec::new());
        for message in 0..500 {
            let (sender, hearer) = (random.usize(..5), random.usize(..5));
            pasts.push(known[sender].clone());
            known[sender].insert(message);
            let stamp = agents[sender].stamp();
            outbox.extend(std::iter::repeat_n(
                (message, stamp),
                1 + usize::from(random.u8(..20) == 0),
            ));
            // A causal path outside the scope.
            agents[hearer]
                .node()
                .merge(&agents[sender].node().stamp())
                .unwrap();
            known[hearer] = &known[hearer] | &known[sender];
        }
        outbox
            .chunks_mut(40)
            .for_each(|chunk| random.shuffle(chunk));
        let sends = outbox.iter().map(|(message, stamp)| {
            let (sender, topic, _) = &routes[random.usize(..3)];
            async move {
                sender
                    .relaying(stamp)
                    .send(topic, &message.to_string())
                    .await
            }
        });
        futures_util::future::join_all(sends).await;

        for (side, inversions) in inversions.iter_mut().enumerate() {
            let mut delivered = HashSet::new();
            for _ in 0..outbox.len() {
                let got = if side == 0 {
                    next(&mut ordered).await.unwrap()
                } else {
                    next(&mut unordered).await
                };
                let message: usize = got.text().parse().unwrap();
                *inversions +=
                    usize::from(delivered.insert(message) && !pasts[message].is_subset(&delivered));
                got.ack.await;
            }
            assert_eq!(delivered.len(), 500);
        }
    }
    println!(
        "{kinds:?}: of {count} messages, {} came before a cause with ordering, and {} without",
        inversions[0], inversions[1]
    );
    assert!(inversions[0] == 0 && inversions[1] > count / 10);
    assert_eq!(reader.stats().findings(FindingKind::Gap), 0);
}

async fn killing_a_consumer_loses_nothing_that_it_held(kind: Kind) {
    let link = Link::connect(kind).await;
    let (topic, sender) = (
        link.topic().await,
        link.sender(&node("A")).await.scope("scope"),
    );
    link.reserve(&topic, "actors").await;
    sender.stamp();
    for at in 0..10 {
        sender.send(&topic, &format!("held-{at}")).await;
    }
    sender.for_node(&node("B")).send(&topic, "free").await;

    let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_actor"));
    let mut actor = command
        .args(["holder", "hold", &format!("{kind:?}/{topic}")])
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    assert_eq!(
        soon(
            BufReader::new(actor.stdout.take().unwrap())
                .lines()
                .next_line()
        )
        .await
        .unwrap()
        .unwrap(),
        "free 10"
    );
    // Time for its acknowledgement to be committed.
    tokio::time::sleep(Duration::from_secs(1)).await;
    actor.kill().await.unwrap();

    let (mut inbox, mut held) = (
        link.reader(&node("successor"), &topic, "actors", 100)
            .await
            .stream(),
        HashSet::new(),
    );
    while held.len() < 10 {
        held.extend(Some(next(&mut inbox).await.text().to_owned()).filter(|text| text != "free"));
    }
}

async fn a_full_window_does_not_deadlock(kind: Kind) {
    let (link, reader) = (Link::connect(kind).await, node("reader"));
    let (topic, sender) = (
        link.topic().await,
        link.sender(&node("A")).await.scope("scope"),
    );
    let mut ordered = link
        .reader(&reader, &topic, "g", 3)
        .await
        .add_to(Ordered::new(&reader, "scope").max_wait(Duration::from_millis(500)));
    let cause = sender.stamp();
    for at in 1..=20 {
        sender.send(&topic, &at.to_string()).await;
    }
    sender.relaying(&cause).send(&topic, "21").await;
    for expected in 1..=21 {
        let got = next(&mut ordered).await.unwrap();
        assert_eq!(got.text(), expected.to_string());
        got.ack.await;
    }
}

/// One topic is ten times as busy as the other, and reading them takes several times `max_wait`.
async fn a_backlog_behind_a_slow_handler_is_no_gap(kind: Kind) {
    let count = std::env::var_os("ANTECEDE_LONG").map_or(4400, |_| 22_000);
    let (link, reader) = (Link::connect(kind).await, node("reader"));
    let topics = [link.topic().await, link.topic().await];
    let sender = link.sender(&node("A")).await.scope("scope");
    for topic in &topics {
        link.reserve(topic, "g").await;
    }
    for first in (0..count).step_by(22) {
        let sends = (first..first + 22).map(|at: usize| {
            let (sender, topic) = (&sender, &topics[usize::from(at.is_multiple_of(11))]);
            async move { sender.send(topic, &at.to_string()).await }
        });
        futures_util::future::join_all(sends).await;
    }

    let mut ordered = Ordered::new(&reader, "scope").max_wait(Duration::from_secs(2));
    for topic in &topics {
        ordered = link.reader(&reader, topic, "g", 200).await.add_to(ordered);
    }
    let mut expected = 0;
    while expected < count {
        let got = next(&mut ordered).await.unwrap();
        // JetStream repeats what stood in the client's buffer for longer than `ack_wait`.
        let at: usize = got.text().parse().unwrap();
        assert!(
            at <= expected && !got.kinds().contains(&FindingKind::Gap),
            "{at} for {expected}"
        );
        expected += usize::from(at == expected);
        std::thread::sleep(Duration::from_millis(1));
        got.ack.await;
    }
}

async fn two_dozen_scopes_each_keep_their_order(kind: Kind) {
    let (link, reader) = (Link::connect(kind).await, node("reader"));
    let (topic, relay) = (link.topic().await, link.sender(&node("relay")).await);
    let ordered = Ordered::new(&reader, "partition-0").max_wait(Duration::from_secs(60));
    let mut ordered = link.reader(&reader, &topic, "g", 100).await.add_to(ordered);
    let [first, between, last] = ["A", "B", "C"].map(node);
    let scoped =
        |node: &antecede::Node, at| node.publisher().scope(format!("partition-{at}")).stamp();

    // The path from the cause to its effect runs outside their scope.
    let causes: Vec<_> = (0..24).map(|at| scoped(&first, at)).collect();
    between.merge(&first.stamp()).unwrap();
    last.merge(&between.stamp()).unwrap();
    relay
        .relaying(&scoped(&last, 0))
        .send(&topic, "effect")
        .await;
    until_holding(1, &reader, &mut ordered).await;
    relay.relaying(&causes[0]).send(&topic, "cause").await;
    for expected in ["cause", "effect"] {
        assert_eq!(next(&mut ordered).await.unwrap().text(), expected);
    }
}
