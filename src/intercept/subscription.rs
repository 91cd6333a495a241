use antecede_core::detect::{Passage, Route, SubscriptionId};
use antecede_core::engine::{Delivered, Delivery, Status, SystemId};
use antecede_core::order::{Holding, Wait};
use antecede_core::stamp::text::Key;
use antecede_core::stamp::{Stamp, StampError};

use super::causality::Causality;
use crate::headers::{Headers, read_stamp};
use crate::node::{Node, Report};
use crate::telemetry::{Incoming, Subject};

/// The interceptor for incoming messages: one for each consumer. Clones are the same one.
#[derive(Clone, Debug)]
pub struct Subscription {
    node: Node,
    system: &'static str,
    system_id: SystemId,
    id: SubscriptionId,
}

/// A message that is read but not yet merged, so that it can still be held back.
#[derive(Debug)]
pub struct Arrival {
    /// What its `antecede` header held, if it had one.
    stamp: Option<Result<Stamp, StampError>>,
    /// The key that the consumer's function named.
    named_key: Option<Key>,
    pub(crate) passage: Passage,
    pub(crate) holding: Holding,
    pub(crate) wait: Wait,
    /// Whether its consumer may have been polled again since it came.
    pub(crate) is_passed: bool,
    incoming: Incoming,
}

impl Arrival {
    /// Whether ordering kept the message for a time, in which the broker may have taken it back.
    pub fn was_held(&self) -> bool {
        self.wait.time.is_some() || self.is_passed
    }

    /// The message's stamp, if it has one that reads.
    pub fn stamp(&self) -> Option<&Stamp> {
        self.stamp.as_ref()?.as_ref().ok()
    }

    /// For a broker that drops a message after `max` deliveries, of which this one follows
    /// `earlier`. Each crash while it is held uses one up, so the second half is never held.
    pub fn limit_deliveries(&mut self, earlier: u64, max: u64) {
        if earlier >= max / 2 {
            self.holding = Holding::Never;
        }
    }

    /// For a consumer whose position the application keeps itself. No later message of it may
    /// pass this one, or that position would pass it too.
    pub fn keep_in_line(&mut self) {
        self.holding = Holding::InLine;
    }

    /// For a message that the application has had. It frees its effects, and is then dropped.
    pub fn mark_finished(&mut self) {
        self.holding = Holding::Finished;
    }
}

impl Subscription {
    /// `system` is the kind of broker, as OpenTelemetry's `messaging.system` names it.
    pub fn new(node: &Node, system: &'static str) -> Self {
        Self {
            node: node.clone(),
            system,
            system_id: node.system(system),
            id: node.subscribe(),
        }
    }

    /// The node that consumes.
    pub fn node(&self) -> &Node {
        &self.node
    }

    /// Merges and judges a message. Call it just as the application gets the message, with no
    /// `await` between, so that cancelling loses nothing.
    pub fn deliver(&self, headers: &impl Headers, route: Route<'_>) -> Causality {
        self.hand_over(self.read(headers, route, || None))
    }

    /// The first half of [`deliver`](Self::deliver), which changes nothing in the node. `key`
    /// is the consumer's function, called for a stamped message whose publisher named no key.
    pub fn read(
        &self,
        headers: &impl Headers,
        route: Route<'_>,
        key: impl FnOnce() -> Option<String>,
    ) -> Arrival {
        let mut stamp = read_stamp(headers);
        if let Some(signing) = self.node.signing() {
            let payload = { route }.take_body();
            stamp = stamp.map(|stamp| signing.admit(stamp?, payload));
        }
        let named_key = match &stamp {
            Some(Ok(stamp)) if stamp.key().is_none() => self.node.shielded(key).flatten(),
            _ => None,
        };
        let (trace, incoming) = self.node.tracing().extract(headers);
        Arrival {
            stamp,
            named_key: named_key.as_deref().map(Key::new),
            passage: Passage::new(route, trace),
            holding: Holding::default(),
            wait: Wait::default(),
            is_passed: false,
            incoming,
        }
    }

    /// The second half of [`deliver`](Self::deliver): the delivery becomes an event.
    #[inline]
    pub fn hand_over(&self, arrival: Arrival) -> Causality {
        let Arrival {
            stamp,
            named_key,
            passage,
            wait,
            incoming,
            ..
        } = arrival;
        let outcome = self.node.deliver(Delivery {
            stamp,
            named_key,
            passage: &passage,
            missing: &wait.missing,
            subscription: self.id,
            system: self.system_id,
        });
        let Delivered {
            cause,
            status,
            verdict,
        } = outcome.value;
        if let Status::Malformed(cause) = status {
            let node = self.node.name();
            tracing::debug!(target: "antecede", node, "a stamp was not merged: {cause}");
        }

        let subject = Subject {
            node: self.node.shared_name(),
            system: self.system,
            passage: &passage,
            stamp: cause.stamp(),
            key: &|| cause.key(),
        };
        let span =
            self.node
                .tracing()
                .process(&subject, incoming, cause.event(), status, wait.time);
        self.node.report(Report {
            notices: outcome.notices,
            findings: self.node.worth_reporting(&verdict.findings),
            within: span.trace_parent(),
            ..Report::default()
        });
        Causality {
            status,
            cause,
            verdict,
            span,
        }
    }
}
