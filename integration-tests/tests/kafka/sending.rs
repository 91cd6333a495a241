//! Whether a publish counts as sent, and what happens at a limit.

use antecede_kafka::{Reporting, create_reporting};
use rdkafka::producer::DefaultProducerContext;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

use super::*;

#[tokio::test]
async fn an_aborted_transaction_raises_no_alarm() {
    let (topic, sender) = (create_kafka_topic(1, &[]).await, node("A"));
    let producer = producer(&sender, &[("transactional.id", &topic)]);
    producer.init_transactions(WAIT).unwrap();
    producer.begin_transaction().unwrap();
    send(&producer.key("aborted"), &topic, 0, "").await;
    producer.abort_transaction(WAIT).unwrap();
    producer.begin_transaction().unwrap();
    send(&producer.key("committed"), &topic, 0, "").await;
    producer.commit_transaction(WAIT).unwrap();

    let stranger = self::producer(&node("B"), &[]);
    for key in ["aborted", "committed"] {
        send(&stranger.key(key), &topic, 0, "").await;
    }
    let consumer = consumer(&sender, &topic, &[]);
    for expected in [
        ("committed", false),
        ("aborted", false),
        ("committed", true),
    ] {
        let message = soon(consumer.recv()).await.unwrap();
        assert_eq!(
            (
                message.causality().key().unwrap(),
                message.causality().conflict().is_some()
            ),
            expected
        );
    }
}

#[tokio::test]
async fn a_record_handed_back_by_a_full_queue_is_resent_with_one_stamp_and_no_gap() {
    let (topic, reader) = (create_kafka_topic(1, &[]).await, node("B"));
    let sender = producer(
        &node("A"),
        &[("queue.buffering.max.messages", "1"), ("linger.ms", "300")],
    )
    .scope("s");
    let first = sender
        .send_result(FutureRecord::<(), ()>::to(&topic))
        .unwrap();
    let (error, record) = sender
        .send_result(FutureRecord::<(), ()>::to(&topic))
        .unwrap_err();
    assert_eq!(
        error.rdkafka_error_code(),
        Some(RDKafkaErrorCode::QueueFull)
    );
    assert!(
        sender
            .send(FutureRecord::<(), ()>::to(&topic), Duration::ZERO)
            .await
            .is_err()
    );
    sender.send(record, WAIT).await.unwrap();
    first.await.unwrap().unwrap();

    let consumer = consumer(&reader, &topic, &[("enable.auto.offset.store", "false")]);
    let mut ordered = Ordered::new(&reader, "s")
        .max_wait(Duration::from_secs(600))
        .source(consumer.stream())
        .unwrap();
    for _ in 0..2 {
        assert_eq!(
            next(&mut ordered).await.unwrap().headers().unwrap().count(),
            1
        );
    }
}

#[tokio::test]
async fn the_largest_record_that_went_before_still_goes() {
    // The first limit is the client's, the second the topic's.
    for (client, topic) in [("2000", "100000"), ("100000", "2000")] {
        let (topic, sender) = (
            create_kafka_topic(1, &[("max.message.bytes", topic)]).await,
            node("A"),
        );
        let producer = producer(
            &sender,
            &[("message.max.bytes", client), ("linger.ms", "0")],
        );
        let mut payload = vec![0; 2000];
        while producer
            .raw()
            .send(FutureRecord::<(), _>::to(&topic).payload(&payload), WAIT)
            .await
            .is_err()
        {
            payload.truncate(payload.len() - 10);
        }
        producer
            .send(FutureRecord::<(), _>::to(&topic).payload(&payload), WAIT)
            .await
            .unwrap();
        assert_eq!(sender.stats().stamps_left_off, 1);
        assert!(
            producer
                .send(
                    FutureRecord::<(), _>::to(&topic).payload(&[0_u8; 3000][..]),
                    WAIT
                )
                .await
                .is_err()
        );
    }
}

/// Each record goes in a batch of its own. The second fits its topic only without a stamp.
#[tokio::test]
async fn a_record_at_its_topic_s_limit_keeps_its_place() {
    let config = kafka_config(&[("batch.num.messages", "1"), ("linger.ms", "0")]);
    let payloads = [vec![1], vec![2; 1900], vec![3], vec![4]];
    for is_threaded in [false, true] {
        let (topic, sender) = (
            create_kafka_topic(1, &[("max.message.bytes", "2000")]).await,
            node("A"),
        );
        if is_threaded {
            let producer: ThreadedProducer<DefaultProducerContext> =
                wrap(config.create().unwrap(), &sender);
            for payload in &payloads {
                producer
                    .send(BaseRecord::to(&topic).key("k").payload(payload))
                    .unwrap();
            }
            producer.flush(WAIT).unwrap();
        } else {
            let producer: FutureProducer = wrap(config.create().unwrap(), &sender);
            let send =
                |payload| producer.send(FutureRecord::to(&topic).key("k").payload(payload), WAIT);
            futures_util::future::try_join_all(payloads.iter().map(send))
                .await
                .unwrap();
        }
        let consumer = consumer(&node("B"), &topic, &[]);
        for payload in &payloads {
            assert_eq!(
                soon(consumer.recv()).await.unwrap().payload(),
                Some(&payload[..])
            );
        }
        assert_eq!(sender.stats().stamps_left_off, 1);
    }
}

#[tokio::test]
async fn a_threaded_producer_s_refused_record_is_unsent() {
    let topic = create_kafka_topic(1, &[("max.message.bytes", "2000")]).await;
    let ((sender, unsent), config) = (
        watchful_node(),
        kafka_config(&[("batch.num.messages", "1")]),
    );
    let producer: ThreadedProducer<Reporting<Counting>> =
        create_reporting(&config, Counting::default(), &sender).unwrap();
    for (key, size) in [("kept", 10), ("refused", 5000)] {
        let payload = vec![0_u8; size];
        let record = BaseRecord::<(), _, _>::with_opaque_to(&topic, 1).payload(&payload);
        producer.key(key).send(record).unwrap();
    }
    producer.flush(WAIT).unwrap();
    assert_eq!(unsent.try_iter().collect::<Vec<_>>(), ["refused"]);
    assert_eq!(
        (producer.context().0.load(Relaxed), sender.stats().keys),
        (1, 1)
    );
}

/// A real broker cannot be made to give these answers on demand.
#[tokio::test]
async fn a_record_that_may_be_written_counts_as_sent() {
    use RDKafkaRespErr::*;
    let cluster = rdkafka::mocking::MockCluster::new(1).unwrap();
    cluster.create_topic("t", 1, 1).unwrap();
    let (sender, unsent) = watchful_node();
    let servers = cluster.bootstrap_servers();
    let producer = producer(
        &sender,
        &[("bootstrap.servers", &servers), ("retries", "0")],
    );
    for (key, error) in [
        (
            "appended",
            RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS_AFTER_APPEND,
        ),
        ("timed out", RD_KAFKA_RESP_ERR_REQUEST_TIMED_OUT),
        ("refused", RD_KAFKA_RESP_ERR_INVALID_RECORD),
    ] {
        cluster.request_errors(RDKafkaApiKey::Produce, &[error]);
        let result = producer
            .key(key)
            .send(FutureRecord::<(), ()>::to("t"), WAIT)
            .await;
        assert!(result.is_err(), "{key}");
    }
    assert_eq!(unsent.try_iter().collect::<Vec<_>>(), ["refused"]);
}
