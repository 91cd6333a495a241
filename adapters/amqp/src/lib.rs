//! Vector clocks on every message of a [`lapin`] connection.
//!
//! ```no_run
//! use antecede::Node;
//! use futures_util::StreamExt;
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let node = Node::builder("billing").build()?;
//! let raw = lapin::Connection::connect("amqp://localhost", Default::default()).await?;
//! let connection = antecede_amqp::wrap(raw, &node);
//!
//! let channel = connection.create_channel().await?;
//! let (options, arguments) = Default::default();
//! let mut orders = channel.basic_consume("orders".into(), "".into(), options, arguments).await?;
//! while let Some(delivery) = orders.next().await {
//!     let delivery = delivery?;
//!     if let Some(conflict) = delivery.causality().conflict() {
//!         eprintln!("{conflict}");
//!     }
//!     delivery.ack(Default::default()).await?;
//! }
//! # Ok(()) }
//! ```
//!
//! Types and methods have the names, arguments and errors of those in `lapin`. Nothing here
//! dereferences to the client: `raw` is the only way around the clock.

#![forbid(unsafe_code)]

mod acker;
mod channel;
mod confirm;
mod connection;
mod consumer;
mod headers;
mod ledger;
pub mod message;
mod receiver;
mod returns;

pub use antecede::Stamping;

pub use self::acker::Acker;
pub use self::channel::Channel;
pub use self::confirm::PublisherConfirm;
pub use self::connection::Connection;
pub use self::consumer::{Consumer, ConsumerDelegate};

const SYSTEM: &str = "rabbitmq";

/// Makes a connection's channels stamp what they send and merge what they deliver, as `node`.
///
/// For a connection that a pool owns, see [`Channel::open`].
pub fn wrap(connection: lapin::Connection, node: &antecede::Node) -> Connection {
    Connection::new(connection, node)
}
