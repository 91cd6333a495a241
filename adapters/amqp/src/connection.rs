use antecede::Node;
use futures_util::Stream;
use lapin::types::{LongString, ReplyCode, ShortString};
use lapin::{Configuration, ConnectionStatus, Event, Result};

use crate::Channel;

/// A [`lapin::Connection`] whose channels are wrapped.
#[derive(Debug)]
pub struct Connection {
    raw: lapin::Connection,
    node: Node,
}

impl Connection {
    pub(crate) fn new(raw: lapin::Connection, node: &Node) -> Self {
        Self {
            raw,
            node: node.clone(),
        }
    }

    /// The connection itself. Channels made from it carry no clock.
    pub fn raw(&self) -> &lapin::Connection {
        &self.raw
    }

    /// As [`lapin::Connection::create_channel`].
    pub async fn create_channel(&self) -> Result<Channel> {
        Channel::open(&self.raw, &self.node).await
    }

    antecede::__forward! { "lapin::Connection" at [raw];
        fn events_listener(&self) -> impl Stream<Item = Event> + Send + 'static;
        fn run(self) -> Result<()>;
        fn configuration(&self) -> &Configuration;
        fn status(&self) -> &ConnectionStatus;
        async fn close(&self, reply_code: ReplyCode, reply_text: ShortString) -> Result<()>;
        async fn update_secret(&self, new_secret: LongString, reason: ShortString) -> Result<()>;
    }
}
