//! Whether a publish counts as sent, and what happens at a limit.

use super::*;

#[tokio::test]
async fn a_payload_of_exactly_the_limit_goes_without_a_stamp() {
    let sender = node("A");
    let (client, subject) = (connect(&sender).await, unique("subject"));
    let mut inbox = client.subscribe(subject.clone()).await.unwrap();
    client
        .publish(subject.clone(), vec![7; client.max_payload()].into())
        .await
        .unwrap();
    let message = next(&mut inbox).await;
    assert_eq!(
        (message.payload.len(), message.causality().status()),
        (client.max_payload(), Status::Unstamped)
    );
    assert_eq!(sender.stats().stamps_left_off, 1);
    assert!(
        client
            .publish(subject, vec![7; client.max_payload() + 1].into())
            .await
            .is_err()
    );
}

#[tokio::test]
async fn a_publish_that_the_stream_does_not_store_raises_no_alarm() {
    let context = jetstream::new(connect(&node("A")).await);
    let (subject, _) = stream(&context, Default::default()).await;
    let send = async |key, message: PublishMessage| {
        context
            .key(key)
            .send_publish(subject.clone(), message)
            .await
            .unwrap()
            .await
    };
    assert!(
        !send("stored", PublishMessage::build().message_id("id"))
            .await
            .unwrap()
            .duplicate
    );
    assert!(
        send("repeated", PublishMessage::build().message_id("id"))
            .await
            .unwrap()
            .duplicate
    );
    assert!(
        send("refused", PublishMessage::build().expected_last_sequence(9))
            .await
            .is_err()
    );
    for (key, expected) in [("stored", true), ("repeated", false), ("refused", false)] {
        assert_eq!(conflicts(&context.client(), key).await, expected, "{key}");
    }
}

#[tokio::test]
async fn a_message_that_only_fits_its_stream_without_a_stamp_is_stored() {
    let sender = node("A");
    let context = jetstream::new(connect(&sender).await);
    let (subject, stream) = stream(
        &context,
        stream::Config {
            max_message_size: 1000,
            ..Default::default()
        },
    )
    .await;
    let mut messages = stream
        .create_consumer(pull::OrderedConfig::default())
        .await
        .unwrap()
        .messages()
        .await
        .unwrap();
    context
        .publish(subject.clone(), vec![1; 1000].into())
        .await
        .unwrap()
        .await
        .unwrap();
    drop(
        context
            .publish(subject.clone(), vec![2; 1000].into())
            .await
            .unwrap(),
    );
    context.wait_for_acks().await;
    assert_eq!(sender.stats().stamps_left_off, 2);
    for byte in [1, 2] {
        let message = next(&mut messages).await.unwrap();
        assert_eq!(
            (&message.payload[..], message.causality().status()),
            (&[byte; 1000][..], Status::Unstamped)
        );
    }
    assert!(
        context
            .publish(subject, vec![3; 1001].into())
            .await
            .unwrap()
            .await
            .is_err()
    );
}

#[tokio::test]
async fn a_sink_that_is_fed_and_left_holds_up_nobody() {
    let (client, subject) = (connect(&node("A")).await, unique("subject"));
    let mut inbox = client.subscribe(subject.clone()).await.unwrap();
    // With no await that yields, the client's queue fills, and the last messages have to wait.
    let mut sinks = vec![client.clone(); 2100];
    for sink in &mut sinks {
        sink.start_send_unpin(OutboundMessage {
            subject: subject.clone().into(),
            reply: None,
            payload: "".into(),
            headers: None,
        })
        .unwrap();
    }
    soon(client.publish(subject, "".into())).await.unwrap();
    for expected in 1..=2101 {
        assert_eq!(counter(&next(&mut inbox).await), expected);
    }
}

