//! Each way in and out of lapin.

mod holding;
mod sending;

use std::sync::Arc;
use std::time::Duration;

use antecede::{Evidence, FindingKind, Node, Ordered, Relation, StampError, Stamping, Status};
use antecede_amqp::message::DeliveryResult;
use antecede_amqp::{Channel, Consumer, PublisherConfirm};
use antecede_integration_tests::*;
use lapin::options::*;
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, ConnectionProperties};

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

/// A connection that recovers when it is cut.
async fn behind_proxy(node: &Node) -> (Proxy, antecede_amqp::Connection) {
    let mut uri: lapin::uri::AMQPUri = url("AMQP_URL").parse().unwrap();
    let proxy = Proxy::to(uri.authority.port).await;
    uri.authority.port = proxy.port;
    let properties = ConnectionProperties::default().enable_auto_recover();
    let raw = lapin::Connection::connect_uri(uri, properties).await;
    (proxy, antecede_amqp::wrap(raw.unwrap(), node))
}

/// A stream queue's consumer, from its first message.
async fn from_first(channel: &Channel, queue: &str) -> Consumer {
    channel.basic_qos(100, Default::default()).await.unwrap();
    let first = table(&[("x-stream-offset", text("first"))]);
    let consumer = channel.basic_consume(queue.into(), "".into(), Default::default(), first);
    consumer.await.unwrap()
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

#[tokio::test]
async fn a_stream_queue_is_read_again_without_findings() {
    let (sender, reader) = (channel(&node("A")).await, node("B"));
    sender.confirm_select(Default::default()).await.unwrap();
    let queue = queue(&sender, &[("x-queue-type", text("stream"))]).await;
    for sender in [&sender, &sender.key("k"), &sender.key("k"), &sender] {
        send(sender, &queue, "").await;
    }
    for _ in 0..2 {
        let mut inbox = from_first(&channel(&reader).await, &queue).await;
        for _ in 0..4 {
            assert_eq!(
                next(&mut inbox).await.unwrap().causality().findings().len(),
                0
            );
        }
    }
}

#[tokio::test]
async fn a_destination_has_no_empty_part() {
    let (record, destinations) = std::sync::mpsc::channel();
    let sender =
        Node::builder("A").on_event(move |it| _ = record.send(it.destination.map(String::from)));
    let channel = channel(&sender.build().unwrap()).await;
    for (exchange, key, expected) in [
        ("amq.fanout", "", "amq.fanout"),
        ("", "", "amq.default"),
        ("", "q", "q"),
        ("amq.fanout", "q", "amq.fanout:q"),
    ] {
        let (options, properties) = Default::default();
        let publish = channel.basic_publish(exchange.into(), key.into(), options, b"", properties);
        publish.await.unwrap();
        assert_eq!(destinations.try_recv(), Ok(Some(expected.to_owned())));
    }
}

#[tokio::test]
async fn deliveries_can_be_mocked_and_compared() {
    let mock = |data: &str| {
        antecede_amqp::message::Delivery::mock(1, "e".into(), "k".into(), false, data.into())
    };
    assert!(mock("a") == mock("a") && mock("a") != mock("b"));
    assert_eq!(mock("a").causality().status(), Status::Unstamped);
    assert!(
        mock("a")
            .ack(BasicAckOptions { multiple: true })
            .await
            .unwrap()
    );
}
