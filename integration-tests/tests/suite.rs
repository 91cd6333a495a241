//! What must hold on every transport.

use std::time::Duration;

use antecede::FindingKind::{Concurrent, Conflict, Duplicate, Late};
use antecede::{Evidence, Node, Relation, StampError, Stamping, Status, Telemetry};
use antecede_integration_tests::*;
use futures_util::future::join_all;

on_each!([memory = Memory, amqp = Amqp, nats = Nats, jetstream = JetStream, kafka = Kafka]:
    payload_and_foreign_headers_pass_unchanged,
    a_missing_or_bad_stamp_never_costs_the_message,
    two_nodes_on_one_connection_conflict,
    crossed_messages_are_seen_by_both_sides,
    a_result_follows_its_whole_batch,
    a_republished_message_has_one_stamp_and_does_not_grow,
    any_name_and_key_come_back_whole,
    a_node_that_heard_from_thousands_keeps_to_its_budget,
    a_panicking_hook_stops_nothing,
    an_outbox_keeps_the_stamp_that_it_was_given,
    a_cause_on_another_destination_is_late,
    tasks_that_share_a_node_send_in_counter_order,
    a_cancelled_receive_loses_and_merges_nothing,
    two_handlers_of_one_node_that_overlap_conflict,
    a_copied_stamp_is_no_duplicate_but_a_second_copy_is,
    headers_are_read_in_any_case_and_in_quotes,
    a_signature_holds_for_its_own_payload_only,
);

async fn payload_and_foreign_headers_pass_unchanged(kind: Kind) {
    let link = Link::connect(kind).await;
    let topic = link.topic().await;
    let (mut inbox, sender) = (link.observer(&topic).await.stream(), node("A"));
    // NATS headers are text by definition.
    let value = if matches!(kind, Kind::Nats | Kind::JetStream) {
        "café".into()
    } else {
        vec![0xff, 0, 0xfe]
    };
    let payload: Vec<u8> = (0..=255).collect();
    link.sender(&sender)
        .await
        .send_with(&topic, vec![("Foreign".into(), value.clone())], &payload)
        .await
        .unwrap();

    let got = next(&mut inbox).await;
    assert_eq!(
        (&got.payload, got.values("Foreign")),
        (&payload, vec![&value[..]])
    );
    assert_eq!(
        (got.stamp().id().node, got.stamp().id().counter, got.kinds()),
        (sender.id(), 1, vec![])
    );
}

async fn a_missing_or_bad_stamp_never_costs_the_message(kind: Kind) {
    let link = Link::connect(kind).await;
    let topic = link.topic().await;
    let (mut inbox, sender) = (
        link.observer(&topic).await.stream(),
        link.sender(&node("A")).await,
    );
    for (header, status) in [
        (Some(""), Status::Malformed(StampError::Empty)),
        (
            Some("9.AAAA"),
            Status::Malformed(StampError::FutureVersion(9)),
        ),
        (None, Status::Unstamped),
    ] {
        sender
            .send_raw(
                &topic,
                header
                    .map(|value| ("antecede".into(), value.into()))
                    .into_iter()
                    .collect(),
                b"kept",
            )
            .await;
        let got = next(&mut inbox).await;
        assert_eq!((got.causality.status(), got.text()), (status, "kept"));
    }
    sender.send(&topic, "good").await;
    assert_eq!(next(&mut inbox).await.causality.status(), Status::Stamped);
}

async fn two_nodes_on_one_connection_conflict(kind: Kind) {
    let link = Link::connect(kind).await;
    let topic = link.topic().await;
    let (mut inbox, first) = (
        link.observer(&topic).await.stream(),
        link.sender(&node("A")).await,
    );
    first.key("order-7").send(&topic, "ship").await;
    first
        .for_node(&node("B"))
        .key("order-7")
        .send(&topic, "cancel")
        .await;

    assert_eq!(next(&mut inbox).await.kinds(), []);
    let second = next(&mut inbox).await;
    let conflict = second.causality.conflict().unwrap();
    assert_eq!(
        (
            conflict.key(),
            conflict.message().stamp().name(),
            conflict.other().unwrap().stamp().name()
        ),
        (Some("order-7"), "B", "A")
    );
    assert!(conflict.other().unwrap().destination().starts_with(&topic));
}

