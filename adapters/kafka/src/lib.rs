//! Vector clocks on every message of an [`rdkafka`] producer or consumer.
//!
//! ```no_run
//! use antecede::Node;
//! use antecede_kafka::StreamConsumer;
//! use rdkafka::{ClientConfig, consumer::Consumer};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let node = Node::builder("billing").build()?;
//! let mut config = ClientConfig::new();
//! config.set("bootstrap.servers", "localhost").set("group.id", "billing");
//! let consumer: StreamConsumer = antecede_kafka::wrap(config.create()?, &node);
//!
//! consumer.subscribe(&["orders"])?;
//! loop {
//!     if let Some(conflict) = consumer.recv().await?.causality().conflict() {
//!         eprintln!("{conflict}");
//!     }
//! }
//! # }
//! ```
//!
//! Types and methods have the names, arguments and errors of those in `rdkafka`, and implement its
//! `Producer`, `Consumer` and `Message` traits. Nothing here dereferences to a client: `raw` is the
//! only way around the clock.

mod base_consumer;
mod consumer;
#[allow(
    unsafe_code,
    reason = "rdkafka panics on header names that are not UTF-8, and hides settings"
)]
mod ffi;
mod future_producer;
mod holdings;
mod limits;
mod marks;
mod message;
mod offsets;
mod outcome;
mod producer;
mod reporting;
mod stream_consumer;
mod transactions;

use std::fmt;
use std::sync::Arc;

use antecede::Node;
pub use antecede::Stamping;

pub use self::base_consumer::{BaseConsumer, Iter, PartitionQueue};
pub use self::future_producer::{DeliveryFuture, FutureProducer};
pub use self::message::{BorrowedMessage, OwnedMessage};
pub use self::producer::{BaseProducer, ThreadedProducer, create_reporting};
pub use self::reporting::Reporting;
pub use self::stream_consumer::{MessageStream, StreamConsumer, StreamPartitionQueue};

const SYSTEM: &str = "kafka";

/// Makes a producer stamp what it sends, or a consumer merge what it delivers, as `node`.
pub fn wrap<T: Client>(client: T, node: &Node) -> Wrapped<T> {
    Wrapped {
        role: client.role(node),
        raw: Arc::new(client),
    }
}

/// One of rdkafka's producers or consumers, wrapped. Each has an alias of its own name.
///
/// Clones of a producer share it and the node, and [`Stamping`] adds keys, a basis and scopes.
pub struct Wrapped<T: Client> {
    /// It is dropped first, because it can hold parts of the client.
    role: T::Role,
    raw: Arc<T>,
}

impl<T: Client> Wrapped<T> {
    /// The client itself. What goes through it carries no clock.
    pub fn raw(&self) -> &T {
        &self.raw
    }
}

impl<T: Client> fmt::Debug for Wrapped<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Wrapped")
            .field(&std::any::type_name::<T>())
            .finish()
    }
}

/// rdkafka's three producers and two consumers. It cannot be implemented elsewhere.
pub trait Client {
    #[doc(hidden)]
    type Role: Role;

    #[doc(hidden)]
    fn role(&self, node: &Node) -> Self::Role;
}

use sealed::Role;

mod sealed {
    /// What wrapping adds to a producer, or to a consumer.
    pub trait Role {}
}
