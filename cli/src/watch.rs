use std::io::{self, Write};

use antecede::{Finding, Sighting, Status};
use anyhow::{Context, Result, bail};
use clap::Args;
use futures_util::{FutureExt, StreamExt, stream};
use serde_json::{Value, json};

use crate::broker::{Address, Broker, Received, unordered};
use crate::keys;
use crate::outputs::{self, Outputs, json_line, plain};

const URLS: &str = "\
URLs:
  nats://[user:password@|token@]host:port/SUBJECT   tls:// for TLS; ?creds=, ?ca=, ?cert=, ?key= name files
  kafka://[user:password@]host:port/TOPIC[,TOPIC]   ?from=beginning, and any librdkafka setting
  amqp://[user:password@]host:port/VHOST?exchange=NAME   amqps:// for TLS; &key=ROUTING_KEY, # by default,
                                                    which a direct exchange needs for each of its keys

It takes no message from other consumers, commits no offset and leaves nothing behind.";

#[derive(Args)]
#[command(after_help = URLS)]
pub(crate) struct Options {
    /// What to observe; races are found across all of them
    #[arg(required = true, value_name = "URL")]
    urls: Vec<String>,
    /// Print a line of JSON for each message, not only for findings
    #[arg(long)]
    json: bool,
    /// Stop after this many messages
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    #[command(flatten)]
    keys: keys::Options,
    #[command(flatten)]
    outputs: outputs::Options,
}

pub(crate) fn run(options: &Options, out: &mut impl Write) -> Result<()> {
    let addresses = options
        .urls
        .iter()
        .map(|url| Address::parse(url))
        .collect::<Result<Vec<_>>>()?;
    let signing = options.keys.load()?;
    let mut outputs = Outputs::open(&options.outputs)?;
    // It never publishes, so it can afford to remember the most that a header could.
    let builder = outputs.service("antecede-watch")?("watcher").header_budget(64 * 1024);
    let node = signing(builder)
        .on_notice(|notice| eprintln!("warning: {notice}"))
        .build()?;

    let watched = tokio::runtime::Runtime::new()?.block_on(async {
        let (mut brokers, mut listeners) = (Vec::new(), Vec::new());
        for address in &addresses {
            let broker = Broker::connect(address).await?;
            listeners.push(
                broker
                    .observe(&node, address)
                    .await
                    .with_context(|| format!("cannot watch {address}"))?,
            );
            brokers.push(broker);
        }
        let mut stop = std::pin::pin!(stop_requested()?);
        let names: Vec<_> = addresses.iter().map(Address::to_string).collect();
        eprintln!("watching {}; Ctrl-C stops", names.join(", "));

        // A listener's end is an item, so that losing one broker of several is noticed.
        let inboxes = listeners.iter_mut().map(|listener| {
            unordered(listener.inbox())
                .map(Some)
                .chain(stream::iter([None]))
        });
        let mut messages = stream::select_all(inboxes).take_until(&mut stop);
        let mut left = options.count.unwrap_or(u64::MAX);
        while left > 0 {
            // Output is flushed whenever the traffic pauses, so it is live but not line by line.
            let next = match messages.next().now_or_never() {
                Some(next) => next,
                None => {
                    out.flush()?;
                    tokio::task::yield_now().await;
                    messages.next().await
                }
            };
            match next {
                None => break,
                Some(None) => bail!("a broker closed the subscription"),
                Some(Some(Err(error))) => eprintln!("warning: {}", plain(&error.to_string())),
                Some(Some(Ok(message))) => {
                    print(&message, options.json, out)?;
                    left -= 1;
                }
            }
        }
        Ok(out.flush()?)
    });

    let stats = node.stats();
    if watched.is_ok() {
        let conflicts = stats.findings(antecede::FindingKind::Conflict);
        eprintln!(
            "{} stamped, {} unstamped, {} malformed; {conflicts} conflict(s)",
            stats.stamped, stats.unstamped, stats.malformed
        );
    }
    let finished = outputs.finish(&mut io::stderr());
    watched.and(finished)
}

fn print(
    Received {
        destination,
        causality,
    }: &Received,
    as_json: bool,
    out: &mut impl Write,
) -> io::Result<()> {
    let cause = match causality.status() {
        Status::Malformed(cause) => Some(cause.to_string()),
        _ => None,
    };
    let mut findings = causality
        .findings()
        .iter()
        .filter(|finding| !finding.is_echo());
    if !as_json {
        cause
            .iter()
            .try_for_each(|cause| writeln!(out, "malformed on {}: {cause}", plain(destination)))?;
        return findings.try_for_each(|finding| writeln!(out, "{finding}"));
    }

    #[derive(serde::Serialize)]
    struct Line<'a> {
        destination: &'a str,
        status: &'a str,
        cause: Option<String>,
        sender: Option<&'a str>,
        key: Option<&'a str>,
        findings: Vec<Value>,
        stamp: Option<&'a antecede::Stamp>,
    }
    let (stamp, findings) = (causality.stamp(), findings.map(to_json).collect());
    let (status, sender) = (
        causality.status().as_str(),
        stamp.map(antecede::Stamp::name),
    );
    json_line(
        out,
        &Line {
            destination,
            status,
            cause,
            sender,
            key: causality.key(),
            findings,
            stamp,
        },
    )
}

fn to_json(finding: &Finding) -> Value {
    let other = |seen: &Sighting| {
        json!({
            "sender": seen.stamp().name(),
            "id": seen.stamp().id().node,
            "destination": seen.destination(),
            "trace_id": seen.trace().map(|trace| trace.trace_id()),
            "stamp": seen.stamp(),
        })
    };
    json!({
        "kind": finding.kind(),
        "id": finding.id(),
        "key": finding.key(),
        "evidence": finding.evidence(),
        "other": finding.other().map(other),
    })
}

#[cfg(unix)]
fn stop_requested() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_requested() -> io::Result<impl Future<Output = ()>> {
    Ok(tokio::signal::ctrl_c().map(|_| ()))
}