async fn crossed_messages_are_seen_by_both_sides(kind: Kind) {
    let link = Link::connect(kind).await;
    let (down, up, lead, worker) = (
        link.topic().await,
        link.topic().await,
        node("lead"),
        node("worker"),
    );
    let mut inboxes = [
        link.reader(&worker, &down, "g", 10).await.stream(),
        link.reader(&lead, &up, "g", 10).await.stream(),
    ];
    link.sender(&lead)
        .await
        .key("task")
        .send(&down, "stop")
        .await;
    // Time for the worker's client to prefetch it.
    tokio::time::sleep(Duration::from_millis(200)).await;
    link.sender(&worker)
        .await
        .key("task")
        .send(&up, "done")
        .await;
    for inbox in &mut inboxes {
        assert_eq!(next(inbox).await.kinds(), [Conflict]);
    }
}

async fn a_result_follows_its_whole_batch(kind: Kind) {
    let link = Link::connect(kind).await;
    let (input, output, worker) = (link.topic().await, link.topic().await, node("worker"));
    let (mut inputs, mut results) = (
        link.reader(&worker, &input, "g", 10).await.stream(),
        link.observer(&output).await.stream(),
    );
    for name in ["A", "B"] {
        link.sender(&node(name)).await.send(&input, name).await;
    }
    let batch = [next(&mut inputs).await, next(&mut inputs).await];
    assert_eq!(batch.each_ref().map(Got::kinds), [vec![], vec![Concurrent]]);
    link.sender(&worker).await.send(&output, "sum").await;
    let result = next(&mut results).await;
    assert_eq!(
        batch.map(|input| input.stamp().relation(result.stamp())),
        [Relation::Before; 2]
    );
}

async fn a_republished_message_has_one_stamp_and_does_not_grow(kind: Kind) {
    let link = Link::connect(kind).await;
    let telemetry = Telemetry::otlp_to("republisher", &url("OTLP_URL")).unwrap();
    let (topic, relay) = (
        link.topic().await,
        Node::builder("relay").telemetry(telemetry).build().unwrap(),
    );
    let (mut inbox, sender) = (
        link.reader(&relay, &topic, "g", 10).await.stream(),
        link.sender(&relay).await,
    );
    let repeats: &[&[u8]] = if matches!(kind, Kind::Memory | Kind::Amqp) {
        &[b"2"]
    } else {
        &[b"2", b"1", b"3"]
    };
    let mut headers: HeaderList = repeats
        .iter()
        .map(|value| ("hop".into(), value.to_vec()))
        .collect();

    let mut seen = Vec::new();
    for _ in 0..4 {
        sender.send_with(&topic, headers, b"again").await.unwrap();
        let got = next(&mut inbox).await;
        assert_eq!(
            (
                got.values("antecede").len(),
                got.values("traceparent").len(),
                got.values("hop")
            ),
            (1, 1, repeats.to_vec())
        );
        assert_eq!(got.kinds(), []);
        seen.push((
            got.values("antecede")[0].len(),
            got.values("traceparent")[0][..35].to_vec(),
        ));
        headers = got.headers;
    }
    assert!(
        seen[1] == seen[2] && seen[2] == seen[3] && seen[0].1 == seen[3].1,
        "one length, and one trace"
    );
}

async fn any_name_and_key_come_back_whole(kind: Kind) {
    let link = Link::connect(kind).await;
    let topic = link.topic().await;
    let mut inbox = link.observer(&topic).await.stream();
    link.sender(&node("café\r\nX: y"))
        .await
        .key(" clé\n")
        .send(&topic, "")
        .await;
    let got = next(&mut inbox).await;
    assert!(got.values("antecede")[0].iter().all(u8::is_ascii_graphic));
    assert_eq!(
        (got.stamp().name(), got.causality.key()),
        ("café\r\nX: y", Some(" clé\n"))
    );
}

async fn a_node_that_heard_from_thousands_keeps_to_its_budget(kind: Kind) {
    let (link, hub) = (Link::connect(kind).await, node("hub"));
    let topic = link.topic().await;
    let (mut inbox, sender) = (
        link.observer(&topic).await.stream(),
        link.sender(&hub).await,
    );
    (0..5000).for_each(|_| hub.merge(&node("peer").stamp()).unwrap());
    for _ in 0..2 {
        sender.send(&topic, "").await;
        let got = next(&mut inbox).await;
        assert!(
            (2900..=3072).contains(&got.values("antecede")[0].len())
                && got.stamp().clock().len() > 170
        );
    }
}

