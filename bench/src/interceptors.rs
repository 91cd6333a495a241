//! Publish and delivery through the interceptors, detection on, with no broker in the way.

use std::hint::black_box;

use antecede::memory::Broker;
use antecede::transport::{HEADER, Headers, HeadersMut, Route, Subscription};
use antecede::{Causality, Node, NodeBuilder, Ordered, Publisher, Stamping};
use anyhow::{Result, ensure};
use futures_util::StreamExt;

use crate::fleet::{ENTRIES, bystanders, knowing, pair};
use crate::harness::{Bench, Side, time};
use crate::peers::{Crdts, Peer};

const ROUNDS: usize = 15;
const MESSAGES: usize = 20_000;

struct OneHeader(Option<String>);

impl Headers for OneHeader {
    fn get(&self, name: &'static str) -> Option<&[u8]> {
        self.0
            .as_deref()
            .filter(|_| name == HEADER)
            .map(str::as_bytes)
    }
}

impl HeadersMut for OneHeader {
    fn set(&mut self, _: &'static str, value: String) {
        self.0 = Some(value);
    }

    fn remove(&mut self, _: &'static str) {}
}

pub(crate) fn pass(publisher: &Publisher, subscription: &Subscription) -> Causality {
    let headers = publisher.send(
        OneHeader(None),
        Route::new("orders"),
        |headers, publication| {
            publication.sent();
            headers
        },
    );
    black_box(subscription.deliver(&headers, Route::new("orders")))
}

/// Passes messages from `senders` nodes in turn to one receiver. `intent` gets each one's number.
fn side(
    name: &'static str,
    senders: usize,
    intent: impl Fn(&Publisher, usize) -> Option<Publisher> + 'static,
) -> Result<Side<'static>> {
    let known = bystanders(1..ENTRIES)?;
    let node = |_| knowing(Node::builder("service").header_budget(8192), &known);
    let publishers: Vec<_> = (0..senders)
        .map(node)
        .map(|node| Ok(node?.publisher()))
        .collect::<Result<_>>()?;
    let (subscription, mut number) = (Subscription::new(&node(0)?, "bench"), 0);
    Ok(Side::new(name, MESSAGES, move || {
        for publisher in publishers.iter().cycle().take(MESSAGES) {
            number += 1;
            pass(
                intent(publisher, number).as_ref().unwrap_or(publisher),
                &subscription,
            );
        }
        Ok(())
    }))
}

fn plain() -> Result<Side<'static>> {
    side("plain messages", 1, |_, _| None)
}

/// Plain messages with a payload, between two nodes that `set_up` has had a say in.
fn with_payload(
    name: &'static str,
    size: usize,
    set_up: impl Fn(NodeBuilder) -> NodeBuilder,
) -> Result<Side<'static>> {
    let known = bystanders(1..ENTRIES)?;
    let node = || knowing(set_up(Node::builder("service")), &known);
    let (publisher, subscription) = (node()?.publisher(), Subscription::new(&node()?, "bench"));
    let (payload, messages) = (vec![7; size], MESSAGES * 1024 / size);
    Ok(Side::new(name, messages, move || {
        for _ in 0..messages {
            let (mut headers, route) = (OneHeader(None), Route::new("orders").body(&payload));
            publisher.prepare(&mut headers, route).sent();
            ensure!(subscription.deliver(&headers, route).stamp().is_some());
        }
        Ok(())
    }))
}

