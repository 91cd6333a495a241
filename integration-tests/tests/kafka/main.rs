//! Each way in and out of rdkafka.

mod holding;
mod sending;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use antecede::{FindingKind, Node, Ordered, StampError, Stamping, Status};
use antecede_integration_tests::*;
use antecede_kafka::{
    BaseConsumer, BaseProducer, FutureProducer, StreamConsumer, ThreadedProducer, wrap,
};
use rdkafka::consumer::{CommitMode, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::message::{Header, Headers, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DeliveryResult, FutureRecord, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message, Offset, TopicPartitionList};

const WAIT: Duration = Duration::from_secs(30);

fn producer(node: &Node, settings: &[(&str, &str)]) -> FutureProducer {
    wrap(kafka_config(settings).create().unwrap(), node)
}

fn in_group(group: &str, settings: &[(&str, &str)]) -> ClientConfig {
    kafka_config(
        &[
            &[
                ("group.id", group),
                ("auto.offset.reset", "earliest"),
                ("heartbeat.interval.ms", "200"),
            ],
            settings,
        ]
        .concat(),
    )
}

fn consumer(node: &Node, topic: &str, settings: &[(&str, &str)]) -> StreamConsumer {
    let consumer: StreamConsumer = wrap(in_group(topic, settings).create().unwrap(), node);
    consumer.subscribe(&[topic]).unwrap();
    consumer
}

async fn send(producer: &FutureProducer, topic: &str, partition: i32, payload: &str) {
    producer
        .send(
            FutureRecord::to(topic)
                .partition(partition)
                .key("record")
                .payload(payload),
            WAIT,
        )
        .await
        .unwrap();
}

fn partitions(topic: &str, count: i32) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    (0..count).for_each(|partition| {
        list.add_partition_offset(topic, partition, Offset::Beginning)
            .unwrap()
    });
    list
}

/// Counts delivery reports, or assignments.
#[derive(Default)]
struct Counting(AtomicUsize);

impl ClientContext for Counting {}

impl ProducerContext for Counting {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, amount: usize) {
        self.0
            .fetch_add(amount * usize::from(result.is_ok()), Relaxed);
    }
}

impl ConsumerContext for Counting {
    fn post_rebalance(&self, _: &rdkafka::consumer::BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        self.0
            .fetch_add(matches!(rebalance, Rebalance::Assign(_)).into(), Relaxed);
    }
}

#[tokio::test]
async fn every_producer_stamps_and_every_consumer_merges() {
    let (topic, sender) = (create_kafka_topic(1, &[]).await, node("A"));
    let future = producer(&sender, &[]);
    send(&future, &topic, 0, "").await;
    future
        .send_result(FutureRecord::<(), ()>::to(&topic))
        .unwrap()
        .await
        .unwrap()
        .unwrap();
    let base: BaseProducer = wrap(kafka_config(&[]).create().unwrap(), &sender);
    base.send(BaseRecord::<(), ()>::to(&topic)).unwrap();
    base.flush(WAIT).unwrap();
    let threaded: ThreadedProducer<Counting> = wrap(
        kafka_config(&[])
            .create_with_context(Counting::default())
            .unwrap(),
        &sender,
    );
    threaded
        .send(BaseRecord::<(), (), _>::with_opaque_to(&topic, 7))
        .unwrap();
    threaded.flush(WAIT).unwrap();
    assert_eq!(threaded.context().0.load(Relaxed), 7);

    let stream = consumer(&node("B"), &topic, &[]);
    let first = soon(stream.recv()).await.unwrap();
    assert_eq!(
        (
            counter(&first),
            counter(&next(&mut stream.stream()).await.unwrap())
        ),
        (1, 2)
    );
    stream.commit_message(&first, CommitMode::Sync).unwrap();
    assert_eq!(
        stream.committed(WAIT).unwrap().elements()[0].offset(),
        Offset::Offset(1)
    );

    let base: BaseConsumer = wrap(
        in_group(&unique("group"), &[]).create().unwrap(),
        &node("C"),
    );
    base.assign(&partitions(&topic, 1)).unwrap();
    assert_eq!(counter(&base.poll(WAIT).unwrap().unwrap()), 1);
    assert_eq!(counter(&base.iter().next().unwrap().unwrap()), 2);
    assert_eq!(
        (&base)
            .into_iter()
            .take(2)
            .map(|message| counter(&message.unwrap()))
            .collect::<Vec<_>>(),
        [3, 4]
    );
}

#[tokio::test]
async fn split_partition_queues_merge_and_six_partitions_are_never_late() {
    let (topic, sender) = (create_kafka_topic(6, &[]).await, producer(&node("A"), &[]));
    for at in 0..18 {
        send(&sender, &topic, at % 6, "").await;
    }
    let stream: Arc<StreamConsumer> =
        Arc::new(wrap(in_group(&topic, &[]).create().unwrap(), &node("B")));
    let base: Arc<BaseConsumer> =
        Arc::new(wrap(in_group(&topic, &[]).create().unwrap(), &node("C")));
    let queues: Vec<_> = (0..6)
        .map(|at| {
            (
                stream.split_partition_queue(&topic, at).unwrap(),
                base.split_partition_queue(&topic, at).unwrap(),
            )
        })
        .collect();
    stream.assign(&partitions(&topic, 6)).unwrap();
    base.assign(&partitions(&topic, 6)).unwrap();

    for (partition, (streamed, polled)) in queues.iter().enumerate().rev() {
        for round in 0..3 {
            let message = if round == 0 {
                soon(streamed.recv()).await
            } else {
                next(&mut streamed.stream()).await
            };
            for message in [message.unwrap(), polled.poll(WAIT).unwrap().unwrap()] {
                assert_eq!(
                    (counter(&message), message.causality().findings().len()),
                    (1 + partition as u64 + 6 * round, 0)
                );
            }
        }
    }
}

