//! Finds the conflicts among all captured messages, those that no one node could see included.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use antecede::transport::{HEADER, Headers, Route, Subscription};
use antecede::{FindingKind, Node};
use anyhow::Result;

use super::{Capture, Dot};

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
        let mut messages: Vec<_> =
            keyed.keys().filter(|dot| was_sent(dot)).filter_map(|&dot| self.find(dot)).collect();
        // Ids settle ties, so that the order of the sources does not matter.
        messages.sort_by_cached_key(|&at| {
            let event = &self.events[at];
            (
                event.key,
                event.millis,
                self.clock(event).iter().map(|dot| dot.counter()).sum::<u64>(),
                self.lanes[event.dot.lane()].id,
            )
        });

        let millis = Arc::new(AtomicU64::new(0));
        let clock = millis.clone();
        let now = move || SystemTime::UNIX_EPOCH + Duration::from_millis(clock.load(Ordering::Relaxed));
        let observer = Node::builder("observer").time(now).max_heads(256).max_keys(16, 1 << 30).build()?;
        let subscription = Subscription::new(&observer, "replay");
        for at in messages {
            let event = &self.events[at];
            millis.store(event.millis.unwrap_or_default(), Ordering::Relaxed);
            let (message, key) = (event.dot, || self.text(event.key).map(str::to_owned));
            let verdict = subscription.hand_over(subscription.read(
                &OnlyStamp(&keyed[&message]),
                Route::new("").temporary(true),
                key,
            ));
            for finding in verdict.findings().iter().filter(|finding| finding.kind() == FindingKind::Conflict)
            {
                let other = finding.other().map(|other| self.dot(other.stamp().id())).transpose()?;
                self.report(FindingKind::Conflict, message, other, None);
            }
        }
        Ok(())
    }
}
