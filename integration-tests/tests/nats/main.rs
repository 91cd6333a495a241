//! Each way in and out of async-nats.

mod holding;
mod sending;

use std::time::Duration;

use antecede::{FindingKind, Node, Ordered, Relation, Stamping, Status};
use antecede_integration_tests::*;
use antecede_nats::Client;
use antecede_nats::jetstream::consumer::{AckPolicy, pull, push};
use antecede_nats::jetstream::message::PublishMessage;
use antecede_nats::jetstream::{self, Context, stream};
use async_nats::client::traits::{Publisher, Requester};
use async_nats::message::OutboundMessage;
use async_nats::{HeaderMap, Request, RequestErrorKind};
use futures_util::{SinkExt, Stream, StreamExt};

async fn connect(node: &Node) -> Client {
    antecede_nats::wrap(async_nats::connect(url("NATS_URL")).await.unwrap(), node)
}

async fn stream(context: &Context, config: stream::Config) -> (String, stream::Stream) {
    let name = unique("stream");
    (
        name.clone(),
        context
            .create_stream(stream::Config {
                name,
                allow_direct: true,
                ..config
            })
            .await
            .unwrap(),
    )
}

/// Whether a stranger's write on the key conflicts with something that this client's node sent.
async fn conflicts(client: &Client, key: &str) -> bool {
    let subject = unique("subject");
    let mut inbox = client.subscribe(subject.clone()).await.unwrap();
    client
        .for_node(&node("stranger"))
        .key(key)
        .publish(subject, "".into())
        .await
        .unwrap();
    next(&mut inbox).await.causality().conflict().is_some()
}

#[tokio::test]
async fn every_publish_form_is_stamped() {
    let (mut client, subject) = (connect(&node("A")).await, unique("subject"));
    let mut inbox = client
        .for_node(&node("B"))
        .subscribe(subject.clone())
        .await
        .unwrap();
    let (to, headers) = (|| subject.clone(), HeaderMap::new);
    let message = || OutboundMessage {
        subject: to().into(),
        reply: None,
        payload: "".into(),
        headers: None,
    };

    client.publish(to(), "".into()).await.unwrap();
    client
        .publish_with_headers(to(), headers(), "".into())
        .await
        .unwrap();
    client
        .publish_with_reply(to(), "back", "".into())
        .await
        .unwrap();
    client
        .publish_with_reply_and_headers(to(), "back", headers(), "".into())
        .await
        .unwrap();
    Publisher::publish_with_reply(&client, to(), "back", "".into())
        .await
        .unwrap();
    client.publish_message(message()).await.unwrap();
    // More than the client's queue holds, so that the sink has to wait.
    client
        .send_all(&mut futures_util::stream::repeat_with(|| Ok(message())).take(5000))
        .await
        .unwrap();

    for expected in 1..=5006 {
        let message = next(&mut inbox).await;
        assert_eq!(
            (counter(&message), message.reply.is_some()),
            (expected, (3..=5).contains(&expected))
        );
    }
    assert_eq!(
        client.publish("", "".into()).await.unwrap_err().kind(),
        async_nats::client::PublishErrorKind::InvalidSubject
    );
}

#[tokio::test]
async fn requests_and_replies_are_stamped_both_ways() {
    let (requester, subject) = (node("client"), unique("subject"));
    let (client, server) = (connect(&requester).await, connect(&node("server")).await);
    let mut requests = server.subscribe(subject.clone()).await.unwrap();
    round_trip(server.raw()).await;
    tokio::spawn(async move {
        while let Some(request) = requests.next().await {
            let stamp = request.causality().stamp().unwrap().to_string();
            server
                .replying_to(&request)
                .publish(request.reply.unwrap(), stamp.into())
                .await
                .unwrap();
        }
    });

    for reply in [
        client.request(subject.clone(), "".into()).await,
        client
            .request_with_headers(subject.clone(), HeaderMap::new(), "".into())
            .await,
        client
            .send_request(subject.clone(), Request::new().inbox(client.new_inbox()))
            .await,
    ] {
        let reply = reply.unwrap();
        let request = antecede::Stamp::from_header(&reply.payload).unwrap();
        assert_eq!(
            request.relation(reply.causality().stamp().unwrap()),
            Relation::Before
        );
        assert!(reply.causality().findings().is_empty());
    }
    Requester::send_request(&client, subject, Request::new())
        .await
        .unwrap();
    assert_eq!(requester.stats().stamped, 4);

    let unheard = client
        .key("unheard")
        .request(unique("nobody"), "".into())
        .await;
    assert_eq!(unheard.unwrap_err().kind(), RequestErrorKind::NoResponders);
    assert!(!conflicts(&client, "unheard").await);
}