async fn a_panicking_hook_stops_nothing(kind: Kind) {
    let link = Link::connect(kind).await;
    let (topic, fragile) = (
        link.topic().await,
        Node::builder("A")
            .on_event(|_| std::panic::resume_unwind(Box::new(())))
            .build()
            .unwrap(),
    );
    let (mut inbox, sender) = (
        link.reader(&fragile, &topic, "g", 10).await.stream(),
        link.sender(&fragile).await,
    );
    for counter in [1, 3] {
        sender.send(&topic, "").await;
        assert_eq!(next(&mut inbox).await.stamp().id().counter, counter);
    }
    assert_eq!(fragile.stats().hook_panics, 4);
}

async fn an_outbox_keeps_the_stamp_that_it_was_given(kind: Kind) {
    let (link, service) = (Link::connect(kind).await, node("service"));
    let topic = link.topic().await;
    let (mut inbox, sender) = (
        link.observer(&topic).await.stream(),
        link.sender(&service).await,
    );
    let row = sender.key("k").stamp().to_string();
    let consumed = node("peer").stamp();
    service.merge(&consumed).unwrap();

    for findings in [vec![], vec![Duplicate]] {
        sender
            .relaying(&row.parse().unwrap())
            .send(&topic, "M1")
            .await;
        let got = next(&mut inbox).await;
        assert_eq!(
            (
                got.stamp().to_string(),
                got.stamp().relation(&consumed),
                got.kinds()
            ),
            (row.clone(), Relation::Concurrent, findings)
        );
    }
}

async fn a_cause_on_another_destination_is_late(kind: Kind) {
    let (link, observer) = (Link::connect(kind).await, node("observer"));
    let (first, second) = (link.topic().await, link.topic().await);
    let (mut causes, mut effects) = (
        link.reader(&observer, &first, "g", 10).await.stream(),
        link.reader(&observer, &second, "g", 10).await.stream(),
    );
    let sender = link.sender(&node("A")).await.key("k");
    sender.send(&first, "cause").await;
    sender.send(&second, "effect").await;
    assert_eq!(
        [
            next(&mut effects).await.kinds(),
            next(&mut causes).await.kinds()
        ],
        [vec![], vec![Late]]
    );
}

async fn tasks_that_share_a_node_send_in_counter_order(kind: Kind) {
    let link = Link::connect(kind).await;
    let topic = link.topic().await;
    let (mut inbox, sender) = (
        link.observer(&topic).await.stream(),
        link.sender(&node("shared")).await,
    );
    let tasks = (0..8).map(|_| {
        let (sender, topic) = (sender.clone(), topic.clone());
        tokio::spawn(async move {
            join_all((0..500).map(|_| sender.send(&topic, "")))
                .await
                .len()
        })
    });
    let tasks: Vec<_> = tasks.collect();
    for counter in 1..=4000 {
        let got = next(&mut inbox).await;
        assert_eq!(got.stamp().id().counter, counter);
        got.ack.await;
    }
    assert!(
        join_all(tasks)
            .await
            .into_iter()
            .all(|sent| sent.unwrap() == 500)
    );
}

async fn a_cancelled_receive_loses_and_merges_nothing(kind: Kind) {
    let (link, consumer) = (Link::connect(kind).await, node("consumer"));
    let topic = link.topic().await;
    let (mut inbox, sender) = (
        link.reader(&consumer, &topic, "g", 100).await.stream(),
        link.sender(&node("A")).await,
    );
    for count in 1..=20 {
        stays_quiet(&mut inbox, Duration::from_millis(2)).await;
        sender.send(&topic, "").await;
        tokio::time::sleep(Duration::from_millis(5)).await;
        assert_eq!(
            consumer.stats().stamped,
            count - 1,
            "a prefetched message is not merged"
        );
        assert_eq!(next(&mut inbox).await.stamp().id().counter, count);
    }
}

