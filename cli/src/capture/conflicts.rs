//! Finds the conflicts among all captured messages, those that no one node could see included.

use antecede::{Finding, FindingKind, NodeId, Stamp};
use antecede_core::detect::{Detector, Limits, Message, Passage};
use antecede_core::stamp::View;
use antecede_core::stamp::text::Key;
use anyhow::Result;
use foldhash::HashMap;

use super::{Capture, Dot, Event, Found, Text};

impl Capture {
    /// A stamp whose first send failed may have gone out later, as from an outbox.
    pub(super) fn delivered(&mut self, message: Dot) {
        if self.keyed.contains_key(&message) {
            self.heard.insert(message);
        }
    }

    /// Replays the messages, key by key and each at its own date, to one detector.
    pub(super) fn find_conflicts(&mut self) -> Result<()> {
        let keyed = std::mem::take(&mut self.keyed);
        let was_sent = |dot: &Dot| !self.unsent.contains(dot) || self.heard.contains(dot);
        let mut messages: Vec<_> = keyed
            .keys()
            .filter(|dot| was_sent(dot))
            .filter_map(|&dot| self.find(dot))
            .collect();
        // Ids settle ties, so that the order of the sources does not matter.
        messages.sort_by_cached_key(|&at| {
            let event = &self.events[at];
            (
                event.key,
                event.millis,
                self.clock(event)
                    .iter()
                    .map(|dot| dot.counter())
                    .sum::<u64>(),
                self.lanes[event.dot.lane()].id,
            )
        });

        // One key is judged at a time, so it can keep far more of each than a live node does.
        let limits = Limits {
            max_keys: 1,
            max_key_bytes: usize::MAX,
            max_heads: 256,
            ..Limits::default()
        };
        let mut detector = Detector::new(NodeId::default(), limits);
        let mut resolutions = HashMap::<Text, HashMap<usize, Stamp>>::default();
        for at in messages {
            let Event { dot, key, .. } = self.events[at];
            let stamp: Stamp = keyed[&dot].parse()?;
            let verdict = detector.written(&Message {
                stamp: &stamp,
                named_key: self.text(key).map(Key::new).as_ref(),
                passage: &Passage::default(),
                arrived: View::from(&stamp).date(),
            });
            for other in verdict.findings.iter().filter_map(Finding::other) {
                let other = self.dot(other.stamp().id())?;
                self.report(FindingKind::Conflict, dot, Some(other), None);
            }
            if View::from(&stamp).has_basis() {
                resolutions
                    .entry(key)
                    .or_default()
                    .insert(dot.lane(), stamp);
            }
        }
        let is_settled = |found: &&Found| self.is_settled(found, &keyed, &resolutions);
        self.settled = self.findings.iter().filter(is_settled).copied().collect();
        Ok(())
    }

    /// `resolutions` has, for each key, each node's latest write that carries a basis.
    fn is_settled(
        &self,
        found: &Found,
        headers: &HashMap<Dot, Box<str>>,
        resolutions: &HashMap<Text, HashMap<usize, Stamp>>,
    ) -> bool {
        let stamp = |dot: Option<Dot>| headers.get(&dot?)?.parse::<Stamp>().ok();
        let (FindingKind::Conflict, Some(message), Some(other), Some(at)) = (
            found.kind,
            stamp(Some(found.message)),
            stamp(found.other),
            self.find(found.message),
        ) else {
            return false;
        };
        let mut writes = resolutions
            .get(&self.events[at].key)
            .into_iter()
            .flat_map(HashMap::values);
        writes.any(|write| {
            [&message, &other]
                .iter()
                .all(|&it| View::from(write).supersedes(it.into()))
        })
    }
}
