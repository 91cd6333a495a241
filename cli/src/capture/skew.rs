//! Works out from the deliveries in a capture which hosts' clocks are wrong, and by how much.
//!
//! A live node sees when each message really arrives. A capture has only each host's own dates, but
//! a delivery holds the dates of two hosts for nearly one moment.

use antecede::NodeId;
use antecede_core::clock::{Date, Interval};
use antecede_core::detect::{Lag, Offset, Offsets};
use foldhash::{HashMap, HashSet};

/// A capture is judged as a whole, so no delivery is too old to count.
const FOR_EVER: Interval = Interval::from_secs(1 << 32);
/// A wrong clock delays every message alike. A backlog does not.
const STEADY: Interval = Interval::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Link {
    pub(super) sender: NodeId,
    pub(super) receiver: NodeId,
}

/// The deliveries from each node to each other.
#[derive(Default)]
pub(super) struct Links(HashMap<Link, Delays>);

struct Delays {
    lag: Lag,
    longest: Interval,
}

/// Each node's offset from the clocks of most writers.
#[derive(Default)]
pub(super) struct Skews(HashMap<NodeId, i64>);

impl Offsets for Skews {
    fn offset(&self, node: NodeId) -> Option<Offset> {
        Some(Offset {
            steps: self.0.get(&node).copied().unwrap_or_default(),
            is_certain: true,
        })
    }
}

/// How sure a difference between two clocks must be.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Proof {
    /// As sure as a live node would be.
    Firm,
    /// It is enough that a writer got every message of a sender equally late.
    Likely,
}

impl Links {
    pub(super) fn observe(&mut self, link: Link, sent: Date, arrived: Date) {
        let new = || Delays {
            lag: Lag::new(sent, arrived),
            longest: Interval::default(),
        };
        let delays = self
            .0
            .entry(link)
            .and_modify(|it| it.lag.observe(sent, arrived, FOR_EVER));
        let delays = delays.or_insert_with(new);
        delays.longest = delays.longest.max(arrived.since(sent));
    }

    /// `writers` are the nodes that wrote a key.
    pub(super) fn skews(&self, writers: &HashSet<NodeId>, window: Interval, proof: Proof) -> Skews {
        // Such a node's own clock is right, so a writer that seems late to it is not just replayed.
        let mut witnesses = writers.clone();
        for (link, delays) in &self.0 {
            if writers.contains(&link.sender) && delays.lag.offset(window).is_in_step() {
                witnesses.insert(link.receiver);
            }
        }

        let mut edges = Vec::new();
        for (&link, delays) in &self.0 {
            let offset = delays.lag.offset(window);
            let is_witnessed = writers.contains(&link.sender) && witnesses.contains(&link.receiver);
            let is_steady =
                Date::default() + delays.longest <= offset.correct(Date::default()) + STEADY;
            let is_likely = proof == Proof::Likely && is_steady && writers.contains(&link.receiver);
            let is_ahead = offset.steps < 0;
            if offset.is_certain
                && !offset.is_negligible()
                && (is_ahead || is_witnessed || is_likely)
            {
                edges.push(Edge {
                    is_delay: !is_ahead,
                    size: offset.steps.abs(),
                    steps: offset.steps,
                    link,
                });
            } else if offset.is_in_step() {
                edges.push(Edge {
                    is_delay: !offset.is_negligible(),
                    size: 0,
                    steps: 0,
                    link,
                });
            }
        }
        edges.sort_unstable();
        Skews::along(&edges, writers)
    }
}

/// What one link says of two clocks. They sort with the most trustworthy first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Edge {
    /// It may also be a slow path.
    is_delay: bool,
    size: i64,
    /// How far the sender's clock is behind the receiver's.
    steps: i64,
    link: Link,
}

impl Skews {
    /// Joins the nodes into groups, edge by edge. An edge within a group is outweighed by those
    /// that made the group.
    fn along(edges: &[Edge], writers: &HashSet<NodeId>) -> Self {
        let mut skews = Self::default();
        let mut groups = Vec::<Vec<NodeId>>::new();
        let mut group_of = HashMap::<NodeId, usize>::default();
        for &Edge { steps, link, .. } in edges {
            let [senders, receivers] = [link.sender, link.receiver].map(|node| {
                *group_of.entry(node).or_insert_with(|| {
                    skews.0.insert(node, 0);
                    groups.push(vec![node]);
                    groups.len() - 1
                })
            });
            if senders == receivers {
                continue;
            }
            // Moving the smaller group keeps the work near linear.
            let shift = skews.0[&link.receiver] + steps - skews.0[&link.sender];
            let (from, into, shift) = match groups[senders].len() <= groups[receivers].len() {
                true => (senders, receivers, shift),
                false => (receivers, senders, -shift),
            };
            for node in std::mem::take(&mut groups[from]) {
                skews.0.entry(node).and_modify(|steps| *steps += shift);
                group_of.insert(node, into);
                groups[into].push(node);
            }
        }

        for group in &groups {
            let mut of_writers: Vec<_> = group
                .iter()
                .filter(|node| writers.contains(node))
                .map(|node| skews.0[node])
                .collect();
            of_writers.sort_unstable();
            let usual = of_writers
                .get(of_writers.len() / 2)
                .copied()
                .unwrap_or_default();
            group
                .iter()
                .for_each(|&node| _ = skews.0.entry(node).and_modify(|steps| *steps -= usual));
        }
        skews
    }

    /// A node's date, by the clocks of most writers.
    pub(super) fn correct(&self, node: NodeId, date: Date) -> Date {
        self.offset(node).unwrap_or_default().correct(date)
    }
}
