//! JetStream, with publishes stamped and every kind of consumer merging.
//!
//! Configuration, info and error types are the client's own, and the modules here re-export them,
//! so `use antecede_nats::jetstream` replaces `use async_nats::jetstream`. Key-value and object
//! stores cannot carry a clock, and come back unwrapped.

mod ack;
pub mod consumer;
pub mod context;
pub mod message;
pub mod stream;

use antecede::{Node, Publisher};
#[cfg(feature = "kv")]
pub use async_nats::jetstream::kv;
#[cfg(feature = "object-store")]
pub use async_nats::jetstream::object_store;
pub use async_nats::jetstream::{
    AckKind, ContextBuilder, Error, ErrorCode, account, publish, response,
};

pub use self::context::Context;
pub use self::message::Message;
use crate::sender::Connection;
use crate::{Client, SYSTEM};

/// As [`async_nats::jetstream::new`].
pub fn new(client: Client) -> Context {
    on(client, async_nats::jetstream::new)
}

/// As [`async_nats::jetstream::with_domain`].
pub fn with_domain<T: AsRef<str>>(client: Client, domain: T) -> Context {
    on(client, |raw| {
        async_nats::jetstream::with_domain(raw, domain)
    })
}

/// As [`async_nats::jetstream::with_prefix`].
pub fn with_prefix(client: Client, prefix: &str) -> Context {
    on(client, |raw| {
        async_nats::jetstream::with_prefix(raw, prefix)
    })
}

/// Wraps a context that is built already, as by a [`ContextBuilder`].
pub fn wrap(context: async_nats::jetstream::Context, node: &Node) -> Context {
    Context::new(
        Connection::new(context.client()),
        Publisher::new(node, SYSTEM),
        context,
    )
}

fn on(
    client: Client,
    build: impl FnOnce(async_nats::Client) -> async_nats::jetstream::Context,
) -> Context {
    let context = build(client.raw().clone());
    Context::new(client.sender.connection, client.sender.publisher, context)
}