async fn two_handlers_of_one_node_that_overlap_conflict(kind: Kind) {
    let (link, orders) = (Link::connect(kind).await, node("orders"));
    let (commands, writes) = (link.topic().await, link.topic().await);
    let mut inbox = link.reader(&orders, &commands, "orders", 10).await.stream();
    let mut observer = link.observer(&writes).await.stream();
    let gateway = link.sender(&node("gateway")).await;
    join_all(["pay", "cancel"].map(|command| gateway.send(&commands, command))).await;

    let sender = link.sender(&orders).await.key("k");
    for command in [next(&mut inbox).await, next(&mut inbox).await] {
        command
            .causality
            .handler()
            .run(sender.send(&writes, ""))
            .await;
    }
    next(&mut observer).await;
    let second = next(&mut observer).await;
    assert_eq!(
        second.causality.conflict().unwrap().evidence(),
        Some(Evidence::Overlapped)
    );
}

async fn a_copied_stamp_is_no_duplicate_but_a_second_copy_is(kind: Kind) {
    let link = Link::connect(kind).await;
    let topic = link.topic().await;
    let (mut inbox, hop) = (
        link.observer(&topic).await.stream(),
        link.sender(&node("hop")).await,
    );
    let stamp = node("A").stamp().to_string();
    for (payload, expected) in [("one", vec![]), ("two", vec![]), ("one", vec![Duplicate])] {
        hop.send_raw(
            &topic,
            vec![("antecede".into(), stamp.clone().into())],
            payload.as_bytes(),
        )
        .await;
        assert_eq!(next(&mut inbox).await.kinds(), expected);
    }
}

async fn headers_are_read_in_any_case_and_in_quotes(kind: Kind) {
    let (link, (record, traces)) = (Link::connect(kind).await, std::sync::mpsc::channel());
    let telemetry = Telemetry::otlp_to(&unique("service"), &url("OTLP_URL")).unwrap();
    let relay = Node::builder("relay").telemetry(telemetry);
    let relay = relay.on_event(move |it| _ = record.send(it.trace.map(|it| it.trace_id())));
    let (relay, topic) = (relay.build().unwrap(), link.topic().await);
    let mut inbox = link.reader(&relay, &topic, "g", 10).await.stream();
    let (sender, stamp, trace) = (
        link.sender(&relay).await,
        node("A").stamp(),
        "ab".repeat(16),
    );

    let parent = format!("00-{trace}-{}-01", "cd".repeat(8));
    for quote in ["", "\""] {
        let quoted = |value: &str| [quote, value, quote].concat().into_bytes();
        let headers = vec![
            ("Antecede".to_owned(), quoted(&stamp.to_string())),
            ("Traceparent".to_owned(), quoted(&parent)),
        ];
        sender.send_raw(&topic, headers, b"").await;
        let got = next(&mut inbox).await;
        assert_eq!(got.stamp(), &stamp);

        sender.send_with(&topic, got.headers, b"").await.unwrap();
        let mut names: Vec<_> = next(&mut inbox)
            .await
            .headers
            .into_iter()
            .map(|it| it.0)
            .collect();
        names.sort();
        assert_eq!(names, ["antecede", "traceparent"]);
        assert_eq!(
            traces.try_iter().flatten().collect::<Vec<_>>(),
            [&*trace; 3]
        );
    }
}

async fn a_signature_holds_for_its_own_payload_only(kind: Kind) {
    let link = Link::connect(kind).await;
    let topic = link.topic().await;
    link.reserve(&topic, "workers").await;
    let inbox = link.reader(&member("B"), &topic, "workers", 10).await;
    let (mut inbox, sender) = (inbox.stream(), link.sender(&member("A")).await);

    for payload in ["", "paid"] {
        sender.send(&topic, payload).await;
        let got = next(&mut inbox).await;
        // As a dead letter or a shovel would pass it on, and then as an outsider would.
        let copied = || vec![("antecede".into(), got.stamp().to_string().into_bytes())];
        sender.send_raw(&topic, copied(), payload.as_bytes()).await;
        assert_eq!(next(&mut inbox).await.stamp(), got.stamp());
        sender.send_raw(&topic, copied(), b"void").await;
        let moved = next(&mut inbox).await;
        assert_eq!(
            (moved.text(), moved.causality.status()),
            ("void", Status::Malformed(StampError::BadSignature))
        );
    }
}
