//! Sets up telemetry from the environment, sends one message, and flushes.
//!
//! `emit SERVICE` prints the message's `traceparent`, or `none`.

use std::time::Duration;

use antecede::memory::Broker;
use antecede::{Node, Telemetry};
use antecede_integration_tests::{next, node};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let service = std::env::args().nth(1).ok_or("name a service")?;
    let (telemetry, broker) = (Telemetry::otlp(&service)?, Broker::new());
    let sender = Node::builder("A").telemetry(telemetry.clone()).build()?;
    let mut inbox = broker.client(&node("B")).subscribe("t");
    broker.client(&sender).publish("t", "");
    let headers = next(&mut inbox).await.headers;
    let parent = headers.get("traceparent").map(|it| str::from_utf8(it));
    println!("{}", parent.unwrap_or(Ok("none"))?);
    // Each flush also sends the metrics.
    for _ in 0..3 {
        telemetry.flush(Duration::from_secs(30))?;
    }
    Ok(())
}
