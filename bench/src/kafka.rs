//! Kafka end to end, with pipelined delivery reports.

use std::hint::black_box;
use std::time::Duration;

use antecede_kafka::{FutureProducer, StreamConsumer, wrap};
use anyhow::{Context, Result, anyhow};
use futures_util::stream;
use rdkafka::admin::{AdminClient, NewTopic, TopicReplication};
use rdkafka::consumer::Consumer;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::FutureRecord;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use crate::fleet::{NO_STACK, PAYLOAD, constant_header, pair, unique, url};
use crate::harness::Bench;
use crate::nats::end_to_end;

const MESSAGES: usize = 20_000;

pub(crate) fn run(bench: &Bench) -> Result<()> {
    if !bench.wants(&["kafka/limit"]) {
        return Ok(());
    }
    let _runtime = bench.runtime.enter();
    let mut config = ClientConfig::new();
    config.set(
        "bootstrap.servers",
        url("KAFKA_URL", "127.0.0.1:9092").trim_start_matches("kafka://"),
    );
    let (admin, topics): (AdminClient<_>, _) = (config.create()?, [(); 2].map(|()| unique()));
    admin
        .inner()
        .fetch_metadata(None, Duration::from_secs(5))
        .context(NO_STACK)?;
    let new = topics
        .each_ref()
        .map(|topic| NewTopic::new(topic, 1, TopicReplication::Fixed(1)));
    bench
        .runtime
        .block_on(admin.create_topics(&new, &Default::default()))?;

    let [from, to] = pair(Some(&crate::fleet::unsampled()?))?;
    let header = constant_header(&from);
    let side = |name, topic: &String, is_wrapped: bool| {
        let producer: FutureProducer = wrap(config.create()?, &from);
        // Left at its default, a full fetch queue would stall either side for a second.
        let consumer: StreamConsumer = wrap(
            config
                .clone()
                .set("group.id", topic)
                .set("fetch.queue.backoff.ms", "1")
                .create()?,
            &to,
        );
        let mut assignment = TopicPartitionList::new();
        assignment.add_partition_offset(topic, 0, Offset::Beginning)?;
        consumer.assign(&assignment)?;

        let (topic, header) = (topic.clone(), header.clone());
        let send_all = move || {
            let (producer, topic, header) = (producer.clone(), topic.clone(), header.clone());
            let record = || FutureRecord::<(), _>::to("").payload(&PAYLOAD[..]);
            async move {
                macro_rules! send_all {
                    ($producer:expr, $record:expr) => {{
                        let send = |_| {
                            $producer
                                .send_result(FutureRecord {
                                    topic: &topic,
                                    ..$record
                                })
                                .map_err(|(error, _)| error)
                        };
                        for report in (0..MESSAGES).map(send).collect::<Result<Vec<_>, _>>()? {
                            report.await?.map_err(|(error, _)| anyhow!(error))?;
                        }
                    }};
                }
                match is_wrapped {
                    true => send_all!(producer, record()),
                    false => send_all!(
                        producer.raw(),
                        record().headers(OwnedHeaders::new().insert(Header {
                            key: "antecede",
                            value: Some(&header)
                        }))
                    ),
                }
                Ok(())
            }
        };
        let inbox = stream::unfold(consumer, move |consumer| async move {
            match is_wrapped {
                true => drop(black_box(consumer.recv().await.ok()?)),
                false => drop(black_box(consumer.raw().recv().await.ok()?)),
            }
            Some(((), consumer))
        });
        anyhow::Ok(end_to_end(bench, name, MESSAGES, send_all, inbox))
    };
    bench.case("kafka/limit", 41, || {
        Ok(vec![
            side("ours", &topics[0], true)?,
            side("one constant header", &topics[1], false)?,
        ])
    })?;
    bench.runtime.block_on(
        admin.delete_topics(&topics.each_ref().map(String::as_str), &Default::default()),
    )?;
    Ok(())
}
