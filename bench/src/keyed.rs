//! The real job: a keyed message, judged by its sender and its receiver.

use std::hint::black_box;

use antecede::transport::Subscription;
use antecede::{FindingKind, Node, Stamp, Stamping};
use anyhow::{Result, ensure};

use crate::fleet::name;
use crate::harness::{Bench, Side};
use crate::interceptors::pass;
use crate::peers::Judge;

const ROUNDS: usize = 15;
const MESSAGES: usize = 50_000;

pub(crate) fn run(bench: &Bench) -> Result<()> {
    for (nodes, keys) in [(3, 1), (16, 1), (64, 1), (160, 1), (3, 50), (16, 50)] {
        let traffic = || Traffic::new(nodes, keys * 1000);
        bench.case(&format!("keyed/{nodes}/{keys}k"), ROUNDS, || {
            Ok(vec![ours(traffic(), Style::Key)?, theirs(traffic())])
        })?;
    }
    for (case, style) in [
        ("keyed-handler/16/1k", Style::Handler),
        ("keyed-basis/16/1k", Style::Basis),
    ] {
        let side = |style| ours(Traffic::new(16, 1000), style);
        bench.case(case, ROUNDS, || Ok(vec![side(style)?, side(Style::Key)?]))?;
    }
    Ok(())
}

/// What a publish says besides its key.
#[derive(Clone, Copy)]
enum Style {
    Key,
    /// It is made for the last delivery.
    Handler,
    /// It is also based on the key's last write, as if that were stored in a row.
    Basis,
}

/// Whoever got the last message writes a random key to a random other node, so every node sends and
/// receives, and nothing races.
struct Traffic {
    nodes: usize,
    keys: Vec<String>,
    random: fastrand::Rng,
    holder: usize,
    is_warm: bool,
}

struct Hop<'a> {
    from: usize,
    to: usize,
    key: &'a str,
    /// The key's number.
    row: usize,
}

impl Traffic {
    fn new(nodes: usize, keys: usize) -> Self {
        let keys = (0..keys).map(|key| format!("order-{key}")).collect();
        Self {
            nodes,
            keys,
            random: fastrand::Rng::with_seed(1),
            holder: 0,
            is_warm: false,
        }
    }

    /// The first round, which is not counted, goes on until each node has met nearly every key.
    fn round(&mut self, mut pass: impl FnMut(Hop<'_>)) {
        let is_warm = std::mem::replace(&mut self.is_warm, true);
        for _ in 0..if is_warm {
            MESSAGES
        } else {
            3 * self.nodes * self.keys.len()
        } {
            let to = (self.holder + self.random.usize(1..self.nodes)) % self.nodes;
            let row = self.random.usize(..self.keys.len());
            pass(Hop {
                from: self.holder,
                to,
                key: &self.keys[row],
                row,
            });
            self.holder = to;
        }
    }
}

fn ours(mut traffic: Traffic, style: Style) -> Result<Side<'static>> {
    let nodes = (0..traffic.nodes).map(|member| Node::builder(name(member)).build());
    let nodes = nodes.collect::<Result<Vec<_>, _>>()?;
    let publishers: Vec<_> = nodes.iter().map(Node::publisher).collect();
    let subscriptions: Vec<_> = nodes
        .iter()
        .map(|node| Subscription::new(node, "bench"))
        .collect();
    let mut rows: Vec<Option<Stamp>> = vec![None; traffic.keys.len()];
    let mut last = pass(&publishers[0], &subscriptions[0]);
    let side = match style {
        Style::Key => "antecede, key alone",
        Style::Handler => "with a handler",
        Style::Basis => "with a handler and a basis",
    };
    Ok(Side::new(side, MESSAGES, move || {
        traffic.round(|Hop { from, to, key, row }| {
            let (keyed, to) = (publishers[from].key(key), &subscriptions[to]);
            match style {
                Style::Key => _ = pass(&keyed, to),
                Style::Handler => last = pass(&keyed.replying_to(&last), to),
                Style::Basis => {
                    last = pass(&keyed.replying_to(&last).based_on(rows[row].as_ref()), to);
                    rows[row] = last.stamp().cloned();
                }
            }
        });
        let stats = nodes[0].stats();
        ensure!(
            stats.findings(FindingKind::Conflict) + stats.keys_evicted == 0,
            "{stats:?}"
        );
        Ok(())
    }))
}

fn theirs(mut traffic: Traffic) -> Side<'static> {
    let mut nodes: Vec<_> = (0..traffic.nodes).map(Judge::new).collect();
    Side::new("crdts, with heads by key", MESSAGES, move || {
        traffic.round(|Hop { from, to, key, .. }| {
            let header = black_box(nodes[from].send(key));
            nodes[to].receive(&header);
        });
        ensure!(nodes[0].conflicts == 0, "the peer found a conflict");
        Ok(())
    })
}