#[tokio::test]
async fn members_of_a_queue_group_find_nothing_in_the_gaps() {
    let (client, subject) = (connect(&node("A")).await, unique("subject"));
    let member = async || {
        client
            .for_node(&node("worker"))
            .queue_subscribe(subject.clone(), "g".into())
            .await
            .unwrap()
    };
    let mut all = futures_util::stream::select(member().await, member().await);
    for _ in 0..100 {
        client
            .key("k")
            .publish(subject.clone(), "".into())
            .await
            .unwrap();
    }
    for _ in 0..100 {
        let message = next(&mut all).await;
        assert!(
            message.causality().status() == Status::Stamped
                && message.causality().findings().is_empty()
        );
    }
}

#[tokio::test]
async fn a_service_merges_requests_and_stamps_responses_and_errors() {
    let (client, prefix) = (connect(&node("client")).await, unique("service"));
    let service = client
        .for_node(&node("service"))
        .service_builder()
        .description("test")
        .start("echo", "1.0.0")
        .await
        .unwrap();
    let mut endpoint = service
        .group(&prefix)
        .endpoint_builder()
        .name("echo")
        .add("echo")
        .await
        .unwrap();
    let serve = async {
        let request = next(&mut endpoint).await;
        assert_eq!(counter(&request), 1);
        request
            .key("k")
            .respond(Ok(request.message.payload.clone()))
            .await
            .unwrap();
        let error = antecede_nats::service::error::Error {
            code: 500,
            status: "no".into(),
        };
        next(&mut endpoint).await.respond(Err(error)).await.unwrap();
    };
    // A request that is a write on the response's key is its basis.
    let ask = async || {
        client
            .key("k")
            .request(format!("{prefix}.echo"), "ping".into())
            .await
            .unwrap()
    };
    let ((), (answer, refusal)) = tokio::join!(serve, async { (ask().await, ask().await) });

    assert_eq!(
        (
            &answer.payload[..],
            answer.causality().stamp().unwrap().basis().unwrap().len()
        ),
        (&b"ping"[..], 1)
    );
    assert_eq!(
        (
            counter(&refusal),
            refusal
                .headers
                .unwrap()
                .get("Nats-Service-Error-Code")
                .unwrap()
                .as_str()
        ),
        (4, "500")
    );
    assert_eq!(
        service
            .stats()
            .await
            .values()
            .map(|stats| (stats.requests, stats.errors))
            .collect::<Vec<_>>(),
        [(2, 1)]
    );
}

