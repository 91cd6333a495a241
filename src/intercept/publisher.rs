use std::sync::Arc;

use antecede_core::clock::Date;
use antecede_core::detect::{Passage, Route};
use antecede_core::engine::{Cause, Intent, SystemId};
use antecede_core::stamp::text::{Key, ScopeName};
use antecede_core::stamp::{Basis, Stamp};

use super::handler::{Begun, Handler};
use super::publication::{Pending, Publication};
use crate::headers::{HEADER, HeadersMut};
use crate::node::{Node, Published, Sending};
use crate::telemetry::{Parents, PublishSpan, Subject};

/// The interceptor for outgoing messages. Applications meet it through
/// [`Stamping`](crate::Stamping).
#[derive(Clone, Debug)]
pub struct Publisher {
    node: Node,
    pub(super) system: &'static str,
    system_id: SystemId,
    // What the application has said of the messages to come.
    pub(super) key: Option<Key>,
    pub(super) scope: Option<ScopeName>,
    pub(super) basis: Option<Arc<Basis>>,
    /// The deliveries replied to.
    pub(super) causes: Vec<Cause>,
    pub(super) parents: Parents,
    pub(super) relayed: Option<Stamp>,
}

/// The part of a publish that calls the application's code, and so comes before any lock.
struct Opening {
    span: PublishSpan,
    now: Date,
    handler: Option<Arc<Begun>>,
}

impl Node {
    /// A publisher with no broker, which makes stamps with a key, a basis or a scope.
    pub fn publisher(&self) -> Publisher {
        Publisher::new(self, "none")
    }
}

impl Publisher {
    /// `system` is the kind of broker, as OpenTelemetry's `messaging.system` names it.
    pub fn new(node: &Node, system: &'static str) -> Self {
        Self {
            node: node.clone(),
            system,
            system_id: node.system(system),
            key: None,
            scope: None,
            basis: None,
            causes: Vec::new(),
            parents: Parents::default(),
            relayed: None,
        }
    }

    /// The node that publishes.
    pub fn node(&self) -> &Node {
        &self.node
    }

    /// Stamps a message and calls `enqueue`, so that tasks which share the node reach the client
    /// in counter order. `enqueue` must not wait. Hooks are called after it has returned.
    pub fn send<H: HeadersMut, T>(
        &self,
        mut headers: H,
        route: Route<'_>,
        enqueue: impl FnOnce(H, Publication) -> T,
    ) -> T {
        let opening = self.open(&mut headers);
        self.node.in_turn(|| {
            let publication = self.stamp_headers(&mut headers, route, opening);
            enqueue(headers, publication)
        })
    }

    /// Stamps a message, for a client whose order is kept by a [`Gate`](crate::transport::Gate).
    /// Hooks are called when the publication is enqueued or settled, so leave the gate first.
    ///
    /// Any stamp copied from another message is replaced. Where the message would not fit, the
    /// trace context is left off, and then the stamp.
    pub fn prepare(&self, headers: &mut impl HeadersMut, route: Route<'_>) -> Publication {
        let opening = self.open(headers);
        self.stamp_headers(headers, route, opening)
    }

    pub(super) fn stamp_only(&self) -> Stamp {
        self.relayed.clone().unwrap_or_else(|| {
            self.node
                .stamp_with(self.intent(self.handler().as_deref(), 0))
        })
    }

    fn open(&self, headers: &mut impl HeadersMut) -> Opening {
        let span = self.node.tracing().publish(&self.parents, headers);
        Opening {
            span,
            now: self.node.now(),
            handler: self.handler(),
        }
    }

    fn stamp_headers(
        &self,
        headers: &mut impl HeadersMut,
        mut route: Route<'_>,
        Opening {
            mut span,
            now,
            handler,
        }: Opening,
    ) -> Publication {
        let payload = route.take_body();
        let passage = Passage::new(route, span.trace_parent());
        let to = Sending {
            passage: &passage,
            system: self.system_id,
        };
        let Published {
            stamp,
            is_judged,
            notices,
        } = match &self.relayed {
            Some(stamp) => self.node.relay(stamp, to),
            None => self
                .node
                .publish(self.intent(handler.as_deref(), span.depth()), Some(to), now),
        };
        let subject = Subject {
            node: self.node.shared_name(),
            system: self.system,
            passage: &passage,
            stamp: Some(&stamp),
            key: &|| stamp.key(),
        };
        self.node.tracing().describe_publish(&mut span, &subject);
        let header = match self.node.signing().zip(payload) {
            Some((signing, payload)) => signing.keys.sign(&stamp, payload).to_header(),
            None => stamp.to_header(),
        };
        headers.set(HEADER, header);

        let is_relayed = self.relayed.is_some();
        let pending = Pending {
            stamp,
            passage,
            date: now,
            is_judged,
            is_relayed,
        };
        let mut publication = Publication::new(self.node.clone(), pending, notices, span);
        if !headers.fits() {
            publication.leave_off_trace(headers);
            if !headers.fits() {
                publication.leave_off(headers);
            }
        }
        publication
    }

    /// The handler that the caller runs in. It matters only to a write, and `replying_to` overrides
    /// it.
    fn handler(&self) -> Option<Arc<Begun>> {
        (self.key.is_some() && self.causes.is_empty())
            .then(Handler::current)?
            .into_begun()
    }

    fn intent<'a>(&'a self, handler: Option<&'a Begun>, trace_depth: u8) -> Intent<'a> {
        Intent {
            key: self.key.as_ref(),
            basis: self.basis.as_deref(),
            causes: handler.map_or(&self.causes, |it| std::slice::from_ref(&it.cause)),
            scope: self.scope.as_ref(),
            trace_depth,
        }
    }
}
