//! The life cycle of held messages, under random steps. One story runs on simulated brokers, and
//! on the real ones.

mod amqp;
mod jetstream;
mod kafka;
mod simulated;
mod story;

use story::{Broker, Plot};

/// `quick`, or `long` when `ANTECEDE_LONG` is set.
fn seeds(quick: u64, long: u64) -> std::ops::Range<u64> {
    0..std::env::var_os("ANTECEDE_LONG").map_or(quick, |_| long)
}

/// Odd seeds use transactions, where the broker has them.
async fn run<B: Broker>(seeds: impl Iterator<Item = u64>) {
    let mut total = story::Tally::default();
    for seed in seeds {
        let broker = B::create(seed % 2 == 1).await;
        total += Plot::new(seed).run(&broker).await;
    }
    println!("{}: {total:?}", std::any::type_name::<B>());
    assert!(total.reordered > 0 && total.gaps > 0 && total.repeats > 0);
}

#[tokio::test(start_paused = true)]
async fn on_a_simulated_log() {
    run::<simulated::Logs>(seeds(1500, 20_000)).await;
}

#[tokio::test(start_paused = true)]
async fn on_a_simulated_queue() {
    run::<simulated::Queues>(seeds(1500, 20_000)).await;
}

#[tokio::test]
async fn on_rabbitmq() {
    run::<amqp::RabbitMq>(seeds(8, 100)).await;
}

#[tokio::test]
async fn on_jetstream() {
    run::<jetstream::JetStream>(seeds(4, 50)).await;
}

#[tokio::test]
async fn on_kafka() {
    run::<kafka::Kafka>(seeds(8, 100).step_by(2)).await;
}

#[tokio::test]
async fn on_kafka_in_transactions() {
    run::<kafka::Kafka>(seeds(8, 100).skip(1).step_by(2)).await;
}