#[tokio::test]
async fn every_kind_of_jetstream_consumer_and_read_merges() {
    let context = jetstream::new(connect(&node("A")).await);
    let (subject, _) = stream(&context, Default::default()).await;
    context
        .publish(subject.clone(), "".into())
        .await
        .unwrap()
        .await
        .unwrap();
    context
        .publish_with_headers(subject.clone(), HeaderMap::new(), "".into())
        .await
        .unwrap()
        .await
        .unwrap();
    context
        .send_publish(subject.clone(), PublishMessage::build().message_id("id"))
        .await
        .unwrap()
        .await
        .unwrap();

    let reader = node("B");
    let (client, stream) = (
        context.client().for_node(&reader),
        context
            .for_node(&reader)
            .get_stream(&subject)
            .await
            .unwrap(),
    );
    async fn check<E: std::fmt::Debug>(
        mut messages: impl Stream<Item = Result<jetstream::Message, E>> + Unpin,
    ) {
        for expected in 1..=3 {
            let message = next(&mut messages).await.unwrap();
            assert_eq!(
                (counter(&message), message.info().unwrap().stream_sequence),
                (expected, expected)
            );
            message.ack().await.unwrap();
        }
    }
    let pull = async || {
        stream
            .create_consumer(pull::Config::default())
            .await
            .unwrap()
    };
    check(pull().await.messages().await.unwrap()).await;
    check(
        pull()
            .await
            .stream()
            .max_messages_per_batch(2)
            .messages()
            .await
            .unwrap(),
    )
    .await;
    check(
        pull()
            .await
            .fetch()
            .max_messages(3)
            .messages()
            .await
            .unwrap(),
    )
    .await;
    check(
        pull()
            .await
            .batch()
            .max_messages(3)
            .messages()
            .await
            .unwrap(),
    )
    .await;
    check(next(&mut pull().await.sequence(3).unwrap()).await.unwrap()).await;
    check(
        stream
            .create_consumer(pull::OrderedConfig::default())
            .await
            .unwrap()
            .messages()
            .await
            .unwrap(),
    )
    .await;
    let push = push::Config {
        deliver_subject: client.new_inbox(),
        ..Default::default()
    };
    check(
        stream
            .create_consumer(push)
            .await
            .unwrap()
            .messages()
            .await
            .unwrap(),
    )
    .await;
    let ordered = push::OrderedConfig {
        deliver_subject: client.new_inbox(),
        ..Default::default()
    };
    check(
        stream
            .create_consumer(ordered)
            .await
            .unwrap()
            .messages()
            .await
            .unwrap(),
    )
    .await;

    let inbox = client.new_inbox();
    let mut batch = client.subscribe(inbox.clone()).await.unwrap();
    pull()
        .await
        .request_batch(
            pull::BatchConfig {
                batch: 1,
                ..Default::default()
            },
            inbox.into(),
        )
        .await
        .unwrap();
    assert_eq!(counter(&next(&mut batch).await), 1);

    let reads = [
        stream.direct_get(2).await.unwrap(),
        stream.direct_get_first_for_subject(&subject).await.unwrap(),
        stream.direct_get_last_for_subject(&subject).await.unwrap(),
        stream
            .direct_get_next_for_subject(&subject, Some(2))
            .await
            .unwrap(),
        stream
            .direct_get_builder()
            .sequence(3)
            .send()
            .await
            .unwrap(),
        stream.get_raw_message(1).await.unwrap(),
        stream
            .get_first_raw_message_by_subject(&subject, 2)
            .await
            .unwrap(),
        stream
            .get_last_raw_message_by_subject(&subject)
            .await
            .unwrap(),
        stream
            .raw_message_builder()
            .last_by_subject(&subject)
            .send()
            .await
            .unwrap(),
    ];
    assert_eq!(reads.each_ref().map(counter), [2, 1, 3, 2, 3, 1, 2, 3, 3]);
    assert_eq!(reader.stats().stamped, 8 * 3 + 1 + 9);
}

#[tokio::test]
async fn a_key_value_store_works_and_carries_no_clock() {
    let user = node("A");
    let config = jetstream::kv::Config {
        bucket: unique("bucket"),
        ..Default::default()
    };
    let store = jetstream::new(connect(&user).await)
        .create_key_value(config)
        .await
        .unwrap();
    store.put("k", "v".into()).await.unwrap();
    assert_eq!(
        (store.get("k").await.unwrap().unwrap(), user.clock().len()),
        ("v".into(), 0)
    );
}

