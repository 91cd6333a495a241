//! Counts concurrent pairs without looking at pairs: they are all pairs less the ordered ones,
//! and each event's clock says how many events come before it.

use antecede::EventKind;
use anyhow::Result;

use super::{Capture, Dot, Graph};

impl Capture {
    /// Whether events that no path joins are certainly concurrent. They may not be if clocks
    /// have forgotten entries *and* events are missing that would show them.
    pub(crate) fn is_exact(&self) -> bool {
        let is_whole = |lane: &super::Lane| {
            lane.events
                .last()
                .is_none_or(|&last| self.events[last].dot.counter() == lane.events.len() as u64)
        };
        let is_explained = |event: &super::Event| {
            event.is_recorded
                && (event.kind != Some(EventKind::Deliver)
                    || event.from.is_none_or(|from| self.find(from).is_some()))
        };
        !self.has_forgotten()
            || self.lanes.iter().all(is_whole) && self.events.iter().all(is_explained)
    }

    /// Unordered pairs of recorded events with no path between them.
    pub(crate) fn concurrent_pairs(&self) -> Result<u64> {
        let recorded = |lane: &super::Lane| {
            lane.events
                .iter()
                .map(|&at| &self.events[at])
                .filter(|it| it.is_recorded)
                .map(|it| it.dot)
                .collect()
        };
        let lanes: Vec<Vec<Dot>> = self.lanes.iter().map(recorded).collect();
        let count = lanes.iter().map(Vec::len).sum::<usize>() as u64;
        let reached = if self.has_forgotten() {
            self.reached_by_graph()?
        } else {
            self.reached_by_clocks(&lanes)
        };
        // Each event reaches itself.
        Ok((count * (count + 1) / 2).saturating_sub(reached))
    }

    fn has_forgotten(&self) -> bool {
        self.events
            .iter()
            .any(|event| event.is_recorded && event.has_forgotten)
    }

    fn reached_by_clocks(&self, lanes: &[Vec<Dot>]) -> u64 {
        let rank = |dot: &Dot| {
            let lane = &lanes[dot.lane()];
            // A lane with nothing missing needs no search.
            let is_whole = lane
                .last()
                .is_some_and(|last| last.counter() == lane.len() as u64);
            if is_whole {
                dot.counter().min(lane.len() as u64)
            } else {
                lane.partition_point(|event| event <= dot) as u64
            }
        };
        self.events
            .iter()
            .filter(|event| event.is_recorded)
            .flat_map(|event| self.clock(event))
            .map(rank)
            .sum()
    }

    /// Rebuilds each event's full clock from its parents', keeping only those still needed.
    fn reached_by_graph(&self) -> Result<u64> {
        let graph = Graph::of(self)?;
        let mut children = vec![0_u32; self.events.len()];
        graph
            .order
            .iter()
            .flat_map(|&event| graph.parents(event))
            .for_each(|parent| children[parent] += 1);

        let (mut rows, mut total) = (vec![Vec::<u32>::new(); self.events.len()], 0);
        for &at in &graph.order {
            let mut row = vec![0; self.lanes.len()];
            for parent in graph.parents(at) {
                row.iter_mut()
                    .zip(&rows[parent])
                    .for_each(|(own, &theirs)| *own = theirs.max(*own));
                children[parent] -= 1;
                if children[parent] == 0 {
                    rows[parent] = Vec::new();
                }
            }
            if self.events[at].is_recorded {
                row[self.events[at].dot.lane()] += 1;
                total += row.iter().map(|&count| u64::from(count)).sum::<u64>();
            }
            if children[at] > 0 {
                rows[at] = row;
            }
        }
        Ok(total)
    }
}
