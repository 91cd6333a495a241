//! Publishes an order and reads it back. `amqp_bare` and `amqp_wrapped` differ only by Antecede.

use futures_util::StreamExt;
use lapin::options::QueueDeclareOptions;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let url = std::env::var("AMQP_URL").unwrap_or("amqp://127.0.0.1:5672/%2f".into());
    let node = antecede::Node::builder("billing").build()?;
    let connection = lapin::Connection::connect(&url, Default::default()).await?;
    let connection = antecede_amqp::wrap(connection, &node);

    let channel = connection.create_channel().await?;
    channel
        .queue_declare(
            "orders".into(),
            QueueDeclareOptions::durable(),
            Default::default(),
        )
        .await?;
    let mut orders = channel
        .basic_consume(
            "orders".into(),
            "".into(),
            Default::default(),
            Default::default(),
        )
        .await?;
    channel
        .basic_publish(
            "".into(),
            "orders".into(),
            Default::default(),
            b"order 7",
            Default::default(),
        )
        .await?;
    let delivery = orders.next().await.ok_or("the connection closed")??;
    println!(
        "{:?} on {}",
        str::from_utf8(&delivery.data)?,
        delivery.routing_key
    );
    let causality = delivery.causality();
    println!("{}: {:?}", causality.status(), causality.findings());
    delivery.ack(Default::default()).await?;
    Ok(())
}