pub(crate) fn run(bench: &Bench) -> Result<()> {
    bench.case("intercept/peer", ROUNDS, || {
        let mut nodes = [0, ENTRIES].map(|own| Crdts::<u64, true>::knowing(own, 1..ENTRIES));
        let peer = Side::new("crdts, u64 ids, no detection", MESSAGES, move || {
            for _ in 0..MESSAGES {
                let header = nodes[0].send();
                nodes[1].receive(&header);
            }
            Ok(())
        });
        Ok(vec![plain()?, peer])
    })?;
    for (case, count) in [
        ("keys/hot", 1),
        ("keys/10k", 10_000),
        ("keys/100k", 100_000),
    ] {
        let keys = move || {
            (0..count)
                .map(|key| format!("order-{key}"))
                .collect::<Vec<_>>()
        };
        bench.case(case, ROUNDS, || {
            let keys = keys();
            Ok(vec![
                side("keyed", 1, move |publisher, number| {
                    Some(publisher.key(&keys[number % count]))
                })?,
                plain()?,
            ])
        })?;
    }
    for (case, size) in [("signed/1k", 1 << 10), ("signed/64k", 64 << 10)] {
        bench.case(case, ROUNDS, || {
            let keys = "0123456789abcdef0123456789abcdef".parse()?;
            Ok(vec![
                with_payload("signed", size, |it| it.signing(&keys))?,
                with_payload("not signed", size, |it| it)?,
            ])
        })?;
    }
    bench.case("conflicts/16", ROUNDS, || {
        let stale = |publisher: &Publisher, _| Some(publisher.key("order").based_on(None));
        Ok(vec![side("each races 16 others", 1, stale)?, plain()?])
    })?;
    for senders in [8, 80] {
        bench.case(&format!("senders/{senders}"), ROUNDS, || {
            Ok(vec![
                side("all concurrent", senders, |_, _| None)?,
                plain()?,
            ])
        })?;
    }
    for tasks in [8, 80] {
        bench.case(&format!("tasks/{tasks}"), ROUNDS, || {
            Ok(vec![
                shared(bench, "many tasks", tasks)?,
                shared(bench, "one task", 1)?,
            ])
        })?;
    }
    for (case, nodes) in [("nodes/1k", 1000), ("nodes/10k", 10_000)] {
        bench.case(case, ROUNDS, || {
            Ok(vec![crowd("many nodes", nodes)?, crowd("two nodes", 2)?])
        })?;
    }
    bench.case("ordering/memory", ROUNDS, || {
        Ok(vec![in_order(bench, true)?, in_order(bench, false)?])
    })?;
    bench.case("ordering/reverse", 5, || {
        Ok(vec![
            reversed(bench, "100,000", 100_000)?,
            reversed(bench, "10,000 in reverse", 10_000)?,
        ])
    })
}

/// Tasks on the runtime's threads that publish through one node.
fn shared<'a>(bench: &'a Bench, name: &'static str, tasks: usize) -> Result<Side<'a>> {
    let publisher = pair(None)?[0].publisher();
    Ok(Side::new(name, MESSAGES, move || {
        let publish = |publisher: Publisher| async move {
            for _ in 0..MESSAGES / tasks {
                publisher.send(
                    OneHeader(None),
                    Route::new("orders"),
                    |headers, publication| (black_box(headers), publication.sent()),
                );
            }
        };
        let running = (0..tasks).map(|_| bench.runtime.spawn(publish(publisher.clone())));
        bench
            .runtime
            .block_on(futures_util::future::try_join_all(running))?;
        Ok(())
    }))
}

/// Pairs of nodes in one process, each pair talking in turn.
fn crowd(name: &'static str, nodes: usize) -> Result<Side<'static>> {
    let known = bystanders(1..ENTRIES)?;
    let node = || knowing(Node::builder("agent"), &known);
    let pairs = (0..nodes / 2)
        .map(|_| Ok((node()?.publisher(), Subscription::new(&node()?, "bench"))))
        .collect::<Result<Vec<_>>>()?;
    Ok(Side::new(name, MESSAGES, move || {
        pairs
            .iter()
            .cycle()
            .take(MESSAGES)
            .for_each(|(publisher, subscription)| drop(pass(publisher, subscription)));
        Ok(())
    }))
}

fn in_order(bench: &Bench, ordered: bool) -> Result<Side<'_>> {
    let (broker, [from, to]) = (Broker::new(), pair(None)?);
    let (mut client, subscriber) = (broker.client(&from), broker.client(&to).subscribe("orders"));
    let mut inbox = match ordered {
        true => {
            client = client.scope("orders");
            Ordered::new(&to, "orders")
                .source(subscriber)?
                .left_stream()
        }
        false => subscriber.right_stream(),
    };
    Ok(Side::new(
        if ordered { "ordered" } else { "unordered" },
        MESSAGES,
        move || {
            bench.runtime.block_on(async {
                for _ in 0..MESSAGES {
                    client.publish("orders", "");
                    black_box(inbox.next().await);
                }
                Ok(())
            })
        },
    ))
}

/// The time for each message of a chain that comes last first. Equal times mean linear growth.
fn reversed<'a>(bench: &'a Bench, name: &'static str, count: usize) -> Result<Side<'a>> {
    let (broker, [from, to]) = (Broker::new(), pair(None)?);
    let client = broker.client(&from).scope("orders");
    let mut inbox = Ordered::new(&to, "orders").source(broker.client(&to).subscribe("orders"))?;
    Ok(Side::timed(name, count, move || {
        let stamps: Vec<_> = (0..count).map(|_| client.stamp()).collect();
        stamps
            .iter()
            .rev()
            .for_each(|stamp| client.relaying(stamp).publish("orders", ""));
        let took = time(|| {
            bench.runtime.block_on(inbox.by_ref().take(count).count());
            Ok(())
        });
        anyhow::ensure!(
            to.stats().findings(antecede::FindingKind::Gap) == 0,
            "a message was released early"
        );
        took
    }))
}