#[tokio::test]
async fn a_message_at_its_stream_s_limit_keeps_its_place() {
    let (context, name) = (jetstream::new(connect(&node("A")).await), unique("s"));
    let config = stream::Config {
        subjects: vec![format!("{name}.>")],
        max_message_size: 2000,
        ..Default::default()
    };
    stream(&context, config).await;
    let mut acks = Vec::new();
    for (at, size) in [1, 1990, 1, 1].into_iter().enumerate() {
        let ack = context.publish(format!("{name}.{at}"), vec![0; size].into());
        acks.push(ack.await.unwrap());
    }
    for (ack, sequence) in acks.into_iter().zip(1..) {
        assert_eq!(ack.await.unwrap().sequence, sequence);
    }
}

#[tokio::test]
async fn the_messages_of_an_atomic_batch_count_as_sent() {
    let (sender, unsent) = watchful_node();
    let context = jetstream::new(connect(&sender).await);
    let config = stream::Config {
        allow_atomic_publish: true,
        ..Default::default()
    };
    let (name, stream) = stream(&context, config).await;
    for sequence in ["1", "2"] {
        let mut headers = HeaderMap::new();
        headers.insert("Nats-Batch-Id", "batch");
        headers.insert("Nats-Batch-Sequence", sequence);
        if sequence == "2" {
            headers.insert("Nats-Batch-Commit", "1");
        }
        let keyed = context.key(sequence);
        let ack = keyed.publish_with_headers(name.clone(), headers, "".into());
        // The client takes the empty ack for an error.
        assert_eq!(ack.await.unwrap().await.is_ok(), sequence == "2");
    }
    assert_eq!(stream.get_info().await.unwrap().state.messages, 2);
    assert_eq!(unsent.try_iter().count(), 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn publishes_that_are_left_at_a_full_queue_hold_up_nobody() {
    let (proxy, subject) = (Proxy::to(port_of("NATS_URL")).await, unique("subject"));
    let observer = connect(&node("B")).await;
    let mut inbox = observer.subscribe(subject.clone()).await.unwrap();
    round_trip(observer.raw()).await;
    let options = async_nats::ConnectOptions::new().client_capacity(1);
    let raw = options.connect(format!("127.0.0.1:{}", proxy.port)).await;
    let client = antecede_nats::wrap(raw.unwrap(), &node("A"));

    proxy.hold_requests(true);
    let (lull, large) = (
        Duration::from_millis(300),
        bytes::Bytes::from(vec![0; 500_000]),
    );
    let fill = || client.raw().publish(unique("filler"), large.clone());
    while tokio::time::timeout(lull, fill()).await.is_ok() {}
    let publish = |payload: &'static str| Box::pin(client.publish(subject.clone(), payload.into()));
    let mut left = [publish("1"), publish("2"), publish("cancelled")];
    for publish in &mut left {
        assert!(futures_util::poll!(publish).is_pending());
    }
    let [_first, _second, cancelled] = left;
    drop(cancelled);

    proxy.hold_requests(false);
    soon(publish("3")).await.unwrap();
    for (payload, expected) in ["1", "2", "3"].into_iter().zip(1..) {
        let message = next(&mut inbox).await;
        assert_eq!(
            (&message.payload[..], counter(&message)),
            (payload.as_bytes(), expected)
        );
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn threads_with_no_runtime_can_share_a_client() {
    let (client, subject) = (connect(&node("A")).await, unique("subject"));
    let mut inbox = client.subscribe(subject.clone()).await.unwrap();
    let publish = || {
        for _ in 0..5000 {
            let mut publish = std::pin::pin!(client.publish(subject.clone(), "".into()));
            while futures_util::FutureExt::now_or_never(publish.as_mut()).is_none() {
                std::thread::yield_now();
            }
        }
    };
    std::thread::scope(|threads| (0..2).for_each(|_| drop(threads.spawn(publish))));
    for expected in 1..=10_000 {
        assert_eq!(counter(&next(&mut inbox).await), expected);
    }
}
