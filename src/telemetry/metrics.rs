//! Metrics, read from the nodes' [`Stats`] at each collection so that messages pay nothing for
//! them. No label holds a node's name, a key or a destination.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use antecede_core::clock::NodeId;
use antecede_core::detect::FindingKind;
use antecede_core::engine::{Stats, Traffic};
use foldhash::HashMap;
use opentelemetry::KeyValue;
use opentelemetry::metrics::{AsyncInstrument, Histogram, Meter};
use parking_lot::Mutex;

use super::inputs::Measured;

struct Counter {
    name: &'static str,
    description: &'static str,
    unit: &'static str,
    /// For a counter of the messaging conventions, its `messaging.operation.name`.
    operation: Option<&'static str>,
    /// The name of the label that its counts differ by, if they do.
    label: Option<&'static str>,
    /// One node's counts, by the label's value.
    read: fn(&Stats) -> Vec<(&str, u64)>,
}

const COUNTERS: &[Counter] = &[
    Counter {
        name: "messaging.client.sent.messages",
        description: "Messages given to a client",
        unit: "{message}",
        operation: Some("send"),
        label: Some("messaging.system"),
        read: |stats| by_system(stats, |traffic| traffic.sent),
    },
    Counter {
        name: "messaging.client.consumed.messages",
        description: "Messages handed to the application",
        unit: "{message}",
        operation: Some("process"),
        label: Some("messaging.system"),
        read: |stats| by_system(stats, |traffic| traffic.consumed),
    },
    Counter {
        name: "antecede.deliveries",
        description: "Deliveries, by the status of their stamp",
        unit: "{message}",
        operation: None,
        label: Some("antecede.status"),
        read: |stats| {
            vec![
                ("stamped", stats.stamped),
                ("unstamped", stats.unstamped),
                ("malformed", stats.malformed),
            ]
        },
    },
    Counter {
        name: "antecede.findings",
        description: "Findings raised",
        unit: "{finding}",
        operation: None,
        label: Some("antecede.finding"),
        read: |stats| {
            FindingKind::ALL
                .iter()
                .map(|&kind| (kind.as_str(), stats.findings(kind)))
                .collect()
        },
    },
    Counter {
        name: "antecede.bound.reached",
        description: "Things dropped or left off to keep to a bound",
        unit: "{item}",
        operation: None,
        label: Some("antecede.bound"),
        read: |stats| {
            vec![
                ("message_size", stats.stamps_left_off),
                ("horizon", stats.forgotten_by_horizon),
                ("header_budget", stats.forgotten_by_budget),
                ("keys", stats.keys_evicted),
                ("destinations", stats.destinations_evicted),
                ("heads", stats.heads_evicted),
                ("remembered", stats.stamps_evicted),
                ("scopes", stats.scopes_evicted),
                ("transaction", stats.publishes_unjudged),
                ("held", stats.released_when_full),
            ]
        },
    },
    Counter {
        name: "antecede.relations.unknown",
        description: "Comparisons that were left open",
        unit: "{comparison}",
        operation: None,
        label: None,
        read: |stats| vec![("", stats.unknown_relations)],
    },
    Counter {
        name: "antecede.senders.skewed",
        description: "Senders whose dates lay far ahead",
        unit: "{sender}",
        operation: None,
        label: None,
        read: |stats| vec![("", stats.skewed_senders)],
    },
    Counter {
        name: "antecede.signatures.failed",
        description: "Stamps without a good signature, at nodes that sign",
        unit: "{message}",
        operation: None,
        label: Some("antecede.signature"),
        read: |stats| vec![("missing", stats.unsigned), ("bad", stats.badly_signed)],
    },
    Counter {
        name: "antecede.healings",
        description: "Steps taken to heal after a wrong clock, a wrong stamp or a fork",
        unit: "{step}",
        operation: None,
        label: Some("antecede.healing"),
        read: |stats| {
            vec![
                ("generation", stats.generations),
                ("false_counter", stats.false_counters),
                ("new_id", stats.new_ids),
            ]
        },
    },
    Counter {
        name: "antecede.hook.panics",
        description: "Panics caught in hooks and key functions",
        unit: "{panic}",
        operation: None,
        label: None,
        read: |stats| vec![("", stats.hook_panics)],
    },
];

