//! The steps that the interceptors take. Each locks the engine once, and none calls a hook. The
//! caller passes what it got to `Node::report`, once it holds no lock.

use antecede_core::clock::Date;
use antecede_core::detect::{Passage, SubscriptionId, Verdict};
use antecede_core::engine::{
    Count, Delivered, Delivery, Engine, Intent, Notice, Outcome, SystemId,
};
use antecede_core::stamp::Stamp;
use antecede_core::stamp::text::Key;

use super::handle::Node;
use super::reporter::{Queued, Relayed};
use crate::hook::EventKind;

/// Where a message is being sent.
#[derive(Clone, Copy)]
pub(crate) struct Sending<'a> {
    pub(crate) passage: &'a Passage,
    pub(crate) system: SystemId,
}

/// A stamp that is about to leave.
pub(crate) struct Published {
    pub(crate) stamp: Stamp,
    /// Whether [`Node::sent`] has any use for it.
    pub(crate) is_judged: bool,
    pub(crate) notices: Vec<Notice>,
}

impl Node {
    #[inline]
    pub(crate) fn publish(
        &self,
        intent: Intent<'_>,
        to: Option<Sending<'_>>,
        now: Date,
    ) -> Published {
        let mut engine = self.0.engine.lock();
        let Outcome {
            value: stamp,
            notices,
        } = engine.publish(intent, now);
        let is_judged = to.is_some_and(|to| engine.sending(&stamp, to.passage, to.system));
        if self.0.reporter.hears_events() {
            let event = Queued::new(EventKind::Publish, stamp.clone());
            self.0.reporter.queue(Queued {
                passage: to.map(|to| to.passage.clone()),
                ..event
            });
        }
        self.unlock(engine);
        Published {
            stamp,
            is_judged,
            notices,
        }
    }

    /// Sends a stamp that was made earlier, which is no event.
    pub(crate) fn relay(&self, stamp: &Stamp, to: Sending<'_>) -> Published {
        let is_judged = self.0.engine.lock().sending(stamp, to.passage, to.system);
        Published {
            stamp: stamp.clone(),
            is_judged,
            notices: Vec::new(),
        }
    }

    pub(crate) fn sent(&self, stamp: &Stamp, passage: &Passage, date: Date) -> Outcome<Verdict> {
        let mut engine = self.0.engine.lock();
        let outcome = engine.sent(stamp, passage, date);
        self.unlock(engine);
        outcome
    }

    /// What hooks are told of a relayed stamp once it is sent, if any listens.
    pub(crate) fn relayed(&self, stamp: &Stamp, passage: &Passage) -> Option<Box<Relayed>> {
        let relayed = || {
            Box::new(Relayed {
                stamp: stamp.clone(),
                passage: passage.clone(),
            })
        };
        self.0.reporter.hears_relays().then(relayed)
    }

    pub(crate) fn unsent(&self, stamp: Stamp) -> Notice {
        self.0.engine.lock().unsent(stamp)
    }

    #[inline]
    pub(crate) fn deliver(&self, delivery: Delivery<'_>) -> Outcome<Delivered> {
        let now = self.now();
        let mut engine = self.0.engine.lock();
        let passage = delivery.passage;
        let mut outcome = engine.deliver(delivery, now);
        let Delivered {
            cause,
            status,
            verdict,
        } = &outcome.value;
        self.queue_delivery(&mut engine, &mut outcome.notices, |event| Queued {
            from: cause.stamp().cloned(),
            status: Some(*status),
            passage: Some(passage.clone()),
            named_key: cause.key().map(Key::new),
            findings: verdict.findings.clone(),
            ..event
        });
        self.unlock(engine);
        outcome
    }

    pub(crate) fn subscribe(&self) -> SubscriptionId {
        self.0.engine.lock().subscribe()
    }

    pub(crate) fn system(&self, name: &str) -> SystemId {
        self.0.engine.lock().system(name)
    }

    pub(crate) fn count(&self, count: Count) {
        self.0.engine.lock().count(count);
    }

    /// A delivery's own stamp is made only if a hook will see it.
    pub(super) fn queue_delivery(
        &self,
        engine: &mut Engine,
        notices: &mut Vec<Notice>,
        complete: impl FnOnce(Queued) -> Queued,
    ) {
        if self.0.reporter.hears_events() {
            let outcome = engine.stamp_latest();
            notices.extend(outcome.notices);
            self.0
                .reporter
                .queue(complete(Queued::new(EventKind::Deliver, outcome.value)));
        }
    }
}
