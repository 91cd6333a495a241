//! Messages that ordering holds.

use super::*;

#[tokio::test]
async fn no_commit_passes_a_held_message() {
    let (topic, sender, reader) = (
        create_kafka_topic(1, &[]).await,
        producer(&node("A"), &[]).scope("s"),
        node("B"),
    );
    let careless = consumer(&reader, &topic, &[("group.id", &unique("group"))]);
    assert!(
        Ordered::new(&reader, "s")
            .source(careless.stream())
            .unwrap_err()
            .to_string()
            .contains("enable.auto.offset.store")
    );

    let consumer = consumer(
        &reader,
        &topic,
        &[
            ("enable.auto.offset.store", "false"),
            ("enable.auto.commit", "false"),
        ],
    );
    let mut ordered = Ordered::new(&reader, "s")
        .max_wait(WAIT)
        .source(consumer.stream())
        .unwrap();
    let cause = sender.stamp();
    send(&sender, &topic, 0, "effect").await;
    send(&sender.for_node(&node("C")), &topic, 0, "free").await;
    let committed = || consumer.committed(WAIT).unwrap().elements()[0].offset();

    consumer
        .commit_message(&next(&mut ordered).await.unwrap(), CommitMode::Sync)
        .unwrap();
    assert_eq!(
        (
            committed(),
            consumer.position().unwrap().elements()[0].offset()
        ),
        (Offset::Offset(0), Offset::Offset(0))
    );
    send(&sender.relaying(&cause), &topic, 0, "cause").await;
    consumer
        .commit_message(&next(&mut ordered).await.unwrap(), CommitMode::Sync)
        .unwrap();
    assert_eq!(committed(), Offset::Offset(0));
    consumer
        .store_offset_from_message(&next(&mut ordered).await.unwrap())
        .unwrap();
    consumer.commit_consumer_state(CommitMode::Sync).unwrap();
    assert_eq!(committed(), Offset::Offset(3));
}

#[tokio::test]
async fn a_rebalance_lets_go_of_what_was_held() {
    let (topic, reader) = (create_kafka_topic(2, &[]).await, node("B"));
    let first = consumer(&reader, &topic, &[("enable.auto.offset.store", "false")]);
    let mut ordered = Ordered::new(&reader, "s")
        .max_wait(Duration::from_secs(6))
        .source(first.stream())
        .unwrap();
    for partition in 0..2 {
        let sender = producer(&node("A"), &[]).scope("s");
        sender.stamp();
        send(&sender, &topic, partition, "").await;
    }
    until_holding(2, &reader, &mut ordered).await;

    let second = consumer(&node("C"), &topic, &[]);
    let (kept, moved) = tokio::join!(next(&mut ordered), soon(second.recv()));
    assert_ne!(kept.unwrap().partition(), moved.unwrap().partition());
    stays_quiet(&mut ordered, Duration::from_secs(1)).await;
    assert_eq!((reader.stats().stamped, reader.stats().held), (1, 0));
}

#[tokio::test]
async fn neither_a_seek_nor_dropping_the_stream_loses_what_was_held() {
    let (topic, sender, reader) = (
        create_kafka_topic(1, &[]).await,
        producer(&node("A"), &[]).scope("s"),
        node("B"),
    );
    let consumer = consumer(&reader, &topic, &[("enable.auto.offset.store", "false")]);
    let mut ordered = Ordered::new(&reader, "s")
        .max_wait(WAIT)
        .source(consumer.stream())
        .unwrap();
    let cause = sender.stamp();
    for _ in 0..2 {
        send(&sender, &topic, 0, "").await;
    }
    send(&sender.relaying(&cause), &topic, 0, "").await;
    let mut offset = async || next(&mut ordered).await.unwrap().offset();

    assert_eq!(offset().await, 2);
    consumer.seek(&topic, 0, Offset::Offset(1), WAIT).unwrap();
    assert_eq!([offset().await, offset().await, offset().await], [0, 1, 2]);

    sender.stamp();
    send(&sender, &topic, 0, "").await;
    stays_quiet(&mut ordered, Duration::from_secs(1)).await;
    drop(ordered);
    assert_eq!(soon(consumer.recv()).await.unwrap().offset(), 3);
}

const MANUAL: &[(&str, &str)] = &[
    ("enable.auto.offset.store", "false"),
    ("enable.auto.commit", "false"),
];

fn committed(consumer: &StreamConsumer) -> Offset {
    consumer.committed(WAIT).unwrap().elements()[0].offset()
}

fn transactional(topic: &str) -> FutureProducer {
    let producer = producer(&node("app"), &[("transactional.id", topic)]);
    producer.init_transactions(WAIT).unwrap();
    producer
}

fn commit_in_transaction(
    producer: &FutureProducer,
    consumer: &StreamConsumer,
    last: &impl Message,
) {
    let (mut offsets, next) = (TopicPartitionList::new(), Offset::Offset(last.offset() + 1));
    offsets
        .add_partition_offset(last.topic(), last.partition(), next)
        .unwrap();
    producer.begin_transaction().unwrap();
    let group = consumer.group_metadata().unwrap();
    producer
        .send_offsets_to_transaction(&offsets, &group, WAIT)
        .unwrap();
    producer.commit_transaction(WAIT).unwrap();
}

