//! Vector clocks on every message, to find what raced and not only what followed.
//!
//! Build a [`Node`] for each service instance or agent, and wrap its client with
//! `antecede-amqp`, `antecede-nats` or `antecede-kafka`. Each outgoing message then carries a
//! [`Stamp`], and each delivery is merged before the application sees it and tells its
//! [`Causality`]. The in-memory broker shows it with no server:
//!
//! ```
//! use antecede::{Node, Stamping, memory::Broker};
//! use futures_util::StreamExt;
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let broker = Broker::new();
//! let shipping = broker.client(&Node::builder("shipping").build()?);
//! let support = broker.client(&Node::builder("support").build()?);
//! let mut orders = support.subscribe("orders.shipped");
//!
//! shipping.key("order-7").publish("orders.shipped", "by air");
//! support.key("order-7").publish("orders.cancelled", "refund");
//!
//! let message = orders.next().await.unwrap();
//! let conflict = message.causality().conflict().expect("the two messages crossed");
//! assert_eq!(conflict.key(), Some("order-7"));
//! # Ok(()) }
//! ```
//!
//! | to | see |
//! | --- | --- |
//! | name keys, a basis or a scope | [`Stamping`] |
//! | tie publishes to the delivery that caused them | [`Handler`] |
//! | see findings in Jaeger | `Telemetry` |
//! | log or watch events | [`EventLog`], [`Hook`] |
//! | get causes before effects | [`Ordered`] |
//! | settle a conflict | [`Register`], [`causal_sort`] |
//! | add a broker | [`transport`] |
//!
//! # Features
//! - `telemetry`: spans and metrics through the application's OpenTelemetry provider.
//! - `otlp` (default): also `Telemetry::otlp`, which sets up export in one call.

#![forbid(unsafe_code)]

mod error;
mod forward;
mod headers;
mod hook;
mod intercept;
mod log;
pub mod memory;
mod node;
mod order;
mod signing;
mod telemetry;
mod wall_clock;

pub use antecede_core::clock::{Clock, EventId, NodeId, ParseIdError};
pub use antecede_core::detect::{
    Evidence, Finding, FindingKind, ParseTraceParentError, Sighting, TraceParent,
};
pub use antecede_core::engine::{Notice, Renewal, Sender, Stats, Status, Traffic};
/// Two writers race on a cart, and one of them settles it:
///
/// ```
/// use antecede::{Node, Register, Stamping};
///
/// let writer = |name| Node::builder(name).build().unwrap().publisher().key("cart");
/// let [a, b] = ["A", "B"].map(writer);
/// let mut cart = Register::new();
/// cart.apply(&a.stamp(), vec!["tea"]);
/// cart.apply(&b.stamp(), vec!["milk"]);
/// assert_eq!(cart.siblings().len(), 2);
///
/// let merged = cart.merge(|ours, theirs| [ours, theirs.clone()].concat()).unwrap();
/// cart.apply(&a.based_on(&cart).stamp(), merged);
/// assert_eq!(cart.siblings().len(), 1);
/// ```
pub use antecede_core::resolve::Register;
pub use antecede_core::resolve::Stale;
/// Puts a question before its answer:
///
/// ```
/// # use antecede::{Node, causal_sort};
/// # let [a, b] = ["A", "B"].map(|name| Node::builder(name).build().unwrap());
/// let question = a.stamp();
/// b.merge(&question)?;
/// let mut chat = vec![(b.stamp(), "answer"), (question, "question")];
///
/// causal_sort(&mut chat, |(stamp, _)| stamp);
/// assert_eq!(chat[0].1, "question");
/// # Ok::<(), antecede::StampError>(())
/// ```
pub use antecede_core::resolve::causal_sort;
pub use antecede_core::stamp::{Basis, Relation, Stamp, StampError};

pub use self::error::{ConfigError, ConfigErrorKind};
pub use self::hook::{Event, EventKind, Hook, Relay};
pub use self::intercept::{Causality, Handler, Handling, Publisher, Stamping};
pub use self::log::EventLog;
pub use self::node::{Node, NodeBuilder};
pub use self::order::Ordered;
pub use self::signing::SigningKeys;
#[cfg(feature = "telemetry")]
pub use self::telemetry::{FlushError, Telemetry};

/// What an adapter for a broker is built from. Applications need none of it.
///
/// Give access to the client's headers with [`Headers`](transport::Headers) and
/// [`HeadersMut`](transport::HeadersMut), send through a [`Publisher`], and receive through a
/// [`Subscription`](transport::Subscription).
pub mod transport {
    pub use antecede_core::detect::Route;
    pub use antecede_core::order::{Claim, Commit, Custody, Partition, Position};

    pub use crate::headers::{HEADER, Headers, HeadersMut};
    pub use crate::intercept::{
        Arrival, Attempt, Gate, KeyedSubscription, Publication, Subscription, Transaction,
    };
    pub use crate::order::{Source, Taken};
}
