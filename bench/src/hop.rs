//! One message's clock work: tick, encode, decode, compare, merge.

use std::hint::black_box;

use antecede::{Node, Stamp};
use anyhow::Result;

use crate::fleet::{bystanders, knowing, name};
use crate::harness::{Bench, Side, time};
use crate::peers::{Crdts, Peer, Vclock};

const ROUNDS: usize = 41;
/// Of 64 entries on each side, 8 are not on the other.
const SENDERS: std::ops::Range<usize> = 2..65;
const RECEIVERS: std::ops::Range<usize> = 9..72;
const CHURNED: usize = 100;

macro_rules! each_peer {
    ($ours:expr, $side:ident($($argument:expr),*)) => {
        vec![
            $ours,
            $side::<Crdts<u64>>("crdts, u64 ids" $(, $argument)*),
            $side::<Crdts<u64, true>>("crdts, u64 ids, fixed width" $(, $argument)*),
            $side::<Crdts<String>>("crdts, names" $(, $argument)*),
            $side::<Vclock>("vclock, JSON" $(, $argument)*),
        ]
    };
}

pub(crate) fn run(bench: &Bench) -> Result<()> {
    for entries in [3, 16, 64, 256] {
        let hops = 40_000 / entries;
        bench.case(&format!("hop/{entries}"), ROUNDS, || {
            Ok(each_peer!(ours(entries, hops)?, theirs(entries, hops)))
        })?;
    }
    bench.case("hop-churn/64", ROUNDS, || {
        Ok(each_peer!(ours_churned()?, theirs_churned()))
    })
}

/// Returns the message's stamp, for the next to be compared with.
#[inline]
fn hop(from: &Node, to: &Node, previous: &Stamp) -> Result<Stamp> {
    let header = black_box(from.stamp().to_header());
    let stamp: Stamp = header.parse()?;
    black_box(stamp.relation(previous));
    to.merge(&stamp)?;
    Ok(stamp)
}

fn ours(entries: usize, hops: usize) -> Result<Side<'static>> {
    let known = bystanders(2..entries)?;
    let builder = |member| {
        if entries > 64 {
            Node::builder(name(member)).header_budget(8192)
        } else {
            Node::builder(name(member))
        }
    };
    let nodes = [knowing(builder(0), &known)?, knowing(builder(1), &known)?];
    let mut previous = nodes[1].stamp();
    Ok(Side::new("antecede", hops, move || {
        for at in 0..hops {
            previous = hop(&nodes[at % 2], &nodes[1 - at % 2], &previous)?;
        }
        anyhow::ensure!(previous.clock().len() == entries, "the clock lost entries");
        Ok(())
    }))
}

fn theirs<P: Peer + 'static>(name: &'static str, entries: usize, hops: usize) -> Side<'static> {
    let mut nodes = [0, 1].map(|own| P::knowing(own, 2..entries));
    Side::new(name, hops, move || {
        for at in 0..hops {
            let header = black_box(nodes[at % 2].send());
            nodes[1 - at % 2].receive(&header);
        }
        Ok(())
    })
}

/// A receiver would know all ids after one message, so each hop has a fresh one, made untimed.
fn ours_churned() -> Result<Side<'static>> {
    let known = bystanders(0..RECEIVERS.end)?;
    let sender = knowing(Node::builder(name(0)), &known[SENDERS])?;
    Ok(Side::timed("antecede", CHURNED, move || {
        let receiver =
            |_| knowing(Node::builder(name(1)), &known[RECEIVERS]).map(|node| (node.stamp(), node));
        let receivers = (0..CHURNED).map(receiver).collect::<Result<Vec<_>>>()?;
        time(|| {
            receivers
                .iter()
                .try_for_each(|(own, receiver)| hop(&sender, receiver, own).map(drop))
        })
    }))
}

fn theirs_churned<P: Peer + 'static>(name: &'static str) -> Side<'static> {
    let mut sender = P::knowing(0, SENDERS);
    Side::timed(name, CHURNED, move || {
        let mut receivers: Vec<_> = (0..CHURNED).map(|_| P::knowing(1, RECEIVERS)).collect();
        time(|| {
            receivers
                .iter_mut()
                .for_each(|receiver| receiver.receive(&black_box(sender.send())));
            Ok(())
        })
    })
}
