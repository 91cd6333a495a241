//! One replica of the service. This is the part to learn from.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use antecede::{EventLog, Node, Stamp, Stamping};
use antecede_nats::jetstream::{self, consumer::PullConsumer};
use anyhow::{Error, Result};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryFutureExt};
use tokio::io::AsyncReadExt;

use crate::settings::{Guard, Settings};

const WORKERS: usize = 4;

/// Takes commands until its standard input is closed.
pub(crate) async fn serve(settings: &Settings, run: &str) -> Result<()> {
    let log = EventLog::open(
        settings
            .logs
            .join(format!("orders-{}.jsonl", std::process::id())),
    )?;
    // Replicas share a name, which says that they share their storage.
    let mut builder = Node::builder("orders").hook(log.clone());
    if settings.guard == Guard::DeclaredLock {
        builder = builder.serialized_writes();
    }
    let nats = antecede_nats::wrap(
        async_nats::connect(&settings.nats).await?,
        &builder.build()?,
    );
    let commands: PullConsumer = jetstream::new(nats.clone())
        .get_consumer_from_stream("orders", run)
        .await?;

    let is_stopping = AtomicBool::new(false);
    let work = async |_| {
        let database = settings.database().await?;
        let mut worker = Worker {
            guard: settings.guard,
            run,
            nats: &nats,
            database,
        };
        while !is_stopping.load(Ordering::Relaxed) {
            let batch = commands
                .batch()
                .max_messages(1)
                .expires(Duration::from_millis(200));
            let Some(command) = batch.messages().await?.next().await else {
                continue;
            };
            let command = command.map_err(Error::from_boxed)?;
            let order = str::from_utf8(&command.payload)?;
            // Whatever is published in here knows its command.
            command
                .causality()
                .handler()
                .run(worker.add_item(order))
                .await?;
            command.double_ack().await.map_err(Error::from_boxed)?;
        }
        anyhow::Ok(())
    };
    let stop = async {
        tokio::io::stdin().read_to_end(&mut Vec::new()).await?;
        is_stopping.store(true, Ordering::Relaxed);
        anyhow::Ok(())
    };
    tokio::try_join!(try_join_all((0..WORKERS).map(work)), stop)?;
    nats.flush().err_into::<Error>().await?;
    Ok(log.flush()?)
}

struct Worker<'a> {
    guard: Guard,
    run: &'a str,
    nats: &'a antecede_nats::Client,
    database: tokio_postgres::Client,
}

impl Worker<'_> {
    async fn add_item(&mut self, order: &str) -> Result<()> {
        let table = self.run;
        let (lock, condition) = match self.guard {
            Guard::Lock | Guard::DeclaredLock => ("FOR UPDATE", ""),
            Guard::NoLock => ("", ""),
            Guard::CompareAndSwap => ("", "AND items = $2 - 1"),
        };
        let select = format!("SELECT items, stamp FROM {table} WHERE id = $1 {lock}");
        let update = format!("UPDATE {table} SET items = $2, stamp = $3 WHERE id = $1 {condition}");

        let stamp = loop {
            let transaction = self.database.transaction().await?;
            let row = transaction.query_one(&select, &[&order]).await?;
            let items = row.get::<_, i32>("items") + 1;
            let read: Option<Stamp> = row
                .get::<_, Option<&str>>("stamp")
                .map(str::parse)
                .transpose()?;
            tokio::time::sleep(Duration::from_millis(fastrand::u64(10..=40))).await;

            // The new stamp says which version was read, and is stored as the row's next version.
            let keyed = self.nats.key(order);
            let (stamp, stored) = match self.guard {
                Guard::DeclaredLock => (keyed.stamp(), None),
                _ => {
                    let stamp = keyed.based_on(read.as_ref()).stamp();
                    (stamp.clone(), Some(stamp.to_string()))
                }
            };
            if transaction
                .execute(&update, &[&order, &items, &stored])
                .await?
                == 1
            {
                transaction.commit().await?;
                break stamp;
            }
            // Another handler got there first. This stamp is never sent, so it is no write.
        };
        self.nats
            .relaying(&stamp)
            .publish(format!("{table}.changed"), order.to_owned().into())
            .await?;
        Ok(())
    }
}