#[tokio::test]
async fn a_stream_is_read_again_and_a_schedule_repeats_without_findings() {
    let (context, name) = (jetstream::new(connect(&node("A")).await), unique("s"));
    let config = stream::Config {
        subjects: vec![format!("{name}.*")],
        allow_message_schedules: true,
        allow_rollup: true,
        ..Default::default()
    };
    let reader = context.for_node(&node("B"));
    let ((_, stream), target) = (stream(&reader, config).await, format!("{name}.target"));
    for _ in 0..2 {
        let ack = context.key("k").publish(target.clone(), "".into()).await;
        ack.unwrap().await.unwrap();
    }
    let mut headers = HeaderMap::new();
    headers.insert("Nats-Schedule", "@every 1s");
    headers.insert("Nats-Schedule-Target", target.as_str());
    let ack = context.publish_with_headers(format!("{name}.schedule"), headers, "".into());
    ack.await.unwrap().await.unwrap();

    for _ in 0..2 {
        let consumer = stream.create_consumer(pull::OrderedConfig::default()).await;
        let mut inbox = consumer.unwrap().messages().await.unwrap();
        for _ in 0..5 {
            let message = next(&mut inbox).await.unwrap();
            let causality = message.causality();
            assert_eq!(
                (causality.status(), causality.findings().len()),
                (Status::Stamped, 0)
            );
        }
    }
}

#[tokio::test]
async fn wrapping_keeps_the_client_s_conversions_and_traits() {
    use antecede_nats::jetstream::context::traits::{RequestSender, Requester, TimeoutProvider};
    use antecede_nats::jetstream::message::StreamMessage;
    use antecede_nats::service::{NATS_SERVICE_ERROR, Verb};

    let client = connect(&node("A")).await;
    let context = jetstream::new(client.clone());
    let (name, _) = stream(&context, Default::default()).await;
    let ack = context.key("k").publish(name.clone(), "text".into()).await;
    ack.unwrap().await.unwrap();

    let inbox = client.new_inbox();
    let mut replies = client.subscribe(inbox.clone()).await.unwrap();
    let request = Request::new().inbox(inbox).payload(r#"{"seq":1}"#.into());
    let subject = format!("DIRECT.GET.{name}");
    RequestSender::send_request(&context, subject, request)
        .await
        .unwrap();
    let stored = serde_json::to_string(&next(&mut replies).await).unwrap();
    let message: antecede_nats::Message = serde_json::from_str(&stored).unwrap();
    let message = StreamMessage::try_from(message).unwrap();
    assert_eq!(
        (message.sequence, message.causality().key()),
        (1, Some("k"))
    );

    let query = serde_json::json!({ "seq": 1 });
    let subject = format!("STREAM.MSG.GET.{name}");
    let mut reply: serde_json::Value = Requester::request(&context, subject, &query).await.unwrap();
    let raw: stream::RawMessage = serde_json::from_value(reply["message"].take()).unwrap();
    assert_eq!(
        StreamMessage::try_from(raw).unwrap().causality().key(),
        Some("k")
    );
    assert!(TimeoutProvider::timeout(&context) > Duration::ZERO);
    assert_eq!(
        (&*Verb::Ping.to_string(), NATS_SERVICE_ERROR),
        ("PING", "Nats-Service-Error")
    );
}

#[tokio::test]
async fn requests_responses_and_stored_messages_are_signed() {
    let (client, subject) = (connect(&member("A")).await, unique("subject"));
    let builder = client.service_builder();
    let service = builder.start("echo", "1.0.0").await.unwrap();
    let mut endpoint = service.endpoint(subject.clone()).await.unwrap();
    let refusal = antecede_nats::service::error::Error {
        code: 500,
        status: "no".into(),
    };
    for response in [Ok("pong".into()), Err(refusal)] {
        let serve = async {
            let request = next(&mut endpoint).await;
            request.respond(response).await.unwrap();
        };
        let ((), reply) = tokio::join!(serve, client.request(subject.clone(), "ping".into()));
        reply.unwrap();
    }

    let context = jetstream::new(client.clone());
    let (name, stream) = stream(&context, Default::default()).await;
    let ack = context.publish(name, "text".into()).await;
    ack.unwrap().await.unwrap();
    stream.get_raw_message(1).await.unwrap();
    let stats = client.publisher().node().stats();
    assert_eq!((stats.stamped, stats.malformed), (5, 0));
}
