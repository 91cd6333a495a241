//! Starts the replicas, sends them commands, watches what they publish, and checks the rows.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Stdio;
use std::time::Duration;

use antecede::{Finding, Node};
use anyhow::{Context, Result, ensure};
use async_nats::jetstream::{self, consumer::pull, stream};
use futures_util::StreamExt;
use tokio::process::{Child, Command};

use crate::settings::Settings;

const REPLICAS: usize = 3;
const ORDERS: usize = 200;
const COMMANDS: usize = 1500;
const PACE: Duration = Duration::from_millis(4);
const PATIENCE: Duration = Duration::from_secs(30);

/// How many items each order was sent.
type Expected = BTreeMap<String, i32>;

pub(crate) async fn run(settings: &Settings) -> Result<()> {
    let run = format!("orders_{:08x}", fastrand::u32(..));
    let database = settings.database().await?;
    let client = async_nats::connect(&settings.nats)
        .await
        .context("cannot connect to NATS")?;
    let streams = jetstream::new(client.clone());
    let set_up = format!(
        "CREATE TABLE {run} (id text PRIMARY KEY, items int NOT NULL, stamp text);
         INSERT INTO {run} SELECT 'order-' || n, 0 FROM generate_series(1, {ORDERS}) n"
    );
    database.batch_execute(&set_up).await?;
    let stream = streams
        .create_stream(stream::Config {
            name: run.clone(),
            ..Default::default()
        })
        .await?;
    stream
        .create_consumer(pull::Config {
            durable_name: Some("orders".into()),
            ..Default::default()
        })
        .await?;

    // No replica gets the others' messages, so it takes an observer to see both sides of a race.
    let observer = antecede_nats::wrap(client.clone(), &Node::builder("observer").build()?);
    let changes = observer.subscribe(format!("{run}.changed")).await?;
    observer.flush().await?;
    let ((expected, replicas), conflicts) = tokio::try_join!(drive(&run, client), watch(changes))?;
    for replica in replicas {
        stop(replica).await?;
    }

    let rows = database
        .query(&format!("SELECT id, items FROM {run}"), &[])
        .await?;
    database.batch_execute(&format!("DROP TABLE {run}")).await?;
    streams.delete_stream(&run).await?;

    let is_wrong = |id: &&str, items: i32| expected.get(*id).copied().unwrap_or_default() != items;
    let wrong = rows
        .iter()
        .filter(|row| is_wrong(&row.get("id"), row.get("items")));
    let wrong: BTreeSet<&str> = wrong.map(|row| row.get("id")).collect();
    let reported: BTreeSet<_> = conflicts.iter().filter_map(Finding::key).collect();
    println!(
        "{COMMANDS} commands on {ORDERS} rows, through a rolling restart of {REPLICAS} replicas."
    );
    conflicts
        .iter()
        .take(3)
        .for_each(|conflict| println!("{conflict}"));
    for (title, keys) in [("rows that are wrong", wrong), ("keys reported", reported)] {
        println!(
            "{title} ({}): {}",
            keys.len(),
            Vec::from_iter(keys).join(" ")
        );
    }
    Ok(())
}

/// Sends the commands, and replaces each replica on the way. Returns the replicas that still run.
async fn drive(run: &str, client: async_nats::Client) -> Result<(Expected, Vec<Child>)> {
    let start = || {
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args(std::env::args().skip(1))
            .args(["--replica-of", run]);
        anyhow::Ok(command.stdin(Stdio::piped()).kill_on_drop(true).spawn()?)
    };
    let restart = async {
        let mut replicas = (0..REPLICAS).map(|_| start()).collect::<Result<Vec<_>>>()?;
        for _ in 0..REPLICAS {
            tokio::time::sleep(PACE * (COMMANDS / (REPLICAS + 1)) as u32).await;
            stop(replicas.remove(0)).await?;
            replicas.push(start()?);
        }
        anyhow::Ok(replicas)
    };

    let shop = antecede_nats::wrap(client, &Node::builder("shop").build()?);
    let send = async {
        let (mut expected, mut pace) = (Expected::new(), tokio::time::interval(PACE));
        for _ in 0..COMMANDS {
            pace.tick().await;
            let order = format!("order-{}", fastrand::usize(1..=ORDERS));
            *expected.entry(order.clone()).or_default() += 1;
            shop.publish(run.to_owned(), order.into()).await?;
        }
        anyhow::Ok(expected)
    };
    tokio::try_join!(send, restart)
}

async fn stop(mut replica: Child) -> Result<()> {
    // Waiting closes its standard input.
    ensure!(replica.wait().await?.success(), "a replica failed");
    Ok(())
}

/// The alarms that the replicas' writes raise.
async fn watch(mut changes: antecede_nats::Subscriber) -> Result<Vec<Finding>> {
    let mut conflicts = Vec::new();
    for _ in 0..COMMANDS {
        let change = tokio::time::timeout(PATIENCE, changes.next())
            .await
            .ok()
            .flatten();
        conflicts.extend(
            change
                .context("the replicas have gone quiet")?
                .causality()
                .conflict()
                .cloned(),
        );
    }
    Ok(conflicts)
}
