//! Each way in and out of lapin.

use std::sync::Arc;
use std::time::Duration;

use antecede::{Evidence, FindingKind, Node, Ordered, Relation, StampError, Stamping, Status};
use antecede_amqp::message::DeliveryResult;
use antecede_amqp::{Channel, Consumer, PublisherConfirm};
use antecede_integration_tests::*;
use lapin::options::*;
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, ConnectionProperties};
use tokio::net::{TcpListener, TcpStream};

const NO_ACK: BasicConsumeOptions = BasicConsumeOptions {
    no_ack: true,
    no_local: false,
    exclusive: false,
    nowait: false,
};

async fn channel(node: &Node) -> Channel {
    antecede_amqp::wrap(amqp_connection().await.unwrap(), node)
        .create_channel()
        .await
        .unwrap()
}

fn table(entries: &[(&str, AMQPValue)]) -> FieldTable {
    let mut table = FieldTable::default();
    entries
        .iter()
        .for_each(|(name, value)| _ = table.insert((*name).into(), value.clone()));
    table
}

fn text(value: &str) -> AMQPValue {
    AMQPValue::LongString(value.into())
}

async fn queue(channel: &Channel, arguments: &[(&str, AMQPValue)]) -> String {
    let name = unique("queue");
    channel
        .queue_declare(
            name.as_str().into(),
            QueueDeclareOptions::durable(),
            table(arguments),
        )
        .await
        .unwrap();
    name
}

async fn publish(
    channel: &Channel,
    queue: &str,
    payload: &str,
    properties: BasicProperties,
) -> PublisherConfirm {
    let options = BasicPublishOptions {
        mandatory: true,
        ..Default::default()
    };
    channel
        .basic_publish(
            "".into(),
            queue.into(),
            options,
            payload.as_bytes(),
            properties,
        )
        .await
        .unwrap()
}

async fn send(channel: &Channel, queue: &str, payload: &str) {
    publish(channel, queue, payload, Default::default())
        .await
        .await
        .unwrap();
}

async fn consume(channel: &Channel, queue: &str, options: BasicConsumeOptions) -> Consumer {
    channel
        .basic_consume(queue.into(), "".into(), options, Default::default())
        .await
        .unwrap()
}

/// Whether a stranger's write on the key conflicts with something that this channel's node sent.
async fn conflicts(channel: &Channel, key: &str) -> bool {
    let other = self::channel(&node("stranger")).await;
    let queue = queue(&other, &[]).await;
    send(&other.key(key), &queue, "").await;
    next(&mut consume(channel, &queue, NO_ACK).await)
        .await
        .unwrap()
        .causality()
        .conflict()
        .is_some()
}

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

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn callbacks_merge_in_order() {
    let (sender, consumer) = (channel(&node("A")).await, node("B"));
    let (queue, (done, mut counters)) = (
        queue(&sender, &[]).await,
        tokio::sync::mpsc::unbounded_channel(),
    );
    let receiver = consume(&channel(&consumer).await, &queue, NO_ACK).await;
    receiver.set_delegate(move |delivery: DeliveryResult| {
        let done = done.clone();
        async move {
            _ = delivery
                .ok()
                .flatten()
                .map(|it| done.send(it.causality().stamp().unwrap().id().counter))
        }
    });
    for _ in 0..3000 {
        send(&sender, &queue, "").await;
    }
    for _ in 0..3000 {
        soon(counters.recv()).await.unwrap();
    }
    assert_eq!(
        (
            consumer.stats().stamped,
            consumer.stats().findings(FindingKind::Late)
        ),
        (3000, 0)
    );
}

#[tokio::test]
async fn a_requeued_message_is_a_duplicate_on_classic_and_quorum_queues() {
    for kind in ["classic", "quorum"] {
        let (sender, receiver) = (channel(&node("A")).await, channel(&node("B")).await);
        sender.confirm_select(Default::default()).await.unwrap();
        let queue = queue(&sender, &[("x-queue-type", text(kind))]).await;
        send(&sender, &queue, "").await;
        let first = receiver
            .basic_get(queue.as_str().into(), Default::default())
            .await
            .unwrap()
            .unwrap();
        first
            .nack(BasicNackOptions {
                requeue: true,
                multiple: false,
            })
            .await
            .unwrap();
        let again = soon(async {
            loop {
                if let Some(again) = receiver
                    .basic_get(queue.as_str().into(), Default::default())
                    .await
                    .unwrap()
                {
                    break again;
                }
            }
        });
        assert!(
            again
                .await
                .causality()
                .finding(FindingKind::Duplicate)
                .is_some()
        );
    }
}

