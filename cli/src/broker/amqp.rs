use antecede::Node;
use antecede_amqp::{Channel, Consumer};
use anyhow::{Context, Result, anyhow};
use lapin::options::{BasicConsumeOptions, ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::{Connection, ExchangeKind};

use super::Address;

/// Every virtual host has it, so the demo declares nothing that outlasts it.
pub(super) const DEMO_EXCHANGE: &str = "amq.topic";

pub(super) async fn connect(address: &Address) -> Result<Connection> {
    let mut url = address.url.clone();
    if address.path().is_empty() {
        url.set_path("/%2f");
    }
    let uri = url
        .as_str()
        .parse()
        .ok()
        .context("the URL's virtual host or options are malformed")?;
    Ok(Connection::connect_uri(uri, Default::default()).await?)
}

/// Consumes copies, through a queue of its own that goes with the connection.
pub(super) async fn listen(
    connection: &Connection,
    node: &Node,
    exchange: &str,
    keys: &[String],
    no_ack: bool,
) -> Result<Consumer> {
    let short = |text: &str| {
        lapin::types::ShortString::try_new(text)
            .context("an exchange or routing key is over 255 bytes")
    };
    let channel = Channel::open(connection, node).await?;
    let passive = ExchangeDeclareOptions {
        passive: true,
        ..Default::default()
    };
    let exists = channel
        .exchange_declare(
            short(exchange)?,
            ExchangeKind::Topic,
            passive,
            Default::default(),
        )
        .await;
    exists.map_err(|error| anyhow!("cannot use the exchange {exchange:?}: {error}"))?;

    let private = QueueDeclareOptions {
        exclusive: true,
        auto_delete: true,
        ..Default::default()
    };
    let queue = channel
        .queue_declare("".into(), private, Default::default())
        .await?
        .name()
        .clone();
    for key in keys {
        channel
            .queue_bind(
                queue.clone(),
                short(exchange)?,
                short(key)?,
                Default::default(),
                Default::default(),
            )
            .await?;
    }
    let options = BasicConsumeOptions {
        no_ack,
        ..Default::default()
    };
    Ok(channel
        .basic_consume(queue, "".into(), options, Default::default())
        .await?)
}
