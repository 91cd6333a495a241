//! A capture as the page reads it; `model.js` has the same shape. Events are in causal order.

use antecede::{EventKind, FindingKind, NodeId};
use anyhow::Result;
use foldhash::HashMap;
use serde::Serialize;

use crate::capture::{Capture, Dot, Graph, Text};

#[derive(Serialize)]
pub(super) struct Data<'a> {
    jaeger: &'a str,
    exact: bool,
    texts: &'a [Box<str>],
    lanes: Vec<(String, Option<NodeId>)>,
    events: Events,
    /// Kind, message, other and delivery.
    findings: Vec<(FindingKind, usize, Option<usize>, Option<usize>)>,
}

/// Columns, which keep the page small.
#[derive(Default, Serialize)]
struct Events {
    lane: Vec<usize>,
    counter: Vec<u64>,
    /// A letter for each event: `l`ocal, `p`ublish, `d`eliver or `e`vent; in capitals if inferred.
    kind: String,
    causes: Vec<Vec<usize>>,
    /// Lanes and counters in turn, of the entries that differ from the lane's previous event.
    clock: Vec<Vec<u64>>,
    label: Vec<Text>,
    destination: Vec<Text>,
    key: Vec<Text>,
    trace: Vec<Option<String>>,
    millis: Vec<Option<u64>>,
}

impl<'a> Data<'a> {
    pub(super) fn of(capture: &'a Capture, jaeger: &'a str) -> Result<Self> {
        let graph = Graph::of(capture)?;
        let mut places = vec![0; graph.order.len()];
        graph
            .order
            .iter()
            .enumerate()
            .for_each(|(place, &event)| places[event] = place);

        let mut events = Events::default();
        let mut clocks = vec![HashMap::<usize, u64>::default(); capture.lanes.len()];
        for &at in &graph.order {
            let event = &capture.events[at];
            let letter = match event.kind {
                Some(EventKind::Local) => 'l',
                Some(EventKind::Publish) => 'p',
                Some(EventKind::Deliver) => 'd',
                None => 'e',
            };
            let known = &mut clocks[event.dot.lane()];
            let mut changes = Vec::new();
            for dot in capture.clock(event) {
                let counter = known.entry(dot.lane()).or_default();
                if dot.counter() > *counter {
                    *counter = dot.counter();
                    changes.extend([dot.lane() as u64, dot.counter()]);
                }
            }
            events.lane.push(event.dot.lane());
            events.counter.push(event.dot.counter());
            events.kind.push(if event.is_recorded {
                letter
            } else {
                letter.to_ascii_uppercase()
            });
            events.causes.push(
                graph.causes[at]
                    .iter()
                    .map(|&cause| places[cause])
                    .collect(),
            );
            events.clock.push(changes);
            events.label.push(event.label);
            events.destination.push(event.destination);
            events.key.push(event.key);
            events.trace.push(
                event
                    .trace
                    .filter(|it| it.is_sampled())
                    .map(|it| format!("{}?uiFind={}", it.trace_id(), it.span_id())),
            );
            events.millis.push(event.millis);
        }

        let place = |dot: Option<Dot>| Some(places[capture.find(dot?)?]);
        let findings = capture.findings.iter().filter_map(|it| {
            Some((
                it.kind,
                place(Some(it.message))?,
                place(it.other),
                place(it.at),
            ))
        });
        Ok(Self {
            jaeger,
            exact: capture.is_exact(),
            texts: &capture.texts,
            lanes: capture
                .lanes
                .iter()
                .enumerate()
                .map(|(at, lane)| (capture.name(at), lane.id))
                .collect(),
            findings: findings.collect(),
            events,
        })
    }
}