#[tokio::test]
async fn direct_reply_to_is_stamped_both_ways() {
    let (client, server) = (
        channel(&node("client")).await,
        channel(&node("server")).await,
    );
    let queue = queue(&server, &[]).await;
    let mut replies = consume(&client, "amq.rabbitmq.reply-to", NO_ACK).await;
    publish(
        &client,
        &queue,
        "",
        BasicProperties::default().with_reply_to("amq.rabbitmq.reply-to".into()),
    )
    .await;
    let request = next(&mut consume(&server, &queue, NO_ACK).await)
        .await
        .unwrap();
    let reply_to = request.properties.reply_to().clone().unwrap();
    server
        .basic_publish(
            "".into(),
            reply_to,
            Default::default(),
            b"",
            Default::default(),
        )
        .await
        .unwrap();

    let reply = next(&mut replies).await.unwrap();
    assert_eq!(
        request
            .causality()
            .stamp()
            .unwrap()
            .relation(reply.causality().stamp().unwrap()),
        Relation::Before
    );
    assert!(reply.causality().findings().is_empty());
}

#[tokio::test]
async fn a_dead_letter_keeps_its_stamp_and_a_consumer_can_name_its_key() {
    let channel = channel(&node("A")).await;
    let dead = queue(&channel, &[]).await;
    let live = queue(
        &channel,
        &[
            ("x-dead-letter-exchange", text("")),
            ("x-dead-letter-routing-key", text(&dead)),
        ],
    )
    .await;
    send(&channel, &live, "order-7").await;
    let first = next(&mut consume(&channel, &live, Default::default()).await)
        .await
        .unwrap();
    first.reject(Default::default()).await.unwrap();

    let mut dead = consume(&channel, &dead, NO_ACK)
        .await
        .key_by(|delivery| String::from_utf8(delivery.data.clone()).ok());
    let second = next(&mut dead).await.unwrap();
    assert_eq!(
        (second.causality().stamp(), second.causality().key()),
        (first.causality().stamp(), Some("order-7"))
    );
    assert!(second.causality().findings().is_empty());
}

#[tokio::test]
async fn a_null_or_mistyped_stamp_is_malformed() {
    let channel = channel(&node("A")).await;
    let queue = queue(&channel, &[]).await;
    let mut inbox = consume(&channel, &queue, NO_ACK).await;
    for value in [AMQPValue::Void, AMQPValue::LongInt(7)] {
        let properties = BasicProperties::default().with_headers(table(&[("antecede", value)]));
        channel
            .raw()
            .basic_publish(
                "".into(),
                queue.as_str().into(),
                Default::default(),
                b"",
                properties,
            )
            .await
            .unwrap();
        assert_eq!(
            next(&mut inbox).await.unwrap().causality().status(),
            Status::Malformed(StampError::Empty)
        );
    }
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
    let (proxy, cut) = (
        TcpListener::bind("127.0.0.1:0").await.unwrap(),
        std::sync::Arc::new(tokio::sync::Notify::new()),
    );
    let mut uri: lapin::uri::AMQPUri = url("AMQP_URL").parse().unwrap();
    let broker = (
        uri.authority.host.clone(),
        std::mem::replace(&mut uri.authority.port, proxy.local_addr().unwrap().port()),
    );
    let knife = cut.clone();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = proxy.accept().await {
            let mut server = TcpStream::connect(&broker).await.unwrap();
            tokio::select! { _ = tokio::io::copy_bidirectional(&mut client, &mut server) => {}, () = knife.notified() => {} }
        }
    });

    let (sender, consumer) = (channel(&node("A")).await.scope("s"), node("B"));
    let raw =
        lapin::Connection::connect_uri(uri, ConnectionProperties::default().enable_auto_recover())
            .await
            .unwrap();
    let connection = antecede_amqp::wrap(raw, &consumer);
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

    cut.notify_one();
    soon(async {
        while consumer.stats().held < 2 {
            stays_quiet(&mut ordered, Duration::from_millis(100)).await;
        }
    })
    .await;
    send(&sender.relaying(&cause), &queue, "cause").await;
    for expected in ["cause", "effect"] {
        let delivery = next(&mut ordered).await;
        assert_eq!(delivery.data, expected.as_bytes());
        assert!(delivery.ack(Default::default()).await.unwrap());
    }
    stays_quiet(&mut ordered, Duration::from_millis(300)).await;
    send(&receiver, &queue, "after").await;
    assert_eq!(
        next(&mut ordered)
            .await
            .causality()
            .stamp()
            .unwrap()
            .id()
            .counter,
        3
    );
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

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_delegate_is_a_handler_with_no_further_code() {
    let (found, mut findings) = tokio::sync::mpsc::unbounded_channel();
    let orders = Node::builder("orders").on_finding(move |it| _ = found.send(it.evidence()));
    let (orders, gateway) = (
        channel(&orders.build().unwrap()).await,
        channel(&node("gateway")).await,
    );
    let (commands, writes) = (queue(&orders, &[]).await, queue(&orders, &[]).await);
    let both_have_begun = Arc::new(tokio::sync::Barrier::new(2));
    let consumer = consume(&orders, &commands, NO_ACK).await;
    consumer.set_delegate(move |_: DeliveryResult| {
        let (orders, writes, begun) = (orders.key("k"), writes.clone(), both_have_begun.clone());
        async move {
            begun.wait().await;
            send(&orders, &writes, "").await;
        }
    });
    for command in ["pay", "cancel"] {
        send(&gateway, &commands, command).await;
    }
    assert_eq!(
        soon(findings.recv()).await,
        Some(Some(Evidence::Overlapped))
    );
}
