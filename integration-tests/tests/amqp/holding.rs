//! Messages that ordering holds.

use super::*;

#[tokio::test]
async fn a_multiple_ack_passes_no_held_message() {
    let (sender, consumer) = (channel(&node("A")).await.scope("s"), node("B"));
    let (queue, receiver) = (queue(&sender, &[]).await, channel(&consumer).await);
    let refusal = Ordered::new(&consumer, "s")
        .source(consume(&receiver, &self::queue(&sender, &[]).await, NO_ACK).await)
        .unwrap_err();
    assert!(refusal.to_string().contains("no_ack"));

    let mut ordered = Ordered::new(&consumer, "s")
        .source(consume(&receiver, &queue, Default::default()).await)
        .unwrap();
    let cause = sender.stamp();
    send(&sender, &queue, "effect").await;
    send(&sender.for_node(&node("C")), &queue, "free").await;
    let free = next(&mut ordered).await.unwrap();
    receiver
        .basic_ack(free.delivery_tag, BasicAckOptions { multiple: true })
        .await
        .unwrap();
    send(&sender.relaying(&cause), &queue, "cause").await;

    let [cause, effect] = [
        next(&mut ordered).await.unwrap(),
        next(&mut ordered).await.unwrap(),
    ];
    assert_eq!(
        [&cause.data[..], &effect.data[..]],
        [&b"cause"[..], b"effect"]
    );
    assert!(
        effect
            .ack(BasicAckOptions { multiple: true })
            .await
            .unwrap()
            && !cause.usable()
    );
    // Acknowledging a tag twice would have closed the channel by now.
    receiver.close(200, "".into()).await.unwrap();
    assert!(
        sender
            .basic_get(queue.into(), Default::default())
            .await
            .unwrap()
            .is_none()
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn after_a_lost_connection_the_clock_runs_on_and_held_messages_come_once() {
    let (sender, consumer) = (channel(&node("A")).await.scope("s"), node("B"));
    let (proxy, connection) = behind_proxy(&consumer).await;
    let (queue, receiver) = (
        queue(&sender, &[]).await,
        connection.create_channel().await.unwrap(),
    );
    let ordered = Ordered::new(&consumer, "s").max_wait(Duration::from_secs(60));
    let ordered = ordered
        .source(consume(&receiver, &queue, Default::default()).await)
        .unwrap();
    let mut ordered =
        futures_util::StreamExt::filter_map(ordered, |next| std::future::ready(next.ok()));
    let cause = sender.stamp();
    send(&sender, &queue, "effect").await;
    stays_quiet(&mut ordered, Duration::from_millis(300)).await;

    proxy.cut();
    until_holding(2, &consumer, &mut ordered).await;
    send(&sender.relaying(&cause), &queue, "cause").await;
    for expected in ["cause", "effect"] {
        let delivery = next(&mut ordered).await;
        assert_eq!(delivery.data, expected.as_bytes());
        assert!(delivery.ack(Default::default()).await.unwrap());
    }
    stays_quiet(&mut ordered, Duration::from_millis(300)).await;
    send(&receiver, &queue, "after").await;
    assert_eq!(counter(&next(&mut ordered).await), 3);
}

#[tokio::test]
async fn what_a_recover_takes_back_is_not_overtaken_by_its_effects() {
    let (sender, consumer) = (channel(&node("A")).await.scope("s"), node("B"));
    let (recovering, steady) = (channel(&consumer).await, channel(&consumer).await);
    let (first, second) = (queue(&sender, &[]).await, queue(&sender, &[]).await);
    let ordered = Ordered::new(&consumer, "s")
        .source(consume(&recovering, &first, Default::default()).await)
        .unwrap();
    let mut ordered = ordered
        .source(consume(&steady, &second, Default::default()).await)
        .unwrap();
    let cause = sender.stamp();
    send(&sender, &first, "2").await;
    send(&sender, &second, "3").await;
    stays_quiet(&mut ordered, Duration::from_millis(300)).await;
    recovering
        .basic_recover(BasicRecoverOptions { requeue: true })
        .await
        .unwrap();
    stays_quiet(&mut ordered, Duration::from_millis(300)).await;

    send(&sender.relaying(&cause), &second, "1").await;
    for expected in [b"1", b"2", b"3"] {
        let delivery = next(&mut ordered).await.unwrap();
        assert!(
            delivery.data == expected
                && delivery
                    .ack(BasicAckOptions { multiple: true })
                    .await
                    .unwrap()
        );
    }
    stays_quiet(&mut ordered, Duration::from_millis(200)).await;
    assert!(recovering.status().connected());
}

/// Sends five messages that wait for a cause, and returns a stream that holds them.
async fn holding_five(receiver: &Channel, consumer: Consumer) -> impl Sized + use<> {
    let sender = channel(&node("A")).await.scope("s");
    sender.stamp();
    for at in 0..5 {
        send(&sender, consumer.queue().as_str(), &at.to_string()).await;
    }
    let node = receiver.publisher().node();
    let mut ordered = Ordered::new(node, "s").source(consumer).unwrap();
    until_holding(5, node, &mut ordered).await;
    ordered
}

#[tokio::test]
async fn what_a_dropped_stream_held_comes_to_a_clone_or_to_the_next_consumer() {
    for (keeps_clone, is_transactional) in [(true, false), (false, false), (false, true)] {
        let receiver = channel(&node("B")).await;
        let queue = queue(&receiver, &[]).await;
        receiver.basic_qos(5, Default::default()).await.unwrap();
        if is_transactional {
            receiver.tx_select().await.unwrap();
        }
        let consumer = consume(&receiver, &queue, Default::default()).await;
        let clone = keeps_clone.then(|| consumer.clone());
        drop(holding_five(&receiver, consumer).await);

        let mut plain = match clone {
            Some(clone) => clone,
            None => consume(&receiver, &queue, Default::default()).await,
        };
        let mut got = Vec::new();
        for _ in 0..5 {
            let delivery = next(&mut plain).await.unwrap();
            assert!(delivery.ack(Default::default()).await.unwrap());
            got.extend(delivery.data);
        }
        got.sort_unstable();
        assert_eq!(got, b"01234");
    }
}

#[tokio::test]
async fn a_multiple_ack_covers_deliveries_from_before_ordering() {
    let (sender, receiver) = (channel(&node("A")).await, channel(&node("B")).await);
    let queue = queue(&sender, &[]).await;
    let (mut consumer, mut last) = (consume(&receiver, &queue, Default::default()).await, None);
    for _ in 0..5 {
        send(&sender, &queue, "").await;
        last = Some(next(&mut consumer).await.unwrap());
    }
    let _ordered = holding_five(&receiver, consumer).await;
    last.unwrap()
        .ack(BasicAckOptions { multiple: true })
        .await
        .unwrap();
    receiver.close(200, "".into()).await.unwrap();

    let options = QueueDeclareOptions::durable();
    let left = sender.queue_declare(queue.into(), options, Default::default());
    assert_eq!(left.await.unwrap().message_count(), 5);
}

#[tokio::test]
async fn nothing_passes_a_held_message_of_a_stream_queue() {
    let (sender, reader) = (channel(&node("A")).await.scope("s"), node("B"));
    sender.confirm_select(Default::default()).await.unwrap();
    let stream = queue(&sender, &[("x-queue-type", text("stream"))]).await;
    let (other, receiver) = (queue(&sender, &[]).await, channel(&reader).await);
    let ordered = Ordered::new(&reader, "s").source(from_first(&receiver, &stream).await);
    let other_consumer = consume(&receiver, &other, Default::default()).await;
    let mut ordered = ordered.unwrap().source(other_consumer).unwrap();

    let cause = sender.stamp();
    send(&sender, &stream, "effect").await;
    send(&sender.for_node(&node("C")), &stream, "free").await;
    stays_quiet(&mut ordered, Duration::from_millis(500)).await;
    send(&sender.relaying(&cause), &other, "cause").await;
    for expected in ["cause", "effect", "free"] {
        assert_eq!(next(&mut ordered).await.unwrap().data, expected.as_bytes());
    }
}

#[tokio::test]
async fn crashes_do_not_use_up_a_held_message_of_a_quorum_queue() {
    for (limit, expected_crashes) in [(None, 10), (Some(3), 2)] {
        let sender = channel(&node("A")).await.scope("s");
        let mut arguments = vec![("x-queue-type", text("quorum"))];
        arguments.extend(limit.map(|it| ("x-delivery-limit", AMQPValue::LongInt(it))));
        let queue = queue(&sender, &arguments).await;
        sender.stamp();
        send(&sender, &queue, "").await;

        let mut crashes = 0;
        loop {
            let reader = node("B");
            let (receiver, options) = (channel(&reader).await, QueueDeclareOptions::durable());
            let declare = receiver.queue_declare(queue.as_str().into(), options, table(&arguments));
            declare.await.unwrap();
            let mut consumer = consume(&receiver, &queue, Default::default()).await;
            let mut ordered = Ordered::new(&reader, "s").source(consumer.clone()).unwrap();
            tokio::select! {
                _ = next(&mut ordered) => break,
                () = soon(async {
                    while reader.stats().held == 0 {
                        tokio::time::sleep(Duration::from_millis(5)).await;
                    }
                }) => crashes += 1,
            }
            receiver.close(200, "".into()).await.unwrap();
            drop(ordered);
            assert!(futures_util::StreamExt::next(&mut consumer).await.is_none());
        }
        assert_eq!(crashes, expected_crashes);
    }
}

#[tokio::test]
async fn the_wait_of_a_copy_that_was_taken_back_spends_no_gap() {
    let (sender, reader) = (channel(&node("A")).await.scope("s"), node("B"));
    let (queue, receiver) = (queue(&sender, &[]).await, channel(&reader).await);
    let ordered = Ordered::new(&reader, "s").max_wait(Duration::from_secs(2));
    let consumer = consume(&receiver, &queue, Default::default()).await;
    let mut ordered = ordered.source(consumer).unwrap();
    let cause = sender.stamp();
    send(&sender, &queue, "effect").await;
    stays_quiet(&mut ordered, Duration::from_millis(1500)).await;
    receiver
        .basic_recover(BasicRecoverOptions { requeue: true })
        .await
        .unwrap();
    stays_quiet(&mut ordered, Duration::from_millis(800)).await;
    send(&sender.relaying(&cause), &queue, "cause").await;
    for expected in ["cause", "effect"] {
        assert_eq!(next(&mut ordered).await.unwrap().data, expected.as_bytes());
    }
}

#[tokio::test]
async fn a_dropped_stream_does_not_cancel_the_next_consumer_of_its_tag() {
    let receiver = channel(&node("B")).await;
    let queue = queue(&receiver, &[]).await;
    let worker = || {
        let (options, arguments) = Default::default();
        receiver.basic_consume(queue.as_str().into(), "worker".into(), options, arguments)
    };
    let ordered = holding_five(&receiver, worker().await.unwrap()).await;
    receiver
        .basic_cancel("worker".into(), Default::default())
        .await
        .unwrap();
    drop(ordered);
    let mut successor = worker().await.unwrap();
    for _ in 0..5 {
        next(&mut successor).await.unwrap();
    }
}
