//! The edges between events.

use anyhow::{Result, ensure};
use foldhash::HashMap;

use super::{Capture, Event};

/// A path here is a real path. Where nothing is missing or nothing forgotten, so is the converse.
pub(crate) struct Graph {
    /// The event before each on its own lane.
    pub(crate) previous: Vec<Option<usize>>,
    /// Its direct causes elsewhere: its message, or what its clock shows that it learned.
    pub(crate) causes: Vec<Vec<usize>>,
    /// All events, causes first.
    pub(crate) order: Vec<usize>,
}

impl Graph {
    pub(crate) fn of(capture: &Capture) -> Result<Self> {
        let count = capture.events.len();
        let mut graph = Self {
            previous: vec![None; count],
            causes: vec![Vec::new(); count],
            order: Vec::with_capacity(count),
        };
        for lane in &capture.lanes {
            let (mut known, mut previous) = (HashMap::default(), None);
            for &at in &lane.events {
                graph.causes[at] = causes(capture, &capture.events[at], &mut known);
                graph.previous[at] = previous.replace(at);
            }
        }
        graph.sort()?;
        Ok(graph)
    }

    pub(crate) fn parents(&self, event: usize) -> impl Iterator<Item = usize> {
        self.previous[event]
            .into_iter()
            .chain(self.causes[event].iter().copied())
    }

    fn sort(&mut self) -> Result<()> {
        #[derive(Clone, Copy, PartialEq)]
        enum Visit {
            New,
            Open,
            Done,
        }
        let (mut visits, mut stack) = (vec![Visit::New; self.previous.len()], Vec::new());
        for root in 0..visits.len() {
            stack.extend((visits[root] == Visit::New).then_some(root));
            while let Some(&event) = stack.last() {
                visits[event] = Visit::Open;
                let pending = self
                    .parents(event)
                    .find(|&parent| visits[parent] != Visit::Done);
                if let Some(parent) = pending {
                    ensure!(
                        visits[parent] == Visit::New,
                        "the clocks contradict each other: an event is its own cause"
                    );
                    stack.push(parent);
                } else {
                    visits[event] = Visit::Done;
                    self.order.extend(stack.pop());
                }
            }
        }
        Ok(())
    }
}

/// `known` holds, for each other lane, the counter that this lane's earlier events had reached.
fn causes(capture: &Capture, event: &Event, known: &mut HashMap<usize, u64>) -> Vec<usize> {
    let message = event.from.and_then(|from| capture.find(from));
    let explains = |cause: usize, other: usize| {
        let dot = capture.events[other].dot;
        cause != other
            && capture
                .clock(&capture.events[cause])
                .iter()
                .any(|entry| entry.lane() == dot.lane() && *entry >= dot)
    };
    let mut learned: Vec<_> = message.into_iter().collect();
    for &entry in capture
        .clock(event)
        .iter()
        .filter(|entry| entry.lane() != event.dot.lane())
    {
        let before = known.entry(entry.lane()).or_default();
        if entry.counter() > *before {
            let latest = capture
                .rank(entry)
                .checked_sub(1)
                .map(|rank| capture.lanes[entry.lane()].events[rank]);
            let is_new = |&cause: &usize| capture.events[cause].dot.counter() > *before;
            learned.extend(
                latest
                    .filter(is_new)
                    .filter(|&cause| message.is_none_or(|it| it != cause && !explains(it, cause))),
            );
            *before = entry.counter();
        }
    }
    let is_direct = |&cause: &usize| {
        Some(cause) == message || !learned.iter().any(|&other| explains(other, cause))
    };
    learned.iter().copied().filter(is_direct).collect()
}
