//! Publishes an order and reads it back. `nats_bare` and `nats_wrapped` differ only by Antecede.

use futures_util::StreamExt;

#[tokio::main]
async fn main() -> Result<(), async_nats::Error> {
    let url = std::env::var("NATS_URL").unwrap_or("nats://127.0.0.1:4222".into());
    let node = antecede::Node::builder("billing").build()?;
    let nats = antecede_nats::wrap(async_nats::connect(url).await?, &node);

    let mut orders = nats.subscribe("orders.*").await?;
    nats.publish("orders.created", "order 7".into()).await?;
    let message = orders.next().await.ok_or("the connection closed")?;
    println!("{:?} on {}", message.payload, message.subject);
    let causality = message.causality();
    println!("{}: {:?}", causality.status(), causality.findings());
    Ok(())
}