fn by_system(stats: &Stats, count: fn(&Traffic) -> u64) -> Vec<(&str, u64)> {
    let used = stats.traffic().iter().filter(|traffic| count(traffic) > 0);
    used.map(|traffic| (&*traffic.system, count(traffic)))
        .collect()
}

struct Gauge {
    name: &'static str,
    unit: &'static str,
    description: &'static str,
    /// Combines the figures of all nodes.
    read: fn(&[Stats]) -> Option<u64>,
}

const GAUGES: &[Gauge] = &[
    Gauge {
        name: "antecede.clock.entries",
        unit: "{entry}",
        description: "The largest clock",
        read: |all| all.iter().map(|it| it.clock_entries).max(),
    },
    Gauge {
        name: "antecede.header.size",
        unit: "By",
        description: "The longest of the latest headers",
        read: |all| all.iter().map(|it| it.header_bytes).max(),
    },
    Gauge {
        name: "antecede.floor.age",
        unit: "s",
        description: "The time since the latest date forgotten",
        read: |all| all.iter().filter_map(|it| it.floor_age_seconds).min(),
    },
    Gauge {
        name: "antecede.keys",
        unit: "{key}",
        description: "Keys remembered",
        read: |all| Some(all.iter().map(|it| it.keys).sum()),
    },
    Gauge {
        name: "antecede.remembered.size",
        unit: "By",
        description: "The memory of remembered messages",
        read: |all| Some(all.iter().map(|it| it.remembered_bytes).sum()),
    },
    Gauge {
        name: "antecede.held",
        unit: "{message}",
        description: "Messages held for ordering",
        read: |all| Some(all.iter().map(|it| it.held).sum()),
    },
];

/// One line of a counter.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Series {
    counter: &'static str,
    label_value: String,
}

#[derive(Default)]
struct Registry {
    nodes: HashMap<NodeId, Weak<dyn Measured>>,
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

    pub(super) fn register(&self, id: NodeId, node: Weak<dyn Measured>) {
        self.registry.lock().nodes.insert(id, node);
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
        for counter in COUNTERS {
            let registry = self.registry.clone();
            let observe = move |observer: &dyn AsyncInstrument<u64>| {
                let (mut totals, nodes) = snapshot(&registry);
                nodes.iter().for_each(|stats| add(&mut totals, stats));
                totals.retain(|series, _| series.counter == counter.name);
                for (series, count) in totals {
                    let label = counter
                        .label
                        .map(|name| KeyValue::new(name, series.label_value));
                    let operation = counter
                        .operation
                        .map(|it| KeyValue::new("messaging.operation.name", it));
                    observer.observe(count, &Vec::from_iter(label.into_iter().chain(operation)));
                }
            };
            let builder = meter.u64_observable_counter(counter.name);
            builder
                .with_unit(counter.unit)
                .with_description(counter.description)
                .with_callback(observe)
                .build();
        }
        for gauge in GAUGES {
            let registry = self.registry.clone();
            let observe = move |observer: &dyn AsyncInstrument<u64>| {
                let (_, nodes) = snapshot(&registry);
                if let Some(value) = (gauge.read)(&nodes) {
                    observer.observe(value, &[]);
                }
            };
            let builder = meter.u64_observable_gauge(gauge.name).with_unit(gauge.unit);
            builder
                .with_description(gauge.description)
                .with_callback(observe)
                .build();
        }
        let left_out = self.left_out.clone();
        let counter = meter
            .u64_observable_counter("antecede.findings.left_out")
            .with_unit("{finding}")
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
    for counter in COUNTERS {
        for (value, count) in (counter.read)(stats) {
            let series = Series {
                counter: counter.name,
                label_value: value.to_owned(),
            };
            *totals.entry(series).or_default() += count;
        }
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metrics").finish_non_exhaustive()
    }
}
