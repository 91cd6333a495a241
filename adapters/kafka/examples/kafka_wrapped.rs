//! Publishes an order and reads it back. `kafka_bare` and `kafka_wrapped` differ only by Antecede.

use std::time::Duration;

use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::producer::FutureRecord;
use rdkafka::{ClientConfig, Message};

use antecede_kafka::{FutureProducer, StreamConsumer};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let url = std::env::var("KAFKA_URL").unwrap_or("127.0.0.1:9092".into());
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", url.trim_start_matches("kafka://"));
    config
        .set("group.id", "billing")
        .set("auto.offset.reset", "earliest");
    let node = antecede::Node::builder("billing").build()?;
    let producer: FutureProducer = antecede_kafka::wrap(config.create()?, &node);
    let consumer: StreamConsumer = antecede_kafka::wrap(config.create()?, &node);

    let record = FutureRecord::to("orders").key("7").payload("order 7");
    producer
        .send(record, Duration::from_secs(5))
        .await
        .map_err(|(error, _)| error)?;
    consumer.subscribe(&["orders"])?;
    let message = consumer.recv().await?;
    println!("{:?} on {}", message.payload_view::<str>(), message.topic());
    let causality = message.causality();
    println!("{}: {:?}", causality.status(), causality.findings());
    consumer.commit_message(&message, CommitMode::Sync)?;
    Ok(())
}
