//! A broker in memory, with a network that misbehaves on request, for tests and demos.
//!
//! ```
//! use antecede::memory::{Broker, Faults};
//! use antecede::{Node, Stamping};
//! use futures_util::StreamExt;
//! use std::time::Duration;
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let faults = Faults::seeded(7).delay(Duration::ZERO..Duration::from_millis(5));
//! let broker = Broker::with_faults(faults);
//! let client = |name| broker.client(&Node::builder(name).build().unwrap());
//! let [a, b, c] = ["A", "B", "C"].map(client);
//! let mut orders = c.subscribe("orders.*");
//!
//! a.key("order-7").publish("orders.shipped", "by air");
//! b.key("order-7").publish("orders.cancelled", "refund");
//!
//! orders.next().await;
//! assert!(orders.next().await.unwrap().causality().conflict().is_some());
//! # Ok(()) }
//! ```

mod broker;
mod client;
mod exchange;
mod faults;

pub use self::broker::Broker;
pub use self::client::{Client, Message, Subscriber};
pub use self::exchange::HeaderMap;
pub use self::faults::Faults;
