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
// Some of what a message's path records is read only by spans and metrics.
#![cfg_attr(not(feature = "telemetry"), allow(dead_code, unused_imports))]

mod clock;
mod date;
mod detect;
mod forward;
mod id;
mod intercept;
mod label;
mod log;
pub mod memory;
mod node;
mod order;
mod resolve;
mod stamp;
#[cfg_attr(not(feature = "telemetry"), path = "telemetry/disabled.rs")]
mod telemetry;
mod vector;
mod wire;

pub use self::clock::Clock;
pub use self::detect::{Finding, FindingKind, Sighting};
pub use self::id::{EventId, NodeId, ParseIdError};
pub use self::intercept::{
    Causality, ParseTraceParentError, Publisher, Stamping, Status, TraceParent,
};
pub use self::log::EventLog;
pub use self::node::{ConfigError, Event, EventKind, Hook, Node, NodeBuilder, Notice, Stats};
pub use self::order::Ordered;
pub use self::resolve::{Basis, Register, Stale, causal_sort};
pub use self::stamp::{Relation, Stamp, StampError};
#[cfg(feature = "telemetry")]
pub use self::telemetry::{FlushError, Telemetry};
use self::transport::{Arrival, Headers, HeadersMut, Publication, Route};

/// What an adapter for a broker is built from. Applications need none of it.
///
/// Give access to the client's headers with [`Headers`] and [`HeadersMut`], send through a
/// [`Publisher`], and receive through a [`Subscription`](transport::Subscription).
pub mod transport {
    pub use crate::intercept::{
        Arrival, Gate, HEADER, Headers, HeadersMut, Publication, Route, Subscription, Transaction,
    };
    pub use crate::order::{Source, Taken};
}
