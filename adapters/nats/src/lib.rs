//! Vector clocks on every message of an [`async_nats`] client.
//!
//! ```no_run
//! use antecede::Node;
//! use futures_util::StreamExt;
//!
//! # #[tokio::main] async fn main() -> Result<(), async_nats::Error> {
//! let node = Node::builder("billing").build()?;
//! let nats = antecede_nats::wrap(async_nats::connect("localhost").await?, &node);
//!
//! let mut orders = nats.subscribe("orders.*").await?;
//! nats.publish("orders.created", "…".into()).await?;
//! while let Some(message) = orders.next().await {
//!     if let Some(conflict) = message.causality().conflict() {
//!         eprintln!("{conflict}");
//!     }
//! }
//! # Ok(()) }
//! ```
//!
//! Types and methods have the names, arguments and errors of those in `async_nats`. Nothing here
//! dereferences to the client: `raw` is the only way around the clock.

#![forbid(unsafe_code)]

mod client;
mod headers;
#[cfg(feature = "jetstream")]
pub mod jetstream;
#[cfg(feature = "jetstream")]
mod limits;
mod message;
mod receiver;
mod sender;
#[cfg(feature = "service")]
pub mod service;
mod sink;
mod subscriber;

pub use antecede::Stamping;

pub use self::client::Client;
pub use self::message::Message;
pub use self::subscriber::Subscriber;

const SYSTEM: &str = "nats";

/// Makes a client stamp what it sends and merge what it delivers, as `node`.
pub fn wrap(client: async_nats::Client, node: &antecede::Node) -> Client {
    Client::new(client, antecede::Publisher::new(node, SYSTEM))
}
