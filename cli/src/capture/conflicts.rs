//! Finds the conflicts among all captured messages, those that no one node could see included.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use antecede::transport::{HEADER, Headers, Route, Subscription};
use antecede::{FindingKind, Node, Stamp};
use anyhow::Result;
use foldhash::HashMap;

use super::{Capture, Dot, Found, Text};

struct OnlyStamp<'a>(&'a str);

impl Headers for OnlyStamp<'_> {
    fn get(&self, name: &'static str) -> Option<&[u8]> {
        (name == HEADER).then_some(self.0.as_bytes())
    }
}

impl Capture {
    /// A stamp whose first send failed may have gone out later, as from an outbox.
    pub(super) fn delivered(&mut self, message: Dot) {
        if self.keyed.contains_key(&message) {
            self.heard.insert(message);
        }
    }

    /// Replays the messages, key by key and each at its own date, to a node that hears everything.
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

        let millis = Arc::new(AtomicU64::new(0));
        let clock = millis.clone();
        let now =
            move || SystemTime::UNIX_EPOCH + Duration::from_millis(clock.load(Ordering::Relaxed));
        let observer = Node::builder("observer")
            .time(now)
            .max_heads(256)
            .max_keys(16, 1 << 30)
            .build()?;
        let subscription = Subscription::new(&observer, "replay");
        let mut resolutions = HashMap::<Text, HashMap<usize, Stamp>>::default();
        for at in messages {
            let event = &self.events[at];
            millis.store(event.millis.unwrap_or_default(), Ordering::Relaxed);
            let (message, key) = (event.dot, || self.text(event.key).map(str::to_owned));
            let verdict = subscription.hand_over(subscription.read(
                &OnlyStamp(&keyed[&message]),
                Route::new("").temporary(true),
                key,
            ));
            if let Some(stamp) = verdict.stamp().filter(|stamp| stamp.basis().is_some()) {
                resolutions
                    .entry(event.key)
                    .or_default()
                    .insert(message.lane(), stamp.clone());
            }
            for finding in verdict
                .findings()
                .iter()
                .filter(|finding| finding.kind() == FindingKind::Conflict)
            {
                let other = finding
                    .other()
                    .map(|other| self.dot(other.stamp().id()))
                    .transpose()?;
                self.report(FindingKind::Conflict, message, other, None);
            }
        }
        self.settled = self
            .findings
            .iter()
            .filter(|found| self.is_settled(found, &resolutions))
            .copied()
            .collect();
        Ok(())
    }

    /// `resolutions` has, for each key, each node's latest write that carries a basis.
    fn is_settled(
        &self,
        found: &Found,
        resolutions: &HashMap<Text, HashMap<usize, Stamp>>,
    ) -> bool {
        let covers = |write: &Stamp, dot: Dot| {
            write
                .basis()
                .zip(self.lanes[dot.lane()].id)
                .is_some_and(|(basis, node)| basis.counter(node) >= dot.counter())
        };
        let writes = self
            .find(found.message)
            .filter(|_| found.kind == FindingKind::Conflict)
            .and_then(|at| resolutions.get(&self.events[at].key));
        writes.into_iter().flat_map(HashMap::values).any(|write| {
            covers(write, found.message) && found.other.is_some_and(|other| covers(write, other))
        })
    }
}
