use std::sync::Arc;

use antecede_core::stamp::text::{Key, ScopeName};
use antecede_core::stamp::{Basis, Stamp};

use super::causality::Causality;
use super::publisher::Publisher;
use crate::node::Node;

/// Says more about the messages that a wrapped client sends.
///
/// Each method returns a cheap handle to the same connection, so the client's own methods keep
/// their arguments:
///
/// ```
/// # use antecede::{Node, Stamping, memory::Broker};
/// # use futures_util::StreamExt;
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let client = Broker::new().client(&Node::builder("billing").build()?);
/// # let mut orders = client.subscribe("orders");
/// # client.publish("orders", "placed");
/// # let order = orders.next().await.unwrap();
/// client.key("order-7").replying_to(&order).publish("invoices", "paid");
/// # Ok(()) }
/// ```
pub trait Stamping: Sized {
    /// The interceptor that this handle publishes through.
    fn publisher(&self) -> &Publisher;

    /// A handle to the same connection that publishes through another interceptor.
    #[must_use]
    fn with_publisher(&self, publisher: Publisher) -> Self;

    /// Names the thing that messages are about. Two that are written on one key unaware of each
    /// other are a conflict. Keys span topics and brokers; past 256 bytes, a digest ends them.
    #[must_use]
    fn key(&self, key: impl AsRef<str>) -> Self {
        let key = Key::new(key.as_ref());
        derive(self, |publisher| publisher.key = Some(key))
    }

    /// Says what keyed messages were derived from: a stamp, a [`Register`](crate::Register) or a
    /// [`Basis`]. They have then read that and nothing else, not even this node's earlier writes,
    /// so a lost update is proved. Calls add up.
    #[must_use]
    fn based_on(&self, basis: impl Into<Basis>) -> Self {
        let mut basis = basis.into();
        if let Some(earlier) = &self.publisher().basis {
            basis.join(earlier);
        }
        derive(self, |publisher| publisher.basis = Some(Arc::new(basis)))
    }

    /// Makes messages part of a delivery's [`Handler`](crate::Handler), and continues its trace.
    /// Its key is not inherited. Calls add up, and override the handler that the caller runs in.
    #[must_use]
    fn replying_to(&self, delivery: &impl AsRef<Causality>) -> Self {
        let causality = delivery.as_ref();
        derive(self, |publisher| {
            publisher.parents.add(&causality.span);
            publisher.causes.push(causality.cause.clone());
        })
    }

    /// Puts messages in a scope, which an [`Ordered`](crate::Ordered) consumer gets in causal
    /// order. Past 64 bytes, a digest ends the name.
    #[must_use]
    fn scope(&self, scope: impl AsRef<str>) -> Self {
        let scope = ScopeName::new(scope.as_ref());
        derive(self, |publisher| publisher.scope = Some(scope))
    }

    /// Sends with a stamp made earlier in place of a new one: from an outbox, or to requeue a
    /// delivery. It is no event of this node.
    #[must_use]
    fn relaying(&self, stamp: &Stamp) -> Self {
        derive(self, |publisher| publisher.relayed = Some(stamp.clone()))
    }

    /// The same connection for another node. Key, basis and scope do not carry over.
    #[must_use]
    fn for_node(&self, node: &Node) -> Self {
        self.with_publisher(Publisher::new(node, self.publisher().system))
    }

    /// Makes a publish's stamp now, with this handle's key, basis and scope, and sends nothing.
    /// Store it beside the message, and send both later with [`relaying`](Self::relaying). It
    /// counts as a write once it is sent, so one whose transaction rolls back raises nothing.
    fn stamp(&self) -> Stamp {
        self.publisher().stamp_only()
    }
}

fn derive<T: Stamping>(handle: &T, change: impl FnOnce(&mut Publisher)) -> T {
    let mut publisher = handle.publisher().clone();
    change(&mut publisher);
    handle.with_publisher(publisher)
}

impl Stamping for Publisher {
    fn publisher(&self) -> &Publisher {
        self
    }

    fn with_publisher(&self, publisher: Publisher) -> Self {
        publisher
    }
}