#[tokio::test]
async fn the_record_key_is_an_alarm_only_on_request() {
    let topic = create_kafka_topic(1, &[]).await;
    for name in ["A", "B"] {
        send(&producer(&node(name), &[]), &topic, 0, "").await;
    }
    let keyed = consumer(&node("C"), &topic, &[("group.id", &unique("group"))])
        .key_by(|message| Some(message.key_view::<str>()?.ok()?.to_owned()));
    for (consumer, kind) in [
        (consumer(&node("C"), &topic, &[]), FindingKind::Concurrent),
        (keyed, FindingKind::Conflict),
    ] {
        soon(consumer.recv()).await.unwrap();
        assert_eq!(
            soon(consumer.recv()).await.unwrap().causality().findings()[0].kind(),
            kind
        );
    }
}

#[tokio::test]
async fn odd_headers_are_delivered_and_can_be_forwarded() {
    #[allow(
        unsafe_code,
        invalid_from_utf8_unchecked,
        reason = "rdkafka has no other way to write such a name"
    )]
    // SAFETY: rdkafka passes only its address and length to C.
    let not_text = unsafe { str::from_utf8_unchecked(b"\xff\xfe") };
    let (topic, relay) = (create_kafka_topic(1, &[]).await, node("relay"));
    let (sender, stamps) = (
        producer(&relay, &[]),
        ["first", "last"].map(|name| node(name).stamp().to_string()),
    );
    let cases = [
        vec![("antecede", None)],
        vec![
            ("antecede", Some(&stamps[0])),
            (not_text, Some(&stamps[0])),
            ("antecede", Some(&stamps[1])),
        ],
    ];
    for case in cases {
        let headers = case
            .into_iter()
            .fold(OwnedHeaders::new(), |all, (key, value)| {
                all.insert(Header { key, value })
            });
        sender
            .raw()
            .send(FutureRecord::<(), ()>::to(&topic).headers(headers), WAIT)
            .await
            .unwrap();
    }

    let consumer = consumer(&relay, &topic, &[]);
    assert_eq!(
        soon(consumer.recv()).await.unwrap().causality().status(),
        Status::Malformed(StampError::Empty)
    );
    let message = soon(consumer.recv()).await.unwrap();
    assert_eq!(message.causality().stamp().unwrap().name(), "last");
    sender
        .send(
            FutureRecord::<(), ()>::to(&topic).headers(message.headers().unwrap().detach()),
            WAIT,
        )
        .await
        .unwrap();
    let forwarded = soon(consumer.recv()).await.unwrap();
    assert_eq!(
        (
            forwarded.causality().stamp().unwrap().name(),
            forwarded.headers().unwrap().count()
        ),
        ("relay", 2)
    );
}

#[tokio::test]
async fn seeks_and_rebalances_replay_without_findings() {
    let (topic, sender, reader) = (
        create_kafka_topic(2, &[]).await,
        producer(&node("A"), &[]),
        node("B"),
    );
    for at in 0..6 {
        send(&sender.key(format!("k{}", at % 2)), &topic, at % 2, "").await;
    }
    let config = in_group(&topic, &[("enable.auto.commit", "false")]);
    let first: StreamConsumer<Counting> = wrap(
        config.create_with_context(Counting::default()).unwrap(),
        &reader,
    );
    first.subscribe(&[&topic]).unwrap();
    let read = async |count| {
        for _ in 0..count {
            assert!(
                soon(first.recv())
                    .await
                    .unwrap()
                    .causality()
                    .findings()
                    .is_empty()
            );
        }
    };
    read(6).await;
    first.seek(&topic, 0, Offset::Offset(1), WAIT).unwrap();
    read(2).await;

    // Nothing was committed, so the member that keeps a partition reads it again.
    let second = consumer(&node("C"), &topic, &[]);
    let ((), taken) = tokio::join!(read(3), soon(second.recv()));
    assert_eq!(
        (
            taken.unwrap().offset(),
            first.context().0.load(Relaxed),
            reader.stats().stamped
        ),
        (0, 2, 11)
    );
}

#[tokio::test]
async fn a_detached_message_takes_its_causality_to_another_task() {
    let topic = create_kafka_topic(1, &[]).await;
    send(&producer(&node("A"), &[]).key("k"), &topic, 0, "text").await;
    let consumer = consumer(&node("B"), &topic, &[]);
    let message = soon(consumer.recv()).await.unwrap().detach_with_causality();
    let handler = tokio::spawn(async move {
        (
            message.payload().map(Vec::from),
            message.causality().key().map(String::from),
        )
    });
    assert_eq!(
        handler.await.unwrap(),
        (Some("text".into()), Some("k".into()))
    );
}
