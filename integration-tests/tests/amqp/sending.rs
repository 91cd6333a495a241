//! Whether a publish counts as sent, and what happens at a limit.

use super::*;

#[tokio::test]
async fn a_confirmed_publish_counts_and_a_returned_one_does_not() {
    let sender = node("A");
    let channel = channel(&sender).await;
    channel.confirm_select(Default::default()).await.unwrap();
    let queue = queue(&channel, &[]).await;
    assert!(
        publish(&channel.key("kept"), &queue, "", Default::default())
            .await
            .await
            .unwrap()
            .is_ack()
    );
    drop(publish(&channel.key("unawaited"), &queue, "", Default::default()).await);
    // Otherwise lapin may give the return to the publish before it.
    channel.wait_for_confirms().await.unwrap();
    let returned = publish(&channel.key("returned"), "nowhere", "", Default::default())
        .await
        .await
        .unwrap()
        .take_message()
        .unwrap();

    assert!(
        returned
            .properties
            .headers()
            .as_ref()
            .unwrap()
            .contains_key("antecede")
    );
    assert!(channel.wait_for_confirms().await.unwrap().is_empty());
    assert_eq!(
        sender.clock().counter(sender.id()),
        3,
        "a return is no delivery"
    );
    assert_eq!(
        [
            conflicts(&channel, "kept").await,
            conflicts(&channel, "unawaited").await,
            conflicts(&channel, "returned").await
        ],
        [true, true, false]
    );
}

#[tokio::test]
async fn a_return_is_not_held_against_another_publish_in_flight() {
    let (notices, heard) = std::sync::mpsc::channel();
    let sender = Node::builder("A").on_notice(move |it| notices.send(it.clone()).unwrap());
    let channel = channel(&sender.build().unwrap()).await;
    channel.confirm_select(Default::default()).await.unwrap();
    let (queue, mut confirms) = (queue(&channel, &[]).await, Vec::new());
    for _ in 0..1000 {
        for (key, to) in [("kept", queue.as_str()), ("returned", "nowhere")] {
            confirms.push(publish(&channel.key(key), to, "", Default::default()).await);
        }
    }
    futures_util::future::try_join_all(confirms).await.unwrap();

    let is_kept = |notice: &antecede::Notice| matches!(notice, antecede::Notice::Unsent { stamp } if stamp.key() == Some("kept"));
    assert_eq!(heard.try_iter().filter(is_kept).count(), 0);
}

#[tokio::test]
async fn only_a_committed_transaction_counts() {
    let channel = channel(&node("A")).await;
    let queue = queue(&channel, &[]).await;
    channel.tx_select().await.unwrap();
    send(&channel.key("undone"), &queue, "undone").await;
    channel.tx_rollback().await.unwrap();
    send(&channel.key("done"), &queue, "done").await;
    channel.tx_commit().await.unwrap();

    let got = channel
        .basic_get(queue.into(), BasicGetOptions { no_ack: true })
        .await
        .unwrap()
        .unwrap();
    assert_eq!(
        (&got.data[..], got.message_count, got.causality().key()),
        (&b"done"[..], 0, Some("done"))
    );
    assert_eq!(
        [
            conflicts(&channel, "done").await,
            conflicts(&channel, "undone").await
        ],
        [true, false]
    );
}

#[tokio::test]
async fn headers_that_fill_the_frame_go_without_a_stamp_and_the_connection_lives() {
    let sender = node("A");
    let connection = antecede_amqp::wrap(amqp_connection().await.unwrap(), &sender);
    let channel = connection.create_channel().await.unwrap();
    let queue = queue(&channel, &[]).await;
    let mut inbox = consume(&channel, &queue, NO_ACK).await;
    // The frame's own 20 bytes, the flags, and the table with one long string named `f`.
    let full = connection.configuration().frame_max() as usize - 20 - 2 - 4 - 2 - 5;
    for (size, status) in [(full, Status::Unstamped), (full - 100, Status::Stamped)] {
        publish(
            &channel,
            &queue,
            "",
            BasicProperties::default().with_headers(table(&[("f", text(&"x".repeat(size)))])),
        )
        .await;
        assert_eq!(next(&mut inbox).await.unwrap().causality().status(), status);
    }
    assert_eq!(sender.stats().stamps_left_off, 1);
}

#[tokio::test]
async fn a_nacked_publish_counts_since_another_queue_may_have_it() {
    let (link, sender) = (Link::connect(Kind::Amqp).await, channel(&node("A")).await);
    sender.confirm_select(Default::default()).await.unwrap();
    let topic = link.topic().await;
    let mut other = link.observer(&topic).await.stream();
    let limits = [
        ("x-max-length", AMQPValue::LongInt(0)),
        ("x-overflow", text("reject-publish")),
    ];
    let (full, (options, arguments)) = (queue(&sender, &limits).await, Default::default());
    let bind = sender.queue_bind(
        full.into(),
        topic.as_str().into(),
        "".into(),
        options,
        arguments,
    );
    bind.await.unwrap();

    let (keyed, (options, properties)) = (sender.key("k"), Default::default());
    let publish = keyed.basic_publish(topic.into(), "".into(), options, b"", properties);
    assert!(publish.await.unwrap().await.unwrap().is_nack());
    assert_eq!(next(&mut other).await.causality.key(), Some("k"));
    assert!(conflicts(&sender, "k").await);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_lost_commit_is_in_doubt_and_a_recovered_channel_has_no_transaction() {
    let (sender, unsent) = watchful_node();
    let (proxy, connection) = behind_proxy(&sender).await;
    let [committing, open] = [(); 2].map(|()| connection.create_channel());
    let [committing, open] = [committing.await.unwrap(), open.await.unwrap()];
    let observer = channel(&node("B")).await;
    let queue = queue(&observer, &[]).await;
    let mut inbox = consume(&observer, &queue, NO_ACK).await;
    for (channel, key) in [(&committing, "in doubt"), (&open, "dropped")] {
        channel.tx_select().await.unwrap();
        send(&channel.key(key), &queue, "").await;
    }

    proxy.hold_replies(true);
    let cut = async {
        let committed = next(&mut inbox).await.unwrap();
        assert_eq!(committed.causality().key(), Some("in doubt"));
        proxy.cut();
        tokio::time::sleep(Duration::from_millis(50)).await;
        proxy.hold_replies(false);
    };
    let (result, ()) = tokio::join!(committing.tx_commit(), cut);
    let error = result.unwrap_err();
    soon(open.wait_for_recovery(error)).await.unwrap();
    soon(async {
        while !open.status().connected() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;

    send(&open.key("after"), &queue, "").await;
    assert_eq!(
        next(&mut inbox).await.unwrap().causality().key(),
        Some("after")
    );
    assert_eq!(unsent.try_iter().collect::<Vec<_>>(), ["dropped"]);
    let same_node = channel(&sender).await;
    assert!(conflicts(&same_node, "after").await && conflicts(&same_node, "in doubt").await);
}