/// Has `pairs` held messages alternate with free ones. The application takes what it can in
/// transactions, and restarts. Then the cause comes. Returns the offsets that each life got.
async fn around_a_restart(pairs: usize) -> [Vec<i64>; 2] {
    let topic = create_kafka_topic(2, &[]).await;
    let (app, sender) = (transactional(&topic), producer(&node("A"), &[]).scope("s"));
    let (cause, free) = (sender.stamp(), sender.for_node(&node("C")));
    for sender in [&sender, &free].repeat(pairs) {
        sender
            .send_result(FutureRecord::<(), ()>::to(&topic).partition(0))
            .unwrap();
    }
    sender.flush(WAIT).unwrap();

    let mut lives = [Vec::new(), Vec::new()];
    for (life, offsets) in lives.iter_mut().enumerate() {
        let reader = node("B");
        let consumer = consumer(&reader, &topic, MANUAL);
        let ordered = Ordered::new(&reader, "s").max_wait(2 * WAIT);
        let mut ordered = ordered.source(consumer.stream()).unwrap();
        if life == 1 {
            until_holding(1, &reader, &mut ordered).await;
            send(&sender.relaying(&cause), &topic, 1, "").await;
            next(&mut ordered).await.unwrap();
        }
        let mut last = next(&mut ordered).await.unwrap();
        offsets.push(last.offset());
        let lull = Duration::from_secs(2);
        while let Ok(message) = tokio::time::timeout(lull, next(&mut ordered)).await {
            last = message.unwrap();
            offsets.push(last.offset());
        }
        commit_in_transaction(&app, &consumer, &last);
        assert_eq!(
            committed(&consumer),
            Offset::Offset((2 * pairs * life) as i64)
        );
    }
    lives
}

#[tokio::test]
async fn a_transaction_passes_no_held_message_and_takes_none_twice() {
    assert_eq!(around_a_restart(1).await, [[1], [0]]);
}

#[tokio::test]
async fn no_more_pass_held_messages_than_a_commit_can_list() {
    let [first, second] = around_a_restart(2000).await;
    let mut all = [&first[..], &second].concat();
    all.sort_unstable();
    assert!(first.len() == 250 && all.into_iter().eq(0..4000));
}

#[tokio::test]
async fn commits_advance_after_an_ordered_stream_is_dropped() {
    let (topic, reader) = (create_kafka_topic(1, &[]).await, node("B"));
    let (sender, consumer) = (
        producer(&node("A"), &[]).scope("s"),
        consumer(&reader, &topic, MANUAL),
    );
    let mut ordered = Ordered::new(&reader, "s")
        .source(consumer.stream())
        .unwrap();
    sender.stamp();
    send(&sender, &topic, 0, "").await;
    until_holding(1, &reader, &mut ordered).await;
    drop(ordered);
    for offset in 0..21 {
        let message = soon(consumer.recv()).await.unwrap();
        assert_eq!(message.offset(), offset);
        consumer.commit_message(&message, CommitMode::Sync).unwrap();
        send(&sender, &topic, 0, "").await;
    }
    assert_eq!(committed(&consumer), Offset::Offset(21));
}

#[tokio::test]
async fn a_position_beyond_a_transaction_marker_is_committed() {
    let (topic, reader) = (create_kafka_topic(1, &[]).await, node("B"));
    let (sender, consumer) = (transactional(&topic), consumer(&reader, &topic, MANUAL));
    let mut ordered = Ordered::new(&reader, "s")
        .source(consumer.stream())
        .unwrap();
    for round in 1..=2 {
        sender.begin_transaction().unwrap();
        send(&sender, &topic, 0, "").await;
        sender.commit_transaction(WAIT).unwrap();
        next(&mut ordered).await.unwrap();
        stays_quiet(&mut ordered, Duration::from_millis(300)).await;
        consumer
            .commit(&consumer.position().unwrap(), CommitMode::Sync)
            .unwrap();
        assert_eq!(committed(&consumer), Offset::Offset(2 * round));
    }
}

/// A fetch brings as much of the quiet partition as of the busy one, so it gets ever further ahead.
#[tokio::test]
async fn a_partition_that_runs_ahead_of_a_backlog_is_paused() {
    let (topic, reader) = (create_kafka_topic(2, &[]).await, node("B"));
    let sender = producer(&node("A"), &[("batch.num.messages", "20")]).scope("s");
    for at in 0..22_000 {
        let record = FutureRecord::<(), ()>::to(&topic).partition((at % 11 == 0).into());
        sender.send_result(record).unwrap();
    }
    sender.flush(WAIT).unwrap();

    let fetches = [
        ("max.partition.fetch.bytes", "10000"),
        ("fetch.wait.max.ms", "10"),
    ];
    let consumer = consumer(&reader, &topic, &[MANUAL, &fetches].concat());
    let ordered = Ordered::new(&reader, "s").max_held(400, usize::MAX);
    let mut ordered = ordered.source(consumer.stream()).unwrap();
    for expected in 1..=22_000 {
        assert_eq!(counter(&next(&mut ordered).await.unwrap()), expected);
    }
    assert_eq!(reader.stats().findings(FindingKind::Gap), 0);
}

#[tokio::test]
async fn a_seek_after_the_stream_is_dropped_loses_nothing_that_it_held() {
    let (topic, reader) = (create_kafka_topic(1, &[]).await, node("B"));
    let (sender, consumer) = (
        producer(&node("A"), &[]).scope("s"),
        consumer(&reader, &topic, MANUAL),
    );
    let mut ordered = Ordered::new(&reader, "s")
        .source(consumer.stream())
        .unwrap();
    sender.stamp();
    send(&sender, &topic, 0, "held").await;
    send(&sender.for_node(&node("C")), &topic, 0, "retried").await;
    assert_eq!(next(&mut ordered).await.unwrap().offset(), 1);
    drop(ordered);
    consumer.seek(&topic, 0, Offset::Offset(1), WAIT).unwrap();
    for offset in 0..2 {
        assert_eq!(soon(consumer.recv()).await.unwrap().offset(), offset);
    }
}
