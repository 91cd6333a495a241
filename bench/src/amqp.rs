//! RabbitMQ end to end, with pipelined confirms.

use std::collections::VecDeque;

use antecede_amqp::Channel;
use anyhow::{Context, Result};
use futures_util::StreamExt;
use lapin::options::{BasicAckOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Connection};

use crate::fleet::{NO_STACK, PAYLOAD, constant_header, pair, url};
use crate::harness::Bench;
use crate::nats::{WINDOW, end_to_end};

const MESSAGES: usize = 3000;
const ACK_EVERY: u64 = 100;

pub(crate) fn run(bench: &Bench) -> Result<()> {
    bench.case("amqp/limit", 41, || {
        let [from, to] = pair(Some(&crate::fleet::unsampled()?))?;
        let mut table = FieldTable::default();
        table.insert(
            "antecede".into(),
            AMQPValue::LongString(constant_header(&from).into()),
        );
        let open = async |node| {
            let connection = Connection::connect(
                &url("AMQP_URL", "amqp://127.0.0.1:5672/%2f"),
                Default::default(),
            )
            .await
            .context(NO_STACK)?;
            anyhow::Ok(Channel::open(&connection, node).await?)
        };

        // The wrapper and the client have the same methods, but no trait in common.
        macro_rules! side {
            ($name:literal, $properties:expr, |$wrapped:ident| $channel:expr) => {{
                let pick = |$wrapped: Channel| $channel;
                let (writer, queue, inbox) = bench.runtime.block_on(async {
                    let (writer, reader) = (pick(open(&from).await?), pick(open(&to).await?));
                    writer.confirm_select(Default::default()).await?;
                    reader
                        .basic_qos(2 * WINDOW as u16, Default::default())
                        .await?;
                    let queue = reader
                        .queue_declare(
                            "".into(),
                            QueueDeclareOptions::exclusive(),
                            Default::default(),
                        )
                        .await?
                        .name()
                        .clone();
                    // Through an exchange, since a generated queue's own name would pass for a
                    // reply address.
                    let key = crate::fleet::unique();
                    reader
                        .queue_bind(
                            queue.clone(),
                            "amq.direct".into(),
                            key.as_str().into(),
                            Default::default(),
                            Default::default(),
                        )
                        .await?;
                    anyhow::Ok((
                        writer,
                        key,
                        reader
                            .basic_consume(queue, "".into(), Default::default(), Default::default())
                            .await?,
                    ))
                })?;
                let properties: BasicProperties = $properties;
                let send_all = move || {
                    let (writer, key, properties) =
                        (writer.clone(), queue.clone(), properties.clone());
                    async move {
                        let mut confirms = VecDeque::new();
                        for sent in 1..=MESSAGES {
                            let publish = writer.basic_publish(
                                "amq.direct".into(),
                                key.as_str().into(),
                                Default::default(),
                                &PAYLOAD,
                                properties.clone(),
                            );
                            confirms.push_back(publish.await?);
                            while confirms.len() > if sent < MESSAGES { WINDOW } else { 0 } {
                                confirms.pop_front().context("not empty")?.await?;
                            }
                        }
                        Ok(())
                    }
                };
                let acked = inbox.then(async |delivery| match delivery? {
                    last if last.delivery_tag % ACK_EVERY == 0 => {
                        last.ack(BasicAckOptions { multiple: true }).await
                    }
                    _ => Ok(true),
                });
                end_to_end(
                    bench,
                    $name,
                    MESSAGES,
                    send_all,
                    acked
                        .take_while(|result| std::future::ready(result.is_ok()))
                        .map(drop),
                )
            }};
        }
        Ok(vec![
            side!("ours", BasicProperties::default(), |wrapped| wrapped),
            side!(
                "one constant header",
                BasicProperties::default().with_headers(table),
                |wrapped| wrapped.raw().clone()
            ),
        ])
    })
}
