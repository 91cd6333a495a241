//! Messages that ordering holds.

use super::*;

#[tokio::test]
async fn holding_causes_no_redelivery_and_unsafe_consumers_are_refused() {
    let consumer = node("B");
    let context = jetstream::new(connect(&consumer).await);
    let (subject, stream) = stream(&context, Default::default()).await;
    let order = async |config: pull::Config| {
        let messages = stream
            .create_consumer(config)
            .await
            .unwrap()
            .messages()
            .await
            .unwrap();
        Ordered::new(&consumer, "s")
            .max_wait(Duration::from_secs(4))
            .source(messages)
    };
    for (config, setting) in [
        (
            pull::Config {
                ack_policy: AckPolicy::All,
                ..Default::default()
            },
            "ack_policy",
        ),
        (
            pull::Config {
                ack_policy: AckPolicy::None,
                durable_name: Some("d".into()),
                ..Default::default()
            },
            "ack_policy",
        ),
        (
            pull::Config {
                max_deliver: 1,
                ..Default::default()
            },
            "max_deliver",
        ),
    ] {
        assert!(
            order(config)
                .await
                .unwrap_err()
                .to_string()
                .contains(setting)
        );
    }

    let mut ordered = order(pull::Config {
        ack_wait: Duration::from_millis(1500),
        ..Default::default()
    })
    .await
    .unwrap();
    let sender = context.for_node(&node("A")).scope("s");
    tokio::time::sleep(Duration::from_millis(50)).await;
    sender.stamp();
    sender
        .publish(subject, "".into())
        .await
        .unwrap()
        .await
        .unwrap();
    let message = next(&mut ordered).await.unwrap();
    assert!(message.causality().finding(FindingKind::Gap).is_some());
    message.double_ack().await.unwrap();
    stays_quiet(&mut ordered, Duration::from_millis(500)).await;
}

#[tokio::test]
async fn a_dropped_stream_gives_back_at_once_and_a_last_delivery_is_not_held() {
    let reader = node("B");
    let context = jetstream::new(connect(&reader).await);
    let (name, stream) = stream(&context, Default::default()).await;
    let config = pull::Config {
        ack_wait: Duration::from_secs(600),
        max_deliver: 2,
        ..Default::default()
    };
    let consumer = stream.create_consumer(config).await.unwrap();
    let sender = context.for_node(&node("A")).scope("s");
    sender.stamp();
    sender
        .publish(name, "".into())
        .await
        .unwrap()
        .await
        .unwrap();

    let ordered = async || {
        let ordered = Ordered::new(&reader, "s").max_wait(Duration::from_secs(600));
        ordered.source(consumer.messages().await.unwrap()).unwrap()
    };
    until_holding(1, &reader, &mut ordered().await).await;
    assert_eq!(
        next(&mut ordered().await)
            .await
            .unwrap()
            .info()
            .unwrap()
            .delivered,
        2
    );
}
