//! Metrics, read from the nodes' [`Stats`] at each collection so that messages pay nothing for
//! them. No label holds a node's name, a key or a destination.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use foldhash::HashMap;
use opentelemetry::KeyValue;
use opentelemetry::metrics::{Histogram, Meter};
use parking_lot::Mutex;

use crate::node::Shared;
use crate::{FindingKind, Node, NodeId, Stats};

/// A counter's name, and the value of its one label if it has one.
type Series = (&'static str, Option<String>);

/// Name, label and description.
const COUNTERS: [(&str, &str, &str); 8] = [
    (
        "messaging.client.sent.messages",
        "messaging.system",
        "Messages given to a client",
    ),
    (
        "messaging.client.consumed.messages",
        "messaging.system",
        "Messages handed to the application",
    ),
    (
        "antecede.deliveries",
        "antecede.status",
        "Deliveries, by the status of their stamp",
    ),
    ("antecede.findings", "antecede.finding", "Findings raised"),
    (
        "antecede.bound.reached",
        "antecede.bound",
        "Things dropped or left off to keep to a bound",
    ),
    (
        "antecede.relations.unknown",
        "",
        "Comparisons that forgetting left open",
    ),
    (
        "antecede.senders.skewed",
        "",
        "Senders whose dates lay far ahead",
    ),
    (
        "antecede.hook.panics",
        "",
        "Panics caught in hooks and key functions",
    ),
];

fn counts(stats: &Stats) -> impl Iterator<Item = (Series, u64)> {
    let [
        sent,
        consumed,
        deliveries,
        findings,
        bounds,
        unknown,
        skewed,
        panics,
    ] = COUNTERS.map(|(name, ..)| name);
    let labelled = [
        (deliveries, "stamped", stats.stamped),
        (deliveries, "unstamped", stats.unstamped),
        (deliveries, "malformed", stats.malformed),
        (bounds, "message_size", stats.stamps_left_off),
        (bounds, "horizon", stats.forgotten_by_horizon),
        (bounds, "header_budget", stats.forgotten_by_budget),
        (bounds, "keys", stats.keys_evicted),
        (bounds, "destinations", stats.destinations_evicted),
        (bounds, "heads", stats.heads_evicted),
        (bounds, "remembered", stats.stamps_evicted),
        (bounds, "scopes", stats.scopes_evicted),
        (bounds, "transaction", stats.publishes_unjudged),
        (bounds, "held", stats.released_when_full),
    ];
    let by_kind = FindingKind::ALL
        .iter()
        .map(move |&kind| (findings, kind.as_str(), stats.findings(kind)));
    let traffic = stats.traffic.iter().flat_map(move |it| {
        [
            (sent, &*it.system, it.sent),
            (consumed, &*it.system, it.consumed),
        ]
    });
    let plain = [
        (unknown, stats.unknown_relations),
        (skewed, stats.skewed_senders),
        (panics, stats.hook_panics),
    ];
    let labelled = labelled
        .into_iter()
        .chain(by_kind)
        .chain(traffic.filter(|&(.., count)| count > 0));
    labelled
        .map(|(name, label, count)| ((name, Some(label.to_owned())), count))
        .chain(plain.map(|(name, count)| ((name, None), count)))
}

type Gauge = fn(&[Stats]) -> Option<u64>;

/// Name, unit, description, and how the nodes' figures combine.
const GAUGES: [(&str, &str, &str, Gauge); 6] = [
    (
        "antecede.clock.entries",
        "{entry}",
        "The largest clock",
        |all| all.iter().map(|it| it.clock_entries).max(),
    ),
    (
        "antecede.header.size",
        "By",
        "The longest of the latest headers",
        |all| all.iter().map(|it| it.header_bytes).max(),
    ),
    (
        "antecede.floor.age",
        "s",
        "The time since the latest date forgotten",
        |all| all.iter().filter_map(|it| it.floor_age_seconds).min(),
    ),
    ("antecede.keys", "{key}", "Keys remembered", |all| {
        Some(all.iter().map(|it| it.keys).sum())
    }),
    (
        "antecede.remembered.size",
        "By",
        "The memory of remembered messages",
        |all| Some(all.iter().map(|it| it.remembered_bytes).sum()),
    ),
    (
        "antecede.held",
        "{message}",
        "Messages held for ordering",
        |all| Some(all.iter().map(|it| it.held).sum()),
    ),
];

#[derive(Default)]
struct Registry {
    nodes: HashMap<NodeId, Weak<Shared>>,
    /// What nodes that are gone had counted, so that counters never fall.
    retired: BTreeMap<Series, u64>,
}

pub(super) struct Metrics {
    registry: Arc<Mutex<Registry>>,
    left_out: Arc<dyn Fn(FindingKind) -> u64 + Send + Sync>,
    hold_time: OnceLock<Histogram<f64>>,
}

impl Metrics {
    pub(super) fn new(left_out: Arc<dyn Fn(FindingKind) -> u64 + Send + Sync>) -> Self {
        Self {
            registry: Arc::default(),
            left_out,
            hold_time: OnceLock::new(),
        }
    }

    pub(super) fn register(&self, node: &Node) {
        self.registry
            .lock()
            .nodes
            .insert(node.id(), Arc::downgrade(&node.0));
    }

    pub(super) fn retire(&self, node: NodeId, stats: &Stats) {
        let mut registry = self.registry.lock();
        registry.nodes.remove(&node);
        add(&mut registry.retired, stats);
    }

    pub(super) fn record_hold(&self, time: Duration) {
        if let Some(histogram) = self.hold_time.get() {
            histogram.record(time.as_secs_f64(), &[]);
        }
    }

    pub(super) fn report_to(&self, meter: &Meter) {
        for (name, label, description) in COUNTERS {
            let registry = self.registry.clone();
            let counter = meter
                .u64_observable_counter(name)
                .with_description(description)
                .with_callback(move |observer| {
                    let (mut totals, nodes) = snapshot(&registry);
                    nodes.iter().for_each(|stats| add(&mut totals, stats));
                    for ((_, value), count) in totals
                        .into_iter()
                        .filter(|((series, _), _)| *series == name)
                    {
                        observer.observe(
                            count,
                            value.map(|value| KeyValue::new(label, value)).as_slice(),
                        );
                    }
                });
            counter.build();
        }
        for (name, unit, description, read) in GAUGES {
            let registry = self.registry.clone();
            let gauge = meter
                .u64_observable_gauge(name)
                .with_unit(unit)
                .with_description(description);
            gauge
                .with_callback(move |observer| {
                    read(&snapshot(&registry).1)
                        .into_iter()
                        .for_each(|value| observer.observe(value, &[]))
                })
                .build();
        }
        let left_out = self.left_out.clone();
        let counter = meter
            .u64_observable_counter("antecede.findings.left_out")
            .with_description("Findings that got no span");
        counter
            .with_callback(move |observer| {
                for &kind in FindingKind::ALL {
                    observer.observe(
                        left_out(kind),
                        &[KeyValue::new("antecede.finding", kind.as_str())],
                    );
                }
            })
            .build();
        let histogram = meter
            .f64_histogram("antecede.hold.duration")
            .with_unit("s")
            .with_description("How long ordering held a message");
        let _ = self.hold_time.set(
            histogram
                .with_boundaries(vec![0.001, 0.005, 0.025, 0.1, 0.5, 1.0, 2.5, 5.0, 10.0])
                .build(),
        );
    }
}

fn snapshot(registry: &Mutex<Registry>) -> (BTreeMap<Series, u64>, Vec<Stats>) {
    // Read outside the lock: a node whose last handle is dropped here retires through it.
    let (retired, nodes): (_, Vec<_>) = {
        let registry = registry.lock();
        (
            registry.retired.clone(),
            registry.nodes.values().filter_map(Weak::upgrade).collect(),
        )
    };
    (retired, nodes.iter().map(|node| node.stats()).collect())
}

fn add(totals: &mut BTreeMap<Series, u64>, stats: &Stats) {
    for (series, count) in counts(stats) {
        *totals.entry(series).or_default() += count;
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metrics").finish_non_exhaustive()
    }
}
