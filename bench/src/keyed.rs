//! The real job: a keyed message, judged by its sender and its receiver.

use std::hint::black_box;

use antecede::transport::Subscription;
use antecede::{FindingKind, Node, Stamping};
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
            Ok(vec![ours(traffic())?, theirs(traffic())])
        })?;
    }
    Ok(())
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
    fn round(&mut self, mut pass: impl FnMut(usize, usize, &str)) {
        let is_warm = std::mem::replace(&mut self.is_warm, true);
        for _ in 0..if is_warm {
            MESSAGES
        } else {
            3 * self.nodes * self.keys.len()
        } {
            let to = (self.holder + self.random.usize(1..self.nodes)) % self.nodes;
            pass(
                self.holder,
                to,
                &self.keys[self.random.usize(..self.keys.len())],
            );
            self.holder = to;
        }
    }
}

fn ours(mut traffic: Traffic) -> Result<Side<'static>> {
    let nodes = (0..traffic.nodes).map(|member| Node::builder(name(member)).build());
    let nodes = nodes.collect::<Result<Vec<_>, _>>()?;
    let publishers: Vec<_> = nodes.iter().map(Node::publisher).collect();
    let subscriptions: Vec<_> = nodes
        .iter()
        .map(|node| Subscription::new(node, "bench"))
        .collect();
    Ok(Side::new("antecede", MESSAGES, move || {
        traffic.round(|from, to, key| _ = pass(&publishers[from].key(key), &subscriptions[to]));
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
        traffic.round(|from, to, key| {
            let header = black_box(nodes[from].send(key));
            nodes[to].receive(&header);
        });
        ensure!(nodes[0].conflicts == 0, "the peer found a conflict");
        Ok(())
    })
}
